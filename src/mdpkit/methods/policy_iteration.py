"""Policy iteration: evaluate the greedy policy, improve it, and repeat."""

import math
from collections import Counter

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.methods.evaluation import Evaluation, Key, policy_key
from mdpkit.methods.factorisation import LinearSystem
from mdpkit.methods.gauss_seidel.in_place import InPlace
from mdpkit.methods.gauss_seidel.in_place_kernels import Aids
from mdpkit.methods.gauss_seidel.renumbered import Renumbering
from mdpkit.methods.iteration import (
    Proposal,
    StoppingRule,
    iterate,
    noise,
    opening,
    shift_free,
    underestimate,
)
from mdpkit.model.arrays import Floats, Ints
from mdpkit.operators.protocol import Affine, Explicit
from mdpkit.proof.backup import Backup
from mdpkit.runtime import tuning


def policy_iteration(
    operator: Affine,
    start: Proposal,
    rule: StoppingRule,
    context: Context,
    evaluation: Evaluation,
    relaxing: Renumbering | None = None,
) -> Proposal:
    """Given `relaxing`, in-place passes between two evaluations carry improvements far."""
    given = start.policy if start.backup is None else None
    improver = _Improver(operator, rule, given, relaxing, evaluation.exact)
    totals: list[float] = []

    def improve_and_evaluate(backup: Backup) -> Floats | None:
        if improver.seen and evaluation.exact and evaluation.direct:
            totals.append(float(backup.values.sum()))
            if _circling(operator, totals):
                return None
        backup, policy = improver.improve(backup)
        try:
            return None if policy is None else evaluation(backup, policy, rule, context)
        except Abandoned:
            return None

    def gaining() -> bool:
        """Each policy is better than the last, although the residual need not show it."""
        count, effort = improver.seen.total(), context.budget.effort
        if evaluation.exact and count < tuning.FIRST_POLICIES * effort:
            return True
        few = count - improver.records < tuning.MOST_POLICIES * effort
        return evaluation.direct and (operator.discount < 1 or not evaluation.exact) and few

    first, failing = opening(operator, start), lambda *_: bool(improver.seen) and evaluation.failing
    return iterate(evaluation.name, first, improve_and_evaluate, rule, context, failing, gaining)


def _circling(operator: Affine, totals: list[float]) -> bool:
    """Whether rounding, magnified by long loops, now chooses among tied rows.

    Each policy should earn more than the last, so the `totals` of their values should not fall.
    """
    if shift_free(operator) or len(totals) < 4:  # shifted values cannot be compared
        return False
    falls = np.diff(totals[-4:]) < -noise(operator) * abs(totals[-1])
    return bool(falls.any()) and totals[-1] <= max(totals[:-3])


class _Improver:
    """Chooses the next policy to evaluate, and knows when there is no new one."""

    def __init__(
        self,
        operator: Affine,
        rule: StoppingRule,
        first: Ints | None,
        relaxing: Renumbering | None,
        exact: bool,
    ) -> None:
        self._operator, self._rule, self._first, self._relaxing = operator, rule, first, relaxing
        self._exact, self._most = exact, -math.inf
        self.seen: Counter[Key] = Counter()
        self.records = 0  # the policies that earned more than all before them

    def improve(self, backup: Backup) -> tuple[Backup, Ints | None]:
        operator, explicit = self._operator, self._operator.explicit()
        policy, self._first = backup.policy if self._first is None else self._first, None
        if explicit and policy_key(operator, policy) not in self.seen:
            if self.seen and (relaxed := self._relaxed(explicit, backup)):
                backup, policy = relaxed, relaxed.policy
            # Improving keeps a policy proper, but for rounding; only factors would not notice.
            doubtful = operator.discount == 1 and (self._exact or not self.seen)
            if doubtful and operator.pairs.n_rows > np.count_nonzero(policy >= 0):
                policy = explicit.graph.make_proper(policy)
        self.seen[key := policy_key(operator, policy)] += 1
        # A second solve helps only where it can take the gain out of the rewards.
        repeats = -operator.vectors.greatest(-self.seen[key])[0] - 1
        return backup, None if self._exact and repeats > shift_free(operator) else policy

    def _relaxed(self, operator: Explicit, backup: Backup) -> Backup | None:
        """The backup after some passes in place, if that has a new policy."""
        earned = underestimate(backup) if shift_free(operator) else backup.improved
        if operator.discount < 1:  # once rounding hides the gains, only plain steps are sure to end
            if (total := float(earned.sum())) > self._most:
                self._most, self.records = total, self.records + 1
            else:
                self._relaxing = None
        if self._relaxing is None:
            return None
        sweeps = InPlace(operator, self._relaxing, earned, self._rule)
        sweeps.aids = Aids()  # so that the greedy policy earns the values, and cannot lose ground
        block = sweeps.block_size(0, len(earned))
        for number in range(tuning.RELAXING_PASSES):
            sweeps.relax(0, len(earned), block, staggered=number % 2 == 1)
        relaxed = backup.then(sweeps.values())
        return None if policy_key(operator, relaxed.policy) in self.seen else relaxed


def factorising_cost(operator: Explicit, values: Floats | None) -> float:
    """Of one factorisation for the greedy policy; infinite where it would fill in."""
    policy = Backup.of(operator, values).policy
    return LinearSystem(operator.equation.rows.take(policy[policy >= 0]), operator.discount).cost
