"""Exact arithmetic, for small models that defeat doubles.

Theorem. If no advantage under v is positive, then v* <= v. If a proper or discounted policy has no
negative advantage, it earns at least v.
Hypotheses. v is 0 in terminal states.

Theorem (rounded rows). If the probabilities of m states are each off by a relative error of at
most r, then any policy's expected visits to each state are off by a factor of at most
((1 + r) / (1 - r))^(m + 1), since they are ratios of sums over spanning forests, in which each
state gives one factor. So moving every reward by that share of its size covers the change.
Source. For stationary distributions: O'Cinneide, Entrywise perturbation theory and error analysis
for Markov chains, 1993.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.proof.certificate import Certificate, Choices, between
from mdpkit.proof.seal import SEAL, require

Exact = list[Fraction]


def visits_error(relative: float, states: int) -> float:
    """The second theorem's factor, less 1."""
    exponent = 2.01 * (states + 1) * relative
    return math.expm1(exponent) if exponent < 0.1 else math.inf


class RationalEquation:
    """An equation's doubles, read as the fractions that they are, with rows normalised.

    `spend` is told of each number that is made, and may raise to end the work.
    """

    zero = Fraction(0)

    def __init__(self, equation: Equation, spend: Callable[[Fraction], None]) -> None:
        rows, self.equation, self.spend = equation.rows, equation, spend
        require(rows.errors is None or (rows.errors < 1).all(), "no probability may be 0")
        self.discount, self.rewards = Fraction(equation.discount), _exact(equation.rewards)
        self._state_ptr = rows.state_ptr.tolist()
        self.rows: list[dict[int, Fraction]] = []
        for row in range(rows.n_rows):
            own = slice(rows.row_ptr[row], rows.row_ptr[row + 1])
            chances = _exact(rows.probabilities[own])
            mass = sum(chances, Fraction(rows.ending[row]))
            self.rows.append({})
            for target, chance in zip(rows.targets[own].tolist(), chances, strict=True):
                self.rows[-1][target] = self.rows[-1].get(target, 0) + chance / mass
            spend(mass)

    def mean(self, row: dict[int, Fraction], values: Exact) -> Fraction:
        total = self.zero
        for target, p in row.items():
            total += p * values[target]
            self.spend(total)
        return total

    def advantages(self, values: Exact, rewards: Exact, discount: Fraction) -> Exact:
        states = self.equation.rows.row_states.tolist()
        return [
            reward + discount * self.mean(row, values) - values[state]
            for reward, row, state in zip(rewards, self.rows, states, strict=True)
        ]

    def best(self, scores: Exact) -> tuple[Exact, Ints]:
        """Each state's greatest score and the first row that has it; 0 and -1 without rows."""
        spans = zip(self._state_ptr, self._state_ptr[1:], strict=False)
        policy = [max(range(*span), key=scores.__getitem__, default=-1) for span in spans]
        return [scores[row] if row >= 0 else Fraction(0) for row in policy], np.array(policy)

    def storing_errors(self, values: Exact) -> Exact:
        """How far storing the model can have moved each row's advantage under `values`."""
        errors, rounded = self._reward_errors(), self.equation.rows.errors
        for row, relative in _nonzero(rounded):
            chances, mean = self.rows[row], self.mean(self.rows[row], values)
            deviation = sum(p * abs(values[target] - mean) for target, p in chances.items())
            deviation += (1 - sum(chances.values())) * abs(mean)
            errors[row] += self.discount * relative / (1 - relative) * deviation
        return errors

    def reward_bounds(self) -> tuple[Exact, Exact]:
        """With the stored probabilities, these earn no more, and no less, than the model given."""
        rows, share = self.equation.rows, Fraction(0)
        if rows.errors is not None:
            states = int(np.count_nonzero(rows.states_with(rows.errors > 0)))
            share = Fraction(visits_error(rows.errors.max(initial=0.0), states))
        pairs = [*zip(self.rewards, self._reward_errors(), strict=True)]
        least, most = ([reward + side * error for reward, error in pairs] for side in (-1, 1))
        return [r - share * abs(r) for r in least], [r + share * abs(r) for r in most]

    def prove(self, lower: Exact, policy: Ints, upper: Exact) -> Certificate | None:
        """`policy` should earn `lower` from the least rewards, and none `upper` from the most."""
        rows, (least, most) = self.equation.rows, self.reward_bounds()
        lower, upper = [*map(Fraction, lower)], [*map(Fraction, upper)]
        if any(lower[state] or upper[state] for state in np.flatnonzero(rows.terminal)):
            return None
        if any(gain > 0 for gain in self.advantages(upper, most, self.discount)):
            return None
        tight = np.array([gain >= 0 for gain in self.advantages(lower, least, self.discount)], bool)
        policy = rows.first_rows(rows.marking(policy) & tight)
        if ((policy < 0) & ~rows.terminal).any():
            return None
        if self.discount == 1 and not Graph(rows).is_proper(policy):
            return None
        guess, choose = np.array(lower, float), lambda _: Choices.of(rows, policy, tight)
        floor, ceiling = rounded_down(lower), -rounded_down([-value for value in upper])
        return between(SEAL, self.equation, floor, ceiling, choose, guess)

    def _reward_errors(self) -> Exact:
        errors = self.equation.averaging.errors
        return [Fraction(0)] * len(self.rewards) if errors is None else _exact(errors)


def rounded_down(numbers: Exact) -> Floats:
    nearest = np.array(numbers, float)
    over = [near > exact for near, exact in zip(nearest.tolist(), numbers, strict=True)]
    return np.where(over, np.nextafter(nearest, -np.inf), nearest)


def _nonzero(errors: Floats | None) -> list[tuple[int, Fraction]]:
    listed = [] if errors is None else errors.tolist()
    return [(row, Fraction(error)) for row, error in enumerate(listed) if error]


def _exact(numbers: Floats) -> Exact:
    return [*map(Fraction, numbers.tolist())]
