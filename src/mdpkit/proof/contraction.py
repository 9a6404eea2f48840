"""With a discount, one backup is a whole proof.

Theorem. Let low <= Tv - v <= high, and a = g / (1 - g). Then both v* and the value of the greedy
policy lie between Tv + a low and Tv + a high.
Hypotheses. g < 1, and T is monotone. Where episodes can end, low <= 0 <= high.
Proof. Applying T to Tv <= v + high, again and again, gives v* <= Tv + (g + g^2 + ...) high. The
greedy policy's operator agrees with T at v, and gives the lower end in the same way.
Source. MacQueen, A modified dynamic programming method for Markovian decision problems, 1966.
"""

from functools import partial
from typing import Any

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, Ints, by_model
from mdpkit.operators.protocol import Operator
from mdpkit.proof.backup import Backup
from mdpkit.proof.certificate import Bound, Certificate, Choices
from mdpkit.proof.rounding import above, advantage_bounds, backup_error, down, reward_error, up
from mdpkit.proof.seal import SEAL, require


def prove(operator: Operator, values: Floats, backup: object = None) -> Certificate:
    """A `backup` is reused only if the proof made it, for this very operator, and greedily."""
    require(operator.discount < 1, "the discount is below 1")
    if not (type(backup) is Backup and backup.operator is operator and not backup.margin):
        backup = Backup.of(operator, values)
    low, high, ahead = backup.low, backup.high, operator.discount / (1 - operator.discount)
    if not operator.stochastic:
        low, high = min(low, 0.0), max(high, 0.0)
    step_error = backup_error(operator, backup.size, backup.change)
    step_error += reward_error(operator, backup.size + backup.change)
    pad = step_error / (1 - operator.discount)
    values, error = backup.improved, up(ahead * backup.change + pad)
    loss = up(ahead * (high - low) + 2 * pad)
    if error > loss:  # the enclosure lies to one side of Tv, so take its middle
        values = backup.improved + ahead * (low / 2 + high / 2)
        error = _middle_error(loss, ahead, backup.size, backup.change)
    chooser = partial(_choices, operator, backup.improved, backup.policy, loss)
    return Certificate(SEAL, operator.equation, values, error, max(loss, error), chooser)


def prove_each(operator: Operator, values: Floats) -> Certificate:
    """For several models in one operator, each with a line of `values` and bounds of its own."""
    (count, n), rows, discount = values.shape, operator.equation.rows, operator.discount
    require(discount < 1, "the discount is below 1")
    require(operator.stochastic, "no episode ends")
    targets, firsts = rows.targets.reshape(count, -1), n * np.arange(count, dtype=np.int32)
    require(
        (rows.row_ptr[rows.state_ptr[firsts]] == targets.shape[1] * np.arange(count)).all(),
        "the models are of one size",
    )
    places = targets - firsts[:, None]
    require(places.min() >= 0 and places.max() < n, "no row leaves its model")
    backup = Backup.of(operator, values.ravel(), last=True)
    changes, ahead = by_model(backup.improved - values.ravel(), count), discount / (1 - discount)
    low, high, size = changes.min(0), changes.max(0), abs(by_model(values, count)).max(0)
    change = abs(changes).max(0)
    pad = (backup_error(operator, size, change) + reward_error(operator)) / (1 - discount)
    loss = up(ahead * (high - low) + 2 * pad)
    error = _middle_error(loss, ahead, size, change)
    middle = backup.improved + (ahead * (low / 2 + high / 2)).repeat(n)
    choices = Choices.of(operator.pairs, backup.policy)
    bounds = error.repeat(n), (2 * error).repeat(n)
    return Certificate(SEAL, operator.equation, middle, *bounds, lambda _: choices)


def _middle_error(loss: Any, ahead: float, size: Any, change: Any) -> Any:
    """The shift is rounded five times, and Tv once. Both terms have room for this sum."""
    return loss / 2 + 2 * EPSILON * (size + (1 + 3 * ahead) * change)


def _choices(
    operator: Operator, values: Floats, policy: Ints, loss: float, spare: Bound | None
) -> Choices:
    """A policy loses at most d / (1 - g) if, under some values, no row's advantage is more than d
    above the least of its own. Where episodes can end, the end counts as a row with advantage 0.
    """
    if spare is None or (affine := operator.affine()) is None:
        return Choices.of(operator.pairs, policy)
    least, most = advantage_bounds(affine, values)
    vectors, taken = operator.vectors, policy[policy >= 0]
    high, worst = vectors.largest(most), -vectors.largest(-least[taken])
    if not operator.stochastic:
        high = max(high, 0.0)
    threshold = above(high - down((loss - vectors.largest(-spare)) * (1 - operator.discount)))
    free = worst >= threshold and (operator.stochastic or threshold <= 0)
    return Choices.of(operator.pairs, policy, least >= threshold if free else None)
