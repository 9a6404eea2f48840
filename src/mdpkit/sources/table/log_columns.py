"""Which column of a log holds what. Nothing in a log would show a wrong guess, so none is made."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.sources.table.cells import is_blank
from mdpkit.sources.table.columns import (
    ENDS,
    PAYING,
    checked_roles,
    find_roles,
    names_amount,
    names_remark,
    names_rule,
    naming,
    role_of,
    simplified,
    words_of,
)
from mdpkit.sources.table.rows import HEADER, Table

TRUE_ENDS = "terminated terminations terminals terminal isterminal"  # never set by a time limit
_NAMES = {  # the first that a log has wins, and over a table's other usual ones
    "state": "state obs observation observations states",
    "action": "action actions",
    "next_state": "nextstate nextobs nextobservation nextobservations nextstates",
    "done": f"{TRUE_ENDS} done dones isdone ended finished episodeend episodedone gameover",
    "count": "count counts cnt frequency freq occurrences",
}
_TRUNCATED = re.compile(r"trunc(ated|ations?)?s?$|timed?outs?$")
_PERHAPS = {
    "count": re.compile(
        r"0|n|nn|num|number|size|len|w|weights?|visits|times|.+count|"
        r"(n|no|num|number)(of)?(obs|observations|rows|samples|cases|transitions|times)"
    ),
    "done": re.compile(
        r"d|end|term|(is)?(last|final|absorbing)|masks?|continues?|.*(done|terminal|terminated)s?"
    ),
}
_REMARKS = "period", "step", "epoch"  # which only number a log's steps
_NUMBERING = re.compile(
    r"(ep|episode|traj|trajectory|run|trial|(time ?)?step|epoch)( ?(no|num|number|idx|index))?|"
    r"t|time(stamp)?|seed|.* id"
)


def with_roles(table: Table, columns: Mapping[str, str | None]) -> Table:
    """The counts stand in for a model's probabilities. A role that is given as None has none."""
    place, simple = table.place(HEADER), {simplified(h): h for h in reversed(table.headers)}
    absent = {role for role in columns.keys() & {*_PERHAPS, *PAYING} if is_blank(columns[role])}
    named: dict[str, Any] = {role: name for role, name in columns.items() if role not in absent}
    own: dict[str, Any] = {
        role: named.pop(role) for role in ("count", "truncated") if role in named
    }
    given: dict[str, Any] = dict(checked_roles(named)) | own
    for role, names in _NAMES.items():
        found = [simple[name] for name in names.split() if name in simple]
        found = [header for header in found if header not in given.values()]
        if found and role not in {*given, *absent}:
            given[role] = found[0]
    roles = find_roles(table.headers, given, [*given, "state", "action", "next_state"], place)
    if "probability" in roles:
        raise ModelError(
            f"{place}: a log has no column {table.headers[roles['probability']]!r}. Read a model "
            "with from_table or load; or delete the column."
        )
    left_out = {at for role, at in roles.items() if role in absent}
    for role in absent & _PERHAPS.keys():
        meant = re.compile("|".join([_PERHAPS[role].pattern, *_NAMES[role].split()]))
        left_out |= {at for at, h in enumerate(table.headers) if meant.fullmatch(simplified(h))}
    roles = {r: at for r, at in roles.items() if r not in ("period", *ENDS, *absent)}
    for at, header in enumerate(table.headers):
        if at not in roles.values() and _TRUNCATED.search(simplified(header)):
            roles[f"truncated {at}"] = at
    table = dataclasses.replace(table, roles=roles)
    # A return only sums the rewards.
    sums = {at for at, header in table.unused.items() if "return" in simplified(header)}
    table.refuse_second_amount(given, sorted(table.unused.keys() - sums - left_out))
    _refuse_unread(table, [role for role in _PERHAPS if role not in {*roles, *absent}])
    if not table.paid and absent.isdisjoint(PAYING):
        _refuse_unread_reward(table, {*roles.values(), *left_out})
    if "count" in roles:
        return dataclasses.replace(table, roles=roles | {"probability": roles["count"]})
    return table.with_numbers("probability", np.ones(len(table.cells[0]), np.int64))


def _refuse_unread(table: Table, lacking: Sequence[str]) -> None:
    place = table.place(HEADER)
    for at, header in table.unused.items():
        name = simplified(header)
        for role in lacking:
            if _PERHAPS[role].fullmatch(name) and table.says_something(at, True):
                means = "how often each step was seen" if role == "count" else "1 at an end"
                raise ModelError(
                    f"{place}: the column {header!r} may bear on the answer. If it is {means}, "
                    f"{naming(role, header)}. If not, recode it so, or leave it out with "
                    f"{setting('columns', {role: ''})}."
                )
        remark = name in _REMARKS or _PERHAPS["done"].fullmatch(name) or role_of(header, {})
        if names_rule(header) and not remark and table.says_something(at, True):
            raise ModelError(
                f"{place}: the column {header!r} seems to bear on the answer, but would be left "
                "out. Delete the column, or rename it if it is only a remark."
            )


def _refuse_unread_reward(table: Table, settled: set[int]) -> None:
    """In a log with no reward, any numbers may be one, unless they only number its steps."""
    headers = table.headers
    for at in sorted(range(len(headers)), key=lambda at: not names_amount(headers[at])):
        header = headers[at]
        known = at in settled or role_of(header, {}) or names_remark(header, at)
        if known or _NUMBERING.fullmatch(words_of(header)):
            continue
        if table.says_something(at, True) or (names_amount(header) and table.holds_amounts(at)):
            raise ModelError(
                f"{table.place(HEADER)}: it is unclear what a step pays, as no column is called "
                f"reward or cost. If it is the column {header!r}, rename it, or "
                f"{naming('reward', header or 'HEADER')}. If the log has no rewards, say so with "
                f"{setting('columns', {'reward': ''})}."
            )
