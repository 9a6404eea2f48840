"""Small random tables, and plain references for soft and uncertain questions about them."""

from collections import defaultdict
from itertools import permutations, product

import mpmath
import numpy as np
from scipy.optimize import linprog

import mdpkit as mk


class Game:
    """`rows` maps a pair to its (next state, probability, reward, done) outcomes, which differ."""

    def __init__(self, seed, n=4, rewards=(-2, -1, 0, 1, 3), width=3, repeats=True):
        rng = self.rng = np.random.default_rng(seed)
        self.n, self.rows, self.table = n, {}, []
        self.terminal = {n - 1: float(rng.choice(rewards))} if rng.random() < 0.5 else {}
        ends = rng.choice([0, 0.2])
        for pair in product(range(n - len(self.terminal)), range(2)):
            if pair[1] and rng.random() < 0.2:
                continue
            targets = rng.choice(n, rng.integers(1, width + 1), replace=False).tolist()
            chances = 0.15 + (1 - 0.15 * len(targets)) * rng.dirichlet(np.ones(len(targets)))
            paid = rng.choice(rewards, rng.choice([1, len(targets)])) + np.zeros(len(targets))
            done = rng.random(len(targets)) < ends
            self.rows[pair] = [
                *zip(targets, chances.tolist(), paid.tolist(), done.tolist(), strict=True)
            ]
            for target, p, r, d in self.rows[pair]:
                split = repeats and rng.random() < 0.2
                parts = [(p / 2, r - 1), (p / 2, r + 1)] if split else [(p, r)]
                self.table += [(*pair, target, *part, d) for part in parts]
        self.table += [(s, None, None, None, r, None) for s, r in self.terminal.items()]

    def model(self, **keywords):
        return mk.from_table(self.table, states=range(self.n), actions=range(2), **keywords)

    def returns(self, pair, values, discount):
        """Of each outcome."""
        return [
            r + discount * self.terminal.get(t, 0 if done else values[t])
            for t, _, r, done in self.rows[pair]
        ]

    def backup(self, values, discount, mean, choose):
        """`mean(chances, returns)` gives a Q value, and `choose(state, {action: Q})` a value."""
        q = defaultdict(dict)
        for (s, a), row in self.rows.items():
            q[s][a] = mean([p for _, p, _, _ in row], self.returns((s, a), values, discount))
        return [choose(s, q[s]) if s in q else self.terminal[s] for s in range(self.n)], q

    def final(self, values):
        return [self.terminal.get(s, value) for s, value in enumerate(values)]


def by_linear_program(doubt, side):
    """The least mean over the set if `side` is 1, and the greatest if it is -1."""

    def mean(chances, returns):
        p, z, k = np.array(chances), side * np.array(returns), len(chances)
        if k == 1:
            return returns[0]
        if isinstance(doubt, mk.Intervals):
            ends = np.stack([p - doubt.width, p + doubt.width], 1).clip(0, 1)
            return side * linprog(z, A_eq=np.ones((1, k)), b_eq=[1], bounds=ends).fun
        moves = [(0, None)] * k + [(0, each) for each in p]  # up, and down
        signs = np.repeat([1, -1], k)
        found = linprog(np.tile(z, 2) * signs, [abs(signs)], [doubt.distance], [signs], [0], moves)
        return side * (p @ z + found.fun)

    return mean


def corners(chances, width):
    """Of the set of distributions within `width` of `chances`."""
    found = set()
    for order in permutations(range(len(chances))):
        q = [max(p - width, 0) for p in chances]
        for i in order:
            q[i] = min(chances[i] + width, q[i] + 1 - sum(q))
        found.add(tuple(np.round(q, 14)))
    return sorted(found)


def soft_maximum(temperature):
    def choose(_, q):
        return temperature * mpmath.log(sum(mpmath.exp(each / temperature) for each in q.values()))

    return choose


def exact_mean(chances, returns):
    return mpmath.fdot(chances, returns) / mpmath.fsum(chances)
