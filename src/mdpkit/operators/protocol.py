"""The Bellman operator T, in three steps of what may be assumed about it.

Each method, proof and objective takes the step that it needs. Methods may do with an operator as
they like. The proof relies on the contracts written here, and on nothing else.
"""

import copy
from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar, NamedTuple, NoReturn, Protocol, Self

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import HOST, Vectors
from mdpkit.model.arrays import Floats, Ints, frozen, read_only
from mdpkit.model.equation import Equation
from mdpkit.model.means import Averaging
from mdpkit.model.pairs import Pairs
from mdpkit.runtime import tuning
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.compiler import expect, kernel, unsigned
from mdpkit.runtime.threads import Ranges, over, useful_threads


class Structure(IntEnum):
    """Each step offers all that the one before does."""

    MONOTONE = 1
    AFFINE = 2
    EXPLICIT = 3


class Image(NamedTuple):
    """Tv, as computed."""

    improved: Floats
    policy: Ints  # a best row of each state; -1 where it has none
    low: float  # the least of improved - v
    high: float  # the greatest
    size: float  # the greatest |v|; infinite if one is not a number


class Images(NamedTuple):
    """Several backups in turn, as computed, with a line for each."""

    improved: Floats
    policies: Ints
    changes: Floats  # the greatest |improved - v|
    size: float  # the greatest |v| that was backed up; infinite if one is not a number


class Ceilings(NamedTuple):
    """No row's Q value exceeds `by_row` + `rise`. A backup renews those of the rows it reads."""

    by_row: Floats
    rise: float


class PolicyOperator(Protocol):
    """T for one policy. Nothing is proved from it."""

    def sweep(self, values: Floats, count: int) -> tuple[Floats, float, float]:
        """New values after `count` sweeps, with the least and greatest change in the last."""


class Operator(ABC):
    """Tv(s) = max over the rows of s of (reward + discount x E v), or 0 if s has none.

    E need not be linear. It is monotone, and E(v + c) is E v + c if the operator is `stochastic`,
    and otherwise between that and E v.
    """

    structure: ClassVar[Structure] = Structure.MONOTONE
    row_error: float
    """The computed E v is within this times the largest |v| of the true one, underflow aside."""

    def __init__(
        self, equation: Equation, vectors: Vectors, threads: int | None, graph: Graph | None = None
    ) -> None:
        self.equation, self.vectors, self.threads = equation, vectors, threads
        self.pairs: Pairs = equation.rows  # this process's, on the host
        self.n_states = self.pairs.n_states  # of all processes, as are the rest
        self.width, self.work, self.sweep_work = self._measure()
        self.work_done = self.sweeps_done = 0
        expect(self.work, self.width <= 1)

    def _measure(self) -> tuple[int, int, int]:
        """The most terms in a mean, and the work of a backup and of a policy's sweep."""
        rows = self.equation.rows
        work = rows.n_entries + rows.n_rows
        return rows.width, work, work * self.n_states // max(rows.n_rows, 1) + 1

    @cached_property
    def ranges(self) -> Ranges:
        """Of states, for each thread."""
        return self.pairs.ranges(useful_threads(self.work, self.threads))

    @property
    def discount(self) -> float:
        return self.equation.discount

    @cached_property
    def stochastic(self) -> bool:
        """Whether no episode ever ends."""
        rows = self.equation.rows
        ends = np.count_nonzero(rows.terminal) or HOST.largest(rows.ending) > 0
        return not self.vectors.largest(1.0 if ends else 0.0)

    @cached_property
    def best_rewards(self) -> tuple[Floats, Ints]:
        """T0, and its policy."""
        return self.backup(self.zeros(), self.vectors.upload(self.pairs.first_rows()))[:2]

    @cached_property
    def nearly_improper(self) -> bool:
        """Whether some state can pass the time almost for free, although episodes do end.

        Values that overshoot there may never come down again, so methods must approach from below.
        """
        if self.discount < tuning.NEARLY_UNDISCOUNTED or self.stochastic:
            return False
        sizes, largest = abs(self.best_rewards[0]), self.vectors.largest
        little, ending = tuning.NEARLY_FREE * largest(sizes), self.equation.rows.ending
        if largest(free := sizes < little) <= 0:
            return False
        rewards = self.equation.rewards
        passing = self.pairs.states_with((ending < 1) & (rewards > -little))
        return largest(free & self.vectors.upload(passing)) > 0

    @abstractmethod
    def backup(
        self, values: Floats, held: Ints, margin: float = 0.0, ceilings: Ceilings | None = None
    ) -> Image:
        """Tv, in new arrays. A state keeps its `held` row unless another is better by the relative
        `margin`. Rows whose `ceilings` cannot win need not be read.
        """

    def backups(self, values: Floats, held: Ints, margin: float, count: int) -> Images | None:
        """`count` backups in one call, if that is quicker. Each holds the rows of the one before.

        The equation may have the states of several steps, one step after another. Then the first
        `count` steps are taken, back to the first, and rows are numbered within a step.
        """
        return None

    @abstractmethod
    def expectation(self, values: Floats) -> Floats:
        """E v, for each row."""

    @abstractmethod
    def policy_operator(self, policy: Ints) -> PolicyOperator:
        """It lasts until the next call, or the next backup."""

    def first_ceilings(self) -> Floats | None:
        """The Q values of v = 0, if a backup gains by skipping rows."""
        return None

    def drop_cache(self) -> None:  # noqa: B027
        """Free the work space."""

    def affine(self) -> "Affine | None":
        return None

    def explicit(self) -> "Explicit | None":
        return None

    def need_affine(self) -> "Affine":
        return self.affine() or _refuse("an operator that is affine for each policy")

    def need_explicit(self) -> "Explicit":
        return self.explicit() or _refuse("all the model's rows in one process")

    def zeros(self) -> Floats:
        """A vector over this process's states."""
        zeros: Floats = self.vectors.xp.zeros(self.pairs.n_states)
        return zeros


def _refuse(need: str) -> NoReturn:
    raise ModelError(f"This needs {need}.")


class Affine(Operator):
    """E is the mean under a row's probabilities, so T is affine for a fixed policy.

    `row_error` is then relative to the row's own mean of |v|.
    """

    structure = Structure.AFFINE

    @property
    def rewards(self) -> Floats:
        return self.equation.rewards

    @abstractmethod
    def advantages(
        self, values: Floats, rewards: Floats | None, precise: bool = False
    ) -> tuple[Floats, Floats]:
        """Each row's reward + discount x E v - v(s), with rewards of 0 by default, and the size of
        its terms: E |v(next) - v(s)| + (1 - discount) |v(s)|. Both are new arrays.

        Before its last rounding, a result is within `row_error` x size of the truth. A `precise`
        one is within `precise_errors` x size, and 4 roundings squared of the result itself; its
        size may be anything for which that holds.
        """

    @abstractmethod
    def precise_errors(self) -> Floats | float:
        """See `advantages`. Here too, rows are as the user gave them, and exactly normalised."""

    @cached_property
    def best_rewards(self) -> tuple[Floats, Ints]:
        best, policy = self.best(self.rewards)
        return frozen(best), frozen(policy)

    def best(self, scores: Floats) -> tuple[Floats, Ints]:
        """Each state's greatest score and the first row that has it; 0 and -1 without rows."""
        n, state_ptr = self.pairs.n_states, self.pairs.state_ptr
        best, policy = np.empty(n), np.empty(n, np.int32)
        over(self.ranges, _best_rows, state_ptr, read_only(scores), best, policy)
        return best, policy

    def with_rewards(
        self, rewards: Floats, errors: Floats | None = None, discount: float | None = None
    ) -> Self:
        """The same transitions with other rewards, each known to within its error."""
        other, discount = copy.copy(self), self.discount if discount is None else discount
        for stale in "best_rewards", "nearly_improper":
            other.__dict__.pop(stale, None)
        other.equation = Equation(self.equation.rows, rewards, discount, Averaging(errors))
        other.drop_cache()
        return other

    def restricted(self, policy: Ints) -> Self:
        """The same states, with only the rows of `policy`."""
        return type(self)(self.equation.take(policy[policy >= 0]), self.vectors, self.threads)

    def affine(self) -> Self:
        return self


class Explicit(Affine):
    """`equation.rows` is every row there is: it can be searched, renumbered and factorised."""

    structure = Structure.EXPLICIT
    graph: Graph

    def explicit(self) -> Self:
        return self


@kernel
def _best_rows(
    first: int, last: int, state_ptr: Ints, scores: Floats, best: Floats, policy: Ints
) -> None:
    for state in range(first, last):
        start, end = state_ptr[unsigned(state)], state_ptr[unsigned(state + 1)]
        top, choice = (scores[unsigned(start)], start) if start < end else (0.0, -1)
        for row in range(start + 1, end):
            if scores[unsigned(row)] > top:
                top, choice = scores[unsigned(row)], row
        best[unsigned(state)], policy[unsigned(state)] = top, choice
