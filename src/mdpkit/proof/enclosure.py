"""Between two easier equations, where some policy can linger almost for ever at no cost.

On a large slippery lake, a policy can stay in a safe patch for longer than any weights in double
precision can describe.

Theorem. Lowering rewards lowers the value of every policy. Merging any states, as if one could jump
among them, raises v*; and of a merged state's rows, one that pays nothing and stays inside it can
be dropped, since v* counts only proper policies.
Hypotheses. There is no discount. No terminal state is merged with another.
Proof. A policy of the original can be played in the merged equation, by skipping the dropped rows.
Source. Abstraction by merging states: D'Argenio and others, Reachability analysis of probabilistic
systems by successive refinements, 2001.
"""

import numpy as np

from mdpkit.graph.components import leaving
from mdpkit.graph.quotient import merge
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.proof.certificate import Certificate, between
from mdpkit.proof.seal import SEAL, require


class Relaxation:
    """`quotient` is `equation` with these groups of states merged."""

    def __init__(self, equation: Equation, groups: Ints, count: int) -> None:
        rows = equation.rows
        require(equation.discount == 1, "there is no discount")
        sizes = np.bincount(groups)[groups]
        require((sizes[rows.terminal] == 1).all(), "terminal states stay apart")
        kept = (equation.rewards != 0) | (rows.ending > 0) | leaving(rows, groups)
        if equation.averaging.errors is not None:
            kept |= equation.averaging.errors > 0
        self.quotient = merge(equation, (groups.copy(), count), kept)

    def prove(self, lower: Certificate, upper: Certificate, guess: Floats) -> Certificate:
        """`lower` is for the same rows with no higher rewards, and `upper` for the quotient."""
        equation, poorer = self.quotient.original, lower.subject
        require(upper.subject is self.quotient.equation, "the upper bound is of the quotient")
        assert poorer is not None
        require(poorer.rows is equation.rows, "the lower bound is of the same rows")
        require(poorer.discount == 1, "the lower bound has no discount")
        require(poorer.averaging.errors is equation.averaging.errors, "errors are counted")
        require((poorer.rewards <= equation.rewards).all(), "the lower bound's rewards are lower")
        ceiling = upper.highest[self.quotient.groups]
        return between(SEAL, equation, lower.lowest, ceiling, lower.chooser, guess)
