"""Storm's direct encoding: a header, then nested `state`, `action` and transition lines."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.draft import Draft
from mdpkit.sources.drafting import ranks
from mdpkit.sources.files import checkers
from mdpkit.sources.files.opening import Request
from mdpkit.sources.files.text_lines import Lines, distinct_words, read_lines

_SECTIONS = (
    "type",
    "value_type",
    "parameters",
    "placeholders",
    "reward_models",
    "nr_states",
    "nr_choices",
)
_OBSERVATION = r"^\{[^}]*\}\s*"
_NESTED = r"^\[((?:[^\[\]]|\[[^\[\]]*\])*)\](.*)$"
_REWARD_LINE = re.compile(r"@reward_models\r?\n([^\r\n]*)")
_LABEL = re.compile(r'"([^"]*)"|(\S+)')


@dataclass
class _Header:
    kind: str
    n_states: int
    n_choices: int | None
    reward_names: list[str]
    placeholders: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, str] = field(default_factory=dict)  # the placeholders that are such


def read(request: Request) -> Draft:
    """The model in a DRN file."""
    lines = read_lines(request)
    from_prism = (lines.text.head(3) == "// Exported by prism").any()
    lines = lines[~lines.starting("//")]
    marks = (lines.text == "@model").arg_true()
    if not len(marks):
        lines.fail(len(lines), "there is no @model line. The file is cut short, or is not DRN.")
    header, body = _header(lines[: marks[0]]), lines[marks[0] + 1 :]
    is_state, is_action = body.starting("state"), body.starting("action")
    states, actions, entries = body[is_state], body[is_action], body[~is_state & ~is_action]
    row_states, row_ptr, row_lines = _nesting(body, is_state.to_numpy(), is_action.to_numpy())

    number, rest = _first_word(states.text.str.slice(len("state")))
    states.report(
        states.indices(number, "state") != np.arange(len(states)),
        lambda line: f"expected state {line}. List the states in order, from 0.",
    )
    if header.kind == "pomdp":  # Storm has written the observation before and after the rewards
        rest = rest.str.replace(_OBSERVATION, "")
    state_rewards, rest = _bracketed(states, rest, header)
    labels = _labels(rest.str.replace(_OBSERVATION, "") if header.kind == "pomdp" else rest)
    name, rest = _first_word(actions.text.str.slice(len("action")))
    action_rewards, rest = _bracketed(actions, rest, header)
    actions.expect(rest != "", "`action NAME [rewards]`")
    target, chance = entries.text.str.splitn(":", 2).struct.unnest()
    entries.expect(chance.is_null(), "`state`, `action` or `target : probability`")
    target = target.str.strip_chars_end().set(chance.is_null(), None)
    targets = entries.indices(target, "next state", header.n_states)
    chance = chance.str.strip_chars()
    chance = chance.replace(header.intervals) if header.intervals else chance
    probabilities, ends = entries.chances(chance, header.placeholders)
    _check_counts(body, header, len(states), len(row_states))
    lines.problems.raise_if_any()

    written = is_action.to_numpy()[row_lines]
    spellings, numbered = distinct_words(name)
    codes = np.zeros(len(row_states), np.int32)
    codes[written] = numbered + 1
    names = ["", *("" if word == "__NOLABEL__" else word for word in spellings)]
    action_names, row_actions = checkers.named_actions(row_states, ranks(row_states), names, codes)

    def structure(position: int) -> checkers.RewardStructure:
        of_choices = np.zeros(len(row_states))
        if position < len(action_rewards):
            of_choices[written] = action_rewards[position]
        of_states = state_rewards[position] if position < len(state_rewards) else None
        return checkers.RewardStructure(of_states, of_choices)

    def locate(row: int, entry: int | None) -> str:
        return body.place(int(row_lines[row])) if entry is None else entries.place(entry)

    count = max(len(header.reward_names), len(state_rewards), len(action_rewards))
    structures = [*enumerate(_reward_names(header, count, request))]
    if from_prism:  # which writes its last structure first
        structures.reverse()
    rewards = {name or str(k): structure(at) for k, (at, name) in enumerate(structures, 1)}
    rows = row_states, row_actions, row_ptr, targets, probabilities
    draft = Draft(range(header.n_states), action_names, *rows, labels=labels, locate=locate)
    draft.intervals = ends
    notes = [checkers.POMDP_NOTE] if header.kind == "pomdp" else []
    return checkers.completed(draft, labels.get("init"), rewards, notes)


def _header(lines: Lines) -> _Header:
    starts = lines.starting("@").arg_true().to_list()
    if not starts or starts[0]:
        lines.fail(0, "expected `@type: MDP`.")
    values, sections = {}, {}
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        key, _, inline = lines.text[start][1:].partition(":")
        if key not in _SECTIONS or key in sections:
            lines.fail(start, f"expected each of @{', @'.join(_SECTIONS)} at most once.")
        sections[key] = lines[start:end]
        values[key] = " ".join([inline, *lines.text[start + 1 : end]]).strip()
    for key in "type", "nr_states":
        if key not in values:
            lines.fail(len(lines), f"the header has no @{key}. Add it before @model.")
    kind = checkers.checked_type(values["type"], sections["type"].place(0))
    if values.get("parameters"):
        raise checkers.not_an_mdp(sections["parameters"].place(0), "parametric")
    for key in values.keys() & {"nr_states", "nr_choices"}:
        if not re.fullmatch("[0-9]{1,30}", values[key]):
            sections[key].fail(0, f"@{key} is {values[key][:40]!r}. Give a whole number.")
    n_choices = int(values["nr_choices"]) if "nr_choices" in values else None
    names = values.get("reward_models", "").split()
    header = _Header(kind, int(values["nr_states"]), n_choices, names)
    checkers.require_states(header.n_states, sections["nr_states"].place(0))
    if "placeholders" in sections:
        defined = sections["placeholders"][1:]
        name, value = defined.text.str.splitn(":", 2).struct.unnest()
        defined.expect(value.is_null(), "`$name : value`")
        name, value = name.str.strip_chars(), value.str.strip_chars()
        wide = value.str.starts_with("[").fill_null(False)
        header.intervals = dict(zip(name.filter(wide), value.filter(wide), strict=True))
        numbers = defined[~wide].reals(value.filter(~wide), "placeholder").tolist()
        header.placeholders = dict(zip(name.filter(~wide), numbers, strict=True))
    return header


def _reward_names(header: _Header, count: int, request: Request) -> list[str]:
    """Only the spacing of the header's line shows where a structure without a name stands."""
    names = header.reward_names
    if 0 < len(names) < count and (line := _REWARD_LINE.search(request.text())):
        names = line[1].split(" ")
    return [*names, *[""] * count][:count]


def _nesting(body: Lines, is_state: Bools, is_action: Bools) -> tuple[Ints, Ints, Ints]:
    """Each row's state, entries and line. A chain's transitions may follow `state` directly."""
    if len(body) and not is_state[0]:
        body.fail(0, "expected `state 0`.")
    is_entry = ~is_state & ~is_action
    opens = is_action.copy()
    opens[:-1] |= is_state[:-1] & is_entry[1:]
    row_lines = np.flatnonzero(opens)
    row_ptr: Any = np.append(np.cumsum(is_entry)[row_lines], np.count_nonzero(is_entry))
    return np.cumsum(is_state)[row_lines] - 1, row_ptr, row_lines


def _check_counts(body: Lines, header: _Header, n_states: int, n_choices: int) -> None:
    counts = ("states", header.n_states, n_states), ("choices", header.n_choices, n_choices)
    for what, declared, found in counts:
        if declared not in (None, found):
            body.fail(
                len(body),
                f"the header declares {declared:,} {what}, but the file has {found:,}. It is cut "
                f"short, or @nr_{what} is wrong.",
            )
    if body.starting("state")[-1] and header.n_choices is None:
        body.fail(len(body) - 1, "the last state has no actions; the file seems to be cut short.")


def _first_word(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    spaced = text.str.replace_all("\t", " ", literal=True).str.strip_chars_start()
    word, rest = spaced.str.splitn(" ", 2).struct.unnest()
    return word, rest.fill_null("").str.strip_chars_start()


def _bracketed(lines: Lines, text: pl.Series, header: _Header) -> tuple[list[Floats], pl.Series]:
    """The rewards in leading brackets, by structure, and the text that follows them."""
    text = text.str.strip_prefix("[]")  # PRISM's, for a model without rewards
    present = text.str.starts_with("[")
    if not present.any():
        return [], text
    if text.str.contains(r"^\[[^\]]*\[").any():  # intervals, whose commas part no structures
        inside, after = text.str.extract_groups(_NESTED).struct.unnest()
        inside = inside.str.replace_all(r"(\[[^,\]]*),", "${1};")
    else:
        inside, after = text.str.slice(1).str.splitn("]", 2).struct.unnest()
    lines.report(present & after.is_null(), "the rewards have no closing bracket.")
    inside = inside.set(~present, None)
    counts = inside.str.count_matches(",", literal=True) + 1
    width = max(len(header.reward_names), counts.drop_nulls()[0])
    if (counts != width).any():
        lines.fail((counts != width).arg_true()[0], f"expected {width} rewards in the brackets.")
    parts = [
        p.str.strip_chars().fill_null("0") for p in inside.str.splitn(",", width).struct.unnest()
    ]
    parts = [part.replace(header.intervals) for part in parts] if header.intervals else parts
    rewards = [lines.reals(part, "reward", header.placeholders) for part in parts]
    return rewards, after.fill_null("").str.strip_chars_start().zip_with(present, text)


def _labels(text: pl.Series) -> dict[str, Bools]:
    """From the rest of each state's line. Few of those differ, so each is parsed once."""
    groups = text.to_frame("text").with_row_index().filter(text != "")
    found: dict[str, list[int]] = {}
    for words, states in groups.group_by("text", maintain_order=True).agg("index").iter_rows():
        for quoted, bare in _LABEL.findall(words):
            found.setdefault(quoted or bare, []).extend(states)
    return checkers.label_masks(found, len(text))
