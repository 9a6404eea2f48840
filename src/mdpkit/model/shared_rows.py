"""Transitions that are never multiplied out: each pair only picks a post-decision state."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mdpkit.model import shared_kernels
from mdpkit.model.arrays import EPSILON, Floats, Ints, frozen, owners, pointers
from mdpkit.model.sharing import Sharing, Space, Sparse
from mdpkit.model.storing import Entries, stored_rows
from mdpkit.model.survey import Survey
from mdpkit.model.transitions import Transitions, added_errors
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.memory import fits_in_memory, require_memory
from mdpkit.runtime.threads import equal_ranges, over, useful_threads

NOWHERE = -1  # a cell in which the episode has ended in no state; NOWHERE - 1 - s has ended in s
BYTES_WRITING = 60  # for each transition, at the peak of writing them out


class _WrittenLater(Transitions, ABC):
    """Whoever reads the entries has them written out, if they fit."""

    def __init__(self, state_ptr: Ints) -> None:
        object.__setattr__(self, "state_ptr", frozen(state_ptr))

    @property
    @abstractmethod
    def written(self) -> Transitions: ...

    row_ptr = property(lambda self: self.written.row_ptr)
    targets = property(lambda self: self.written.targets)
    probabilities = property(lambda self: self.written.probabilities)
    errors = property(lambda self: self.written.errors)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_rows:,} rows>"


class SharedRows(_WrittenLater):
    """`picks` has a row for each pair, over the post-decision states."""

    def __init__(
        self, state_ptr: Ints, sharing: Sharing, picks: Sparse, pick_error: float = 0.0
    ) -> None:
        super().__init__(state_ptr)
        self.sharing, self.picks, self.pick_error = sharing, picks, pick_error

    def expectation(self, values: Floats) -> Floats:
        return self.means(Space(self.sharing).propagate(values))

    def means(self, post: Floats, threads: int | None = None) -> Floats:
        """Each pair's mean of `post`."""
        means = np.empty(self.n_rows)
        ranges = equal_ranges(self.n_rows, useful_threads(len(self.picks.columns), threads))
        over(ranges, shared_kernels.pick_means, self.picks.arrays, post, means)
        return means

    def chances(self, cells: Any) -> Floats:
        """Each pair's probability of the marked cells."""
        marks = np.zeros(len(self.sharing.cells), np.int32) + cells  # each picks 0 or 1
        return self.means(Space(self.sharing._replace(cells=marks)).propagate(np.arange(2.0)))

    @cached_property
    def ending(self) -> Floats:
        ends = self.sharing.ends
        return self.chances(self.sharing.cells < 0) if ends else np.broadcast_to(0.0, self.n_rows)

    @cached_property
    def n_entries(self) -> int:
        return self._count(self.sharing.cells >= 0)

    @cached_property
    def endings(self) -> Transitions | None:
        return _Endings(self) if self.sharing.ends else None

    @cached_property
    def measures(self) -> tuple[int, float]:
        """Summed over the stages and the picks: their widest row, and their worst sum's error."""
        factors = [rows for rows in self._factors if len(rows.row_ptr)]
        width = sum(int(np.diff(rows.row_ptr).max(initial=0)) for rows in factors)
        return width, sum(Survey(*rows, 2**31).mass_error for rows in factors)

    @property
    def n_bytes(self) -> int:
        return self.sharing.cells.nbytes + sum(a.nbytes for rows in self._factors for a in rows)

    @property
    def _factors(self) -> list[Sparse]:
        return [self.picks, *(stage.rows for stage in self.sharing.stages)]

    @property
    def fits(self) -> bool:
        """Whether the entries could be written out."""
        return "_both" in self.__dict__ or fits_in_memory(BYTES_WRITING * self._count(True))

    def take(self, rows: Ints) -> "SharedRows":
        state_ptr = pointers(np.bincount(self.row_states[rows], minlength=self.n_states))
        return SharedRows(state_ptr, self.sharing, self.picks.take(rows), self.pick_error)

    def of_step(self, step: int, state_ptr: Ints) -> "SharedRows":
        """From the rows of several steps, each of which has the pairs of `state_ptr`."""
        n, (row_ptr, columns, probabilities) = int(state_ptr[-1]), self.picks
        first, last = step * n, (step + 1) * n
        picks = Sparse(row_ptr, columns[first:last], probabilities)
        if len(row_ptr):
            own = slice(row_ptr[first], row_ptr[last])
            offsets = frozen(row_ptr[first : last + 1] - own.start)
            picks = Sparse(offsets, columns[own], probabilities[own])
        rows = SharedRows(state_ptr, self.sharing, picks, self.pick_error)
        rows.__dict__["measures"] = self.measures
        return rows

    def repeated(self, steps: int) -> "SharedRows":
        state_ptr = pointers(np.tile(np.diff(self.state_ptr), steps))
        picks = self.picks.take(np.tile(np.arange(self.n_rows), steps))
        return SharedRows(state_ptr, self.sharing, picks, self.pick_error)

    def mixed(self, groups: Ints, weights: Floats) -> "SharedRows":
        mixed = self._as_transitions().mixed(groups, weights)
        error = 2 * self.pick_error + (0.0 if mixed.errors is None else mixed.errors.max())
        return SharedRows(mixed.state_ptr, self.sharing, _sparse(mixed), float(error))

    @property
    def written(self) -> Transitions:
        return self._both["rows"]  # type: ignore[no-any-return]

    @cached_property
    def _both(self) -> dict[str, Any]:
        count, sharing = self._count(True), self.sharing
        what = f"Writing out all {count:,} transitions, as this needs,"
        cure = (
            "Discounted, average and finite-horizon questions need it only for a tol that is tiny "
            "beside the rewards."
        )
        require_memory(BYTES_WRITING * count, what, cure)
        rows = self.picks.spelt_out()
        for stage in reversed(sharing.stages):
            rows = stage.expand(rows, what)
        targets = sharing.cells[rows.columns]
        done = targets < 0
        unnamed = np.flatnonzero(targets == NOWHERE)
        targets[done] = NOWHERE - 1 - targets[done]
        targets[unnamed] = self.row_states[owners(rows.row_ptr)[unnamed]]
        entries = Entries(rows.row_ptr, targets, rows.probabilities)
        both = stored_rows(self.state_ptr, entries, done)
        error = np.full(
            self.n_rows, sharing.error + self.pick_error + len(sharing.stages) * EPSILON
        )
        errors = added_errors(both["rows"].errors, error)
        return both | {"rows": dataclasses.replace(both["rows"], errors=errors)}

    def _count(self, cells: Any) -> int:
        """The entries that lead to the marked cells."""

        def ones(rows: Sparse) -> Sparse:
            return rows._replace(probabilities=frozen(np.sign(rows.probabilities)))

        stages = tuple(stage._replace(rows=ones(stage.rows)) for stage in self.sharing.stages)
        counting = SharedRows(
            self.state_ptr, self.sharing._replace(stages=stages), ones(self.picks)
        )
        return int(counting.chances(cells).sum())

    def _as_transitions(self) -> Transitions:
        return Transitions(self.state_ptr, *self.picks.spelt_out(), np.zeros(self.n_rows))


class _Endings(_WrittenLater):
    """The `done` transitions. One whose next values name no state names its own."""

    def __init__(self, rows: SharedRows) -> None:
        super().__init__(rows.state_ptr)
        self._rows = rows

    def take(self, rows: Ints) -> Transitions:
        return _Endings(self._rows.take(rows))

    ending = property(lambda self: self.written.ending)

    @cached_property
    def n_entries(self) -> int:
        return self._rows._count(self._rows.sharing.cells < 0)

    @cached_property
    def written(self) -> Transitions:
        none = np.zeros(self.n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0)
        empty = Transitions(self.state_ptr, *none, np.zeros(self.n_rows))
        return self._rows._both.get("endings", empty)  # type: ignore[no-any-return]


def _sparse(rows: Transitions) -> Sparse:
    return Sparse(rows.row_ptr, rows.targets, rows.probabilities)
