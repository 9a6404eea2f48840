"""When one method should give way to another. All is counted in work, so that runs repeat."""

import math

from mdpkit.methods.gauss_seidel.in_place import InPlace
from mdpkit.methods.iteration import Impatience, RateEstimate
from mdpkit.methods.policy_iteration import factorising_cost
from mdpkit.model.arrays import Floats
from mdpkit.model.transitions import Transitions
from mdpkit.operators.protocol import Explicit, Operator
from mdpkit.runtime import tuning


def is_tiny(operator: Operator) -> bool:
    """Whether dense elimination costs only a few passes."""
    cheap = operator.n_states**3 <= tuning.DENSE_PASSES * operator.work
    return cheap and operator.work <= tuning.SMALL_MODEL and operator.discount < 1


def sweeps_save_little(operator: Operator) -> bool:
    """Whether a policy's sweep costs nearly as much as a backup, among several actions."""
    return (
        operator.work / 3 < operator.sweep_work < operator.work and not operator.vectors.distributed
    )


def lingers(operator: Explicit) -> bool:
    """Whether a choice can pass the time almost for free, which inexact values may then favour."""
    rows = operator.equation.rows
    return operator.nearly_improper and rows.n_rows > (~rows.terminal).sum() and not _leaks(rows)


def _leaks(rows: Transitions) -> bool:
    """Whether every row may end the episode, with a chance that acts as a discount would."""
    if not (rows.ending[0] or rows.terminal[rows.targets[: rows.row_ptr[1]]].any()):
        return False  # which spares most models a pass
    ending = rows.ending + rows.expectation(rows.terminal.astype(float))
    return bool(ending.min() > 1 - tuning.NEARLY_UNDISCOUNTED)


def suits_synchronous(operator: Explicit, depth: int) -> bool:
    """In a deep graph, only a short horizon makes up for sweeps that carry values one step."""
    horizon = 1 / (1 - operator.discount) if operator.discount < 1 else math.inf
    short = horizon * operator.sweep_work < tuning.SHORT_HORIZON * operator.work
    return short or depth <= (tuning.SHALLOW_DEPTH if horizon < math.inf else tuning.MIXING_DEPTH)


def synchronous_impatience(operator: Explicit, depth: int) -> Impatience:
    mixing, swept = depth <= tuning.MIXING_DEPTH, operator.sweeps_done
    trial, in_place = tuning.MIXING_TRIAL if mixing else tuning.SYNCHRONOUS_TRIAL

    def slow(rate: RateEstimate, remaining: float) -> bool:
        spent, sweeps = rate.work / operator.work, operator.sweeps_done - swept
        many = depth <= tuning.SHALLOW_DEPTH and sweeps > tuning.KRYLOV_SWEEPS * rate.iterations
        if many and remaining > rate.work / 4:
            return True
        return spent > trial and remaining / operator.work > in_place * trial / spent

    return slow


class Rival:
    """Policy iteration as the rival of sweeps. Costing its factors waits until it might win."""

    def __init__(self, operator: Explicit, budget: float, lingering: bool) -> None:
        self._operator, self._budget, self._lingering = operator, budget, lingering
        self._narrow = False
        self.cost, self._costed = math.inf, not budget
        """Of all the factors that policy iteration would need; infinite until it is known."""

    @property
    def factors_are_cheap(self) -> bool:
        cheap = self.cost < tuning.CHEAP_FACTORS * self._operator.work + tuning.LEAST_PATIENCE
        return self.cost < self._budget and (cheap or self._narrow or self._lingering)

    def factors_fit(self, values: Floats | None) -> bool:
        if not self._costed:
            operator, self._costed = self._operator, True
            policies = tuning.FACTORISATIONS if operator.pairs.n_rows > operator.n_states else 1
            policies *= 3 if policies > 1 and operator.nearly_improper else 1  # ties settle slowly
            self.cost = policies * factorising_cost(operator, values)
        return self.cost < self._budget

    def is_faster(self, spent: float, remaining: float, sweeps: InPlace) -> bool:
        operator = self._operator
        # Values need up to a pass for each layer of the graph, and show little progress till then.
        layers = min(operator.n_states / max(sweeps.bandwidth, 1), 1.5 * operator.n_states**0.5)
        trial = max(tuning.IN_PLACE_TRIAL, layers) * operator.work + tuning.LEAST_PATIENCE
        if trial < spent < remaining and not self._lingering:
            return True
        # Sweeps crawl along a line, whose factors cost almost nothing.
        narrow = self._narrow = sweeps.bandwidth <= tuning.NARROW_BAND
        if not self._costed:
            least = tuning.WORK_BEFORE_COSTING[narrow] * operator.n_states
            if spent < least or (spent < 5 * least and remaining < 100 * least):
                return False
            self.factors_fit(sweeps.values())
        # Projections are too gloomy while values are still on their way across the model.
        trusted = narrow or spent > self.cost / 2
        slower = (trusted and remaining > self.cost) or spent > 3 * self.cost
        return self.cost < self._budget and slower
