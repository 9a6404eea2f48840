"""Names taken apart by variable, alike for `Combinations` and for named tuples."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Ints
from mdpkit.model.variables import Combinations, Values, columns_of, variable_names

_OUR_COLUMNS = (
    *("state", "action", "value", "runner_up", "regret", "loss", "probability"),
    *("episode", "step", "reward", "cost", "values_of"),
)


class Coordinate(NamedTuple):
    """One variable of a list of names."""

    name: str
    levels: Values  # its distinct values: rising numbers, or booleans, or else text
    codes: Ints  # each name's place among the levels

    @property
    def numeric(self) -> bool:
        return self.levels.dtype.kind in "iuf"


def coordinates(names: Sequence[Any]) -> list[Coordinate]:
    """One for each variable; none if the names have no variables."""
    if not isinstance(names, Combinations):
        return [Coordinate(name, *_coded(column)) for name, column in columns_of(names).items()]
    found = []
    for axis, (name, values) in enumerate(names.variables.items()):
        levels, places = values, np.arange(len(values))
        if values.dtype.kind != "U":
            levels, places = np.unique(values, return_inverse=True)
        places = places.astype(np.min_scalar_type(-len(levels) - 1))
        stride = math.prod(names.shape[axis + 1 :])
        if names.cells is None:
            codes = np.tile(places.repeat(stride), math.prod(names.shape[:axis]))
        else:
            codes = places[names.cells // stride % len(values)]
        found.append(Coordinate(name, levels, codes))
    return found


def tuple_coordinates(names: Sequence[Any]) -> tuple[list[Coordinate], Bools]:
    """Of plain tuples of numbers: `state[0]` and so on, and which names are such tuples.

    A few names, such as "end", may be of another kind.
    """
    middle = names[len(names) // 2]
    if not isinstance(middle, tuple) or (size := len(middle)) < 2:
        return [], np.zeros(0, bool)
    inside = np.array([_is_point(name, size) for name in names])
    if inside.mean() < 0.85:
        return [], np.zeros(0, bool)
    spare = names[int(inside.argmax())]
    filled = (name if fits else spare for name, fits in zip(names, inside, strict=True))
    columns = enumerate(zip(*filled, strict=True))
    return [Coordinate(f"state[{axis}]", *_coded(column)) for axis, column in columns], inside


def _is_point(name: Any, size: int) -> bool:
    fits = isinstance(name, tuple) and len(name) == size
    return fits and all(isinstance(part, int | float | np.number | np.bool_) for part in name)


def _coded(column: Sequence[Any]) -> tuple[Values, Ints]:
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in {*map(type, column)}):
        numbers = np.array(column)
        if numbers.dtype.kind in "bif" and np.isfinite(numbers).all():
            return np.unique(numbers, return_inverse=True)
    places: dict[str, int] = {}
    codes = [places.setdefault(str(value), len(places)) for value in column]
    return np.array([*places]), np.array(codes)


def headers(states: Sequence[Any], actions: Sequence[Any]) -> dict[str, list[str]]:
    """For "state" and "action", the header of each variable's column in a frame or a file.

    A name that is taken, or that a spreadsheet might run, is prefixed: `state_value`.
    """
    taken, found = set(_OUR_COLUMNS), dict[str, list[str]]()
    for role, names in ("state", states), ("action", actions):
        found[role] = []
        for header in variable_names(names):
            while header in taken or not header[:1].isalnum():
                header = f"{role}_{header}"
            taken.add(header)
            found[role].append(header)
    return found
