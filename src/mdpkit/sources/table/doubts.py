"""The names that are not what they seem: the wildcard, and slips."""

import dataclasses
from typing import Any

import numpy as np

from mdpkit.model.arrays import Bools, Ints
from mdpkit.model.faults import MOST_LISTED
from mdpkit.sources.table.cells import EVERY_STATE, is_whole
from mdpkit.sources.table.checked import Rows
from mdpkit.sources.table.columns import is_total
from mdpkit.sources.table.spelling import misspellings, rounding_twins

_DECLARE = "add a row that holds only its name, in the state column."


def without_wildcard(rows: Rows) -> Rows:
    """With the rows of `*` given to each state that has rows, but none of that action."""
    if isinstance(rows.states, range) or EVERY_STATE not in rows.states:
        return rows
    star = rows.states.index(EVERY_STATE)
    if rows.declared[star]:  # as a state with this name
        return rows
    starred = np.flatnonzero(rows.sources == star)
    rows.report(rows.targets == star, f"name the next state. If * is its name, {_DECLARE}")
    unclear = rows.dead_ends()
    unclear[rows.targets[starred[:1]]] &= len({*rows.targets[starred].tolist()}) > 1
    rows.report(
        unclear[rows.targets] & (rows.chances != 0) & (rows.targets != star),
        lambda row: (
            f"next state {rows.states[rows.targets[row]]!r} has no rows of its own, so it is "
            f"unclear whether {EVERY_STATE} covers it. Write out its rows or, if it is "
            f"terminal, {_DECLARE}"
        ),
    )
    rows.problems.raise_if_any()
    own = np.flatnonzero(rows.sources != star)
    listed = own[~rows.skipped[own]]
    firsts = listed[np.unique(rows.sources[listed], return_index=True)[1]]
    naming_rows, copies = firsts.repeat(len(starred)), np.tile(starred, len(firsts))
    added = ~np.isin(rows.pairs(naming_rows, copies), rows.pairs(own, own))
    table, at = rows.table.take(np.append(own, copies[added])), rows.table.roles["state"]
    cells = [*table.cells]
    cells[at] = rows.table.take(np.append(own, naming_rows[added])).cells[at]
    return Rows(dataclasses.replace(table, cells=cells))


def doubt_names(rows: Rows) -> list[str]:
    """Report the states that look like slips; return a note on the others that have no rows."""
    dead = rows.named(rows.dead_ends())
    _doubt_actions(rows)
    if not isinstance(rows.states, range) and not all(type(n) is int for n in rows.states):
        living, declared = rows.named(rows.living), {*rows.named(rows.declared)}
        unentered = ~rows.entered()
        unentered[-1] = False
        orphans = rows.named(unentered & rows.living & ~rows.declared)
        twins = {k: v for k, v in rounding_twins(rows.states).items() if not {k, v} & declared}
        slips = _slips(rows, misspellings(orphans, living)) if orphans else {}
        ends = misspellings(dead, [*living, *declared]) if dead else {}
        _doubt(rows, rows.targets, ends, "has no rows of its own", "terminal")
        _doubt(rows, rows.sources, slips, "is reached from no other state", "separate")
        twins = {k: v for k, v in twins.items() if k not in ends | slips}
        for codes in rows.sources, rows.targets:
            _doubt(rows, codes, twins, "differs from another only by rounding", "separate")
        _doubt_payoffs(rows, unentered & rows.declared & ~rows.living, bool(dead))
    shown = ", ".join(map(str, dead[:5])) + (", ..." if len(dead) > 5 else "")
    return [f"States with no rows of their own are terminal: {shown}."] if dead else []


def _doubt(rows: Rows, codes: Ints, meant: dict[Any, Any], why: str, kind: str) -> None:
    if meant:
        role = "next state" if codes is rows.targets else "state"
        rows.report(
            rows.marking(meant)[codes],
            lambda row: (
                f"{role} {(name := rows.states[codes[row]])!r} {why}. Did you mean "
                f"{meant[name]!r}? If it is a {kind} state, {_DECLARE}"
            ),
            breaks=False,
        )


def _sums(rows: Rows) -> dict[Any, dict[Any, float]]:
    """The sum of the probabilities, by state and action."""
    moving = (rows.sources >= 0) & (rows.choices >= 0)
    pairs, grouped = np.unique(rows.pairs(moving, moving), return_inverse=True)
    sums: dict[Any, dict[Any, float]] = {name: {} for name in rows.states}
    for pair, total in zip(pairs.tolist(), np.bincount(grouped, rows.chances[moving]), strict=True):
        sums[rows.states[pair >> 32]][rows.actions[pair % 2**32 % len(rows.actions)]] = total
    return sums


def _slips(rows: Rows, near: dict[Any, Any]) -> dict[Any, Any]:
    """Two states that each have the whole of the same action cannot be one."""
    sums = _sums(rows) if near else {}
    whole = {name: {a for a, total in own.items() if is_whole(total)} for name, own in sums.items()}
    return {name: meant for name, meant in near.items() if not whole[name] & whole[meant]}


def _doubt_actions(rows: Rows) -> None:
    """A slip splits an action in two, and rescaling would make each part whole."""
    words = [name for name in rows.actions if isinstance(name, str)]
    near = misspellings(words, words)
    split = [
        (rows.states.index(state), rows.actions.index(name))
        for state, own in (_sums(rows).items() if near else ())
        for name in own.keys() & near.keys()
        if near[name] in own and is_whole(own[name] + own[near[name]])
    ]
    for state, action in split[:MOST_LISTED]:
        rows.report(
            (rows.sources == state) & (rows.choices == action),
            lambda row: f"did you mean {near[rows.actions[rows.choices[row]]]!r}? Spell it alike.",
        )


def _doubt_payoffs(rows: Rows, stray: Bools, has_dead_ends: bool) -> None:
    """A payoff that nothing leads to may be a column's total, or meant for another name."""
    stray[stray] = [has_dead_ends or is_total(name) for name in rows.named(stray)]
    for role in rows.table.paid if stray.any() else ():
        paying = np.nan_to_num(rows.table.numbers(rows.table.roles[role])) != 0
        rows.report(
            stray[rows.sources] & paying & (rows.done is None or ~rows.done),
            "nothing leads here. Correct the name, delete the row, or mark it done.",
        )
