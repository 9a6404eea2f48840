from collections import defaultdict

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdpkit as mk


@given(st.integers(0, 10**6), st.sampled_from([0, 0.1, 1]), st.booleans())
def test_epsilon_is_spread_over_the_actions_that_a_state_has(seed, epsilon, minimize):
    rng = np.random.default_rng(seed)
    P, R, Q = rng.dirichlet(np.ones(5), (5, 3)), rng.random((5, 3)), rng.integers(3, size=(5, 3))
    has, worst = (rng.random((5, 3)) < 0.6) | np.eye(3, dtype=bool)[[0, 1, 2, 0, 1]], -np.inf
    first_best = np.where(has, -Q if minimize else Q, worst).argmax(1)
    policy = (1 - epsilon) * np.eye(3)[first_best] + epsilon * has / has.sum(1, keepdims=True)
    moves = np.einsum("sa,sat->st", policy, P)
    values = np.linalg.solve(np.eye(5) - 0.9 * moves, (policy * R).sum(1))
    R = np.where(has, R, -worst if minimize else worst)
    mdp = mk.from_arrays(P, R, discount=0.9, minimize=minimize)
    assert mk.evaluate(mdp, mk.greedy(Q, epsilon)).values == pytest.approx(values, abs=2e-6)


def test_every_form_of_q_gives_the_same_policy():
    student = mk.examples.student()
    q = mk.solve(student).q
    frame = pd.DataFrame(q, student.states, student.actions)
    forms = [q.tolist(), frame.iloc[::-1, ::-1], frame.to_dict("index"), frame.stack().to_dict()]
    for form in [q, *forms, dict(zip(student.states, q, strict=True))]:
        assert mk.evaluate(student, mk.greedy(form)).values == pytest.approx([6, 6, 8, 10, 0])
        assert mk.play(student, mk.greedy(form), episodes=1).mean == 6


def test_a_table_over_blackjacks_observations():
    """Stick on 20 or more, with the rows of hands that the model has no state for."""
    Q = np.zeros((32, 11, 2, 2))
    Q[:20, ..., 1] = 1
    by_hand = defaultdict(lambda: np.zeros(2), {hand: Q[hand] for hand in np.ndindex(32, 11, 2)})
    expected = mk.evaluate("Blackjack-v1", lambda hand: int(hand[0] < 20))
    for form in Q, by_hand:
        found = mk.evaluate("Blackjack-v1", mk.greedy(form))
        assert found.policy.tolist() == expected.policy.tolist()
        score = mk.play("Blackjack-v1", mk.greedy(form), episodes=5)
        assert score.expected == pytest.approx(expected.start_value, abs=2e-6)


def test_a_table_over_all_observations_suits_a_model_of_those_that_are_reached():
    best = mk.solve("CliffWalking-v1")
    explored = mk.explore("CliffWalking-v1", key=lambda env: f"cell {env.unwrapped.s}")
    assert explored.n_states == 38
    assert mk.evaluate(explored, mk.greedy(best.q)).start_value == pytest.approx(-13)


def test_an_axis_for_each_part_of_a_name():
    def step(cell, action):
        reached = (min(cell[0] + action, 1), min(cell[1] + 1 - action, 2))
        return [(reached, 1, -1, reached == (1, 2))]

    Q = np.zeros((2, 3, 2))
    Q[0, 2, 1] = 1
    assert mk.evaluate(mk.from_function((0, 0), [0, 1], step), mk.greedy(Q)).start_value == -3


def test_further_learning_leaves_the_policy_as_it_is():
    mdp, Q = mk.from_arrays([[[1], [1]]], [[1, 2]], layout="sas", discount=0), np.array([[1.0, 0]])
    policies = mk.greedy(Q), mk.greedy({0: Q[0]})
    Q[0, 1] = 5
    assert [mk.evaluate(mdp, policy).values[0] for policy in policies] == [1, 1]


def test_only_the_actions_of_each_step_are_chosen():
    early = mk.from_table([("s", "a", "s", 1, 1), ("s", "b", "s", 1, 10)])
    late = mk.from_table([("s", "a", "s", 1, 1)])
    assert mk.evaluate([early, late], mk.greedy([[0, 1]])).values[0] == pytest.approx(11)


def test_rewards_learnt_in_a_model_of_costs_are_not_taken_for_costs():
    mdp = mk.examples.machine_replacement()
    best = mk.solve(mdp)
    with pytest.raises(mk.ModelError, match="minimize=False"):
        mk.evaluate(mdp, mk.greedy(-best.q))
    for policy in mk.greedy(best.q), mk.greedy(-best.q, minimize=False):
        assert mk.evaluate(mdp, policy).loss().max() < 2e-6
        played = [mk.play(mdp, each, max_steps=9, episodes=5).mean for each in (policy, best)]
        assert played[0] == played[1]


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (lambda: mk.greedy(np.zeros((64, 4))), r"shape \(64, 4\)"),
        (lambda: mk.greedy(np.zeros(16)), r"shape \(16,\)"),
        (lambda: mk.greedy(np.full((16, 4), np.nan)), "nan for action 0 in state 0"),
        (lambda: mk.greedy(np.zeros((16, 4)), 1.5), "epsilon is 1.5"),
        (lambda: mk.greedy({0: [1, 2]}), "one number for each action"),
        (lambda: mk.greedy({"start": [1, 2, 3, 4]}), "no state 'start'"),
        (lambda: np.full((16, 4), 0.7), r"greedy\(Q\)"),
        (lambda: np.full((16, 4), -0.7), r"greedy\(Q\)"),
    ],
)
def test_refusals_give_the_reason(policy, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.evaluate("FrozenLake-v1", policy())


def test_best_follows_the_sense_of_the_question():
    mdp = mk.from_arrays([[[1], [1]]], [[1, 2]], layout="sas", discount=0)
    assert mk.evaluate(mdp, mk.greedy([[1, 2]]), minimize=True).values[0] == 1


@pytest.mark.parametrize("rebate", [0.5, 5])
def test_nor_are_they_where_some_cost_is_negative(rebate):
    costs = [(s, "cheap", 1 if s < 2 else -rebate) for s in range(3)]
    rows = [(s, a, s + 1, 1, c) for s, a, c in costs + [(s, "dear", 9) for s in range(3)]]
    mdp, agent = mk.from_table(rows, minimize=True, start=0), mk.examples.QLearningAgent(4, 2)
    for episodes in 3, 300:
        mk.play(mdp, agent, train=True, episodes=episodes)
        with pytest.raises(mk.ModelError, match="minimize=False"):
            mk.evaluate(mdp, mk.greedy(agent.Q))
    for policy in mk.greedy(-agent.Q), mk.greedy(agent.Q, minimize=False):
        assert mk.evaluate(mdp, policy).start_value == pytest.approx(2 - rebate)


@pytest.mark.parametrize(
    "options",
    [
        {"key": lambda env: (env.unwrapped.s % 4, env.unwrapped.s // 4)},
        {"key": lambda env: f"cell {env.unwrapped.s}"},
        {"key": lambda env: 15 - env.unwrapped.s},
        {"actions": [3, 2, 1, 0]},
    ],
)
def test_a_learners_table_fits_an_explored_model_whatever_its_names(options):
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    Q, mdp = mk.solve(lake, discount=0.9).q, mk.explore(lake, discount=0.9, **options)
    for policy in mk.greedy(Q), Q.argmax(axis=1), mk.greedy(mk.solve(mdp).q):
        assert mk.evaluate(mdp, policy).start_value == pytest.approx(0.9**5)
        assert mk.play(lake, policy, episodes=1).mean == 1


def test_a_table_that_could_be_read_in_two_ways_is_refused():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    Q = mk.solve(lake, discount=0.9).q
    mirrored = mk.from_gym(lake, states=range(15, -1, -1))
    with pytest.raises(mk.ModelError, match="keys of Q could stand for"):
        mk.evaluate(mirrored, mk.greedy(dict(enumerate(Q))))

    # Four states that show three of four observations: the goal is reached in two ways.
    class Fork(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

        def reset(self, **_):
            self.path = "start"
            return 0, {}

        def step(self, action):
            self.path = "then" if self.path == "start" else f"end {action}"
            return 1 + (self.path != "then"), action, self.path != "then", False, {}

    mdp, Q = mk.explore(Fork(), key=lambda env: env.path), np.array([[0, 1]] * 2 + [[0, 0]] * 2)
    with pytest.raises(mk.ModelError, match="rows of Q could stand for"):
        mk.evaluate(mdp, mk.greedy(Q))
    assert mk.evaluate(mdp, mk.greedy(dict(enumerate(Q)))).start_value == pytest.approx(2)
