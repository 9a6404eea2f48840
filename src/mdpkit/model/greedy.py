"""The policy that a table of Q values stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.alignment import aligned, axis_labels
from mdpkit.model.arrays import Bools, Floats, as_floats
from mdpkit.model.mdp import MDP
from mdpkit.model.observations import name_of
from mdpkit.model.observed_tables import cells_of, is_only_observed
from mdpkit.model.policy import Policy, Rule


def greedy(Q: Any, epsilon: float = 0.0, *, minimize: bool | None = None) -> "Greedy":
    """The policy that takes each state's first best action, for `evaluate` and `play`.

    `Q` is a states x actions table; an array with an axis for each part of the observation, then
    one for the action; or a dict, by state or by `(state, action)`, whose gaps count as 0. It is
    copied, so further learning leaves the policy as it is.
    With the chance `epsilon`, any action that the state has is taken instead.
    Best is least if the model has costs, unless `minimize` says otherwise.
    """
    if not isinstance(epsilon, Real) or not 0 <= float(epsilon) <= 1:
        raise ModelError(f"epsilon is {epsilon!r}; give a chance from 0 to 1.")
    if isinstance(Q, Mapping):
        own: Any = {name_of(key): _copied(entry) for key, entry in Q.items()}
    elif axis_labels(Q) is None:
        own = as_floats(Q, "Q")
    else:
        own = Q.copy() if hasattr(Q, "copy") else Q.clone()
    return Greedy(own, float(epsilon), minimize)


def _copied(entry: Any) -> Any:
    return dict(entry) if isinstance(entry, Mapping) else as_floats(entry, "Each entry of Q")


@dataclass(frozen=True, eq=False, repr=False)
class Greedy:
    """See `greedy`."""

    q: Any
    epsilon: float
    minimize: bool | None

    def policy(self, mdp: MDP, horizon: int | None) -> Policy:
        merits = self._merits(mdp)
        if mdp.periods is None or horizon is None:
            return Policy(mdp.rows, self._rule(mdp, merits, None))
        return Policy.by_step(
            mdp.rows, horizon, lambda step: self._rule(mdp, merits, mdp.period(step).closed)
        )

    def _rule(self, mdp: MDP, merits: Floats, closed: Bools | None) -> Rule:
        rows, offered = mdp.rows, mdp.rows.offered(closed)
        best = rows.best_rows(merits, offered)
        if not self.epsilon:
            return best
        return self.epsilon * rows.evenly(offered) + (1 - self.epsilon) * rows.marking(best)

    def _merits(self, mdp: MDP) -> Floats:
        """For each row; more is better."""
        table = _from_dict(self.q, mdp) if isinstance(self.q, dict) else _from_array(self.q, mdp)
        q = table[mdp.rows.row_states, mdp.row_actions]
        for row in np.flatnonzero(np.isnan(q))[:1]:
            state, action = mdp.states[mdp.rows.row_states[row]], mdp.actions[mdp.row_actions[row]]
            raise ModelError(f"Q is nan for action {action!r} in state {state!r}.")
        if self.minimize is None and mdp.minimize and _opposed(q, mdp):
            raise ModelError(
                "The model has costs, but Q has the opposite sign, as when an agent learns from "
                "rewards. Give greedy minimize=False if so, or minimize=True if Q holds costs."
            )
        return -q if (mdp.minimize if self.minimize is None else self.minimize) else q

    def __repr__(self) -> str:
        return f"<greedy policy, epsilon {self.epsilon:g}>"


def _opposed(q: Floats, mdp: MDP) -> bool:
    """Whether Q looks like negated costs: by its sign, or else by the Bellman equation."""
    ends = np.zeros(mdp.n_states) if mdp.terminal_rewards is None else mdp.terminal_rewards
    if min(mdp.row_rewards.min(initial=0), ends.min()) >= 0:
        return bool(q.sum(where=np.isfinite(q)) < -1e-6 * len(q))

    def misfit(costs: Floats) -> Floats:
        values = np.where(mdp.rows.terminal, ends, costs[mdp.rows.best_rows(-costs)])
        future = mdp.discount * mdp.rewarded_rows.expectation(values)
        return np.asarray(np.abs(mdp.row_rewards + future - costs))

    with np.errstate(invalid="ignore"):
        worse = misfit(q) - misfit(-q)
    return bool(worse.sum(where=np.isfinite(worse)) > 0)


def _from_array(given: Any, mdp: MDP) -> Floats:
    table = as_floats(aligned(given, "Q", mdp.state_index, mdp.action_index), "Q")
    if table.shape == (mdp.n_states, mdp.n_actions):
        shown = axis_labels(given) is None and getattr(mdp.about.controller, "observations", None)
        cells, acting = cells_of(mdp, table.shape[:1]) if shown else None, ~mdp.rows.terminal
        if cells is not None and not np.array_equal(table[cells][acting], table[acting], True):
            raise _two_readings("rows")
        return table
    if table.ndim > 1 and table.shape[-1] == mdp.n_actions:
        cells = cells_of(mdp, table.shape[:-1])
        if cells is not None:
            return table.reshape(-1, mdp.n_actions)[cells]
    raise ModelError(
        f"Q has shape {table.shape}, but the model has {mdp.n_states} states and {mdp.n_actions} "
        "actions. Give a row for each state or observation, or a dict by state."
    )


def _two_readings(parts: str) -> ModelError:
    return ModelError(
        f"The {parts} of Q could stand for the model's states or for the environment's "
        "observations, and the two differ. For states, give a frame labelled by their names; for "
        f"observations, {'a dict' if parts == 'rows' else 'an array'}."
    )


def _from_dict(given: dict[Any, Any], mdp: MDP) -> Floats:
    table = np.zeros((mdp.n_states, mdp.n_actions))
    entries = [*_by_state(given, mdp)]
    found = _states_by_name(mdp, [state for state, _ in entries])
    for (state, entry), states in zip(entries, found, strict=True):
        if not states and not is_only_observed(mdp, state):
            mdp.state_index.position(state)
        if isinstance(entry, dict):
            for action, value in entry.items():
                table[states, mdp.action_index.position(action)] = as_floats(value, "Q")
        elif entry.shape == (mdp.n_actions,):
            table[states] = entry
        else:
            raise ModelError(f"Q[{state!r}] is {entry}; give one number for each action.")
    if entries and not any(found):
        mdp.state_index.position(entries[0][0])
    return table


def _by_state(given: dict[Any, Any], mdp: MDP) -> Any:
    for key, entry in given.items():
        paired = not isinstance(entry, dict) and not entry.ndim and isinstance(key, tuple)
        yield (key[0], {key[1]: entry}) if paired and len(key) == 2 else (key, entry)


def _states_by_name(mdp: MDP, names: Sequence[Any]) -> list[list[int]]:
    """The keys name states, or else what is shown, which several states may share."""
    index = mdp.state_index
    named = [[] if (state := index.find(name)) is None else [state] for name in names]
    observations = getattr(mdp.about.controller, "observations", None)
    if observations is None:
        return named
    showing: dict[Any, list[int]] = {}
    for state, seen in enumerate(observations):
        showing.setdefault(name_of(seen), []).append(state)
    shown = [showing.get(name, []) for name in names]
    lead = sum(map(bool, shown)) - sum(map(bool, named))
    if not lead and any({*own} - {*seen} for own, seen in zip(named, shown, strict=True)):
        raise _two_readings("keys")
    return shown if lead >= 0 else named
