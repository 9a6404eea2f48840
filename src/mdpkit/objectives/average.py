"""Average reward per step, for periodic and multichain models; see `proof/gain.py`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpkit.control.budget import Cause, Failure
from mdpkit.control.context import Context
from mdpkit.graph.end_components import end_components
from mdpkit.graph.quotient import restrict
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.equation import Equation
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.objectives.improvement import Improvement
from mdpkit.objectives.objective import Result
from mdpkit.objectives.stationary import Stationary, Task
from mdpkit.operators.protocol import Structure
from mdpkit.proof.certificate import Certificate, finite_size, unproved
from mdpkit.proof.gain import Components, Gains, Stopping
from mdpkit.proof.reductions import decide
from mdpkit.proof.tolerance import RELATIVE, Tolerance
from mdpkit.solver import long_run
from mdpkit.solver.escalation import COLD, solve_equation
from mdpkit.solver.gains import bound_gains

_UNEQUAL_GAINS = Failure(
    Cause.UNSUPPORTED,
    "On several ranks, the average reward must be the same from every state, and no episode may "
    "end. That could not be proved here: solve it in one process, or give a discount",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Average(Stationary):
    needs = Structure.AFFINE
    value_name = "gain"
    has_horizon_form = False

    def describe(self) -> str:
        return f"average {self.noun} per step"

    def with_terminal_rewards(self, mdp: MDP, certificate: Certificate) -> Certificate:
        """What is paid once adds nothing to the gain."""
        if (paid := self.terminal_rewards(mdp)) is None:
            return certificate
        return decide(certificate, np.isinf(paid), paid)

    def occupancy(self, mdp: MDP, policy: Policy, start: Floats, context: Context) -> Certificate:
        return long_run.shares_of_time(self.chain(mdp, policy), start, context)

    def optimise(self, task: Task) -> Certificate:
        equation, graph, tolerance = task.equation, task.graph, task.tolerance
        context, rows = task.context.through(None), equation.rows

        def narrow(gains: Gains) -> Bools:
            widest = np.maximum(tolerance.absolute / 4, RELATIVE / 8 * np.abs(gains.low))
            return gains.high - gains.low <= widest

        operator = context.operator(equation).need_affine()
        if context.kind.structure < Structure.EXPLICIT:
            if not operator.stochastic:
                return unproved(equation)
            one = Components(np.zeros(rows.n_states, int), 1, context.vectors)
            return bound_gains(equation, one, narrow, context).certificate()
        loops = end_components(graph)
        recurrent = loops.labels >= 0
        components = Components(loops.labels[recurrent], loops.number)
        if loops.inner.all() and recurrent.all():
            return bound_gains(equation, components, narrow, context).certificate()
        inside = restrict(equation, recurrent, loops.inner)
        gains = bound_gains(inside.equation, components, narrow, context)
        if not np.isfinite(gains.high - gains.low).all():
            return unproved(equation)
        if loops.number == 1 and operator.stochastic:
            return gains.everywhere(loops, inside)
        stopping, share = Stopping(graph, loops, inside, gains), tolerance.scaled(1 / 8)
        lower = solve_equation(stopping.quotient(most=False).equation, share, COLD, context)
        if tolerance.accepts(found := stopping.prove(lower), context.vectors):
            return found
        # Huge gains are known less closely, which must not blur the others.
        upper = solve_equation(stopping.quotient(most=True).equation, share, COLD, context.aside())
        return stopping.prove(lower, upper)

    def _tolerance_for(self, whole: Equation, context: Context) -> Tolerance:
        largest = context.vectors.largest(finite_size(whole.rewards))
        return Tolerance(context.settings.tol * min(1.0, largest), shrinks=False)

    def _result(
        self, task: Task, found: Certificate, certificate: Certificate, policy: Callable[[], Policy]
    ) -> Result:
        optimal = task.equation is task.whole
        improver = functools.cache(lambda: Improvement(task, found, policy(), optimal))

        def evaluation() -> tuple[Certificate, Certificate]:
            if (both := improver().evaluation()) is None:
                raise long_run.refusal("bias", task.context)
            return both

        def action_values() -> Certificate:
            if improver().unfinished:
                raise long_run.refusal("relative value of each action", task.context)
            return improver().action_values(*evaluation())

        def bias() -> Certificate:
            return Stationary.with_terminal_rewards(self, task.mdp, evaluation()[1])

        best = (lambda: improver().policy) if optimal else policy
        result = Result(certificate, task.tolerance, best, action_values, bias)
        distributed = task.context.vectors.distributed
        return result._replace(obstacle=_UNEQUAL_GAINS) if distributed else result
