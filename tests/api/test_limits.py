import json
import pickle

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.cli import main

TABLE = """state,action,next_state,probability,reward,reward:spend,reward:$a$
s,rest,s,1,0,0,1
s,work,s,1,3,1,1
s,rush,s,1,4,2,1
"""


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "model.csv").write_text(TABLE)
    return path


@pytest.fixture
def mdp(file):
    return mk.load(file).replace(start="s", discount=0.9)


@pytest.fixture
def seasons(mdp):
    """Spending pays most at step 0, and least at step 1."""
    return [mdp.replace(rewards=[0, pay, pay], discount=1) for pay in (5, 1, 3)]


def test_all_that_is_read_is_the_mixed_policys(mdp):
    solved = mk.solve(mdp, at_most={"spend": 4})
    for plan in solved, pickle.loads(pickle.dumps(solved)):
        assert plan.q[0] == pytest.approx(np.array([0, 3, 4]) + 0.9 * 12)
        assert plan.runner_up("s") == ("rush", pytest.approx(-4))
        assert (plan.total("spend"), plan.total("$a$"), *plan.occupancy()) == pytest.approx(
            (4, 10, 10)
        )
        assert plan.prices == {"spend": pytest.approx(3)}
        assert mk.evaluate(mdp, plan).loss() == pytest.approx([40 - 12])
        assert plan.to_frame()["probability"].to_list() == pytest.approx([0.6, 0.4])
        assert plan.simulate(steps=4000, seed=0)["reward"].mean() == pytest.approx(1.2, abs=0.1)
        assert mk.play(mdp, plan, episodes=4, max_steps=1000).mean == pytest.approx(1200, abs=100)
        for refused in plan.loss, lambda plan=plan: plan.optimal_actions("s"):
            with pytest.raises(mk.ModelError, match="With limits"):
                refused()
    assert mk.solve(mdp).prices == mk.solve(mdp, at_most={}).prices == {}


def test_a_policy_that_mixes_only_at_a_later_step(seasons):
    plan = pickle.loads(pickle.dumps(mk.solve(seasons, at_most={"spend": 1.25})))
    assert [plan.value("s", step) for step in range(4)] == pytest.approx([5.75, 0.75, 0.75, 0])
    assert plan.q_at(1)[0] == pytest.approx([0.75, 1.75, 1.75])
    assert mk.evaluate(seasons, plan, reward="spend").start_value == pytest.approx(1.25)
    assert plan.to_frame().select("step", "action", "probability").rows() == [
        *[(0, "work", 1), (1, "rest", 1), (2, "rest", 0.75), (2, "work", 0.25)]
    ]
    assert "first at step 2, in state s: action rest (75%) or work (25%)" in repr(plan)
    earned = plan.simulate(episodes=4000, seed=0)["reward"].sum() / 4000
    assert earned == pytest.approx(5.75, abs=0.1)


def test_playing_follows_the_chances_of_each_step(mdp):
    late = mdp.replace(discount=1, rewards=[0, 1, 1]), mdp.replace(discount=1)
    plan = mk.solve(late, at_most={"spend": 0.5})
    assert mk.play(mdp, plan, episodes=2000).mean == pytest.approx(1.5, abs=0.15)


def test_the_printed_answer(mdp, tmp_path):
    plan = mk.solve(mdp, at_most={"spend": 4}, at_least={"$a$": 1})
    text = " ".join(repr(plan).split())
    assert "maximum expected total reward at discount 0.9, within limits Start value 12 " in text
    assert "spend at most 4; total 4, price 3 a unit $a$ at least 1; total 10, price 0" in text
    assert "Draws in state s: action rest (60%) or work (40%)" in text
    assert "regret" not in repr(mk.solve(mdp, at_most={"spend": 10}))
    plan.report(tmp_path / "plan.html")
    assert "price 3 a unit" in (tmp_path / "plan.html").read_text()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"at_most": 4}, "give each named reward's limit"),
        ({"at_least": {"spend": "4"}}, "give a finite number"),
        ({"at_most": {"spend": np.nan}}, "give a finite number"),
        ({"at_most": {"spent": 4}}, "Did you mean 'spend'"),
        ({"at_most": {"spend": 4}, "reach": ["s"], "discount": 1}, "probability of reaching"),
        (
            {"at_most": {"spend": 4}, "reward": "spend", "horizon": 1, "terminal_values": 1},
            "leave out",
        ),
        ({"at_most": {"spend": 4}, "comm": object()}, "several ranks"),
    ],
)
def test_what_is_refused(mdp, keywords, message, monkeypatch):
    monkeypatch.setattr("mdpkit.api.solve._on_all_ranks", lambda _: np.errstate())
    with pytest.raises(mk.ModelError, match=message):
        mk.solve(mdp, **keywords)


def test_limits_need_a_start_and_a_choice(mdp, file):
    with pytest.raises(mk.ModelError, match="this model has none"):
        mk.solve(mk.load(file), at_most={"spend": 4})
    with pytest.raises(mk.ModelError, match="belong to solve"):
        mk.evaluate(mdp, "uniform", at_most={"spend": 4})


@pytest.mark.parametrize("limit", [{"max_iterations": 1}, {"time_limit": 1e-9}])
def test_a_search_that_is_cut_short_claims_no_more_than_it_has(mdp, limit):
    with pytest.raises(mk.ConvergenceError, match=next(iter(limit))) as error:
        mk.solve(mdp, at_most={"spend": 4}, **limit)
    best = error.value.solution
    assert not abs(best.start_value - 12) > best.error_bound
    assert "spend at most 4" in repr(best)


@pytest.mark.parametrize("method", ["value_iteration", "policy_iteration", "linear_program"])
def test_the_method_and_the_callback_apply_to_each_solve(mdp, method):
    seen = []
    plan = mk.solve(mdp, at_most={"spend": 4}, method=method, callback=seen.append)
    assert plan.start_value == pytest.approx(12)
    assert plan.method.startswith(f"column_generation + {method}")
    assert len(seen) == plan.iterations > 2


def test_a_frontier_says_at_what_price_the_policy_changes(mdp, tmp_path):
    corners = pickle.loads(pickle.dumps(mk.frontier(mdp, "reward", "spend")))
    assert [corner.action("s") for corner in corners] == ["rest", "work", "rush"]
    assert corners[1].q[0] == pytest.approx([27, 30, 31])
    expected = [[0, 0, 3, np.inf], [30, 10, 1, 3], [40, 20, 0, 1]]
    assert corners.to_frame().to_numpy() == pytest.approx(np.array(expected), abs=1e-6)
    assert "0 0 0 3 or more s: rest 1 10 30 1 to 3 s: work 2 20 40 0 to 1 s: rush" in " ".join(
        repr(corners).split()
    )
    totals, prices = corners.plot(path=tmp_path / "frontier.png").axes
    assert totals.lines[0].get_xydata() == pytest.approx(
        np.array([[0, 0], [10, 30], [20, 40]]), abs=1e-6
    )
    assert sorted(text.get_text() for text in prices.texts) == ["1", "3"]


def test_a_frontier_in_the_other_senses(mdp, tmp_path):
    corners = mk.frontier(
        mdp, "reward", "spend", minimize=True, maximize="spend", discount=1, average=True
    )
    assert corners.to_frame().to_numpy() == pytest.approx(
        np.array([[0, 0, 0, 2], [4, 2, 2, np.inf]])
    )
    assert corners[1].bias == pytest.approx([0])
    single = mk.frontier(mdp.replace(minimize=True), "spend", "$a$", maximize=["spend"])
    assert [corner.action("s") for corner in single] == ["rush"]
    assert single.plot(path=tmp_path / "one.svg").axes[0].get_xlabel().startswith(r"\$a\$")


@pytest.mark.parametrize(
    ("names", "keywords", "message"),
    [
        (("spend", "spend"), {}, "between two named rewards"),
        (("profit", "spend"), {}, "no reward structure 'profit'"),
        (("reward", "spend"), {"maximize": True}, "maximize is True"),
        (("reward", "spend"), {"maximize": ["reward"], "minimize": True}, "both"),
    ],
)
def test_a_frontier_that_is_asked_wrongly(mdp, names, keywords, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.frontier(mdp, *names, **keywords)


def test_the_command_line(file, capsys, tmp_path):
    asked = ["solve", str(file), "--start", "s", "--discount", "0.9"]
    limits = ["--at-most", "spend = 4", "--at-least", "$a$=-1"]
    assert main([*asked, *limits, "--json", "-o", str(tmp_path / "plan.csv")]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["limits"][0] == pytest.approx(
        {"name": "spend", "at_most": 4, "total": 4, "price": 3}
    )
    assert answer["probabilities"] == [pytest.approx({"rest": 0.6, "work": 0.4})]
    assert "loss" not in answer
    policy = ["--policy", str(tmp_path / "plan.csv"), "--reward", "spend", "--json"]
    assert main(["evaluate", *asked[1:], *policy]) == 0
    assert json.loads(capsys.readouterr().out)["start_value"] == pytest.approx(4)
    for wrong, message in [
        (["--at-most", "4"], "a name, an equals sign and a number"),
        (["--at-most", "spend=4,5"], "a name, an equals sign and a number"),
        (["--at-most", "spend=4"] * 2, "two limits"),
        (["--at-least", "spend=21"], "the most that it can be is 20."),
        (["--at-most", "spend=4", "--steps"], "leave out --at-most"),
    ]:
        assert main([*asked, *wrong]) != 0
        assert message in " ".join(capsys.readouterr().err.split())
