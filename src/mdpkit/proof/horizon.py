"""Backward induction, in three precisions. The proof takes each step itself.

Theorem. If v is within e of the optimum with k steps left, and the computed backup is within d of
Tv, then it is within g e + d of the optimum with k + 1 steps left. So is the value of the policy
that takes the rows chosen. If all rewards and values have one sign, relative errors add up in the
same way. If |Tv - v| <= d, then k more steps move v by at most d (1 + g + ... + g^(k - 1)). If
g = 1, no episode ends, and p steps move v by between low and high, then k p + r steps take it to
between k low and k high beyond where r steps do.
Hypotheses. Each step's operator is monotone; for relative errors and compensation, affine.
Source. Bellman, Dynamic Programming, 1957, and the standard error analysis of a recurrence.
"""

import copy
import math
from collections.abc import Callable
from fractions import Fraction
from typing import cast

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, Ints, frozen
from mdpkit.model.pairs import Pairs
from mdpkit.operators.protocol import Affine, Images, Operator
from mdpkit.proof.backup import Backup
from mdpkit.proof.certificate import Bound, Certificate, between
from mdpkit.proof.lyapunov import grounded
from mdpkit.proof.rational import Exact, RationalEquation, rounded_down
from mdpkit.proof.refinement import reduced
from mdpkit.proof.rounding import (
    SMALLEST,
    above,
    advantage_bounds,
    backup_error,
    below,
    best_ceiling,
    reward_error,
    row_underflow,
    up,
)
from mdpkit.proof.seal import SEAL, require
from mdpkit.runtime.compensated import two_sum

_MARGIN = 16 * EPSILON  # an action that is as good with less time left is the quicker one: keep it


def _certificate(values: Floats, error: Bound) -> Certificate:
    return Certificate(SEAL, None, values, error, 2 * error)


class Induction:
    """In doubles, with a running bound on the error of all states."""

    def __init__(self, final: Floats) -> None:
        self.values = final.copy()
        self.backup: Backup | None = None
        self._error = self._step_error = self._reward_error = 0.0
        self._unrounded: tuple[Floats, Floats, float] | None = None  # values, what they lack, error

    def step(self, operator: Operator) -> Ints:
        """Take one more step back, and return its policy."""
        if before := self._last_with(operator):
            self.backup = before.then(self.values, _MARGIN)
        else:
            self.backup = Backup.of(operator, self.values, _MARGIN)
        self.values = self.backup.improved
        self._count(operator, self.backup.size, self.backup.change, 1)
        return self.backup.policy

    def steps(self, operator: Operator, count: int, stacked: bool = False) -> Images:
        """Take `count` steps if the operator has a quick way to, and else one.

        A `stacked` operator has the states of several steps, one step after another.
        """
        found = None
        if count > 1:
            found = operator.backups(self.values, self._held(operator, stacked), _MARGIN, count)
        if found is None:
            policy = self.step(operator)
            last = cast(Backup, self.backup)
            return Images(self.values[None], policy[None], np.array([last.change]), last.size)
        self.values, change = found.improved[-1], float(found.changes[-1])
        self._count(operator, found.size, float(found.changes.max()), count)
        ended = found.improved[-2], self.values, found.policies[-1], -change, change, found.size
        self.backup = None if stacked else Backup(SEAL, operator, *ended, _MARGIN)
        return found

    def steps_beyond(self, operator: Affine, count: int) -> Images:
        """The same for what is added to the present values, which rounds less; see `refinement`."""
        base = grounded(operator, self.values)
        if self._unrounded and np.array_equal(self._unrounded[0], base):
            _, self.values, self._error = self._unrounded
        else:
            self.values = self.values - base
        taken = self.steps(reduced(operator, base), count)
        (self.values, lost), self.backup = two_sum(base, self.values), None
        self._unrounded = self.values, lost, self._error
        taken = taken._replace(improved=frozen(taken.improved + base))
        self._error = up(self._error + EPSILON * operator.vectors.magnitude(taken.improved))
        return taken

    def earlier(self, taken: Images) -> Callable[[int], Certificate]:
        """For each line of the steps just `taken`. The bound after the last holds of them all."""
        then = copy.copy(self)

        def at(line: int) -> Certificate:
            then.values = taken.improved[line]
            return then.certificate()

        return at

    def certificate(self, repeats: int = 0, precise: bool = False) -> Certificate:
        """If the last step changed nothing, its policy may be repeated without being walked."""
        if not repeats:
            return _certificate(self.values, self._error)
        backup, error = self._settled(), self._step_error
        if precise and (affine := backup.operator.affine()):
            least, most = advantage_bounds(affine, self.values, precise=True)
            falls = -least[backup.policy[backup.policy >= 0]]
            error = max(affine.vectors.largest(most), affine.vectors.largest(falls), 0.0)
        steps = _discounted_steps(backup.operator, repeats)
        return _certificate(self.values, up(self._error + steps * error))

    def extrapolated(
        self, operator: Affine, policy: Ints, period: int = 1
    ) -> Callable[[int], Certificate]:
        """For any number of repeats of `policy`, if each `period` adds about the same to all."""
        require(operator.discount == 1 and operator.stochastic, "no reward is ever lost")
        least, most = advantage_bounds(operator, self.values, precise=True)
        own = np.where(operator.pairs.marking(policy), least, -np.inf)
        poorest, richest = operator.with_rewards(own), operator.with_rewards(most)
        moves = [(operator.zeros(), operator.zeros())]
        for _ in range(period):
            moves.append(_enclosed(poorest, richest, *moves[-1])[:2])
        now, largest = self.certificate(), operator.vectors.largest
        fall, rise = largest(-moves[-1][0]), largest(moves[-1][1])

        def after(repeats: int) -> Certificate:
            cycles, rest = divmod(repeats, period)
            floor = -_at_most(-now.lowest, -moves[rest][0], cycles, fall)
            return between(SEAL, None, floor, _at_most(now.highest, moves[rest][1], cycles, rise))

        return after

    def _held(self, operator: Operator, stacked: bool) -> Ints:
        if before := self._last_with(operator):
            return before.policy
        if stacked:
            return Pairs(operator.pairs.state_ptr[: len(self.values) + 1]).first_rows()
        return operator.best_rewards[1]

    def _last_with(self, operator: Operator) -> Backup | None:
        """The last backup, if it was this operator's."""
        if self.backup and self.backup.operator is operator:
            return self.backup
        self._reward_error = self._meet(operator)
        return None

    def _settled(self) -> Backup:
        assert self.backup is not None
        require(self.backup.change == 0, "the values have stopped changing")
        return self.backup

    def _meet(self, operator: Operator) -> float:
        """What a new operator's rewards add to the error of each step."""
        return reward_error(operator)

    def _count(self, operator: Operator, size: float, change: float, steps: int) -> None:
        self._unrounded = None  # even if later steps come back to the same doubles
        rounding, margin = backup_error(operator, size, change), _MARGIN * (size + change)
        self._step_error = rounding + margin + self._reward_error
        added = _discounted_steps(operator, steps) * self._step_error
        self._error = up(operator.discount * self._error + added)


def _discounted_steps(operator: Operator, steps: int) -> float:
    """At least 1 + g + ... + g^(steps - 1)."""
    return steps if operator.discount == 1 else min(steps, 1 / (1 - operator.discount))


def _at_most(values: Floats, moves: Floats, cycles: int, gain: float) -> Floats:
    return above(values + above(moves + above(cycles * gain)))  # type: ignore[no-any-return]


def _enclosed(
    poorest: Affine, richest: Affine, earned: Floats, optimum: Floats
) -> tuple[Floats, Floats, Ints]:
    """A step back: at most the first's backup, at least the second's, and the first's policy."""
    rise, policy = poorest.best(advantage_bounds(poorest, earned)[0])
    highest = best_ceiling(richest, advantage_bounds(richest, optimum)[1])
    return below(earned + rise), above(optimum + highest), policy


class RelativeInduction(Induction):
    """For probabilities, which must be right in relative terms."""

    def __init__(self, final: Floats, sign: float) -> None:
        require((sign * final >= 0).all(), "the values have one sign")
        super().__init__(final)
        self._sign, self._steps, self._width = sign, 0, 0

    def certificate(self, repeats: int = 0, precise: bool = False) -> Certificate:
        if repeats:
            self._settled()
        exponent = 1.1 * (self._error + repeats * self._step_error)
        relative = math.expm1(exponent) if exponent < 0.1 else math.inf
        underflow = (self._steps + repeats) * row_underflow(self._width)
        return _certificate(self.values, relative * np.abs(self.values) + underflow)

    def _meet(self, operator: Operator) -> float:
        rewards, errors = operator.equation.rewards, operator.equation.averaging.errors
        require(operator.affine(), "the operator is affine")
        require((self._sign * rewards >= 0).all(), "the rewards have that sign")
        self._width = max(self._width, operator.width)
        if errors is None:
            return 0.0
        return operator.vectors.largest(errors / (np.abs(rewards) + SMALLEST))

    def _count(self, operator: Operator, size: float, change: float, steps: int) -> None:
        # A twentieth of this, which the factor of 1.1 spares, covers adding the reward.
        self._step_error = operator.row_error + _MARGIN + self._reward_error
        self._error += steps * self._step_error
        self._steps += steps


class CompensatedInduction:
    """Each value is a double, with two small corrections that enclose the truth."""

    def __init__(self, final: Floats) -> None:
        self.values = final.copy()
        self._earned = self._optimum = np.zeros(len(final))  # each beyond `values`

    def step(self, operator: Affine) -> Ints:
        later, states = self.values, operator.pairs.row_states
        self.values = Backup.of(operator, later + self._earned).improved
        # What each row earns beyond the new value: small for the best rows, so it rounds little.
        moved, moved_low = two_sum(self.values, -later)
        paid, paid_low = two_sum(operator.rewards, -moved[states])
        beyond = operator.with_rewards(paid, operator.equation.averaging.errors)
        least, most = advantage_bounds(beyond, later, precise=True)
        rest = paid_low - moved_low[states]
        poorest = operator.with_rewards(below(least + below(rest)))
        richest = operator.with_rewards(above(most + above(rest)))
        ends = self._earned, self._optimum
        self._earned, self._optimum, policy = _enclosed(poorest, richest, *ends)
        return policy

    def certificate(self) -> Certificate:
        return _certificate(self.values, np.maximum(-self._earned, self._optimum))


class RationalInduction:
    """For values that cancel to exactly 0, where the tolerance leaves no room for any rounding."""

    def __init__(self, final: Floats) -> None:
        self._earned = self._optimum = [*map(Fraction, final.tolist())]  # at least, and at most

    def step(self, exact: RationalEquation) -> Ints:
        self._earned, policy = _exact_backup(exact, self._earned, -1)
        self._optimum = _exact_backup(exact, self._optimum, 1)[0]
        return policy

    def certificate(self) -> Certificate:
        ceiling = -rounded_down([-value for value in self._optimum])
        return between(SEAL, None, rounded_down(self._earned), ceiling)


def _exact_backup(exact: RationalEquation, values: Exact, side: int) -> tuple[Exact, Ints]:
    """With what storing leaves uncertain counted on one side."""
    gaps = exact.advantages(values, exact.rewards, exact.discount)
    errors, terminal = exact.storing_errors(values), exact.equation.rows.terminal
    gains, policy = exact.best([gap + side * e for gap, e in zip(gaps, errors, strict=True)])
    by_state = zip(values, gains, terminal, strict=True)
    return [Fraction(0) if ended else value + gain for value, gain, ended in by_state], policy
