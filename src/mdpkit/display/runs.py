"""Finds the neighbours that act alike, in a box of choices."""

from collections.abc import Iterator

import numpy as np

from mdpkit.model.arrays import Floats, Ints

ABSENT = -1  # a cell without a state, which agrees with any choice
_APART = 2
Span = tuple[int, int]  # the first and last place along an axis


def bands(box: Ints) -> tuple[Ints, Ints]:
    """The first axis cut wherever a layer disagrees with those before it: the first and last
    place of each band. Layers without states belong to none.
    """
    layers = box.reshape(len(box), -1)
    filled = np.flatnonzero((layers != ABSENT).any(axis=1))
    layers = seen = layers[filled]
    if (absent := layers == ABSENT).any():
        latest = np.where(absent, 0, np.arange(len(layers), dtype=np.int32)[:, None])
        seen = np.take_along_axis(layers, np.maximum.accumulate(latest), axis=0)
    cuts = np.flatnonzero(((seen[1:] != seen[:-1]) & (seen[:-1] != ABSENT)).any(axis=1))
    return filled[np.append(0, cuts + 1)], filled[np.append(cuts, -1)]


def merged(box: Ints, first: int, last: int) -> Ints:
    """One layer for a band."""
    layer: Ints = box[first : last + 1].max(axis=0)
    return layer


def lines(box: Ints) -> Iterator[tuple[list[Span], Ints]]:
    """The bands of every axis but the last, each with the line of choices that they share."""
    if box.ndim == 1:
        yield [], box
        return
    for first, last in zip(*bands(box), strict=True):
        for spans, line in lines(merged(box, first, last)):
            yield [(first, last), *spans], line


def runs(line: Ints, places: Floats | None, amounts: Floats) -> Ints:
    """The first place, last place and slope of each run. `amounts` is each choice's number, or NaN.

    In a run, the action is a constant plus slope x place: topping a stock up has the slope -1.
    """
    filled = np.flatnonzero(line != ABSENT)
    chosen = line[filled]
    links = np.where(chosen[1:] == chosen[:-1], 0, _APART)  # the slope from each to the next
    if places is not None:
        rise, step = np.diff(amounts[chosen]), np.diff(places[filled])
        sloping = np.abs(np.abs(rise) - step) <= 1e-9 * step
        links[sloping] = np.sign(rise[sloping])
        # A state joins one run: a level one first, else the earlier. Two states make no slope.
        before, after = _beside(links)
        turning = (before != _APART) & (before != links)
        links[sloping & (turning | (after == 0))] = _APART
        before, after = _beside(links)
        links[sloping & (before != links) & (after != links)] = _APART
    cuts = np.flatnonzero(links == _APART)
    firsts, lasts = np.append(0, cuts + 1), np.append(cuts, len(chosen) - 1)
    slopes = np.where(firsts < lasts, np.append(links, 0)[firsts], 0)
    return np.column_stack([filled[firsts], filled[lasts], slopes])


def _beside(links: Ints) -> tuple[Ints, Ints]:
    padded = np.concatenate([[_APART], links, [_APART]])
    return padded[:-2], padded[2:]
