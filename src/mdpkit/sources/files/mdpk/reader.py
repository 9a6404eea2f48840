"""Reads an `.mdpk` file, whole or in part, and trusts nothing in it."""

import dataclasses
import json
import math
from bisect import bisect_left
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints, frozen
from mdpkit.model.defaults import checked_discount, start_distribution
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging
from mdpkit.model.metadata import Axis, Metadata
from mdpkit.model.names import NameIndex, given_names
from mdpkit.model.periods import with_periods
from mdpkit.model.variables import Combinations
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.files.mdpk.container import Container, open_container
from mdpkit.sources.files.mdpk.name_codec import decode
from mdpkit.sources.files.mdpk.stored_doubt import with_stored_doubt
from mdpkit.sources.files.mdpk.stored_rows import is_shared, read_rows
from mdpkit.sources.files.mdpk.writer import ABOUT_FIELDS, reward_keys
from mdpkit.sources.files.opening import Request, blamed_on, existing


def read(request: Request) -> MDP:
    """The model as it was saved, bit for bit."""
    require_memory(request.path.stat().st_size, f"Reading {request.path.name}")
    with blamed_on(request.path), open_container(request.path) as file:
        return _model(file, range(file.length("state_ptr") - 1), whole=True)


def read_part(path: str | PathLike[str], part: int, parts: int) -> tuple[MDP, range]:
    """One of `parts` ranges of states with about equal work, and a model with only their rows.

    The other rows are not read. Shared rows are written out, and their work is counted in pairs.
    """
    path = existing(path)
    require_memory(path.stat().st_size / parts, f"Reading a part of {path.name}")
    with blamed_on(path), open_container(path) as file:
        if "periods" in file.keys:
            raise ModelError(
                "Solving on several ranks needs a model that is the same at every step, but this "
                "one changes. Solve it in one process."
            )

        if "doubt.low" in file.keys:
            raise ModelError("A model with intervals cannot be solved on several ranks.")

        def offset(key: str, at: int) -> int:
            return int(file.array(key, np.int64, range(at, at + 1))[0])

        def work_before(state: int) -> int:
            row = offset("state_ptr", state)
            return row if is_shared(file) else row + offset("row_ptr", row)

        n = file.length("state_ptr") - 1
        first, last = (
            bisect_left(range(n), work_before(n) * cut / parts, key=work_before)
            if cut < parts
            else n
            for cut in (part, part + 1)
        )
        model = _model(file, range(first, last), whole=False)
    return model.written_out(), range(first, last)


def _model(file: Container, own: range, whole: bool) -> MDP:
    everywhere = range(file.length("state_ptr") - 1)
    state_ptr, pairs = file.offsets("state_ptr", own)
    if own != everywhere:
        state_ptr = np.pad(state_ptr, (own.start, everywhere.stop - own.stop), mode="edge")
    row_actions = file.array("row_actions", np.int32, pairs)
    states, actions, labels, structures, about = decode(file.array("names", np.uint8).tobytes())
    states, actions = _names(file, states, "state"), _names(file, actions, "action")
    file.require(0 < len(states) == len(everywhere), "the names do not match the states")
    file.require(_in_order(row_actions, state_ptr, len(actions)), "actions are amiss")
    start = file.finite("start", everywhere) if "start" in file.keys else None
    start_distribution(start, NameIndex(states, "state"))  # only to check it
    minimize = {"true": True, "false": False}[file.metadata["minimize"]]
    horizon = int(file.metadata["horizon"]) if "horizon" in file.metadata else None
    file.require(horizon is None or horizon > 0, "the horizon is amiss")
    given = file.array("given_rows", np.int64) if whole and "given_rows" in file.keys else None
    known = given is None or ((given >= -1) & (given < len(pairs))).all()
    file.require(known, "given_rows is out of range")
    timed = "periods" in file.keys
    file.require(timed or not {"closed", "steps"} & file.keys.keys(), "it lacks its periods")
    index = json.loads(file.array("periods", np.uint8).tobytes()) if timed else [file.keys]
    periods = [_period(file.under(keys), state_ptr, pairs, structures, whole) for keys in index]
    mdp = MDP(
        states=states,
        actions=actions,
        row_actions=row_actions,
        discount=checked_discount(float(file.metadata["discount"])),
        minimize=minimize,
        start=start,
        labels={
            name: frozen(file.array(f"labels.{i}", np.uint8, everywhere) != 0)
            for i, name in enumerate(labels)
        },
        about=_about(dict(about)),
        terminal_rewards=_terminal_rewards(file, state_ptr, minimize),
        horizon=horizon,
        given_rows=given,
        **periods[0],
    )
    if not timed:
        return with_stored_doubt(file, mdp) if whole else mdp
    steps = file.array("steps", np.int64)
    file.require(len(steps) == horizon and steps.min() >= 0, "steps is amiss")
    models = [dataclasses.replace(mdp, horizon=None, **fields) for fields in periods]
    return with_periods([models[step] for step in steps.tolist()])


def _period(
    file: Container, state_ptr: Ints, pairs: range, structures: Any, whole: bool
) -> dict[str, Any]:
    """The model's fields that may change with the step."""

    def paid(keys: tuple[str, str, str]) -> tuple[Floats, Averaging]:
        rewards = file.once(keys[:1], lambda: file.finite(keys[0], pairs))
        return rewards, file.once(
            keys[1:], lambda: Averaging(*(file.sizes(k, pairs) for k in keys[1:]))
        )

    closed = frozen(file.array("closed", np.uint8, pairs) != 0) if "closed" in file.keys else None
    means = {name: paid(keys) for name, keys in reward_keys(structures).items()}
    return {
        "row_rewards": means[None][0],
        "named_row_rewards": {name: means[name][0] for name in structures},
        "averaging": {name: found for name, (_, found) in means.items()},
        "closed": closed,
        **dict.fromkeys(("endings", "entry_rewards", "ending_rewards")),
        **read_rows(file, state_ptr, pairs, closed, whole),
    }


def _names(file: Container, names: Any, kind: str) -> Sequence[Any]:
    if not isinstance(names, Combinations):
        return given_names(names, kind)
    if (key := f"{kind}_cells") not in file.keys:
        return names
    cells = file.array(key, np.int64)
    within = cells[0] >= 0 and int(cells[-1]) < math.prod(names.shape) < 2**63
    file.require(within and (cells[1:] > cells[:-1]).all(), f"{key} is amiss")
    return Combinations(names.variables, cells)


def _terminal_rewards(file: Container, state_ptr: Ints, minimize: bool) -> Floats | None:
    if "terminal_rewards" not in file.keys:
        return None
    paid: Floats = file.array("terminal_rewards", np.float64, range(len(state_ptr) - 1))
    sound = ((-paid if minimize else paid) < np.inf).all()
    sound &= not paid[np.diff(state_ptr) > 0].any()
    file.require(sound, "terminal_rewards is amiss")
    return paid


def _in_order(row_actions: Ints, state_ptr: Ints, n_actions: int) -> bool:
    """Whether each state's actions exist, and rise."""
    rising = np.ones(len(row_actions) + 1, bool)
    np.greater(row_actions[1:], row_actions[:-1], out=rising[1:-1])
    rising[state_ptr] = True
    known = row_actions.min(initial=0) >= 0 and row_actions.max(initial=-1) < n_actions
    return bool(known and rising.all())


def _about(fields: dict[str, Any]) -> Metadata:
    known = {name: fields[name] for name in ABOUT_FIELDS if name in fields}
    known["axes"] = tuple(Axis(*axis) for axis in known.get("axes", ()))
    return Metadata(**known)
