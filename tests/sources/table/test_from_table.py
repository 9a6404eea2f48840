from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.sources.table.cells import parse_number
from mdpkit.sources.table.spelling import misspellings
from tests.sources.helpers import MACHINE, listed, outcomes

HEADERS = ["From", "action", "Next state", "p", "Cost (EUR)"]


def polars_frame(rows):
    return pl.DataFrame(rows, HEADERS, orient="row")


@pytest.mark.parametrize(
    "table",
    [
        [dict(zip(HEADERS, row, strict=True)) for row in MACHINE],
        dict(zip(HEADERS, zip(*MACHINE, strict=True), strict=True)),
        polars_frame(MACHINE),
        polars_frame(MACHINE).cast({"From": pl.Categorical}).lazy(),
        pd.DataFrame(MACHINE, columns=HEADERS),
        pd.DataFrame(MACHINE, columns=HEADERS).set_index(HEADERS[:2]),
    ],
)
def test_tables_with_headers(table):
    mdp = mk.from_table(table)
    assert outcomes(mdp) == listed(MACHINE)
    assert mdp.minimize


def test_names_go_in_and_come_out():
    rows = [((0, 1), 2.5, "7", Fraction(1, 4), 1), ((0, 1), 2.5, frozenset(), "75%", 2, True)]
    assert mk.from_table(rows).states == ((0, 1), "7", frozenset())
    assert mk.from_table(pd.DataFrame([(*rows[0][:3], 1, 0)], columns=HEADERS)).states[0] == (0, 1)
    assert mk.from_table(np.array([[9, 0, 3, 1.0, 0.5]])).states == (3, 9)
    assert mk.from_table(MACHINE, states=["x", "usé", "new"]).states == ("x", "usé", "new")


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([str, int, lambda n: 10**n]), st.booleans())
def test_frames_agree_with_rows(seed, name, shuffled):
    rng = np.random.default_rng(seed)
    pairs = [(s, a) for s in rng.permutation(12)[:8].tolist() for a in rng.permutation(4).tolist()]
    rows = [
        (name(s), name(a), name(t), 1 / 32, float(t))
        for s, a in pairs
        for t in rng.integers(15, size=32).tolist()
    ]
    if shuffled:
        rng.shuffle(rows)
    ours, plain = mk.from_table(polars_frame(rows)), mk.from_table(rows)
    assert (ours.states, ours.actions) == (plain.states, plain.actions)
    assert outcomes(ours) == outcomes(plain)


def test_columns_can_be_named():
    table = {"was": [0], "did": [0], "is": [0], "p": [1], "gain": [2], "cost": [3], "reward:t": [4]}
    mdp = mk.from_table(
        table, columns={"state": "was", "action": "did", "to": "is", "reward": "gain"}
    )
    assert (mdp.rewards[0], mdp.named_rewards["t"][0], mdp.minimize) == (2, 4, False)
    assert "cost" in mdp.about.notes[0]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ([], "no transitions"),
        ("model.csv", "use load"),
        ({0: {0: []}}, "from_gym"),
        ([(0, 0, 0)], r"rows\[0\]"),
        ([([0], 0, 0, 1, 0)], "hashable"),
        ([(0, 0, None, 1, 0)], "next state is empty"),
        ([(0, 0, 0, 1, 0, "maybe")], "true or false"),
        ({"s": [0], "a": [0], "to": [0], "p": [1], "gain": [1]}, "no reward or cost column"),
        ({"s": [0], "a": [0], "to": [0], "p": [1], "r": [1], "cost": [1]}, "'cost' holds a second"),
        ({"s": [0], "from": [0], "a": [0], "to": [0], "p": [1]}, "both 's' and 'from'"),
    ],
)
def test_bad_tables(table, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.from_table(table)


def test_a_misspelt_next_state_must_be_declared_or_done():
    with pytest.raises(mk.ModelError, match=r"'Worn' has no rows.*Did you mean 'worn'"):
        mk.from_table([("worn", "run", "Worn", 1, 0)])
    assert mk.from_table([("worn", "run", "Worn", 1, 0), ("Worn",)]).n_states == 2
    assert mk.from_table([("worn", "run", "Worn", 1, 0, True)]).n_states == 2


@pytest.mark.parametrize(
    ("dead_end", "living", "is_slip"),
    [
        *((slip, "worn", True) for slip in ("WORN", "wron", "wor", "wornn", "worm", "worn ")),
        ("worn_out", "Worn out", True),
        ("casse", "cassé", True),
        ("7.0", "7", True),
        ("7", 7, True),
        ("s10", "s1", False),
        ("state 9", "state 8", False),
        ("room b", "room a", False),
        ("sold", "old", False),
        ("-1", "1", False),
        ("1 11", "11 1", False),
        ("goal", "start", False),
    ],
)
def test_slips(dead_end, living, is_slip):
    assert misspellings([dead_end], [living]) == ({dead_end: living} if is_slip else {})


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("25 %", ".", 0.25),
        ("1 / 4", ".", 0.25),
        ("-$1,200.50", ".", -1200.5),
        ("1.200,5 €", ",", 1200.5),
        ("(3)", ".", -3),
        ("\u22122e-1", ".", -0.2),
        ("1/0", ".", None),
        ("1 1/2", ".", None),
        ("1,2,3", ".", None),
        ("1_0", ".", None),
    ],
)
def test_typed_numbers(text, mark, number):
    assert parse_number(text, mark) == number
