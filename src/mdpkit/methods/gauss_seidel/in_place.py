"""In-place sweeps, in an order that carries values far in one pass."""

import functools
from typing import NamedTuple

import numpy as np

from mdpkit.methods.gauss_seidel import in_place_kernels as kernels
from mdpkit.methods.gauss_seidel.renumbered import Renumbering
from mdpkit.methods.iteration import StoppingRule, noise
from mdpkit.model.arrays import Floats, Ints, gathered
from mdpkit.operators.protocol import Explicit
from mdpkit.runtime import tuning
from mdpkit.runtime.threads import in_parallel, useful_threads


class Progress(NamedTuple):
    residuals: list[float]  # the largest change of each round
    excess: float  # the last change, over what is allowed
    front: int = 0  # the states before this one hardly moved


@functools.cache
def _draws() -> Floats:
    return np.random.default_rng(0).random(40_000)


class InPlace:
    """Values that are relaxed in place, one strongly connected component after another."""

    def __init__(
        self, operator: Explicit, renumbering: Renumbering, values: Floats, rule: StoppingRule
    ) -> None:
        floor, relative = rule.absolute, max(rule.relative, noise(operator))
        self._operator, self._copy = operator, renumbering.of(operator)
        order, _, self.bounds, self._stale = self._copy.order
        self._rows = *self._copy.rows, self._copy.rewards(operator.rewards)
        floors = gathered(floor, order) if isinstance(floor, np.ndarray) else np.array([floor])
        self._goal, self.ordered = (floors, relative), gathered(values, order)
        self.component = 0  # all before it are settled
        self.aids = kernels.Aids(tuning.OVER_RELAXATION, tuning.SURE_HOPS, tuning.MOST_RATIO)
        self.bandwidth = len(values)  # how far in the order nearly all moves go, as last measured
        self._tables = [self._new_table(min(tuning.BLOCK, len(values)))]
        self._load: tuple[Ints, Ints] = np.zeros(1, int), np.zeros(1, int)  # states; work till each
        self._copies: list[Floats] = []
        self._copied = 0  # the copies are up to date below this state

    @property
    def finished(self) -> bool:
        return self.component == len(self.bounds) - 1

    @property
    def current(self) -> slice:
        """Where the first unsettled component lies in `ordered`."""
        return slice(int(self.bounds[self.component]), int(self.bounds[self.component + 1]))

    def stop_over_relaxing(self) -> None:
        self.aids = self.aids._replace(over_relaxation=0.0)

    def values(self) -> Floats:
        """The values in the equation's own order."""
        return gathered(self.ordered, self._copy.order.position)

    def settle(self, rounds: int, budget: int) -> Progress:
        """Finish small components, up to the first that is large or slow, or `budget` is spent."""
        history = np.full(kernels.ROUNDS, -1.0)
        rounds = min(max(rounds, 2), kernels.ROUNDS)
        self.component, excess, work = self._relax(
            self.bounds, self.component, rounds, budget, self.ordered, self._tables[0], history
        )
        self._operator.work_done += work
        return Progress(history[history >= 0].tolist(), excess)

    def relax(
        self, first: int, last: int, block: int, staggered: bool, sweeping: bool = True
    ) -> Progress:
        """Give each block from `first` to `last` one round.

        Values cross a block's edge slowly, so `staggered` passes put the edges elsewhere. A thread
        sees the other threads' states as they were before the pass, so that runs repeat.
        """
        size, operator = last - first, self._operator
        share = operator.work * size // operator.n_states
        threads = min(
            useful_threads(share, operator.threads), tuning.MOST_IN_PLACE_THREADS, -(-size // block)
        )
        count = threads * -(-size // (threads * block))
        self._prepare(threads, min(block, size), last)
        edges = first + np.arange(count + 1) * size // count
        if staggered and count > 1:
            edges = np.concatenate([[first], (edges[:-1] + edges[1:]) // 2, [last]])
        cuts = self._even_cuts(edges, threads)
        vectors = [self.ordered, *self._copies]

        def relax_share(thread: int) -> tuple[float, float, int, int]:
            history, bounds = np.zeros(1), edges[cuts[thread] : cuts[thread + 1] + 1]
            part, excess, work = self._relax(
                bounds, 0, 1, 2**62, vectors[thread], self._tables[thread], history, sweeping
            )
            return float(history[0]), excess, work, int(bounds[part]) if excess > 1 else last

        shares = in_parallel(relax_share, range(threads))
        residuals, excesses, work, fronts = zip(*shares, strict=True)
        for thread in range(1, threads):
            own = slice(edges[cuts[thread]], edges[cuts[thread + 1]])
            self.ordered[own] = vectors[thread][own]
        operator.work_done += sum(work)
        if threads > 1:
            self._load = edges[cuts], np.cumsum([0, *work])
        return Progress([max(residuals)], max(excesses), min(fronts))

    def correct_level(self) -> bool:
        """A rank-one correction of the current component; return whether it was possible.

        Where the policy stays for ever, the common level of the values is the slowest thing to
        settle. It is right when the states that the policy visits have no residual on average.
        """
        states = self.current
        size = states.stop - states.start
        draws = _draws()[: min(4 * size, 2000 + size // 20)]
        change, leak = kernels.sample_residual(
            states.start, states.stop, self._copy.width, *self._rows, self.ordered, draws
        )
        if trapped := 1e-14 < leak < 0.1:
            self.ordered[states] += change / leak
        return trapped

    def block_size(self, first: int, last: int) -> int:
        """Blocks must be long beside the moves, or their sweeps would read mostly stale values."""
        size = last - first
        self.bandwidth = size
        if size <= 2 * tuning.BLOCK:
            return size
        _, _, targets, weights = self._copy.rows
        states = first + (_draws()[:2000] * size).astype(np.int64)
        start, end = self._copy.first_entries(states), self._copy.first_entries(states + 1)
        entries = (start + _draws()[-2000:] * (end - start)).astype(np.int64)[start < end]
        inside = (targets[entries] >= first) & (weights[entries] > 0)
        moves = (targets[entries] - states[start < end])[inside]
        self.bandwidth = int(np.quantile(np.abs(np.append(moves, 0)), 0.97))
        block = max(tuning.BLOCK, 8 * self.bandwidth)
        return block if 3 * block < size else size

    def _even_cuts(self, edges: Ints, threads: int) -> list[int]:
        """The edges at which threads get equal work, if it lies where it did in the last pass."""
        if threads == 1:
            return [0, len(edges) - 1]
        load = np.interp(edges, *self._load) + edges
        shares = np.linspace(load[0], load[-1], threads + 1)
        return [*np.rint(np.interp(shares, load, np.arange(len(edges)))).astype(int)]

    def _prepare(self, threads: int, block: int, last: int) -> None:
        if block > len(self._tables[0][0]):
            self._tables = [self._new_table(block) for _ in self._tables]
        while len(self._tables) < threads:
            self._tables.append(self._new_table(len(self._tables[0][0])))
            self._copies.append(self.ordered.copy())
        if threads > 1:
            # Later components are read only when the whole model is relaxed at once.
            stale = slice(self._copied, max(last, self.current.stop))
            for copy in self._copies:
                copy[stale] = self.ordered[stale]
            self._copied = self.current.start

    def _new_table(self, size: int) -> kernels.Table:
        width = self._copy.width
        return (
            np.empty(size, np.int64),
            np.empty(size * width, np.int32),
            np.empty(size * (width + 2)),
        )

    def _relax(
        self,
        bounds: Ints,
        part: int,
        rounds: int,
        budget: int,
        values: Floats,
        table: kernels.Table,
        history: Floats,
        sweeping: bool = True,
    ) -> tuple[int, float, int]:
        sweeps = tuning.BLOCK_SWEEPS if sweeping else 0
        trend = np.empty((2, len(table[0]) if rounds > 1 else 0))
        return kernels.relax(
            *(bounds, part, rounds, budget, tuning.COMPONENT_PATIENCE, sweeps),
            *(self.aids, self._copy.width, *self._rows, self._stale, values, *self._goal),
            *(*table, trend, history),
        )
