"""The search for the prices of limits, by column generation; see `proof/limits.py` for the terms.

*Weights* are the reward's, 1 or 0, and then each gain's price. *Totals* are the reward's and then
each gain's, from the start.
"""

import math
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.model.policy import Policy
from mdpkit.runtime import tuning
from mdpkit.solver.mixture import Mixture

RELATIVE = 1e-11  # of a total; a gap adds up the errors of several solves, each at 1e-12
_NOISE = 4e-12  # of a total that was worked out from a policy's visits


class Column(NamedTuple):
    policy: Policy
    totals: Floats
    loop: bool = False  # if so, the totals are for one step of the loops that the policy ends in


class Reply(NamedTuple):
    ceiling: float  # proved: the most that can be earned within the floors
    column: Column | None  # about the best at these weights; None if its totals are not finite


class Market(Protocol):
    sizes: Floats  # the largest size of a row's reward, and of each of its gains
    signed: Floats  # the same for gains that have both signs, and 0 for others

    def reply(self, weights: Floats, floors: Floats, precision: float) -> Reply: ...

    def cautious(self) -> Column | None:
        """Any policy whose totals are finite."""

    def allowed(self, value: float) -> float:
        """The gap that may be left at such a value of the reward."""

    def forbid(self, floors: Floats) -> bool:
        """From now on, answer the limits of 0 by forbidding rows. Return whether that is new."""


class Outcome(Enum):
    FOUND = auto()
    INFEASIBLE = auto()  # proved so
    WORTHLESS = auto()  # every policy that keeps the limits is proved to be worth -inf
    STALLED = auto()


class Search:
    """Mixes the policies seen so far, and asks for the best policy at that mixture's prices."""

    def __init__(self, market: Market, floors: Floats, tol: float) -> None:
        self._market, self._tol, self._asked = market, tol, floors
        self._slack = _NOISE * (abs(floors) + market.signed) + 1e-200
        self._slack *= 1 + np.sqrt(np.arange(len(floors))) / 10  # unlike, so that none tie
        self._leeway = tol * np.minimum(abs(floors), 1.0) + 2 * self._slack
        self._leeway += _NOISE * market.sizes[1:] * (floors != 0)
        self._units = np.maximum(abs(floors), market.sizes[1:]) + 1e-200
        self.columns: list[Column] = []
        self._mix(floors)
        self.ceiling, self.prices = math.inf, np.zeros(len(floors))
        """The most that is proved possible within `floors`, and the prices that prove it."""

    def _mix(self, floors: Floats) -> None:
        self.floors, self.mixture = floors, Mixture(floors, self._slack, self._units)
        for column in self.columns:
            self.mixture.add(column.totals, column.loop)

    def run(self) -> Outcome:
        market, care = self._market, 1.0
        weights, precision = np.append(1.0, self.prices), market.allowed(0.0) / 8
        for number in range(tuning.PRICE_ROUNDS * len(weights) ** 2):
            floors = self.floors if weights[0] else self._asked - 0.3 * self._leeway
            (ceiling, column), prices = market.reply(weights, floors, precision), weights[1:]
            if not weights[0] and ceiling < 0:
                return Outcome.INFEASIBLE
            if ceiling == -math.inf:
                return Outcome.WORTHLESS
            # These prices are the least that fit only for the mixture that they came from.
            value = self._value()
            changed = self._add(column)
            value = value if number else self._value()
            close = bool(weights[0]) and ceiling - value <= market.allowed(value) / 2
            if close or (weights[0] and ceiling < self.ceiling):
                self.ceiling, self.prices = ceiling, prices
            if close:
                return Outcome.FOUND
            if not (changed or self.mixture.feasible or weights[0]):
                changed = market.forbid(self._asked) or self._relax()
            weights, finer = self._next()
            # If nothing is new and the gap calls for no more precision, take more care regardless.
            stuck = not changed and care * finer > precision / 2
            care = care / 30 if stuck else min(care * (1 + 9 * changed), 1.0)
            if care < 1e-9:
                break
            precision = care * finer
        return Outcome.STALLED

    def mixed(self) -> list[tuple[float, Column]]:
        return [(weight, self.columns[i]) for i, weight in self.mixture.weights().items()]

    def _value(self) -> float:
        return float(self.mixture.totals()[0]) if self.mixture.feasible else math.nan

    def _add(self, column: Column | None) -> bool:
        if column is None:
            return False
        self.columns.append(column)
        return self.mixture.add(column.totals, column.loop)

    def _next(self) -> tuple[Floats, float]:
        """Solves are only as precise as the gap that is left calls for."""
        mixture = self.mixture
        if not (mixture.weights() or self._add(self._market.cautious())):
            return np.append(0.0, 1 / self._units), self._tol
        prices, totals = mixture.prices(), mixture.totals()
        if not mixture.feasible:
            prices /= prices @ self._units
            return np.append(0.0, prices), abs(float(prices @ (self.floors - totals[1:]))) / 100
        allowed, gap = self._market.allowed(totals[0]), self.ceiling - totals[0]
        loose = gap / 200 if gap < math.inf else 1000 * allowed
        return np.append(1.0, prices), max(loose, allowed / 8)

    def _relax(self) -> bool:
        """Settle for the nearest mixture, if that keeps the limits within the tolerance."""
        if self.floors is not self._asked or not self.mixture.weights():
            return False
        nearest = np.minimum(self.mixture.totals()[1:], self._asked)
        if close := bool((self._asked - nearest <= 0.7 * self._leeway).all()):
            self._mix(nearest)
        return close
