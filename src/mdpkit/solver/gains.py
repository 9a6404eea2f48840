"""Narrow the bounds on each end component's gain.

Each round improves the potential by solving a discounted equation with the usual methods.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.methods.auto import Proposer
from mdpkit.methods.iteration import Proposal, StoppingRule
from mdpkit.methods.rational_policy_iteration import NAME, Meter, nearly_undiscounted
from mdpkit.model.arrays import EPSILON, Bools, Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.operators.protocol import Affine
from mdpkit.proof import gain
from mdpkit.proof.gain import Components, Gains
from mdpkit.proof.refinement import Refinement
from mdpkit.runtime import tuning

Settled = Callable[[Gains], Bools]


def bound_gains(
    equation: Equation, components: Components, settled: Settled, context: Context
) -> Gains:
    """Bounds that are `settled` in each component, or else the best that could be proved."""
    operator = context.operator(equation).need_affine()
    if not components.count:
        return gain.prove(Refinement(operator), components)
    best = _narrow(operator, components, settled, context)
    if settled(best).all() or context.exhausted() or not operator.explicit():
        return best
    for found in _last_resorts(operator, best, context):
        if settled(best := found.tightened(best)).all() or context.exhausted():
            break
    return best


def as_stored(equation: Equation, rewards: Floats | None = None) -> Equation:
    """The stored numbers, taken to be exact."""
    rows = dataclasses.replace(equation.rows, errors=None).measured(equation.rows.mass_error)
    return Equation(rows, equation.rewards if rewards is None else rewards)


def _narrow(operator: Affine, components: Components, settled: Settled, context: Context) -> Gains:
    refinement, proposer, count = Refinement(operator), Proposer(), components.count
    before, stalled, whole = np.full(count, math.inf), False, bool(operator.explicit())
    swept = not whole and not operator.vectors.distributed
    horizon = tuning.SWEPT_HORIZON if swept else tuning.FIRST_HORIZONS[count > 1]
    progress: float = tuning.GAIN_PROGRESS
    if whole and context.settings.method == "value_iteration":  # a cycle takes it a whole horizon
        horizon, progress = min(tuning.FIRST_HORIZONS), tuning.GAIN_PROGRESS / 30
    for _ in range(tuning.GAIN_ROUNDS):
        gains = gain.prove(refinement, components)
        spans = gains.high - gains.low
        if not np.isfinite(spans).all():
            break
        stalled = stalled or (whole and bool((spans > before / 30).any()))
        if stalled and not settled(gains).all():
            gains = gain.prove(refinement, components, best_classes=True)
        low, high, widths = gains.low, gains.high, gains.high - gains.low
        wanted = ~settled(gains)
        if not wanted.any() or context.exhausted():
            break
        wanted &= widths > 256 * EPSILON * np.maximum(-low, high) + 1e-300
        # On ranks the gain may differ among the states, which only the whole graph could tell.
        last_try = not whole or horizon >= tuning.LONGEST_HORIZON
        if not wanted.any() or (last_try and (widths > before / 2)[wanted].all()):
            break
        if (widths > before / progress)[wanted].any():
            horizon = min(100 * horizon, tuning.LONGEST_HORIZON)
        before = np.where(wanted, widths, math.inf)
        # The rounding of a component's poorer states must not drown the other components.
        scales = np.maximum(before, spans * min(1e-10 * horizon, 1.0) * (count > 1))
        reduced, labels = refinement.operator, components.labels
        # Each component is scaled to its own width; an infinite width leaves it be.
        by_row = 0 if count == 1 else labels[reduced.pairs.row_states]
        rewards = (reduced.rewards - ((low + high) / 2)[by_row]) / scales[by_row]
        discounted = reduced.with_rewards(np.maximum(rewards, -1e100), discount=1 - 1 / horizon)
        aim = min(context.settings.tol / 10 / scales[0], 1e-4) if swept else 1e-3
        rule = StoppingRule(max(float(aim), 1 / horizon))
        values = proposer(discounted, Proposal(reduced.zeros()), rule, context).values
        if values is None:
            break
        units = np.where(np.isfinite(scales), scales, 0.0)
        refinement.add((values - components.greatest(values)[labels]) * units[labels], stalled)
    return gains


def _last_resorts(operator: Affine, best: Gains, context: Context) -> Iterator[Gains]:
    """Solve the stored numbers as they are, and then in rational arithmetic."""
    equation, components = operator.equation, best.components
    if equation.rows.errors is not None or equation.averaging.errors is not None:
        width = np.maximum(np.abs(best.low), np.abs(best.high)).min() * 1e-14
        width = max(width, 1e-3 * context.settings.tol * min(1.0, np.abs(operator.rewards).max()))

        def sharp(gains: Gains) -> Bools:
            return gains.high - gains.low <= np.maximum(width, 1e-14 * np.abs(gains.low))

        # One potential cannot absorb what storing leaves uncertain in both directions.
        errors = reduced_by(operator, best.potential).operator.equation.averaging.errors
        assert errors is not None
        for side in -2, 2:
            moved = as_stored(equation, equation.rewards + side * errors)
            found = _narrow(context.operator(moved).need_affine(), components, sharp, context)
            yield gain.prove(reduced_by(operator, found.potential), components, best_classes=True)
    yield from _exact_gains(equation, components, best.policy, context)


def reduced_by(operator: Affine, parts: Iterable[Floats]) -> Refinement:
    """The operator, less a potential that is given as a sum."""
    refinement = Refinement(operator)
    for part in parts:
        refinement.add(part)
    return refinement


def _exact_gains(
    equation: Equation, components: Components, policy: Ints, context: Context
) -> Iterator[Gains]:
    """From discounts ever closer to 1."""
    labels = components.labels.tolist()
    try:
        meter = Meter(context.poll)
        exact = meter.read(equation)
        context.monitor.note_method(NAME)
        for digits in 40, 160, 640, 2560:
            values, policy = nearly_undiscounted(exact, digits, policy, meter)
            anchors = dict(zip(labels, values, strict=True))
            potential = [value - anchors[part] for value, part in zip(values, labels, strict=True)]
            yield gain.prove_exactly(exact, components, potential)
    except (Abandoned, OverflowError):
        return
