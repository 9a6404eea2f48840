"""Reads the states and actions of a policy's table from a column for each variable."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Ints
from mdpkit.model.coordinates import Coordinate, coordinates, headers
from mdpkit.model.faults import Faults
from mdpkit.model.mdp import MDP
from mdpkit.model.names import NameIndex
from mdpkit.model.variables import positions
from mdpkit.sources.table.columns import role_of
from mdpkit.sources.table.frames import FrameTable, spelling
from mdpkit.sources.table.rows import HEADER


def by_variables(table: FrameTable, mdp: MDP) -> tuple[FrameTable, dict[str, Ints]]:
    """The table with one column for the state and one for the action; and, for those that it gave
    by their variables, each row's position in the model, or -1.
    """
    wanted = headers(mdp.states, mdp.actions)
    found = {role: [_column(table, header) for header in wanted[role]] for role in wanted}
    kept = [at for at in range(len(table.headers)) if at not in found["state"] + found["action"]]
    titles, located, meant = [table.headers[at] for at in kept], {}, np.ones(table.height, bool)
    for index in mdp.action_index, mdp.state_index:
        role, columns = index.kind, [at for at in found[index.kind] if at is not None]
        whole = [at for at, title in zip(kept, titles, strict=True) if role_of(title, {}) == role]
        if columns and None not in found[role]:
            located[role] = _located(table, columns, index, meant)
            if whole:
                _require_agreement(table, whole[0], index, located[role])
            else:
                kept, titles = [*kept, columns[0]], [*titles, role]
            meant = located[role] >= 0  # rows without an action may be footnotes
        elif whole:
            meant = table.filled(whole[0])
        elif columns:
            missing = wanted[role][found[role].index(None)]
            raise ModelError(
                f"{table.place(HEADER)}: there is no column {missing!r}. "
                f"Give one for each of the {role}'s variables: {', '.join(wanted[role])}."
            )
    return replace(table.select(kept), headers=titles), located


def _column(table: FrameTable, header: str) -> int | None:
    titles = [str(title).strip() for title in table.headers]
    return titles.index(header) if header in titles else None


def _located(table: FrameTable, columns: Sequence[int], index: NameIndex, meant: Bools) -> Ints:
    variables = coordinates(index.names)
    given = {
        str(axis): _codes(table, columns[axis], variable).astype(variable.codes.dtype)
        for axis, variable in enumerate(variables)
    }
    known = pl.DataFrame(dict(zip(given, (v.codes for v in variables), strict=True)))
    rows = pl.DataFrame(given).with_row_index("row")
    matches = rows.join(known.with_row_index("position"), on=[*given])
    located = np.full(table.height, -1)
    located[matches["row"].to_numpy()] = matches["position"].to_numpy()

    def explain(row: int) -> str:
        cells = (f"{table.headers[at]}={table.cells[at][row]}" for at in columns)
        return f"there is no {index.kind} with {', '.join(cells)}."

    if (unknown := meant & (located < 0)).any():
        problems, filled = Faults(), np.any([table.filled(at) for at in columns], axis=0)
        problems.report(unknown & filled, table.place, explain)
        problems.raise_if_any()
    return located


def _codes(table: FrameTable, column: int, variable: Coordinate) -> Ints:
    """Each cell's place among the variable's levels, or -1."""
    if variable.numeric:
        return positions(variable.levels, table.numbers(column))
    texts = [*map(str, variable.levels.tolist())]
    # Files write booleans as true or TRUE, and their readers trim text.
    places = {text.strip().casefold(): at for at, text in enumerate(texts)}
    exact = {text: at for at, text in enumerate(texts)}

    def place(cell: Any) -> int:
        return exact.get(text := spelling(cell), places.get(text.casefold(), -1))

    cells, (codes,) = table.coded(column)
    found: Ints = np.array([*map(place, cells), place("")])[codes]
    return found


def _require_agreement(table: FrameTable, column: int, index: NameIndex, located: Ints) -> None:
    """Someone who edits only one of the two must not be ignored."""
    names, (codes,) = table.coded(column)
    named = np.array([-1 if at is None else at for at in map(index.find, [*names, ""])])[codes]
    for row in np.flatnonzero((named != located) & (named >= 0))[:1]:
        raise ModelError(
            f"{table.place(int(row))}: the {index.kind} is {names[codes[row]]}, but the columns of "
            "its variables differ. Change both, or remove one of the two."
        )
