"""Where a chain spends its time, and its bias: linear solves, refined until they are proved."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from typing import Protocol

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.errors import ConvergenceError, setting
from mdpkit.graph.end_components import EndComponents, end_components
from mdpkit.graph.forward_search import reachable_from
from mdpkit.graph.reachability import Graph
from mdpkit.methods.auto import Proposer
from mdpkit.methods.chain_solver import ChainSolver
from mdpkit.methods.iteration import Proposal, StoppingRule, centred
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.transitions import Transitions
from mdpkit.operators.protocol import Affine
from mdpkit.proof import reductions
from mdpkit.proof.bias import Evaluation
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.occupancy import Balance, Returns
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning

_SHARPER = 1e-4  # than the tolerance: aimed for, since later steps build on these numbers


def visits(chain: Transitions, discount: float, start: Floats, context: Context) -> Certificate:
    """The expected discounted visits to each state; inf where they never stop."""
    reached, endless = reachable_from(chain, start > 0), np.zeros(len(start), bool)
    if discount == 1:
        endless = reached & (end_components(Graph(chain)).labels >= 0)
    chain = chain.of_states(reached & ~endless)
    found = _balances(chain, discount, start, ChainSolver(chain, discount, context))
    return reductions.decide(_good_enough(found, context), endless, math.inf)


def shares_of_time(chain: Transitions, start: Floats, context: Context) -> Certificate:
    chain = chain.of_states(reachable_from(chain, start > 0))
    classes = end_components(Graph(chain))
    returns = Returns(chain, classes, frequent_states(chain, classes, context))
    solve, sure = ChainSolver(returns.chain, 1.0, context), returns.sure_arrival()
    starts = np.append(start, np.zeros(classes.number)), returns.roots.astype(float)
    arrivals, cycles = (_balances(returns.chain, 1.0, m, solve) for m in starts)
    return _good_enough(map(returns.prove, repeat(sure) if sure else arrivals, cycles), context)


def _good_enough(found: Iterator[Certificate], context: Context) -> Certificate:
    """The first within the tolerance, or else the last."""
    best = None
    with suppress(Abandoned):
        for best in found:
            if occupancy_tolerance(context.settings.tol).accepts(best, context.vectors):
                break
    if best is None:
        raise refusal("occupancy", context)
    return best


def _balances(
    chain: Transitions, discount: float, start: Floats, solve: ChainSolver
) -> Iterator[Certificate]:
    """Ever sharper certificates."""
    balance, reduction = Balance(chain, discount, start), 1e-7 * max(1 - discount, 1e-4)
    for _ in range(tuning.REFINEMENTS):
        balance.add(solve(balance.residual, True, reduction))
        imbalance, reduction = balance.imbalance(), 1e-5
        if not np.isfinite(imbalance).all():
            return
        if discount < 1 and (found := balance.prove()):
            yield found
        cover = Balance(chain, discount, 2 * imbalance + 1e-4 * imbalance.max() + 1e-290)
        for _ in range(tuning.REFINEMENTS):
            cover.add(solve(cover.residual + cover.start, True, 1e-5))
            if (found := balance.prove(cover)) or not np.isfinite(cover.residual).all():
                break
        if not found:
            return
        yield found


def occupancy_tolerance(tol: float) -> Tolerance:
    return Tolerance(tol, tol, shrinks=False)


def refusal(what: str, context: Context | None = None) -> ConvergenceError:
    limit = context and context.settings.time_limit
    hurried = f", or {setting('time_limit', limit)} s has left too little time" if limit else ""
    return ConvergenceError(
        f"The {what} could not be proved within tol: under this policy the chain mixes too "
        f"slowly{hurried}."
    )


def frequent_states(chain: Transitions, classes: EndComponents, context: Context) -> Bools:
    """A state of each closed class that is soon returned to."""
    recurrent = np.flatnonzero(classes.labels >= 0)
    inside, shares = chain.of_states(classes.labels >= 0), (classes.labels >= 0).astype(float)
    if len(recurrent) > classes.number:
        solve = ChainSolver(inside, 1 - 1e-13, context)
        with suppress(Abandoned):
            shares = np.nan_to_num(np.abs(solve(shares, transposed=True, reduction=1e-3)))
    order = recurrent[np.lexsort((shares[recurrent], classes.labels[recurrent]))]
    roots = np.zeros(chain.n_states, bool)
    roots[order[np.cumsum(np.bincount(classes.labels[recurrent])) - 1]] = True
    return roots


def gain_and_bias(chain: Affine, context: Context) -> tuple[Certificate, Certificate] | None:
    """Of an operator with one row a state; None if the bias cannot be proved within tolerance."""
    solver: _Poisson = _Factored(chain, context) if chain.explicit() else _Swept(chain, context)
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


class _Poisson(Protocol):
    roots: Bools
    steps: Floats  # until a root, roughly

    def poisson(self, rewards: Floats) -> tuple[Floats, Floats]:
        """The gain, and any h for which gain + h = rewards + Ph."""

    def until_settled(self, rewards: Floats) -> Floats:
        """The total of rewards that are paid only outside the closed classes."""


class _Factored:
    """One matrix serves all: that of the chain which ends on returning to a root."""

    def __init__(self, chain: Affine, context: Context) -> None:
        rows, classes = chain.equation.rows, end_components(chain.need_explicit().graph)
        self.roots = frequent_states(rows, classes, context)
        self._solve = ChainSolver(Returns(rows, classes, self.roots).chain, 1.0, context)
        self._labels: Ints = classes.labels
        self._count, self._acting = classes.number, ~rows.terminal
        self._one_gain = self._count == 1 and chain.stochastic
        self.steps = self._total(self._acting.astype(float))

    def poisson(self, rewards: Floats) -> tuple[Floats, Floats]:
        total, gains = self._total(rewards), np.empty(self._count)
        gains[self._labels[self.roots]] = total[self.roots] / self.steps[self.roots]
        if self._one_gain:
            return np.full(len(rewards), gains[0]), total - gains[0] * self.steps
        mixed = self._total(np.zeros(len(rewards)), gains)
        gain = np.where(self._labels >= 0, np.append(gains, 0.0)[self._labels], mixed)
        return gain, self._total(rewards - gain)

    def until_settled(self, rewards: Floats) -> Floats:
        return self._total(np.where(self._labels < 0, rewards, 0.0))

    def _total(self, rewards: Floats, at_roots: Floats | None = None) -> Floats:
        side = np.append(rewards, np.zeros(self._count) if at_roots is None else at_roots)
        return (self._solve(side) if side.any() else side)[: len(rewards)]


class _Swept:
    """For a chain whose rows are spread over ranks. It must have one closed class."""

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
