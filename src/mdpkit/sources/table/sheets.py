"""Tells which of several sheets hold the transitions, and which the rewards."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from mdpkit.errors import ModelError, setting
from mdpkit.sources.table import columns, shapes
from mdpkit.sources.table.cells import parse_number
from mdpkit.sources.table.frames import FrameTable, line_of, spelling
from mdpkit.sources.table.reward_sheets import (
    PAID,
    Narrowed,
    bears,
    names_in,
    numeric_columns,
    rewards_in,
)
from mdpkit.sources.table.rows import HEADER, Book
from mdpkit.sources.table.stated_discount import DISCOUNT, stated_discount

Sheets = Mapping[Any, FrameTable]


def sorted_sheets(sheets: Sheets, given: Mapping[str, str], chosen: Any = None) -> Book:
    """The model in `sheets`, of which the user may have `chosen` the one with the transitions."""
    notes: list[str] = []
    whole, by_action = transition_sheets(sheets, given)
    if chosen in by_action and len(by_action) > 1:
        raise ModelError(
            f"{sheets[chosen].place(HEADER)}: this sheet holds only one action. Leave out "
            f"{setting('sheet')}, to read it with the others."
        )
    if chosen is not None or len(sheets) == 1 or whole or not by_action:
        used = [only_sheet(sheets, whole, given) if chosen is None else chosen]
        moves = shapes.without_remarks(shapes.long_table(sheets[used[0]], given), notes)
    else:
        used = by_action
        tables = [shapes.long_table(sheets[name], given, name) for name in used]
        moves = shapes.without_idle_rows(shapes.without_remarks(shapes.stacked(tables), notes))
    others = {name: table for name, table in sheets.items() if name not in (*used, *whole)}
    rewards, unread, narrowed = [], {}, {}
    for name, table in others.items():
        found = rewards_in(name, table, moves, given) if chosen is None or not moves.paid else None
        if isinstance(found, Narrowed):
            unread[name], narrowed[name] = table, found
        elif found:
            rewards.append(found)
            notes += [f"The sheet {name!r} gives {_paid_words(role)}." for role in found.paid]
        else:
            unread[name] = table
    for name, table in unread.items():
        unpaid = not (rewards or moves.paid)
        amounts = name in narrowed or bears(name, table, moves, given)
        doubtful = (amounts or unpaid) if chosen is None else (amounts and unpaid)
        lost_action = used is by_action and _names_next_states(table, moves, given)
        if lost_action or (doubtful and numeric_columns(table)):
            why = _why_unread(table, narrowed.get(name), used is by_action)
            raise ModelError(f"{table.place(HEADER)}: {why}")
    found_elsewhere = {*columns.PAYING, *(r for t in rewards for r in t.roles)} if rewards else ()
    if wanted := [role for role in given if role not in found_elsewhere]:
        columns.find_roles(moves.headers, given, wanted, moves.place(HEADER))
    _refuse_stray_transitions(moves)
    texts = [text for table in (moves, *others.values()) for text in table.titles]
    texts += [text for name in used[1:] for text in sheets[name].titles]
    footnotes = (t.cells[0].tail(columns.MOST_TITLE_ROWS) for t in others.values() if t.cells)
    texts += [cell for cell in chain.from_iterable(footnotes) if type(cell) is str]
    known = names_in(moves) if unread else set()
    lines = {name: _lines(table, known) for name, table in unread.items()}
    texts += chain.from_iterable(lines.values())
    for name in [name for name in unread if any(map(DISCOUNT.match, lines[name]))]:
        notes.append(f"Only the discount was taken from the sheet {name!r}.")
        del unread[name]
    if unread:
        notes.append(f"These sheets were not used: {', '.join(map(str, unread))}.")
    return Book(moves, rewards, notes, stated_discount(texts, moves.place(HEADER), notes))


def transition_sheets(sheets: Sheets, given: Mapping[str, str]) -> tuple[list[Any], list[Any]]:
    """The names of the sheets that hold a whole model, and of those that hold one action's."""
    whole: list[Any] = []
    by_action: list[Any] = []
    for name, table in sheets.items():
        matrix = shapes.find_matrix(table, given) if len(sheets) > 1 else None
        by_sheet = {*map(spelling, table.headers[1:])} <= {*map(str, sheets.keys() - {name})}
        rest = columns.simplified(PAID.sub("", str(name)))  # "Rewards rest", but not "cut costs"
        about = {"", "matrix", "table", *map(columns.simplified, sheets)}
        paying = by_sheet or (PAID.search(str(name)) and rest in about)
        if shapes.is_long(table, given) or (matrix and not paying):
            keys = {*shapes.with_role(table, "action", given)} - {*(matrix[1] if matrix else ())}
            (whole if keys else by_action).append(name)
    return whole, by_action


def only_sheet(sheets: Sheets, rivals: Sequence[Any], given: Mapping[str, str]) -> Any:
    """Never a guess between rivals. With none, the likeliest sheet, whose faults will be told."""
    if len(rivals) > 1:
        raise ModelError(
            f"{sheets[rivals[0]].place(HEADER)}: the sheets {', '.join(map(repr, rivals))} each "
            f"hold such a table. Choose one with {setting('sheet')}, or save it by itself."
        )
    return max(rivals or sheets, key=lambda name: columns.header_score(sheets[name].headers, given))


def _why_unread(table: FrameTable, narrowed: Narrowed | None, by_action: bool) -> str:
    if narrowed:
        key, name = narrowed
        return (
            f"the sheet's name or header suggests that these amounts are only for the {key} "
            f"{name!r}. If so, add a column headed {key}. If they are for every {key}, leave that "
            "word out."
        )
    return (
        "this sheet seems to bear on the answer, but cannot be read with the headers "
        f"{', '.join(map(str, table.headers[:20]))}. An action's sheet has a row and a column for "
        "each state. Rewards have the headers state and reward (or cost, or reward:NAME for a "
        "further amount), and action or next_state if they depend on it. Mend it, delete it, or "
        f"use {setting('columns')}" + ("." if by_action else f" or {setting('sheet')}.")
    )


def _paid_words(role: str) -> str:
    return f"{role}s" if role in columns.PAYING else repr(role.removeprefix(columns.NAMED))


def _names_next_states(table: FrameTable, moves: FrameTable, given: Mapping[str, str]) -> bool:
    headed = shapes.headed_by(table, moves.coded(moves.roles["next_state"]).names)
    return bool(headed.keys() - {0} or shapes.with_role(table, "next_state", given))


def _refuse_stray_transitions(moves: FrameTable) -> None:
    """A row above the header, or with other separators than the rest, is no title or footnote."""
    for text in moves.titles:
        cells = re.findall(r"[^\s,;|]+", text)
        if len(cells) > 3 and parse_number(cells[3]) is not None:
            states = moves.coded(moves.roles["state"], moves.roles["next_state"]).names
            if {cells[0], cells[2]} <= {*map(str, states)}:
                raise ModelError(
                    f"{moves.place(HEADER)}: {text.strip()!r} seems to be a transition, but is "
                    "not one of the table's rows. Write it like the others, or delete it."
                )


def _lines(table: FrameTable, names: set[str]) -> list[str]:
    """Without the rows of states and actions, one of which may be called gamma."""
    rows = zip(*(column.head(columns.MOST_TITLE_ROWS) for column in table.cells), strict=True)
    return [line_of(row) for row in (table.headers, *rows) if names.isdisjoint(map(str, row[:1]))]
