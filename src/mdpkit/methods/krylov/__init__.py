"""A Krylov method for one policy's linear system, where sweeps crawl and factors would fill in."""

import copy
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpkit.graph.ordering import Ordering
from mdpkit.methods.krylov import kernels
from mdpkit.methods.krylov.kernels import SHADOW, Q, R, X
from mdpkit.model.arrays import Floats, Ints, frozen, pointers
from mdpkit.model.transitions import Transitions
from mdpkit.runtime import tuning
from mdpkit.runtime.teams import as_team, team_size


class Outcome(NamedTuple):
    solution: Floats
    reduction: float  # of the residual; infinite if the method broke down
    work: int


class Krylov:
    """I - discount x P, for the rows of `policy`. Sweeps follow the `order`, if there is one."""

    def __init__(
        self,
        rows: Transitions,
        policy: Ints,
        discount: float,
        threads: int | None = None,
        order: Ordering | None = None,
    ) -> None:
        self._order, self._discount = order, discount
        self._chain = rows.row_ptr, rows.targets, rows.probabilities
        self._rows: Ints = (policy if order is None else policy[order.states]).astype(np.int32)
        ending = (1 - discount) + discount * rows.ending[self._rows]
        self._diagonal, n = np.where(self._rows < 0, 1.0, ending), len(policy)
        entries = self._entries()
        self.work = int(entries[-1]) + tuning.KRYLOV_STATE_WORK * n
        """Of one iteration."""
        self._parts = team_size(self.work, threads)
        self._split(entries, None)

    def transposed(self) -> "Krylov":
        """With the same pivots, which conserve probability."""
        other, n, size = copy.copy(self), len(self._rows), len(self._system[0][1])
        entering = np.zeros(n + 2, np.int64), np.empty(size, np.int32), np.empty(size)
        rows, order = self._rows, self._order
        kernels.transpose(self._chain, rows[order.position] if order else rows, entering)
        other._chain = frozen(entering[0][:-1]), frozen(entering[1]), frozen(entering[2])
        other._rows = order.states if order else np.arange(n, dtype=np.int32)
        other._split(other._entries(), self._system[3])
        return other

    def _entries(self) -> Ints:
        return pointers(self._chain[0][self._rows + 1] - self._chain[0][self._rows.clip(0)])

    def _split(self, entries: Ints, scales: Floats | None) -> None:
        n, parts, size = len(self._rows), self._parts, entries[-1]
        both = np.empty(size, np.int32), np.empty(size)
        lower, upper = ((np.empty(n + parts, np.int64), *both) for _ in "LU")
        self._system = lower, upper, np.empty(2 * n), np.empty(n) if scales is None else scales
        position = np.arange(n, dtype=np.int32) if self._order is None else self._order.position
        given = (
            self._chain,
            self._rows,
            position,
            self._diagonal,
            self._discount,
            scales is not None,
        )
        starts = entries[n * np.arange(parts + 1) // parts]
        as_team(kernels.split, parts, *given, tuning.LUMPING, starts, self._system)

    def solve(
        self,
        side: Floats,
        reduction: float,
        most: float,
        poll: Callable[[], None],
        deflate: bool = False,
    ) -> Outcome:
        """The best within `most` iterations. To `deflate` lets any constant be added to `side`.

        Where the method diverges or stalls, it restarts from the best, with or without short steps.
        """
        n, order, unit = len(side), self._order, float(np.abs(side).max()) or 1.0
        vectors, tw, now = np.zeros((6, n)), np.zeros(2 * n), kernels.Progress()
        np.divide(side if order is None else side[order.states], unit, out=vectors[R])
        vectors[R] *= self._system[3]
        vectors[SHADOW] = _shadow(n)
        best, kept, since, restarts = None, np.zeros((2, n)), 0.0, 0
        while now.iterations < most and restarts <= tuning.KRYLOV_RESTARTS:
            poll()
            count = min(most - now.iterations, tuning.KRYLOV_CALL, tuning.LONGEST_CALL / self.work)
            sums, found = np.empty((2 * math.ceil(count) + 1, self._parts, 8)), np.empty(6)
            given = self._system, deflate / n, reduction, 0.7 * (restarts % 2), vectors, tw, now
            as_team(kernels.bicgstab, self._parts, *given, sums, found)
            before, now = now, kernels.Progress(*found.tolist())
            if now.left < (best.left if best else math.inf):
                since = now.iterations if not best or now.left < best.left / 4 else since
                best, own = now, np.multiply(now.omega, tw[:n], out=kept[0])
                own += vectors[X]
                if now.left <= reduction**2 * now.first:
                    break
                own = np.multiply(-now.omega, vectors[Q], out=kept[1])
                own += vectors[R]
            if best is None:
                break
            stalled = (
                now.iterations == before.iterations
                or now.iterations - since > tuning.KRYLOV_PATIENCE
            )
            if stalled or not now.left < 1e8 * best.left:
                since, restarts = now.iterations, restarts + 1
                vectors[:], tw[:] = 0.0, 0.0
                vectors[SHADOW] = np.roll(_shadow(n), restarts)
                vectors[[X, R]], rho = kept, float((kept[1] * vectors[SHADOW]).sum())
                now = best._replace(omega=0.0, beta=0.0, rho=rho, iterations=now.iterations)
        solution = kept[0] if order is None else kept[0][order.position]
        solution *= unit
        sound = best is not None and bool(np.isfinite(solution.sum()))
        left = math.sqrt(best.left / (best.first or 1.0)) if best and sound else math.inf
        return Outcome(solution, left, int(now.iterations + 2) * self.work)


@functools.lru_cache(1)
def _shadow(n: int) -> Floats:
    """The residual itself, which is the usual choice, breaks down if it is sparse."""
    return np.random.default_rng(0).random(n) - 0.5
