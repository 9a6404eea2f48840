"""Strongly connected components."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Ints, owners
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.compiler import kernel, unsigned

_NEW = -1


class StrongComponents(NamedTuple):
    labels: Ints  # each state's component; the allowed rows never lead to a higher number
    finished: Ints  # the states, in the order in which a depth-first search is done with them


def components(rows: Transitions, allowed: Bools | None = None) -> StrongComponents:
    n = rows.n_states
    found = StrongComponents(np.empty(n, np.int32), np.empty(n, np.int32))
    allowed = np.empty(0, bool) if allowed is None else allowed
    _tarjan(*rows.structure, allowed, *found, np.empty((5, n), np.int32), np.empty(n, np.int64))
    return found


def leaving(rows: Transitions, groups: Ints) -> Bools:
    """The rows that may lead out of their state's group."""
    found, entry_rows = np.zeros(rows.n_rows, bool), owners(rows.row_ptr)
    found[entry_rows[groups[rows.targets] != groups[rows.row_states[entry_rows]]]] = True
    return found


@kernel
def _tarjan(
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    allowed: Bools,
    labels: Ints,
    finished: Ints,
    scratch: Ints,
    entry_stack: Ints,
) -> None:
    """Tarjan's algorithm, with explicit stacks. An empty `allowed` allows every row."""
    n = len(labels)
    number, low_stack, state_stack = scratch[0], scratch[1], scratch[2]
    row_stack, unfinished = scratch[3], scratch[4]
    for state in range(n):
        number[state] = _NEW
    visited = n_unfinished = n_components = n_finished = 0
    for root in range(n):
        if number[root] != _NEW:
            continue
        depth, state, row, entry, low = 0, root, 0, 0, 0
        while depth >= 0:
            if number[unsigned(state)] == _NEW:
                number[unsigned(state)] = low = visited
                unfinished[unsigned(n_unfinished)] = state
                visited, n_unfinished = visited + 1, n_unfinished + 1
                row = state_ptr[unsigned(state)]
                entry = row_ptr[unsigned(row)]
                if len(allowed) == 0:  # then all the state's entries can count as its last row's
                    row = state_ptr[unsigned(state + 1)] - 1
            child, last_row = _NEW, state_ptr[unsigned(state + 1)]
            while row < last_row and child == _NEW:
                end = row_ptr[unsigned(row + 1)]
                if len(allowed) == 0 or allowed[unsigned(row)]:
                    while entry < end:
                        target = targets[unsigned(entry)]
                        entry += 1
                        if number[unsigned(target)] == _NEW:
                            child = target
                            break
                        low = min(low, number[unsigned(target)])
                if child == _NEW:
                    row, entry = row + 1, end
            if child != _NEW:
                top = unsigned(depth)
                state_stack[top], row_stack[top] = state, row
                entry_stack[top], low_stack[top] = entry, low
                depth, state = depth + 1, child
                continue
            finished[unsigned(n_finished)] = state
            n_finished += 1
            if low == number[unsigned(state)]:
                member = _NEW
                while member != state:
                    n_unfinished -= 1
                    member = unfinished[unsigned(n_unfinished)]
                    labels[unsigned(member)] = n_components
                    number[unsigned(member)] = n  # too high to lower anyone's `low`
                n_components += 1
            depth -= 1
            if depth >= 0:
                top = unsigned(depth)
                state, row, entry = state_stack[top], row_stack[top], entry_stack[top]
                low = min(low, low_stack[top])
