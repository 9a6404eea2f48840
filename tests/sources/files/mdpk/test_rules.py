import dataclasses
import json
import pickle
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import mdpkit as mk
from mdpkit.model.shared_rows import SharedRows
from mdpkit.runtime import tuning
from mdpkit.sources.files.mdpk import read_part


def shop(timed=False, ends=True):
    def day(stock, mood, order, demand, t=0):
        sold = np.minimum(stock + order, demand + (mood == "keen"))
        step = {"stock": stock + order - sold, "reward": [0.1 * sold, -0.03 * order * (1 + t)]}
        return step | {"sold": sold} | ({"done": demand == 3} if ends else {})

    return mk.from_rules(
        day if timed else lambda stock, mood, order, demand: day(stock, mood, order, demand),
        state={"stock": range(9), "mood": mk.markov(["calm", "keen"], [[0.7, 0.3], [0.4, 0.6]])},
        action={"order": range(4)},
        noise={"demand": {0: 0.1, 1: 0.3, 2: 0.4, 3: 0.2}},
        allowed=lambda stock, order: stock + order <= 6,
        discount=0.9,
        start=(0, "calm"),
        horizon=300 if timed else None,
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.mdpk"


@pytest.fixture
def never_written(monkeypatch):
    monkeypatch.setattr(tuning, "WRITTEN_WORK", 0)
    monkeypatch.setattr(SharedRows, "written", property(lambda _: pytest.fail("written out")))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("ends", [False, True])
def test_a_model_from_rules_keeps_its_values_and_their_bound(path, never_written, timed, ends):
    mdp = shop(timed, ends)
    (lost,) = mk.save(mdp, path)
    assert "the rules" in lost
    loaded = mk.load(path)
    assert (list(loaded.states.variables), loaded.horizon) == (["stock", "mood"], mdp.horizon)
    assert list(loaded.states) == [(s, mood) for s in range(7) for mood in ("calm", "keen")]
    if timed:  # as in a file, each step by itself: steps that are taken together share one bound
        mdp = dataclasses.replace(mdp, periods=[*mdp.periods])
    for reward in None, "sold":
        before, after = (mk.solve(each, reward=reward) for each in (mdp, loaded))
        assert (after.values.tolist(), after.error_bound) == (
            before.values.tolist(),
            before.error_bound,
        )


def test_the_errors_of_listed_rows_are_kept(path):
    mdp = shop().written_out()
    mk.save(mdp, path)
    loaded = mk.load(path)
    assert (loaded.rows.errors >= mdp.rows.errors).all()
    assert loaded.averaging[None].errors.tolist() == mdp.averaging[None].errors.tolist()


def test_what_steps_share_is_stored_and_loaded_once(path):
    mk.save(shop(timed=True), path)
    assert sum(key.startswith("picks.targets") for key in load_file(path)) == 1
    assert len({id(period.rows) for period in mk.load(path).periods}) == 1


def test_the_fields_of_named_tuples_are_kept(path):
    class Cell(NamedTuple):
        x: int
        y: tuple

    cell = Cell(1, (2, "b"))
    assert mk.save(mk.from_table([(cell, "stay", cell, 1, 0)]), path) == []
    (state,) = pickle.loads(pickle.dumps(mk.load(path).states))
    assert (state, state.y, str(state)) == (cell, (2, "b"), "Cell(x=1, y=(2, 'b'))")


@pytest.mark.parametrize("count", [1, 3, 40])
def test_each_part_writes_out_its_own_rows(path, count):
    mdp, values = shop(), np.arange(14.0)
    mk.save(mdp, path)
    parts = [read_part(path, part, count)[0] for part in range(count)]
    means = np.concatenate([part.rows.matrix() @ values for part in parts])
    assert means == pytest.approx(mdp.rows.expectation(values), abs=1e-13)


def test_parts_and_other_formats_refuse_time(path):
    mk.save(shop(timed=True), path)
    with pytest.raises(mk.ModelError, match="same at every step"):
        read_part(path, 0, 2)
    with pytest.raises(mk.ModelError, match="same at every step"):
        mk.save(mk.load(path), path.with_suffix(".umb"))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".umb"])
def test_other_formats_keep_the_values(path, suffix):
    mdp, path = shop(), path.with_suffix(suffix)
    assert "the names of the state variables (stock, mood)" in mk.save(mdp, path)
    before, after = mk.solve(mdp), mk.solve(mk.load(path, discount=0.9))
    names = range(mdp.n_states) if suffix == ".umb" else mdp.states
    assert [*map(after.value, names)] == pytest.approx(before.values, abs=2e-6)


def first(value):
    return lambda array: np.append(np.array([value], array.dtype), array[1:])


def in_json(change):
    return lambda array: np.frombuffer(change(array.tobytes().decode()).encode(), np.uint8)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("sharing.cells", first(14)),
        ("sharing.cells", first(-16)),
        ("sharing.cells", lambda cells: cells[1:]),
        ("sharing.shapes", first(99)),
        ("sharing.ends", first(0)),
        ("sharing.error", first(-1e-9)),
        ("sharing.0.targets", first(99)),
        ("sharing.0.targets", first(-1)),
        ("sharing.0.probabilities", first(0.123)),
        ("sharing.0.probabilities", first(np.nan)),
        ("sharing.0.row_ptr", lambda offsets: offsets * 2),
        ("picks.targets", first(10**6)),
        ("picks.targets", first(-1)),
        ("picks.error", first(np.nan)),
        ("reward_errors", first(-1)),
        ("state_cells", first(5)),
        ("state_cells", lambda cells: cells + 5),
        ("names", in_json(lambda text: text.replace("keen", "calm"))),
        ("steps", first(-1)),
        ("steps", first(300)),
        ("steps", lambda steps: steps[1:]),
        ("periods", in_json(lambda text: "[]")),
        ("periods", in_json(lambda text: json.dumps([{1: 2}]))),
        ("periods", in_json(lambda text: text.replace("rewards@", "absent@"))),
    ],
)
def test_altered_files_are_refused(path, key, change):
    mk.save(shop(timed=True), path)
    with safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), load_file(path)
    del metadata["sums"], metadata["checksum"]  # as another program might write it
    key = min(stored for stored in arrays if stored.partition("@")[0] == key)
    save_file(arrays | {key: change(arrays[key])}, path, metadata)
    with pytest.raises(mk.ModelError, match="damaged"):
        mk.load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    mk.save(shop(), path)
    whole, values = path.read_bytes(), mk.solve(mk.load(path)).values.tolist()
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with suppress(mk.ModelError):
            assert mk.solve(mk.load(path)).values.tolist() == values
