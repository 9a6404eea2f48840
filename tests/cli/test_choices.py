import math
from pathlib import Path

import pytest

BET = "state,action,next_state,{}\n"


@pytest.fixture(autouse=True)
def files(mdpkit):
    """One step: a bet that wins 10 or nothing, or a sure 4."""
    Path("bet.csv").write_text(
        BET.format("probability,reward") + "s,bet,won,0.5,10\ns,bet,lost,0.5,0\ns,keep,lost,1,4\n"
    )
    Path("vague.csv").write_text(
        BET.format("low,high,reward") + "s,bet,won,0.3,0.7,10\ns,bet,lost,0.3,0.7,0\n"
        "s,keep,lost,1,1,4\n"
    )
    Path("log.csv").write_text(
        "s,a,r,sp\n" + "s,bet,10,won\n" * 3 + "s,bet,0,lost\ns,keep,4,lost\n"
    )


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("bet.csv --uncertainty 0.05", 4.5),
        ("bet.csv --uncertainty 0.05 --optimistic", 5.5),
        ("bet.csv --uncertainty L1=0.1", 4.5),
        ("bet.csv --temperature 2", 2 * math.log(math.exp(2.5) + math.exp(2))),
        ("vague.csv", 4),
        ("vague.csv --optimistic", 7),
        ("vague.csv --uncertainty none", 5),
        ("log.csv --samples --unseen 0", 7.5),
        ("log.csv --samples --unseen 2", 8.5),
        ("log.csv --samples --unseen 0 --uncertainty confidence=0.95", 4),
    ],
)
def test_the_options_ask_their_questions(mdpkit, line, value):
    found = mdpkit(f"solve {line} --start s --discount 0.5 --json").json
    assert found["start_value"] == pytest.approx(value)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solve bet.csv --uncertainty wide", "a width such as 0.05, or l1=0.1"),
        ("solve bet.csv --uncertainty 5", "from 0 to 1, such as 0.05"),
        ("solve bet.csv --uncertainty confidence=0.9", "Give --uncertainty 0.05"),
        ("solve vague.csv --temperature 1", "--uncertainty none sets"),
        ("solve bet.csv --steps --temperature 1", "leave out --temperature"),
        ("solve bet.csv --steps --uncertainty 0.1", "leave out --uncertainty"),
        ("solve bet.csv --unseen 0", "give --samples too"),
        ("solve log.csv", "--samples"),
        ("solve log.csv --samples", "--unseen 0"),
        ("solve log.csv --samples --rescale", "--rescale does not apply to the log"),
        ("play bet.csv --policy random --temperature 1", "--temperature chooses a policy"),
    ],
)
def test_mistakes_are_named_as_options(mdpkit, line, words):
    status, _, err = mdpkit(line)
    assert (status, words in err) == (2, True), err


def test_json_says_what_was_asked_and_gives_the_chances(mdpkit):
    soft = mdpkit("solve bet.csv --temperature 1 --discount 0.5 --json").json
    assert soft["objective"].endswith("with entropy at temperature 1")
    chances = soft["probabilities"][soft["states"].index("s")]
    assert chances == pytest.approx({"bet": 1 / (1 + math.exp(-1)), "keep": 1 / (1 + math.e)})
    safe = mdpkit("solve vague.csv --json").json
    assert (safe["uncertainty"], safe["optimistic"]) == ("the model's intervals", False)
    assert "probabilities" not in safe


def test_the_value_within_the_step_limit_is_as_doubtful(mdpkit):
    line = "solve FrozenLake-v1 --uncertainty 0.05 --json"
    within = mdpkit(line).json["within_step_limit"]["start_value"]
    assert within == mdpkit(f"{line} --horizon 100").json["start_value"] < 0.7


def test_a_soft_policy_by_step_is_read_back(mdpkit):
    line = "machine.csv --temperature 3 --json"
    solved = mdpkit(f"solve {line} --horizon 3 --output soft.xlsx").json
    again = mdpkit(f"evaluate {line} --policy soft.xlsx").json
    assert again["values"] == pytest.approx(solved["values"])
    assert solved["probabilities"][0] != solved["probabilities"][2]
    assert again["probabilities"][2][1] == pytest.approx(solved["probabilities"][2][1])
    played = mdpkit("play machine.csv --horizon 3 --temperature 3 --json").json
    assert played == mdpkit("play machine.csv --horizon 3 --policy soft.xlsx --json").json


def test_standard_output_alone_says_that_values_are_fitted(mdpkit):
    line = "log.csv --samples --unseen 0 --start s"
    out = " ".join(mdpkit(f"solve {line}").out.split())
    assert "Start value 7.5 in the fitted model True value not known, and likely worse" in out
    assert "state fitted value action" in out
    assert "ran in the fitted model" in mdpkit(f"play {line}").out
    for command in "solve", "play":
        assert mdpkit(f"{command} {line} --json").json["values_of"] == "fitted model"


def test_info_tells_of_intervals_and_counts(mdpkit):
    assert "on 2 transitions, up to 0.4 wide" in mdpkit("info vague.csv").out
    assert "5 steps, 1 to 4 a pair" in mdpkit("info log.csv --samples --unseen 0").out
    mdpkit("convert log.csv log.mdpk --samples --unseen 0")
    found = mdpkit("info log.mdpk --json").json
    assert (found["samples"], found["intervals"]) == (5, False)
    assert "True value" in mdpkit("solve log.mdpk").out


def test_a_frontier_is_printed_written_and_drawn(mdpkit):
    Path("job.csv").write_text(
        BET.format("probability,reward,reward:spend") + "s,rest,t,1,0,0\ns,work,t,1,10,4\n"
    )
    line = "frontier job.csv reward spend --start s"
    assert "2.5 or more" in mdpkit(f"{line} -o corners.csv --plot corners.svg").out
    assert Path("corners.csv").read_text().startswith("reward,spend,price_from,price_to")
    assert "<svg" in Path("corners.svg").read_text()
    low, high = mdpkit(f"{line} --json").json["corners"]
    assert high["totals"] == pytest.approx({"reward": 10, "spend": 4})
    assert low["prices"] == [pytest.approx(2.5), "inf"]
    found = mdpkit("frontier job.csv spend reward --start s --minimize --high reward --json").json
    assert (found["aims"], len(found["corners"])) == ({"spend": "low", "reward": "high"}, 2)
    assert "--start" in mdpkit("frontier job.csv reward spend").err
    assert "overwrite the input" in mdpkit(f"{line} -o job.csv").err
