"""An order of the states in which one in-place sweep carries values far."""

from typing import NamedTuple

import numpy as np

from mdpkit.graph.components import components
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.transitions import Transitions
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import kernel, unsigned


class Ordering(NamedTuple):
    """States listed component by component; no component depends on a later one."""

    states: Ints
    position: Ints  # of each state in `states`
    bounds: Ints  # component c is states[bounds[c]:bounds[c + 1]]
    stale: Bools  # by position: whether a sweep may read the state before it updates it; 1 spare


def sweep_order(graph: Graph, appeal: Floats) -> Ordering:
    """Order each component by its shape, which also puts neighbours near each other in memory.

    Where a few states break all the cycles, as in protocols and ageing processes, a depth-first
    search finishes each state after its successors. Where moves go both ways, as on a map, go
    breadth first and backwards from the most appealing state, preferring one with a way out.
    """
    rows, n = graph.rows, graph.rows.n_states
    labels, finished = components(rows)
    count = int(labels[finished[-1]]) + 1
    states, position = np.empty(n, np.int32), np.empty(n, np.int32)
    _group(labels, finished, states, position, bounds := np.zeros(count + 2, np.int64))
    order = Ordering(states, position, bounds[:-1], np.zeros(n + 1, bool))
    two_way, roots = np.zeros(count, bool), np.full(count, -1, np.int32)
    if count < n and _find_two_way(*rows.structure, labels, *order, tuning.ONE_WAY_SHARE, two_way):
        leaves = np.zeros(count, bool)
        _choose_roots(*rows.structure, rows.ending, appeal, labels, two_way, roots, leaves)
        _order_backwards(*graph.entering, rows.row_states, labels, roots, *order)
    graph.forget()
    return order


def depth(rows: Transitions) -> int:
    """The steps in which a few thousand states are reached; at most 1 beyond a shallow graph's.

    In a random graph they are so few that no order helps. In three dimensions, values have no long
    way to travel, and factors fill in.
    """
    n = rows.n_states
    queue, most = np.empty(min(n // 2 + 1, tuning.BALL), np.int32), tuning.SHALLOW_DEPTH

    def steps(share: float) -> int:
        return _steps_to_fill(*rows.structure, int(n * share), most, np.zeros(n, bool), queue)

    first = steps(0.618)
    return first if first <= 2 else sorted([first, steps(0.382), steps(0.854)])[1]


@kernel
def _steps_to_fill(
    state_ptr: Ints, row_ptr: Ints, targets: Ints, start: int, most: int, seen: Bools, queue: Ints
) -> int:
    queue[0], seen[start], head, tail = start, True, 0, 1
    for steps in range(1, most + 1):
        for place in range(head, tail):
            head += 1
            for entry in range(
                row_ptr[state_ptr[queue[place]]], row_ptr[state_ptr[queue[place] + 1]]
            ):
                if not seen[targets[entry]]:
                    if tail == len(queue):
                        return steps
                    queue[tail], seen[targets[entry]], tail = targets[entry], True, tail + 1
    return most + 1


@kernel
def _group(labels: Ints, finished: Ints, states: Ints, position: Ints, bounds: Ints) -> None:
    for label in labels:
        bounds[unsigned(label + 2)] += 1
    for label in range(2, len(bounds)):
        bounds[label] += bounds[label - 1]
    for state in finished:
        slot = unsigned(labels[unsigned(state)] + 1)
        states[unsigned(bounds[slot])], position[unsigned(state)] = state, bounds[slot]
        bounds[slot] += 1


@kernel
def _find_two_way(
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    labels: Ints,
    states: Ints,
    position: Ints,
    bounds: Ints,
    stale: Bools,
    share: float,
    two_way: Bools,
) -> bool:
    for state in range(len(labels)):
        label = labels[state]
        if bounds[unsigned(label + 1)] - bounds[unsigned(label)] > 1:
            entry = row_ptr[unsigned(state_ptr[state])]
            end, own = row_ptr[unsigned(state_ptr[state + 1])], position[state]
            while entry < end:
                place = position[unsigned(targets[unsigned(entry)])]
                stale[unsigned(place if place > own else len(labels))] = True
                entry += 1
    found = False
    for label in range(len(two_way)):
        count = 0
        for place in range(bounds[label], bounds[label + 1]):
            count += stale[unsigned(place)]
        two_way[label] = count > max(share * (bounds[label + 1] - bounds[label]), 1)
        found |= two_way[label]
    return found


@kernel
def _choose_roots(
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    ending: Floats,
    appeal: Floats,
    labels: Ints,
    wanted: Bools,
    roots: Ints,
    root_leaves: Bools,
) -> None:
    for state in range(len(labels)):
        label = labels[state]
        better = roots[label] < 0 or appeal[state] > appeal[roots[label]]
        if not wanted[label] or (root_leaves[label] and not better):
            continue
        leaves = False
        for row in range(state_ptr[state], state_ptr[state + 1]):
            leaves |= ending[unsigned(row)] > 0
        for entry in range(row_ptr[state_ptr[state]], row_ptr[state_ptr[state + 1]]):
            leaves |= labels[unsigned(targets[unsigned(entry)])] != label
        if leaves or (better and not root_leaves[label]):
            roots[label], root_leaves[label] = state, leaves


@kernel
def _order_backwards(
    offsets: Ints,
    sources: Ints,
    row_states: Ints,
    labels: Ints,
    roots: Ints,
    states: Ints,
    position: Ints,
    bounds: Ints,
    stale: Bools,
) -> None:
    for label, root in enumerate(roots):
        if root < 0:
            continue
        stale[bounds[label] : bounds[label + 1]] = True
        head, tail = bounds[label], bounds[label] + 1
        states[head], position[root], labels[root] = root, head, -1
        while tail < bounds[label + 1]:
            for i in range(offsets[states[head]], offsets[states[head] + 1]):
                source = unsigned(row_states[unsigned(sources[unsigned(i)])])
                if labels[source] == label:
                    states[tail], position[source], labels[source] = source, tail, -1
                    tail += 1
            head += 1
