"""Sparse rows, read by Numba kernels with the states cut into one range for each thread."""

from itertools import pairwise

import numpy as np

from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import Vectors
from mdpkit.model.arrays import EPSILON, Floats, Ints, frozen, read_only
from mdpkit.model.equation import Equation
from mdpkit.model.sharing import Sharing, Space, Sparse
from mdpkit.operators.protocol import Affine, Ceilings, Explicit, Image, Images
from mdpkit.operators.repeating import repeated_backups
from mdpkit.operators.shared import SharedOperator
from mdpkit.operators.sparse import advantage_kernels, sweep_kernels
from mdpkit.operators.sparse.policy_rows import PolicyRows
from mdpkit.operators.sparse.repeated import as_shared
from mdpkit.runtime import tuning
from mdpkit.runtime.threads import Ranges, over, useful_threads

_NOTHING, _NO_CEILINGS = frozen(np.empty(0)), (np.empty(0), 0.0)


class SparseRows(Affine):
    """The rows of this process's states. Other processes may hold the rest."""

    def __init__(
        self, equation: Equation, vectors: Vectors, threads: int | None, graph: Graph | None = None
    ) -> None:
        super().__init__(equation, vectors, threads)
        rows, self.ranges = equation.rows, self._cut_by_work()
        self._policy_rows: PolicyRows | None = None
        self._n_rows = rows.n_rows
        if vectors.distributed:
            sizes = np.array([self.n_states, self._n_rows, self.work, self.sweep_work], float)
            self.n_states, self._n_rows, self.work, self.sweep_work = map(int, vectors.total(sizes))
        storing = 0.0 if rows.errors is None else float(rows.errors.max(initial=0.0))
        width, self._mass_error, storing = vectors.greatest(rows.width, rows.mass_error, storing)
        self.width = int(width)
        # A term is rounded at most width + 6 times. Its true probability differs by the error of
        # its row's sum, and by that of storing it, which also shifts that sum.
        first_order = (width + 6) * EPSILON + self._mass_error + 2 * storing
        self.row_error = first_order * (1 + 2 * first_order) if first_order < 0.1 else np.inf

    def precise_errors(self) -> Floats | float:
        # The kernel corrects for the row's sum, and all that it drops is of second order. With
        # n terms, a sum off by m and roundings of e, that is under m^2 + (n + 9) m e
        # + (n^2 / 2 + 9 n + 25) e^2.
        second_order = (self._mass_error + (self.width + 9) * EPSILON) ** 2
        storing = self.equation.rows.errors
        relative = second_order if storing is None else second_order + 2 * storing
        return relative * (1 + self.row_error)  # the size is rounded too, and of the stored row

    def _cut_by_work(self) -> Ranges:
        rows, parts = self.equation.rows, useful_threads(self.work, self.threads)
        if parts == 1:
            return [(0, rows.n_states)]
        first_rows = np.searchsorted(rows.row_ptr, np.arange(1, parts) * rows.n_entries // parts)
        cuts = np.searchsorted(rows.state_ptr, first_rows).tolist()
        return list(pairwise([0, *cuts, rows.n_states]))

    @property
    def _eliminates(self) -> bool:
        least = max(tuning.ELIMINATION_LENGTH * self._n_rows, tuning.ELIMINATION_ENTRIES)
        return self.work - self._n_rows >= least and self._n_rows > self.n_states

    def first_ceilings(self) -> Floats | None:
        return self.rewards.copy() if self._eliminates else None

    def backup(
        self, values: Floats, held: Ints, margin: float = 0.0, ceilings: Ceilings | None = None
    ) -> Image:
        rows, seen = self.equation.rows, read_only(self.vectors.visible(values))
        improved, policy = np.empty(rows.n_states), np.empty(rows.n_states, np.int32)
        work = rows.n_rows
        if ceilings:
            self.policy_operator(held).sweep_into(improved, seen)
            work += rows.n_entries * rows.n_states // max(rows.n_rows, 1)
        parts = over(
            self.ranges,
            sweep_kernels.backup,
            *(*rows.structure, rows.probabilities, self.rewards, self.discount, seen, margin),
            *(*(ceilings or _NO_CEILINGS), held, improved, policy),
        )
        lows, highs, sizes, read = zip(*parts, strict=True)
        share = (work + sum(read)) / max(rows.n_rows + rows.n_entries, 1)
        fall, high, size, share = self.vectors.greatest(-min(lows), max(highs), max(sizes), share)
        self.work_done += int(share * self.work)
        return Image(improved, policy, -fall, high, size)

    def expectation(self, values: Floats) -> Floats:
        return self.equation.rows.expectation(self.vectors.visible(values))

    def policy_operator(self, policy: Ints) -> PolicyRows:
        self._policy_rows = self._policy_rows or PolicyRows(self)
        self._policy_rows.hold(policy)
        return self._policy_rows

    def drop_cache(self) -> None:
        self._policy_rows = None

    def advantages(
        self, values: Floats, rewards: Floats | None, precise: bool = False
    ) -> tuple[Floats, Floats]:
        rows, paid = self.equation.rows, _NOTHING if rewards is None else read_only(rewards)
        results, sizes = np.empty(rows.n_rows), np.empty(rows.n_rows)
        over(
            self.ranges,
            advantage_kernels.precise if precise else advantage_kernels.plain,
            *(*rows.structure, rows.probabilities, rows.ending, paid, self.discount),
            *(read_only(self.vectors.visible(values)), results, sizes),
        )
        return results, sizes


class WholeSparseRows(SparseRows, Explicit):
    """All the rows are in this process."""

    def __init__(
        self, equation: Equation, vectors: Vectors, threads: int | None, graph: Graph | None = None
    ) -> None:
        super().__init__(equation, vectors, threads)
        self.graph = graph or Graph(equation.rows)
        self._shared: SharedOperator | None = None

    def _sharing(self) -> SharedOperator | None:
        """Its sums have the same terms as ours, so `row_error` covers them."""
        if self._shared is None and (rows := as_shared(self.equation.rows, self.threads)):
            equation = Equation(rows, self.rewards, self.discount)
            self._shared = SharedOperator(equation, self.vectors, self.threads)
        return self._shared

    def first_ceilings(self) -> Floats | None:
        shared = self._sharing()
        return shared.first_ceilings() if shared else super().first_ceilings()

    def backup(
        self, values: Floats, held: Ints, margin: float = 0.0, ceilings: Ceilings | None = None
    ) -> Image:
        if shared := self._sharing():
            self.work_done += shared.work
            return shared.backup(values, held, margin, ceilings)
        return super().backup(values, held, margin, ceilings)

    def expectation(self, values: Floats) -> Floats:
        shared = self._sharing()
        return shared.expectation(values) if shared else super().expectation(values)

    def drop_cache(self) -> None:
        super().drop_cache()
        self._shared = None

    def backups(self, values: Floats, held: Ints, margin: float, count: int) -> Images | None:
        if self._eliminates:
            return None
        rows = self.equation.rows
        space = Space(Sharing(np.arange(len(values), dtype=np.int32)), self.threads, self.work)
        picks = Sparse(rows.row_ptr, rows.targets, rows.probabilities)
        return repeated_backups(self, space, picks, (values, held), margin, count)
