"""Truncated policy iteration in place: for slow mixing, and for models that flow one way."""

import math
from collections.abc import Callable

import numpy as np

from mdpkit.control.context import Context
from mdpkit.methods.gauss_seidel.in_place import InPlace, Progress
from mdpkit.methods.gauss_seidel.in_place_kernels import Aids
from mdpkit.methods.gauss_seidel.renumbered import Renumbering
from mdpkit.methods.iteration import (
    Proposal,
    RateEstimate,
    Status,
    StoppingRule,
    too_slow,
    underestimate,
)
from mdpkit.model.arrays import Floats
from mdpkit.operators.protocol import Explicit
from mdpkit.runtime import tuning

NAME = "gauss_seidel"

Rival = Callable[[float, float, InPlace], bool]
"""Whether to hand over, given the work spent and the work projected."""


def gauss_seidel(
    operator: Explicit,
    renumbering: Renumbering,
    values: Floats,
    rule: StoppingRule,
    context: Context,
    rival: Rival,
) -> Proposal:
    """Solve the components in turn: small ones inside the kernel, the others pass by pass."""
    relaxed = InPlace(operator, renumbering, values, rule)
    careful = operator.nearly_improper
    if careful:
        relaxed.aids = Aids(hops=relaxed.aids.hops)
    overall, budget = RateEstimate(operator), tuning.FIRST_CALL + 2 * operator.work
    target = rule.absolute if isinstance(rule.absolute, float) else 0.0

    def record(progress: Progress) -> None:
        for change in progress.residuals[: int(min(context.iterations_left, 1000))]:
            context.monitor.record(NAME, change, target, relaxed.values)

    def finish_component() -> Status:
        if undiscounted := operator.discount == 1:  # a front of values would overshoot by miles
            relaxed.stop_over_relaxing()
        passes = _Passes(operator, relaxed, rule, careful or undiscounted)
        while not context.exhausted():
            progress = passes.advance()
            record(progress)
            if passes.done:
                return Status.REACHED
            overall.tick()
            hopeless = too_slow(operator, overall, passes.remaining, context)
            if hopeless or rival(overall.work, passes.remaining, relaxed):
                return Status.SLOW
        return Status.STOPPED

    while not relaxed.finished:
        if context.exhausted():
            return Proposal(relaxed.values(), status=Status.STOPPED)
        component = relaxed.component
        progress = relaxed.settle(int(min(context.iterations_left, 1000)), budget)
        record(progress)
        budget = min(2 * budget, tuning.LONGEST_CALL)
        if not relaxed.finished and (progress.excess > 1 or relaxed.component == component):
            status = finish_component()
            if status is not Status.REACHED:
                return Proposal(relaxed.values(), status=status)
            relaxed.component += 1
    return Proposal(relaxed.values(), status=Status.REACHED)


class _Passes:
    """Passes over one component, with help for the common level, which sweeps leave."""

    def __init__(
        self, operator: Explicit, relaxed: InPlace, rule: StoppingRule, careful: bool
    ) -> None:
        self._rule = rule
        self._operator, self._relaxed, self._states = operator, relaxed, relaxed.current
        self._block = relaxed.block_size(self._states.start, self._states.stop)
        self._period = 1 if self._block == self._states.stop - self._states.start else 2
        self._rate, self._count, self._front = RateEstimate(operator), 0, self._states.start
        self._careful, self._levelling = careful, not careful
        self.remaining = math.inf
        self.done = False

    def advance(self) -> Progress:
        relaxed, states, operator = self._relaxed, self._states, self._operator
        self._levelling = self._levelling and relaxed.correct_level()
        # Settled states at the head of the order are looked at only now and then.
        whole = self._levelling or self._period == 1 or self._count % 8 == 7
        first = states.start if whole else self._front
        # Where one pass may be enough, a table of the whole policy would cost more than it does.
        sweeping = self._count > 0 or self._period > 1
        progress = relaxed.relax(first, states.stop, self._block, self._count % 2 == 1, sweeping)
        self._count += 1
        if progress.excess <= 1:
            self.done, self._front = first == states.start, states.start
            return progress
        retreat = max(states.start, first - (states.stop - first) // 8)
        self._front = progress.front if progress.front > first else retreat
        self.remaining = self._rate.remaining(progress.excess)
        if self._rate.stuck:
            size = operator.vectors.magnitude(relaxed.ordered[states])
            self.done = self._rule.is_noise(operator, progress.residuals[0], progress.excess, size)
        if not self._careful and self._count >= 2 and self._count & (self._count - 1) == 0:
            self._review_aids()
        return progress

    def _review_aids(self) -> None:
        """At each doubling of the passes: try the level again early on, and drop aids that harm."""
        if self._count <= 16:
            self._levelling = True
        elif self._count >= 64 and self._rate.stuck:
            self._relaxed.stop_over_relaxing()
            self._levelling = False


def starting_values(operator: Explicit, start: Proposal) -> Floats:
    """Values from below: an optimistic start hides the way out until it has worn off."""
    if start.values is not None and start.backup is None:
        return start.values
    best, policy = operator.best_rewards
    worst = min(float(best.min()), 0.0)
    if operator.discount < 1:
        worst /= 1 - operator.discount
    elif start.backup:  # other sweeps crawled, perhaps round a cheap loop with a costly way out
        worst = min(float(operator.rewards.min()), 0.0) * operator.n_states
    elif (
        operator.equation.rows.ending[policy[best < 0]] < 1
    ).any():  # else a loss ends the episode
        worst *= operator.n_states
    values = np.full(operator.n_states, worst if math.isfinite(worst) else 0.0)
    if start.backup and operator.discount < 1:
        values = np.maximum(values, underestimate(start.backup))
    return values
