"""The validating constructor in which every source ends."""

import dataclasses
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.model.arrays import FAIR, Bools, Floats, Ints, frozen, owners, pointers, read_only
from mdpkit.model.defaults import checked_discount, start_distribution, state_mask
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.faults import RowFaults
from mdpkit.model.forbidding import checked_terminal_rewards, forbidden_rows
from mdpkit.model.intervals import with_centres, with_doubt
from mdpkit.model.mdp import MDP
from mdpkit.model.means import AS_GIVEN, Averaging, weighted_means
from mdpkit.model.names import NameIndex
from mdpkit.model.periods import from_dated_actions
from mdpkit.model.storing import Entries, stored_rows
from mdpkit.model.survey import LEAST_PROBABILITY, Survey
from mdpkit.model.transitions import added_errors
from mdpkit.runtime.compensated import two_sum

MOST_STATES = 2**31 - 1
_NOTEWORTHY = 1e-9  # a row that is rescaled by more than this gets a note


def build(draft: Draft) -> MDP:
    """Check a draft and store it. A `ModelError` lists every faulty row."""
    n = len(draft.states)
    if not 0 < n <= MOST_STATES:
        raise ModelError(f"The model has {n:,} states; it needs from 1 to {MOST_STATES:,}.")
    discount = checked_discount(1.0 if draft.discount is None else draft.discount)
    pairs = draft.row_states, draft.row_actions
    faults = RowFaults(draft.states, draft.actions, *pairs, draft.locate)
    draft = draft if draft.intervals is None else with_centres(draft, faults)
    wide = draft.targets.dtype != np.int32  # narrowed only once known to be in range
    entries = Entries(
        _read_only(draft.row_ptr, np.int64),
        _read_only(draft.targets, np.int64 if wide else np.int32),
        _read_only(draft.probabilities, np.float64),
    )
    means = {name: _expected(given, entries) for name, given in draft.named_rewards.items()}
    rewards, averaging = _expected(draft.rewards, entries)
    forbidden = forbidden_rows(rewards, draft.minimize, faults)
    for name, (row_rewards, _) in means.items():
        _check_named(name, np.where(forbidden, 0.0, row_rewards), faults)
    survey = Survey(*entries[:3], n)
    notes = () if survey.normalised else _check_rows(entries, survey, forbidden, draft, faults)
    order = _row_order(draft, forbidden, faults)
    terminal_rewards = checked_terminal_rewards(
        draft.terminal_rewards, forbidden, draft.minimize, faults
    )
    faults.raise_if_any()

    def stored(per_row: Any) -> Any:
        return frozen(per_row if order is None else per_row[order])

    done = draft.done
    if averaging.sizes is not None:
        entries, done = _with_rewards(entries, draft, survey.tidy)
    row_states = draft.row_states if order is None else draft.row_states[order]
    state_ptr = pointers(np.bincount(row_states.astype(np.int64, copy=False), minlength=n))
    averagings = {None: averaging} | {name: found for name, (_, found) in means.items()}
    states, about = NameIndex(draft.states, "state"), draft.about
    mdp = MDP(
        states=draft.states,
        actions=draft.actions,
        row_actions=stored(draft.row_actions.astype(np.int32)),
        row_rewards=stored(rewards),
        discount=discount,
        minimize=bool(draft.minimize),
        start=start_distribution(draft.start, states),
        labels={name: state_mask(chosen, states) for name, chosen in draft.labels.items()},
        named_row_rewards={name: stored(given) for name, (given, _) in means.items()},
        about=dataclasses.replace(about, notes=(*about.notes, *notes)) if notes else about,
        terminal_rewards=terminal_rewards,
        averaging={k: v if order is None else v.take(order) for k, v in averagings.items()},
        given_rows=_inverse(order, len(forbidden)) if draft.keep_pair_order else None,
        **stored_rows(state_ptr, entries, done, order, survey, draft.owned),
    )
    varied = any(found.sizes is not None for _, found in means.values())
    if varied or draft.intervals is not None or draft.counts is not None:
        mdp = with_doubt(draft, mdp, _inverse(order, len(forbidden)))
    return mdp if draft.actions_by_step is None else from_dated_actions(mdp, draft.actions_by_step)


def _read_only(array: Any, dtype: type) -> Any:
    """A view of one fixed type, so that each kernel is compiled once."""
    return read_only(np.ascontiguousarray(array, dtype))


def _expected(given: Rewards, entries: Entries) -> tuple[Floats, Averaging]:
    """A new array of each row's mean reward."""
    if given.per_entry is None:
        n_rows, per_row = len(entries.row_ptr) - 1, given.per_row
        return np.zeros(n_rows) if per_row is None else np.array(per_row, float), AS_GIVEN
    per_entry = _read_only(given.per_entry, np.float64)
    means, averaging = weighted_means(entries.row_ptr, entries.probabilities, per_entry)
    if given.per_row is None:
        return means, averaging
    with np.errstate(invalid="ignore"):
        means, lost = two_sum(means, given.per_row)
        sizes = np.abs(given.per_row) + (0.0 if averaging.sizes is None else averaging.sizes)
        means[np.abs(means) < FAIR * sizes] = 0.0
        errors = added_errors(averaging.errors, np.nan_to_num(np.abs(lost)))
    return means, averaging._replace(errors=None if errors is None else errors * (means != 0))


def _with_rewards(entries: Entries, draft: Draft, tidy: bool) -> tuple[Entries, Bools | None]:
    """Each stored reward is rounded only once, even where repeats cancel. With `done` to match."""
    (per_row, per_entry), done = draft.rewards, draft.done
    assert per_entry is not None
    if per_row is None or tidy:
        paid = per_entry if per_row is None else per_entry + per_row[owners(entries.row_ptr)]
        return entries._replace(rewards=_read_only(paid, np.float64)), done
    twice = frozen(entries.targets.repeat(2)), frozen(entries.probabilities.repeat(2))
    halves = frozen(draft.rewards.halves(entries.row_ptr).ravel())
    doubled = Entries(frozen(2 * entries.row_ptr), *twice, halves)
    return doubled, None if done is None else done.repeat(2)


def _check_named(name: str, rewards: Floats, faults: RowFaults) -> None:
    faults.add_rows(
        np.flatnonzero(~np.isfinite(rewards)),
        lambda row: (None, f"the reward {name!r} is {rewards[row]}. Give a finite number."),
    )


def _check_rows(
    entries: Entries, survey: Survey, forbidden: Bools, draft: Draft, faults: RowFaults
) -> tuple[str, ...]:
    """Return a note about the rows that will be rescaled."""
    (row_ptr, targets, probabilities, _), n, mass = entries, len(draft.states), survey.mass

    def explain_entry(row: int) -> tuple[int, str]:
        own = slice(row_ptr[row], row_ptr[row + 1])
        known = (targets[own] >= 0) & (targets[own] < n)
        offset = int(np.argmin(known & (probabilities[own] >= LEAST_PROBABILITY)))
        entry = int(row_ptr[row]) + offset
        if not known[offset]:
            return entry, f"next state {targets[entry]} is not among the model's {n} states."
        return entry, (
            f"the probability of next state {faults.states[targets[entry]]!r} is "
            f"{probabilities[entry]}. Give a number from 0 to 1."
        )

    def explain_sum(row: int) -> tuple[None, str]:
        cure = "Correct them, or look for a transition that is listed twice."
        if mass[row] < 1:
            cure = (
                f"Add the missing {1 - mass[row]:.10g}; if the episode ends there, add it as a "
                "transition marked done."
            )
        if scalable[row]:
            cure += f" For rounded figures or counts, give {setting('rescale', True)}."
        elif mass[row] <= 0:
            worst = np.inf if draft.minimize else -np.inf
            cure += f" If the state lacks this action, give it the reward {worst}."
        return None, f"the probabilities sum to {mass[row]:.10g}, not 1. {cure}"

    scalable = (mass > 0) & (mass < np.inf)
    faults.add_rows(np.flatnonzero(survey.broken & ~forbidden), explain_entry)
    refused = survey.wrong_sum & ~forbidden & ~(draft.rescale & scalable)
    faults.add_rows(np.flatnonzero(refused), explain_sum)
    gaps = np.where(forbidden, 0.0, np.abs(mass - 1))
    if not (count := np.count_nonzero(gaps > _NOTEWORTHY)):
        return ()
    return (
        f"The probabilities of {count:,} of the {len(gaps):,} state-action pairs were rescaled to "
        f"sum to 1; the furthest sum was {mass[gaps.argmax()]:.10g}.",
    )


def _row_order(draft: Draft, forbidden: Bools, faults: RowFaults) -> Ints | None:
    """The rows to store, by state and action; None if that is all of them, as they come."""
    pairs = draft.row_states.astype(np.int64, copy=False) * len(draft.actions) + draft.row_actions
    if not np.count_nonzero(pairs[1:] <= pairs[:-1]):
        return np.flatnonzero(~forbidden) if np.count_nonzero(forbidden) else None
    order = np.argsort(pairs, kind="stable")
    words = "this pair is listed twice. Keep one, or give the other an action of its own."
    faults.add_rows(order[1:][np.diff(pairs[order]) == 0], lambda _: (None, words))
    return order[~forbidden[order]]


def _inverse(order: Ints | None, n_given: int) -> Ints | None:
    if order is None:
        return None
    rows = np.full(n_given, -1)
    rows[order] = np.arange(len(order))
    return frozen(rows)
