"""Exact reference solver for small MDPs: rational arithmetic, and nothing of mdpkit.

``solve(case)`` gives the optimal values and ``evaluate(case, policy)`` those of one
deterministic policy. hard_cases/README.md describes the case format and the conventions.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from quicktions import Fraction

Case = Mapping[str, Any]
Value = Fraction | float  # the only floats returned are +inf and -inf
Vector = dict[int, Fraction]
Outcome = tuple[int, Any, Any]  # the next state, its probability and the reward, as given

END = -1  # absorbing state of reward 0 that every `done` transition enters
ZERO, ONE = Fraction(0), Fraction(1)
ENTRY_TOLERANCE, ROW_TOLERANCE = Fraction(101, 10**8), Fraction(5, 10**5)
ROUNDING = Fraction(1, 10**15)


class Invalid(ValueError):
    """The case does not describe an MDP, or the policy does not fit it."""


class Undefined(ValueError):
    """The total reward has no meaningful value in some state."""


class Choice(NamedTuple):
    """One action in one state: its expected reward and its positive probabilities."""

    reward: Fraction
    to: Vector


Chain = dict[int, Choice]
Model = dict[int, dict[int, Choice]]  # state -> action -> choice; always maximised
STOP = Choice(ZERO, {END: ONE})


def solve(case: Case) -> list[Value]:
    """Return the optimal value of each state; raise Invalid or Undefined if there is none."""
    return _values(case, [_parse(case)])


def evaluate(case: Case, policy: Sequence[Any]) -> list[Value]:
    """Return each state's value under `policy`, which lists one action per state.

    Entries for terminal states are ignored. For "finite", `policy` may instead list
    one such policy per step, first step first.
    """
    model = _parse(case)
    per_step = case["criterion"] == "finite" and all(hasattr(p, "__len__") for p in policy)
    if per_step and len(policy) != case["horizon"]:
        raise Invalid(f"policy has {len(policy)} steps, horizon is {case['horizon']}")
    acting = {row[0] for row in case["transitions"]}

    def follow(rule: Sequence[int]) -> Model:
        if len(rule) != case["n_states"]:
            raise Invalid(f"policy has {len(rule)} entries for {case['n_states']} states")
        for s in acting:
            if rule[s] not in model[s]:
                raise Invalid(f"state {s} has no action {rule[s]}")
        return model | {s: {0: model[s][rule[s]]} for s in acting}

    return _values(case, [follow(rule) for rule in (policy if per_step else [policy])])


def _values(case: Case, stages: list[Model]) -> list[Value]:
    """Solve `stages`, which holds a single model or, for "finite", one per step."""
    v: Mapping[int, Value]
    if case["criterion"] == "finite":
        steps = stages * case["horizon"] if len(stages) == 1 else stages
        v = _finite(steps, case["n_states"], Fraction(case["discount"]))
    elif case["criterion"] == "discounted":
        v = _policy_iteration(stages[0], _first(stages[0]), Fraction(case["discount"]))
    elif case["criterion"] == "average":
        v = _average(stages[0])
    else:
        v = _total(stages[0])
    return [v[s] if case["sense"] == "max" else -v[s] for s in range(case["n_states"])]


# Reading a case


def _number(x: Any, what: str) -> Fraction:
    try:
        return Fraction(x)
    except (TypeError, ValueError, OverflowError):
        raise Invalid(f"{what} is {x}, not a finite number") from None


def _parse(case: Case) -> Model:
    criterion, n = case["criterion"], case["n_states"]
    if criterion not in ("discounted", "total", "finite", "average"):
        raise Invalid(f"unknown criterion {criterion!r}")
    if case["sense"] not in ("max", "min"):
        raise Invalid(f"unknown sense {case['sense']!r}")
    discount = _number(case["discount"], "discount")
    allowed = {"discounted": 0 <= discount < 1, "finite": 0 <= discount <= 1}
    if not allowed.get(criterion, discount == 1):
        raise Invalid(f"discount {case['discount']} does not suit criterion {criterion!r}")
    if criterion == "finite" and not (isinstance(case["horizon"], int) and case["horizon"] >= 0):
        raise Invalid(f"horizon {case['horizon']} is not a non-negative integer")

    rows: dict[tuple[int, int], list[Outcome]] = defaultdict(list)
    for s, a, t, p, r, done in case["transitions"]:
        if not (0 <= s < n and 0 <= t < n):
            raise Invalid(f"state {s}, action {a}, next state {t}: out of range for {n} states")
        rows[s, a].append((END if done else t, p, r))

    model: Model = {s: {} for s in range(END, n)}
    for (s, a), row in rows.items():
        try:
            model[s][a] = _choice(tuple(row), 1 if case["sense"] == "max" else -1)
        except Invalid as fault:
            raise Invalid(f"state {s}, action {a}: {fault}") from None
    return {s: actions or {0: STOP} for s, actions in model.items()}


@functools.lru_cache(maxsize=10_000)  # a case is read again for each policy
def _choice(given: tuple[Outcome, ...], sign: int) -> Choice:
    row = [(t, _number(p, "probability"), _number(r, "reward")) for t, p, r in given]
    if (least := min(p for _, p, _ in row)) < 0:
        raise Invalid(f"negative probability {float(least)}")
    mass = sum((p for _, p, _ in row), ZERO)
    if mass != 1 and abs(mass - 1) > min(len(row) * ENTRY_TOLERANCE, ROW_TOLERANCE):
        raise Invalid(f"probabilities sum to {float(mass)}")
    to: Vector = {}
    for t, p, _ in row:
        if p:
            to[t] = to[t] + p / mass if t in to else p / mass
    paid = [p * r for _, p, r in row if r]
    reward = sum(paid, ZERO)
    if abs(reward) <= ROUNDING * sum(map(abs, paid), ZERO):
        reward = ZERO  # a fair bet, but for the rounding of its decimals
    return Choice(sign * reward / mass, to)


# Graphs


def _keep(model: Model, wanted: Callable[[int, Choice], bool]) -> Model:
    """Return the wanted choices, and the states that still have one."""
    kept = {s: {a: c for a, c in model[s].items() if wanted(s, c)} for s in model}
    return {s: actions for s, actions in kept.items() if actions}


def _attract(model: Model, goal: Iterable[int]) -> Chain:
    """Map each state that can reach `goal` to a choice that may move closer (goal: STOP)."""
    into = defaultdict(list)
    for s, actions in model.items():
        for c in actions.values():
            for t in c.to:
                into[t].append((s, c))
    found = dict.fromkeys(goal, STOP)
    queue = list(found)
    for t in queue:
        for s, c in into[t]:
            if s not in found:
                found[s] = c
                queue.append(s)
    return found


def _components(model: Model) -> dict[int, int]:
    """Label each state with its strongly connected component (Kosaraju)."""
    out = {s: [t for c in model[s].values() for t in c.to if t in model] for s in model}
    into = defaultdict(list)
    finished, seen = [], set()
    stack = [(s, False) for s in model]
    while stack:
        s, leaving = stack.pop()
        if leaving:
            finished.append(s)
        elif s not in seen:
            seen.add(s)
            stack.append((s, True))
            for t in out[s]:
                into[t].append(s)
                stack.append((t, False))
    label: dict[int, int] = {}
    for root in reversed(finished):
        queue = [root]
        for s in queue:
            if s not in label:
                label[s] = root
                queue += into[s]
    return label


def _end_components(model: Model) -> Model:
    """Return the choices that some policy can repeat forever."""
    while True:
        label = _components(model)
        kept = _keep(model, lambda s, c: all(label.get(t) == label[s] for t in c.to))
        if kept == model:
            return model
        for s in [*kept, *reversed(kept)]:  # or a long chain would lose only one state a round
            if s in kept and not any(all(t in kept for t in c.to) for c in kept[s].values()):
                del kept[s]
        model = kept


def _surely_reaching(model: Model, goal: set[int]) -> Model:
    """Return the choices that leave it possible to reach `goal` with probability 1."""
    while True:
        able = _attract(model, goal)
        kept = _keep(model, lambda _, c: all(t in able for t in c.to))
        if kept == model:
            return model
        model = kept


# Linear algebra


def _mean(c: Choice, v: Vector) -> Fraction:
    first, *rest = [p * v[t] for t, p in c.to.items() if v[t]] or [ZERO]
    return sum(rest, first)


def _linear(chain: Chain, reward: Vector, known: Vector, discount: Fraction = ONE) -> Vector:
    """Solve x = reward + discount P x, except where x is `known`, by sparse elimination."""
    solved: Chain = {}  # x[s] in terms of known and of higher-numbered states only
    for s in sorted(chain.keys() - known.keys()):
        b, row = reward.get(s, ZERO), {t: discount * p for t, p in chain[s].to.items()}
        while earlier := [t for t in row if t in solved]:
            first = min(earlier)
            weight = row.pop(first)
            b += weight * solved[first].reward
            for t, p in solved[first].to.items():
                row[t] = row.get(t, ZERO) + weight * p
        pivot = 1 - row.pop(s, ZERO)
        solved[s] = Choice(b / pivot, {t: p / pivot for t, p in row.items()})
    x = dict(known)
    for s in reversed(solved):
        x[s] = solved[s].reward + _mean(solved[s], x)
    return x


# The four criteria


def _first(model: Model) -> Chain:
    return {s: next(iter(actions.values())) for s, actions in model.items()}


def _improve(model: Model, chain: Chain, score: Callable[[Choice], Fraction]) -> Chain:
    """Take a best choice in each state, keeping the present one in a tie."""
    others = {s: [c for c in model[s].values() if c is not chain[s]] for s in model}
    return {
        s: max([chain[s], *rest], key=score) if rest else chain[s] for s, rest in others.items()
    }


def _policy_iteration(model: Model, chain: Chain, discount: Fraction) -> Vector:
    """At discount 1, `chain` must reach END surely and no loop may gain on average."""
    while True:
        v = _linear(chain, {s: c.reward for s, c in chain.items()}, {END: ZERO}, discount)
        better = _improve(model, chain, lambda c: c.reward + discount * _mean(c, v))
        if better == chain:
            return v
        chain = better


def _finite(steps: list[Model], n: int, discount: Fraction) -> Vector:
    v = dict.fromkeys(range(END, n), ZERO)
    for model in reversed(steps):
        v = {s: max(c.reward + discount * _mean(c, v) for c in model[s].values()) for s in model}
    return v


def _gain_and_bias(chain: Chain) -> tuple[Vector, Vector]:
    """The bias is 0 at the lowest state (the anchor) of each recurrent class."""
    model = {s: {0: c} for s, c in chain.items()}
    label = _components(model)
    leaky = {label[s] for s, c in chain.items() for t in c.to if label[t] != label[s]}
    lowest = {label[s]: s for s in sorted(chain, reverse=True) if label[s] not in leaky}
    anchors = dict.fromkeys(lowest.values(), ZERO)
    # The gain of a class is the reward per return to its anchor over the time per return.
    earned = _linear(chain, {s: c.reward for s, c in chain.items()}, anchors)
    time = _linear(chain, dict.fromkeys(chain, ONE), anchors)
    rate = {
        s: (chain[s].reward + _mean(chain[s], earned)) / (1 + _mean(chain[s], time))
        for s in anchors
    }
    gain = _linear(chain, {}, rate)
    return gain, _linear(chain, {s: c.reward - gain[s] for s, c in chain.items()}, anchors)


def _average(model: Model) -> Vector:
    """Multichain policy iteration (Puterman, Markov Decision Processes, section 9.2)."""
    chain = _first(model)
    while True:
        gain, bias = _gain_and_bias(chain)
        better = _improve(model, chain, lambda c: _mean(c, gain))
        if better == chain:
            tied = _keep(model, lambda s, c: _mean(c, gain) == gain[s])
            better = _improve(tied, chain, lambda c: c.reward + _mean(c, bias))
        if better == chain:
            return gain
        chain = better


def _total(model: Model) -> dict[int, Value]:
    gain = _average(_end_components(model))
    gaining = {s for s in gain if gain[s] > 0}
    resting = set(_end_components(_keep(model, lambda _, c: c.reward == 0)))  # includes END
    safe = _surely_reaching(model, gaining | resting)  # elsewhere every policy risks -inf
    rich = _attract(safe, gaining)

    # Among the other safe states, resting forever is the same as stopping.
    finite = {s: dict(enumerate(safe[s].values())) for s in safe if s not in rich}
    for s in resting - rich.keys():
        finite[s][-1] = STOP
    v = _policy_iteration(finite, _attract(finite, [END]), ONE)

    # A loop of mean zero earns v[start] - v[now], so it matters only where v is negative.
    tight = _end_components(_keep(finite, lambda s, c: c.reward + _mean(c, v) == v[s]))
    swinging = [s for s in tight if v[s] < 0] + [s for s in gain if not gain[s] and s not in safe]
    if swinging:
        raise Undefined(f"state {min(swinging)} is on a loop of non-zero rewards of mean zero")
    if gambling := _attract(model, gaining).keys() - rich.keys():
        raise Undefined(f"state {min(gambling)} reaches one infinity only by risking the other")
    return {s: math.inf if s in rich else v.get(s, -math.inf) for s in model}
