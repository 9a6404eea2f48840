"""Reads a table `P[state][action] = [(probability, next_state, reward, done), ...]`."""

import io
import struct
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints, pointers
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.names import ordered_names
from mdpkit.sources.drafting import positions_in

# Packing checks each outcome's length and types at C speed.
_OUTCOME = struct.Struct("=dqd?7x")
_RECORD = np.dtype([("probability", "f8"), ("target", "i8"), ("reward", "f8"), ("done", "?")], True)
_FORM = "P[state][action] must list (probability, next_state, reward[, done]) outcomes"


def read_table(table: Any, states: Sequence[Any] | None = None) -> Draft:
    """Number the table's rows and entries. `states` orders and bounds its keys."""
    table = _as_dict(table, "P")
    choices = list(table.values())
    if set(map(type, choices)) != {dict}:
        choices = [_as_dict(choice, f"P[{state!r}]") for state, choice in table.items()]
    state_keys, action_keys = list(table), list(chain.from_iterable(choices))
    rows = list(chain.from_iterable(map(dict.values, choices)))
    names = _names(state_keys) if states is None else states
    actions = _names(action_keys)
    row_states = _positions(state_keys, names).repeat(_lengths(choices))
    try:
        row_ptr, records = pointers(_lengths(rows)), _records(rows, names)
    except (struct.error, TypeError, ValueError, KeyError):
        raise ModelError(_first_fault(table, names)) from None
    return Draft(
        states=names,
        actions=actions,
        row_states=row_states,
        row_actions=_positions(action_keys, actions),
        row_ptr=row_ptr,
        targets=records["target"].copy(),
        probabilities=records["probability"].copy(),
        rewards=Rewards(per_entry=records["reward"].copy()),
        done=records["done"].copy(),
        owned=True,
    )


def without_end_rows(draft: Draft, starts: Sequence[Floats]) -> Draft:
    """Without the rows of states that are no start, and that only `done` transitions enter.

    `starts` are the start distributions in question. Without any, the first state may be a start.
    """
    assert draft.done is not None
    n, possible = len(draft.states), draft.probabilities > 0
    if not len(draft.targets) or draft.targets.min() < 0 or draft.targets.max() >= n:
        return draft  # `build` names the fault
    closed = np.zeros(n, bool)
    closed[draft.targets[possible & draft.done]] = True
    closed[draft.targets[possible & ~draft.done]] = False
    closed[np.any(starts, axis=0) if starts else 0] = False
    return draft.keeping(~closed[draft.row_states]) if closed.any() else draft


def _as_dict(level: Any, place: str) -> dict[Any, Any]:
    if isinstance(level, Mapping):
        return level if type(level) is dict else dict(level)
    if isinstance(level, list | tuple):
        return dict(enumerate(level))
    raise ModelError(
        f"{place} is of type {type(level).__name__}, but {_FORM}. For arrays of probabilities, "
        "use from_arrays."
    )


def _lengths(groups: list[Any]) -> Ints:
    return np.fromiter(map(len, groups), np.int64, len(groups))


def _names(keys: list[Any]) -> Sequence[Any]:
    distinct = list(dict.fromkeys(keys))
    numbers = range(len(distinct))
    return numbers if distinct == list(numbers) else ordered_names(distinct)


def _positions(keys: list[Any], names: Sequence[Any]) -> Ints:
    rounds = len(keys) // max(len(names), 1)
    if keys == list(names) * rounds:
        return np.tile(np.arange(len(names)), rounds)
    try:
        return positions_in(keys, names)
    except KeyError as missing:
        raise ModelError(f"P has the state {missing}, which states= does not list.") from None


def _records(rows: list[Any], states: Sequence[Any]) -> NDArray[np.void]:
    if states == range(len(states)):
        try:
            return _packed(chain.from_iterable(rows))
        except struct.error:
            pass  # a next state such as 3.0 is still found by name, and `done` filled in
    positions = {name: position for position, name in enumerate(states)}
    outcomes = [*map(_with_done, chain.from_iterable(rows))]
    if set(map(len, outcomes)) - {4}:
        raise ValueError(_FORM)
    probability, target, reward, done = (map(itemgetter(i), outcomes) for i in range(4))
    return _packed(zip(probability, map(positions.__getitem__, target), reward, done, strict=True))


def _with_done(outcome: Any) -> Any:
    return (*outcome, False) if len(outcome) == 3 else outcome


def _packed(outcomes: Iterable[Any]) -> NDArray[np.void]:
    buffer = io.BytesIO()
    buffer.writelines(starmap(_OUTCOME.pack, outcomes))
    return np.frombuffer(buffer.getbuffer(), _RECORD)


def _first_fault(table: dict[Any, Any], states: Sequence[Any]) -> str:
    known = set(states)
    for state, choices in table.items():
        for action, outcomes in _as_dict(choices, "P").items():
            place = f"State {state!r}, action {action!r}"
            if isinstance(outcomes, Mapping):
                return f"{place}: found a dict, but {_FORM}. For nested dicts, use from_arrays."
            try:
                for probability, target, reward, done in map(_with_done, outcomes):
                    _OUTCOME.pack(probability, 0, reward, done)
                    if target not in known:
                        return f"{place}: next state {target!r} is not a key of P; add it."
            except (struct.error, TypeError, ValueError):
                return f"{place}: found {outcomes!r:.80}, but {_FORM}."
    return f"{_FORM}."
