"""Where a chain spends its time: linear solves, refined until they are proved."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.errors import ConvergenceError, setting
from mdpkit.graph.end_components import EndComponents, end_components
from mdpkit.graph.forward_search import reachable_from
from mdpkit.graph.reachability import Graph
from mdpkit.methods.chain_solver import ChainSolver
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.transitions import Transitions
from mdpkit.proof import reductions
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.occupancy import Balance, Returns
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning


def visits(chain: Transitions, discount: float, start: Floats, context: Context) -> Certificate:
    """The expected discounted visits to each state; inf where they never stop."""
    passing, endless = reached_states(chain, discount, start)
    chain = chain.of_states(passing)
    found = _balances(chain, discount, start, ChainSolver(chain, discount, context))
    return reductions.decide(_good_enough(found, context), endless, math.inf)


def reached_states(chain: Transitions, discount: float, start: Floats) -> tuple[Bools, Bools]:
    """Those whose discounted visits are finite, and those whose visits are not."""
    reached, endless = reachable_from(chain, start > 0), np.zeros(len(start), bool)
    if discount == 1:
        endless = reached & (end_components(Graph(chain)).labels >= 0)
    return reached & ~endless, endless


def shares_of_time(chain: Transitions, start: Floats, context: Context) -> Certificate:
    chain = chain.of_states(reachable_from(chain, start > 0))
    classes = end_components(Graph(chain))
    returns = Returns(chain, classes, frequent_states(chain, classes, context))
    solve, sure = ChainSolver(returns.chain, 1.0, context), returns.sure_arrival()
    starts = np.append(start, np.zeros(classes.number)), returns.roots.astype(float)
    arrivals, cycles = (_balances(returns.chain, 1.0, m, solve) for m in starts)
    return _good_enough(map(returns.prove, repeat(sure) if sure else arrivals, cycles), context)


def _good_enough(found: Iterator[Certificate], context: Context) -> Certificate:
    """The first within the tolerance, or else the last."""
    best = None
    with suppress(Abandoned):
        for best in found:
            if occupancy_tolerance(context.settings.tol).accepts(best, context.vectors):
                break
    if best is None:
        raise refusal("occupancy", context)
    return best


def _balances(
    chain: Transitions, discount: float, start: Floats, solve: ChainSolver
) -> Iterator[Certificate]:
    """Ever sharper certificates."""
    balance, reduction = Balance(chain, discount, start), 1e-7 * max(1 - discount, 1e-4)
    for _ in range(tuning.REFINEMENTS):
        balance.add(solve(balance.residual, True, reduction))
        imbalance, reduction = balance.imbalance(), 1e-5
        if not np.isfinite(imbalance).all():
            return
        if discount < 1 and (found := balance.prove()):
            yield found
        cover = Balance(chain, discount, 2 * imbalance + 1e-4 * imbalance.max() + 1e-290)
        for _ in range(tuning.REFINEMENTS):
            cover.add(solve(cover.residual + cover.start, True, 1e-5))
            if (found := balance.prove(cover)) or not np.isfinite(cover.residual).all():
                break
        if not found:
            return
        yield found


def occupancy_tolerance(tol: float) -> Tolerance:
    return Tolerance(tol, tol, shrinks=False)


def refusal(what: str, context: Context | None = None) -> ConvergenceError:
    limit = context and context.settings.time_limit
    hurried = f", or {setting('time_limit', limit)} s has left too little time" if limit else ""
    return ConvergenceError(
        f"The {what} could not be proved within tol: under this policy the chain mixes too "
        f"slowly{hurried}."
    )


def frequent_states(chain: Transitions, classes: EndComponents, context: Context) -> Bools:
    """A state of each closed class that is soon returned to."""
    recurrent = np.flatnonzero(classes.labels >= 0)
    inside, shares = chain.of_states(classes.labels >= 0), (classes.labels >= 0).astype(float)
    if len(recurrent) > classes.number:
        solve = ChainSolver(inside, 1 - 1e-13, context)
        with suppress(Abandoned):
            shares = np.nan_to_num(np.abs(solve(shares, transposed=True, reduction=1e-3)))
    order = recurrent[np.lexsort((shares[recurrent], classes.labels[recurrent]))]
    roots = np.zeros(chain.n_states, bool)
    roots[order[np.cumsum(np.bincount(classes.labels[recurrent])) - 1]] = True
    return roots
