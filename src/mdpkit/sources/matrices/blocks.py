"""Dicts, lists, frames and arrays within one another, taken apart into blocks of numbers."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.alignment import axis_labels, label_positions
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.names import NameIndex
from mdpkit.sources.matrices.entries import is_listed, is_sparse, numbers


class Span(NamedTuple):
    """The positions that a block covers along an axis without labels."""

    positions: range
    length: int


class Keys(tuple[Any, ...]):
    """The labels of a block that come from a dict."""


Axis = Span | Sequence[Any]


class Block(NamedTuple):
    """Numbers whose last axes are their own; each earlier axis has one label or position."""

    axes: tuple[Axis, ...]
    values: Any  # None where the user wrote that, or an empty dict

    def places(self, indexes: Sequence[NameIndex], what: str) -> list[Ints]:
        """Along each axis, where its labels stand among the names."""
        return [_places(*pair, what) for pair in zip(self.axes, indexes, strict=True)]

    def cells(self, places: list[Ints], zeros: bool) -> tuple[list[Ints], Floats]:
        """The position along each axis of each number, with or without the `zeros`."""
        if is_sparse(self.values) and not zeros:
            stored = self.values.tocoo()
            own, values = stored.coords, stored.data
        else:
            dense = self.values.toarray() if is_sparse(self.values) else self.values
            own = (np.ones(dense.shape, bool) if zeros else dense).nonzero()
            values = dense[own]
        own = (*[np.zeros(len(values), int)] * (len(places) - len(own)), *own)
        return [along[at] for along, at in zip(places, own, strict=True)], values


def _places(axis: Axis, index: NameIndex, what: str) -> Ints:
    if not isinstance(axis, Span):
        return label_positions(axis, index, what)
    if axis.length != len(index.names):
        raise ModelError(
            f"{what} has an axis of length {axis.length} where the model has {len(index.names)} "
            f"{index.kind}s. Give one entry for each, or None."
        )
    return np.arange(axis.positions.start, axis.positions.stop)


def is_nested(given: Any) -> bool:
    """Whether `given` holds labels or a None, so that it is more than an array."""
    if isinstance(given, np.ndarray):
        if given.dtype.kind != "O":
            return False
        given = given.tolist()
    if not isinstance(given, list | tuple):
        return given is None or isinstance(given, Mapping) or axis_labels(given) is not None
    return not {*map(type, given)} <= {int, float, np.float64} and any(map(is_nested, given))


def is_stacked(given: Any, states: NameIndex | None) -> bool:
    """Whether a frame's rows are labelled by several axes. A state's own name may be a tuple."""
    levels = getattr(getattr(given, "index", None), "nlevels", 1)
    return levels > 1 and (states is None or states.find(given.index[0]) is None)


def blocks_of(given: Any, what: str, split: int, before: tuple[Axis, ...] = ()) -> Iterator[Block]:
    """The blocks in `given`, whose outermost keys each hold `split` labels."""
    labels = axis_labels(given)
    if len(before) > 3:
        raise ModelError(f"{what} is nested more than three deep.")
    if split > 1:
        rows = given.items() if isinstance(given, Mapping) or given.ndim == 1 else given.iterrows()
        for key, part in rows:
            yield from blocks_of(part, what, 1, tuple(Keys([label]) for label in key))
    elif given is None or (isinstance(given, Mapping) and not given):
        yield Block(before, None)
    elif isinstance(given, Mapping):
        if all(isinstance(part, Number) for part in given.values()):
            yield Block((*before, Keys(given)), numbers([*given.values()], what))
        else:
            for key, part in given.items():
                yield from blocks_of(part, what, 1, (*before, Keys([key])))
    elif labels is None and (is_nested(given) or (is_listed(given) and any(map(is_sparse, given)))):
        for at, part in enumerate(given):
            yield from blocks_of(part, what, 1, (*before, Span(range(at, at + 1), len(given))))
    else:
        values = numbers(list(given) if is_listed(given) else given, what)
        own = labels or [Span(range(length), length) for length in values.shape]
        yield Block((*before, *own), values if values.ndim else values.reshape(1))
