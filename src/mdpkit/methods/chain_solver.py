"""Many linear systems of one chain: by the Krylov method, or by factors if those cost less."""

from functools import cache, partial

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.ordering import depth, sweep_order
from mdpkit.graph.reachability import Graph
from mdpkit.methods.factorisation import LinearSystem, Solver
from mdpkit.methods.krylov import Krylov, Outcome
from mdpkit.model.arrays import Floats
from mdpkit.model.transitions import Transitions
from mdpkit.runtime import tuning
from mdpkit.runtime.caching import cached_property

_REFINABLE = 1e-4  # a reduction that is enough, since whoever asks will refine the solution


class ChainSolver:
    """For I - discount x P. A solution is NaN if no way finds one."""

    def __init__(
        self, chain: Transitions, discount: float, context: Context, damping: float = 1e-15
    ) -> None:
        self._chain, self._poll = chain, context.poll
        self._linear = cache(partial(LinearSystem, chain, discount, damping))
        self._discount, self._threads = discount, context.settings.threads
        self._way: Solver | None = None  # once the Krylov method has failed
        self._costed, self._small = False, chain.n_states <= tuning.ALWAYS_DENSE or not chain.n_rows

    def __call__(
        self, side: Floats, /, transposed: bool = False, reduction: float = 1e-9
    ) -> Floats:
        """The `reduction` of the residual is what the Krylov method aims for."""
        if self._way is None and not self._small:
            found = self._iterated(side, transposed, reduction)
            if found.reduction <= max(reduction, _REFINABLE):
                return found.solution
        self._way = self._way or self._linear().solver(self._poll)
        return self._way(side, transposed)

    @cached_property
    def _shallow(self) -> bool:
        return depth(self._chain) <= tuning.SHALLOW_DEPTH

    @cached_property
    def _plain(self) -> Krylov:
        """In a good order, one sweep solves every part of the chain that has no cycle."""
        chain = self._chain
        order = None if self._shallow else sweep_order(Graph(chain), np.zeros(chain.n_states))
        return Krylov(chain, chain.first_rows(), self._discount, self._threads, order)

    @cached_property
    def _transposed(self) -> Krylov:
        return self._plain.transposed()

    def _iterated(self, side: Floats, transposed: bool, reduction: float) -> Outcome:
        krylov = self._transposed if transposed else self._plain
        solve = partial(krylov.solve, side, reduction, poll=self._poll)
        if not self._costed:  # even costing the factors takes a while
            found = solve(most=tuning.KRYLOV_TRIAL[self._shallow])
            self._costed = found.reduction > max(reduction, _REFINABLE)
            if not self._costed:
                return found
        affordable = self._linear().cost / krylov.work / tuning.SOLVES
        return solve(most=min(affordable, 10 * tuning.KRYLOV_ITERATIONS))
