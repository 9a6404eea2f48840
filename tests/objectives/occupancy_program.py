"""Random questions with limits, and their answers from the linear program over occupancies."""

import random
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from quicktions import Fraction
from scipy.optimize import linprog

import mdpkit as mk
from tests import oracle

NAMES = "a", "b", "c"
SPLITS = [1], [1], [0.5, 0.5], [0.25, 0.75], [0.25, 0.25, 0.5], [0.875, 0.125]


class Case(NamedTuple):
    """The last state is terminal, and is the target of `until`."""

    P: np.ndarray  # pairs x states
    states: np.ndarray  # of each pair
    paid: dict  # by pair: "reward", and each of NAMES
    start: np.ndarray
    keywords: dict

    @property
    def sign(self):
        return -1 if self.keywords["minimize"] else 1

    def model(self):
        named = {name: self.paid[name] for name in NAMES}
        return mk.from_pairs(
            self.P, self.paid["reward"], self.states, start=self.start, named_rewards=named
        )


def random_case(seed, kind):
    """With "until", "lingering" or "multichain", a policy may keep to some states for ever."""
    rng = random.Random(seed)
    n = rng.randint(1, 6)
    states = np.repeat(np.arange(n), [rng.randint(1, 3) for _ in range(n)])
    P = np.zeros((len(states), n + 1))
    for row in P:
        for chance in rng.choice(SPLITS):
            row[rng.randrange(n + (kind != "average"))] += chance
    if kind in ("total", "average"):  # each step may end the episode, or return to state 0
        P *= 0.875
        P[:, n if kind == "total" else 0] += 0.125
    minimize = rng.random() < 0.5
    pools = [[0, 0, 1], [0, 1, 2, 3], [-2, -1, 0, 1, 3], [i / 8 for i in range(1, 50)]]
    paid = {
        name: np.array(rng.choices(rng.choice(pools), k=len(states)), float)
        for name in ("reward", *NAMES)
    }
    if kind in ("until", "lingering") and rng.random() < 0.8:
        paid["reward"] = abs(paid["reward"]) * (1 if minimize else -1)
    keywords = {
        "discounted": {"discount": rng.choice([0, 0.5, 0.9, 0.99])},
        "finite": {"discount": rng.choice([1, 0.75]), "horizon": rng.choice([1, 2, 5])},
        "average": {"average": True},
        "multichain": {"average": True},
        "until": {"until": [n]},
    }.get(kind, {})
    start = np.zeros(n + 1)
    for chance in rng.choice(SPLITS):
        start[rng.randrange(n)] += chance
    return Case(P, states, paid, start, keywords | {"minimize": minimize})


def random_limits(seed, case):
    """Mostly between the least and the most that can be; also at those ends, at 0, and beyond."""
    rng, limits = random.Random(seed), {"at_most": {}, "at_least": {}}
    for name in NAMES[: rng.choice([1, 1, 2, 3])]:
        low, high = -best(case, -case.paid[name]), best(case, case.paid[name])
        low = low if np.isfinite(low) else min(high, 0) - 5 if np.isfinite(high) else -5
        high = high if np.isfinite(high) else low + 10
        at_most, share = rng.random() < 0.7, rng.choice([0, -0.1, 1, *[rng.random()] * 7])
        bound = low + share * (high - low) if at_most else high - share * (high - low)
        limits["at_most" if at_most else "at_least"][name] = bound * (rng.random() > 0.1)
    return limits


def best(case, rewards, at_most=(), at_least=()):
    """The most of `rewards`: -inf if the limits cannot be kept, and inf if there is no most."""
    flow, side, counted = _balance(case, [rewards, *(case.paid[n] for n in [*at_most, *at_least])])
    rows = [counted(case.paid[name]) for name in at_most]
    rows += [-counted(case.paid[name]) for name in at_least]
    bounds = [*dict(at_most).values(), *(-bound for bound in dict(at_least).values())]
    limits = (np.array(rows), np.array(bounds) + 1e-11) if rows else (None, None)
    options = {"presolve": False, "primal_feasibility_tolerance": 1e-10}
    found = linprog(-counted(rewards), *limits, flow, side, options=options)
    return {0: lambda: -found.fun, 2: lambda: -np.inf, 3: lambda: np.inf}[found.status]()


def best_stationary(case, at_most, at_least):
    """The most that a stationary policy earns, if it gives each action that it takes 1% or more.

    With the actions fixed, so are the closed classes, and the program is linear in the visits.
    """
    n, most, average = len(case.start) - 1, -np.inf, "average" in case.keywords
    own = [np.flatnonzero(case.states == s) for s in range(n)]
    subsets = ([c for k in (1, 2, 3) for c in combinations(rows, k)] for rows in own)
    seen = set()
    for choice in product(*subsets):
        moves = np.array([*(case.P[[*rows]].any(axis=0) for rows in choice), np.eye(n + 1)[n]])
        leads = np.linalg.matrix_power(moves + np.eye(n + 1), n + 1) > 0
        pairs = np.concatenate(choice)
        pairs = pairs[leads[case.start > 0].any(axis=0)[case.states[pairs]]]
        if tuple(pairs) in seen:
            continue
        seen.add(tuple(pairs))
        paid = {name: each[pairs] for name, each in case.paid.items()}
        part = case._replace(P=case.P[pairs], states=case.states[pairs], paid=paid)
        counting = [paid[name] for name in ("reward", *at_most, *at_least)]
        flow, side, counted = _balance(part, counting)
        closed = (leads <= leads.T).all(axis=1)
        shares = 0.01 * (part.states[:, None] == part.states) - np.eye(len(pairs))
        rows = [*map(counted, shares)]
        if average:  # the visits on the way come after the long-run shares
            rows += [np.roll(row, len(pairs) + 1) for row in rows]
        rests = (
            np.flatnonzero(~flow[:, len(pairs) :].T[:, ~closed[:-1]].any(1)) if not average else []
        )
        upper = np.full(flow.shape[1], np.inf)
        if not average:
            upper[len(pairs) :] = 0
            upper[len(pairs) + rests] = np.inf
        bounds = [0] * len(rows) + [*at_most.values(), *(-x for x in at_least.values())]
        rows += [counted(paid[name]) for name in at_most]
        rows += [-counted(paid[name]) for name in at_least]
        ranges = np.stack([np.zeros(len(upper)), upper], 1)
        found = linprog(-counted(case.sign * paid["reward"]), rows, bounds, flow, side, ranges)
        most = max(most, -found.fun) if found.status == 0 else most
    return most


def _balance(case, counting):
    """Equations over the variables, their right side, and a function from rewards to a row."""
    n, asked = len(case.start), case.keywords
    reached = case.start > 0
    for _ in range(n):
        reached = reached | case.P[reached[case.states]].any(axis=0)
    pairs = np.flatnonzero(reached[case.states])
    leave, enter = np.eye(n)[case.states[pairs]].T, case.P[pairs].T
    if steps := asked.get("horizon"):
        flow = np.kron(np.eye(steps), leave[:-1])
        flow -= np.kron(np.eye(steps, k=-1), asked["discount"] * enter[:-1])
        side = np.kron(np.eye(steps)[0], case.start[:-1])
        return flow, side, lambda paid: np.tile(paid[pairs], steps)
    net = leave - asked.get("discount", 1) * enter
    if asked.get("average"):  # Kallenberg's program, in which the terminal state loops
        net, leave = np.pad(net, [(0, 0), (0, 1)]), np.column_stack([leave, np.eye(n)[-1]])
        flow, side = np.block([[net, 0 * net], [leave, net]]), np.append(np.zeros(n), case.start)
        return flow, side, lambda paid: np.pad(paid[pairs], (0, len(pairs) + 2))
    may_rest = "until" not in asked and "discount" not in asked
    rests = np.eye(n)[:, _resting(case, counting) if may_rest else []]
    flow = np.hstack([net, rests])[:-1]
    return flow, case.start[:-1], lambda paid: np.pad(paid[pairs], (0, rests.shape[1]))


def _resting(case, counting):
    """The states from which one can go on for ever, and be paid nothing that counts."""
    free, resting = ~np.any(counting, axis=0), np.ones(len(case.start), bool)
    for _ in case.start:
        staying = free & ~case.P[:, ~resting].any(axis=1)
        resting = np.isin(np.arange(len(resting)), case.states[staying])
    return np.flatnonzero(resting)


def exact_values(case, solution, name):
    """Of the solution's mixed policy, in rationals. A horizon is unrolled into a longer chain."""
    n, asked, rows = len(case.start), case.keywords, []
    steps = asked.get("horizon")
    for step in range(steps or 1):
        weights = np.array([*map(Fraction, solution.weights_at(step))])
        for pair in np.flatnonzero(weights):
            state = int(case.states[pair])
            chance = weights[pair] / weights[case.states == state].sum()
            for to in np.flatnonzero(case.P[pair]).tolist():
                places = (step * n + state, 0, (step + 1) * n + to if steps else to)
                paid = Fraction(case.paid[name][pair])
                rows.append([*places, chance * Fraction(case.P[pair, to]), paid, False])
    discount = asked.get("discount", 1)
    criterion = "average" if "average" in asked else "discounted" if discount < 1 else "total"
    chain = {"criterion": criterion, "discount": discount, "horizon": None, "sense": "max"}
    size = n * (1 + (steps or 0))
    return oracle.solve(chain | {"n_states": size, "transitions": rows})[:n]


def exact_total(case, solution, name):
    values = exact_values(case, solution, name)
    return sum(Fraction(p) * value for p, value in zip(case.start, values, strict=True) if p)


def assert_kept(case, limits, solution):
    """The value is the program's, and the policy earns it and keeps the limits."""
    rewards = case.sign * case.paid["reward"]
    optimum, value = best(case, rewards, **limits), case.sign * solution.start_value
    assert solution.error_bound <= 1e-6
    margin = solution.error_bound + 1e-8 * (1 + sum(solution.prices.values()))
    # The program knows no policy with an infinite total, although that may be on the safe side.
    finite = np.isfinite([*map(solution.total, solution.prices)]).all()
    assert optimum - margin <= value <= (optimum + margin if finite else np.inf)
    earned = exact_values(case, solution, "reward")
    for state, (found, truth) in enumerate(zip(solution.values, earned, strict=True)):
        if "until" not in case.keywords or case.start[state] or np.isfinite(found):
            assert found == truth or abs(Fraction(found) - truth) <= solution.error_bound
    for keyword, sign in ("at_most", 1), ("at_least", -1):
        for name, bound in limits[keyword].items():
            total = exact_total(case, solution, name)
            assert sign * (total - bound) <= 1e-9
            assert total == solution.total(name) or abs(total - solution.total(name)) <= 1e-6
            if not finite:
                continue
            eased = limits | {keyword: limits[keyword] | {name: bound + sign * 1e-4}}
            gained = (best(case, rewards, **eased) - optimum) / 1e-4
            assert solution.prices[name] >= max(gained - 1e-3 * (1 + gained), 0)
            if len(solution.prices) == 1:
                assert solution.prices[name] <= gained + 1e-3 * (1 + gained)
