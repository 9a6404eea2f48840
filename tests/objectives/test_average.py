import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mdpkit as mk
from mdpkit.objectives import improvement
from mdpkit.objectives.by_potential import ByPotential
from mdpkit.runtime import tuning
from tests import judge


@settings(max_examples=120)
@given(st.integers(0, 2**32))
def test_no_action_has_a_better_q_than_the_policy_s(seed):
    best = mk.solve(judge.model_of(judge.random_case(seed, "average")), average=True)
    acting, scale = best.policy >= 0, np.abs(best.mdp.rewards).max()
    q = best.objective.sign * best.q[acting]
    own = q[np.arange(len(q)), best.policy[acting]]
    assert (np.nanmax(q, axis=1) <= own + 1e-6 * scale).all()
    np.testing.assert_allclose(own, best.objective.sign * best.bias[acting], atol=1e-6 * scale)


def test_a_better_bias_at_the_end_of_a_long_corridor_is_found():
    n = 2000
    rows = [row for i in range(n) for row in ((i, "quit", "end", 1, 0), (i, "on", i + 1, 1, 0))]
    rows += [(n, "cash", "end", 1, 5000), ("end", "work", "end", 1, 1)]
    answer = mk.solve(mk.from_table(rows), average=True)
    assert {answer.action(i) for i in range(n)} == {"on"}
    np.testing.assert_allclose(answer.bias[0], 5000 - (n + 1))


def test_value_iteration_does_not_go_round_a_cycle_for_ever():
    mdp = mk.from_table([(0, "go", 1, 1, 3), (1, "go", 0, 1, 0), (1, "stay", 1, 1, 1)])
    best = mk.solve(mdp, average=True, method="value_iteration", max_iterations=5000)
    np.testing.assert_allclose(best.values, 1.5, atol=1e-6)


def random_model(targets, chances, rewards):
    """From arrays by state and action."""
    n, actions, width = targets.shape
    rows = sparse.csr_array(
        (chances.flatten(), targets.flatten(), np.arange(0, targets.size + 1, width)),
        (n * actions, n),
    )
    rows.sum_duplicates()
    states, numbers = np.divmod(np.arange(n * actions), actions)
    return mk.from_pairs(rows, rewards.ravel(), states, numbers)


def test_a_walk_that_is_trapped_for_aeons_has_the_gain_of_its_detailed_balance():
    n, rng = 1500, np.random.default_rng(3)
    right, rewards = rng.uniform(0.01, 0.99, n), rng.random(n)
    targets = (np.arange(n)[:, None] + [-1, 1]).clip(0, n - 1)
    chances = np.stack([1 - right, right], axis=1)
    logs = np.append(0, np.cumsum(np.log(right[:-1]) - np.log(1 - right[1:])))
    shares = np.exp(logs - logs.max())
    best = mk.solve(random_model(targets[:, None], chances[:, None], rewards), average=True)
    assert "rational" in best.method
    np.testing.assert_allclose(best.values, shares @ rewards / shares.sum(), atol=1e-6, rtol=0)


def test_transient_states_get_their_best_actions_without_a_bias(monkeypatch):
    n, rng = 2000, np.random.default_rng(0)
    targets, chances = rng.integers(n // 2, size=(n, 3, 3)), rng.dirichlet([1, 1, 1], (n, 3))
    targets[n // 2 :, :, 0] += n // 2  # nothing leads back to the second half
    rewards = rng.random((n, 3))
    best = mk.solve(random_model(targets, chances, rewards), average=True)
    monkeypatch.setattr(tuning, "SMALL_BIAS", 0)
    monkeypatch.setattr(improvement, "gain_and_bias", None)
    potential = np.zeros(n)
    for _ in range(500):
        q = rewards + (chances * potential[targets]).sum(axis=2)
        potential = q.max(axis=1) - q.max()
    np.testing.assert_array_equal(best.policy, q.argmax(axis=1))


def test_the_gain_does_not_wait_for_transient_states_that_drift_away():
    n, rng = 2000, np.random.default_rng(0)
    targets = (np.arange(n)[:, None, None] + np.tile([-1, 1], (3, 1))).clip(0, n - 1)
    rewards, targets[0] = 1 + rng.random((n, 3)), 0
    rewards[0] = 0.25, 0.5, 0
    mdp = random_model(targets, np.tile([0.3, 0.7], (n, 3, 1)), rewards)
    best = mk.solve(mdp, average=True, max_iterations=20)
    np.testing.assert_allclose(best.values, 0.5, atol=1e-6, rtol=0)


def with_a_long_stay(seed, excess, connected=False):
    """The gain is 0.5. State 0 may leave at once, or stay a million steps at `excess` more."""
    n, rng = 400, np.random.default_rng(seed)
    targets, chances = rng.integers(1, n, size=(n, 2, 3)), rng.dirichlet([1, 1, 1], (n, 2))
    if connected:  # one end component, with every state in it
        targets[:, 1, 1] = (np.arange(n) + 1) % n
    bias = rng.random(n)  # planted
    rewards = 0.5 + bias[:, None] - (chances * bias[targets]).sum(axis=2) - [0, 1]
    targets[0], chances[0] = [0, 1, 1], [[1 - 2.0**-20, 2.0**-20, 0], [0, 1, 0]]
    rewards[0] = 0.5 + excess, 0.5
    return random_model(targets, chances, rewards)


@pytest.mark.parametrize("excess", [-1e-8, 1e-8])
@pytest.mark.parametrize("seed", range(4))
def test_the_error_of_the_gain_does_not_choose_between_a_long_and_a_short_way_in(
    seed, excess, monkeypatch
):
    monkeypatch.setattr(tuning, "SMALL_BIAS", 0)
    best = mk.solve(with_a_long_stay(seed, excess), average=True, tol=1e-4)
    assert best.policy[0] == (0 if excess > 0 else 1)


def test_a_potential_that_proves_only_the_best_class_does_not_choose_the_actions():
    n, rng = 20_000, np.random.default_rng(0)
    targets = (np.arange(n)[:, None, None] + rng.integers(-2, 3, size=(n, 3, 3))) % n
    targets[:, 0, 0] = (np.arange(n) + 1) % n
    chances, rewards = rng.dirichlet([1, 1, 1], (n, 3)), rng.random((n, 3))
    best = mk.solve(random_model(targets, chances, rewards), average=True)
    ahead = rewards + (chances * best.bias[targets]).sum(axis=2)
    assert (ahead.max(axis=1) - ahead[np.arange(n), best.policy]).max() <= 1e-6


def test_improving_the_bias_does_not_cycle_among_gains_that_differ_by_less_than_tol():
    n, rng = 1000, np.random.default_rng(5)
    targets = (np.arange(n)[:, None, None] + rng.integers(3, size=(n, 3, 1))) % n
    rewards = (rng.random((n, 1)) < 0.01) + 1e-8 * rng.random((n, 3))
    best = mk.solve(random_model(targets, np.ones((n, 3, 1)), rewards), average=True)
    np.testing.assert_allclose(best.q[np.arange(n), best.policy], best.q.max(axis=1), atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_error_of_the_potential_does_not_choose_a_long_stay_that_loses(seed, monkeypatch):
    mdp = with_a_long_stay(seed, -1e-9, connected=True)
    monkeypatch.setattr(tuning, "SMALL_BIAS", 0)
    assert mk.solve(mdp, average=True, tol=1e-4).policy[0] == 1


@pytest.mark.parametrize("sums_fail", [False, True])
def test_the_rounding_of_a_slow_chain_s_sums_does_not_pass_a_worse_action(monkeypatch, sums_fail):
    def solve_but_no_sums(self, equation, residual, solve=ByPotential._solve):
        return solve(self, equation, residual) if equation.discount == 1 else None

    if sums_fail:
        monkeypatch.setattr(ByPotential, "_solve", solve_but_no_sums)
    rng = np.random.default_rng(533)
    n, actions, branches = (rng.integers(*limits) for limits in [(3, 25), (2, 4), (1, 3)])
    chances, core = np.zeros((n, actions, n)), rng.integers(1, n + 1)
    for state, action, branch in np.ndindex(n, actions, branches):
        target = rng.integers(core if state < core else state + (branch > 0))
        chances[state, action, target] += rng.choice([1, 1, 1e-4])
    chances /= chances.sum(axis=2, keepdims=True)
    costs = 1e-5 * rng.integers(-1, 2, (n, actions))
    monkeypatch.setattr(tuning, "SMALL_BIAS", 0)
    best = mk.solve(mk.from_arrays(chances, costs, layout="sas", minimize=True), average=True)
    ahead = costs + chances @ best.bias
    assert (ahead[np.arange(n), best.policy] - ahead.min(axis=1)).max() <= 5e-11
