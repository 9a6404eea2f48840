import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.model.build import build
from mdpkit.model.draft import Draft, Rewards

INVALID = sorted((Path(__file__).parents[1] / "hard_cases").glob("invalid_*.json"))


def one_row(targets, probabilities, rewards=None, **settings):
    """State "a" has the one action "go"; "b" and "c" are terminal."""
    zero, per_entry = np.zeros(1, int), None if rewards is None else np.array(rewards, float)
    arrays = np.array([0, len(targets)]), np.array(targets, int), np.array(probabilities, float)
    return build(Draft("abc", ["go"], zero, zero, *arrays, Rewards(None, per_entry), **settings))


@pytest.mark.parametrize("path", INVALID, ids=lambda path: path.stem)
def test_invalid_cases_name_their_fault(path):
    case = json.loads(path.read_text())
    with pytest.raises(mk.ModelError) as caught:
        mk.from_table(
            case["transitions"], states=range(case["n_states"]), discount=case["discount"]
        )
    assert all(mention in str(caught.value) for mention in case["error_mentions"])


@pytest.mark.parametrize(
    ("targets", "probabilities", "rewards", "words"),
    [
        ([0, 1], [0.5, 0.4], None, "sum to 0.9.*done"),
        ([0, 1], [0.5, 0.6], None, "sum to 1.1.*twice"),
        ([0, 1], [0.5, 0.499997], None, "sum to 0.999997"),
        ([], [], None, "sum to 0,"),
        ([0, 1], [1.5, -0.5], None, "'b' is -0.5"),
        ([0, 1], [1, np.nan], None, "'b' is nan"),
        ([3], [1], None, "next state 3 "),
        ([-1], [1], None, "next state -1 "),
        ([2**32], [1], None, "next state 4294967296 "),
        ([0], [1], [np.nan], "reward is nan"),
        ([0], [1], [np.inf], "reward is inf"),
    ],
)
def test_a_faulty_row_is_named(targets, probabilities, rewards, words):
    with pytest.raises(mk.ModelError, match=f"State 'a', action 'go': .*{words}"):
        one_row(targets, probabilities, rewards)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"discount": np.nan}, "discount is nan"),
        ({"discount": "0.9"}, "discount is 0.9"),
        ({"start": "d"}, "no state 'd'"),
        ({"start": {"a": 0.5}}, "sum to 0.5"),
        ({"start": [1.5, -0.5, 0]}, "'b' is -0.5"),
        ({"start": [1.0]}, "shape"),
        ({"labels": {"goal": ["d"]}}, "no state 'd'"),
        ({"named_rewards": {"time": Rewards(np.array([np.inf]))}}, "'time' is inf"),
    ],
)
def test_a_faulty_setting_is_named(settings, words):
    with pytest.raises(mk.ModelError, match=words):
        one_row([0], [1], **settings)


def test_rounded_rows_are_rescaled():
    mdp = one_row([0, 1, 2], [0.333333] * 3)
    assert mdp.rows.probabilities == pytest.approx([1 / 3] * 3, abs=1e-16)


def test_a_fair_bet_pays_nothing():
    assert one_row([1, 2], [0.4, 0.6], [3, -2]).rewards[0] == 0


def test_every_fault_is_listed_from_the_lowest_state():
    with pytest.raises(mk.ModelError, match=r"state 0.*150 problems") as caught:
        mk.from_table([(state, 0, 0, 0.5, 0) for state in reversed(range(150))])
    assert len(caught.value.problems) == 101
    assert "50 more" in caught.value.problems[-1]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(-5, 5), st.booleans())))
def test_repeats_add_up_and_zeros_vanish(entries):
    entries = [*entries, (0, 1, 0, False)]
    targets, weights, rewards, done = map(np.array, zip(*entries, strict=True))
    chances = weights / weights.sum()
    mdp = one_row(targets, chances, rewards, done=done)
    expected = {}
    for target, chance, ends in zip(targets, chances, done, strict=True):
        if chance:
            expected["abc"[target], ends] = expected.get(("abc"[target], ends), 0) + chance
    stored = {(t.next_state, t.done): t.probability for t in mdp.transitions("a", "go")}
    assert stored == pytest.approx(expected)
    assert mdp.rewards[0] == pytest.approx(chances @ rewards, abs=1e-12)


def test_a_fair_bet_may_be_evened_by_the_pairs_own_reward():
    rewards = Rewards(np.array([-0.1]), np.array([300.1, -199.9]))
    rows = np.array([0]), np.array([0]), np.array([0, 2]), np.array([0, 1]), np.array([0.4, 0.6])
    assert build(Draft(range(2), range(1), *rows, rewards)).rewards.tolist() == [0]
