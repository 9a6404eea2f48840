"""A state's choice among its rows: the best, a soft maximum, or a given mixture.

Theorem. At temperature T, the most that a mixture earns, as its mean q + T x its entropy, is
T log sum exp(q / T). The one in proportion to exp(q / T) attains it, and any other falls short by T
times its divergence from that. Like the maximum, which is the case T = 0, it is monotone in q and
commutes with adding a constant. A row that is over 50 T below the best adds less than T x 2e-22.
Errors e in q move it by at most max e, and by at most exp(max e / T) x their mean in that mixture.
Hypotheses. NumPy's `exp`, `log` and `log1p` are within 4 units in the last place, or 8 roundings. A
mixture stands for its weights over their sum. A forbidden row has q = -inf, and no error.
Source. Gibbs' inequality. As a model of choice: Rust, Optimal replacement of GMC bus engines, 1987.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, Ints
from mdpkit.model.pairs import Pairs
from mdpkit.model.policy import Rule
from mdpkit.proof.rounding import UNDERFLOW, up
from mdpkit.runtime.compiler import kernel, unsigned

_OUT_OF_REACH = 50
_REST = 1e-4  # roundings of T for each row: one out of reach, and the weights' own divergence


class Choice(NamedTuple):
    """The exact choice, and what `rule` earns, are within `errors` of `values`; 0 without rows."""

    values: Floats
    errors: Floats
    rule: Rule


def best(pairs: Pairs, q: Floats, errors: Floats, temperature: float) -> Choice:
    """With m rows, the sum is off by 2 m + 8 roundings. Its logarithm, which is below m, adds 8 m,
    and scaling it m more. The leader's own weight is exact, and another within reach rounds 108
    times, so m + 120 roundings of the logarithm do too, which is far less for a nearly sure choice.
    """
    n, states = pairs.n_states, pairs.row_states
    top, error, rows = np.empty(n), np.empty(n), np.empty(n, np.int64)
    _leaders(pairs.state_ptr, q, errors, _OUT_OF_REACH * temperature, top, error, rows)
    if not temperature:
        return Choice(top, error, rows)
    weights = np.exp((q - top[states]) / temperature)
    leaders, counts = rows[rows >= 0], np.diff(pairs.state_ptr)
    weights[leaders] = 0.0
    others = np.bincount(states, weights, n)
    weights[leaders], logs = 1.0, np.log1p(others)
    values = top + temperature * logs
    roundings = np.minimum(12 * counts + 8, (counts + 120) * logs + counts * _REST)
    weights /= (1 + others)[states]
    mean = np.bincount(states, weights * errors, n)
    error = np.where(error < 0.01 * temperature, np.fmin(error, 1.02 * mean), error)
    error += EPSILON * (roundings * temperature + abs(values)) + UNDERFLOW
    return Choice(values, up(error), weights)


def given(pairs: Pairs, q: Floats, errors: Floats, temperature: float, weights: Floats) -> Choice:
    """With m rows, normalising rounds each weight m times, and the mean rounds m times. A term
    rounds 10 times. Its logarithm has the weight's error too, which is at most 4 m roundings of
    itself, since that of a weight near 1 is found from the others.
    """
    n, used = pairs.n_states, np.flatnonzero(weights)
    states = pairs.row_states[used]
    shares = weights[used] / np.bincount(states, weights[used])[states]
    major = shares > 0.6
    logs = np.log(shares)
    logs[major] = np.log1p(-np.bincount(states, shares * ~major)[states[major]])
    surprise = -temperature * logs
    values: Any = np.bincount(states, shares * (q[used] + surprise), n)
    rounding = (2 * np.bincount(states)[states] + 10) * EPSILON
    each = (1 + rounding) * errors[used] + rounding * (abs(q[used]) + 3 * surprise)
    return Choice(values, up(np.bincount(states, shares * each + UNDERFLOW, n)), weights)


@kernel
def _leaders(
    state_ptr: Ints, q: Floats, errors: Floats, reach: float, top: Floats, error: Floats, rows: Ints
) -> None:
    """Each state's first best row, and the greatest error of those that may be within `reach`."""
    for state in range(len(top)):
        start, end = state_ptr[unsigned(state)], state_ptr[unsigned(state + 1)]
        lead, choice, worst = -np.inf, -1, 0.0
        for row in range(start, end):
            if q[unsigned(row)] > lead:
                lead, choice = q[unsigned(row)], row
        for row in range(start, end):
            each = errors[unsigned(row)]
            if not q[unsigned(row)] + each < lead - reach:
                worst = max(worst, each) if each == each else np.inf
        top[state], error[state], rows[state] = lead if choice >= 0 else 0.0, worst, choice
