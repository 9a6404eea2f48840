"""The one storage form: a sparse row of probabilities for each state-action pair."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from mdpkit.model import packing
from mdpkit.model.arrays import EPSILON, Bools, Floats, Ints, frozen, owners, pointers, read_only
from mdpkit.model.pairs import Pairs
from mdpkit.model.survey import Survey
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.compensated import two_sum
from mdpkit.runtime.compiler import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Transitions(Pairs):
    """Where each pair leads. A row stands for its probabilities and `ending`, over their sum.

    Every probability is positive. The arrays are read-only.
    """

    row_ptr: Ints  # int64: row r has entries row_ptr[r]:row_ptr[r + 1]
    targets: Ints  # int32, one per entry
    probabilities: Floats  # one per entry
    ending: Floats  # one per row: the probability that the episode ends
    errors: Floats | None = None  # one per row: the relative error that storing gave its numbers

    def __post_init__(self) -> None:
        for array in self.state_ptr, self.row_ptr, self.targets, self.probabilities, self.ending:
            frozen(array)

    @property
    def n_entries(self) -> int:
        return len(self.targets)

    @property
    def structure(self) -> tuple[Ints, Ints, Ints]:
        """The arrays that graph kernels read."""
        return self.state_ptr, self.row_ptr, self.targets

    @cached_property
    def width(self) -> int:
        """The most entries in a row."""
        lengths = self.row_ptr[1:] - self.row_ptr[:-1]
        return int(lengths[lengths.argmax()]) if len(lengths) else 0

    @cached_property
    def mass_error(self) -> float:
        """The most that a row's sum differs from 1, as measured."""
        return self.survey().mass_error

    def survey(self) -> Survey:
        """A rank's rows may name states beyond its own, so this allows any target."""
        return Survey(self.row_ptr, self.targets, self.probabilities, 2**31, self.ending)

    def measured(self, mass_error: float) -> Self:
        """Spare a pass over rows that have been measured, here or before they were copied."""
        self.__dict__["mass_error"] = mass_error
        return self

    def normalised(self, survey: Survey) -> Self:
        """These rows, divided by their sums wherever the `survey` of them found a need."""
        if survey.normalised:
            self.__dict__["width"] = survey.width
            return self.measured(survey.mass_error)
        divided = self.divided(np.where(survey.unnormalised, survey.mass, 1.0))
        return divided.measured(divided.survey().mass_error)

    def divided(self, divisors: Floats) -> Self:
        quotients = np.empty(self.n_entries)
        packing.divide_rows(self.row_ptr, self.probabilities, divisors, quotients)
        errors = added_errors(self.errors, EPSILON * (divisors != 1))
        return dataclasses.replace(
            self, probabilities=quotients, ending=self.ending / divisors, errors=errors
        )

    def matrix(self) -> "csr_array":
        """The rows x states matrix, sharing this object's probabilities."""
        from scipy.sparse import csr_array

        row_ptr = self.row_ptr.astype(np.int32) if self.n_entries < 2**31 else self.row_ptr
        return csr_array((self.probabilities, self.targets, row_ptr), (self.n_rows, self.n_states))

    def expectation(self, values: Floats) -> Floats:
        """Each row's mean of `values` over its next states; ending counts as 0."""
        means = np.empty(self.n_rows)
        _expectation(self.row_ptr, self.targets, self.probabilities, np.array(values, float), means)
        return means

    def take(self, rows: Ints) -> "Transitions":
        """The same states with only the given rows, which are listed in increasing order."""
        entries = copied_rows(self.row_ptr, self.targets, self.probabilities, rows)
        state_ptr = pointers(np.bincount(self.row_states[rows], minlength=self.n_states))
        errors = None if self.errors is None else self.errors[rows]
        taken = Transitions(state_ptr, *entries, self.ending[rows], errors)
        return taken.measured(self.mass_error) if "mass_error" in self.__dict__ else taken

    def mixed(self, groups: Ints, weights: Floats) -> "Transitions":
        """One row for each group of these. Its targets may repeat."""
        lengths = np.diff(self.row_ptr)
        probabilities = self.probabilities * weights.repeat(lengths)
        ending, ending_errors = positive_sums(groups, weights * self.ending)
        # Each row should be normalised before it is weighed, and only a power of 2 weighs exactly.
        masses, errors = positive_sums(self.row_ptr, self.probabilities)
        masses, lost = two_sum(masses, self.ending)
        errors += np.abs(masses - 1) + np.abs(lost) + EPSILON * (np.frexp(weights)[0] != 0.5)
        if self.errors is not None:
            errors += 2 * self.errors
        errors = np.maximum.reduceat(errors, groups[:-1]) + ending_errors
        row_ptr, state_ptr = self.row_ptr[groups], pointers(~self.terminal)
        return Transitions(
            state_ptr, row_ptr, self.targets, probabilities, ending, added_errors(errors)
        )

    def of_states(self, states: Bools) -> "Transitions":
        """The same states, of which only these have rows."""
        kept = states[self.row_states]
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def arriving(self, endings: "Transitions | None", states: Bools) -> "Transitions":
        """With the `done` transitions that name one of `states` as ordinary moves to it."""
        if endings is None or not (arrives := states[endings.targets]).any():
            return self
        arriving_rows = owners(endings.row_ptr)[arrives]
        places = self.row_ptr[arriving_rows + 1]
        ending, errors = positive_sums(endings.row_ptr, endings.probabilities * ~arrives)
        return Transitions(
            self.state_ptr,
            self.row_ptr + pointers(np.bincount(arriving_rows, minlength=self.n_rows)),
            np.insert(self.targets, places, endings.targets[arrives]),
            np.insert(self.probabilities, places, endings.probabilities[arrives]),
            ending,
            added_errors(self.errors, errors),
        )


def copied_rows(
    row_ptr: Ints, targets: Ints, probabilities: Floats, rows: Ints
) -> tuple[Ints, Ints, Floats]:
    """The same three arrays, for these rows."""
    new_ptr = pointers(row_ptr[rows + 1] - row_ptr[rows])
    entries = np.empty(new_ptr[-1], np.int32), np.empty(new_ptr[-1])
    _copy_rows(row_ptr[rows], targets, probabilities, new_ptr, *entries)
    return new_ptr, *entries


def positive_sums(offsets: Ints, terms: Floats) -> tuple[Floats, Floats]:
    """Each group's sum, and its relative error."""
    sums, errors = np.empty(len(offsets) - 1), np.empty(len(offsets) - 1)
    packing.positive_sums(read_only(offsets), read_only(terms), sums, errors)
    return sums, errors


def added_errors(*parts: Floats | None) -> Floats | None:
    """The sum of some errors; None stands for none at all."""
    present = [part for part in parts if part is not None and part.any()]
    return sum(present[1:], present[0]) if present else None


@kernel
def _expectation(
    row_ptr: Ints, targets: Ints, probabilities: Floats, values: Floats, means: Floats
) -> None:
    for row in range(len(means)):
        total = 0.0
        for entry in range(row_ptr[row], row_ptr[row + 1]):
            total += probabilities[entry] * values[targets[entry]]
        means[row] = total


@kernel
def _copy_rows(
    starts: Ints,
    targets: Ints,
    probabilities: Floats,
    new_ptr: Ints,
    new_targets: Ints,
    new_probabilities: Floats,
) -> None:
    for row in range(len(starts)):
        offset = starts[row] - new_ptr[row]
        for entry in range(new_ptr[row], new_ptr[row + 1]):
            new_targets[entry] = targets[entry + offset]
            new_probabilities[entry] = probabilities[entry + offset]
