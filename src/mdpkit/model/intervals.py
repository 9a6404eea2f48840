"""A draft's intervals and counts: checked, and carried over to the stored transitions."""

import dataclasses

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import EPSILON, Bools, Floats, Ints, frozen, owners, pointers
from mdpkit.model.defaults import rounding_allowance
from mdpkit.model.doubt import Doubt, Outcomes, outcome_keys
from mdpkit.model.draft import Draft
from mdpkit.model.faults import RowFaults
from mdpkit.model.mdp import MDP
from mdpkit.model.means import weighted_means
from mdpkit.model.packing import ONE_ROUNDING
from mdpkit.model.transitions import added_errors, positive_sums


def with_centres(draft: Draft, faults: RowFaults) -> Draft:
    """Check the intervals. Probabilities that are NaN go equally far up each of a row's."""
    assert draft.intervals is not None
    if draft.actions_by_step is not None:
        raise ModelError("A model with intervals cannot change with the step; drop its periods.")
    (low, high), given, rows = draft.intervals, draft.probabilities, owners(draft.row_ptr)

    def report(faulty: Bools, words: str) -> None:
        entries = np.flatnonzero(faulty)
        found, firsts = np.unique(rows[entries], return_index=True)

        def explain(row: int) -> tuple[int, str]:
            at = int(entries[firsts[np.searchsorted(found, row)]])
            return at, f"the interval is {low[at]:.10g} to {high[at]:.10g}{words.format(given[at])}"

        faults.add_rows(found, explain)

    report(~((low >= 0) & (low <= high) & (high <= 1)), ". Give 0 <= low <= high <= 1.")
    faults.raise_if_any()
    least, most = (positive_sums(draft.row_ptr, ends)[0] for ends in (low, high))
    allowed = rounding_allowance(np.maximum(np.diff(draft.row_ptr), 1))
    faults.add_rows(
        np.flatnonzero((least > 1 + allowed) | (most < 1 - allowed)),
        lambda row: (
            None,
            f"no distribution fits the intervals: their lower ends sum to {least[row]:.10g}, and "
            f"their upper ends to {most[row]:.10g}. Widen them, so that 1 lies between.",
        ),
    )
    spare = np.where(least < 1 - 4 * EPSILON, 1 - least, 0.0)
    shares = np.minimum(spare / np.maximum(most - least, EPSILON), 1.0)
    centres = low + shares[rows] * (high - low)
    sums = np.bincount(rows, given, len(allowed))
    rescaled = (sums > 0) & (draft.rescale | (abs(sums - 1) <= allowed))
    given = given / np.where(rescaled, sums, 1.0)[rows]
    report(outside(given, low, high), ", but the probability is {:.10g}.")
    report(
        (given <= 0) & (centres > 0),
        ", but a probability of 0 says that there is no such transition. Give a positive one, or "
        "leave the probabilities out.",
    )
    report(
        _merged_bets(draft, rows, high > 0) & (low < high),
        ", but the same next state is listed with another reward, and merging the two would lose "
        "their intervals. Give these outcomes different next states.",
    )
    faults.raise_if_any()
    chances = np.where(np.isnan(given), centres, draft.probabilities)
    return dataclasses.replace(draft, probabilities=chances)


def outside(chances: Floats, low: Floats, high: Floats) -> Bools:
    """Whether each lies beyond its interval, by more than rescaling a rounded row explains."""
    return (chances.clip(0) < low * (1 - 1e-4)) | (chances > high * (1 + 1e-4))


@np.errstate(invalid="ignore")
def _merged_bets(draft: Draft, rows: Ints, possible: Bools) -> Bools:
    """The entries whose transition is repeated with rewards that differ."""
    done = np.zeros(len(rows), bool) if draft.done is None else draft.done
    keys, found = outcome_keys(rows, done, draft.targets), np.zeros(len(rows), bool)
    order = np.flatnonzero(possible)[np.argsort(keys[possible], kind="stable")]
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    first, second = order[repeats], order[repeats + 1]
    for _, paid in draft.rewards, *draft.named_rewards.values():
        if paid is not None and (differ := abs(paid[first] - paid[second]) > 0).any():
            found |= np.isin(keys, keys[first[differ]])
    return found


def with_doubt(draft: Draft, mdp: MDP, stored_rows: Ints | None) -> MDP:
    """`stored_rows` has each of the draft's rows in `mdp`, or -1. Repeats add up."""
    outcomes, rows = Outcomes.of(mdp.rows, mdp.endings), owners(draft.row_ptr)
    rows = rows if stored_rows is None else stored_rows[rows]
    done = np.zeros(len(rows), bool) if draft.done is None else draft.done
    kept = np.flatnonzero((rows >= 0) & (draft.probabilities > 0))
    places = np.searchsorted(outcomes.keys(), outcome_keys(rows, done, draft.targets)[kept])
    order, groups = kept[np.argsort(places, kind="stable")], pointers(np.bincount(places))

    def summed(numbers: Floats) -> Floats:
        return positive_sums(groups, numbers[order])[0]

    averaging, named = dict(mdp.averaging), {}
    for name, given in draft.named_rewards.items():
        if given.per_entry is not None and averaging[name].sizes is not None:
            parts = 1 if given.per_row is None else 2
            terms = (given.per_entry if parts == 1 else given.halves(draft.row_ptr))[order].ravel()
            weights = draft.probabilities[order].repeat(parts)
            named[name], (errors, _) = weighted_means(parts * groups, weights, terms)
            if errors is not None:  # the proof allows each one rounding; its row carries any more
                excess = errors * (errors > ONE_ROUNDING * abs(named[name]))
                by_row = np.bincount(owners(outcomes.row_ptr), excess, mdp.n_pairs).astype(float)
                errors = added_errors(averaging[name].errors, by_row)
                averaging[name] = averaging[name]._replace(errors=errors)
    doubt = Doubt(rewards=named)
    if draft.counts is not None:
        doubt = doubt._replace(counts=frozen(summed(draft.counts)))
    if draft.intervals is not None:
        low, high = map(summed, draft.intervals)
        # Where rounded figures leave no distribution, the side that misses 1 yields.
        of_row = owners(outcomes.row_ptr)
        least, most = (positive_sums(outcomes.row_ptr, ends)[0][of_row] for ends in (low, high))
        low, high = low / np.maximum(least, 1.0), np.minimum(high / np.minimum(most, 1.0), 1.0)
        doubt = doubt._replace(low=frozen(low), high=frozen(high))
    return dataclasses.replace(mdp, doubt=doubt, averaging=averaging)
