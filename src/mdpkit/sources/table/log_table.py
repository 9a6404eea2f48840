"""A log of steps as a table: from a file, a frame, dicts or tuples."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.sources.table.columns import header_score
from mdpkit.sources.table.log_columns import with_roles
from mdpkit.sources.table.rows import HEADER, Table, are_tuples, listed_place, listed_rows

if TYPE_CHECKING:
    from mdpkit.sources.table.frames import FrameTable


def log_table(log: Any, columns: Any, sheet: str | None, encoding: str | None) -> Table:
    """With its columns' roles. `columns` gives headers by role, or lists those that it lacks."""
    roles, listed = (columns, None) if isinstance(columns, Mapping) else ({}, columns)
    if isinstance(log, str | PathLike):
        from mdpkit.sources.table.files import sheets_of
        from mdpkit.sources.table.sheets import only_sheet

        given = {role: header for role, header in roles.items() if header}
        sheets = sheets_of(log, "steps", columns=given, sheet=sheet, encoding=encoding)
        headed = [name for name in sheets if header_score(sheets[name].headers, given)[0]]
        chosen = only_sheet(sheets, headed or [*sheets], given)
        return with_roles(_headed(sheets[chosen], listed), roles)
    if are_tuples(rows := listed_rows(log)):
        return with_roles(_tuples(rows, listed), roles)
    from mdpkit.sources.table.frames import frame_sheets

    table, *others = frame_sheets(rows).values()
    if others:
        raise ModelError("A log is one table; join these frames.")
    return with_roles(_headed(table, listed), roles)


def _headed(table: "FrameTable", listed: Any) -> Table:
    """Under the `listed` headers. What were taken for a file's own are then its first row."""
    if listed is None or [*listed] == [*table.headers]:
        return table
    if len(listed) != len(table.headers) or header_score(table.headers, {})[0] or table.titles:
        raise ModelError(
            f"{table.place(HEADER)}: a list of columns is for a log that has just those, with no "
            f"headers or titles. Give roles instead, as in {setting('columns', {'state': 'NAME'})}."
        )
    return (
        table.below(listed) if table.guessed_header else dataclasses.replace(table, headers=listed)
    )


def _tuples(rows: list[Any], headers: Sequence[str] | None) -> Table:
    if not rows:
        raise ModelError("The log has no steps. Give one a row.")
    headers = headers or getattr(rows[0], "_fields", None)
    first = len(rows[0]) if hasattr(rows[0], "__len__") else 0
    width = len(headers) if headers else min(max(first, 4), 6)
    for number, row in enumerate(rows):
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != width:
            raise ModelError(
                f"rows[{number}] is {row!r:.80}; give every step the same {width} parts, such as "
                "(state, action, next_state, reward)."
            )
    cells = [*map(list, zip(*rows, strict=True))]
    return Table(headers or _order_of(cells), cells, listed_place)


def _order_of(cells: list[list[Any]]) -> list[str]:
    """Tuples have the reward before or after the next state. Only the impossible tells which."""
    states, actions, third, fourth, *rest = map(_kinds, cells)
    numbers = {"whole", "fraction"}
    fits = [
        order
        for order, after, paid in (
            (["next_state", "reward"], third, fourth),
            (["reward", "next_state"], fourth, third),
        )
        if paid <= numbers and (after <= states | {"whole"} or "other" in after)
    ]
    if len(fits) != 1 or rest not in ([], [{"truth"}]) or (rest and actions == {"truth"}):
        raise ModelError(
            "It is unclear in which order these steps have their parts. List them, as in "
            f"{setting('columns', ['state', 'action', 'reward', 'next_state', 'done'])}."
        )
    return ["state", "action", *fits[0], "done"][: len(cells)]


def _kinds(column: list[Any]) -> set[str]:
    """1.0 is as good a state as 1, and a blank may stand for anything."""
    types = {*map(type, column)} - {type(None)}
    if types <= {bool, np.bool_}:
        return {"truth"}
    if not all(issubclass(each, Real) for each in types):
        return {"other"}
    return {"fraction" if (np.array(column, float) % 1 > 0).any() else "whole"}
