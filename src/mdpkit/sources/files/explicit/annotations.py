"""The labels and rewards of an explicit model."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from mdpkit.model.arrays import Bools, Floats, owners
from mdpkit.sources.drafting import found_in, joined_keys
from mdpkit.sources.files.checkers import RewardStructure, label_masks
from mdpkit.sources.files.explicit.choices import Model, check_count, read_counts, read_entries
from mdpkit.sources.files.explicit.companions import RewardPart
from mdpkit.sources.files.text_lines import Lines, nonempty

_DECLARED = re.compile(r'([0-9]+)\s*=\s*"([^"]*)"')


def read_labels(lines: Lines, n_states: int) -> dict[str, Bools]:
    """PRISM declares labels as `0="init"` and lists numbers; Storm declares and lists names."""
    if len(lines) and lines.text[0].startswith("#DECLARATION"):
        ends = lines.starting("#END").arg_true()
        if not len(ends):
            lines.fail(0, "there is no #END to this declaration. The file is cut short.")
        declared = {name: name for name in " ".join(lines.text[1 : ends[0]]).split()}
        body = lines[ends[0] + 1 :]
    else:
        lines = nonempty(lines[~lines.starting("#")])
        if _DECLARED.sub("", lines.text[0]).strip():
            lines.fail(0, 'expected declarations such as `0="init" 1="goal"`.')
        declared, body = dict(_DECLARED.findall(lines.text[0])), lines[1:]
    words = body.text.str.replace(r"^([0-9]+)\s*:", "${1} ").str.extract_all(r"\S+")
    states = body.indices(words.list.first(), "state", n_states)
    uses = words.list.slice(1).to_frame("label").with_row_index().explode("label").drop_nulls()
    body[uses["index"]].report(
        ~uses["label"].is_in(list(declared)),
        lambda use: f"the label {uses['label'][use]!r} is not declared. Add it at the top.",
    )
    lines.problems.raise_if_any()
    holding = dict(uses.group_by("label").agg("index").iter_rows())
    return label_masks({v: states[holding.get(k, [])] for k, v in declared.items()}, n_states)


def read_rewards(parts: Sequence[RewardPart], model: Model) -> dict[str, RewardStructure]:
    """Each structure's state and transition rewards, which add up."""
    structures: dict[str, RewardStructure] = {}
    for name, of_states, lines in parts:
        so_far = structures.get(name, RewardStructure())
        if (so_far.states if of_states else so_far.branches) is not None:
            lines.fail(len(lines), f"another file gives these rewards of {name!r}. Remove one.")
        if of_states:
            structures[name] = so_far._replace(states=_state_rewards(lines, model))
        else:
            structures[name] = so_far._replace(branches=_transition_rewards(lines, model))
    return structures


def _body(lines: Lines, model: Model) -> tuple[Lines, int | None]:
    """The lines below the counts or the type, if either is there, and how many entries are due."""
    if not model.counted:
        return lines[1:] if len(lines) and lines.text[0][0].isalpha() else lines, None
    counts = read_counts(nonempty(lines))
    if not counts or counts[0] != len(model.draft.states):
        lines.fail(0, f"expected counts that start with the {len(model.draft.states):,} states.")
    return lines[1:], counts[-1]


def _state_rewards(lines: Lines, model: Model) -> Floats:
    body, due = _body(lines, model)
    state, reward = body.fields(2, 2, "state reward")
    states = body.indices(state, "state", len(model.draft.states))
    values = body.reals(reward, "reward")
    body.report(~state.is_first_distinct(), "this state already has a reward. Keep one.")
    if due is not None:
        check_count(lines, "rewards", due, len(body))
    lines.problems.raise_if_any()
    rewards = np.zeros(len(model.draft.states))
    rewards[states] = values
    return rewards


def _transition_rewards(lines: Lines, model: Model) -> Floats:
    draft, (body, due) = model.draft, _body(lines, model)
    given = read_entries(body, model.kind, len(draft.states), "reward")
    if due is not None:
        check_count(lines, "rewards", due, len(given.values))
    lines.problems.raise_if_any()
    if given.row_states is not None:  # a line's place among its state's lines is its choice
        listed, due_lines = (
            np.bincount(states, minlength=len(draft.states))[given.row_states]
            for states in (given.row_states, draft.row_states)
        )
        body.report(listed != due_lines, "give this state one line for each of its choices.")
        lines.problems.raise_if_any()
    pairs = joined_keys(draft.row_states, model.row_choices)
    rows = found_in(joined_keys(given.sources, given.choices), pairs)
    wanted = joined_keys(rows, given.targets)
    present = joined_keys(owners(draft.row_ptr), draft.targets)
    given.lines.report(
        found_in(wanted, present) < 0, "the model has no such transition. Correct it, or delete it."
    )
    repeated = ~pl.Series(wanted).is_first_distinct() & pl.Series(rows >= 0)
    given.lines.report(repeated, "this transition already has a reward. Keep one.")
    return np.append(given.values, 0.0)[found_in(present, wanted)]
