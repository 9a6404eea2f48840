"""The answer, by position and by name."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mdpkit.api.arguments import Asked
from mdpkit.control.budget import Cause
from mdpkit.control.context import Context
from mdpkit.display.answer import gap, shortfall
from mdpkit.display.words import bound_text, for_stream
from mdpkit.errors import ConvergenceError, ModelError
from mdpkit.model.arrays import Bools, Floats, Ints, frozen
from mdpkit.model.defaults import start_distribution
from mdpkit.model.names import unknown_name
from mdpkit.model.policy import Policy
from mdpkit.model.policy_forms import action_table
from mdpkit.model.variables import name_from, variable_names
from mdpkit.objectives.dispatch import Verdict, answer
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.later_steps import LaterSteps
from mdpkit.objectives.objective import Question, Result
from mdpkit.proof.certificate import Certificate
from mdpkit.runtime.memory import require_memory
from mdpkit.solver import long_run
from mdpkit.solver.escalation import COLD

if TYPE_CHECKING:
    import polars

T = TypeVar("T")
_TIE = 1e-13  # Q values this close, relatively, differ only by how their numbers were typed
_BY_VARIABLES: Any = object()  # None may be a state's name


class Solution:
    """What `solve` and `evaluate` return.

    Arrays follow the order of `mdp.states` and hold indices into `mdp.actions`; methods take and
    give names, or a state's variables as keywords. Everything beyond the values is worked out
    when first read.
    """

    def __init__(self, question: Question, found: Verdict, context: Context, asked: Asked) -> None:
        self.mdp, self.objective = question.mdp, question.objective
        self.asked = asked.resolved(self.mdp, self.objective)
        self.optimal = question.policy is None
        """Whether this is the optimum, and not the value of a given policy."""
        (certificate, _, policy, action_values, bias, *_), self.failure = found
        self.values: Floats = self._signed(certificate)
        """With `horizon`, those of the first step; with `average`, the gain."""
        self._error = certificate.error
        self.error_bound: float = context.vectors.largest(certificate.error)
        """The largest error in any value that the proof allows."""
        self._settings, (self.residuals, methods, *_) = context.settings, context.monitor
        self.tol: float = self._settings.tol
        asked_for = self._settings.method
        self.method = " + ".join(methods) or asked_for.replace("auto", "graph_analysis")
        """What ran, in order."""
        self.iterations: int = len(self.residuals)
        self._later_steps = LaterSteps(question._replace(start=COLD))
        self._policy, self._action_values, self._bias = policy, action_values, bias

    def _signed(self, certificate: Certificate) -> Floats:
        return 0.0 - certificate.values if self.objective.minimize else certificate.values + 0.0

    @property
    def errors(self) -> Floats:
        """The most that each value can be off."""
        return np.broadcast_to(self._error, len(self.values))

    @property
    def _later(self) -> Context:
        return Context.begin(self._settings).later()

    @property
    def start_value(self) -> float | None:
        """The expected value from the model's start; None if it has none."""
        start = self.mdp.start
        if start is None:
            return None
        with np.errstate(invalid="ignore"):
            return float((start[start > 0] * self.values[start > 0]).sum())

    def value(self, state: Any = _BY_VARIABLES, step: int = 0, **variables: Any) -> float:
        state, step = self._named_at(state, step, variables)
        return float(self.values_at(step)[self.mdp.state_index.position(state)])

    def values_at(self, step: int) -> Floats:
        """With `horizon`: what is still to come at `step`, discounted to it, within `tol`."""
        if step == 0 or self._checked_step(step, 1) is None:
            return self.values
        return self._signed(self._at(step).certificate)

    def _at(self, step: int) -> Result:
        result, failure = self._later_steps.at(step, self._later)
        if failure is not None:
            raise ConvergenceError(f"At step {step}: {failure.message}.")
        return result

    def _checked_step(self, step: int, beyond: int = 0) -> int | None:
        """Return the horizon."""
        horizon = self.objective.horizon
        end = math.inf if horizon is None else max(horizon + beyond, 1)
        if not (isinstance(step, Integral) and 0 <= step < end):
            raise ModelError(
                f"There is no step {step}: the horizon is {horizon}, and steps count from 0."
            )
        return horizon

    def _named_at(self, state: Any, step: int, variables: dict[str, Any]) -> tuple[Any, int]:
        """A named tuple may have a field that is called `step`."""
        if variables and "step" in getattr(self.mdp.states[0], "_fields", ()):
            variables, step = variables | {"step": step}, 0
        return self._named(state, variables), step

    def _named(self, state: Any, variables: dict[str, Any]) -> Any:
        """The state that was given by its name, or by its variables."""
        if not variables:
            if state is _BY_VARIABLES:
                raise ModelError("Say which state: give its name, or its variables as keywords.")
            return state
        if state is not _BY_VARIABLES:
            if "state" not in variable_names(self.mdp.states):
                raise ModelError(f"Give a state's name or its variables, not both: {[*variables]}.")
            variables = variables | {"state": state}
        return name_from(self.mdp.states, variables, "state")

    def total(self, name: str) -> float:
        """A named reward's value from the start, under this policy and question, proved to `tol`.

        `terminal_values` belong to the reward that was solved for, and count for no other.
        """
        from mdpkit.api.solve import evaluate

        if not isinstance(name, str):
            raise ModelError(unknown_name("reward structure", name, self.mdp.named_row_rewards))
        if self.mdp.start is None:
            raise ModelError(
                "A total is from the start, and this model has none. Give it one, or read "
                f"evaluate(mdp, solution, reward={name!r}).values."
            )
        asked = Asked(reward=name).completed(self.asked)._replace(horizon=self.objective.horizon)
        if name != self.asked.reward:
            asked = asked._replace(terminal_values=None)
        found = evaluate(
            self.mdp, self, **asked._asdict(), tol=self.tol, threads=self._settings.threads
        )
        return cast(float, found.start_value)

    # The policy

    @cached_property
    @np.errstate(all="ignore")
    def decisions(self) -> Policy:
        """The policy, over the model's rows."""
        return self._policy()

    @property
    def stationary(self) -> bool:
        """Whether the policy is the same at every step."""
        return self.objective.horizon is None or self.decisions.stationary

    @cached_property
    def policy(self) -> NDArray[Any]:
        """Each state's action, or -1; with `horizon`, one row per step. If mixed, the likeliest."""
        if (horizon := self.objective.horizon) is None:
            return self.policy_at(0)
        table = action_table(self.decisions, self.mdp)
        return table if len(table) == horizon else table.repeat(horizon, axis=0)

    def policy_at(self, step: int = 0) -> Ints:
        """Each state's action at one step, or -1."""
        rows = self._rows_at(step)
        actions = np.full(len(rows), -1)
        actions[rows >= 0] = self.mdp.row_actions[rows[rows >= 0]]
        return actions

    def action(self, state: Any = _BY_VARIABLES, step: int = 0, **variables: Any) -> Any:
        """The name of the action to take; None where there is none."""
        state, step = self._named_at(state, step, variables)
        if self.mdp.about.controller and self.mdp.state_index.find(state) is None:
            return self.act(state, step)
        row = self._rows_at(step)[self.mdp.state_index.position(state)]
        return None if row < 0 else self.mdp.actions[self.mdp.row_actions[row]]

    def act(self, observation: Any, step: int = 0) -> Any:
        """The action for an observation of the environment that the model came from."""
        controller = self.mdp.about.controller
        return (
            controller.act(self, observation, step)
            if controller
            else self.action(observation, step)
        )

    @property
    def weights(self) -> Floats:
        """The probability of each state-action pair, at the first step."""
        return self.weights_at(0)

    def weights_at(self, step: int) -> Floats:
        return self.decisions.weights(step)

    def _rows_at(self, step: int) -> Ints:
        self._checked_step(step)
        return self.decisions.rows(step)

    # Comparing actions

    @cached_property
    def pair_q(self) -> Floats:
        """The Q value of each state-action pair, in the order of the model's rows.

        With `average` it is relative: reward - gain + expected bias, or infinite for an action
        that changes the gain.
        """
        return frozen(self._signed(self._q))

    @cached_property
    @np.errstate(all="ignore")
    def _q(self) -> Certificate:
        return self._action_values()

    @cached_property
    def q(self) -> Floats:
        """States x actions: take the action, then follow the policy.

        An action that a state lacks has the worst infinity, and a terminal state has its value.
        """
        return self.q_at(0)

    @np.errstate(all="ignore")
    def q_at(self, step: int) -> Floats:
        """The same at `step` of the horizon, discounted to it."""
        mdp, later = self.mdp, self._checked_step(step) is not None and step > 0
        require_memory(8 * mdp.n_states * mdp.n_actions, "The table of Q values", "Use pair_q.")
        worst = np.inf if self.objective.minimize else -np.inf
        table = np.full((mdp.n_states, mdp.n_actions), worst)
        found = self._signed(self._at(step).action_values()) if later else self.pair_q
        if (closed := mdp.period(step).closed) is not None:
            found = np.where(closed, worst, found)
        table[mdp.rows.row_states, mdp.row_actions] = np.where(np.isnan(found), worst, found)
        if (terminal := mdp.rows.terminal).any():
            table[terminal] = self.values_at(step)[terminal, None]
        return table

    @cached_property
    def optimal_pairs(self) -> Bools:
        """The pairs whose Q value cannot be told from the best of their state."""
        rows, scores, errors = self.mdp.rows, self._scores, np.asarray(self._q.error)
        leaders = rows.best_rows(scores)[rows.row_states]
        best, chosen = scores[leaders], self.weights > 0 if self.optimal else False
        with np.errstate(invalid="ignore", over="ignore"):
            blur = errors + errors[leaders] + _TIE * np.abs(best)
            close = np.isfinite(best) & (best - scores <= blur)
        optimal: Bools = close | (scores == best) | chosen
        return optimal

    def optimal_actions(self, state: Any = _BY_VARIABLES, **variables: Any) -> list[Any]:
        """All actions tied for the best Q value. At discount 1, some may only mark time."""
        own = self.mdp.rows_of(self._named(state, variables))
        return [self.mdp.actions[a] for a in self.mdp.row_actions[own][self.optimal_pairs[own]]]

    @cached_property
    def runner_ups(self) -> tuple[Ints, Floats]:
        """Each state's best other action (or -1), and what taking it once would lose (or NaN)."""
        rows, chosen, n = self.mdp.rows, self._rows_at(0), self.mdp.n_states
        others = np.ones(rows.n_rows, bool)
        others[chosen[chosen >= 0]] = False
        if self.mdp.closed is not None:
            others &= ~self.mdp.closed
        second = rows.best_rows(self._scores, others)
        has = (second >= 0) & (chosen >= 0)
        actions, regrets = np.full(n, -1), np.full(n, np.nan)
        actions[has] = self.mdp.row_actions[second[has]]
        regrets[has] = gap(self._scores[chosen[has]], self._scores[second[has]])
        if self.optimal:
            regrets[has] = np.maximum(regrets[has], 0.0)
        return actions, regrets

    def runner_up(self, state: Any = _BY_VARIABLES, **variables: Any) -> tuple[Any, float] | None:
        """The best other action and its regret; None where there is no other."""
        position = self.mdp.state_index.position(self._named(state, variables))
        actions, regrets = self.runner_ups
        return (
            None
            if actions[position] < 0
            else (self.mdp.actions[actions[position]], float(regrets[position]))
        )

    def loss(self) -> Floats:
        """How far the policy is from the optimum in each state."""
        if self.optimal:
            return np.zeros(self.mdp.n_states)
        context, question = self._later, Question(self.mdp, self.objective)
        best = Solution(question, answer(question, context), context, self.asked)
        best.require_proof()
        return shortfall(self, best)

    @cached_property
    @np.errstate(all="ignore")
    def _scores(self) -> Floats:
        """Q values where more is better; one that risks both infinities counts as the worst."""
        q = self._q.values
        return np.where(np.isnan(q), -np.inf, q) if np.isnan(q.sum()) else q

    # Where the time goes

    def occupancy(self, start: Any = None, *, by_step: bool = False) -> Floats:
        """The expected discounted visits to each state; with `average`, the share of time.

        `start` defaults to the model's, or else to all states alike. Each number is proved to
        within `tol`, or that share of itself; else this raises `ConvergenceError`.
        With a horizon, `by_step` gives the chance of each state at steps 0 to the horizon.
        """
        mdp, context, shares = self.mdp, self._later, self._start(start)
        shares = np.full(mdp.n_states, 1 / mdp.n_states) if shares is None else shares

        def proved(found: Certificate) -> Floats:
            if not long_run.occupancy_tolerance(self.tol).accepts(found, context.vectors):
                raise long_run.refusal("occupancy")
            return found.values

        with np.errstate(all="ignore"):
            if not by_step:
                return proved(self.objective.occupancy(mdp, self.decisions, shares, context)).copy()
            if not isinstance(objective := self.objective, FiniteHorizon):
                raise ModelError("by_step needs a horizon.")
            steps = (objective.horizon or 0) + 1
            require_memory(16 * steps * mdp.n_states, "A share for each step and state")
            walk = replace(objective, discount=1.0).walk(mdp, self.decisions, shares)
            return np.array([proved(forward.prove(now=True)) for forward in walk])

    def _start(self, given: Any) -> Floats | None:
        return self.mdp.start if given is None else start_distribution(given, self.mdp.state_index)

    def simulate(
        self, *, episodes: int = 1, steps: int | None = None, seed: Any = None, start: Any = None
    ) -> "polars.DataFrame":
        """Follow the policy: a row for each step, with its realised, undiscounted reward or cost.

        An episode ends at `done`, a terminal state, a target or the horizon, or after `steps`: by
        default the environment's limit, or 1,000. What its last state pays has a row of its own,
        with no action. `start` defaults to the model's, or else to any state that has an action.
        """
        from mdpkit.display.frame import episode_frame
        from mdpkit.simulation.trajectories import simulate

        mdp, objective = self.mdp, self.objective
        if isinstance(start, dict) and start and start.keys() == {*variable_names(mdp.states)}:
            start = name_from(mdp.states, start, "state")
        played = simulate(mdp, objective, self.decisions, self._start(start), episodes, steps, seed)
        costs = objective.minimize if self.asked.reach is None else mdp.minimize
        return episode_frame(mdp, *played, "cost" if costs else "reward")

    @cached_property
    @np.errstate(all="ignore")
    def bias(self) -> Floats:
        """With `average`: the expected total of reward less gain, from each state."""
        if self._bias is None:
            raise ModelError("Only the average reward has a bias; solve with average=True.")
        return self._signed(self._bias())

    def require_proof(self) -> None:
        """Raise `ConvergenceError` if a limit came before the proof."""
        if self.failure is None:
            return
        if self.failure.cause is Cause.UNSUPPORTED:
            raise ModelError(f"{self.failure.message}.")
        known = self.error_bound < math.inf
        bound = f"at most {bound_text(self.error_bound)}" if known else "not yet bounded"
        raise ConvergenceError(f"{self.failure.message}; the error is {bound}.", self)

    @np.errstate(all="ignore")
    def __getstate__(self) -> dict[str, Any]:
        """For pickling: what would be worked out later is worked out now."""
        later = {
            "_policy": self._policy,
            "_action_values": self._action_values,
            "_bias": self._bias,
        }
        return self.__dict__ | {name: work and Known(work) for name, work in later.items()}

    # Reading

    def to_frame(self) -> "polars.DataFrame":
        """Values, actions, runner-ups and regrets: a row for each state, step and mixed action."""
        from mdpkit.display.frame import solution_frame

        return solution_frame(self)

    def plot(self, **keywords: Any) -> Any:
        """A Matplotlib figure that suits the model. `x`, `y` and `at` choose among variables."""
        from mdpkit.display.plots import plot_solution

        return plot_solution(self, **keywords)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from mdpkit.display.report import write_report
        from mdpkit.display.summary import Summary

        write_report(Summary(self), path)

    def _repr_html_(self) -> str:
        from mdpkit.display.report import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        from mdpkit.display.text import answer_text

        return for_stream(answer_text(self), sys.stdout)


class Known(Generic[T]):
    """Does `work` now, and later gives its result or raises its error again."""

    def __init__(self, work: Callable[[], T]) -> None:
        try:
            self._outcome: T | ConvergenceError = work()
        except ConvergenceError as error:
            self._outcome = error

    def __call__(self) -> T:
        if isinstance(self._outcome, ConvergenceError):
            raise self._outcome
        return self._outcome
