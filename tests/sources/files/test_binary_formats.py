import gzip
import io
import json
import lzma
import tarfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import mdpkit as mk
from tests.sources.files.samples import ROWS
from tests.sources.helpers import listed, load_text, outcomes


def umb(system=(), annotations=(), **arrays):
    """By default a chain of two states, both of which lead to state 0."""
    counts = {"#players": 0, "#states": 2, "#choices": 2, "#branches": 2}
    index = {
        "format-version": 1,
        "transition-system": {"time": "discrete", "branch-probability-type": {"type": "double"}}
        | counts
        | dict(system),
        "annotations": dict(annotations),
    }
    members = {"index.json": json.dumps(index).encode()}
    for name, array in ({"branch-to-probability": np.ones(2)} | arrays).items():
        members[f"{name}.bin"] = bytes(array)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_umb_defaults(tmp_path, pack):
    mdp = load_text(tmp_path, "m.umb", pack(umb()))
    assert outcomes(mdp) == listed([(0, 0, 0, 1, 0), (1, 0, 0, 1, 0)])
    assert mdp.start is None


@pytest.mark.parametrize("size", [128, 256])
def test_umb_rational_rewards_add_up(tmp_path, size):
    def rationals(*parts):
        return b"".join(part.to_bytes(size // 16, "little", signed=True) for part in parts)

    places = ["states", "choices", "branches"]
    about = {"alias": "Pay", "applies-to": places, "type": {"type": "rational", "size": size}}
    arrays = {f"annotations/rewards/r/{to}/values": rationals(-1, 4, 2, 1) for to in places}
    mdp = load_text(tmp_path, "m.umb", umb((), {"rewards": {"r": about}}, **arrays))
    assert mdp.named_rewards["Pay"].tolist() == [-0.75, 6]


@pytest.mark.parametrize(
    ("kind", "ends"),
    [
        ({"type": "double-interval", "size": 128}, [0.25, 0.5, 0.25, 1, 1, 1]),
        ({"type": "rational-interval", "size": 256}, [1, 4, 1, 2, 1, 4, *[1, 1] * 3]),
    ],
)
def test_umb_intervals(tmp_path, kind, ends):
    arrays = {"branch-to-probability": ends, "branch-to-target": [1, 0, 1]}
    arrays = {k: np.array(v) for k, v in (arrays | {"choice-to-branches": [0, 2, 3]}).items()}
    data = umb({"#branches": 3, "branch-probability-type": kind}, **arrays)
    mdp = load_text(tmp_path, "m.umb", data)
    found = [mk.solve(mdp, reach=[1], horizon=1, optimistic=best).values[0] for best in (0, 1)]
    assert found == pytest.approx([0.25, 0.5])


def test_storms_own_interval_file(shared):
    """Storm's robust and cooperative values."""
    mdp = mk.load(shared / "models/umb/robot.umb")
    found = [mk.solve(mdp, reach="goal1", optimistic=best).start_value for best in (False, True)]
    assert found == pytest.approx([0.4, 0.6])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (umb({"time": "stochastic"}), "continuous-time"),
        (umb({"#players": 2}), "game"),
        (umb({"branch-probability-type": {"type": "double-interval"}}), "16 bytes"),
        (umb({"#branches": 2**50}), "memory"),
        (umb({"#states": "two"}), "index does not follow"),
        (umb(**{"branch-to-target": np.zeros(3)}), "24 bytes"),
        (umb(**{"choice-to-branches": np.array([0, 3, 2])}), "does not rise"),
        (umb(**{"branch-to-target": np.array([1, 1])})[:2048], "cut short"),
        (gzip.compress(umb())[:-4], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_umb(tmp_path, data, words):
    with pytest.raises(mk.ModelError, match=f"m.umb.*{words}"):
        load_text(tmp_path, "m.umb", data)


@pytest.mark.parametrize(("env", "value"), [("FrozenLake-v1", 14 / 17), ("Taxi-v4", 7.93)])
def test_storm_gets_our_value(tmp_path, env, value):
    stormpy = pytest.importorskip("stormpy")
    mk.save(mk.from_gym(env), tmp_path / "m.umb")
    model = stormpy.build_model_from_umb(tmp_path / "m.umb")
    result = stormpy.model_checking(model, stormpy.parse_properties("Rmax=? [C<=2000]")[0])
    assert np.mean([result.get_value(s) for s in model.initial_states]) == pytest.approx(value)


def test_npz(tmp_path):
    path, P = tmp_path / "m.npz", np.array([[0.75, 0.25], [1, 0], [0, 1]])
    np.savez(
        path, Q=P, R=[3, 1, 0], s_indices=[0, 0, 1], a_indices=["go", "stay", "stay"], beta=0.5
    )
    assert (outcomes(mk.load(path)), mk.load(path).discount) == (listed(ROWS), 0.5)
    np.savez(path, moves=[np.eye(2)] * 2, C=[1, 2], start=1)
    with pytest.raises(mk.ModelError, match=r"m\.npz.*two ways"):
        mk.load(path, columns={"probability": "moves"})
    mdp = mk.load(path, columns={"probability": "moves"}, layout="ass")
    assert (mdp.rewards.tolist(), mdp.start.tolist(), mdp.minimize) == ([1, 1, 2, 2], [0, 1], True)


def test_npz_refuses_pickles_and_huge_claims(tmp_path):
    np.savez(tmp_path / "m.npz", P=np.array([None]), R=0)
    with pytest.raises(mk.ModelError, match="pickles"):
        mk.load(tmp_path / "m.npz")
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        for name in "P.npy", "R.npy":
            with archive.open(name, "w") as member:
                header = {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 3}
                np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(mk.ModelError, match="memory"):
        mk.load(tmp_path / "m.npz")


@pytest.mark.skipif(not find_spec("icu_sepsis"), reason="icu-sepsis is not installed")
def test_icu_sepsis():
    path = Path(find_spec("icu_sepsis").origin).parent / "envs/assets/dynamics.npz"
    assert mk.solve(mk.load(path)).start_value == pytest.approx(0.875142, abs=1e-6)


def test_umb_says_that_it_drops_terminal_rewards(tmp_path):
    lost = mk.save(mk.from_pairs([[0, 1]], [0, 5], [0]), tmp_path / "m.umb")
    assert any("rewards of terminal states" in loss for loss in lost)
