"""A copy of the rows for in-place sweeps: in their order, with self-loops already solved."""

import numpy as np

from mdpkit.graph.ordering import Ordering, sweep_order
from mdpkit.model.arrays import Floats, Ints, read_only
from mdpkit.operators.protocol import Explicit
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.threads import equal_ranges, over, useful_threads


class Renumbering:
    """Makes the copy when it is first needed. It serves every equation over the same rows."""

    def __init__(self) -> None:
        self.order: Ordering | None = None
        self._copy: Renumbered | None = None

    def of(self, operator: Explicit) -> "Renumbered":
        if self._copy is None or self._copy.discount != operator.discount:
            self.order = self.order or sweep_order(operator.graph, operator.best_rewards[0])
            self._copy = Renumbered(operator, self.order)
        return self._copy

    def drop_copy(self) -> None:
        self.order = self._copy = None


class Renumbered:
    """`rows` holds state_ptr, row_ptr, targets and weights. With a `width`, row_ptr is unused."""

    def __init__(self, operator: Explicit, order: Ordering) -> None:
        rows, n = operator.equation.rows, operator.n_states
        self.order, self.discount = order, operator.discount
        width = max(_longest_move(*rows.structure, tuning.WIDEST_PADDED), 2)
        padded = width <= tuning.WIDEST_PADDED and width * rows.n_rows <= 2 * rows.n_entries
        self.width = width if padded else 0
        state_ptr, entry_ptr = np.empty(n + 1, np.int64), np.empty(n, np.int64)
        _reorder_offsets(rows.state_ptr, rows.row_ptr, order.states, state_ptr, entry_ptr)
        row_ptr = np.zeros(1 if padded else rows.n_rows + 1, np.int64)
        size = width * rows.n_rows if padded else rows.n_entries
        self.rows = state_ptr, row_ptr, np.empty(size, np.int32), np.empty(size)
        self._places, self._stays = np.empty(rows.n_rows, np.int32), np.empty(rows.n_rows)
        self._threads = useful_threads(operator.work, operator.threads)
        over(
            equal_ranges(n, self._threads),
            _renumber,
            *(*rows.structure, rows.probabilities, rows.ending, operator.discount, self.width),
            *(order.position, entry_ptr, *self.rows, self._places, self._stays),
        )

    def rewards(self, rewards: Floats) -> Floats:
        moved, ranges = np.empty(len(rewards)), equal_ranges(len(rewards), self._threads)
        over(ranges, _renumber_rewards, self._places, self._stays, read_only(rewards), moved)
        return moved

    def first_entries(self, states: Ints) -> Ints:
        """Where the entries of each of `states` begin."""
        rows = self.rows[0][states]
        return rows * self.width if self.width else self.rows[1][rows]


@kernel
def _longest_move(state_ptr: Ints, row_ptr: Ints, targets: Ints, widest: int) -> int:
    """The most entries in a row, self-loops aside; counting stops beyond `widest`."""
    longest = 0
    for state in range(len(state_ptr) - 1):
        for row in range(state_ptr[state], state_ptr[state + 1]):
            start, end = row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)]
            if end - start > longest:
                count = 0
                for entry in range(start, end):
                    count += targets[unsigned(entry)] != state
                longest = max(longest, count)
        if longest > widest:
            break
    return longest


@kernel
def _reorder_offsets(
    state_ptr: Ints, row_ptr: Ints, order: Ints, new_state_ptr: Ints, entry_ptr: Ints
) -> None:
    """Where each state's rows, and its entries, begin once the states are in `order`."""
    n_rows = n_entries = new_state_ptr[0] = 0
    for index, state in enumerate(order):
        first, last = state_ptr[unsigned(state)], state_ptr[unsigned(state + 1)]
        entry_ptr[index] = n_entries
        n_rows, n_entries = n_rows + last - first, n_entries + row_ptr[last] - row_ptr[first]
        new_state_ptr[index + 1] = n_rows


@kernel
def _renumber(
    first: int,
    last: int,
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    probabilities: Floats,
    ending: Floats,
    discount: float,
    width: int,
    position: Ints,
    entry_ptr: Ints,
    new_state_ptr: Ints,
    new_row_ptr: Ints,
    new_targets: Ints,
    weights: Floats,
    places: Ints,
    stays: Floats,
) -> None:
    """Copy each state to its `position`, with the discount folded in and self-loops solved.

    Without a `width`, rows keep their lengths, and `entry_ptr` says where each state's begin.
    Each original row gets its new place, and the expected discounted steps that it `stays`.
    """
    for state in range(first, last):
        index = unsigned(position[state])
        new_row = new_state_ptr[index]
        full = new_row * width if width else entry_ptr[index]
        for row in range(state_ptr[state], state_ptr[state + 1]):
            entry, end = row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)]
            start, filled, full = full, full, full + (width if width else end - entry)
            looping, rest = False, ending[unsigned(row)]
            while entry < end:
                target, probability = targets[unsigned(entry)], probabilities[unsigned(entry)]
                if target == state:
                    looping = True
                else:
                    new_targets[unsigned(filled)] = position[unsigned(target)]
                    weights[unsigned(filled)] = discount * probability
                    filled, rest = filled + 1, rest + probability
                entry += 1
            stay = 1.0
            if looping:
                stay = 1 / ((1 - discount) + discount * rest)  # 1 - p would lose the digits
                while start < filled:
                    weights[unsigned(start)] *= stay
                    start += 1
            while filled < full:
                new_targets[unsigned(filled)], weights[unsigned(filled)] = 0, 0.0
                filled += 1
            places[unsigned(row)], stays[unsigned(row)], new_row = new_row, stay, new_row + 1
            if not width:
                new_row_ptr[unsigned(new_row)] = full


@kernel
def _renumber_rewards(
    first: int, last: int, places: Ints, stays: Floats, rewards: Floats, new_rewards: Floats
) -> None:
    """What each row earns until it moves on. One that never does is never worth taking."""
    for row in range(first, last):
        stay, reward = stays[unsigned(row)], rewards[unsigned(row)]
        new_rewards[unsigned(places[unsigned(row)])] = reward * stay if stay < 1e308 else -1e308
