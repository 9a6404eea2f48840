import pytest


def test_the_policy_is_the_best_within_the_step_limit(mdpkit):
    score = mdpkit("play FrozenLake8x8-v1 --episodes 20 --json").json
    assert score["expected"] == pytest.approx(0.9132201502)
    assert score["interval"][0] <= score["mean"] <= score["interval"][1]
    assert score["solved"] == (score["mean"] >= 0.85)


def test_a_trace_stays_out_of_the_json(mdpkit):
    outcome = mdpkit("play CliffWalking-v1 --trace --json")
    assert outcome.json["returns"] == [-13]
    assert len(outcome.err.splitlines()) == 13


def test_a_policy_file(mdpkit):
    score = mdpkit("play machine.csv --policy habit.csv --start worn --max-steps 3 --json").json
    assert abs(score["mean"]) == 12


def test_a_policy_file_acts_on_raw_observations(mdpkit):
    mdpkit("solve Blackjack-v1 --output best.csv")
    score = mdpkit("play Blackjack-v1 --policy best.csv --episodes 5 --json").json
    assert score["expected"] == pytest.approx(score["optimum"])


def test_a_random_agent_needs_no_model(mdpkit):
    out = mdpkit("play MountainCar-v0 --policy random --episodes 2").out
    assert "mean return -200" in out
    assert "Not solved" in out


def test_a_model_is_played_in_its_own_words(mdpkit):
    out = mdpkit("play machine_replacement --trace --max-steps 2").out
    assert "did keep, cost 0" in out
    assert "mean cost" in out
    assert "@" in mdpkit("play gridworld --render").out


def test_a_policy_by_step_is_played_for_its_steps(mdpkit):
    mdpkit("solve machine.csv --horizon 1 --output plan.csv")
    score = mdpkit("play machine.csv --policy plan.csv --start worn --episodes 1 --json").json
    assert (score["costs"], score["cut_off"]) == ([4], 0)
