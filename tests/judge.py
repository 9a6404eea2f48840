"""Holds mdpkit's answers to the promise, against the exact oracle."""

import functools
import json
import math
import random

import pytest
from quicktions import Fraction

import mdpkit as mk
from tests import oracle

METHODS = (
    "auto",
    "value_iteration",
    "policy_iteration",
    "truncated_policy_iteration",
    "linear_program",
)
CRITERIA = ("discounted", "total", "finite", "average", "reach", "reach_within", "until")


def model_of(case):
    rows = [(s, a, t, float(p), float(r), done) for s, a, t, p, r, done in case["transitions"]]
    return mk.from_table(rows, states=range(case["n_states"]), minimize=case["sense"] == "min")


def keywords_of(case):
    keywords = {"minimize": case["sense"] == "min"}
    criterion = case["criterion"]
    if criterion == "average":
        return keywords | {"average": True}
    if criterion == "until":
        return keywords | {"until": case["target"]}
    if criterion.startswith("reach"):
        return keywords | {"reach": case["target"], "horizon": case["horizon"]}
    return keywords | {"discount": case["discount"], "horizon": case["horizon"]}


def exact_values(case, policy=None):
    """The optimum, or the values of `policy`, in rationals."""
    if case["criterion"].startswith("reach"):
        return _exact_reach(case, policy)
    if case["criterion"] == "until":
        return _exact_until(case, policy)
    return _ask_oracle(json.dumps([case, policy]))


@functools.lru_cache(maxsize=1000)  # several methods meet the same cases and policies
def _ask_oracle(question):
    case, policy = json.loads(question)
    return oracle.solve(case) if policy is None else oracle.evaluate(case, policy)


def _exact_reach(case, policy):
    target = case["target"]
    rows = [
        [s, a, t, p, int(t in target), done or t in target]
        for s, a, t, p, _, done in case["transitions"]
        if s not in target
    ]
    paid = case | {
        "transitions": rows,
        "criterion": "total" if case["horizon"] is None else "finite",
    }
    return [1 if s in target else v for s, v in enumerate(exact_values(paid, policy))]


def _exact_until(case, policy):
    """By trying every policy."""
    target, n = case["target"], case["n_states"]
    if policy is None:
        policies = [[]]
        for state in range(n):
            actions = {a for s, a, *_ in case["transitions"] if s == state and s not in target}
            policies = [[*rule, a] for rule in policies for a in actions or [0]]
        best = max if case["sense"] == "max" else min
        return [
            best(values) for values in zip(*(_exact_until(case, p) for p in policies), strict=True)
        ]
    arrives = _exact_reach(case | {"horizon": None}, policy)
    rows = [
        [s, a, t, p, r, t in target]
        for s, a, t, p, r, _ in case["transitions"]
        if s not in target and arrives[s] == 1 and a == policy[s]
    ]
    earned = oracle.solve(case | {"transitions": rows, "criterion": "total"})
    missing = _worth_of_missing(case, policy)
    return [
        v if sure == 1 else worth for v, sure, worth in zip(earned, arrives, missing, strict=True)
    ]


def _worth_of_missing(case, policy):
    """inf where no negative reward lies ahead, or where the policy surely gets to such a state
    from which the target could still be reached; otherwise the worst.
    """
    n, target, mdp = case["n_states"], case["target"], model_of(case)
    if case["sense"] == "min":
        return [math.inf] * n
    losing = set(mdp.rows.row_states[mdp.rewards < 0].tolist()) - set(target)
    for _ in range(n):
        moves = [row for row in case["transitions"] if row[0] not in target and not row[5]]
        losing |= {s for s, _, t, *_ in moves if t in losing}
    best = _exact_reach(case | {"horizon": None}, None)
    gates = [s for s in range(n) if s not in losing and best[s] == 1]
    # A `done` transition enters no state, but for a target.
    rows = [
        [s, a, n if done and t not in target else t, p, r, done]
        for s, a, t, p, r, done in case["transitions"]
    ]
    gated = case | {"horizon": None, "target": gates, "transitions": rows, "n_states": n + 1}
    passes = _exact_reach(gated, [*policy, 0])
    return [math.inf if s not in losing or passes[s] == 1 else -math.inf for s in range(n)]


def named_policy(solution):
    def names(indices):
        return [None if a < 0 else solution.mdp.actions[a] for a in indices]

    return (
        [names(step) for step in solution.policy]
        if solution.policy.ndim == 2
        else names(solution.policy)
    )


def assert_close(case, values, truth, tol=1e-6, bound=math.inf):
    sizes = [abs(v) for v in truth if abs(v) != math.inf]
    if case["criterion"] == "average":
        sizes = abs(model_of(case).rewards).tolist()
    floor = Fraction(tol) * min(1, Fraction(max(sizes, default=0)))
    for state, (value, exact) in enumerate(zip(values, truth, strict=True)):
        if math.inf in (abs(exact), abs(value)):
            assert value == exact, f"state {state}: {value} for {float(exact)}"
            continue
        allowed = max(floor, abs(exact) / 10**12)
        if case["criterion"].startswith("reach"):
            allowed = Fraction(tol) * max(exact, Fraction(1e-300))
        error = abs(Fraction(value) - exact)
        assert error <= allowed, f"state {state}: {float(value)} for {float(exact)}"
        assert error <= bound, f"state {state} breaks the bound"


def assert_solved(case, truth=None, **keywords):
    """The values, the bound and the policy keep the promise; or the error is the right one."""
    mdp, asked = model_of(case), keywords_of(case) | keywords
    try:
        truth = truth or exact_values(case)
    except oracle.Undefined:
        with pytest.raises(mk.UndefinedValueError):
            mk.solve(mdp, **asked)
        return None
    solution = mk.solve(mdp, **asked)
    tol = keywords.get("tol", 1e-6)
    assert_close(case, solution.values.tolist(), truth, tol, solution.error_bound)
    assert_close(case, exact_values(case, named_policy(solution)), truth, tol)
    return solution


def random_case(seed, criterion):
    """A small model that is rich in ties, free loops and mixed signs."""
    rng = random.Random(seed)
    n = rng.randint(1, 5 if criterion == "until" else 9)
    rewards = rng.choice(
        [[0, 0, 0, 1], [0, 0, -1, -2], [0, 0, 1, -1], [0, 1, -1, -1, -2, 3], [-1], [0, 0.5, -7]]
    )
    scale = rng.choice([1, 1, 1, 2.0**-30, 2.0**30])
    ending = rng.choice([0, 0.05, 0.25])
    splits = [[1], [1], [1], [0.5, 0.5], [0.25, 0.75], [0.25, 0.25, 0.5], [1 - 2.0**-10, 2.0**-10]]
    rows = []
    for state in range(n):
        for action in rng.sample(range(4), rng.choice([0, 1, 2, 2, 3, 3]) if state else 2):
            reward = rng.choice(rewards)
            for probability in rng.choice(splits):
                reward = rng.choice(rewards) if rng.random() < 0.1 else reward
                rows.append(
                    [
                        state,
                        action,
                        rng.randrange(n),
                        probability,
                        reward * scale,
                        rng.random() < ending,
                    ]
                )
    discounts = {"discounted": [0, 0.5, 0.9, 0.99, 0.9999], "finite": [1, 1, 0.9]}
    return {
        "criterion": criterion,
        "discount": rng.choice(discounts.get(criterion, [1])),
        "horizon": rng.choice([0, 1, 2, 7, 30])
        if criterion in ("finite", "reach_within")
        else None,
        "sense": rng.choice(["max", "min"]),
        "n_states": n,
        "transitions": rows,
        "target": rng.sample(range(n), rng.choice([1, 1, min(n, 2)])),
    }


def harsh_case(seed, criterion):
    """A random model with tiny probabilities, huge and tiny rewards, and discounts near 1."""
    rng, case = random.Random(seed), random_case(seed, criterion)
    pairs = dict.fromkeys((s, a) for s, a, *_ in case["transitions"])
    rewards = rng.choice(
        [
            [0, 0.1, -0.7, -1e15],
            [0, -1e-9, -1e9, -0.3],
            [0, 0, 0, 1e-9],
            [1e9, 1e9 + 0.1],
            [-1, 0.3],
        ]
    )
    splits = [[1], [0.3, 0.7], [1 - 1e-12, 1e-12], [0.1, 0.2, 0.7], [1 - 1e-6, 1e-6], [1 / 3] * 3]
    rows = []
    for state, action in pairs:
        reward = rng.choice(rewards)
        rows += [
            [state, action, rng.randrange(case["n_states"]), p, reward, rng.random() < 0.1]
            for p in rng.choice(splits)
        ]
    discount = (
        rng.choice([0.9, 0.999999, 1 - 1e-12]) if criterion == "discounted" else case["discount"]
    )
    return case | {"transitions": rows, "discount": discount}


def assert_random_case_solved(seed, criterion, harsh=False, **keywords):
    case = (harsh_case if harsh else random_case)(seed, criterion)
    try:
        assert_solved(case, **keywords)
    except mk.UndefinedValueError:
        # Only `until` may refuse where every stationary policy has a value: a loop must gain.
        assert criterion == "until"
        target = case["target"]
        rows = [row for row in case["transitions"] if row[0] not in target]
        gains = oracle.solve(case | {"criterion": "average", "transitions": rows})
        assert any(gain > 0 if case["sense"] == "max" else gain < 0 for gain in gains)
