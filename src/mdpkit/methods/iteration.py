"""What the methods share: where they start, what they aim for, and when to stop trying."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from mdpkit.control.context import Context
from mdpkit.model.arrays import EPSILON, Floats, Ints
from mdpkit.operators.protocol import Operator
from mdpkit.proof.backup import Backup
from mdpkit.runtime import tuning


class Status(Enum):
    REACHED = auto()  # the stopping rule, or as near as rounding lets any method come
    SLOW = auto()  # another method should go on from here
    STOPPED = auto()  # by a limit


class Proposal(NamedTuple):
    """Values, with their backup if a method has already had it made. A start may lack both."""

    values: Floats | None = None
    policy: Ints | None = None
    backup: Backup | None = None
    status: Status = Status.SLOW


@dataclass(frozen=True)
class StoppingRule:
    """A method is done when no backup moves a value v by more than absolute + relative x |v|."""

    absolute: Floats | float
    relative: float = 0.0
    proportional: bool = False  # whether tiny values must settle too, beside any large ones

    @property
    def uniform(self) -> bool:
        return self.relative == 0 and isinstance(self.absolute, float)

    def measure(self, backup: Backup) -> tuple[float, float]:
        """The residual, and its ratio to what this rule or rounding allows."""
        operator = backup.operator
        if self.uniform:
            change, size = residual(operator, backup.low, backup.high), backup.size + backup.change
            return change, change / max(float(self.absolute), noise(operator) * size)
        changes = abs(backup.improved - backup.values)
        allowed = self.absolute + max(self.relative, noise(operator)) * abs(backup.improved)
        return backup.change, operator.vectors.largest(changes / allowed)

    def is_noise(self, operator: Operator, change: float, excess: float, size: float) -> bool:
        """Whether rounding explains a residual."""
        if self.proportional:  # only a relative rule's excess compares each change with its value
            share = excess * max(self.relative, noise(operator))
            return self.relative > 0 and share <= 64 * noise(operator)
        return change <= 64 * noise(operator) * size


Method = Callable[[Operator, Proposal, StoppingRule, Context], Proposal]


def shift_free(operator: Operator) -> bool:
    """Whether a constant added to the values matters neither to the policy nor to the proof."""
    return operator.discount < 1 and operator.stochastic


def residual(operator: Operator, low: float, high: float) -> float:
    """The size of changes that lie between `low` and `high`."""
    return (high - low) / 2 if shift_free(operator) else max(-low, high)


def noise(operator: Operator) -> float:
    """The relative residual below which rounding usually hides any progress."""
    return (8 + 2 * math.sqrt(operator.width)) * EPSILON


def level(operator: Operator, values: Floats) -> float:
    """About the mean of the values where it does not matter, and else 0."""
    if not shift_free(operator):
        return 0.0
    vectors = operator.vectors
    stride = 1 if vectors.distributed else operator.n_states // tuning.SAMPLE | 1
    sample = values[::stride]
    mean = float(vectors.total(sample.sum())) / -(-operator.n_states // stride)
    return 0.0 if stride > 1 and abs(mean) < 1e-14 * vectors.magnitude(sample) else mean


def centred(operator: Operator, values: Floats) -> Floats:
    """Small values round less."""
    return operator.vectors.minus(values, mean) if (mean := level(operator, values)) else values


def estimate(backup: Backup) -> Floats:
    """The best guess at the solution that a backup gives."""
    if not shift_free(backup.operator):
        return backup.improved
    return _extrapolated(backup, (backup.low + backup.high) / 2)


def underestimate(backup: Backup) -> Floats:
    """What the greedy policy earns at least, given a discount below 1."""
    return _extrapolated(backup, backup.low if backup.operator.stochastic else min(backup.low, 0.0))


def _extrapolated(backup: Backup, change: float) -> Floats:
    discount = backup.operator.discount
    return backup.improved + discount / (1 - discount) * change


class RateEstimate:
    """Projects the work still needed from the recent rate of progress."""

    def __init__(self, operator: Operator) -> None:
        self._operator, self._began = operator, operator.work_done
        self._history: list[tuple[float, float]] = []
        self.iterations = 0
        self.work = 0.0

    def tick(self) -> None:
        """Count an iteration's work."""
        self.iterations += 1
        self.work = self._operator.work_done - self._began + tuning.CALL_WORK * self.iterations

    def remaining(self, excess: float) -> float:
        """Note that the residual is `excess` times the goal, and project."""
        self.tick()
        level = math.log(min(excess, 1e300))
        level = min(level, self._history[-1][1]) if self._history else level
        self._history.append((self.work, level))
        earlier_work, earlier_level = self._history[(len(self._history) - 1) // 2]
        if earlier_level <= level:
            return math.inf
        return level * (self.work - earlier_work) / (earlier_level - level)

    @property
    def stuck(self) -> bool:
        """Whether the last ten iterations gained nothing."""
        return len(self._history) > 10 and self._history[-11][1] <= self._history[-1][1]


Impatience = Callable[[RateEstimate, float], bool]
"""Whether to hand over, given the work so far and the work projected."""


def too_slow(operator: Operator, rate: RateEstimate, remaining: float, context: Context) -> bool:
    """Whether to give up a method that has no obvious successor."""
    budget = context.budget
    patience = budget.effort * max(tuning.LEAST_PATIENCE, tuning.PATIENCE * operator.work)
    patience *= tuning.HOPELESS if operator.vectors.distributed else 1  # nothing can take over
    endless = rate.work > patience and rate.work + remaining > tuning.HOPELESS * patience
    return endless or rate.work > budget.work


def iterate(
    name: str,
    backup: Backup,
    advance: Callable[[Backup], Floats | None],
    rule: StoppingRule,
    context: Context,
    impatient: Impatience | None = None,
    gaining: Callable[[], bool] = lambda: False,
) -> Proposal:
    """Alternate `advance` and a backup. `advance` returns None when it can do no better."""
    operator = backup.operator
    rate = RateEstimate(operator)
    while True:
        change, excess = rule.measure(backup)
        if not math.isfinite(excess):
            return Proposal()
        target = change / excess if excess else 0.0
        context.monitor.record(name, change, target, partial(_shown, backup))
        status = None
        if excess <= 1:
            status = Status.REACHED
        elif context.exhausted():
            status = Status.STOPPED
        else:
            remaining = rate.remaining(excess)
            if rate.stuck and rule.is_noise(operator, change, excess, backup.size):
                status = Status.REACHED
            elif too_slow(operator, rate, 0.0 if gaining() else remaining, context) or (
                impatient and impatient(rate, remaining)
            ):
                status = Status.SLOW
        values = None if status else advance(backup)
        if values is None:
            status = status or (Status.STOPPED if context.exhausted() else Status.REACHED)
            return Proposal(backup.values, backup.policy, backup, status)
        values = centred(operator, values)  # which frees the others
        backup = backup.then(values)


def _shown(backup: Backup) -> Any:
    return backup.operator.vectors.download(estimate(backup))


def opening(operator: Operator, start: Proposal) -> Backup:
    """The backup of the start."""
    return start.backup or Backup.of(operator, start.values)
