"""The allowed pairs, and tables over some of their variables, spread over them."""

from functools import reduce
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints, pointers
from mdpkit.model.build import MOST_STATES
from mdpkit.model.pairs import Pairs
from mdpkit.model.variables import Combinations
from mdpkit.runtime.compensated import two_sum
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.memory import require_memory
from mdpkit.runtime.threads import equal_ranges, over, useful_threads
from mdpkit.sources.rules.calling import Axes, Box, Rule
from mdpkit.sources.rules.probing import probe

_BYTES_PER_CELL = 60  # of the box of states, while building
_BYTES_PER_PAIR = 16  # the least: its action, its row and one reward
BYTES_PER_STATE = 150  # the vectors of a solve
_FEWER = (
    "Each allowed pair takes memory: narrow them with allowed, or let a few actions move a grid."
)


class Permission:
    """Which pairs the rule `allowed` allows at any step, as a table over its `axes`."""

    def __init__(self, box: Box, allowed: Any) -> None:
        n_cells = box.size(range(box.timed, len(box.state)))
        n_actions = box.size(range(len(box.state), len(box.known)))
        size = f"{n_cells:,} states and {n_actions:,} actions"
        n_states = n_cells * (allowed is None)
        _require_room(n_cells, n_states, n_states * n_actions, n_actions, size)
        self.axes, self.mask, self.by_step = frozenset[int](), np.ones(1, bool), None
        if allowed is not None:
            rule = Rule(allowed, "allowed", box.known)
            self.axes = probe(box, rule)[None]
            self.mask = box.table(
                self.axes, bool, rule.holds, f"Finding which of {size} are allowed"
            )
        self.changes = box.timed and 0 in self.axes
        if self.changes:
            self.axes, self.by_step = self.axes - {0}, self.mask.reshape(box.n_steps, -1)
            self.mask = np.asarray(self.by_step.any(axis=0))


class AllowedPairs:
    """Of each of the box's steps in turn. A state with no allowed action is left out."""

    def __init__(self, box: Box, permission: Permission) -> None:
        self.box, self._permission, split = box, permission, len(box.state)
        self._state_axes, self._action_axes = range(split), range(split, split + len(box.action))
        n_cells, n_actions = box.size(self._state_axes), box.size(self._action_axes)
        axes, mask, self.cells = permission.axes, permission.mask, None
        states, actions = self.offsets(axes)
        counts = np.full(n_cells, n_actions)
        if not mask.all():
            ranges = equal_ranges(n_cells, useful_threads(n_cells * n_actions))
            over(ranges, _count, states, actions, mask, counts)
        if not counts.all():
            self.cells = np.flatnonzero(counts)
            states, counts = states[self.cells], counts[self.cells]
        if not len(counts):
            raise ModelError("allowed is false everywhere, so the model has no states.")
        self.pairs = Pairs(pointers(counts))
        n_rows = self.pairs.n_rows
        size = f"{len(counts):,} states and {n_rows:,} pairs"
        _require_room(n_cells, len(counts) // box.n_steps, n_rows, n_actions, size)
        self.row_actions = np.empty(n_rows, np.int32)
        self._ranges = self.pairs.ranges(useful_threads(n_rows))
        over(self._ranges, _list, self.pairs.state_ptr, states, actions, mask, self.row_actions)
        kept = None if self.cells is None else self.cells[: len(counts) // box.n_steps]
        self.states = Combinations({v.name: v.values for v in box.state[box.timed :]}, kept)
        self.actions = Combinations({v.name: v.values for v in box.action})

    def during(self, box: Box) -> "AllowedPairs":
        return AllowedPairs(box, self._permission)

    def closed(self) -> Bools | None:
        """The pairs that are allowed only at other steps."""
        if (by_step := self._permission.by_step) is None:
            return None
        steps, allowed = self.box.state[0].values, np.zeros(self.pairs.n_rows, np.int32)
        table = by_step[steps].ravel().astype(np.int32)
        self.add_indices([(self._permission.axes | {0}, table, 1)], allowed)
        for stuck in np.flatnonzero(~self.pairs.states_with(allowed > 0))[:1].tolist():
            step, state = divmod(stuck, len(self.states))
            raise ModelError(
                f"At step {steps[step]}, no action is allowed in state "
                f"({shown(self.states.columns(np.array([state])))}), but one is at another step. "
                "A state has actions at every step or at none: allow one, which may be done."
            )
        return None if allowed.all() else allowed == 0

    def offsets(self, axes: Axes) -> tuple[Ints, Ints]:
        """A pair's place in the table of `axes` is the sum of its state's and its action's."""
        box = self.box

        def along(some: range) -> Ints:
            strides = ((a in axes) * box.size(b for b in axes if b > a) for a in some)
            return outer_sums(
                [np.arange(box.shape[a]) * k for a, k in zip(some, strides, strict=True)]
            )

        states = along(self._state_axes)
        return states if self.cells is None else states[self.cells], along(self._action_axes)

    def add_indices(self, parts: list[tuple[Axes, Ints, int]], sums: Ints) -> None:
        """Add tables over some axes, each times its stride. Small ones share a pass."""
        box, joined = self.box, list[tuple[Axes, Ints]]()
        for axes, table, stride in parts:
            table = table.reshape(box.along(axes))
            table = table.astype(sums.dtype, copy=False) * sums.dtype.type(stride)
            if joined and 8 * box.size(axes | joined[-1][0]) <= self.pairs.n_rows:
                others, earlier = joined.pop()
                axes, table = axes | others, table + earlier
            joined.append((axes, table))
        for axes, table in joined:
            places = self.pairs.state_ptr, self.row_actions, *self.offsets(axes)
            over(self._ranges, _add_indices, *places, table.ravel(), sums)

    def add_rewards(
        self,
        offsets: tuple[Ints, Ints],
        table: tuple[Floats, ...],
        sums: tuple[Floats, ...],
        cells: range | None = None,
    ) -> None:
        """Add numbers, their errors and their sizes. The last two may be empty.

        The `table` may hold only some `cells`, if those are all of some states and no others'.
        """
        places, ranges = (self.pairs.state_ptr, self.row_actions, *offsets), self._ranges
        if cells is not None:
            first, last = np.searchsorted(offsets[0], [cells.start, cells.stop]).tolist()
            ranges = [(first, last)]
        over(ranges, _add_rewards, *places, cells.start if cells else 0, *table, *sums)


def outer_sums(parts: list[Ints]) -> Ints:
    """Of one number from each part, in C order. NumPy is quickest along a long last axis."""
    return reduce(lambda inner, outer: np.add.outer(outer, inner).ravel(), reversed(parts))


def shown(columns: dict[str, Any]) -> str:
    """The first value of each variable."""
    return ", ".join(f"{name}={values[0].item()!r}" for name, values in columns.items())


def _require_room(n_cells: int, n_states: int, n_pairs: int, n_actions: int, size: str) -> None:
    """The least that any rule needs. Each later part asks for its own."""
    least = max(_BYTES_PER_CELL * n_cells, BYTES_PER_STATE * n_states) + _BYTES_PER_PAIR * n_pairs
    require_memory(least, f"A model of {size}", _FEWER)
    if max(n_cells, n_pairs, n_actions) > MOST_STATES:
        raise ModelError(f"The model has {size}; each may be at most {MOST_STATES:,}.")


@kernel
def _count(first: int, last: int, states: Ints, actions: Ints, mask: Bools, counts: Ints) -> None:
    for state in range(first, last):
        count, base = 0, states[state]
        for offset in actions:
            count += mask[unsigned(base + offset)]
        counts[state] = count


@kernel
def _list(
    first: int, last: int, state_ptr: Ints, states: Ints, actions: Ints, mask: Bools, listed: Ints
) -> None:
    for state in range(first, last):
        row, end, base, action = state_ptr[state], state_ptr[state + 1], states[state], 0
        while row < end:
            listed[unsigned(row)] = action
            row, action = row + mask[unsigned(base + actions[unsigned(action)])], action + 1


@kernel
def _add_indices(
    first: int,
    last: int,
    state_ptr: Ints,
    row_actions: Ints,
    states: Ints,
    actions: Ints,
    table: Ints,
    sums: Ints,
) -> None:
    for state in range(first, last):
        base = states[state]
        for row in range(state_ptr[state], state_ptr[state + 1]):
            place = unsigned(base + actions[unsigned(row_actions[unsigned(row)])])
            sums[unsigned(row)] += table[place]


@kernel
def _add_rewards(
    first: int,
    last: int,
    state_ptr: Ints,
    row_actions: Ints,
    states: Ints,
    actions: Ints,
    start: int,
    table: Floats,
    table_errors: Floats,
    table_sizes: Floats,
    sums: Floats,
    errors: Floats,
    sizes: Floats,
) -> None:
    """Without `errors`, this is the only term."""
    for state in range(first, last):
        base = states[state] - start
        for row in range(state_ptr[state], state_ptr[state + 1]):
            at = unsigned(row)
            place = unsigned(base + actions[unsigned(row_actions[unsigned(row)])])
            if len(errors) == 0:
                sums[at] = table[place]
                continue
            total, lost = two_sum(sums[at], table[place])
            sums[at] = total
            if len(sizes):
                sizes[at] += table_sizes[place] if len(table_sizes) else abs(table[place])
            if lost == lost:  # else the sum is infinite
                errors[at] += abs(lost) + (table_errors[place] if len(table_errors) else 0.0)
