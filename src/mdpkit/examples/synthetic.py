"""Models with no structure, for tests and timings."""

import numpy as np

from mdpkit.errors import naming_unknown_keywords
from mdpkit.examples.tabulating import all_pairs, check_size, tabulated
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.sources.counts import checked_count


@naming_unknown_keywords
def random(
    n_states: int = 100,
    n_actions: int = 4,
    branching: int = 5,
    seed: int = 0,
    discount: float = 0.95,
) -> MDP:
    """A seeded random model: each action leads to a few random states, and pays from 0 to 1.

    Each pair draws `branching` next states, which may coincide.
    """
    n_states = checked_count(n_states, "n_states", least=1)
    n_actions = checked_count(n_actions, "n_actions", least=1)
    shape = n_states * n_actions, checked_count(branching, "branching", least=1)
    check_size("random", shape[0] * shape[1])
    rng = np.random.default_rng(checked_count(seed, "seed", least=0))
    weights = rng.exponential(size=shape)
    return tabulated(
        range(n_states),
        range(n_actions),
        all_pairs(n_states, n_actions),
        targets=rng.integers(n_states, size=shape),
        probabilities=weights / weights.sum(axis=1, keepdims=True),
        rewards=rng.random(shape[0]),
        discount=discount,
        start=0,
        about=Metadata(name="random"),
    )
