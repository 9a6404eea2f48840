"""Rows that are the same to the last bit, as where actions lead to common post-decision states."""

import math

import numpy as np

from mdpkit.model.arrays import Ints, frozen, gathered
from mdpkit.model.sharing import Sparse
from mdpkit.runtime.compiler import helper, kernel, unsigned
from mdpkit.runtime.threads import equal_ranges, in_parallel, useful_threads

Bits = tuple[Ints, Ints, Ints]  # rows, with the bits of their probabilities
_ODD = np.uint64(0x9E3779B97F4A7C15)
_EVERY = frozen(np.empty(0, np.int64))


def distinct_rows(rows: Sparse, most: int, threads: int | None = 1) -> tuple[Ints, Ints] | None:
    """The first row of each kind, and each row's kind. None if there are more than `most` kinds."""
    kinds = np.empty(rows.n_rows, np.int32)
    ranges = equal_ranges(rows.n_rows, useful_threads(len(rows.columns), threads))
    found = in_parallel(lambda own: _firsts(rows, _EVERY, own[0], most, kinds[slice(*own)]), ranges)
    firsts = np.concatenate(found)
    if len(found) > 1 and max(map(len, found)) <= most:
        merged = np.empty(len(firsts), np.int32)
        firsts = _firsts(rows, frozen(firsts), 0, most, merged)
        for (first, last), own in zip(
            ranges, np.split(merged, np.cumsum([*map(len, found)])), strict=False
        ):
            kinds[first:last] = gathered(own, kinds[first:last]) if first else kinds[first:last]
    return (firsts, kinds) if len(firsts) <= most else None


def estimated_kinds(rows: Sparse) -> float:
    """From how often rows that are drawn at random turn out alike."""
    size = 2 * math.isqrt(rows.n_rows)
    drawn = np.unique(
        (np.arange(size) ** 2 * (math.sqrt(5) / 2) % 1 * rows.n_rows).astype(np.int64)
    )
    repeats = len(drawn) - len(
        _firsts(rows, frozen(drawn), 0, size, np.empty(len(drawn), np.int32))
    )
    return len(drawn) ** 2 / (2 * repeats) if repeats else math.inf


def _firsts(rows: Sparse, listed: Ints, first: int, most: int, kinds: Ints) -> Ints:
    (row_ptr, columns, probabilities), most = rows.arrays, min(most, len(kinds))
    slots, firsts = np.zeros(2 << most.bit_length(), np.int32), np.empty(most + 1, np.int64)
    given = (row_ptr, columns, probabilities.view(np.uint64)), listed, first
    return firsts[: _classify(*given, slots, firsts, np.zeros(most + 1, np.int32), kinds)]


@helper
def _alike(row: int, other: int, rows: Bits) -> bool:
    row_ptr, columns, bits = rows
    entry, end = row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)]
    shift = row_ptr[unsigned(other)] - entry
    same = row_ptr[unsigned(other + 1)] - shift == end
    if same and end - entry >= 32:  # this loop vectorises, but is slow to start
        for own in range(entry, end):
            at, its = unsigned(own), unsigned(own + shift)
            same &= (columns[at] == columns[its]) & (bits[at] == bits[its])
        return bool(same)
    while same and entry < end:
        at, its = unsigned(entry), unsigned(entry + shift)
        same, entry = columns[at] == columns[its] and bits[at] == bits[its], entry + 1
    return bool(same)


@helper
def _hash(row: int, rows: Bits) -> int:
    (row_ptr, columns, bits), code = rows, np.uint64(0)
    for entry in range(row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)]):
        own = bits[unsigned(entry)] + np.uint64(columns[unsigned(entry)]) * _ODD
        code += (own ^ (own >> np.uint64(29))) * _ODD  # a sum, so that no entry waits for another
    return int(np.int64(code >> np.uint64(32)))


@kernel
def _classify(
    rows: Bits, listed: Ints, first: int, slots: Ints, firsts: Ints, follows: Ints, kinds: Ints
) -> int:
    """The `listed` rows, or else those from `first` on, until `firsts` is full. Return its length.

    `slots` is a hash table of each kind plus 1, whose size is a power of 2. Kinds tend to come in
    the same order again, so the one that last followed is tried first.
    """
    count = kind = 0
    for place in range(len(kinds)):
        row, before = listed[place] if len(listed) else first + place, kind
        kind = follows[unsigned(before)]
        if not (count and _alike(row, firsts[unsigned(kind)], rows)):
            slot = _hash(row, rows) & (len(slots) - 1)
            while slots[slot] and not _alike(row, firsts[slots[slot] - 1], rows):
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                firsts[count], count = row, count + 1
                slots[slot] = count
            kind = follows[before] = slots[slot] - 1
            if count == len(firsts):
                break
        kinds[place] = kind
    return count
