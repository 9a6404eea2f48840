"""The probability of reaching a target, in the end or within a horizon."""

from dataclasses import dataclass

import numpy as np

from mdpkit.graph.end_components import almost_surely_reaching, end_components
from mdpkit.graph.quotient import merge, number_groups
from mdpkit.hardware.vectors import HOST, Vectors
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.model.mdp import MDP
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.objective import Objective
from mdpkit.objectives.stationary import Stationary, Task
from mdpkit.operators.protocol import Structure
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.reductions import as_probabilities, decide
from mdpkit.proof.tolerance import Tolerance
from mdpkit.solver.escalation import solve_quotient

PRIZE = 2.0**200  # paid for reaching the target, so that tiny probabilities cannot underflow


@dataclass(frozen=True, eq=False, kw_only=True)
class Targeted(Objective):
    target: Bools
    target_name: str

    @property
    def absorbing(self) -> Bools:
        return self.target


@dataclass(frozen=True, eq=False, kw_only=True)
class _Probability(Targeted):
    avoid: Bools | None = None  # entering one of these, unless it is a target, has missed
    avoid_name: str = ""

    needs = Structure.EXPLICIT
    value_name = "probability"

    @property
    def absorbing(self) -> Bools:
        return self.target if self.avoid is None else self.target | self.avoid

    def describe(self) -> str:
        avoiding = "" if self.avoid is None else f" without passing {self.avoid_name}"
        return f"probability of reaching {self.target_name}{avoiding}{self._within()}"

    def tolerance(self, tol: float) -> Tolerance:
        return Tolerance.of_probabilities(tol)

    def _plain_equation(self, mdp: MDP, vectors: Vectors = HOST) -> Equation:
        return Equation(self.transitions(mdp), np.zeros(mdp.n_pairs))

    def _settled_rows(self, mdp: MDP, q: Certificate) -> Certificate:
        states = mdp.rows.row_states
        return decide(q, self.absorbing[states], np.where(self.target[states], self.sign, 0.0))


@dataclass(frozen=True, eq=False, kw_only=True)
class ReachWithin(_Probability, FiniteHorizon):
    """Entering the target pays 1, and ends the episode."""

    def terminal_rewards(self, mdp: MDP) -> Floats:
        return np.where(self.target, self.sign, 0.0)

    def with_terminal_rewards(self, mdp: MDP, certificate: Certificate) -> Certificate:
        return super().with_terminal_rewards(mdp, as_probabilities(certificate, self.sign))


@dataclass(frozen=True, eq=False, kw_only=True)
class Reach(_Probability, Stationary):
    def terminal_rewards(self, mdp: MDP) -> None:
        return None

    def optimise(self, task: Task) -> Certificate:
        """The graph alone finds the states of probability 0 and 1. Those become two states."""
        graph, rows, target, sign = task.graph, task.graph.rows, self.target, self.sign
        moving = ~rows.by_row(self.absorbing)
        if sign > 0:
            never = ~graph.can_reach(target, moving).found
            passing = graph.always_may_reach(target | never)  # quicker than a search for loops
            loops = end_components(graph, ~rows.by_row(passing))
            sure_rows = almost_surely_reaching(graph, target, moving, known=(never, loops))
            sure = target | rows.states_with(sure_rows)
        else:
            never = ~graph.always_may_reach(target, moving)
            loops = end_components(graph, np.zeros_like(moving))  # any would avoid the target
            sure = ~graph.can_reach(never, moving, finishing=rows.ending > 0).found
            sure_rows = moving & rows.by_row(sure)
        undecided = ~rows.by_row(sure | never)
        groups, kept = number_groups(sure, never, loops), undecided & ~loops.inner
        merged, start = merge(task.equation, groups, kept, np.array([sign * PRIZE])), task.start
        if start.values is not None:
            start = start._replace(values=sign * PRIZE * (sign * start.values).clip(0, 1))
        tolerance = Tolerance.of_probabilities(task.context.settings.tol, PRIZE)
        context = task.context.through(lambda values: values / PRIZE, 1 / PRIZE)
        found = solve_quotient(merged, graph, loops.inner & undecided, tolerance, start, context)

        def policy() -> Ints:
            keeping_out = rows.first_rows(moving & ~graph.rows_entering(~never))
            return np.where(sure, graph.can_reach(target, sure_rows).policy, keeping_out)

        found = as_probabilities(found, sign * PRIZE)
        return decide(found, sure | never, np.where(sure, sign, 0.0), policy, sure_rows)
