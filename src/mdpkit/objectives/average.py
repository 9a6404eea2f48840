"""Average reward per step, for periodic and multichain models; see `proof/gain.py`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.control.budget import Abandoned, Cause, Failure
from mdpkit.control.context import Context
from mdpkit.graph.end_components import end_components
from mdpkit.graph.quotient import restrict
from mdpkit.graph.reachability import Graph
from mdpkit.methods.auto import Proposer
from mdpkit.methods.iteration import Proposal, StoppingRule
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.equation import Equation
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.shared_rows import SharedRows
from mdpkit.objectives.objective import Result
from mdpkit.objectives.stationary import Stationary, Task
from mdpkit.operators.protocol import Structure
from mdpkit.operators.sparse import WholeSparseRows
from mdpkit.proof.action_values import relative_values
from mdpkit.proof.certificate import Certificate, unproved
from mdpkit.proof.gain import Components, Gains, Stopping
from mdpkit.proof.reductions import decide
from mdpkit.proof.tolerance import RELATIVE, Tolerance
from mdpkit.runtime import tuning
from mdpkit.solver import long_run
from mdpkit.solver.escalation import COLD, solve_equation
from mdpkit.solver.gains import bound_gains

_UNEQUAL_GAINS = Failure(
    Cause.UNSUPPORTED,
    "On several ranks, the average reward must be the same from every state, and no episode may "
    "end. That could not be proved here: solve it in one process, or give a discount",
)

GainAndBias = tuple[Certificate, Certificate] | None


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

        if context.kind.structure < Structure.EXPLICIT:
            if not context.operator(equation).stochastic:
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
        stopping, share = Stopping(graph, loops, inside, gains), tolerance.scaled(1 / 8)
        lower = solve_equation(stopping.quotient(most=False).equation, share, COLD, context)
        if tolerance.accepts(found := stopping.prove(lower), context.vectors):
            return found
        # Huge gains are known less closely, which must not blur the others.
        upper = solve_equation(stopping.quotient(most=True).equation, share, COLD, context.aside())
        return stopping.prove(lower, upper)

    def _tolerance_for(self, whole: Equation, context: Context) -> Tolerance:
        largest = context.vectors.magnitude(whole.rewards[np.isfinite(whole.rewards)])
        return Tolerance(context.settings.tol * min(1.0, largest), shrinks=False)

    def _result(
        self, task: Task, found: Certificate, certificate: Certificate, policy: Callable[[], Policy]
    ) -> Result:
        optimal = task.equation is task.whole
        improver = functools.cache(lambda: _Improvement(task, found, policy(), optimal))

        def evaluation() -> tuple[Certificate, Certificate]:
            if (both := improver().evaluation()) is None:
                raise long_run.refusal("bias", task.context)
            return both

        def action_values() -> Certificate:
            if improver().unfinished:
                raise long_run.refusal("relative value of each action", task.context)
            return relative_values(task.context.operator(task.whole), found, *evaluation())

        def bias() -> Certificate:
            return Stationary.with_terminal_rewards(self, task.mdp, evaluation()[1])

        best = (lambda: improver().policy) if optimal else policy
        result = Result(certificate, task.tolerance, best, action_values, bias)
        distributed = task.context.vectors.distributed
        return result._replace(obstacle=_UNEQUAL_GAINS) if distributed else result


class _Improvement:
    """Howard's improvement: among the actions of best gain, take the best Q, until none is better.

    Each new policy's own gain is proved before it is adopted.
    """

    @np.errstate(all="ignore")
    def __init__(self, task: Task, optimum: Certificate, policy: Policy, optimal: bool) -> None:
        self._task, self._optimum, self._context = task, optimum, task.context.later()
        self.policy, self._evaluated = policy, functools.lru_cache(2)(self._evaluate)
        self.unfinished = False
        """Whether some action is known to have a better Q than the policy's."""
        for done in range(tuning.MOST_POLICIES if optimal and self._may_improve() else 0):
            leads = self._leads()
            self.unfinished = leads is not None and bool((leads > 0).any())
            if leads is None or not self.unfinished:
                break
            # An improvement spreads one step a round, unless it is looked for further ahead.
            if not (done and self._adopt(self._ahead(leads))) and not self._adopt(leads):
                break

    def evaluation(self) -> GainAndBias:
        self._context = self._task.context.later()  # it may be asked for long after the policy
        return self._evaluated(self.policy)

    def _may_improve(self) -> bool:
        """With one end component and one closed class, the gain's potential is the bias."""
        task, rows = self._task, self._task.whole.rows
        if self._context.kind.structure < Structure.EXPLICIT:
            return False
        if not task.tolerance.accepts(self._optimum, self._context.vectors):
            return False
        if rows.n_entries + rows.n_rows < tuning.SMALL_BIAS or self._optimum.subject is not None:
            return rows.n_rows > int(np.count_nonzero(~rows.terminal))
        chain = rows.take(self.policy.rows())
        return end_components(Graph(chain)).number > 1

    def _evaluate(self, policy: Policy) -> GainAndBias:
        whole = self._task.whole
        if not self._task.tolerance.accepts(self._optimum, self._context.vectors):
            return None
        weights = policy.weights() * np.isfinite(self._optimum.values)[whole.rows.row_states]
        chain, context = whole.following(weights), self._context
        # Sweeps cannot find the bias of a policy with several closed classes.
        if isinstance(rows := chain.rows, SharedRows) and rows.n_entries < tuning.WRITTEN_CHAIN:
            chain, context = (
                replace(chain, rows=rows.written),
                context._replace(kind=WholeSparseRows),
            )
        try:
            return long_run.gain_and_bias(context.operator(chain).need_affine(), context)
        except Abandoned:
            return None

    def _leads(self) -> Floats | None:
        """The least by which each row's Q exceeds that of the policy's own."""
        if (both := self._evaluated(self.policy)) is None:
            return None
        whole = self._task.whole
        q = relative_values(self._context.operator(whole), self._optimum, *both)
        held = self.policy.rows()[whole.rows.row_states]
        leads = q.lowest - q.highest[held] - 1e-13 * np.abs(q.values[held])
        return np.where(held == np.arange(len(held)), 0.0, np.fmax(leads, -np.inf))

    def _ahead(self, leads: Floats) -> Floats:
        """About the most lead that can be collected by starting with each row."""
        whole, unit = self._task.whole, leads[np.isfinite(leads)].max() or 1.0
        rewards = np.clip(leads / unit, -1e100, 1.0)
        operator = self._context.operator(Equation(whole.rows, rewards, 1 - 1 / tuning.LOOKAHEAD))
        start = Proposal(operator.zeros())
        values = Proposer()(operator, start, StoppingRule(1e-6), self._context).values
        if values is None:
            return leads
        scores = rewards + operator.discount * operator.expectation(values)
        ahead: Floats = scores - scores[self.policy.rows()[whole.rows.row_states]]
        return ahead - 1e-5  # a lead within the error of these values may be none

    def _adopt(self, leads: Floats) -> bool:
        """Take the rows that lead most, if the new policy is proved to keep the gain."""
        best, held = self._task.whole.rows.best_rows(leads), self.policy.rows()
        changing = (held >= 0) & (leads[best] > 0)
        better = Policy(self.policy.pairs, np.where(changing, best, held))
        if not changing.any() or (both := self._evaluated(better)) is None:
            return False
        allowed = self._task.tolerance.allowed(self._optimum.values, self._context.vectors)
        if keeps_gain := bool((self._optimum.highest - both[0].lowest <= allowed).all()):
            self.policy = better
        return keeps_gain
