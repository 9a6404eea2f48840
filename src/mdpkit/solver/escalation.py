"""Solve one equation to a tolerance, by whatever it takes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.graph.quotient import Quotient
from mdpkit.graph.reachability import Graph
from mdpkit.methods.auto import Proposer
from mdpkit.methods.iteration import Proposal
from mdpkit.methods.rational_policy_iteration import NAME, Meter, rational_policy_iteration
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.operators.protocol import Explicit, Operator
from mdpkit.proof import reductions
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning
from mdpkit.solver.certify import certify
from mdpkit.solver.perturbation import enclosures

T = TypeVar("T")


class WarmStart(NamedTuple):
    """The user's initial values and policy."""

    values: Floats | None = None
    policy: Ints | None = None

    def times(self, factor: float) -> "WarmStart":
        return self if self.values is None else WarmStart(factor * self.values, self.policy)

    def projected(self, quotient: Quotient) -> "WarmStart":
        """For the quotient, from one for the original."""
        rows, policy = quotient.equation.rows, None
        if self.policy is not None:
            chosen = rows.first_rows(np.isin(quotient.origins, self.policy[self.policy >= 0]))
            policy = np.where(chosen < 0, rows.first_rows(), chosen)
        return WarmStart(None if self.values is None else quotient.project(self.values), policy)


COLD = WarmStart()


def solve_equation(
    equation: Equation,
    tolerance: Tolerance,
    start: WarmStart,
    context: Context,
    graph: Graph | None = None,
) -> Certificate:
    """For an equation with one solution: a certificate within `tolerance`, or the best found."""
    attempts = _escalation(context.operator(equation, graph), tolerance, start, context)
    return best_of(attempts, lambda found: tolerance.shortfall(found, context.vectors), context)


def best_of(attempts: Iterator[T], shortfall: Callable[[T], float], context: Context) -> T:
    """The first whose `shortfall` is at most 1; or the best, once they or the budget run out."""
    least = shortfall(best := next(attempts))
    while not (least <= 1 or context.exhausted()) and (found := next(attempts, None)):
        if (now := shortfall(found)) < least:
            best, least = found, now
    return best


def solve_quotient(
    quotient: Quotient,
    graph: Graph,
    inner: Bools | None,
    tolerance: Tolerance,
    start: WarmStart,
    context: Context,
) -> Certificate:
    """Solve a reduction, and carry the certificate back; see `reductions.lift`."""
    context = context.through(lambda values: values[quotient.groups])
    found = solve_equation(quotient.equation, tolerance, start.projected(quotient), context)
    return reductions.lift(quotient, found, graph, inner)


def _escalation(
    operator: Operator, tolerance: Tolerance, start: WarmStart, context: Context
) -> Iterator[Certificate]:
    explicit = operator.explicit()
    lingering = explicit if operator.discount == 1 and operator.nearly_improper else None
    proposer = Proposer()

    # 1. Propose and prove, refining the values where rounding is in the way.
    begun = _clipped(operator, start)
    first = partial(certify, steps=tuning.ROUGH_STEPS, quickly=True) if lingering else certify
    yield (found := first(operator, tolerance, begun, context, proposer))
    # 2. A warm start or a GPU is only a help. It may mislead, and then the host starts afresh.
    if start.values is not None or context.settings.gpu:
        context = context._replace(settings=context.settings._replace(gpu=False))
        proposer = Proposer()
        found = first(operator, tolerance, Proposal(), context, proposer)
        yield found
    # 3. Where a policy can linger, enclose the answer, or else spare no effort on the weights.
    if lingering:
        yield from enclosures(lingering, tolerance, found.values, context)
        begun = Proposal(np.nan_to_num(found.values))
        yield (found := certify(operator, tolerance, begun, context, proposer))
    # 4. Solve a small model exactly.
    if explicit and (exact := _certify_exactly(explicit, found.choices().policy, context)):
        yield exact


def _clipped(operator: Operator, start: WarmStart) -> Proposal:
    """The rounding errors of a wild start would outlive it."""
    if start.values is None:
        return Proposal(None, start.policy)
    steps = 1 / (1 - operator.discount) if operator.discount < 1 else 1e3 * operator.n_states
    most = operator.vectors.magnitude(operator.best_rewards[0]) * steps
    values = np.where(operator.pairs.terminal, 0.0, start.values.clip(-most, most))
    return Proposal(values, start.policy)


def _certify_exactly(operator: Explicit, policy: Ints, context: Context) -> Certificate | None:
    policy = operator.graph.make_proper(policy) if operator.discount == 1 else policy
    try:
        exact = Meter(context.poll).read(operator.equation)
        least, most = exact.reward_bounds()
        lower, policy = rational_policy_iteration(exact, least, exact.discount, policy)
        upper = lower
        if most != least:
            upper = rational_policy_iteration(exact, most, exact.discount, policy)[0]
        found = exact.prove(lower, policy, upper)
    except (Abandoned, OverflowError):
        return None
    context.monitor.note_method(NAME)
    return found
