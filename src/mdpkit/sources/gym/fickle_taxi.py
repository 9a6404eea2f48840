"""Taxi with a passenger who may change destination the first time that the taxi moves with them.

The change happens inside `step`, so `P` lacks it. States are (observation, settled), where
`settled` says that this first move has been made.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from mdpkit.model.draft import Draft
from mdpkit.model.names import NameIndex
from mdpkit.sources.gym.observer import Observer
from mdpkit.sources.gym.outcome_table import read_table

# An observation is (cell * 5 + passenger's place) * 4 + destination.
_N_OBSERVATIONS, _PER_CELL, _N_STANDS, _ABOARD = 500, 20, 4, 4
_STAND_CELLS = (0, 4, 20, 23)
_OBSERVATIONS = NameIndex(range(_N_OBSERVATIONS), "observation")


def with_fickle_passenger(plain: Draft, table: Any, chance: float) -> Draft:
    """Two copies of the plain taxi: the first move with the passenger leads into the second."""

    def outcomes(seen: int, settled: bool, listed: Any) -> Iterator[tuple[Any, ...]]:
        for probability, target, *rest in listed:
            settles, aim = not settled and bool(_carries(seen, target)), target % _N_STANDS
            shares = [1 - chance, *[chance / (_N_STANDS - 1)] * (_N_STANDS - 1)] if settles else [1]
            for turn, share in enumerate(shares):  # the destination stays, or turns into another
                turned = target - aim + (aim + turn) % _N_STANDS
                yield probability * share, (turned, settled or settles), *rest

    doubled = {
        (seen, settled): {a: [*outcomes(seen, settled, table[seen][a])] for a in plain.actions}
        for settled, seen in product((False, True), plain.states)
    }
    return replace(
        read_table(doubled),
        start=None if plain.start is None else np.append(plain.start, 0 * plain.start),
        labels={name: np.tile(mask, 2) for name, mask in plain.labels.items()},
        about=replace(plain.about, controller=Observer(_locate, tuple(plain.states) * 2)),
    )


def _locate(observation: Any, step: int, previous: int | None) -> int:
    """Without the state before, take a passenger aboard at another stand to have just got in."""
    plain = type(observation) is int and 0 <= observation < _N_OBSERVATIONS
    seen: int = observation if plain else _OBSERVATIONS.position(observation)
    if previous is None:
        cell = seen // _PER_CELL
        at_pick_up = cell in _STAND_CELLS and cell != _STAND_CELLS[seen % _N_STANDS]
        settled = _aboard(seen) and not at_pick_up
    else:
        settled = previous >= _N_OBSERVATIONS or _carries(previous, seen)
    return seen + _N_OBSERVATIONS * bool(settled)


def _aboard(observation: Any) -> Any:
    return observation % _PER_CELL // _N_STANDS == _ABOARD


def _carries(before: Any, after: Any) -> Any:
    """Whether the taxi moved with the passenger aboard."""
    return _aboard(before) & (before // _PER_CELL != after // _PER_CELL)
