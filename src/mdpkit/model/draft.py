"""A model as a source hands it over: numbered, but not yet checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints, owners
from mdpkit.model.metadata import Metadata


class Rewards(NamedTuple):
    """A reward structure. Its parts add up; an absent part is 0."""

    per_row: Floats | None = None
    per_entry: Floats | None = None

    def halves(self, row_ptr: Ints) -> Floats:
        """Two numbers for each entry, whose mean is exactly its reward. A sum would round."""
        assert self.per_row is not None
        assert self.per_entry is not None
        return 2.0 * np.stack([self.per_row[owners(row_ptr)], self.per_entry], 1)


@dataclass
class Draft:
    """Rows in any order, whose entries may repeat, be 0, or come in any order.

    The source answers for the arrays' lengths, for `row_ptr` rising from 0, and for `row_states`
    and `row_actions` being in range. `build` checks the rest.
    """

    states: Sequence[Any]
    actions: Sequence[Any]
    row_states: Ints
    row_actions: Ints
    row_ptr: Ints
    targets: Ints
    probabilities: Floats
    rewards: Rewards = field(default_factory=Rewards)
    done: Bools | None = None  # one per entry
    terminal_rewards: Floats | None = None  # one per state: the value of those that have no rows
    rescale: bool = False  # divide each row by its sum, however far from 1 that is
    discount: float | None = None
    minimize: bool = False
    start: Any = None  # a name, a dict of probabilities, or a probability for each state
    labels: Mapping[str, Any] = field(default_factory=dict)  # masks, or collections of names
    named_rewards: Mapping[str, Rewards] = field(default_factory=dict)
    about: Metadata = field(default_factory=Metadata)
    locate: Callable[[int, int | None], str] | None = None  # (row, entry) to "model.csv, line 7"
    owned: bool = False  # nobody else holds these arrays, so the model may keep them uncopied
    actions_by_step: Sequence[Any] | None = None  # if `actions` repeats these for each step
    keep_pair_order: bool = False  # the user listed the rows, and `replace` should follow suit
    intervals: tuple[Floats, Floats] | None = None  # by entry; a probability may then be NaN
    counts: Floats | None = None  # one per entry, if the model is fitted to a log


class Grouping(NamedTuple):
    """Entries gathered into rows. `order` lists them row by row; None if they already are."""

    row_states: Ints
    row_actions: Ints
    row_ptr: Ints
    order: Ints | None


def group_entries(states: Ints, actions: Ints, n_actions: int) -> Grouping:
    """Gather entries, each given with the numbers of its state and action, into rows."""
    starts = _run_starts(states, actions)
    pairs = states[starts].astype(np.int64) * n_actions + actions[starts]
    order = None
    if (pairs[1:] <= pairs[:-1]).any() and not np.diff(np.sort(pairs)).all():  # a row is scattered
        order = np.argsort(states.astype(np.int64) * n_actions + actions, kind="stable")
        states, actions = states[order], actions[order]
        starts = _run_starts(states, actions)
    return Grouping(states[starts], actions[starts], np.append(starts, len(states)), order)


def _run_starts(states: Ints, actions: Ints) -> Ints:
    changes = np.ones(len(states), bool)
    changes[1:] = (states[1:] != states[:-1]) | (actions[1:] != actions[:-1])
    return np.flatnonzero(changes)
