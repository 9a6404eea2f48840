"""Random rules, each with its plain expansion as a case for the oracle.

Every output is a random table over some of the variables. The rule reads it with arrays, and the
expansion one value at a time. All numbers are short binary fractions, so the expansion is exact.
"""

import math
import random
from itertools import chain, product

import numpy as np

import mdpkit as mk

_VALUES = ([0, 1, 2, 3], [7, -2, 40, 3], [0.75, 0.25, 1.5, -1.0], ["low", "high", "mid", "a"])
_SPLITS = ([1.0], [0.5, 0.5], [0.25, 0.75], [0.25, 0.25, 0.5], [1 - 2.0**-6, 2.0**-6])
_POINTS = [0.0, 1.0, 3.0, 3.5]


def places_in(variables, arrays):
    return {
        name: (arrays[name][..., None] == values).argmax(-1) for name, values in variables.items()
    }


class Table:
    def __init__(self, variables, draw):
        """`draw` makes an entry from the values of `variables`."""
        self.variables = variables
        self.entries = {key: draw(key) for key in product(*variables.values())}
        self._cells = np.array([*self.entries.values()]).reshape([*map(len, variables.values())])

    def at(self, now):
        return self.entries[*map(now.__getitem__, self.variables)]

    def read(self, places):
        """`places` has each variable's positions among its values."""
        return self._cells[*map(places.__getitem__, self.variables)]

    def __call__(self, **arrays):
        return self.read(places_in(self.variables, arrays))


class RandomRules:
    """`case` has one more state than the model, for the `done` outcomes that name no state.

    With `steps`, the step `t` is the first state variable of the expansion, but not of the model.
    """

    def __init__(self, seed, criterion, most_states=12, steps=None):
        self.rng = rng = random.Random(seed)
        self.steps, self.time = steps, {"t": [*range(steps)]} if steps else {}
        small = criterion == "until"  # its oracle tries every policy
        self.state = self._variables("x", 4 if small else most_states)
        self.action = self._variables("a", 2 if small else 4)
        self.noise = {f"e{i}": self._values(rng.randint(1, 3)) for i in range(rng.randint(0, 3))}
        self.main = rng.choice(["reward", "cost"])
        self._draw_moves()
        self._draw_rewards()
        self._draw_pairs()
        if not self.pairs:
            self.__init__(rng.random(), criterion, most_states, steps)
            return
        self.target = rng.sample(range(len(self.states)), min(rng.randint(1, 2), len(self.states)))
        discounts = {"discounted": [0, 0.5, 0.9, 0.99], "finite": [1, 0.9]}
        timed = criterion in ("finite", "reach_within")
        self.case = {
            "criterion": criterion,
            "discount": rng.choice(discounts.get(criterion, [1])),
            "horizon": rng.choice([0, 1, 2, 7]) if timed else None,
            "sense": "min" if self.main == "cost" else "max",
            "n_states": len(self.states) + 1,
            "transitions": self.transitions(self.main),
            "target": self.target,
        }

    def _values(self, count):
        return self.rng.choice(_VALUES)[:count]

    def _variables(self, letter, most):
        found = {}
        for i in range(self.rng.randint(1, 3)):
            count = min(self.rng.choice([1, 2, 2, 3, 3, 4]), most)
            found[f"{letter}{i}"], most = self._values(count), most // count
        return found

    def _some(self, *kinds):
        share = self.rng.choice([0.3, 0.6, 0.9])
        return {k: v for kind in kinds for k, v in kind.items() if self.rng.random() < share}

    def _table(self, choices):
        some = self._some(self.state, self.action, self.noise)
        return Table(some, lambda _: self.rng.choice(choices))

    def _chances(self, count):
        split = self.rng.choice([split for split in _SPLITS if len(split) <= count])
        return self.rng.sample(split + [0.0] * (count - len(split)), count)

    def _draw_moves(self):
        rng, self.matrices, self.grids, self.moves, self.chances = self.rng, {}, [], {}, {}
        for name, values in self.state.items():
            if (kind := rng.random()) < 0.2:
                self.matrices[name] = [self._chances(len(values)) for _ in values]
            elif kind < 0.4 and len(values) > 1:
                self.grids.append(name)
                self.state[name] = _POINTS[: len(values)]
        self.state = self.time | self.state
        for name, values in self.state.items():
            if name == "t":
                self.moves[name] = Table(self.time, lambda key: (key[0] + 1) % self.steps)
            elif name not in self.matrices:
                between = [-1, 0.25, 0.5, 2, 3.125, 9] * (name in self.grids)
                self.moves[name] = self._table(values + between)
        if rng.random() < 0.5:
            self.moves["done"] = self._table([True, False, False])
        for name, values in self.noise.items():
            given = self._some(self.state, self.action) if rng.random() < 0.4 else {}
            rows = Table(
                given, lambda _, n=values: dict(zip(n, self._chances(len(n)), strict=True))
            )
            self.chances[name] = Table(
                given | {name: values}, lambda key, rows=rows: rows.entries[key[:-1]][key[-1]]
            )

    def _draw_rewards(self):
        rng = self.rng
        amounts = rng.choice([[0, 0, 0, 1], [0, 0, -1, -2], [0, 1, -1, -2, 3], [0, 0.5, -7.25]])
        self.rewards = {
            name: [self._table(amounts) for _ in range(rng.choice([1, 1, 2, 3]))]
            for name in (self.main, "extra")
        }

    def _draw_pairs(self):
        """Rule out some pairs at random, and then those that lead to a state with no action."""
        rng, both = self.rng, self.state | self.action
        choices = rng.choice([[True], [True, True, True, False]])
        self.allowed = Table(self._some(self.state, self.action), lambda _: rng.choice(choices))
        every = [*product(product(*self.state.values()), product(*self.action.values()))]
        self.outcomes = {pair: [*self._outcomes(self._named(pair))] for pair in every}
        pairs = [pair for pair in every if self.allowed.at(self._named(pair))]
        while True:
            self.states = [*dict.fromkeys(state for state, _ in pairs)]
            sound = [
                pair
                for pair in pairs
                if all(done or to in self.states for to, _, done, _ in self.outcomes[pair])
                and all((t, *pair[0][1:]) in self.states for t in self.time.get("t", ()))
            ]
            if sound == pairs:
                break
            pairs = sound
            self.allowed = Table(both, {s + a for s, a in pairs}.__contains__)
        self.actions = [*product(*self.action.values())]
        kept = {state: (state, action) for state, action in rng.sample(pairs, len(pairs))}
        barred = [p for p in pairs if p not in kept.values() and rng.random() < 0.4]
        barred = barred if rng.random() < 0.25 else []
        self.pairs = [pair for pair in pairs if pair not in barred]
        if barred:
            worst, keys = math.inf if self.main == "cost" else -math.inf, {s + a for s, a in barred}
            self.rewards[self.main].append(Table(both, lambda key: worst if key in keys else 0.0))

    def _named(self, pair):
        return dict(zip(self.state | self.action, pair[0] + pair[1], strict=True))

    def _outcomes(self, pair):
        """The next state, its chance, `done`, and the values of all the variables."""
        for luck in product(*self.noise.values()):
            now = pair | dict(zip(self.noise, luck, strict=True))
            chance = math.prod(table.at(now) for table in self.chances.values())
            done = "done" in self.moves and self.moves["done"].at(now)
            for parts in product(*(self._next(name, now) for name in self.state)):
                if joint := chance * math.prod(share for _, share in parts):
                    yield tuple(value for value, _ in parts), joint, done, now

    def _next(self, name, now):
        values = self.state[name]
        if name in self.matrices:
            return zip(values, self.matrices[name][values.index(now[name])], strict=True)
        value = self.moves[name].at(now)
        if name in self.grids:
            value = min(max(value, values[0]), values[-1])
        if value in values:
            return [(value, 1)]
        low, high = max(v for v in values if v < value), min(v for v in values if v > value)
        return [(low, (high - value) / (high - low)), (high, (value - low) / (high - low))]

    def transitions(self, reward):
        numbers = {state: number for number, state in enumerate(self.states)}
        return [
            [
                *(numbers[state], self.actions.index(action), numbers.get(to, len(numbers))),
                *(chance, sum(term.at(now) for term in self.rewards[reward])),
                done or now.get("t", -1) + 1 == self.steps,
            ]
            for state, action in self.pairs
            for to, chance, done, now in self.outcomes[state, action]
        ]

    def model(self):
        every = chain(self.moves.values(), *self.rewards.values())
        used = {name: np.array(v) for table in every for name, v in table.variables.items()}

        def rule(**arrays):
            places = places_in(used, arrays)
            found = {name: table.read(places) for name, table in self.moves.items() if name != "t"}
            for name, tables in self.rewards.items():
                terms = [table.read(places) for table in tables]
                found[name] = terms if len(terms) > 1 else terms[0]
            return found

        state = self.state | {name: mk.grid(self.state[name]) for name in self.grids}
        state |= {name: mk.markov(self.state[name], m) for name, m in self.matrices.items()}
        state.pop("t", None)
        noise = {
            name: (self.noise[name], self._taking_time(table))
            if len(table.variables) > 1
            else {value: chance for (value,), chance in table.entries.items()}
            for name, table in self.chances.items()
        }
        goal = Table(self.state, [self.states[number] for number in self.target].__contains__)
        free = all(self.allowed.entries.values())
        return mk.from_rules(
            self._taking_time(rule),
            state=state,
            action=self.action,
            noise=noise,
            allowed=None if free else self._taking_time(self.allowed),
            labels=None if self.steps else {"goal": goal},
            horizon=self.steps,
        )

    def _taking_time(self, rule):
        return (lambda t, **rest: rule(t=t, **rest)) if self.steps else rule

    def question(self):
        criterion, case = self.case["criterion"], self.case
        if criterion == "average":
            return {"average": True}
        if criterion == "until":
            return {"until": "goal"}
        if criterion.startswith("reach"):
            return {"reach": "goal", "horizon": case["horizon"], "minimize": self.main == "cost"}
        return {"discount": case["discount"], "horizon": case["horizon"]}


def bare(names):
    return [name[0] if len(name) == 1 else name for name in names]
