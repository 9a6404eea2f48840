"""Writes a model's arrays as they are. What several steps share is stored once."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.doubt import Doubt
from mdpkit.model.mdp import MDP
from mdpkit.model.means import AS_GIVEN
from mdpkit.model.metadata import Metadata
from mdpkit.sources.files.losses import lost_rules, lost_spread
from mdpkit.sources.files.mdpk.container import VERSION, Arrays, write_container
from mdpkit.sources.files.mdpk.name_codec import decode, encode, with_fields
from mdpkit.sources.files.mdpk.stored_doubt import doubt_arrays
from mdpkit.sources.files.mdpk.stored_rows import row_arrays

ABOUT_FIELDS = [
    field.name
    for field in dataclasses.fields(Metadata)
    if field.name not in ("controller", "sampler")
]
_SHORT = 64  # arrays up to this length are compared by their contents


def write(mdp: MDP, path: Path) -> list[str]:
    """Write `mdp`, and return what was lost, which is nothing for an ordinary model."""
    about = [(name, getattr(mdp.about, name)) for name in ABOUT_FIELDS]
    listed = map(with_fields, (mdp.states, mdp.actions))
    names, foreign = encode([*listed, [*mdp.labels], [*mdp.named_row_rewards], about])
    texts = [kept for kept in decode(names)[:2] if isinstance(kept, tuple)] if foreign else []
    if any(len(set(kept)) < len(kept) for kept in texts):
        raise ModelError(
            f"Names of type {min(foreign)} are saved as text, in which two of them are the same. "
            "Give the type a __str__ that tells them apart, or use tuples."
        )
    arrays: Arrays = {
        "names": (np.frombuffer(names, np.uint8), np.uint8),
        "state_cells": (getattr(mdp.states, "cells", None), np.int64),
        "state_ptr": (mdp.rows.state_ptr, np.int64),
        "row_actions": (mdp.row_actions, np.int32),
        "start": (mdp.start, np.float64),
        "terminal_rewards": (mdp.terminal_rewards, np.float64),
        "given_rows": (mdp.given_rows, np.int64),
        **{f"labels.{i}": (mask, np.uint8) for i, mask in enumerate(mdp.labels.values())},
        **doubt_arrays(mdp),
        **(_periods(mdp) if mdp.periods else row_arrays(mdp) | _reward_arrays(mdp, mdp)),
    }
    metadata = {
        "format": "mdpk",
        "version": str(VERSION),
        "discount": repr(mdp.discount),
        "minimize": str(mdp.minimize).lower(),
        **({} if mdp.horizon is None else {"horizon": str(mdp.horizon)}),
    }
    write_container(path, _present(arrays), metadata)
    lost = [f"the type {kind} of some names (they become text)" for kind in sorted(foreign)]
    if mdp.about.controller is not None:
        lost.append("the link from the environment's observations to states, which `play` needs")
    if mdp.periods:
        lost += lost_spread(mdp, lambda period, name: name in (period.doubt or Doubt()).rewards)
    return lost + lost_rules(mdp)


def _present(arrays: Arrays) -> dict[str, Any]:
    return {key: np.ascontiguousarray(*kept) for key, kept in arrays.items() if kept[0] is not None}


def reward_keys(structures: Any) -> dict[str | None, tuple[str, str, str]]:
    """Where each structure's rewards, and their errors and sizes, are stored."""
    ends = {None: ""} | {name: f".{i}" for i, name in enumerate(structures)}
    return {k: (f"rewards{e}", f"reward_errors{e}", f"reward_sizes{e}") for k, e in ends.items()}


def _reward_arrays(period: MDP, mdp: MDP) -> Arrays:
    arrays: Arrays = {"closed": (period.closed, np.uint8)}
    for name, keys in reward_keys(mdp.named_row_rewards).items():
        paid = period.row_rewards if name is None else period.named_row_rewards[name]
        numbers = paid, *period.averaging.get(name, AS_GIVEN)
        arrays |= {key: (each, np.float64) for key, each in zip(keys, numbers, strict=True)}
    return arrays


def _periods(mdp: MDP) -> Arrays:
    """Each distinct step's arrays, and the index that says which of them are whose."""
    stored: Arrays = {}
    keys: dict[Any, str] = {}

    def filed(arrays: Arrays) -> dict[str, str]:
        index = {}
        for key, array in _present(arrays).items():
            same = array.tobytes() if len(array) <= _SHORT else (array.ctypes.data, len(array))
            index[key] = keys.setdefault((key, same), f"{key}@{len(keys)}")
            stored.setdefault(index[key], (array, array.dtype.type))
        return index

    periods = {id(period): period for period in mdp.periods or ()}
    by_rows = {id(period.rows): period for period in periods.values()}
    rows = {key: filed(row_arrays(period)) for key, period in by_rows.items()}
    index = [rows[id(p.rows)] | filed(_reward_arrays(p, mdp)) for p in periods.values()]
    numbers = {key: number for number, key in enumerate(periods)}
    return stored | {
        "periods": (np.frombuffer(json.dumps(index).encode(), np.uint8), np.uint8),
        "steps": ([numbers[id(period)] for period in mdp.periods or ()], np.int64),
    }
