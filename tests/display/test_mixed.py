"""Soft and other mixed policies, shown, saved and played."""

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.display.words import percent


def bandit(*chances):
    """At temperature 1, it takes its actions with these chances."""
    rows = [("s", f"a{i}", "end", 1, np.log(p)) for i, p in enumerate(chances)]
    return mk.solve(mk.from_table(rows, discount=0.5), temperature=1)


@pytest.mark.parametrize(
    ("chances", "words"),
    [
        ((0.25, 0.75), "a1 (75%), a0 (25%)\n"),
        ((0.999, 0.001), "a0 (>99%), a1 (0.1%)\n"),
        ((1, 1e-30), "a0\n"),
        ((0.1, 0.4, 0.05, 0.3, 0.15), "a1 (40%), a3 (30%), a4 (15%), ...\n"),
        ((0.2,) * 5, "a mix of 5\n"),
    ],
)
def test_a_table_lists_the_likeliest_actions_first(chances, words):
    soft = bandit(*chances)
    assert words in repr(soft)
    assert soft.to_frame()["probability"].drop_nulls().to_list() == pytest.approx(chances)


def test_a_chance_is_never_rounded_to_certainty():
    assert [percent(1), percent(0.996), percent(0.9996, 3)] == ["100%", ">99%", ">99.9%"]


def test_a_map_has_the_likeliest_arrow_and_its_chance():
    lake = mk.from_gym("FrozenLake-v1")
    policy = mk.evaluate(lake, np.tile([0.1, 0.6, 0.3, 0], (16, 1)))
    assert "S F F F   ↓ ↓ ↓ ↓                     60% 60% 60% 60%" in repr(policy)
    (arrows,) = policy.plot(path=None).axes[0].collections
    assert np.unique(arrows.get_alpha()) == pytest.approx([0.25, 0.55, 1])


def test_a_picture_says_what_was_asked_of_what(tmp_path):
    fitted = mk.from_samples({"s": [0, 0], "a": [0, 0], "r": [1, 0], "sp": [0, 1]}, unseen=0)
    found = mk.solve(fitted, discount=0.5, uncertainty=mk.Confidence(0.9))
    figure = found.plot(kind="line", path=tmp_path / "p.png")
    assert "worst case within 90% confidence" in " ".join(figure.get_suptitle().split())
    assert figure.axes[0].get_ylabel() == "fitted value"


def test_a_chance_within_a_horizon_has_only_the_digits_that_are_proved():
    mdp = mk.from_table([("s", "a", "goal", 1e-30, 0), ("s", "a", "lost", 1.0, 0)], start="s")
    assert "1e-30" in repr(mk.solve(mdp, reach=["goal"], horizon=1))
    doubtful = mk.solve(mdp, reach=["goal"], horizon=1, uncertainty=mk.Intervals(0))
    assert doubtful.error_bound > 1e-30
    assert "Start value  0\n" in repr(doubtful)


def test_chances_by_step_are_read_and_played(tmp_path):
    mdp, path = mk.from_table([("s", "a", "s", 1, 1), ("s", "b", "s", 1, 0)]), tmp_path / "p.csv"
    path.write_text("step,state,action,probability\n1,s,a,0.25\n1,s,b,0.75\n2,s,a,1\n")
    policy = mk.read_policy(path, mdp)
    assert mk.evaluate(mdp, policy, horizon=2).value("s") == pytest.approx(1.25)
    score = mk.play(mdp, policy, max_steps=2, episodes=400)
    assert {*score.returns} == {1, 2}
    assert score.interval[0] < score.expected == pytest.approx(1.25)
    with pytest.raises(mk.ModelError, match="for 2 steps, not for 3"):
        mk.evaluate(mdp, policy, horizon=3)
    path.write_text("step,state,action,probability\n1,s,a,1\n2,s,a,0.5\n")
    with pytest.raises(mk.ModelError, match=r"at step 2 that sum to 0\.5"):
        mk.read_policy(path, mdp)
