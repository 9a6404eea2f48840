import itertools
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from mdpkit.model.means import Averaging
from mdpkit.proof import contraction, rounding
from mdpkit.proof.backup import Backup
from mdpkit.runtime import tuning
from tests.proof.doubles import Flawless
from tests.proof.truth import (
    ROUNDING,
    STOP,
    TINY,
    Model,
    assert_certifies,
    at_most,
    exact,
    operator,
    random_operator,
    scattered,
)


def test_up_and_down_cover_a_dozen_roundings(rng):
    bounds = abs(scattered(rng, 100))
    assert at_most(exact(bounds) / (1 - ROUNDING) ** 12, rounding.up(bounds))
    assert at_most(rounding.down(bounds), exact(bounds) / (1 + ROUNDING) ** 12)
    assert np.allclose([rounding.up(bounds), rounding.down(bounds)], bounds, 1e-14, 0)


def test_above_and_below_enclose_a_sum(rng):
    a, b = scattered(rng, 200), scattered(rng, 200)
    low, high = rounding.below(a + b), rounding.above(a + b)
    assert at_most(low, exact(a) + exact(b))
    assert at_most(exact(a) + exact(b), high)
    assert np.allclose([low, high], a + b, 1e-15, 0)


SPREAD = dict.fromkeys(range(16), 1 / 16)
BACKUPS = {
    "stored rows": (operator([[(0, {0: 0.5, 1: 0.5})]] * 2, row_errors=0.01), [1, -1]),
    "huge values": (operator([[(0.1, {0: 1})]], kind=Flawless), [1e17]),
    "huge rewards": (operator([[(0.1, {0: 1})]], kind=Flawless), [1e-30]),
    "underflow": (operator([[(7 * TINY, SPREAD)]] * 16), [7 * TINY] * 16),
    "rounded rewards": (operator([[(-2, {1: 1})], [(0, {1: 1})]], 1, [1e-15, 0]), [-1, 1]),
    "vague rewards": (operator([[(0.1, STOP)]], reward_errors=0.01), [0]),
}


@pytest.mark.parametrize("name", BACKUPS)
def test_a_backup_is_within_its_errors(name, rng):
    bellman, values = BACKUPS[name]
    backup = Backup.of(bellman, np.array(values, float))
    error = rounding.backup_error(bellman, backup.size, backup.change)
    error += rounding.reward_error(bellman)
    for _ in range(6):
        truth = Model(bellman.equation, rng).backup(values)
        assert at_most(abs(truth - exact(backup.improved)), error)
        assert abs(max(truth - exact(values)) - Fraction(backup.high)) <= error


def test_a_backup_of_zeros_leaves_room_for_its_bound_to_underflow():
    bellman = operator([[(TINY, {0: 1})]], 0.3)
    assert_certifies(contraction.prove(bellman, None), Model(bellman.equation))


def test_nothing_is_known_exactly():
    bellman = operator([[(0, {0: 1})]])
    assert rounding.backup_error(bellman, 0.0, 0.0) == rounding.reward_error(bellman) == 0


def test_a_reward_error_that_is_no_number_spoils_the_bound():
    assert rounding.reward_error(operator([[(1, STOP)]], reward_errors=np.nan)) == np.inf


@pytest.mark.parametrize(("reward", "error", "counts"), [(-50, 1, False), (-50, 49, True)])
def test_only_a_row_that_could_be_best_has_its_error_counted(reward, error, counts):
    bellman = operator([[(reward, STOP)]], reward_errors=error)
    assert rounding.reward_error(bellman, 1.0) == pytest.approx(error * counts)


def test_a_huge_penalty_adds_no_error():
    assert rounding.reward_error(operator([[(-1e20, STOP)]], reward_errors=5e4)) == 0


@pytest.mark.parametrize(
    ("precise", "paid", "spare", "vague"),
    [*itertools.product([False, True], [False, True], [0, 2], [False, True])],
)
def test_advantages_cover_all_that_the_operator_may_do(precise, paid, spare, vague, rng):
    results, sizes, storing = (scattered(rng, 60, 30) for _ in range(3))
    results[0] = sizes[0] = storing[0] = 0

    def advantages(values, rewards, asked):
        assert (rewards, asked) == ("rewards" if paid else None, precise)
        return results.copy(), abs(sizes)

    reporter = SimpleNamespace(
        advantages=advantages,
        rewards="rewards",
        row_error=0.3,
        precise_errors=lambda: 0.007,
        equation=SimpleNamespace(averaging=Averaging(abs(storing) if vague else None)),
    )
    allowed = Fraction(0.007 if precise else 0.3) * exact(abs(sizes)) + 10**9 * Fraction(TINY)
    allowed += ROUNDING * exact(abs(results)) + exact(abs(storing)) * (paid and vague)
    errors = rounding.advantages(reporter, None, precise, spare, paid)[1]
    assert at_most(allowed + spare * ROUNDING * exact(abs(results)), errors)
    assert at_most(errors, 5 * allowed + Fraction(1e-300))
    least, most = map(exact, rounding.advantage_bounds(reporter, None, precise, paid))
    assert at_most(least + ROUNDING * abs(least), exact(results) - allowed)
    assert at_most(exact(results) + allowed, most - ROUNDING * abs(most))


def test_each_row_of_a_long_model_gets_its_own_error(monkeypatch):
    monkeypatch.setattr(tuning, "SLICE", 2)
    errors = np.array([0.1, 0.2, 0.3, 0.4])
    reporter = SimpleNamespace(
        advantages=lambda *_: (np.zeros(4), np.ones(4)), precise_errors=lambda: errors
    )
    found = rounding.advantages(reporter, None, precise=True, paid=False)[1]
    assert found == pytest.approx(errors, rel=1e-14)


@pytest.mark.parametrize("precise", [False, True])
def test_advantage_bounds_enclose_the_truth_where_it_cancels(precise, rng):
    for discount, level in itertools.product([0.3, 0.999999, 1.0], [0, 1e12] * 2):
        bellman, values = random_operator(rng, discount), level + scattered(rng, 4, 9)
        bellman = bellman.with_rewards(-bellman.advantages(values, None, precise=True)[0])
        least, most = rounding.advantage_bounds(bellman, values, precise)
        truth = Model(bellman.equation, rng).advantages(values)
        assert at_most(least, truth)
        assert at_most(truth, most)


def test_a_ceiling_that_is_not_a_number_is_not_passed_over():
    bellman = operator([[(0, STOP)] * 2] * 2)
    assert rounding.best_ceiling(bellman, np.array([1, np.nan, 1, 2])).tolist() == [np.inf, 2]


def test_a_rows_underflow_leaves_as_much_room_again():
    bellman = operator([[(0, {0: 0.5, 1: 0.5})]] * 2, 0.7)
    for units in range(1, 30):
        values = np.full(2, units * TINY)
        lost = abs(Model(bellman.equation).q(values) - exact(Backup.of(bellman, values).improved))
        assert at_most(2 * lost, rounding.row_underflow(2))
