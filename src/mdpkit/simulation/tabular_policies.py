"""Policies that are tables, checked against an environment's spaces."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, pointers
from mdpkit.model.export import pair_table
from mdpkit.model.mdp import MDP
from mdpkit.model.names import NameIndex
from mdpkit.model.observed_tables import require_one_order
from mdpkit.model.policy import Policy
from mdpkit.model.policy_forms import action_table, as_policy, carried_over
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.memory import require_memory
from mdpkit.simulation.model_env import ModelEnv
from mdpkit.sources.gym import envs, from_gym, spaces

_MOST_MEMBERS = 10_000_000


class TabularPolicy(NamedTuple):
    """A policy, with the model whose states and actions it speaks of."""

    policy: Policy
    mdp: MDP

    @property
    def mixes_by_step(self) -> bool:
        steps = ((self.policy.horizon or 0) - left for left in self.policy.change_points)
        mixed = any(self.policy.rule(step).dtype.kind == "f" for step in steps)
        return mixed and len(self.policy.change_points) > 1

    def at(self, step: int) -> "TabularPolicy":
        return TabularPolicy(Policy(self.mdp.rows, self.policy.weights(step)), self.mdp)

    def table(self) -> NDArray[Any]:
        """Integers are steps x states, and hold positions in `mdp.actions` or -1; after its last
        step the policy starts over. Floats are states x actions, and hold probabilities; if those
        change with the step, ask `at` each.
        """
        policy, mdp = self
        if policy.rule().dtype.kind == "f":
            return pair_table(mdp, policy.weights())
        table = action_table(policy, mdp)  # at a target, any action will do
        return np.where(table < 0, np.append(mdp.row_actions, -1)[mdp.rows.first_rows()], table)

    def for_model(self, exact: MDP, horizon: int | None) -> NDArray[Any]:
        """This policy as `evaluate` takes it for `exact`, the model of the environment played."""
        if horizon is not None and self.mixes_by_step:
            require_memory(16 * horizon * exact.n_states * exact.n_actions, "The whole policy")
            steps = np.arange(horizon) % (self.policy.horizon or 1)
            return np.array([self.at(step).for_model(exact, None) for step in steps.tolist()])
        table = self.table()
        mixed = table.dtype.kind == "f"
        table = table.T if mixed else table
        if tuple(self.mdp.actions) != tuple(exact.actions):
            table = self._with_actions_of(exact, table)
        if self.mdp.states != exact.states:
            observer = exact.about.controller
            shown = getattr(observer, "observations", None) or exact.states
            found = (self.mdp.state_index.find(observation) for observation in shown)
            columns = np.array([-1 if position is None else position for position in found])
            table = np.where(columns < 0, -1, table[:, columns])
        if horizon is None and (self.mixes_by_step if mixed else len(table) > 1):
            raise ModelError("A policy that changes by the step has no value without a horizon.")
        if mixed:
            return table.T
        return table[0] if len(table) == 1 else np.resize(table, (horizon or 0, exact.n_states))

    def _with_actions_of(self, exact: MDP, table: NDArray[Any]) -> NDArray[Any]:
        positions = np.array([*map(exact.action_index.position, self.mdp.actions), -1])
        if table.dtype.kind != "f":
            return np.take(positions, table)
        widened = np.zeros((exact.n_actions, table.shape[1]))
        widened[positions[:-1]] = table
        return widened


def exact_model(env: Any) -> MDP | None:
    """The model of `env` as it is played, if it has one."""
    core = envs.unwrapped(env)
    if isinstance(core, ModelEnv) and not envs.meddler(env, "step", down_to=core):
        return core.mdp
    if envs.is_continuous(core):  # a wrapper's table of it can only be an approximation
        return None
    try:
        return from_gym(env)
    except ModelError:
        return None


def of_solution(solution: Any, env: Any) -> TabularPolicy:
    """In a model, it is matched by names, as `evaluate` matches it."""
    if solution.objective.horizon == 0:
        raise ModelError("This solution has a horizon of 0 steps, so it takes no action.")
    if isinstance(core := envs.unwrapped(env), ModelEnv) and not _of_positions(solution, core.mdp):
        return TabularPolicy(carried_over(solution.decisions, solution.mdp, core.mdp), core.mdp)
    return TabularPolicy(solution.decisions, solution.mdp)


def _of_positions(solution: Any, mdp: MDP) -> bool:
    """Whether it is the solution of `to_env(mdp)`, whose names are the positions in `mdp`."""
    return bool(solution.mdp.about.name == ModelEnv.__name__ != mdp.about.name)


def of_table(policy: Any, env: Any) -> TabularPolicy:
    """Read a policy over the observations, or else over the states of the exact model."""
    core = envs.unwrapped(env)
    if isinstance(core, ModelEnv):
        return _read(policy, core.mdp)
    shape, observations = _finite_observations(env)
    if isinstance(env.observation_space, Mapping):
        require_one_order(policy, env.reset(seed=0)[0], len(observations))
    if isinstance(policy, np.ndarray) and policy.shape[: len(shape)] == shape:
        policy = policy.reshape(len(observations), *policy.shape[len(shape) :])
    try:
        acting = _covered(policy, observations)
        return _read(policy, _outline(observations, env, acting))
    except ModelError:
        if (exact := exact_model(env)) is None:
            raise
    return _read(policy, exact)


def _read(given: Any, mdp: MDP) -> TabularPolicy:
    policy = as_policy(mdp, given)
    if policy.horizon == 0:
        raise ModelError("This policy has no steps, so it takes no action.")
    return TabularPolicy(policy, mdp)


def _finite_observations(env: Any) -> tuple[tuple[int, ...], Sequence[Any]]:
    """How many values each part of an observation takes, and every observation."""
    seen, done = spaces.levels(env.observation_space), spaces.levels(env.action_space)
    if seen and done and all(math.prod(map(len, each)) <= _MOST_MEMBERS for each in (seen, done)):
        return tuple(map(len, seen)), spaces.members(env.observation_space)
    raise ModelError(
        f"A table cannot cover the observations and actions of {envs.env_name(env)}. Give a "
        "function of the observation, or the Solution of a model made by explore or discretize."
    )


def _covered(policy: Any, observations: Sequence[Any]) -> Bools:
    """The observations that the policy has an action for; others may end the episode."""
    covered = np.ones(len(observations), bool)
    if isinstance(policy, Mapping):
        index = NameIndex(observations, "observation")
        covered[:] = False
        covered[[index.position(seen) for seen, act in policy.items() if act is not None]] = True
    elif isinstance(policy, np.ndarray) and policy.dtype.kind in "if":
        if policy.shape == covered.shape:
            covered[:] = policy != -1
        elif policy.shape[:-1] == covered.shape:
            covered[:] = (policy > 0).any(axis=1)
    return covered


def _outline(observations: Sequence[Any], env: Any, acting: Bools) -> MDP:
    """A model with the right names and no dynamics, to read a policy against."""
    actions = spaces.members(env.action_space)
    state_ptr = pointers(acting * len(actions))
    n_rows = state_ptr[-1]
    no_entries = np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0)
    rows = Transitions(state_ptr, *no_entries, ending=np.ones(n_rows))
    pairs = np.arange(n_rows) % len(actions), np.zeros(n_rows)
    return MDP(observations, actions, rows, *pairs, about=envs.about_env(env))
