"""What a proof says."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.graph.end_components import end_components
from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import HOST
from mdpkit.model.arrays import Bools, Floats, Ints, frozen
from mdpkit.model.equation import Equation
from mdpkit.model.pairs import Pairs
from mdpkit.proof.rounding import above, below
from mdpkit.proof.seal import SEAL, Sealed
from mdpkit.runtime.caching import cached_property

Bound = Floats | float  # for each state, or for all


class Choices(NamedTuple):
    """The certified policy, and the freedom that the proof leaves to choose another.

    Another loses at most `loss` + spare. Without a discount, it earns at least `lowest` - spare.
    """

    policy: Ints
    near_optimal: Bools  # rows on which a policy may move, so long as it finishes or comes to rest
    resting: Bools  # states in which `policy` may stay for ever

    @classmethod
    def of(cls, pairs: Pairs, policy: Ints, near_optimal: Bools | None = None) -> "Choices":
        taken = pairs.marking(policy)
        rows = taken if near_optimal is None else taken | near_optimal
        return cls(policy.copy(), rows, np.zeros(pairs.n_states, bool))

    def allow(self, policy: Ints, graph: Graph, discount: float) -> bool:
        """Whether `policy` keeps within this freedom."""
        rows, same = graph.rows, policy == self.policy
        own = (rows.state_ptr[:-1] <= policy) & (policy < rows.state_ptr[1:])
        if not (same | own).all() or not self.near_optimal[policy[~same]].all():
            return False
        if discount < 1:
            return True
        may_stay = (same & self.resting) | ~rows.states_with(self.near_optimal)
        return bool(may_stay[end_components(graph, rows.marking(policy)).labels >= 0].all())


Chooser = Callable[[Bound | None], Choices]
"""Given the further loss that can be spared; or None, if only the policy is wanted."""


@dataclass(frozen=True, eq=False)
class Certificate(Sealed):
    """The optimum of `subject`, and what the policy earns, are both within `error` of `values`.

    `loss` bounds their difference, and is never less than `error`. A bound that is infinite or
    NaN claims nothing. With any other, an infinite value is exact.
    """

    subject: Equation | None
    values: Floats
    error: Bound
    loss: Bound
    chooser: Chooser | None = None  # numbers such as Q values come with no policy

    def __post_init__(self, seal: object) -> None:
        super().__post_init__(seal)
        for array in self.values, self.error, self.loss:
            if isinstance(array, np.ndarray):
                frozen(array)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle keeps only the numbers."""
        return _restored, (self.values, self.error, self.loss)

    def choices(self, spare: Bound | None = None) -> Choices:
        assert self.chooser is not None
        return self.chooser(spare)

    @cached_property
    def size(self) -> float:
        """The largest finite |value| that this process holds."""
        return finite_size(self.values)

    @property
    def lowest(self) -> Floats:
        return below(self.values - self.error)  # type: ignore[no-any-return]

    @property
    def highest(self) -> Floats:
        return above(self.values + self.error)  # type: ignore[no-any-return]


def finite_size(values: Floats) -> float:
    size = HOST.magnitude(values)
    return size if size < math.inf else HOST.magnitude(values[np.isfinite(values)])


def _restored(values: Floats, error: Bound, loss: Bound) -> Certificate:
    return Certificate(SEAL, None, values, error, loss)


def unproved(
    subject: Equation | None, values: Floats | None = None, policy: Ints | None = None
) -> Certificate:
    """The best guess of a solve that did not finish. It claims nothing, so anyone may ask."""
    if subject is None:
        return Certificate(SEAL, None, np.array(values), math.inf, math.inf)
    rows = subject.rows
    guess = np.zeros(rows.n_states) if values is None else np.where(rows.terminal, 0.0, values)
    chosen = rows.first_rows() if policy is None else policy
    return Certificate(SEAL, subject, guess, math.inf, math.inf, lambda _: Choices.of(rows, chosen))


def between(
    seal: object,
    subject: Equation | None,
    floor: Floats,
    ceiling: Floats,
    chooser: Chooser | None = None,
    guess: Floats | None = None,
) -> Certificate:
    """From what the policy earns at least, and the optimum at most."""
    guess = floor / 2 + ceiling / 2 if guess is None else guess
    values = np.fmin(np.fmax(guess, floor), ceiling)  # unlike `clip`, these replace a NaN
    error = above(np.maximum(ceiling - values, values - floor))
    return Certificate(seal, subject, values, error, above(ceiling - floor), chooser)
