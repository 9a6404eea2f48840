"""Questions with a temperature or with uncertainty, and no horizon.

Where no transition can vanish, every choice of nature's has the same graph. So the ordinary answer
tells which values are infinite, or probabilities of 0 and 1; and free loops merge as they do there.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from mdpkit.control.context import Context
from mdpkit.errors import ModelError, setting
from mdpkit.graph.end_components import end_components
from mdpkit.graph.quotient import merge, number_groups
from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import HOST
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, Rule
from mdpkit.objectives.game import nature_of, replied
from mdpkit.objectives.objective import Objective, Question, Result
from mdpkit.objectives.reach import PRIZE
from mdpkit.objectives.until import Until
from mdpkit.operators.nature import Nature
from mdpkit.operators.protocol import Affine
from mdpkit.proof import monotone
from mdpkit.proof.certificate import Certificate, finite_size
from mdpkit.proof.monotone import Step
from mdpkit.proof.reductions import as_probabilities, decide, lift, rearranged
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning
from mdpkit.solver.nonlinear import Judge, solve_step
from mdpkit.solver.ties import break_ties

_LEAST_SCALE = 1e-3  # of the rewards: values that cancel to 0 are not proved beyond tol times this


def operator_of(mdp: MDP, objective: Objective, context: Context) -> Affine | Nature:
    """Terminal rewards are not in its rows: they are the known values of their states."""
    if objective.uncertainty:
        return nature_of(mdp, objective, context.settings.threads)
    return context.operator(objective.equation_before_arrival(mdp)).need_affine()


def padded(by_state: Floats, operator: Affine | Nature) -> Floats:
    """With 0 for nature's own last state, if it has one."""
    return np.append(by_state, np.zeros(operator.equation.rows.n_states - len(by_state)))


def judge_of(mdp: MDP, objective: Objective, tol: float) -> Judge:
    """The least that is accepted. `strictly` is tried too."""
    paid = HOST.magnitude(mdp.row_rewards) if objective.has_rewards else 1.0
    if not paid and (ends := mdp.terminal_rewards) is not None:
        paid = finite_size(ends)
    return strictly(tol, _LEAST_SCALE * min(max(paid, objective.temperature) or 1.0, 1.0))


def strictly(tol: float, least: float = 1e-250) -> Judge:
    """In proportion to the largest value, down to the `least`."""

    def judge(values: Floats) -> Tolerance:
        largest = finite_size(values)
        return Tolerance(tol * min(max(largest / (1 + tol), least), 1.0), shrinks=False)

    return judge


def completed(rule: Rule, mdp: MDP, otherwise: Ints) -> Rule:
    """States for which `rule` has nothing take their row of `otherwise`, if that has one."""
    if rule.dtype != float:
        return np.where(rule[: mdp.n_states] < 0, otherwise, rule[: mdp.n_states])
    return rule + mdp.rows.marking(np.where(mdp.rows.states_with(rule > 0), -1, otherwise))


def refuse_vanishing(mdp: MDP, nature: Nature, among: Bools, reason: str) -> None:
    """Raise if nature can take a transition away from one of these rows."""
    for row in np.flatnonzero(among & nature.fragile)[:1]:
        _refuse(mdp, row, f"the uncertainty lets a probability fall to 0. {reason}")


def _refuse(mdp: MDP, row: int, words: str) -> NoReturn:
    state, action = mdp.states[mdp.rows.row_states[row]], mdp.actions[mdp.row_actions[row]]
    raise ModelError(f"State {state!r}, action {action!r}: {words}")


FORBIDDEN = (
    "The best case could then avoid a forbidden state, which cannot be proved. Keep the lower "
    "ends positive, or give that state a finite reward."
)
_UNDISCOUNTED = (
    "Without a discount, nature could then cut the model apart, which cannot be proved. Keep the "
    "lower ends positive, or give a discount below 1 or a horizon."
)


class _Decided(NamedTuple):
    """What needs no solving."""

    states: Bools
    values: Floats  # exact in those states, and elsewhere a place to start
    allowed: Bools  # the rows that are left
    ordinary: Result | None = None
    endless: Bools | None = None  # the rows whose Q value is not finite


def solve_stationary(question: Question, context: Context) -> Result:
    mdp, objective, given = question[:3]
    rows, n, sign, tol = mdp.rows, mdp.n_states, objective.sign, context.settings.tol
    operator, weights = operator_of(mdp, objective, context), given.weights() if given else None
    settled, known, allowed, ordinary, endless = _decided(question, operator, context)
    unit, judge = 1.0, judge_of(mdp, objective, tol)
    if not objective.has_rewards:
        unit, judge = PRIZE, lambda _: Tolerance.of_probabilities(tol, PRIZE)
    start = padded(unit * np.where(np.isfinite(known), known, 0.0), operator)
    step = Step(operator, allowed, objective.temperature, weights)
    context = context.through(lambda v: sign * np.where(settled, known, v[:n] / unit), 1 / unit)
    solve = partial(_solve, step, may_rest=not isinstance(objective, Until), context=context)
    found, rule, faced = solve(start, judge)
    if objective.has_rewards and meets(judge, found) and not meets(strictly(tol), found):
        closer = solve(np.where(step.acting, found.values, start), strictly(tol))
        if np.max(closer[0].loss) < np.max(found.loss) and meets(judge, closer[0]):
            found, rule, faced = closer
    found = found if objective.has_rewards else as_probabilities(found, sign * PRIZE)
    certificate = decide(rearranged(found, lambda vector: vector[:n]), settled, known)

    def policy() -> Policy:
        guide = ordinary
        if not objective.has_rewards and (settled & (known > 0) & ~_absorbing(question)).any():
            guide = _ordinary(question, context.later())  # of the sure ways, it takes a quick one
        otherwise = guide.policy().rows() if guide else rows.first_rows()
        return Policy(rows, completed(rule(), mdp, otherwise))

    def q() -> Certificate:
        finite = monotone.action_values(step, found)
        if ordinary is None or endless is None:
            return finite
        exact = endless | _absorbing(question)[rows.row_states]
        return decide(finite, exact, ordinary.action_values().values)

    tolerance = judge(certificate.values) if objective.has_rewards else objective.tolerance(tol)
    reply = partial(_worst_model, mdp, objective, faced, endless) if objective.uncertainty else None
    return Result(certificate, tolerance, (lambda: given) if given else policy, q, reply=reply)


def meets(judge: Judge, found: Certificate) -> bool:
    return judge(found.values).accepts(found, HOST)


def _absorbing(question: Question) -> Bools:
    states = question.objective.absorbing
    return np.zeros(question.mdp.n_states, bool) if states is None else states


def _decided(question: Question, operator: Affine | Nature, context: Context) -> _Decided:
    mdp, objective, given, start, _ = question
    rows, paid, absorbing = mdp.rows, objective.terminal_rewards(mdp), _absorbing(question)
    allowed = ~absorbing[rows.row_states] & (given.weights() > 0 if given else True)
    settled, known = objective.settled(mdp), np.zeros(mdp.n_states) if paid is None else paid
    if objective.discount < 1 and np.isfinite(known).all():
        guess = 0.0 if start.values is None else _clipped(start.values, mdp, objective)
        return _Decided(settled, np.where(settled, known, guess), allowed)

    if isinstance(operator, Nature) and objective.discount == 1:
        refuse_vanishing(mdp, operator, allowed, _UNDISCOUNTED)
        settled = settled | _resting(mdp, operator, allowed, given is not None)
    elif isinstance(operator, Nature) and objective.optimistic:
        refuse_vanishing(mdp, operator, allowed, FORBIDDEN)
    ordinary = _ordinary(question, context, None if objective.has_rewards else tuning.REACH_WARMING)
    values, exact = ordinary.certificate.values, np.equal(ordinary.certificate.error, 0)
    if not objective.has_rewards:
        endless, settled = np.zeros(rows.n_rows, bool), settled | exact
    else:
        q, infinite = ordinary.action_values(), np.isinf(values) & exact
        endless = np.isnan(q.values) | (np.isinf(q.values) & np.equal(q.error, 0))
        endless &= np.isfinite(values[~infinite]).all()  # else it has only overflowed
        values, settled = np.where(settled & ~infinite, known, values), settled | infinite
    return _Decided(
        settled, values, allowed & ~settled[rows.row_states] & ~endless, ordinary, endless
    )


def _ordinary(question: Question, context: Context, iterations: int | None = None) -> Result:
    """Roughly, and with the model's own probabilities."""
    plain, side = question.objective.plain, context.aside()
    settings = side.settings._replace(tol=max(side.settings.tol, 1e-3), max_iterations=iterations)
    return plain.solve(
        Question(question.mdp, plain, question.policy), side._replace(settings=settings)
    )


def _clipped(values: Floats, mdp: MDP, objective: Objective) -> Floats:
    """The rounding errors of a wild start would outlive it."""
    most = HOST.magnitude(mdp.row_rewards) + objective.temperature * mdp.n_actions
    most /= 1 - objective.discount or 1.0
    return (objective.sign * values).clip(-most, most)


def _solve(
    step: Step, values: Floats, judge: Judge, may_rest: bool, context: Context
) -> tuple[Certificate, Callable[[], Rule], Floats]:
    """With the policy, and the values to which nature's reply is the one that bounds them."""
    nature, quotient = step.operator, None
    if isinstance(nature, Nature) and nature.discount == 1 and step.given is None:
        graph = Graph(step.equation.rows)
        resting = end_components(graph, step.allowed & nature.free)
        if resting.number:
            stops = np.zeros(resting.number) if may_rest else None
            kept = step.allowed & ~resting.inner
            quotient = merge(step.equation, number_groups(resting), kept, stops)
            step = Step(nature.merged(quotient), np.ones(len(quotient.origins), bool))
            values, groups = quotient.project(values), quotient.groups
            context = context.through(lambda merged: merged[groups])
    found, lower, upper = solve_step(step, values, judge, context)
    faced = lower.values if isinstance(nature, Nature) and nature.helps else upper
    if quotient is None:
        rule = lower.rule
        return found, lambda: rule, faced
    found = lift(quotient, found, graph, resting.inner)
    quickest = partial(break_ties, quotient.original, graph, found, 0.0, 0.0, context.later())
    return found, quickest, faced[groups]


def _resting(mdp: MDP, nature: Nature, allowed: Bools, fixed: bool) -> Bools:
    """Refuse loops whose sign is nature's to choose. Return where a `fixed` policy stays free."""
    rows, (gains, loses) = nature.equation.rows, nature.signs
    graph = Graph(rows)
    if fixed:
        leaves = graph.can_finish(allowed, ~rows.states_with(allowed)).found
        allowed = allowed & ~leaves[rows.row_states]
    if gains.any() and loses.any():
        loops = end_components(graph, allowed)
        labels = loops.labels[rows.row_states]
        both = loops.inner & gains & np.isin(labels, labels[loops.inner & loses])
        for row in np.flatnonzero(both)[:1]:
            _refuse(
                mdp,
                row,
                "this can be repeated for ever in a loop that both gains and loses, and under "
                f"uncertainty its total cannot be proved. Give {setting('discount')} or a horizon.",
            )
    if not fixed:
        return np.zeros(mdp.n_states, bool)
    paying = graph.can_take(gains | loses, allowed).found
    return (rows.states_with(allowed) & ~paying)[: mdp.n_states]


def _worst_model(
    mdp: MDP, objective: Objective, values: Floats, endless: Bools | None, _: Context
) -> MDP:
    return replied(mdp, nature_of(mdp, objective).reply(values).chances, endless)
