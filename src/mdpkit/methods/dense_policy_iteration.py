"""Policy iteration in one compiled call, for models so small that dense elimination is cheap."""

import numpy as np

from mdpkit.control.context import Context
from mdpkit.methods.iteration import Proposal, Status, shift_free
from mdpkit.model.arrays import EPSILON, Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.operators.protocol import Explicit
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import helper, kernel, unsigned

Rows = tuple[Ints, Ints, Ints, Floats, Floats]  # state_ptr, row_ptr, targets, chances, rewards


def dense_policy_iteration(operator: Explicit, context: Context) -> Proposal:
    """The discount must be below 1."""
    most = int(min(context.iterations_left, tuning.DENSE_POLICIES))
    values, residuals = solve_each(operator.equation, operator.n_states, most)
    operator.work_done += len(residuals) * operator.work
    context.monitor.record_all("policy_iteration", residuals, 0.0, lambda _: values)
    settled = len(residuals) < most
    values = values - values[0] if shift_free(operator) else values  # small values round less
    return Proposal(values, status=Status.REACHED if settled else Status.SLOW)


def solve_each(equation: Equation, n: int, most: int) -> tuple[Floats, Floats]:
    """For models of `n` states each, one after another. Also return the last one's residuals."""
    rows, values, residuals = equation.rows, np.zeros(equation.rows.n_states), np.empty(most)
    given = *rows.structure, rows.probabilities, equation.rewards
    space = np.empty((n, n + 1)), np.empty(n, np.int64)
    return values, residuals[: _iterate(given, equation.discount, values, *space, residuals)]


@helper
def _improve(
    first: int, rows: Rows, discount: float, values: Floats, policy: Ints, fresh: bool
) -> tuple[float, bool]:
    """Return the residual, and whether any state has changed its row."""
    (state_ptr, row_ptr, targets, chances, rewards), residual, changed = rows, 0.0, fresh
    for place, held in enumerate(policy):
        best, kept, choice = -np.inf, -np.inf, -1
        for row in range(state_ptr[first + place], state_ptr[first + place + 1]):
            entry, end, even, odd = row_ptr[unsigned(row)], row_ptr[unsigned(row + 1)], 0.0, 0.0
            while entry < end and not fresh:  # two sums keep the adders busy
                term = chances[unsigned(entry)] * values[unsigned(targets[unsigned(entry)])]
                entry, even, odd = entry + 1, odd, even + term
            q = rewards[unsigned(row)] + discount * (even + odd)
            kept = q if row == held and not fresh else kept
            best, choice = (q, row) if q > best else (best, choice)
        if fresh or best - kept > 16 * EPSILON * abs(best):
            policy[place], changed = choice, True
        residual = max(residual, abs(best - values[first + place])) if choice >= 0 else residual
    return residual, changed


@helper
def _evaluate(
    first: int, rows: Rows, discount: float, values: Floats, policy: Ints, matrix: Floats
) -> None:
    """The diagonal dominates, so no rows are exchanged. The last column holds the rewards."""
    (_, row_ptr, targets, chances, rewards), n = rows, len(policy)
    for i, row in enumerate(policy):
        own = matrix[i]
        for j in range(n):
            own[j] = 0.0
        own[i], own[n] = 1.0, rewards[row] if row >= 0 else 0.0
        for entry in range(row_ptr[max(row, 0)], row_ptr[row + 1]):
            own[unsigned(targets[unsigned(entry)] - first)] -= discount * chances[unsigned(entry)]
    for k in range(n):
        pivot, inverse = matrix[k], 1 / matrix[k, k]
        for i in range(k + 1, n):
            own, factor = matrix[i], matrix[i, k] * inverse
            for j in range(k + 1, n + 1 if factor else 0):
                own[unsigned(j)] -= factor * pivot[unsigned(j)]
    for i in range(n - 1, -1, -1):
        total = matrix[i, n]
        for j in range(i + 1, n):
            total -= matrix[i, unsigned(j)] * values[unsigned(first + j)]
        values[first + i] = total / matrix[i, i]


@kernel
def _iterate(
    rows: Rows, discount: float, values: Floats, matrix: Floats, policy: Ints, residuals: Floats
) -> int:
    """Return how many iterations the last model took."""
    done = 0
    for first in range(0, len(values), len(policy)):
        changed, done = True, 0
        while changed and done < len(residuals):
            residuals[done], changed = _improve(first, rows, discount, values, policy, done == 0)
            done += 1
            if changed:
                _evaluate(first, rows, discount, values, policy, matrix)
    return done
