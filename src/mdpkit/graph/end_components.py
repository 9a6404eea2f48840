"""End components: sets of states in which some policy can stay for ever."""

from typing import NamedTuple

import numpy as np

from mdpkit.graph.components import components
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Ints
from mdpkit.runtime.compiler import helper, kernel, unsigned


class EndComponents(NamedTuple):
    """The maximal end components."""

    labels: Ints  # each state's component, from 0; -1 outside them
    inner: Bools  # the rows that stay inside their component
    number: int


def end_components(graph: Graph, allowed: Bools | None = None) -> EndComponents:
    """The maximal end components that the `allowed` rows form.

    Rows that leave their strongly connected component are cut, until none does. That alone can
    take a round for each state, so small closed sets are peeled off between the rounds.
    """
    rows = graph.rows
    n, reach = rows.n_states, 1
    inner = rows.ending == 0 if allowed is None else allowed & (rows.ending == 0)
    counts, wounded = np.empty(n, np.int32), np.empty(n, bool)
    while inner.any():
        labels = components(rows, inner).labels
        if not _cut_crossing_rows(*rows.structure, labels, inner, counts, wounded):
            used = np.zeros(n, bool)
            used[labels[counts > 0]] = True
            renumbered = np.where(used, np.cumsum(used, dtype=np.int32) - 1, -1)
            return EndComponents(renumbered[labels], inner, int(np.count_nonzero(used)))
        edges, scratch = (*rows.structure, *graph.entering), np.zeros((4, n), np.int32)
        _peel(*edges, rows.row_states, reach, inner, counts, wounded, scratch)
        reach = min(4 * reach, n)
    return EndComponents(np.full(n, -1, np.int32), inner, 0)


def almost_surely_reaching(
    graph: Graph,
    goal: Bools,
    allowed: Bools,
    finishing: Bools | None = None,
    known: tuple[Bools, EndComponents] | None = None,
) -> Bools:
    """The allowed rows that keep it possible to reach `goal` with probability 1.

    The episode's end counts as the goal for `finishing` rows, and as missing it for others.
    `known` may give the states that cannot reach the goal at all, and the others' end components.
    """
    rows = graph.rows
    never_ends: Bools = rows.ending == 0
    allowed = allowed & (never_ends if finishing is None else finishing | never_ends)
    if known and never_ends.all():
        hopeless = known[0].copy()
    else:
        hopeless = ~graph.can_reach(goal, allowed, finishing=finishing).found
    if not hopeless.any():
        return allowed
    # Inside an end component any exit will do, so the component is lost only with its last exit.
    undecided = allowed & ~rows.by_row(goal | hopeless)
    loops = known[1] if known else end_components(graph, undecided)
    n = rows.n_states
    groups = np.where(loops.labels < 0, np.arange(n, dtype=np.int32), n + loops.labels)
    exits = undecided & ~loops.inner
    counts = np.bincount(groups[rows.row_states[exits]], minlength=n + loops.number)
    members = np.flatnonzero(loops.labels >= 0)
    members = members[np.argsort(loops.labels[members], kind="stable")]
    starts = np.searchsorted(loops.labels[members], np.arange(loops.number + 1))
    queue = np.empty(n, np.int32)
    _lose(*graph.entering, rows.row_states, groups, members, starts, exits, counts, hopeless, queue)
    return allowed & ~rows.by_row(hopeless) & ~graph.rows_entering(hopeless)


@kernel
def _cut_crossing_rows(
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    labels: Ints,
    inner: Bools,
    counts: Ints,
    wounded: Bools,
) -> bool:
    """Count each state's remaining rows. Return whether a cut may have split a component."""
    changed = False
    for state in range(len(labels)):
        count, hurt = 0, False
        for row in range(state_ptr[state], state_ptr[state + 1]):
            if inner[unsigned(row)]:
                crosses = links = False
                for entry in range(row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)]):
                    target = targets[unsigned(entry)]
                    apart = labels[unsigned(target)] != labels[state]
                    crosses |= apart
                    links |= not apart and target != state
                inner[unsigned(row)] = not crosses
                count += not crosses
                hurt |= crosses and links
        counts[state], wounded[state] = count, hurt
        changed |= hurt
    return changed


@kernel
def _peel(
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    offsets: Ints,
    sources: Ints,
    row_states: Ints,
    reach: int,
    inner: Bools,
    counts: Ints,
    wounded: Bools,
    scratch: Ints,
) -> None:
    """Where a state that lost a row now reaches only a few states, cut the rows into those."""
    stack, closed, seen, peeled = scratch[0], scratch[1], scratch[2], scratch[3]
    top = search = 0
    for state in range(len(counts)):
        if wounded[state]:
            stack[top] = state
            top += 1
    patience = len(targets) // 2 + 64  # fruitless searches may cost about as much as a round
    while top:
        top -= 1
        state = stack[top]
        wounded[state] = False
        search += 1
        size, closed[0], seen[state] = 1, state, search
        if counts[state]:
            if peeled[state]:
                continue
            limit = reach if patience > 0 else 1
            size, work = _explore(state_ptr, row_ptr, targets, inner, limit, search, seen, closed)
            if size > limit:
                patience -= work
                continue
            patience += work
        for place in range(size):
            member = closed[place]
            peeled[member] = 1
            for i in range(offsets[member], offsets[member + 1]):
                row = unsigned(sources[unsigned(i)])
                owner = row_states[row]
                if inner[row] and seen[owner] != search:
                    inner[row] = False
                    counts[owner] -= 1
                    if not wounded[owner]:
                        wounded[owner], stack[top] = True, owner
                        top += 1


@helper
def _explore(
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    inner: Bools,
    limit: int,
    search: int,
    seen: Ints,
    closed: Ints,
) -> tuple[int, int]:
    """Extend `closed` with what its first state reaches, until it passes `limit` states."""
    size, head, work = 1, 0, 0
    while head < size:
        for row in range(state_ptr[closed[head]], state_ptr[closed[head] + 1]):
            if inner[row]:
                for entry in range(row_ptr[row], row_ptr[row + 1]):
                    work += 1
                    if seen[targets[entry]] != search:
                        if size == limit:
                            return size + 1, work
                        seen[targets[entry]], closed[size] = search, targets[entry]
                        size += 1
        head += 1
    return size, work


@kernel
def _lose(
    offsets: Ints,
    sources: Ints,
    row_states: Ints,
    groups: Ints,
    members: Ints,
    starts: Ints,
    exits: Bools,
    counts: Ints,
    lost: Bools,
    queue: Ints,
) -> None:
    """Spread `lost` to each group, a state or an end component, whose every exit risks it."""
    n, tail = len(lost), 0
    for state in range(n):
        if lost[state]:
            queue[tail] = state
            tail += 1
    head = 0
    while head < tail:
        state, head = queue[head], head + 1
        for i in range(offsets[state], offsets[state + 1]):
            row = unsigned(sources[unsigned(i)])
            if exits[row]:
                exits[row] = False
                group = groups[row_states[row]]
                counts[group] -= 1
                if counts[group] == 0 and group < n:
                    lost[group], queue[tail] = True, group
                    tail += 1
                elif counts[group] == 0:
                    for place in range(starts[group - n], starts[group - n + 1]):
                        member = members[place]
                        lost[member], queue[tail] = True, member
                        tail += 1
