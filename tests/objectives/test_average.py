import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from tests import judge


@settings(max_examples=120)
@given(st.integers(0, 2**32))
def test_no_action_has_a_better_q_than_the_policy_s(seed):
    best = mk.solve(judge.model_of(judge.random_case(seed, "average")), average=True)
    acting, scale = best.policy >= 0, np.abs(best.mdp.rewards).max()
    q = best.objective.sign * best.q[acting]
    own = q[np.arange(len(q)), best.policy[acting]]
    assert (np.nanmax(q, axis=1) <= own + 1e-6 * scale).all()
    np.testing.assert_allclose(own, best.objective.sign * best.bias[acting], atol=1e-6 * scale)


def test_a_better_bias_at_the_end_of_a_long_corridor_is_found():
    n = 2000
    rows = [row for i in range(n) for row in ((i, "quit", "end", 1, 0), (i, "on", i + 1, 1, 0))]
    rows += [(n, "cash", "end", 1, 5000), ("end", "work", "end", 1, 1)]
    answer = mk.solve(mk.from_table(rows), average=True)
    assert {answer.action(i) for i in range(n)} == {"on"}
    np.testing.assert_allclose(answer.bias[0], 5000 - (n + 1))


def test_value_iteration_does_not_go_round_a_cycle_for_ever():
    mdp = mk.from_table([(0, "go", 1, 1, 3), (1, "go", 0, 1, 0), (1, "stay", 1, 1, 1)])
    best = mk.solve(mdp, average=True, method="value_iteration", max_iterations=5000)
    np.testing.assert_allclose(best.values, 1.5, atol=1e-6)
