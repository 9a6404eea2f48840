"""A finite horizon with a temperature or with uncertainty."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from mdpkit.control.context import Context
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.mdp import MDP
from mdpkit.model.periods import with_periods
from mdpkit.model.policy import Policy
from mdpkit.objectives.game import replied
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.nonlinear import (
    FORBIDDEN,
    completed,
    judge_of,
    operator_of,
    padded,
    refuse_vanishing,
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


def solve_within(
    question: Question, context: Context, watch: Callable[[MDP, Move, Bools], None] | None = None
) -> Result:
    """`watch` sees every step, from the last back, with the rows that it cannot take."""
    mdp, objective, given, _, wanted = question
    assert isinstance(objective, FiniteHorizon)
    rows, n, sign, horizon = mdp.rows, mdp.n_states, objective.sign, objective.horizon or 0
    settled = rows.terminal | (False if objective.absorbing is None else objective.absorbing)
    paid, final = objective.terminal_rewards(mdp), objective.terminal_values
    known = np.zeros(n) if paid is None else paid
    values = np.where(settled, known, 0.0 if final is None else sign * final)
    operator = functools.lru_cache(1)(lambda period: operator_of(period, objective, context))
    judge, policy = judge_of(mdp, objective, context.settings.tol), Policy(rows, horizon=horizon)
    doomed, moving = np.isneginf(values), ~settled[rows.row_states]
    induction = monotone.Induction(padded(np.where(doomed, 0.0, values), operator(mdp)))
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

    kept = {horizon: (induction.certificate(), doomed)}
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
        induction.values = _fitted(induction.values, n, operator(period))
        move = induction.step(Step(operator(period), allowed, objective.temperature, weights))
        if not objective.has_rewards and shut.any():  # with no action, the target is missed
            induction.values[:n][~(settled | rows.states_with(allowed))] = 0.0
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
        if step and alike and (induction.values == move.values).all() and (later == doomed).all():
            kept[0] = kept[1] = induction.certificate(step), doomed
            break

    def at_step(step: int) -> Result | None:
        return result(step, kept[step], kept[step + 1]) if {step, step + 1} <= {*kept} else None

    reply = functools.partial(_worst_model, question._replace(start=COLD, steps=range(0)))
    found = result(0, kept[0], kept[min(horizon, 1)])
    return found._replace(at_step=at_step, reply=reply if objective.uncertainty else None)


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

    solve_within(question, context, watch)
    if not periods:
        return dataclasses.replace(mdp, doubt=None)
    own = {name: getattr(mdp, name) for name in ("discount", "minimize", "start", "labels")}
    about = dataclasses.replace(mdp.about, sampler=None)
    return dataclasses.replace(with_periods(periods[::-1]), **own, about=about)
