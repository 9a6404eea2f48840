"""Gauss-Seidel sweeps over a renumbered copy of the model, a cache-sized block at a time.

Where all rows are short, they are padded to one `width`; otherwise `width` is 0. The helpers are
called with constant widths, so that the compiler unrolls their rows and no branch is mispredicted.
"""

from typing import NamedTuple

from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.runtime.compiler import helper, kernel, unsigned

ROUNDS = 64  # the most that one component gets in one call

Rows = tuple[Ints, Ints, Ints, Floats, Floats]  # state_ptr, row_ptr, targets, weights, rewards
Table = tuple[Ints, Ints, Floats]  # a block's chosen rows, their targets, and their numbers


class Aids(NamedTuple):
    """Each speeds the sweeps up, but may put values ahead of their successors'. 0 turns it off."""

    over_relaxation: float = 0.0
    hops: int = 0  # the most sure steps to skip
    ratio: float = 0.0  # the greatest that is extrapolated


@helper
def _value(row: int, width: int, rows: Rows, values: Floats) -> float:
    _, row_ptr, targets, weights, rewards = rows
    start = row * width if width else row_ptr[unsigned(row)]
    q: float = rewards[unsigned(row)]
    for entry in range(width if width else row_ptr[unsigned(row + 1)] - start):
        q += weights[unsigned(start + entry)] * values[unsigned(targets[unsigned(start + entry)])]
    return q


@helper
def _improve(
    first: int,
    last: int,
    width: int,
    rows: Rows,
    values: Floats,
    goal: tuple[Floats, float],
    chosen: Ints,
) -> tuple[float, float]:
    """Back up states in place. Return the largest change, absolute and over what is allowed."""
    state_ptr, (floor, relative) = rows[0], goal
    residual = excess = 0.0
    for state in range(first, last):
        at = unsigned(state)
        start, end = state_ptr[at], state_ptr[unsigned(state + 1)]
        best, choice = (_value(start, width, rows, values), start) if start < end else (0.0, -1)
        for row in range(start + 1, end):
            q = _value(row, width, rows, values)
            choice = row if q > best else choice
            best = q if q > best else best
        change = abs(best - values[at])
        values[at], chosen[unsigned(state - first)] = best, choice
        allowed = floor[at if len(floor) > 1 else unsigned(0)] + relative * abs(best)
        residual = change if change > residual else residual
        if change > excess * allowed:
            excess = change / allowed
    return residual, excess


@helper
def _fill_table(size: int, width: int, rows: Rows, table: Table) -> None:
    """A state's numbers are its reward, the weight of its own old value, and its row's weights."""
    _, _, targets, weights, rewards = rows
    chosen, table_targets, numbers = table
    for i in range(size):
        row, live, slot = max(chosen[i], 0), 1.0 * (chosen[i] >= 0), i * (width + 2)
        numbers[unsigned(slot)], numbers[unsigned(slot + 1)] = live * rewards[unsigned(row)], 0.0
        for column in range(width):
            entry = unsigned(row * width + column)
            table_targets[unsigned(i * width + column)] = targets[entry]
            numbers[unsigned(slot + 2 + column)] = live * weights[entry]


@helper
def _skip_sure_steps(first: int, size: int, hops: int, table: Table) -> None:
    """In a table of width 2, point past states that have one successor: sweeps then go further."""
    _, targets, numbers = table
    for i in range(size):
        for column in range(2):
            entry, slot = unsigned(2 * i + column), unsigned(4 * i + 2 + column)
            for _hop in range(hops):
                j = targets[entry] - first
                if (
                    j < 0
                    or j >= size
                    or j == i
                    or numbers[slot] == 0
                    or numbers[unsigned(4 * j + 3)] != 0
                ):
                    break
                numbers[unsigned(4 * i)] += numbers[slot] * numbers[unsigned(4 * j)]
                numbers[slot] *= numbers[unsigned(4 * j + 2)]
                targets[entry] = targets[unsigned(2 * j)]


@helper
def _list_read_states(first: int, size: int, table: Table) -> int:
    """In a table of width 2, list the states that some row reads, over the chosen rows."""
    listed, targets, numbers = table
    for i in range(size):
        listed[i] = 0
    for entry in range(2 * size):
        j = targets[entry] - first
        if 0 <= j < size and numbers[unsigned(2 * entry - entry % 2 + 2)] != 0:
            listed[unsigned(j)] = 1
    count = 0
    for i in range(size):
        read, listed[unsigned(count)] = listed[i], i
        count += read
    return count


@helper
def _over_relax(first: int, size: int, width: int, factor: float, table: Table) -> None:
    """Rows that move both ways overshoot, but never so far that one sweep could amplify."""
    _, targets, numbers = table
    for i in range(size):
        slot, behind, ahead = i * (width + 2), 0.0, 0.0
        for column in range(width):
            weight = numbers[unsigned(slot + 2 + column)]
            earlier = weight * (targets[unsigned(i * width + column)] < first + i)
            behind, ahead = behind + earlier, ahead + (weight - earlier)
        extra = factor * (behind if behind < ahead else ahead)
        for column in range(width + 2):
            numbers[unsigned(slot + column)] *= 1 + extra
        numbers[unsigned(slot + 1)] = -extra


@helper
def _sweep(
    first: int,
    count: int,
    step: int,
    width: int,
    listed: bool,
    rows: Rows,
    table: Table,
    values: Floats,
) -> float:
    """Sweep the block's first `count` states, or that many `listed` ones."""
    chosen, targets, numbers = table
    largest, place = 0.0, 0 if step > 0 else count - 1
    for _ in range(count):
        i = chosen[unsigned(place)] if listed else place
        old = new = values[unsigned(first + i)]
        if width:
            slot = i * (width + 2)
            new = numbers[unsigned(slot)] + numbers[unsigned(slot + 1)] * old
            for column in range(width):
                target = unsigned(targets[unsigned(i * width + column)])
                new += numbers[unsigned(slot + 2 + column)] * values[target]
        elif chosen[unsigned(i)] >= 0:
            new = _value(chosen[unsigned(i)], 0, rows, values)
        values[unsigned(first + i)] = new
        change = abs(new - old)
        largest = change if change > largest else largest
        place += step
    return largest


@helper
def _round(
    first: int,
    last: int,
    width: int,
    sweeps: int,
    two_way: bool,
    aids: Aids,
    rows: Rows,
    table: Table,
    values: Floats,
    goal: tuple[Floats, float],
) -> tuple[float, float, int]:
    """Improve a block's policy, then sweep its rows. Also return how many rows were swept."""
    residual, excess = _improve(first, last, width, rows, values, goal, table[0])
    if excess <= 1 or sweeps == 0:
        return residual, excess, 0
    size, count, factor = last - first, last - first, aids.over_relaxation if width else 0.0
    if width:
        _fill_table(size, width, rows, table)
        if width == 2:
            _skip_sure_steps(first, size, aids.hops, table)
            count = _list_read_states(first, size, table)
        if factor > 0:
            _over_relax(first, size, width, factor, table)
    swept, enough = 0, residual * max(0.01, 0.2 / excess)
    for sweep in range(sweeps * min(size // max(count, 1), 4)):
        # Where moves go both ways, an occasional backward sweep serves the policies that go back.
        step = -1 if sweep % 6 == 1 and two_way else 1
        change = _sweep(first, count, step, width, width == 2, rows, table, values)
        swept += count
        if change <= enough or (factor > 0 and sweep > 6 and change > 4 * residual):
            break
    if width == 2:
        _sweep(first, size, 1, 2, False, rows, table, values)
    return residual, excess, swept


@helper
def _extrapolate(first: int, size: int, most: float, values: Floats, trend: Floats) -> None:
    """Aitken's method: if the changes of two rounds fell by some ratio or more slowly, add the rest
    of that geometric series. `trend` holds the values before this round, and their last changes.
    """
    largest, ratio = 0.0, 1.0
    for i in range(size):
        largest = max(largest, abs(trend[1, i]))
    for i in range(size):
        if abs(trend[1, i]) > 0.01 * largest:
            ratio = min(ratio, (values[unsigned(first + i)] - trend[0, i]) / trend[1, i])
    rest = ratio / (1 - ratio) if 0.05 < ratio < most else 0.0
    for i in range(size):
        change = values[unsigned(first + i)] - trend[0, i]
        values[unsigned(first + i)] += rest * change
        trend[0, i], trend[1, i] = values[unsigned(first + i)], 0.0 if rest else change


@kernel
def relax(
    bounds: Ints,
    part: int,
    rounds: int,
    budget: int,
    patience: int,
    sweeps: int,
    aids: Aids,
    width: int,
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    weights: Floats,
    rewards: Floats,
    stale: Bools,
    values: Floats,
    floor: Floats,
    relative: float,
    chosen: Ints,
    table_targets: Ints,
    table_numbers: Floats,
    trend: Floats,
    history: Floats,
) -> tuple[int, float, int]:
    """Relax the parts between `bounds` in turn, from `part` on.

    With one round, the parts are blocks and each gets it. With more, they are components: each is
    repeated until it settles, and the first that does not, or is too large for the table, stops
    the call, as does spending `budget`, or `patience` on one.
    Return the first part that is not settled, the largest excess left, and the work done.
    `history` gets the largest change of each round.
    """
    rows = state_ptr, row_ptr, targets, weights, rewards
    table, goal = (chosen, table_targets, table_numbers), (floor, relative)
    patience *= 1 if aids.over_relaxation > 0 else 20  # what may not overshoot, waits
    work, worst, unsettled = 0, 0.0, len(bounds) - 1
    while part < len(bounds) - 1 and work < budget:
        first, last = bounds[part], bounds[part + 1]
        if last - first > len(chosen):
            break
        lone = rounds > 1 and last - first == 1  # a run of lone states is solved in one step
        while (
            lone and part + 2 < len(bounds) and bounds[part + 2] == last + 1 <= first + len(chosen)
        ):
            part, last = part + 1, last + 1
        start, end, allowed = state_ptr[first], state_ptr[last], 0
        for state in range(first, first if lone else last):
            if stale[unsigned(state)]:  # without one, a block's improvement leaves nothing to sweep
                allowed = sweeps
                break
        entries = end - start + ((end - start) * width if width else row_ptr[end] - row_ptr[start])
        excess, began, two_way = 0.0, work, stale[first]  # all of such a component is stale
        for number in range(rounds):
            if width == 2:
                done = _round(first, last, 2, allowed, two_way, aids, rows, table, values, goal)
            elif width == 3:
                done = _round(first, last, 3, allowed, two_way, aids, rows, table, values, goal)
            elif width:
                done = _round(first, last, width, allowed, two_way, aids, rows, table, values, goal)
            else:
                done = _round(first, last, 0, allowed, two_way, aids, rows, table, values, goal)
            residual, excess, swept = done
            history[number] = max(history[number], residual)
            work += entries + swept * entries // max(end - start, 1) // 2
            excess = 0.0 if lone else excess
            if excess <= 1 or work >= budget or (number > 2 and work - began > patience):
                break
            if number == 1:
                for i in range(last - first):
                    trend[0, i], trend[1, i] = values[first + i], 0.0
            elif number > 1:
                _extrapolate(first, last - first, aids.ratio, values, trend)
        if excess > 1:
            worst, unsettled = max(worst, excess), min(unsettled, part)
            if rounds > 1:
                break
        part += 1
    return min(unsettled, part), worst, work


@kernel
def sample_residual(
    first: int,
    last: int,
    width: int,
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    weights: Floats,
    rewards: Floats,
    values: Floats,
    draws: Floats,
) -> tuple[float, float]:
    """Follow the greedy policy from `first`, with a step for each draw.

    Return the mean change that a backup would make along the way, and the mean weight that is
    discounted or leaks away. That is 1 if the walk leaves the states from `first` to `last`.
    """
    rows = state_ptr, row_ptr, targets, weights, rewards
    state, change, leak, warm_up = first, 0.0, 0.0, len(draws) // 4
    for step in range(len(draws)):
        choice, best = state_ptr[state], -1e308
        for row in range(state_ptr[state], state_ptr[state + 1]):
            q = _value(row, width, rows, values)
            if q > best:
                choice, best = row, q
        start = choice * width if width else row_ptr[choice]
        end = start + width if width else row_ptr[choice + 1]
        left = inside = 0.0
        for entry in range(start, end):
            left += weights[entry]
            inside += weights[entry] * (targets[entry] >= first)
        if step >= warm_up:
            change, leak = change + (best - values[state]), leak + (1 - inside)
        left *= draws[step]
        for entry in range(start, end):
            if weights[entry] > 0 and left >= 0:
                state, left = targets[entry], left - weights[entry]
        if not first <= state < last:
            return 0.0, 1.0
    return change / (len(draws) - warm_up), leak / (len(draws) - warm_up)
