"""Propose and prove, for soft choices and for games against nature."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.plateaus import groups_to_merge, plateaus
from mdpkit.hardware.vectors import HOST
from mdpkit.methods.newton import Aim, newton, noise
from mdpkit.model.arrays import Floats
from mdpkit.operators.nature import Nature
from mdpkit.operators.protocol import Affine
from mdpkit.proof import monotone
from mdpkit.proof.certificate import Certificate, unproved
from mdpkit.proof.monotone import Move, Relaxed, Step
from mdpkit.proof.refinement import Refinement
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning
from mdpkit.solver.escalation import best_of

Judge = Callable[[Floats], Tolerance]
"""The tolerance for values like these."""
Proved = tuple[Certificate, Move, Floats]
"""With the move that has the policy, and values to which a hostile nature's reply holds it down."""


def solve_step(step: Step, start: Floats, judge: Judge, context: Context) -> Proved:
    """The best that was proved. `start` has the exact values of the states without a choice."""

    def shortfall(found: Proved) -> float:
        return judge(found[0].values).shortfall(found[0], HOST)

    return best_of(_attempts(step, start, judge, context), shortfall, context)


def _attempts(step: Step, values: Floats, judge: Judge, context: Context) -> Iterator[Proved]:
    share, flat = tuning.SANDWICH_SHARE, tuning.SANDWICH_FLAT
    if (discount := step.operator.discount) < 1:
        share = 0.1 * (1 - discount)

        def allowed_near(move: Move) -> float:
            guess = move.values + step.shift_free * move.change.mean() / (1 - discount)
            return float(np.min(judge(guess).allowed(guess, HOST)))

        move = _fixed_point(step, values, allowed_near, context)
        yield (found := monotone.discounted(move)), move, move.values
        if isinstance(step.operator, Affine) and np.isfinite(found.values).all():
            # Rounding is in the way, so take the values out of the rewards. That changes no choice.
            refinement, allowed = Refinement(step.operator), allowed_near(move)
            refinement.add(np.where(step.acting, found.values, 0.0))
            rest, start = replace(step, operator=refinement.operator), values * ~step.acting
            last = _fixed_point(rest, start, lambda _: allowed, context.through(None))
            yield refinement.prove(monotone.discounted(last)), last, move.values
        if not np.isfinite(found.values).all():
            return
        values = found.values  # one bound for all states was too coarse for the smallest

    for _ in range(tuning.SANDWICHES):
        lower = upper = newton(step, values, _penalised(judge, share), context)
        values, proved, relaxed = lower.values, None, None
        if not context.exhausted():
            each = judge(values).allowed(values, HOST) + np.zeros(len(values))
            upper, relaxed = _from_above(lower, each, share, flat, context)
            proved = monotone.sandwich(lower, upper, relaxed)
        found = proved or unproved(step.equation, values, lower.chooser()(None).policy)
        yield found, lower, upper.values[relaxed.quotient.groups] if relaxed else upper.values
        if proved:
            factor = 0.25 / judge(values).shortfall(proved, HOST)
            share, flat = share * factor, flat * factor
        else:  # some place to linger has been missed
            share, flat = share / 30, min(flat * 20, 0.1)


def _fixed_point(
    step: Step, start: Floats, allowed: Callable[[Move], float], context: Context
) -> Move:
    # Probabilities move with the values over the temperature.
    share = 0.1 * (1 - step.operator.discount) * min(step.temperature or 1, 1)

    def aim(move: Move) -> tuple[float, float]:
        return 0.0, max(share * allowed(move), float(noise(move).max()))

    return newton(step, start, aim, context, step.shift_free)


def _penalised(judge: Judge, share: float) -> Aim:
    """A little less paid at each step leaves room for the proof, and makes the policy hurry."""

    def aim(move: Move) -> tuple[Floats, Floats]:
        margin = share * judge(move.values).allowed(move.values, HOST) + 2 * noise(move)
        return margin, 0.45 * margin

    return aim


def _from_above(
    lower: Move, allowed: Floats, share: float, flat: float, context: Context
) -> tuple[Move, Relaxed | None]:
    """With a little more paid at each step. That would add up wherever a policy can linger almost
    for ever, so such places are merged first.
    """
    step, start = lower.step, lower.values
    if relaxed := _relaxed(step, start, flat * allowed):
        step, project = relaxed.step, relaxed.quotient.project
        start, allowed, context = project(start), project(allowed), context.through(None)

    def aim(move: Move) -> tuple[Floats, Floats | float]:
        margin = share * allowed + 2 * noise(move)
        hopeless = (move.values - start > tuning.SANDWICH_ASTRAY * allowed).any()
        return -margin, np.inf if hopeless else 0.45 * margin

    return newton(step, start, aim, context), relaxed


def _relaxed(step: Step, values: Floats, flat: Floats) -> Relaxed | None:
    """With the plateaus merged, if there are any."""
    nature = step.operator
    if not isinstance(nature, Nature) or nature.discount < 1 or step.given is not None:
        return None
    free = nature.free & step.allowed
    found = plateaus(step.equation.rows, free, values, flat)
    return Relaxed(step, *groups_to_merge(step.equation, free, found)) if found.number else None
