"""Short vectors for kernels, held in the processor's registers. Uncompiled, they are arrays.

Numba vectorises only an innermost loop, which must then store each partial sum. Lanes add and
multiply, with the same bits either way. `intrinsics.py` has their compiled meaning.
"""

from typing import Any

import numpy as np

NARROW, WIDE, WIDEST = 8, 32, 64


def narrow(array: Any) -> Any:
    """Zeros of the array's type, which give their width to whatever is loaded `like` them."""
    return np.zeros(NARROW, array.dtype)


def wide(array: Any) -> Any:
    return np.zeros(WIDE, array.dtype)


def widest(array: Any) -> Any:
    return np.zeros(WIDEST, array.dtype)


def load(array: Any, start: Any, like: Any) -> Any:
    return gather(array, start, 1, like)


def store(array: Any, start: Any, lanes: Any) -> None:
    scatter(array, start, 1, lanes)


def gather(array: Any, start: Any, stride: Any, like: Any) -> Any:
    return array[start + stride * np.arange(len(like))]


def scatter(array: Any, start: Any, stride: Any, lanes: Any) -> None:
    array[start + stride * np.arange(len(lanes))] = lanes
