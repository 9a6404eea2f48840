"""The best policy that keeps limits on the totals of named rewards; see `proof/limits.py`.

The answer is that of evaluating the policy, with a bound that covers its gap to the optimum too. So
all else that is read from it, such as Q values, is the policy's own.
"""

import decimal
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import NamedTuple, NoReturn, cast

import numpy as np

from mdpkit.control.budget import NO_PROOF, Abandoned, Cause, Failure
from mdpkit.control.context import Context
from mdpkit.errors import ConvergenceError, ModelError, UndefinedValueError, setting
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.limits import Kept, Limit
from mdpkit.model.names import unknown_name
from mdpkit.model.policy import Policy
from mdpkit.model.uncertainty import OwnIntervals
from mdpkit.objectives.average import Average
from mdpkit.objectives.dispatch import Verdict, answer
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.objective import Question, Result
from mdpkit.objectives.priced import Priced
from mdpkit.objectives.stationary import Discounted
from mdpkit.objectives.total import Total
from mdpkit.objectives.until import Until
from mdpkit.proof import limits as theorem
from mdpkit.proof.certificate import Certificate
from mdpkit.runtime.memory import require_memory
from mdpkit.solver.corners import Endless, corners
from mdpkit.solver.mixture import Unbounded
from mdpkit.solver.prices import RELATIVE, Outcome, Search

NAME = "column_generation"
_LINEAR = Discounted, Total, Until, FiniteHorizon, Average  # totals add up as their rewards do
_MISSED = Failure(Cause.PRECISION, "No policy was proved to be the best within the limits")
_PLAIN = "minimize", "discount", "horizon", "terminal_values", "target", "target_name"


class Plan(NamedTuple):
    question: Question  # about the policy that was found
    verdict: Verdict
    limits: tuple[Kept, ...]


class _Claim(NamedTuple):
    """What the search says of a policy."""

    limits: Sequence[Limit]
    prices: Floats
    ceiling: float  # this alone is proved
    gains: Floats


@np.errstate(all="ignore")
def within_limits(question: Question, limits: Sequence[Limit], context: Context) -> Plan:
    plan = _plan(question, limits, context)
    if plan.verdict.failure is _MISSED and (eased := _eased(question, plan.limits, context)):
        words = (
            f"{_MISSED.message}, as happens at the edge of what is possible, where prices are "
            f"huge. With {_listed(eased)}, one is"
        )
        return plan._replace(verdict=Verdict(plan.verdict.result, Failure(Cause.PRECISION, words)))
    return plan


def _eased(question: Question, kept: Sequence[Kept], context: Context) -> list[Limit]:
    """Slightly looser limits that are proved to have an answer, if any are found."""
    for digits in 7, 5, 3:
        limits = [x._replace(bound=_looser(x, x.bound, digits, 10**-digits)) for x, *_ in kept]
        with suppress(UndefinedValueError):
            if not (
                context.exhausted() or _plan(question, limits, context.aside()).verdict.failure
            ):
                return limits
    return []


def _looser(limit: Limit, total: float, digits: int, share: float) -> float:
    """`total` moved by a `share` of itself, and rounded, towards where `limit` is easier."""
    rounding = decimal.ROUND_CEILING if limit.at_most else decimal.ROUND_FLOOR
    moved = total - limit.sign * share * abs(total) if math.isfinite(total) else total
    return float(decimal.Context(digits, rounding).create_decimal_from_float(moved))


def _plan(question: Question, limits: Sequence[Limit], context: Context) -> Plan:
    market = _market(question, limits, context)
    search, outcome = _search(market, limits, context)
    if outcome is Outcome.INFEASIBLE:
        raise UndefinedValueError(_best_that_can_be_met(question, limits, context))
    if outcome is Outcome.WORTHLESS:
        raise UndefinedValueError(
            f"No policy that keeps {_listed(limits)} has a finite {question.objective.describe()} "
            "from the start."
        )
    if outcome is Outcome.STALLED and market.endless and not context.exhausted():
        _refuse_endless(limits, search)
    mixed, policy = search.mixed(), market.latest
    totals = search.mixture.totals()
    with suppress(Abandoned):
        policy = market.following.blend(mixed, policy) if mixed else policy

    def proved(policy: Policy) -> Plan:
        claim = _Claim(limits, search.prices, search.ceiling, totals[1:])
        return _proved(question, market, policy, claim, context)

    plan, objective = proved(policy), question.objective
    may_stay = objective.discount == 1 and objective.horizon is None and len(mixed) > 1
    if plan.verdict.failure is not _MISSED or outcome is not Outcome.FOUND or not may_stay:
        return plan
    if _earns(plan, totals, market) or not (staying := market.following.staying(mixed)).any():
        return plan
    committed = _committed(question, staying, limits, context)
    if committed and not (plan := proved(committed)).verdict.failure:
        return plan
    best, shares = objective.sign * totals[0] + 0.0, [f"{w:.1%}" for w, c in mixed if not c.loop]
    drawn = f" (drawn once at the start, with chances {', '.join(shares)})" * (len(shares) > 1)
    raise UndefinedValueError(
        f"No stationary policy was found to {'cost' if objective.minimize else 'earn'} {best:.7g}, "
        "the bound for these limits: that mixes policies which keep to different states for "
        f"ever{drawn}. {_cure()}"
    )


def _earns(plan: Plan, totals: Floats, market: Priced) -> bool:
    """Whether its policy has the mixture's `totals`, so that only precision is lacking."""
    own = theorem.total(plan.verdict.result.certificate, market.start, totals[0])[0]
    earned = [own, *(kept.limit.sign * kept.total for kept in plan.limits)]
    return bool((abs(earned - totals) <= 1e-9 * (market.sizes + abs(totals))).all())


def _committed(
    question: Question, staying: Bools, limits: Sequence[Limit], context: Context
) -> Policy | None:
    """No stationary policy both stays in a state and leaves it for good. So try always staying."""
    mdp, rows = question.mdp, question.mdp.rows
    kept = np.flatnonzero(staying | ~rows.states_with(staying)[rows.row_states])
    if len(kept) == rows.n_rows:
        return None
    try:
        plan = _plan(Question(mdp.keeping(kept), question.objective), limits, context)
    except UndefinedValueError:
        return None
    weights = np.zeros(rows.n_rows)
    weights[kept] = plan.verdict.result.policy().weights()
    return Policy(rows, weights)


@np.errstate(all="ignore")
def trade_off(question: Question, other: Limit, context: Context) -> list[Plan]:
    """The corners by rising reward. Each is the best within the `other` limit, at its own total."""
    market, plans = _market(question, [other], context), []
    leeway = context.settings.tol * (min(1.0, market.sizes[1]) or 1.0)
    try:
        found, most = corners(market, leeway)
        if not most - found[0].column.totals[1] <= max(leeway, RELATIVE * abs(most)):
            raise Endless if market.endless else Abandoned
    except Abandoned:
        raise ConvergenceError(f"{(context.exhausted() or NO_PROOF).message}.") from None
    except Endless:
        raise UndefinedValueError(
            f"This frontier has no end, as some policies' totals are infinite. {_cure()}"
        ) from None
    what = f"A solution for each of {len(found):,} corners"
    require_memory(32 * len(found) * question.mdp.n_states, what, "A larger tol has fewer.")
    for column, price, ceiling in found:
        limit = other._replace(bound=float(other.sign * column.totals[1]) + 0.0)
        claim = _Claim([limit], np.array([price]), ceiling, column.totals[1:])
        plan = _proved(question, market, column.policy, claim, context)
        plans.append(_lightened(plan, context.later()))
    return plans


def _market(question: Question, limits: Sequence[Limit], context: Context) -> Priced:
    mdp, objective = question.mdp, question.objective
    if type(objective) not in _LINEAR:
        raise ModelError(
            f"Limits and frontiers cannot be proved for the {objective.describe()}. For the chance "
            "of an event, give a reward of 1 when it happens, and ask for the total."
        )
    for field in fields(objective):
        if field.name not in _PLAIN and getattr(objective, field.name):
            own = isinstance(objective.uncertainty, OwnIntervals)
            cure = f" {setting('uncertainty', False)} sets this model's intervals aside." * own
            raise ModelError(
                f"Limits and frontiers cannot be combined with {setting(field.name)}.{cure}"
            )
    for name in (name for name, _, _ in limits if name not in mdp.named_row_rewards):
        cure = f" In a table, head its column 'reward:{name}'." * (not mdp.named_row_rewards)
        raise ModelError(unknown_name("reward structure", name, mdp.named_row_rewards) + cure)
    if mdp.start is None:
        raise ModelError(
            f"Totals are from the start, and this model has none. Give it one: {setting('start')}."
        )
    context.monitor.note_method(NAME)
    return Priced(question, limits, context)


def _search(market: Priced, limits: Sequence[Limit], context: Context) -> tuple[Search, Outcome]:
    floors = np.array([limit.floor for limit in limits])
    search = Search(market, floors, context.settings.tol)
    try:
        return search, search.run()
    except Abandoned:
        return search, Outcome.STALLED
    except Unbounded:
        raise UndefinedValueError(
            "No policy is best: one can go round a loop that gains for ever, and comes no nearer "
            f"to any limit. {_cure()}"
        ) from None


def _proved(
    question: Question, market: Priced, policy: Policy, claim: _Claim, context: Context
) -> Plan:
    """The gap adds up several errors, so each evaluation gets only a share of the tolerance."""
    tol, start, side = context.settings.tol, market.start, context.aside()
    side = side._replace(settings=side.settings._replace(tol=tol / 8))
    question = Question(question.mdp, question.objective, policy)
    result, _ = answer(question, side)
    totals = [market.evaluate(limit, policy, side) for limit in claim.limits]
    needed, kept = [], []
    for i, (limit, found) in enumerate(zip(claim.limits, totals, strict=True)):
        sign, size = limit.sign, market.sizes[1 + i]
        largest = max(abs(limit.bound), size, found.size)
        leeway = max(tol * (min(1.0, largest) or 1.0), RELATIVE * abs(limit.bound))
        needed.append(limit.floor - leeway)
        total, error = theorem.total(found, start, claim.gains[i])
        kept.append(Kept(limit, sign * total + 0.0, error, float(claim.prices[i])))
    own, failure = result.certificate, None
    proof = theorem.prove(own, totals, np.array(needed), claim.ceiling, start)
    tolerance = result.tolerance._replace(absolute=8 * result.tolerance.absolute)
    if not tolerance.accepts(own, context.vectors):
        failure = context.exhausted() or NO_PROOF
    elif not proof.gap <= market.allowed(theorem.least(own, start)) < math.inf:
        failure = context.exhausted() or _MISSED
    result = result._replace(certificate=proof.certificate, policy=lambda: policy)
    return Plan(question, Verdict(result, failure), tuple(kept))


def _lightened(plan: Plan, context: Context) -> Plan:
    """Without the policy's equation, of which a frontier would hold thousands."""
    question, (result, failure), limits = plan

    def again() -> Result:
        return answer(question, context).result

    def bias() -> Certificate:
        return cast(Callable[[], Certificate], again().bias)()

    light = Result(*result[:3], lambda: again().action_values(), result.bias and bias)
    return Plan(question, Verdict(light, failure), limits)


# Why there is no answer


def _best_that_can_be_met(question: Question, limits: Sequence[Limit], context: Context) -> str:
    """Of the first limit that fails by itself; or else of the first that fails beside others."""
    alone = [(limit, limits[:0]) for limit in limits]
    for limit, others in alone + [(limits[i], limits[:i]) for i in range(1, len(limits))]:
        (best, ceiling), tol = _utmost(question, limit, others, context), context.settings.tol
        # A sole limit is known to fail, if by too little for this solve to show.
        if (best if len(limits) == 1 else ceiling) < limit.floor:
            beside = f"with {_listed(others)}, " * bool(others)
            total = limit.sign * best + 0.0
            digits = max(7 - round(math.log10(tol) + 6), 1)
            tried = range(digits, max(digits, 17) + 1)  # rounded so that the figure can be met
            texts = (f"{_looser(limit, total, each, -RELATIVE):.{each}g}" for each in tried)
            shown = next((t for t in texts if limit.sign * (float(t) - limit.bound) < 0), total)
            word = "least" if limit.at_most else "most"
            return f"No policy keeps {limit}: {beside}the {word} that it can be is {shown}."
    return f"No policy keeps {_listed(limits)}."


def _utmost(
    question: Question, limit: Limit, others: Sequence[Limit], context: Context
) -> tuple[float, float]:
    """The most gain towards `limit` within the `others`, and a proved ceiling; or NaN."""
    mdp, objective = question.mdp.replace(rewards=limit.name), question.objective
    if isinstance(objective, FiniteHorizon):
        objective = replace(objective, terminal_values=None)
    side = context.aside()
    asked = Question(mdp, replace(objective, minimize=limit.at_most))
    with suppress(UndefinedValueError):
        search, outcome = _search(_market(asked, others, side), others, side)
        if outcome is Outcome.FOUND:
            return float(search.mixture.totals()[0]), search.ceiling
        if outcome is Outcome.WORTHLESS:
            return -math.inf, -math.inf
    return math.nan, math.nan


def _refuse_endless(limits: Sequence[Limit], search: Search) -> NoReturn:
    nearest = ""
    if search.mixture.weights() and not search.mixture.feasible:
        totals = zip(limits, search.mixture.totals()[1:], strict=True)
        nearest = " and ".join(f"{x.name!r} {x.sign * total + 0:.7g}" for x, total in totals)
        nearest = f" The nearest found with finite totals has {nearest}."
    raise UndefinedValueError(
        f"No best policy with {_listed(limits)} could be proved, as some go on for ever while "
        f"their totals add up.{nearest} {_cure()}"
    )


def _listed(limits: Sequence[Limit]) -> str:
    return " and ".join(map(str, limits))


def _cure() -> str:
    return f"Discount the future (as with {setting('discount', 0.99)}), or give a horizon."
