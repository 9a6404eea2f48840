"""Choosing methods: begin with the cheapest, and move on when another will finish sooner."""

import math
from enum import IntEnum

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.ordering import depth
from mdpkit.methods.dense_policy_iteration import dense_policy_iteration
from mdpkit.methods.evaluation import Factors, Inexact
from mdpkit.methods.gauss_seidel import gauss_seidel, starting_values
from mdpkit.methods.gauss_seidel.in_place import InPlace
from mdpkit.methods.gauss_seidel.renumbered import Renumbering
from mdpkit.methods.iteration import Proposal, RateEstimate, Status, StoppingRule
from mdpkit.methods.linear_program import linear_program
from mdpkit.methods.on_device import on_device
from mdpkit.methods.policy_iteration import factorising_cost, policy_iteration
from mdpkit.methods.truncated_policy_iteration import truncated_policy_iteration, with_few_sweeps
from mdpkit.methods.value_iteration import value_iteration
from mdpkit.model.arrays import Floats
from mdpkit.operators.protocol import Explicit, Operator, Structure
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
    """The automatic choice moves down this table, and never back."""

    DEVICE = 0  # synchronous sweeps on the GPU, if one was asked for
    SYNCHRONOUS = 1  # truncated policy iteration: no setting up, and every core
    SHALLOW = 2  # policy iteration by the Krylov method, where values have no long way to travel
    IN_PLACE = 3  # Gauss-Seidel, over a renumbered copy
    KRYLOV = 4  # the Krylov method in that order, with Gauss-Seidel passes between the policies
    FACTORISING = 5  # the same by sparse factors; where they would fill in, Gauss-Seidel to the end


class Proposer:
    """Proposes values for any equations over one set of rows, and keeps what it sets up."""

    def __init__(self, may_factorise: bool = True) -> None:
        self.phase, self._may_factorise = Phase.DEVICE, may_factorise
        self.renumbering, self._factors = Renumbering(), Factors(_without_factors)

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
            if self.phase < Phase.SYNCHRONOUS and _sweeps_save_little(operator):
                start = with_few_sweeps(operator, start, rule, context)
                if start.status is not Status.SLOW:
                    return start
                self.phase = Phase.SYNCHRONOUS
            sweeps = truncated_policy_iteration if operator.affine() else value_iteration
            return sweeps(operator, start, rule, context)

        if self.phase < Phase.SHALLOW and start.values is None and _is_tiny(operator):
            start = dense_policy_iteration(explicit, context)
            if start.status is not Status.SLOW:
                return start
        if self.phase <= Phase.SHALLOW and operator.work > tuning.SMALL_MODEL:
            start = self._unordered(explicit, start, rule, context)
            if start.status is not Status.SLOW:
                return start
        rival = _Rival(explicit, context.budget.work if self._may_factorise else 0.0)
        if self.phase <= Phase.IN_PLACE:
            self.phase, values = Phase.IN_PLACE, starting_values(explicit, start)
            del start  # its backup is as large as three vectors
            operator.drop_cache()
            start = gauss_seidel(explicit, self.renumbering, values, rule, context, rival.is_faster)
            if start.status is not Status.SLOW:
                return start
            self.phase = Phase.FACTORISING if rival.factors_are_cheap else Phase.KRYLOV
        if self.phase is Phase.KRYLOV:
            start = _by_krylov(explicit, start, rule, context, self.renumbering, 2 * rival.cost)
            if start.status is not Status.SLOW:
                return start
            self.phase = Phase.FACTORISING
        if not (self._factors.direct or rival.factors_fit(start.values)):
            values = starting_values(explicit, start)
            return gauss_seidel(explicit, self.renumbering, values, rule, context, lambda *_: False)
        return policy_iteration(explicit, start, rule, context, self._factors, self.renumbering)

    def _unordered(
        self, operator: Explicit, start: Proposal, rule: StoppingRule, context: Context
    ) -> Proposal:
        """The methods that need no renumbering, while they pay."""
        if self.phase is Phase.SHALLOW:
            return _by_krylov(operator, start, rule, context)
        steps = depth(operator.equation.rows)
        start = start._replace(status=Status.SLOW)
        if steps <= tuning.MIXING_DEPTH or _discount_bounds_sweeps(operator, steps):
            start = _synchronous_while_it_pays(operator, start, rule, context, steps)
        if start.status is not Status.SLOW or steps > tuning.SHALLOW_DEPTH or _lingers(operator):
            return start
        self.phase = Phase.SHALLOW
        return _by_krylov(operator, start, rule, context)

    def _named(
        self, name: str, operator: Operator, start: Proposal, rule: StoppingRule, context: Context
    ) -> Proposal:
        if name == "policy_iteration":
            found = policy_iteration(operator.need_affine(), start, rule, context, self._factors)
            self.phase = Phase.FACTORISING if self._factors.direct else self.phase
            return found
        if name == "linear_program":
            return linear_program(operator.need_explicit(), start, rule, context)
        sweeps = value_iteration if name == "value_iteration" else truncated_policy_iteration
        return sweeps(operator, start, rule, context)


def _is_tiny(operator: Operator) -> bool:
    cheap = operator.n_states**3 <= tuning.DENSE_PASSES * operator.work
    return cheap and operator.work <= tuning.SMALL_MODEL and operator.discount < 1


def _sweeps_save_little(operator: Operator) -> bool:
    """Whether a policy's sweep costs nearly as much as a backup, among several actions."""
    return (
        operator.work / 3 < operator.sweep_work < operator.work and not operator.vectors.distributed
    )


def _without_factors(
    chain: Operator, start: Proposal, rule: StoppingRule, context: Context
) -> Proposal:
    return Proposer(may_factorise=False)(chain, start, rule, context)


def _lingers(operator: Explicit) -> bool:
    """Whether a choice can pass the time almost for free, which inexact values may then favour."""
    return operator.nearly_improper and operator.pairs.n_rows > (~operator.pairs.terminal).sum()


def _discount_bounds_sweeps(operator: Explicit, steps: int) -> bool:
    """In a deep graph, only a short horizon makes up for sweeps that carry values one step."""
    horizon = 1 / (1 - operator.discount) if operator.discount < 1 else math.inf
    short = horizon * operator.sweep_work < tuning.SHORT_HORIZON * operator.work
    return short or (steps <= tuning.SHALLOW_DEPTH and horizon < math.inf)


def _synchronous_while_it_pays(
    operator: Explicit, start: Proposal, rule: StoppingRule, context: Context, steps: int
) -> Proposal:
    mixing, swept = steps <= tuning.MIXING_DEPTH, operator.sweeps_done
    trial, in_place = tuning.MIXING_TRIAL if mixing else tuning.SYNCHRONOUS_TRIAL

    def slow(rate: RateEstimate, remaining: float) -> bool:
        spent, sweeps = rate.work / operator.work, operator.sweeps_done - swept
        if steps <= tuning.SHALLOW_DEPTH and sweeps > tuning.KRYLOV_SWEEPS * rate.iterations:
            return remaining > rate.work / 4
        return spent > trial and remaining / operator.work > in_place * trial / spent

    return truncated_policy_iteration(operator, start, rule, context, slow)


def _by_krylov(
    operator: Explicit,
    start: Proposal,
    rule: StoppingRule,
    context: Context,
    relaxing: Renumbering | None = None,
    work: float = math.inf,
) -> Proposal:
    """If it fails, the start is handed back, since inexact values may have gone astray."""
    begun = start
    if start.values is None and operator.discount == 1:  # any proper policy may take aeons
        step = float(np.abs(operator.best_rewards[0]).mean())
        begun = start._replace(values=-step * operator.graph.steps_to_finish().astype(float))
    evaluation = Inexact(
        relaxing.order if relaxing else None, operator.work_done + min(work, context.budget.work)
    )
    found = policy_iteration(operator, begun, rule, context, evaluation, relaxing)
    return start if found.status is Status.SLOW else found


class _Rival:
    """Policy iteration as the rival of sweeps. Costing its factors waits until it might win."""

    def __init__(self, operator: Explicit, budget: float) -> None:
        self._operator, self._budget = operator, budget
        self.cost, self._costed = math.inf, not budget
        """Of all the factors that policy iteration would need; infinite until it is known."""

    @property
    def factors_are_cheap(self) -> bool:
        cheap = self.cost < tuning.CHEAP_FACTORS * self._operator.work + tuning.LEAST_PATIENCE
        return self.cost < self._budget and (cheap or _lingers(self._operator))

    def factors_fit(self, values: Floats | None) -> bool:
        if not self._costed:
            operator, self._costed = self._operator, True
            policies = tuning.FACTORISATIONS if operator.pairs.n_rows > operator.n_states else 1
            policies *= 3 if policies > 1 and operator.nearly_improper else 1  # ties settle slowly
            self.cost = policies * factorising_cost(operator, values)
        return self.cost < self._budget

    def is_faster(self, spent: float, remaining: float, sweeps: InPlace) -> bool:
        operator = self._operator
        trial = tuning.IN_PLACE_TRIAL * operator.work + tuning.LEAST_PATIENCE
        if trial < spent < remaining and not _lingers(operator):
            return True
        # Sweeps crawl along a line, whose factors cost almost nothing.
        narrow = sweeps.bandwidth <= tuning.NARROW_BAND
        if not self._costed:
            least = tuning.WORK_BEFORE_COSTING[narrow] * operator.n_states
            if spent < least or (spent < 5 * least and remaining < 100 * least):
                return False
            self.factors_fit(sweeps.values())
        # Projections are too gloomy while values are still on their way across the model.
        trusted = narrow or spent > self.cost / 2
        slower = (trusted and remaining > self.cost) or spent > 3 * self.cost
        return self.cost < self._budget and slower
