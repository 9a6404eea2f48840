"""Lists of names that an array of positions can index, as in `mdp.actions[solution.policy]`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_array(index: Any) -> bool:
    return not isinstance(index, int | np.integer | slice) and np.ndim(index) > 0


def picked(names: Sequence[Any], index: Any) -> NDArray[Any]:
    """The names at these positions, or under this mask. As in a policy, -1 stands for None."""
    index = np.asarray(index)
    index = np.arange(len(names))[index] if index.dtype == bool else index
    distinct, places = np.unique(index, return_inverse=True)
    found = (None if at == -1 else names[at] for at in distinct.tolist())
    return np.fromiter(found, object, len(distinct))[places].reshape(index.shape)


class Names(tuple[Any, ...]):
    """A tuple that also takes an array as its index, and equals the range of the same numbers."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __getitem__(self, index: Any) -> Any:
        return picked(self, index) if is_array(index) else tuple.__getitem__(self, index)

    def __eq__(self, other: object) -> bool:
        same_size = isinstance(other, range) and len(other) == len(self)
        return tuple.__eq__(self, tuple(other) if same_size else other)  # type: ignore[arg-type]

    def __ne__(self, other: object) -> bool:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal
