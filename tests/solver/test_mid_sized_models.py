"""Hard kinds, at sizes beyond rational arithmetic. The answers are planted."""

import numpy as np
import pytest
from scipy import sparse

import mdpkit as mk
from mdpkit.runtime import tuning

N = 3000


@pytest.fixture(autouse=True)
def _no_rationals(monkeypatch):
    monkeypatch.setattr(tuning, "RATIONAL_ENTRIES", 0)


def moves(rng, chances, reach, actions=3):
    states = np.repeat(np.arange(N), actions)
    targets = (states[:, None] + rng.integers(-reach, reach + 1, (len(states), len(chances)))) % N
    rows = np.repeat(np.arange(len(states)), len(chances))
    entries = np.tile(chances, len(states)), (rows, targets.ravel())
    return sparse.csr_array(entries, (len(states), N)), states


@pytest.mark.parametrize("reach", [3, N])
@pytest.mark.parametrize("chances", [[1.0], [0.5, 0.25, 0.25]])
def test_a_discount_near_one(chances, reach):
    rng, discount = np.random.default_rng(1), 1 - 2.0**-20
    matrix, states = moves(rng, chances, reach)
    truth = rng.integers(0, 8, N) + 2.0**19
    losses = rng.integers(1, 64, (N, 3)) / 64
    losses[rng.random((N, 3)) < 0.2] = 1e15
    losses[np.arange(N), rng.integers(0, 3, N)] = 0
    rewards = truth[states] - discount * (matrix @ truth) - losses.ravel()
    found = mk.solve(mk.from_pairs(matrix, rewards, states), discount=discount)
    assert np.abs(found.values - truth).max() <= found.error_bound <= 1e-6


@pytest.mark.parametrize("reach", [3, N])
@pytest.mark.parametrize("chances", [[1.0], [0.5, 0.25, 0.25]])
@pytest.mark.parametrize("asked", [{"discount": 0.999999}, {"average": True}])
def test_penalties_that_some_states_cannot_avoid(asked, chances, reach):
    rng = np.random.default_rng(0)
    matrix, states = moves(rng, chances, reach)
    rewards = np.where(rng.random(3 * N) < 0.2, -1e15, -rng.random(3 * N))
    # State 0 may stay for the best reward of all.
    matrix = sparse.vstack([sparse.eye_array(1, N), matrix]).tocsr()
    mdp = mk.from_pairs(matrix, np.append(0.5, rewards), np.append(0, states))
    found = mk.solve(mdp, **asked)
    truth = 0.5 / (1 - asked.get("discount", 0))
    assert found.values[0] == pytest.approx(truth, rel=0, abs=1e-6)


@pytest.mark.parametrize("swing", [1e9, 1e15])
def test_small_values_on_a_fair_loop_of_huge_rewards(swing):
    rows = [(0, 0, 1, 1, swing), (1, 0, 0, 1, -swing), (1, 1, 2, 1, 0.3)]
    assert mk.solve(mk.from_table(rows)).value(1) == pytest.approx(0.3, abs=1e-6)


def test_a_huge_horizon_is_refused_and_not_walked():
    with pytest.raises(mk.ConvergenceError, match="leave the horizon out"):
        mk.solve("FrozenLake-v1", horizon=10**10)


def test_a_periodic_horizon_is_not_walked():
    n, steps = 7, 10**9 + 3
    ring = mk.from_table([(s, "go", (s + 1) % n, 1, 100 * s) for s in range(n)])
    best = mk.solve(ring, horizon=steps, max_iterations=1000)
    rests = [sum(100 * ((s + i) % n) for i in range(steps % n)) for s in range(n)]
    truth = steps // n * 2100 + np.array(rests)
    assert np.abs(best.values - truth).max() <= best.error_bound < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_ties_among_loops_that_last_a_million_steps(seed):
    n, rng, leak = 3 * N, np.random.default_rng(seed), 2.0**-20
    states = np.repeat(np.arange(n), 3)
    targets = states // 10 * 10 + rng.integers(10, size=3 * n)
    entries = np.tile([1 - leak, leak], 3 * n), np.stack([targets, np.full(3 * n, n)], 1).ravel()
    matrix = sparse.csr_array((*entries, np.arange(0, 6 * n + 1, 2)), (3 * n, n + 1))
    rewards = -0.1 - (rng.random((n, 3)) < [0, 0.1, 0.1])
    found = mk.solve(mk.from_pairs(matrix, rewards.ravel(), states), discount=1)
    np.testing.assert_allclose(found.values[:n], -0.1 / leak, atol=1e-6, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_least_chances_that_fade_along_a_line_beside_short_cuts(seed):
    n, rng = 2000, np.random.default_rng(seed)
    states = np.repeat(np.arange(n), 3)
    targets = (states[:, None] + rng.integers(-2, 4, (3 * n, 8))).clip(0, n)
    targets[::3, 0][rng.random(n) < 0.1] = n
    targets[:, -2:] = np.stack([states + 1, np.full(3 * n, n + 1)], axis=1)
    entries = rng.dirichlet(np.ones(8), 3 * n).ravel(), targets.ravel()
    matrix = sparse.csr_array((*entries, np.arange(0, 24 * n + 1, 8)), (3 * n, n + 2))
    truth, before = (np.arange(n + 2) == n).astype(float), None
    while not np.array_equal(truth, before):
        before = truth.copy()
        truth[:n] = (matrix @ truth).reshape(n, 3).min(axis=1)
    assert truth[truth > 0].min() < 1e-100
    found = mk.solve(mk.from_pairs(matrix, np.zeros(3 * n), states), reach=[n], minimize=True)
    np.testing.assert_allclose(found.values, truth, rtol=1e-6, atol=1e-306)
    assert "rational" not in found.method
