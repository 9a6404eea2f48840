"""A model fitted to a log of steps."""

import dataclasses
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, naming_unknown_keywords, setting
from mdpkit.model.arrays import Bools, Floats, as_floats
from mdpkit.model.build import build
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.model.names import NameIndex, given_names
from mdpkit.sources.drafting import Listing, configured
from mdpkit.sources.table.checked import Rows
from mdpkit.sources.table.columns import (
    NAMED,
    PAYING,
    checked_roles,
    find_roles,
    names_amount,
    naming,
    simplified,
)
from mdpkit.sources.table.rows import HEADER, Table, listed_place, listed_rows

_LOG_NAMES = {  # beside a table's usual ones; each wins over those
    "state": "obs observation observations states",
    "action": "actions",
    "next_state": "nextobs nextobservation nextobservations nextstates",
    "reward": "rew",
    "done": "terminated terminations terminals dones",
    "count": "count counts n frequency freq",
    "truncated": "truncated truncations timeout timeouts",
}
_KEYS = "state", "action", "next_state"
_NOTE = (
    "This model is fitted to {:,} logged steps: its values and bound are the fitted model's, not "
    "the true ones. The best policy for a fitted model tends to earn less than it claims."
)


@naming_unknown_keywords
def from_samples(
    log: Any,
    *,
    columns: Mapping[str, str] | Sequence[str] | None = None,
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
    reward, and optionally `done` and `count`. Columns are known as in `from_table`; for tuples,
    `columns` may list them, as in `["s", "a", "r", "sp"]`. A state has only the actions that were
    seen in it. One that is reached without `done`, but never left, is worth `unseen`: a number,
    or a dict by state.
    """
    table, name = _table(log, columns, sheet, encoding)
    table = _with_roles(table, columns if isinstance(columns, Mapping) else {})
    rows = Rows(table)
    counts, kept = rows.chances, ~rows.skipped & (rows.chances != 0)
    odd = ~rows.skipped & ~np.isnan(counts) & ((counts < 0) | (counts > 2**53) | (counts % 1 != 0))
    rows.report(odd, lambda row: f"the count is {counts[row]:g}. Give a whole number, 0 or more.")
    rows.report(
        rows.skipped & (rows.sources >= 0),
        lambda _: "this row is incomplete. Complete it, or delete it.",
    )
    for kind, listed, names in ("state", states, rows.states), ("action", actions, rows.actions):
        if listed is None and not isinstance(names, range):
            _refuse_twins(names, kind, table)
    if states is not None:
        rows.states, (rows.sources, rows.targets) = rows.renamed(
            given_names(states, "state"), "state"
        )
    if actions is not None:
        rows.actions, (rows.choices,) = rows.renamed(given_names(actions, "action"), "action")
    paid = {role: rows.paid(role).by_transition[kept] for role in table.paid}
    done = np.zeros(len(kept), bool) if rows.done is None else rows.done
    if (
        "truncated" in table.roles
        and simplified(table.headers[table.roles.get("done", 0)]) == "done"
    ):
        done = done & ~rows.truths(table.roles["truncated"])  # a time limit is no end of the model
    rows.problems.raise_if_any()
    if not kept.any():
        raise ModelError(f"{table.place(HEADER)}: the log has no steps. Give one a row.")

    never_left = rows.among(rows.targets[kept & ~done]) & ~rows.among(rows.sources[kept])
    worth = _unseen_values(rows, never_left[:-1], kept & ~done, unseen)
    # A terminal state's value would be paid on a step that is done, too.
    targets = np.where(done & (worth[rows.targets] != 0), rows.sources, rows.targets)
    own = min(paid, key=lambda role: role not in PAYING, default=None)
    named = {role.removeprefix(NAMED): each for role, each in paid.items() if role not in PAYING}
    moves = rows.sources[kept], rows.choices[kept], targets[kept]
    places = np.flatnonzero(kept)
    draft = Listing(*moves, counts[kept], paid[own] if own else None, done[kept], named).draft(
        rows.states, rows.actions, lambda entry: table.place(int(places[entry]))
    )
    draft.counts, draft.minimize = draft.probabilities, own == "cost"
    draft.terminal_rewards = worth if worth.any() else None
    notes = [_NOTE.format(int(counts[kept].sum()))]
    if own is None:
        notes.append("The log has no reward or cost column, so every reward is 0.")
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
        given = dict(columns) if isinstance(columns, Mapping) else {}
        sheets = read_sheets(Request(file, format, given, sheet=sheet, encoding=encoding))[0]
        return sheets[sheet if sheet in sheets else only_sheet(sheets, [*sheets], given)], file.name
    rows = listed_rows(log)
    if isinstance(rows, list) and not (rows and all(isinstance(row, Mapping) for row in rows)):
        return _tuples(rows, None if isinstance(columns, Mapping) else columns), "a log"
    from mdpkit.sources.table.frames import frame_sheets

    if len(frames := frame_sheets(rows)) > 1:
        raise ModelError("A log is one table; join these frames.")
    return next(iter(frames.values())), "a log"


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
    """Logs have the reward before or after the next state. Only their kinds may tell which."""

    def kinds(column: list[Any]) -> set[Any]:
        types = {float if issubclass(t, np.floating) else t for t in {*map(type, column)}}
        found: set[Any] = {int if issubclass(t, np.integer) else t for t in types}
        return found | ({"negative"} if found == {int} and min(column) < 0 else set())

    known = kinds(cells[0])
    fits = [
        order
        for order, (after, paid) in (
            (["next_state", "reward"], cells[2:4]),
            (["reward", "next_state"], cells[3:1:-1]),
        )
        if all(issubclass(kind, Real) for kind in {*map(type, paid)})
        and (kinds(after) <= known or not kinds(after) <= {int, float, "negative"})
    ]
    if len(fits) != 1 or len(cells) > 5:
        raise ModelError(
            "It is unclear in which order these steps have their parts. List them, as in "
            f"{setting('columns', ['state', 'action', 'reward', 'next_state', 'done'])}."
        )
    return ["state", "action", *fits[0], "done"][: len(cells)]


def _with_roles(table: Table, columns: Mapping[str, str]) -> Table:
    """The counts stand in for a model's probabilities. A `step` column only numbers the steps."""
    place, simple = table.place(HEADER), {simplified(h): h for h in reversed(table.headers)}
    given = dict(checked_roles({k: v for k, v in columns.items() if k != "count"}))
    given |= {"count": columns["count"]} if "count" in columns else {}
    for role, names in _LOG_NAMES.items():
        found = [
            simple[n] for n in names.split() if n in simple and simple[n] not in given.values()
        ]
        if (
            found
            and role not in given
            and (role == "done" or simplified(role) not in simple.keys() - {*names.split()})
        ):
            given[role] = found[0]
    roles = find_roles(table.headers, given, [*given, *_KEYS], place)
    if "probability" in roles:
        raise ModelError(
            f"{place}: a log has no column {table.headers[roles['probability']]!r}. Read a model "
            "with from_table or load; or delete the column."
        )
    roles = {r: at for r, at in roles.items() if r not in ("period", "low", "high")}
    table = dataclasses.replace(table, roles=roles)
    amounts = [header for header in table.unused.values() if names_amount(header)]
    if roles.keys() >= {*PAYING} or (amounts and not table.paid):
        header = amounts[0] if amounts else table.headers[roles["cost"]]
        raise ModelError(
            f"{place}: it is unclear what a step pays. Keep one column called reward or cost, or "
            f"{naming('reward', header)}."
        )
    if "count" in roles:
        return dataclasses.replace(table, roles=roles | {"probability": roles["count"]})
    return table.with_numbers("probability", np.ones(len(table.cells[0]), np.int64))


def _refuse_twins(names: Sequence[Any], kind: str, table: Table) -> None:
    """In a log, no row's sum would show a slip."""
    seen: dict[str, str] = {}
    for name in (name for name in names if isinstance(name, str)):
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(". ")
        if len(plain) > 1 and seen.setdefault(plain, name) != name:
            raise ModelError(
                f"{table.place(HEADER)}: the {kind}s {seen[plain]!r} and {name!r} seem to be the "
                f"same. Spell them alike, or list both in from_samples({kind}s=)."
            )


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
