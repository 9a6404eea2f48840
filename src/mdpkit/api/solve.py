"""`solve` and `evaluate`."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from mdpkit.api.arguments import as_model, checked_settings, state_values
from mdpkit.api.limits import checked_limits, solve_within, with_own_reward
from mdpkit.api.question import Asked
from mdpkit.api.solution import Solution
from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.control.monitor import Iteration
from mdpkit.errors import (
    ConvergenceError,
    ModelError,
    keyword_error,
    naming_unknown_keywords,
    setting,
)
from mdpkit.model.arrays import Bools
from mdpkit.model.greedy import Greedy
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, Rule
from mdpkit.model.policy_forms import as_policy, carried_over, require_open_actions, uniform_by_step
from mdpkit.model.uncertainty import Uncertainty
from mdpkit.objectives.dispatch import answer
from mdpkit.objectives.objective import Question
from mdpkit.solver.escalation import WarmStart


@naming_unknown_keywords
def solve(
    model: Any,
    *,
    discount: float | None = None,
    minimize: bool | None = None,
    horizon: int | None = None,
    terminal_values: Any = None,
    average: bool = False,
    until: Any = None,
    reach: Any = None,
    avoid: Any = None,
    reward: str | None = None,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    temperature: float | None = None,
    uncertainty: Any = None,
    optimistic: bool | None = None,
    method: str = "auto",
    sweeps: int | None = None,
    tol: float = 1e-6,
    initial_values: Any = None,
    initial_policy: Any = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    callback: Callable[[Iteration], object] | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    device: str | None = None,
    comm: Any = None,
) -> Solution:
    """Find the optimal values and a policy that earns them, with a proven error bound.

    `model` is an `MDP`, a Gymnasium environment or its id, or a list with one for each step.
    Returns a `Solution`.

    The question:
        discount: a factor from 0 to 1, such as 1 / (1 + rate); by default the model's, or else 1.
        minimize: treat the rewards as costs.
        horizon: the number of steps.
        terminal_values: paid after the last: a number, an array, a dict by name or a function.
        average: the long-run reward per step.
        until, reach: the reward until a target, or the probability of reaching it. A target is a
            label, an expression of labels, or a list of states.
        avoid: with `reach`, the states that must not be passed first.
        reward: one of the model's named rewards; minimised if the model is, unless you say.

    Limits, doubt and soft choices:
        at_most, at_least: limits on the totals of named rewards from the start: `{"spend": 4}`.
        temperature: choose in proportion to exp(Q / temperature); values include the entropy.
        uncertainty: `Intervals`, `L1` or `Confidence`, for the worst case; `optimistic` asks for
            the best. A model with intervals needs no keyword, and False sets them aside.

    How to answer it:
        method: "auto", "value_iteration", "policy_iteration", "truncated_policy_iteration"
            (with `sweeps` for each policy) or "linear_program".
        tol: the error allowed in each value; 1e-6 by default.
        initial_values, initial_policy: where to begin. They never change the answer.
        max_iterations, time_limit: raise `ConvergenceError` beyond these.
        callback: called with an `Iteration` after each one; `progress=True` draws a bar.
        threads, device, comm: the cores, "cpu" or "cuda", or an MPI communicator to use.
    """
    return _answer(None, locals())


def evaluate(model: Any, policy: Any, **keywords: Any) -> Solution:
    """Find the values of `policy`, with a proven error bound. The keywords are those of `solve`.

    `policy` is one action index per state, a states x actions table of probabilities, a dict by
    name, a function of the state's name, `greedy(Q)`, an agent with `decide` or `predict`,
    "uniform", or a `Solution`. With `horizon`, a 2-D integer array is steps x states,
    and a 3-D one has each step's probabilities.
    A `Solution` is evaluated under its own question, unless a keyword here asks one.
    """
    if unknown := keywords.keys() - _DEFAULTS:
        raise keyword_error(unknown, keywords, _DEFAULTS, takes_model=True)
    if policy is None:
        raise ModelError('evaluate needs a policy, such as "uniform"; solve finds the best one.')
    return _answer(policy, {**_DEFAULTS, **keywords, "model": model})


_, *_KEYWORDS = inspect.signature(solve).parameters.values()
_DEFAULTS = {keyword.name: keyword.default for keyword in _KEYWORDS}
_OWN = inspect.signature(evaluate)
# So that help and notebooks list them.
evaluate.__signature__ = _OWN.replace(parameters=[*_OWN.parameters.values()][:2] + _KEYWORDS)  # type: ignore[attr-defined]


def _answer(policy: Any, given: dict[str, Any]) -> Solution:
    """`given` holds the arguments of `solve`, by name."""
    with _UNGUARDED if given["comm"] is None else _on_all_ranks(given["comm"]):
        settings = checked_settings(*_settings_of(given))
    limits = checked_limits(given, policy is not None)
    asked, callback = Asked._make(_question_of(given)), given["callback"]
    if isinstance(policy, Solution):
        asked = asked.completed(policy.asked_of(given["model"]))
    if isinstance(policy, Greedy) and policy.minimize is None and asked.reach is None:
        policy = replace(policy, minimize=asked.minimize)

    def prepared(mdp: MDP) -> MDP:
        return _for_nature(mdp, context) if isinstance(asked.uncertainty, Uncertainty) else mdp

    def ask(mdp: MDP) -> Question:
        mdp = mdp if asked.reward is None else mdp.replace(rewards=asked.reward)
        objective, chosen = asked.objective(mdp), None
        if objective.uncertainty and (new := {*objective.uncertainty.notes} - {*mdp.about.notes}):
            about = replace(mdp.about, notes=(*mdp.about.notes, *new))
            mdp = replace(mdp, about=about)
        if policy is not None:
            chosen = policy_of(mdp, policy, objective.horizon, objective.absorbing)
        first = given["initial_policy"] if policy is None and objective.horizon is None else None
        start = _start(mdp, given["initial_values"], first)
        if start.policy is not None and start.values is None and given["comm"] is None:
            start = _from_mix(Question(mdp, objective, None, start), first, context)
        return Question(mdp, objective, chosen, start)

    with _progress_bar() if given["progress"] else _UNGUARDED as bar:
        both = (lambda now: (bar(now), callback(now))) if bar and callback else None
        context = Context.begin(settings, both or bar or callback)
        if limits:
            mdp = with_own_reward(as_model(given["model"]), [limit.name for limit in limits])
            solution = solve_within(ask(mdp), limits, context, asked)
        elif given["comm"] is None:
            question = ask(as_model(given["model"], prepared))
            solution = Solution(question, answer(question, context), context, asked)
        else:
            from mdpkit.api.ranks.gathering import solve_on_ranks

            solution = solve_on_ranks(given["model"], given["comm"], ask, context, asked)
    solution.require_proof()
    return solution


_SETTINGS = "method", "sweeps", "tol", "max_iterations", "time_limit", "threads", "device", "comm"
_UNGUARDED = nullcontext()
_settings_of, _question_of = itemgetter(*_SETTINGS), itemgetter(*Asked._fields)


def _for_nature(mdp: MDP, context: Context) -> MDP:
    if mdp.about.sampler is None:
        return mdp
    from mdpkit.sources.rules.weighing import with_transition_rewards

    try:
        return with_transition_rewards(mdp, context.poll)
    except Abandoned:
        failure = context.exhausted()
        raise ConvergenceError(f"{failure and failure.message}.") from None


def _on_all_ranks(comm: Any) -> Any:
    from mdpkit.hardware.mpi import together

    return together(comm)


def _progress_bar() -> Any:
    from mdpkit.display.progress import progress_bar

    return progress_bar()


def policy_of(
    mdp: MDP, given: Any, horizon: int | None = None, absorbing: Bools | None = None
) -> Policy:
    """A policy in any form that `evaluate` takes. Entries for `absorbing` states are ignored."""
    if isinstance(given, Solution):
        policy = carried_over(given.decisions, given.mdp, mdp)
    elif isinstance(given, str) and given == "uniform" and mdp.periods and horizon:
        policy = uniform_by_step(mdp, horizon)
    elif absorbing is None:
        policy = as_policy(mdp, given, horizon)
    else:
        kept = np.flatnonzero(~absorbing[mdp.rows.row_states])
        outside = as_policy(mdp.keeping(kept), given, horizon)

        def everywhere(rule: Rule) -> Rule:
            weights = mdp.rows.marking(np.where(absorbing, mdp.rows.first_rows(), -1)).astype(float)
            weights[kept] = outside.weights_of(rule)
            return weights if rule.dtype.kind == "f" else mdp.rows.first_rows(weights > 0)

        policy = outside.translated(mdp.rows, everywhere)
    if not policy.stationary and policy.horizon != horizon:
        raise ModelError(
            "This policy changes with the step; evaluate it with its own "
            f"{setting('horizon', policy.horizon)}."
        )
    require_open_actions(mdp, policy, horizon or 0, absorbing)
    return policy


def _start(mdp: MDP, values: Any, policy: Any) -> WarmStart:
    if values is not None:
        values = values.values if isinstance(values, Solution) else values
        values = state_values(mdp, values, "initial_values")
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if policy is not None:
        weights = (
            policy.weights if isinstance(policy, Solution) else as_policy(mdp, policy).weights()
        )
        policy = mdp.rows.best_rows(weights) if len(weights) == mdp.n_pairs else None
    return WarmStart(values, policy)


def _from_mix(question: Question, given: Any, context: Context) -> WarmStart:
    """As in the book, policy iteration improves on a mixed policy's values, if it has any."""
    if "policy_iteration" in context.settings.method and not isinstance(given, Solution):
        policy = as_policy(question.mdp, given)
        with suppress(ModelError):
            if (policy.weights() % 1).any():
                found = answer(Question(question.mdp, question.objective, policy), context.aside())
                values = question.objective.sign * found.result.certificate.values
                return _start(question.mdp, values, None)
    return question.start
