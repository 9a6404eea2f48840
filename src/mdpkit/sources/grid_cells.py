"""Linear interpolation on a grid, for `grid` variables and for `discretize`.

A value is shared between the two points beside it, so that its mean is kept. One beyond an end
counts as lying on it.
"""

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints, read_only
from mdpkit.runtime.compiler import helper, kernel

Layout = tuple[Floats, Ints, Bools]
"""The points of all axes, where each axis starts, and whether its last point is its first again."""


def neighbours(points: Floats, given: Floats) -> tuple[Ints, Floats]:
    """The point at or below each of `given`, or -1 for NaN, and the share of the next point."""
    below, shares = np.empty(given.shape, np.int64), np.empty(given.shape)
    _bracket_each(read_only(points), read_only(np.ravel(given)), below.ravel(), shares.ravel())
    return below, shares


@helper
def _bracket(points: Floats, value: float) -> tuple[int, float]:
    last = len(points) - 1
    value = min(max(value, points[0]), points[last])
    low = min(int((value - points[0]) / (points[last] - points[0]) * last), last - 1)
    if not points[low] <= value < points[low + 1]:  # the points are not evenly spaced
        low, high = 0, last
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if points[middle] <= value else (low, middle)
    return low, (value - points[low]) / (points[low + 1] - points[low])


@kernel
def _bracket_each(points: Floats, given: Floats, below: Ints, shares: Floats) -> None:
    for place, value in enumerate(given):
        below[place], shares[place] = _bracket(points, value) if value == value else (-1, 0.0)


@helper
def _fill_cell(layout: Layout, state: Floats, corners: Ints, weights: Floats) -> None:
    """Find the corners of the state's cell and their weights; each axis doubles their number."""
    (all_points, starts, periodic), corners[0], weights[0] = layout, 0, 1.0
    for axis, value in enumerate(state):
        points = all_points[starts[axis] : starts[axis + 1]]
        count = len(points) - int(periodic[axis])
        wrapped = (
            points[0] + (value - points[0]) % (points[-1] - points[0]) if periodic[axis] else value
        )
        below, share = _bracket(points, wrapped)
        above = below + 1 if below + 1 < count else 0
        for corner in range((1 << axis) - 1, -1, -1):
            base, weight = corners[corner] * count, weights[corner]
            corners[2 * corner], weights[2 * corner] = base + below, weight * (1 - share)
            corners[2 * corner + 1], weights[2 * corner + 1] = base + above, weight * share


@kernel
def spread(layout: Layout, states: Floats, corners: Ints, weights: Floats) -> None:
    for row in range(len(states)):
        _fill_cell(layout, states[row], corners[row], weights[row])


@kernel
def best_action(
    layout: Layout, state: Floats, merits: Floats, sign: float, corners: Ints, weights: Floats
) -> int:
    """The first action of greatest interpolated merit; -1 if `state` is not finite."""
    for coordinate in state:
        if not np.isfinite(coordinate):
            return -1
    _fill_cell(layout, state, corners, weights)
    best, greatest = 0, -np.inf
    for action in range(merits.shape[1]):
        total = 0.0
        for corner in range(len(corners)):
            merit = sign * merits[corners[corner], action]
            # Infinite values stay in order.
            total += weights[corner] * (min(merit, 1e300) if merit > -1e300 else -1e300)
        if total > greatest:
            best, greatest = action, total
    return best
