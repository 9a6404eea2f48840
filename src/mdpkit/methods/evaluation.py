"""Ways to evaluate each policy of policy iteration."""

import math
from typing import Protocol

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.ordering import Ordering
from mdpkit.methods.factorisation import LinearSystem, Solver
from mdpkit.methods.iteration import Method, Proposal, Status, StoppingRule, estimate, shift_free
from mdpkit.methods.krylov import Krylov
from mdpkit.model.arrays import Floats, Ints
from mdpkit.operators.protocol import Affine
from mdpkit.proof.backup import Backup
from mdpkit.runtime import tuning

Key = tuple[int, float]


def policy_key(operator: Affine, policy: Ints) -> Key:
    return hash(policy.astype(np.int32).tobytes()), operator.discount


class Evaluation(Protocol):
    name: str
    exact: bool  # or else a policy may gain by being evaluated again
    direct: bool  # whether its work has a bound, so that slow progress is no reason to stop
    failing: bool

    def __call__(
        self, backup: Backup, policy: Ints, rule: StoppingRule, context: Context
    ) -> Floats | None: ...


class Factors:
    """It keeps the last factors, which corrections and the proof's weights often need again.

    Where they would fill in, `otherwise` solves the policy's own equation.
    """

    name, exact = "policy_iteration", True

    def __init__(self, otherwise: Method) -> None:
        self._otherwise = otherwise
        self._key: Key | None = None
        self._solve: Solver | None = None
        self.direct = self.failing = False

    def __call__(
        self, backup: Backup, policy: Ints, rule: StoppingRule, context: Context
    ) -> Floats | None:
        operator = backup.operator.need_affine()
        if operator.explicit() and (key := policy_key(operator, policy)) != self._key:
            self._key, self._solve = None, None
            self._solve, self._key = self._factorise(operator, policy, context), key
        if self._solve is None:
            operator.work_done += 10 * operator.work
            begun = Proposal(estimate(backup))
            found = self._otherwise(operator.restricted(policy), begun, rule, context.aside())
            self.failing = found.status is Status.SLOW
            return found.values
        self.failing = False
        rewards = np.where(policy >= 0, operator.rewards[policy], 0.0)
        gain = np.median(backup.improved - backup.values) if shift_free(operator) else 0.0
        values = self._solve(rewards - gain)
        return values if np.isfinite(values).all() else None

    def _factorise(self, operator: Affine, policy: Ints, context: Context) -> Solver | None:
        rows, chosen = operator.equation.rows, policy[policy >= 0]
        # Damping well above the rounding makes lingering lose, so that noise cannot favour it.
        lingers = rows.n_rows > len(chosen) and operator.nearly_improper
        linear = LinearSystem(rows.take(chosen), operator.discount, 1e-14 if lingers else 1e-15)
        self.direct = linear.cost < math.inf
        if not self.direct:
            return None
        solve = linear.factorise(context.poll)
        operator.work_done += int(linear.cost)
        return linear.from_below(solve) if lingers else solve


class Inexact:
    """By the Krylov method, to a share of the residual, until the operator has done `last_work`.

    Nothing guarantees progress, so it aims lower, and at last fails, while the true residual shows
    none. A policy that traps some states is dear to evaluate, and its huge values mislead the next.
    On either sign of that, it goes back to its best values and damps each correction by a further
    discount, as lambda policy iteration does. The damping eases as the policy settles.
    """

    name, exact, direct = "krylov", False, True

    def __init__(self, order: Ordering | None = None, last_work: float = math.inf) -> None:
        self._order, self._last_work = order, last_work
        self._least, self._setbacks = math.inf, 0
        self.failing = False
        self.best: tuple[float, Floats | None] = math.inf, None  # a residual, and its values
        self._blow_ups, self._damping = 0, 0.0
        self._last_policy: Ints | None = None

    def __call__(
        self, backup: Backup, policy: Ints, rule: StoppingRule, context: Context
    ) -> Floats:
        operator, (change, excess) = backup.operator, rule.measure(backup)
        if excess <= 1:  # the passes between two policies have finished the work
            return backup.improved
        on_trial = self.best[1] is None and self._order is None
        self._note(change, backup.values, policy)
        if self._blow_ups > 1 and not self._damping:
            return self._damp(policy)
        improved, closed = backup.improved, shift_free(operator)
        if policy is not backup.policy:
            improved = operator.policy_operator(policy).sweep(backup.values, 1)[0]
        side = improved - backup.values
        side -= side.mean() if closed else 0.0
        discount = operator.discount * (1 - self._damping)
        system = Krylov(operator.equation.rows, policy, discount, operator.threads, self._order)
        aim = max(tuning.KRYLOV_REDUCTION, min(0.2 / excess, 0.1))
        aim *= max(tuning.KRYLOV_TIGHTENING**self._setbacks, 1e-5)
        aim = tuning.DAMPED_REDUCTION if self._damping > 1 - operator.discount else aim
        left = (self._last_work - operator.work_done) / system.work
        most = min(tuning.FIRST_KRYLOV_ITERATIONS if on_trial else tuning.KRYLOV_ITERATIONS, left)
        found = system.solve(side, aim, most, context.poll, closed)
        operator.work_done += found.work
        if on_trial and found.reduction > aim:
            return self._damp(policy)
        self.failing = found.reduction > 0.1 or self._setbacks > tuning.KRYLOV_SETBACKS
        return backup.values + found.solution if found.reduction < 0.5 else backup.improved

    def _note(self, change: float, values: Floats, policy: Ints) -> None:
        self._setbacks = 0 if change < self._least / 2 else self._setbacks + 1
        self._least = self._least if self._setbacks else change
        self.best = min(self.best, (change, values), key=lambda found: found[0])
        self._blow_ups = self._blow_ups + 1 if change > tuning.BLOW_UP * self.best[0] else 0
        if self._damping:
            if not self._setbacks or (policy != self._last_policy).mean() < tuning.SETTLED_POLICY:
                self._damping /= 3
            self._last_policy = policy.copy()

    def _damp(self, policy: Ints) -> Floats:
        self._damping, self._last_policy = tuning.FIRST_DAMPING, policy.copy()
        assert self.best[1] is not None
        return self.best[1]
