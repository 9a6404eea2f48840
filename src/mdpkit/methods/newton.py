"""Newton's method: hold nature's reply, or the soft policy, and solve the ordinary equation that is
left. The first is strategy iteration (Hoffman and Karp), and the second soft policy iteration.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.methods.auto import Proposer
from mdpkit.methods.factorisation import LinearSystem
from mdpkit.methods.iteration import Proposal, StoppingRule, estimate
from mdpkit.model.arrays import EPSILON, Floats, pointers
from mdpkit.model.equation import Equation
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.transitions import Transitions
from mdpkit.operators.nature import Nature
from mdpkit.proof.monotone import Move, Step
from mdpkit.runtime import tuning

Aim = Callable[[Move], tuple[Floats | float, Floats | float]]
"""The change that each value should make, and by how much it may miss that."""


def noise(move: Move) -> Floats:
    """The change that rounding may hide, or that no double can remove."""
    return move.errors + 2 * EPSILON * abs(move.values)


def newton(step: Step, values: Floats, aim: Aim, context: Context, centred: bool = False) -> Move:
    """The first move that meets its aim, or else the last. If `centred`, up to a constant."""
    sweeping = context.settings.method == "value_iteration"
    name = "value_iteration" if sweeping else "policy_iteration"
    least = math.inf
    idle = 0
    reduction = tuning.NEWTON_REDUCTION
    solver = _Corrections(step, context)
    while True:
        move = step(values - values.mean() if centred else values)
        wanted, allowed = aim(move)
        miss, gain = np.where(step.acting, move.change - wanted, 0.0), 0.0
        if centred:
            miss -= (gain := miss.min() / 2 + miss.max() / 2)
        excess, residual = float((abs(miss) / allowed).max()), float(abs(miss).max())
        level = gain / (1 - step.operator.discount) if gain else 0.0
        goal = residual / excess if excess else 0.0
        context.monitor.record(name, residual, goal, lambda: move.values + level)  # noqa: B023
        fast = excess < tuning.NEWTON_FAST * least < math.inf
        idle, least = 0 if excess < least else idle + 1, min(least, excess)
        if not 1 < excess < math.inf or idle > tuning.NEWTON_PATIENCE or context.exhausted():
            return move
        if idle > 1:  # rough solves may go round in circles, which exact ones cannot
            reduction = max(reduction / 10, 1e-12)
        target = allowed * max(reduction * excess, 0.3)
        correction = miss if sweeping else solver(move, wanted + gain, target, fast)
        if correction is None or not np.isfinite(correction).all():
            return move
        values = move.values + np.where(step.acting, correction, 0.0)


class _Corrections:
    """Solves the equation at a move, whose rewards are its advantages."""

    def __init__(self, step: Step, context: Context) -> None:
        self._step, self._context = step, context.aside(tuning.NEWTON_EFFORT)
        self._factorising = step.operator.discount < 1
        self._factors: Callable[[Floats], Floats] | None = None
        self._planned = 0  # the entries of a chain whose factors proved quick

    def __call__(
        self, move: Move, wanted: Floats | float, allowed: Floats | float, fast: bool
    ) -> Floats | None:
        """While progress is `fast`, the policy has hardly changed, and its last factors serve."""
        step, context, rows = self._step, self._context, self._step.equation.rows
        miss = np.where(step.acting, move.change - wanted, 0.0)
        if fast and self._factors:
            return self._factors(miss)
        if isinstance(step.operator, Nature) and move.reply:
            rows = step.operator.rows_under(move.reply)
        if move.rule.dtype != float:
            rewards = move.advantages - np.broadcast_to(wanted, rows.n_states)[rows.row_states]
            equation = Equation(rows, rewards, step.operator.discount)
            equation = equation if step.allowed.all() else equation.take(step.allowed.nonzero()[0])
        else:
            chain = _chain(rows, move.rule * step.allowed)
            equation = Equation(chain, miss[~chain.terminal], step.operator.discount)
            if self._factorise(equation) and self._factors:
                return self._factors(miss)
        start = np.zeros(rows.n_states)
        if equation.discount == 1 and move.rule.dtype != float:
            # From above, values would hardly come down wherever a policy can linger.
            fall = tuning.NEWTON_UNDERSHOOT * max(float((-miss / allowed).max()), 0.0) * allowed
            start -= step.acting * np.minimum(fall, abs(move.values))
        found = Proposer()(
            context.operator(equation), Proposal(start), StoppingRule(allowed), context
        )
        return estimate(found.backup) if found.backup else found.values

    def _factorise(self, equation: Equation) -> bool:
        self._factors, chain, discount = None, equation.rows, equation.discount
        if not self._factorising or isinstance(chain, SharedRows):
            return False
        if chain.n_entries <= self._planned and not chain.terminal.any():
            from scipy.sparse import eye_array
            from scipy.sparse.linalg import splu

            matrix = (eye_array(chain.n_states, format="csr") - discount * chain.matrix()).tocsc()
            self._factors = splu(matrix, diag_pivot_thresh=0, relax=1, panel_size=1).solve
            return True
        linear = LinearSystem(chain, discount)
        self._factorising = linear.cost < tuning.NEWTON_CHEAP_FACTORS * chain.n_entries + 1e6
        if self._factorising:
            with suppress(Abandoned):
                self._factors = linear.factorise(self._context.poll)
            if chain.n_states > tuning.ALWAYS_DENSE and linear.cost < tuning.NEWTON_QUICK_FACTORS:
                self._planned = chain.n_entries
        return self._factorising


def _chain(rows: Transitions, weights: Floats) -> Transitions:
    """One row for each state that has weights. Unlike `Transitions.mixed`, it merges repeats."""
    if isinstance(rows, SharedRows) or rows.n_entries < 1000:  # too few to import SciPy for
        return Equation(rows, np.zeros(rows.n_rows)).following(weights).rows
    from scipy.sparse import csr_array

    parts = weights, np.arange(rows.n_rows, dtype=np.int32), rows.state_ptr.astype(np.int32)
    mixing: Any = csr_array(parts, (rows.n_states, rows.n_rows))
    chain = mixing @ rows.matrix()
    acting = rows.states_with(weights > 0)
    row_ptr = np.append(chain.indptr[:-1][acting], chain.nnz).astype(np.int64)
    entries = row_ptr, chain.indices.astype(np.int32, copy=False), chain.data
    return Transitions(pointers(acting), *entries, (mixing @ rows.ending)[acting])
