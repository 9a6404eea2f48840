"""Rules whose answers are known in closed form, at the edges of what is shared and proved."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import mdpkit as mk
from mdpkit.runtime import tuning

COIN = {0: 0.5, 1: 0.5}


def build(rule, **changes):
    return mk.from_rules(rule, **{"state": {"x": range(2)}, "action": {"a": [0]}} | changes)


@pytest.fixture(scope="module")
def vast():
    """Three variables that each jump anywhere, which makes 4.7e10 transitions."""
    anywhere = mk.markov(range(60), np.full((60, 60), 1 / 60))
    return build(
        lambda x, y, z: {"reward": [x, y, z]},
        state=dict.fromkeys("xyz", anywhere),
        labels={"corner": lambda x, y, z: x + y + z == 0},
    )


@pytest.mark.parametrize(
    ("question", "now", "later"),
    [({"discount": 0.9}, 1, 9), ({"horizon": 3}, 1, 2), ({"average": True}, 0, 1)],
)
def test_rows_that_cannot_fit_are_never_written(vast, question, now, later):
    values = now * np.indices((60, 60, 60)).sum(axis=0).ravel() + later * 88.5
    np.testing.assert_allclose(mk.solve(vast, **question).values, values, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "question", [{"reach": "corner"}, {"discount": 0.9, "method": "linear_program"}]
)
def test_what_needs_written_rows_says_how_much_memory(vast, question):
    with pytest.raises(mk.ModelError, match="GB of memory"):
        mk.solve(vast, **question)


def test_a_fair_bet_in_two_terms_is_worth_nothing():
    bet = build(lambda x, e: {"x": x, "reward": [e, -0.3]}, noise={"e": {0: 0.8, 1: 0.1, 2: 0.1}})
    assert mk.solve(bet).values.tolist() == [0, 0]


@pytest.mark.parametrize("question", [{"discount": 0.9}, {"horizon": 3}, {"average": True}])
def test_terms_that_cancel_are_proved_to(question):
    bet = build(lambda x, e: {"x": x, "reward": [e, -0.5]}, noise={"e": COIN})
    assert mk.solve(bet, **question).values.tolist() == [0, 0]


def test_the_bias_of_a_large_model_with_two_closed_classes():
    mdp = build(lambda x: {"x": x % 2, "reward": 1 * (x < 2)}, state={"x": range(30_000)})
    assert mk.solve(mdp, average=True).bias[:4] == pytest.approx([0, 0, -1, -1], abs=1e-6)


def test_a_first_step_that_always_ends():
    mdp = build(
        lambda t, e, f: {"x": e, "reward": 1, "done": f + t >= 0},
        noise={"e": COIN, "f": COIN},
        state={"x": range(3)},
        action={"a": [0, 1]},
        horizon=4,
    )
    assert mk.solve(mdp).values == pytest.approx([1, 1, 1], abs=1e-6)


def bet(reward, noise):
    return build(lambda x, w: {"x": x, "reward": reward(w)}, noise={"w": noise})


@pytest.mark.parametrize("n", [81, 99, 365])
def test_a_fair_lottery_is_worth_nothing(n):
    mdp = bet(lambda w: np.where(w == 0, n - 1, -1), (range(n), np.full(n, 1 / n)))
    assert mk.solve(mdp).values.tolist() == [0, 0]


def test_a_bet_is_fair_as_a_whole_and_under_uncertainty():
    odds = {1: 0.4, 0: 0.6}
    assert not mk.solve(bet(lambda w: [np.where(w, 300.1, -199.9), -0.1], odds)).values.any()
    fair = bet(lambda w: np.where(w, 3, -2), odds)
    safe = mk.solve(fair, uncertainty=mk.Intervals(0.05))
    assert abs(safe.value(0)) <= safe.error_bound < 1e-9
    nearly = mk.solve(bet(lambda w: [np.where(w, 3e9, -2e9), 1], odds), discount=0.99, tol=0.01)
    truth = (Fraction(0.4) * 3 * 10**9 - Fraction(0.6) * 2 * 10**9 + 1) / (1 - Fraction(0.99))
    assert abs(nearly.value(0) - truth) <= nearly.error_bound


def test_money_in_millions_is_proved_without_writing_the_rows_out():
    capital, chances = np.geomspace(1e5, 5e7, 60), np.random.default_rng(0).dirichlet([1] * 9, 9)

    def year(k, z, next_k, price):
        spent = next_k - 0.9 * k
        return {"k": next_k, "reward": price * z * k**0.6 - 4e5 - spent - spent**2 / k / 2}

    state = {"k": capital, "z": mk.markov(np.linspace(0.5, 1.5, 9), chances)}
    firm = build(
        year, state=state, action={"next_k": capital}, noise={"price": {70: 0.3, 110: 0.7}}
    )
    best = mk.solve(firm, discount=0.95)
    assert "_both" not in vars(firm.rows)
    assert best.values.min() < 0 < 1e7 < best.values.max()
    plain = mk.solve(mk.from_pairs(*firm.to_arrays(sparse=True)), discount=0.95)
    np.testing.assert_allclose(best.values, plain.values, rtol=2e-12, atol=2e-6)


def test_a_noise_needs_a_weight_for_each_value():
    with pytest.raises(mk.ModelError, match="'w' has 3 values, but 2 weights"):
        bet(lambda w: w, ([1, 2, 3], [0.5, 0.5]))


def test_labelled_weights_are_never_paired_with_the_wrong_values():
    shares = pd.Series([0.5, 0.375, 0.125], [5, 2, 1])  # as from value_counts
    table = shares.reset_index(name="p").sort_values("index")
    for noise in shares, (shares.index, shares), (table["index"], table["p"]):
        assert bet(lambda w: w, noise).row_rewards[0] == 3.375
    for noise in ([1, 2, 5], shares), (table["index"], table["p"][::-1]):
        with pytest.raises(mk.ModelError, match="labelled in another order"):
            bet(lambda w: w, noise)


@pytest.mark.parametrize("horizon", [None, 9])
@pytest.mark.parametrize("most_post", [0, 4])
def test_chances_are_kept_apart_from_outcomes(monkeypatch, tmp_path, horizon, most_post):
    """A queue whose service rate is chosen. At rate 0, nobody is served."""
    monkeypatch.setattr(tuning, "WRITTEN_WORK", 0)
    monkeypatch.setattr(tuning, "POST_DECISION_STATES", most_post)

    def odds(event, rate, t=0):
        return np.choose(event + 1, [rate / 8, 0.75 - rate / 8 - t / 64, 0.25 + t / 64])

    def queue(apart_from):
        monkeypatch.setattr(tuning, "APART_CASES", apart_from)
        return build(
            lambda x, rate, event: {"x": np.clip(x + event, 0, 11), "cost": x + rate**2},
            state={"x": range(12), "day": mk.markov([0, 1], [[0.5, 0.5], [0.25, 0.75]])},
            action={"rate": range(4)},
            noise={"event": ([-1, 0, 1], odds)},
            horizon=horizon,
            discount=0.9,
        )

    apart, listed = queue(0), queue(np.inf)
    assert len(apart.rows.sharing.cells) == 3 * len(listed.rows.sharing.cells)
    mk.save(apart, tmp_path / "queue.mdpk")
    expected = mk.solve(listed.written_out(), tol=1e-10).values
    for mdp in apart, apart.written_out(), mk.load(tmp_path / "queue.mdpk"):
        np.testing.assert_allclose(mk.solve(mdp).values, expected, rtol=0, atol=1e-6)
    assert apart.transitions((0, 1), 2) == listed.transitions((0, 1), 2)


@pytest.mark.parametrize("fee", [[], [-0.25]])
def test_amounts_are_not_found_again_where_only_their_chances_change(fee, monkeypatch):
    monkeypatch.setattr(tuning, "APART_CASES", 0)
    monkeypatch.setattr(tuning, "PAIRS_AT_ONCE", 500)
    calls = []

    def rule(x, season, price, sale):
        calls.append(1)
        return {"x": x, "season": season, "reward": [price * sale * (x > 2), *fee]}

    def chance(season, price, t):
        return (1 + season) / (4 + price + t)

    def odds(sale, season, price, t):
        return np.where(sale, chance(season, price, t), 1 - chance(season, price, t))

    def shop(horizon):
        calls.clear()
        box = {"state": {"x": range(20), "season": range(3)}, "action": {"price": [1, 5]}}
        mdp = mk.from_rules(rule, **box, noise={"sale": ([0, 1], odds)}, horizon=horizon)
        return mdp, len(calls)

    (_, few), (mdp, many) = shop(2), shop(40)
    assert many - few <= 20  # for the moves, twice in each stack of 4 steps
    x, season, price = np.ix_(range(20), range(3), [1, 5])
    for t, period in enumerate(mdp.periods):
        paid = price * (x > 2) * chance(season, price, t) + sum(fee)
        np.testing.assert_allclose(period.row_rewards, paid.ravel(), rtol=0, atol=1e-15)
