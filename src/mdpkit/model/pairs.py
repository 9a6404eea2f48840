"""Which state-action pairs there are. A *row* is a pair; rows are sorted by state."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mdpkit.model.arrays import (
    AnyArray,
    Bools,
    Floats,
    Immutable,
    Ints,
    frozen,
    gathered,
    owners,
    read_only,
)
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.threads import Ranges

_ALL = np.empty(0, bool)


@dataclass(frozen=True, eq=False)
class Pairs(Immutable):
    """The rows of each state, whatever they lead to. A state with no rows is terminal."""

    state_ptr: Ints  # int64: state s has rows state_ptr[s]:state_ptr[s + 1]

    @property
    def n_states(self) -> int:
        return len(self.state_ptr) - 1

    @cached_property
    def n_rows(self) -> int:
        return int(self.state_ptr[-1])

    @cached_property
    def row_states(self) -> Ints:
        """The state of each row."""
        return frozen(owners(self.state_ptr))

    @cached_property
    def terminal(self) -> Bools:
        """Which states have no rows."""
        return frozen(np.equal(self.state_ptr[1:], self.state_ptr[:-1]))

    def ranges(self, parts: int) -> Ranges:
        """Of states, with about equal numbers of rows."""
        cuts = np.searchsorted(self.state_ptr, np.arange(1, parts) * self.n_rows // parts)
        return [*pairwise([0, *cuts.tolist(), self.n_states])]

    def by_row(self, by_state: AnyArray) -> AnyArray:
        """For each row, its state's number."""
        return gathered(by_state, self.row_states)

    def marking(self, policy: Ints) -> Bools:
        """Which rows `policy` takes."""
        taken = np.zeros(self.n_rows + 1, bool)  # the last is for -1
        taken.put(policy, True)
        return taken[:-1]

    def states_with(self, rows: Bools) -> Bools:
        """Which states own one of the marked rows."""
        return self.first_rows(rows) >= 0

    def offered(self, closed: Bools | None) -> Bools:
        """The rows that are not `closed`; all of them, in a state that would have none."""
        if closed is None:
            return np.ones(self.n_rows, bool)
        return ~closed | ~self.states_with(~closed)[self.row_states]

    def evenly(self, rows: Bools) -> Floats:
        """The chance of each row, if each state takes any of its marked ones."""
        return np.divide(rows, np.bincount(self.row_states, rows)[self.row_states], dtype=float)

    def first_rows(self, rows: Bools | None = None) -> Ints:
        """Each state's first marked row, or -1."""
        if rows is None:
            return np.where(self.terminal, -1, self.state_ptr[:-1])
        first = np.empty(self.n_states, np.int64)
        _first_rows(frozen(self.state_ptr), read_only(rows), first)
        return first

    def best_rows(self, scores: Floats, among: Bools | None = None) -> Ints:
        """Each state's first row of greatest score, or -1."""
        best, marked = np.empty(self.n_states, np.int64), _ALL if among is None else among
        given = self.state_ptr, np.asarray(scores, float), marked
        _best_rows(*(read_only(np.ascontiguousarray(array)) for array in given), best)
        return best


@kernel
def _best_rows(state_ptr: Ints, scores: Floats, marked: Bools, best: Ints) -> None:
    for state in range(len(best)):
        choice, top = -1, -np.inf
        for row in range(state_ptr[state], state_ptr[state + 1]):
            score = scores[unsigned(row)]
            if (len(marked) == 0 or marked[unsigned(row)]) and (
                score > top or (choice < 0 and score == top)
            ):
                choice, top = row, score
        best[state] = choice


@kernel
def _first_rows(state_ptr: Ints, marked: Bools, first: Ints) -> None:
    for state in range(len(first)):
        row, end = state_ptr[state], state_ptr[state + 1]
        while row < end and not marked[row]:
            row += 1
        first[state] = row if row < end else -1
