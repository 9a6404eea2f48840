"""Equations written by hand, and what is true of them in rationals. Nothing here has any slack."""

import itertools
import math

import numpy as np
import pytest
from quicktions import Fraction

from mdpkit.errors import MDPError
from mdpkit.hardware.vectors import HOST
from mdpkit.model.arrays import pointers
from mdpkit.model.equation import Equation
from mdpkit.model.means import Averaging
from mdpkit.model.transitions import Transitions
from mdpkit.operators.sparse import WholeSparseRows
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.seal import SEAL

END = -1
STOP = {END: 1.0}
ROUNDING = Fraction(1, 2**53)
TINY = 5e-324


def exact(numbers):
    """An array of fractions."""
    return np.array([*map(Fraction, np.asarray(numbers).ravel().tolist())], object)


def floor(number):
    return near if (near := float(number)) <= number else math.nextafter(near, -math.inf)


def ceiling(number):
    return -floor(-number)


def scattered(rng, count, decades=20):
    """Of either sign, and of sizes so unlike that any term of a sum may drown the rest."""
    return rng.normal(size=count) * 10.0 ** rng.integers(-decades, decades + 1, count)


def equation(states, discount=1.0, reward_errors=None, row_errors=None):
    """From a list, for each state, of its (reward, {target: probability})."""
    rows = [row for state in states for row in state]
    moves = [{t: p for t, p in to.items() if t != END} for _, to in rows]
    reward_errors, row_errors = (
        None if errors is None else np.zeros(len(rows)) + errors
        for errors in (reward_errors, row_errors)
    )
    transitions = Transitions(
        pointers(np.array([*map(len, states)], int)),
        pointers(np.array([*map(len, moves)], int)),
        np.array([t for to in moves for t in to], np.int32),
        np.array([p for to in moves for p in to.values()], float),
        np.array([to.get(END, 0) for _, to in rows], float),
        row_errors,
    )
    rewards = np.array([reward for reward, _ in rows], float)
    return Equation(transitions, rewards, float(discount), Averaging(reward_errors))


def operator(*args, kind=WholeSparseRows, **kwargs):
    return kind(equation(*args, **kwargs), HOST, 1)


def random_operator(rng, discount, ends=True, actions=2, n=3):
    """Every policy is proper if episodes can end, and visits all states if not.

    Some have rows that miss 1, and some declare large errors.
    """
    scale, mass = 10.0 ** rng.integers(-8, 9), 1 + rng.choice([0, 0, 1e-7, -1e-7])
    targets = [*range(n), *[n, END] * ends]

    def row():
        chances = mass * rng.dirichlet(np.ones(len(targets)))
        return scale * rng.normal(), dict(zip(targets, chances, strict=True))

    states = [[row() for _ in range(actions)] for _ in range(n)] + [[]] * ends
    return operator(states, discount, rng.choice([None, scale / 100]), rng.choice([None, 0.001]))


class Model:
    """One that `equation` stands for: with `rng`, a random corner of its errors."""

    def __init__(self, equation, rng=None, side=0):
        rows, self.discount = equation.rows, Fraction(equation.discount)

        def moved(errors, row, sign):
            if errors is None:
                return 0
            return Fraction(errors[row]) * (sign if rng is None else int(rng.choice([-1, 1])))

        self.pairs, self.states, self.moves = rows, rows.row_states, []
        self.rewards = exact(equation.rewards)
        for row in range(rows.n_rows):
            self.rewards[row] += moved(equation.averaging.errors, row, side)
            own = slice(*rows.row_ptr[row : row + 2])
            targets = [*rows.targets[own].tolist(), END]
            chances = exact([*rows.probabilities[own], rows.ending[row]])
            chances *= [1 + moved(rows.errors, row, 0) for _ in chances]
            to = {}
            for target, p in zip(targets, chances / chances.sum(), strict=True):
                to[target] = to.get(target, 0) + p
            self.moves.append({t: p for t, p in to.items() if t != END})

    def means(self, values):
        values = exact(values)
        return exact([sum(p * values[t] for t, p in to.items()) for to in self.moves])

    def q(self, values):
        return self.rewards + self.discount * self.means(values)

    def advantages(self, values):
        return self.q(values) - exact(values)[self.states]

    def backup(self, values, policy=None):
        q = self.q(values)
        if policy is not None:
            return np.append(q, Fraction(0))[policy]
        return exact([max(q[a:b], default=0) for a, b in itertools.pairwise(self.pairs.state_ptr)])

    def matrix(self, policy):
        found = exact(np.zeros((len(policy),) * 2)).reshape(len(policy), -1)
        for state, row in enumerate(policy):
            for target, p in self.moves[row].items() if row >= 0 else ():
                found[state, target] = self.discount * p
        return found

    def earned(self, policy):
        """None if the policy is improper."""
        rewards = np.append(self.rewards, Fraction(0))[list(policy)]
        return solved(np.eye(len(policy), dtype=object) - self.matrix(policy), rewards)

    def policies(self, allowed=None):
        spans = itertools.pairwise(self.pairs.state_ptr)
        rows = ([r for r in range(*span) if allowed is None or allowed[r]] for span in spans)
        return itertools.product(*(own or [-1] for own in rows))

    def optimum(self):
        earned = (self.earned(policy) for policy in self.policies())
        return np.max([values for values in earned if values is not None], axis=0)

    def shares(self, policy):
        """Of time, where there is one closed class."""
        balance = (np.eye(len(policy), dtype=object) - self.matrix(policy)).T
        balance[0] = Fraction(1)
        return solved(balance, exact(np.arange(len(policy)) == 0))

    def gain(self, policy):
        return self.shares(policy) @ self.rewards[list(policy)]


def solved(matrix, side):
    rows = np.column_stack([matrix, side])
    for i in range(len(side)):
        if not len(pivots := np.flatnonzero(rows[i:, i])):
            return None
        rows[[i, i + pivots[0]]] = rows[[i + pivots[0], i]]
        rows[i] /= rows[i, i]
        for other in np.flatnonzero(rows[:, i]):
            if other != i:
                rows[other] -= rows[other, i] * rows[i]
    return rows[:, -1]


def at_most(numbers, bounds):
    """Python compares a float with a fraction exactly."""
    return bool(np.all(np.asarray(numbers, object) <= np.asarray(bounds, object)))


def assert_holds(found, *truths):
    for truth in truths:
        assert at_most(abs(exact(found.values) - truth), found.error)
    assert at_most(found.error, found.loss)


def assert_certifies(found, model, spare=None):
    """All that a certificate says, of its own policy and of any other that it allows."""
    optimum, choices = model.optimum(), found.choices(spare)
    earned = model.earned(choices.policy)
    assert_holds(found, optimum, earned)
    assert at_most(optimum - earned, found.loss)
    for policy in model.policies(choices.near_optimal):
        if (earned := model.earned(policy)) is not None:
            assert at_most(optimum - earned - exact(spare or 0), found.loss)


def forged(subject, values, error=0.0, loss=None, chooser=None):
    loss = error if loss is None else loss
    return Certificate(SEAL, subject, np.array(values, float), error, loss, chooser)


def refused(hypothesis):
    return pytest.raises(MDPError, match=hypothesis)
