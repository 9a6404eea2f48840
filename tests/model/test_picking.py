import pickle

import numpy as np
import pytest

import mdpkit as mk

ROWS = [("a", "go", "b", 1, 1), ("a", "stop", "end", 1, 0), ("b", "stop", "end", 1, 5)]


def test_a_policy_picks_the_names_of_its_actions():
    mdp = pickle.loads(pickle.dumps(mk.from_table(ROWS)))
    assert mdp.actions[mk.solve(mdp).policy].tolist() == ["go", "stop", None]
    assert mdp.actions[mk.solve(mdp, horizon=2).policy].tolist() == [["go", "stop", None]] * 2
    assert mdp.states[mk.solve(mdp).values > 0].tolist() == ["a", "b"]
    assert (mdp.states[-1], mdp.states[:2]) == ("end", ("a", "b"))
    with pytest.raises(IndexError):
        mdp.actions[np.array([2])]


def test_numbered_actions_are_picked_and_equal_their_range():
    mdp = mk.from_table([(0, 1, 1, 1, 0), (0, 2, 1, 1, 3)])
    assert mdp.actions[mk.solve(mdp).policy].tolist() == [2, None]
    assert (mdp.actions == range(1, 3), mdp.actions != range(1, 3)) == (True, False)
    assert mdp.actions != range(2)


def test_variables_are_picked_as_tuples():
    variables = {"state": {"x": [4, 5]}, "action": {"up": [0, 1], "side": ["left"]}}
    mdp = mk.from_rules(lambda x, up: {"x": x, "reward": (2 * x - 9) * up}, **variables)
    assert mdp.actions[mk.solve(mdp, discount=0.5).policy].tolist() == [(0, "left"), (1, "left")]
    assert mdp.states[[1, 0]].tolist() == [5, 4]


@pytest.mark.parametrize("actions", [(0, 1), (5, 7), ("low", "high")])
def test_picked_names_are_a_policy(actions):
    rows = [("a", action, "end", 1, paid) for action, paid in zip(actions, (2, 3), strict=True)]
    mdp = mk.from_table(rows, actions=actions)
    names = mdp.actions[mk.solve(mdp).policy]
    assert mk.evaluate(mdp, names).value("a") == mk.play(mdp, names, episodes=1).mean == 3


def test_objects_that_could_be_names_or_positions_are_refused():
    mdp = mk.from_table([("a", 1, "end", 1, 2), ("a", 0, "end", 1, 3)], actions=(1, 0))
    with pytest.raises(mk.ModelError, match="names or their positions"):
        mk.evaluate(mdp, mdp.actions[mk.solve(mdp).policy])
