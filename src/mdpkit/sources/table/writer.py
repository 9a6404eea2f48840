"""Writes a model as a table of transitions."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdpkit.model.arrays import Bools
from mdpkit.model.doubt import Doubt
from mdpkit.model.mdp import MDP
from mdpkit.sources.files.flat import Flat, flatten, spellings
from mdpkit.sources.files.losses import lost_settings, lost_spread
from mdpkit.sources.table.cells import EVERY_STATE
from mdpkit.sources.table.output import write_frame
from mdpkit.sources.table.spelling import misspellings, rounding_twins


def write(mdp: MDP, path: Path, format: str) -> list[str]:
    """Write one row per transition and one per state to declare, and return what was lost."""
    if mdp.about.sampler is not None:
        from mdpkit.sources.rules.weighing import with_transition_rewards

        mdp = with_transition_rewards(mdp)
    paid, periods = "cost" if mdp.minimize else "reward", mdp.periods or [mdp]
    periods = [dataclasses.replace(p, minimize=mdp.minimize, periods=None) for p in periods]
    flats = [*map(flatten, periods)]
    flat = Flat._make(map(np.concatenate, zip(*flats, strict=True))) if mdp.periods else flats[0]
    states, actions = _column(mdp.states, "state"), _column(mdp.actions, "action")
    declared = np.flatnonzero(mdp.rows.terminal | _doubted(mdp, flat, states))
    steps = np.arange(len(flats)).repeat([len(each.rows) for each in flats])
    doubt = mdp.doubt if mdp.doubt and not mdp.periods else Doubt()
    columns: dict[str, Any] = {
        **({"period": steps} if mdp.periods else {}),
        "state": states.gather(mdp.rows.row_states[flat.rows]),
        "action": actions.gather(mdp.row_actions[flat.rows]),
        "next_state": states.gather(flat.targets),
        "probability": flat.probabilities,
        **({} if doubt.low is None else {"low": doubt.low, "high": doubt.high}),
        paid: flat.rewards,
        **({"done": flat.done} if len(declared) or flat.done.any() else {}),
    }
    for name in mdp.named_row_rewards:
        columns[f"reward:{name}"] = np.concatenate([flatten(p, name).rewards for p in periods])
    frame = pl.DataFrame(columns)
    if len(declared):
        declarations = states.gather(declared).to_frame("state")
        declarations = declarations.with_columns(done=mdp.rows.terminal[declared])
        if mdp.terminal_rewards is not None:
            payoffs = pl.Series(paid, mdp.terminal_rewards[declared]).replace(0, None)
            declarations = declarations.with_columns(payoffs)
        frame = pl.concat([frame, declarations], how="diagonal")
    write_frame(frame, path, format)

    lost = lost_settings(mdp) + lost_spread(mdp, MDP.averaged_away)
    if mdp.start is not None:
        lost.append("the start")
    if mdp.labels:
        lost.append(f"the labels ({', '.join(map(str, mdp.labels))})")
    for kind, names in ("state", mdp.states), ("action", mdp.actions):
        if not _reads_back(names, format):
            lost.append(f"the exact form of the {kind}s' names (they are written as text)")
    if not _order_when_read(frame, states).equals(states):
        lost.append("the order of the states")
    return lost


def _column(names: Sequence[Any], kind: str) -> pl.Series:
    if isinstance(names, range) or all(type(name) is int and abs(name) < 10**18 for name in names):
        return pl.Series(names, dtype=pl.Int64)
    return pl.Series(spellings(names, kind), dtype=pl.String)


def _doubted(mdp: MDP, flat: Flat, states: pl.Series) -> Bools:
    """The states that our reader would take for slips, or for the wildcard, if not declared."""
    if states.dtype != pl.String:
        return np.zeros(len(states), bool)
    entered = np.zeros(len(states), bool)
    entered[flat.targets[flat.targets != mdp.rows.row_states[flat.rows]]] = True
    names, orphans = states.to_list(), states.filter(~entered).to_list()
    living = states.filter(~mdp.rows.terminal).to_list()
    near = orphans if orphans and misspellings(orphans, living) else []
    twins = rounding_twins(names)
    return states.is_in([EVERY_STATE, *near, *twins, *twins.values()]).to_numpy()


def _order_when_read(frame: pl.DataFrame, states: pl.Series) -> pl.Series:
    if states.dtype != pl.String:
        return states.sort()
    appearing = pl.concat_list("state", "next_state").explode().drop_nulls()
    return frame.select(appearing.unique(maintain_order=True)).to_series()


def _reads_back(names: Sequence[Any], format: str) -> bool:
    kinds = set(map(type, names))
    if kinds != {str} or format == "parquet":
        return kinds <= {str} or (kinds == {int} and max(map(abs, names)) < 10**18)
    numerals = all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in names)
    return not numerals and all(
        name == unicodedata.normalize("NFC", name.strip()) for name in names
    )
