"""Kernels that bring rows into the stored form. Each number that they store is rounded once."""

import numpy as np

from mdpkit.model.arrays import EPSILON, FAIR, Floats, Ints
from mdpkit.runtime.compensated import two_product, two_sum
from mdpkit.runtime.compiler import helper, kernel

ONE_ROUNDING = 1.01 * EPSILON  # the relative error of a compensated sum of positive terms


@kernel
def weighted_means(
    offsets: Ints, weights: Floats, terms: Floats, means: Floats, errors: Floats, sizes: Floats
) -> bool:
    """Each group's mean term, a bound on its error, and the mean size of its terms.

    A mean within rounding of 0 is exactly 0. Return whether any group's terms differ.
    """
    varied = False
    for group in range(len(means)):
        mean, error, size, differ = _group_mean(offsets[group], offsets[group + 1], weights, terms)
        means[group], errors[group], sizes[group] = mean, error, size
        varied |= differ
    return varied


@helper
def _group_mean(
    start: int, end: int, weights: Floats, terms: Floats
) -> tuple[float, float, float, bool]:
    low, high, known = np.inf, -np.inf, True
    for i in range(start, end):
        known &= terms[i] == terms[i]
        if weights[i] > 0:
            low, high = min(low, terms[i]), max(high, terms[i])
    if not known:
        mean = np.nan
    elif low > high:  # an empty row, which a reward of -inf may be about to drop
        mean = terms[start] if end > start else 0.0
    elif low == high:
        mean = low
    elif high == np.inf or low == -np.inf:
        mean = low + high
    else:
        unit = 2.0**100 if max(-low, high) > 1e290 else 1.0  # Dekker's product would overflow
        mean, error, size = _mean(start, end, weights, terms, unit)
        return mean, error, size, True
    return mean, 0.0, 0.0, False


@helper
def _mean(
    start: int, end: int, weights: Floats, terms: Floats, unit: float
) -> tuple[float, float, float]:
    total = total_low = mass = mass_low = size = 0.0
    exact = True
    for i in range(start, end):
        if weights[i] > 0:
            term, term_low = two_product(weights[i], terms[i] / unit)
            total, lost = two_sum(total, term)
            mass, mass_lost = two_sum(mass, weights[i])
            total, total_low = two_sum(total, total_low + (lost + term_low))
            mass, mass_low = two_sum(mass, mass_low + mass_lost)
            size += abs(term)
            exact &= (term_low == 0) & (lost == 0) & (mass_lost == 0)
    if abs(total) <= FAIR * size:
        return 0.0, 0.0, size / mass * unit
    quotient = total / mass
    back, back_low = two_product(quotient, mass)
    rest = ((total - back) - back_low + total_low - quotient * mass_low) / mass
    mean, error = two_sum(quotient, rest)
    second_order = 0.0 if exact and rest == 0 else 16 * (end - start) * EPSILON**2 * size / mass
    return mean * unit, (abs(error) + second_order) * unit, size / mass * unit


@kernel
def positive_sums(offsets: Ints, terms: Floats, sums: Floats, errors: Floats) -> None:
    """Each group's sum, and a bound on its relative error, which is 0 if the sum is exact."""
    for group in range(len(sums)):
        total = low = error = 0.0
        for i in range(offsets[group], offsets[group + 1]):
            total, lost = two_sum(total, terms[i])
            total, low = two_sum(total, low + lost)
            error = ONE_ROUNDING if lost else error
        sums[group], errors[group] = total, error


@kernel
def pack_rows(
    filled: int,
    order: Ints,
    row_ptr: Ints,
    keys: Ints,
    probabilities: Floats,
    rewards: Floats,
    ends: Ints,
    errors: Floats,
    new_keys: Ints,
    new_probabilities: Floats,
    new_rewards: Floats,
    scratch: Ints,
) -> None:
    """Copy the rows in `order`: sorted by key, with repeats added and zeros left out.

    The entries go from `filled` on. `ends` gets where each row's stop, and `errors` the relative
    error of its sums. `rewards` may be empty. Repeats get the mean of their rewards; if those
    cancel so far that it is off by more than one rounding, `errors` has the rest.
    """
    weights, terms = np.empty(len(scratch)), np.empty(len(scratch))  # of one key's repeats
    for position, row in enumerate(order):
        count, repeats, low, error, excess = 0, 0, 0.0, 0.0, 0.0
        for entry in range(row_ptr[row], row_ptr[row + 1]):
            if probabilities[entry] > 0:
                scratch[count] = entry
                count += 1
        _sort_by_key(scratch, count, keys)
        for i in range(count):
            entry = scratch[i]
            probability = probabilities[entry]
            if i > 0 and keys[entry] == new_keys[filled - 1]:
                total, lost = two_sum(new_probabilities[filled - 1], probability)
                new_probabilities[filled - 1], low = two_sum(total, low + lost)
                error = ONE_ROUNDING if lost else error
            else:
                new_keys[filled], new_probabilities[filled] = keys[entry], probability
                filled, repeats, low = filled + 1, 0, 0.0
            if len(rewards):
                mean = terms[repeats] = rewards[entry]
                weights[repeats] = probability
                repeats += 1
                if repeats > 1 and (i + 1 == count or keys[scratch[i + 1]] != keys[entry]):
                    mean, off, _, _ = _group_mean(0, repeats, weights, terms)
                    if off > ONE_ROUNDING * abs(mean) > 0:
                        excess = max(excess, off / abs(mean))
                new_rewards[filled - 1] = mean
        ends[position], errors[position] = filled, error + excess


@helper
def _sort_by_key(items: Ints, count: int, keys: Ints) -> None:
    """Shell sort: rows are short, and NumPy's sorts allocate and are slow to compile."""
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            item, j = items[i], i
            while j >= gap and keys[items[j - gap]] > keys[item]:
                items[j] = items[j - gap]
                j -= gap
            items[j] = item
        gap //= 3


@kernel
def divide_rows(row_ptr: Ints, probabilities: Floats, divisors: Floats, quotients: Floats) -> None:
    for row in range(len(divisors)):
        for entry in range(row_ptr[row], row_ptr[row + 1]):
            quotients[entry] = probabilities[entry] / divisors[row]
