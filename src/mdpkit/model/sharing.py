"""The stages that shared rows have in common.

The next state's variables fall into groups that move independently. Values are laid out as a box
with an axis for each group. A *stage* takes the mean along one axis, for each distinct row that the
group has. What is left is the value of each post-decision state.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model import shared_kernels
from mdpkit.model.arrays import Floats, Ints, frozen, pointers, read_only
from mdpkit.model.transitions import copied_rows
from mdpkit.runtime import tuning
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.lanes import NARROW
from mdpkit.runtime.memory import require_memory
from mdpkit.runtime.teams import as_team, team_size
from mdpkit.runtime.threads import equal_ranges, over, useful_threads

_BYTES_EXPANDING = 20  # for each entry, at the peak of building a model that keeps them


class Sparse(NamedTuple):
    """Rows of probabilities. Without `row_ptr` and `probabilities`, each is sure of one column."""

    row_ptr: Ints
    columns: Ints
    probabilities: Floats

    @classmethod
    def sure(cls, columns: Ints) -> "Sparse":
        return cls(frozen(np.empty(0, np.int64)), frozen(columns), frozen(np.empty(0)))

    @property
    def n_rows(self) -> int:
        return len(self.row_ptr) - 1 if len(self.row_ptr) else len(self.columns)

    def take(self, rows: Ints) -> "Sparse":
        if not len(self.row_ptr):
            return Sparse.sure(self.columns[rows])
        row_ptr, columns, probabilities = copied_rows(*self, rows)
        return Sparse(frozen(row_ptr), frozen(columns), frozen(probabilities))

    @property
    def arrays(self) -> shared_kernels.Rows:
        """In the one form for which the kernels are compiled."""
        row_ptr, columns, probabilities = self
        columns = columns.astype(np.int32, copy=False)
        return read_only(row_ptr), read_only(columns), read_only(probabilities)

    def spelt_out(self) -> "Sparse":
        n = len(self.columns)
        return self if len(self.row_ptr) else Sparse(np.arange(n + 1), self.columns, np.ones(n))


class Stage(NamedTuple):
    """From a box of outer x `n_columns` x inner to one of outer x rows x inner."""

    rows: Sparse
    n_columns: int
    outer: int
    inner: int

    @property
    def size(self) -> int:
        return self.outer * self.rows.n_rows * self.inner

    @property
    def work(self) -> int:
        return self.outer * len(self.rows.columns) * self.inner

    def expand(self, later: Sparse, what: str) -> Sparse:
        """Rows over the box before this stage, from rows over the box after it."""
        n_rows, chances = self.rows.n_rows, read_only(later.probabilities)
        cells = later.columns.view(f"u{later.columns.itemsize}")  # these divide faster
        lines, within = (cells, cells[:0]) if self.inner == 1 else np.divmod(cells, self.inner)
        outers = lines // n_rows
        rows = lines - outers * n_rows
        starts = np.zeros(len(rows) + 1, np.int64)
        _count_entries(self.rows.row_ptr, rows, starts)
        require_memory(_BYTES_EXPANDING * starts[-1], what)
        small = self.outer * self.n_columns * self.inner < 2**31
        entries = np.empty(starts[-1], np.int32 if small else np.int64), np.empty(starts[-1])
        ranges = equal_ranges(len(lines), useful_threads(starts[-1]))
        given = self.rows.arrays, self.n_columns, self.inner, (outers, rows, within), chances
        over(ranges, _expand, *given, starts, *entries)
        return Sparse(starts[later.row_ptr] if len(later.row_ptr) else starts, *entries)


class _Sharing(NamedTuple):
    cells: Ints  # of the first box: each one's state, or where the episode has ended
    stages: tuple[Stage, ...] = ()
    error: float = 0.0  # the relative error of a transition's probability, from storing its factors
    ends: bool = False  # whether any episode can end by `done`


class Sharing(_Sharing):
    """From the values of the states to those of the post-decision states."""

    def __getstate__(self) -> None:
        """What is cached is not worth pickling."""

    @cached_property
    def work(self) -> int:
        return len(self.cells) + sum(stage.work for stage in self.stages) // tuning.VECTOR_SPEED

    @cached_property
    def joined(self) -> shared_kernels.Rows:
        """The rows of all the stages, one after another."""
        each = [stage.rows for stage in self.stages]
        if len(each) == 1:
            return each[0].arrays
        parts = [(np.diff(rows.row_ptr), rows.columns, rows.probabilities) for rows in each]
        none = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
        lengths, *entries = map(np.concatenate, zip(none, *parts, strict=True))
        return Sparse(pointers(lengths), *entries).arrays


class Space:
    """Room for every box. Each use overwrites `post`, which is the last."""

    def __init__(
        self,
        sharing: Sharing,
        threads: int | None = None,
        more_work: int = 0,
        within: "Space | None" = None,
    ) -> None:
        """`within` another, which it overwrites, it holds single precision."""
        self.parts = team_size(sharing.work + more_work, threads)
        stages = sharing.stages
        sizes = [len(sharing.cells), *(stage.size for stage in stages)]
        lines = max((s.n_columns for s in stages if s.inner < NARROW <= s.outer), default=0)
        # Boxes take turns in two places. After those, each thread transposes its lines.
        starts = 0, -(-max(sizes[::2]) // NARROW) * NARROW
        spare = starts[1] + -(-max(sizes[1::2], default=0) // NARROW) * NARROW
        size, dtype = spare + (self.parts * lines + 2) * NARROW, np.float32 if within else float
        roomy = within is not None and 2 * len(within._room) >= size
        room: Any = within._room.view(dtype) if within and roomy else np.empty(size, dtype)
        room = room[-room.ctypes.data % 64 // room.itemsize :]  # lanes straddle no cache lines
        self._room: Any = room
        self.post: Floats = frozen(room[starts[len(stages) % 2] :][: sizes[-1]])
        first_rows = accumulate((stage.rows.n_rows for stage in stages), initial=0)
        layout = [
            (row, s.rows.n_rows, s.n_columns, s.inner, *starts[:: (-1) ** i], s.outer, spare)
            for i, (s, row) in enumerate(zip(stages, first_rows, strict=False))
        ]
        cells = read_only(sharing.cells.astype(np.int32, copy=False))
        *structure, probabilities = sharing.joined
        rows = *structure, frozen(probabilities.astype(dtype, copy=False))
        self._plan = cells, np.array(layout, np.int64).reshape(-1, 8), rows, room

    def run(self, work: kernel[None], *arguments: Any) -> None:
        """A kernel that propagates values, as a team."""
        as_team(work, self.parts, self._plan, *arguments)

    def propagate(self, values: Floats) -> Floats:
        self.run(shared_kernels.propagate, read_only(np.ascontiguousarray(values, float)))
        return self.post


@kernel
def _count_entries(row_ptr: Ints, rows: Ints, starts: Ints) -> None:
    for i, row in enumerate(rows):
        starts[i + 1] = starts[i] + row_ptr[unsigned(np.int64(row) + 1)] - row_ptr[row]


@kernel
def _expand(
    first: int,
    last: int,
    stage: shared_kernels.Rows,
    n_columns: int,
    inner: int,
    places: tuple[Ints, Ints, Ints],
    chances: Floats,
    starts: Ints,
    earlier: Ints,
    earlier_chances: Floats,
) -> None:
    (row_ptr, columns, probabilities), (outers, rows, within) = stage, places
    for i in range(first, last):
        base = np.int64(outers[i]) * n_columns * inner + (np.int64(within[i]) if inner > 1 else 0)
        shift, chance = row_ptr[rows[i]] - starts[i], chances[i] if len(chances) else 1.0
        for filled in range(starts[i], starts[i + 1]):
            earlier[unsigned(filled)] = base + np.int64(columns[unsigned(filled + shift)]) * inner
            earlier_chances[unsigned(filled)] = chance * probabilities[unsigned(filled + shift)]
