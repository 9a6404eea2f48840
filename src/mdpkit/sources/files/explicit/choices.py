"""The transitions of an explicit model."""

import dataclasses
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from mdpkit.errors import setting
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.draft import Draft
from mdpkit.sources.drafting import Listing, found_in, joined_keys, ranks
from mdpkit.sources.files import checkers
from mdpkit.sources.files.text_lines import Lines, distinct_words, nonempty

_TYPE_COMMENT = re.compile(r"# Transitions \((.+)\)")
_KIND_BY_COUNTS = {2: "dtmc", 3: "mdp", 4: "pomdp"}


class Entries(NamedTuple):
    """A number for each of some transitions, with the line and the action label of each."""

    lines: Lines
    sources: Ints
    choices: Ints
    targets: Ints
    values: Floats
    labels: pl.Series
    intervals: tuple[Floats, Floats] | None = None  # of probabilities, which are then NaN
    row_states: Ints | None = None  # in the row form, the state of every line


@dataclass
class Model:
    draft: Draft
    row_choices: Ints  # each row's number within its state, as the files refer to it
    kind: str
    counted: bool  # PRISM's dialect, in which each file starts with its counts
    initial: Bools | None
    notes: list[str]


def read_transitions(lines: Lines, rescale: bool) -> Model:
    """PRISM's dialect starts with counts, and Storm's with the model's type."""
    comments = lines.starting("#")
    declared = _TYPE_COMMENT.search("\n".join(lines.text.filter(comments)))
    kind = checkers.checked_type(declared[1], lines.file) if declared else None
    lines = nonempty(lines[~comments])
    counts = read_counts(lines)
    if counts is None:
        kind = checkers.checked_type(lines.text[0], lines.place(0))
    elif len(counts) in _KIND_BY_COUNTS:
        checkers.require_states(counts[0], lines.place(0))
    else:
        lines.fail(0, "expected `states choices transitions`, or a type such as `mdp`.")
    form = kind if counts is None else _KIND_BY_COUNTS[len(counts)]
    assert form is not None
    body, most = lines[1:], counts[0] if counts else 2**31 - 1
    marks = body[body.starting("-")]  # `- - state - observation` makes a state initial
    starts = marks.indices(marks.text.str.extract(r"^[-\s]*(\S*)"), "initial state", most)
    entries = read_entries(body[~body.starting("-")], form, most, "probability")
    lines.problems.raise_if_any()
    if kind is None and form == "dtmc" and not rescale:
        _refuse_rates(entries)

    n_states = counts[0] if counts else _count_states(entries, form)
    draft, row_choices = _draft(entries, n_states)
    if counts:
        check_count(lines, "transitions", counts[1 if form == "dtmc" else 2], len(entries.values))
        if form != "dtmc":
            check_count(lines, "choices", counts[1], len(row_choices))
    notes = [checkers.POMDP_NOTE] if form == "pomdp" else []
    if stuck := n_states - len(np.unique(draft.row_states)):
        notes.append(f"{stuck:,} states have no choices, so they are never left.")
    initial = checkers.label_masks({"init": starts}, n_states)["init"] if len(starts) else None
    return Model(draft, row_choices, form, counts is not None, initial, notes)


def read_counts(lines: Lines) -> list[int] | None:
    """The first line's numbers, if it holds only counts."""
    counted = len(lines) and re.fullmatch(r"([0-9]{1,30}\b\s*)+", lines.text[0])
    return [*map(int, lines.text[0].split())] if counted else None


def check_count(lines: Lines, what: str, declared: int, found: int) -> None:
    if declared != found:
        lines.fail(
            0,
            f"this line declares {declared:,} {what}, but the file has {found:,}. It is cut short, "
            "or the count is wrong.",
        )


def read_entries(lines: Lines, kind: str, n_states: int, what: str) -> Entries:
    """One transition a line or, in the row form `0 0.4:0 0.6:1 east`, one choice a line."""
    if lines.text.str.contains("[", literal=True).any():  # an interval is one word
        closed_up = lines.text.str.replace_all(r"\[\s*([^\s,]*)\s*,\s*([^\s\]]*)\s*\]", "[$1,$2]")
        lines = dataclasses.replace(lines, text=closed_up)
    first = next((line for line in lines.text if not line.isdecimal()), None)
    if len(lines) and (first is None or re.match(r"\S+\s+\S+:\d", first)):
        return _row_entries(lines, n_states, what)
    layout = ["state", *(["choice"] if kind != "dtmc" else []), "next", what]
    observed = kind == "pomdp" and what == "probability"
    if observed:
        layout.append("observation")
    fields = lines.fields(len(layout), len(layout) + 1, f"{' '.join(layout)} [action]")
    column = dict(zip([*layout, "action"], fields, strict=True))
    sources = lines.indices(column["state"], "state", n_states)
    choices = lines.indices(column["choice"], "choice") if "choice" in column else sources * 0
    targets = lines.indices(column["next"], "next state", n_states)
    values, ends = _numbers(lines, column[what], what)
    return Entries(lines, sources, choices, targets, values, column["action"].fill_null(""), ends)


def _numbers(
    lines: Lines, words: pl.Series, what: str
) -> tuple[Floats, tuple[Floats, Floats] | None]:
    return lines.chances(words) if what == "probability" else (lines.reals(words, what), None)


def _row_entries(lines: Lines, n_states: int, what: str) -> Entries:
    words = lines.words()
    sources = lines.indices(words.list.first(), "state", n_states)
    lines.problems.raise_if_any()
    last = words.list.last()
    labelled = ~last.str.contains(":", literal=True) & (words.list.len() > 1)
    rows = pl.DataFrame({"words": words, "count": words.list.len() - 1 - labelled})
    rows = rows.select(pair=pl.col("words").list.slice(1, pl.col("count"))).with_row_index()
    rows = rows.filter(pl.col("pair").list.len() > 0).explode("pair")
    row, spread = rows["index"].to_numpy(), lines[rows["index"]]
    value, target = rows["pair"].str.splitn(":", 2).struct.unnest()
    spread.expect(target.is_null(), f"`state {what}:next ... [action]`")
    values, ends = _numbers(spread, value, what)
    choices = ranks(np.unique(sources, return_inverse=True)[1])
    moves = sources[row], choices[row], spread.indices(target, "next state", n_states)
    return Entries(spread, *moves, values, last.set(~labelled, "").gather(row), ends, sources)


def _refuse_rates(entries: Entries) -> None:
    """PRISM's older files do not say whether a chain's numbers are probabilities or rates."""
    sums = np.bincount(entries.sources, entries.values)
    if (entries.values > 1.001).any() or np.count_nonzero(sums > 1.001) > 1:
        why = f"its rows sum to over 1; if they are counts, give {setting('rescale', True)}"
        raise checkers.not_an_mdp(f"{entries.lines.file} ({why})", "continuous")


def _count_states(entries: Entries, kind: str) -> int:
    lines = nonempty(entries.lines)
    last, furthest = int(entries.sources.max()), int(entries.targets.max())
    if furthest > last and kind != "dtmc":
        lines.fail(
            int(entries.targets.argmax()),
            f"this leads to state {furthest}, but the file ends at state {last}. It is cut short; "
            "or else give the last state a transition to itself.",
        )
    checkers.require_states(max(last, furthest) + 1, lines.file)
    return max(last, furthest) + 1


def _draft(entries: Entries, n_states: int) -> tuple[Draft, Ints]:
    numbers, _ = checkers.numbered_actions(entries.choices)
    listing = Listing(entries.sources, entries.choices, entries.targets, entries.values)
    listing = listing._replace(intervals=entries.intervals)
    draft = listing.draft(range(n_states), numbers, entries.lines.place)
    row_choices = draft.row_actions
    if not (entries.labels != "").any():
        return draft, row_choices
    listed = joined_keys(entries.sources, entries.choices)
    labels = entries.labels.gather(found_in(joined_keys(draft.row_states, row_choices), listed))
    names, actions = checkers.named_actions(draft.row_states, row_choices, *distinct_words(labels))
    return dataclasses.replace(draft, actions=names, row_actions=actions), row_choices
