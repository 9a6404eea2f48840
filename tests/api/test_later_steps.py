import pickle

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.runtime import tuning

STEPS, STATES, ACTIONS, DISCOUNT = 7, 4, 3, 0.9


@pytest.fixture
def arrays():
    rng = np.random.default_rng(5)
    moves = rng.dirichlet(np.ones(STATES), (STEPS, STATES, ACTIONS))
    rewards = rng.normal(size=(STEPS, STATES, ACTIONS))
    rewards[3, :, 0] = rewards[0, 1, 2] = -np.inf
    return moves, rewards, rng.normal(size=STATES)


def solved(moves, rewards, final):
    models = [mk.from_arrays(p, r, layout="sas") for p, r in zip(moves, rewards, strict=True)]
    return mk.solve(models, discount=DISCOUNT, terminal_values=final)


def q_by_hand(moves, rewards, final):
    q, values = np.empty(rewards.shape), final
    for step in reversed(range(STEPS)):
        q[step] = rewards[step] + DISCOUNT * moves[step] @ values
        values = q[step].max(axis=1)
    return q


@pytest.mark.parametrize("kept", [1, 300, 2**24])
def test_values_and_q_are_known_at_every_step(arrays, kept, monkeypatch):
    monkeypatch.setattr(tuning, "KEPT_VALUES", kept)
    best, q = pickle.loads(pickle.dumps(solved(*arrays))), q_by_hand(*arrays)
    for step in 2, 6, 0, 3, 4, 1, 5:
        assert best.value(1, step=step) == pytest.approx(q[step, 1].max(), abs=1e-12)
        np.testing.assert_allclose(best.q_at(step), q[step])
    np.testing.assert_array_equal(best.values_at(STEPS), arrays[2])
    np.testing.assert_allclose(best.to_frame()["value"], q.max(axis=2).ravel())
    for step in -1, STEPS + 1, 1.5:
        with pytest.raises(mk.ModelError, match="no step"):
            best.value(0, step)


def test_the_share_of_each_state_follows_each_step_s_policy(arrays):
    policy, shares = q_by_hand(*arrays).argmax(axis=2), [np.eye(STATES)[2]]
    for moves, actions in zip(arrays[0], policy, strict=True):
        shares.append(shares[-1] @ moves[np.arange(STATES), actions])
    best = solved(*arrays)
    np.testing.assert_allclose(best.occupancy(2, by_step=True), shares)
    np.testing.assert_allclose(best.occupancy(2), DISCOUNT ** np.arange(STEPS) @ shares[:-1])


def test_a_horizon_too_long_to_walk_has_values_at_every_step():
    best = mk.solve(mk.from_table([("a", "x", "a", 1, 1)]), discount=0.5, horizon=10**9)
    left = [10**9 - 5, 1000, 3, 0]
    found = [best.value("a", 10**9 - steps) for steps in left]
    assert found == pytest.approx([2 * (1 - 0.5**steps) for steps in left])


def test_a_given_policy_and_a_probability_have_values_at_every_step():
    rows = [("a", "try", "a", 0.5, 1), ("a", "try", "won", 0.5, 1), ("a", "wait", "a", 1, 0)]
    mdp, tries = mk.from_table(rows), np.array([[0, -1], [1, -1], [0, -1], [1, -1]])
    chance = mk.evaluate(mdp, tries, reach="won", horizon=4)
    assert [chance.value("a", step) for step in range(5)] == [0.75, 0.5, 0.5, 0, 0]
    assert chance.value("won", 2) == 1
    assert mk.solve(mdp, discount=0.5).value("a", step=9) == pytest.approx(4 / 3)
