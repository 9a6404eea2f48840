"""Objectives without a horizon. To evaluate a policy is to solve its one-action model."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.quotient import keep_rows
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Ints
from mdpkit.model.equation import Equation
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.objectives.objective import Objective, Question, Result
from mdpkit.operators.protocol import Structure
from mdpkit.proof import reductions
from mdpkit.proof.action_values import action_values
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.tolerance import Tolerance
from mdpkit.solver.escalation import WarmStart, solve_equation
from mdpkit.solver.sharpening import sharpened
from mdpkit.solver.ties import break_ties


class Task(NamedTuple):
    mdp: MDP
    whole: Equation  # the model's
    equation: Equation  # the one to solve: the same, or a policy's
    graph: Graph
    tolerance: Tolerance
    start: WarmStart
    context: Context


@dataclass(frozen=True, eq=False, kw_only=True)
class Stationary(Objective):
    small_rewards_matter: ClassVar[bool] = False  # to the choice among ties

    @abstractmethod
    def optimise(self, task: Task) -> Certificate: ...

    def solve(self, question: Question, context: Context) -> Result:
        mdp, _, given, start, _ = question
        whole, sign, on_arrival = self.equation(mdp, context), self.sign, self.terminal_rewards(mdp)
        equation = whole if given is None else whole.following(given.weights())
        context = self.reporting(on_arrival, context)
        tolerance = self._tolerance_for(whole, context)
        graph = Graph(equation.rows)
        task = Task(mdp, whole, equation, graph, tolerance, start.times(sign), context)
        found = self.optimise(task) if on_arrival is None else self._avoiding_forbidden(task)
        certificate = self.with_terminal_rewards(mdp, found)

        def policy() -> Policy:
            return given or Policy(mdp.rows, self._choose(task, certificate))

        return self._result(task, found, certificate, policy)

    def _tolerance_for(self, whole: Equation, context: Context) -> Tolerance:
        return self.tolerance(context.settings.tol)

    def _result(
        self, task: Task, found: Certificate, certificate: Certificate, policy: Callable[[], Policy]
    ) -> Result:
        """`found` is `certificate` without the terminal rewards, which the equation's rows pay."""
        return Result(certificate, task.tolerance, policy, lambda: self._action_values(task, found))

    def _action_values(self, task: Task, found: Certificate) -> Certificate:
        return self._settled_rows(task.mdp, action_values(task.context.operator(task.whole), found))

    def _choose(self, task: Task, certificate: Certificate) -> Ints:
        vectors, tolerance = task.context.vectors, task.tolerance
        if task.context.kind.structure < Structure.EXPLICIT:
            return certificate.choices().policy
        spare = tolerance.spare(certificate, vectors)
        if vectors.largest(-spare) > 0:
            return certificate.choices().policy
        resolution = 4 * max(tolerance.floor(certificate.size), 1e-300) * self.small_rewards_matter
        return break_ties(task.equation, task.graph, certificate, spare, resolution, task.context)

    def _avoiding_forbidden(self, task: Task) -> Certificate:
        """A row that may enter a forbidden state pays -inf, and so does having no other."""
        graph, rows, bad = task.graph, task.graph.rows, np.isneginf(task.equation.rewards)
        if not bad.any():
            return self.optimise(task)
        moving = None if self.absorbing is None else ~self.absorbing[rows.row_states]
        doomed = graph.always_may_reach(np.zeros(rows.n_states, bool), moving, finishing=bad)
        safe = keep_rows(task.equation, ~bad & ~graph.rows_entering(doomed))
        inner = task._replace(
            equation=safe.equation,
            graph=Graph(safe.equation.rows),
            start=task.start.projected(safe),
        )
        found = reductions.lift(safe, self.optimise(inner), graph)
        return reductions.decide(found, doomed, -np.inf, rows.first_rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class Discounted(Stationary):
    needs = Structure.MONOTONE
    small_rewards_matter = True

    def optimise(self, task: Task) -> Certificate:
        found = solve_equation(task.equation, task.tolerance, task.start, task.context, task.graph)
        return sharpened(task.equation, found, task.context)
