"""An answer in words, for the terminal, the notebook and the report alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np

from mdpkit.display.answer import Answer, compares_actions, question, runner_ups, shortfall
from mdpkit.display.groups import Groups, grouped_policy, plan_by_step
from mdpkit.display.limits import limit_facts
from mdpkit.display.tables import Column, Facts, column_of, labelled
from mdpkit.display.view import View, answer_view
from mdpkit.display.words import (
    Digits,
    action_heading,
    action_name,
    bound_text,
    brief,
    counted,
    level_text,
    listed,
    method_name,
    parts_of,
    percent,
    printable,
    state_in_words,
    state_name,
    work_done,
)
from mdpkit.errors import setting
from mdpkit.model.arrays import Floats
from mdpkit.model.variables import variable_names
from mdpkit.runtime.caching import cached_property


@dataclass(frozen=True)
class Summary:
    """An answer, with others that put it in context."""

    answer: Answer
    limited: Answer | None = None  # the same question, within the environment's step limit
    best: Answer | None = None  # the optimum, beside a given policy
    # Of other named rewards, from the start: the policy's, and then the optimum's.
    totals: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        mdp = self.answer.mdp
        size = f"{counted(mdp.n_states, 'state')}, {counted(mdp.n_actions, 'action')}"
        return f"{printable(mdp.about.name or 'Model')}: {size}"

    @property
    def start(self) -> str:
        """The state from which the start value counts, or a few with their shares."""
        mdp = self.answer.mdp
        if (start := mdp.start) is None:
            return ""
        shares = (
            state_in_words(mdp, int(s)) + f" ({percent(start[s])})" * bool(start[s] < 1)
            for s in np.flatnonzero(start)
        )
        return listed(shares, 6)

    @cached_property
    def view(self) -> View:
        return answer_view(self.answer)

    @cached_property
    def number(self) -> Digits:
        """Writes the answer's values."""
        return self._digits(self.answer)

    @property
    def facts(self) -> Facts:
        answer = self.answer
        about = answer.mdp.about
        asked = question(answer, about.stand_in)
        bound = answer.error_bound
        proof = bound_text(bound) if math.isfinite(bound) else "none: these values are not proved"
        if about.fitted and math.isfinite(bound):
            proof += ", in solving the fitted model; the fit's own error may be far larger"
        iterations = f", {work_done(answer.method, answer.iterations)}" * bool(answer.iterations)
        return [
            ("Objective", printable(asked)),
            *self._start_facts(),
            *[("True value", _untold(answer))] * about.fitted,
            *limit_facts(answer),
            *self._loss_facts(),
            *self._total_facts(),
            ("Error bound", proof),
            ("Method", method_name(answer.method) + iterations),
        ]

    @property
    def notes(self) -> list[str]:
        """What a reader of the answer should be told."""
        answer, notes = self.answer, [printable(note) for note in self.answer.mdp.about.notes]
        if ignores_step_limit(answer) and self.limited is None:
            limit = answer.mdp.about.step_limit
            notes.append(f"These values ignore the environment's limit of {limit:,} steps.")
        if answer.reward and answer.sense_assumed and (answer.optimal or answer.limits):
            low, name = answer.objective.minimize, printable(answer.reward)
            kept = f"{name} is kept {'low' if low else 'high'}, like the model's own"
            cure = f"For the opposite, give {setting('minimize', not low)}."
            notes.append(f"{kept} {answer.objective.noun}. {cure}")
        for infinity in np.inf, -np.inf:
            if len(states := np.flatnonzero(answer.values == infinity)):
                where = f"state {state_in_words(answer.mdp, states[0])}"
                if len(states) > 1:
                    where = f"{len(states):,} states, such as {where}"
                notes.append(f"The value is {infinity} in {where}: {_why(answer, infinity)}")
        return notes

    def groups(self, rows: int, width: int) -> Groups | None:
        """The policy, with the steps or the states that act alike together."""
        view = self.view
        if plan := plan_by_step(self.answer, view):
            return plan
        if self.answer.objective.temperature and view.uneven:  # no two states mix alike
            view = replace(view, mixed=False, policy_name=view.actions_name)
        return grouped_policy(view, rows, width)

    def columns(self, states: Sequence[int | None]) -> list[Column]:
        """The table's rows for `states`, where None stands for rows left out."""
        answer, best, mdp, values = self.answer, self.best, self.answer.mdp, self.answer.values

        def column(heading: str, cell: Callable[[int], str], numeric: bool = False) -> Column:
            return column_of(heading, states, cell, numeric)

        def variable(axis: int, name: str) -> Column:
            return column(printable(name), lambda s: level_text(parts_of(mdp.states[s])[axis]))

        table = [*starmap(variable, enumerate(variable_names(mdp.states)))]
        table = table or [column("state", lambda s: state_name(mdp, s))]
        value, action = "fitted " * mdp.about.fitted + "value", action_heading(mdp)
        table.append(column(value, lambda s: self.number(values[s]), numeric=True))
        table.append(column("first " * (not answer.stationary) + action, self.view.choice))
        compared = mdp.n_actions > 1 and compares_actions(answer) and not self.view.mixed
        if best is not None:
            digits = self._digits(answer, best)
            table.append(column("loss", lambda s: digits(self.loss[s], values[s]), numeric=True))
            table.append(column(f"best {action}", answer_view(best).choice))
        elif compared and (seconds := runner_ups(answer)):
            others, regrets = seconds
            table.append(column("runner-up", lambda s: action_name(mdp, others[s])))
            table.append(column("regret", lambda s: self._regret(regrets[s], values[s]), True))
        return table

    def _digits(self, *answers: Answer) -> Digits:
        values = self.answer.values
        largest = float(np.abs(values[np.isfinite(values)]).max(initial=0.0))
        bound = sum(answer.error_bound for answer in answers)
        objective, tol = self.answer.objective, self.answer.tol
        absolute = objective.uncertainty is not None and objective.horizon is not None
        return Digits(bound, tol, largest, objective.tolerance(tol).proportional and not absolute)

    def _start_facts(self) -> Facts:
        answer, limited = self.answer, self.limited
        fitted = " in the fitted model" * answer.mdp.about.fitted
        if answer.start_value is None:
            low, high = map(self.number, (answer.values.min(), answer.values.max()))
            span = f"{low} in every state" if low == high else f"{low} to {high}"
            return [("Values", span + fitted)]
        start = self.number(answer.start_value, _start_size(answer))
        if limited is None or limited.start_value is None:
            return [("Start value", start + fitted)]
        within = self._digits(limited)(limited.start_value)
        size, steps = max(len(start), len(within)), limited.objective.horizon
        return [
            ("Start value", f"{start:{size}}  with no step limit"),
            ("", f"{within:{size}}  within the environment's {steps:,} steps (--horizon {steps})"),
        ]

    def _loss_facts(self) -> Facts:
        answer, best = self.answer, self.best
        if best is None:
            return []
        fitted = " in the fitted model" * answer.mdp.about.fitted
        # Rounding in one state may be larger than a real loss in another.
        real = np.where(self.loss > answer.errors + best.errors, self.loss, 0.0)
        differs = answer.mdp.rows.states_with(answer.weights_at(0) != best.weights_at(0))
        if not (real.any() or (differs & (self.loss > 1e-13 * np.abs(answer.values))).any()):
            return [("Loss", "0 in every state: this policy is optimal" + fitted)]
        if not real.any():
            most = bound_text(float((self.loss + answer.errors + best.errors).max()))
            return [("Loss", f"at most {most}: too little to tell from the error in the values")]
        digits, worst = self._digits(answer, best), int(real.argmax())
        most = digits(real[worst], answer.values[worst])
        most = brief(real[worst], 1) if most == "0" else most
        loss = f"at most {most}, in state {state_in_words(answer.mdp, worst)}"
        if (start := answer.mdp.start) is None or best.start_value is None:
            return [("Loss", loss)]
        at_start = digits(float(start[start > 0] @ self.loss[start > 0]), _start_size(answer))
        return [
            ("Optimum", self._digits(best)(best.start_value) + fitted),
            ("Loss", f"{at_start} from the start; {loss}"),
        ]

    def _total_facts(self) -> Facts:
        lines = []
        for name, found in self.totals.items():
            own, *best = (
                Digits(self.answer.tol, self.answer.tol, abs(each))(each) for each in found
            )
            lines.append(
                f"{printable(name)} {own}" + "".join(f" (the optimum's: {b})" for b in best)
            )
        return labelled("Totals", lines)

    @property
    def loses(self) -> bool:
        """Whether the policy falls short of the optimum by more than the values' errors."""
        return self.best is not None and bool(
            (self.loss > self.answer.errors + self.best.errors).any()
        )

    @cached_property
    def loss(self) -> Floats:
        return shortfall(self.answer, self.best or self.answer)

    def _regret(self, regret: float, value: float) -> str:
        twice = replace(self.number, bound=2 * self.number.bound)
        return "" if math.isnan(regret) else twice(regret, value)


def _untold(answer: Answer) -> str:
    """What a fitted model's values say of the real ones."""
    if not (answer.optimal or answer.limits) or answer.objective.uncertainty:
        return "not known"
    return "not known, and likely worse: the best policy favours the actions that were lucky"


def _start_size(answer: Answer) -> float:
    """The largest of the values that the start value averages."""
    start = answer.mdp.start
    return 0.0 if start is None else float(np.abs(answer.values[start > 0]).max())


def _why(answer: Answer, infinity: float) -> str:
    """Why a value is infinite, and what to ask instead."""
    objective = answer.objective
    wanted = (infinity < 0) == objective.minimize
    who = "the policy" if not answer.optimal else "some policy" if wanted else "every policy"
    forbidden = answer.mdp.terminal_rewards
    if not wanted and forbidden is not None and np.isinf(forbidden).any():
        return f"from there, {who} may come to a state in which every action is forbidden."
    return f"from there, {printable(objective.why_infinite(who))}"


def ignores_step_limit(answer: Answer) -> bool:
    """Whether the values are for episodes that may run longer than the environment lets them."""
    about, objective = answer.mdp.about, answer.objective
    return about.step_limit is not None and not about.axes and objective.horizon is None
