"""The dynamic programming functions that courses teach, with their usual signatures.

The algorithms themselves are in `classic.py`. These functions run them, and hand what they find to
the solver, which proves it and first finishes any work that is left. So `theta` is a bound on the
error, not just the size of the last change, and a policy earns the values that come with it.

`env` is a Gymnasium env or id, anything with a `P` table, or an `MDP`. Each call reads the env
afresh, so inside a loop pass `mdpkit.from_gym(env)`. `gamma` defaults to the model's discount.
`V` holds a value for each state, and a policy is a states x actions table of probabilities. A
terminal state has a uniform row, and its V and Q are 0 unless it has a reward.
"""

from itertools import islice
from typing import Any

import numpy as np

from mdpkit import classic
from mdpkit.api.arguments import positive_number, state_values
from mdpkit.api.solve import evaluate, policy_of, solve
from mdpkit.api.steps import q_table, swept_model
from mdpkit.errors import ModelError, naming_unknown_keywords
from mdpkit.model.arrays import Floats
from mdpkit.model.export import pair_table
from mdpkit.model.mdp import MDP
from mdpkit.sources.counts import checked_count

__all__ = [  # noqa: RUF022
    "policy_evaluation", "q_from_v", "policy_improvement", "policy_iteration", "value_iteration",
    "truncated_policy_evaluation", "truncated_policy_iteration", "evaluate_bellman",
    "optimal_bellman",
]  # fmt: skip

# A plain loop may need hours. The solver takes over after this many sweeps, or outcomes in all.
_MOST_SWEEPS, _MOST_OUTCOMES = 5000, 500_000_000


@naming_unknown_keywords
def policy_evaluation(
    env: Any, policy: Any, gamma: float | None = None, theta: float = 1e-8
) -> Floats:
    """V: the expected return from each state, following `policy`."""
    mdp, V = _start(env, gamma, theta)
    loop = classic.policy_evaluation(mdp, _weights(mdp, policy), V, theta, in_place=True)
    proved = evaluate(mdp, policy, discount=mdp.discount, tol=theta, initial_values=_run(mdp, loop))
    return proved.values.copy()


@naming_unknown_keywords
def q_from_v(env: Any, V: Any, s: int | None = None, gamma: float | None = None) -> Floats:
    """Q(s, a) = E[r + gamma V(s')] for each action of state number `s`, or for every state."""
    mdp = _model(env, gamma)
    Q = q_table(mdp, classic.q_values(mdp, state_values(mdp, V, "V")))
    if s is not None and s not in range(mdp.n_states):
        raise ModelError(f"s is {s!r}; give a state's number, from 0 to {mdp.n_states - 1}.")
    return Q if s is None else Q[int(s)]


@naming_unknown_keywords
def policy_improvement(env: Any, V: Any, gamma: float | None = None) -> Floats:
    """The policy that is greedy for `V`. Tied actions share the probability equally."""
    mdp = _model(env, gamma)
    return _table(mdp, classic.policy_improvement(mdp, state_values(mdp, V, "V")))


@naming_unknown_keywords
def policy_iteration(
    env: Any, gamma: float | None = None, theta: float = 1e-8
) -> tuple[Floats, Floats]:
    """(policy, V): evaluate and improve in turn, until the policy is optimal."""
    mdp, V = _start(env, gamma, theta)
    loop = classic.policy_iteration(mdp, _weights(mdp, "uniform"), V, theta, in_place=True)
    return _proved(mdp, _run(mdp, loop), theta)


@naming_unknown_keywords
def truncated_policy_evaluation(
    env: Any,
    policy: Any,
    V: Any,
    max_it: int = 1,
    gamma: float | None = None,
    in_place: bool = True,
) -> Floats:
    """A new V, after exactly `max_it` sweeps of evaluation, in the order of the states."""
    mdp = _model(env, gamma)
    values = np.array(state_values(mdp, V, "V"))
    loop = classic.policy_evaluation(mdp, _weights(mdp, policy), values, 0.0, in_place)
    for _ in range(checked_count(max_it, "max_it", least=0)):
        values, _policy = next(loop)
    return values


@naming_unknown_keywords
def truncated_policy_iteration(
    env: Any, max_it: int = 10, gamma: float | None = None, theta: float = 1e-8
) -> tuple[Floats, Floats]:
    """(policy, V): policy iteration with only `max_it` sweeps for each evaluation."""
    mdp, V = _start(env, gamma, theta)
    uniform, sweeps = _weights(mdp, "uniform"), checked_count(max_it, "max_it", least=1)
    loop = classic.truncated_policy_iteration(mdp, uniform, V, theta, in_place=True, sweeps=sweeps)
    return _proved(mdp, _run(mdp, loop), theta)


@naming_unknown_keywords
def value_iteration(
    env: Any, gamma: float | None = None, theta: float = 1e-8
) -> tuple[Floats, Floats]:
    """(policy, V): repeat V(s) = max over a of Q(s, a), until V is optimal."""
    mdp, V = _start(env, gamma, theta)
    return _proved(mdp, _run(mdp, classic.value_iteration(mdp, V, theta, in_place=True)), theta)


@naming_unknown_keywords
def evaluate_bellman(env: Any, policy: Any, gamma: float | None = None) -> tuple[Floats, Floats]:
    """(V, Q) of `policy`, by solving the linear Bellman equations directly."""
    mdp = _model(env, gamma)
    found = evaluate(mdp, policy, discount=mdp.discount, tol=1e-8, method="policy_iteration")
    return found.values.copy(), found.q


@naming_unknown_keywords
def optimal_bellman(env: Any, gamma: float | None = None) -> tuple[Floats, Floats]:
    """The optimal (V, Q), by solving the Bellman optimality equations as a linear program."""
    best = solve(_model(env, gamma), tol=1e-8, method="linear_program")
    return best.values.copy(), best.q


def _model(env: Any, gamma: float | None) -> MDP:
    mdp = swept_model(env)
    return mdp if gamma is None else mdp.replace(discount=gamma)


def _start(env: Any, gamma: float | None, theta: float) -> tuple[MDP, Floats]:
    positive_number(theta, "theta")
    mdp = _model(env, gamma)
    return mdp, np.zeros(mdp.n_states)


def _weights(mdp: MDP, policy: Any) -> Floats:
    return np.array(policy_of(mdp, policy).weights())


@np.errstate(all="ignore")
def _run(mdp: MDP, loop: classic.Sweeps) -> Floats | None:
    """The loop's last values; None if the model is too large for plain sweeps."""
    last, affordable = None, _MOST_OUTCOMES // (mdp.n_transitions + 10 * mdp.n_states)
    for V, _ in islice(loop, min(_MOST_SWEEPS, affordable) if affordable >= 100 else 0):
        last = V
    return last if last is not None and np.isfinite(last).all() else None


def _proved(mdp: MDP, V: Floats | None, theta: float) -> tuple[Floats, Floats]:
    best = solve(mdp, tol=theta, initial_values=V)
    return _table(mdp, best.weights), best.values.copy()


def _table(mdp: MDP, policy: Floats) -> Floats:
    uniform = 1 / max(mdp.n_actions, 1)
    return np.where(mdp.rows.terminal[:, None], uniform, pair_table(mdp, policy))
