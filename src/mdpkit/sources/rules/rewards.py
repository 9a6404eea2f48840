"""Each pair's expected reward, one term at a time."""

from functools import partial

import numpy as np

from mdpkit.model.arrays import EPSILON, FAIR, Floats, Ints, frozen
from mdpkit.model.means import Averaging, weighted_means
from mdpkit.model.repeats import distinct_rows
from mdpkit.model.sharing import Sparse
from mdpkit.model.transitions import added_errors
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.rules.calling import Box, Slice
from mdpkit.sources.rules.outputs import Outputs, Term
from mdpkit.sources.rules.pair_tables import AllowedPairs

Known = dict[Term, tuple[Sparse, Ints]]  # each kind's places among the odds and amounts; the kinds
_NONE = np.empty(0)
_ALIKE = 256  # errors within this factor of each other are stored as one, the largest


def expected_rewards(
    name: str, outputs: Outputs, allowed: AllowedPairs, known: Known
) -> tuple[Floats, Averaging]:
    """`known` keeps what the other steps can use again."""
    box = allowed.box
    terms, n_rows = outputs.terms(name), allowed.pairs.n_rows
    noisy = outputs.axes(*terms) & box.noise_axes
    each = 33 if len(terms) > 1 else 16 if noisy else 8  # with its error, and its terms' sizes
    require_memory(each * n_rows, f"The reward {name!r} of {n_rows:,} pairs")
    paid, errors, sizes = (np.zeros(n_rows * kept) for kept in (1, *[len(terms) > 1] * 2))
    for term in terms:
        errors = _add_term(term, outputs, allowed, known, (paid, errors, sizes))
    if len(sizes):  # a fair bet is worth exactly 0, in however many terms
        sizes *= FAIR
        fair = (np.abs(paid) <= sizes) & (sizes < np.inf)
        paid[fair] = errors[fair] = 0.0
    # Sizes, even of 0, tell that a pair's rewards may differ, which a mean of exactly 0 would hide.
    return frozen(paid), Averaging(
        added_errors(errors), np.broadcast_to(0.0, n_rows) if noisy else None
    )


def _add_term(
    term: Term, outputs: Outputs, allowed: AllowedPairs, known: Known, sums: tuple[Floats, ...]
) -> Floats:
    """Return the errors, which are empty at first if this is the only term."""
    box, axes = allowed.box, outputs.axes(term)
    noises, own = axes & box.noise_axes, axes - box.noise_axes
    offsets, per_state = allowed.offsets(own), box.size(a for a in own if a >= len(box.state))
    # A term that tells all states apart goes straight to their pairs, and needs no table.
    direct = box.size(own) == per_state * box.size(range(len(box.state))) and not noises
    size = 0 if direct and box.holds_whole_states(axes) else box.size(own)
    require_memory(16 * size, f"Averaging {term[0]!r} over {size:,} states and actions")
    table = [np.empty(size * kept) for kept in (1, bool(noises), bool(noises and len(sums[2])))]

    def fill(part: Slice) -> None:
        cells = slice(part.cells.start, part.cells.stop)
        found = outputs(part.arguments)[term]
        found = found if found.dtype == np.int64 and noises else found.astype(float, copy=False)
        if found.shape != part.shape:
            found = np.broadcast_to(found, part.shape)
        by_cell = frozen(np.ascontiguousarray(found).reshape(len(part.cells), -1))
        if noises:
            chances = box.chances(noises, part.arguments)
            if chances.size > by_cell.shape[1]:
                chances = np.broadcast_to(chances, part.shape)
            weights = frozen(np.ascontiguousarray(chances).reshape(-1, by_cell.shape[1]))
            _average(by_cell, weights, 2 * len(noises), *(each[cells] for each in table))
        elif size:
            table[0][cells] = by_cell[:, 0]
        else:
            allowed.add_rewards(offsets, (by_cell.ravel(), _NONE, _NONE), sums, part.cells)

    if not (noises and _average_kinds(term, outputs, box, known, table)):
        box.each_slice(axes, fill)
    paid, errors, sizes = sums
    alike = bool(noises) and not len(errors) and table[1].max() <= _ALIKE * table[1].min() < np.inf
    errors = np.zeros(len(paid)) if noises and not (len(errors) or alike) else errors
    if size:
        allowed.add_rewards(offsets, (frozen(table[0]), *table[1:]), (paid, errors, sizes))
    return np.broadcast_to(table[1].max(), len(paid)) if alike else errors


def _average_kinds(
    term: Term, outputs: Outputs, box: Box, known: Known, table: list[Floats]
) -> bool:
    """Fill the `table` of a term whose chances depend on more than it does, as on the step.

    Its amounts are found once, and like cases share a mean. False if that would save little.
    """
    own, what = outputs.own_axes(term), f"Averaging {term[0]!r}"
    noises, cases = own & box.noise_axes, own - box.noise_axes
    odds, width = outputs.odds(noises) - noises, box.size(noises)
    few = len(table[0]) <= tuning.APART_CASES
    if odds <= own or (box.timed and 0 in own) or few or box.size(own) > tuning.PAIRS_AT_ONCE:
        return False
    places = np.arange(box.size(odds), dtype=np.int32).reshape(box.along(odds))
    if term not in known:
        amounts = box.table(own, float, lambda given: outputs(given)[term], what)
        shared = np.broadcast_to(places[tuple(map(slice, box.along(cases)))], box.along(own))
        rows = Sparse(np.arange(0, len(amounts) + 1, width), shared.ravel(), amounts)
        found = distinct_rows(rows, rows.n_rows)
        assert found is not None
        known[term] = rows.take(found[0]), found[1].reshape(box.along(cases))
    rows, kinds = known[term]
    if len(rows.columns) > kinds.size:
        return False
    others = places[tuple(map(slice, box.along(odds - cases)))]
    chances = box.table(odds | noises, float, partial(box.chances, noises), what)
    weights = chances.reshape(-1, width)[np.add.outer(others, rows.columns[::width]).ravel()]
    terms = np.tile(rows.probabilities, others.size).reshape(-1, width)
    means = [np.empty(len(terms) * bool(len(each))) for each in table]
    _average(frozen(terms), frozen(weights), 2 * len(noises), *means)
    picks = (kinds + rows.n_rows * np.arange(others.size).reshape(others.shape)).ravel()
    for mean, each in zip(means, table, strict=True):
        mean.take(picks[: len(each)], out=each, mode="clip")
    return True


def _average(
    terms: Floats, weights: Floats, roundings: int, means: Floats, errors: Floats, sizes: Floats
) -> None:
    """`weights` have a row for each of `terms`, or one for all, and were rounded `roundings` times.

    Plain sums serve, but where they are large or could be a fair bet. That is worth exactly 0,
    unless `sizes` are wanted, because other terms are still to be added.
    """
    listed, sizes = len(sizes) > 0, sizes if len(sizes) else np.empty(len(means))
    _plain_means(terms, weights, roundings, means, errors, sizes)
    doubtful = (errors > tuning.PLAIN_ERROR / 10) | (abs(means) < 2 * errors + FAIR * sizes)
    if len(rows := np.flatnonzero(doubtful & (errors > 0) & (sizes < np.inf))):
        chances = np.broadcast_to(weights, terms.shape)[rows]
        offsets = np.arange(len(rows) + 1) * terms.shape[1]
        paid = np.where(chances, terms[rows], 0.0)
        means[rows], (rounding, _) = weighted_means(offsets, chances.ravel(), paid.ravel())
        fair, weighing = means[rows] == 0, (2 * roundings + 1) * EPSILON * sizes[rows]
        errors[rows] = (
            weighing + (0.0 if rounding is None else rounding) + fair * FAIR * sizes[rows]
        )
        errors[rows[fair]] *= listed


@kernel
def _plain_means(
    terms: Floats, weights: Floats, roundings: int, means: Floats, errors: Floats, sizes: Floats
) -> None:
    """A sure reward is exact."""
    count = terms.shape[1]
    for row in range(len(terms)):
        own, chances = terms[row], weights[row if len(weights) > 1 else 0]
        total = size = mass = 0.0
        first, varied = np.nan, False
        for i in range(count):
            chance = chances[unsigned(i)]
            if chance != 0:
                term = float(own[unsigned(i)])
                first = term if mass == 0 else first
                varied |= term != first
                total, size, mass = total + chance * term, size + chance * abs(term), mass + chance
        error = (2 * count + 2 * roundings + 4) * EPSILON * size
        if mass == mass and not varied:
            total, mass, error = first, 1.0, 0.0
        means[row], errors[row], sizes[row] = total / mass, error, size
