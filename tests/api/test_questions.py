"""What `evaluate` and `replace` take from what the user has already said."""

import inspect
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mdpkit as mk


@pytest.fixture
def machine():
    rows = [
        ("new", "run", "worn", 1, 4),
        ("worn", "run", "worn", 1, 1),
        ("worn", "fix", "new", 1, 0),
    ]
    return mk.from_table(rows, discount=0.5)


@pytest.mark.parametrize(
    ("asked", "value"),
    [
        ({"discount": 0.9}, 4 / 0.19),
        ({"average": True}, 2),
        ({"horizon": 3, "discount": 1, "terminal_values": {"worn": 10}}, 18),
        ({"until": ["worn"]}, 4),
        ({"reach": ["worn"], "avoid": ["new"]}, 0),
        ({}, 16 / 3),
    ],
)
def test_a_solution_is_evaluated_under_its_own_question(machine, asked, value):
    best = mk.solve(machine, **asked)
    assert mk.evaluate(machine, best, tol=1e-9).value("new") == pytest.approx(value, abs=1e-8)


def test_a_question_given_to_evaluate_comes_first_but_other_rewards_are_none():
    mdp = mk.from_pairs([[1.0]], [1], [0], named_rewards={"time": [3]}, discount=0.5)
    best = mk.solve(mdp, discount=0.9)
    assert mk.evaluate(mdp, best, horizon=2).value(0) == 1.5
    assert mk.evaluate(mdp, best, reward="time").value(0) == pytest.approx(30, abs=1e-6)


def test_both_functions_show_the_same_keywords():
    solve, evaluate = (inspect.signature(f).parameters for f in (mk.solve, mk.evaluate))
    assert [*solve.values()][1:] == [*evaluate.values()][2:]
    with pytest.raises(mk.ModelError, match="no keyword 'beta'; choose from discount, minimize"):
        mk.solve("FrozenLake-v1", beta=0.9)
    with pytest.raises(mk.ModelError, match=r"give discount=0\.9"):
        mk.solve("FrozenLake-v1", gamma=0.9)


def test_rewards_come_back_in_the_order_that_replace_takes():
    P, cost = [[0.5, 0.5], [0, 1], [1, 0], [1, 0], [0, 1]], [0, 10, 1, 4, np.inf]
    states, actions = [0, 1, 0, 1, 0], [0, 0, 1, 1, 2]
    named = {"cost": [0, 10, 1, 4, 0]}
    mdp = mk.from_pairs(P, cost, states, actions, named_rewards=named, minimize=True, discount=0.9)
    assert (mdp.rewards.tolist(), mdp.named_rewards["cost"].tolist()) == (cost, named["cost"])
    for doubled in 2 * mdp.named_rewards["cost"], 2 * mdp.rewards:
        assert mk.solve(mdp.replace(rewards=doubled)).values == pytest.approx([20, 26], abs=1e-6)


def test_labelled_arguments_are_matched_by_name(machine):
    def backwards(*numbers):
        return pd.Series(numbers, index=["worn", "new"])

    table = pd.DataFrame({"fix": [7, 0], "run": [1, 4]}, index=["worn", "new"])
    for rewards in table, table.stack():
        assert machine.replace(rewards=rewards).rewards.tolist() == [4, 1, 7]
    assert machine.replace(rewards=backwards(1, 2)).rewards.tolist() == [2, 1, 1]
    assert machine.replace(start=backwards(1, 0)).start.tolist() == [0, 1]
    assert mk.solve(machine, horizon=0, terminal_values=backwards(1, 2)).values.tolist() == [2, 1]
    assert mk.solve(machine, reach=backwards(True, False), horizon=0).values.tolist() == [0, 1]
    chances = pd.DataFrame({"fix": [1, 0], "run": [0, 1]}, index=["worn", "new"])
    for policy in backwards("fix", "run"), backwards(1, 0), chances:
        assert mk.evaluate(machine, policy).action("worn") == "fix"


def test_a_solution_prints_on_a_stream_without_arrows(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", stream)
    print(
        mk.solve("FrozenLake-v1"), mk.solve(mk.from_table([("雪", "é", "end", 1, 1)])), flush=True
    )
    text = stream.buffer.getvalue().decode("cp1252")
    assert all(part in text for part in ("< ^ ^ ^", "\\u96ea", "é"))


TWO_STATES = [("a", "x", "a", 1, 1), ("a", "y", "b", 1, 0), ("b", "x", "b", 1, 2)]


def test_a_solution_keeps_its_own_question_by_name():
    mdp, final = mk.from_table(TWO_STATES, discount=0.5), np.array([0.0, 5.0])
    answer = mk.solve(mdp, horizon=2, terminal_values=final)
    final[:] = 100
    for model in mdp, mk.from_table(TWO_STATES, discount=0.5, states=["b", "a"]):
        assert mk.evaluate(model, answer).value("a") == pytest.approx(0.5 * 2 + 0.25 * 5)


def test_a_target_that_can_be_read_only_once_is_kept():
    mdp = mk.from_table(TWO_STATES)
    answer = pickle.loads(pickle.dumps(mk.solve(mdp, reach=(state for state in "b"))))
    assert mk.evaluate(mdp, answer).values.tolist() == [1, 1]


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_series_of_numbered_actions_means_the_same_in_any_order(order):
    mdp = mk.from_table([(s, a, s, 1, a) for s in (0, 1) for a in (1, 2, 3)], discount=0.5)
    for chosen, values in ([1, 3], [2, 6]), ([0, 2], [2, 6]):
        assert mk.evaluate(mdp, pd.Series(chosen)[order]).values == pytest.approx(values)
    with pytest.raises(mk.ModelError, match="names or their positions"):
        mk.evaluate(mdp, pd.Series([1, 2])[order])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_steps_by_states_is_matched_by_its_columns(frame):
    mdp, policy = mk.from_table(TWO_STATES), frame({"b": [0, 0, 0], "a": [0, 1, 0]})
    assert mk.evaluate(mdp, policy, horizon=3).values == pytest.approx([1 + 0 + 2, 6])
