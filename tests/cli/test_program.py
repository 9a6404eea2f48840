from pathlib import Path

import pytest

import mdpkit as mk

MAKER = """import mdpkit as mk
print("building")
def model(pay, discount=0.5):
    rule = lambda x, a: {"x": x, "reward": pay * a}
    return mk.from_rules(rule, state={"x": [0]}, action={"a": [0, 1]}, discount=discount, start=0)
if __name__ == "__main__":
    raise SystemExit(3)
"""


def test_a_program_gives_its_model(mdpkit):
    Path("shop.py").write_text(MAKER)
    solved = mdpkit("solve shop.py --env pay=3 --json --output policy.csv")
    assert solved.json["start_value"] == pytest.approx(6)
    again = mdpkit("evaluate shop.py --env pay=4 --json --policy policy.csv")
    assert again.json["start_value"] == pytest.approx(8)
    Path("fixed.py").write_text(MAKER + "model = model(1)")
    assert "fixed.py" in mdpkit("info fixed.py").out


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x = 1\ny = z", "", "shop.py, line 2: NameError"),
        ("x = 1\n\ny = (", "", "shop.py, line 3: SyntaxError"),
        ("raise SystemExit", "", "shop.py, line 1: SystemExit"),
        ("x = 1", "", "defines no `model`"),
        ("model = 1", "", "not an MDP"),
        ("model = 1", "--env a=1", "to be a function"),
        (MAKER, "", "--env pay=VALUE"),
        (MAKER, "--env pey=1", "no argument 'pey'"),
        (MAKER, "--env pay=1 --env discount=2", "shop.py, line 5: The discount"),
        (MAKER.replace("pay * a", "oops"), "--env pay=1", "shop.py, line 4"),
    ],
)
def test_a_fault_is_named_without_a_traceback(mdpkit, text, options, message):
    Path("shop.py").write_text(text)
    status, _, err = mdpkit(f"solve shop.py {options}")
    assert (status, message in err, "Traceback" in err) == (2, True, False), err


def test_nothing_else_runs_a_program(mdpkit):
    Path("shop.py").write_text("open('ran', 'w').close()")
    with pytest.raises(mk.ModelError):
        mk.load("shop.py")
    assert mdpkit("evaluate machine.csv --policy shop.py").status == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize("more", ["", "model = Mouse()"])
def test_an_environment_is_pointed_to_explore(mdpkit, tmp_path, more):
    (tmp_path / "maze.py").write_text(f"class Mouse:\n    reset = step = None\n{more}")
    assert "mk.explore(" in mdpkit("solve maze.py").err
