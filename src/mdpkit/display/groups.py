"""A policy as a short table, in which neighbouring states that act alike share a row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpkit.display import runs
from mdpkit.display.slices import Slice
from mdpkit.display.tables import Column, ends_of
from mdpkit.display.view import View
from mdpkit.display.words import action_heading, level_text, printable
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.coordinates import Coordinate, coordinates
from mdpkit.model.variables import variable_names

_MOST_CELLS = 20_000_000  # a larger box, which would be mostly empty, is sliced first
_LONGEST_CELL = 20


class Groups(NamedTuple):
    caption: str
    columns: list[Column]


def grouped_policy(view: View, rows: int, width: int) -> Groups | None:
    """At most `rows` rows; None where there are no variables, or no states act alike.

    Variables are fixed one by one until the groups fit, or until two are left for a cross table.
    """
    if not variable_names(view.mdp.states):
        return None
    table, part = _Table(view, rows, width), Slice.whole(view.mdp)
    while True:
        if part.cells <= _MOST_CELLS or len(part.free) == 1:
            box = table.box(part)
            found = table.listed(part.free, box)
            if found is None and len(part.free) == 2:
                found = table.crossed(part.free, box)
            if found is not None:
                break
            if len(part.free) == 1:
                return None
            # A variable that changes nothing hides nothing when it is fixed.
            bands = [len(runs.bands(np.moveaxis(box, axis, 0))[0]) for axis in range(box.ndim)]
        else:
            bands = [len(variable.levels) for variable in part.free]
        part = part.at_usual(part.free[int(np.argmin(bands))])
    if len(found.columns[0].cells) == view.mdp.n_states:
        return None
    first = " at the first step" * (view.traits["when"] == "first step")
    where = f" where {part.caption}" if part.fixed else ""
    return Groups(f"{view.policy_name.capitalize()}{first}{where}{found.caption}", found.columns)


class _Table:
    """States that do the same have the same *choice*, which is a number from 0."""

    def __init__(self, view: View, rows: int, width: int) -> None:
        self._heading, self._choice = action_heading(view.mdp), view.choice
        self._rows, self._width = rows, width
        self._choices, self._amounts = _choices(view)
        self._examples = np.zeros(len(self._amounts), int)
        self._examples[self._choices] = np.arange(len(self._choices))

    def box(self, part: Slice) -> Ints:
        kind = np.min_scalar_type(-len(self._amounts))
        return np.append(self._choices, runs.ABSENT).astype(kind)[part.states()]

    def listed(self, free: Sequence[Coordinate], box: Ints) -> Groups | None:
        """A row for each group, with the runs along whichever variable needs the fewest."""
        if len(free) == 1:
            found = self._runs(free[0], box)
            if len(found) > self._rows and 2 * len(found) > len(box):
                return None
            order, shown = [0], ends_of(len(found), self._rows)
            cells = [
                ["..."] * 2 if i is None else self._run(free[0], box, *found[i]) for i in shown
            ]
        else:
            axes = range(len(free))
            orders = [[*axes[:last], *axes[last + 1 :], last] for last in reversed(axes)]
            tried = [(o, self._cells([free[a] for a in o], box.transpose(o))) for o in orders]
            if not (fitting := [(order, cells) for order, cells in tried if cells]):
                return None
            order, cells = min(fitting, key=lambda each: len(each[1]))
        headings = [*(printable(free[axis].name) for axis in order), self._heading]
        return Groups("", [*map(Column, headings, zip(*cells, strict=True))])

    def _cells(self, free: Sequence[Coordinate], box: Ints) -> list[list[str]]:
        """No rows, if there would be too many."""
        cells: list[list[str]] = []
        for spans, line in runs.lines(box):
            found = self._runs(free[-1], line)
            if len(cells) + len(found) > self._rows:
                return []
            outer = [_span(variable, *span) for variable, span in zip(free, spans, strict=False)]
            cells += [outer + self._run(free[-1], line, *run) for run in found]
        return cells

    def _runs(self, variable: Coordinate, line: Ints) -> Ints:
        places = variable.levels.astype(float) if variable.numeric else None
        return runs.runs(line, places, self._amounts)

    def _run(
        self, variable: Coordinate, line: Ints, first: int, last: int, slope: int
    ) -> list[str]:
        text = self._text(line[first])
        if slope:
            amount, name = self._amounts[line[first]], printable(variable.name)
            constant = amount - slope * float(variable.levels[first])
            size = level_text(abs(constant)) if abs(constant) > 1e-9 * abs(amount) else ""
            if slope < 0:
                text = f"{level_text(constant)} - {name}" if size else f"-{name}"
            else:
                text = f"{name} {'+' if constant > 0 else '-'} {size}" if size else name
        return [_span(variable, first, last), text]

    def _text(self, choice: int) -> str:
        return "" if choice == runs.ABSENT else self._choice(self._examples[choice]) or "(none)"

    def crossed(self, free: Sequence[Coordinate], box: Ints) -> Groups:
        """One variable down and the other across; of too many bands, evenly spaced ones."""
        if len(runs.bands(box)[0]) < len(runs.bands(box.T)[0]):
            free, box = free[::-1], box.T
        down, layers, all_rows = _sampled(free[0], box, self._rows)
        first = Column(printable(free[0].name), down)
        room = self._width - max(map(len, [first.heading, *down]))
        for most in range(self._width // 3, 0, -1):
            across, lines, all_columns = _sampled(free[1], layers.T, most)
            columns = [
                Column(heading, [printable(self._text(c), _LONGEST_CELL) for c in line], True)
                for heading, line in zip(across, lines, strict=True)
            ]
            if sum(2 + max(map(len, [c.heading, *c.cells])) for c in columns) <= room:
                break
        axes = f"{first.heading} (down) and {printable(free[1].name)} (across)"
        some = "" if all_rows and all_columns else ", at some of their values"
        return Groups(f": {self._heading} by {axes}{some}", [first, *columns])


def _sampled(variable: Coordinate, box: Ints, most: int) -> tuple[list[str], Ints, bool]:
    """The labels and layers of at most `most` bands, and whether those are all."""
    firsts, lasts = runs.bands(box)
    kept = np.linspace(0, len(firsts) - 1, min(most, len(firsts))).round().astype(int)
    spans = [(int(firsts[band]), int(lasts[band])) for band in kept]
    layers = np.array([runs.merged(box, *span) for span in spans])
    return [_span(variable, *span) for span in spans], layers, len(kept) == len(firsts)


def _span(variable: Coordinate, first: int, last: int) -> str:
    levels = variable.levels
    if first < last and last - first + 1 == len(levels):
        return "any"
    if first == last or (not variable.numeric and last - first < 3):
        return ", ".join(map(level_text, levels[first : last + 1]))
    return f"{level_text(levels[first])} to {level_text(levels[last])}"


def _choices(view: View) -> tuple[Ints, Floats]:
    """Each state's choice, and each choice's number if it is an action that is one."""
    mdp, actions = view.mdp, view.actions
    if view.mixed:
        # Equal mixes have equal sums, and others next to never.
        marks = np.random.default_rng(0).random(mdp.n_actions)[mdp.row_actions]
        sums = np.bincount(mdp.rows.row_states, view.weights * marks, mdp.n_states)
        mixes, choices = np.unique(np.where(actions < 0, -1.0, sums), return_inverse=True)
        return choices, np.full(len(mixes), np.nan)
    amounts, variables = np.full(mdp.n_actions + 1, np.nan), coordinates(mdp.actions)
    if len(variables) == 1 and variables[0].numeric:
        amounts[1:] = variables[0].levels[variables[0].codes]
    elif not variables and all(type(action) in (int, float) for action in mdp.actions):
        amounts[1:] = mdp.actions
    return actions + 1, amounts
