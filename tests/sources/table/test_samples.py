from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import mdpkit as mk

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
        found = mk.solve(mk.from_samples(log, unseen=unseen))
        assert found.values == pytest.approx([1 - 3, -9, 0])


def test_confidence_takes_exact_intervals_jointly():
    counts = {("safe", 1): 700, ("safe", 0): 300, ("lucky", 1): 4, ("lucky", 0): 1, ("sure", 0): 2}
    log = [
        {"s": "s", "a": a, "sp": f"end {r}", "r": r, "done": 1, "n": n}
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
        ([*LOG, ("a", "Go", 1.0, "a")], "'go' and 'Go' seem to be the same"),
        (FRAME.drop("sp"), "no next_state column"),
    ],
)
def test_a_faulty_log_names_the_cause(log, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.from_samples(log)
