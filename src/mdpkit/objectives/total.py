"""Total reward at discount 1.

End components that pay nothing are merged into single states that may stop. The graph, and the
sign of each other loop's mean, then decide which values are infinite or undefined. What remains
has one solution.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from mdpkit.errors import UndefinedValueError
from mdpkit.graph.end_components import almost_surely_reaching, end_components
from mdpkit.graph.quotient import keep_rows, merge, number_groups, stop_self_loops
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools
from mdpkit.objectives.stationary import Stationary, Task
from mdpkit.operators.protocol import Structure
from mdpkit.proof.certificate import Certificate, unproved
from mdpkit.proof.reductions import decide, lift
from mdpkit.solver.escalation import solve_equation, solve_quotient
from mdpkit.solver.loops import classify_loops
from mdpkit.solver.merging_fair_loops import solve_with_fair_loops

Refuse = Callable[[Bools, str], NoReturn]

_OSCILLATING = (
    "it can go round a loop whose rewards are not 0 but cancel out, so the running sum swings for "
    "ever. Give a discount below 1, a horizon, or ask for the average reward."
)
_BOTH_INFINITIES = (
    "it can reach a loop that gains for ever only by risking one that loses for ever. Give a "
    "discount below 1, a horizon, or ask for the average reward."
)
_UNBOUNDED = (
    "it can go round a profitable loop as often as it likes before it heads for the target, so no "
    "policy is best. Remove the loop, or ask for the total or the average reward."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Total(Stationary):
    needs = Structure.EXPLICIT
    small_rewards_matter = True

    def optimise(self, task: Task) -> Certificate:
        return solve_total(task)


def solve_total(task: Task, must_finish: Bools | None = None) -> Certificate:
    """Solve with every row allowed, and staying in a free loop worth 0.

    Or, given `must_finish`, with only those rows and only proper policies; some policy over them
    must be proper from every state.
    """
    equation, graph, may_loop = task.equation, task.graph, must_finish is None
    free = equation.rewards == 0
    kept = np.ones(len(free), bool) if must_finish is None else must_finish
    resting = end_components(graph, free & kept)
    merged, members = None, resting.labels >= 0
    if may_loop and 0 < resting.number == np.count_nonzero(members):
        merged = stop_self_loops(equation, members, resting.inner)
    elif resting.number or not kept.all():
        stops = np.zeros(resting.number) if may_loop else None
        merged = merge(equation, number_groups(resting), kept & ~resting.inner, stops)

    def refuse(states: Bools, reason: str) -> NoReturn:
        first = int(np.argmax(states if merged is None else states[merged.groups]))
        raise UndefinedValueError(f"State {task.mdp.states[first]!r} has no total reward: {reason}")

    if merged is None:
        return _without_free_loops(task, may_loop, refuse)
    groups = merged.groups
    inner = task._replace(
        equation=merged.equation,
        graph=Graph(merged.equation.rows),
        start=task.start.projected(merged),
        context=task.context.through(lambda values: values[groups]),
    )
    return lift(merged, _without_free_loops(inner, may_loop, refuse), graph, resting.inner)


def _without_free_loops(task: Task, may_loop: bool, refuse: Refuse) -> Certificate:
    _, _, equation, graph, tolerance, start, context = task
    rows, loops = equation.rows, classify_loops(equation, graph, context)
    if loops and loops.undecided:
        return unproved(equation)
    gaining = loops.gaining if loops else np.zeros(rows.n_states, bool)
    if not may_loop and gaining.any():
        refuse(graph.can_reach(gaining).found, _UNBOUNDED)
    safe = np.ones(rows.n_rows, bool)
    if may_loop:
        safe = almost_surely_reaching(graph, rows.terminal | gaining, safe, rows.ending > 0)
    if loops is None and safe.all():
        return solve_equation(equation, tolerance, start, context, graph)

    minus_infinite = ~(rows.states_with(safe) | rows.terminal | gaining)
    plus_infinite, towards_gain = graph.can_reach(gaining, safe)
    finite = keep_rows(equation, safe & ~plus_infinite[rows.row_states])
    on_fair_loop = np.zeros(rows.n_states, bool)
    if loops and (fair := loops.fair & ~finite.equation.rows.terminal).any():
        found, on_fair_loop = solve_with_fair_loops(
            finite.equation, fair, loops.potential, tolerance, context
        )
        found = lift(finite, found, graph)
    else:
        found = solve_quotient(finite, graph, None, tolerance, start, context)
    if loops and may_loop:
        # Going round a fair loop may beat finishing, but only where finishing is worth less than 0.
        oscillating = (on_fair_loop & (found.highest < 0)) | (loops.fair & minus_infinite)
        if oscillating.any():
            refuse(oscillating, _OSCILLATING)
        if (risky := graph.can_reach(gaining).found & ~plus_infinite).any():
            refuse(risky, _BOTH_INFINITIES)
    if loops:
        gain = loops.policy
        found = decide(
            found, plus_infinite, math.inf, lambda: np.where(gaining, gain, towards_gain)
        )
    return decide(found, minus_infinite, -math.inf, rows.first_rows)
