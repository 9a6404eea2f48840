"""How far a computed number can be from the true one. None of these constants may be tuned.

One rounding has a relative error of at most EPSILON, or underflows by less than SMALLEST, and n of
them compound to barely more than n x EPSILON (Higham, Accuracy and Stability of Numerical
Algorithms, chapters 2 and 3). No kernel uses fast-math. The error of an expectation is the
operator's `row_error`, which covers its row's measured sum and the rounding of storing it.
"""

from typing import Any

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, cached_slices
from mdpkit.operators.protocol import Affine, Operator
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.threads import equal_ranges, over, useful_threads

SMALLEST = 5e-324
UNDERFLOW = 2.0**-1022  # serves for SMALLEST in arrays, where subnormal numbers are slow


def up(bound: Any) -> Any:
    """More than the exact value of `bound`, if a dozen operations on positive numbers made it."""
    return bound * (1 + 16 * EPSILON)


def down(bound: Any) -> Any:
    """Less than the exact value, in the same way. Neither allows for underflow."""
    return bound * (1 - 16 * EPSILON)


def above(rounded: Any) -> Any:
    """At least the exact sum, of either sign, that was rounded once to give this."""
    # These factors are the doubles next to 1, so each moves a number by at least one place.
    return np.maximum(rounded * (1 + 2 * EPSILON), rounded * (1 - EPSILON))


def below(rounded: Any) -> Any:
    return -above(-rounded)


def row_underflow(width: int) -> float:
    """Of a row's width + 1 products, at half of SMALLEST each, with room for as many in a bound."""
    return 4 * width * SMALLEST


def backup_error(operator: Operator, size: Any, change: Any) -> Any:
    """Of each value and each change in a backup, given the largest |v| and |change|.

    A row that could be the best has |reward| <= 2 size + change. Five roundings of that reward
    (see `reward_error`), one of its Q value, one of the change, and two in skipping rows make 14.
    """
    underflow = row_underflow(operator.width) * (size + change != 0)
    return operator.row_error * size + 16 * EPSILON * (size + change) + underflow


def reward_error(operator: Operator, scale: float = np.inf) -> float:
    """The largest error of a reward, beyond five roundings, so that a huge penalty adds none.

    If |v| + |change| is at most `scale` in a backup, a row that surely pays less than -3 `scale` is
    best neither as computed nor in truth, and does not count.
    """
    errors, rewards = operator.equation.averaging.errors, operator.equation.rewards
    if errors is None:
        return operator.vectors.largest(0.0)
    ranges = equal_ranges(len(errors), useful_threads(len(errors), operator.threads))
    return operator.vectors.largest(max(over(ranges, _largest_excess, errors, rewards, -3 * scale)))


@kernel
def _largest_excess(first: int, last: int, errors: Floats, rewards: Floats, least: float) -> float:
    largest = 0.0
    for row in range(first, last):
        error, reward = errors[unsigned(row)], rewards[unsigned(row)]
        excess = 0.0 if reward + error < least else error - 5 * EPSILON * abs(reward)
        largest = max(largest, excess) if excess == excess else np.inf
    return largest


def advantages(
    operator: Affine, values: Floats, precise: bool = False, spare: int = 0, paid: bool = True
) -> tuple[Floats, Floats]:
    """Each row's advantage and a bound on its error, with room for `spare` more roundings of it.

    Unless they are `paid`, the rewards count as 0.
    """
    results, errors = operator.advantages(values, operator.rewards if paid else None, precise)
    relative = up(operator.precise_errors() if precise else operator.row_error)
    reward_errors = operator.equation.averaging.errors if paid else None
    for part in cached_slices(len(results)):
        errors[part] *= relative if isinstance(relative, float) else relative[part]
        errors[part] += (2 + spare) * EPSILON * np.abs(results[part])
        errors[part] += UNDERFLOW  # which is 2^52 SMALLESTs, enough for any row
        if reward_errors is not None:
            errors[part] += up(reward_errors[part])
    return results, errors


def best_ceiling(operator: Affine, ceilings: Floats) -> Floats:
    """Each state's greatest. `best` could pass over a NaN, which may stand for any number."""
    return operator.best(np.fmin(ceilings, np.inf))[0]


def advantage_bounds(
    operator: Affine, values: Floats, precise: bool = False, paid: bool = True
) -> tuple[Floats, Floats]:
    """The least and the most that each row's advantage can be, even after one more rounding."""
    results, errors = advantages(operator, values, precise, 2, paid)
    for part in cached_slices(len(results)):
        results[part], errors[part] = results[part] - errors[part], results[part] + errors[part]
    return results, errors
