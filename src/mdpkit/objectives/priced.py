"""A question in which named rewards have prices: its optimum, and its policies' totals."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.errors import UndefinedValueError
from mdpkit.graph.end_components import almost_surely_reaching
from mdpkit.graph.forward_search import reachable_from
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Floats, frozen
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging
from mdpkit.model.policy import Policy
from mdpkit.model.transitions import Transitions
from mdpkit.objectives.average import Average
from mdpkit.objectives.dispatch import Verdict, answer
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.objective import Question, Result
from mdpkit.proof import limits
from mdpkit.solver import long_run
from mdpkit.solver.escalation import COLD, WarmStart
from mdpkit.solver.flows import Flow, Visits, blend
from mdpkit.solver.prices import RELATIVE, Column, Reply

_USUAL_STEPS = 1000  # for a guess at how large a total can be
_LOOP_MARGIN = 2e-12  # added to what a loop pays, so that at its prices it loses, and is not fair
_AMPLE = 1e6  # times a row's largest gain: what stands for an infinite total in a mixture


class Named(NamedTuple):
    """A named reward, of which more is better once it has this sign."""

    name: str
    sign: float

    def gain(self, period: MDP) -> limits.Gain:
        errors = period.averaging.get(self.name, Averaging()).errors
        return limits.Gain(self.sign * period.named_row_rewards[self.name], errors)


class Priced:
    """The `Market` of a question.

    Every solve here is put as one of costs, so that with `until`, missing the target is the worst.
    """

    def __init__(self, question: Question, named: Sequence[Named], context: Context) -> None:
        mdp, objective = self._mdp, self._objective = question.mdp, question.objective
        assert mdp.start is not None
        self._named, self._context, self.start = named, context, mdp.start
        self._gains = functools.cache(lambda period: [each.gain(period) for each in named])
        self._rewards = functools.lru_cache(1)(lambda p: objective.equation(p, context).rewards)
        self._visits = Visits(
            mdp.start, objective.discount, isinstance(objective, Average), context
        )
        self._flows = functools.lru_cache(2 * len(named) + 4)(self._stationary_flows)
        self._warm, self._forbidden = question.start.times(-objective.sign), list[int]()
        periods = {*(mdp.periods or [mdp])}
        paid = [[p.row_rewards, *(gain.by_row for gain in self._gains(p))] for p in periods]
        highs = np.max([[each.max(initial=0.0) for each in part] for part in paid], axis=0)
        lows = np.min([[each.min(initial=0.0) for each in part] for part in paid], axis=0)
        self.sizes: Floats = np.maximum(highs, -lows)
        self.signed: Floats = np.where((highs > 0) & (lows < 0), self.sizes, 0.0)[1:]
        self._only_costs = highs[1:] == 0
        self._largest: float | None = (
            None  # of the values without limits; 0 stands for the rewards'
        )
        self.endless = False
        """Whether some policy has had an infinite total."""
        self.latest = Policy(mdp.rows, mdp.rows.first_rows())
        """The best policy at the last prices."""

    def allowed(self, value: float) -> float:
        largest = max(self._largest or self.sizes[0], abs(value)) or 1.0
        return max(self._context.settings.tol * min(1.0, largest), RELATIVE * abs(value))

    def forbid(self, floors: Floats) -> bool:
        if self._forbidden or isinstance(self._objective, Average) or not self._objective.discount:
            return False
        self._forbidden = np.flatnonzero(self._only_costs & (floors == 0)).tolist()
        return bool(self._forbidden)

    def reply(self, weights: Floats, floors: Floats, precision: float) -> Reply:
        ceiling, column = self._reply(weights, floors, precision)
        if column is None and not weights.all() and ceiling > -math.inf:
            # The policy loops for ever on something that has no price, so give that a tiny one.
            spans = _USUAL_STEPS * self.sizes + abs(np.append(0.0, floors))
            nudged = np.where(
                weights > 0, weights, precision / len(weights) / (spans + (spans == 0))
            )
            closer, column = self._reply(nudged / nudged[0], floors, precision / nudged[0])
            ceiling = min(ceiling, closer) if weights[0] else ceiling
        return Reply(ceiling, column)

    def cautious(self) -> Column | None:
        def paying(period: MDP) -> tuple[Floats, Averaging]:
            rewards, *gains = self._paid(period)
            return -1.0 * np.any([rewards != 0, *(gain < 0 for gain in gains)], 0), Averaging()

        return self._column(answer(self._question(paying, False), self._context.aside()).result)

    def evaluate(self, named: Named, policy: Policy, context: Context) -> Verdict:
        """The total of one gain."""

        def paying(period: MDP) -> tuple[Floats, Averaging]:
            return named.gain(period).by_row, period.averaging.get(named.name, Averaging())

        return answer(self._question(paying, False)._replace(policy=policy), context)

    def blend(self, columns: Sequence[tuple[float, Column]]) -> Policy:
        """The policy that takes each row as often as this mixture does, if there is one."""
        rows, horizon, latest = self._mdp.rows, self._objective.horizon, self.latest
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

    # Solving

    def _reply(self, weights: Floats, floors: Floats, precision: float) -> Reply:
        own, context = bool(weights[0]), self._context
        if context.exhausted():
            raise Abandoned
        forbidden = [] if own else self._forbidden

        def paying(period: MDP) -> tuple[Floats, Averaging]:
            rewards = self._objective.sign * weights[0] * period.row_rewards
            rewards = limits.priced(rewards, gains := self._gains(period), weights[1:])
            for limit in forbidden:
                rewards[gains[limit].by_row < 0] = -np.inf
            return rewards, period.averaging.get(None, Averaging()) if own else Averaging()

        question = self._question(paying, own, bool(forbidden))
        # The solver's own tolerance shrinks with values below 1.
        size = max(float(weights @ self.sizes), weights[0] * (self._largest or 0.0))
        settings = context.settings._replace(tol=max(precision / (min(1.0, size) or 1.0), 1e-30))
        context = context.through(None)._replace(settings=settings)
        try:
            found = answer(question._replace(start=self._warm if own else COLD), context)
        except UndefinedValueError:
            self.endless = True
            loop, unreached = self._gaining_loop(question)
            if loop is not None:
                return Reply(math.inf, loop)
            costs = question.mdp.row_rewards  # which may be anything where no policy goes
            tame = replace(question.mdp, row_rewards=np.where(unreached, costs.clip(0), costs))
            try:
                found = answer(question._replace(mdp=tame), context)
            except UndefinedValueError:
                if not weights[1:].any():
                    raise
                return Reply(math.inf, None)
        if context.exhausted() and found.failure:
            raise Abandoned
        if own:
            values = np.nan_to_num(found.result.certificate.values, posinf=0.0, neginf=0.0)
            self._warm = WarmStart(-values)
            if self._largest is None:
                clear = abs(values) > 2 * found.result.certificate.error
                clear &= not isinstance(self._objective, Average)
                self._largest = context.vectors.magnitude(values[clear])
        ceiling = limits.ceiling(found.result.certificate, self.start, weights[1:], floors)
        return Reply(ceiling, self._column(found.result))

    def _gaining_loop(self, question: Question) -> tuple[Column | None, Bools]:
        """One that the start leads to, by the average reward; and the rows that it cannot reach."""
        mdp, objective = question.mdp.written_out(), question.objective
        rows, kept = objective.transitions(mdp), np.isfinite(mdp.row_rewards)
        if (target := objective.absorbing) is not None:
            moving = kept & ~target[rows.row_states]
            kept = almost_surely_reaching(Graph(rows), target, np.zeros_like(kept), moving)
        origins = np.flatnonzero(kept)
        inner = replace(mdp, rows=rows, endings=None, terminal_rewards=None).keeping(origins)
        found = answer(Question(inner, Average(minimize=True)), self._context.aside()).result
        unreached = ~reachable_from(inner.rows, self.start > 0)[rows.row_states]
        if not limits.least(found.certificate, self.start) > 0:
            return None, unreached
        policy = Policy(rows, np.append(origins, -1)[found.policy().rows()])
        return self._followed(policy, loop=True), unreached

    def _question(
        self, paying: Callable[[MDP], tuple[Floats, Averaging]], own: bool, forbids: bool = False
    ) -> Question:
        """With other rewards. What is paid at the end belongs to the question's `own` reward."""
        mdp, objective, factor = self._mdp, self._objective, -self._objective.sign * own
        ends = mdp.terminal_rewards
        if ends is not None:
            ends = np.where(np.isinf(ends), np.inf, factor * ends)
        elif forbids:  # only such a model is searched for the states that cannot avoid a row
            ends = np.zeros(mdp.n_states)

        @functools.cache
        def changed(period: MDP) -> MDP:
            rewards, averaging = paying(period)
            return replace(
                period,
                row_rewards=frozen(0.0 - rewards),
                averaging={None: averaging},
                terminal_rewards=ends,
                minimize=True,
            )

        if mdp.periods is None:
            model = changed(mdp)
        else:
            model = replace(changed(mdp.periods[0]), periods=[*map(changed, mdp.periods)])
        if isinstance(objective, FiniteHorizon) and objective.terminal_values is not None:
            objective = replace(objective, terminal_values=factor * objective.terminal_values)
        return Question(model, replace(objective, minimize=True))

    # Following a policy

    def _column(self, found: Result) -> Column | None:
        worth = found.certificate.values[self.start > 0]
        if np.isneginf(worth).any():
            self.endless = True
            return None
        self.latest = found.policy()
        return self._followed(self.latest, bool(np.isposinf(worth).any()))

    def _followed(self, policy: Policy, loop: bool) -> Column | None:
        totals = self._totals(policy, loop)
        finite = bool(np.isfinite(totals).all())
        self.endless |= loop or not finite
        return Column(policy, totals + loop * _LOOP_MARGIN * abs(totals), loop) if finite else None

    def _totals(self, policy: Policy, loop: bool) -> Floats:
        mdp, objective = self._mdp, self._objective
        if isinstance(objective, FiniteHorizon):
            totals, shares = np.zeros(len(self.sizes)), self.start
            for step, (flow, shares) in enumerate(self._walk(policy)):  # noqa: B007
                totals += self._earned(flow, mdp.period(step))
            if (final := objective.terminal_values) is not None:
                totals[0] += objective.sign * (shares @ np.where(mdp.rows.terminal, 0.0, final))
        else:
            passing, staying = self._flows(policy, loop)
            if isinstance(objective, Average):
                return self._earned(staying, mdp)
            totals = self._earned(passing, mdp)
            for i, paid in enumerate(self._paid(mdp) if len(staying.rows) else ()):
                if (paid[staying.rows] < 0).any() or (i == 0 and paid[staying.rows].any()):
                    totals[i] = -np.inf
                elif paid[staying.rows].any():
                    totals[i] += _AMPLE * self.sizes[i]
        if not loop and (ends := objective.terminal_rewards(mdp)) is not None:
            totals[0] += self.start[self.start > 0] @ ends[self.start > 0]
        return totals

    def _paid(self, period: MDP) -> list[Floats]:
        return [self._rewards(period), *(gain.by_row for gain in self._gains(period))]

    def _earned(self, flow: Flow, period: MDP) -> Floats:
        return np.array([*map(flow.earns, self._paid(period))])

    def _stationary_flows(self, policy: Policy, loop: bool) -> tuple[Flow, Flow]:
        """In the states that the policy leaves for good, and in those where it stays."""
        mdp, rule, context = self._mdp, policy.rows(), self._context.aside()
        chain: Transitions = self._objective.chain(mdp, policy)
        rule = np.where(chain.terminal, -1, np.where(rule < 0, mdp.rows.first_rows(), rule))
        if loop:
            shares = long_run.shares_of_time(chain, self.start, context).values
            return Flow.of(rule, shares), Flow.of(rule, 0 * shares)
        passing, staying = self._visits(chain)
        return Flow.of(rule, passing), Flow.of(rule, staying)

    def _walk(self, policy: Policy) -> Iterator[tuple[Flow, Floats]]:
        """Each step's discounted flow, and the shares of the states after it."""
        shares = self.start
        for step in range(self._objective.horizon or 0):
            self._context.poll()
            flow = Flow.of(policy.rows(step), shares)
            shares = self._objective.discount * flow.onward(self._mdp.period(step).rows)
            yield flow, shares
