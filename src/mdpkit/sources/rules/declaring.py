"""The variables of a model from rules, as users declare them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.alignment import aligned, axis_labels
from mdpkit.model.arrays import Floats, Ints, as_floats
from mdpkit.model.defaults import rounding_allowance
from mdpkit.model.names import NameIndex
from mdpkit.model.survey import LEAST_PROBABILITY
from mdpkit.model.variables import Values, positions
from mdpkit.sources.grid_cells import neighbours

RESERVED = (
    *("t", "step", "episode", "value", "reward", "cost", "done"),
    *("state", "action", "probability", "runner_up", "regret", "loss"),
)
_TAIL = 1e-12
_MOST_VALUES = 10**8


@dataclass(frozen=True, eq=False)
class Variable:
    values: Values
    name: str = ""
    matrix: Floats | None = None  # by which a state variable moves on its own
    continuous: bool = False  # whether a next value is shared between its two neighbours
    chances: Floats | Callable[..., Any] | None = None  # of a noise

    def neighbours(self, given: Any) -> tuple[Ints, Floats]:
        return neighbours(self.values, np.asarray(given, float))


def markov(values: Any, matrix: Any) -> Variable:
    """A state variable that moves by itself: `matrix[i][j]` is the chance of going from the i-th
    value to the j-th. The rule does not return it.
    """
    listed = _listed(values, "markov's values")
    index = NameIndex(listed.tolist(), "value")
    matrix = aligned(matrix, "markov's matrix", index, index)
    moves = as_floats(matrix.toarray() if hasattr(matrix, "toarray") else matrix, "markov's matrix")
    if moves.shape != (len(listed),) * 2:
        raise ModelError(f"markov has {len(listed)} values, but a matrix of shape {moves.shape}.")
    normal = normalised(moves, 1)
    for row in np.flatnonzero(np.isnan(normal).any(axis=1))[:1]:
        raise ModelError(f"markov's row for {listed[row].item()!r} {fault_of(moves[row])}")
    return Variable(listed, matrix=normal)


def grid(points: Any) -> Variable:
    """A continuous state variable. A next value is shared between the two `points` beside it, so
    that its mean is kept, and is clipped at the ends.
    """
    listed = as_floats(points, "grid's points")
    if listed.ndim != 1 or len(listed) < 2 or not (np.diff(listed) > 0).all():
        raise ModelError("grid needs two or more points, in rising order.")
    return Variable(_listed(listed, "grid's points"), continuous=True)


def normalised(chances: Floats, axis: int) -> Floats:
    """Distributions along `axis`; NaN where the numbers are none."""
    if chances.shape[axis] in range(1, 8):  # NumPy is slow to reduce along a short axis
        each = np.split(chances, chances.shape[axis], axis)
        sums, least = reduce(np.add, each), reduce(np.minimum, each)
    else:
        sums, least = (
            f.reduce(chances, axis, keepdims=True, initial=0) for f in (np.add, np.minimum)
        )
    sound = np.abs(sums - 1) <= rounding_allowance(chances.shape[axis])
    return np.maximum(chances, 0.0) / np.where(sound & (least >= LEAST_PROBABILITY), sums, np.nan)


def fault_of(chances: Floats) -> str:
    """Why these are no distribution."""
    if not (chances >= LEAST_PROBABILITY).all():
        return f"has the probability {chances[np.argmin(chances >= 0)]}. Give numbers from 0 to 1."
    return f"has probabilities that sum to {chances.sum():.10g}, not 1."


def declared(state: Any, action: Any, noise: Any) -> list[list[Variable]]:
    """The state, action and noise variables."""
    kinds, seen = {"state": state, "action": action, "noise": {} if noise is None else noise}, set()
    for kind, given in kinds.items():
        if not isinstance(given, Mapping) or not (given or kind == "noise"):
            raise ModelError(f'{kind}= names its variables, as in {kind}={{"x": ...}}.')
        for name in given:
            if not isinstance(name, str) or name in RESERVED or name in seen:
                why = "is used twice" if name in seen else "is taken, or is no text"
                raise ModelError(f"The {kind} variable's name {name!r} {why}. Choose another.")
            seen.add(name)
    return [[_variable(kind, *item) for item in given.items()] for kind, given in kinds.items()]


def _variable(kind: str, name: str, given: Any) -> Variable:
    what = f"The {kind} variable {name!r}"
    if isinstance(given, Variable):
        if kind != "state":
            raise ModelError(f"{what} cannot be a markov or a grid, which are for states.")
        return Variable(given.values, name, given.matrix, given.continuous)
    if kind != "noise":
        return Variable(_listed(given, what), name)
    if isinstance(given, tuple) and len(given) == 2 and callable(given[1]):
        return Variable(_listed(given[0], what), name, chances=given[1])
    if hasattr(given, "pmf") and hasattr(given, "ppf"):
        values, chances = _truncated(given, what)
    elif isinstance(given, tuple) and len(given) == 2 and hasattr(given[1], "__len__"):
        values, chances = _paired(given[0], given[1], what)
    elif hasattr(given, "items"):
        values, chances = [*given.keys()], as_floats([p for _, p in given.items()], what)
    else:
        raise ModelError(
            f"{what} must be {{value: probability}}, a discrete SciPy distribution such as "
            "poisson(4), (values, probabilities) or (values, rule). For a continuous one, list "
            "some points."
        )
    if np.isnan(normal := normalised(chances, 0)).any() or not len(chances):
        raise ModelError(f"{what} {fault_of(chances)}")
    return Variable(_listed(values, what)[normal > 0], name, chances=normal[normal > 0])


def _paired(values: Any, weights: Any, what: str) -> tuple[Values, Floats]:
    """By position, unless labels suggest another order. Those may only be a frame's row numbers."""
    listed, chances, labels = _listed(values, what), as_floats(weights, what), axis_labels(weights)
    if listed.shape != chances.shape:
        count = " x ".join(map(str, chances.shape or [1]))
        raise ModelError(f"{what} has {len(listed)} values, but {count} weights.")
    if labels and labels != (own := axis_labels(values)):
        for order in listed.tolist(), *(own or ()):
            if {*order} == {*labels[0]} and [*order] != [*labels[0]]:
                raise ModelError(
                    f"{what} has probabilities that are labelled in another order than its values. "
                    "Give them alone to go by their labels, or as a plain array to go by position."
                )
    return listed, chances


def _truncated(distribution: Any, what: str) -> tuple[Any, Floats]:
    """Each tail beyond 1e-12 goes to the last value that is kept."""
    try:
        low, high = float(distribution.ppf(_TAIL)), float(distribution.isf(_TAIL))
    except TypeError as error:
        raise ModelError(f"{what} needs its parameters, as in poisson(4): {error}") from None
    if not 0 <= high - low < _MOST_VALUES:
        raise ModelError(f"{what} runs from {low:g} to {high:g}. Check it, or list its values.")
    values = low + np.arange(round(high - low) + 1)
    if hasattr(base := getattr(distribution, "dist", distribution), "xk"):  # listed by the user
        values = base.xk + (distribution.support()[0] - base.xk[0])
        return values, base.pk.astype(float)
    chances = distribution.pmf(values)
    chances[0] += distribution.cdf(low - 1)
    chances[-1] += distribution.sf(high)
    return values.astype(np.int64) if low.is_integer() else values, chances


def _listed(given: Any, what: str) -> Values:
    if isinstance(given, range) and given[_MOST_VALUES:]:
        raise ModelError(f"{what} has more than {_MOST_VALUES:,} values.")
    try:
        items = given if hasattr(given, "dtype") or isinstance(given, range) else [*given]
        values = np.array(items)
    except (TypeError, ValueError):
        items, values = (), np.empty(0)
    if values.dtype.kind in "UO" and all(isinstance(item, str) for item in items):
        values = values.astype(str)
    elif values.dtype.kind == "b":  # rules get integers, of which ~ is never false
        raise ModelError(f"{what} lists True and False. List 1 and 0, and compare, as in x == 1.")
    elif values.dtype.kind in "iuf":
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    else:
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or isinstance(given, str | set | frozenset):
        raise ModelError(f"{what} must list numbers, or strings, in order; it is {given!r:.60}.")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ModelError(f"{what} has the value {values[~np.isfinite(values)][0]}.")
    for twice in np.flatnonzero(positions(values, values) != np.arange(len(values)))[:1]:
        raise ModelError(f"{what} lists {values[twice].item()!r} twice.")
    return values
