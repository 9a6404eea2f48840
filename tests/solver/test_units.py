"""Money in dollars: small values beside huge ones, and utilities that hardly differ."""

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.operators.shared import SharedOperator
from mdpkit.runtime import tuning

CHAIN = np.array([[0.75, 0.25, 0], [0.125, 0.75, 0.125], [0, 0.25, 0.75]])


def profit(k, z, kp):
    return 100 * z * k**0.6 - 6e5 - (kp - 0.9 * k) - (kp - 0.9 * k) ** 2 / (2 * k)


def chosen_stock(reward, grid, shocks, **keywords):
    """The model in which the action is the next stock, and its rewards by stock, shock, action."""
    mdp = mk.from_rules(
        lambda k, z, kp: {"k": kp, "reward": reward(k, z, kp)},
        state={"k": grid, "z": mk.markov(shocks, CHAIN)},
        action={"kp": grid},
        **keywords,
    )
    with np.errstate(all="ignore"):
        return mdp, reward(grid[:, None, None], np.array(shocks)[:, None], grid)


def backed_up(rewards, discount, steps):
    """Q values, in long doubles."""
    values = np.zeros(rewards.shape[:2], np.longdouble)
    for _ in range(steps):
        q = rewards + discount * (CHAIN @ values.T)
        values = q.max(axis=2)
    return q


@pytest.mark.parametrize("method", ["auto", "policy_iteration", "value_iteration"])
@pytest.mark.parametrize(("offset", "poorest"), [(0.5, 2e4), (0, 1)])
@pytest.mark.parametrize("points", [6, 41])
def test_utilities_that_differ_by_less_than_tol_still_decide(points, offset, poorest, method):
    def utility(k, z, kp):
        spent = 1.03 * k + z - kp
        return np.where(spent > 0, offset - spent**-2.0 / 2, -np.inf)

    grid = np.linspace(0, 1e4 * (points - 1), points)
    mdp, rewards = chosen_stock(utility, grid, [poorest, 4e4, 6e4], discount=0.96)
    truth = backed_up(rewards - offset, 0.96, 1200).argmax(axis=2).ravel()
    assert (mk.solve(mdp, method=method).policy == truth).mean() > 0.98


def test_a_solve_that_runs_out_keeps_its_best_answer(monkeypatch):
    """Shared rows that round too coarsely give up, and the written ones have one iteration left."""

    def vague(operator, values, rewards, precise=False):
        results, sizes = advantages(operator, values, rewards)
        return results, 100 * sizes

    advantages = SharedOperator.advantages
    monkeypatch.setattr(tuning, "WRITTEN_WORK", 0)
    monkeypatch.setattr(SharedOperator, "advantages", vague)
    mdp, _ = chosen_stock(profit, np.geomspace(1e5, 5e7, 60), [0.5, 1, 2], discount=0.95)
    seen = []
    mk.solve(mdp, callback=lambda now: seen.append(now.residual))
    afresh = next(i for i in range(1, len(seen)) if seen[i - 1] < 1 < 1e4 < seen[i])
    with pytest.raises(mk.ConvergenceError, match="max_iterations") as error:
        mk.solve(mdp, max_iterations=afresh + 1)
    assert error.value.solution.error_bound < 1e-2
