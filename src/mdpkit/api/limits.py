"""`at_most` and `at_least`: the keywords, and the solution that keeps them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from mdpkit.api.question import Asked
from mdpkit.api.solution import Solution
from mdpkit.control.context import Context
from mdpkit.errors import ModelError, setting
from mdpkit.model.arrays import Bools
from mdpkit.model.limits import Limit
from mdpkit.model.mdp import MDP
from mdpkit.model.means import AS_GIVEN
from mdpkit.model.names import unknown_name
from mdpkit.objectives.objective import Question
from mdpkit.runtime.caching import cached_property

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
        if (bounds := given[keyword]) is None:
            continue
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


def own_word(mdp: MDP) -> str:
    """What a limit or a frontier calls the model's own reward."""
    return "cost" if mdp.minimize else "reward"


def is_own(mdp: MDP, name: str) -> bool:
    if name not in ("reward", "cost") or name in mdp.named_row_rewards:
        return False
    if name != own_word(mdp):
        unknown = unknown_name("reward structure", name, mdp.named_row_rewards)
        raise ModelError(f"{unknown} The model's own is called {own_word(mdp)!r}.")
    return True


def with_own_reward(mdp: MDP, names: Iterable[str]) -> MDP:
    """With its own reward among the named ones, if one of `names` asks for that."""
    if not [name for name in names if is_own(mdp, name)]:
        return mdp
    word, ends = own_word(mdp), mdp.terminal_rewards
    if ends is not None and ends[np.isfinite(ends)].any():
        raise ModelError(
            f"A limit on the {word} would leave out what terminal states pay; pay that on the "
            "transitions which lead to them."
        )

    @cache
    def named(period: MDP) -> MDP:
        return replace(
            period,
            named_row_rewards={**period.named_row_rewards, word: period.row_rewards},
            averaging={**period.averaging, word: period.averaging.get(None, AS_GIVEN)},
        )

    return named(mdp) if mdp.periods is None else mdp.over([*map(named, mdp.periods)])


def solve_within(
    question: Question, limits: list[Limit], context: Context, asked: Asked
) -> Solution:
    from mdpkit.objectives.constrained import within_limits

    solved = asked.reward or own_word(question.mdp)
    if solved in [limit.name for limit in limits] and asked.terminal_values is not None:
        raise ModelError(
            f"A limit on {solved!r} would leave out its terminal_values; give them as the "
            "rewards of a last step."
        )
    return LimitedSolution(within_limits(question, limits, context), context, asked)
