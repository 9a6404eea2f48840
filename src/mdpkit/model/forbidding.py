"""Infinitely bad rewards, which forbid an action, and the values of states that have none left."""

import numpy as np

from mdpkit.errors import setting
from mdpkit.model.arrays import Bools, Floats, frozen
from mdpkit.model.faults import RowFaults


def forbidden_rows(rewards: Floats, minimize: bool, faults: RowFaults) -> Bools:
    """The rows that an infinitely bad reward drops. Other non-finite rewards are faults."""
    finite = np.isfinite(rewards)
    if np.count_nonzero(finite) == len(finite):
        return ~finite
    worst = _worst(minimize)
    forbidden: Bools = rewards == worst

    def explain(row: int) -> tuple[None, str]:
        cure = f"Give a finite number, or {worst} to forbid the action"
        if rewards[row] == -worst:
            sense = setting("minimize", not minimize)
            cure += f" (to forbid it with {-worst}, build the model with {sense})"
        return None, f"the reward is {rewards[row]}. {cure}."

    faults.add_rows(np.flatnonzero(~finite & ~forbidden), explain)
    return forbidden


def checked_terminal_rewards(
    given: Floats | None, forbidden: Bools, minimize: bool, faults: RowFaults
) -> Floats | None:
    """The value of each state without rows. One whose every action is forbidden has the worst."""
    if given is None and not np.count_nonzero(forbidden):
        return None
    worst, n = _worst(minimize), len(faults.states)
    values = np.zeros(n) if given is None else np.array(given, float)
    values[faults.row_states[forbidden]] = worst
    values[faults.row_states[~forbidden]] = 0.0
    faults.add_each(
        np.flatnonzero(~np.isfinite(values) & (values != worst)),
        lambda state: (
            f"State {faults.states[state]!r}: the reward is {values[state]}. Give a finite number, "
            f"or {worst} to forbid the state."
        ),
    )
    return frozen(values) if values.any() else None


def _worst(minimize: bool) -> float:
    return np.inf if minimize else -np.inf
