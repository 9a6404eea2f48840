"""How far each pair's probabilities may be from the model's. None adds a transition."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.model.arrays import EPSILON, Bools, Floats, owners
from mdpkit.model.doubt import Doubt, Outcomes


class Ends(NamedTuple):
    """Of each transition's probability. Any one in a row may exceed its `high` by `extra`."""

    low: Floats
    high: Floats
    extra: float = 0.0

    @property
    def may_vanish(self) -> Bools:
        """Which transitions nature might take away, rounding aside, if their row has another."""
        return (self.high - self.extra if self.extra else self.low) <= 1e-14 * self.high


class Uncertainty(ABC):
    """A set of distributions for each pair, from which nature picks anew at each visit."""

    @abstractmethod
    def ends(self, outcomes: Outcomes, doubt: Doubt) -> Ends: ...

    @abstractmethod
    def describe(self) -> str:
        """The set, as in "the worst case within ..."."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of any answer should be told."""
        return ()


def _require_number(given: Any, what: str, most: float) -> None:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) <= most:
        raise ModelError(f"{what} is {given!r}; give a number from 0 to {most:g}, such as 0.05.")


@dataclass(frozen=True)
class Intervals(Uncertainty):
    """For `uncertainty=`: each probability may move by `width` either way, within 0 to 1."""

    width: float

    def __post_init__(self) -> None:
        _require_number(self.width, "The width of the intervals", 1)

    def ends(self, outcomes: Outcomes, doubt: Doubt) -> Ends:
        chances, width = outcomes.probabilities, float(self.width)
        return Ends(np.maximum(chances - width, 0.0), np.minimum(chances + width, 1.0))

    def describe(self) -> str:
        return f"{float(self.width):g} of each probability"


@dataclass(frozen=True)
class L1(Uncertainty):
    """For `uncertainty=`: the sum of |p - q| over a pair's transitions is at most `distance`."""

    distance: float

    def __post_init__(self) -> None:
        _require_number(self.distance, "The L1 distance", 2)

    def ends(self, outcomes: Outcomes, doubt: Doubt) -> Ends:
        """Nature moves half the distance to its favourite, from those that it likes least."""
        chances, extra = outcomes.probabilities, float(self.distance) / 2
        return Ends(np.zeros(len(chances)) if extra else chances, chances, extra)

    def describe(self) -> str:
        return f"an L1 distance of {float(self.distance):g}"


@dataclass(frozen=True)
class Confidence(Uncertainty):
    """For `uncertainty=`: exact binomial (Clopper-Pearson) intervals from a fitted model's counts.

    All hold together with probability `level`: each of the transitions of the pairs that have
    several gets an equal share of the risk, half at each end (Bonferroni).
    """

    level: float = 0.95

    def __post_init__(self) -> None:
        if not (isinstance(self.level, Real) and 0 < float(self.level) < 1):
            raise ModelError(
                f"The level is {self.level!r}; give a number between 0 and 1, such as 0.95."
            )

    def ends(self, outcomes: Outcomes, doubt: Doubt) -> Ends:
        from scipy.special import betainc, betaincc, betainccinv, betaincinv

        if doubt.counts is None:
            raise ModelError(
                "Confidence needs the counts of a model that is fitted to samples, and this has "
                f"none. Give {setting('uncertainty', Intervals(0.05))}, say."
            )
        rows = owners(outcomes.row_ptr)
        others = np.bincount(rows, doubt.counts)[rows] - doubt.counts
        low, high, unsure = np.ones(len(rows)), np.ones(len(rows)), others > 0
        tail = (1 - float(self.level)) / (2 * int(unsure.sum()) or 1)
        distinct, places = np.unique((doubt.counts + 1j * others)[unsure], return_inverse=True)
        hits, misses = distinct.real, distinct.imag
        low[unsure] = _crossings(
            betaincinv(hits, misses + 1, tail),
            lambda at, p: betainc(hits[at], misses[at] + 1, p) > tail,
        )[places]
        high[unsure] = _crossings(
            betainccinv(hits + 1, misses, tail),
            lambda at, p: betaincc(hits[at] + 1, misses[at], p) < tail,
        )[places]
        return Ends(low, high)

    def describe(self) -> str:
        return f"{100 * float(self.level):.10g}% confidence intervals"

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            "The confidence level assumes that the samples show every successor of each pair, and "
            "that their mean rewards are exact. Where pairs were seldom tried, that fails, and "
            "even the worst case may be far better than the truth.",
        )


def _crossings(guesses: Floats, beyond: Callable[[Any, Floats], Any]) -> Floats:
    """Where each of some tests of a probability turns true. SciPy's inverses can be far off."""
    below, above = ((guesses + gap).clip(0, 1) for gap in (-4 * EPSILON, 4 * EPSILON))
    wrong = np.flatnonzero(beyond(..., below) | ~beyond(..., above))
    first, last = (np.full(len(wrong), end).view(np.int64) for end in (0.0, 1.0))
    while (last - first > 1).any():  # positive doubles are ordered as their bits are
        middle = (first + last) // 2
        past = beyond(wrong, middle.view(float))
        first, last = np.where(past, first, middle), np.where(past, middle, last)
    guesses[wrong] = last.view(float)
    return guesses


@dataclass(frozen=True)
class OwnIntervals(Uncertainty):
    """Those that the model carries."""

    def ends(self, outcomes: Outcomes, doubt: Doubt) -> Ends:
        assert doubt.low is not None
        assert doubt.high is not None
        return Ends(doubt.low, doubt.high)

    def describe(self) -> str:
        return "the model's intervals"
