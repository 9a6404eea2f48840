"""Perturbation bounds, for undiscounted models in which some policy can linger almost for ever.

A tiny penalty for each step gives a lower bound, and a policy that earns it. Merging each plateau
gives an upper bound.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.plateaus import groups_to_merge, plateaus
from mdpkit.methods.iteration import Proposal
from mdpkit.model.arrays import Floats
from mdpkit.operators.protocol import Explicit
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.enclosure import Relaxation
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning
from mdpkit.solver.certify import certify

_SHARE = 0.2  # of the tolerance, for each of the two proofs


def enclosures(
    operator: Explicit, tolerance: Tolerance, rough: Floats, context: Context
) -> Iterator[Certificate]:
    """For ever less flat plateaus, if `rough` shows any and the lower bound can be proved."""
    equation, rows, vectors = operator.equation, operator.equation.rows, operator.vectors
    allowed = np.broadcast_to(tolerance.allowed(rough, vectors), len(rough))
    free = (equation.rewards == 0) & (rows.ending == 0)
    shares = (s for s in tuning.FLAT if plateaus(rows, free, rough, s * allowed).number)
    if (first := next(shares, None)) is None:
        return
    inner, steps = tolerance.scaled(_SHARE), 4 * _SHARE / tuning.STEP_PENALTY
    penalised = equation.rewards - tuning.STEP_PENALTY * allowed[rows.row_states]
    poorer = operator.with_rewards(penalised, equation.averaging.errors)
    lower = certify(poorer, inner, Proposal(rough - 0.01 * allowed), context, steps=steps)
    if not inner.accepts(lower, vectors):
        return

    for share in chain([first], shares):
        found = plateaus(rows, free, lower.values, share * allowed)
        relaxation = Relaxation(equation, *groups_to_merge(equation, free, found))
        merged, hidden = relaxation.quotient, context.through(None)
        start = Proposal(merged.project(lower.values))
        upper = certify(hidden.operator(merged.equation), inner, start, hidden, steps=steps)
        yield relaxation.prove(lower, upper, np.maximum(rough, lower.values))
