"""Rewards that are differences of a potential, up to how their decimals round."""

import contextlib
import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.model.means import Averaging
from mdpkit.runtime import tuning
from tests import oracle


def walk(n, up, step):
    """Holding pays the change in a price, so the best is to sell at the top."""
    P = np.zeros((n + 1, 2, n + 1))
    P[:, 1, n] = P[n, 0, n] = 1
    for price in range(n):
        P[price, 0, min(price + 1, n - 1)] += up
        P[price, 0, max(price - 1, 0)] += 1 - up
    moves = step * (np.arange(n + 1) - np.arange(n + 1)[:, None])
    R = np.stack([moves, 0 * moves], axis=1) * (np.arange(n + 1) < n)[:, None, None]
    return P, R


@pytest.mark.parametrize("averaged", [False, True], ids=["by transition", "by pair"])
@pytest.mark.parametrize(
    ("n", "up", "step"),
    [(20, 0.49, 5), (30, 0.4, 0.1), (100, 0.25, 1), (300, 0.45, 1e3), (12, 0.7, 1 / 3)],
)
def test_a_price_walk_earns_the_rise_to_the_top(n, up, step, averaged):
    P, R = walk(n, up, step)
    best = mk.solve(mk.from_arrays(P, (P * R).sum(axis=2) if averaged else R, layout="sas"))
    assert best.values[:n] == pytest.approx(step * np.arange(n)[::-1], rel=0, abs=1e-6)
    assert best.policy[:n].tolist() == [0] * (n - 1) + [1]


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([0.1, 1.0, 1e6 + 0.1]))
def test_shaping_by_a_potential_only_shifts_the_values(seed, unit):
    rng, n = np.random.default_rng(seed), 6
    potential, plain = np.append(-unit * rng.integers(0, 30, n), 0), []
    for state in range(n):
        plain.append([state, 0, n, 1, int(rng.integers(0, 4)), False])
        for action in 1, 2:
            cost = float(rng.choice([0, 0, 0, -0.5]))
            chances = [[1], [0.3, 0.7], [0.1, 0.2, 0.7]][rng.integers(3)]
            plain += [[state, action, int(rng.integers(n)), p, cost, False] for p in chances]
    case = {"criterion": "total", "discount": 1, "sense": "max", "n_states": n + 1}
    truth = np.array(oracle.solve(case | {"transitions": plain}), float) - potential
    shaped = [(s, a, t, p, r + (potential[t] - potential[s])) for s, a, t, p, r, _ in plain]
    assert mk.solve(mk.from_table(shaped)).values == pytest.approx(truth, rel=1e-12, abs=1e-6)


def test_a_shaped_grid_needs_no_rational_arithmetic(monkeypatch):
    monkeypatch.setattr(tuning, "RATIONAL_ENTRIES", 0)
    side = 30
    height = -0.1 * np.random.default_rng(0).integers(0, 100, (side, side))

    def outcomes(cell, move):
        if move == "leave":
            return [("out", 1, 1 - height[cell] if cell == (side - 1, side - 1) else 0)]
        ahead = tuple(np.clip(np.add(cell, move), 0, side - 1).tolist())
        return [(ahead, 0.7, height[ahead] - height[cell]), (cell, 0.3, 0)]

    moves = [(0, 1), (1, 0), (0, -1), (-1, 0), "leave"]
    best = mk.solve(mk.from_function((0, 0), lambda s: [] if s == "out" else moves, outcomes))
    assert best.value((3, 4)) == pytest.approx(1 - height[3, 4], abs=1e-6)


def test_a_fair_bet_within_a_fair_loop():
    rows = [("a", "bet", "b", 0.4, 3001), ("a", "bet", "b", 0.6, -1999), ("b", "back", "a", 1, -1)]
    assert mk.solve(mk.from_table([*rows, ("b", "quit", "c", 1, 2)])).value("a") == pytest.approx(3)


def test_a_large_fair_loop_does_not_hide_a_small_gain():
    rows = [(0, "buy", 1, 1, -1e9 - 0.1), (1, "sell", 0, 1, 1e9 + 0.1), (0, "quit", 3, 1, 1)]
    rows += [(0, "out", 2, 1, 2e-9), (2, "back", 0, 1, -1e-9)]
    assert mk.solve(mk.from_table(rows)).value(0) == np.inf


@pytest.mark.parametrize("reward", [-1e-17, 1e-17])
def test_a_reward_within_its_own_error_makes_no_value_infinite(reward):
    mdp = mk.from_table([(0, "bet", 0, 1, reward), (0, "stop", 1, 1, 0)][: 1 + (reward > 0)])
    unsure = dataclasses.replace(mdp, averaging={None: Averaging(np.full(mdp.n_pairs, 1e-16))})
    with contextlib.suppress(mk.UndefinedValueError, mk.ConvergenceError):
        assert mk.solve(unsure).value(0) == 0
    assert mk.solve(mdp).value(0) == reward * np.inf
