"""A sheet of rewards or costs, as a long table of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.sources.table import columns, shapes
from mdpkit.sources.table.cells import EVERY_STATE, is_blank
from mdpkit.sources.table.frames import FrameTable, spelling
from mdpkit.sources.table.rows import HEADER
from mdpkit.sources.table.spelling import misspellings

PAID = re.compile(
    r"(?i)(?<![a-z])(?:reward|payoff|profit|"
    r"(?P<cost>cost[eo]?|kosten|coût|expense|expenditure|loss(?:es)?|penalt(?:y|ies)))s?(?![a-z])"
)
_ENDING = re.compile(r"(?<=\w{3})(e|e?s|ed|ing|e?ments?|al)\b")  # of "replace" and "replacement"
_KEYS = {"state", "action", "next_state"}
_WORDS = {  # that show the direction of amounts, but may also name an action
    "cost": re.compile(r"(?i)\b(spend(ing)?|outlay|capex|opex|fee|fine|charge|tax(es)?|bill)s?\b"),
    "reward": re.compile(
        r"(?i)\b(revenue|income|earning|gain|benefit|return|utilit(y|ies)|qaly|margin|pay)s?\b"
    ),
}
_AMOUNT = r"(cost|expense|spend|loss|penalt|fee|tax|profit|revenue|income|earning|benefit)"
_TURNED = re.compile(  # "Cost savings" are no costs, and "Lost profit" is no profit
    rf"(?i)(lost|fore?gone|avoided|saved)[\W_]+{_AMOUNT}|"
    rf"{_AMOUNT}[a-z]*[\W_]+(saving|saved|avoid|reduction|lost|fore?gone|benefit)"
)


class Narrowed(NamedTuple):
    """The one state or action that a sheet's amounts may be for, by its name or header."""

    key: str
    name: Any


def rewards_in(
    name: Any, table: FrameTable, moves: FrameTable, given: Mapping[str, str]
) -> FrameTable | Narrowed | None:
    """The sheet as a long table of rewards, if it lists them, or has a column for each action."""
    actions, word = moves.coded(moves.roles["action"]).names, PAID.search(str(name))
    table = _with_keys(table, moves, given)
    roles = {columns.role_of(header, given) for header in table.headers}
    subjects = PAID.sub("", str(name)).split() if word else []  # as Mend is of "Mend costs"
    listed = "state" in roles and any(map(columns.is_paid, roles))
    if shapes.is_long(table, given) or ({*subjects} & {*map(str, actions)} and not listed):
        return None
    role = _direction(name, table)
    amounts = [h for h in table.headers if columns.role_of(h, {}) in columns.PAYING]
    label, header = shapes.label_columns(table, given)[0], given.get(role, role)
    headed = shapes.headed_by(table, actions)
    dates = {*shapes.with_role(table, "period", given)} - headed.keys()  # an action may be "step"
    has_keys, numeric = roles & _KEYS or label in dates, numeric_columns(table) - {label} - dates
    keyed = table if has_keys else shapes.renamed(table, {label: given.get("state", "state")})
    grid = {at for at in numeric if at in headed or not columns.is_total(table.headers[at])}
    named = role.startswith(columns.NAMED)
    if (word or named or not moves.paid) and 2 * len(headed.keys() & grid) > len(grid):
        if shapes.leads_to(table, moves.coded(moves.roles["next_state"]).names, actions):
            return None
        if not role:
            raise ModelError(
                f"{table.place(HEADER)}: it is unclear whether these amounts are to be won or "
                "saved. Name the sheet Rewards or Costs, or write reward:NAME in its corner."
            )
        spread = {at: headed.get(at, table.headers[at]) for at in sorted(grid)}
        table = shapes.unpivoted(keyed, spread, given.get("action", "action"), header)
        table = table.take(np.flatnonzero(table.filled(-1)))
    elif not (has_keys and any(map(columns.is_paid, roles))):
        free = [at for at in numeric if columns.role_of(table.headers[at], given) not in _KEYS]
        if not (word and role and len(free) == 1 and bears(name, table, moves, given)):
            return None
        if _resemble(amounts := [table.headers[free[0]]], names_in(moves)):  # one action's, say
            return None
        table = shapes.renamed(keyed, {free[0]: header})  # the sheet's name says what it is
    table = _without_totals(table, moves, given)
    filled = np.sum([*map(table.filled, range(len(table.cells)))], axis=0)
    table = table.take(np.flatnonzero(filled > 1)).as_model(given, required=())  # without footnotes
    captions = [name, *(amount for amount in amounts if amount not in given.values())]
    for key in (key for key in ("state", "action") if key not in table.roles):
        if mentioned := _mentioned(captions, key, moves.coded(moves.roles[key]).names):
            return Narrowed(key, mentioned[0]) if _is_about(table, moves) else None
    _refuse_unread_keys(table, moves)
    return None if "action" not in table.roles and _resemble(subjects, actions) else table


def _refuse_unread_keys(table: FrameTable, moves: FrameTable) -> None:
    """Without its key, a row's amount would be paid for every state, action or next state."""
    lacking = [key for key in columns.MODEL_ROLES[:3] if key not in table.roles]
    for at, key in product(sorted({*range(len(table.cells))} - {*table.roles.values()}), lacking):
        header = table.headers[at]
        own = {spelling(cell) for cell in table.coded(at).names if not is_blank(cell)}
        if not own or columns.names_remark(header, at) or columns.is_total(header):
            continue
        known = {*map(spelling, moves.coded(moves.roles[key]).names)}
        if _numeric(table, at):
            doubtful = 2 * len(own & known) > len(own) or _resemble([header], known)
        else:
            doubtful = key != "next_state" or _resemble(own, known)
        if doubtful:
            raise ModelError(
                f"{table.place(HEADER)}: the column {header!r}, with {min(own - known or own)!r}, "
                f"may say which {' or '.join(lacking)} an amount is for. If so, give it that "
                "header, and spell its names as the transitions do. If it is only a remark, head "
                "it Notes."
            )


def _resemble(texts: Iterable[Any], names: Iterable[Any]) -> bool:
    """Whether any of `texts` is one of `names`, or a slip for one."""
    own, known = [*map(spelling, texts)], {*map(spelling, names)}
    return not known.isdisjoint(own) or bool(misspellings(own, [*known]))


def _mentioned(captions: Sequence[Any], key: str, names: Iterable[Any]) -> list[Any]:
    """The names that captions hold, as "Cost (major repairs)" or "State 3" does, longest first."""
    whole = " ".join(f" {columns.words_of(caption)} " for caption in captions)
    text, found = _ENDING.sub("", f"{whole} {PAID.sub('', whole)}"), []
    for name in names if key in whole else (name for name in names if isinstance(name, str)):
        words = columns.words_of(name)
        telling = isinstance(name, str) and any(map(str.isalpha, PAID.sub("", words)))
        if f" {_ENDING.sub('', words if telling else f'{key} {words}')} " in text:
            found.append(name)
    return sorted(found, key=lambda name: -len(str(name)))


def _is_about(table: FrameTable, moves: FrameTable) -> bool:
    """Whether it has rows, and under each of its keys something like the model's names."""
    known = {EVERY_STATE, *names_in(moves)}
    keys = (table.coded(table.roles[key]).names for key in _KEYS & table.roles.keys())
    return table.height > 0 and all(_resemble(own, known) for own in keys)


def _direction(name: Any, table: FrameTable) -> str:
    """The role of a sheet's amounts, by its name, corner or titles; "" if those do not say."""
    texts = [*map(str, (name, table.headers[0], *table.titles))]
    for role in (columns.role_of(text, {}) or "" for text in texts):
        if role.startswith(columns.NAMED):
            return role
    for text in (re.sub(r"(?i)\bnet of\b.*", "", text) for text in texts):
        if _TURNED.search(text):
            return ""
        if said := PAID.search(text):
            return "cost" if said["cost"] else "reward"
        if len(found := [role for role in _WORDS if _WORDS[role].search(text)]) == 1:
            return found[0]
    return {"r": "reward", "c": "cost"}.get(texts[0].casefold(), "")


def _with_keys(table: FrameTable, moves: FrameTable, given: Mapping[str, str]) -> FrameTable:
    """A column such as Treatment is known by its cells, if they are all the model's actions."""
    roles = [columns.role_of(header, given) for header in table.headers]
    texts = {
        at: {n for n in table.coded(at).names if not columns.is_total(n)}
        for at, role in enumerate(roles)
        if role is None and table.headers[at] and not _numeric(table, at)
    }
    known = {key: {*moves.coded(moves.roles[key]).names} for key in ("state", "action")}
    for key, other in ("state", "action"), ("action", "state"):
        fits = [at for at, own in texts.items() if own <= known[key] and not own <= known[other]]
        leading = key == "action" or fits == [0]  # a later column may hold next states
        if len(fits) == 1 and leading and key not in roles:
            table = shapes.renamed(table, {fits[0]: given.get(key, key)})
    return table


def _without_totals(table: FrameTable, moves: FrameTable, given: Mapping[str, str]) -> FrameTable:
    """Without the rows that only sum the others."""
    names, (codes,) = table.coded(shapes.label_columns(table, given)[0])
    totals = {*filter(columns.is_total, names)}
    totals -= names_in(moves) if totals else set()
    return table.take(np.flatnonzero(~np.array([*(n in totals for n in names), False])[codes]))


def names_in(moves: FrameTable) -> set[str]:
    return {spelling(name) for key in _KEYS for name in moves.coded(moves.roles[key]).names}


def _numeric(table: FrameTable, at: int) -> bool:
    return not np.isnan(table.leniently(at)).all()


def numeric_columns(table: FrameTable) -> set[int]:
    return {at for at in range(len(table.cells)) if _numeric(table, at)}


def bears(name: Any, table: FrameTable, moves: FrameTable, given: Mapping[str, str]) -> bool:
    """Whether a sheet speaks of amounts, and has rows for the model's states or actions."""
    labels = map(spelling, table.coded(shapes.label_columns(table, given)[0]).names)
    amounts = any(map(columns.names_amount, (name, *table.headers)))
    ends = columns.simplified(name).startswith("terminal")
    return (amounts or ends) and not {EVERY_STATE, *names_in(moves)}.isdisjoint(labels)
