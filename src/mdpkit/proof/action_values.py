"""Q values, and rewards that are paid on arriving in a state.

Theorem. If v is within e of the truth, a row's reward + g E v is within g E e of its own; or within
g max e, where E is not linear.
Hypotheses. The operator is monotone. Infinite values are exact.
"""

import dataclasses

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats
from mdpkit.model.equation import Equation
from mdpkit.operators.protocol import Operator
from mdpkit.proof.certificate import Bound, Certificate
from mdpkit.proof.rounding import row_underflow, up
from mdpkit.proof.seal import SEAL
from mdpkit.runtime.compensated import two_sum
from mdpkit.runtime.compiler import kernel

_NONE = np.empty(0)


def action_values(operator: Operator, certificate: Certificate, paid: bool = True) -> Certificate:
    """Of each row. Unless they are `paid`, the rewards count as 0."""
    values, errors = _backed_up(operator, certificate.values, certificate.error, paid)
    return Certificate(SEAL, None, values, errors, errors)


def paid_on_arrival(operator: Operator, terminal_values: Floats) -> Equation:
    """The equation whose rewards include the values of the terminal states that they lead to."""
    rewards, errors = _backed_up(operator, terminal_values, 0.0, True)
    equation = operator.equation
    averaging = equation.averaging._replace(errors=errors)
    return dataclasses.replace(equation, rewards=rewards, averaging=averaging)


def relative_values(
    operator: Operator, gain: Certificate, bias: Certificate, resolution: Bound = 0.0
) -> Certificate:
    """Each row's reward - gain + expected bias.

    It is infinite where the row is known to change its state's gain by more than the `resolution`.
    """
    states, ahead = operator.pairs.row_states, action_values(operator, gain, paid=False)
    rises = ahead.lowest > (gain.highest + resolution)[states]
    falls = ahead.highest < (gain.lowest - resolution)[states]
    falls |= np.isneginf(ahead.values) | np.isneginf(operator.equation.rewards)
    q = action_values(operator, bias)
    values, lost = two_sum(q.values, -gain.values[states])
    errors = up(q.error + np.broadcast_to(gain.error, len(gain.values))[states] + np.abs(lost))
    errors = np.where(np.isinf(q.values), q.error, errors)
    values = np.where(falls, -np.inf, np.where(rises, np.inf, values))
    errors = np.where(rises | falls, 0.0, errors)
    return Certificate(SEAL, None, values, errors, errors)


def _backed_up(
    operator: Operator, values: Floats, error: Bound, paid: bool
) -> tuple[Floats, Floats]:
    equation, discount = operator.equation, operator.discount
    ahead, errors = np.zeros(operator.pairs.n_rows), np.zeros(operator.pairs.n_rows)
    endless = _NONE  # the part that is infinite, and not by overflow
    if discount > 0:  # else the future counts for nothing, even an infinite one
        ahead = operator.expectation(values)
        ahead *= discount
        exact = np.isinf(values) & np.isfinite(error)
        if operator.vectors.largest(exact):
            endless = operator.expectation(np.where(exact, values, 0.0))
        mean = operator.expectation if operator.affine() else operator.vectors.largest
        errors += mean(error + (operator.row_error + EPSILON) * np.where(exact, 0.0, abs(values)))
        errors *= discount * (1 + operator.row_error)
        zero = (values == 0) & (error == 0)
        inexact = mean(1.0 * ~zero) > 0 if operator.vectors.largest(zero) else True
        np.add(errors, row_underflow(operator.width), out=errors, where=inexact)
    if paid and equation.averaging.errors is not None:
        errors += equation.averaging.errors
    _pay(equation.rewards if paid else _NONE, endless, ahead, errors)
    return ahead, up(errors)


@kernel
def _pay(rewards: Floats, endless: Floats, ahead: Floats, errors: Floats) -> None:
    """Add the `rewards`, in place. Either of the first two arrays may be empty, for all 0."""
    for row in range(len(ahead)):
        reward = rewards[row] if len(rewards) else 0.0
        infinite = reward + (endless[row] if len(endless) and reward > -np.inf else 0.0)
        if abs(infinite) == np.inf:
            ahead[row], errors[row] = infinite, 0.0
        else:
            ahead[row], lost = two_sum(ahead[row], reward)
            errors[row] = errors[row] + abs(lost) if abs(ahead[row]) < np.inf else np.inf
