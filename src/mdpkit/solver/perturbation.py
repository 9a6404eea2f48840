"""Perturbation bounds, for undiscounted models in which some policy can linger almost for ever.

A tiny penalty for each step gives a lower bound, and a policy that earns it. Merging each plateau
gives an upper bound.
"""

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


def certify_between_bounds(
    operator: Explicit, tolerance: Tolerance, rough: Floats, context: Context
) -> Certificate | None:
    """None if `rough` shows no plateau, or the lower bound cannot be proved."""
    equation, rows, vectors = operator.equation, operator.equation.rows, operator.vectors
    allowed = np.broadcast_to(tolerance.allowed(rough, vectors), len(rough))
    free, flat = (equation.rewards == 0) & (rows.ending == 0), tuning.FLAT * allowed
    if not plateaus(rows, free, rough, flat).number:
        return None
    inner, steps = tolerance.scaled(_SHARE), 4 * _SHARE / tuning.STEP_PENALTY
    penalised = equation.rewards - tuning.STEP_PENALTY * allowed[rows.row_states]
    poorer = operator.with_rewards(penalised, equation.averaging.errors)
    lower = certify(poorer, inner, Proposal(rough - 0.01 * allowed), context, steps=steps)
    if not inner.accepts(lower, vectors):
        return None

    found = plateaus(rows, free, lower.values, flat)
    relaxation = Relaxation(equation, *groups_to_merge(equation, free, found))
    merged, context = relaxation.quotient, context.through(None)
    start = Proposal(merged.project(lower.values))
    upper = certify(context.operator(merged.equation), inner, start, context, steps=steps)
    return relaxation.prove(lower, upper, np.maximum(rough, lower.values))
