"""The course's algorithms, as the loops of Sutton and Barto's chapter 4.

Each loop yields the values V after every sweep over the states, with the policy that it followed.
`steps` shows them; they prove nothing, so `textbook` has their answers proved.

A *pair* is a state with one of its actions. Q holds a number for each pair, and a policy holds
each pair's probability. A sweep `in_place` uses each new value at once.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.runtime.compiler import helper, kernel

Sweeps = Iterator[tuple[Floats, Floats | None]]

TIE = 1e-9  # Q values this close, relatively, are equally good
PATIENCE = 1000  # sweeps for one policy: without a discount, its values may never settle


def policy_evaluation(mdp: MDP, policy: Floats, V: Floats, theta: float, in_place: bool) -> Sweeps:
    """Repeat V(s) = sum over a of policy(a | s) Q(s, a), until V settles."""
    model = Model.of(mdp)
    while True:
        old, V = V, V.copy()
        expectation_sweep(model, policy, V if in_place else old, V)
        yield V, policy
        if settled(V, old, theta):
            return


def policy_improvement(mdp: MDP, V: Floats) -> Floats:
    """The greedy policy: each state's best actions share its probability equally."""
    Q, state = q_values(mdp, V), mdp.rows.row_states
    greedy = np.isclose(Q, best_values(mdp, Q)[state], rtol=TIE, atol=0)
    return np.asarray(greedy / np.bincount(state, greedy)[state])


def policy_iteration(
    mdp: MDP, policy: Floats, V: Floats, theta: float, in_place: bool, sweeps: int = PATIENCE
) -> Sweeps:
    """Evaluate the policy and improve it, until no action does better."""
    while True:
        evaluation = policy_evaluation(mdp, policy, V, theta, in_place)
        for V, _ in islice(evaluation, sweeps):
            yield V, policy
        # The book asks whether any action changed, but actions that tie could swap for ever.
        Q = q_values(mdp, V)
        policy_stable = not can_improve(mdp, policy, Q, theta)
        if policy_stable and settled(best_values(mdp, Q), V, theta):
            return
        policy = policy_improvement(mdp, V)


def truncated_policy_iteration(
    mdp: MDP, policy: Floats, V: Floats, theta: float, in_place: bool, sweeps: int
) -> Sweeps:
    """The same loop, which improves after a few `sweeps`, however far V still has to go."""
    return policy_iteration(mdp, policy, V, theta, in_place, sweeps)


def value_iteration(mdp: MDP, V: Floats, theta: float, in_place: bool) -> Sweeps:
    """Repeat V(s) = max over a of Q(s, a), until V settles."""
    model = Model.of(mdp)
    while True:
        old, V = V, V.copy()
        optimality_sweep(model, V if in_place else old, V)
        yield V, None
        if settled(V, old, theta):
            return


# The Bellman equations, one state at a time. `kernel` compiles a loop once there is enough work.


class Model(NamedTuple):
    """An MDP as plain arrays."""

    first_pair: Ints  # state s has the pairs from first_pair[s] up to first_pair[s + 1]
    first_outcome: Ints  # and so for each pair's outcomes; those that end the episode are left out
    next_state: Ints  # by outcome
    probability: Floats  # by outcome
    reward: Floats  # by pair: the expected reward
    terminal_value: Floats  # by state; 0 where it has actions
    discount: float
    sign: float  # -1 if the rewards are costs
    size: int  # the number of outcomes

    @staticmethod
    def of(mdp: MDP) -> "Model":
        rows, sign = mdp.rewarded_rows, -1.0 if mdp.minimize else 1.0
        numbers = rows.probabilities, mdp.row_rewards, terminal_values(mdp)
        return Model(*rows.structure, *numbers, float(mdp.discount), sign, rows.n_entries)


@helper
def q(model: Model, V: Floats, pair: int) -> float:
    """Q(s, a) = r(s, a) + discount * sum over s' of p(s' | s, a) V(s')."""
    future = 0.0
    for outcome in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
        future += model.probability[outcome] * V[model.next_state[outcome]]
    reward: float = model.reward[pair]
    return reward + model.discount * future if model.discount else reward  # 0 * inf is no number


@kernel
def expectation_sweep(model: Model, policy: Floats, V: Floats, new: Floats) -> None:
    for s in range(len(V)):
        mean = model.terminal_value[s]
        for pair in range(model.first_pair[s], model.first_pair[s + 1]):
            if policy[pair] > 0:
                mean += policy[pair] * q(model, V, pair)
        new[s] = mean


@kernel
def optimality_sweep(model: Model, V: Floats, new: Floats) -> None:
    for s in range(len(V)):
        best = model.terminal_value[s]
        for pair in range(model.first_pair[s], model.first_pair[s + 1]):
            value = q(model, V, pair)
            if pair == model.first_pair[s] or model.sign * value > model.sign * best:
                best = value
        new[s] = best


# The same for all states at once, and the stopping rule.


def q_values(mdp: MDP, V: Floats) -> Floats:
    future = mdp.rewarded_rows.expectation(V) if mdp.discount else 0.0
    return mdp.row_rewards + mdp.discount * future


def best_values(mdp: MDP, Q: Floats) -> Floats:
    """Each state's best Q."""
    best, acting = terminal_values(mdp), ~mdp.rows.terminal
    better = np.minimum if mdp.minimize else np.maximum
    best[acting] = better.reduceat(Q, mdp.rows.state_ptr[:-1][acting])
    return best


def terminal_values(mdp: MDP) -> Floats:
    return np.zeros(mdp.n_states) if mdp.terminal_rewards is None else mdp.terminal_rewards.copy()


def largest_change(V: Floats, old: Floats) -> float:
    changed = old != V  # an infinite value that stays has not changed
    return float(np.abs(V[changed] - old[changed]).max(initial=0.0))


def settled(V: Floats, old: Floats, theta: float) -> bool:
    """The book's stopping rule: delta < theta."""
    return largest_change(V, old) < theta


def can_improve(mdp: MDP, policy: Floats, Q: Floats, theta: float) -> bool:
    """Whether the policy takes an action that is worse than its state's best.

    Worse is by `theta`, or that share of a value below 1: far from a goal, all values may be tiny.
    """
    taken = policy > 0
    best = best_values(mdp, Q)[mdp.rows.row_states[taken]]
    close = np.isclose(Q[taken], best, rtol=TIE, atol=theta * np.minimum(np.abs(best), 1.0))
    return not close.all()
