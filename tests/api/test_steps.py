import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mdpkit as mk


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.booleans())
def test_sweeps_match_dense_arithmetic(seed, in_place, minimize, evaluating):
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.ones(4), (4, 3)), rng.normal(size=(4, 3))
    policy = rng.dirichlet(np.ones(3), 4) if evaluating else None
    mdp = mk.from_arrays(P, R, layout="sas", discount=0.9, minimize=minimize)
    V = np.zeros(4)
    for sweep in mk.steps(mdp, policy, in_place=in_place, max_sweeps=4):
        old = V if in_place else V.copy()
        for s in range(4):
            q = R[s] + 0.9 * P[s] @ old
            V[s] = policy[s] @ q if evaluating else q.min() if minimize else q.max()
        Q = R + 0.9 * P @ V
        assert_allclose(sweep.values, V, atol=1e-12)
        assert_allclose(sweep.q, Q, atol=1e-12)
        assert (sweep.policy.argmax(axis=1) == (-Q if minimize else Q).argmax(axis=1)).all()


@pytest.mark.parametrize(
    "method", ["value_iteration", "policy_iteration", "truncated_policy_iteration"]
)
def test_each_method_settles_at_the_optimum(method):
    history = mk.steps(mk.examples.student(), method=method)
    assert [sweep.settled for sweep in history] == [False] * (len(history) - 1) + [True]
    assert_allclose(history[-1].values, [6, 6, 8, 10, 0], atol=1e-3)


def test_truncated_iteration_improves_on_schedule():
    history = mk.steps(mk.examples.gridworld(), method="truncated_policy_iteration", sweeps=3)
    assert [sweep.improves for sweep in history[:3]] == [False, False, True]


def test_a_solution_is_a_policy():
    student = mk.examples.student()
    assert_allclose(mk.steps(student, mk.solve(student))[-1].values, [6, 6, 8, 10, 0])


def test_endless_growth_stops_unsettled():
    history = mk.steps(mk.examples.forest(), discount=1, max_sweeps=20)
    assert (len(history), history[-1].settled) == (20, False)


def test_tiny_rewards_do_not_settle_at_once():
    mdp = mk.from_table([(0, 0, 0, 1, 1e-9)], discount=0.5)
    assert mk.steps(mdp)[-1].values[0] == pytest.approx(2e-9, rel=1e-3, abs=0)


def test_the_linear_program_has_no_sweeps():
    with pytest.raises(mk.ModelError, match="no sweeps"):
        mk.steps(mk.examples.student(), method="linear_program")


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("method", ["policy_iteration", "truncated_policy_iteration"])
def test_policy_iteration_crosses_the_cliff(method, in_place):
    """Sutton and Barto, example 6.6: up, eleven to the right, and down."""
    last = mk.steps("CliffWalking-v1", method=method, in_place=in_place)[-1]
    assert (last.settled, last.value(36)) == (True, pytest.approx(-13, abs=1e-3))


def test_policy_iteration_leaves_a_policy_that_never_ends():
    history = mk.steps(mk.examples.gridworld("S..G"), [0] * 4, method="policy_iteration")
    assert history[-1].values.tolist() == [-3, -2, -1, 0]
    assert "cut short" in repr(history)


def test_jack_improves_four_times():
    """Sutton and Barto, figure 4.2."""
    history = mk.steps(mk.examples.car_rental(), lambda cars: 0, method="policy_iteration")
    assert sum(sweep.improves for sweep in history) == 4


@pytest.mark.parametrize(
    "method", ["value_iteration", "policy_iteration", "truncated_policy_iteration", "evaluation"]
)
def test_a_theta_of_zero_gives_exactly_the_sweeps_asked_for(method):
    history = mk.steps(mk.examples.gridworld("SG"), method=method, theta=0, max_sweeps=1200)
    assert [sweep.number for sweep in history] == [*range(1, 1201)]


def test_the_default_limit_is_not_reached_in_silence(caplog):
    mk.steps("CliffWalking-v1", "uniform", max_sweeps=5)
    assert "not settled" not in caplog.text
    assert "not settled" in repr(mk.steps("CliffWalking-v1", "uniform"))
    assert "not settled after 1,000 sweeps" in caplog.text


@pytest.mark.parametrize("minimize", [False, True])
def test_q_marks_absent_actions_and_terminal_states(minimize):
    mdp = mk.from_table([("a", "x", "b", 1, 1), ("b", "y", "end", 1, 2)], minimize=minimize)
    worst = np.inf if minimize else -np.inf
    assert mk.steps(mdp)[-1].q.tolist() == [[3, worst], [worst, 2], [0, 0]]


def test_a_sweep_prints_its_values_and_policy():
    assert " 0.00 -1.75 -2.00 -2.00" in repr(mk.steps(mk.examples.gridworld(), "uniform")[1])
    assert "study: 10, pub: 9.4" in repr(mk.steps(mk.examples.student())[-1])
    many = mk.from_table([("s", action, "end", 1, action) for action in range(9)])
    assert "8: 8, 7: 7, 6: 6, ..." in repr(mk.steps(many)[-1])
    assert "Greedy policy" in repr(mk.steps(mk.examples.perishable(), max_sweeps=2)[-1])


@pytest.mark.parametrize(
    ("wrong", "words"), [({"gamma": 0.9}, "discount"), ({"theta": -1}, "theta")]
)
def test_bad_keywords(wrong, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.steps(mk.examples.student(), **wrong)


def test_policy_iteration_improves_although_theta_is_zero():
    history = mk.steps(mk.examples.gridworld(), method="policy_iteration", theta=0, max_sweeps=300)
    assert history[-1].values[:4].tolist() == [0, -1, -2, -3]
    [first, *_] = (sweep for sweep in history if sweep.improves)
    assert not first.cut_short
    assert "improvement 1" in first.plot().get_suptitle()


@pytest.mark.parametrize("method", ["value_iteration", "policy_iteration", "evaluation"])
def test_sweeps_is_not_ignored(method):
    with pytest.raises(mk.ModelError, match="max_sweeps=3"):
        mk.steps(mk.examples.student(), method=method, sweeps=3)


@pytest.mark.parametrize(("discount", "theta"), [(0.9, 1e-4), (0.5, 1e-8)])
def test_theta_is_the_books(discount, theta):
    P, R = mk.from_gym("FrozenLake-v1").to_arrays()
    V, sweeps, delta = np.zeros(len(P)), 0, np.inf
    while delta >= theta:
        new = (R + discount * P @ V).max(axis=1)
        V, sweeps, delta = new, sweeps + 1, np.abs(new - V).max()
    assert len(mk.steps("FrozenLake-v1", discount=discount, theta=theta)) == sweeps


def test_the_usual_theta_follows_tiny_rewards():
    tiny = mk.from_table([("a", "stay", "a", 1, 1e-9)], discount=0.5)
    assert mk.steps(tiny)[-1].values[0] == pytest.approx(2e-9, rel=1e-2, abs=0)


@pytest.mark.parametrize("method", ["policy_iteration", "truncated_policy_iteration"])
def test_policy_iteration_goes_on_while_tiny_values_change_the_policy(method):
    corridor = mk.examples.gridworld("S" + "." * 20 + "G", step_reward=0, goal_reward=1)
    last = mk.steps(corridor, discount=0.1, method=method)[-1]
    assert last.settled
    assert (last.policy[:-1, corridor.actions.index("right")] == 1).all()


def test_solve_improves_on_a_mixed_policys_values():
    """One improvement of the uniform policy is optimal here, and another confirms it."""
    asked = {"method": "policy_iteration", "discount": 0.9}
    history = mk.steps("FrozenLake-v1", **asked)
    assert "1 improvement" in " ".join(repr(history).split())
    assert mk.solve("FrozenLake-v1", initial_policy="uniform", **asked).iterations <= 2


def test_a_models_own_horizon_is_not_ignored():
    timed = mk.from_rules(
        lambda x, a: {"x": x, "reward": a}, state={"x": [0]}, action={"a": [1]}, horizon=3
    )
    with pytest.raises(mk.ModelError, match="no horizon, but the model has one"):
        mk.steps(timed, discount=0.5)
