"""A model's intervals and counts in an `.mdpk` file."""

import dataclasses

import numpy as np

from mdpkit.model.doubt import Doubt, Outcomes
from mdpkit.model.intervals import outside
from mdpkit.model.mdp import MDP
from mdpkit.sources.files.mdpk.container import Arrays, Container

_KEYS = "doubt.low", "doubt.high", "doubt.counts"


def doubt_arrays(mdp: MDP) -> Arrays:
    if mdp.doubt is None or mdp.periods:
        return {}
    arrays = dict(zip(_KEYS, mdp.doubt[:3], strict=True))
    arrays |= {key: mdp.doubt.rewards.get(name) for name, key in _reward_keys(mdp).items()}
    return {key: (array, np.float64) for key, array in arrays.items()}


def with_stored_doubt(file: Container, mdp: MDP) -> MDP:
    if not any(key.startswith("doubt.") for key in file.keys):
        return mdp
    chances = Outcomes.of(mdp.rows, mdp.endings).probabilities
    span = range(len(chances))
    low, high, counts = (file.finite(key, span) if key in file.keys else None for key in _KEYS)
    file.require((low is None) == (high is None), "the intervals lack an end")
    if low is not None and high is not None:
        within = (low >= 0) & (low <= high) & (high <= 1) & ~outside(chances, low, high)
        file.require(within.all(), "the intervals do not hold the probabilities")
    file.require(counts is None or (counts >= 1).all(), "the counts are amiss")
    stored = {name: key for name, key in _reward_keys(mdp).items() if key in file.keys}
    rewards = {name: file.finite(key, span) for name, key in stored.items()}
    return dataclasses.replace(mdp, doubt=Doubt(low, high, counts, rewards))


def _reward_keys(mdp: MDP) -> dict[str, str]:
    return {name: f"doubt.rewards.{i}" for i, name in enumerate(mdp.named_row_rewards)}
