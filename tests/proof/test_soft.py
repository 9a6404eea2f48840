import mpmath
import numpy as np
import pytest

from mdpkit.model.arrays import EPSILON, pointers
from mdpkit.model.pairs import Pairs
from mdpkit.proof import soft
from mdpkit.proof.rounding import UNDERFLOW
from tests.proof.truth import scattered

mpf = np.vectorize(mpmath.mpf, [object])


@pytest.fixture(autouse=True)
def _precise():
    with mpmath.workprec(1200):
        yield


def cases(rng, count=120):
    """One state's rows, after a state that has none. Any term of a bound may be the largest."""
    for _ in range(count):
        m, unit = rng.choice([1, 2, 5, 30]), rng.choice([1, 1, 1, 1e-310])
        level, spread, error, temperature = abs(scattered(rng, 4, 9)) * [1, 1, 1e-14, 1] * unit
        errors = error * rng.random(m) * rng.integers(2)
        q = rng.choice([-1, 1]) * level + spread * rng.normal(size=m)
        if rng.random() < 0.3:  # a nearly sure choice, whose value is all entropy
            q = np.append(0.0, -temperature * rng.uniform(1, 60, m - 1))
        yield Pairs(pointers(np.array([0, m]))), q, errors, max(temperature, 1e-320)


def earned(weights, q, temperature):
    shares = mpf(weights) / mpmath.fsum(weights)
    return sum(p * (x - temperature * mpmath.log(p)) for p, x in zip(shares, q, strict=True) if p)


def test_numpy_is_as_accurate_as_assumed(rng):
    for function, true, inputs in [
        (np.exp, mpmath.exp, -(10 ** rng.uniform(-9, 2.8, 500))),
        (np.log, mpmath.log, np.append(1 + 10 ** rng.uniform(-15, 6, 500), rng.random(200))),
        (np.log1p, mpmath.log1p, np.append(10 ** rng.uniform(-30, 6, 500), -0.4 * rng.random(200))),
    ]:
        for x, y in zip(inputs, function(inputs), strict=True):
            assert abs(y / true(x) - 1) <= 8 * EPSILON


def test_the_soft_maximum_and_what_its_mixture_earns_are_enclosed(rng):
    for pairs, q, errors, temperature in cases(rng):
        found = soft.best(pairs, q, errors, temperature)
        assert found.values[0] == 0
        assert found.rule.sum() == pytest.approx(1)
        for true in mpf(q) - errors, mpf(q) + errors:
            top = max(true)
            best = top + temperature * mpmath.log(
                sum(mpmath.exp((x - top) / temperature) for x in true)
            )
            for value in best, earned(found.rule, true, temperature):
                assert abs(value - found.values[1]) <= found.errors[1]
        # No input makes all roundings go one way, so the bound is also held to their count.
        m, scale = len(q), mpmath.mpf(temperature)
        log = mpmath.log(sum(mpmath.exp((x - max(q)) / scale) for x in mpf(q)))
        count = min(12 * m + 8, (m + 120) * log + 1e-4 * m) * scale + abs(found.values[1])
        worst = errors[q + errors >= q.max() - 50 * temperature].max()
        mean = 1.02 * found.rule @ errors
        least = min(worst, mean if worst < 0.01 * scale else worst) + EPSILON * count + UNDERFLOW
        assert least <= found.errors[1] <= 1.001 * least


@pytest.mark.parametrize("warm", [False, True])
def test_a_given_mixture_is_enclosed(warm, rng):
    for pairs, q, errors, temperature in cases(rng):
        weights, temperature = rng.random(len(q)) ** 20 + 1e-30, temperature * warm
        weights[1:2], q[1:2] = 0.0, -np.inf
        found, used = soft.given(pairs, q, errors, temperature, weights), weights > 0
        assert found.values[0] == 0
        for true in mpf(q) - errors, mpf(q) + errors:
            assert abs(earned(weights, true, temperature) - found.values[1]) <= found.errors[1]
        rounding = mpmath.mpf(2 * int(used.sum()) + 10) * EPSILON
        shares = mpf(weights[used] / np.cumsum(weights)[-1])
        exact = mpf(weights[used]) / mpmath.fsum(weights)
        sizes = abs(mpf(q[used])) + [-3 * mpmath.mpf(temperature) * mpmath.log(p) for p in exact]
        least = (shares * (mpf(errors[used]) * (1 + rounding) + sizes * rounding) + UNDERFLOW).sum()
        assert least <= found.errors[1] <= 1.001 * least


def test_only_rows_within_reach_of_the_best_pass_on_their_errors():
    def choice(q, errors, temperature=0.0):
        found = soft.best(
            Pairs(np.array([0, 0, len(q)])), np.array(q), np.array(errors), temperature
        )
        return found.values.tolist(), found.errors[1], found.rule.tolist()

    assert choice([1.0, 3.0, 3.0, -1e9], [1, 0.5, 0.25, 1e3]) == ([0, 3], 0.5, [-1, 1])
    assert choice([1.0, 3.0], [2.5, 0.5])[1] == 2.5
    assert choice([-np.inf], [0.0]) == ([0, 0], 0, [-1, -1])
    assert choice([np.nan, 1.0], [np.nan, 0.0])[1] == np.inf
    assert choice([0.0, -45.0], [0.0, 1.0], 1.0)[1] >= 1
    assert choice([0.0, -55.0], [0.0, 1.0], 1.0)[1] < 1e-14
