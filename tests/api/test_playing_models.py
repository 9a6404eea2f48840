import numpy as np
import pytest

import mdpkit as mk


def shop():
    """Stock runs from -3 to 5, two are sold each day, and an order must fit on the shelf."""

    def day(stock, order):
        return [(max(stock + order - 2, -3), 1, -abs(stock + order - 2) - order)]

    return mk.from_function(0, lambda stock: range(6 - stock), day, discount=0.9)


def top_up(stock):
    return max(0, 3 - stock)


def test_a_function_gets_the_states_name_in_play_as_in_evaluate():
    assert mk.play(shop(), top_up, episodes=1, max_steps=10).mean == -4 - 9 * 3
    assert mk.evaluate(shop(), top_up).start_value == pytest.approx(-4 - 0.9 * 30)
    assert mk.play(mk.examples.student(), lambda state: "study", episodes=1).mean == 6


def test_a_function_of_variables_and_the_step(capsys):
    def day(stock, shelf, order):
        return {"stock": order + 0 * stock, "shelf": shelf, "reward": 1.0 * stock}

    variables = {"state": {"stock": [5, 7], "shelf": ["top"]}, "action": {"order": [5, 7]}}
    mdp = mk.from_rules(day, **variables, horizon=3, start=(5, "top"))
    assert mk.play(mdp, lambda stock, t: 12 - stock if t else 5, trace=True).mean == 17
    assert capsys.readouterr().out.splitlines()[1] == "0.1: in (stock=5, shelf=top), did 7, got 5"


class Stubborn:
    def __init__(self, action):
        self.decide = lambda observation: action


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (lambda stock: 8, "action 8 in state 0"),
        (lambda stock: "all", "'all' in state 0"),
        (Stubborn(8), "action 8 in state 0"),
        (Stubborn(-1), "action -1 in state 0"),
    ],
)
def test_an_action_that_the_state_lacks_is_an_error(policy, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.play(shop(), policy, episodes=1, max_steps=10)


def test_a_solution_is_matched_by_names():
    rows = [("a", "go", "b", 1, 1), ("a", "stop", "end", 1, 0), ("b", "stop", "end", 1, 5)]
    mdp, reordered = mk.from_table(rows, start="a"), mk.from_table(rows[::-1])
    assert mk.play(mdp, mk.solve(reordered), episodes=1).mean == 6
    assert mk.play(mdp, mk.solve(mk.to_env(mdp)), episodes=1).mean == 6
    with pytest.raises(mk.ModelError, match="'go' in state 'a'"):
        mk.play(mk.from_table(rows[1:], start="a"), mk.solve(mdp))


def test_traces_have_names_and_costs(capsys):
    mdp = mk.from_table([("a", "dear", "b", 1, 5), ("a", "cheap", "b", 1, 2)], minimize=True)
    steps, score = [], mk.play(mdp, trace=True)
    assert capsys.readouterr().out == "0.0: in a, did cheap, cost 2, reached b, terminated\n"
    assert str(score).splitlines()[:2] == ["Model: mean cost 2", "Exact expected cost: 2"]
    assert (score.costs.tolist(), score.returns.tolist()) == ([2], [-2])
    coin = mk.play(mdp, "random", trace=steps.append)
    assert {step[2:6] for step in steps} == {("a", "dear", -5, "b"), ("a", "cheap", -2, "b")}
    assert f"interval {-coin.interval[1]:.5g} to {-coin.interval[0]:.5g}" in str(coin)


def test_a_map_is_drawn_and_its_cells_are_named(capsys):
    mk.play(mk.examples.gridworld(["S#", ".G"]), trace=True, render=True)
    assert capsys.readouterr().out.split("\n\n")[:2] == [
        "@#\n.G",
        "0.0: in 0 (row 0, column 0), did down, got -1\nS#\n@G",
    ]
    mk.play(mk.examples.student(), render=True)
    assert capsys.readouterr().out.splitlines()[0] == "'class 1'"
    with pytest.raises(mk.ModelError, match="drawn as text"):
        mk.play(mk.examples.student(), record="student.gif")


def test_names_cannot_command_the_terminal(capsys):
    mk.play(mk.from_table([("\x1b[2J", "\x1b[1m", "b", 1, 0)]), trace=True, render=True)
    assert "\x1b" not in capsys.readouterr().out


def test_the_environment_of_a_model_says_when_it_replaces_an_action(caplog):
    student = mk.examples.student()
    pub = student.actions.index("pub")
    score = mk.play(mk.to_env(student), lambda position: pub, episodes=2, max_steps=3)
    assert np.all(score.returns == -3)
    assert caplog.text.count("has no action 'pub'") == 1


def ring():
    rows = [
        {"state": s, "action": "go", "to": to, "p": 1, "reward": 0, "reward:time": 1}
        for s, to in ("ab", "bc", "ca")
    ]
    return mk.from_table(rows, start="a", discount=0.9)


@pytest.mark.parametrize("horizon", [None, 10])
def test_with_reach_a_total_ends_at_the_target_and_play_goes_on(horizon):
    best = mk.solve(ring(), reach=["c"], horizon=horizon)
    assert best.total("time") == pytest.approx(2)
    assert mk.play(ring(), best, episodes=1, max_steps=5).lengths.tolist() == [5]


@pytest.mark.parametrize("policy", [None, "random", lambda state: "go"])
def test_an_episode_may_start_at_its_end(policy):
    mdp = mk.from_table([("a", "go", "end", 1, 1)], start={"a": 0.5, "end": 0.5})
    assert set(mk.play(mdp, policy, episodes=20).returns) == {0, 1}


def test_a_changing_model_is_pointed_to_simulate():
    with pytest.raises(mk.ModelError, match="simulate"):
        mk.play([ring(), ring().replace(rewards="time")])


def test_an_episode_that_starts_at_its_end_is_paid_that_states_reward():
    rows = [("a", "go", "end", 1, 1), ("end", None, None, None, 10)]
    score = mk.play(mk.from_table(rows, start={"a": 0.5, "end": 0.5}), episodes=20)
    assert (set(score.returns), score.expected) == ({10, 11}, pytest.approx(10.5))


def test_a_simulated_named_reward_does_not_replace_the_models_own():
    row = {"state": "a", "action": "go", "to": "end", "p": 1, "cost": 1, "reward:cost": 7}
    best = mk.solve(mk.from_table([row]))
    assert best.simulate(rewards="cost").select("cost", "paid_cost").rows() == [(1, 7)]
    with pytest.raises(mk.ModelError, match="no reward structure"):
        best.simulate(rewards=True)
