"""What the formats of the model checkers, PRISM and Storm, have in common."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.names import ordered_names
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.drafting import joined_keys, positions_in

POMDP_NOTE = "This file is a POMDP. This is its underlying MDP, in which the state can be seen."
_KINDS = {
    "interval": ("a model with intervals of rewards", "Choose one reward from each"),
    "parametric": ("a parametric model", "Give its parameters values and export it again"),
    "continuous": ("a continuous-time model", "Uniformise it, or export its embedded chain"),
    "game": ("a game of several players", "Fix the other players' strategies"),
    "lts": ("a transition system without probabilities", "Export it as an MDP"),
}
_KIND_OF_TYPE = {
    **dict.fromkeys(("ctmc", "ctmdp", "ma", "markov automaton", "pta", "popta"), "continuous"),
    **dict.fromkeys(("smg", "stpg", "csg", "s2pg"), "game"),
    "lts": "lts",
}
_BYTES_PER_STATE = 40


class RewardStructure(NamedTuple):
    """A reward structure, whose parts add up."""

    states: Floats | None = None
    choices: Floats | None = None
    branches: Floats | None = None

    def rewards(self, draft: Draft) -> Rewards:
        """For the rows of `draft`."""
        if self.states is None:
            return Rewards(self.choices, self.branches)
        of_choices = 0 if self.choices is None else self.choices
        return Rewards(self.states[draft.row_states] + of_choices, self.branches)


def not_an_mdp(place: str, kind: str) -> ModelError:
    """The error for a file that holds another kind of model."""
    what, cure = _KINDS[kind]
    return ModelError(f"{place}: this is {what}, not a plain discrete-time MDP. {cure}.")


def checked_type(name: str, place: str) -> str:
    """The declared type of a model that can be read: "mdp", "dtmc" or "pomdp"."""
    name = name.strip().lower()
    name = name[1:] if name in ("idtmc", "imdp", "ipomdp") else name  # with intervals
    if name in _KIND_OF_TYPE:
        raise not_an_mdp(f"{place} ({name.upper()})", _KIND_OF_TYPE[name])
    if name not in ("mdp", "dtmc", "pomdp"):
        raise ModelError(f"{place}: the model type is {name[:40]!r}; expected MDP, DTMC or POMDP.")
    return name


def require_states(count: int, place: str) -> None:
    """Refuse a count of states that is absurd or would not fit."""
    require_memory(count * _BYTES_PER_STATE, f"{place}: a model of {count:,} states")
    if not 0 < count < 2**31:
        raise ModelError(f"{place}: {count:,} states are declared; give from 1 to {2**31 - 1:,}.")


def label_masks(states: Mapping[str, Any], n_states: int) -> dict[str, Bools]:
    """From the numbers of the states at which each label holds."""
    require_memory(2 * len(states) * n_states, f"Holding {len(states):,} labels")
    masks = {name: np.zeros(n_states, bool) for name in states}
    for name, mask in masks.items():
        mask[states[name]] = True
    return masks


def numbered_actions(choices: Ints) -> tuple[Sequence[Any], Ints]:
    """Choices without names go by their numbers within their states."""
    return range(int(choices.max(initial=-1)) + 1), choices


def named_actions(
    row_states: Ints, choices: Ints, labels: Sequence[str], codes: Ints
) -> tuple[Sequence[Any], Ints]:
    """The actions, and each row's, for rows whose labels `labels[codes]` may be empty or repeat.

    An unlabelled choice goes by its number; a label that a state repeats gets it added: `send#2`.
    """
    if not any(labels):
        return numbered_actions(choices)

    def spelt(numbered: Ints) -> tuple[Sequence[Any], Ints]:
        """Only the `numbered` rows, which are often few, need sorting."""
        own = joined_keys(codes[numbered], choices[numbered])
        added, inverse = np.unique(own, return_inverse=True)
        parts = [(code, -1) for code in range(len(labels))]
        parts += [divmod(key, 2**32) for key in added.tolist()]
        keys, positions = codes.astype(np.intp), np.zeros(len(parts), np.int32)
        keys[numbered] = len(labels) + inverse
        used = sorted(np.flatnonzero(np.bincount(keys)).tolist(), key=parts.__getitem__)
        pieces = ((labels[code], k) for code, k in map(parts.__getitem__, used))
        texts = [label if k < 0 else f"{label}#{k}" if label else str(k) for label, k in pieces]
        numerals = all(t.isdecimal() and len(t) < 19 and str(int(t)) == t for t in texts)
        names: Sequence[Any] = [*map(int, texts)] if numerals else texts
        positions[used] = positions_in(names, actions := ordered_names(names))
        return actions, positions.take(keys)

    unlabelled = np.array([not label for label in labels]).take(codes)
    actions, row_actions = spelt(np.flatnonzero(unlabelled))
    rising = (row_states[1:] == row_states[:-1]) & (row_actions[1:] > row_actions[:-1])
    if not (rising | (row_states[1:] > row_states[:-1])).all():
        pairs = joined_keys(row_states, row_actions)
        _, inverse, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        if counts.max() > 1:
            return spelt(np.flatnonzero(unlabelled | (counts[inverse] > 1)))
    return actions, row_actions


def completed(
    draft: Draft,
    initial: Bools | None,
    structures: dict[str, RewardStructure],
    notes: Iterable[str] = (),
) -> Draft:
    """`draft`, starting in the initial states and paying the first reward structure."""
    notes = list(notes)
    for name, (of_states, *_) in structures.items():
        if of_states is None:
            continue
        paying = of_states != 0
        paying[draft.row_states] = False
        if paying.any():
            raise ModelError(
                f"State {paying.argmax()} has the reward {name!r} but no choice, so it could be "
                "paid once or for ever. Give the state a transition, to itself or to an end."
            )
    rewards = {name: structure.rewards(draft) for name, structure in structures.items()}
    count = 0 if initial is None else np.count_nonzero(initial)
    if count > 1:
        notes.append(f"The file has {count:,} initial states; the start value is their mean.")
    if len(rewards) > 1:
        names = ", ".join(rewards)
        notes.append(f"The reward structures are {names}; the first is used unless one is named.")
    return dataclasses.replace(
        draft,
        start=initial / count if initial is not None and count else None,
        rewards=next(iter(rewards.values()), Rewards()),
        named_rewards=rewards,
        about=dataclasses.replace(draft.about, notes=tuple(notes)),
        owned=True,
    )
