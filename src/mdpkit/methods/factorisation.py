"""Direct solution of a policy's linear system, where the factors are known to stay sparse."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from mdpkit.graph.components import components
from mdpkit.model.arrays import Bools, Floats, Ints, owners
from mdpkit.model.transitions import Transitions
from mdpkit.runtime import tuning
from mdpkit.runtime.memory import fits_in_memory
from mdpkit.runtime.threads import abandonable


class Solver(Protocol):
    def __call__(self, side: Floats, /, transposed: bool = False) -> Floats: ...


class LinearSystem:
    """I - discount x P, for a chain: rows with at most one for each state.

    The diagonal is the summed probability of leaving, never 1 - p, and is raised by the relative
    amount `damping`, which keeps the matrix regular.
    """

    def __init__(self, chain: Transitions, discount: float, damping: float = 1e-15) -> None:
        n = self._n = chain.n_states
        sources = chain.row_states[owners(chain.row_ptr)]
        moving = sources != chain.targets
        sources = sources[moving]
        targets = chain.targets[moving]
        chances = chain.probabilities[moving]
        leaving = np.bincount(sources, chances, n) + np.bincount(chain.row_states, chain.ending, n)
        diagonal = (1 - discount) + discount * leaving
        diagonal = np.where((diagonal > 0) & ~chain.terminal, diagonal * (1 + damping), 1.0)
        self._damping = damping
        every = np.arange(n, dtype=np.int32)
        self._places = np.append(sources, every), np.append(targets, every)
        self._numbers = np.append(-discount * chances, diagonal)
        # Moves to states that lead nowhere need no factors, and would seem to link distant states.
        sinks = np.bincount(sources, minlength=n) == 0
        self._final = np.append(sinks[targets], np.zeros(n, bool))
        self._order: Ints | None = None
        self._column_rule = "MMD_AT_PLUS_A"
        self._dense = n <= tuning.ALWAYS_DENSE
        self.cost = n**3 / 20 + 1e5 if self._dense else self._plan_one_way(chain) or self._plan()
        """Of factorising, in the time it takes to read an entry; infinite if it would fill in."""

    def matrix(self, kept: Bools | slice = slice(None)) -> Any:
        from scipy.sparse import csc_array

        sources, targets = self._places
        return csc_array((self._numbers[kept], (sources[kept], targets[kept])), (self._n, self._n))

    def factorise(self, poll: Callable[[], None]) -> Solver:
        """Return a function from right-hand sides to solutions, which are NaN if it is singular."""
        work = self._dense_solver if self._dense else self._sparse_solver
        try:
            return work() if self._n <= tuning.ALWAYS_DENSE else abandonable(work, poll)
        except (RuntimeError, np.linalg.LinAlgError):
            return lambda side, transposed=False: np.full_like(side, np.nan)

    def solver(self, poll: Callable[[], None]) -> Solver:
        """By factors where they fit; elsewhere by a method of least residual, slow but steady."""
        if self.cost < math.inf:
            return self.factorise(poll)
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import gcrotmk

        matrix = self.matrix().tocsr()

        def solve(side: Floats, transposed: bool = False) -> Floats:
            unit = float(np.abs(side).max()) or 1.0
            solution, _ = gcrotmk(
                matrix.T if transposed else matrix,
                side / unit,
                rtol=1e-7,
                maxiter=tuning.STEADY_RESTARTS,
                M=diags_array(1 / matrix.diagonal()),
                k=tuning.KEPT_DIRECTIONS,
                callback=lambda _: poll(),
            )
            return solution * unit  # type: ignore[no-any-return]

        return solve

    def from_below(self, solve: Solver) -> Solver:
        """Damping draws a solution towards 0; make it lower the negative values too."""
        damped = self._damping * self._numbers[-self._n :]

        def lowered(side: Floats, transposed: bool = False) -> Floats:
            values = solve(side)
            return (
                values + solve(2 * damped * np.minimum(values, 0)) if values.min() < 0 else values
            )

        return lowered

    def _plan_one_way(self, chain: Transitions) -> float | None:
        """In topological order, only the rows of one component can fill each other in."""
        labels, entries = components(chain).labels, len(self._numbers)
        sizes = np.bincount(labels).astype(float)
        fills = sizes * np.bincount(labels[self._places[0]])
        if fills.sum() > 8 * entries:
            return None
        self._order = np.argsort(-labels, kind="stable")
        return float(fills @ sizes) / 2 + 200 * entries

    def _plan(self) -> float:
        """Choose an ordering, and estimate the fill from the width of a breadth-first one."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        n, (sources, targets) = self._n, (ends[~self._final] for ends in self._places)
        degrees = np.bincount(sources, minlength=n) + np.bincount(targets, minlength=n)
        hubs = np.flatnonzero(degrees > max(20 * degrees.mean(), math.sqrt(n)))
        hubs = hubs[np.argsort(-degrees[hubs], kind="stable")[: tuning.MOST_HUBS]]
        plain = np.ones(n, bool)
        plain[hubs] = False
        links = plain[sources] & plain[targets]
        sources, targets = sources[links], targets[links]
        pattern = csr_array((np.ones(len(sources), bool), (sources, targets)), (n, n))
        order = reverse_cuthill_mckee(pattern + pattern.T, symmetric_mode=True)
        order = np.append(order[plain[order]], hubs)
        position = np.empty(n, np.int32)
        position[order] = np.arange(n)
        widths = np.zeros(n, np.int32)
        ends = position[sources], position[targets]
        np.maximum.at(widths, np.maximum(*ends), np.abs(ends[0] - ends[1]))

        spans = widths + float(len(hubs))
        envelope, widest, entries = float(spans.sum()), float(spans.max()), len(self._numbers)
        fill, flops = 2 * envelope, float((spans * spans).sum())  # exact bounds, in this order
        if fill <= 8 * entries:
            self._order = order
        elif np.bincount(self._places[0]).max() <= 2:  # sure moves: trees that lead into cycles
            fill, flops, self._column_rule = 2 * entries, 0.0, "COLAMD"
        else:  # minimum degree does about as well as dissecting the graph along its levels
            fill = min(fill, 8 * n * math.log2(widest + 1) + 8 * widest**2)
            flops = min(flops, 10 * envelope + 10 * widest**3)
            self._column_rule = "COLAMD" if len(hubs) else "MMD_AT_PLUS_A"
        if n <= tuning.LARGEST_DENSE and fill > n * n / 4 and fits_in_memory(16 * n * n):
            self._dense = True
            return n**3 / 20
        if fill > tuning.MOST_FILL * entries or not fits_in_memory(24 * fill):
            return math.inf
        return flops / 2 + 200 * entries

    def _dense_solver(self) -> Solver:
        n, (sources, targets) = self._n, self._places
        matrix = np.bincount(sources * n + targets, self._numbers, n * n).reshape(n, n)
        if n > tuning.ALWAYS_DENSE:
            from scipy.linalg import lapack

            # Transposed, the diagonal dominates each column, so no rows are exchanged.
            factors, pivots, _ = lapack.dgetrf(matrix.T, overwrite_a=True)
            return lambda side, transposed=False: lapack.dgetrs(
                factors, pivots, side, trans=int(not transposed)
            )[0]
        inverse = np.linalg.inv(matrix.T)

        def solve(side: Floats, transposed: bool = False) -> Floats:
            undo, do = (inverse, matrix.T) if transposed else (inverse.T, matrix)
            rough = undo @ side
            refined: Floats = rough + undo @ (side - do @ rough)
            return refined

        return solve

    def _sparse_solver(self) -> Solver:
        from scipy.sparse.linalg import splu

        order, matrix, final = self._order, self.matrix(~self._final), self.matrix(self._final)
        diagonal = self._numbers[-self._n :]
        factors = splu(
            matrix if order is None else matrix[order][:, order],
            permc_spec=self._column_rule if order is None else "NATURAL",  # type: ignore[call-overload]
            diag_pivot_thresh=0,  # the diagonal dominates, so pivoting would only add fill
            relax=4,
            panel_size=2,
            options={"SymmetricMode": True, "Equil": False},
        )

        def solve(side: Floats, transposed: bool = False) -> Floats:
            at = slice(None) if order is None else order
            solution = np.empty_like(side)
            if transposed:
                solution[at] = factors.solve(side[at], "T")
                solution -= final.T @ solution / diagonal
            else:
                solution[at] = factors.solve((side - final @ (side / diagonal))[at])
            return solution

        return solve
