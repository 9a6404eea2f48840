"""The `numStates` format of planning courses, such as IIT Bombay's CS 747."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from mdpkit.model.arrays import Ints
from mdpkit.model.draft import Draft
from mdpkit.model.metadata import Metadata
from mdpkit.sources.drafting import Listing
from mdpkit.sources.files.checkers import require_states
from mdpkit.sources.files.opening import Request
from mdpkit.sources.files.text_lines import Lines, read_lines

_SETTINGS = "numstates", "numactions", "start", "end", "mdptype", "discount"
_TYPES = "episodic", "continuing"


def read(request: Request) -> Draft:
    """The model in a file of `transition state action next reward probability` lines."""
    lines = read_lines(request)
    lines = lines[~lines.starting("#")]
    is_entry = lines.starting("transition")
    settings, entries = _settings(lines[~is_entry]), lines[is_entry]

    def setting(key: str) -> pl.Series:
        return settings[key].fields(2, 2, f"{key} NUMBER")[1]

    n_states, n_actions = (
        int(settings[key].indices(setting(key), "count")[0]) for key in _SETTINGS[:2]
    )
    discount = settings["discount"].reals(setting("discount"), "discount")
    settings["discount"].report((discount < 0) | (discount > 1), "give a discount from 0 to 1.")
    lines.problems.raise_if_any()
    require_states(n_states, settings["numstates"].place(0))
    _, source, choice, target, reward, chance = entries.fields(
        6, 6, "transition state action next reward probability"
    )
    sources = entries.indices(source, "state", n_states)
    columns: Any = (
        sources,
        entries.indices(choice, "action", n_actions),
        entries.indices(target, "next state", n_states),
        entries.reals(chance, "probability"),
        entries.reals(reward, "reward"),
    )
    starts, ends = (_states(settings.get(key), n_states) for key in ("start", "end"))
    lines.problems.raise_if_any()

    kept = np.flatnonzero(~np.isin(sources, ends))
    listing = Listing(*(column[kept] for column in columns))
    draft = listing.draft(range(n_states), range(n_actions), lambda i: entries.place(int(kept[i])))
    unlisted = n_states - len(np.union1d(draft.row_states, ends))
    note = f"{unlisted:,} states have no transitions, so they are terminal, though not under `end`."
    return dataclasses.replace(
        draft,
        discount=float(discount[0]),
        start=dict.fromkeys(starts.tolist(), 1 / len(starts)) if len(starts) else None,
        labels={"end": ends.tolist()} if len(ends) else {},
        about=Metadata(notes=(note,) if unlisted else ()),
    )


def _settings(lines: Lines) -> dict[str, Lines]:
    keys = lines.words().list.first().str.to_lowercase()
    lines.expect(~keys.is_in([*_SETTINGS, *_TYPES]), "`transition`, or a setting like `discount`")
    lines.report(~keys.is_first_distinct() & keys.is_in(_SETTINGS), "this setting is given twice.")
    settings = {key: lines[keys == key][:1] for key in _SETTINGS if key in keys}
    for key in "numStates", "numActions", "discount":
        if key.lower() not in settings:
            lines.fail(len(lines), f"there is no `{key}` line. Add it, or get the whole file.")
    return settings


def _states(line: Lines | None, n_states: int) -> Ints:
    """The states that a setting lists, where -1 stands for none."""
    listed = [] if line is None else [word for word in line.text[0].split()[1:] if word != "-1"]
    if line is None or not listed:
        return np.empty(0, np.int32)
    repeated = line[pl.zeros(len(listed), pl.UInt32, eager=True)]
    return np.unique(repeated.indices(pl.Series(listed), "state", n_states))
