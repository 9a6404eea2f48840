"""Where rewards differ by less than the bound, as utilities of dollars do, a policy that keeps the
promise may still be noise.
"""

import numpy as np

from mdpkit.control.context import Context
from mdpkit.control.settings import Settings
from mdpkit.methods.iteration import Proposal
from mdpkit.model.arrays import EPSILON
from mdpkit.model.equation import Equation
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning
from mdpkit.solver.certify import certify

_SHARPEST = 1e-13  # of the largest value: about the least bound that one backup can prove


def typical_gap(equation: Equation) -> float:
    """Between two different rewards of one state, by a sample; inf if there are none."""
    offsets, rewards = equation.rows.state_ptr, equation.rewards
    stride = 1 + len(offsets) // tuning.SAMPLE
    firsts, counts = offsets[:-1:stride], offsets[1::stride] - offsets[:-1:stride]
    rows = (firsts + np.arange(len(firsts)) % np.maximum(counts - 1, 1))[counts > 1]
    gaps = abs(rewards[rows + 1] - rewards[rows])
    gaps = gaps[gaps > 8 * EPSILON * abs(rewards[rows])]
    return float(np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]) if len(gaps) else np.inf


def sharpened(equation: Equation, found: Certificate, context: Context) -> Certificate:
    """In such a model, go on for as long as that is quick."""
    vectors = context.vectors
    loss, least = vectors.largest(found.loss), _SHARPEST * vectors.largest(found.size)
    if not 10 * least < loss < np.inf:
        return found
    gap = -vectors.largest(-typical_gap(equation))
    if not gap < min(10 * loss, Settings().tol) or context.exhausted():
        return found
    aim = Tolerance(max(gap / 1000, least), 0.0, False)
    start = Proposal(found.values.copy())
    closer = certify(context.operator(equation), aim, start, context, quickly=True)
    return closer if vectors.largest(closer.loss - found.loss) <= 0 else found
