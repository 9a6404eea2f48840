"""Choosing among actions that the proof cannot tell apart.

The certificate says on which rows any policy that finishes keeps the promise, and checks the
choice. That heads for rewards too small to show in the values, and otherwise takes close to the
fewest steps.
"""

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.quotient import merge, number_groups
from mdpkit.graph.reachability import Graph
from mdpkit.methods.auto import Proposer
from mdpkit.methods.iteration import Proposal, StoppingRule
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.proof.backup import Backup
from mdpkit.proof.certificate import Bound, Certificate, Choices
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import kernel
from mdpkit.solver.sharpening import typical_gap

_HASTE = 0.999  # the discount that makes a hidden reward better sooner than later
_MAGNIFIED = 2.0**400  # scales hidden rewards up, so that they carry far before they underflow


def break_ties(
    equation: Equation,
    graph: Graph,
    certificate: Certificate,
    spare: Bound,
    resolution: float,
    context: Context,
) -> Ints:
    """Values that differ by less than `resolution` may say nothing about where to go."""
    rows, values = equation.rows, certificate.values
    if equation.discount < 1 and rows.n_rows:
        policy = certificate.choices().policy
        if not _seems_idle(values, policy, equation.rewards, equation.discount, resolution):
            return policy  # the discount already prefers haste
        if typical_gap(equation) < resolution:
            return policy  # such small differences are what the model is about
    context = context.later()
    choices = headed = certificate.choices(spare)
    near_optimal = choices.near_optimal
    if np.count_nonzero(near_optimal) == np.count_nonzero(rows.states_with(near_optimal)):
        return choices.policy
    if resolution:
        headed = _head_for_hidden_rewards(equation, graph, values, resolution, choices, context)
    for tried in headed, choices:
        chosen = tried.policy if equation.discount < 1 else _fewest_steps(graph, tried, context)
        if chosen is not None and choices.allow(chosen, graph, equation.discount):
            return chosen
    return choices.policy


@kernel
def _seems_idle(
    values: Floats, policy: Ints, rewards: Floats, discount: float, resolution: float
) -> bool:
    """Whether some state's value cannot be told from 0, or from earning its reward for ever."""
    for state, row in enumerate(policy):
        value = values[state]
        if row >= 0 and min(abs(value), abs(value - rewards[row] / (1 - discount))) <= resolution:
            return True
    return False


def _head_for_hidden_rewards(
    equation: Equation,
    graph: Graph,
    values: Floats,
    resolution: float,
    choices: Choices,
    context: Context,
) -> Choices:
    """Far from any prize, a state seems worth just the reward of idling there for ever."""
    rows, discount = equation.rows, equation.discount
    policy, near_optimal, resting = choices
    idle_reward = _idle_reward(equation, values, resolution, choices)
    idle = idle_reward / (1 - discount) if discount < 1 else 0.0
    hidden = (np.abs(values - idle) <= resolution) & rows.states_with(near_optimal)
    usable = near_optimal & hidden[rows.row_states]
    if np.count_nonzero(usable) == np.count_nonzero(hidden):
        return choices
    beyond = rows.expectation(np.where(hidden | np.isinf(values), 0.0, values - idle))
    prizes = equation.rewards - idle_reward + discount * (beyond - rows.ending * idle)
    prizes = np.where(usable, np.maximum(prizes, 0.0), 0.0)
    hopeful, heading = graph.can_take(prizes > 0, usable)
    if hopeful.any():
        nearby = Equation(rows, prizes / prizes.max() * _MAGNIFIED, min(discount, _HASTE))
        merged = merge(nearby, number_groups(~hopeful), usable & hopeful[rows.row_states])
        worth, best = _roughly(merged.equation, StoppingRule(1e-300, 0.001), context)
        sensed = hopeful & (worth[merged.groups] > 1e-290)
        heading = graph.can_reach(sensed, usable, finishing=prizes > 0).policy
        heading[sensed] = merged.origins[best[merged.groups[sensed]]]
    # With nothing to hope for, ending the episode is still better than dawdling.
    hopeless = hidden & ~hopeful
    ends, leaving = graph.can_finish(near_optimal & hopeless[rows.row_states])
    policy = np.where(hopeful, heading, np.where(hopeless & ends, leaving, policy))
    near_optimal = near_optimal & ~hopeful[rows.row_states]
    near_optimal[policy[hopeful]] = True
    return Choices(policy, near_optimal, resting & ~hopeful & ~(hopeless & ends))


def _idle_reward(equation: Equation, values: Floats, resolution: float, choices: Choices) -> float:
    """The commonest reward in tied states that are worth as much as earning it for ever."""
    if equation.discount == 1:
        return 0.0
    rows = equation.rows
    tied = np.bincount(rows.row_states[choices.near_optimal], minlength=rows.n_states) > 1
    earned = equation.rewards[choices.policy[tied]]
    idling = earned[np.abs(values[tied] - earned / (1 - equation.discount)) <= resolution]
    rewards, counts = np.unique(idling, return_counts=True)
    return float(rewards[counts.argmax()]) if len(idling) else 0.0


def _fewest_steps(graph: Graph, choices: Choices, context: Context) -> Ints | None:
    """None if some state cannot finish on the near_optimal rows."""
    rows = graph.rows
    moving: Bools = choices.near_optimal & ~choices.resting[rows.row_states]
    kept = np.flatnonzero(moving)
    steps = Graph(rows.take(kept))
    if not steps.can_finish().found.all():
        return None
    policy = steps.rows.first_rows()
    if len(kept) > np.count_nonzero(policy >= 0):
        counting = Equation(steps.rows, np.full(len(kept), -1.0))
        policy = steps.make_proper(_roughly(counting, StoppingRule(0.01), context, steps)[1])
    chosen = choices.policy.astype(np.int64)
    chosen[policy >= 0] = kept[policy[policy >= 0]]
    return chosen


def _roughly(
    equation: Equation, rule: StoppingRule, context: Context, graph: Graph | None = None
) -> tuple[Floats, Ints]:
    """Unproved values and their greedy policy, for a limited effort."""
    operator = context.operator(equation, graph)
    context = context.aside(tuning.TIES_EFFORT, max(1e8, 1000 * operator.work))
    backup = Backup.of(operator, Proposer()(operator, Proposal(), rule, context).values)
    return backup.improved, backup.policy
