"""What a model knows of its transitions beyond their probabilities."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints, owners
from mdpkit.model.transitions import Transitions


class Doubt(NamedTuple):
    """Each array has a number for each of the model's `Outcomes`."""

    low: Floats | None = None  # with `high`: the model's own intervals
    high: Floats | None = None
    counts: Floats | None = None  # how often a log has it
    rewards: Mapping[str, Floats] = {}  # the named rewards that differ within a pair

    def take(self, chosen: Ints | Bools) -> "Doubt":
        low, high, counts = (None if part is None else part[chosen] for part in self[:3])
        return Doubt(low, high, counts, {name: r[chosen] for name, r in self.rewards.items()})


class Outcomes(NamedTuple):
    """Every transition, row by row: those that go on, and then the `done` ones."""

    row_ptr: Ints
    targets: Ints
    probabilities: Floats
    done: Bools

    @classmethod
    def of(cls, rows: Transitions, endings: Transitions | None) -> "Outcomes":
        done = np.zeros(rows.n_entries, bool)
        if endings is None:
            return cls(rows.row_ptr, rows.targets, rows.probabilities, done)
        places = rows.row_ptr[owners(endings.row_ptr) + 1]
        return cls(
            rows.row_ptr + endings.row_ptr,
            np.insert(rows.targets, places, endings.targets),
            np.insert(rows.probabilities, places, endings.probabilities),
            np.insert(done, places, True),
        )

    def joined(self, moving: Floats | None, ending: Floats | None) -> Floats | None:
        """One array, from one for the model's `rows` and one for its `endings`."""
        if moving is None or ending is None:
            return moving
        both = np.empty(len(self.done))
        both[~self.done], both[self.done] = moving, ending
        return both

    def reward_fields(self, rewards: Floats | None) -> dict[str, Floats | None]:
        """The reverse, as fields of the model."""
        if rewards is None or not self.done.any():
            return {"entry_rewards": rewards, "ending_rewards": None}
        return {"entry_rewards": rewards[~self.done], "ending_rewards": rewards[self.done]}

    def keys(self) -> Ints:
        """They rise."""
        return outcome_keys(owners(self.row_ptr), self.done, self.targets)


def outcome_keys(rows: Ints, done: Bools, targets: Ints) -> Ints:
    return (2 * rows.astype(np.int64) + done) * 2**31 + targets
