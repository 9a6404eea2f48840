"""Expected rewards, with what averaging has done to them."""

from typing import NamedTuple

import numpy as np

from mdpkit.model import packing
from mdpkit.model.arrays import Floats, Ints, read_only
from mdpkit.model.transitions import added_errors


class Averaging(NamedTuple):
    """By row. None stands for all 0, as where each reward was given as one number."""

    errors: Floats | None = None  # how far the stored reward may be from the exact mean
    sizes: Floats | None = None  # the mean size of the rewards that were averaged

    def take(self, rows: Ints | slice) -> "Averaging":
        return Averaging(*(None if part is None else part[rows] for part in self))


AS_GIVEN = Averaging()


def weighted_means(offsets: Ints, weights: Floats, terms: Floats) -> tuple[Floats, Averaging]:
    """The mean of each group's terms, rounded once. A fair bet is worth exactly 0."""
    means, errors, sizes = (np.empty(len(offsets) - 1) for _ in range(3))
    given = (read_only(np.ascontiguousarray(array)) for array in (offsets, weights, terms))
    varied = packing.weighted_means(*given, means, errors, sizes)
    return means, Averaging(added_errors(errors), sizes) if varied else Averaging()
