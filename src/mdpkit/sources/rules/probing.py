"""Trial calls of a rule, to see what it depends on, and that it works on each element alone."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Ints
from mdpkit.sources.rules.calling import ELEMENTWISE, Arguments, Axes, Box, Rule

Parts = Callable[[Any], dict[Any, Any]]
"""From what a rule returns to its arrays, by key."""

_CELLS, _SINGLE_CELLS, _MOST_VARIABLES = 64, 6, 32


def whole(found: Any) -> dict[Any, Any]:
    return {None: np.empty(0) if isinstance(found, tuple | list) else np.asarray(found)}


def probe(box: Box, rule: Rule, parts: Parts = whole) -> dict[Any, Axes]:
    """The axes that each part depends on, by the shapes that the rule returns."""
    if (rank := len(box.shape)) > _MOST_VARIABLES:
        raise ModelError(f"There are {rank} variables, but NumPy can take {_MOST_VARIABLES}.")
    axes = {key: frozenset[int]() for key in parts(rule(box.arguments([[0]] * rank)))}
    for axis, variable in enumerate(box.variables):
        if box.shape[axis] > 1 and variable.name in rule.names:
            chosen = [[0, -1] if other == axis else [0] for other in range(rank)]
            found = parts(rule(box.arguments(chosen)))
            for key in axes.keys() | found.keys():
                if key not in axes or key not in found:
                    _refuse(rule, key)
                if found[key].shape == tuple(map(len, chosen)):
                    axes[key] |= {axis}
                elif found[key].shape not in ((), (1,) * rank):
                    _refuse(rule, key)
    _compare_cells(box, rule, parts)
    return axes


@functools.lru_cache(maxsize=256)
def _scattered(size: int, axis: int) -> Ints:
    """Places along an axis: the first, others in an order of the axis's own, and the last."""
    places = np.linspace(0, size - 1, _CELLS).round().astype(int)
    rng = np.random.default_rng(0)
    orders = [rng.permutation(places) for _ in range(axis + 1)]
    return np.concatenate([[0], orders[-1], [-1]])


def _compare_cells(box: Box, rule: Rule, parts: Parts) -> None:
    """Scattered cells must give the same together, in reverse and one by one."""
    shape = (-1, *[1] * (len(box.shape) - 1))
    cells = {v.name: v.values[_scattered(len(v.values), at)] for at, v in enumerate(box.variables)}

    def call(given: Arguments, own: slice) -> dict[Any, Any]:
        found = parts(rule({name: values[own].reshape(shape) for name, values in given.items()}))
        count = len(range(_CELLS + 2)[own])
        for key in (key for key, array in found.items() if array.size not in (1, count)):
            _refuse(rule, key)
        return {key: array.repeat(count // array.size) for key, array in found.items()}

    together = call(cells, slice(None))
    singles = [slice(i, i + 1) for i in (*range(_SINGLE_CELLS), _CELLS + 1)]
    for own in slice(None, None, -1), *singles:
        found = call(cells, own)
        for key, array in together.items():
            if key not in found or not _alike(array[own], found[key]):
                _refuse(rule, key)

    as_floats = {k: v.astype(float) if v.dtype.kind == "i" else v for k, v in cells.items()}
    unbounded: dict[Any, Any] = {}
    with suppress(Exception):  # as where a variable is an index
        unbounded = call(as_floats, slice(None))
    for key, array in unbounded.items():
        huge = np.isfinite(array) & (np.abs(array) > 2.0**63) if array.dtype.kind == "f" else False
        if np.any(huge) and not _alike(array[huge], together[key][huge]):
            raise ModelError(
                f"{_part(rule, key)} overflows 64-bit integers. Use floats, as in 2.0**x."
            )


@np.errstate(all="ignore")
def _alike(first: Any, second: Any) -> bool:
    if np.array_equal(first, second):
        return True
    if {first.dtype.kind, second.dtype.kind} <= {*"biuf"}:
        return bool(np.isclose(1.0 * first, 1.0 * second, 1e-9, 1e-12, equal_nan=True).all())
    return False


def _part(rule: Rule, key: Any) -> str:
    name = key[0] if isinstance(key, tuple) else key
    return rule.what if key is None else f"{rule.what}'s {name!r}"


def _refuse(rule: Rule, key: Any) -> NoReturn:
    raise ModelError(f"{_part(rule, key)} is not elementwise. {ELEMENTWISE}")
