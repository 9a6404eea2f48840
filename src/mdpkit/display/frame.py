"""An answer as a Polars frame, in a form that `read_policy` reads back."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from mdpkit.display.answer import Answer, is_mixed, runner_ups, shortfall
from mdpkit.errors import MDPError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.coordinates import coordinates, headers
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import Combinations
from mdpkit.runtime.memory import require_memory

Columns = dict[str, pl.Series]
_BYTES_PER_ROW = 100


def solution_frame(answer: Answer, best: Answer | None = None) -> pl.DataFrame:
    """The columns `state`, `value`, `action`, `runner_up` and `regret`, with a row for each state.

    A policy that changes with the step has those rows for each `step`, with runner-ups only at
    step 0. A mixed policy has a row for each action taken, with its `probability`.
    A target, where any action will do, is given its first. Beside `best`, there are a `loss`
    and a `best_action`. With limits, there are no runner-ups.
    Variables have a column each: in place of `state` and `action`, or for named tuples at the end.
    Where the model only stands in for its source, a last column, `values_of`, says so.
    """
    mdp, n = answer.mdp, answer.mdp.n_states
    listed = range(1 if answer.stationary else answer.objective.horizon or 1)
    names, mixed = _Names(mdp), any(is_mixed(answer, step) for step in listed)
    others, regrets = (not mixed and runner_ups(answer)) or (np.full(n, -1), np.full(n, np.nan))
    known = pl.DataFrame(
        {
            "value": answer.values,
            **names.actions("runner_up", others),
            "regret": pl.Series(regrets, nan_to_null=True),
        }
    )
    if best is not None:
        advised = names.actions("best_action", best.policy_at(0))
        known = known.with_columns(loss=shortfall(answer, best), **advised)
    if answer.limits:
        known = known.select(pl.exclude("^runner_up.*$", "regret"))
    if not answer.stationary and (horizon := answer.objective.horizon):
        cure = "Read one step at a time with policy_at, or use a shorter horizon."
        require_memory(horizon * n * names.row_bytes, "A row per step and state", cure)
        steps, states = np.divmod(np.arange(horizon * n), n)
        actions = np.concatenate([_actions_at(answer, step) for step in range(horizon)])
        known = known[states].with_columns(step=steps)
        known = known.with_columns(pl.when(step=0).then(pl.exclude("step")))
        with suppress(MDPError):  # as after a solve on ranks that each held only their own rows
            if answer.error_bound < np.inf:
                values = [answer.values_at(step) for step in range(horizon)]
                known = known.with_columns(value=np.concatenate(values))
    else:
        states, actions = np.arange(n), _actions_at(answer, 0)
    if mixed:
        taken = sum(int(np.count_nonzero(answer.weights_at(step))) for step in listed)
        require_memory(taken * names.row_bytes, "A row per action taken", "Use weights_at(step).")
        parts = [_chances(answer, step) for step in listed]
        places, actions, chances = map(np.concatenate, zip(*parts, strict=True))
        known = known[places].with_columns(probability=pl.Series(chances, nan_to_null=True))
        states = places % n
    state, state_parts = names.columns("state", states)
    action, action_parts = names.columns("action", actions)
    first = {**state, "value": known["value"], **action}
    frame = pl.DataFrame(first | known.to_dict() | state_parts | action_parts)
    stand_in = mdp.about.stand_in
    return frame.with_columns(values_of=pl.lit(stand_in)) if stand_in else frame


def episode_frame(
    mdp: MDP, episodes: Ints, steps: Ints, states: Ints, actions: Ints, paid: dict[str, Floats]
) -> pl.DataFrame:
    """Simulated steps, in the model's names."""
    names, columns = _Names(mdp), dict[str, Any](episode=episodes, step=steps)
    for part in *names.columns("state", states), *names.columns("action", actions):
        columns |= part
    return pl.DataFrame(columns | {"paid_" * (k in columns) + k: v for k, v in paid.items()})


class _Names:
    """Turns positions, among which -1 is none, into columns."""

    def __init__(self, mdp: MDP) -> None:
        self._names = {"state": mdp.states, "action": mdp.actions}
        self._headers = headers(mdp.states, mdp.actions)
        self.row_bytes = _BYTES_PER_ROW + 8 * sum(map(len, self._headers.values()))

    def columns(self, role: str, positions: Ints) -> tuple[Columns, Columns]:
        """Those that stand for the name; and the fields of named tuples, which come beside it."""
        names, at = self._names[role], pl.Series(positions).replace(-1, None)
        parts = {
            header: pl.Series(variable.levels).gather(pl.Series(variable.codes).gather(at))
            for header, variable in zip(self._headers[role], coordinates(names), strict=True)
        }
        if isinstance(names, Combinations):
            return parts, {}
        return {role: _names(names).gather(at)}, parts

    def actions(self, header: str, positions: Ints) -> Columns:
        parts, _ = self.columns("action", positions)
        return {header + f"_{k}" * (len(parts) > 1): part for k, part in parts.items()}


def _chances(answer: Answer, step: int) -> tuple[Ints, Ints, Floats]:
    """For each action taken and each terminal state: its step and state, action and chance."""
    mdp, weights = answer.mdp, answer.weights_at(step)
    taken, ends = np.flatnonzero(weights), np.flatnonzero(mdp.rows.terminal)
    states = np.append(mdp.rows.row_states[taken], ends)
    order = np.argsort(states, kind="stable")
    actions = np.append(mdp.row_actions[taken], np.full(len(ends), -1))
    chances = np.append(weights[taken], np.full(len(ends), np.nan))
    return step * mdp.n_states + states[order], actions[order], chances[order]


def _actions_at(answer: Answer, step: int) -> Any:
    mdp, actions = answer.mdp, answer.policy_at(step).astype(np.int64)
    if mdp.rows.terminal[actions < 0].all():
        return actions
    taken = np.flatnonzero(answer.weights_at(step))
    idle = taken[actions[mdp.rows.row_states[taken]] < 0]
    actions[mdp.rows.row_states[idle]] = mdp.row_actions[idle]
    return actions


def _names(names: Sequence[Any]) -> pl.Series:
    """Whole numbers stay numbers, and any other names become text."""
    if isinstance(names, range) and max(abs(names.start), abs(names.stop)) < 2**63:
        return pl.Series(np.arange(names.start, names.stop, names.step))
    if all(type(name) is int and abs(name) < 2**63 for name in names):
        return pl.Series(names, dtype=pl.Int64)
    return pl.Series(list(map(str, names)), dtype=pl.String)
