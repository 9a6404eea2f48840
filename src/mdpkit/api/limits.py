"""`at_most` and `at_least`: the keywords, and the solution that keeps them."""

import math
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

from mdpkit.api.arguments import Asked
from mdpkit.api.solution import Solution
from mdpkit.control.context import Context
from mdpkit.errors import ModelError, setting
from mdpkit.model.arrays import Bools
from mdpkit.model.limits import Limit
from mdpkit.objectives.objective import Question

if TYPE_CHECKING:
    from mdpkit.objectives.constrained import Plan


class LimitedSolution(Solution):
    """The best policy from the start, among those that keep some limits.

    Its values, Q values and regrets are the policy's own, as `evaluate` would give them.
    """

    def __init__(self, plan: "Plan", context: Context, asked: Asked) -> None:
        super().__init__(plan.question, plan.verdict, context, asked)
        self.limits = plan.limits

    def total(self, name: str) -> float:
        known = (kept.total for kept in self.limits if kept.limit.name == name)
        return super().total(name) if (total := next(known, None)) is None else total

    def loss(self) -> NoReturn:
        raise ModelError(
            "With limits, a policy is the best only from the start, so it has no loss by state. "
            "For what the limits cost, read evaluate(mdp, solution).loss()."
        )

    @cached_property
    def optimal_pairs(self) -> Bools:
        raise ModelError(
            "With limits, no action is optimal by itself: the one of best Q value may break them. "
            "Read the chance of each from probabilities."
        )


def checked_limits(given: Mapping[str, Any], evaluating: bool) -> list[Limit]:
    """From the arguments of `solve`."""
    limits = []
    for keyword in "at_most", "at_least":
        bounds = {} if given[keyword] is None else given[keyword]
        if not hasattr(bounds, "items") or not all(isinstance(n, str) for n, _ in bounds.items()):
            raise ModelError(
                f"{keyword} is {bounds!r}; give each named reward's limit, as in "
                f"{keyword}={{'spend': 4}}."
            )
        for name, bound in bounds.items():
            if isinstance(bound, bool) or not isinstance(bound, Real) or not math.isfinite(bound):
                raise ModelError(f"The limit on {name!r} is {bound!r}; give a finite number.")
            limits.append(Limit(name, keyword == "at_most", float(bound)))
    if limits and evaluating:
        raise ModelError(
            f"{setting('at_most')} and {setting('at_least')} choose a policy, so they belong to "
            f"solve. For a given policy's total of a named reward, use {setting('reward')}."
        )
    if limits and given["comm"] is not None:
        raise ModelError("Limits cannot be proved on several ranks; solve in one process.")
    return limits


def solve_within(
    question: Question, limits: list[Limit], context: Context, asked: Asked
) -> Solution:
    from mdpkit.objectives.constrained import within_limits

    if asked.reward in [limit.name for limit in limits] and asked.terminal_values is not None:
        raise ModelError(
            f"A limit on {asked.reward!r} would leave out its terminal_values; give them as the "
            "rewards of a last step."
        )
    return LimitedSolution(within_limits(question, limits, context), context, asked)
