import numpy as np
import pytest

from mdpkit.proof.action_values import action_values, paid_on_arrival, relative_values
from tests.proof.doubles import Flawless, WorstCase, counted
from tests.proof.truth import (
    END,
    STOP,
    TINY,
    Model,
    assert_holds,
    at_most,
    exact,
    forged,
    operator,
    random_operator,
    scattered,
)

INF = np.inf


def assert_covers(bellman, given, model, paid=True):
    found = action_values(bellman, given, paid)
    ends = (exact(given.values) + side * exact(given.error) for side in (-1, 1))
    assert_holds(found, *(model.q(end) - model.rewards * (not paid) for end in ends))
    return found


def test_any_values_within_their_error(rng):
    for _ in range(20):
        bellman = random_operator(rng, rng.choice([0, 0.3, 1]))
        given = forged(None, scattered(rng, 4, 9), abs(scattered(rng, 4, 9)) * rng.integers(2))
        assert_covers(bellman, given, Model(bellman.equation, rng), bool(rng.integers(2)))


def test_an_operator_with_no_slack(rng):
    n = 200
    states = [[(reward, {state: 1})] for state, reward in enumerate(scattered(rng, n))]
    bellman = operator(states, 0.3, abs(scattered(rng, n, 30)), kind=Flawless)
    given = forged(None, scattered(rng, n), abs(scattered(rng, n, 30)))
    for side in -1, 1:
        found = assert_covers(bellman, given, Model(bellman.equation, side=side))
    rounding = 1e-15 * (abs(given.values) + abs(bellman.rewards))
    assert at_most(
        found.error, 0.31 * given.error + 1.01 * bellman.equation.averaging[0] + rounding
    )


def test_a_rare_move_to_a_vague_value(rng):
    bellman = operator([[(0, {0: 0.01, END: 0.99})]], row_errors=0.01)
    for _ in range(10):
        assert_covers(bellman, forged(None, [0], 1.0), Model(bellman.equation, rng))


@pytest.mark.parametrize(("value", "error"), [(7 * TINY, 0.0), (0, 7 * TINY)])
def test_products_that_underflow(value, error):
    bellman = operator([[(0, dict.fromkeys(range(16), 1 / 16))]] * 16)
    assert_covers(bellman, forged(None, [value] * 16, error), Model(bellman.equation))


def test_a_worst_case_may_move_to_the_vaguest_value():
    bellman = operator([[(0, {0: 0.5, 1: 0.5})], []], kind=WorstCase)
    assert_holds(action_values(bellman, forged(None, [0, 1], np.array([0, 9.0]))), exact(-8))


@pytest.mark.parametrize(
    ("reward", "value", "error", "discount", "q"),
    [
        (1, -INF, 0.0, 1, -INF),
        (1, INF, 0.0, 0, 1),
        (-INF, 1, 0.5, 1, -INF),
        (-INF, INF, 0.0, 1, -INF),
        (1, 0, 0.0, 1, 1),
        (-1e308, -1e308, 0.0, 1, None),
        (1e308, 1e308, 0.0, 1, None),  # overflow
        (1, INF, INF, 1, None),  # an unproved guess
        (1, np.nan, 0.0, 1, None),
    ],
)
def test_which_values_are_exact(reward, value, error, discount, q):
    found = action_values(operator([[(reward, {0: 1})]], discount), forged(None, [value], error))
    assert found.error[0] == (INF if q is None else 0)
    assert q is None or found.values[0] == q


def test_an_infinite_reward_outweighs_an_overflow():
    bellman = operator([[(-INF, {0: 1 + 1e-9}), (0, {0: 1 + 1e-9})], []])
    found = action_values(bellman, forged(None, [np.finfo(float).max, INF]))
    assert (found.values[0], *found.error) == (-INF, 0, INF)


def test_rewards_that_are_not_paid_add_no_error():
    bellman = operator([[(1, STOP)]], reward_errors=0.5)
    assert action_values(bellman, forged(None, [0]), paid=False).error[0] == 0


def test_a_forbidden_row_is_the_worst_even_if_it_would_raise_the_gain():
    bellman, zeros = operator([[(-INF, {1: 1})], []]), forged(None, [0, 0])
    assert relative_values(bellman, forged(None, [0, 1]), zeros).values[0] == -INF


def test_rewards_paid_on_arrival_carry_their_rounding():
    bellman = operator([[(0.1, {1: 0.3, END: 0.7}), (0, STOP)], []], 0.9)
    found = paid_on_arrival(bellman, np.array([0, 1e9]))
    truth = Model(bellman.equation).q([0, 1e9])
    assert at_most(abs(exact(found.rewards) - truth), found.averaging.errors)
    assert found.averaging.errors[1] == 0  # a free row stays free


def test_relative_values_cover_the_gain_and_the_bias(rng):
    n = 200
    bellman = operator([[(r, {s: 1})] for s, r in enumerate(scattered(rng, n))], kind=Flawless)
    gain, bias = (forged(None, scattered(rng, n), abs(scattered(rng, n, 30))) for _ in range(2))
    found = relative_values(bellman, gain, bias)
    middle = exact(bellman.rewards) - exact(gain.values) + exact(bias.values)
    assert_holds(
        found, *(middle + side * (exact(gain.error) + exact(bias.error)) for side in (-1, 1))
    )


def test_relative_values_are_infinite_only_where_the_gain_surely_changes():
    first = [(1, {state: 1}) for state in range(1, 5)] + [(-INF, {0: 1})]
    bellman = operator([first, [], [], [], [(1, {4: 1})]])
    gain, zeros = forged(None, [0, 1, -1, 0.1, -INF], 0.1), forged(None, np.zeros(5), 0.5)
    found = relative_values(bellman, gain, zeros)
    assert found.values.tolist() == [INF, -INF, 1, -INF, -INF, -INF]
    assert np.flatnonzero(found.error).tolist() == [2]
    assert relative_values(bellman, gain, zeros, 0.9).values[:3].tolist() == [1, 1, 1]


def test_an_infinite_value_blurs_no_row_that_avoids_it():
    bellman = operator([[(1, {0: 1})], []], kind=WorstCase)
    assert action_values(bellman, forged(None, [2, -INF])).error[0] < 1e-14


def test_a_relative_value_that_overflows_is_not_exact():
    bellman, zero = operator([[(1e308, {0: 1})]]), forged(None, [0])
    assert relative_values(bellman, zero, forged(None, [1e308])).error[0] == INF


def test_values_that_are_nowhere_zero_need_only_two_passes(monkeypatch):
    bellman = operator([[(0, {0: 1})]])
    passes = counted(monkeypatch, bellman, "expectation")
    action_values(bellman, forged(None, np.ones(1), np.zeros(1)))
    assert len(passes) == 2
