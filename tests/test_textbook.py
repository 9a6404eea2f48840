"""The figures of Silver's lectures, Sutton and Barto, and Gymnasium, from exact arithmetic."""

import json
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mdpkit as mk
from mdpkit import textbook as tb

BOOK = json.loads(Path(__file__).with_name("textbook_figures.json").read_text())


def figures(wanted):
    chosen = [figure for figure in BOOK["figures"] if wanted(figure)]
    return pytest.mark.parametrize("figure", chosen, ids=lambda figure: figure["name"])


def env_of(figure):
    if "gymnasium_id" in figure:
        return gymnasium.make(figure["gymnasium_id"])
    model = BOOK["models"][figure["model"]]
    P = {state: {} for state in range(model["n_states"])}
    for state, action, next_state, probability, reward, done in model["transitions"]:
        P[state].setdefault(action, []).append((probability, next_state, reward, done))
    return SimpleNamespace(P=P)


def policy_of(figure, env):
    n_actions, given = mk.from_gym(env).n_actions, figure["policy"]
    if given == "uniform":
        return np.full((len(figure["values"]), n_actions), 1 / n_actions)
    if isinstance(given[0], int):
        return np.eye(n_actions)[given]
    return np.array([[float(Fraction(p)) for p in row] or [0.5, 0.5] for row in given])


def assert_right(figure, V, Q=None):
    assert_allclose(V, figure["values"], rtol=1e-12, atol=1e-8)
    if Q is not None and "q" in figure:
        assert_allclose(Q, [row or [0] * Q.shape[1] for row in figure["q"]], atol=1e-8)


@figures(lambda figure: figure["policy"] != "optimal" and "sweeps" not in figure)
def test_evaluation(figure):
    env = env_of(figure)
    policy = policy_of(figure, env)
    V = tb.policy_evaluation(env, policy)
    assert_right(figure, V, tb.q_from_v(env, V))
    assert_right(figure, *tb.evaluate_bellman(env, policy))


@figures(lambda figure: "sweeps" in figure)
def test_sweeps(figure):
    env, start = env_of(figure), np.zeros(len(figure["values"]))
    in_place = figure["update"] == "in_place"
    V = tb.truncated_policy_evaluation(
        env, policy_of(figure, env), start, figure["sweeps"], in_place=in_place
    )
    assert_allclose(V, figure["values"], rtol=1e-14)
    assert not start.any()
    assert_right(figure, mk.steps(env, "uniform", in_place=in_place)[figure["sweeps"] - 1].values)


@figures(lambda figure: figure["policy"] == "optimal")
@pytest.mark.parametrize(
    "method", [tb.policy_iteration, tb.truncated_policy_iteration, tb.value_iteration]
)
def test_iterations_give_a_policy_that_earns_the_optimum(figure, method):
    env = env_of(figure)
    policy, V = method(env)
    assert_right(figure, V)
    assert_allclose(policy.sum(axis=1), 1)
    assert_right(figure, tb.policy_evaluation(env, policy.argmax(axis=1)))


@figures(lambda figure: figure["policy"] == "optimal")
def test_linear_program(figure):
    assert_right(figure, *tb.optimal_bellman(env_of(figure)))


@figures(lambda figure: "greedy_actions" in figure)
def test_improvement_shares_ties(figure):
    policy = tb.policy_improvement(env_of(figure), figure["values"])
    for row, greedy in zip(policy, figure["greedy_actions"], strict=True):
        shared = np.isin(range(len(row)), greedy or range(len(row)))
        assert_allclose(row, shared / shared.sum())


def test_q_of_one_state_is_discounted():
    student = env_of({"model": "student"})
    assert_allclose(tb.q_from_v(student, [6, 6, 8, 10, 0], 3, gamma=0.5), [10, 1 + 8.4 / 2])


@pytest.mark.parametrize(("minimize", "best"), [(False, "cheap"), (True, "dear")])
def test_a_missing_action_is_never_best(minimize, best):
    rows = [("a", "cheap", "b", 1, -1), ("a", "dear", "b", 1, -2), ("b", "other", "c", 1, -5)]
    mdp = mk.from_table(rows, minimize=minimize)
    V, Q = tb.optimal_bellman(mdp)
    assert mdp.actions[(Q.argmin if minimize else Q.argmax)(axis=1)[0]] == best
    assert mdp.actions[tb.policy_improvement(mdp, V)[0].argmax()] == best


def test_no_sweeps_give_a_copy():
    V = np.arange(16.0)
    same = tb.truncated_policy_evaluation("FrozenLake-v1", "uniform", V, max_it=0)
    assert same is not V
    assert same.tolist() == V.tolist()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda env: tb.q_from_v(env, np.zeros(3)), "16 states"),
        (lambda env: tb.q_from_v(env, np.zeros(16), s=16), "0 to 15"),
        (lambda env: tb.policy_improvement(env, np.zeros(16), gamma=2), "discount"),
        (lambda env: tb.truncated_policy_evaluation(env, "uniform", np.zeros(16), -1), "max_it"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(mk.ModelError, match=words):
        call("FrozenLake-v1")


RIGHT = np.eye(4)[[3, 3, 3, 3]]


@pytest.mark.parametrize(
    "values",
    [
        lambda mdp, **gamma: tb.value_iteration(mdp, **gamma)[1],
        lambda mdp, **gamma: tb.policy_iteration(mdp, **gamma)[1],
        lambda mdp, **gamma: tb.truncated_policy_iteration(mdp, **gamma)[1],
        lambda mdp, **gamma: tb.policy_evaluation(mdp, RIGHT, **gamma),
        lambda mdp, **gamma: tb.truncated_policy_evaluation(mdp, RIGHT, np.zeros(4), 3, **gamma),
        lambda mdp, **gamma: tb.evaluate_bellman(mdp, RIGHT, **gamma)[0],
        lambda mdp, **gamma: tb.optimal_bellman(mdp, **gamma)[0],
        lambda mdp, **gamma: tb.q_from_v(mdp, tb.optimal_bellman(mdp, **gamma)[0], **gamma).max(1),
    ],
)
def test_gamma_is_the_models_discount_unless_it_is_given(values):
    corridor = mk.examples.gridworld("S..G", discount=0.9)
    assert_allclose(values(corridor), [-2.71, -1.9, -1, 0], atol=1e-8)
    assert_allclose(values(corridor, gamma=1), [-3, -2, -1, 0], atol=1e-8)


def test_a_loop_that_stops_far_from_the_answer_is_finished():
    mdp = mk.from_table([(0, 0, 0, 1, 1)], discount=1 - 2**-17)
    assert tb.value_iteration(mdp, theta=1e-6)[1][0] == pytest.approx(2**17, abs=1e-6)
