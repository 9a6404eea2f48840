"""Steps that several sources take on the way to a draft."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints, owners, pointers
from mdpkit.model.draft import Draft, Rewards


class Listing(NamedTuple):
    """Numbered transitions, one per entry, in any order."""

    sources: Ints
    choices: Ints
    targets: Ints
    probabilities: Floats
    rewards: Floats | None = None
    done: Bools | None = None
    named_rewards: Mapping[str, Floats] = {}
    intervals: tuple[Floats, Floats] | None = None

    def draft(
        self, states: Sequence[Any], actions: Sequence[Any], place: Callable[[int], str]
    ) -> Draft:
        """Gather the entries into rows. `place(entry)` says where the user wrote an entry."""
        sources, choices, order = self.sources, self.choices, None
        starts = _run_starts(sources, choices)
        pairs = sources[starts].astype(np.int64) * len(actions) + choices[starts]
        if (pairs[1:] <= pairs[:-1]).any() and not np.diff(np.sort(pairs)).all():  # scattered
            order = np.argsort(sources.astype(np.int64) * len(actions) + choices, kind="stable")
            sources, choices = sources[order], choices[order]
            starts = _run_starts(sources, choices)

        def gathered(per_entry: Any) -> Any:
            return per_entry if per_entry is None or order is None else per_entry[order]

        def locate(row: int, entry: int | None) -> str:
            entry = int(starts[row]) if entry is None else entry
            return place(entry if order is None else int(order[entry]))

        return Draft(
            states,
            actions,
            sources[starts],
            choices[starts],
            np.append(starts, len(sources)),
            gathered(self.targets),
            gathered(self.probabilities),
            Rewards(per_entry=gathered(self.rewards)),
            gathered(self.done),
            intervals=self.intervals and (gathered(self.intervals[0]), gathered(self.intervals[1])),
            named_rewards={k: Rewards(None, gathered(v)) for k, v in self.named_rewards.items()},
            locate=locate,
            owned=True,
        )


def _run_starts(states: Ints, actions: Ints) -> Ints:
    changes = np.ones(len(states), bool)
    changes[1:] = (states[1:] != states[:-1]) | (actions[1:] != actions[:-1])
    return np.flatnonzero(changes)


def configured(
    draft: Draft,
    discount: float | None,
    minimize: bool | None,
    start: Any,
    labels: Mapping[str, Any] | None,
    rescale: bool = False,
) -> Draft:
    """Put the user's settings in place of the draft's own, where the user gave any."""
    draft.discount = draft.discount if discount is None else discount
    draft.minimize = draft.minimize if minimize is None else minimize
    draft.start = draft.start if start is None else start
    draft.rescale, draft.labels = draft.rescale or bool(rescale), {**draft.labels, **(labels or {})}
    return draft


def positions_in(wanted: Collection[Any], names: Sequence[Any]) -> Ints:
    """Where each of `wanted` stands in `names`, which holds them all."""
    position = dict(zip(names, range(len(names)), strict=True))
    return np.fromiter(map(position.__getitem__, wanted), np.int32, len(wanted))


def joined_keys(major: Ints, minor: Ints) -> Ints:
    """One number for each pair of 32-bit ones."""
    return (major.astype(np.int64) << 32) + minor


def found_in(wanted: Ints, among: Ints) -> Ints:
    """Where each of `wanted` first stands in `among`, or -1."""
    order = np.append(np.argsort(among, kind="stable"), -1)
    found = order[np.searchsorted(among[order[:-1]], wanted)]
    return np.where(np.append(among, 0)[found] == wanted, found, -1)


def ranks(groups: Ints) -> Ints:
    """How many earlier items are in the same group as each item."""
    offsets = pointers(np.bincount(groups))
    ranked = np.empty(len(groups), np.int32)
    ranked[np.argsort(groups, kind="stable")] = np.arange(len(groups)) - offsets[owners(offsets)]
    return ranked
