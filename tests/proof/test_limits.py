import math
from types import SimpleNamespace

import numpy as np
import pytest
from quicktions import Fraction

from mdpkit.proof import limits
from mdpkit.proof.limits import Gain
from tests.proof.truth import TINY, at_most, exact, forged, refused, scattered

ONE, NONE = np.ones(1), np.empty(0)


def enclosing(values):
    """A certificate whose ends have no slack, which could hide a lost term."""
    return SimpleNamespace(lowest=np.array(values, float), highest=np.array(values, float))


@pytest.mark.parametrize("decades", [0, 3, 20])
def test_priced_rewards_are_never_too_low(rng, decades):
    for _ in range(30):
        rewards, gain, errors = (scattered(rng, 40, decades) for _ in range(3))
        gain[:10], errors = -rewards[:10], abs(errors) * rng.choice([0, 1e-16, 1], 40)
        price = abs(scattered(rng, 1, decades))
        for given, slack in (errors, exact(errors)), (None, 0):
            found = limits.priced(rewards, [Gain(gain, given)], price)
            truth = exact(rewards) + exact(price) * (exact(gain) + slack)
            assert at_most(truth, found)
            sizes = abs(rewards) + price * (abs(gain) + errors)
            assert at_most(exact(found) - truth, 1e-14 * sizes)


def test_each_rounding_of_a_priced_reward_is_covered(monkeypatch):
    """With the product exact, its own margin cannot make up for the sum before it."""
    monkeypatch.setattr(limits, "_products", lambda price, gain: price * gain)
    found = limits.priced(-ONE, [Gain(ONE, ONE * 2.0**-54)], ONE)
    assert found[0] >= 2.0**-54


def test_a_priced_gain_that_underflows():
    assert limits.priced(np.zeros(1), [Gain(ONE * TINY)], ONE / 4)[0] > 0


def test_a_row_with_no_priced_gain_keeps_its_reward():
    rewards, gains = np.array([0.0, 0.1]), [Gain(np.zeros(2), np.ones(2)), Gain(np.ones(2))]
    assert limits.priced(rewards, gains, np.array([3.0, 0.0])).tolist() == [0.0, 0.1]


@pytest.mark.parametrize("decades", [0, 20])
def test_sums_from_the_start_err_on_the_safe_side(rng, decades):
    for _ in range(300):
        start, values = abs(scattered(rng, 3, decades)), scattered(rng, 3, decades)
        prices, floors = abs(scattered(rng, 2, decades)), scattered(rng, 2, decades)
        total, size = exact(start) @ exact(values), start @ abs(values) + prices @ abs(floors)
        ceiling = limits.ceiling(enclosing(values), start, prices, floors)
        assert 0 <= Fraction(ceiling) - (total - exact(prices) @ exact(floors)) <= 1e-14 * size
        assert 0 <= total - Fraction(limits.least(enclosing(values), start)) <= 1e-14 * size


def test_the_rounding_of_a_sum_is_covered(monkeypatch):
    monkeypatch.setattr(limits, "_products", lambda weights, values: weights * values)
    assert limits.ceiling(enclosing([1, 2.0**-60]), np.ones(2), NONE, NONE) > 1


def test_the_errors_of_the_values_count():
    found = forged(None, [1.0], 0.25)
    assert limits.ceiling(found, ONE, NONE, NONE) >= 1.25
    assert limits.least(found, ONE) <= 0.75


@pytest.mark.parametrize(
    ("guess", "total", "error"), [(1.125, 1.125, 0.375), (0, 0.75, 0.5), (9, 1.25, 0.5)]
)
def test_a_total_keeps_within_what_is_proved(guess, total, error):
    assert limits.total(forged(None, [1], 0.25), ONE, guess) == pytest.approx((total, error))


def test_the_error_of_a_total_at_its_extremes(monkeypatch):
    assert limits.total(forged(None, [math.inf]), ONE, 0.0) == (math.inf, 0)
    assert limits.total(forged(None, [1], math.inf), ONE, 0.0) == (0, math.inf)
    monkeypatch.setattr(limits, "_sum", sum)
    monkeypatch.setattr(limits, "_products", np.multiply)
    ends = SimpleNamespace(lowest=-ONE * 2.0**-60, highest=ONE)
    assert limits.total(ends, ONE, 1.0)[1] > 1


def test_infinite_values_count_only_at_the_start():
    found = forged(None, [2, math.inf, -math.inf])
    assert limits.ceiling(found, np.array([1.0, 0, 0]), NONE, NONE) == pytest.approx(2)
    assert limits.ceiling(found, np.array([0.5, 0, 0.5]), NONE, NONE) == -math.inf
    assert math.isnan(limits.ceiling(found, np.array([0, 0.5, 0.5]), NONE, NONE))
    assert math.isnan(limits.least(forged(None, [1e308, 1e308]), np.ones(2)))


def test_negative_prices_and_starts():
    with refused("no price is negative"):
        limits.ceiling(forged(None, [1]), ONE, -ONE, ONE)
    with refused("the start is not negative"):
        limits.least(forged(None, [1]), -ONE)


@pytest.mark.parametrize(("most", "gap"), [(5.0, 2.5), (3.0, 0.5), (1.0, 2.5)])
def test_the_bound_covers_the_gap_at_the_start(most, gap):
    earned = forged(None, [2, 4, 9], np.array([0, 1, 0.125]))
    found = limits.prove(earned, [], NONE, most, np.array([0.5, 0.5, 0]))
    assert gap <= found.gap == pytest.approx(gap)
    assert found.certificate.error.tolist() == [found.gap, max(found.gap, 1), 0.125]
    assert found.certificate.values.tolist() == [2, 4, 9]


def test_the_rounding_of_the_gap_is_covered():
    assert limits.prove(forged(None, [-(2.0**-60)]), [], NONE, 1.0, ONE).gap > 1


@pytest.mark.parametrize(("needed", "kept"), [([0.7, 0], True), ([0.8, 0], False), ([0, 3], False)])
def test_a_policy_must_be_proved_to_keep_every_limit(needed, kept):
    totals = [forged(None, [1], 0.25), forged(None, [2])]
    found = limits.prove(forged(None, [1]), totals, np.array(needed), 1.0, ONE)
    assert (found.gap < 1e-12) if kept else (found.gap == found.certificate.error[0] == math.inf)


def test_a_ceiling_that_claims_nothing():
    assert limits.prove(forged(None, [1]), [], NONE, math.nan, ONE).gap == math.inf
