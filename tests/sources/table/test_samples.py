from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import mdpkit as mk
from tests.sources.table.books import workbook

LOG = [("a", "go", 2.0, "b")] * 2 + [
    ("a", "go", 5.0, "b"),
    ("a", "go", -1.0, "a"),
    ("b", "rest", 0.0, "b"),
]
FRAME = pl.DataFrame(LOG, ["s", "a", "r", "sp"], orient="row")


def assert_fitted(mdp):
    assert sorted(mdp.transitions("a", "go")) == [("a", 0.25, -1, False), ("b", 0.75, 3, False)]
    assert (mdp.actions_in("a"), mdp.actions_in("b")) == (["go"], ["rest"])


@pytest.mark.parametrize(
    "log",
    [
        FRAME,
        FRAME.to_dicts(),
        LOG,
        [(s, a, t, r) for s, a, r, t in LOG],
        pd.DataFrame(LOG, columns=["obs", "action", "reward", "next_obs"]),
        FRAME.with_columns(episode=1, step=pl.int_range(5), done=True, terminated=False),
        FRAME.with_columns(done=True, truncated=True),
        FRAME.group_by(pl.all(), maintain_order=True).len("count"),
    ],
)
def test_a_log_in_each_form(log):
    assert_fitted(mk.from_samples(log))


def test_a_file_and_a_saved_fit(tmp_path):
    FRAME.write_csv(tmp_path / "log.csv", separator=";")
    assert_fitted(mdp := mk.from_samples(tmp_path / "log.csv", discount=0.5))
    assert mk.save(mdp, tmp_path / "m.mdpk") == []
    assert any("counts" in lost for lost in mk.save(mdp, tmp_path / "m.csv"))
    first, second = (
        mk.solve(m, uncertainty=mk.Confidence(0.5)) for m in (mdp, mk.load(tmp_path / "m.mdpk"))
    )
    assert repr(first) == repr(second)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_shares_and_means_agree_with_counting(seed):
    rng = np.random.default_rng(seed)
    log = [*zip(*rng.integers([4, 2, 4, 5, 2], size=(200, 5)).T.tolist(), strict=True)]
    mdp = mk.from_samples(log, columns=["s", "a", "sp", "cost", "done"])
    assert mdp.minimize
    for (s, a), count in Counter(row[:2] for row in log).items():
        for t, p, r, done in mdp.transitions(s, a):
            paid = [row[3] for row in log if (*row[:3], row[4]) == (s, a, t, done)]
            assert (p, r) == pytest.approx((len(paid) / count, np.mean(paid)), rel=1e-15)


def test_a_state_that_is_never_left_needs_a_value():
    log = [("a", "go", 1.0, "b", False), ("a", "go", 1.0, "b", True), ("a", "go", 1.0, "c", True)]
    with pytest.raises(
        mk.ModelError, match=r"rows\[0\]: state 'b' is reached without done.*unseen=0"
    ):
        mk.from_samples(log)
    for unseen in -9, {"b": -9}:
        with pytest.raises(mk.ModelError, match=r"rows\[1\]: .* ends in 'b' here, but elsewhere"):
            mk.from_samples(log, unseen=unseen)
        found = mk.solve(mk.from_samples(log[::2], unseen=unseen))
        assert found.values == pytest.approx([1 - 4.5, -9, 0])
    assert mk.solve(mk.from_samples(log, unseen=0), reach=["b"]).value("a") == pytest.approx(2 / 3)


def values(log, **keywords):
    return mk.solve(mk.from_samples(log, **keywords), discount=0.9).values.tolist()


@pytest.mark.parametrize(
    "log",
    [
        [(0, 0, 0, 1.0), (1, 0, 1, 0.0)],
        [(0, 0, 0, 1, False), (1, 0, 1, -1, True)],
        [(0, 0, 1.0, 1), (1, 0, 2.0, 0)],
        [(0, 0, 0.5, 1, 1), (1, 1, 2.0, 0, 0)],  # the next action, as in SARSA
        [(0, True, 0.5, 1, False), (1, False, 2.0, 0, True)],
        [("a", 0, "b", False), ("b", 0, "a", True)],
        [(0, 0, 0.5, False), (1, 0, 1.5, True)],
        [(0, 0, 1, 1, False), (1, 0, None, 0, True)],
        [(0.5, 0, 1, 1.5), (1.5, 0, 2, 0.5)],
    ],
)
def test_the_order_of_a_tuple_is_never_guessed(log):
    with pytest.raises(mk.ModelError, match="unclear in which order"):
        mk.from_samples(log)


@pytest.mark.parametrize("end", [None, np.nan, -1])
def test_an_ending_needs_no_next_state(end):
    log = [(0, 0, 0.5, 1.0, False), (1, 0, 1, end, True)]
    for each in log, pd.DataFrame(log, columns=["s", "a", "r", "sp", "done"]):
        found = mk.solve(mk.from_samples(each), discount=0.9)
        assert (found.value(0), found.value(1)) == pytest.approx((1.4, 1))
    with pytest.raises(mk.ModelError, match=r"rows\[1\]: .* empty, but the step is not done"):
        mk.from_samples([log[0][:4], (1, 0, 1, None)])


SWING = pytest.approx([0.9 / 0.19, 1 / 0.19])  # between two states, of which the second pays 1


def test_whole_numbers_are_the_same_with_a_decimal_point(tmp_path):
    (path := tmp_path / "log.csv").write_text("s,a,r,sp\n0,0,0,1.0\n1,0.0,1,0.0\n")
    assert values(path) == values(path, unseen=0) == SWING
    assert [*mk.from_samples(path).actions] == [0]


@pytest.mark.parametrize(
    ("left", "reached"),
    [
        ("(0, 1)", "[0, 1]"),
        ("(0, 1)", "[0. 1.]"),
        ("(0, 1)", "(np.int64(0), np.int64(1))"),
        ("7", "7.0"),
        (7, "7"),
        (0.3, 0.1 + 0.2),
        (0.1 + 0.2, 0.3),
        ("in stock", "in_stock"),
        ("broken", "borken"),
    ],
)
def test_unseen_does_not_hide_a_slip(left, reached):
    log = {"s": ["start", left], "a": [0, 0], "r": [0, 1], "sp": [reached, "start"]}
    for unseen in None, 0:
        with pytest.raises(mk.ModelError, match=r"never left\. Did you mean"):
            mk.from_samples(log, unseen=unseen)
    assert mk.solve(mk.from_samples(log, unseen={reached: 2})).value("start") == 2


STEPS = {"s": [0, 0, 1], "a": [0, 0, 0], "r": [1, 0, 0], "sp": [0, 1, 1]}


@pytest.mark.parametrize(
    "header", ["n", "size", "len", 0, "weight", "visits", "No. of cases", "step_count"]
)
def test_a_column_that_may_hold_counts_is_asked_about(header):
    log = pd.DataFrame(STEPS | {header: [99, 1, 1]})
    with pytest.raises(mk.ModelError, match=r"may bear on the answer\. If it is how often"):
        mk.from_samples(log)
    assert values(log, columns={"count": header})[0] == pytest.approx(0.99 / (1 - 0.891))
    for none in None, "":
        assert values(log, columns={"count": none})[0] == pytest.approx(0.5 / 0.55)


@pytest.mark.parametrize("header", ["Count", "cnt", "occurrences"])
def test_the_column_of_counts_is_named(header):
    mdp = mk.from_samples(STEPS | {header: [3, 1, 1]})
    assert mdp.transitions(0, 0)[0].probability == 0.75
    assert f"The column {header} gives the counts." in mdp.about.notes


@pytest.mark.parametrize("header", ["d", "not_done", "mask", "is_last", "discount", "duration"])
def test_other_columns_that_may_bear_on_the_answer_are_refused(header):
    with pytest.raises(mk.ModelError, match=f"{header!r} .* bear on the answer"):
        mk.from_samples(STEPS | {header: [1, 0, 1]})


@pytest.mark.parametrize("done", ["done", "dones", "is_done", "ended", "finished", "episode_end"])
@pytest.mark.parametrize("cut", ["truncated", "timeouts", "TimeLimit.truncated", "is_truncated"])
def test_a_time_limit_is_no_end(done, cut):
    log = {"s": [0, 1], "a": [0, 0], "r": [0, 1], "sp": [1, 0]}
    assert values(log | {done: [0, 1], cut: [0, 1]}) == SWING
    assert values(log | {done: [0, 1], cut: [0, 0]}) == pytest.approx([0.9, 1])
    assert values(log | {"terminals": [0, 1], cut: [0, 1]}) == pytest.approx([0.9, 1])


def test_a_list_of_columns_heads_a_log_that_has_no_headers(tmp_path):
    frame, listed = pd.DataFrame([(0, 0, 0, 1), (1, 0, 1, 0)]), ["s", "a", "r", "sp"]
    frame.to_csv(tmp_path / "log.csv", index=False, header=False)
    assert values(frame, columns=listed) == SWING
    assert values(tmp_path / "log.csv", columns=listed) == SWING
    assert_fitted(mk.from_samples(FRAME, columns=listed))
    for log, columns in (FRAME, ["s", "a", "sp", "r"]), (frame, listed[:3]):
        with pytest.raises(mk.ModelError, match="a list of columns is for"):
            mk.from_samples(log, columns=columns)


def test_a_fitted_policy_is_evaluated_in_the_true_model():
    found = mk.solve(mk.from_samples({"s": [0], "a": [0], "r": [1], "sp": [1], "done": [1]}))
    rows = [(0, 0, 1, 1, 3), (1, 0, 1, 1, 0), (1, 1, 1, 1, 0)]
    assert mk.evaluate(mk.from_table(rows), found).values.tolist() == [3, 0]
    with pytest.raises(mk.ModelError, match="no action for state 1"):
        mk.evaluate(mk.from_table([*rows, (1, 2, 0, 1, 0)]), found)
    assert found.to_frame()["values_of"].to_list() == ["fitted model"] * 2
    lake = mk.from_samples([(s, 2, 0.5, s, True) for s in range(16)], actions=range(4))
    cautious = mk.solve(lake, uncertainty=mk.Confidence(), discount=0.9)
    plain = mk.evaluate("FrozenLake-v1", [2] * 16, discount=0.9)
    assert mk.evaluate("FrozenLake-v1", cautious).values == pytest.approx(plain.values, abs=2e-6)
    with pytest.raises(mk.ModelError, match="not of one for each step"):
        mk.solve([lake, lake], uncertainty=mk.Confidence())


def test_confidence_takes_exact_intervals_jointly():
    counts = {("safe", 1): 700, ("safe", 0): 300, ("lucky", 1): 4, ("lucky", 0): 1, ("sure", 0): 2}
    log = [
        {"s": "s", "a": a, "sp": f"end {r}", "r": r, "done": 1, "count": n}
        for (a, r), n in counts.items()
    ]
    fitted = mk.from_samples(log)
    claimed, cautious = mk.solve(fitted), mk.solve(fitted, uncertainty=mk.Confidence(0.9))
    assert (claimed.action("s"), cautious.action("s")) == ("lucky", "safe")
    lows = [binomtest(k, n).proportion_ci(1 - 0.1 / 4).low for k, n in [(700, 1000), (4, 5)]]
    assert cautious.q[0] == pytest.approx([*lows, 0], abs=1e-6)
    for text in repr(claimed), claimed._repr_html_(), repr(cautious):
        assert "not the true ones" in " ".join(text.split())
    assert "every successor" in " ".join(repr(cautious).split())
    rows = [("s", "safe", "end 1", 0.6, 1, True), ("s", "safe", "end 0", 0.4, 0, True)]
    assert mk.evaluate(mk.from_table(rows), cautious).value("s") == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ([], "no steps"),
        ([(0, 0, 1, 0), (1, 0, 0, 1)], "unclear in which order"),
        ([*LOG, ("a", "go")], r"rows\[5\]"),
        (FRAME.with_columns(count=0.5), "row 0: .* whole number"),
        (FRAME.with_columns(count=0), "no steps"),
        (FRAME.with_columns(r=None), "row 0: .* the r is empty"),
        (FRAME.with_columns(probability=1), "a log has no column 'probability'"),
        (FRAME.rename({"r": "revenue"}), "unclear what a step pays"),
        (FRAME.rename({"r": "rew"}).with_columns(cost=1), "unclear what a step pays"),
        ([*LOG, ("a", "Go", 1.0, "a")], "'go' and 'Go' seem to be the same"),
        ([(f"s{s}", 0, 0.5, f"n{s + 1}") for s in range(3)], "no next state, such as 'n1', is"),
        (FRAME.drop("sp"), "no next_state column"),
    ],
)
def test_a_faulty_log_names_the_cause(log, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.from_samples(log)


@pytest.mark.parametrize("gap", ["", "  ", ",,,"])
def test_blank_lines_in_a_log_are_no_steps(tmp_path, gap):
    lines = ["state,action,reward,next_state", "a,go,1,a", gap, "a,go,3,a", gap, gap]
    (path := tmp_path / "log.csv").write_text("\n".join(lines) + "\n")
    mdp = mk.from_samples(path)
    assert (mdp.transitions("a", "go"), mdp.doubt.counts.tolist()) == ([("a", 1, 2, False)], [2])
    path.write_text("\n".join([*lines, ",,5,"]) + "\n")
    with pytest.raises(mk.ModelError, match="line 7"):
        mk.from_samples(path)


def test_whole_floats_are_numbered_as_integers_are(tmp_path):
    log, listed = np.array([[1, 0, 1, 0], [0, 0, 0, 1.0]]), ["s", "a", "r", "sp"]
    np.savetxt(tmp_path / "log.csv", log, delimiter=",")
    for each in log, pd.DataFrame(log), tmp_path / "log.csv":
        assert mk.from_samples(each, columns=listed).states == range(2)
        assert values(each, columns=listed) == SWING
    np.savetxt(tmp_path / "log.csv", log * [1.5, 1, 1, 1.5], delimiter=",")
    assert [*map(float, mk.from_samples(tmp_path / "log.csv", columns=listed).states)] == [1.5, 0]


def test_what_stands_beside_a_log_is_not_dropped_in_silence(tmp_path):
    rows = [["Discount factor: 0.5"], ["s", "a", "r", "sp"], ["on", "go", 1, "on"]]
    path = workbook(tmp_path / "log.xlsx", {"About": [["From the pilot"]], "Log": rows})
    assert mk.solve(mk.from_samples(path)).value("on") == pytest.approx(2)
    (path := tmp_path / "log.json").write_text('{"gamma": 0.5, "log": [{"s": 0, "a": 0, "sp": 0}]}')
    with pytest.raises(mk.ModelError, match="its discount"):
        mk.from_samples(path)


@pytest.mark.parametrize(
    ("own", "other"), [("reward", "cum_reward"), ("cost", "price"), ("reward", "cost")]
)
def test_the_choice_that_a_refusal_suggests_is_the_logs_own_amount(own, other):
    log = {"s": [0], "a": [0], "sp": [0], own: [2], other: [9]}
    with pytest.raises(mk.ModelError, match=f"column '{other}'.*columns={{'{own}': '{own}'}}"):
        mk.from_samples(log)
    assert mk.from_samples(log, columns={own: own}).rewards.tolist() == [2]


def test_a_second_amount_is_refused_until_one_is_chosen():
    log = {"s": [0], "a": [0], "sp": [0], "cost": [2], "episode_return": [9]}
    assert mk.solve(mk.from_samples(log), discount=0.5).values[0] == pytest.approx(4)
    with pytest.raises(mk.ModelError, match="unclear what a step pays"):
        mk.from_samples(log | {"revenue": [5]})
    chosen = mk.from_samples(log | {"revenue": [5]}, columns={"reward": "revenue"})
    assert mk.solve(chosen, discount=0.5).values[0] == pytest.approx(10)


UNPAID = {"s": [0, 0], "a": [0, 0], "sp": [1, 2], "done": [1, 1]}


@pytest.mark.parametrize("cells", [[3, 0], ["3", "0"], [True, False]])
@pytest.mark.parametrize("header", ["score", "Punkte", "paid", "episode_return"])
def test_numbers_that_may_be_the_reward_are_asked_about(header, cells):
    log = {"episode": [1, 2]} | UNPAID | {header: cells}
    with pytest.raises(mk.ModelError, match=f"{{'reward': '{header}'}}.*{{'reward': ''}}"):
        mk.from_samples(log)
    assert values(log, columns={"reward": header})[0] == pytest.approx(float(cells[0]) / 2)
    for none in None, "":
        assert values(log, columns={"reward": none})[0] == 0


def test_a_log_with_no_reward_answers_reach(tmp_path):
    beside = {"episode": [1, 2], "t": [5, 5], "patientId": [7, 8], "ward": ["east", "west"]}
    pd.DataFrame(UNPAID | beside).to_csv(tmp_path / "log.csv")
    best = mk.solve(mk.from_samples(tmp_path / "log.csv"), reach=[1])
    assert best.value(0) == pytest.approx(0.5)


@pytest.mark.parametrize("second", ["cost", "Revenue"])
def test_logs_and_tables_refuse_a_second_amount_alike(second):
    steps, messages = {"s": [0], "a": [0], "sp": [0], "r": [1], second: [2]}, set()
    for read, table in (mk.from_samples, steps), (mk.from_table, steps | {"p": [1]}):
        with pytest.raises(mk.ModelError, match=f"'{second}' holds a second amount") as refusal:
            read(table)
        messages.add(str(refusal.value))
        assert read(table, columns={"reward": "r"}).rewards.tolist() == [1]
    assert len(messages) == 1


@pytest.mark.parametrize("cell", ["5 USD", "USD 5", "1,200 dollars", "5k", "Rs. 40"])
def test_an_amount_with_its_unit_is_not_dropped(cell):
    steps = {"s": [0], "a": [0], "sp": [0], "revenue": [cell]}
    with pytest.raises(mk.ModelError, match="the column 'revenue'"):
        mk.from_samples(steps)
    for read, more in (mk.from_samples, {"cost": [1]}), (mk.from_table, {"cost": [1], "p": [1]}):
        with pytest.raises(mk.ModelError, match="'revenue' holds a second amount"):
            read(steps | more)
        assert read(steps | more | {"revenue": ["as in the 2019 survey"]}).rewards.tolist() == [1]


@pytest.mark.parametrize(("role", "header"), [("count", "n"), ("count", "count"), ("done", "mask")])
def test_a_column_that_was_left_out_is_not_asked_about_again(role, header):
    log = {"s": [0, 0], "a": [0, 0], "sp": [1, 2], "Episode #": [1, 2], header: [1, 3]}
    mdp = mk.from_samples(log, columns={role: ""}, unseen=0)
    assert mk.solve(mdp, reach=[1]).value(0) == pytest.approx(0.5)


@pytest.mark.parametrize(("dropped", "paid"), [("cost", 1), ("reward", 2)])
def test_one_of_two_amounts_may_be_left_out(dropped, paid):
    log = {"s": [0], "a": [0], "sp": [0], "reward": [1], "cost": [2]}
    mdp = mk.from_samples(log, columns={dropped: ""})
    assert (mdp.rewards.tolist(), mdp.minimize) == ([paid], dropped == "reward")
