"""Truncated policy iteration: after each backup, sweep only the greedy policy's rows."""

import math

from mdpkit.control.context import Context
from mdpkit.methods.anderson import Anderson
from mdpkit.methods.iteration import (
    Impatience,
    Proposal,
    RateEstimate,
    StoppingRule,
    iterate,
    level,
    opening,
    residual,
    shift_free,
)
from mdpkit.model.arrays import Floats
from mdpkit.operators.protocol import Operator, PolicyOperator
from mdpkit.proof.backup import Backup
from mdpkit.runtime import tuning


def truncated_policy_iteration(
    operator: Operator,
    start: Proposal,
    rule: StoppingRule,
    context: Context,
    impatient: Impatience | None = None,
) -> Proposal:
    """Each policy gets the `sweeps` asked for, counting the backup; else as many as pay."""
    sweeps = context.settings.sweeps
    given = start.policy if start.backup is None else None
    adaptive = _AdaptiveSweeps(operator, rule)

    def evaluate(backup: Backup) -> Floats:
        nonlocal given
        chain, given = operator.policy_operator(backup.policy if given is None else given), None
        if sweeps is None:
            return adaptive.evaluate(chain, backup)
        values = backup.improved
        at_once = math.ceil(tuning.LONGEST_CALL / (operator.sweep_work + 50 * tuning.CALL_WORK))
        for left in range(sweeps - 1, 0, -at_once):
            values = _sweep(operator, chain, values, min(left, at_once))[0]
            if context.aside().exhausted():
                break
        return values

    first = opening(operator, start)
    return iterate("truncated_policy_iteration", first, evaluate, rule, context, impatient)


def with_few_sweeps(
    operator: Operator, start: Proposal, rule: StoppingRule, context: Context
) -> Proposal:
    """Where a sweep costs nearly as much as a backup. Anderson mixing runs across the policies,
    which has no guarantee, so this hands over unless it ends soon.
    """
    anderson = Anderson(operator.vectors)
    sweeps = 1 + tuning.SWEEPS_PER_SAVING * (operator.work - operator.sweep_work) // operator.work

    def advance(backup: Backup) -> Floats:
        chain = operator.policy_operator(backup.policy)
        swept = _sweep(operator, chain, backup.improved, sweeps)[0]
        mixing = anderson.refusals < 5
        return anderson.mix(backup.values, swept, level(operator, swept)) if mixing else swept

    def slow(rate: RateEstimate, remaining: float) -> bool:
        trial, most = (operator.work * backups for backups in tuning.FEW_SWEEPS_TRIAL)
        return rate.work > trial and rate.work + remaining > most

    first = opening(operator, start)
    return iterate("truncated_policy_iteration", first, advance, rule, context, slow)


def _sweep(
    operator: Operator, chain: PolicyOperator, values: Floats, count: int
) -> tuple[Floats, float]:
    operator.work_done += count * (operator.sweep_work + tuning.CALL_WORK // 2)
    operator.sweeps_done += count
    swept, low, high = chain.sweep(values, count)
    return swept, residual(operator, low, high)


class _AdaptiveSweeps:
    """Sweeps harder while the next backup finds little beyond what the sweeps had left."""

    def __init__(self, operator: Operator, rule: StoppingRule) -> None:
        self._operator, self._rule = operator, rule
        self._factor, self._left, self._fell_short = tuning.FIRST_REDUCTION, 0.0, False
        self._budget = tuning.SWEEPS_PER_POLICY[0]
        self._least, self._setbacks = math.inf, 0  # since the residual was at its least
        self._cheap_budget = min(tuning.MOST_CHEAP_SWEEPS, 2 * operator.work // operator.sweep_work)

    def evaluate(self, chain: PolicyOperator, backup: Backup) -> Floats:
        change, excess = self._rule.measure(backup)
        values, policy_settled = backup.improved, change < 2 * self._left
        self._setbacks = 0 if change < self._least / 2 else self._setbacks + 1
        self._least = self._least if self._setbacks else change
        if not self._fell_short:
            self._factor = self._factor**2 if policy_settled else tuning.FIRST_REDUCTION
        elif not policy_settled:
            self._budget = max(self._budget * 2 // 3, tuning.SWEEPS_PER_POLICY[0])
        else:
            self._budget = min(2 * self._budget, tuning.SWEEPS_PER_POLICY[1])
            if shift_free(self._operator):  # half a step damps the swing of a periodic chain
                values = (values + backup.values) / 2
        factor = self._factor if self._factor * excess > 10 else 0.9 / excess
        return self._sweep_to(factor * change, chain, values, change)

    def _sweep_to(
        self, target: float, chain: PolicyOperator, values: Floats, change: float
    ) -> Floats:
        """Sweep until the next change would be below `target`, or the budget is spent."""
        operator, budget, count = self._operator, max(self._budget, self._cheap_budget), 1
        anderson = Anderson(operator.vectors)
        small = operator.sweep_work < 5 * tuning.CALL_WORK
        while True:
            swept, now = _sweep(operator, chain, values, count)
            rate = min((now / change) ** (1 / count), 1.0) if change > 0 else 0.0
            budget, change, self._left = budget - count, now, now * rate
            self._fell_short = self._left > target
            if not self._fell_short:
                return swept
            # Plain sweeps always get there; mixing must keep earning its place.
            mixing = count > 1 and anderson.refusals < 4 and self._setbacks < 8
            mixing = mixing and (operator.discount < 1 or rate < 1)
            values = anderson.mix(values, swept, level(operator, swept)) if mixing else swept
            if budget <= 0:
                return values
            if count == 1 and (rate > 0.7 or small):
                count = 8 if small else 4
