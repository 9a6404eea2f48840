"""The optimum of a question in which named rewards have prices."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.errors import UndefinedValueError
from mdpkit.graph.end_components import almost_surely_reaching
from mdpkit.graph.forward_search import reachable_from
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Floats, frozen
from mdpkit.model.limits import Limit
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging
from mdpkit.model.policy import Policy
from mdpkit.objectives.average import Average
from mdpkit.objectives.dispatch import answer
from mdpkit.objectives.following import Following, gain
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.objective import Question, Result
from mdpkit.proof import limits
from mdpkit.proof.certificate import Certificate
from mdpkit.solver.escalation import COLD, WarmStart
from mdpkit.solver.prices import RELATIVE, Column, Reply

_USUAL_STEPS = 1000  # for a guess at how large a total can be
_LOOP_MARGIN = 2e-12  # added to what a loop pays, so that at its prices it loses, and is not fair


class Priced:
    """The `Market` of a question.

    Every solve here is put as one of costs, so that with `until`, missing the target is the worst.
    """

    def __init__(self, question: Question, limited: Sequence[Limit], context: Context) -> None:
        mdp, objective = self._mdp, self._objective = question.mdp, question.objective
        assert mdp.start is not None
        self._context, self.start = context, mdp.start
        following = self.following = Following(question, limited, mdp.start, context)
        self.sizes: Floats = following.sizes
        self.signed: Floats = (self.sizes * ((following.highs > 0) & (following.lows < 0)))[1:]
        self._warm, self._forbidden = question.start.times(-objective.sign), list[int]()
        self._largest: float | None = None  # value without limits; if 0, the rewards set the scale
        self.endless = False
        """Whether some policy has had an infinite total."""
        self.latest = Policy(mdp.rows, mdp.rows.first_rows())
        """The best policy at the last prices."""

    def allowed(self, value: float) -> float:
        largest = max(self._largest or self.sizes[0] or 1.0, abs(value))
        return max(self._context.settings.tol * min(1.0, largest), RELATIVE * abs(value))

    def forbid(self, floors: Floats) -> bool:
        if self._forbidden or isinstance(self._objective, Average) or not self._objective.discount:
            return False
        self._forbidden = np.flatnonzero((self.following.highs[1:] == 0) & (floors == 0)).tolist()
        return bool(self._forbidden)

    def reply(self, weights: Floats, floors: Floats, precision: float) -> Reply:
        ceiling, column = self._reply(weights, floors, precision)
        if column is not None or ceiling == -math.inf:
            return Reply(ceiling, column)
        # The policy loops for ever on something that has no price, so give that a tiny one.
        spans = _USUAL_STEPS * self.sizes + abs(np.append(0.0, floors))
        nudged = np.where(weights > 0, weights, precision / len(weights) / (spans + (spans == 0)))
        if not weights[1:].all():
            closer, column = self._reply(np.append(weights[0], nudged[1:]), floors, precision)
            ceiling = min(ceiling, closer)
        if not weights[0] and (column is None or column.loop):
            column = self._reply(nudged / nudged[0], floors, precision / nudged[0]).column or column
        return Reply(ceiling, column)

    def cautious(self) -> Column | None:
        def paying(period: MDP) -> tuple[Floats, Averaging]:
            rewards, *gains = self.following.paid_in(period)
            return -1.0 * np.any([rewards != 0, *(each < 0 for each in gains)], 0), Averaging()

        return self._column(answer(self._question(paying, False), self._context.aside()).result)

    def evaluate(self, limit: Limit, policy: Policy, context: Context) -> Certificate:
        """The total of one gain."""

        def paying(period: MDP) -> tuple[Floats, Averaging]:
            return gain(limit, period).by_row, period.averaging.get(limit.name, Averaging())

        question = self._question(paying, False)._replace(policy=policy)
        return answer(question, context).result.certificate

    def _reply(self, weights: Floats, floors: Floats, precision: float) -> Reply:
        own, context = bool(weights[0]), self._context
        if context.exhausted():
            raise Abandoned
        forbidden = [] if own else self._forbidden

        def paying(period: MDP) -> tuple[Floats, Averaging]:
            rewards = self._objective.sign * weights[0] * period.row_rewards
            rewards = limits.priced(rewards, gains := self.following.gains(period), weights[1:])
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
            kept = almost_surely_reaching(Graph(rows), target, moving)
        origins = np.flatnonzero(kept)
        inner = replace(mdp, rows=rows, endings=None, terminal_rewards=None, doubt=None)
        inner = replace(inner, entry_rewards=None, ending_rewards=None).keeping(origins)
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

    def _column(self, found: Result) -> Column | None:
        worth = found.certificate.values[self.start > 0]
        if np.isneginf(worth).any():
            self.endless = True
            return None
        self.latest = found.policy()
        return self._followed(self.latest, bool(np.isposinf(worth).any()))

    def _followed(self, policy: Policy, loop: bool) -> Column | None:
        totals = self.following.totals(policy, loop)
        finite = bool(np.isfinite(totals).all())
        self.endless |= loop or not finite
        return Column(policy, totals + loop * _LOOP_MARGIN * abs(totals), loop) if finite else None
