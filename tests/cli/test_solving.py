import json
import shlex
from pathlib import Path

import pytest


def test_a_lake_shows_both_answers(mdpkit):
    status, out, err = mdpkit("solve FrozenLake-v1")
    assert (status, err) == (0, "")
    assert "0.823529  with no step limit" in out
    assert "0.744190  within the environment's 100 steps" in out
    assert "Error bound" in out


def test_json(mdpkit):
    answer = mdpkit("solve FrozenLake-v1 --json").json
    assert answer["states"] == [str(state) for state in range(16)]
    assert answer["start_value"] == pytest.approx(14 / 17, abs=answer["error_bound"] + 1e-15)
    assert answer["policy"][4:6] == ["0", None]
    assert answer["within_step_limit"]["start_value"] == pytest.approx(0.7441902878)


@pytest.mark.parametrize("no", ["false", "False", "no", "0"])
def test_env_arguments(mdpkit, no):
    answer = mdpkit(f"solve FrozenLake-v1 --env is_slippery={no} --discount 0.5 --json").json
    assert answer["start_value"] == pytest.approx(0.5**5)


def test_a_table_in_its_own_names(mdpkit):
    # V(good) = 0.45 (V(good) + V(worn)), and V(worn) = 5 + 0.9 V(good).
    answer = mdpkit("solve machine.csv --discount 0.9 --start worn --json").json
    assert answer["values"] == pytest.approx([450 / 29, 550 / 29])
    assert (answer["policy"], answer["start_value"]) == (["run", "fix"], pytest.approx(550 / 29))


def test_infinite_values_are_explained(mdpkit):
    outcome = mdpkit("solve machine.csv --json")
    assert outcome.json["values"] == ["inf", "inf"]
    assert "every policy" in outcome.err
    assert "--discount" in outcome.err
    assert "--average" in outcome.err


def test_evaluate_shows_the_loss(mdpkit):
    command = "evaluate machine.csv --policy habit.csv --discount 0.9"
    assert f"at most {40 - 550 / 29:.6f}, in state worn" in mdpkit(command).out
    assert mdpkit(f"{command} --json").json["loss"][1] == pytest.approx(40 - 550 / 29)


@pytest.mark.parametrize("question", ["--discount 0.9", "--horizon 3", "--average"])
def test_the_output_is_an_optimal_policy(mdpkit, question):
    assert mdpkit(f"solve machine.csv {question} --output best.xlsx").status == 0
    asked = "" if "horizon" in question else question  # the table's steps give the horizon
    assert "is optimal" in mdpkit(f"evaluate machine.csv {asked} --policy best.xlsx").out


def test_a_horizon_gives_a_policy_for_each_step(mdpkit):
    policy = mdpkit("solve machine.csv --horizon 2 --json").json["policy"]
    assert policy == [["run", "fix"], ["run", "run"]]


def test_report_and_plot(mdpkit):
    assert mdpkit("solve FrozenLake-v1 --report r.html --plot p.png").status == 0
    assert "0.744190" in Path("r.html").read_text(encoding="utf-8")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_steps(mdpkit):
    out = mdpkit("evaluate gridworld --policy uniform --steps --max-sweeps 2").out
    assert " 0.00 -1.75 -2.00 -2.00" in out
    assert out.count("Q(up)") == 2
    steps = mdpkit("evaluate gridworld --policy uniform --in-place --json").json["steps"]
    assert steps[0]["values"][:4] == [0, -1, -1.25, -1.3125]
    assert "study: 10, pub: 9.4" in mdpkit("solve student --steps --method policy_iteration").out


def test_a_limit_gives_status_1(mdpkit):
    status, out, err = mdpkit("solve FrozenLake-v1 --method value_iteration --max-iterations 2")
    assert (status, out) == (1, "")
    assert "--max-iterations 2" in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solve FrozenLake-v0", "FrozenLake-v1"),
        ("solve studnet", "Did you mean student?"),
        ("solve absent.csv", "does not exist"),
        ("solve student --discount 2", "from 0 to 1"),
        ("solve student --discount lots", "discount"),
        ("solve student --env size=3", "no argument 'size'"),
        ("solve FrozenLake-v1 --env is_slippery", "equals sign"),
        ("solve FrozenLake-v1 --env is_slippery=flase", "Did you mean false?"),
        ("solve machine.csv --bins 3", "--bins does not apply"),
        ("solve MountainCar-v0 --bins many", "give a count"),
        ("solve student --steps --average", "--steps"),
        ("solve student --start nowhere", "nowhere"),
        ("evaluate student", "--policy"),
        ("solve machine.csv --output ./machine.csv", "overwrite"),
        ("evaluate machine.csv --policy habit.csv --output habit.csv", "overwrite"),
        ("play machine.csv --policy habit.csv --record habit.csv", "overwrite"),
        ("convert machine.csv machine.csv", "overwrite"),
        ("solve absent.csv --output nowhere/out.csv", "Cannot write"),
        ("solve absent.csv --report out.txt", ".html"),
    ],
)
def test_bad_input_gives_status_2_and_changes_nothing(mdpkit, line, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = mdpkit(line)
    assert (status, out) == (2, "")
    assert words in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_other_peoples_files(mdpkit, shared):
    for entry in json.loads((shared / "models/expected.json").read_text()):
        asked = entry["options"]
        words = ["solve", str(shared / "models" / entry["file"]), "--json"]
        words += ["--discount", str(asked["discount"])] + ["--minimize"] * asked["minimize"]
        if "target" in asked:
            words += ["--reach" if asked.get("reach") else "--until", asked["target"]]
        if "reward" in asked:
            words += ["--reward", asked["reward"]]
        answer = mdpkit(shlex.join(words)).json
        found = dict(zip(answer["states"], map(float, answer["values"]), strict=True))
        slack = 1e-6 + entry.get("tolerance", 1e-8)
        for state, value in entry["values"].items():
            assert found[state] == pytest.approx(float(value), rel=slack, abs=slack), entry["file"]


def test_the_steps_of_policy_iteration_are_its_policies(mdpkit):
    status, out, err = mdpkit("solve CliffWalking-v1 --steps --method policy_iteration")
    assert (status, "settled" in err) == (0, False)
    assert out.count("Sweep ") == out.count("takes over") + 1 < 10
    assert "The values have settled." in out


def test_an_evaluations_report_draws_its_loss(mdpkit):
    mdpkit("evaluate student --policy uniform --report r.html")
    assert "<h2>Loss</h2>" in Path("r.html").read_text(encoding="utf-8")


def test_a_number_of_sweeps_asks_to_see_them(mdpkit):
    steps = mdpkit("solve machine.csv --discount 0.5 --max-sweeps 1 --json").json["steps"]
    assert [sweep["values"] for sweep in steps] == [[0, 4]]
