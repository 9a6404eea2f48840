"""Checks of the defaults that a model keeps: its discount, its start and its labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.alignment import aligned
from mdpkit.model.arrays import Bools, Floats, as_floats, frozen
from mdpkit.model.names import NameIndex
from mdpkit.model.variables import variable_names


def rounding_allowance(n_entries: Any) -> Any:
    """How far from 1 a distribution of `n_entries` typed decimals may sum."""
    return np.minimum(n_entries * 1.01e-6, 5e-5)


def checked_discount(discount: Any) -> float:
    """`discount` as a float between 0 and 1."""
    try:
        if 0 <= discount <= 1:
            return float(discount)
        rate = f" For a rate of {discount:g}% a step, give {100 / (100 + abs(discount)):.6g}."
        cure = rate if 1 < discount < 50 else ""
    except (TypeError, ValueError):
        cure = ""
    raise ModelError(f"The discount is {discount}; give a number from 0 to 1.{cure}")


def start_distribution(start: Any, states: NameIndex) -> Floats | None:
    """From a state's name, a dict of probabilities by name, or a probability for each state."""
    if start is None:
        return None
    n = len(states.names)
    weights, start = np.zeros(n), aligned(start, "start", states, missing=0.0)
    if isinstance(start, Mapping) and not _gives_variables(start, states):
        weights[[states.position(name) for name in start]] = as_floats([*start.values()], "start")
    elif isinstance(start, list | np.ndarray):
        weights = as_floats(start, "start")
    else:
        weights[states.position(start)] = 1.0
    if weights.shape != (n,):
        raise ModelError(
            f"start has shape {weights.shape}; give one state's name, a dict of probabilities, "
            f"or a probability for each of the {n} states."
        )
    if not weights.min() >= 0:
        state = int(np.argmin(weights >= 0))
        raise ModelError(
            f"The start probability of state {states.names[state]!r} is {weights[state]}."
        )
    total, count = weights.sum(), np.count_nonzero(weights)
    if not abs(total - 1) <= rounding_allowance(count):
        raise ModelError(f"The start probabilities sum to {total:.10g}; they must sum to 1.")
    return frozen(weights / total if abs(total - 1) > 1e-14 else weights)


def _gives_variables(start: Mapping[Any, Any], states: NameIndex) -> bool:
    """As in {"stock": 0}, which is one state."""
    keys = [key for key in start if isinstance(key, str) and states.find(key) is None]
    return bool(keys) and len(keys) == len(start) and {*keys} <= {*variable_names(states.names)}


def state_mask(chosen: Any, states: NameIndex) -> Bools:
    """From a boolean array over the states, or a collection of names."""
    n = len(states.names)
    if getattr(chosen, "dtype", None) == np.dtype(bool):
        chosen = aligned(chosen, "A mask of states", states, missing=False)
    if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
        if chosen.shape != (n,):
            raise ModelError(f"A mask of states has shape {chosen.shape}; there are {n} states.")
        return frozen(chosen.copy())
    single = isinstance(chosen, str) or not isinstance(chosen, Iterable)
    if single or (isinstance(chosen, tuple) and states.find(chosen) is not None):
        chosen = [chosen]
    mask = np.zeros(n, bool)
    mask[[states.position(name) for name in chosen]] = True
    return frozen(mask)
