"""The best policy that keeps limits on other totals, from one solve without them.

Each limit asks that the expected total of a *gain*, from the start, be at least a *floor*. A cost
that must stay low is a gain with the other sign.
Theorem. Give each gain a price, and let v be the optimum when each row pays its reward and its
priced gains. No policy that keeps the limits earns more than start . v - prices . floors. If that
is negative when the rewards are left out, no policy keeps the limits at all.
Hypotheses. No price or chance of starting is negative. The caller's certificates are all for one
kind of question, and that of v is for rewards no lower than `priced` gives.
Proof. Such a policy has prices . (totals - floors) >= 0. Add that to what it earns: the sum is its
priced value less prices . floors, and no policy's priced value exceeds v.
Source. Weak duality of the Lagrangian; Altman, Constrained Markov decision processes, 1999.

Theorem. If no row's gain is positive and the floor is 0, a policy that keeps the limit never takes
a row whose gain is negative. So such rows may be forbidden.
Hypotheses. Every step counts: the discount is above 0, and the question is no long-run average.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.rounding import UNDERFLOW, above
from mdpkit.proof.seal import SEAL, require


class Gain(NamedTuple):
    by_row: Floats
    errors: Floats | None = None  # of averaging; a mean that was stored as 0 is 0


class Proof(NamedTuple):
    certificate: Certificate  # of the policy's values; at the start, its error covers `gap` too
    gap: float  # the most that any policy which keeps the limits earns beyond this one


def priced(rewards: Floats, gains: Sequence[Gain], prices: Floats) -> Floats:
    """At least rewards + prices . gains. A row that has no priced gain keeps its reward exactly."""
    for (gain, errors), price in zip(gains, prices, strict=True):
        if price:
            most = gain if errors is None else above(gain + errors)
            rewards = np.where(gain == 0, rewards, above(rewards + _products(price, most)))
    return rewards


def ceiling(optimum: Certificate, start: Floats, prices: Floats, floors: Floats) -> float:
    """The most that a policy can earn within the limits, given the `optimum` at these prices."""
    require((prices >= 0).all(), "no price is negative")
    return _sum(np.append(_from(start, optimum.highest), _products(prices, -floors)))


def least(found: Certificate, start: Floats) -> float:
    """Of a total from the start."""
    return -_sum(_from(start, -found.lowest))


def total(found: Certificate, start: Floats, guess: float) -> tuple[float, float]:
    """From the start, as near to `guess` as is possible; and its error."""
    low, high = least(found, start), _most(found, start)
    value = float(np.fmin(np.fmax(guess, low), high))
    return value, 0.0 if low == high else float(above(np.maximum(high - value, value - low)))


def prove(
    earned: Certificate, totals: Sequence[Certificate], needed: Floats, most: float, start: Floats
) -> Proof:
    """For a policy with these values and `totals`, which must be at least `needed`.

    `most` is a `ceiling`. A policy that beats it has overstepped a limit, if only within `needed`,
    so that counts as a gap too.
    """
    ends = np.array([least(earned, start), _most(earned, start)])
    gap = float(above(abs(most - ends)).max())
    kept = all(least(each, start) >= floor for each, floor in zip(totals, needed, strict=True))
    gap = gap if kept and gap < math.inf else math.inf
    error = np.maximum(earned.error, np.where(start > 0, gap, 0.0))
    return Proof(Certificate(SEAL, None, earned.values, error, error), gap)


def _most(found: Certificate, start: Floats) -> float:
    return _sum(_from(start, found.highest))


def _from(start: Floats, values: Floats) -> Floats:
    require((start >= 0).all(), "the start is not negative")
    return _products(start[start > 0], values[start > 0])


def _products(weights: Floats | float, values: Floats) -> Floats:
    """Each at least the exact one."""
    return above(weights * values) + UNDERFLOW  # type: ignore[no-any-return]


def _sum(terms: Floats) -> float:
    """At least the exact one; NaN, which claims nothing, where it overflows or has no value."""
    try:
        return float(above(math.fsum(terms.tolist())))
    except (OverflowError, ValueError):
        return math.nan
