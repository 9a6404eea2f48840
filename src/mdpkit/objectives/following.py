"""What a policy adds up of several rewards, with no proof, and the blend of several policies."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from mdpkit.control.context import Context
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.limits import Limit
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging
from mdpkit.model.policy import Policy
from mdpkit.model.transitions import Transitions
from mdpkit.objectives.average import Average
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.objective import Question
from mdpkit.proof.limits import Gain
from mdpkit.solver import long_run
from mdpkit.solver.flows import Flow, Visits, blend
from mdpkit.solver.prices import Column

_AMPLE = 1e6  # times a row's largest gain: what stands for an infinite total in a mixture


def gain(limit: Limit, period: MDP) -> Gain:
    errors = period.averaging.get(limit.name, Averaging()).errors
    return Gain(limit.sign * period.named_row_rewards[limit.name], errors)


class Following:
    """Policies in one question's model, from its start."""

    def __init__(
        self, question: Question, limits: Sequence[Limit], start: Floats, context: Context
    ) -> None:
        mdp, objective = self._mdp, self._objective = question.mdp, question.objective
        self._start, self._context = start, context
        self.gains = functools.cache(lambda period: [gain(limit, period) for limit in limits])
        self._rewards = functools.lru_cache(1)(lambda p: objective.equation(p, context).rewards)
        self._visits = Visits(start, objective.discount, isinstance(objective, Average), context)
        self._flows = functools.lru_cache(2 * len(limits) + 4)(self._stationary_flows)
        periods = {*(mdp.periods or [mdp])}
        paid = [[p.row_rewards, *(each.by_row for each in self.gains(p))] for p in periods]
        self.highs = np.max([[each.max(initial=0.0) for each in part] for part in paid], axis=0)
        self.lows = np.min([[each.min(initial=0.0) for each in part] for part in paid], axis=0)
        self.sizes: Floats = np.maximum(self.highs, -self.lows)

    def totals(self, policy: Policy, loop: bool) -> Floats:
        """Of the reward, and then of each gain; with `loop`, for one step of its closed classes."""
        mdp, objective = self._mdp, self._objective
        if isinstance(objective, FiniteHorizon):
            totals, shares = np.zeros(len(self.sizes)), self._start
            for step, (flow, shares) in enumerate(self._walk(policy)):  # noqa: B007
                totals += self._earned(flow, mdp.period(step))
            if (final := objective.terminal_values) is not None:
                totals[0] += objective.sign * (shares @ np.where(mdp.rows.terminal, 0.0, final))
        else:
            passing, staying = self._flows(policy, loop)
            if isinstance(objective, Average):
                return self._earned(staying, mdp)
            totals = self._earned(passing, mdp)
            for i, paid in enumerate(self.paid_in(mdp) if len(staying.rows) else ()):
                if (paid[staying.rows] < 0).any() or (i == 0 and paid[staying.rows].any()):
                    totals[i] = -np.inf
                elif paid[staying.rows].any():
                    totals[i] += _AMPLE * self.sizes[i]
        if not loop and (ends := objective.terminal_rewards(mdp)) is not None:
            totals[0] += self._start[self._start > 0] @ ends[self._start > 0]
        return totals

    def blend(self, columns: Sequence[tuple[float, Column]], latest: Policy) -> Policy:
        """The policy that takes each row as often as this mixture does, if there is one.

        Where the mixture never goes, it follows the `latest` best policy.
        """
        rows, horizon = self._mdp.rows, self._objective.horizon
        if horizon is None:
            flows = [(weight, self._flows(c.policy, c.loop)) for weight, c in columns]
            layers = ([(weight, both[i]) for weight, both in flows] for i in range(2))
            return Policy(rows, blend(rows, latest.rows(), *layers))
        weights, backwards = [weight for weight, _ in columns], Policy(rows, horizon=horizon)
        walks = zip(*(self._walk(column.policy) for _, column in columns), strict=True)
        for step, now in enumerate(walks):
            layer = zip(weights, (flow for flow, _ in now), strict=True)
            backwards.add(step + 1, blend(rows, latest.rows(step), layer))
        policy = Policy(rows, horizon=horizon)  # which takes its rules from the last step back
        for steps_left in range(1, horizon + 1):
            policy.add(steps_left, backwards.rule(steps_left - 1))
        return policy

    def staying(self, columns: Sequence[tuple[float, Column]]) -> Bools:
        """The rows that some of these stationary policies go on taking for ever."""
        taken = np.zeros(self._mdp.n_pairs, bool)
        for _, (policy, _, loop) in columns:
            taken[self._flows(policy, loop)[not loop].rows] = True
        return taken

    def paid_in(self, period: MDP) -> list[Floats]:
        return [self._rewards(period), *(each.by_row for each in self.gains(period))]

    def _earned(self, flow: Flow, period: MDP) -> Floats:
        return np.array([*map(flow.earns, self.paid_in(period))])

    def _stationary_flows(self, policy: Policy, loop: bool) -> tuple[Flow, Flow]:
        """In the states that the policy leaves for good, and in those where it stays."""
        mdp, rule, context = self._mdp, policy.rows(), self._context.aside()
        chain: Transitions = self._objective.chain(mdp, policy)
        rule = np.where(chain.terminal, -1, np.where(rule < 0, mdp.rows.first_rows(), rule))
        if loop:
            shares = long_run.shares_of_time(chain, self._start, context).values
            return Flow.of(rule, shares), Flow.of(rule, 0 * shares)
        passing, staying = self._visits(chain)
        return Flow.of(rule, passing), Flow.of(rule, staying)

    def _walk(self, policy: Policy) -> Iterator[tuple[Flow, Floats]]:
        """Each step's discounted flow, and the shares of the states after it."""
        shares = self._start
        for step in range(self._objective.horizon or 0):
            self._context.poll()
            flow = Flow.of(policy.rows(step), shares)
            shares = self._objective.discount * flow.onward(self._mdp.period(step).rows)
            yield flow, shares
