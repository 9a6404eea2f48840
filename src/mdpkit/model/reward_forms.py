"""New rewards as users give them to `replace`, turned into rows of the model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.alignment import aligned, axis_labels
from mdpkit.model.arrays import Floats, as_floats

if TYPE_CHECKING:
    from mdpkit.model.mdp import MDP


def read_rewards(mdp: "MDP", rewards: Any) -> tuple[Floats, Floats | None]:
    """By row and, if the table is by state, by terminal state too."""
    table = as_floats(_aligned(mdp, rewards), "rewards")
    shape = mdp.n_states, mdp.n_actions
    if table.shape == shape:
        return table[mdp.rows.row_states, mdp.row_actions], None
    given = np.arange(mdp.n_pairs) if mdp.given_rows is None else mdp.given_rows
    readings: list[tuple[Floats, Floats | None]] = []
    if table.shape == (mdp.n_states,):
        readings.append((table[mdp.rows.row_states], table))
    if table.shape == given.shape:
        readings.append((np.empty(mdp.n_pairs), None))
        readings[-1][0][given[given >= 0]] = table[given >= 0]
    if readings and np.array_equal(readings[0][0], readings[-1][0], equal_nan=True):
        return readings[0]
    if readings:
        raise ModelError(f"The rewards could be per state or per pair; give a {shape} table.")
    raise ModelError(
        f"The rewards have shape {table.shape}; give a {shape} table, {mdp.n_states} numbers "
        f"(per state) or {len(given)} (per pair)."
    )


def _aligned(mdp: "MDP", rewards: Any) -> Any:
    """A labelled table or series, by state and action; or by pair, if its labels are pairs."""
    labels = axis_labels(rewards)
    if labels is None or len(labels) != 1:
        return aligned(rewards, "rewards", mdp.state_index, mdp.action_index)
    if isinstance(labels[0], range) and len(labels[0]) != mdp.n_states:
        return rewards
    if hasattr(rewards, "unstack") and mdp.state_index.find(labels[0][0]) is None:
        rewards = rewards.unstack() if getattr(rewards.index, "nlevels", 1) == 2 else rewards
    return aligned(rewards, "rewards", mdp.state_index, mdp.action_index)
