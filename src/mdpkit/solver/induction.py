"""A finite horizon: backward induction, in more precision where doubles are not enough."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.methods import rational_policy_iteration as rational
from mdpkit.model.arrays import EPSILON, Floats, Ints
from mdpkit.model.pairs import Pairs
from mdpkit.model.policy import Policy
from mdpkit.operators.protocol import Images, Operator
from mdpkit.proof.certificate import Certificate, unproved
from mdpkit.proof.horizon import (
    CompensatedInduction,
    Induction,
    RationalInduction,
    RelativeInduction,
)
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning

NAME = "backward_induction"


class Stage(NamedTuple):
    """The equation of some steps in a row: one for all, or if `stacked`, theirs one by one."""

    operator: Operator
    span: int = 1
    stacked: bool = False
    in_model: Callable[[Ints], Ints] = lambda policy: policy  # from the operator's rows


class Induced(NamedTuple):
    certificate: Certificate
    following: Certificate  # with one step fewer
    policy: Policy


Watch = Callable[[range, Callable[[int], Certificate]], None]
"""Is told some numbers of steps left, and how to get the certificate at each place among them."""


class Problem(NamedTuple):
    pairs: Pairs
    horizon: int
    stages: Callable[[bool], Iterator[Stage]]  # from the last step back; given if they may stack
    final: Floats  # the values with no step left
    watch: Watch | None = None


def induce(problem: Problem, tolerance: Tolerance, sign: float, context: Context) -> Induced:
    """An answer within `tolerance`, or the last found. Probabilities all have this `sign`."""
    for found in _escalation(problem, tolerance, sign, context):
        if tolerance.accepts(found.certificate, context.vectors) or context.aside().exhausted():
            break
    return found


def _escalation(
    problem: Problem, tolerance: Tolerance, sign: float, context: Context
) -> Iterator[Induced]:
    operator = yield from _in_doubles(problem, tolerance, sign, context)
    if not (operator and operator.affine()):
        return
    side, compensated = context.aside(), CompensatedInduction(problem.final)
    yield from _walk(problem, lambda o: compensated.step(o.need_affine()), compensated, side)
    if operator.explicit():
        exact = RationalInduction(problem.final)
        read = lru_cache(1)(rational.Meter(context.poll).read)
        with suppress(Abandoned, OverflowError):
            for walked in _walk(problem, lambda o: exact.step(read(o.equation)), exact, side):
                context.monitor.note_method(rational.NAME)
                yield walked


def _in_doubles(
    problem: Problem, tolerance: Tolerance, sign: float, context: Context
) -> Generator[Induced, None, Operator | None]:
    """Return the last operator, if the horizon may be walked again in more precision."""
    final, horizon = problem.final, problem.horizon
    plain = RelativeInduction(final, sign) if tolerance.proportional else Induction(final)
    context.monitor.note_method(NAME)
    policy, left = Policy(problem.pairs, horizon=horizon), horizon
    operator, settled = None, False
    following = start = plain.certificate()
    watch = problem.watch or (lambda *_: None)
    watch(range(1), lambda _: start)
    for stage, taken, last in _plain_steps(problem, plain, tolerance, context):
        at = plain.earlier(taken)
        count, done, operator = len(taken.changes), horizon - left, stage.operator
        policy.extend(done + 1, stage.in_model(taken.policies))
        watch(range(done + 1, done + count + 1), at)
        context.monitor.record_all(NAME, taken.changes, 0.0, taken.improved.__getitem__)
        left -= count
        if left == 1 or count > 1:
            following = at(count - 1 if left else count - 2)
        if settled := last and plain.backup is not None and taken.changes[-1] == 0:
            break  # all the steps that are left repeat this one
        doubled = (done + count).bit_length() > done.bit_length()
        if last and doubled and left > done > 8 and not (problem.watch or tolerance.proportional):
            ahead = _extrapolated(plain, operator, taken, left, tolerance, context)
            if ahead:
                yield Induced(*ahead, policy)
                return None
    if left and not settled:
        guess = unproved(None, plain.values)
        yield Induced(guess, guess, policy)
        return None
    for precise in (False, True)[: 1 + bool(left)]:
        found = plain.certificate(left, precise)
        yield Induced(found, found if left else following, policy)
    return operator if left <= tuning.MOST_WALKED_STEPS else None


def _extrapolated(
    plain: Induction,
    operator: Operator,
    taken: Images,
    left: int,
    tolerance: Tolerance,
    context: Context,
) -> tuple[Certificate, Certificate] | None:
    """The first step's answer and the next, once only the gain is still being added."""
    (before, last), affine = context.monitor.residuals[-2:], operator.affine()
    steady = abs(last - before) <= 1e-11 * last and operator.discount == 1 and operator.stochastic
    if not (steady and affine):
        return None
    # In a periodic model, only whole cycles of steps add the same to every value.
    earlier = taken.improved[-2::-1][: left // 100]  # a step of the proof costs about 100 here
    even = np.ptp(plain.values - earlier, axis=1) <= 1e-10 * last if len(earlier) else [True]
    period, vectors = 1 + int(np.argmax(even)), context.vectors
    ahead = plain.extrapolated(affine, taken.policies[-1], period)
    allowed = tolerance.scaled(0.5).allowed((found := ahead(left)).values, vectors)
    # Q values and later steps fall elsewhere in the cycle, where another policy may be better.
    fits = all(vectors.largest(ahead(left - late).loss - allowed) <= 0 for late in range(period))
    return (found, ahead(left - 1)) if fits else None


def _plain_steps(
    problem: Problem, plain: Induction, tolerance: Tolerance, context: Context
) -> Iterator[tuple[Stage, Images, bool]]:
    """In runs that grow. Also say whether every earlier step has the same stage."""
    done, longest = 0, 1 + tuning.VALUES_AT_ONCE // (1 + len(problem.final))
    taken = None
    for stage in problem.stages(context.iterations_left >= problem.horizon):
        operator, end = stage.operator, done + stage.span
        while done < end and not context.exhausted():
            count = int(min(end - done, max(done, 1), longest, context.iterations_left))
            explicit, long = operator.explicit(), done > tuning.LONG_RUN
            if explicit and long and taken and _keeps_growing(operator, taken, tolerance):
                most = _longest_precise_run(explicit, taken.changes[-1], problem.horizon, tolerance)
                taken = plain.steps_beyond(explicit, min(count, most))
            else:
                taken = plain.steps(operator, stage.span if stage.stacked else count, stage.stacked)
            done += len(taken.changes)
            yield stage, taken, end == problem.horizon
        if done < end:
            return


def _keeps_growing(operator: Operator, taken: Images, tolerance: Tolerance) -> bool:
    """Such values would round ever more coarsely. Probabilities never do."""
    steady = len(taken.changes) > 1 and taken.changes[-1] > 0.9 * taken.changes[0]
    return steady and operator.discount > tuning.NEARLY_UNDISCOUNTED and not tolerance.proportional


def _longest_precise_run(
    operator: Operator, gain: float, horizon: int, tolerance: Tolerance
) -> int:
    """Each step of a run rounds in proportion to all that the run gains; allow half of `tol`."""
    allowed = max(tolerance.absolute / horizon / gain, tolerance.relative) / 2
    return max(
        int(min(allowed / (operator.row_error + 32 * EPSILON), horizon)), tuning.SHORTEST_RUN
    )


def _walk(
    problem: Problem,
    step: Callable[[Operator], Ints],
    induction: CompensatedInduction | RationalInduction,
    context: Context,
) -> Iterator[Induced]:
    """One step at a time. It yields nothing if the time runs out."""
    policy, following = Policy(problem.pairs, horizon=problem.horizon), induction.certificate()
    stages = (stage for stage in problem.stages(False) for _ in range(stage.span))
    for steps_left, stage in enumerate(stages, 1):
        if context.exhausted():
            return
        following = induction.certificate() if steps_left == problem.horizon else following
        policy.add(steps_left, stage.in_model(step(stage.operator)))
    yield Induced(induction.certificate(), following, policy)
