"""Operators that are not affine for a policy: an expectation, perhaps nature's, and then a choice.

Write T for the operator, and P for that of the policy which it chooses at v.
Theorem (discount). If low <= Pv - v and Tv - v <= high, then what the policy earns, and v*, lie
between v + low / (1 - g) and v + high / (1 - g). Unless no episode ends, count 0 in both.
Theorem (sandwich). If Tu < u and Pl > l wherever there is a choice, they lie between l and u. As
in `enclosure`, u may be found with states merged: on a free row within a group, it is exact.
Theorem (horizon). An error e with k steps left is at most g e + that of the step, with k + 1.
And if l and u enclose the values with k steps left, then Pl and Tu do with k + 1.
Hypotheses. T and P are monotone, and commute with adding a constant. States without a choice hold
their exact values. For a sandwich without a discount, nature can take no transition away.
Proof. Apply T and P again and again. Without a discount, Tu < u says that no closed class gains,
under nature's reply to u, and Pl > l that each of the policy's does, under the reply to l. One of
these holds under both replies, and both have the same classes, so the policy has none.
Source. MacQueen, 1966; Denardo, Contraction mappings in the theory underlying dynamic programming,
1967; Patek and Bertsekas, Stochastic shortest path games, 1999.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpkit.graph.components import leaving
from mdpkit.graph.quotient import merge
from mdpkit.model.arrays import EPSILON, Bools, Floats, Ints, frozen
from mdpkit.model.equation import Equation
from mdpkit.model.policy import Rule
from mdpkit.operators.nature import Nature, Reply
from mdpkit.operators.protocol import Affine
from mdpkit.proof import action_values as ordinary
from mdpkit.proof import rounding, soft, uncertain
from mdpkit.proof.certificate import Certificate, Choices, Chooser, between
from mdpkit.proof.rounding import above, below, up
from mdpkit.proof.seal import SEAL, Sealed, require
from mdpkit.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Step:
    """T, over the `allowed` rows: the best, softened by `temperature`, or the `given` mix."""

    operator: Affine | Nature
    allowed: Bools
    temperature: float = 0.0
    given: Floats | None = None

    @property
    def equation(self) -> Equation:
        return self.operator.equation

    @cached_property
    def acting(self) -> Bools:
        return self.equation.rows.states_with(self.allowed)

    @cached_property
    def shift_free(self) -> bool:
        """Whether a constant added to the values matters neither to the policy nor to the proof."""
        return self.operator.discount < 1 and self.operator.stochastic and bool(self.acting.all())

    def advantages(self, values: Floats) -> tuple[Floats, Floats, Reply | None]:
        """Of every row, with their errors."""
        if isinstance(self.operator, Nature):
            return uncertain.advantages(self.operator, values)
        return *rounding.advantages(self.operator, values), None

    def __call__(self, values: Floats) -> "Move":
        pairs, values = self.equation.rows, frozen(values.copy())
        q, errors, reply = self.advantages(values)
        q, errors = np.where(self.allowed, q, -np.inf), np.where(self.allowed, errors, 0.0)
        if self.given is None:
            choice = soft.best(pairs, q, errors, self.temperature)
        else:
            choice = soft.given(pairs, q, errors, self.temperature, self.given * self.allowed)
        change, errors, rule = map(frozen, choice)
        return Move(SEAL, self, values, change, errors, rule, q, reply)


@dataclass(frozen=True, eq=False)
class Move(Sealed):
    """Tv - v and Pv - v are within `errors` of `change`, where `rule` is the policy."""

    step: Step
    values: Floats
    change: Floats
    errors: Floats
    rule: Rule
    advantages: Floats  # for methods alone, as is the reply
    reply: Reply | None

    def chooser(self) -> Chooser:
        pairs, rule = self.step.equation.rows, self.rule
        return lambda _: Choices.of(pairs, pairs.best_rows(rule) if rule.dtype == float else rule)


def discounted(move: Move) -> Certificate:
    step, values = move.step, move.values
    require(step.operator.discount < 1, "the discount is below 1")
    low, high = (move.change - move.errors).min(), (move.change + move.errors).max()
    if not step.shift_free:
        low, high = np.minimum(low, 0.0), np.maximum(high, 0.0)
    shifts = np.array([low, high]) / (1 - step.operator.discount)
    low, high = shifts + 8 * EPSILON * abs(shifts) * [-1, 1]  # they have been rounded four times
    floor = np.where(step.acting, below(values + low), values)
    ceiling = np.where(step.acting, above(values + high), values)
    guess = None if step.shift_free else values
    return between(SEAL, step.equation, floor, ceiling, move.chooser(), guess)


class Relaxed:
    """`step` has these groups of the original's states merged, without their free inner rows."""

    def __init__(self, original: Step, groups: Ints, count: int) -> None:
        nature, rows = original.operator, original.equation.rows
        assert isinstance(nature, Nature)
        require(nature.discount == 1 and original.given is None, "an undiscounted optimum")
        require(
            (np.bincount(groups)[groups][~original.acting] == 1).all(), "known states stay apart"
        )
        kept = ~nature.free | leaving(rows, groups)
        self.original = original
        self.quotient = merge(original.equation, (groups.copy(), count), kept & original.allowed)
        self.step = Step(nature.merged(self.quotient), np.ones(len(self.quotient.origins), bool))


def sandwich(lower: Move, upper: Move, relaxed: Relaxed | None = None) -> Certificate | None:
    """The policy is that of `lower`. `upper` is of the same operator, or of that one `relaxed`."""
    step, operator = lower.step, lower.step.operator
    pair = (relaxed.original, relaxed.step) if relaxed else (step, step)
    require((step, upper.step) == pair, "both are of one operator")
    ceiling = upper.values[relaxed.quotient.groups] if relaxed else upper.values
    require((lower.values == ceiling)[~step.acting].all(), "both know the same values")
    if operator.discount == 1 and isinstance(operator, Nature):
        require(not (step.allowed & operator.fragile).any(), "no transition can vanish")
    rises = (lower.change > lower.errors)[step.acting]
    falls = (upper.change < -upper.errors)[upper.step.acting]
    if not (rises.all() and falls.all()):
        return None
    return between(SEAL, step.equation, lower.values, ceiling, lower.chooser())


class Induction:
    """From the `final` values back. A state that is worth -inf must be allowed no way in."""

    def __init__(self, final: Floats) -> None:
        self.values, self._error = final.copy(), 0.0
        self._last: tuple[Move, float] | None = None

    def step(self, step: Step) -> Move:
        move = step(self.values)
        self.values = move.values + move.change
        error = (move.errors + EPSILON * abs(self.values)).max()
        self._error, self._last = up(step.operator.discount * self._error + error), (move, error)
        return move

    def revise(self, change: Callable[[Floats], Floats]) -> None:
        """`change` may only add or drop states, or set exact values."""
        self.values = change(self.values)

    def certificate(self, repeats: int = 0) -> Certificate:
        """If the last step changed nothing, it may be repeated without being walked."""
        error = self._error
        if repeats:
            assert self._last is not None
            move, each = self._last
            require((move.values == self.values).all(), "the values have stopped changing")
            discount = move.step.operator.discount
            error = up(error + each * (repeats if discount == 1 else 1 / (1 - discount)))
        return Certificate(SEAL, None, self.values.copy(), float(error), 2 * float(error))


class Enclosure:
    """The same at twice the cost, with a bound for each state. `values` are the lower ends."""

    def __init__(self, final: Floats) -> None:
        self.values = self._ceiling = final.copy()

    def step(self, step: Step) -> Move:
        lower, upper = step(self.values), step(self._ceiling)
        self.values = below(lower.values + below(lower.change - lower.errors))
        self._ceiling = above(upper.values + above(upper.change + upper.errors))
        return lower

    def revise(self, change: Callable[[Floats], Floats]) -> None:
        self.values, self._ceiling = change(self.values), change(self._ceiling)

    def certificate(self) -> Certificate:
        return between(SEAL, None, self.values, self._ceiling, guess=self.values)


def action_values(step: Step, certificate: Certificate) -> Certificate:
    """Of each row, from finite values. Nature's Q is monotone, so their two ends enclose it."""
    if not isinstance(step.operator, Nature):
        return ordinary.action_values(step.operator, certificate)
    states = step.equation.rows.row_states

    def bound(values: Floats, side: float, outwards: Callable[[Floats], Floats]) -> Floats:
        advantages, errors, _ = step.advantages(values)
        return outwards(outwards(advantages + side * errors) + values[states])

    floor, ceiling = bound(certificate.lowest, -1, below), bound(certificate.highest, 1, above)
    return between(SEAL, None, floor, ceiling, guess=bound(certificate.values, 0, np.asarray))
