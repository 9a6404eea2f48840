"""Joins rewards that stand in tables of their own to the transitions."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import setting
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.faults import Faults, Words
from mdpkit.model.names import NameIndex
from mdpkit.sources.drafting import found_in
from mdpkit.sources.table.cells import EVERY_STATE
from mdpkit.sources.table.columns import as_named
from mdpkit.sources.table.rows import BLANK, HEADER, UNKNOWN, Table

Keys = Mapping[str, tuple[NameIndex, Ints]]  # the transitions' state, action, next state and step
_EVERY = -3  # as a state or a period


class Paid(NamedTuple):
    """A reward structure, with NaN where nothing has been said."""

    by_transition: Floats
    by_terminal_state: Floats


def add_rewards(paid: dict[str, Paid], tables: Sequence[Table], keys: Keys) -> None:
    """Fill in `paid`, by role. Each transition must get its reward from just one place."""
    problems, sources = Faults(), {}
    for table in tables:
        for role in table.paid:
            found, sources[role] = _joined(table, role, keys, problems), table
            before = paid.get(role, found)
            pairs = [*zip(before, found, strict=True)]
            if role in paid and any((~np.isnan(a) & ~np.isnan(b)).any() for a, b in pairs):
                problems.add(
                    f"{table.place(HEADER)}: another sheet gives these a {role} too. Add them up "
                    f"in one place, or read the transitions alone with {setting('sheet')}. "
                    f"{as_named('NAME')}."
                )
            paid[role] = Paid._make(np.fmax(a, b) for a, b in pairs)
    problems.raise_if_any()
    for role, table in sources.items():
        missing = np.flatnonzero(np.isnan(paid[role].by_transition))
        if "next_state" in table.roles:  # such a table usually lists only what is not 0
            paid[role].by_transition[missing] = 0
            continue
        named = {key: keys[key] for key in keys if key in table.roles}
        for codes in np.unique([column[missing] for _, column in named.values()], axis=1).T[:100]:
            which = (
                f"{k} {named[k][0].names[code]!r}" for k, code in zip(named, codes, strict=True)
            )
            problems.add(
                f"{table.place(HEADER)}: there is no {role} for {', '.join(which)}. Give one, "
                f"even if it is 0; the state {EVERY_STATE} stands for all the others."
            )
    problems.raise_if_any()


def _joined(table: Table, role: str, keys: Keys, problems: Faults) -> Paid:
    def report(faulty: Bools, words: Words) -> None:
        problems.report(faulty, table.place, words)

    def packed(columns: Any) -> Any:
        sizes = [len(keys[key][0].names) - _EVERY for key in on]
        return np.ravel_multi_index([column - _EVERY for column in columns], sizes)

    on, amounts = [key for key in keys if key in table.roles], table.numbers(table.roles[role])
    every = {key: {EVERY_STATE: _EVERY} for key in ("state", "period")}
    codes = np.array([table.positions(key, keys[key][0], every.get(key, {})) for key in on])
    dated = np.array([key == "period" for key in on])
    codes[dated[:, None] & (codes == BLANK)] = _EVERY
    for key, found in zip(on, codes, strict=True):
        report(found == UNKNOWN, partial(table.unknown, role=key, index=keys[key][0]))
    offered, moves = packed(codes), [keys[key][1] for key in on]
    rows = np.full(len(moves[0]), -1)
    # The closest row counts: the state's own before its period's own.
    options = ([own, _EVERY] if key in every else [own] for key, own in zip(on, moves, strict=True))
    for wanted in product(*options):
        rows = np.where(rows < 0, found_in(packed(wanted), offered), rows)
    states, sources = keys["state"]
    ends = (
        (on[0] == "state")
        & (codes[0] >= 0)
        & (codes == np.where(dated, _EVERY, BLANK)[:, None])[1:].all(axis=0)
    )
    ends &= ~np.isin(codes[0], sources)
    own = np.arange(len(amounts))
    used, repeated = ends | np.isin(own, rows), found_in(offered, offered) < own
    report(used & np.isnan(amounts), lambda row: table.no_number(row, table.roles[role]))
    report(repeated & (codes != UNKNOWN).all(axis=0), f"this {role} is given twice.")
    report(
        (codes >= BLANK).all(axis=0) & ~(used | repeated) & np.isfinite(amounts) & (amounts != 0),
        f"no transition has this {role}. Correct the row, or delete it.",
    )
    payoffs = np.full(len(states.names), np.nan)
    payoffs[codes[0, ends]] = amounts[ends]
    return Paid(np.append(amounts, np.nan)[rows], payoffs)
