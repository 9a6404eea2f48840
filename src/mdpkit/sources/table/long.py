"""From the long table, however it was held, to a draft."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

from mdpkit.errors import ModelError, setting
from mdpkit.model.draft import Draft
from mdpkit.model.metadata import Metadata
from mdpkit.model.names import NameIndex, given_names
from mdpkit.sources.drafting import Listing
from mdpkit.sources.table.cells import EVERY_STATE
from mdpkit.sources.table.checked import Rows
from mdpkit.sources.table.columns import MODEL_ROLES, NAMED, PAYING, as_named, naming
from mdpkit.sources.table.doubts import doubt_names, without_wildcard
from mdpkit.sources.table.periods import by_step, require_every_step
from mdpkit.sources.table.rewards import Paid, add_rewards
from mdpkit.sources.table.rows import HEADER, Book, Table


def table_draft(
    book: Book, states: Iterable[Any] | None, actions: Iterable[Any] | None, minimize: bool | None
) -> Draft:
    """One transition a row. A row with only a state declares it, and may give its payoff."""
    states = None if states is None else given_names(states, "state")
    periods = None
    if any("period" in table.roles for table in (book.transitions, *book.rewards)):
        book, periods = by_step(book)
    rows = Rows(book.transitions)
    notes = [*book.notes, *(doubt_names(rows) if states is None else ())]
    if not isinstance(states, tuple) or EVERY_STATE not in states:
        rows = without_wildcard(rows)
    default = _default_reward(book)
    minimize = default == "cost" if minimize is None else minimize
    rows.rename(states, actions)
    notes += column_notes((rows.table, *book.rewards), "table")
    if periods:
        require_every_step(rows, periods)
    paid = {role: rows.paid(role) for role in rows.table.paid}
    kept, place = rows.sound_part()
    paid = {role: Paid(each[kept], ends) for role, (each, ends) in paid.items()}
    moves = rows.sources[kept], rows.choices[kept], rows.targets[kept]
    if book.rewards and not rows.problems:
        index = NameIndex(rows.states, "state")
        indices = index, NameIndex(rows.actions, "action"), index
        keys = dict(zip(MODEL_ROLES[:3], zip(indices, moves, strict=True), strict=True))
        if periods and rows.steps is not None:
            keys["period"] = NameIndex(periods, "period"), rows.steps[kept]
        add_rewards(paid, book.rewards, keys)
    rewards = paid[default].by_transition if default in paid else None
    named = {r.removeprefix(NAMED): paid[r].by_transition for r in paid if r not in PAYING}
    done = None if rows.done is None else rows.done[kept]
    dated = tuple(rows.actions) * len(periods) if periods else rows.actions
    chances = rows.chances[kept] if "probability" in rows.table.roles else moves[0] * math.nan
    ends = rows.intervals and (rows.intervals[0][kept], rows.intervals[1][kept])
    listing = Listing(
        moves[0], rows.dated_choices(kept), moves[2], chances, rewards, done, named, ends
    )
    draft = dataclasses.replace(
        listing.draft(rows.states, dated, place),
        actions_by_step=rows.actions if periods else None,
        terminal_rewards=rows.payoffs(paid, minimize),
        discount=book.discount,
        minimize=minimize,
        about=Metadata(notes=tuple(notes)),
    )
    rows.raise_if_any(draft)
    return draft


def column_notes(tables: Sequence[Table], kind: str) -> list[str]:
    """What to say of columns that are missing, or were left out."""
    notes = []
    if not any(table.paid for table in tables):
        notes.append(f"The {kind} has no reward or cost column, so every reward is 0.")
    if unused := [str(header) for table in tables for header in table.unused.values()]:
        notes.append(f"These columns were not used: {', '.join(unused)}.")
    return notes


def _default_reward(book: Book) -> str | None:
    """The role of the column that is the model's own reward."""
    tables = *book.rewards, book.transitions
    roles = [role for table in tables for role in table.paid]
    for table in tables:
        unpaid = not table.paid and (table is not book.transitions or not roles)
        first = min(table.roles.values())  # columns before it may be a frame's index
        spare = [*table.unused.values(), *(h for h in table.headers[first:] if h == "")]
        if unpaid and spare:
            raise ModelError(
                f"{table.place(HEADER)}: there is no reward or cost column among "
                f"{', '.join(map(str, table.headers[:20]))}. Call one 'reward' or 'cost', or "
                f"{naming('reward', spare[0] or 'HEADER')}."
            )
    if {*PAYING} <= {*roles}:
        raise ModelError(
            f"{tables[0].place(HEADER)}: there are both rewards and costs. Combine them in one "
            f"column, or read the transitions alone with {setting('sheet')}. {as_named('NAME')}."
        )
    return min(roles, key=lambda role: role not in PAYING, default=None)
