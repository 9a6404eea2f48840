"""The answer, by position and by name."""

from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mdpkit.api.question import Asked
from mdpkit.api.reading.visits import Visits
from mdpkit.display.answer import shortfall
from mdpkit.display.words import for_stdout
from mdpkit.errors import MDPError, ModelError
from mdpkit.model.arrays import Floats
from mdpkit.model.limits import Kept
from mdpkit.model.names import unknown_name
from mdpkit.objectives.dispatch import answer
from mdpkit.objectives.objective import Question

if TYPE_CHECKING:
    import polars

    from mdpkit.display.summary import Summary

_MOST_FOR_TOTALS = 100_000  # transitions; each total takes another evaluation
_MOST_TOTALS = 6


class Solution(Visits):
    """What `solve` and `evaluate` return. Print it for a summary.

    Arrays follow the order of `mdp.states` and hold indices into `mdp.actions`; methods take and
    give names, or a state's variables as keywords. Everything beyond the values is worked out
    when first read.

    The values: `values`, `value`, `values_at`, `start_value`, `error_bound`, `errors`, `bias`.
    The policy: `policy`, `policy_at`, `action`, `act`, `probabilities`, `stationary`.
    Other actions: `q`, `q_at`, `optimal_actions`, `runner_up`, `loss`.
    Following the policy: `total`, `occupancy`, `simulate`, `prices`, `worst_model`.
    Showing it: `to_frame`, `plot`, `report`.

    Attributes:
        values: one for each state; with `horizon`, at the first step; with `average`, the gain.
        error_bound, tol: the largest error in any value that the proof allows; that asked for.
        mdp, objective: the model, and the question that was answered.
        optimal: whether this is the optimum, and not the value of a given policy.
        limits: those of `at_most` and `at_least`, each with the policy's total and its price.
        method, iterations, residuals: what ran, in order; how often; and each largest change.
        failure: None, or in the `solution` of a `ConvergenceError`, what came before the proof.
    """

    limits: tuple[Kept, ...] = ()

    @property
    def prices(self) -> dict[str, float]:
        """By the name of each limited reward: what one more unit of slack would gain."""
        rising = sorted(self.limits, key=lambda kept: kept.price)  # a name may have two limits
        return {k.limit.name: k.price for k in (*self.limits, *rising)}

    def total(self, name: str) -> float:
        """A named reward's value from the start, under this policy and question, proved to `tol`.

        `terminal_values` belong to the reward that was solved for, and count for no other. Entropy
        does not count, and uncertain probabilities are those of `worst_model`. With `reach`, it
        counts up to the target, or an avoided state.
        """
        from mdpkit.api.solve import evaluate

        if not isinstance(name, str):
            raise ModelError(unknown_name("reward structure", name, self.mdp.named_row_rewards))
        if self.mdp.start is None:
            raise ModelError(
                "A total is from the start, and this model has none. Give it one, or read "
                f"evaluate(mdp, solution, reward={name!r}).values."
            )
        if name in self.mdp.named_row_rewards and name not in self._played.named_row_rewards:
            raise ModelError(
                f"The total of {name!r} needs its reward on each transition, for nature to weigh, "
                "but this model has kept only each pair's mean."
            )
        asked = Asked(reward=name, temperature=0, uncertainty=False).completed(self._asked)
        asked = asked._replace(horizon=self.objective.horizon)
        model, stops = self._played, self.objective.absorbing
        if self._asked.reach is not None and stops is not None:  # it ends where `simulate` ends
            model = model.keeping(np.flatnonzero(~stops[model.rows.row_states]))
            asked = asked._replace(discount=1.0)
        found = evaluate(
            model, self, **asked._asdict(), tol=self.tol, threads=self._settings.threads
        )
        return cast(float, found.start_value)

    def asked_of(self, model: Any) -> Asked:
        """This question, for `evaluate` to ask of `model`. In `worst_model`, no doubt is left."""
        if model is self.__dict__.get("worst_model"):
            return self._asked._replace(uncertainty=None, optimistic=None)
        return self._asked.about(model)

    def loss(self) -> Floats:
        """How far the policy is from the optimum in each state."""
        if self.optimal:
            return np.zeros(self.mdp.n_states)
        return shortfall(self, self._optimum())

    def _optimum(self) -> "Solution":
        context, question = self._later, Question(self.mdp, self.objective)
        best = Solution(question, answer(question, context), context, self._asked)
        best.require_proof()
        return best

    def to_frame(self) -> "polars.DataFrame":
        """A Polars frame of values, actions, runner-ups and regrets, with a row for each state.

        There is also one for each step, if the policy changes, and for each action of a mix.
        """
        from mdpkit.display.frame import solution_frame

        return solution_frame(self)

    def plot(self, **keywords: Any) -> Any:
        """Draw the values and the policy, and return the Matplotlib figure.

        kind: "map", "surface", "line", "graph", "ranking" or "section"; by default, what suits.
        show: "values" or "policy", for one of them alone.
        step: with a horizon, the step to draw.
        x, y, at: a section along the variable `x`, or over `x` and `y`; the dict `at` fixes
            others, each at a value or at a list of them.
        label: your own words for this answer, in the title or the legend.
        ax: draw on these axes, and return them.
        path: save the figure here; otherwise it is left with pyplot, for `plt.show()`.
        """
        from mdpkit.display.plots import plot_solution

        return plot_solution(self, **keywords)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page to `path`; for a given policy, with its loss."""
        from mdpkit.display.report import write_report

        best = None
        with suppress(MDPError):  # a policy may have values where the optimum has none
            best = None if self.optimal or self.limits else self._optimum()
        write_report(in_context(self, best=best), path)

    def _repr_html_(self) -> str:
        from mdpkit.display.report import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        from mdpkit.display.text import answer_text

        return for_stdout(answer_text(self))


def in_context(
    found: Solution, limited: Solution | None = None, best: Solution | None = None
) -> "Summary":
    """For a reader, with the totals of the other named rewards where those come quickly."""
    from mdpkit.display.summary import Summary

    mdp, totals = found.mdp, {}
    shown = found.reward, *(kept.limit.name for kept in found.limits)
    names = [name for name in mdp.named_row_rewards if name not in shown]
    size = mdp.n_transitions * (1 + (found.objective.horizon or 0) // 100)
    quick = len(names) <= _MOST_TOTALS and size <= _MOST_FOR_TOTALS
    if quick and found.objective.has_rewards and found._settings.time_limit is None:
        for name in names:
            with suppress(MDPError):  # as without a start
                totals[name] = [each.total(name) for each in filter(None, (found, best))]
    return Summary(found, limited, best, totals)
