"""A policy as a short table, in which neighbouring states that act alike share a row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mdpkit.display import runs
from mdpkit.display.answer import Answer, is_mixed
from mdpkit.display.slices import Slice, has_variables
from mdpkit.display.tables import Column, ends_of
from mdpkit.display.view import View
from mdpkit.display.words import action_heading, level_text, printable, state_heading, state_name
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.coordinates import Coordinate, coordinates

_MOST_CELLS = 20_000_000  # a larger box, which would be mostly empty, is sliced first
_LONGEST_CELL = 20
_MOST_PLANNED, _LONGEST_PLAN = 12, 120  # states, and steps


class Groups(NamedTuple):
    caption: str
    columns: list[Column]


def grouped_policy(view: View, rows: int, width: int) -> Groups | None:
    """At most `rows` rows; None where there are no variables, or no states act alike.

    Variables are fixed one by one until the groups fit, or until two are left for a cross table.
    """
    if not has_variables(view.mdp):
        return None
    table, part = _Table(view, rows, width), Slice.whole(view.mdp)
    while True:
        if part.cells <= _MOST_CELLS or len(part.free) == 1:
            box = table.box(part)
            mapped = len(part.free) == 2 and bool(part.fixed) and part.plane is not None
            found = None if mapped else table.listed(part.free, box)
            if found is None and len(part.free) == 2:
                found = table.crossed(part.free, box, part.plane)
            if found is not None:
                break
            if len(part.free) == 1:
                return None
            # A variable that changes nothing hides nothing when it is fixed.
            bands = [len(runs.bands(np.moveaxis(box, axis, 0))[0]) for axis in range(box.ndim)]
        else:
            bands = [len(variable.levels) for variable in part.free]
        on_map = [any(variable is side for side in part.plane or ()) for variable in part.free]
        part = part.at_usual(part.free[np.lexsort((bands, on_map))[0]])
    if len(found.columns[0].cells) == view.mdp.n_states:
        return None
    first = " at the first step" * (view.traits["when"] == "first step")
    where = f" where {part.caption}" if part.fixed else ""
    return Groups(f"{view.policy_name.capitalize()}{first}{where}{found.caption}", found.columns)


def plan_by_step(answer: Answer, first: View) -> Groups | None:
    """Of a small model whose policy changes: a row for each state and run of steps."""
    mdp, horizon = answer.mdp, answer.objective.horizon or 0
    if mdp.n_states > _MOST_PLANNED or horizon > _LONGEST_PLAN or answer.stationary:
        return None
    views = [
        replace(
            first,
            actions=answer.policy_at(step),
            find_weights=partial(answer.weights_at, step),
            mixed=is_mixed(answer, step),
        )
        for step in range(horizon)
    ]
    rows = []
    for state in range(mdp.n_states):
        name, step = state_name(mdp, state), 0
        for choice, run in groupby(view.choice(state) for view in views):
            last = step + len([*run]) - 1
            rows += [(name, f"{step} to {last}" if last > step else str(step), choice)] * bool(
                choice
            )
            name, step = "" if choice else name, last + 1
    if not 0 < len(rows) <= 3 * _MOST_PLANNED:
        return None
    headings = state_heading(mdp), "steps", action_heading(mdp)
    return Groups("Plan by step, from 0", [*map(Column, headings, zip(*rows, strict=True))])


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

    def crossed(
        self, free: Sequence[Coordinate], box: Ints, plane: Sequence[Coordinate] | None
    ) -> Groups:
        """One variable down and the other across; of too many bands, evenly spaced ones."""
        if free[0] is plane[0] if plane else len(runs.bands(box)[0]) < len(runs.bands(box.T)[0]):
            free, box = free[::-1], box.T
        texts = cache(lambda choice: printable(self._text(choice), _LONGEST_CELL))
        columns_in = runs.bands(box.T)
        for most in range(self._width // 3, 0, -1):
            # Rows that differ only in columns which are left out would look alike.
            across, lines, all_columns = _sampled(free[1], box.T, columns_in, most)
            down, layers, all_rows = _sampled(free[0], lines.T, runs.bands(lines.T), self._rows)
            first = Column(printable(free[0].name), down)
            columns = [
                Column(heading, [texts(choice) for choice in line], True)
                for heading, line in zip(across, layers.T.tolist(), strict=True)
            ]
            sizes = (2 + max(map(len, [c.heading, *c.cells])) for c in [first, *columns])
            if sum(sizes) - 2 <= self._width:
                break
        axes = f"{first.heading} (down) and {printable(free[1].name)} (across)"
        some = "" if all_rows and all_columns else ", at some of their values"
        return Groups(f": {self._heading} by {axes}{some}", [first, *columns])


def _sampled(
    variable: Coordinate, box: Ints, bands: tuple[Ints, Ints], most: int
) -> tuple[list[str], Ints, bool]:
    """The labels and layers of at most `most` bands, and whether those are all."""
    firsts, lasts = bands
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
