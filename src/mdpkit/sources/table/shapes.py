"""Turns the other shapes of a table into the long one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mdpkit.errors import ModelError
from mdpkit.sources.table import columns
from mdpkit.sources.table.cells import EVERY_STATE, cell_fault, is_whole, parse_number, tidy_name
from mdpkit.sources.table.columns import role_of
from mdpkit.sources.table.frames import FrameTable, joined, series, spelling
from mdpkit.sources.table.rows import HEADER

_TOWARDS = re.compile(r"(?:p|pr|prob|probability|to|next)[ _:(]+(?:to[ _])?(.+?)\)?", re.IGNORECASE)


class Matrix(NamedTuple):
    """Where a table that has a column for each next state names its states."""

    label: int
    next_states: dict[int, Any]


def with_role(table: FrameTable, role: str, given: Mapping[str, str]) -> list[int]:
    """The columns whose header suggests this role."""
    return [at for at, header in enumerate(table.headers) if role_of(header, given) == role]


def is_long(table: FrameTable, given: Mapping[str, str]) -> bool:
    roles = {role_of(header, given) for header in table.headers}
    if "probability" in roles or not roles >= {"next_state", *columns.ENDS}:
        return roles >= {"next_state", "probability"}
    # A matrix may have states called next, low and high. Then chances stand under next, too.
    towards, label = with_role(table, "next_state", given)[0], label_columns(table, given)[0]
    chances = (table.leniently(towards) <= 1) | ~table.filled(towards)
    return not (chances.all() and (np.isnan(table.leniently(label)) & table.filled(label)).any())


def headed_by(table: FrameTable, names: Sequence[Any]) -> dict[int, Any]:
    """The columns whose header is one of `names`: exactly, as in "P(name)", or in another case."""
    found: dict[int, Any] = {}
    texts = [tidy_name(spelling(header)) for header in table.headers]
    for form in str, _bare, lambda text: _bare(text).casefold():
        free = {form(spelling(name)): name for name in {*names} - {*found.values()}}
        found = {at: free[form(t)] for at, t in enumerate(texts) if form(t) in free} | found
    return found


def leads_to(table: FrameTable, states: Iterable[Any], actions: Iterable[Any]) -> bool:
    """Whether a word such as "to" shows that columns are next states, whatever else is so named."""
    headers = {*map(spelling, table.headers)} - {*map(spelling, actions)}
    towards = {bare for header in headers if (bare := _bare(header)) != header}
    return table.spanned or (bool(towards) and not towards.isdisjoint(map(spelling, states)))


def _bare(header: Any) -> Any:
    towards = _TOWARDS.fullmatch(header) if isinstance(header, str) else None
    return towards[1] if towards else header


def label_columns(table: FrameTable, given: Mapping[str, str]) -> list[int]:
    """Where the states may stand: under their header, under a matrix's empty corner, or first."""
    corners = [at for at, header in enumerate(table.headers) if header in ("", None)]
    first = range(len(table.cells))[:1]
    return [*dict.fromkeys([*with_role(table, "state", given), *corners[:1], *first])]


def find_matrix(table: FrameTable, given: Mapping[str, str]) -> Matrix | None:
    """A table in which the states label the rows, and stand again among the headers."""
    named = with_role(table, "state", given)
    for label in () if is_long(table, given) else label_columns(table, given):
        states = table.coded(label).names
        found = {at: name for at, name in headed_by(table, states).items() if at != label}
        counter = len(states) == table.height and "action" in map(columns.simplified, table.headers)
        if found and (label in named or (2 * len(found) > len(states) and not counter)):
            return Matrix(label, found)
    return None


def unpivoted(table: FrameTable, spread: Mapping[int, Any], names: str, values: str) -> FrameTable:
    """A row for each cell of the `spread` columns, with its column's name beside it."""
    rows, sides = np.divmod(np.arange(table.height * len(spread)), len(spread))
    kept = [at for at in range(len(table.cells)) if at not in spread]
    long = table.select(kept).take(rows)
    cells = joined([table.cells[at] for at in spread]).gather(sides * table.height + rows)
    return replace(
        long,
        headers=[*long.headers, names, values],
        cells=[*long.cells, series(spread.values()).gather(sides), cells],
    )


def renamed(table: FrameTable, headers: Mapping[int, str]) -> FrameTable:
    return replace(table, headers=[headers.get(at, old) for at, old in enumerate(table.headers)])


def long_table(table: FrameTable, given: Mapping[str, str], action: Any = None) -> FrameTable:
    """One transition a row. With an `action`, the table is that action's alone."""
    if action is None and _lacks_header(table.headers, given):
        raise ModelError(
            f"{table.place(HEADER)}: the table has no header. Start it with a line such as "
            f"{','.join(columns.STANDARD_ORDER[:5])}."
        )
    if matrix := find_matrix(table, given):
        table = renamed(table, {matrix.label: given.get("state", "state")})
        if action is None and table.headers[matrix.label + 1 :][:1] == [""]:  # of a pandas index
            table = renamed(table, {matrix.label + 1: "action"})
        table = _from_matrix(table, matrix.next_states | _ends(table, matrix, given), given)
    if action is not None:  # on each row, except those that hold only a state and its reward
        moving = table.filled(with_role(table, "next_state", given)[0]).tolist()
        column = series(action if moves else None for moves in moving)
        headers = [*table.headers, given.get("action", "action")]
        table = replace(table, headers=headers, cells=[*table.cells, column])
    own = [role for role in given if not columns.is_paid(role) and role != "period"]
    return table.as_model(given, [*own, *columns.MODEL_ROLES])  # other sheets may have the rest


def _lacks_header(cells: Sequence[Any], given: Mapping[str, str]) -> bool:
    """Whether a first row has no known name, but numbers where a transition has them."""
    numbers = [parse_number(str(cell).replace(",", ".")) for cell in cells[3:5]]
    known = columns.header_score(cells, given)[0]
    return bool(numbers) and None not in numbers and cells[0] != "" and not known


def _from_matrix(table: FrameTable, spread: dict[int, Any], given: Mapping[str, str]) -> FrameTable:
    towards, chance = (given.get(role, role) for role in ("next_state", "probability"))
    long = unpivoted(table, dict(sorted(spread.items())), towards, chance)
    filled = long.filled(-1).reshape(-1, len(spread))  # a blank is 0: the row's sum is checked
    moving = (filled & (long.leniently(-1) != 0).reshape(filled.shape)).any(axis=1)
    for position in with_role(long, "action", given)[:1]:
        moving |= long.filled(position)[:: len(spread)]
    kept = filled & moving[:, None]
    idle = ~kept.any(axis=1)  # such a row stays once, with its state and reward alone
    kept[idle, 0] = True
    long = long.take(np.flatnonzero(kept))
    own = pl.int_range(long.height, eager=True).set(pl.Series(idle[kept.nonzero()[0]]), None)
    return replace(long, cells=[*long.cells[:-2], *(c.gather(own) for c in long.cells[-2:])])


def _ends(table: FrameTable, matrix: Matrix, given: Mapping[str, str]) -> dict[int, Any]:
    """The columns of next states that have no rows. Only by making rows whole do they show it."""
    sums = total = np.nansum([table.leniently(at) for at in matrix.next_states], axis=0)
    actions = [at for at in with_role(table, "action", given) if at not in matrix.next_states]
    keys = {matrix.label, *matrix.next_states, *actions[:1]}
    found, unclear = {}, []
    for at, header in enumerate(table.headers):
        if at in keys or header == "" or columns.is_paid(role := role_of(header, given)):
            continue
        chances = np.nan_to_num(table.leniently(at))
        role = None if role in columns.ENDS else role
        meaning = role or columns.names_amount(header) or columns.names_rule(header)
        needed = (abs(sums - 1) > 1e-9)[chances > 0].all()  # so "loss" and "done" may be states
        if chances.any() and not columns.is_total(header):
            if is_whole(max(1, (sums + abs(chances)).max())) and (needed or not meaning):
                found[at], total = _bare(header), total + chances
            elif role is None:
                unclear.append(header)
    acting = table.take(np.flatnonzero(total)).coded(matrix.label).names
    lacking = {*map(spelling, acting)} - {*map(spelling, matrix.next_states.values()), EVERY_STATE}
    if found and lacking:
        raise ModelError(
            f"{table.place(HEADER)}: the column {found[min(found)]!r} has no rows. Did you mean "
            f"{min(lacking)!r}, which has no column? If it is a terminal state, add a row that "
            "holds only its name, in the state column."
        )
    for row in np.flatnonzero(~is_whole(total) & (total != 0))[:1].tolist() if unclear else ():
        raise ModelError(
            f"{table.place(row)}: the probabilities sum to {total[row]:.10g}, so it is unclear "
            f"whether {unclear[0]!r} is a next state. Correct them, delete that column, or add a "
            "row that holds only its name, in the state column."
        )
    return found


def stacked(tables: Sequence[FrameTable]) -> FrameTable:
    """Long tables, one below the other. A column that one lacks is empty there."""
    headers = {role: t.headers[at] for t in tables for role, at in t.roles.items()}
    by_role = [{role: table.cells[at] for role, at in table.roles.items()} for table in tables]
    cells = [
        joined([own.get(role, series([None] * len(own["state"]))) for own in by_role])
        for role in headers
    ]
    unused = dict.fromkeys(header for table in tables for header in table.unused.values())
    firsts = np.cumsum([0, *(table.height for table in tables[:-1])])

    def place(row: int) -> str:
        part = max(int(firsts.searchsorted(row, "right")) - 1, 0)
        return tables[part].place(row - int(firsts[part]))

    return replace(
        tables[0],
        headers=[*headers.values(), *unused],
        cells=[*cells, *(series([None] * len(cells[0])) for _ in unused)],
        place=place,
        roles={role: at for at, role in enumerate(headers)},
    )


def without_idle_rows(table: FrameTable) -> FrameTable:
    """Without the rows that only say, on an action's sheet, that a state lacks that action."""
    (states,), acting = table.coded(table.roles["state"]).codes, table.filled(table.roles["action"])
    kept = acting | ~np.isin(states, states[acting]) | table.filled(table.roles[table.chance_role])
    for role in table.paid:
        paid = table.numbers(table.roles[role])
        kept |= np.isfinite(paid) & (paid != 0)
    return table.take(np.flatnonzero(kept))


def without_remarks(table: FrameTable, notes: list[str]) -> FrameTable:
    """With the rows of lone text that do not declare a state, such as footnotes, as titles."""
    state = table.roles["state"]
    if not table.typed_in or not table.cells[table.roles[table.chance_role]].has_nulls():
        return table
    marks = np.array([*map(table.filled, range(len(table.cells)))])
    names, (sources, targets) = table.coded(state, table.roles["next_state"])
    lone = (marks.sum(axis=0) == 1) & (marks[0] | marks[state])
    named = np.array([*(cell_fault(name) is not None for name in names), False])
    named[sources[~lone]] = named[targets] = True
    named[-1] = False
    remarks = np.flatnonzero(lone & ~named[sources])
    if not len(remarks):
        return table
    *_, before, last = ["", *map(str, table.cells[state][-2:].to_list())]
    if remarks[-1] == table.height - 1 and marks[state, -1] and before.startswith(last):
        raise ModelError(f"{table.place(remarks[-1])}: this row is cut short. Get a whole copy.")
    notes.append(f"{table.place(remarks[0])} was skipped, as it holds no transition.")
    texts = [str(table.cells[marks[:, row].argmax().item()][row]) for row in remarks.tolist()]
    table = table.take(np.delete(np.arange(table.height), remarks))
    return replace(table, titles=[*table.titles, *texts])
