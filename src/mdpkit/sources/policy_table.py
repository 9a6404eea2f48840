"""Policies from tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.defaults import rounding_allowance
from mdpkit.model.faults import Faults, Words
from mdpkit.model.mdp import MDP
from mdpkit.model.names import NameIndex
from mdpkit.model.periods import from_periods
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.policy_variables import by_variables
from mdpkit.sources.table.columns import find_roles, is_paid, role_of, simplified
from mdpkit.sources.table.files import sheets_of
from mdpkit.sources.table.frames import FrameTable
from mdpkit.sources.table.rows import BLANK, HEADER, UNKNOWN
from mdpkit.sources.table.sheets import only_sheet, transition_sheets


def read_policy(
    path: str | PathLike[str], mdp: MDP, *, sheet: str | None = None, encoding: str | None = None
) -> Any:
    """The policy in a table file of states and actions, for `evaluate` and `play`.

    Returns an array of each state's index into `mdp.actions`; with a `probability` column, a
    states x actions table; with a `step` column, either of these for each step. Other columns are
    ignored. `sheet` and `encoding` are as in `load`.
    """
    mdp = from_periods(mdp) if isinstance(mdp, list | tuple) else mdp
    sheets = sheets_of(path, "states and actions", sheet=sheet, encoding=encoding)
    table, located = by_variables(sheets[_policy_sheet(sheets)], mdp)
    reader = _Reader(_with_roles(table, mdp), mdp, Path(path).name, located)
    by_step = reader.mixed() if "probability" in reader.table.roles else reader.sure()
    return by_step if reader.timed else by_step[0]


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
        states = self._positions(mdp.state_index, (), filled)  # the rest may be footnotes
        self.lines = np.flatnonzero((states >= 0) & ~mdp.rows.terminal[states.clip(0)])
        self.states = states[self.lines]
        self.actions = self._positions(mdp.action_index, mdp.about.action_words)
        self._report(self.actions == BLANK, "has no action. Fill it in.")
        self.timed = "step" in table.roles
        self.steps = self._steps() if self.timed else 0 * self.states
        self.shape = int(self.steps.max(initial=0)) + 1, mdp.n_states
        self.places = self.steps * mdp.n_states + self.states

    def sure(self) -> Ints:
        """Steps x states."""
        counts, n_steps = np.bincount(self.states, minlength=self.mdp.n_states), self.shape[0]
        lacking = (counts > 0) & (counts < n_steps)
        self._report_states(lacking, lambda _: f"needs a row for each of {n_steps} steps.")
        twice = "is listed twice. Keep one, or add a probability column."
        self._check(self.places, True, "has this step twice. Keep one." if self.timed else twice)
        policy = np.full(self.shape, -1)
        policy[self.steps, self.states] = self.actions
        return policy

    def mixed(self) -> Floats:
        """Steps x states x actions."""
        chances = self._numbers("probability")
        size = math.prod(self.shape)
        n_actions = self.mdp.n_actions
        require_memory(8 * size * n_actions, "A table of probabilities for this model")
        self._report(~(chances >= 0), "needs a chance from 0 to 1.")
        sums, counts = (
            np.bincount(self.places, w, size).reshape(self.shape) for w in (chances, None)
        )
        wrong = (np.abs(sums - 1) > rounding_allowance(counts)) & counts.any(axis=0)

        def explain(state: int) -> str:
            step = int(wrong[:, state].argmax())
            when = f" at step {step + int(self._numbers('step').min())}" if self.timed else ""
            return f"has probabilities{when} that sum to {sums[step, state]:.10g}, not 1."

        self._report_states(wrong.any(axis=0), explain)
        keys = self.places * (n_actions + 2) + self.actions
        self._check(keys, chances != 0, "has this action twice. Keep one.")
        policy = np.zeros((*self.shape, n_actions))
        policy[self.steps, self.states, self.actions] = chances
        return policy

    def _positions(self, index: NameIndex, words: Sequence[str], meant: Any = True) -> Ints:
        if (role := index.kind) in self.located:
            return self.located[role][self.lines]
        table = self.table.take(self.lines)
        found = table.positions(role, index, {word: at for at, word in enumerate(words)})
        explain = partial(table.unknown, role=role, index=index)
        self.problems.report((found == UNKNOWN) & meant, table.place, explain)
        return found

    def _numbers(self, role: str) -> Floats:
        return self.table.numbers(self.table.roles[role])[self.lines]

    def _steps(self) -> Ints:
        steps = self._numbers("step")
        counted = (steps >= 0) & (steps <= len(steps)) & (steps == np.floor(steps))
        self._report(~counted, "needs a step: 0, 1, 2 and so on, with none left out.")
        self.problems.raise_if_any()
        return np.asarray(steps - min(steps.min(initial=1), 1), np.int64)  # from 0 or from 1

    def _check(self, keys: Ints, used: Any, repeated: str) -> None:
        """Raise for repeated `keys`, actions that a state lacks, and states without a row."""
        mdp, states, actions = self.mdp, self.states, self.actions
        pairs = mdp.rows.row_states.astype(np.int64) * mdp.n_actions + mdp.row_actions
        self._report(
            ~np.isin(states * mdp.n_actions + actions, pairs) & used & (actions >= 0),
            lambda i: (
                f"has no action {mdp.actions[actions[i]]!r}; it has "
                f"{mdp.actions_in(mdp.states[states[i]])}."
            ),
        )
        self._report(~pl.Series(keys).is_first_distinct().to_numpy(), repeated)
        missing = ~mdp.rows.terminal
        missing[states] = False
        self._report_states(missing, lambda _: "has no row. Add one, with its action.")
        self.problems.raise_if_any()

    def _report(self, faulty: Bools, words: Words) -> None:
        def explain(i: int) -> str:
            said = words if isinstance(words, str) else words(i)
            return f"state {self.mdp.states[self.states[i]]!r} {said}"

        self.problems.report(faulty, lambda i: self.table.place(int(self.lines[i])), explain)

    def _report_states(self, faulty: Bools, explain: Callable[[int], str]) -> None:
        named = self.mdp.states
        self.problems.report(
            faulty, lambda _: self.file, lambda s: f"state {named[s]!r} {explain(s)}"
        )
