"""Random rules against their plain expansions, through the exact oracle."""

import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.runtime import tuning
from tests import oracle
from tests.judge import CRITERIA, METHODS, assert_close, exact_values
from tests.sources.rules.random_rules import RandomRules, bare

SEEDS = st.integers(0, 2**32)
PATHS = {
    "written": {},
    "shared": {"WRITTEN_WORK": 0, "POST_DECISION_STATES": 10**6, "APART_CASES": 0},
    "sliced": {"WRITTEN_WORK": 0, "POST_DECISION_STATES": 0, "RULE_SLICE": 5, "PAIRS_AT_ONCE": 1},
    "threads": {"WRITTEN_WORK": 0, "RULE_SLICE": 16, "ENTRIES_PER_THREAD": 4, "APART_CASES": 0},
}


@pytest.fixture(params=PATHS)
def path(request, monkeypatch):
    """Sends small models down the paths of large ones."""
    for name, value in PATHS[request.param].items():
        monkeypatch.setattr(tuning, name, value)


pytestmark = pytest.mark.usefixtures("path")


def assert_values(case, solution, truth):
    assert_close(case, [*solution.values.tolist(), truth[-1]], truth, bound=solution.error_bound)


def policy_of(solution):
    """With an action for the expansion's extra state."""
    policy = solution.policy.clip(0)
    return np.concatenate([policy, policy[..., :1]], axis=-1).tolist()


def assert_solved(rules, mdp, case=None, **keywords):
    case, asked = case or rules.case, rules.question() | keywords
    try:
        truth = exact_values(case)
    except oracle.Undefined:
        with pytest.raises(mk.UndefinedValueError):
            mk.solve(mdp, **asked)
        return
    try:
        best = mk.solve(mdp, **asked)
    except mk.UndefinedValueError:
        # Only `until` may refuse where every stationary policy has a value: a loop must gain.
        rows = [row for row in case["transitions"] if row[0] not in rules.target]
        gains = oracle.solve(case | {"criterion": "average", "transitions": rows})
        assert case["criterion"] == "until"
        assert any(gain > 0 if case["sense"] == "max" else gain < 0 for gain in gains)
        return
    assert_values(case, best, truth)
    assert_close(case, exact_values(case, policy_of(best)), truth)


def tables(case, policy):
    """The chain and the mean rewards of a policy."""
    n = case["n_states"]
    moves, paid = np.zeros((n, n)), np.zeros(n)
    for s, a, t, p, r, done in case["transitions"]:
        if a == policy[s]:
            moves[s, n - 1 if done else t] += p
            paid[s] += p * r
    moves[-1, -1] = 1
    return moves, paid


@settings(max_examples=60)
@given(seed=SEEDS)
def test_the_model_is_the_expansion(seed):
    rules = RandomRules(seed, "discounted", most_states=36)
    mdp, states, actions = rules.model(), bare(rules.states), bare(rules.actions)
    assert ([*mdp.states], [*mdp.actions]) == (states, actions)
    assert np.flatnonzero(mdp.labels["goal"]).tolist() == sorted(rules.target)
    expected, found = Counter(), Counter()
    for s, a, t, p, _, done in rules.case["transitions"]:
        expected[states[s], actions[a], None if done else states[t]] += p
    for state in states:
        for action in mdp.actions_in(state):
            for to, p, _, done in mdp.transitions(state, action):
                found[state, action, None if done else to] += p
    assert found == expected
    for name, means in (rules.main, mdp.row_rewards), ("extra", mdp.named_row_rewards["extra"]):
        paid = Counter()
        for s, a, _, p, r, _ in rules.transitions(name):
            paid[s, a] += p * r
        assert means.tolist() == [*paid.values()]


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=25)
@given(seed=SEEDS, method=st.sampled_from(METHODS))
def test_the_bound_holds_and_the_policy_earns_the_values(criterion, seed, method):
    rules = RandomRules(seed, criterion)
    assert_solved(rules, rules.model(), method=method)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=10)
@given(seed=SEEDS)
def test_evaluating_a_pure_policy(criterion, seed):
    rules = RandomRules(seed, criterion)
    case, mdp = rules.case, rules.model()
    chosen = dict(rules.rng.sample(rules.pairs, len(rules.pairs)))
    policy = [rules.actions.index(chosen[state]) for state in rules.states]
    try:
        truth = exact_values(case, [*policy, 0])
    except oracle.Undefined:
        with pytest.raises(mk.UndefinedValueError):
            mk.evaluate(mdp, policy, **rules.question())
        return
    assert_values(case, mk.evaluate(mdp, policy, **rules.question()), truth)


@pytest.mark.parametrize("criterion", ["discounted", "finite", "average", "reach"])
@settings(max_examples=10)
@given(seed=SEEDS)
def test_evaluating_a_mixed_policy(criterion, seed):
    rules = RandomRules(seed, criterion)
    weights = np.zeros((len(rules.states), len(rules.actions)))
    for s, state in enumerate(rules.states):
        own = [rules.actions.index(action) for at, action in rules.pairs if at == state]
        np.add.at(weights[s], rules.rng.choices(own, k=3), [0.5, 0.375, 0.125])
    rows = [
        [s, 0, t, p * weights[s, a], r, done]
        for s, a, t, p, r, done in rules.case["transitions"]
        if weights[s, a]
    ]
    found = mk.evaluate(rules.model(), weights, **rules.question())
    assert_values(rules.case, found, exact_values(rules.case | {"transitions": rows}))


@settings(max_examples=30)
@given(seed=SEEDS, steps=st.integers(1, 4))
@example(seed=6883, steps=4)  # every outcome of the first step is `done`
@example(seed=1146, steps=2)  # every value is 0, beside rewards that were rounded
def test_rules_that_change_with_the_step(seed, steps):
    rules = RandomRules(seed, "discounted", most_states=6, steps=steps)
    case, best = rules.case, mk.solve(rules.model(), discount=rules.case["discount"])
    truth, states = exact_values(case), best.mdp.states
    assert_close(case, best.values.tolist(), truth[: len(states)], bound=best.error_bound)
    assert_close(case, exact_values(case, [*best.policy.ravel().tolist(), 0]), truth)
    extra = exact_values(
        case | {"transitions": rules.transitions("extra")}, [*best.policy.ravel().tolist(), 0]
    )
    found = mk.evaluate(best.mdp, best, reward="extra")
    assert_close(case, found.values.tolist(), extra[: len(states)], bound=found.error_bound)


@settings(max_examples=20)
@given(seed=SEEDS)
def test_q_and_occupancy(seed):
    rules = RandomRules(seed, "discounted")
    case, best = rules.case, mk.solve(rules.model(), **rules.question())
    truth, q, discount = exact_values(case), Counter(), case["discount"]
    for s, a, t, p, r, done in case["transitions"]:
        q[s, a] += Fraction(p) * (Fraction(r) + Fraction(discount) * truth[t] * (not done))
    assert [best.q[pair] for pair in q] == pytest.approx([*map(float, q.values())], abs=1e-6)
    moves = tables(case, policy_of(best))[0][:-1, :-1]
    visits = np.linalg.inv(np.eye(len(moves)) - discount * moves).mean(axis=0)
    assert best.occupancy() == pytest.approx(visits, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("path", ["written", "shared"], indirect=True)
@settings(max_examples=20)
@given(seed=SEEDS)
@example(seed=160335)  # two closed classes
def test_bias_and_the_share_of_time(seed):
    rules = RandomRules(seed, "average")
    best = mk.solve(rules.model(), average=True)
    moves, paid = tables(rules.case, policy_of(best))
    limit = (moves + (stay := np.eye(len(moves)))) / 2
    for _ in range(50):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    bias = np.linalg.solve(stay - moves + limit, paid - limit @ paid)
    size = max(abs(bias).max(), abs(best.mdp.row_rewards).max())
    assert best.bias == pytest.approx(bias[:-1], abs=1e-6 * size + 1e-12)
    assert best.occupancy() == pytest.approx(limit[:-1, :-1].mean(axis=0), abs=1e-6)


@pytest.mark.parametrize("criterion", ["discounted", "average"])
@settings(max_examples=10)
@given(seed=SEEDS)
def test_named_and_replaced_rewards(criterion, seed):
    rules = RandomRules(seed, criterion)
    mdp, case = rules.model(), rules.case | {"transitions": rules.transitions("extra")}
    assert_solved(rules, mdp, case, reward="extra")
    assert_solved(rules, mdp.replace(rewards="extra"), case)
    table = np.random.default_rng(seed).integers(-3, 4, (mdp.n_states, mdp.n_actions))
    rows = [[s, a, t, p, int(table[s, a]), done] for s, a, t, p, _, done in case["transitions"]]
    case |= {"transitions": rows, "sense": "min"}
    assert_solved(rules, mdp.replace(rewards=table, minimize=True), case)


@pytest.mark.parametrize("criterion", ["discounted", "reach"])
@settings(max_examples=5)
@given(seed=SEEDS)
def test_pickling(criterion, seed):
    rules = RandomRules(seed, criterion)
    assert_solved(rules, pickle.loads(pickle.dumps(rules.model())))


@settings(max_examples=10)
@given(seed=SEEDS)
def test_the_environment_has_the_expansions_table(seed):
    rules = RandomRules(seed, "discounted")
    table, expected, found = mk.to_env(rules.model()).P, Counter(), Counter()
    sign = -1 if rules.main == "cost" else 1
    for s, a, t, p, r, done in rules.case["transitions"]:
        expected[s, a, None if done else t] += p
        expected[s, a] += sign * p * r
    for s, a in {key[:2] for key in expected}:
        for p, t, r, done in table[s][a]:
            found[s, a, None if done else t] += p
            found[s, a] += p * r
    assert dict(found) == pytest.approx(dict(expected), abs=1e-12)


@pytest.mark.parametrize("path", ["shared"], indirect=True)
@pytest.mark.parametrize("extension", ["mdpk", "umb", "csv", "tsv", "parquet", "xlsx"])
@settings(max_examples=8)
@given(seed=SEEDS)
def test_a_saved_model_has_the_same_values(tmp_path, parquet_in_process, extension, seed):
    rules, file = RandomRules(seed, "discounted"), tmp_path / f"{seed}.{extension}"
    mk.save(rules.model(), file)
    best = mk.solve(mk.load(file), minimize=rules.main == "cost", **rules.question())
    truth = [*map(float, exact_values(rules.case)[:-1])]
    # A table keeps names as text, in the order of their first mention.
    by_name = dict(zip(map(str, best.mdp.states), best.values, strict=True))
    names = range(len(truth)) if extension == "umb" else bare(rules.states)
    assert [by_name[str(name)] for name in names] == pytest.approx(truth, abs=1e-6)
