"""A row's advantage, when nature picks its probabilities.

Theorem. Among the distributions q with low <= q <= high, the least mean of z is the greatest, over
numbers c, of c + sum of low (z - c) where z > c, + sum of high (z - c) where z < c. Filling from
the least z up attains it, with c the z at which the mass runs out. So moving the ends and the total
mass by d in all moves the mean by at most 2 d max |z|. Within an L1 distance, the least mean is
that for 0 <= q <= p, with half the distance added to the upper end of the least z.
Hypotheses. The set is not empty. Each transition's reward is within one rounding of the stored one,
beyond its row's `averaging.errors` and relative `errors`. The true ends are within one rounding of
the stored ones, beyond the errors of the probabilities that they came from.
Proof. The two forms are dual linear programs. The mean is monotone in z, and commutes with adding a
constant, which is all that `monotone` asks.
Theorem (rare events). Moving each z by e moves the mean by at most the sum of high x e. If the mass
runs out further than d from both ends of an entry, it still does there once the ends have moved by
d in all. So that entry makes up for their moves, and the others move only with their own ends. In
any case, no probability moves by more than the width of its interval and the moves of its ends.
Source. Givan, Leach and Dean, Bounded-parameter Markov decision processes, 2000; Iyengar, Robust
dynamic programming, 2005; for L1, Strehl and Littman, 2008.
"""

from weakref import WeakKeyDictionary

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, owners
from mdpkit.operators.nature import Nature, Reply
from mdpkit.proof.certificate import Bound
from mdpkit.proof.rounding import UNDERFLOW, up
from mdpkit.proof.seal import require

_RARE = 1e-5  # a likelier entry may be charged in full, which is quicker
_rare: WeakKeyDictionary[Nature, bool] = WeakKeyDictionary()


def advantages(nature: Nature, values: Floats) -> tuple[Floats, Floats, Reply]:
    """Each row's advantage under nature's reply, and a bound on its error.

    With k entries, the ends, their differences and what is left of the mass round 4 k + 2 times,
    and count twice. The mean rounds k + 1 times, each gain 4 times, and the sums here twice.
    """
    equation, rows, reply = nature.equation, nature.equation.rows, nature.reply(values)
    stored = 0.0 if rows.errors is None else rows.errors
    relative = (9 * rows.width + 11) * EPSILON + 2 * rows.mass_error + 4 * stored
    # A row without entries stops, and so loses all of its state's value.
    decay = np.maximum(rows.ending, 1 - equation.discount) * values[rows.row_states]
    sizes = reply.sizes
    if _has_rare_events(nature):
        sizes = np.minimum(sizes, _weighted_sizes(nature, values, reply, relative))
    errors = relative * sizes + 4 * EPSILON * (abs(equation.rewards) + abs(decay)) + UNDERFLOW
    if equation.averaging.errors is not None:
        errors += equation.averaging.errors
    found = equation.rewards + (reply.gains - decay)
    return found, up(np.where(np.isfinite(found), errors, np.inf)), reply  # overflow is not exact


def _has_rare_events(nature: Nature) -> bool:
    """The ends are read, and checked, only once."""
    if nature not in _rare:
        low, high, extra = nature.ends
        ordered = (low >= 0) & (np.minimum(low, 1.0) <= high)  # `mass_error` covers any excess
        require(ordered.all(), "no interval is empty")
        _rare[nature] = not extra and bool((high < _RARE).any())
    return _rare[nature]


def _weighted_sizes(nature: Nature, values: Floats, reply: Reply, relative: Bound) -> Floats:
    """By the second theorem. Every rounding of an end is relative to its entry's `high`."""
    rows, (low, high, _), chances = nature.equation.rows, nature.ends, reply.chances
    of, n = owners(rows.row_ptr), rows.n_rows
    sizes = abs(values[rows.targets] - values[rows.row_states[of]])
    sizes += 0.0 if nature.paid is None else abs(nature.paid)
    inside = np.minimum(chances - low, high - chances) > np.broadcast_to(relative, n)[of]
    making_up: Floats = np.bincount(of, abs(high - low) * sizes, n) / relative
    making_up[of[inside]] = sizes[inside]
    return np.bincount(of, high * sizes, n) + making_up
