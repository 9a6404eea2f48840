"""A table given by rules with wildcards, where a later rule replaces an earlier one."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.memory import require_memory

ANY, UNKNOWN = -1, -2  # as positions
AXES = {
    "T": ("action", "state", "state"),
    "O": ("action", "state", "observation"),
    "R": ("action", "state", "state", "observation"),
}
TURNS_PER_LINE = 2**32  # a rule's turn is its line times this, plus the rules that were set before
_BYTES_PER_CELL = 120


class _Group(NamedTuple):
    """The rules with wildcards on the same axes: the last for each cell, sorted by cell."""

    wild: tuple[bool, ...]
    keys: Ints
    values: Floats
    turns: Ints


class Rules:
    """Wildcards are kept as they are, so `R: * : * : * : * 0` costs nothing."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._places, self._values, self._turns = array("q"), array("d"), array("q")  # by `set`
        self._blocks: dict[tuple[bool, ...], list[tuple[Any, ...]]] = defaultdict(list)
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._turns or self._blocks)

    def set(self, where: Sequence[int], value: float, line: int) -> None:
        """Give one value to the cells at `where`, and along all later axes."""
        self._places.extend(where)
        self._places.extend([ANY] * (len(self.shape) - len(where)))
        self._values.append(value)
        self._turns.append(line * TURNS_PER_LINE + len(self._turns))

    def set_each(self, places: Ints, values: Floats, lines: Ints) -> None:
        """`set` for each column of `places`. No other rule stands on their `lines`."""
        turns = lines.astype(np.int64) * TURNS_PER_LINE
        for wild, own in _by_wildcards(places):
            self._blocks[wild].append((self._keys(places)[own], values[own], turns[own]))

    def set_block(self, where: Sequence[int], cells: Ints, values: Floats, line: int) -> None:
        """Fill the axes after `where`: `values` at the flat positions `cells`, and 0 elsewhere."""
        self._size += len(cells)
        require_memory(self._size * _BYTES_PER_CELL, "The model")
        self.set(where, 0.0, line)
        wild = (*(at == ANY for at in where), *[False] * (len(self.shape) - len(where)))
        key = np.dot(np.maximum(where, 0), self._strides[: len(where)])
        self._blocks[wild].append((key + cells, values, np.full(len(cells), self._turns[-1])))

    def _keys(self, places: Ints) -> Any:
        return sum(at.clip(min=0) * step for at, step in zip(places, self._strides, strict=True))

    @cached_property
    def _groups(self) -> list[_Group]:
        """Those with fewer wildcards come first, so a block wins over the zeros of its own turn."""
        places = np.array(self._places, np.int64).reshape(-1, len(self.shape)).T
        singles = self._keys(places), np.array(self._values), np.array(self._turns)
        for wild, own in _by_wildcards(places):
            self._blocks[wild].append(tuple(column[own] for column in singles))
        groups = []
        for wild, parts in sorted(self._blocks.items()):
            keys, values, turns = map(np.concatenate, zip(*parts, strict=True))
            order = np.lexsort((-turns, keys))
            last = order[np.diff(keys[order], prepend=-1) != 0]
            if len(last):
                groups.append(_Group(wild, keys[last], values[last], turns[last]))
        return groups

    def varies_along(self, axis: int) -> bool:
        """Whether any rule names a position on this axis."""
        return any(not group.wild[axis] for group in self._groups)

    def at(self, *where: Ints) -> tuple[Floats, Ints]:
        """The value of each cell, and the turn of the rule that set it, or -1."""
        values, turns = np.zeros(len(where[0])), np.full(len(where[0]), -1)
        for group in self._groups:
            keys = np.zeros(len(values), np.int64)
            for positions, stride, wild in zip(where, self._strides, group.wild, strict=False):
                keys += 0 if wild else positions * np.int64(stride)
            found = np.searchsorted(group.keys, keys).clip(max=len(group.keys) - 1)
            newer = (group.keys[found] == keys) & (group.turns[found] > turns)
            values[newer], turns[newer] = group.values[found[newer]], group.turns[found[newer]]
        return values, turns

    def nonzero(self) -> tuple[tuple[Ints, ...], Floats, Ints]:
        """The positions, in order, of the cells that are not 0, with their values and turns."""
        keys = np.sort(np.concatenate([np.empty(0, np.int64), *self._candidates()]))
        where = np.unravel_index(keys[np.diff(keys, prepend=-1) != 0], self.shape)
        values, turns = self.at(*where)
        kept = values != 0
        return tuple(positions[kept] for positions in where), values[kept], turns[kept]

    def _candidates(self) -> Iterator[Ints]:
        size = 0
        for group in self._groups:
            keys = group.keys[group.values != 0]
            axes = [axis for axis, wild in enumerate(group.wild) if wild and len(keys)]
            size += len(keys) * math.prod(self.shape[axis] for axis in axes)
            require_memory(size * _BYTES_PER_CELL, "The model, with its wildcards filled in,")
            for axis in axes:
                keys = np.add.outer(keys, np.arange(self.shape[axis]) * self._strides[axis]).ravel()
            yield keys


def _by_wildcards(places: Ints) -> Iterator[tuple[tuple[bool, ...], Bools]]:
    """Each pattern of wildcards among the columns of `places`, and the columns that have it."""
    patterns: Any = sum((at == ANY).view(np.int8) << axis for axis, at in enumerate(places))
    for pattern in np.flatnonzero(np.bincount(patterns)).tolist():
        yield tuple(bool(pattern >> axis & 1) for axis in range(len(places))), patterns == pattern
