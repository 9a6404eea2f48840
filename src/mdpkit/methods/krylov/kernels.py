"""BiCGSTAB between two Gauss-Seidel sweeps, at the cost of one product (Eisenstat, 1981).

Each row of I - gP is divided by a pivot, which makes the matrix D - L - U - E. L and U lead to
earlier and later states within one part of the team, and E to other parts. The method iterates on
(I - L)^-1 (D - L - U - E) (I - U)^-1, which takes y to t + w, where t = y + Ut and
w = y + (D - 2)t - Et + Lw.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Floats, Ints
from mdpkit.runtime.compiler import helper, kernel, unsigned
from mdpkit.runtime.teams import Team, held_part, next_part, share

Rows = tuple[Ints, Ints, Floats]  # offsets, targets, weights
System = tuple[Rows, Rows, Floats, Floats]  # L with E; U; D - 2; and 1 over the pivots
_SHORT = 16
X, R, P, V, Q, SHADOW = range(6)  # the lines of BiCGSTAB's vectors, by their usual letters


class Progress(NamedTuple):
    omega: float = 0.0  # the step that x and r still lack
    beta: float = 0.0
    rho: float = 0.0
    first: float = 0.0  # the square of the first residual
    left: float = 0.0  # and of the last
    iterations: float = 0.0


@helper
def _leads_back(upper: Rows, row: int, state: int) -> bool:
    """Whether this short row has a move to `state`."""
    (offsets, targets, _), found = upper, False
    entry, end = offsets[unsigned(row + 1)], offsets[unsigned(row)]
    while entry < end <= entry + _SHORT:
        found, entry = found | (targets[unsigned(entry)] == state), entry + 1
    return found


@kernel
def split(
    team: Team,
    chain: Rows,
    rows: Ints,
    position: Ints,
    diagonal: Floats,
    discount: float,
    given: bool,
    lumping: float,
    starts: Ints,
    system: System,
) -> None:
    """State i has row `rows[i]`, or none if that is -1.

    L and U share their arrays: in each part, L grows up from its `starts`, and U down to meet it.

    Unless they are `given`, the moves to other states are added to `diagonal`, and the pivots are
    found. Where moves go both ways, those take the share `lumping` of the fill that the sweeps
    leave out (Gustafsson, 1978).
    """
    (row_ptr, targets, chances), (lower, upper, shifts, scales), n = chain, system, len(rows)
    while next_part(team):
        (first, last), part = share(team, n), held_part(team)
        low = lower[0][first + part] = starts[part]
        high = upper[0][first + part] = starts[part + 1]
        for state in range(first, last):
            row, low_start, high_start = rows[state], low, high
            own, fill, ahead = diagonal[state], 0.0, 0.0
            for entry in range(row_ptr[max(row, 0)], row_ptr[row + 1]):
                target = position[unsigned(targets[unsigned(entry)])]
                weight = discount * chances[unsigned(entry)]
                own += weight * (target != state and not given)
                if state < target < last:
                    high, ahead = high - 1, ahead + weight
                    upper[1][unsigned(high)], upper[2][unsigned(high)] = target, weight
                elif first <= target < state:
                    lower[1][unsigned(low)], lower[2][unsigned(low)] = n + target, weight
                    low += 1
                    if _leads_back(upper, target + part, state):
                        fill += weight * shifts[unsigned(n + target)]
                elif target != state:
                    lower[1][unsigned(low)], lower[2][unsigned(low)] = target, -weight
                    low += 1
            diagonal[state] = own = own if own > 0 else 1.0
            scales[state] = scale = scales[state] if given else 1 / (own - lumping * fill)
            shifts[state], shifts[n + state] = own * scale - 2, ahead * scale
            for entry in range(low_start, low):
                lower[2][unsigned(entry)] *= scale
            for entry in range(high, high_start):
                upper[2][unsigned(entry)] *= scale
            lower[0][state + part + 1], upper[0][state + part + 1] = low, high


@helper
def _backward(
    team: Team, upper: Rows, vectors: Floats, tw: Floats, half: int, steps: tuple[float, float]
) -> float:
    """Take the last step, and find t for the next direction. Return the sum of t."""
    first, last = share(team, len(tw) // 2)
    part = held_part(team)
    step, beta = steps
    total = 0.0
    offsets, targets, weights = upper
    for state in range(last - 1, first - 1, -1):
        at = unsigned(state)
        vectors[X, at] += step * tw[at]
        vectors[R, at] = t = vectors[R, at] - step * vectors[V if half else Q, at]
        if not half:
            vectors[P, at] = t = t + beta * (vectors[P, at] - step * vectors[V, at])
        entry, end = offsets[unsigned(state + part + 1)], offsets[unsigned(state + part)]
        while entry < end:  # the nearest state, which is found last, is needed last
            t += weights[unsigned(entry)] * tw[unsigned(targets[unsigned(entry)])]
            entry += 1
        tw[at], total = t, total + t
    return total


@helper
def _forward(
    team: Team, system: System, vectors: Floats, tw: Floats, half: int, mean: float, sums: Floats
) -> None:
    """Finish the product. `sums` gets those with the shadow, itself and r, then those of r."""
    (offsets, targets, weights), _, shifts, scales = system
    n, part = len(tw) // 2, held_part(team)
    a = b = c = d = e = 0.0
    for state in range(*share(team, n)):
        at = unsigned(state)
        w = vectors[R if half else P, at] + shifts[at] * tw[at] + mean * scales[at]
        entry, end = offsets[unsigned(state + part)], offsets[unsigned(state + part + 1)]
        while entry < end:
            w += weights[unsigned(entry)] * tw[unsigned(targets[unsigned(entry)])]
            entry += 1
        tw[unsigned(n + state)], product, r = w, tw[at] + w, vectors[R, at]
        vectors[Q if half else V, at], a = product, a + product * vectors[SHADOW, at]
        if half:
            b, c = b + product * product, c + product * r
            d, e = d + r * r, e + r * vectors[SHADOW, at]
    sums[0], sums[1], sums[2], sums[3], sums[4] = a, b, c, d, e


@helper
def _total(sums: Floats, column: int) -> float:
    total = 0.0
    for part in range(len(sums)):
        total += sums[part, column]
    return total


@kernel
def bicgstab(
    team: Team,
    system: System,
    deflation: float,
    reduction: float,
    steadiness: float,
    vectors: Floats,
    tw: Floats,
    given: Progress,
    sums: Floats,
    found: Floats,
) -> None:
    """Iterate until the residual has fallen by `reduction`, or each line of `sums` is used.

    `deflation` x the sum of x is added to every equation. `found` gets the next call's `given`. At
    first R is the scaled side.
    """
    omega, beta, rho, first, left, count = given
    if count == 0:
        while next_part(team):
            _forward(team, system, vectors, tw, 1, 0.0, sums[0, held_part(team)])
            for state in range(*share(team, len(tw) // 2)):
                vectors[R, state] = vectors[Q, state]
        # The true residual is at most twice the swept one, which may start far larger than it.
        rho, first, left = _total(sums[0], 0), _total(sums[0], 3), _total(sums[0], 1)
    for line in range(1, len(sums) - 1, 2):
        if not reduction * reduction * first < left < np.inf:
            break
        step = omega
        for half in range(2):
            own = sums[line + half]
            while next_part(team):
                own[held_part(team), 5] = _backward(
                    team, system[1], vectors, tw, half, (step, beta)
                )
            mean = deflation * _total(own, 5)
            while next_part(team):
                _forward(team, system, vectors, tw, half, mean, own[held_part(team)])
            step = step if half else rho / _total(own, 0)
        square, product, left = _total(own, 1), _total(own, 2), _total(own, 3)
        # A short step spoils the next directions (Sleijpen and van der Vorst, 1995).
        step_size = max(abs(product) / square, steadiness * np.sqrt(left / square))
        omega = np.copysign(step_size, product) if square > 0 else 0.0
        left, before = max(left - omega * (2 * product - omega * square), 0.0), rho
        rho, count = _total(own, 4) - omega * _total(own, 0), count + 1
        beta = rho / before * step / omega
    if team[0] == 0:
        for place, number in enumerate((omega, beta, rho, first, left, count)):
            found[place] = number


@kernel
def transpose(chain: Rows, rows: Ints, entering: Rows) -> None:
    """The offsets of `entering` start as zeros, with one to spare."""
    (row_ptr, targets, chances), (offsets, sources, weights) = chain, entering
    for row in rows:
        for entry in range(row_ptr[max(row, 0)], row_ptr[row + 1]):
            offsets[unsigned(targets[unsigned(entry)] + 2)] += 1
    for state in range(2, len(offsets)):
        offsets[state] += offsets[state - 1]
    for state, row in enumerate(rows):
        for entry in range(row_ptr[max(row, 0)], row_ptr[row + 1]):
            slot = unsigned(targets[unsigned(entry)] + 1)
            sources[unsigned(offsets[slot])] = state
            weights[unsigned(offsets[slot])] = chances[entry]
            offsets[slot] += 1
