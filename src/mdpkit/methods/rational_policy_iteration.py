"""Policy iteration in rational arithmetic: the last resort for small models that defeat doubles."""

import copy
import decimal
import heapq
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.model.arrays import Ints
from mdpkit.model.equation import Equation
from mdpkit.proof.rational import Exact, RationalEquation
from mdpkit.runtime import tuning

NAME = "rational_arithmetic"


class Meter:
    """Raises `Abandoned` once the numbers have grown past what takes seconds."""

    def __init__(self, poll: Callable[[], None]) -> None:
        self._poll, self._spent = poll, 0.0

    def read(self, equation: Equation) -> RationalEquation:
        if equation.rows.n_entries + equation.rows.n_rows > tuning.RATIONAL_ENTRIES:
            raise Abandoned
        errors = equation.averaging.errors
        if not np.isfinite(equation.rewards + (0 if errors is None else errors)).all():
            raise Abandoned
        return RationalEquation(equation, lambda made: self.spend(_cost(made)))

    def spend(self, work: float) -> None:
        before = self._spent
        self._spent += work
        if self._spent > tuning.RATIONAL_WORK:
            raise Abandoned
        if self._spent // 1e4 > before // 1e4:
            self._poll()


def _cost(number: Fraction) -> float:
    return 4 + (number.denominator.bit_length() / 400) ** 2


def nearly_undiscounted(
    exact: RationalEquation, digits: int, policy: Ints, meter: Meter
) -> tuple[Exact, Ints]:
    """About the optimum under a discount of 1 - 10^-digits, in numbers that keep their length."""

    def rounded(number: Fraction) -> Any:
        return decimal.Decimal(number.numerator) / number.denominator

    with decimal.localcontext(decimal.Context(3 * digits)):
        near, cost = copy.copy(exact), 1.2 + (digits / 200) ** 2
        near.rows = [{target: rounded(p) for target, p in row.items()} for row in exact.rows]
        near.zero, near.spend = rounded(exact.zero), lambda _: meter.spend(cost)
        rewards, discount = [*map(rounded, exact.rewards)], rounded(1 - Fraction(1, 10**digits))
        # Values are 10^digits rewards, and solving for them loses as many digits again.
        noise = max(map(abs, rewards)) / 10 ** (digits - 10)
        values, policy = rational_policy_iteration(near, rewards, discount, policy, noise)
    return [*map(Fraction, values)], policy


def rational_policy_iteration(
    exact: RationalEquation, rewards: Exact, discount: Fraction, policy: Ints, noise: Any = 0
) -> tuple[Exact, Ints]:
    """The optimal values and policy. At discount 1, `policy` must be proper.

    Where the numbers are rounded, an advantage within the `noise` counts as none.
    """
    while True:
        try:
            values = _evaluate(exact, rewards, discount, policy.tolist())
        except ZeroDivisionError:  # with these rewards, some loop gains
            raise Abandoned from None
        gains, better = exact.best(exact.advantages(values, rewards, discount))
        improvable = np.array([gain > noise for gain in gains])
        if not improvable.any():
            return values, policy
        policy = np.where(improvable, better, policy)


def _evaluate(
    exact: RationalEquation, rewards: Exact, discount: Fraction, policy: list[int]
) -> Exact:
    """Eliminate the states one by one, the least connected first."""
    rows = [
        {target: discount * p for target, p in exact.rows[row].items()} if row >= 0 else {}
        for row in policy
    ]
    values = [rewards[row] if row >= 0 else exact.zero for row in policy]
    entering: list[set[int]] = [set() for _ in rows]
    for state, row in enumerate(rows):
        for target in row:
            entering[target].add(state)
    queue, eliminated = [(0, state) for state in range(len(rows))], []
    while queue:
        expected, state = heapq.heappop(queue)
        row = rows[state]
        if (fill := len(row) * len(entering[state])) > expected:
            heapq.heappush(queue, (fill, state))
            continue
        eliminated.append(state)
        leaving = 1 - row.pop(state, exact.zero)
        values[state] /= leaving
        for target in row:
            row[target] /= leaving
            entering[target].discard(state)
        for source in entering[state] - {state}:
            share = rows[source].pop(state)
            values[source] += share * values[state]
            for target, p in row.items():
                rows[source][target] = rows[source].get(target, 0) + share * p
                entering[target].add(source)
                exact.spend(rows[source][target])
    for state in reversed(eliminated):
        values[state] += exact.mean(rows[state], values)
    return values
