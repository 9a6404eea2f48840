"""Models that are large enough for threads, skipping, blocks and factorisations."""

import numpy as np
import pytest
from scipy import sparse

import mdpkit as mk
from benchmarks import peers
from benchmarks.workloads import make, model_of, pack
from mdpkit.methods import factorisation
from mdpkit.runtime import tuning
from tests.judge import METHODS

SCALES = {
    "garnet": 0.03, "dense": 0.2, "inventory": 0.25, "savings": 0.2, "forest": 0.1, "lake": 0.02,
    "maze": 0.05, "queue": 0.03, "lake-shuffled": 0.02,
}  # fmt: skip


def assert_matches_the_reference(workload, **keywords):
    truth, _, slack = peers.reference(workload)
    found = mk.solve(model_of(workload), **keywords)
    assert np.abs(found.values - truth).max() <= found.error_bound + slack
    assert found.error_bound <= 1e-6
    return found, truth


@pytest.mark.parametrize("family", SCALES)
def test_families_match_the_reference(family, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK", 256)
    monkeypatch.setattr(tuning, "ENTRIES_PER_THREAD", 5000)
    found, truth = assert_matches_the_reference(make(family, SCALES[family], seed=3), threads=3)
    assert np.abs(mk.evaluate(found.mdp, found).values - truth).max() <= 2e-6
    again = mk.solve(found.mdp, threads=3)
    assert np.array_equal(again.values, found.values)
    assert np.array_equal(again.policy, found.policy)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize(("family", "scale"), [("savings", 0.05), ("maze", 0.005)])
def test_named_methods_match_the_reference(family, scale, method):
    assert assert_matches_the_reference(make(family, scale), method=method)[0].method == method


def test_backward_induction_with_skipped_rows():
    workload = make("savings", 0.2)
    values = np.zeros(workload.n_states)
    for _ in range(30):
        values = peers._backup(workload, values)[1]
    found = mk.solve(model_of(workload), horizon=30)
    np.testing.assert_allclose(found.values, values, rtol=0, atol=1e-10)
    np.testing.assert_allclose(
        mk.evaluate(found.mdp, found, horizon=30).values, values, rtol=0, atol=1e-10
    )


def test_a_random_graph_is_never_factorised(monkeypatch):
    monkeypatch.setattr(
        factorisation.LinearSystem, "factorise", lambda *_: pytest.fail("it would fill in")
    )
    assert_matches_the_reference(make("garnet", 0.06), method="policy_iteration")


def test_a_long_fair_walk():
    n = 50_000
    states = np.arange(n)
    moves = sparse.csr_array(
        (
            np.full(2 * n, 0.5),
            (np.tile(states, 2), np.append(np.maximum(states - 1, 0), states + 1)),
        ),
        (n, n + 1),
    )
    found = mk.solve(mk.from_pairs(moves, np.ones(n), states), minimize=True)
    exact = n * (n + 1.0) - states * (states + 1.0)
    assert np.abs(found.values[:n] - exact).max() <= found.error_bound
    np.testing.assert_allclose(found.values[:n], exact, rtol=1e-12, atol=1e-6)


@pytest.mark.parametrize("asked", [{}, {"reach": "goal"}])
def test_a_lake_on_which_a_policy_can_linger(asked, monkeypatch):
    cells = np.where(np.random.default_rng(0).random((100, 100)) < 0.93, "F", "H")
    cells[:3, :3] = cells[-3:, -3:] = "F"
    cells[0, 0], cells[-1, -1] = "S", "G"
    mdp = mk.from_gym("FrozenLake-v1", desc=["".join(row) for row in cells])
    found = mk.solve(mdp, **asked)
    # SciPy evaluates the policy; no policy can beat a probability of 1.
    taken = sparse.csr_array(
        (found.weights, (mdp.rows.row_states, np.arange(mdp.n_pairs))), (10_000, mdp.n_pairs)
    )
    earned = sparse.linalg.spsolve(
        (sparse.eye_array(10_000) - taken @ mdp.rows.matrix()).tocsc(), taken @ mdp.rewards
    )
    np.testing.assert_allclose(found.values[:-1], earned[:-1], rtol=0, atol=1e-6)
    assert earned[0] > 1 - 1e-6


def test_seasons_in_which_a_policy_can_linger_on_a_gentle_slope():
    rng, n, width = np.random.default_rng(0), 36_000, 300
    states = np.arange(n)[:, None, None]
    places = (states % width + rng.integers(-4, 5, (n, 3, 4))).clip(0, width - 1)
    targets = (states // width + 1) * width % n + places
    chances = rng.dirichlet(np.ones(4), (n, 3))
    workload = pack(np.full(n, 3), targets, chances, rng.random((n, 3)), 1.0)
    goals, pits = np.split(rng.choice(n, 200, replace=False), [10])
    found = mk.solve(model_of(workload), reach=goals.tolist(), avoid=pits.tolist())
    swept = np.zeros(n)
    for _ in range(1500):
        swept = np.maximum.reduce([*(workload.transitions @ swept).reshape(n, 3).T])
        swept[goals], swept[pits] = 1, 0
    np.testing.assert_allclose(found.values, swept, rtol=0, atol=1e-6)


def episodes(targets, rng):
    """Three actions a state, which earn at random; the last state ends the episode."""
    n, chances = len(targets) // 3, rng.dirichlet([1, 1, 1], len(targets)).ravel()
    moves = sparse.csr_array((chances, targets.ravel(), np.arange(0, 9 * n + 1, 3)), (3 * n, n + 1))
    rewards, values = rng.random(3 * n), np.zeros(n + 1)
    for _ in range(500):
        values[:n] = (rewards + moves @ values).reshape(n, 3).max(axis=1)
    return mk.from_pairs(moves, rewards, np.repeat(np.arange(n), 3)), values


@pytest.mark.parametrize(
    ("first_policies", "methods"), [(tuning.FIRST_POLICIES, 1), (0, 2)], ids=["alone", "helped"]
)
def test_policy_iteration_is_not_given_up_for_its_dear_factors(
    first_policies, methods, monkeypatch
):
    monkeypatch.setattr(tuning, "FIRST_POLICIES", first_policies)
    n, rng = 1000, np.random.default_rng(0)
    targets = rng.integers(n, size=(3 * n, 3))
    targets[:, 0] = n
    mdp, truth = episodes(targets, rng)
    found = mk.solve(mdp, method="policy_iteration")
    np.testing.assert_allclose(found.values, truth, atol=1e-6, rtol=0)
    assert len(found.method.split(" + ")) == methods


def test_a_chain_without_cycles_is_factorised_however_wide_it_is():
    n, rng = 6000, np.random.default_rng(0)
    states = np.repeat(np.arange(n), 3)
    mdp, truth = episodes(rng.integers(states[:, None] + 1, n + 1, (3 * n, 3)), rng)
    chain = mdp.rows.take(np.arange(0, 3 * n, 3))
    assert factorisation.LinearSystem(chain, 1.0).cost < 1000 * chain.n_entries
    found = mk.solve(mdp, method="policy_iteration")
    np.testing.assert_allclose(found.values, truth, atol=1e-6, rtol=0)


def test_moves_to_an_absorbing_state_do_not_widen_a_line():
    n, rng = 6000, np.random.default_rng(0)
    targets = (np.arange(n)[:, None] + rng.integers(-3, 4, (n, 8))).clip(0, n)
    targets[::100, 0] = n
    targets = np.append(targets, np.full(8, n))
    moves = sparse.csr_array((np.full(8 * n + 8, 1 / 8), targets, np.arange(0, 8 * n + 9, 8)))
    chain = mk.from_pairs(moves, np.ones(n + 1), np.arange(n + 1)).rows
    system, side = factorisation.LinearSystem(chain, 0.99), rng.random(n + 1)
    assert system.cost < 500 * chain.n_entries
    solve = system.factorise(lambda: None)
    matrix = sparse.eye_array(n + 1) - 0.99 * moves
    np.testing.assert_allclose(matrix @ solve(side), side, atol=1e-10, rtol=0)
    np.testing.assert_allclose(matrix.T @ solve(side, True), side, atol=1e-10, rtol=0)


def test_free_states_are_no_trap_where_every_step_may_be_the_last():
    n, rng, leak = 5000, np.random.default_rng(0), 2.0**-13
    targets = np.append(rng.integers(n, size=(3 * n, 2)), np.full((3 * n, 1), n), axis=1)
    chances = np.tile([(1 - leak) / 2, (1 - leak) / 2, leak], 3 * n)
    moves = sparse.csr_array((chances, targets.ravel(), np.arange(0, 9 * n + 1, 3)), (3 * n, n + 1))
    states, rewards = np.repeat(np.arange(n), 3), 1.0 * (rng.random(3 * n) < 0.1)
    found = mk.solve(mk.from_pairs(moves, rewards, states))
    going_on = mk.from_pairs(moves[:, :n] / (1 - leak), rewards, states, discount=1 - leak)
    np.testing.assert_allclose(found.values[:n], mk.solve(going_on).values, atol=2e-6, rtol=0)
    assert "gauss_seidel" not in found.method
