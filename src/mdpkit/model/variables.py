"""Names that are made of variables: a tuple of their values, or the bare value if there is one."""

import math
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Ints
from mdpkit.model.picking import is_array, picked

Values = NDArray[Any]  # int64, float64 or strings
CLOSE = 1e-9  # of a variable's range: a number this near to one of its values is that value


def positions(values: Values, given: Any) -> Ints:
    """Where each of `given` stands among a variable's `values`, or -1."""
    given = np.asarray(given)
    if (values.dtype.kind == "U") != (given.dtype.kind in "UO"):
        return np.full(given.shape, -1)
    whole = values.dtype.kind == "i" and given.dtype.kind in "iub"
    if whole and values[-1] - values[0] == len(values) - 1 and (np.diff(values) == 1).all():
        offsets = given.astype(np.int64, copy=False) - values[0]
        return np.where(offsets.view(np.uint64) < len(values), offsets, -1)
    order = np.argsort(values)
    rising = values[order]
    if values.dtype.kind == "U":
        found = np.searchsorted(rising, given.astype(str)).clip(max=len(values) - 1)
        return np.where(rising[found] == given, order[found], -1)
    found = np.searchsorted(rising[1:] / 2 + rising[:-1] / 2, given)
    near = 0 if whole else CLOSE * (float(rising[-1]) - float(rising[0]) or abs(float(rising[0])))
    return np.where(np.abs(rising[found] - given) <= near, order[found], -1)


class Combinations(Sequence[Any]):
    """The cells of a box of variables, in C order, without making a tuple for each."""

    def __init__(self, variables: Mapping[str, Values], cells: Ints | None = None) -> None:
        """`cells` are the rising numbers of those that are kept; by default, all are."""
        self.variables, self.cells = dict(variables), cells
        self.shape = tuple(map(len, variables.values()))

    def __len__(self) -> int:
        return math.prod(self.shape) if self.cells is None else len(self.cells)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        if is_array(index):
            return picked(self, index)
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return tuple(self._names(np.array(chosen, np.int64)))
        return next(self._names(np.array([chosen])))

    def __iter__(self) -> Iterator[Any]:
        for first in range(0, len(self), 2**16):
            yield from self._names(np.arange(first, min(first + 2**16, len(self))))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence) or len(other) != len(self):
            return False
        if other is self or not isinstance(other, Combinations):
            return other is self or all(a == b for a, b in zip(self, other, strict=True))
        ours, theirs = self.columns().values(), other.columns().values()
        return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))

    def __repr__(self) -> str:
        listed = ", ".join(map(repr, self[:3])) + ", ..." * (len(self) > 3)
        return f"<{len(self):,} of ({', '.join(self.variables)}): {listed}>"

    def columns(self, chosen: Ints | None = None) -> dict[str, Values]:
        """Each variable's value in every name, or in those at the `chosen` positions."""
        cells = np.arange(len(self)) if chosen is None else chosen
        places = np.unravel_index(cells if self.cells is None else self.cells[cells], self.shape)
        return {k: v[at] for (k, v), at in zip(self.variables.items(), places, strict=True)}

    def locate(self, columns: Mapping[str, Any]) -> Ints:
        """The position of each row of `columns`, or -1."""
        cells: Any = 0
        for name, values in self.variables.items():
            found = positions(values, columns[name])
            cells = np.where((found < 0) | (cells < 0), -1, cells * len(values) + found)
        if self.cells is None:
            return np.asarray(cells)
        found = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        return np.where(self.cells[found] == cells, found, -1)

    def find(self, name: Any) -> int | None:
        parts = (name,) if len(self.shape) == 1 else name
        if not isinstance(parts, tuple) or len(parts) != len(self.shape):
            return None
        if not all(isinstance(part, int | float | str | np.generic) for part in parts):
            return None
        position = int(self.locate(dict(zip(self.variables, parts, strict=True))))
        return None if position < 0 else position

    def stray_part(self, name: Any) -> str | None:
        """What to say of the first number in `name` that is no value of its variable."""
        parts = name if isinstance(name, tuple) else (name,)
        for (variable, values), part in zip(self.variables.items(), parts, strict=False):
            numeric = isinstance(part, int | float | np.number) and values.dtype.kind != "U"
            if numeric and len(parts) == len(self.shape) and positions(values, part) < 0:
                near = np.sort(values[np.argsort(abs(values - part))[:2]]).tolist()
                listed = " and ".join(f"{value:.10g}" for value in near)
                return f"{variable} is never {part}; the nearest values are {listed}"
        return None

    def _names(self, chosen: Ints) -> Iterator[Any]:
        parts = [column.tolist() for column in self.columns(chosen).values()]
        return iter(parts[0]) if len(parts) == 1 else zip(*parts, strict=True)


def variable_names(names: Sequence[Any]) -> tuple[str, ...]:
    """Those of `Combinations`, or the fields of named tuples; else none."""
    if isinstance(names, Combinations):
        return tuple(names.variables)
    fields = getattr(names[0], "_fields", ()) if len(names) else ()
    return fields if fields and all(type(name) is type(names[0]) for name in names) else ()


def columns_of(names: Sequence[Any]) -> dict[str, Any]:
    """A column for each variable; none if the names have no variables."""
    if isinstance(names, Combinations):
        return names.columns()
    fields = variable_names(names)
    return dict(zip(fields, zip(*names, strict=True), strict=True)) if fields else {}


def name_from(names: Sequence[Any], given: Mapping[str, Any], kind: str) -> Any:
    """The name that these values of the variables make up."""
    fields = variable_names(names)
    if set(given) != set(fields):
        known = f"are {', '.join(fields)}" if fields else "have no names"
        raise ModelError(f"The {kind}'s variables {known}, but these were given: {[*given]}.")
    bare = isinstance(names, Combinations) and len(fields) == 1
    return given[fields[0]] if bare else tuple(given[field] for field in fields)


def record(kind: str, fields: tuple[str, ...], values: Iterable[Any]) -> Any:
    """A named tuple, of a type that is made here."""
    return _record_type(kind, fields)._make(values)


@cache
def _record_type(kind: str, fields: tuple[str, ...]) -> Any:
    """No module holds this type, so its values say how to pickle them."""
    base = namedtuple(kind, fields, rename=True)  # type: ignore[misc]
    pickled = {"__slots__": (), "__reduce__": lambda self: (record, (kind, fields, tuple(self)))}
    return type(kind, (base,), pickled)
