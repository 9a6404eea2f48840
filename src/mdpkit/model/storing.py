"""From rows that have been checked to the stored form."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.model import packing
from mdpkit.model.arrays import Bools, Floats, Ints, frozen, pointers, read_only
from mdpkit.model.survey import Survey
from mdpkit.model.transitions import Transitions, added_errors, positive_sums
from mdpkit.runtime.threads import equal_ranges, in_parallel, useful_threads


class Entries(NamedTuple):
    row_ptr: Ints
    targets: Ints
    probabilities: Floats
    rewards: Floats | None = None

    def where(self, chosen: Bools) -> "Entries":
        rewards = None if self.rewards is None else frozen(self.rewards[chosen])
        row_ptr = pointers(chosen)[self.row_ptr]
        return Entries(row_ptr, self.targets[chosen], self.probabilities[chosen], rewards)


def stored_rows(
    state_ptr: Ints,
    entries: Entries,
    done: Bools | None,
    order: Ints | None = None,
    survey: Survey | None = None,
    owned: bool = True,
) -> dict[str, Any]:
    """The model's fields that hold transitions. Rows are normalised after repeats have merged."""
    n, errors = len(state_ptr) - 1, None
    done = done if done is not None and done.any() else None
    tidy = order is None and survey is not None and survey.tidy
    if tidy:
        copy = not owned
        targets = entries.targets.astype(np.int32, copy=copy)
        probabilities = entries.probabilities.astype(float, copy=copy)
        entries = Entries(entries.row_ptr.copy(), targets, probabilities, entries.rewards)
    else:
        entries, done, errors = _pack(entries, done, order, n)
    none = np.zeros(len(entries.row_ptr) - 1)
    rows = Transitions(state_ptr, *entries[:3], none, added_errors(errors))
    rows = rows.normalised(survey if survey and tidy else rows.survey())
    if done is None:
        rewards = entries.rewards
        return {"rows": rows, "entry_rewards": None if rewards is None else frozen(rewards)}
    entries = entries._replace(probabilities=rows.probabilities)
    moving, ended = entries.where(~done), entries.where(done)
    ending, errors = positive_sums(ended.row_ptr, ended.probabilities)
    moves = Transitions(state_ptr, *moving[:3], ending, added_errors(rows.errors, errors))
    return {
        "rows": moves.measured(rows.mass_error + packing.ONE_ROUNDING),
        "entry_rewards": moving.rewards,
        "endings": Transitions(state_ptr, *ended[:3], none),
        "ending_rewards": ended.rewards,
    }


def _pack(
    entries: Entries, done: Bools | None, order: Ints | None, n: int
) -> tuple[Entries, Bools | None, Floats]:
    """Tidy the rows. Entries are keyed by target, with the ending ones after the others."""
    order = np.arange(len(entries.row_ptr) - 1) if order is None else order
    lengths = np.diff(entries.row_ptr)[order]
    keys = entries.targets.astype(np.uint32)
    if done is not None:
        keys[done] += n
    rewards = np.empty(0) if entries.rewards is None else entries.rewards
    row_ptr, parts = pointers(lengths), useful_threads(len(keys))
    most = int(row_ptr[-1])
    shares = [(*ends, int(row_ptr[ends[0]])) for ends in equal_ranges(len(order), parts)]
    packed = np.empty(most, np.uint32), np.empty(most), np.empty(most if len(rewards) else 0)
    given = [*map(read_only, (entries.row_ptr, keys, entries.probabilities, rewards))]
    errors = np.empty(len(order))

    def pack(share: tuple[int, int, int]) -> None:
        first, last, start = share
        scratch = np.empty(lengths[first:last].max(initial=0), np.int64)
        by_row = row_ptr[first + 1 : last + 1], errors[first:last]
        packing.pack_rows(start, order[first:last], *given, *by_row, *packed, scratch)

    in_parallel(pack, shares)
    for first, last, start in shares[1:]:  # close the gaps that repeats and zeros have left
        if first < last and (gap := start - row_ptr[first]):
            for array in packed:
                array[start - gap : row_ptr[last] - gap] = array[start : row_ptr[last]]
            row_ptr[first + 1 : last + 1] -= gap
    for array in packed:
        array.resize(min(len(array), row_ptr[-1]), refcheck=False)
    new_keys, probabilities, new_rewards = packed
    if done is not None:
        done = new_keys >= n
        new_keys[done] -= n
    kept_rewards = new_rewards if len(rewards) else None
    return Entries(row_ptr, new_keys.view(np.int32), probabilities, kept_rewards), done, errors
