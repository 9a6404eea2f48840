"""A finite horizon with a temperature or with uncertainty."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from mdpkit.control.context import Context
from mdpkit.hardware.vectors import HOST
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.objectives.game import replied
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.nonlinear import (
    FORBIDDEN,
    completed,
    judge_of,
    meets,
    operator_of,
    padded,
    refuse_vanishing,
    strictly,
)
from mdpkit.objectives.objective import Question, Result
from mdpkit.operators.nature import Nature
from mdpkit.operators.protocol import Affine
from mdpkit.proof import monotone
from mdpkit.proof.certificate import Certificate, unproved
from mdpkit.proof.monotone import Move, Step
from mdpkit.proof.reductions import as_probabilities, decide, rearranged
from mdpkit.runtime.memory import require_memory
from mdpkit.solver.escalation import COLD
from mdpkit.solver.induction import NAME

_MOST_REPEATS = 100  # of steps that the second walk must take, for each that the first took


def solve_within(question: Question, context: Context) -> Result:
    """One bound for all states is quick, but may be too coarse for the smallest values."""

    def merit(found: Result) -> int:
        """1 if all the steps that were asked for are proved, and 2 if strictly so."""
        steps = found, *filter(None, map(found.at_step, question.steps))
        if not all(each.tolerance.accepts(each.certificate, HOST) for each in steps):
            return 0
        strict = strictly(context.settings.tol)
        return 1 + (not rewarded or all(meets(strict, each.certificate) for each in steps))

    rewarded = question.objective.has_rewards
    first, walked = _walk(question, context, monotone.Induction)
    too_long = (question.objective.horizon or 0) > _MOST_REPEATS * walked
    if too_long or merit(first) == 2 or context.exhausted():
        return first
    return max(first, _walk(question, context, monotone.Enclosure)[0], key=merit)


def _walk(
    question: Question,
    context: Context,
    theorem: type[monotone.Induction | monotone.Enclosure],
    watch: Callable[[MDP, Move, Bools], None] | None = None,
) -> tuple[Result, int]:
    """With the steps taken. `watch` sees each, from the last back, with the rows that are shut."""
    mdp, objective, given, _, wanted = question
    assert isinstance(objective, FiniteHorizon)
    rows, n, sign, horizon = mdp.rows, mdp.n_states, objective.sign, objective.horizon or 0
    settled, paid = objective.settled(mdp), objective.terminal_rewards(mdp)
    final = objective.terminal_values
    known = np.zeros(n) if paid is None else paid
    values = np.where(settled, known, 0.0 if final is None else sign * final)
    operator = functools.lru_cache(1)(lambda period: operator_of(period, objective, context))
    judge, policy = judge_of(mdp, objective, context.settings.tol), Policy(rows, horizon=horizon)
    doomed, moving = np.isneginf(values), ~settled[rows.row_states]
    induction = theorem(padded(np.where(doomed, 0.0, values), operator(mdp)))
    context = context.through(lambda values: sign * values[:n] + 0.0)

    def blocked(period: MDP, doomed: Bools) -> Bools:
        """The rows that are closed, or may lead to a state that cannot avoid a forbidden one."""
        shut = np.zeros(rows.n_rows, bool) if period.closed is None else period.closed
        if not (doomed.any() and objective.discount):
            return shut
        found = operator(period)
        if isinstance(found, Nature) and objective.optimistic:
            refuse_vanishing(period, found, moving, FORBIDDEN)
        return shut | (found.equation.rows.expectation(padded(doomed.astype(float), found)) > 0)

    def result(
        step: int, now: tuple[Certificate, Bools], then: tuple[Certificate, Bools]
    ) -> Result:
        def q() -> Certificate:
            period = mdp.period(step)
            found = operator(period)
            later = rearranged(then[0], lambda vector: _fitted(vector, n, found))
            q = monotone.action_values(Step(found, moving), later)
            q = decide(q, blocked(period, then[1]), -np.inf)
            return decide(q, ~moving, known[rows.row_states])

        found = rearranged(now[0], lambda vector: vector[:n])
        found = found if objective.has_rewards else as_probabilities(found, sign)
        found = decide(decide(found, now[1], -np.inf), settled, known)
        return Result(found, judge(found.values), lambda: given or policy, q)

    kept, step = {horizon: (induction.certificate(), doomed)}, 0
    for step in reversed(range(horizon)):
        if context.exhausted():
            kept[0] = kept[1] = unproved(None, induction.values), doomed
            break
        period, later = mdp.period(step), doomed
        shut, weights = blocked(period, later), given.weights(step) if given else None
        allowed = moving & ~shut
        if weights is not None and objective.has_rewards:
            allowed &= ~rows.states_with(shut & (weights > 0))[rows.row_states]
        if objective.has_rewards:
            doomed = np.isneginf(values) | ~(settled | rows.states_with(allowed))
        induction.revise(functools.partial(_fitted, n=n, operator=operator(period)))
        move = induction.step(Step(operator(period), allowed, objective.temperature, weights))
        if not objective.has_rewards and shut.any():  # with no action, the target is missed
            able = padded((settled | rows.states_with(allowed)).astype(float), operator(period))
            induction.revise(able.__mul__)
        context.monitor.record(NAME, float(abs(move.change).max()), 0.0, lambda: induction.values)
        if not given:
            if move.rule.dtype == float and step == horizon - 1:
                changing = min(horizon, 40 / (1 - objective.discount or 1e-300))
                require_memory(8 * changing * rows.n_rows, "A soft policy for each step")
            open_rows = moving if period.closed is None else moving & ~period.closed
            otherwise = completed(rows.first_rows(open_rows), mdp, rows.first_rows(moving))
            policy.add(horizon - step, completed(move.rule, mdp, otherwise))
        if watch:
            watch(period, move, shut)
        if step < 2 or step in wanted or step - 1 in wanted:
            kept[step] = induction.certificate(), doomed
        alike = not (watch or mdp.periods) and (
            not given or given.change_points[-1] <= horizon - step
        )
        still = step and alike and (induction.values == move.values).all()
        if still and (later == doomed).all() and isinstance(induction, monotone.Induction):
            kept[0] = kept[1] = induction.certificate(step), doomed
            break

    def at_step(step: int) -> Result | None:
        return result(step, kept[step], kept[step + 1]) if {step, step + 1} <= {*kept} else None

    reply = functools.partial(_worst_model, question._replace(start=COLD, steps=range(0)))
    found = result(0, kept[0], kept[min(horizon, 1)])
    found = found._replace(at_step=at_step, reply=reply if objective.uncertainty else None)
    return found, horizon - step


def _fitted(values: Floats, n: int, operator: Affine | Nature) -> Floats:
    return padded(values[:n], operator)


def _worst_model(question: Question, context: Context) -> MDP:
    """A model for each step. Those in which nature does as in the next are shared."""
    mdp, periods, last = question.mdp, list[MDP](), list[tuple[MDP, Floats]]()

    def watch(period: MDP, move: Move, shut: Bools) -> None:
        assert move.reply is not None
        chances = move.reply.chances
        if last and last[0][0] is period and np.array_equal(last[0][1], chances):
            periods.append(periods[-1])
            return
        require_memory(100 * len(chances), "Nature's reply at each step")
        periods.append(replied(period, chances, shut))
        last[:] = [(period, chances)]

    _walk(question, context, monotone.Induction, watch)
    if not periods:
        return dataclasses.replace(mdp, doubt=None)
    return mdp.over(periods[::-1], sampled=False)
