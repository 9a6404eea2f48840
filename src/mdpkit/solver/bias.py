"""A chain's gain and bias: linear solves, refined until they are proved."""

import math

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.end_components import end_components
from mdpkit.methods.auto import Proposer
from mdpkit.methods.chain_solver import ChainSolver
from mdpkit.methods.iteration import Proposal, StoppingRule, centred
from mdpkit.model.arrays import Floats, Ints
from mdpkit.operators.protocol import Affine
from mdpkit.proof.bias import Evaluation
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.occupancy import Returns
from mdpkit.runtime import tuning
from mdpkit.solver.long_run import frequent_states

_SHARPER = 1e-4  # than the tolerance: aimed for, since later steps build on these numbers


def gain_and_bias(chain: Affine, context: Context) -> tuple[Certificate, Certificate] | None:
    """Of an operator with one row a state; None if the bias cannot be proved within tolerance."""
    solver = _Factored(chain, context) if chain.explicit() else _Swept(chain, context)
    evaluation, vectors = Evaluation(chain, solver.roots, solver.steps), chain.vectors
    largest, shortfall, best = vectors.magnitude(chain.rewards), math.inf, None
    for _ in range(tuning.REFINEMENTS if evaluation.wait < math.inf else 0):
        unequal, unpaid, uncentred = evaluation.residuals
        passing = solver.until_settled(unequal)
        gain, relative = solver.poisson(unpaid - passing)
        mean, third = solver.poisson(uncentred - relative)
        evaluation.add(passing + gain, relative + mean, third)
        found = evaluation.prove()
        allowed = context.settings.tol * max(largest, vectors.magnitude(found[1].values))
        error = vectors.largest(found[1].error)
        now = error / (allowed + 1e-290)
        if now < min(shortfall, 1):
            best = found
        if not now < shortfall / 2 or error <= _SHARPER * min(allowed, context.settings.tol):
            break
        shortfall = now
    return best


class _Factored:
    """One matrix serves all: that of the chain which ends on returning to a root.

    `steps` are about those until a root.
    """

    def __init__(self, chain: Affine, context: Context) -> None:
        rows, classes = chain.equation.rows, end_components(chain.need_explicit().graph)
        self.roots = frequent_states(rows, classes, context)
        self._solve = ChainSolver(Returns(rows, classes, self.roots).chain, 1.0, context)
        self._labels: Ints = classes.labels
        self._count, self._acting = classes.number, ~rows.terminal
        self._one_gain = self._count == 1 and chain.stochastic
        self.steps = self._total(self._acting.astype(float))

    def poisson(self, rewards: Floats) -> tuple[Floats, Floats]:
        """The gain, and any h for which gain + h = rewards + Ph."""
        total, gains = self._total(rewards), np.empty(self._count)
        gains[self._labels[self.roots]] = total[self.roots] / self.steps[self.roots]
        if self._one_gain:
            return np.full(len(rewards), gains[0]), total - gains[0] * self.steps
        mixed = self._total(np.zeros(len(rewards)), gains)
        gain = np.where(self._labels >= 0, np.append(gains, 0.0)[self._labels], mixed)
        return gain, self._total(rewards - gain)

    def until_settled(self, rewards: Floats) -> Floats:
        """The total of rewards that are paid only outside the closed classes."""
        return self._total(np.where(self._labels < 0, rewards, 0.0))

    def _total(self, rewards: Floats, at_roots: Floats | None = None) -> Floats:
        side = np.append(rewards, np.zeros(self._count) if at_roots is None else at_roots)
        return (self._solve(side) if side.any() else side)[: len(rewards)]


class _Swept:
    """The same, for a chain whose rows cannot be searched. It must have one closed class."""

    def __init__(self, chain: Affine, context: Context) -> None:
        self._chain, self._context = chain, context.aside()
        numbers = chain.vectors.state_numbers(chain.pairs.n_states)
        # Where states are numbered in order, as in a queue, the mean one is often visited.
        typical = chain.vectors.largest(self.poisson(numbers.astype(float))[0])
        self.roots = numbers == (round(typical) if 0 <= typical <= chain.n_states - 1 else 0)
        lead = self.poisson(self.roots.astype(float))[1]
        self.steps = chain.vectors.largest(lead[self.roots]) - lead

    def poisson(self, rewards: Floats) -> tuple[Floats, Floats]:
        chain, unit = self._chain, self._chain.vectors.magnitude(rewards) or 1.0
        scaled = chain.with_rewards(rewards / unit, discount=1 - 1 / tuning.LONGEST_HORIZON)
        rule = StoppingRule(1e-3 / chain.n_states / tuning.POWER_STEPS)
        found = Proposer()(scaled, Proposal(chain.zeros()), rule, self._context).backup
        if found is None:
            return chain.zeros(), chain.zeros()
        gain = np.full(len(rewards), unit * (found.low + found.high) / 2)
        return gain, unit * centred(scaled, found.values)

    def until_settled(self, rewards: Floats) -> Floats:
        return self._chain.zeros()
