"""A model's transitions as one list, and its names as text, for the writers."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints, owners
from mdpkit.model.doubt import Doubt, Outcomes
from mdpkit.model.mdp import MDP


class Flat(NamedTuple):
    """Every transition, ending or not, row by row."""

    rows: Ints
    targets: Ints
    probabilities: Floats
    rewards: Floats
    done: Bools


def flatten(mdp: MDP, name: str | None = None) -> Flat:
    """Of one period, without its closed pairs. A state that has no others keeps a forbidden one.

    The rewards are its own, or those with this `name`.
    """
    mdp = mdp.written_out()
    outcomes = Outcomes.of(mdp.rows, mdp.endings)
    rows, paid = owners(outcomes.row_ptr), outcomes.joined(mdp.entry_rewards, mdp.ending_rewards)
    paid = paid if name is None else (mdp.doubt or Doubt()).rewards.get(name)
    means = mdp.row_rewards if name is None else mdp.named_row_rewards[name]
    rewards = means[rows] if paid is None else paid
    flat = Flat(rows, outcomes.targets, outcomes.probabilities, rewards, outcomes.done)
    if mdp.closed is None:
        return flat
    stuck = np.flatnonzero(~mdp.rows.states_with(~mdp.closed) & ~mdp.rows.terminal)
    ones, worst = np.ones(len(stuck)), np.inf if mdp.minimize else -np.inf
    worst = worst if name is None else 0.0
    forbidden = Flat(mdp.rows.state_ptr[stuck], stuck, ones, worst * ones, ones == 0)
    kept = ~mdp.closed[rows]
    places = np.searchsorted(rows[kept], forbidden.rows)
    parts = zip(flat, forbidden, strict=True)
    return Flat._make(np.insert(column[kept], places, added) for column, added in parts)


def spellings(names: Sequence[Any], kind: str) -> list[str]:
    """Names as text, in which they must still differ."""
    texts = [*map(str, names)]
    seen: dict[str, Any] = {"": "an empty cell"}
    for name, text in zip(names, texts, strict=True):
        if (key := unicodedata.normalize("NFC", text.strip())) in seen:
            raise ModelError(
                f"As text, the {kind} {name!r} cannot be told from {seen[key]}. Rename "
                "it, or save the model as .mdpk."
            )
        seen[key] = repr(name)
    return texts
