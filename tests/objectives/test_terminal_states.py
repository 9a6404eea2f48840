"""Terminal rewards, forbidden states and `avoid`, against the oracle on a plain equivalent."""

import math
import random

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import mdpkit as mk
from tests import oracle
from tests.judge import assert_close, exact_values, keywords_of, named_policy, random_case

SEEDS = st.integers(0, 2**32)


def with_payoffs(case, payoffs):
    """The model, in which every step from a state pays that state's number."""
    rows = [(s, a, t, p, 0, done) for s, a, t, p, _, done in case["transitions"]]
    mdp = mk.from_table(rows, states=range(case["n_states"]), minimize=case["sense"] == "min")
    assume(mdp.n_pairs != mdp.n_states)  # or the numbers could be by pair
    return mdp.replace(rewards=payoffs)


@pytest.mark.parametrize("criterion", ["discounted", "total", "finite"])
@settings(max_examples=40)
@given(seed=SEEDS)
def test_a_terminal_reward_is_paid_once_on_arriving(criterion, seed):
    case, rng = random_case(seed, criterion), random.Random(seed)
    case["discount"] = 0.5 if case["discount"] < 1 else 1
    acting = {row[0] for row in case["transitions"]}
    pay = [rng.choice([0, -1, -2] if s in acting else [5, -7]) for s in range(case["n_states"])]
    rows = [
        [s, a, t, p, pay[s] + case["discount"] * pay[t] * (t not in acting), done]
        for s, a, t, p, _, done in case["transitions"]
    ]
    plain = case | {"transitions": rows}
    best = mk.solve(with_payoffs(case, pay), **keywords_of(case))
    for policy in None, named_policy(best):
        try:
            truth = [
                v if s in acting else pay[s] for s, v in enumerate(exact_values(plain, policy))
            ]
        except oracle.Undefined:
            return
        assert_close(case, best.values.tolist(), truth)
    if case["horizon"] != 0:
        finite = np.isfinite(best.values) & ~best.mdp.rows.terminal
        q = best.q[finite, best.policy_at(0)[finite]]
        assert q == pytest.approx(best.values[finite], abs=3e-6)


@pytest.mark.parametrize("criterion", ["discounted", "finite", "average"])
@settings(max_examples=40)
@given(seed=SEEDS)
def test_a_forbidden_state_is_the_limit_of_a_huge_penalty(criterion, seed):
    case, rng = random_case(seed, criterion), random.Random(seed)
    n, sign = case["n_states"], 1 if case["sense"] == "max" else -1
    banned, pay = rng.randrange(n), [rng.choice([0, 1, -2]) for _ in range(n)]
    acting = {row[0] for row in case["transitions"]}
    pay = [p * (s in acting) for s, p in enumerate(pay)]
    rows = [
        [s, a, t, p, pay[s], done and t != banned]
        for s, a, t, p, _, done in case["transitions"]
        if s != banned
    ]
    rows.append([banned, 0, banned, 1, -sign * 10**200, False])
    # Arriving by the last step counts, so a horizon gets one more, in which only the penalty pays.
    pay[banned] = -sign * math.inf
    best = mk.solve(with_payoffs(case, pay), **keywords_of(case))
    truth = exact_values(case | {"transitions": rows})
    if criterion == "finite":
        only = [[s, a, t, p, r * (s == banned), done] for s, a, t, p, r, done in rows]
        late = exact_values(case | {"transitions": only, "horizon": case["horizon"] + 1})
        assert np.isinf(best.values).tolist() == [abs(v) > 1e50 for v in late]
        assert all(sign * (a - b) <= 1e-6 for a, b in zip(best.values, truth, strict=True))
    else:
        truth = [v if abs(v) < 1e50 else -sign * math.inf for v in truth]
        assert best.values.tolist() == pytest.approx([*map(float, truth)], abs=1e-6)
    assert mk.evaluate(best.mdp, best).values == pytest.approx(best.values, abs=2e-6)
    assert "forbidden" in str(best)


def test_the_last_step_may_not_enter_a_forbidden_state():
    rows = [(0, "eat", 1, 1, 5), (0, "save", 0, 1, 1), (1, "starve", 1, 1, -math.inf)]
    assert mk.solve(mk.from_table(rows), horizon=3).values.tolist() == [3, -math.inf]


def test_a_target_pays_its_reward_and_other_ends_miss():
    mdp = mk.from_table([(0, "go", 1, 1, 0), (0, "fall", 2, 1, 0)]).replace(rewards=[-1, 10, 99])
    best = mk.solve(mdp, until=[1])
    assert (best.values[:2].tolist(), best.action(0)) == ([9, 10], "go")
    assert best.q[0].tolist() == [9, -math.inf]


def test_sweeps_and_episodes_pay_terminal_rewards():
    mdp = mk.from_table([(0, "go", 1, 1, 0, True)], start=0).replace(rewards=[-1, 10])
    assert mk.steps(mdp, discount=0.5)[-1].values.tolist() == [4, 10]
    assert mk.textbook.q_from_v(mdp, [0, 10], gamma=0.5).tolist() == [[4], [10]]
    score = mk.play(mdp, episodes=2)
    assert (score.mean, score.expected) == (9, 9)


def test_terminal_rewards_survive_a_file(tmp_path):
    mdp = mk.from_table([(0, "go", 1, 1, 0), (0, "fall", 2, 1, 0)])
    mk.save(mdp.replace(rewards=[-1, 10, -math.inf]), tmp_path / "m.mdpk")
    assert mk.solve(mk.load(tmp_path / "m.mdpk")).values.tolist() == [9, 10, -math.inf]


def test_a_terminal_value_where_the_episode_has_ended_is_refused():
    mdp = mk.from_table([("shop", "wait", "vault", 1, 0)])
    with pytest.raises(mk.ModelError, match="'vault', which has no actions"):
        mk.solve(mdp, horizon=1, terminal_values=[0, 10])
    assert mk.solve(mdp, horizon=0, terminal_values=3).values.tolist() == [3, 0]


@pytest.mark.parametrize("criterion", ["reach", "reach_within"])
@settings(max_examples=50)
@given(seed=SEEDS)
def test_avoiding_states_is_reaching_in_a_model_where_they_end(criterion, seed):
    case, rng = random_case(seed, criterion), random.Random(seed + 1)
    avoid = rng.sample(range(case["n_states"]), min(case["n_states"], 2))
    best = mk.solve(with_payoffs(case, [0] * case["n_states"]), avoid=avoid, **keywords_of(case))
    cut = case | {"transitions": [row for row in case["transitions"] if row[0] not in avoid]}
    for policy in None, named_policy(best):
        assert_close(case, best.values.tolist(), exact_values(cut, policy))
    again = mk.evaluate(best.mdp, best.policy, avoid=avoid, **keywords_of(case))
    assert again.values == pytest.approx(best.values, rel=2e-6, abs=0)


@settings(max_examples=80)
@given(seed=SEEDS)
def test_the_reward_until_a_target_depends_only_on_the_rows_within_reach(seed):
    case = random_case(seed, "until") | {"sense": "max"}
    rows, target, n = [tuple(row) for row in case["transitions"]], case["target"], case["n_states"]
    within = {0}
    for _ in range(n):
        within |= {t for s, _, t, *_, done in rows if s in within - {*target} and not done}
    near = [row for row in rows if row[0] in within - {*target}] + [(n, 0, n, 1, 0, False)]
    try:
        whole = mk.solve(mk.from_table(rows, states=range(n)), until=target)
    except mk.UndefinedValueError:
        return
    part = mk.solve(mk.from_table(near, states=range(n + 1)), until=target)
    assert part.value(0) == pytest.approx(whole.value(0), rel=1e-12, abs=2e-6)
    assert mk.evaluate(whole.mdp, whole).values == pytest.approx(whole.values, rel=1e-11, abs=2e-6)


def win_or_lose():
    mdp = mk.from_table([("s", "lose", "l", 1, 0), ("s", "win", "w", 1, 0)])
    return mdp.replace(rewards=[0, -5, 10])


def test_terminal_rewards_count_in_the_bias_but_not_in_the_gain():
    answer = mk.solve(win_or_lose(), average=True)
    assert answer.values.tolist() == [0, 0, 0]
    assert answer.optimal_actions("s") == ["win"]
    assert answer.bias == pytest.approx([10, -5, 10])


def test_rewards_by_pair_leave_the_terminal_rewards():
    mdp = win_or_lose()
    assert mk.solve(mdp.replace(rewards=mdp.rewards + 1)).values == pytest.approx([11, -5, 10])


@pytest.mark.parametrize("question", [{}, {"average": True}, {"discount": 0.9}])
def test_an_action_that_risks_a_forbidden_state_has_the_worst_q(question):
    rows = [("s", "risk", "bad", 0.5, 0), ("s", "risk", "rich", 0.5, 0), ("s", "safe", "end", 1, 0)]
    rows += [("rich", "work", "rich", 1, 1), ("doomed", "go", "bad", 1, 3)]
    answer = mk.solve(mk.from_table([*rows, ("bad", "x", "end", 1, -math.inf)]), **question)
    assert answer.pair_q[[0, -1]].tolist() == [-math.inf] * 2


@pytest.mark.parametrize("horizon", [None, 1000])
def test_a_terminal_state_is_visited_once(horizon):
    mdp = mk.from_table([("a", "go", "end", 1, 1)], start="a")
    assert mk.solve(mdp, discount=0.9, horizon=horizon).occupancy() == pytest.approx([1, 0.9])


def test_at_discount_0_a_later_dead_end_counts_for_nothing():
    now = mk.from_table([("a", "go", "a", 1, 5)])
    stuck = mk.from_table([("a", "go", "a", 1, -np.inf)])
    assert mk.solve([now, stuck], discount=0).values.tolist() == [5]
    assert mk.solve([now, stuck], discount=0.5).values.tolist() == [-np.inf]
