"""The one check of rows of probabilities, whatever their source."""

import numpy as np

from mdpkit.model.arrays import EPSILON, Bools, Floats, Ints, frozen, read_only
from mdpkit.model.defaults import rounding_allowance
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.threads import equal_ranges, over, useful_threads

LEAST_PROBABILITY = -1e-12  # from here to 0 is what rounding leaves of 1 - p - q, and counts as 0
_UNTIDY, _UNNORMALISED, _BROKEN = 1, 2, 4
_NO_ENDING = frozen(np.empty(0))


class Survey:
    """What one pass finds in each row. Its probabilities should sum to 1 with its `ending`."""

    def __init__(
        self,
        row_ptr: Ints,
        targets: Ints,
        probabilities: Floats,
        n_states: int,
        ending: Floats = _NO_ENDING,
    ) -> None:
        n_rows, self._row_ptr = len(row_ptr) - 1, row_ptr
        self.mass, self._flags = np.empty(n_rows), np.empty(n_rows, np.int8)
        arrays = map(read_only, (row_ptr, targets, probabilities, ending))
        ranges = equal_ranges(n_rows, useful_threads(len(targets)))
        self.mass_error = 0.0
        """The most that a row's exact sum can differ from 1."""
        self.width = self._found = 0
        for error, width, found in over(ranges, _survey, *arrays, n_states, self.mass, self._flags):
            self.mass_error, self.width = max(self.mass_error, error), max(self.width, int(width))
            self._found |= found

    @property
    def tidy(self) -> bool:
        """Whether every row's targets rise, and all its probabilities are positive."""
        return not self._found & (_UNTIDY | _BROKEN)

    @property
    def normalised(self) -> bool:
        """Whether every sum is 1 up to rounding, so that dividing by it would gain nothing."""
        return not self._found & (_UNNORMALISED | _BROKEN)

    @property
    def broken(self) -> Bools:
        """The rows with an unknown target, or a number that is no probability."""
        return self._flags >= _BROKEN

    @property
    def unnormalised(self) -> Bools:
        return (self._flags == _UNNORMALISED) | (self._flags == _UNNORMALISED + _UNTIDY)  # type: ignore[no-any-return]

    @property
    def wrong_sum(self) -> Bools:
        """The rows whose sum is further from 1 than typed decimals can explain."""
        allowed = rounding_allowance(np.maximum(np.diff(self._row_ptr), 1))
        wrong: Bools = self.unnormalised & (np.abs(self.mass - 1) > allowed)
        return wrong


@kernel
def _survey(
    first: int,
    last: int,
    row_ptr: Ints,
    targets: Ints,
    probabilities: Floats,
    ending: Floats,
    n_states: int,
    mass: Floats,
    flags: Ints,
) -> tuple[float, int, int]:
    worst, width, found = 0.0, 0, 0
    for row in range(first, last):
        total = ending[row] if len(ending) else 0.0
        previous, tidy, sound = -1, True, total >= LEAST_PROBABILITY
        for entry in range(row_ptr[row], row_ptr[row + 1]):
            target, probability = int(targets[unsigned(entry)]), probabilities[unsigned(entry)]
            total += probability
            tidy &= (target > previous) & (probability > 0)
            sound &= (target >= 0) & (target < n_states) & (probability >= LEAST_PROBABILITY)
            previous = target
        summing = EPSILON * (row_ptr[row + 1] - row_ptr[row] + 1)
        normalised = abs(total - 1) <= 2 * summing
        mass[row] = total
        flags[row] = _UNTIDY * (not tidy) + _UNNORMALISED * (not normalised) + _BROKEN * (not sound)
        worst = max(worst, abs(total - 1) + summing * total) if sound else np.inf
        width, found = max(width, row_ptr[row + 1] - row_ptr[row]), found | flags[row]
    return worst, width, found
