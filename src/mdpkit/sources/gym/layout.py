"""Reads the arguments that lay out a grid's axes and actions."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.metadata import Axis
from mdpkit.model.names import given_names
from mdpkit.model.observations import name_of
from mdpkit.sources.counts import checked_count
from mdpkit.sources.gym.describe import box_bounds

Span = tuple[float, float]

_DEFAULT_POINTS, _MOST_DEFAULT_BINS, _DEFAULT_LEVELS = 40_000, 200, 5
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


def read_actions(actions: Any, space: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """The actions' names, and what `step` takes for each. A step function has no `space`."""
    ranges = box_bounds(space)
    if ranges and (actions is None or isinstance(actions, Integral)):
        levels = checked_count(_DEFAULT_LEVELS if actions is None else actions, "actions", least=2)
        if not (np.isfinite(ranges).all() and levels ** len(ranges) <= 100_000):
            raise ModelError(f"Cannot spread a grid over the actions {space}; list actions=.")
        actions = list(product(*(np.linspace(*span, levels).round(12).tolist() for span in ranges)))
    elif isinstance(actions, Integral):
        actions = range(checked_count(actions, "actions", least=1))
    elif actions is None and np.ndim(getattr(space, "n", [])) == 0 and space.shape == ():
        actions = range(space.start, space.start + space.n)
    if not isinstance(actions, Sequence | np.ndarray) or not len(actions):
        raise ModelError("Say which actions to try: actions= takes a list, or their number.")

    names = actions if isinstance(actions, range) else given_names(map(_name, actions), "action")
    if space is None:
        return names, list(actions)
    return names, [_env_action(action, space) for action in actions]


def _name(action: Any) -> Any:
    if not isinstance(action, list | tuple | np.ndarray | np.generic):
        return name_of(action)
    numbers = np.ravel(action).tolist()
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


def _env_action(action: Any, space: Any) -> Any:
    if space.shape and np.size(action) == math.prod(space.shape):
        action = np.array(action, space.dtype).reshape(space.shape)
    if not space.contains(action):
        raise ModelError(f"The action {action!r} is not in the environment's {space}.")
    return action
