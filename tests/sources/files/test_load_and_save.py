import gzip
import json
import os
import random
import time
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from tests.sources.files.samples import CSV, ROWS, TEXTS
from tests.sources.helpers import load_text, outcomes

TYPED = st.text("ab7 0=+-@',;\"\n_é#", min_size=1, max_size=4).map(str.strip).filter(bool)
ORDINARY = st.recursive(
    st.integers() | st.floats(allow_nan=False) | st.text() | st.binary() | st.booleans()
    | st.fractions() | st.dates() | st.datetimes() | st.timedeltas(),
    lambda inner: st.tuples(inner, inner | st.none()) | st.frozensets(inner, max_size=2),
    max_leaves=4,
)  # fmt: skip


@st.composite
def models(draw, names):
    states, actions = (draw(st.lists(names, min_size=1, max_size=4, unique=True)) for _ in "sa")
    rng = random.Random(draw(st.integers(0, 999)))
    rows = [
        (state, action, rng.choice(states), chance, rng.randint(-9, 9) / 8, rng.random() < 0.2)
        for state in states[: rng.randint(1, len(states))]
        for action in rng.sample(actions, rng.randint(1, len(actions)))
        for chance in (1 / 3, 2 / 3)
    ]
    headers = "state", "action", "next_state", "probability", "reward", "done"
    table = [dict(zip(headers, row, strict=True)) | {"reward:Time": 2} for row in rows]
    settings = {"start": {states[0]: 1}, "labels": {"Last one": [states[-1]]}, "discount": 0.9}
    return mk.from_table(table, states=states, minimize=rng.random() < 0.5, **settings)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def saved_and_loaded(mdp, path):
    lost = mk.save(mdp, path)
    return mk.load(path), " ".join(lost)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_tables_round_trip(folder, parquet_in_process, suffix):
    @settings(max_examples=30)
    @given(models(TYPED) | models(st.integers(-5, 10**17)))
    def check(mdp):
        assert_table_round_trip(mdp, folder / f"m.{suffix}")

    check()


def assert_table_round_trip(mdp, path):
    back, lost = saved_and_loaded(mdp, path)
    assert outcomes(back, str) == outcomes(mdp, str)
    assert (back.n_states, back.minimize) == (mdp.n_states, mdp.minimize)
    assert (back.named_rewards["Time"] == 2).all()
    assert all(part in lost for part in ("discount (0.9)", "start", "Last one"))
    assert list(back.states) == list(mdp.states) or "states" in lost


@settings(max_examples=40)
@given(models(ORDINARY))
def test_mdpk_is_lossless(folder, mdp):
    back, lost = saved_and_loaded(mdp, folder / "m.mdpk")
    assert (back.states, back.actions, lost) == (mdp.states, mdp.actions, "")
    assert [*map(type, back.states)] == [*map(type, mdp.states)]
    assert (back.discount, back.minimize, back.about) == (mdp.discount, mdp.minimize, mdp.about)
    for state in mdp.states:
        for action in mdp.actions_in(state):
            assert back.transitions(state, action) == mdp.transitions(state, action)
    for part in "rewards", "start", "labels", "named_rewards":
        np.testing.assert_equal(getattr(back, part), getattr(mdp, part))


@settings(max_examples=25)
@given(models(TYPED))
def test_umb_keeps_the_answers(folder, mdp):
    back, lost = saved_and_loaded(mdp, folder / "m.umb")
    for question in {"discount": 0.9}, {"reach": "Last one"}, {"reward": "Time", "horizon": 3}:
        ours, theirs = (
            mk.solve(model.replace(discount=1), minimize=False, **question) for model in (mdp, back)
        )
        assert theirs.values[: mdp.n_states] == pytest.approx(ours.values, abs=1e-5)
        assert theirs.start_value == pytest.approx(ours.start_value, abs=1e-5)
    assert "names of the states" in lost


def mutated(data, rng):
    at = rng.randrange(len(data))
    piece = rng.choice(
        [b"", b"-", b"9" * 19, b" ", b"\n", b'"', b"nan", b":", b"[", rng.randbytes(1)]
    )
    return rng.choice(
        [
            data[:at],
            data[:at] + piece + data[at + rng.randrange(3) :],
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + data[rng.randrange(len(data)) :],
        ]
    )


def mutated_member(source, path, rng):
    """A zip file's checksums would otherwise shield its reader."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        victim = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, mutated(old.read(name), rng) if name == victim else old.read(name))


def valid_file(path):
    if path.name in TEXTS:
        path.write_text(TEXTS[path.name])
    elif path.suffix == ".npz":
        np.savez(path, P=[[[1.0], [1.0]]], R=[2.0], start=0, discount=0.5)
    else:
        mk.save(mk.from_table([*ROWS, (1, "end", 0, 1, 0, True)], start=0), path)
    if path.suffix == ".umb":
        path.write_bytes(gzip.decompress(path.read_bytes()))
    return path


@pytest.mark.parametrize("name", [*TEXTS, "m.umb", "m.mdpk", "m.npz", "m.xlsx", "m.parquet"])
def test_a_mutated_file_is_a_model_or_a_model_error(tmp_path, name):
    source, path = valid_file(tmp_path / name), tmp_path / f"mutated{name}"
    count = int(os.environ.get("MDPKIT_MUTATIONS", 60))
    for seed in range(count // 6 if name == "m.parquet" else count):
        rng = random.Random(seed)
        path.write_bytes(mutated(source.read_bytes(), rng))
        if zipfile.is_zipfile(source) and seed % 2:
            mutated_member(source, path, rng)
        began = time.process_time()
        with suppress(mk.ModelError):
            rows = mk.load(path).rows
            assert rows.expectation(np.ones(rows.n_states)) + rows.ending == pytest.approx(1)
        assert time.process_time() - began < 20, seed  # a hang, not a speed target


def test_other_peoples_files(shared):
    for entry in json.loads((shared / "models/expected.json").read_text()):
        mdp, options = mk.load(shared / "models" / entry["file"]), dict(entry["options"])
        if "target" in options:
            options["reach" if options.pop("reach", False) else "until"] = options.pop("target")
        best = mk.solve(mdp, **options)
        values = {state: best.value(state) for state in entry["values"]}
        assert mdp.n_states == entry["states"]
        tolerance = entry.get("tolerance", 2e-6)
        expected = {state: float(value) for state, value in entry["values"].items()}
        assert values == pytest.approx(expected, rel=tolerance, abs=tolerance), entry["file"]


def test_settings_replace_the_files_own(tmp_path):
    settings = {"discount": 0.5, "minimize": True, "start": "1", "labels": {"home": [0]}}
    mk.save(load_text(tmp_path, "m.txt", TEXTS["m.txt"]), tmp_path / "m.mdpk")
    for name in "m.txt", "m.mdpk":
        mdp = mk.load(tmp_path / name, **settings)
        assert (mdp.discount, mdp.minimize, mdp.start.tolist()) == (0.5, True, [0, 1])
        assert list(mdp.labels) == ["end", "home"]


def test_bad_requests(tmp_path):
    mdp = load_text(tmp_path, "m.drn", CSV, format="csv")
    for call, words in [
        (lambda: mk.load(tmp_path / "absent.csv"), "does not exist"),
        (lambda: mk.load(tmp_path), "is a folder"),
        (lambda: mk.load(tmp_path / "m.drn", format="yaml"), "Choose from csv"),
        (lambda: mk.load(tmp_path / "m.drn", sheet="a"), "sheet= does not apply"),
        (lambda: mk.save(mdp, tmp_path / "m.drn"), "formats to write"),
        (lambda: mk.save(mk.from_table([(1, 0, "1", 1, 0, True)]), tmp_path / "m.csv"), "mdpk"),
    ]:
        with pytest.raises(mk.ModelError, match=words):
            call()
    assert [file.name for file in tmp_path.iterdir()] == ["m.drn"]


def test_umb_says_that_it_loses_forbidden_states(tmp_path):
    mdp = mk.from_table([("a", "go", "b", 1, 1), ("b", "go", "b", 1, -np.inf)])
    assert "some states are forbidden" in " ".join(mk.save(mdp, tmp_path / "m.umb"))
