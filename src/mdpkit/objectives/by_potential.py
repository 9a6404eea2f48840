"""A policy chosen by the potential that proved the gain, which spares a large model its bias."""

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.end_components import end_components
from mdpkit.graph.reachability import Graph
from mdpkit.methods.auto import Proposer
from mdpkit.methods.iteration import Proposal, Status, StoppingRule
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.model.transitions import Transitions
from mdpkit.proof.certificate import finite_size
from mdpkit.proof.gain import OneGain
from mdpkit.runtime import tuning


class ByPotential:
    """In a model with one end component. Every policy that is tried here keeps the gain.

    The errors of the gain and of the potential add up over the steps, so they may hide the better
    of two ways of which one is far longer. Then the choices are not `clear`.
    """

    def __init__(
        self, whole: Equation, optimum: OneGain, policy: Ints, residual: float, context: Context
    ) -> None:
        self._whole, self._optimum, self._context = whole, optimum, context
        self._potential, self.policy = np.nan_to_num(optimum.potential), policy
        self.clear = self._choose_ways_in(residual) and self._is_greedy_for_its_bias()

    def _choose_ways_in(self, residual: float) -> bool:
        """Outside the component, earn the most beyond the gain."""
        whole, optimum = self._whole, self._optimum
        outside = np.isnan(optimum.potential)
        if not outside.any():
            return True
        kept = np.flatnonzero(whole.rows.by_row(outside))
        ways = whole.rows.take(kept)
        rewards = whole.rewards[kept] - optimum.values[0] + ways.expectation(self._potential)
        if (earned := self._solve(Equation(ways, rewards), residual)) is None:
            return False
        scores = rewards + ways.expectation(earned)
        best = ways.best_rows(scores)
        self.policy = np.where(outside, kept[best], self.policy)
        self._potential += earned
        chain = ways.take(best[outside])
        if (counted := self._solve(Equation(chain, np.ones(chain.n_rows)), 0.01)) is None:
            return False
        held, steps = ways.by_row(best), ways.expectation(counted)
        doubt = (residual + np.max(optimum.error)) * np.abs(steps - steps[held])
        return bool((scores - scores[held] + doubt <= self._allowed()).all())

    def _is_greedy_for_its_bias(self) -> bool:
        """With one closed class, that is the potential plus the sum of its residuals."""
        rows, rewards, potential = self._whole.rows, self._whole.rewards, self._potential
        chain, allowed = rows.take(self.policy), self._allowed()
        if end_components(Graph(chain)).number != 1:
            return False
        residuals = rewards[self.policy] + chain.expectation(potential) - potential
        excess = residuals - self._optimum.values[0]
        if (sums := self._summed(chain, excess, allowed / tuning.LOOKAHEAD)) is None:
            return False
        scores = rewards + rows.expectation(potential + sums)
        return bool((scores[rows.best_rows(scores)] - scores[self.policy] <= allowed).all())

    def _summed(self, chain: Transitions, rewards: Floats, residual: float) -> Floats | None:
        """The bias of `rewards`, up to a constant.

        The error of the gain makes that constant huge, so what its rounding hid is solved again.
        """
        sums, missed, discount = np.zeros(len(rewards)), rewards, 1 - 1 / tuning.LONGEST_HORIZON
        for _ in range(3):
            if (more := self._solve(Equation(chain, missed, discount), residual)) is None:
                break
            sums += more - more.mean()
            missed = rewards + chain.expectation(sums) - sums
            missed -= missed.mean()
            if np.ptp(missed) <= 4 * residual:
                return sums
        return None

    def _allowed(self) -> float:
        sizes = finite_size(self._potential), finite_size(self._whole.rewards)
        return self._context.settings.tol * max(sizes)

    def _solve(self, equation: Equation, residual: float) -> Floats | None:
        operator = self._context.operator(equation)
        found = Proposer()(operator, Proposal(), StoppingRule(residual), self._context)
        return found.values if found.status is Status.REACHED else None
