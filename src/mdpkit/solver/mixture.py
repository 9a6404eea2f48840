"""The best mixture of a few policies that keeps the limits: a small linear program.

It is solved by the simplex method in rationals. Near the end, the policies differ in their last few
digits, which the tolerances of a floating-point solver would hide.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from mdpkit.model.arrays import Floats

_FORFEIT = Fraction(2**4000)  # more than any price can make up for


class Unbounded(Exception):
    """Some loops gain for ever, and use up no limit."""


class Mixture:
    """A column holds a policy's totals, the reward and then each gain; or a loop's, for one step.

    The policies' weights sum to 1, and a loop may have any. Until the limits can be kept, a made-up
    policy that exceeds each floor by its `unit`, but forfeits everything, fills the gap.

    Each floor is lowered by its `slack`. So rounding cannot break a limit that is only just kept,
    and at a corner, where many prices fit, these are what more slack would gain.
    """

    def __init__(self, floors: Floats, slack: Floats, units: Floats) -> None:
        k = self._k = len(floors)
        self._floors = _exact([*floors, 1])
        lowered = self._floors - _exact([*slack, 0])
        surplus = [np.append(0, -row) for row in np.eye(k, k + 1, dtype=int)]
        made_up = np.array([-_FORFEIT, *(self._floors + _exact([*units, 0]))])
        self._columns = [*map(_exact, surplus), made_up]
        self._rough = np.empty((0, k + 2))  # the columns that were added
        self._basis = [*range(k + 1)]
        self._inverse = -_exact(np.eye(k + 1))
        self._inverse[:, k] = made_up[1:]
        self._amounts = self._inverse @ lowered

    def add(self, totals: Floats, loop: bool = False) -> bool:
        """Return whether the mixture changed."""
        column, changed = np.append(totals, not loop), False
        self._rough = np.vstack([self._rough, column])
        self._columns.append(_exact(column))
        while (entering := self._entering()) is not None:
            self._pivot(entering)
            changed = True
        return changed

    @property
    def feasible(self) -> bool:
        return self._k not in self._basis

    def weights(self) -> dict[int, float]:
        """By the columns' order of adding, for the floors as given."""
        found = {
            column - self._k - 1: amount
            for column, amount, slackened in zip(
                self._basis, self._inverse @ self._floors, self._amounts, strict=True
            )
            if column > self._k and amount > abs(slackened - amount)
        }
        whole = sum(amount for column, amount in found.items() if self._rough[column, -1])
        return {column: float(amount / whole) for column, amount in found.items()} if whole else {}

    def totals(self) -> Floats:
        weights = self.weights()
        totals: Floats = np.array([*weights.values()]) @ self._rough[[*weights], :-1]
        return totals

    def prices(self) -> Floats:
        """Of each gain. Until the limits are kept, only their ratios mean anything."""
        prices = -self._duals()[:-1]
        return np.array(prices if self.feasible else prices / (max(prices) or 1), float)

    def _duals(self) -> Any:
        return np.array([self._columns[column][0] for column in self._basis]) @ self._inverse

    def _entering(self) -> int | None:
        """Doubles pick the column that gains most, and rationals check it."""
        worth = np.array([Fraction(1), *-self._duals()])
        merits = self._rough @ (worth / abs(worth).max()).astype(float)
        merits[[column - self._k - 1 for column in self._basis if column > self._k]] = -np.inf
        candidates = self._k + 1 + int(merits.argmax()), *range(self._k)
        return next((column for column in candidates if worth @ self._columns[column] > 0), None)

    def _pivot(self, entering: int) -> None:
        rates = self._inverse @ self._columns[entering][1:]
        if not len(falling := np.flatnonzero(rates > 0)):
            raise Unbounded
        row = falling[np.argmin(self._amounts[falling] / rates[falling])]
        for table in self._inverse, self._amounts:
            leading = table[row] / rates[row]
            table -= np.multiply.outer(rates, leading)
            table[row] = leading
        self._basis[row] = entering


def _exact(numbers: Any) -> Any:
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(numbers, float).astype(object))
