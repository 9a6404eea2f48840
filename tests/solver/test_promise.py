"""Small models on which a proof is easily claimed in error. Expected values are closed forms."""

import csv
import functools
import json
import re
import sys
from fractions import Fraction

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy import sparse

import mdpkit as mk
from mdpkit.cli import main

HUGE = sys.float_info.max  # what np.nan_to_num makes of an infinity


def assert_bound_holds(answer, truth):
    values, truth = np.asarray(answer.values), np.asarray(truth, float)
    if answer.error_bound == np.inf:
        return
    assert np.allclose(values, truth, rtol=2e-16, atol=answer.error_bound), (
        f"{values[:3]} is not within {answer.error_bound:.2g} of {truth[:3]}"
    )


def assert_proved(answer, truth):
    assert_bound_holds(answer, truth)
    assert answer.error_bound < np.inf
    assert np.allclose(answer.values, np.asarray(truth, float), rtol=1e-12, atol=1e-6)


# Loops whose rewards cancel out


def test_a_fair_walk_is_not_worth_infinity():
    """Holding pays the change in a price from 0 to 95, so nothing earns more than 95 - price."""
    prices, rows = range(0, 100, 5), []
    for price in prices:
        for new, chance in (min(price + 5, 95), 0.49), (max(price - 5, 0), 0.51):
            rows.append((price, "hold", new, chance, new - price, False))
        rows.append((price, "sell", price, 1, 0, True))
    best = mk.solve(mk.from_table(rows, states=prices))
    assert_proved(best, [95 - price for price in prices])
    assert [best.action(price) for price in prices] == ["hold"] * 19 + ["sell"]


@pytest.mark.parametrize(("stake", "cost", "chance"), [(1e6, 1e-9, 1e-6), (1e6, 1e-9, 1e-9)])
def test_a_large_fair_loop_does_not_hide_a_small_cost(stake, cost, chance):
    rows = [
        ("home", "buy", "holding", 1, -stake),
        ("holding", "sell", "home", 1, stake),
        ("home", "search", "found", chance, -cost),
        ("home", "search", "home", 1 - chance, -cost),
        ("home", "quit", "end", 1, 4.5),
        ("found", "back", "home", 1, 0),
        ("found", "exit", "end", 1, 5),
    ]
    mdp = mk.from_table(rows, states=["home", "holding", "found", "end"])
    home = max(5 - cost / chance, 4.5)
    best = mk.solve(mdp)
    assert_proved(best, [home, home + stake, 5, 0])
    assert best.action("home") == ("search" if home > 4.5 else "quit")


# Rows that do not sum to 1 as stored


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ({"horizon": 1000}, 100_000),
        ({"discount": 0.99, "method": "value_iteration"}, 100 / (1 - Fraction(0.99))),
    ],
    ids=["horizon", "discounted"],
)
def test_the_bound_holds_with_a_row_for_each_observation(question, truth):
    """Every step pays 100, whatever the probabilities are."""
    n = 100_000
    rows = [(state, "go", "ab"[i % 10 == 0], 1 / n, 100) for state in "ab" for i in range(n)]
    best = mk.solve(mk.from_table(rows, states=["a", "b", "end"]), **question)
    assert_proved(best, [truth, truth, 0])


def test_the_bound_holds_with_many_sampled_outcomes():
    demands = np.random.default_rng(0).poisson(2, 50_000).tolist()
    outcomes = [(max(3 - demand, 0), 1 / len(demands), 500) for demand in demands]
    mdp = mk.from_function(0, ["order"], lambda state, action: outcomes)
    assert_proved(mk.solve(mdp, horizon=365), [500 * 365] * 4)


@pytest.mark.parametrize("method", ["value_iteration", "linear_program"])
def test_an_mdpk_file_with_rounded_probabilities_is_rescaled(tmp_path, method):
    """Version 1 of the format, as another program might write it: a third has ten digits."""
    names = json.dumps([[0, 1, 2, 3], [0], [], [], []])
    arrays = {
        "names": np.frombuffer(names.encode(), np.uint8),
        "state_ptr": np.array([0, 1, 2, 3, 3], np.int64),
        "row_ptr": np.array([0, 3, 6, 9], np.int64),
        "targets": np.array([0, 1, 2] * 3, np.int32),
        "probabilities": np.full(9, 0.3333333333),
        "row_actions": np.zeros(3, np.int32),
        "rewards": np.array([0.0, 1.0, 2.0]),
    }
    metadata = {"format": "mdpk", "version": "1", "discount": "0.999", "minimize": "false"}
    save_file(arrays, tmp_path / "thirds.mdpk", metadata)
    best = mk.solve(mk.load(tmp_path / "thirds.mdpk"), method=method)
    later = Fraction(0.999) / (1 - Fraction(0.999))
    assert_proved(best, [later, 1 + later, 2 + later, 0])


# Warm starts


@functools.cache
def lake(side, holes, seed, last_chance):
    """A slippery lake, whose last cell wins with `last_chance`: the model, and its true values."""
    hole = np.random.default_rng(seed).random((side, side)) < holes
    hole[0, 0] = hole[-3:, -3:] = False
    won, ice = side * side, np.flatnonzero(~hole.ravel())[:-1]
    row, column = np.divmod(ice, side)
    moves = [
        np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)
        for down, right in [(0, -1), (1, 0), (0, 1), (-1, 0)]
    ]
    slips = np.array([[moves[(a + turn) % 4] for turn in (-1, 0, 1)] for a in range(4)])
    rows = [
        (s, a, t, 1 / 3, 0)
        for a in range(4)
        for to in slips[a]
        for s, t in zip(ice, to, strict=True)
    ]
    rows += [(won - 1, 0, won, last_chance, 0), (won - 1, 0, won + 1, 1 - last_chance, 0)]

    truth = np.zeros(won + 2)  # value iteration from below, until doubles show no more change
    truth[won - 1 : won + 1] = last_chance, 1
    while ((better := truth[slips].mean(1).max(0)) > truth[ice] * (1 + 1e-15)).any():
        truth[ice] = better
    return mk.from_table(rows, states=range(won + 2), labels={"won": [won]}), truth


@pytest.mark.parametrize("method", ["auto", "value_iteration"])
@pytest.mark.parametrize("guess", ["ones", "an easier lake"])
def test_a_warm_start_above_the_truth_keeps_the_tolerance_and_the_policy(method, guess):
    mdp, truth = lake(26, 0.1, 5, last_chance=1e-6)
    start = 1.0 if guess == "ones" else lake(26, 0.1, 5, last_chance=0.5)[1]
    best = mk.solve(mdp, reach="won", method=method, initial_values=start)
    assert best.values == pytest.approx(truth, rel=1.1e-6, abs=0)
    assert mk.evaluate(mdp, best, reach="won").values == pytest.approx(truth, rel=2.1e-6, abs=0)


def test_a_wild_warm_start_is_no_reason_to_refuse():
    """Each step costs 1. Trying ends the episode half of the time, and waiting never does."""
    n, rng = 20_000, np.random.default_rng(0)
    pairs = np.arange(2 * n).repeat(8)  # all the waits, then all the tries
    ends = (pairs >= n) & (np.arange(len(pairs)) % 2 == 0)
    targets = 2 * rng.integers(n, size=len(pairs)) + ends  # odd states are terminal
    P = sparse.csr_array((np.full(len(pairs), 1 / 8), (pairs, targets)), shape=(2 * n, 2 * n))
    mdp = mk.from_pairs(P, np.full(2 * n, -1.0), np.tile(2 * np.arange(n), 2))
    best = mk.solve(mdp, initial_values=1e9 * rng.normal(size=2 * n))
    assert_proved(best, [-2, 0] * n)


# The answer inside a ConvergenceError


def assert_any_claim_holds(mdp, truth, **keywords):
    try:
        answer = mk.solve(mdp, **keywords)
    except mk.ConvergenceError as error:
        answer = error.solution
    if answer is not None:
        assert_bound_holds(answer, truth)


def test_running_out_of_time_claims_no_false_bound():
    mdp = mk.from_table([("a", "go", "b", 1, 3), ("b", "go", "a", 1, -1)])
    assert_any_claim_holds(mdp, [np.inf, np.inf], time_limit=1e-9)


@pytest.mark.parametrize("iterations", [1, 2])
def test_running_out_of_iterations_claims_no_false_bound_at_a_terminal_state(iterations):
    rows = [("a", "go", "b", 1, -2), ("b", "go", "a", 1, -2), ("b", "stay", "b", 1, -1)]
    mdp = mk.from_table(rows, states=["a", "b", "end"])
    assert_any_claim_holds(mdp, [-1, -1, 0], average=True, max_iterations=iterations)


# Average reward, bias and occupancy


def test_of_actions_with_the_same_gain_the_policy_takes_the_best_q():
    rows = [
        ("new", "buy dear", "running", 1, -1000),
        ("new", "buy cheap", "running", 1, -10),
        ("running", "work", "running", 1, 5),
    ]
    best = mk.solve(mk.from_table(rows), average=True)
    assert best.action("new") == "buy cheap"
    assert best.optimal_actions("new") == ["buy cheap"]
    assert best.runner_up("new") == ("buy dear", pytest.approx(990))


def two_wells(n):
    """A walk that is pulled to both ends, and pays 1 in its upper half.

    Returns the model, and its exact shares of time and bias, from detailed balance.
    """
    up = [Fraction(1, 5) if i < n // 2 else Fraction(3, 4) for i in range(n)]
    pay = [int(i >= n // 2) for i in range(n)]
    rows = [(i, "go", min(i + 1, n - 1), float(up[i]), pay[i]) for i in range(n)]
    rows += [(i, "go", max(i - 1, 0), float(1 - up[i]), pay[i]) for i in range(n)]
    shares = np.cumprod([1] + [up[i] / (1 - up[i + 1]) for i in range(n - 1)])
    shares /= shares.sum()
    rises = np.cumsum(shares * (shares @ pay - np.array(pay))) / (shares * up)
    bias = np.cumsum([0, *rises[:-1]])
    bias -= shares @ bias
    return mk.from_table(rows, states=range(n)), shares.astype(float), bias.astype(float)


def test_an_easy_chain_has_its_occupancy_and_bias():
    mdp, shares, bias = two_wells(8)
    best = mk.solve(mdp, average=True)
    assert best.occupancy() == pytest.approx(shares, abs=1e-6)
    assert best.bias == pytest.approx(bias, abs=1e-6 * abs(bias).max())


@pytest.mark.parametrize("n", [50, 60])
def test_the_share_of_time_is_right_or_refused(n):
    mdp, shares, _ = two_wells(n)
    try:
        found = mk.solve(mdp, average=True).occupancy()
    except mk.ConvergenceError:
        return
    assert found == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize("n", [50, 60])
def test_the_bias_is_right_or_refused(n):
    mdp, _, bias = two_wells(n)
    try:
        found = mk.solve(mdp, average=True).bias
    except mk.ConvergenceError:
        return
    assert found == pytest.approx(bias, abs=1e-6 * abs(bias).max())


@pytest.mark.parametrize("n", [30, 50])
def test_the_visits_before_a_rare_overflow_are_right_or_refused(n):
    rows = [(i, "go", i + 1, 1 / 3, 1) for i in range(n)]
    rows += [(i, "go", max(i - 1, 0), 2 / 3, 1) for i in range(n)]
    try:
        found = mk.solve(mk.from_table(rows, start=0), until=[n]).occupancy()
    except mk.ConvergenceError:
        return
    assert found[:n] == pytest.approx([3 * (2 ** (n - i) - 1) for i in range(n)], rel=1e-6)


# Until, and long horizons


@pytest.mark.parametrize(
    "row",
    [("goal", "restart", "s", 1, -1), ("elsewhere", "go", "goal", 1, -0.01)],
    ids=["after the target", "unconnected"],
)
def test_rows_out_of_reach_do_not_change_the_reward_until_a_target(row):
    """What a miss is worth depends on the signs of the rewards ahead, and on no others."""
    rows = [("s", "go", "goal", 1, 5), ("s", "wait", "s", 1, 0)]
    without, beside = (mk.solve(mk.from_table(r), until=["goal"]) for r in (rows, [*rows, row]))
    assert beside.value("s") == pytest.approx(without.value("s"), abs=2e-6)
    assert beside.action("s") == without.action("s")


def test_a_long_horizon_is_answered_once_the_values_have_stopped_changing():
    """After 14 steps the residual is exactly 0, so that no rounding adds up."""
    best = mk.solve("CliffWalking-v1", horizon=10**7)
    assert best.start_value == pytest.approx(-13, abs=1e-6)
    assert best.error_bound <= 1e-6


# The largest double as a penalty


def test_an_answer_with_a_nan_to_num_penalty_can_be_printed():
    P = [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]
    R = np.nan_to_num([[5, 10], [-1, -np.inf]])
    best = mk.solve(mk.from_arrays(P, R, layout="sas"), discount=0.95)
    assert best.values == pytest.approx([-60 / 7, -20], abs=1e-6)
    assert "-8.571" in str(best)


@pytest.mark.parametrize("method", ["auto", "linear_program"])
def test_a_nan_to_num_penalty_that_cannot_be_avoided_is_right_or_refused(method):
    rows = [
        ("stuck", "wait", "stuck", 1, -2),
        ("stuck", "force", "a", 1, -HUGE),
        ("a", "try", "a", 0.5, -1),
        ("a", "try", "b", 0.5, -1),
        ("a", "force", "stuck", 1, -HUGE),
        ("b", "leave", "end", 1, 2),
        ("b", "back", "a", 1, 2),
    ]
    try:
        best = mk.solve(mk.from_table(rows, states=["stuck", "a", "b", "end"]), method=method)
    except mk.MDPError:
        return
    assert best.value("stuck") <= -1e308
    assert best.values[1:] == pytest.approx([0, 2, 0], abs=1e-6)


# The command line


def write_csv(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def test_a_policy_with_a_thousand_times_the_risk_is_not_called_optimal(
    tmp_path, monkeypatch, capsys
):
    """The other states matter: their rounding noise is larger than the real loss at `start`."""
    rows = [
        ("start", "careful", "crash", 1e-15),
        ("start", "careful", "safe", 1 - 1e-15),
        ("start", "reckless", "crash", 1e-12),
        ("start", "reckless", "safe", 1 - 1e-12),
    ]
    others = (
        "a x d e crash, a y c d safe, b x c d safe, b y e b crash, c x c b crash, "
        "c y e c crash, d x c a crash, d y c d crash, e x c d safe, e y e b safe"
    )
    for pair in others.split(","):
        state, action, *targets = pair.split()
        rows += [
            (state, action, *outcome) for outcome in zip(targets, [0.5, 0.4, 0.1], strict=True)
        ]
    write_csv(tmp_path / "m.csv", "state action next_state probability", rows)
    write_csv(
        tmp_path / "p.csv",
        "state action",
        [("start", "reckless"), *zip("abcde", "yxyxy", strict=True)],
    )
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", "m.csv", "--policy", "p.csv", "--reach", "crash", "--minimize"]) == 0
    assert re.search(r"at most 9\.99\d*e-13, in state start", capsys.readouterr().out)
