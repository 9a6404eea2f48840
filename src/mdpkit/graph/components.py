"""Strongly connected components."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Ints, owners, read_only
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.compiler import kernel, unsigned

_NEW = -1


class StrongComponents(NamedTuple):
    labels: Ints  # each state's component; the allowed rows never lead to a higher number
    finished: Ints  # the states, in the order in which a depth-first search is done with them


def components(rows: Transitions, allowed: Bools | None = None) -> StrongComponents:
    n = rows.n_states
    found = StrongComponents(np.empty(n, np.int32), np.empty(n, np.int32))
    if allowed is None:
        offsets, moves = rows.row_ptr.take(rows.state_ptr), rows.targets
    else:
        offsets, moves = np.zeros(n + 1, np.int64), np.empty(rows.n_entries, np.int32)
        _list_moves(rows.row_states, rows.row_ptr, rows.targets, allowed, offsets, moves)
        np.maximum.accumulate(offsets, out=offsets)
    _tarjan(offsets, read_only(moves), *found, np.empty((4, n), np.int32), np.empty(n, np.int64))
    return found


def leaving(rows: Transitions, groups: Ints) -> Bools:
    """The rows that may lead out of their state's group."""
    found, entry_rows = np.zeros(rows.n_rows, bool), owners(rows.row_ptr)
    found[entry_rows[groups[rows.targets] != groups[rows.row_states[entry_rows]]]] = True
    return found


@kernel
def _list_moves(
    row_states: Ints, row_ptr: Ints, targets: Ints, allowed: Bools, offsets: Ints, moves: Ints
) -> None:
    """Where each state's allowed rows lead. `offsets` gets the end of each that has rows."""
    count = 0
    for row in range(len(allowed)):
        if allowed[row]:
            for entry in range(row_ptr[row], row_ptr[row + 1]):
                moves[unsigned(count)] = targets[unsigned(entry)]
                count += 1
        offsets[unsigned(row_states[row] + 1)] = count


@kernel
def _tarjan(
    offsets: Ints, moves: Ints, labels: Ints, finished: Ints, scratch: Ints, entry_stack: Ints
) -> None:
    """Tarjan's algorithm, with explicit stacks."""
    n = len(labels)
    number, low_stack, state_stack, unfinished = scratch[0], scratch[1], scratch[2], scratch[3]
    for state in range(n):
        number[state] = _NEW
    visited = n_unfinished = n_components = n_finished = 0
    for root in range(n):
        if number[root] != _NEW:
            continue
        depth, state, entry, low = 0, root, offsets[root], visited
        number[root], unfinished[0], visited, n_unfinished = visited, root, visited + 1, 1
        while True:
            if entry < offsets[unsigned(state + 1)]:
                target, entry = moves[unsigned(entry)], entry + 1
                if number[unsigned(target)] != _NEW:
                    low = min(low, number[unsigned(target)])
                    continue
                top = unsigned(depth)
                state_stack[top], entry_stack[top], low_stack[top] = state, entry, low
                depth, state, entry, low = depth + 1, target, offsets[unsigned(target)], visited
                number[unsigned(state)], unfinished[unsigned(n_unfinished)] = visited, state
                visited, n_unfinished = visited + 1, n_unfinished + 1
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
            if depth == 0:
                break
            depth -= 1
            top = unsigned(depth)
            state, entry, low = state_stack[top], entry_stack[top], min(low, low_stack[top])
