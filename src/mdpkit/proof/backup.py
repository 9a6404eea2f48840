"""Backups that the proof has made, which methods may use as they iterate, and hand back.

Theorem (action elimination). If no value rises by more than d, no Q value rises by more than g d,
or g max(d, 0) where episodes can end. So a row cannot be the best while its last Q value, plus all
such rises since, is less than another row's.
Hypotheses. The operator is monotone. All values so far have been finite.
Source. For g = 1: Hastings, A test for nonoptimal actions in undiscounted finite Markov decision
chains, 1976.
"""

import math
from dataclasses import dataclass

import numpy as np

from mdpkit.model.arrays import Floats, Ints, read_only
from mdpkit.operators.protocol import Ceilings, Operator
from mdpkit.proof.seal import SEAL, Sealed, require
from mdpkit.runtime.compiler import kernel, unsigned


@dataclass(frozen=True, eq=False)
class Backup(Sealed):
    """See `Image`. Only `values` belongs to the caller, and no proof reads it again."""

    operator: Operator
    values: Floats
    improved: Floats
    policy: Ints
    low: float
    high: float
    size: float
    margin: float = 0.0  # by which, relative to `improved`, the rows of `policy` may fall short
    _elimination: "_Elimination | None" = None

    @property
    def change(self) -> float:
        return max(-self.low, self.high)

    @staticmethod
    def of(
        operator: Operator, values: Floats | None = None, margin: float = 0.0, last: bool = False
    ) -> "Backup":
        """By default of values of 0, which needs no transitions. The `last` skips no rows."""
        best, policy = operator.best_rewards
        if values is not None:
            elimination = None if last else _Elimination(operator)
            return _backup(operator, values, best, policy, margin, elimination)
        low, high = operator.vectors.extremes(best)
        return Backup(SEAL, operator, operator.zeros(), best, policy, low, high, 0.0)

    def then(self, values: Floats, margin: float = 0.0) -> "Backup":
        """The backup of other values. A state keeps its row unless another wins by `margin`."""
        elimination = self._elimination or _Elimination(self.operator)
        return _backup(self.operator, values, self.improved, self.policy, margin, elimination)


def _backup(
    operator: Operator,
    values: Floats,
    like: Floats,
    held: Ints,
    margin: float,
    elimination: "_Elimination | None",
) -> Backup:
    require(values.shape == like.shape and values.dtype == like.dtype, "a double for each state")
    ceilings = elimination.ceilings(values) if elimination else None
    freeze = operator.vectors.frozen
    improved, policy, low, high, size = operator.backup(values, held, margin, ceilings)
    improved, policy = freeze(improved), freeze(policy)
    return Backup(SEAL, operator, values, improved, policy, low, high, size, margin, elimination)


class _Elimination:
    """One running total ages the ceilings of all rows."""

    def __init__(self, operator: Operator) -> None:
        self._operator, self._ceilings, self._rise = operator, operator.first_ceilings(), 0.0
        if self._ceilings is not None:
            self._earlier = operator.zeros()

    def ceilings(self, values: Floats) -> Ceilings | None:
        if self._ceilings is None:
            return None
        operator = self._operator
        found = _greatest_rise(read_only(values), self._earlier)
        rise, size = operator.vectors.greatest(*found)
        if not operator.stochastic:
            rise = max(rise, 0.0)
        # The remembered Q values were rounded, and so are the rise and this total.
        error = 2 * operator.row_error * (size + abs(self._rise))
        self._rise += operator.discount * rise + error
        return Ceilings(self._ceilings, self._rise) if math.isfinite(self._rise) else None


@kernel
def _greatest_rise(values: Floats, earlier: Floats) -> tuple[float, float]:
    """Return the greatest rise since `earlier` and the greatest size, and update `earlier`."""
    rise, size = -np.inf, 0.0
    for state in range(len(values)):
        value, old = values[unsigned(state)], earlier[unsigned(state)]
        rise = max(rise, value - old)
        size = max(size, abs(value) + abs(old)) if value == value else np.inf
        earlier[unsigned(state)] = value
    return rise, size
