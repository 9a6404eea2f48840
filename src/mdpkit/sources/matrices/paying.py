"""Rewards from arrays, and what they mean where a pair has no probabilities."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.faults import RowFaults
from mdpkit.model.metadata import Metadata


class Payment(NamedTuple):
    """One argument of rewards, laid along a draft's rows."""

    rewards: Rewards
    by_state: Floats | None = None  # what was given for states, which terminal ones earn too
    by_pair: bool = False  # each pair was given a number of its own


def paid(
    draft: Draft,
    payment: Callable[[Any, str], Payment],
    given: Any,
    what: str,
    named: Mapping[str, Any],
    absent: Any = np.False_,
) -> Draft:
    """`draft` with its rewards, and without the rows that are `absent` or mark a terminal state."""
    own = payment(given, what)
    others = {name: payment(rewards, f"The reward {name!r}") for name, rewards in named.items()}
    dropped = _dropped_rows(draft, own, absent)
    any_dropped = np.count_nonzero(dropped)
    acting = np.zeros(len(draft.states), bool)
    acting[draft.row_states[~dropped] if any_dropped else draft.row_states] = True
    terminal = ~acting
    for name, other in others.items():
        if (values := _terminal_rewards(draft, other, terminal)) is not None:
            state = draft.states[values.nonzero()[0][0]]
            raise ModelError(
                f"The reward {name!r} pays the terminal state {state!r}, which only {what} can. "
                "Make it 0 there, and pay it on the way in."
            )
    draft.terminal_rewards = _terminal_rewards(draft, own, terminal)
    draft.rewards, draft.named_rewards = own.rewards, {k: v.rewards for k, v in others.items()}
    if not any_dropped:
        return draft
    if zeros := len(np.unique(draft.row_states[terminal[draft.row_states] & ~absent])):
        draft.about = Metadata(notes=(f"{zeros:,} states have only zeros in P, so are terminal.",))
    return draft.keeping(~dropped)


def _dropped_rows(draft: Draft, own: Payment, absent: Any) -> Bools:
    """Rows of zeros go only where they can have one meaning. `build` takes the forbidden ones."""
    empty: Bools = draft.row_ptr[1:] == draft.row_ptr[:-1]
    if not np.count_nonzero(empty):
        return empty
    if own.rewards.per_row is not None:
        empty &= ~np.isinf(own.rewards.per_row)
        absent = absent | np.isnan(own.rewards.per_row)  # as a None among rewards becomes
    acting = np.zeros(len(draft.states), bool)
    acting[draft.row_states[np.diff(draft.row_ptr) > 0]] = True
    if not draft.rescale:  # among counts, it is a pair that was never tried
        faults = RowFaults(draft.states, draft.actions, draft.row_states, draft.row_actions)
        words = (
            "its probabilities are all 0. If the state lacks this action, give it the reward -inf "
            "(inf among costs), or None for its row. If it ends the episode, lead it to a state "
            "that has no actions."
        )
        unclear = empty & acting[draft.row_states] & ~absent
        faults.add_rows(np.flatnonzero(unclear), lambda _: (None, words))
        faults.raise_if_any()
    ends = np.zeros(len(draft.states), bool)
    ends[draft.row_states[empty]] = True
    return empty | (ends & ~acting)[draft.row_states]


def _terminal_rewards(draft: Draft, payment: Payment, terminal: Bools) -> Floats | None:
    """A terminal state's own reward, or the one that all its pairs were given."""
    if not np.count_nonzero(terminal):
        return None
    values = np.where(terminal, 0.0 if payment.by_state is None else payment.by_state, 0.0)
    if payment.by_pair and (per_row := payment.rewards.per_row) is not None:
        rows = np.flatnonzero(terminal[draft.row_states] & np.isfinite(per_row))
        values[draft.row_states[rows]] = per_row[rows]
        values[draft.row_states[rows[values[draft.row_states[rows]] != per_row[rows]]]] = np.nan
    if np.isnan(values).any():
        raise ModelError(
            f"State {draft.states[int(np.isnan(values).argmax())]!r} has no transitions, so it is "
            "terminal and worth its reward. Give it one number, the same for every action."
        )
    return values if values.any() else None
