"""A model as a source hands it over: numbered, but not yet checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints, owners, pointers
from mdpkit.model.metadata import NO_METADATA, Metadata


class Rewards(NamedTuple):
    """A reward structure. Its parts add up; an absent part is 0."""

    per_row: Floats | None = None
    per_entry: Floats | None = None

    def halves(self, row_ptr: Ints) -> Floats:
        """Two numbers for each entry, whose mean is exactly its reward. A sum would round."""
        assert self.per_row is not None
        assert self.per_entry is not None
        return 2.0 * np.stack([self.per_row[owners(row_ptr)], self.per_entry], 1)


UNPAID = Rewards()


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
    rewards: Rewards = UNPAID
    done: Bools | None = None  # one per entry
    terminal_rewards: Floats | None = None  # one per state: the value of those that have no rows
    rescale: bool = False  # divide each row by its sum, however far from 1 that is
    discount: float | None = None
    minimize: bool = False
    start: Any = None  # a name, a dict of probabilities, or a probability for each state
    labels: Mapping[str, Any] = field(default_factory=dict)  # masks, or collections of names
    named_rewards: Mapping[str, Rewards] = field(default_factory=dict)
    about: Metadata = NO_METADATA
    locate: Callable[[int, int | None], str] | None = None  # (row, entry) to "model.csv, line 7"
    owned: bool = False  # nobody else holds these arrays, so the model may keep them uncopied
    actions_by_step: Sequence[Any] | None = None  # if `actions` repeats these for each step
    keep_pair_order: bool = False  # the user listed the rows, and `replace` should follow suit
    intervals: tuple[Floats, Floats] | None = None  # by entry; a probability may then be NaN
    counts: Floats | None = None  # one per entry, if the model is fitted to a log

    def keeping(self, rows: Bools) -> "Draft":
        """With only the marked rows. It must have no intervals, counts or places."""
        lengths = np.diff(self.row_ptr)
        entries = rows.repeat(lengths) if lengths[~rows].any() else slice(None)

        def rest(rewards: Rewards) -> Rewards:
            parts = zip(rewards, (rows, entries), strict=True)
            return Rewards._make(None if part is None else part[kept] for part, kept in parts)

        return replace(
            self,
            row_states=self.row_states[rows],
            row_actions=self.row_actions[rows],
            row_ptr=pointers(lengths[rows]),
            targets=self.targets[entries],
            probabilities=self.probabilities[entries],
            done=None if self.done is None else self.done[entries],
            rewards=rest(self.rewards),
            named_rewards={name: rest(rewards) for name, rewards in self.named_rewards.items()},
        )
