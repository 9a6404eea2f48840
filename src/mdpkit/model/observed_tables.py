"""Tables that are indexed by observations, or by the parts of the states' names."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.observations import leaves, name_of, observations_of
from mdpkit.model.variables import Combinations


def by_state(mdp: MDP, policy: Any) -> Any:
    """A policy over the observations, as one over the states; any other as it is."""
    if isinstance(policy, Mapping) and mdp.about.observed and not mdp.about.renamed:
        known = {k: v for k, v in policy.items() if not is_only_observed(mdp, k)}
        shown = map(name_of, getattr(mdp.about.controller, "observations", None) or ())
        return {
            s: policy[k] for s, k in zip(mdp.states, shown, strict=False) if k in policy
        } | known
    if not isinstance(policy, np.ndarray) or policy.shape[1:2] == (mdp.n_states,):
        return policy
    if policy.shape in ((), (mdp.n_states,), (mdp.n_states, mdp.n_actions)):
        return policy
    for last in (), (mdp.n_actions,):
        box = policy.shape[: policy.ndim - len(last)]
        if policy.shape == box + last and (cells := cells_of(mdp, box)) is not None:
            return policy.reshape(-1, *last)[cells]
    return policy


def is_only_observed(mdp: MDP, key: Any) -> bool:
    """An environment may show more than its model has, as Blackjack does once a hand is bust."""
    if mdp.about.observed is None or mdp.state_index.find(key) is not None:
        return False
    parts, numbers = mdp.about.observed, [*leaves(key)]
    fits = (
        n in range(first, first + count) for n, (first, count) in zip(numbers, parts, strict=True)
    )
    return not parts or (len(numbers) == len(parts) and all(fits))


def require_one_order(policy: Any, observation: Any, n_states: int) -> None:
    """A table that goes by the positions of a dict's parts could mean either of their orders."""
    if not isinstance(observation, Mapping) or [*observation] == sorted(observation, key=str):
        return
    if isinstance(
        table := getattr(policy, "q", policy), Mapping
    ):  # a key may be a state and an action
        keys = (key for key in table if type(key) is tuple)
        positional = any(not hasattr(key[0], "_fields") for key in keys if key)
    else:
        shape = table.shape if isinstance(table, np.ndarray) else ()
        positional = len(shape) > 1 and n_states not in shape[:2]
    if positional:
        written, ours = (", ".join(map(str, keys)) for keys in (observation, sorted(observation)))
        raise ModelError(
            f"The observations have their keys in the order {written}, but a table's parts go by "
            f"the alphabet: {ours}. Have the environment give them in that order, and index the "
            "table alike; or give a function of the observation."
        )


def cells_of(mdp: MDP, shape: tuple[int, ...]) -> Ints | None:
    """Where each state is in an array over the observations, or over the parts of the names."""
    states, parts = mdp.states, mdp.about.observed
    if isinstance(states, Combinations):
        cells = np.arange(len(states)) if states.cells is None else states.cells
        return cells if shape == states.shape else None
    if parts:
        firsts, counts = zip(*parts, strict=True)
        if shape not in (counts, (math.prod(counts),)):
            return None
        states = [*map(name_of, observations_of(mdp))]
    elif len(shape) > 1:
        firsts, counts = (0,) * len(shape), shape
    else:
        return None
    acting = np.flatnonzero(~mdp.rows.terminal)
    cells = np.zeros(mdp.n_states, np.int64)
    try:
        numbers = np.array([[*leaves(states[state])] for state in acting.tolist()])
        places = numbers.reshape(len(acting), len(counts)) - np.array(firsts)
        cells[acting] = np.ravel_multi_index(tuple(places.T), counts)
    except (TypeError, ValueError):
        return None
    return cells
