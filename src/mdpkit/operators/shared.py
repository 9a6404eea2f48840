"""Shared rows: each backup takes the post-decision states' values, then every pair picks one."""

import numpy as np

from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import Vectors
from mdpkit.model import shared_kernels
from mdpkit.model.arrays import EPSILON, Floats, Ints, read_only
from mdpkit.model.equation import Equation
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.sharing import Space
from mdpkit.operators.protocol import Affine, Ceilings, Image, Images, PolicyOperator
from mdpkit.operators.repeating import repeated_backups
from mdpkit.operators.shared_precise import precise_advantages
from mdpkit.runtime import tuning
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.threads import equal_ranges, over, useful_threads

_NONE = np.empty(0)


class SharedOperator(Affine):
    def __init__(
        self, equation: Equation, vectors: Vectors, threads: int | None, graph: Graph | None = None
    ) -> None:
        rows = equation.rows
        assert isinstance(rows, SharedRows)
        self._rows, self._picks = rows, rows.picks.arrays
        self._latest: tuple[Floats, Image] | None = None
        super().__init__(equation, vectors, threads)
        # As for sparse rows, but each stage rounds, and has sums of its own.
        storing = rows.sharing.error + rows.pick_error
        first_order = (self.width + 6) * EPSILON + rows.measures[1] + 2 * storing
        self.row_error = first_order * (1 + 2 * first_order) if first_order < 0.1 else np.inf

    def _measure(self) -> tuple[int, int, int]:
        shared, picks = self._rows.sharing.work, self._rows.picks
        picked = len(picks.columns) + len(picks.probabilities)
        of_policy = 2 * picked * self.n_states // max(self.pairs.n_rows, 1)
        return self._rows.measures[0], shared + picked, shared + of_policy

    @cached_property
    def stochastic(self) -> bool:
        return not (self._rows.sharing.ends or self.pairs.terminal.any())

    def backup(
        self, values: Floats, held: Ints, margin: float = 0.0, ceilings: Ceilings | None = None
    ) -> Image:
        self.work_done += self.work
        improved, policy = np.empty(self.n_states), np.empty(self.n_states, np.int32)
        post, blocks = self.space.propagate(values), (_NONE, _NONE, _NONE)
        if ceilings:
            *blocks, earlier = np.split(ceilings.by_row, self._cuts[:-1])  # type: ignore[assignment]
            shared_kernels.raise_windows(post, self.discount, earlier, blocks[2])
        given = (self._picks, self.rewards, self.discount, post), margin, tuple(blocks)
        found = held, read_only(values), improved, policy
        parts = over(self.ranges, shared_kernels.choose, self.pairs.state_ptr, *given, *found)
        lows, highs, sizes = zip(*parts, strict=True)
        image = Image(improved, policy, min(lows), max(highs), max(sizes))
        self._latest = values, image
        return image

    def backups(self, values: Floats, held: Ints, margin: float, count: int) -> Images | None:
        if self._eliminates and len(values) == self.n_states:
            return None
        space = Space(
            self._rows.sharing, self.threads, self.pairs.n_rows * len(values) // self.n_states
        )
        return repeated_backups(self, space, self._rows.picks, (values, held), margin, count)

    @property
    def _eliminates(self) -> bool:
        return self.pairs.n_rows > 2 * shared_kernels.BLOCK * self.n_states

    def first_ceilings(self) -> Floats | None:
        """With `Blocks` and the last post-decision values, whose rises are sharper than `rise`."""
        if not self._eliminates:
            return None
        ceilings = np.zeros(self._cuts[-1])
        ceilings[: self._cuts[0]] = np.inf
        return ceilings

    @cached_property
    def _cuts(self) -> Ints:
        n_blocks = self.pairs.n_rows // shared_kernels.BLOCK + self.n_states
        n_post = len(self.space.post)
        return np.cumsum([n_blocks, n_blocks, n_post // shared_kernels.BLOCK + 2, n_post + 1])

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        if self._latest is None or self._latest[1].policy is not policy:
            best, greedy = self.best_rewards
            paid = best if policy is greedy else np.where(policy >= 0, self.rewards[policy], 0.0)
            rows = policy.astype(np.int32, copy=False)
            self._latest = self.zeros(), Image(paid, rows, *self.vectors.extremes(paid), 0.0)
        self._sweeps.hold(*self._latest)
        return self._sweeps

    def expectation(self, values: Floats) -> Floats:
        return self._rows.means(self.space.propagate(values), self.threads)

    def advantages(
        self, values: Floats, rewards: Floats | None, precise: bool = False
    ) -> tuple[Floats, Floats]:
        """Their size is put at twice the largest |value|, unless they must be more precise."""
        size, steps = 2 * self.vectors.magnitude(values), 1 / ((1 - self.discount) or 1)
        if precise and tuning.PLAIN_ERROR < self.row_error * size * steps < 1e280:
            given = self._rows, values, rewards, self.discount, self.row_error, self.threads
            results, errors = precise_advantages(*given)
            return results, np.divide(errors, self.row_error, out=errors)
        results = self.expectation(values)
        results *= self.discount
        results -= values[self.pairs.row_states]
        results += 0.0 if rewards is None else rewards
        return results, np.full(len(results), size)

    def precise_errors(self) -> float:
        return self.row_error

    def drop_cache(self) -> None:
        self._latest = None
        for cached in "space", "_sweeps":
            self.__dict__.pop(cached, None)

    @cached_property
    def space(self) -> Space:
        return Space(self._rows.sharing, self.threads)

    @cached_property
    def _sweeps(self) -> "_Sweeps":
        picking = self.sweep_work - self._rows.sharing.work
        return _Sweeps(
            self, self._picks, Space(self._rows.sharing, self.threads, picking, self.space)
        )


class _Sweeps:
    """They find a correction to the values of a backup, for which single precision is enough."""

    def __init__(self, operator: Affine, picks: shared_kernels.Rows, space: Space) -> None:
        n, self._picks, self._space = operator.n_states, picks, space
        self._discount, self._stochastic = operator.discount, operator.stochastic
        self._held, self._columns = np.full((2, n), -1, np.int32)
        self._paid, self._correction = np.empty((2, n), np.float32)
        self._ranges = equal_ranges(n, useful_threads(n, operator.threads))

    def hold(self, values: Floats, image: Image) -> None:
        """What all the changes have in common is kept apart, lest it drown the rest."""
        self._base = read_only(values)
        self._gain = self._stochastic * (image.low + image.high) / 2
        self._unit = max(image.high - self._gain, self._gain - image.low, 1e-300)
        backup = self._base, read_only(image.improved), read_only(image.policy)
        given = self._picks, backup, (self._gain, self._unit)
        over(self._ranges, shared_kernels.hold, *given, self._held, self._columns, self._paid)

    def sweep(self, values: Floats, count: int) -> tuple[Floats, float, float]:
        first = before = last = float(values[0] - self._base[0]) * self._stochastic
        for _ in range(count):
            before, last = last, self._gain + self._discount * last
        swept, changes = np.empty(len(values)), np.empty((2, self._space.parts))
        ahead = self._picks, self._paid, self._discount, self._space.post
        ends, scale = (self._base, read_only(values), swept), (first, last, self._unit)
        given = ahead, self._columns, count, ends, scale, self._correction
        self._space.run(shared_kernels.sweep, *given, changes)
        changes = last - before + self._unit * changes
        return swept, float(changes[0].min()), float(changes[1].max())
