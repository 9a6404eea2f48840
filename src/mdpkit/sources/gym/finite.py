"""`from_gym`: the exact model of an environment, or the reason why there is none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.model.build import build
from mdpkit.model.defaults import start_distribution
from mdpkit.model.draft import Draft
from mdpkit.model.mdp import MDP
from mdpkit.model.names import NameIndex, given_names
from mdpkit.sources.drafting import configured
from mdpkit.sources.gym import envs
from mdpkit.sources.gym.blackjack import BLACKJACK_OBSERVER, blackjack_draft
from mdpkit.sources.gym.fickle_taxi import with_fickle_passenger
from mdpkit.sources.gym.observer import Observer
from mdpkit.sources.gym.outcome_table import read_table, without_end_rows
from mdpkit.sources.gym.toy_text import annotate


def from_gym(
    source: Any,
    *,
    discount: float | None = None,
    minimize: bool = False,
    start: Any = None,
    states: Iterable[Any] | None = None,
    rescale: bool = False,
    **make_kwargs: Any,
) -> MDP:
    """The exact `MDP` of a Gymnasium environment.

    `source` is an id (other keywords go to `gymnasium.make`), an environment, wrapped or not,
    anything else with a table `P`, or the table itself:
    `P[state][action] = [(probability, next_state, reward, done), ...]`, where `done` may be left
    out.

    `start` replaces the environment's start distribution. `states` names the states of an
    environment, in order; for a bare table it may instead order and bound the keys.
    `rescale` divides each row by its sum.

    >>> from_gym("FrozenLake-v1", is_slippery=False).transitions(14, 2)
    [Transition(next_state=15, probability=1.0, reward=1.0, done=True)]
    """
    source = envs.as_env(source, make_kwargs)
    names = None if states is None else given_names(states, "state")
    if isinstance(source, Mapping | list | tuple):
        draft = read_table(source, names if _orders_keys(names, source) else None)
    else:
        draft = _env_draft(source)
    if names is not None and names != draft.states:
        _rename(draft, names)

    index = NameIndex(draft.states, "state")
    own, chosen = start_distribution(draft.start, index), start_distribution(start, index)
    draft = without_end_rows(draft, [starts for starts in (own, chosen) if starts is not None])
    start = own if chosen is None else chosen
    return build(configured(draft, discount, minimize, start, None, rescale))


def _orders_keys(names: Sequence[Any] | None, table: Any) -> bool:
    """Whether `states=` lists the table's own keys, rather than a new name for each."""
    keys = table if isinstance(table, Mapping) else range(len(table))
    return names is not None and (len(names) != len(keys) or set(names) == set(keys))


def _env_draft(env: Any) -> Draft:
    owner, kind = _table_owner(env), envs.family(env)
    blackjack = owner is None and kind == "BlackjackEnv"
    if blackjack:
        owner = envs.unwrapped(env)
    if owner is None:
        raise ModelError(_why_no_table(env))
    if culprit := _interference(env, owner, "step"):
        raise ModelError(
            f"{envs.env_name(env)} has no exact model: {culprit} replaces step, so it may change "
            "rewards, observations, actions or endings in ways that the model knows nothing of. "
            "Find its model with explore, or give the environment without it, or a table P of the "
            "true dynamics; to change only rewards, use mdp.replace(rewards=...)."
        )

    draft = blackjack_draft(owner) if blackjack else read_table(owner.P)
    draft.about, draft.labels = annotate(env, len(draft.states), len(draft.actions))
    if culprit := _interference(env, owner, "reset"):
        cure = f"give it as {setting('start')}"
        note = f"The start is unknown, because {culprit} replaces reset; {cure}."
        draft.start, draft.about = None, replace(draft.about, notes=(note,))
    elif not blackjack:
        draft.start = _declared_start(owner, len(draft.states))

    if blackjack:
        draft.about = replace(draft.about, controller=BLACKJACK_OBSERVER)
    elif kind == "TaxiEnv" and getattr(owner, "fickle_passenger", False):
        draft = with_fickle_passenger(draft, owner.P, min(max(owner.fickle_probability, 0), 1))
    return draft


def _table_owner(env: Any) -> Any:
    """The outermost layer with a `P` of its own: a wrapper may describe what it makes of an env."""
    owner = None
    for layer in reversed([*envs.layers(env)]):
        table = getattr(layer, "P", None)
        if table is not None and (owner is None or not _same_table(table, owner.P)):
            owner = layer
    return owner


def _same_table(one: Any, other: Any) -> bool:
    return one is other or (isinstance(one, dict) and isinstance(other, dict) and one == other)


def _interference(env: Any, owner: Any, method: str) -> str | None:
    return envs.meddler(env, method, down_to=owner) or envs.overrider(owner, method)


def _why_no_table(env: Any) -> str:
    if not hasattr(env, "observation_space"):
        return (
            f"A {type(env).__name__} is no Gymnasium id, environment or table P. For other forms "
            "of a model, see from_arrays, from_pairs, from_table, from_rules and load."
        )
    cure = "Find its model by stepping it, with mdpkit.explore(env), and use that in its place."
    if envs.is_continuous(env):
        cure = (
            "Its observations are real numbers: approximate it on a grid with discretize, or if "
            "they take only finitely many values, find its model with explore."
        )
    return f"{envs.env_name(env)} has no table of transitions (env.unwrapped.P). {cure}"


def _declared_start(owner: Any, n_states: int) -> Any:
    for attribute in "initial_state_distrib", "isd":  # Gymnasium's name, and the old Gym's
        declared = getattr(owner, attribute, None)
        if declared is not None and np.size(declared) == n_states:
            return np.ravel(declared)
    return None


def _rename(draft: Draft, names: Sequence[Any]) -> None:
    if len(names) != len(draft.states):
        raise ModelError(
            f"states= lists {len(names):,} names, but the model has {len(draft.states):,} states."
        )
    observations = NameIndex(draft.states, "observation")
    draft.start = start_distribution(draft.start, observations)
    observer = Observer(partial(_locate_by_name, observations), draft.states)
    renamed, controller = tuple(names) != tuple(draft.states), draft.about.controller or observer
    draft.states, draft.about = names, replace(draft.about, renamed=renamed, controller=controller)


def _locate_by_name(observations: NameIndex, seen: Any, step: int, previous: int | None) -> int:
    return observations.position(seen)
