import pytest
from numpy.testing import assert_allclose

import mdpkit as mk
from mdpkit.cli import main
from mdpkit.sources.table.output import write_table


def test_the_student():
    frame = mk.solve(mk.examples.student()).to_frame()
    assert frame.columns == ["state", "value", "action", "runner_up", "regret"]
    assert frame.row(3) == ("class 3", pytest.approx(10), "study", "pub", pytest.approx(0.6))
    assert frame.row(4) == ("asleep", 0, None, None, None)


@pytest.mark.parametrize("question", [{}, {"horizon": 7}, {"reach": "goal"}])
@pytest.mark.parametrize("mixed", [False, True])
def test_the_policy_reads_back(tmp_path, question, mixed):
    lake = mk.from_gym("FrozenLake-v1").replace(labels={"goal": [10]})
    found = mk.evaluate(lake, "uniform", **question) if mixed else mk.solve(lake, **question)
    write_table(found.to_frame(), tmp_path / "policy.csv")
    again = mk.evaluate(lake, mk.read_policy(tmp_path / "policy.csv", lake), **question)
    assert_allclose(again.values, found.values, atol=2e-6)


def test_names_of_mixed_types_become_text():
    frame = mk.solve(mk.from_table([(1, (0, 1), "007", 1, 2)])).to_frame()
    assert frame.select("state", "action").rows() == [("1", "(0, 1)"), ("007", None)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_file_says_that_its_values_are_a_fitted_models_and_still_reads_back(suffix, tmp_path):
    log, path = tmp_path / "log.csv", tmp_path / f"policy.{suffix}"
    log.write_text("state,action,next_state,reward\na,stay,a,0\na,go,b,1\nb,go,a,0\n")
    mdp = mk.from_samples(log, discount=0.5)
    assert mk.solve(mdp).to_frame()["values_of"].to_list() == ["fitted model"] * 2
    assert main(["solve", str(log), "--samples", "--discount", "0.5", "--output", str(path)]) == 0
    assert suffix != "csv" or "fitted model" in path.read_text()
    assert mk.evaluate(mdp, mk.read_policy(path, mdp)).value("a") == pytest.approx(4 / 3)


def test_only_a_stand_in_has_that_column():
    grid = mk.solve(mk.discretize("MountainCar-v0", bins=5), discount=0.9)
    assert grid.to_frame()["values_of"][0] == "grid model"
    assert "values_of" not in mk.solve(mk.examples.student()).to_frame().columns
