"""The one type of policy: deterministic or mixed, stationary or by step."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.pairs import Pairs

Rule = NDArray[Any]
"""What is done at one step: as integers, each state's row or -1; as floats, each row's chance."""

_REPLAY_COST = 200  # of one change, in states; this bounds the replay of many small changes


class Policy:
    """Rules by the number of steps left. Each holds until the next, and is stored as its changes.

    Without a `horizon` there is one rule. With one, `add` the rules from 1 step left upwards.
    """

    def __init__(self, pairs: Pairs, rule: Rule | None = None, horizon: int | None = None) -> None:
        self.pairs, self.horizon = pairs, horizon
        self._starts: list[int] = []
        self._changes: list[tuple[Ints | None, Rule]] = []  # states (None: all), and their choices
        self._since_whole = 0
        self._latest: tuple[int, Rule] | None = None  # the rule last added or read
        if rule is not None:
            self._starts, self._latest = [1], (0, rule)

    @classmethod
    def by_step(cls, pairs: Pairs, horizon: int, rule_at: Callable[[int], Rule]) -> "Policy":
        """From the rule of each step, counted from 0."""
        policy = cls(pairs, horizon=horizon)
        for steps_left in range(1, horizon + 1):
            policy.add(steps_left, rule_at(horizon - steps_left))
        return policy

    @property
    def stationary(self) -> bool:
        return self.horizon is None

    def add(self, steps_left: int, rule: Rule) -> None:
        changed = None
        before = self._rule(len(self._starts) - 1) if self._starts else None
        if before is not None and _is_mixed(before) == _is_mixed(rule):
            changed = np.flatnonzero(rule != before)
            if not len(changed):
                return
            self._since_whole += len(changed) + _REPLAY_COST
        if changed is None or _is_mixed(rule) or self._since_whole > len(rule) // 4:
            self._changes.append((None, rule if _is_mixed(rule) else self._choices(rule)))
            self._since_whole = 0
        else:
            self._changes.append((changed.astype(np.int32), self._choices(rule, changed)))
        self._latest = len(self._starts), rule
        self._starts.append(steps_left)

    def extend(self, steps_left: int, rules: Ints) -> None:
        """Add a rule for each step from `steps_left` on."""
        self.add(steps_left, rules[0])
        if len(rules) == 1:
            return
        new = 1 + np.flatnonzero((rules[1:] != rules[:-1]).any(axis=1))
        if rules.shape[1] > 4 * _REPLAY_COST:
            for line in new:
                self.add(steps_left + int(line), rules[line])
        else:  # as `add` would, this stores such short rules whole
            self._changes += [(None, choices) for choices in self._choices(rules[new])]
            self._starts += np.add(steps_left, new).tolist()

    def rule(self, step: int = 0) -> Rule:
        steps_left = 1 if self.horizon is None else self.horizon - step
        number = bisect_right(self._starts, steps_left) - 1
        return np.full(self.pairs.n_states, -1) if number < 0 else self._rule(number)

    def rows(self, step: int = 0) -> Ints:
        """Each state's likeliest row, or -1."""
        rule = self.rule(step)
        return self.pairs.best_rows(rule) if _is_mixed(rule) else rule

    def weights(self, step: int = 0) -> Floats:
        """The probability of each row. Where nothing is chosen, as at a target, the first row's."""
        return self.weights_of(self.rule(step))

    def weights_of(self, rule: Rule) -> Floats:
        if _is_mixed(rule):
            return rule
        rows = np.where(rule < 0, self.pairs.first_rows(), rule)
        return self.pairs.marking(rows).astype(float)

    @property
    def change_points(self) -> list[int]:
        """The numbers of steps left at which a new rule takes over, rising."""
        return self._starts

    def translated(self, pairs: Pairs, translate: Callable[[Rule], Rule]) -> "Policy":
        """The same policy over other rows."""
        if self.stationary:
            return Policy(pairs, translate(self.rule()))
        other = Policy(pairs, horizon=self.horizon)
        for number, steps_left in enumerate(self._starts):
            other.add(steps_left, translate(self._rule(number)))
        return other

    def _choices(self, rule: Ints, states: Ints | slice = slice(None)) -> Ints:
        """Each row's place among those of its state, from 1, in as few bytes as will hold it."""
        places = np.maximum(rule[..., states] - self.pairs.state_ptr[:-1][states] + 1, 0)
        return places.astype(np.min_scalar_type(int(places.max(initial=0))))

    def _rule(self, number: int) -> Rule:
        latest = self._latest
        if latest is None or latest[0] != number:
            first = number
            while self._changes[first][0] is not None:
                first -= 1
            rule = self._changes[first][1]
            if not _is_mixed(rule):
                places = rule.astype(np.int64)
                for states, changed in self._changes[first + 1 : number + 1]:
                    places[states] = changed
                rule = np.where(places > 0, self.pairs.state_ptr[:-1] + places - 1, -1)
            latest = self._latest = number, rule
        return latest[1]


def _is_mixed(rule: Rule) -> bool:
    return rule.dtype.kind == "f"
