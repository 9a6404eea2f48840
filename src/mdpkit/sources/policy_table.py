"""Policies from tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Ints
from mdpkit.model.defaults import rounding_allowance
from mdpkit.model.faults import Faults
from mdpkit.model.mdp import MDP
from mdpkit.model.names import NameIndex
from mdpkit.model.periods import from_periods
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.files.formats import FORMATS, TABLES, detect_format
from mdpkit.sources.files.opening import Request, existing
from mdpkit.sources.policy_variables import by_variables
from mdpkit.sources.table.columns import find_roles, is_paid, role_of, simplified
from mdpkit.sources.table.files import read_sheets
from mdpkit.sources.table.frames import FrameTable
from mdpkit.sources.table.rows import HEADER, UNKNOWN
from mdpkit.sources.table.sheets import only_sheet, transition_sheets


def read_policy(
    path: str | PathLike[str], mdp: MDP, *, sheet: str | None = None, encoding: str | None = None
) -> Any:
    """The policy in a table of states and actions, by name, in a form that `evaluate` takes.

    That is each state's action index; with a `probability` column, a states x actions table;
    with a `step` column, either of these for each step. Other columns are ignored.
    """
    mdp = from_periods(mdp) if isinstance(mdp, list | tuple) else mdp
    file = existing(path)
    format = detect_format(file)
    if FORMATS[format].module != TABLES:
        raise ModelError(f"{file.name} is a {format} model. Give a table of states and actions.")
    sheets, _ = read_sheets(Request(file, format, sheet=sheet, encoding=encoding))
    table, located = by_variables(sheets[sheet if sheet in sheets else _policy_sheet(sheets)], mdp)
    table = _with_roles(table, mdp)
    reader = _Reader(table, mdp, file.name, located)
    if "probability" in table.roles:
        return reader.mixed()
    return reader.by_step() if "step" in table.roles else reader.plain()


def _policy_sheet(sheets: Mapping[str, FrameTable]) -> Any:
    """One that is no part of a model. Its two columns may have any headers."""
    whole, by_action = transition_sheets(sheets, {})
    tables = [
        name for name in sheets if name not in whole + by_action and len(sheets[name].cells) > 1
    ]
    roles = {name: {role_of(header, {}) for header in sheets[name].headers} for name in tables}
    unpaid = [name for name in tables if not any(map(is_paid, roles[name]))] or tables
    return only_sheet(sheets, [n for n in unpaid if roles[n] >= {"state", "action"}] or unpaid, {})


def _with_roles(table: FrameTable, mdp: MDP) -> FrameTable:
    headers, place = table.headers, table.place(HEADER)
    if len(headers) == 2 and {role_of(header, {}) for header in headers} != {"state", "action"}:
        if table.typed_in and mdp.state_index.find(headers[0]) is not None:
            table = table.below(["state", "action"])
        first, second = (role_of(header, {}) for header in table.headers)
        backwards = first == "action" or second == "state"
        return replace(table, roles={"state": int(backwards), "action": 1 - backwards})
    roles = find_roles(headers, {}, ("state", "action"), place)
    if "next_state" in roles:
        raise ModelError(f"{place}: this is a model. Give a table of states and actions.")
    if "step" in (simple := [*map(simplified, headers)]):
        roles["step"] = simple.index("step")
    return replace(table, roles=roles)


class _Reader:
    """The table's rows for states that have actions, checked against the model."""

    def __init__(self, table: FrameTable, mdp: MDP, file: str, located: dict[str, Ints]) -> None:
        self.table, self.mdp, self.file, self.problems = table, mdp, file, Faults()
        self.lines, self.located = np.arange(table.height), located
        filled = table.coded(table.roles["action"]).codes[0] >= 0
        states = self._positions("state", mdp.state_index, (), filled)  # the rest may be footnotes
        self.lines = np.flatnonzero((states >= 0) & ~mdp.rows.terminal[states.clip(0)])
        self.states = states[self.lines]
        self.actions = self._positions("action", mdp.action_index, mdp.about.action_words)
        pairs = mdp.rows.row_states.astype(np.int64) * mdp.n_actions + mdp.row_actions
        self.absent = ~np.isin(self.states * mdp.n_actions + self.actions, pairs)
        self._report(self.actions == -1, lambda i: f"{self._state(i)} has no action. Fill it in.")

    def _positions(
        self, role: str, index: NameIndex, words: Sequence[str], meant: Any = True
    ) -> Ints:
        if role in self.located:
            return self.located[role][self.lines]
        found = self.table.positions(role, index, {w: at for at, w in enumerate(words)})[self.lines]
        unknown = (found == UNKNOWN) & meant
        self._report(unknown, lambda i: self.table.unknown(self.lines[i], role, index))
        return found

    def _state(self, entry: int) -> str:
        return f"state {self.mdp.states[self.states[entry]]!r}"

    def _report(self, faulty: Any, explain: Callable[[int], str]) -> None:
        self.problems.add_each(
            np.flatnonzero(faulty),
            lambda i: f"{self.table.place(int(self.lines[i]))}: {explain(i)}",
        )

    def _check(self, keys: Ints, used: Any, repeated: str) -> None:
        """Raise for repeated `keys`, actions that a state lacks, and states without a row."""
        mdp = self.mdp
        self._report(
            self.absent & used & (self.actions >= 0),
            lambda i: (
                f"{self._state(i)} has no action {mdp.actions[self.actions[i]]!r}; it has "
                f"{mdp.actions_in(mdp.states[self.states[i]])}."
            ),
        )
        later = ~pl.Series(keys).is_first_distinct().to_numpy()
        self._report(later, lambda i: f"{self._state(i)} {repeated}")
        missing = ~mdp.rows.terminal
        missing[self.states] = False
        self._report_states(missing, lambda _: "has no row. Add one, with its action.")
        self.problems.raise_if_any()

    def _report_states(self, faulty: Any, explain: Callable[[int], str]) -> None:
        self.problems.add_each(
            np.flatnonzero(faulty),
            lambda state: f"{self.file}: state {self.mdp.states[state]!r} {explain(state)}",
        )

    def _numbers(self, role: str) -> Any:
        return self.table.numbers(self.table.roles[role])[self.lines]

    def plain(self) -> Ints:
        self._check(self.states, True, "is listed twice. Keep one, or add a probability column.")
        policy = np.full(self.mdp.n_states, -1)
        policy[self.states] = self.actions
        return policy

    def mixed(self) -> Any:
        timed, n_states, n_actions = (
            "step" in self.table.roles,
            self.mdp.n_states,
            self.mdp.n_actions,
        )
        chances, steps = self._numbers("probability"), self._steps() if timed else 0 * self.states
        shape = int(steps.max(initial=0)) + 1, n_states, n_actions
        require_memory(8 * math.prod(shape), "A table of probabilities for this model")
        self._report(~(chances >= 0), lambda i: f"{self._state(i)} needs a chance from 0 to 1.")
        places = steps * n_states + self.states
        sums, counts = (
            np.bincount(places, weights, shape[0] * n_states).reshape(shape[:2])
            for weights in (chances, None)
        )
        wrong = (np.abs(sums - 1) > rounding_allowance(counts)) & counts.any(axis=0)

        def explain(state: int) -> str:
            step = int(wrong[:, state].argmax())
            when = f" at step {step + int(self._numbers('step').min())}" if timed else ""
            return f"has probabilities{when} that sum to {sums[step, state]:.10g}, not 1."

        self._report_states(wrong.any(axis=0), explain)
        keys = places * (n_actions + 2) + self.actions
        self._check(keys, chances != 0, "has this action twice. Keep one.")
        policy = np.zeros(shape)
        policy[steps, self.states, self.actions] = chances
        return policy if timed else policy[0]

    def _steps(self) -> Ints:
        steps = self._numbers("step")
        self._report(
            ~((steps >= 0) & (steps <= len(steps)) & (steps == np.floor(steps))),
            lambda i: f"{self._state(i)} needs a step: 0, 1, 2 and so on, with none left out.",
        )
        self.problems.raise_if_any()
        return np.asarray(steps - min(steps.min(initial=1), 1), np.int64)  # from 0 or from 1

    def by_step(self) -> Ints:
        steps, n_states = self._steps(), self.mdp.n_states
        n_steps = int(steps.max(initial=-1)) + 1
        counts = np.bincount(self.states, minlength=n_states)
        self._report_states(
            (counts > 0) & (counts < n_steps), lambda _: f"needs a row for each of {n_steps} steps."
        )
        self._check(steps * n_states + self.states, True, "has this step twice. Keep one.")
        policy = np.full((n_steps, n_states), -1)
        policy[steps, self.states] = self.actions
        return policy
