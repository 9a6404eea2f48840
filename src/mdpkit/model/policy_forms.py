"""Policies as users give them, turned into rows of the model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.agents import ModelAgent, is_agent
from mdpkit.model.alignment import aligned, axis_labels, label_positions
from mdpkit.model.arrays import Bools, Floats, Ints, as_floats
from mdpkit.model.defaults import rounding_allowance
from mdpkit.model.greedy import Greedy
from mdpkit.model.mdp import MDP
from mdpkit.model.observed_tables import by_state, require_one_order
from mdpkit.model.policy import Policy, Rule
from mdpkit.model.policy_function import PolicyFunction
from mdpkit.runtime.memory import require_memory

_FORMS = (
    "one action per state, a states x actions table of probabilities, a dict, a function, "
    'greedy(Q), an agent, or "uniform"'
)
_IF_Q = "If these are Q values, give greedy(Q)."
# How often a function or an agent is asked again, to see that it does not answer at random.
_ASKS_PER_STATE, _LEAST_ASKS, _MOST_ASKS = 10, 2_000, 10_000

_AMBIGUOUS = (
    "The numbers in this policy could be the actions' names or their positions. Give {} for names, "
    "or {} for positions."
)


def as_policy(mdp: MDP, given: Any, horizon: int | None = None) -> Policy:
    """A policy in any of its forms. One by step must have `horizon` steps, if that is given."""
    if shown := getattr(mdp.about.controller, "observations", None):
        require_one_order(given, None if mdp.about.renamed else shown[0], mdp.n_states)
    if isinstance(given, Greedy):
        return given.policy(mdp, horizon)
    if is_agent(given):
        agent = ModelAgent(mdp, given)
        return Policy(mdp.rows, _rows(mdp, _steady(mdp, agent.actions(), agent.action)))
    if callable(given):
        return _from_function(mdp, PolicyFunction(mdp, given, horizon is not None), horizon)
    given = by_state(mdp, _by_label(mdp, given, horizon))
    steps = _steps_of(mdp, given, horizon)
    if steps is None:
        return Policy(mdp.rows, _rule(mdp, given))
    table, expected = np.asarray(given), (steps if horizon is None else horizon, mdp.n_states)
    if table.ndim == 3 and steps != expected[0]:
        raise ModelError(f"The policy has probabilities for {steps} steps, not for {horizon}.")
    if table.shape[:2] != expected:
        raise ModelError(
            f"With a horizon, a 2-D integer policy is steps x states: {expected}, "
            f"not {table.shape}. For a table of probabilities, use floats."
        )
    read = _rule if table.ndim == 3 else _rows
    return Policy.by_step(mdp.rows, steps, lambda step: read(mdp, table[step]))


def _from_function(mdp: MDP, function: PolicyFunction, horizon: int | None) -> Policy:
    def rule(step: int | None = None, steps: int = 1) -> Rule:
        return _rows(mdp, _steady(mdp, function.actions(step), function.action, step, steps))

    if horizon is None or not function.takes_step:
        return Policy(mdp.rows, rule())
    return Policy.by_step(mdp.rows, horizon, partial(rule, steps=horizon))


def _steady(
    mdp: MDP,
    actions: Ints,
    ask: Callable[[int, int | None], int],
    step: int | None = None,
    steps: int = 1,
) -> Ints:
    """`actions`, if asking again gives the same: one draw of a random policy is another policy."""
    acting = np.flatnonzero(actions >= 0)
    asks = -(-min(max(_ASKS_PER_STATE * len(acting), _LEAST_ASKS), _MOST_ASKS) // steps)
    states = np.random.default_rng(step or 0).choice(acting, min(asks, len(acting)), replace=False)
    for state in islice(cycle(states.tolist()), asks):
        if (again := ask(state, step)) != actions[state]:
            raise ModelError(
                f"This policy is random, or has a memory: in state {mdp.states[state]!r} it takes "
                f"{mdp.actions[actions[state]]!r}, and then {mdp.actions[again]!r}. Give "
                'greedy(Q, epsilon), a table of probabilities or "uniform"; or play it.'
            )
    return actions


def uniform_by_step(mdp: MDP, horizon: int) -> Policy:
    """Among the actions that each step has."""
    rows = mdp.rows
    return Policy.by_step(rows, horizon, lambda t: rows.evenly(rows.offered(mdp.period(t).closed)))


def require_open_actions(mdp: MDP, policy: Policy, horizon: int, ignored: Bools | None) -> None:
    """Refuse an action that its state has only at other steps, unless it has none at that one."""
    for step in range(horizon if mdp.periods else 0):
        if (closed := mdp.period(step).closed) is not None:
            acting = mdp.rows.states_with(~closed) & (True if ignored is None else ~ignored)
            missing = closed & (policy.weights(step) > 0) & acting[mdp.rows.row_states]
            for row in np.flatnonzero(missing)[:1].tolist():
                state, action = mdp.rows.row_states[row], mdp.actions[mdp.row_actions[row]]
                raise ModelError(f"At step {step}: {missing_action(mdp.at(step), state, action)}")


def _steps_of(mdp: MDP, given: Any, horizon: int | None = None) -> int | None:
    """How many steps a table of steps x states has; None for any other form of policy.

    Such a table holds integers. Without a horizon, so may one of states x actions. One of
    probabilities has a third axis, for the actions.
    """
    try:
        table = np.asarray(given)
    except ValueError:  # ragged
        return None
    if table.ndim == 3 and table.shape[1:] == (mdp.n_states, mdp.n_actions):
        return len(table)
    if table.ndim != 2 or table.dtype.kind not in "iu":
        return None
    by_state = table.shape == (mdp.n_states, mdp.n_actions) or table.shape[1] != mdp.n_states
    return None if horizon is None and by_state else len(table)


def action_table(policy: Policy, mdp: MDP) -> Ints:
    """Steps x states: the position of each likeliest action, or -1."""
    steps, n = 1 if policy.horizon is None else policy.horizon, mdp.n_states
    dtype = np.min_scalar_type(-mdp.n_actions - 1) if steps * n > 1e6 else np.dtype(int)
    require_memory(steps * n * dtype.itemsize, "The whole policy", "Use policy_at(step).")
    table, actions = np.empty((steps, n), dtype), np.append(mdp.row_actions, -1)
    # A rule holds from the step at which it takes over, back to that of the next.
    ends = (
        [steps + 1 - left for left in policy.change_points if left <= steps]
        if policy.horizon
        else [steps]
    )
    table[max(ends, default=0) :] = -1
    for end, start in pairwise([*ends, 0]) if steps else ():
        table[start:end] = actions[policy.rows(end - 1)]
    return table


def _rule(mdp: MDP, policy: Any) -> Rule:
    if isinstance(policy, str):
        if policy != "uniform":
            raise ModelError(f"The policy {policy!r} is unknown; give {_FORMS}.")
        return 1 / np.diff(mdp.rows.state_ptr)[mdp.rows.row_states]
    if isinstance(policy, Mapping):
        return _mixed(mdp, *_from_names(mdp, policy))
    if _lists_names(mdp, policy):
        if len(policy) != mdp.n_states:
            raise ModelError(f"The policy has {len(policy)} actions for {mdp.n_states} states.")
        return _rule(mdp, dict(zip(mdp.states, policy, strict=True)))
    if isinstance(policy, tuple) and [*map(np.ndim, policy)] == [2, 1]:
        raise ModelError("This is a pair such as (policy, V). Give only the policy.")
    table = as_floats(_without_gaps(policy, mdp.n_actions), f"A policy ({_FORMS})")
    if table.shape == (mdp.n_states,):
        return _rows(mdp, table)
    if table.shape == (mdp.n_states, mdp.n_actions):
        states, actions = np.nonzero((table != 0) & ~mdp.rows.terminal[:, None])
        return _mixed(mdp, states, actions, table[states, actions])
    raise ModelError(
        f"The policy has shape {table.shape}, but the model has {mdp.n_states} states and "
        f"{mdp.n_actions} actions; give {_FORMS}."
    )


def _lists_names(mdp: MDP, policy: Any) -> bool:
    """Numbers are positions, but may be names in an array of objects: `mdp.actions[policy]`."""
    if isinstance(policy, np.ndarray) and policy.ndim == 1 and policy.dtype.kind in "OU":
        names = [name for name in policy.tolist() if name is not None]
        if None in (places := [*map(mdp.action_index.find, names)]):
            return _lists_names(mdp, names)
        if names != places and all(name in range(mdp.n_actions) for name in names):
            raise ModelError(
                _AMBIGUOUS.format("dict(zip(mdp.states, policy))", "policy.astype(int)")
            )
        return True
    return isinstance(policy, list | tuple) and any(isinstance(entry, str) for entry in policy)


def _rows(mdp: MDP, actions: Any) -> Ints:
    """The row of each state's action, given as an index; -1 in terminal states."""
    acting = np.flatnonzero(~mdp.rows.terminal)
    chosen = actions[acting]
    wrong = np.flatnonzero(~((chosen >= 0) & (chosen < mdp.n_actions) & (chosen % 1 == 0)))
    if len(wrong):
        state = mdp.states[acting[wrong[0]]]
        raise ModelError(
            f"The policy takes action {chosen[wrong[0]]:g} in state {state!r}, but an array holds "
            f"indices into the model's actions, from 0 to {mdp.n_actions - 1}. "
            "To give actions by name, use a dict."
        )
    rows = np.full(mdp.n_states, -1)
    rows[acting] = _find_rows(mdp, acting, chosen.astype(np.int64))
    return rows


def carried_over(policy: Policy, source: MDP, mdp: MDP) -> Policy:
    """A policy of `source` as one of `mdp`, matched by the names of states and actions."""
    if source.rows is mdp.rows or (
        (source.states, source.actions) == (mdp.states, mdp.actions)
        and np.array_equal(source.row_actions, mdp.row_actions)
        and np.array_equal(source.rows.state_ptr, mdp.rows.state_ptr)
    ):
        return policy

    def by_name(rule: Rule) -> Rule:
        weights, choices = policy.weights_of(rule), dict[Any, dict[Any, float]]()
        for row in np.flatnonzero(weights):
            state = source.states[source.rows.row_states[row]]
            action = source.actions[source.row_actions[row]]
            if mdp.state_index.find(state) is not None:
                choices.setdefault(state, {})[action] = weights[row]
        return _rule(mdp, idle | choices)

    # Where the source has ended, the model may only be able to stay, and earn nothing.
    idle: dict[Any, Any] = {}
    for state in (source.states[s] for s in np.flatnonzero(source.rows.terminal).tolist()):
        if (at := mdp.state_index.find(state)) is not None and (own := mdp.actions_in(state)):
            outcomes = (each for action in own for each in mdp.transitions(state, action))
            if all(to == mdp.states[at] and not paid for to, _, paid, _ in outcomes):
                idle[state] = {own[0]: 1.0}
    return policy.translated(mdp.rows, by_name)


def _by_label(mdp: MDP, given: Any, horizon: int | None) -> Any:
    """A labelled series holds actions by state, and a labelled table probabilities."""
    if (labels := axis_labels(given)) is None:
        return given
    states, what = mdp.state_index, "The policy"
    if len(labels) == 1:
        choices = aligned(given, what, states, missing=-1)
        chosen, positions = np.asarray(given), label_positions(labels[0], states, what)
        if chosen.dtype.kind in "iuf" and _are_positions(mdp, labels[0], np.unique(chosen)):
            return choices
        return dict(zip((states.names[i] for i in positions), chosen.tolist(), strict=True))
    if _steps_of(mdp, given, horizon) is not None and isinstance(labels[0], range):
        table = np.full((len(labels[0]), mdp.n_states), -1)
        table[:, label_positions(labels[1], states, what)] = np.asarray(given)
        return table
    return np.asarray(aligned(given, what, states, mdp.action_index, missing=0.0), float)


def _are_positions(mdp: MDP, labels: Sequence[Any], numbers: Floats) -> bool:
    """Whether a series holds the actions' positions, as an array does, and not their names."""
    numbers = numbers[~np.isnan(numbers)]
    named = [mdp.action_index.find(number) for number in numbers.tolist()]
    if None in named or named == numbers.tolist():
        return True
    if set(labels) != set(range(len(labels))):
        return False
    if any(mdp.state_index.find(label) is None for label in labels):
        return True
    if np.isin(numbers, np.arange(-1, mdp.n_actions)).all():
        raise ModelError(_AMBIGUOUS.format("policy.to_dict()", "policy.to_numpy()"))
    return False


def _without_gaps(policy: Any, n_actions: int) -> Any:
    """Lists may give a terminal state an empty row."""
    if isinstance(policy, list | tuple):
        return [[0] * n_actions if isinstance(row, list) and not row else row for row in policy]
    return policy


def _from_names(mdp: MDP, policy: Mapping[Any, Any]) -> tuple[Ints, Ints, Floats]:
    states, actions, chances = [], [], []
    terminal = mdp.rows.terminal
    for name, choice in policy.items():
        state = mdp.state_index.position(name)
        if terminal[state] or choice is None:
            continue
        for action, chance in choice.items() if isinstance(choice, Mapping) else [(choice, 1)]:
            position = mdp.action_index.find(action)
            if position is None:
                raise missing_action(mdp, state, action)
            states.append(state)
            actions.append(position)
            chances.append(chance)
    numbers = as_floats(chances, "A policy's probabilities")
    used = numbers != 0
    return np.array(states, int)[used], np.array(actions, int)[used], numbers[used]


def _mixed(mdp: MDP, states: Ints, actions: Ints, chances: Floats) -> Rule:
    if not (chances > 0).all():
        wrong = int(np.argmin(chances > 0))
        raise ModelError(
            f"The policy gives action {mdp.actions[actions[wrong]]!r} in state "
            f"{mdp.states[states[wrong]]!r} the probability {chances[wrong]}; give 0 to 1. {_IF_Q}"
        )
    rows = _find_rows(mdp, states, actions)
    totals = np.bincount(states, chances, mdp.n_states)
    allowed = rounding_allowance(np.bincount(states, minlength=mdp.n_states))
    for state in np.flatnonzero(~(np.abs(totals - 1) <= allowed) & ~mdp.rows.terminal)[:1]:
        name = mdp.states[state]
        if totals[state] == 0:
            raise ModelError(
                f"The policy has no action for state {name!r}; choose from {mdp.actions_in(name)}."
            )
        raise ModelError(
            f"The policy's probabilities in state {name!r} sum to {totals[state]:.10g}, not 1. "
            f"{_IF_Q}"
        )
    weights = np.bincount(rows, chances / totals[states], mdp.n_pairs).astype(float, copy=False)
    sure = len(rows) == np.count_nonzero(totals)
    return mdp.rows.first_rows(weights > 0) if sure else weights


def _find_rows(mdp: MDP, states: Ints, actions: Ints) -> Ints:
    if mdp.n_pairs == mdp.n_states * mdp.n_actions:
        return states * mdp.n_actions + actions
    pairs = mdp.rows.row_states.astype(np.int64) * mdp.n_actions + mdp.row_actions
    wanted = states * mdp.n_actions + actions
    rows = np.minimum(np.searchsorted(pairs, wanted), len(pairs) - 1)
    for wrong in np.flatnonzero(pairs[rows] != wanted)[:1]:
        raise missing_action(mdp, int(states[wrong]), mdp.actions[actions[wrong]])
    return rows


def missing_action(mdp: MDP, state: int, action: Any) -> ModelError:
    name = mdp.states[state]
    return ModelError(
        f"The policy takes action {action!r} in state {name!r}, which has no such action; "
        f"choose from {mdp.actions_in(name)}."
    )
