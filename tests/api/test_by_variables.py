"""States and their numbers, given by their variables."""

import numpy as np
import pytest

import mdpkit as mk


def still(**keywords):
    """Nothing moves, and nothing pays but what `keywords` say."""
    state = {"b": range(3), "a": [10, 20]}
    reward = keywords.pop("reward", lambda b: 0.0 * b)

    def rule(b, a, wait):
        return {"b": b, "a": a, "reward": reward(b)}

    return mk.from_rules(rule, state=state, action={"wait": [0]}, **keywords)


@pytest.mark.parametrize(
    "given", [lambda a, b: a + b, lambda **v: v["a"] + v["b"], sum, [[10, 20], [11, 21], [12, 22]]]
)
def test_terminal_values_may_be_a_function_or_have_the_states_shape(given):
    found = mk.solve(still(), horizon=1, terminal_values=given)
    assert found.values.tolist() == [10, 20, 11, 21, 12, 22]
    assert found.value({"a": 20, "b": 1}) == 21


def test_the_default_start_leaves_out_a_forbidden_state():
    mdp = still(reward=lambda b: np.where(b == 0, -np.inf, 1.0), discount=0.5)
    assert mk.solve(mdp).occupancy() == pytest.approx([0, 0, 0.5, 0.5, 0.5, 0.5])
