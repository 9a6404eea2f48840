import dataclasses
import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mdpkit as mk
from mdpkit.objectives.following import Following
from mdpkit.proof import limits as theorem
from mdpkit.runtime import tuning
from tests.objectives.occupancy_program import (
    Case,
    assert_kept,
    best,
    best_stationary,
    exact_total,
    random_case,
    random_limits,
)

SEEDS = st.integers(0, 10**6)
ALWAYS_ANSWERED = "discounted", "finite", "total", "average"


def table(*rows, names=("spend",), **keywords):
    """Rows of state, action, next state, probability, reward, and each named reward."""
    headers = "state", "action", "next_state", "probability", "reward"
    headers += tuple(f"reward:{name}" for name in names)
    records = [dict(zip(headers, row, strict=True)) for row in rows]
    return mk.from_table(records, **{"start": rows[0][0]} | keywords)


@pytest.mark.parametrize("kind", ALWAYS_ANSWERED)
@settings(max_examples=40)
@given(seed=SEEDS)
def test_the_answer_is_that_of_the_linear_program(kind, seed):
    case = random_case(seed, kind)
    limits = random_limits(seed, case)
    if best(case, case.sign * case.paid["reward"], **limits) > -np.inf:
        assert_kept(case, limits, mk.solve(case.model(), **case.keywords, **limits))
        return
    with pytest.raises(mk.UndefinedValueError) as error:
        mk.solve(case.model(), **case.keywords, **limits)
    (name, word), *others = re.findall(r"'(\w)' at (\w+)", str(error.value))
    beside = {k: {n: limits[k][n] for n, _ in others if n in limits[k]} for k in limits}
    sign = -1 if word == "most" else 1
    stated = float(str(error.value).split()[-1].rstrip("."))
    assert stated == pytest.approx(sign * best(case, sign * case.paid[name], **beside), 1e-6, 1e-6)


@pytest.mark.parametrize("kind", ["until", "lingering", "multichain"])
def test_where_policies_can_stay_for_ever_the_answer_or_the_refusal_is_right(kind):
    for seed in range(60):
        case = random_case(seed, kind)
        limits = random_limits(seed, case)
        try:
            solution = mk.solve(case.model(), **case.keywords, **limits)
        except mk.UndefinedValueError as error:
            refusal = str(error)
        else:
            assert_kept(case, limits, solution)
            continue
        if np.isfinite(most := best(case, case.sign * case.paid["reward"], **limits)):
            stated = re.match(r"No stationary policy was found to \w+ (\S+),", refusal)[1]
            assert case.sign * float(stated) == pytest.approx(most, 1e-6, 1e-6)
            assert best_stationary(case, **limits) < most - 1e-6


def hazards(n):
    """A slippery grid, whose least exposure to hazards has a price of about 1e8."""
    risky, moves = (
        np.random.default_rng(1).random((n, n)) < 0.15,
        [(0, 1), (1, 0), (0, -1), (-1, 0)],
    )
    risky[0, 0] = risky[-1, -1] = False
    rows = []
    for state, action, (turn, p) in product(
        range(n * n - 1), range(4), [(0, 0.8), (1, 0.1), (3, 0.1)]
    ):
        to = np.clip(np.add(divmod(state, n), moves[(action + turn) % 4]), 0, n - 1)
        rows.append(
            (state, action, int(to @ [n, 1]), p, 100 * (to == n - 1).all() - 1, 1.0 * risky[*to])
        )
    return table(*rows, names=["risk"], labels={"goal": [n * n - 1]})


def test_the_limit_that_an_error_names_can_be_met():
    mdp = hazards(10)
    for bound, words in (0, r"can be is (\S+)\.$"), (0.00152345, r"edge .* at most (\S+), one is"):
        with pytest.raises(mk.MDPError, match=words) as error:
            mk.solve(mdp, at_most={"risk": bound}, until="goal")
        named = float(re.search(words, str(error.value))[1])
        assert named == pytest.approx(0.00152345, rel=1e-4)
        assert mk.solve(mdp, at_most={"risk": named}, until="goal").total("risk") <= named + 1e-9


def test_the_models_own_reward_can_be_limited_under_its_own_word():
    mdp = table((0, "rest", 1, 1, 0, 0), (0, "work", 1, 1, 10, 4))
    plan = mk.solve(mdp, reward="spend", minimize=True, at_least={"reward": 5})
    assert (plan.start_value, plan.total("reward")) == pytest.approx((2, 5))
    corners = mk.frontier(mdp, "spend", "reward", minimize=True, maximize="reward")
    assert corners.to_frame().to_numpy().ravel() == pytest.approx(
        [0, 0, 0, 0.4, 4, 10, 0.4, np.inf]
    )
    with pytest.raises(mk.ModelError, match="own is called 'reward'"):
        mk.frontier(mdp, "cost", "spend")
    with pytest.raises(mk.ModelError, match="leave out its terminal_values"):
        mk.solve(mdp, horizon=1, terminal_values=1, at_most={"reward": 5})
    with pytest.raises(mk.ModelError, match="what terminal states pay"):
        mk.solve(mdp.replace(rewards=np.array([5.0, 5.0])), at_most={"reward": 5})


@pytest.mark.parametrize("kind", ALWAYS_ANSWERED)
@settings(max_examples=8)
@given(seed=SEEDS, high=st.booleans())
def test_a_frontier_has_all_the_corners_and_no_others(kind, seed, high):
    case, side, keyword = random_case(seed, kind), *((1, "at_least") if high else (-1, "at_most"))
    corners = mk.frontier(case.model(), "a", "b", maximize=["b"] * high, **case.keywords)
    xs, ys = ([float(exact_total(case, corner, name)) for corner in corners] for name in "ba")
    xs, ys, first = np.array(xs), case.sign * np.array(ys), case.sign * case.paid["a"]
    assert [corner.total("b") for corner in corners] == pytest.approx(xs, abs=1e-6)
    assert (np.diff(xs) > 0).all()
    assert (np.diff(slopes := np.diff(ys) / np.diff(xs)) < 0).all()
    assert (side * slopes < 0).all()
    assert max(ys) == pytest.approx(best(case, first), abs=1e-6)
    assert max(side * xs) == pytest.approx(best(case, side * case.paid["b"]), abs=1e-6)
    for x in np.append(xs, (xs[1:] + xs[:-1]) / 2):
        optimum = best(case, first, **{keyword: {"b": x}})
        assert np.interp(x, xs, ys) == pytest.approx(optimum, abs=1e-6)
    prices = [corner.prices["b"] for corner in corners]
    assert (prices[1:] if high else prices[:-1]) == pytest.approx(abs(slopes), 1e-6)


@pytest.mark.parametrize("keywords", [{"discount": 0.9}, {"average": True}, {}])
def test_a_model_that_mixes_too_fast_to_factorise(keywords, monkeypatch):
    monkeypatch.setattr(tuning, "ALWAYS_DENSE", 10)
    rng, n = np.random.default_rng(0), 60
    P = np.zeros((3 * n, n + 1))
    np.add.at(P, (np.arange(3 * n)[:, None], rng.integers(n, size=(3 * n, 7))), 0.125)
    P[:, 0 if keywords else n] += 0.125
    paid = {name: rng.random(3 * n) for name in ("reward", "a", "b", "c")}
    case = Case(P, np.arange(3 * n) // 3, paid, np.eye(n + 1)[0], keywords | {"minimize": False})
    steps = best(case, np.ones(3 * n))
    limits = {"at_most": {"a": 0.4 * steps}, "at_least": {"b": 0.6 * steps}}
    plan = mk.solve(case.model(), **keywords, **limits)
    assert plan.start_value == pytest.approx(best(case, paid["reward"], **limits), abs=1e-6)
    assert [plan.total("a"), plan.total("b")] == pytest.approx([0.4 * steps, 0.6 * steps])


# Limits that are only just kept


def test_a_limit_of_0_that_only_a_far_and_rare_hazard_breaks():
    """The risk is too small for any solve to see, but the limit still excludes it."""
    rows = [(0, "safe", "end", 1, 1, 0), (0, "bold", 1, 1, 2, 0), (60, "fall", "end", 1, 0, 1)]
    for state in range(1, 60):
        rows += [(state, "on", state + 1, 0.75, 0, 0), (state, "on", "end", 0.25, 0, 0)]
    for keywords in {"discount": 0.9}, {}, {"horizon": 70}:
        plan = mk.solve(table(*rows), at_most={"spend": 0}, **keywords)
        assert plan.start_value == pytest.approx(1, abs=1e-6)
        assert (*plan.weights[:2], plan.total("spend")) == (1, 0, 0)
    with pytest.raises(mk.UndefinedValueError, match=r"the least that it can be is 7.6\d*e-11"):
        mk.solve(table(*rows[1:]), at_most={"spend": 0}, discount=0.9)


THREE = [("s", "rest", "s", 1, 0, 0), ("s", "work", "s", 1, 3, 1), ("s", "rush", "s", 1, 4, 2)]


@pytest.mark.parametrize(
    ("limit", "weights", "price"),
    [(0, [1, 0, 0], 3), (4, [0.6, 0.4, 0], 3), (10, [0, 1, 0], 1), (20, [0, 0, 1], 0)],
)
def test_at_a_corner_the_price_is_what_more_slack_would_gain(limit, weights, price):
    plan = mk.solve(table(*THREE), discount=0.9, at_most={"spend": limit})
    assert plan.weights.tolist() == pytest.approx(weights, 1e-12, 0)
    assert plan.prices == {"spend": pytest.approx(price)}


def test_a_limit_that_is_missed_by_less_than_tol_is_kept():
    plan = mk.solve(table(*THREE), discount=0.9, at_least={"spend": 20 + 1e-7}, minimize=True)
    assert plan.start_value == pytest.approx(40)
    with pytest.raises(mk.UndefinedValueError, match=r"the most that it can be is 20\.$"):
        mk.solve(table(*THREE), discount=0.9, at_least={"spend": 20 + 2e-6})


def test_both_limits_on_one_name():
    limits = {"at_most": {"spend": 15}, "at_least": {"spend": 15}}
    for minimize, value, price in (False, 35, 1), (True, 30, 2):
        plan = mk.solve(table(*THREE), discount=0.9, minimize=minimize, **limits)
        assert (plan.start_value, plan.prices["spend"]) == pytest.approx((value, price))


@pytest.mark.parametrize("reward", [1e-9, 1, 1e9])
@pytest.mark.parametrize("cost", [1e-9, 1, 1e9])
def test_any_units(reward, cost):
    rows = [(*row[:4], reward * row[4], cost * row[5]) for row in THREE]
    plan = mk.solve(table(*rows), discount=0.99, at_most={"spend": 150 * cost})
    found = (
        plan.start_value / reward,
        plan.total("spend") / cost,
        plan.prices["spend"] * cost / reward,
    )
    assert found == pytest.approx((350, 150, 1), 1e-8)


@pytest.mark.parametrize("n", [1, 300])
def test_a_discount_near_1(n):
    """All states are alike, so the answer is that of one."""
    rng, discount = np.random.default_rng(0), 1 - 2.0**-20
    P = np.zeros((3 * n, n))
    np.add.at(P, (np.arange(3 * n)[:, None], rng.integers(n, size=(3 * n, 8))), 0.125)
    named = {"spend": np.tile([0, 1, 2], n)}
    mdp = mk.from_pairs(P, np.tile([0, 3, 4], n), np.arange(3 * n) // 3, named_rewards=named)
    plan = mk.solve(mdp.replace(start=0), discount=discount, at_most={"spend": 1.5 * 2**20})
    assert abs(plan.start_value - 3.5 * 2**20) <= plan.error_bound <= 1e-11 * plan.start_value


# Loops


def test_a_loop_that_gains_for_ever_is_held_by_its_limit():
    mdp = table(("s", "work", "s", 1, 3, 1), ("s", "stop", "end", 1, 0, 0))
    for keywords in {}, {"until": ["end"]}:
        plan = mk.solve(mdp, at_most={"spend": 4}, **keywords)
        assert (plan.start_value, *plan.weights, plan.prices["spend"]) == pytest.approx(
            (12, 0.8, 0.2, 3)
        )
    with pytest.raises(mk.UndefinedValueError, match="No policy is best"):
        mk.solve(mdp, at_least={"spend": 4})
    with pytest.raises(mk.UndefinedValueError, match="frontier has no end"):
        mk.frontier(mdp, "reward", "spend")


def test_waiting_for_ever_is_free_but_breaks_the_limit():
    rows = [
        ("s", "wait", "s", 1, 0, 1),
        ("s", "walk", "end", 1, 1, 9),
        ("s", "fly", "end", 1, 5, 1),
    ]
    mdp = table(*rows, names=["time"], minimize=True)
    assert mk.solve(mdp, at_most={"time": 5}).start_value == pytest.approx(3)
    assert mk.solve(mdp, at_most={"time": 1e6}).start_value == pytest.approx(1)


def test_a_lake_whose_safe_loop_breaks_another_limit():
    lake = mk.from_gym("FrozenLake-v1")
    named = {"steps": np.ones(lake.n_pairs), "holes": lake.rows.ending - lake.row_rewards}
    lake = dataclasses.replace(lake, named_row_rewards=named)
    with pytest.raises(mk.UndefinedValueError, match=r"least that it can be is 0\.176470"):  # 3/17
        mk.solve(lake, at_most={"steps": 60, "holes": 0.1})


def test_only_waiting_for_ever_keeps_the_limit():
    mdp = table(("s", "wait", "s", 1, -1, 0), ("s", "go", "end", 1, -1, 2))
    with pytest.raises(mk.UndefinedValueError, match="found with finite totals has 'spend' 2"):
        mk.solve(mdp, at_most={"spend": 1})


def test_an_average_that_needs_two_closed_classes():
    apart = [("a", "stay", "a", 1, 4, 2), ("b", "stay", "b", 1, 0, 0)]
    forked = table(("s", "left", "a", 1, 0, 0), ("s", "right", "b", 1, 0, 0), *apart)
    assert mk.solve(forked, average=True, at_most={"spend": 0.5}).weights[:2] == pytest.approx(
        [0.25, 0.75]
    )
    joined = table(*apart, ("a", "cross", "b", 1, -1, 3), ("b", "cross", "a", 1, -1, 3))
    with pytest.raises(mk.UndefinedValueError, match="No stationary policy was found to earn 1,"):
        mk.solve(joined, average=True, at_most={"spend": 0.5})


# What else a model can have


def test_terminal_rewards_and_forbidden_states():
    P = sparse.csr_array(np.eye(4)[[1, 2, 3]])
    named = {"spend": [2, 0, 0]}
    mdp = mk.from_pairs(P, [0, 0, 0], [0, 0, 0], start=0, named_rewards=named)
    mdp = mdp.replace(rewards=[0, 10, 2, -np.inf])
    for keywords in {"discount": 0.5}, {"horizon": 1, "discount": 0.5}:
        plan = mk.solve(mdp, at_most={"spend": 0.5}, **keywords)
        assert (plan.start_value, *plan.weights) == pytest.approx((2, 0.25, 0.75, 0))


def test_a_model_that_changes_with_terminal_values():
    def season(price, *more):
        return table(("s", "sell", "s", 1, price, 1), ("s", "keep", "s", 1, 0, 0), *more)

    seasons = [season(2), season(5, ("s", "dump", "s", 1, 9, 3)), season(4)]
    plan = mk.solve(seasons, at_most={"spend": 1.5}, terminal_values=7)
    assert (plan.start_value, plan.prices["spend"]) == pytest.approx((7 + 5 + 2, 4))
    assert [plan.weights_at(step).tolist() for step in range(3)] == [
        [0, 1, 0],
        [1, 0, 0],
        [0.5, 0.5, 0],
    ]
    assert mk.solve(seasons, horizon=0, at_most={"spend": 0}, terminal_values=7).start_value == 7


@pytest.mark.parametrize("keywords", [{"discount": 0.9}, {"horizon": 4}, {"average": True}])
def test_rules_whose_rows_are_never_written_out(keywords, monkeypatch):
    def day(a, b, order, d, e):
        sold, other = np.minimum(a + order, d), np.minimum(b + 1, e)
        paid = {"reward": [5 * sold, 2 * other, -order], "held": a + b}
        ends = {} if "average" in keywords else {"done": (d == 2) & (a == 0)}
        return {"a": a + order - sold, "b": np.minimum(b + 1 - other, 2), **paid, **ends}

    def shop():
        return mk.from_rules(
            day,
            state={"a": range(5), "b": range(3)},
            action={"order": range(3)},
            noise={"d": {0: 0.25, 1: 0.5, 2: 0.25}, "e": {0: 0.5, 3: 0.5}},
            allowed=lambda a, order: a + order < 5,
            start=(0, 0),
        )

    mdp = shop()
    P = np.pad(mdp.rows.matrix().toarray(), [(0, 0), (0, 1)])
    paid = {"reward": mdp.row_rewards, **mdp.named_row_rewards}
    case = Case(P, mdp.rows.row_states, paid, np.append(mdp.start, 0), {"discount": 1} | keywords)
    limit = {"held": 0.4 * best(case, paid["held"]) - 0.6 * best(case, -paid["held"])}
    for constant in "WRITTEN_WORK", "WRITTEN_ENTRIES", "WRITTEN_CHAIN":
        monkeypatch.setattr(tuning, constant, 0)
    mdp = shop()
    monkeypatch.setattr(type(mdp.rows), "written", property(lambda _: pytest.fail("written out")))
    plan = mk.solve(mdp, at_most=limit, **keywords)
    assert plan.start_value == pytest.approx(best(case, paid["reward"], limit), abs=1e-6)


# A wrong search costs time, but not truth


@pytest.mark.parametrize("only", [0, 1])
def test_a_wrong_mixture_is_not_proved(only, monkeypatch):
    blend = Following.blend

    def wrong(following, mixed, latest):
        return blend(following, [(1.0, mixed[only][1])], latest)

    monkeypatch.setattr(Following, "blend", wrong)
    with pytest.raises(mk.ConvergenceError):
        mk.solve(table(*THREE), discount=0.9, at_most={"spend": 4})


def test_a_lack_of_precision_is_not_blamed_on_stationary_policies(monkeypatch):
    prove = theorem.prove
    monkeypatch.setattr(theorem, "prove", lambda *given: prove(*given)._replace(gap=1.0))
    mdp = table((0, "rest", 0, 1, 0, 0), (0, "work", 0, 1, 10, 4))
    with pytest.raises(mk.ConvergenceError):
        mk.solve(mdp, average=True, at_most={"spend": 1})
