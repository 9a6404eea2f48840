import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from benchmarks.workloads import make, model_of
from tests import judge


@pytest.fixture
def machine():
    rows = [("new", "run", "new", 0.5, 4), ("new", "run", "worn", 0.5, 4)]
    rows += [
        ("worn", "run", "worn", 1, 1),
        ("worn", "fix", "new", 1, -2),
        ("worn", "mend", "new", 1, -2),
    ]
    return mk.from_table(rows, start="new")


def dense_chain(solution):
    """The policy's matrix and rewards; terminal states, and one more for `done`, absorb."""
    mdp, n = solution.mdp, solution.mdp.n_states
    matrix, rewards = np.eye(n + 1), np.zeros(n + 1)
    for state in mdp.states:
        if (action := solution.action(state)) is not None:
            matrix[state, state] = 0
            for target, probability, reward, done in mdp.transitions(state, action):
                matrix[state, n if done else target] += probability
                rewards[state] += probability * reward
    return matrix, rewards


def test_q_values_ties_and_runner_ups(machine):
    best = mk.solve(machine, discount=0.9)
    new, worn = np.linalg.solve([[0.55, -0.45], [-0.9, 1]], [4, -2])
    np.testing.assert_allclose(
        best.q, [[new, -np.inf, -np.inf], [1 + 0.9 * worn, worn, worn]], atol=1e-6
    )
    assert best.optimal_actions("worn") == ["fix", "mend"]
    assert best.runner_up("worn") == ("mend", pytest.approx(0, abs=1e-6))
    assert best.runner_up("new") is None
    assert best.start_value == pytest.approx(new, abs=1e-6)
    lazy = mk.evaluate(machine, {"new": "run", "worn": "run"}, discount=0.9)
    np.testing.assert_allclose(lazy.loss(), [new - 8.5 / 0.55, worn - 10], atol=2e-6)


def test_the_average_reward_its_bias_and_its_distribution(machine):
    best = mk.solve(machine, average=True)
    np.testing.assert_allclose(best.values, 2, atol=1e-6)
    np.testing.assert_allclose(best.occupancy(), [2 / 3, 1 / 3])
    np.testing.assert_allclose(best.bias, [4 / 3, -8 / 3])
    assert best.optimal_actions("worn") == ["fix", "mend"]


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_bias_and_distribution_of_multichain_models(seed):
    best = mk.solve(judge.model_of(judge.random_case(seed, "average")), average=True)
    matrix, rewards = dense_chain(best)
    limit = (matrix + np.eye(len(matrix))) / 2
    for _ in range(60):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    bias = np.linalg.solve(np.eye(len(matrix)) - matrix + limit, rewards - limit @ rewards)
    np.testing.assert_allclose(best.bias, bias[:-1], rtol=1e-6, atol=1e-6 * np.abs(rewards).max())
    np.testing.assert_allclose(best.occupancy(start=0), limit[0, :-1], atol=1e-7)


@pytest.mark.parametrize("asked", [{"discount": 0.9}, {}, {"horizon": 20}])
def test_occupancy_adds_up_to_the_value(asked):
    mine = mk.evaluate("FrozenLake-v1", "uniform", **asked)
    rewards = mine.mdp.rewards.reshape(-1, 4).mean(axis=1)
    assert mine.occupancy()[~mine.mdp.rows.terminal] @ rewards == pytest.approx(
        mine.start_value, abs=1e-7
    )


@pytest.mark.parametrize("rare", [1e-6, 1e-12, 7e-13, 3e-14])
def test_the_long_run_of_rare_moves(rare):
    rows = [
        (0, 0, 0, 1 - rare, 1),
        (0, 0, 1, rare, 1),
        (1, 0, 1, 1 - 3 * rare, 0),
        (1, 0, 0, 3 * rare, 0),
    ]
    assert mk.solve(mk.from_table(rows), average=True).occupancy() == pytest.approx(
        [0.75, 0.25], abs=1e-9
    )


def test_a_loop_that_is_never_left_is_visited_for_ever():
    mdp = mk.from_table([(0, 0, 1, 1, 1), (1, 0, 1, 1, 0), (2, 0, 2, 1, 0)], start=0)
    assert mk.solve(mdp).occupancy() == pytest.approx([1, np.inf, 0])


def test_the_long_run_of_a_chain_that_is_too_tangled_to_factorise():
    best = mk.solve(model_of(make("garnet", 0.06)), average=True)
    rows, rewards = best.mdp.rows.matrix()[best.weights > 0], best.mdp.rewards[best.weights > 0]
    shares = best.occupancy()
    np.testing.assert_allclose(shares @ rows, shares, rtol=1e-6)
    np.testing.assert_allclose(rewards + rows @ best.bias, best.values + best.bias, atol=1e-6)


def test_infinite_values_have_a_policy_and_regrets():
    best = mk.solve(
        mk.from_table([(0, "stop", 1, 1, 5), (0, "loop", 0, 1, 1), (2, "sink", 2, 1, -1)])
    )
    assert best.values.tolist() == [np.inf, 0, -np.inf]
    assert (best.action(0), best.action(1), best.runner_up(0)) == ("loop", None, ("stop", np.inf))


@pytest.mark.parametrize("asked", [{}, {"horizon": 5}])
def test_a_solution_survives_pickling(asked):
    for solution in (
        mk.solve("FrozenLake-v1", **asked),
        mk.evaluate("FrozenLake-v1", "uniform", **asked),
    ):
        copy = pickle.loads(pickle.dumps(solution))
        assert np.array_equal(copy.policy, solution.policy)
        assert np.array_equal(copy.loss(), solution.loss())
        assert repr(copy) == repr(solution)
