"""Choosing methods: begin with the cheapest, and move on when another will finish sooner."""

import math
from enum import IntEnum

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.ordering import depth
from mdpkit.methods import handover
from mdpkit.methods.dense_policy_iteration import dense_policy_iteration
from mdpkit.methods.evaluation import Factors, Inexact
from mdpkit.methods.gauss_seidel import gauss_seidel, starting_values
from mdpkit.methods.gauss_seidel.renumbered import Renumbering
from mdpkit.methods.iteration import Proposal, Status, StoppingRule
from mdpkit.methods.linear_program import linear_program
from mdpkit.methods.on_device import on_device
from mdpkit.methods.policy_iteration import policy_iteration
from mdpkit.methods.truncated_policy_iteration import truncated_policy_iteration, with_few_sweeps
from mdpkit.methods.value_iteration import value_iteration
from mdpkit.operators.protocol import Explicit, Operator, Structure
from mdpkit.proof.backup import Backup
from mdpkit.runtime import tuning

NEEDS = {
    "auto": Structure.MONOTONE,
    "value_iteration": Structure.MONOTONE,
    "policy_iteration": Structure.AFFINE,
    "truncated_policy_iteration": Structure.MONOTONE,
    "linear_program": Structure.EXPLICIT,
}
_RUN_ON_DEVICE = "auto", "value_iteration", "truncated_policy_iteration"


class Phase(IntEnum):
    """The automatic choice moves down this table, and never back. At its end it restarts once."""

    DEVICE = 0  # synchronous sweeps on the GPU, if one was asked for
    SYNCHRONOUS = 1  # truncated policy iteration: no setting up, and every core
    SHALLOW = 2  # policy iteration by the Krylov method, where values have no long way to travel
    IN_PLACE = 3  # Gauss-Seidel, over a renumbered copy
    KRYLOV = 4  # the Krylov method in that order, with Gauss-Seidel passes between the policies
    FACTORISING = 5  # the same by sparse factors, if they stay sparse
    LAST = 6  # Gauss-Seidel, for as long as there is hope


class Proposer:
    """Proposes values for any equations over one set of rows, and keeps what it sets up."""

    def __init__(self, may_factorise: bool = True) -> None:
        self.phase, self._may_factorise = Phase.DEVICE, may_factorise
        self.renumbering, self._factors = Renumbering(), Factors(_without_factors)
        self._restarted = False
        self._lingering: bool | None = None
        self._depth: int | None = None  # of a graph that is not small

    def __call__(
        self, operator: Operator, start: Proposal, rule: StoppingRule, context: Context
    ) -> Proposal:
        """Run the method that was asked for. Should it stall, the automatic choice finishes."""
        settings, explicit = context.settings, operator.explicit()
        on_gpu = settings.gpu and self.phase is Phase.DEVICE and settings.method in _RUN_ON_DEVICE
        if explicit and on_gpu:
            start = on_device(explicit, start, rule, context)
            if start.status is not Status.SLOW:
                return start
            self.phase = Phase.SYNCHRONOUS
        elif settings.method != "auto":
            start = self._named(settings.method, operator, start, rule, context)
            if start.status is not Status.SLOW:
                return start
        if settings.method != "auto" and context.exhausted():
            return start._replace(status=Status.STOPPED)
        if explicit is None:
            return self._by_sweeps(operator, start, rule, context)
        if self.phase < Phase.SHALLOW and start.values is None and handover.is_tiny(operator):
            start = dense_policy_iteration(explicit, context)
            if start.status is not Status.SLOW:
                return start
        return self._down_the_table(explicit, start._replace(status=Status.SLOW), rule, context)

    def _by_sweeps(
        self, operator: Operator, start: Proposal, rule: StoppingRule, context: Context
    ) -> Proposal:
        if self.phase < Phase.SYNCHRONOUS and handover.sweeps_save_little(operator):
            start = with_few_sweeps(operator, start, rule, context)
            if start.status is not Status.SLOW:
                return start
            self.phase = Phase.SYNCHRONOUS
        sweeps = truncated_policy_iteration if operator.affine() else value_iteration
        return sweeps(operator, start, rule, context)

    def _down_the_table(
        self, operator: Explicit, start: Proposal, rule: StoppingRule, context: Context
    ) -> Proposal:
        if self._lingering is None:  # the proof's weights for such an equation are as hard
            self._lingering = handover.lingers(operator)
            large = operator.work > tuning.SMALL_MODEL
            self._depth = depth(operator.equation.rows) if large else None
        budget = context.budget.work if self._may_factorise else 0.0
        rival = handover.Rival(operator, budget, self._lingering)
        last_work = operator.work_done + context.budget.work
        for phase in Phase:
            if phase < self.phase or not self._suits(phase, operator, start, rival):
                continue
            if phase in (Phase.IN_PLACE, Phase.LAST):  # a backup is as large as three vectors
                start = Proposal(starting_values(operator, start))
            operator.drop_cache()
            self.phase = phase if phase > Phase.SYNCHRONOUS else self.phase
            start = self._run(phase, operator, start, rule, context, rival)
            if start.status is not Status.SLOW or operator.work_done > last_work:
                return start
        if self._restarted or operator.discount == 1:
            return start
        # The quicker ways may all have gone astray. With a discount, plain sweeps cannot.
        self._restarted = True
        again = truncated_policy_iteration(operator, Proposal(), rule, context)
        if again.status is Status.SLOW:
            again = self._down_the_table(operator, again, rule, context)
        return again if again.status is Status.REACHED else start

    def _suits(
        self, phase: Phase, operator: Explicit, start: Proposal, rival: handover.Rival
    ) -> bool:
        match phase:
            case Phase.SYNCHRONOUS:
                return self._depth is not None and handover.suits_synchronous(operator, self._depth)
            case Phase.SHALLOW:
                shallow = (self._depth or math.inf) <= tuning.SHALLOW_DEPTH
                # Sure moves make long paths and cycles, which defeat the Krylov method.
                return shallow and operator.width > 1 and not self._lingering
            case Phase.KRYLOV:
                return not rival.factors_are_cheap
            case Phase.FACTORISING:
                return self._factors.direct or rival.factors_fit(start.values)
            case Phase.LAST:
                return not self._factors.direct
        return phase is Phase.IN_PLACE

    def _run(
        self,
        phase: Phase,
        operator: Explicit,
        start: Proposal,
        rule: StoppingRule,
        context: Context,
        rival: handover.Rival,
    ) -> Proposal:
        given, ordered = (operator, start, rule, context), self.renumbering
        match phase:
            case Phase.SYNCHRONOUS:
                impatient = handover.synchronous_impatience(operator, self._depth or 0)
                return truncated_policy_iteration(*given, impatient)
            case Phase.SHALLOW:
                return _by_krylov(*given)
            case Phase.KRYLOV:
                return _by_krylov(*given, ordered, 2 * rival.cost)
            case Phase.FACTORISING:
                return policy_iteration(*given, self._factors, ordered)
        assert start.values is not None
        yields = rival.is_faster if phase is Phase.IN_PLACE else lambda *_: False
        return gauss_seidel(operator, ordered, start.values, rule, context, yields)

    def _named(
        self, name: str, operator: Operator, start: Proposal, rule: StoppingRule, context: Context
    ) -> Proposal:
        if name == "policy_iteration":
            affine, factors = operator.need_affine(), self._factors
            found = policy_iteration(affine, start, rule, context, factors)
            if found.status is Status.SLOW and factors.direct:
                return policy_iteration(affine, found, rule, context, factors, self.renumbering)
            return found
        if name == "linear_program":
            return linear_program(operator.need_explicit(), start, rule, context)
        sweeps = value_iteration if name == "value_iteration" else truncated_policy_iteration
        return sweeps(operator, start, rule, context)


def _without_factors(
    chain: Operator, start: Proposal, rule: StoppingRule, context: Context
) -> Proposal:
    return Proposer(may_factorise=False)(chain, start, rule, context)


def _by_krylov(
    operator: Explicit,
    start: Proposal,
    rule: StoppingRule,
    context: Context,
    relaxing: Renumbering | None = None,
    work: float = math.inf,
) -> Proposal:
    """If it fails, it hands on its best values; but without a discount, only its start."""
    begun = start
    if start.values is None and operator.discount == 1:  # any proper policy may take aeons
        step = float(np.abs(operator.best_rewards[0]).mean())
        begun = start._replace(values=-step * operator.graph.steps_to_finish().astype(float))
    evaluation = Inexact(
        relaxing.order if relaxing else None, operator.work_done + min(work, context.budget.work)
    )
    found = policy_iteration(operator, begun, rule, context, evaluation, relaxing)
    if found.status is not Status.SLOW:
        return found
    best = evaluation.best[1]
    if best is None or operator.discount == 1 or operator.nearly_improper:
        return start
    return Proposal(best, backup=Backup.of(operator, best))
