"""Many linear systems of one chain: by the Krylov method, or by factors if those cost less."""

import math
from functools import cache, cached_property, partial

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.ordering import depth
from mdpkit.methods.factorisation import LinearSystem, Solver
from mdpkit.methods.krylov import Krylov
from mdpkit.model.arrays import Floats
from mdpkit.model.transitions import Transitions
from mdpkit.runtime import tuning


class ChainSolver:
    """For I - discount x P. A solution is NaN if neither way finds one."""

    def __init__(
        self, chain: Transitions, discount: float, context: Context, damping: float = 1e-15
    ) -> None:
        self._chain, self._poll = chain, context.poll
        self._linear = cache(partial(LinearSystem, chain, discount, damping))
        first_rows, threads = chain.first_rows(), context.settings.threads
        plain = cache(partial(Krylov, chain, first_rows, discount, threads))
        self._krylov = plain, cache(lambda: plain().transposed())
        self._factored = chain.n_states <= tuning.ALWAYS_DENSE or not chain.n_rows

    def __call__(
        self, side: Floats, /, transposed: bool = False, reduction: float = 1e-9
    ) -> Floats:
        """The `reduction` of the residual is what the Krylov method aims for."""
        if (
            not self._factored
            and (found := self._iterated(side, transposed, reduction)) is not None
        ):
            return found
        return self._factors(side, transposed) if self._factored else np.full_like(side, np.nan)

    def _iterated(self, side: Floats, transposed: bool, reduction: float) -> Floats | None:
        krylov = self._krylov[transposed]()
        solve = partial(krylov.solve, side, reduction, poll=self._poll)
        if not self._linear.cache_info().currsize:  # even costing the factors takes a while
            found = solve(most=tuning.KRYLOV_TRIAL[depth(self._chain) <= tuning.SHALLOW_DEPTH])
            if found.reduction <= max(reduction, 1e-4):  # whoever asks will refine it
                return found.solution
        cost = self._linear().cost
        found = solve(most=min(cost / krylov.work / tuning.SOLVES, 10 * tuning.KRYLOV_ITERATIONS))
        self._factored = cost < math.inf and found.reduction > max(reduction, 1e-4)
        return None if self._factored or found.reduction > 0.1 else found.solution

    @cached_property
    def _factors(self) -> Solver:
        return self._linear().factorise(self._poll)
