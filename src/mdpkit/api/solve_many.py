"""`solve_many`: a batch of small models of one shape, at no cost in Python for each."""

import threading
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from mdpkit.api.arguments import positive_number, whole_number
from mdpkit.api.solve import solve
from mdpkit.errors import ConvergenceError, MDPError, ModelError, naming_unknown_keywords
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.defaults import checked_discount
from mdpkit.runtime import tuning
from mdpkit.runtime.threads import equal_ranges, in_parallel, useful_threads
from mdpkit.solver.batches import Batch
from mdpkit.sources.matrices import from_arrays
from mdpkit.sources.matrices.entries import numbers


class Solutions(NamedTuple):
    """What `solve_many` returns: `values`, `policy` and `error_bound`, as in a `Solution`.

    Each has a first axis over the models.
    """

    values: Floats
    policy: Ints
    error_bound: Floats


@naming_unknown_keywords
def solve_many(
    P: Any,
    R: Any,
    *,
    discount: float,
    minimize: bool = False,
    tol: float = 1e-6,
    threads: int | None = None,
) -> Solutions:
    """Solve `P[model, state, action, next]` and `R[model, state, action]`, for each model.

    Either may lack the first axis, if all the models share it. Each model is read as by
    `from_arrays`, and is checked and proved by itself. An error names the model.
    Returns `values`, `policy` and `error_bound`, each with a first axis over the models.
    """
    P, R = _stacked(P, R)
    discount, tol = checked_discount(discount), positive_number(tol, "tol")
    (count, n, n_actions, _), threads = P.shape, whole_number(threads, "threads", 1)
    found = Solutions(np.empty((count, n)), np.empty((count, n), int), np.full(count, np.inf))
    together = 1 + tuning.BATCH_ENTRIES // (n * n_actions * (n + 10))
    sign, stop = -1.0 if minimize else 1.0, threading.Event()

    def solve_range(ends: tuple[int, int]) -> None:
        batch = Batch(n, n_actions, discount, tol)
        for first in takewhile(lambda _: not stop.is_set(), range(*ends, together)):
            own = slice(first, min(first + together, ends[1]))
            values, found.policy[own], found.error_bound[own] = batch(P[own], sign * R[own])
            found.values[own] = sign * values + 0.0

    if discount < 1 and n <= tuning.ALWAYS_DENSE:
        try:
            in_parallel(solve_range, equal_ranges(count, useful_threads(P.size, threads)))
        finally:
            stop.set()  # as after Ctrl-C
    for model in np.flatnonzero(found.error_bound == np.inf).tolist():
        try:
            mdp = from_arrays(
                P[model], R[model], layout="sas", discount=discount, minimize=minimize
            )
            best = solve(mdp, tol=tol, threads=threads)
        except MDPError as error:
            kept = [error.solution] if isinstance(error, ConvergenceError) else []
            raise type(error)(f"Model {model}: {error}", *kept) from None
        found.values[model], found.policy[model] = best.values, best.policy
        found.error_bound[model] = best.error_bound
    return found


def _stacked(P: Any, R: Any) -> tuple[Floats, Floats]:
    chances, rewards = (np.asarray(numbers(*given), float) for given in ((P, "P"), (R, "R")))
    shape = chances.shape[-3:]
    fits = chances.ndim in (3, 4) and rewards.ndim in (2, 3) and chances.ndim + rewards.ndim > 5
    counts = {*chances.shape[:-3], *rewards.shape[:-2]}
    if not (fits and len(counts) == 1 and shape == (*rewards.shape[-2:], shape[0]) and all(shape)):
        raise ModelError(
            f"P has shape {chances.shape} and R {rewards.shape}; give P[model, state, action, "
            "next] and R[model, state, action]. One of them may lack the first axis."
        )
    shape = *counts, *shape
    return np.broadcast_to(chances, shape), np.broadcast_to(rewards, shape[:-1])
