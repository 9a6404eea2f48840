"""Answers in the user's variables: lookups, totals, functions, frames and files."""

from collections import namedtuple

import numpy as np
import polars as pl
import pytest

import mdpkit as mk
from mdpkit.sources.table.output import write_table

Cell = namedtuple("Cell", "target value lit")
Move = namedtuple("Move", "a word")
GO, REST = Move(0.1 + 0.2, "=go"), Move(0.0, "rest")


def stairs(**keywords):
    """Climbing from 0 to 3 pays 1 a step, and each climb is an effort of 2."""

    def rule(height, side, up, say):
        pay = 1.0 * (height < 3) * up - 0.5 * (say == "=no")
        return {
            "height": np.minimum(height + up, 3),
            "side": side,
            "reward": pay,
            "effort": 2 * pay,
        }

    state = {"height": range(4), "side": [0.1 + 0.2, 1.234]}
    action = {"up": [0, 1], "say": ["yes", "=no"]}
    return mk.from_rules(rule, state=state, action=action, discount=0.5, start=(0, 0.3), **keywords)


def tuples():
    cells = [Cell(i, None if i else "x", i > 0) for i in range(3)]
    rows = [(cells[i], m, cells[i + (m is GO)], 1, m is GO) for i in range(2) for m in (GO, REST)]
    return mk.from_table([(*row[:4], float(row[4])) for row in rows], discount=0.5)


def test_states_are_found_by_their_variables():
    best = mk.solve(stairs())
    assert best.value(side=0.3, height=1) == pytest.approx(1.5)
    assert best.action(height=1, side=0.3) == best.action((1, 0.3), 0) == (1, "yes")
    assert best.optimal_actions(height=3, side=0.3) == [(0, "yes"), (1, "yes")]
    assert best.runner_up(height=0, side=0.3) == ((1, "=no"), pytest.approx(0.5))
    assert mk.solve(tuples()).action(target=0, value="x", lit=False) == GO
    for given, variables in [((), {}), ((), {"height": 1}), (((1, 0.3),), {"height": 1})]:
        with pytest.raises(mk.ModelError):
            best.value(*given, **variables)


def test_a_total_is_under_the_same_policy_and_question():
    assert mk.solve(stairs()).total("effort") == pytest.approx(2 * 1.75)
    short = mk.solve(stairs(), horizon=2, discount=1, terminal_values=100)
    assert short.total("effort") == pytest.approx(4)
    with pytest.raises(mk.ModelError, match="effort"):
        short.total("efort")


def test_a_function_is_a_policy():
    mdp = stairs()
    found = mk.evaluate(mdp, lambda height: (np.int64(height < 2), "yes"))
    assert found.start_value == pytest.approx(1.5)
    late = mk.evaluate(mdp, lambda t, **state: {"up": t, "say": "yes"}, horizon=2)
    assert late.start_value == pytest.approx(0.5)
    assert mk.solve(mdp, initial_policy=lambda: (0, "yes")).start_value == pytest.approx(1.75)
    for function in (lambda cell: GO if cell.lit else REST), (lambda lit: GO if lit else REST):
        assert mk.evaluate(tuples(), function).values == pytest.approx([0, 1, 0])
    plain = mk.from_table([("a", "x", "b", 1, 3), ("a", "y", "b", 1, 5)])
    assert mk.evaluate(plain, lambda state: {"a": "x"}[state]).value("a") == 3


@pytest.mark.parametrize("wrong", [None, 7, [1, "yes"], ([], []), np.zeros(2)])
def test_a_wrong_return_value_names_the_state(wrong):
    with pytest.raises(mk.ModelError, match=r"in state \(2, 0.3"):
        mk.evaluate(stairs(), lambda height: wrong if height == 2 else (0, "yes"))


def test_a_function_of_an_unknown_variable_is_refused():
    with pytest.raises(mk.ModelError, match=r"'hight'.*height, side"):
        mk.evaluate(stairs(), lambda hight: 0)


def test_frames_have_a_column_for_each_variable():
    frame = mk.solve(stairs()).to_frame()
    assert frame.columns == [
        "height",
        "side",
        "value",
        "up",
        "say",
        "runner_up_up",
        "runner_up_say",
        "regret",
    ]
    assert frame["height"].to_list() == [0, 0, 1, 1, 2, 2, 3, 3]
    frame = mk.solve(tuples()).to_frame()
    assert frame.columns[:5] == ["state", "value", "action", "runner_up", "regret"]
    assert frame.row(0)[5:] == (0, "x", False, GO.a, "=go")
    assert frame.columns[5:] == ["target", "state_value", "lit", "a", "word"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("make", [stairs, tuples])
def test_files_are_read_back(tmp_path, make, suffix):
    mdp, path = make(), tmp_path / f"policy.{suffix}"
    answers = [mk.solve(mdp), mk.evaluate(mdp, "uniform"), mk.solve(mdp, horizon=2)]
    if suffix == "parquet":  # each read starts a process, so one answer has every kind of column
        answers = [mk.evaluate(mdp, np.stack([a.probabilities for a in answers[:2]]), horizon=2)]
    for found in answers:
        frame = found.to_frame().reverse()
        for written in frame, frame.select(pl.exclude("state", "action")):
            write_table(written, path)
            policy = mk.read_policy(path, mdp)
            again = mk.evaluate(mdp, policy, horizon=found.objective.horizon)
            assert again.values == pytest.approx(found.values)


def test_faults_in_a_file_are_named(tmp_path):
    path, frame = tmp_path / "policy.csv", mk.solve(stairs()).to_frame()
    edited = mk.solve(tuples()).to_frame().with_columns(action=pl.lit(str(REST)))
    for mdp, table, message in [
        (stairs(), frame.drop("side"), "no column 'side'"),
        (stairs(), frame.with_columns(side=0.31), "no state with height=0, side=0.31"),
        (stairs(), frame.with_columns(up=5), "no action with up=5"),
        (stairs(), frame[1:], "has no row"),
        (tuples(), edited, "Change both"),
    ]:
        write_table(table, path)
        with pytest.raises(mk.ModelError, match=message):
            mk.read_policy(path, mdp)
