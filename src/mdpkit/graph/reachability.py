"""Backward searches: which states can, or must, get somewhere."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Ints, frozen
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.compiler import kernel, prefetch, unsigned


class Attractor(NamedTuple):
    """The states found by a backward search, and for each a row that may move closer."""

    found: Bools
    policy: Ints  # -1 in the goal, and where not found


class Graph:
    """A model's rows, with the reverse edges that searches share."""

    def __init__(self, rows: Transitions) -> None:
        self.rows = rows

    @cached_property
    def entering(self) -> tuple[Ints, Ints]:
        """Offsets by state, and the rows that may enter each state."""
        rows = self.rows
        offsets, sources = np.zeros(rows.n_states + 2, np.int64), np.empty(rows.n_entries, np.int32)
        _transpose(rows.row_ptr, rows.targets, offsets, sources)
        return frozen(offsets[:-1]), frozen(sources)

    def forget(self) -> None:
        """Free the reverse edges, until a search needs them again."""
        self.__dict__.pop("entering", None)

    def rows_entering(self, states: Bools) -> Bools:
        """Which rows may move into `states`."""
        found = np.empty(self.rows.n_rows, bool)
        _mark_entering(self.rows.row_ptr, self.rows.targets, states.copy(), found)
        return found

    def can_reach(
        self, goal: Bools, allowed: Bools | None = None, *, finishing: Bools | None = None
    ) -> Attractor:
        """Where some `allowed` rows may lead to `goal`, or to one of the `finishing` rows."""
        needed = np.ones(self.rows.n_states, np.int32)
        return self.search(goal, allowed, finishing, needed)

    def can_take(self, rows: Bools, allowed: Bools | None = None) -> Attractor:
        """Where some `allowed` rows may lead to taking one of these."""
        return self.can_reach(np.zeros(self.rows.n_states, bool), allowed, finishing=rows)

    def can_finish(self, allowed: Bools | None = None, goal: Bools | None = None) -> Attractor:
        """Where some `allowed` rows may end the episode, or lead to `goal`."""
        goal = self.rows.terminal if goal is None else goal | self.rows.terminal
        return self.can_reach(goal, allowed, finishing=self.rows.ending > 0)

    def steps_to_finish(self) -> Ints:
        """The fewest in which the episode may end; 0 where it cannot."""
        needed = np.ones(self.rows.n_states, np.int32)
        self.search(self.rows.terminal, None, self.rows.ending > 0, needed)
        return 1 - needed

    def is_proper(self, policy: Ints) -> bool:
        """Whether `policy` ends the episode almost surely, from every state."""
        return bool(self._finishing_under(policy).all())

    def make_proper(self, policy: Ints) -> Ints:
        """`policy`, changed only in states from which it would never end the episode."""
        finishes = self._finishing_under(policy)
        if finishes.all():
            return policy
        detour = self.can_finish(goal=finishes).policy
        return np.where(detour < 0, policy, detour)

    def _finishing_under(self, policy: Ints) -> Bools:
        return Graph(self.rows.take(policy[policy >= 0])).can_finish().found

    def always_may_reach(
        self, goal: Bools, allowed: Bools | None = None, *, finishing: Bools | None = None
    ) -> Bools:
        """Where every policy may lead to `goal`, or to a `finishing` row, by `allowed` rows."""
        needed = np.diff(self.rows.state_ptr).astype(np.int32)
        return self.search(goal, allowed, finishing, needed).found

    def search(
        self, goal: Bools, allowed: Bools | None, finishing: Bools | None, needed: Ints
    ) -> Attractor:
        """Find each state once `needed` of its allowed rows may enter states already found.

        `needed` then counts down from the goal's, by one for each step of the search.
        """
        n = self.rows.n_states
        waiting = np.ones(self.rows.n_rows, bool) if allowed is None else allowed.copy()
        seeds = np.empty(0, np.int64) if finishing is None else np.flatnonzero(finishing & waiting)
        found, policy, queue = goal.copy(), np.full(n, -1), np.empty(n, np.int32)
        _search(*self.entering, self.rows.row_states, seeds, waiting, needed, found, policy, queue)
        return Attractor(found, policy)


@kernel
def _transpose(row_ptr: Ints, targets: Ints, offsets: Ints, sources: Ints) -> None:
    for target in targets:
        offsets[unsigned(target + 2)] += 1
    for state in range(2, len(offsets)):
        offsets[state] += offsets[state - 1]
    for row in range(len(row_ptr) - 1):
        for entry in range(row_ptr[row], row_ptr[row + 1]):
            slot = unsigned(targets[unsigned(entry)] + 1)
            sources[unsigned(offsets[slot])] = row
            offsets[slot] += 1


@kernel
def _mark_entering(row_ptr: Ints, targets: Ints, states: Bools, found: Bools) -> None:
    for row in range(len(found)):
        enters = False
        for entry in range(row_ptr[row], row_ptr[row + 1]):
            enters |= states[unsigned(targets[unsigned(entry)])]
        found[row] = enters


@kernel
def _search(
    offsets: Ints,
    sources: Ints,
    row_states: Ints,
    seeds: Ints,
    waiting: Bools,
    needed: Ints,
    found: Bools,
    policy: Ints,
    queue: Ints,
) -> None:
    tail = 0
    for state in range(len(found)):
        if found[state]:
            queue[tail] = state
            tail += 1
    head = -1  # the seed rows come before the first state
    while head < tail:
        if head + 16 < tail:  # the queue says what will be read soon
            prefetch(offsets, queue[head + 16])
            prefetch(sources, offsets[queue[head + 8]])
        first, last = (
            (0, len(seeds)) if head < 0 else (offsets[queue[head]], offsets[queue[head] + 1])
        )
        for i in range(first, last):
            row = unsigned(seeds[i] if head < 0 else sources[unsigned(i)])
            state = unsigned(row_states[row])
            if waiting[row] and not found[state]:
                waiting[row] = False
                needed[state] -= 1
                if needed[state] == 0:
                    found[state], policy[state], queue[tail] = True, row, state
                    needed[state], tail = 0 if head < 0 else needed[queue[head]] - 1, tail + 1
        head += 1
