"""Kernels for shared rows. Rows without `row_ptr` are each sure of one column."""

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, Ints, Singles
from mdpkit.runtime.compiler import helper, kernel, prefetch, unsigned
from mdpkit.runtime.lanes import (
    NARROW,
    WIDE,
    WIDEST,
    gather,
    load,
    narrow,
    scatter,
    store,
    wide,
    widest,
)
from mdpkit.runtime.teams import Team, held_part, next_part, share

TILE = 128  # numbers along a stage's inner axis, so that the sources of its rows stay in a cache
_AHEAD = 16  # states, for which what they pick is fetched early
BLOCK = 32  # rows that share one ceiling

Rows = tuple[Ints, Ints, Floats]  # row_ptr, columns, probabilities
Plan = tuple[
    Ints, Ints, Rows, Floats
]  # the cells, a line for each stage, their rows, and the space
Shape = tuple[int, int, int, int, int, int]
"""A stage's first row, rows, columns and inner size, and where its two boxes begin in the space."""


@helper
def _dot(row: int, rows: Rows, values: Floats, start: int, stride: int) -> float:
    """Two entries at a time, since the compiler's own unrolling is slow on short rows."""
    row_ptr, columns, probabilities = rows
    entry = row_ptr[unsigned(row)]
    end = row_ptr[unsigned(row + 1)]
    a = np.float64(0)
    b = np.float64(0)
    while entry < end:
        a += (
            probabilities[unsigned(entry)]
            * values[unsigned(start + columns[unsigned(entry)] * stride)]
        )
        entry += 1
        if entry == end:
            break
        b += (
            probabilities[unsigned(entry)]
            * values[unsigned(start + columns[unsigned(entry)] * stride)]
        )
        entry += 1
    return a + b


@helper
def _dots(total: Floats, row: int, rows: Rows, values: Floats, start: int, stride: int) -> Floats:
    """The same, for as many adjacent starts as `total` has lanes."""
    row_ptr, columns, probabilities = rows
    for entry in range(row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)]):
        at = start + columns[unsigned(entry)] * stride
        total = total + load(values, at, total) * probabilities[unsigned(entry)]
    return total


@helper
def _along_inner(
    zeros: Floats,
    width: int,
    outer: int,
    units: tuple[int, int],
    shape: Shape,
    rows: Rows,
    space: Floats,
) -> None:
    """A unit is a row over one tile. The last lanes overlap the ones before."""
    first_row, n_rows, n_columns, inner, before, after = shape
    tiles, source = max(inner // TILE, 1), before + outer * n_columns * inner
    tile, row = units[0] // n_rows, units[0] % n_rows
    for _ in range(units[0], units[1]):
        end = inner if tile + 1 == tiles else (tile + 1) * TILE
        for start in range(tile * TILE, end, width):
            at = min(start, end - width)
            means = _dots(zeros, first_row + row, rows, space, source + at, inner)
            store(space, after + (outer * n_rows + row) * inner + at, means)
        tile, row = (tile + 1, 0) if row + 1 == n_rows else (tile, row + 1)


@helper
def _along_outer(
    outer: int, units: tuple[int, int], shape: Shape, rows: Rows, space: Floats, spare: int
) -> None:
    """Where the inner axis is short, the lines from `outer` on are transposed into `spare`."""
    first_row, n_rows, n_columns, inner, before, after = shape
    for i in range(inner):
        for column in range(n_columns):
            at = before + (outer * n_columns + column) * inner + i
            store(
                space, spare + column * NARROW, gather(space, at, n_columns * inner, narrow(space))
            )
        for row in range(units[0], units[1]):
            means = _dots(narrow(space), first_row + row, rows, space, spare, NARROW)
            scatter(space, after + (outer * n_rows + row) * inner + i, n_rows * inner, means)


@helper
def _stage(team: Team, line: Ints, rows: Rows, space: Floats) -> None:
    outers, spare = line[6], line[7] + held_part(team) * NARROW * line[2]
    shape = line[0], line[1], line[2], line[3], line[4], line[5]
    first_row, n_rows, n_columns, inner, before, after = shape
    count = n_rows * max(inner // TILE, 1)
    first, last, units = 0, outers, share(team, count)
    if outers >= NARROW * team[1]:
        (first, last), units = share(team, outers), (0, count)
    if inner < NARROW <= last - first:
        for outer in range(first, last, NARROW):
            _along_outer(min(outer, last - NARROW), units, shape, rows, space, spare)
        return
    for outer in range(first, last):
        if inner >= WIDEST:
            _along_inner(widest(space), WIDEST, outer, units, shape, rows, space)
        elif inner >= WIDE:
            _along_inner(wide(space), WIDE, outer, units, shape, rows, space)
        elif inner >= NARROW:
            _along_inner(narrow(space), NARROW, outer, units, shape, rows, space)
        else:
            for row in range(units[0], units[1]):
                for i in range(inner):
                    mean = _dot(
                        first_row + row, rows, space, before + outer * n_columns * inner + i, inner
                    )
                    space[unsigned(after + (outer * n_rows + row) * inner + i)] = mean


@helper
def _propagate(team: Team, plan: Plan, values: Floats | Singles) -> None:
    """Lay the values out in the first box, with 0 for an ended episode, and take each stage."""
    cells, layout, rows, space = plan
    while next_part(team):
        for cell in range(*share(team, len(cells))):
            state = cells[unsigned(cell)]
            space[unsigned(cell)] = values[unsigned(state)] if state >= 0 else 0.0
    for stage in range(len(layout)):
        while next_part(team):
            _stage(team, layout[stage], rows, space)


@kernel
def propagate(team: Team, plan: Plan, values: Floats) -> None:
    _propagate(team, plan, values)


@helper
def _mean(row: int, picks: Rows, post: Floats) -> float:
    if len(picks[0]) == 0:
        return post[unsigned(picks[1][unsigned(row)])]  # type: ignore[no-any-return]
    return _dot(row, picks, post, 0, 1)


@kernel
def pick_means(first: int, last: int, picks: Rows, post: Floats, means: Floats) -> None:
    for row in range(first, last):
        means[unsigned(row)] = _mean(row, picks, post)


Lookahead = tuple[Rows, Floats, float, Floats]  # picks, rewards, discount, post-decision values


@helper
def _q(row: int, ahead: Lookahead) -> float:
    picks, rewards, discount, post = ahead
    return rewards[unsigned(row)] + discount * _mean(row, picks, post)  # type: ignore[no-any-return]


@helper
def _best(start: int, stop: int, best: float, choice: int, ahead: Lookahead) -> tuple[float, int]:
    for row in range(start, stop):
        q = _q(row, ahead)
        choice = row if q > best else choice
        best = q if q > best else best
    return best, choice


Blocks = tuple[Floats, Floats, Floats]
"""For each block of rows, its ceiling and its window; for each window, its rise so far.

A window is 2 x BLOCK adjacent post-decision states, and the last is all of them.
"""


@kernel
def raise_windows(post: Floats, discount: float, earlier: Floats, rises: Floats) -> None:
    """Add the most that a Q value can have risen since `earlier`, and update that."""
    size, anywhere, later = 0.0, -np.inf, -np.inf
    for value in post:
        size = max(size, abs(value)) if value == value else np.inf
    size, earlier[-1] = size + earlier[-1], size
    for window in range(len(rises) - 2, -2, -1):
        own = anywhere if window < 0 else -np.inf
        for cell in range(max(window, 0) * BLOCK, min((window + 1) * BLOCK, len(post))):
            own, earlier[cell] = max(own, post[cell] - earlier[cell]), post[cell]
        # The remembered Q values were rounded, and so are the rise and this total.
        rises[window] += discount * max(own, later) + 8 * EPSILON * (size + abs(rises[window]))
        anywhere, later = max(anywhere, own), own


@helper
def _window(start: int, stop: int, picks: Rows) -> int:
    """The one that holds all that these rows pick, or else -1."""
    if len(picks[0]):
        return -1
    low = high = picks[1][unsigned(start)]
    for row in range(start, stop):
        low, high = min(low, picks[1][unsigned(row)]), max(high, picks[1][unsigned(row)])
    return low // BLOCK if high // BLOCK <= low // BLOCK + 1 else -1


@helper
def _best_in_blocks(
    state: int, start: int, stop: int, best: float, choice: int, ahead: Lookahead, blocks: Blocks
) -> tuple[float, int]:
    """A block whose last best Q value cannot have caught up is not read."""
    ceilings, windows, rises = blocks
    for begin in range(start, stop, BLOCK):
        block, end = unsigned(begin // BLOCK + state), min(begin + BLOCK, stop)
        if ceilings[block] == np.inf:
            windows[block] = _window(begin, end, ahead[0])
        rise = rises[int(windows[block])]
        if not ceilings[block] + rise < best:
            top, row = _best(begin, end, -np.inf, begin, ahead)
            ceilings[block] = top - rise
            best, choice = (top, row) if top > best else (best, choice)
    return best, choice


@kernel
def choose(
    first: int,
    last: int,
    state_ptr: Ints,
    ahead: Lookahead,
    margin: float,
    blocks: Blocks,
    held: Ints,
    values: Floats,
    improved: Floats,
    policy: Ints,
) -> tuple[float, float, float]:
    """A backup. Return the least and greatest change, and the greatest |value|."""
    low, high, size = np.inf, -np.inf, 0.0
    for state in range(first, last):
        at = unsigned(state)
        current = int(held[at])
        kept = _q(current, ahead) if current >= 0 else 0.0
        start, stop = state_ptr[at], state_ptr[unsigned(state + 1)]
        if len(blocks[0]):
            soon = held[unsigned(min(state + 2, last - 1))]
            for row in range(soon - BLOCK, soon + BLOCK + 1, 8):
                prefetch(ahead[1], row)
                prefetch(ahead[0][1], row)
            best, choice = _best_in_blocks(state, start, stop, kept, current, ahead, blocks)
        else:
            soon = min(start + 8 * _AHEAD, len(ahead[1]) - 1)
            if len(ahead[0][0]) == 0 and soon >= 0:
                prefetch(ahead[3], ahead[0][1][unsigned(soon)])
                prefetch(ahead[3], ahead[0][1][unsigned(max(soon - 5, 0))])
            best, choice = _best(start, stop, kept, current, ahead)
        policy[at] = current if best - kept <= margin * abs(best) else choice
        improved[at], change = best, best - values[at]
        low, high = min(low, change), max(high, change)
        size = max(size, abs(values[at])) if change == change else np.inf
    return low, high, size


@kernel
def backups(
    team: Team,
    plan: Plan,
    state_ptr: Ints,
    ahead: Lookahead,
    margin: float,
    values: Floats,
    policies: Ints,
    extremes: Floats,
) -> None:
    """Fill in each line of `values` and `policies` from the one before. `extremes` gets the
    greatest |change| and |value| of each part and step.

    If `state_ptr` lists the states of several steps, each is taken in turn, back to the first.
    """
    n = values.shape[1]
    for step in range(len(values) - 1):
        _propagate(team, plan, values[step])
        offset = n * (len(values) - 2 - step) if len(state_ptr) > n + 1 else 0
        while next_part(team):
            first_row, largest, size = state_ptr[offset], 0.0, 0.0
            for state in range(*share(team, n)):
                at, own = unsigned(state), unsigned(offset + state)
                current, old = policies[step, at], values[step, at]
                kept = _q(first_row + current, ahead) if current >= 0 else 0.0
                stop = state_ptr[unsigned(offset + state + 1)]
                best, choice = _best(state_ptr[own], stop, kept, first_row + current, ahead)
                keeps = best - kept <= margin * abs(best)
                values[step + 1, at], change = best, abs(best - old)
                policies[step + 1, at] = current if keeps else choice - first_row
                largest = max(largest, change)
                size = max(size, abs(old)) if change == change else np.inf
            extremes[0, held_part(team), step], extremes[1, held_part(team), step] = largest, size


@kernel
def hold(
    first: int,
    last: int,
    picks: Rows,
    backup: tuple[Floats, Floats, Ints],
    scale: tuple[float, float],
    held: Ints,
    columns: Ints,
    paid: Singles,
) -> None:
    """Copy each row that differs from the `held` one, or its sure column, and each change."""
    (values, improved, policy), (offset, unit) = backup, scale
    for state in range(first, last):
        at = unsigned(state)
        row, paid[at] = policy[at], (improved[at] - values[at] - offset) / unit
        if row != held[at] and row >= 0:
            held[at], columns[at] = row, row if len(picks[0]) else picks[1][unsigned(row)]


@kernel
def sweep(
    team: Team,
    plan: Plan,
    ahead: Lookahead,
    columns: Ints,
    count: int,
    ends: tuple[Floats, Floats, Floats],
    scale: tuple[float, float, float],
    correction: Singles,
    changes: Floats,
) -> None:
    """Over what `hold` has copied. Values are a base, plus an offset, plus `unit` x `correction`.

    `changes` gets the least and the greatest of each part's last sweep.
    """
    (picks, paid, discount, post), n = ahead, len(correction)
    (base, values, swept), (offset, last_offset, unit) = ends, scale
    while next_part(team):
        for state in range(*share(team, n)):
            at = unsigned(state)
            correction[at] = (values[at] - base[at] - offset) / unit
    for left in range(count, 0, -1):
        _propagate(team, plan, correction)
        while next_part(team):
            low, high = np.inf, -np.inf
            for state in range(*share(team, n)):
                at, mean = unsigned(state), 0.0
                prefetch(post, columns[unsigned(min(state + 2 * _AHEAD, n - 1))])
                if columns[at] >= 0:
                    sure = len(picks[0]) == 0
                    mean = (
                        np.float64(post[unsigned(columns[at])])
                        if sure
                        else _dot(columns[at], picks, post, 0, 1)
                    )
                new = paid[at] + discount * mean
                if left == 1:
                    swept[at] = base[at] + (last_offset + unit * new) if columns[at] >= 0 else 0.0
                    low, high = min(low, new - correction[at]), max(high, new - correction[at])
                correction[at] = new
            changes[0, held_part(team)], changes[1, held_part(team)] = low, high
