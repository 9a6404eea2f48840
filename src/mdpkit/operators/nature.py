"""Uncertain rows: nature picks each row's distribution, having seen the values."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpkit.graph.quotient import STOP, Quotient
from mdpkit.model.arrays import Bools, Floats, Ints, frozen, pointers, read_only
from mdpkit.model.equation import Equation
from mdpkit.model.transitions import Transitions
from mdpkit.model.uncertainty import Ends
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.compiler import helper, kernel, unsigned
from mdpkit.runtime.threads import over, useful_threads

_NONE = frozen(np.empty(0))


class Reply(NamedTuple):
    """Nature's, to some values. An entry's *gain* is its reward + discount x (v(next) - v(s))."""

    gains: Floats  # each row's mean; 0 for one without entries
    sizes: Floats  # each row's greatest |reward| + |v(next) - v(s)|; inf if one is not a number
    chances: Floats  # of each entry


@dataclass(frozen=True, eq=False)
class Nature:
    """`equation` has a distribution from each set. Each of its rows has no `ending`, or stops.

    The proof relies on this: a row starts from its lower ends, and gives what is left of 1 to its
    entries in the order of their computed gains, each up to its upper end.
    """

    equation: Equation
    ends: Ends
    paid: Floats | None  # by entry, beside the rows' rewards
    helps: bool  # whether nature maximises too
    threads: int | None = None

    @property
    def discount(self) -> float:
        return self.equation.discount

    @cached_property
    def stochastic(self) -> bool:
        rows = self.equation.rows
        return not (rows.ending.any() or rows.terminal.any())

    @cached_property
    def fragile(self) -> Bools:
        """The rows from which nature can take a transition away."""
        several: Bools = np.diff(self.equation.rows.row_ptr) > 1
        return self._having(self.ends.may_vanish) & several

    @cached_property
    def signs(self) -> tuple[Bools, Bools]:
        """The rows with a transition that gains, and those with one that loses."""
        if self.paid is None:
            return self.equation.rewards > 0, self.equation.rewards < 0
        return self._having(self.paid > 0), self._having(self.paid < 0)

    @property
    def free(self) -> Bools:
        """The rows that pay nothing whatever happens, and do not stop."""
        gains, loses = self.signs
        moving: Bools = self.equation.rows.ending == 0
        return moving & ~(gains | loses)

    def _having(self, entries: Bools) -> Bools:
        rows = self.equation.rows
        found = np.zeros(rows.n_rows, bool)
        found[np.searchsorted(rows.row_ptr, np.flatnonzero(entries), "right") - 1] = True
        return found

    @cached_property
    def _last_order(self) -> list[Ints]:
        return [np.arange(self.equation.rows.n_entries)]

    def reply(self, values: Floats) -> Reply:
        rows, (low, high, extra) = self.equation.rows, self.ends
        order = self._last_order[0].copy()  # it is nearly right already; threads never share one
        found = Reply(np.empty(rows.n_rows), np.empty(rows.n_rows), np.empty(rows.n_entries))
        given = low, high, _NONE if self.paid is None else self.paid, values
        over(
            rows.ranges(useful_threads(4 * rows.n_entries, self.threads)),
            _reply,
            *(*rows.structure, *(read_only(array) for array in given), extra, self.discount),
            *(-1.0 if self.helps else 1.0, order, *found),
        )
        self._last_order[0] = order
        return found

    def rows_under(self, reply: Reply) -> Transitions:
        """Ordinary rows, for methods to work on."""
        rows, chances = self.equation.rows, reply.chances
        if not self.fragile.any():
            return dataclasses.replace(rows, probabilities=chances)
        kept = chances > 0
        entries = pointers(kept)[rows.row_ptr], rows.targets[kept], chances[kept]
        return Transitions(rows.state_ptr, *entries, rows.ending)

    def merged(self, quotient: Quotient) -> "Nature":
        """Over the rows of a quotient of `equation`."""
        row_ptr, origins = quotient.equation.rows.row_ptr, quotient.origins
        starts = np.where(origins == STOP, 0, self.equation.rows.row_ptr[origins])
        entries = np.arange(row_ptr[-1]) + (starts - row_ptr[:-1]).repeat(np.diff(row_ptr))
        low, high, extra = self.ends
        paid = None if self.paid is None else self.paid[entries]
        ends = Ends(low[entries], high[entries], extra)
        return Nature(quotient.equation, ends, paid, self.helps, self.threads)


@kernel
def _reply(
    first: int,
    last: int,
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    low: Floats,
    high: Floats,
    paid: Floats,
    values: Floats,
    extra: float,
    discount: float,
    side: float,
    order: Ints,
    gains: Floats,
    sizes: Floats,
    chances: Floats,
) -> None:
    """`chances` holds each entry's gain times `side` until its turn comes."""
    for state in range(first, last):
        own = values[unsigned(state)]
        for row in range(state_ptr[unsigned(state)], state_ptr[unsigned(state + 1)]):
            start, end = row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)]
            left, size, total = 1.0, 0.0, 0.0
            for entry in range(start, end):
                at = unsigned(entry)
                rise = values[unsigned(targets[at])] - own
                reward = paid[at] if len(paid) else 0.0
                chances[at] = side * (reward + discount * rise)
                size = max(size, abs(reward) + abs(rise))
                left -= low[at]
            _sort(order, start, end, chances)
            left, beyond = max(left, 0.0), extra
            for place in range(start, end):
                at = unsigned(order[unsigned(place)])
                given = min(high[at] - low[at] + beyond, left)
                left, beyond = left - given, 0.0
                total += (low[at] + given) * chances[at]
                chances[at] = low[at] + given
            gains[unsigned(row)] = side * total
            sizes[unsigned(row)] = size if total == total else np.inf


@helper
def _sort(order: Ints, start: int, end: int, keys: Floats) -> None:
    """Shell sort, which for a short row is insertion sort."""
    gap = 1
    while gap < (end - start) // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(start + gap, end):
            item, j = order[unsigned(i)], i
            key = keys[unsigned(item)]
            while j - gap >= start and keys[unsigned(order[unsigned(j - gap)])] > key:
                order[unsigned(j)] = order[unsigned(j - gap)]
                j -= gap
            order[unsigned(j)] = item
        gap //= 3
