import numpy as np
import polars as pl
import pytest

import mdpkit as mk


def returns(frame, discount):
    paid = pl.col(frame.columns[-1]) * discount ** pl.col("step")
    return frame.group_by("episode").agg(total=paid.sum())["total"]


def line(reward=1.0):
    return mk.from_table([(i, "on", i + 1, 1, reward) for i in range(3)], start=0)


def test_an_episode_ends_at_a_terminal_state_a_target_the_horizon_or_its_limit():
    best = mk.solve(line())
    assert best.simulate().rows() == [(0, step, step, "on", 1.0) for step in range(3)]
    assert best.simulate(episodes=2, steps=1)["episode"].to_list() == [0, 1]
    assert best.simulate(start=3).rows() == [(0, 0, 3, None, 0.0)]
    assert mk.solve(line(), until=[2], minimize=True).simulate()["cost"].to_list() == [1, 1]
    short = mk.solve(line(), horizon=2, terminal_values=9)
    assert short.simulate(steps=5).rows()[1:] == [(0, 1, 1, "on", 1.0), (0, 2, 2, None, 9.0)]
    assert short.simulate(steps=1)["reward"].to_list() == [1]


def test_a_terminal_reward_is_paid_once():
    paid = line().replace(rewards=[1, 1, 1, 8], discount=0.5)
    assert returns(mk.solve(paid).simulate(), 0.5).item() == 1 + 0.5 + 0.25 + 8 / 8


def test_each_step_has_its_own_model():
    best = mk.solve([line(5.0), line(6.0), line(7.0)])
    assert best.simulate()["reward"].to_list() == [5, 6, 7]


def coin_table():
    rows = [
        (0, "toss", 0, 0.75, 4, False),
        (0, "toss", 0, 0.25, 0, True),
        (0, "wait", 0, 1, 2, False),
    ]
    return mk.from_table(rows, start=0)


def coin_rules():
    def rule(x, move, heads):
        tossed = move == "toss"
        return {"x": x, "reward": np.where(tossed, 4 * heads, 2), "done": tossed & (heads == 0)}

    variables = {"state": {"x": [0]}, "action": {"move": ["toss", "wait"]}}
    return mk.from_rules(rule, **variables, noise={"heads": {0: 0.25, 1: 0.75}}, start=0)


@pytest.mark.parametrize("make", [coin_table, coin_rules])
def test_realised_rewards_average_to_the_value(make):
    mixed = mk.evaluate(make(), [[0.5, 0.5]])  # 2.5 a step, for 8 steps
    by_step = mk.solve(make(), horizon=3)  # wait, toss and toss: 2 + 3 + 0.75 * 3
    for found, value in (mixed, 20), (by_step, 7.25):
        frame = found.simulate(episodes=4000, seed=1)
        totals = returns(frame, 1.0)
        assert abs(totals.mean() - value) < 4 * totals.std() / 4000**0.5
        assert set(frame["reward"]) == {0, 2, 4}
        assert frame.equals(found.simulate(episodes=4000, seed=1))
        assert frame.equals(frame.sort("episode", "step"))


@pytest.mark.parametrize(
    "wrong", [{"episodes": 0}, {"episodes": 10**13}, {"steps": 1.5}, {"seed": "x"}, {"start": 9}]
)
def test_wrong_arguments_are_refused(wrong):
    with pytest.raises(mk.ModelError):
        mk.solve(line()).simulate(**wrong)


def test_named_rewards_are_those_of_the_same_steps():
    best = mk.solve(mk.examples.perishable(life=1, max_order=4))
    days = best.simulate(20, 30, seed=0, rewards=["lost", "expired"])
    assert days.drop("lost", "expired").equals(best.simulate(20, 30, seed=0))
    assert days["lost"].n_unique() > 3
    assert (days["cost"] == 3 * days["order"] + 5 * days["lost"] + 7 * days["expired"]).all()
    unseeded = best.simulate(20, 30, rewards="lost")
    assert ((unseeded["cost"] - 3 * unseeded["order"] - 5 * unseeded["lost"]) % 7 == 0).all()


def test_a_tables_named_rewards_are_simulated_too():
    rows = [
        {"state": s, "action": "go", "to": to, "p": 0.5, "reward": 1, "reward:wear": wear}
        for s, wear in [("a", 2), ("b", 3)]
        for to in "ab"
    ]
    days = mk.solve(mk.from_table(rows), horizon=9, terminal_values=5).simulate(
        4, seed=0, rewards="wear"
    )
    paid = {*days.select("state", "reward", "wear").rows()}
    assert paid <= {("a", 1, 2), ("b", 1, 3), ("a", 5, 0), ("b", 5, 0)}
    assert len(paid) >= 3
