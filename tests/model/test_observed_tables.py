"""Policies and names that go by observations, or by the parts of the states."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import mdpkit as mk


class Square(gym.Env):
    """Down (0) or right (1), from one corner of 3 x 3 cells to the other."""

    observation_space = spaces.Dict(row=spaces.Discrete(3), col=spaces.Discrete(3))
    action_space = spaces.Discrete(2)

    def __init__(self, *order):
        self.order = order

    def reset(self, **_):
        self.at = dict.fromkeys(self.order, 0)
        return dict(self.at), {}

    def step(self, action):
        part = ("row", "col")[action]
        self.at[part] = min(self.at[part] + 1, 2)
        return dict(self.at), -1, sum(self.at.values()) == 4, False, {}


def tables(row_axis):
    """Down to the last row, then right."""
    Q = np.array([[[1.0, 0]] * 3] * 2 + [[[0, 1]] * 3]).swapaxes(0, row_axis)
    by_key = {cell: Q[cell] for cell in np.ndindex(3, 3)}
    return mk.greedy(Q), mk.greedy(by_key), Q.argmax(2), {k: q.argmax() for k, q in by_key.items()}


def test_a_dicts_parts_are_never_taken_in_a_guessed_order():
    mdp = mk.explore(env := Square("row", "col"))
    for policy in tables(0):
        for ask, model in (mk.evaluate, mdp), (mk.play, env):
            with pytest.raises(mk.ModelError, match="order row, col"):
                ask(model, policy)
    best = mk.solve(mdp)
    assert best.value({"row": 0, "col": 1}) == pytest.approx(-3)
    assert (
        mk.play(env, mk.greedy(dict(zip(mdp.states, best.q, strict=True))), episodes=1).mean == -4
    )
    mdp = mk.explore(env := Square("col", "row"))
    for policy in tables(1):
        assert mk.evaluate(mdp, policy).start_value == pytest.approx(-4)
        assert mk.play(env, policy, episodes=1).mean == -4


def test_evaluate_takes_the_blackjack_tables_that_play_takes():
    hits = np.zeros((32, 11, 2), int)
    hits[:17] = 1
    mdp = mk.from_gym("Blackjack-v1")
    expected = mk.evaluate(mdp, lambda hand: int(hand[0] < 17)).start_value
    for policy in hits, np.eye(2)[hits], {hand: hits[hand] for hand in np.ndindex(hits.shape)}:
        assert mk.evaluate(mdp, policy).start_value == pytest.approx(expected)


@pytest.fixture(scope="module")
def shop():
    variables = {"state": {"x": range(3), "y": [0.5, 1.5]}, "action": {"a": range(4)}}
    return mk.from_rules(lambda x, y, a: {"x": x, "y": y, "reward": a}, **variables, discount=0)


def test_a_policy_may_have_the_shape_of_the_variables(shop):
    policy = np.array([[0, 1], [2, 3], [1, 1]])
    assert mk.evaluate(shop, policy).values.tolist() == [0, 1, 2, 3, 1, 1]


def test_states_that_have_no_parts_take_no_such_table():
    mdp = mk.from_arrays(np.full((3, 2, 3), 1 / 3), 0, discount=0)
    for policy in mk.greedy(np.zeros((5, 5, 2))), np.zeros((5, 4), int):
        with pytest.raises(mk.ModelError, match="shape"):
            mk.evaluate(mdp, policy)
    with pytest.raises(mk.ModelError, match="only the policy"):
        mk.evaluate(mdp, (np.full((3, 2), 0.5), np.zeros(3)))


def test_errors_name_the_variable(shop):
    assert shop.replace(start={"y": 1.5, "x": 1}).start.argmax() == 3
    with pytest.raises(mk.ModelError, match="variables are x, y"):
        shop.replace(start={"x": 1})
    with pytest.raises(
        mk.ModelError, match=r"y is never 1\.2; the nearest values are 0\.5 and 1\.5"
    ):
        shop.actions_in((0, 1.2))


def test_a_dict_for_a_larger_environment_is_refused():
    for policy in dict.fromkeys(range(64), 1), mk.greedy(dict.fromkeys(range(64), np.ones(4))):
        with pytest.raises(mk.ModelError, match="no state 16"):
            mk.evaluate("FrozenLake-v1", policy)


def test_an_explored_model_takes_an_action_for_each_observation():
    mdp = mk.explore(gym.make("CliffWalking-v1"), key=lambda env: divmod(int(env.unwrapped.s), 12))
    up_right_down = np.array([2 if s % 12 == 11 else 0 if s == 36 else 1 for s in range(48)])
    assert mk.evaluate(mdp, up_right_down).start_value == pytest.approx(-13)
