"""The expected reward until a target.

A policy that may miss the target is worth the worst. But where rewards are maximised, and no
negative one lies ahead, it is worth inf, as in PRISM and Storm.
"""

import math
from dataclasses import dataclass

import numpy as np

from mdpkit.errors import setting
from mdpkit.graph.end_components import almost_surely_reaching
from mdpkit.graph.quotient import merge, number_groups
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.mdp import MDP
from mdpkit.objectives.reach import Targeted
from mdpkit.objectives.stationary import Stationary, Task
from mdpkit.objectives.total import solve_total
from mdpkit.operators.protocol import Structure
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.reductions import decide
from mdpkit.solver.escalation import solve_quotient


@dataclass(frozen=True, eq=False, kw_only=True)
class Until(Targeted, Stationary):
    needs = Structure.EXPLICIT
    has_horizon_form = False

    def describe(self) -> str:
        return f"expected {self.noun} until {self.target_name}"

    def why_infinite(self, who: str) -> str:
        return (
            f"{who} may miss {self.target_name}, or add up {self.noun}s without limit on the way. "
            f"For the chance of getting there, use {setting('reach')}."
        )

    def terminal_rewards(self, mdp: MDP) -> Floats | None:
        """Ending anywhere else has missed the target, whatever it pays."""
        values = super().terminal_rewards(mdp)
        return None if values is None else np.where(self.target | np.isinf(values), values, 0.0)

    def optimise(self, task: Task) -> Certificate:
        graph, rows, target = task.graph, task.graph.rows, self.target
        moving = ~rows.by_row(target)
        missing_wins, may_miss = self._missing_wins(task), np.zeros(rows.n_states, bool)
        astray = np.full(rows.n_states, -1)
        if missing_wins.any():
            never = ~graph.always_may_reach(target)
            may_miss, astray = graph.can_reach(never, moving, finishing=rows.ending > 0)
            keeping_out = rows.first_rows(~graph.rows_entering(~never))
            may_miss, astray = may_miss & missing_wins, np.where(never, keeping_out, astray)
        moving &= ~rows.by_row(may_miss)
        if missing_wins.all():  # from the other states every policy arrives, so there are no loops
            merged = merge(task.equation, number_groups(target | may_miss), moving)
            found = solve_quotient(merged, graph, None, task.tolerance, task.start, task.context)
            return decide(found, may_miss, math.inf, lambda: astray)

        # A state that could still arrive, but gains by missing, passes inf to those before it.
        prizes = may_miss & self._can_arrive(task) if may_miss.any() else may_miss
        safe = almost_surely_reaching(graph, target | prizes, moving)
        lost = ~(target | may_miss | rows.states_with(safe))
        if prizes.any():
            winning, towards = graph.can_reach(prizes, safe)
            may_miss, astray = may_miss | winning, np.where(may_miss, astray, towards)
            safe &= ~rows.by_row(winning)
        found = decide(solve_total(task, safe), may_miss, math.inf, lambda: astray)
        return decide(found, lost, -math.inf, rows.first_rows)

    def _action_values(self, task: Task, found: Certificate) -> Certificate:
        rows, missing_wins = task.whole.rows, self._missing_wins(task)
        q, misses = super()._action_values(task, found), rows.ending > 0
        if missing_wins.any() and not missing_wins.all():
            hopeless = np.isposinf(found.values) & ~self._can_arrive(task)
            misses |= Graph(rows).rows_entering(hopeless)
        q = decide(q, misses, rows.by_row(np.where(missing_wins, math.inf, -math.inf)))
        return decide(q, rows.by_row(self.target), 0.0)

    def _missing_wins(self, task: Task) -> Bools:
        """By the model's rows that a state can reach before the target, whatever the policy."""
        rows = task.whole.rows
        if self.minimize:
            return np.zeros(rows.n_states, bool)
        moving = ~rows.by_row(self.target)
        if not (losing := moving & (task.whole.rewards < 0)).any():
            return np.ones(rows.n_states, bool)
        return ~self._model_graph(task).can_take(losing, moving).found

    def _can_arrive(self, task: Task) -> Bools:
        """Where some policy of the model reaches the target almost surely."""
        graph, rows = self._model_graph(task), task.whole.rows
        moving = ~rows.by_row(self.target)
        return rows.states_with(almost_surely_reaching(graph, self.target, moving))

    @staticmethod
    def _model_graph(task: Task) -> Graph:
        return task.graph if task.equation is task.whole else Graph(task.whole.rows)
