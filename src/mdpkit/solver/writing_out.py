"""Shared rows round too coarsely for small values beside huge ones. Listed rows do not.

Few rows can still be the best by then, so only those are written out.
"""

from dataclasses import replace

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.quotient import Quotient
from mdpkit.model.arrays import Ints
from mdpkit.model.equation import Equation
from mdpkit.model.shared_rows import SharedRows
from mdpkit.operators.sparse import WholeSparseRows


def written_out(equation: Equation, kept: Ints) -> Quotient | None:
    """The `kept` rows, if they fit in memory."""
    taken = equation.take(kept)
    assert isinstance(taken.rows, SharedRows)
    if not taken.rows.fits:
        return None
    states = np.arange(equation.rows.n_states, dtype=np.int32)
    return Quotient(equation, replace(taken, rows=taken.rows.written), states, kept)


def listing(context: Context) -> Context:
    """For rows that have been written out, on which no other kind can take over."""
    return context._replace(kind=WholeSparseRows, budget=context.budget._replace(effort=1.0))
