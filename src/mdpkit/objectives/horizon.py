"""A finite horizon."""

import functools
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpkit.control.budget import NO_PROOF, Cause, Failure
from mdpkit.control.context import Context
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.equation import Equation
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.stacked_periods import StackedPeriods
from mdpkit.objectives.objective import Objective, Question, Result
from mdpkit.operators.protocol import Structure
from mdpkit.operators.shared import SharedOperator
from mdpkit.proof.action_values import action_values
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.occupancy import Forward
from mdpkit.proof.reductions import decide
from mdpkit.runtime import tuning
from mdpkit.solver import long_run
from mdpkit.solver.induction import Problem, Stage, induce


@dataclass(frozen=True, eq=False, kw_only=True)
class FiniteHorizon(Objective):
    terminal_values: Floats | None = None  # paid at the horizon

    needs = Structure.MONOTONE

    def of_states(self, states: slice) -> Objective:
        final = self.terminal_values
        return self if final is None else replace(self, terminal_values=final[states])

    def solve(self, question: Question, context: Context) -> Result:
        mdp, _, given, _, wanted = question
        sign, horizon = self.sign, self.horizon or 0
        final, on_arrival = np.zeros(mdp.n_states), self.terminal_rewards(mdp)
        if self.terminal_values is not None:
            final = np.where(mdp.rows.terminal, 0.0, sign * self.terminal_values)
        context = self.reporting(on_arrival, context)
        equation = functools.lru_cache(1)(lambda period: self.equation(period, context))
        stages = _Stages(mdp, equation, given, horizon, self.absorbing, context)
        tolerance, kept = self.tolerance(context.settings.tol), list[_Kept]()

        def keep(steps_left: range, certificate: Callable[[int], Certificate]) -> None:
            if horizon - steps_left[-1] <= wanted.stop and horizon - steps_left[0] >= wanted.start:
                kept.append(_Kept(steps_left, certificate, stages.doomed[1]))

        def result(step: int, certificate: Certificate, following: Certificate) -> Result:
            def q() -> Certificate:
                operator = context.operator(equation(mdp.period(step)))
                return self._settled_rows(mdp, action_values(operator, following))

            return Result(
                self.with_terminal_rewards(mdp, certificate), tolerance, lambda: policy, q
            )

        def at_step(step: int) -> Result | None:
            both = [_Kept.find(kept, horizon - step - later) for later in (0, 1)]
            return result(step, both[0], both[1]) if both[0] and both[1] else None

        problem = Problem(mdp.rows, horizon, stages, final, keep if wanted else None)
        found = induce(problem, tolerance, sign, context)
        following = decide(found.following, stages.doomed[0], -np.inf)
        certificate = decide(found.certificate, stages.doomed[1], -np.inf)
        policy = given or found.policy
        skipped = horizon - len(context.monitor.residuals) > tuning.MOST_WALKED_STEPS
        reason = f"Rounding adds up over {horizon} steps; leave the horizon out, or raise tol"
        obstacle = Failure(Cause.PRECISION, reason) if skipped else NO_PROOF
        return result(0, certificate, following)._replace(obstacle=obstacle, at_step=at_step)

    def occupancy(self, mdp: MDP, policy: Policy, start: Floats, context: Context) -> Certificate:
        tolerance = long_run.occupancy_tolerance(context.settings.tol)
        for step, forward in enumerate(self.walk(mdp, policy, start)):
            if not forward.shares.any():
                break
            lost = step % 1000 == 999 and not tolerance.accepts(forward.prove(), context.vectors)
            if lost or not context.budget.deadline.seconds_left:
                raise long_run.refusal("occupancy", context)
        return forward.prove()

    def walk(self, mdp: MDP, policy: Policy, start: Floats) -> Iterator[Forward]:
        """Before each step, and after the last."""
        forward, rule, period = Forward(start), None, None
        yield forward
        for step in range(self.horizon or 0):
            if policy.rule(step) is not rule or mdp.period(step) is not period:
                rule, period = policy.rule(step), mdp.period(step)
                chain = self.chain(mdp, policy, step)
            forward.step(chain, self.discount)
            yield forward


class _Kept(NamedTuple):
    steps_left: range
    certificate: Callable[[int], Certificate]  # given the place among those
    doomed: Bools

    @staticmethod
    def find(kept: "list[_Kept]", steps_left: int) -> Certificate | None:
        place = bisect_right(kept, steps_left, key=lambda run: run.steps_left.stop)
        for run in kept[place : place + 1]:
            if steps_left in run.steps_left:
                found = run.certificate(steps_left - run.steps_left.start)
                return decide(found, run.doomed, -np.inf)
        return None


class _Stages:
    """Each step's equation, from the last back. It is rebuilt only where something changes."""

    def __init__(
        self,
        mdp: MDP,
        equation: Callable[[MDP], Equation],
        policy: Policy | None,
        horizon: int,
        absorbing: Bools | None,
        context: Context,
    ) -> None:
        self._mdp, self._equation, self._policy, self._horizon = mdp, equation, policy, horizon
        self._absorbing, self._context = absorbing, context
        self._none = np.zeros(mdp.n_states, bool)
        self.doomed = self._none, self._none
        """The states that cannot avoid a forbidden one: a step ago, and now."""

    def __call__(self, stacking: bool) -> Iterator[Stage]:
        mdp, policy, left = self._mdp, self._policy, self._horizon
        self.doomed = self._none, self._none
        while left:
            if stacking and (stacked := self._stacked(left)):
                left -= stacked.span
                yield stacked
                continue
            period, span = mdp.period(left - 1), self._span(left)
            equation = self._equation(period)
            equation = equation.following(policy.weights(left - 1)) if policy else equation
            left -= span
            while span:
                stage = self._stage(equation, period.closed, span)
                span -= stage.span
                yield stage

    @property
    def _plain(self) -> bool:
        return self._absorbing is None and self.doomed[0] is self.doomed[1] is self._none

    def _span(self, steps: int) -> int:
        """How many of the first `steps`, from their last back, have one model and one rule."""
        mdp, steps_left = self._mdp, self._horizon - steps + 1
        changes = self._policy.change_points if self._policy else []
        later = changes[(place := bisect_right(changes, steps_left)) : place + 1]
        span = min(steps, min(later, default=math.inf) - steps_left)
        for back in range(1, int(span)) if mdp.periods else ():
            if mdp.period(steps - 1 - back) is not mdp.period(steps - 1):
                span = back
                break
        return int(-self._context.vectors.greatest(-span)[0])

    def _stacked(self, steps: int) -> Stage | None:
        """The last of the first `steps`, with those that were built with it, if all are plain."""
        periods, shared = self._mdp.periods, self._context.kind is SharedOperator
        if self._policy or not (shared and self._plain and isinstance(periods, StackedPeriods)):
            return None
        span, model = periods.stack_until(steps)
        if span == 1:
            return None
        equation = self._equation(model)
        if model.closed is not None and not model.rows.states_with(~model.closed).all():
            return None
        return Stage(self._context.operator(equation), span, stacked=True)

    def _stage(self, equation: Equation, closed: Bools | None, span: int) -> Stage:
        """Without the forbidden rows. It holds for one step only, while the doom still spreads."""
        rows, later, operator = equation.rows, self.doomed[1], self._context.operator
        if self._plain and equation.rewards.min(initial=0.0) > -np.inf:
            return Stage(operator(equation), span)
        dropped, doomed = np.isneginf(equation.rewards), self._none
        if equation.discount and later.any():
            dropped |= Graph(rows).rows_entering(later)
        if self._absorbing is not None:  # a probability: with no action left, the target is missed
            dropped |= self._absorbing[rows.row_states]
        elif (stuck := ~(rows.terminal | rows.states_with(~dropped))).any():
            doomed = stuck
        self.doomed, span = (later, doomed), span if np.array_equal(later, doomed) else 1
        if not dropped.any():
            return Stage(operator(equation), span)
        kept = np.flatnonzero(~dropped)
        stage, origins = Stage(operator(equation.take(kept)), span), np.append(kept, -1)
        if self._policy:
            return stage
        if doomed is self._none:
            return stage._replace(in_model=origins.__getitem__)
        # Where every action is as bad, take the first that the step has.
        first = rows.first_rows(None if closed is None else ~closed)
        first = np.where(first < 0, rows.first_rows(), first)
        return stage._replace(in_model=lambda rule: np.where(rule < 0, first, origins[rule]))
