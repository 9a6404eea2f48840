"""Reads the arguments that lay out a grid's axes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.metadata import Axis
from mdpkit.sources.counts import checked_count

Span = tuple[float, float]

_DEFAULT_POINTS, _MOST_DEFAULT_BINS = 40_000, 200
_PRACTICALLY_INFINITE = 1e30  # some spaces write "unbounded" as the largest float32


def read_spans(layers: Sequence[Any], n_dimensions: int) -> list[Span]:
    """Each dimension's bounds, from the first of `layers` that gives any."""
    given = [_by_dimension(bounds, n_dimensions) for bounds in layers if bounds is not None]
    spans = []
    for dimension in range(n_dimensions):
        span: Any = next((b[dimension] for b in given if b.get(dimension) is not None), math.inf)
        try:
            low, high = map(float, span if np.ndim(span) else (-span, span))
        except (TypeError, ValueError):
            low = high = math.nan
        if max(-low, high) > _PRACTICALLY_INFINITE:
            raise ModelError(
                f"Dimension {dimension} of the state is unbounded. Say where the grid should end, "
                f"as in bounds={{{dimension}: (-3, 3)}}."
            )
        if not low < high:
            raise ModelError(
                f"The bounds of dimension {dimension} are {span!r}; give (low, high), in that "
                "order, or one positive number for a range around 0."
            )
        spans.append((low, high))
    return spans


def _by_dimension(bounds: Any, n_dimensions: int) -> Mapping[int, Any]:
    if isinstance(bounds, Mapping) and set(bounds) <= set(range(n_dimensions)):
        return bounds
    if isinstance(bounds, list | tuple | np.ndarray) and len(bounds) == n_dimensions:
        return dict(enumerate(bounds))
    raise ModelError(
        f"bounds is {bounds!r:.80}, but the state has {n_dimensions} dimensions. Give one "
        "(low, high) for each, or a dict of them by the dimension's number, from 0."
    )


def read_bins(bins: Any, n_dimensions: int) -> list[int]:
    """The number of points along each axis."""
    if bins is None:
        bins = min(max(round(_DEFAULT_POINTS ** (1 / n_dimensions)), 2), _MOST_DEFAULT_BINS)
    counts = list(bins) if np.ndim(bins) else [bins] * n_dimensions
    if len(counts) != n_dimensions:
        raise ModelError(f"bins lists {len(counts)} numbers; the state has {n_dimensions}.")
    return [checked_count(count, "bins", least=2) for count in counts]


def make_axes(
    spans: Sequence[Span], bins: Sequence[int], periodic: Sequence[int], names: Sequence[str]
) -> tuple[Axis, ...]:
    dimensions = range(len(spans))
    numbers = np.ravel(periodic)
    if numbers.dtype == bool or not set(numbers) <= set(dimensions):
        raise ModelError(f"periodic is {periodic!r}; list dimensions from 0 to {len(spans) - 1}.")
    if len(names) not in (0, len(spans)):
        raise ModelError(f"names lists {len(names)} names; the state has {len(spans)} dimensions.")
    return tuple(
        Axis(
            name=str(names[d]) if len(names) else f"x{d}",
            points=tuple(np.linspace(*spans[d], bins[d], endpoint=d not in numbers).tolist()),
            periodic=d in numbers,
        )
        for d in dimensions
    )
