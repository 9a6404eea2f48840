"""Whether two sets of steps from one state can have come from the same behaviour."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mdpkit.errors import ModelError

_BY_CHANCE = 1e-13  # samples less likely than this differ; a search makes millions of such tests
_ROUNDING = 1e-12
_LONGEST_NAME = 100


class Outcome(NamedTuple):
    target: int
    reward: float
    done: bool


Tally = dict[Outcome, int]


def conflict(
    known: Tally, later: Tally, random: bool, by_chance: float = _BY_CHANCE
) -> tuple[Outcome, Outcome] | None:
    """An outcome of each that shows them to differ, or None."""
    if known.keys() == later.keys() and len(known) == 1:
        return None
    if not random:
        first = next(iter(known))
        return next(((first, other) for other in later if not _alike(first, other)), None)
    mean = sum(outcome.reward * n for outcome, n in known.items()) / sum(known.values())
    margin = _ROUNDING * max(abs(mean), 1)
    traits: list[Callable[[Outcome], Any]] = [
        lambda outcome: (outcome.target, outcome.done),
        lambda outcome: (outcome.reward > mean + margin) - (outcome.reward < mean - margin),
    ]
    for trait in traits:
        ours, theirs = _grouped(known, trait), _grouped(later, trait)
        n, m = sum(ours.values()), sum(theirs.values())
        excess = {k: ours.get(k, 0) / n - theirs.get(k, 0) / m for k in ours | theirs}
        if any(_chance(ours.get(k, 0), n, theirs.get(k, 0), m) < by_chance for k in excess):
            return (
                max(known, key=lambda outcome: excess[trait(outcome)]),
                min(later, key=lambda outcome: excess[trait(outcome)]),
            )
    return None


def _alike(one: Outcome, other: Outcome) -> bool:
    paid_alike = math.isclose(one.reward, other.reward, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
    return paid_alike and (one.target, one.done) == (other.target, other.done)


def _grouped(tally: Tally, trait: Callable[[Outcome], Any]) -> dict[Any, int]:
    counts: dict[Any, int] = {}
    for outcome, n in tally.items():
        counts[trait(outcome)] = counts.get(trait(outcome), 0) + n
    return counts


def _chance(a: int, n: int, b: int, m: int) -> float:
    """That of a + b events, a fall among n steps and b among m, if all the steps are alike."""
    return math.exp(_log_ways(n, a) + _log_ways(m, b) - _log_ways(n + m, a + b))


def _log_ways(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def two_behaviours(
    place: str,
    outcomes: tuple[Outcome, Outcome],
    states: Sequence[Any],
    hidden: Sequence[str],
    has_key: bool,
) -> ModelError:
    """`hidden` names the attributes in which the two arrivals differ, if they are known."""
    one, other = outcomes
    if reward_only := (one.target, one.done) == (other.target, other.done):
        told = [f"pays {outcome.reward:.10g}" for outcome in outcomes]
    else:
        told = [
            f"{'ends in' if o.done else 'leads to'} {short(states[o.target])}" for o in outcomes
        ]
    words = [f"{place} {told[0]} on one arrival, but {told[1]} on another."]
    words.append(f"So the {'key' if has_key else 'observation'} hides part of the state.")
    if hidden:
        words.append(f"The two arrivals differ in {', '.join(hidden[:8])}.")
    words.append("Give key=, a function of the environment, all that its steps depend on.")
    if one.done != other.done and one.target == other.target:
        words.append("If this is a step limit, have step report it as truncated.")
    elif not hidden:
        words.append("That must be held in attributes that can be copied, and not in globals.")
    if reward_only:
        words.append(
            "If the reward falls with time, as MiniGrid's does, explore it with a fixed reward "
            "(gymnasium.wrappers.TransformReward) and a discount."
        )
    return ModelError(" ".join(words))


def short(name: Any) -> str:
    """A state's name, for a message."""
    text = repr(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
