"""Solving a model that is spread over MPI ranks, and gathering the answer on all of them."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from mdpkit.api.question import Asked
from mdpkit.api.ranks.agreement import require_same
from mdpkit.api.ranks.spread import Share, spread
from mdpkit.api.reading.values import Known
from mdpkit.api.solution import Solution
from mdpkit.control.budget import Deadline
from mdpkit.control.context import Context
from mdpkit.control.monitor import Iteration
from mdpkit.errors import ModelError
from mdpkit.hardware.mpi import fair_threads, gather, or_abort, raise_on_all, together
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, Rule
from mdpkit.objectives.dispatch import answer, require_support
from mdpkit.objectives.objective import Question, Result
from mdpkit.operators.sparse import SparseRows
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.reductions import rearranged
from mdpkit.solver.escalation import WarmStart


class GatheredSolution(Solution):
    """The answer to a model whose transitions no rank holds in full."""

    def loss(self) -> Floats:
        raise ModelError("The loss needs the optimum: solve on the same ranks, and subtract.")

    def _incomplete(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError("This needs all the transitions, but each rank held only its own.")

    occupancy = total = simulate = _at = _incomplete


def solve_on_ranks(
    source: Any, comm: Any, ask: Callable[[MDP], Question], context: Context, asked: Asked
) -> Solution:
    """`ask` turns a model into the user's question about it."""
    share = source if isinstance(source, Share) else spread(source, comm)
    comm, settings, threads = share.ranks.comm, context.settings, fair_threads(share.ranks.comm)
    failures: list[Exception] = []
    callback = context.monitor.callback
    callback = callback and partial(_guarded, callback, context.budget.deadline, failures)
    share.ranks.threads = threads = settings.threads or threads
    shared = Context(
        settings._replace(threads=threads),
        context.budget,
        context.monitor._replace(callback=callback, lift=None),
        share.ranks,
        SparseRows,
    )
    with together(comm):
        question = ask(share.whole)
        require_support(question, shared)
        local = _localised(question, share, asked.reward)
    facts = settings._replace(threads=None)._asdict() | _facts(question) | {"reward": asked.reward}
    require_same(comm, "questions", facts)
    with or_abort(comm), np.errstate(all="ignore"):
        found = answer(local, shared)
        result = _gathered(found.result, question, share)
    raise_on_all(comm, failures[0] if failures else None)
    kind = Solution if share.complete else GatheredSolution
    return kind(question, found._replace(result=result), context, asked)


def _facts(question: Question) -> dict[str, Any]:
    policy = question.policy
    rules = policy and [policy.rule((policy.horizon or 1) - left) for left in policy.change_points]
    return {
        "objective": question.objective,
        "policy": policy and (policy.change_points, rules),
        "initial values or policy": question.start,
    }


def _localised(question: Question, share: Share, reward: str | None) -> Question:
    """The question about this rank's states alone, numbered from 0."""
    (mdp, objective, policy, start, _), own = question, share.ranks.own
    part = share.part if reward is None else share.part.replace(rewards=reward)
    states, pairs = slice(own.start, own.stop), slice(*mdp.rows.state_ptr[[own.start, own.stop]])
    paid = mdp.terminal_rewards  # of the question's own rewards
    if paid is not None and np.isinf(paid).any():
        name = mdp.states[int(np.isinf(paid).argmax())]
        raise ModelError(
            f"State {name!r} has no allowed action. Finding the states that cannot avoid it needs "
            "the whole graph: solve this model in one process."
        )
    rows = dataclasses.replace(part.rows, state_ptr=part.rows.state_ptr[own.start : own.stop + 1])
    local = MDP(
        *(range(len(own)), mdp.actions, rows.measured(part.rows.mass_error)),
        *(part.row_actions, part.row_rewards),
        terminal_rewards=None if paid is None else paid[states],
        averaging=part.averaging,
    )

    def own_part(rule: Rule) -> Rule:
        return rule[pairs] if rule.dtype.kind == "f" else np.maximum(rule[states] - pairs.start, -1)

    start = WarmStart(
        None if start.values is None else start.values[states],
        None if start.policy is None else own_part(start.policy),
    )
    policy = policy and policy.translated(rows, own_part)
    return Question(local, objective.of_states(states), policy, start)


def _gathered(result: Result, question: Question, share: Share) -> Result:
    """All is worked out now, while every rank takes part."""
    comm, pairs = share.ranks.comm, question.mdp.rows

    def joined(work: Callable[[], Certificate]) -> Certificate:
        found = work()
        by_state = any(comm.allgather(isinstance(found.error, np.ndarray)))
        return rearranged(found, partial(gather, comm), by_state=by_state)

    policy = question.policy
    if policy is None:
        own, first = result.policy(), pairs.state_ptr[share.ranks.own.start]
        policy = Policy(pairs, horizon=own.horizon)

        def everyones(steps_left: int) -> Ints:
            rows = own.rows((own.horizon or 1) - steps_left).astype(np.int64)
            return gather(comm, np.where(rows < 0, -1, rows + first))  # type: ignore[no-any-return]

        for steps_left in sorted(set().union(*comm.allgather(own.change_points))):
            policy.add(steps_left, everyones(steps_left))
    return result._replace(
        certificate=joined(lambda: result.certificate),
        policy=Known(lambda: policy),
        action_values=Known(partial(joined, result.action_values)),
        bias=result.bias and Known(partial(joined, result.bias)),
    )


def _guarded(
    callback: Callable[[Iteration], object],
    deadline: Deadline,
    failures: list[Exception],
    iteration: Iteration,
) -> None:
    try:
        callback(iteration)
    except Exception as error:
        failures.append(error)
        deadline.cancelled = True
