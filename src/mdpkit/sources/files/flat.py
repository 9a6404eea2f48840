"""A model's transitions as one list, and what a format cannot keep of the rest."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints, owners
from mdpkit.model.doubt import Doubt, Outcomes
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import variable_names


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


def lost_settings(mdp: MDP) -> list[str]:
    """What only `.mdpk` keeps."""
    lost = [f"the discount ({mdp.discount:.15g})"] if mdp.discount != 1 else []
    if mdp.about.grid or mdp.about.axes or mdp.about.step_limit or mdp.about.controller:
        lost.append("what it knows of its environment, such as the map and the step limit")
    if mdp.doubt and mdp.doubt.counts is not None:
        lost.append("the samples' counts, and that the model is only fitted to them")
    if mdp.horizon is not None and mdp.periods is None:
        lost.append(f"the horizon ({mdp.horizon:,})")
    for kind, names in ("state", mdp.states), ("action", mdp.actions):
        if variables := variable_names(names):
            lost.append(f"the names of the {kind} variables ({', '.join(variables)})")
    return lost + lost_rules(mdp)


def lost_rules(mdp: MDP) -> list[str]:
    """No format keeps code."""
    words = "the rules (so a simulated step pays a mean reward)"
    return [] if mdp.about.sampler is None else [words]


def lost_spread(mdp: MDP, only_means: Callable[[MDP, str | None], bool]) -> list[str]:
    """Of the rewards of which a file has `only_means`, though they differ within a pair."""
    periods = {id(period): period for period in mdp.periods or [mdp]}.values()
    names = [n for n in (None, *mdp.named_row_rewards) if any(only_means(p, n) for p in periods)]
    listed = ", ".join("the reward" if name is None else f"the reward {name!r}" for name in names)
    words = "of each transition (each action keeps its mean, so a worst case would be wrong)"
    return [f"{listed} {words}"] if names else []
