"""A model fitted to a log of steps."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.errors import ModelError, naming_unknown_keywords, setting
from mdpkit.model.arrays import Bools, Floats, Ints, as_floats
from mdpkit.model.build import build
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.model.names import NameIndex, given_names, ordered_names
from mdpkit.sources.drafting import Listing, configured, positions_in
from mdpkit.sources.table.checked import Rows
from mdpkit.sources.table.columns import NAMED, PAYING, header_score, simplified
from mdpkit.sources.table.log_columns import TRUE_ENDS, order_of, with_roles
from mdpkit.sources.table.rows import HEADER, Coded, Table, listed_place, listed_rows
from mdpkit.sources.table.spelling import misspellings, rounding_twins

if TYPE_CHECKING:
    from mdpkit.sources.table.frames import FrameTable

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")
_NOTE = (
    "This model is fitted to {:,} logged steps: its values and bound are the fitted model's, not "
    "the true ones. The best policy for a fitted model tends to earn less than it claims."
)


@naming_unknown_keywords
def from_samples(
    log: Any,
    *,
    columns: Mapping[str, str | None] | Sequence[str] | None = None,
    unseen: Any = None,
    sheet: str | None = None,
    encoding: str | None = None,
    discount: float | None = None,
    minimize: bool | None = None,
    start: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    labels: Mapping[str, Any] | None = None,
) -> MDP:
    """The model whose probabilities are the shares in a log, and whose rewards are its means.

    `log` is a frame, dicts, tuples or a table file, with a state, an action, a next state and a
    reward, and optionally `done` and `count`. Columns are known as in `from_table`; without
    headers, `columns` lists them, as in `["s", "a", "r", "sp"]`. A state has only the actions that
    were seen in it. One that is reached without `done`, but never left, is worth `unseen`: a
    number, or a dict by state.
    """
    table, name = _table(log, columns, sheet, encoding)
    table = with_roles(table, columns if isinstance(columns, Mapping) else {})
    rows = Rows(table, ends_named=False)
    counts, kept = rows.chances, ~rows.skipped & (rows.chances != 0)
    odd = ~rows.skipped & ~np.isnan(counts) & ((counts < 0) | (counts > 2**53) | (counts % 1 != 0))
    rows.report(odd, lambda row: f"the count is {counts[row]:g}. Give a whole number, 0 or more.")
    rows.report(
        rows.skipped & (rows.sources >= 0),
        lambda _: "this row is incomplete. Complete it, or delete it.",
    )
    if states is None:
        rows.states, (rows.sources, rows.targets) = _tidied(
            rows.states, [rows.sources, rows.targets], "state", table
        )
    else:
        rows.states, (rows.sources, rows.targets) = rows.renamed(
            given_names(states, "state"), "state"
        )
    if actions is None:
        rows.actions, (rows.choices,) = _tidied(rows.actions, [rows.choices], "action", table)
    else:
        rows.actions, (rows.choices,) = rows.renamed(given_names(actions, "action"), "action")
    paid = {role: rows.paid(role).by_transition[kept] for role in table.paid}
    done = _ended(rows)
    unnamed = kept & (rows.targets < 0) & ~rows.broken
    rows.report(unnamed & ~done, lambda _: "the next state is empty, but the step is not done.")
    rows.targets = np.where(unnamed, rows.sources, rows.targets)  # so it reaches nothing new
    rows.problems.raise_if_any()
    if not kept.any():
        raise ModelError(f"{table.place(HEADER)}: the log has no steps. Give one a row.")

    never_left = rows.among(rows.targets[kept & ~done]) & ~rows.among(rows.sources[kept])
    if states is None and never_left.any():
        _refuse_slips(rows, never_left, kept & ~done, unseen)
    worth = _unseen_values(rows, never_left[:-1], kept & ~done, unseen)
    rows.report(  # a terminal state's value would be paid on this step too
        kept & done & (worth[rows.targets] != 0),
        lambda row: (
            f"the episode ends in {rows.states[rows.targets[row]]!r} here, but elsewhere goes on "
            f"from it, to earn {worth[rows.targets[row]]:g}. Mark all these steps alike, name the "
            "end differently, or leave this next state empty."
        ),
    )
    rows.problems.raise_if_any()
    own = min(paid, key=lambda role: role not in PAYING, default=None)
    named = {role.removeprefix(NAMED): each for role, each in paid.items() if role not in PAYING}
    moves = rows.sources[kept], rows.choices[kept], rows.targets[kept]
    places = np.flatnonzero(kept)
    draft = Listing(*moves, counts[kept], paid[own] if own else None, done[kept], named).draft(
        rows.states, rows.actions, lambda entry: table.place(int(places[entry]))
    )
    draft.counts, draft.minimize = draft.probabilities, own == "cost"
    draft.terminal_rewards = worth if worth.any() else None
    notes = [_NOTE.format(int(counts[kept].sum()))]
    if own is None:
        notes.append("The log has no reward or cost column, so every reward is 0.")
    if "count" in table.roles:
        notes.append(f"The column {table.headers[table.roles['count']]} gives the counts.")
    if table.unused:
        notes.append(f"These columns were not used: {', '.join(map(str, table.unused.values()))}.")
    mdp = build(configured(draft, discount, minimize, start, labels, rescale=True))
    about = Metadata(f"Fitted to {name}", notes=tuple(notes), fitted=True)
    return dataclasses.replace(mdp, about=about)


def _table(log: Any, columns: Any, sheet: str | None, encoding: str | None) -> tuple[Table, str]:
    if isinstance(log, str | PathLike):
        from mdpkit.sources.files.formats import FORMATS, TABLES, detect_format
        from mdpkit.sources.files.opening import Request, existing
        from mdpkit.sources.table.files import read_sheets
        from mdpkit.sources.table.sheets import only_sheet

        format = detect_format(file := existing(log))
        if FORMATS[format].module != TABLES:
            raise ModelError(f"{file.name} is a {format} model. Give a table of steps.")
        given = {k: v for k, v in columns.items() if v} if isinstance(columns, Mapping) else {}
        sheets = read_sheets(Request(file, format, given, sheet=sheet, encoding=encoding))[0]
        table = sheets[sheet if sheet in sheets else only_sheet(sheets, [*sheets], given)]
        return _headed(table, columns, format in ("csv", "tsv", "excel")), file.name
    rows = listed_rows(log)
    if isinstance(rows, list) and not (rows and all(isinstance(row, Mapping) for row in rows)):
        return _tuples(rows, None if isinstance(columns, Mapping) else columns), "a log"
    from mdpkit.sources.table.frames import frame_sheets

    if len(frames := frame_sheets(rows)) > 1:
        raise ModelError("A log is one table; join these frames.")
    return _headed(next(iter(frames.values())), columns, False), "a log"


def _headed(table: "FrameTable", listed: Any, first_row: bool) -> Table:
    """Under the `listed` headers. What were taken for a file's own are then its `first_row`."""
    if listed is None or isinstance(listed, Mapping) or [*listed] == [*table.headers]:
        return table
    if len(listed) != len(table.headers) or header_score(table.headers, {})[0] or table.titles:
        raise ModelError(
            f"{table.place(HEADER)}: a list of columns is for a log that has just those, with no "
            f"headers or titles. Give roles instead, as in {setting('columns', {'state': 'NAME'})}."
        )
    return table.below(listed) if first_row else dataclasses.replace(table, headers=listed)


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
    return Table(headers or order_of(cells), cells, listed_place)


def _ended(rows: Rows) -> Bools:
    """A time limit is no end of the model."""
    table, done = rows.table, rows.done
    if done is None:
        return np.zeros(len(rows.sources), bool)
    if simplified(table.headers[table.roles["done"]]) not in TRUE_ENDS.split():
        for at in (at for role, at in table.roles.items() if role.startswith("truncated")):
            done = done & ~rows.truths(at)
    return done


def _tidied(names: Sequence[Any], codes: list[Ints], kind: str, table: Table) -> Coded:
    """A column that once had a gap is saved with 1.0 for 1. No row's sum would show a slip."""
    if isinstance(names, range):
        return Coded(names, codes)
    if all(isinstance(name, str) and _WHOLE.fullmatch(name) for name in names):
        numbers = [int(name.partition(".")[0]) for name in names]
        if any("." in name for name in names):
            moved = np.append(positions_in(numbers, names := ordered_names({*numbers})), -1)
            return Coded(names, [moved[column] for column in codes])
    seen: dict[str, str] = {}
    for name in (name for name in names if isinstance(name, str)):
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(". ")
        if len(plain) > 1 and seen.setdefault(plain, name) != name:
            raise ModelError(
                f"{table.place(HEADER)}: the {kind}s {seen[plain]!r} and {name!r} seem to be the "
                f"same. Spell them alike, or list both in from_samples({kind}s=)."
            )
    return Coded(names, codes)


def _refuse_slips(rows: Rows, never_left: Bools, going_on: Bools, unseen: Any) -> None:
    """`unseen` would hide a state that is spelt in two ways, unless it names that state."""
    alike = np.count_nonzero(never_left) + 1 >= np.count_nonzero(rows.living) > 2
    if alike and never_left[rows.targets[going_on]].all() and not isinstance(unseen, Mapping):
        raise ModelError(
            f"{rows.table.place(HEADER)}: no next state, such as {rows.named(never_left)[0]!r}, is "
            "ever a state. Write both columns alike; or if each step is an episode, mark it done."
        )
    if isinstance(rows.states, range) or all(type(name) is int for name in rows.states):
        return
    suspects = [
        n for n in rows.named(never_left) if not (isinstance(unseen, Mapping) and n in unseen)
    ]
    twins = rounding_twins(rows.states)
    meant = {one: other for pair in twins.items() for one, other in (pair, pair[::-1])}
    meant = {name: meant[name] for name in suspects if name in meant}
    meant |= misspellings(suspects, rows.named(rows.among(rows.sources)))
    rows.report(
        going_on & np.array([name in meant for name in rows.states])[rows.targets],
        lambda row: (
            f"next state {(name := rows.states[rows.targets[row]])!r} is never left. Did you mean "
            f"{meant[name]!r}? Spell them alike, or list both in from_samples(states=)."
        ),
    )
    rows.problems.raise_if_any()


def _unseen_values(rows: Rows, never_left: Bools, going_on: Bools, unseen: Any) -> Floats:
    values = np.full(len(never_left), np.nan)
    if isinstance(unseen, Mapping):
        index = NameIndex(rows.states, "state")
        values[[*map(index.position, unseen)]] = as_floats([*unseen.values()], "unseen")
    elif isinstance(unseen, Real):
        values[:] = float(unseen)
    elif unseen is not None:
        raise ModelError(f"unseen is {unseen!r:.60}; give a number, or a dict of them by state.")
    if (lacking := never_left & np.isnan(values)).any():
        row, count = int((going_on & lacking[rows.targets]).argmax()), np.count_nonzero(lacking)
        others = f" So are {count - 1:,} more." if count > 1 else ""
        raise ModelError(
            f"{rows.table.place(row)}: state {rows.states[rows.targets[row]]!r} is reached without "
            f"done, but never left, so the log cannot tell its value.{others} Mark the step as "
            f"done, or give that value, as in {setting('unseen', 0)}."
        )
    return np.where(never_left, values, 0.0)
