"""Propose, then prove: tighten the stopping rule until the proof holds, or rounding blocks it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpkit.control.context import Context
from mdpkit.methods.auto import Phase, Proposer
from mdpkit.methods.iteration import Proposal, Status, StoppingRule, estimate, noise
from mdpkit.model.arrays import Floats
from mdpkit.operators.protocol import Affine, Operator
from mdpkit.proof import contraction, lyapunov
from mdpkit.proof.backup import Backup
from mdpkit.proof.certificate import Bound, Certificate, unproved
from mdpkit.proof.refinement import Refinement
from mdpkit.proof.rounding import backup_error
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning


class _Attempt(NamedTuple):
    certificate: Certificate  # for the original equation
    shortfall: float  # at most 1 for success
    values: Floats  # of the correction, if the values are being refined
    residual: float  # what the bound is proportional to
    weights: Floats | None = None
    premature: bool = False  # no weights were sought, since the residual alone is too large


def certify(
    operator: Operator,
    tolerance: Tolerance,
    start: Proposal,
    context: Context,
    proposer: Proposer | None = None,
    steps: float = tuning.GUESSED_STEPS,
    quickly: bool = False,
) -> Certificate:
    """The best certificate found. `steps` guesses the length of an undiscounted episode.

    To do it `quickly` is to give up if the proof's weights cost more than the values did.
    """
    reward, affine = operator.vectors.magnitude(operator.best_rewards[0]), operator.affine()
    if reward == 0 and affine and (zero := lyapunov.prove_zero(affine)):
        return zero
    share = 0.4 * (1 - operator.discount if operator.discount < 1 else 1 / steps)
    relative = tolerance.relative * tolerance.proportional
    floor = tolerance.floor(reward or 1.0)
    rule = StoppingRule(share * floor, share * relative, tolerance.proportional)
    loop = _Loop(operator, tolerance, context, proposer or Proposer(), quickly)
    try:
        return loop.run(start, rule)
    finally:
        loop.operator.drop_cache()  # a certificate keeps its operator


class _Loop:
    """When rounding blocks the proof, it takes the values out, and solves for the correction."""

    def __init__(
        self,
        operator: Operator,
        tolerance: Tolerance,
        context: Context,
        proposer: Proposer,
        quickly: bool,
    ) -> None:
        self.operator, self._tolerance, self._context = operator, tolerance, context
        self._propose, self._quickly, self._original = proposer, quickly, operator.equation
        self._refinement: Refinement | None = None
        self._weights: Floats | None = None  # they serve again, for as long as tightening helps
        self._shortfall = math.inf

    def run(self, start: Proposal, rule: StoppingRule) -> Certificate:
        best, unbounded = None, 0
        for _ in range(tuning.MOST_ATTEMPTS):
            start = self._propose(self.operator, start, rule, self._context)
            attempt = self._prove(start)
            best = attempt if best is None or attempt.shortfall <= best.shortfall else best
            if attempt.shortfall <= 1:
                break
            unbounded += attempt.shortfall == math.inf and not attempt.premature
            if self._context.settings.gpu and self._propose.phase is Phase.DEVICE:
                self._propose.phase, unbounded = Phase.SYNCHRONOUS, 0  # it may be the GPU's fault
            stalled = start.status is not Status.REACHED or unbounded > (not self._quickly)
            if stalled or self._context.exhausted():
                break
            if (tighter := self._tighten(start, attempt, rule)) is None:
                break
            start, rule = tighter
        assert best is not None
        return best.certificate

    def _prove(self, proposal: Proposal) -> _Attempt:
        best = None
        for attempt in self._attempts(proposal):
            best = attempt if best is None or attempt.shortfall < best.shortfall else best
            reused = attempt.weights is not None and attempt.weights is self._weights
            if attempt.shortfall <= 1 or (reused and attempt.shortfall < self._shortfall / 2.5):
                break
        if best is None:
            backup = proposal.backup or Backup.of(self.operator, proposal.values)
            best = self._unproved(backup.values, backup.change, backup)
        self._weights, self._shortfall = best.weights, best.shortfall
        return best

    def _attempts(self, proposal: Proposal) -> Iterator[_Attempt]:
        """The cheap proof first; the other only where tightening alone will not help."""
        operator, values = self.operator, proposal.values
        if values is None:
            return
        if operator.discount < 1:
            backup = proposal.backup or Backup.of(operator, values, last=True)
            found = contraction.prove(operator, values, backup)
            yield self._judged(found, (backup.high - backup.low) / 2)
            if self._refinement is None:
                return
            values = estimate(backup)
        if affine := operator.affine():
            yield from self._lyapunov_attempts(affine, values, proposal.status is Status.STOPPED)

    def _lyapunov_attempts(
        self, operator: Affine, values: Floats, stopped: bool
    ) -> Iterator[_Attempt]:
        """With ever more costly weights."""
        vectors, refinement = operator.vectors, self._refinement
        cost = 0.0 if refinement else _least_cost(operator)
        if cost > 0:  # these weights need no solve, and the check is the peak of memory
            self._propose.renumbering.drop_copy()
        candidate = lyapunov.Candidate(operator, values)
        values, best = candidate.values, operator.best
        residuals = np.maximum(best(candidate.most)[0], -best(candidate.least)[0])
        if not math.isfinite(residual := vectors.largest(residuals)):
            return

        def tried(weights: Floats | None) -> Iterator[_Attempt]:
            if weights is not None and (found := candidate.prove(weights)):
                yield self._judged(found, residual)._replace(weights=weights)

        yield from tried(self._weights)
        if cost > 0:  # where every step costs something, the values themselves drift
            yield from tried(np.abs(values) + min(cost, 1.0))
        shape = self._tolerance.allowed(refinement.whole(values) if refinement else values, vectors)
        # Huge values round so coarsely that refining them is quicker than a search for weights.
        threshold = shape if self._tolerance.proportional else -vectors.largest(-shape)
        floors = _error_floors(operator) if refinement else 0.0
        if stopped or vectors.largest(residuals / (threshold + floors)) > 1:
            # With such residuals, loops that lose may look as if they gained.
            yield self._unproved(values, residual)._replace(premature=True)
            return
        weights = self._expected_steps(operator, candidate.most, residuals, shape)
        yield from tried(weights)
        if weights is not None and vectors.largest(floors / shape) > 1e-9:
            # What storing has left uncertain is confined to some rows, so weigh those the most.
            steps = max(vectors.largest(weights / shape), 1.0)
            shape = residuals + shape / (10 * steps)
            yield from tried(self._expected_steps(operator, candidate.most, residuals, shape))

    def _expected_steps(
        self, operator: Affine, advantages: Floats, residuals: Floats, scale: Bound
    ) -> Floats | None:
        """Roughly, the most steps, each weighted by `scale`, that nearly optimal rows can take.

        A row is paid its state's scale plus its advantage, magnified so that bad rows lose heavily.
        """
        bonus = max(2 * operator.vectors.largest(residuals / scale), 1e-280)
        own = scale if isinstance(scale, float) else operator.pairs.by_row(scale)
        pay = advantages / bonus
        # By the largest scale, or a bad row could still gain by where it leads.
        np.maximum(pay, -1e30 * operator.vectors.largest(scale), out=pay)
        pay += own
        work = operator.work_done / 20 + 100 * operator.work + 1e7 if self._quickly else math.inf
        context = self._context.aside(tuning.WEIGHTS_EFFORT, work)
        rule = StoppingRule(scale / 5, proportional=self._tolerance.proportional)
        found = self._propose(operator.with_rewards(pay), Proposal(operator.zeros()), rule, context)
        if found.status is not Status.REACHED or found.values is None:
            return None
        return np.maximum(estimate(found.backup) if found.backup else found.values, 0.0)

    def _judged(self, found: Certificate, residual: float) -> _Attempt:
        whole = self._refinement.prove(found) if self._refinement else found
        shortfall = self._tolerance.shortfall(whole, self.operator.vectors)
        return _Attempt(whole, shortfall, found.values, residual)

    def _unproved(self, values: Floats, residual: float, backup: Backup | None = None) -> _Attempt:
        policy = (backup or Backup.of(self.operator, values)).policy
        whole = self._refinement.whole(values) if self._refinement else values
        return _Attempt(unproved(self._original, whole, policy), math.inf, values, residual)

    def _tighten(
        self, proposal: Proposal, attempt: _Attempt, rule: StoppingRule
    ) -> tuple[Proposal, StoppingRule] | None:
        """The next start and rule; None if rounding is in the way for good."""
        operator = self.operator
        factor = 0.25 / attempt.shortfall if attempt.shortfall < math.inf else 1e-6
        if self._tolerance.proportional:
            rule = StoppingRule(rule.absolute * factor, rule.relative * factor, proportional=True)
            blocked = self._refinement is not None or rule.relative < 4 * noise(operator)
        else:
            backup = proposal.backup
            size = backup.size if backup else operator.vectors.magnitude(attempt.values)
            residual = max(min(float(rule.absolute), attempt.residual) * factor, 1e-305)
            rule = StoppingRule(residual)
            blocked = residual < 2 * backup_error(operator, size, attempt.residual)
        if not blocked:
            return proposal._replace(policy=None, status=Status.SLOW), rule
        if (affine := operator.affine()) is None:
            return None
        if rule.relative:
            allowed = rule.absolute + rule.relative * np.abs(attempt.certificate.values)
            rule = StoppingRule(allowed, proportional=True)
        self._refinement = self._refinement or Refinement(affine)
        self._refinement.add(attempt.values)
        operator.drop_cache()
        self.operator, self._context = self._refinement.operator, self._context.through(None)
        return Proposal(operator.zeros()), rule


def _least_cost(operator: Affine) -> float:
    """Of the rows that never end the episode."""
    return -operator.vectors.largest(operator.rewards[operator.equation.rows.ending == 0])


def _error_floors(operator: Affine) -> Bound:
    """By state: a residual that no correction removes, since a best row's reward is uncertain."""
    errors, policy = operator.equation.averaging.errors, operator.best_rewards[1]
    return 0.0 if errors is None else 2 * np.append(errors, 0.0)[policy]
