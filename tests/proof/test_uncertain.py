from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest

from mdpkit.model.arrays import EPSILON
from mdpkit.model.uncertainty import Ends
from mdpkit.operators.nature import Nature
from mdpkit.proof import uncertain
from mdpkit.proof.rounding import UNDERFLOW
from tests.proof.truth import STOP, equation, exact, refused, scattered

RARE, REST, ULP = 2.0**-30, 0.75 - 2.0**-30, 2.0**-52


def extreme(low, high, extra, gains, helps):
    """By the dual program, in fractions; for an L1 distance, with each entry as the favourite."""
    if helps:
        return -extreme(low, high, extra, -gains, False)
    tops = [high + extra * (np.arange(len(low)) == i) for i in range(len(low) if extra else 1)]
    return min(max(c + np.where(gains > c, low, top) @ (gains - c) for c in gains) for top in tops)


@pytest.mark.parametrize("helps", [False, True])
def test_the_exact_reply_is_within_the_bound(helps, rng):
    for _ in range(200):
        k, unit = (
            rng.choice([1, 2, 3, 6, 45], p=[0.2, 0.3, 0.25, 0.2, 0.05]),
            rng.choice([1, 1, 1e-310]),
        )
        chances, width = rng.dirichlet(np.ones(k)), rng.random() ** 4
        level, spread, reward, each, unsure = scattered(rng, 5, 9) * unit
        stored, missed = rng.choice([0, 1e-12], 2)
        unsure, discount = abs(unsure) * rng.choice([0, 1e-13]), rng.choice([1, rng.random()])
        chances *= 1 - missed
        rows = [[(reward, dict(enumerate(chances.tolist(), 1)))], *[[]] * k]
        found = equation(rows, discount, [unsure], [stored])
        ball = k < 9 and rng.random() < 0.3
        ends = Ends((chances - width).clip(0), (chances + width).clip(0, 1))
        ends = Ends(0 * chances, chances, width) if ball else ends
        values, paid = level + spread * rng.normal(size=k + 1), each * rng.normal(size=k)
        nature = Nature(found, ends, paid, helps)
        (advantage,), (error,), reply = uncertain.advantages(nature, values)

        true = exact(chances) * (1 + exact(stored * rng.choice([-1, 1], k)))
        true, w = true / true.sum(), Fraction(width)
        box = (0 * true, true, w) if ball else (np.maximum(true - w, 0), np.minimum(true + w, 1), 0)
        gains = exact(paid) + Fraction(discount) * exact(values[1:])
        truth = Fraction(reward) + extreme(*box, gains, helps) - Fraction(values[0])
        assert abs(truth - Fraction(advantage)) + Fraction(unsure) <= error
        # No input makes all roundings go one way, so the bound is also held to their count.
        size = (abs(paid) + abs(values[1:] - values[0])).max()
        decay = (1 - discount) * values[0]
        e, mass, stored, size = exact([EPSILON, found.rows.mass_error, stored, size])
        own, decay, unsure, tiny = exact([abs(reward), abs(decay), unsure, UNDERFLOW])
        least = ((9 * k + 11) * e + 2 * mass + 4 * stored) * size + 4 * e * (own + decay)
        assert least + unsure + tiny <= error or ends.high.min() < 1e-5
        assert error <= 1.001 * float(least + unsure + tiny)
        assert reply.chances.sum() == pytest.approx(1)


def test_a_row_that_stops_loses_its_states_value():
    nature = Nature(equation([[(2, STOP)]]), Ends(np.empty(0), np.empty(0)), None, False)
    assert uncertain.advantages(nature, np.array([7.0]))[0].tolist() == [-5]


def test_the_last_order_does_not_bind_the_next():
    thirds = np.full(3, 1 / 3)
    found = equation([[(0, dict.fromkeys((1, 2, 3), 1 / 3))], [], [], []])
    nature = Nature(found, Ends(0 * thirds, 1.5 * thirds), None, False)
    for values in permutations([1.0, 2.0, 4.0]):
        assert uncertain.advantages(nature, np.array([0, *values]))[0] == pytest.approx([1.5])
    assert uncertain.advantages(nature, np.array([0, 1, np.nan, 2]))[1].tolist() == [np.inf]


@pytest.mark.parametrize("helps", [False, True])
@pytest.mark.parametrize("paid", [None, np.array([-3e9, 0.25, -2])])
@pytest.mark.parametrize(
    ("low", "high", "making_up"),
    [
        ([1e-9, 0.25, 0.5], [2e-9, 0.875, 0.5], [0, 1, 0]),
        ([RARE, 0.25, REST], [RARE, 0.25, REST], [0, 0, 0]),
        ([RARE, 0.25, REST - ULP], [RARE, 0.25 + 2 * ULP, REST], None),
        ([RARE, 0.25, REST - ULP], [RARE, 0.5, REST - ULP], None),
        ([RARE, 0, REST], [RARE, 0.25 + ULP, REST], None),
    ],
)
def test_a_rare_event_is_charged_by_its_chance(low, high, making_up, paid, helps):
    low, high, values = np.array(low), np.array(high), np.array([1, -1e9, 0.5, 3])
    found = equation([[(0, {1: RARE, 2: 0.25, 3: REST}), (0, STOP)], [], [], []], 1, None, [0, 0.5])
    (advantage, _), (error, _), _ = uncertain.advantages(
        Nature(found, Ends(low, high), paid, helps), values
    )
    paid = np.zeros(3) if paid is None else paid
    truth = extreme(exact(low), exact(high), 0, exact(paid) + exact(values[1:]) - 1, helps)
    assert abs(truth - Fraction(advantage)) <= error
    sizes, relative = abs(paid) + abs(values[1:] - 1), 38 * EPSILON + 2 * found.rows.mass_error
    making_up = (high - low) / relative if making_up is None else making_up
    counted = relative * min((high + making_up) @ sizes, sizes.max())
    assert error == pytest.approx(counted, rel=1e-9, abs=0)


def test_an_l1_ball_may_move_any_mass_to_a_rare_event():
    found = equation([[(0, {1: 1e-9, 2: 1 - 1e-9})], [], []])
    nature = Nature(found, Ends(np.zeros(2), found.rows.probabilities, 0.1), None, False)
    assert uncertain.advantages(nature, np.array([0, -1e9, 0]))[1] > EPSILON * 1e9


@pytest.mark.parametrize("low", [[-0.1, 0.5], [0.7, 0.3]])
def test_ends_that_make_no_interval_are_refused(low):
    found = equation([[(0, {0: 0.5, 1: 0.5})], []])
    with refused("no interval is empty"):
        uncertain.advantages(
            Nature(found, Ends(np.array(low), np.full(2, 0.6)), None, False), np.zeros(2)
        )


@np.errstate(all="ignore")
def test_an_advantage_that_overflows_claims_nothing():
    nature = Nature(equation([[(-0.5e308, {1: 1})], []]), Ends(np.ones(1), np.ones(1)), None, False)
    assert uncertain.advantages(nature, np.array([0.9e308, -0.5e308]))[1].tolist() == [np.inf]


def test_a_chance_that_was_rounded_above_1_lowers_no_bound():
    found, high = equation([[(0, {1: 1e-20, 2: 1})], [], []]), np.array([1e-20, 1])
    exactly, over = (
        uncertain.advantages(Nature(found, Ends(low, high), None, False), np.array([0, 9, 1.0]))[1]
        for low in (high, np.array([1e-20, 1 + ULP]))
    )
    assert over > exactly
