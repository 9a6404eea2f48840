"""A model that changes with the step, from one model for each step."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints, frozen, owners, pointers
from mdpkit.model.doubt import Doubt, Outcomes
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging
from mdpkit.model.names import NameIndex
from mdpkit.model.transitions import Transitions


def from_periods(models: Sequence[MDP]) -> MDP:
    """States and actions are matched by name. The start and the labels are the first model's."""
    if not models:
        raise ModelError("The list of models is empty; give one for each step.")
    first, steps = models[0], {id(model): step for step, model in [*enumerate(models)][::-1]}
    distinct = {step: models[step] for step in sorted(steps.values())}
    for step, model in distinct.items():
        _require_alike(first, model, step)
    actions = first.actions
    if any(model.actions != actions for model in distinct.values()):
        actions = tuple(dict.fromkeys(a for model in distinct.values() for a in model.actions))
    index, n_actions = NameIndex(actions, "action"), len(actions)
    places = {step: _places(model.states, first.state_index) for step, model in distinct.items()}
    keys = {
        step: places[step][model.rows.row_states] * n_actions
        + _places(model.actions, index)[model.row_actions]
        for step, model in distinct.items()
    }
    pairs, state_ptr, shared = _over_all_pairs(first, actions, np.concatenate([*keys.values()]))
    shared = dataclasses.replace(
        shared, terminal_rewards=_terminal_rewards(distinct, places, np.diff(state_ptr) > 0)
    )
    periods = {}
    for step, model in distinct.items():
        sources = np.full(len(pairs), -1)
        sources[np.searchsorted(pairs, keys[step])] = np.arange(model.n_pairs)
        periods[step] = _rearranged(shared, model, state_ptr, sources, places[step])
    return with_periods([periods[steps[id(model)]] for model in models])


def from_dated_actions(model: MDP, actions: Sequence[Any]) -> MDP:
    """From a model that has all of `actions` for step 0, then all again for step 1, and so on."""
    steps, choices = np.divmod(model.row_actions, len(actions))
    keys = model.rows.row_states.astype(np.int64) * len(actions) + choices
    pairs, state_ptr, shared = _over_all_pairs(model, actions, keys)
    sources = np.full((model.n_actions // len(actions), len(pairs)), -1)
    sources[steps, np.searchsorted(pairs, keys)] = np.arange(model.n_pairs)
    places = np.arange(model.n_states)
    return with_periods([_rearranged(shared, model, state_ptr, own, places) for own in sources])


def _over_all_pairs(model: MDP, actions: Sequence[Any], keys: Ints) -> tuple[Ints, Ints, MDP]:
    """The distinct `keys` of pairs, where each state's start, and what all the steps share."""
    pairs = np.unique(keys)
    states, choices = np.divmod(pairs, max(len(actions), 1))
    shared = dataclasses.replace(
        model,
        actions=actions,
        row_actions=frozen(choices.astype(np.int32)),
        about=dataclasses.replace(model.about, sampler=None),
        horizon=None,
        given_rows=None,
    )
    return pairs, pointers(np.bincount(states, minlength=model.n_states)), shared


def with_periods(periods: Sequence[MDP]) -> MDP:
    """From models that all have the same states and pairs."""
    return dataclasses.replace(periods[0], periods=periods, horizon=len(periods))


def _require_alike(first: MDP, model: MDP, step: int) -> None:
    if model.periods is not None:
        raise ModelError(f"The model for step {step} has steps of its own.")
    facts = {
        "discount": (first.discount, model.discount),
        "minimize": (first.minimize, model.minimize),
        "named rewards": (sorted(first.named_row_rewards), sorted(model.named_row_rewards)),
    }
    for what, (ours, theirs) in facts.items():
        if ours != theirs:
            raise ModelError(
                f"The model for step {step} has {what} {theirs}, but the first has {ours}. Give "
                "all the same."
            )
    if model.states == first.states:
        return
    for some, others, where in (model, first, (step, 0)), (first, model, (0, step)):
        for state in (name for name in some.states if others.state_index.find(name) is None):
            raise ModelError(
                "State {!r} is in the model for step {}, but not for step {}. Give every step "
                "the same states.".format(state, *where)
            )


def _places(names: Sequence[Any], index: NameIndex) -> Ints:
    same = names is index.names or names == index.names
    return np.arange(len(names)) if same else np.array([*map(index.position, names)], np.int64)


def _terminal_rewards(
    models: dict[int, MDP], places: dict[int, Ints], acting: Any
) -> Floats | None:
    """A state may have all its actions forbidden at one step, but not be terminal at only some."""
    states, common = models[0].states, None
    for step, model in models.items():
        paid, ended = np.zeros(len(states)), np.zeros(len(states), bool)
        paid[places[step]] = 0.0 if model.terminal_rewards is None else model.terminal_rewards
        ended[places[step]] = model.rows.terminal
        for state in np.flatnonzero(acting & ended & np.isfinite(paid))[:1].tolist():
            raise ModelError(
                f"State {states[state]!r} has no action at step {step}, but has at another. A "
                "state has actions at every step or at none: give it one, which may be done."
            )
        paid[acting] = 0.0
        common = paid if common is None else common
        for state in np.flatnonzero(paid != common)[:1].tolist():
            raise ModelError(
                f"The terminal state {states[state]!r} pays {paid[state]:g} at step {step}, but "
                f"{common[state]:g} at step 0. Pay that on the transitions which lead to it."
            )
    return frozen(common) if common is not None and common.any() else None


def _rearranged(shared: MDP, model: MDP, state_ptr: Ints, sources: Ints, places: Ints) -> MDP:
    """`model` over all the pairs. `sources` are its rows, and `places` its states' new numbers.

    A closed pair stays where it is and pays nothing, so that every row is a distribution.
    """
    closed, in_order = sources < 0, (np.diff(places) > 0).all()
    same = in_order and np.array_equal(sources, np.arange(model.n_pairs))

    def by_pair(given: Any) -> Any:
        return given if same else _picked(given, sources)

    def moved(rows: Transitions, rewards: Floats | None, loops: bool) -> tuple[Any, Any]:
        starts = _picked(rows.row_ptr, sources)
        lengths = _picked(rows.row_ptr[1:], sources) - starts + closed * loops
        row_ptr = pointers(lengths)
        of = owners(row_ptr)
        entries = np.where(closed[of], -1, np.arange(len(of)) + (starts - row_ptr[:-1])[of])
        targets = np.where(
            closed[of], owners(state_ptr)[of], places[_picked(rows.targets, entries)]
        )
        if not in_order:
            order = np.lexsort((targets, of))
            entries, targets = entries[order], targets[order]
        numbers = (
            _picked(rows.probabilities, entries, 1),
            by_pair(rows.ending),
            by_pair(rows.errors),
        )
        moved = Transitions(state_ptr, row_ptr, targets.astype(np.int32), *numbers)
        return moved, _picked(rewards, entries)

    rows, endings = (model.rows, model.entry_rewards), (model.endings, model.ending_rewards)
    named = dict(model.doubt.rewards) if model.doubt else {}
    if not (same and np.array_equal(state_ptr, model.rows.state_ptr)):
        rows = moved(*rows, loops=True)
        endings = moved(model.endings, model.ending_rewards, False) if model.endings else endings
        if named:
            old, new = Outcomes.of(model.rows, model.endings), Outcomes.of(rows[0], endings[0])
            at = np.arange(1, len(old.done) + 1.0)  # a closed pair's loop gets 0
            ended = moved(model.endings, at[old.done], False)[1] if model.endings else None
            at = np.asarray(new.joined(moved(model.rows, at[~old.done], True)[1], ended), np.int64)
            named = {name: _picked(paid, at - 1) for name, paid in named.items()}
    return dataclasses.replace(
        shared,
        rows=rows[0],
        entry_rewards=rows[1],
        endings=endings[0],
        ending_rewards=endings[1],
        row_rewards=by_pair(model.row_rewards),
        named_row_rewards={name: by_pair(paid) for name, paid in model.named_row_rewards.items()},
        averaging={k: Averaging(*map(by_pair, found)) for k, found in model.averaging.items()},
        doubt=model.doubt and Doubt(rewards=named),
        closed=frozen(closed) if closed.any() else None,
    )


def _picked(given: Any, positions: Ints, absent: float = 0) -> Any:
    """`given[positions]`, with `absent` for -1."""
    if given is None:
        return None
    picked, present = np.full(len(positions), absent, given.dtype), positions >= 0
    picked[present] = given[positions[present]]
    return frozen(picked)
