"""Of the policies with the best gain, one that no action improves on."""

import functools
from dataclasses import replace

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.methods.auto import Proposer
from mdpkit.methods.iteration import Proposal, StoppingRule
from mdpkit.model.arrays import Floats
from mdpkit.model.equation import Equation
from mdpkit.model.policy import Policy
from mdpkit.model.shared_rows import SharedRows
from mdpkit.objectives.by_potential import ByPotential
from mdpkit.objectives.stationary import Task
from mdpkit.operators.protocol import Structure
from mdpkit.operators.sparse import WholeSparseRows
from mdpkit.proof.action_values import relative_values
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.gain import OneGain
from mdpkit.proof.reductions import decide
from mdpkit.runtime import tuning
from mdpkit.runtime.caching import cached_property
from mdpkit.solver.bias import gain_and_bias

GainAndBias = tuple[Certificate, Certificate] | None


class Improvement:
    """Howard's improvement: among the actions of best gain, take the best Q, until none is better.

    Each new policy's own gain is proved before it is adopted.
    """

    @np.errstate(all="ignore")
    def __init__(self, task: Task, optimum: Certificate, policy: Policy, optimal: bool) -> None:
        self._task, self._optimum, self._context = task, optimum, task.context.later()
        self.policy, self._evaluated = policy, functools.lru_cache(2)(self._evaluate)
        self.unfinished = False
        """Whether some action is known to have a better Q than the policy's."""
        wanted = optimal and self._has_choices() and not self._settle_by_potential()
        for done in range(tuning.MOST_POLICIES if wanted else 0):
            leads = self._leads()
            self.unfinished = leads is not None and bool((leads > 0).any())
            if leads is None or not self.unfinished:
                break
            # An improvement spreads one step a round, unless it is looked for further ahead.
            if not (done and self._adopt(self._ahead(leads))) and not self._adopt(leads):
                break

    def evaluation(self) -> GainAndBias:
        self._context = self._task.context.later()  # it may be asked for long after the policy
        return self._evaluated(self.policy)

    def action_values(self, gain: Certificate, bias: Certificate) -> Certificate:
        """By the policy's own gain: only that keeps the improvement from going in circles."""
        gain = decide(gain, np.isinf(self._optimum.values), -np.inf)
        operator = self._context.operator(self._task.whole)
        return relative_values(operator, gain, bias, self._resolution)

    @cached_property
    def _resolution(self) -> Floats:
        """Gains this close may differ only by the rounding of what the user typed."""
        sizes = np.abs(np.nan_to_num(self._optimum.values, neginf=0.0))
        return 1e-6 * self._task.tolerance.absolute + 1e-13 * sizes

    def _has_choices(self) -> bool:
        task, rows = self._task, self._task.whole.rows
        if self._context.kind.structure < Structure.EXPLICIT:
            return False
        if not task.tolerance.accepts(self._optimum, self._context.vectors):
            return False
        return rows.n_rows > int(np.count_nonzero(~rows.terminal))

    def _settle_by_potential(self) -> bool:
        optimum, whole = self._optimum, self._task.whole
        rows, residual = whole.rows, self._task.tolerance.absolute / 4
        if rows.n_entries + rows.n_rows < tuning.SMALL_BIAS or not isinstance(optimum, OneGain):
            return False
        chosen = ByPotential(whole, optimum, self.policy.rows(), residual, self._context)
        self.policy = Policy(self.policy.pairs, chosen.policy)
        return chosen.clear

    def _evaluate(self, policy: Policy) -> GainAndBias:
        whole = self._task.whole
        if not self._task.tolerance.accepts(self._optimum, self._context.vectors):
            return None
        weights = policy.weights() * np.isfinite(self._optimum.values)[whole.rows.row_states]
        chain, context = whole.following(weights), self._context
        # Sweeps cannot find the bias of a policy with several closed classes.
        if isinstance(rows := chain.rows, SharedRows) and rows.n_entries < tuning.WRITTEN_CHAIN:
            chain = replace(chain, rows=rows.written)
            context = context._replace(kind=WholeSparseRows)
        try:
            return gain_and_bias(context.operator(chain).need_affine(), context)
        except Abandoned:
            return None

    def _leads(self) -> Floats | None:
        """The least by which each row's Q exceeds that of the policy's own."""
        if (both := self._evaluated(self.policy)) is None:
            return None
        states, q = self._task.whole.rows.row_states, self.action_values(*both)
        held = self.policy.rows()[states]
        noise = 1e-13 * np.abs(q.values[held]) + 2 * self._resolution[states]
        leads = q.lowest - q.highest[held] - noise
        return np.where(held == np.arange(len(held)), 0.0, np.fmax(leads, -np.inf))

    def _ahead(self, leads: Floats) -> Floats:
        """About the most lead that can be collected by starting with each row."""
        whole, unit = self._task.whole, leads[np.isfinite(leads)].max() or 1.0
        rewards = np.clip(leads / unit, -1e100, 1.0)
        operator = self._context.operator(Equation(whole.rows, rewards, 1 - 1 / tuning.LOOKAHEAD))
        start = Proposal(operator.zeros())
        values = Proposer()(operator, start, StoppingRule(1e-6), self._context).values
        if values is None:
            return leads
        scores = rewards + operator.discount * operator.expectation(values)
        ahead: Floats = scores - scores[self.policy.rows()[whole.rows.row_states]]
        return ahead - 1e-5  # a lead within the error of these values may be none

    def _adopt(self, leads: Floats) -> bool:
        """Take the rows that lead most, if the new policy is proved to keep the gain."""
        best, held = self._task.whole.rows.best_rows(leads), self.policy.rows()
        changing = (held >= 0) & (leads[best] > 0)
        better = Policy(self.policy.pairs, np.where(changing, best, held))
        if not changing.any() or (both := self._evaluated(better)) is None:
            return False
        allowed = self._task.tolerance.allowed(self._optimum.values, self._context.vectors)
        if keeps_gain := bool((self._optimum.highest - both[0].lowest <= allowed).all()):
            self.policy = better
        return keeps_gain
