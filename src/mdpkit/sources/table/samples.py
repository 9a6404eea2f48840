"""A model fitted to a log of steps."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, naming_unknown_keywords, setting
from mdpkit.model.arrays import Bools, Floats, Ints, as_floats
from mdpkit.model.build import build
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.model.names import NameIndex, ordered_names
from mdpkit.sources.drafting import Listing, configured, positions_in
from mdpkit.sources.table.checked import INCOMPLETE, Rows
from mdpkit.sources.table.columns import NAMED, PAYING, simplified
from mdpkit.sources.table.log_columns import TRUE_ENDS
from mdpkit.sources.table.log_table import log_table
from mdpkit.sources.table.long import column_notes
from mdpkit.sources.table.rows import HEADER, Coded, Table
from mdpkit.sources.table.spelling import misspellings, rounding_twins
from mdpkit.sources.table.stated_discount import stated_discount

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?|-?\d\.\d{1,30}e\+0\d")  # or as savetxt has it
_NOTE = (
    "This model is fitted to {:,} logged step{}: its values and bound are the fitted model's, not "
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
    """The `MDP` whose probabilities are the shares in a log, and whose rewards are its means.

    `log` is a frame, dicts, tuples or a table file, with a state, an action, a next state and a
    reward, and optionally `done` and `count`. Columns are known as in `from_table`; without
    headers, `columns` lists them, as in `["s", "a", "r", "sp"]`. A state has only the actions that
    were seen in it. One that is reached without `done`, but never left, is worth `unseen`: a
    number, or a dict by state. The other keywords are as in `from_table` and `load`.
    """
    table = log_table(log, columns, sheet, encoding)
    rows = Rows(table, log=True)
    counts, kept = rows.chances, ~rows.skipped & (rows.chances != 0)
    odd = ~rows.skipped & ~np.isnan(counts) & ((counts < 0) | (counts > 2**53) | (counts % 1 != 0))
    rows.report(odd, lambda row: f"the count is {counts[row]:g}. Give a whole number, 0 or more.")
    rows.report(rows.skipped & (rows.sources >= 0), INCOMPLETE)
    if states is None:
        ends = [rows.sources, rows.targets]
        rows.states, (rows.sources, rows.targets) = _tidied(rows.states, ends, "state", table)
    if actions is None:
        rows.actions, (rows.choices,) = _tidied(rows.actions, [rows.choices], "action", table)
    rows.rename(states, actions)
    paid = {role: rows.paid(role).by_transition[kept] for role in table.paid}
    done = _ended(rows)
    unnamed = kept & (rows.targets < 0) & ~rows.broken
    rows.report(unnamed & ~done, "the next state is empty, but the step is not done.")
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
    steps = int(counts[kept].sum())
    notes = [_NOTE.format(steps, "s" * (steps > 1)), *column_notes([table], "log")]
    if "count" in table.roles:
        notes.append(f"The column {table.headers[table.roles['count']]} gives the counts.")
    draft.discount = stated_discount(getattr(table, "titles", ()), table.place(HEADER), notes)
    mdp = build(configured(draft, discount, minimize, start, labels, rescale=True))
    name = Path(log).name if isinstance(log, str | PathLike) else "a log"
    about = Metadata(f"Fitted to {name}", notes=tuple(notes), fitted=True)
    return dataclasses.replace(mdp, about=about)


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
    texts = [*map(str, names)] if {*map(type, names)} <= {str, int, float} else []
    if any("." in text for text in texts) and all(map(_WHOLE.fullmatch, texts)):
        numbers = [int(Decimal(text)) for text in texts]
        if numbers == [*map(Decimal, texts)]:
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
        going_on & rows.marking(meant)[rows.targets],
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
