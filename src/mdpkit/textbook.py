"""The dynamic programming functions that courses teach, with their usual signatures.

`env` is a Gymnasium env or id, anything with a `P` table, or an `MDP`. Each call reads the env
afresh, so inside a loop pass `mdpkit.from_gym(env)`. `V` holds a value for each state, and a
policy is a states x actions table of probabilities. A terminal state has a uniform row, and its
V and Q are 0 unless it has a reward. `theta` is a proven bound on the error, not just the size of
the last change.
"""

from typing import Any

import numpy as np

from mdpkit.api.arguments import state_values
from mdpkit.api.solution import Solution
from mdpkit.api.solve import as_model, evaluate, policy_of, solve
from mdpkit.errors import ModelError
from mdpkit.methods.plain_sweeps import Lookahead, plain_sweeps, terminal_values
from mdpkit.model.arrays import Floats
from mdpkit.model.mdp import MDP
from mdpkit.sources.counts import checked_count


def policy_evaluation(env: Any, policy: Any, gamma: float = 1, theta: float = 1e-8) -> Floats:
    """V: the expected return from each state, following `policy`."""
    return evaluate(_model(env), policy, discount=gamma, tol=theta).values.copy()


def q_from_v(env: Any, V: Any, s: int | None = None, gamma: float = 1) -> Floats:
    """Q(s, a) = E[r + gamma V(s')] for each action of state number `s`, or for every state."""
    mdp = _model(env).replace(discount=gamma)
    Q = _complete_q(mdp, Lookahead(mdp, state_values(mdp, V, "V")).q)
    if s is not None and s not in range(mdp.n_states):
        raise ModelError(f"s is {s!r}; give a state's number, from 0 to {mdp.n_states - 1}.")
    return Q if s is None else Q[int(s)]


def policy_improvement(env: Any, V: Any, gamma: float = 1) -> Floats:
    """The policy that is greedy for `V`. Tied actions share the probability equally."""
    mdp = _model(env).replace(discount=gamma)
    return _complete_policy(mdp, Lookahead(mdp, state_values(mdp, V, "V")).policy)


def policy_iteration(env: Any, gamma: float = 1, theta: float = 1e-8) -> tuple[Floats, Floats]:
    """(policy, V): evaluate and improve in turn, until the policy is optimal."""
    return _policy_and_values(
        solve(_model(env), discount=gamma, tol=theta, method="policy_iteration")
    )


def truncated_policy_evaluation(
    env: Any, policy: Any, V: Any, max_it: int = 1, gamma: float = 1, in_place: bool = True
) -> Floats:
    """A new V, after exactly `max_it` sweeps of evaluation, in the order of the states."""
    mdp = _model(env).replace(discount=gamma)
    values = state_values(mdp, V, "V")
    sweeps = plain_sweeps(mdp, values, policy_of(mdp, policy).weights(), in_place=in_place)
    for _ in range(checked_count(max_it, "max_it", least=0)):
        values = next(sweeps).values
    return values


def truncated_policy_iteration(
    env: Any, max_it: int = 10, gamma: float = 1, theta: float = 1e-8
) -> tuple[Floats, Floats]:
    """(policy, V): policy iteration with only `max_it` sweeps for each evaluation."""
    return _policy_and_values(
        solve(
            _model(env),
            discount=gamma,
            tol=theta,
            method="truncated_policy_iteration",
            sweeps=max_it,
        )
    )


def value_iteration(env: Any, gamma: float = 1, theta: float = 1e-8) -> tuple[Floats, Floats]:
    """(policy, V): repeat V(s) = max over a of Q(s, a), until V is optimal."""
    return _policy_and_values(
        solve(_model(env), discount=gamma, tol=theta, method="value_iteration")
    )


def evaluate_bellman(env: Any, policy: Any, gamma: float = 1) -> tuple[Floats, Floats]:
    """(V, Q) of `policy`, by solving the linear Bellman equations directly."""
    answer = evaluate(_model(env), policy, discount=gamma, tol=1e-8, method="policy_iteration")
    return answer.values.copy(), answer.q


def optimal_bellman(env: Any, gamma: float = 1) -> tuple[Floats, Floats]:
    """The optimal (V, Q), by solving the Bellman optimality equations as a linear program."""
    best = solve(_model(env), discount=gamma, tol=1e-8, method="linear_program")
    return best.values.copy(), best.q


def _model(env: Any) -> MDP:
    if (mdp := as_model(env)).horizon is not None:
        raise ModelError("These functions have no horizon, but the model has one; use solve.")
    return mdp


def _policy_and_values(best: Solution) -> tuple[Floats, Floats]:
    one_hot = best.policy[:, None] == np.arange(best.mdp.n_actions)
    return _complete_policy(best.mdp, one_hot), best.values.copy()


def _complete_policy(mdp: MDP, policy: Any) -> Floats:
    return np.where(mdp.rows.terminal[:, None], 1 / max(mdp.n_actions, 1), policy)


def _complete_q(mdp: MDP, Q: Floats) -> Floats:
    """An action that a state lacks is the worst possible, so that `argmax` never picks it."""
    Q = np.where(np.isnan(Q), np.inf if mdp.minimize else -np.inf, Q)
    return np.where(mdp.rows.terminal[:, None], terminal_values(mdp)[:, None], Q)
