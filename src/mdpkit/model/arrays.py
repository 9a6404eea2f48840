"""Array types, and the few array idioms that every layer uses."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.runtime import tuning

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
AnyArray = TypeVar("AnyArray", bound=NDArray[Any])

EPSILON = 2.0**-53  # the largest relative error of one rounding
FAIR = 1e-15  # a mean this small, beside the mean size of its terms, is 0


def frozen(array: AnyArray) -> AnyArray:
    """Make `array` read-only, and return it."""
    array.setflags(write=False)
    return array


def read_only(array: AnyArray) -> AnyArray:
    """For a kernel, which is then compiled only once. The caller's array stays as it is."""
    return frozen(array.view()) if array.flags.writeable else array


def freeze_within(parts: Any) -> None:
    """Freeze the arrays in these dicts, tuples and named tuples, at any depth."""
    if isinstance(parts, np.ndarray):
        frozen(parts)
    elif type(parts) in (dict, tuple) or hasattr(parts, "_fields"):
        for part in parts.values() if isinstance(parts, dict) else parts:
            freeze_within(part)


class Immutable:
    """Its arrays are still read-only after pickling or a deep copy, which NumPy's are not."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        freeze_within(state)
        self.__dict__.update(state)


def cached_slices(count: int) -> list[slice]:
    """Parts of long arrays, whose temporaries stay in a cache and need no fresh memory."""
    return [slice(first, first + tuning.SLICE) for first in range(0, count, tuning.SLICE)]


def gathered(numbers: AnyArray, places: Ints) -> AnyArray:
    """`numbers[places]`, about twice as fast: NumPy widens 32-bit places, here within a cache."""
    if len(places) <= tuning.SLICE:
        return numbers.take(places)  # type: ignore[return-value]
    found: AnyArray = np.empty_like(numbers, shape=len(places))
    for part in cached_slices(len(places)):
        numbers.take(places[part], out=found[part], mode="wrap")  # "raise" would buffer
    return found


def pointers(counts: NDArray[Any]) -> Ints:
    """The offsets at which groups of the given sizes start, then their total."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=offsets[1:])
    return offsets


def owners(offsets: Ints) -> Ints:
    """The group of each item, for groups that start at `offsets`."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


def by_model(numbers: Any, count: int) -> Floats:
    """A column for each of `count` models, since NumPy reduces short rows slowly."""
    return np.ascontiguousarray(np.reshape(numbers, (count, -1)).T)


def as_floats(given: Any, what: str) -> Floats:
    """A user's numbers as a new array."""
    try:
        return np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be an array of numbers: {error}") from None
