"""Every kind of policy as one function of the observation and the step."""

import copy
import random
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from mdpkit.errors import ModelError
from mdpkit.model.agents import ModelAgent, action_mask, is_agent, observer_of
from mdpkit.model.greedy import Greedy
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Unlinked
from mdpkit.model.observations import leaves, name_of
from mdpkit.model.policy_forms import missing_action
from mdpkit.model.policy_function import PolicyFunction
from mdpkit.simulation.model_env import ModelEnv
from mdpkit.simulation.tabular_policies import TabularPolicy, of_solution, of_table
from mdpkit.sources.gym import envs
from mdpkit.sources.gym.interpolation import GridController
from mdpkit.sources.gym.observer import Observer
from mdpkit.sources.gym.spaces import levels, member

Choose = Callable[[Any, int], Any]
_MOST_REMEMBERED = 10_000


class Actor(NamedTuple):
    choose: Choose
    # Given the exact model and a horizon, the policy as `evaluate` takes it, where that is known.
    for_model: Callable[[MDP, int | None], Any] | None = None


def make_actor(policy: Any, env: Any, seed: int) -> Actor:
    """`seed` drives the policy's own random choices."""
    rng = random.Random(seed)
    if isinstance(policy, str):
        return _random_actor(policy, env, rng)
    if is_agent(policy):
        return Actor(_checked(observer_of(policy), env.action_space))
    if callable(policy):
        return Actor(lambda observation, _: policy(observation))
    if not hasattr(policy, "policy_at"):
        plan = of_table(policy, env)
    elif isinstance(controller := policy.mdp.about.controller, GridController) and not _own(env):
        _check_actions(controller.env_actions, policy.mdp, env)
        return Actor(controller.actor(policy))
    else:
        plan = of_solution(policy, env)
    return _planned(plan, env, rng)


def make_model_actor(policy: Any, mdp: MDP, env: Any, seed: int, limit: int | None) -> Actor:
    """For `env`, which is `to_env(mdp)`: the policy is read as `evaluate` reads it."""
    if isinstance(policy, Greedy):  # `env` has turned costs into rewards
        return _planned(TabularPolicy(policy.policy(mdp, None), mdp), env, random.Random(seed))
    if is_agent(policy):
        ask: Choose = ModelAgent(mdp, policy).action
    elif callable(policy):
        ask = PolicyFunction(mdp, policy, limit is not None).action
    else:
        return make_actor(policy, env, seed)
    offered = lru_cache(_MOST_REMEMBERED)(lambda state: action_mask(mdp, state).tobytes())

    def choose(state: int, step: int) -> int:
        if not offered(state)[action := ask(state, step)]:
            raise missing_action(mdp, state, mdp.actions[action])
        return int(action)

    return Actor(_unless_ended(choose, mdp))


def _unless_ended(choose: Choose, mdp: MDP) -> Choose:
    """A model's episode may start in a terminal state, where any action ends it."""
    ended = mdp.rows.terminal.item
    return lambda state, step: 0 if ended(state) else choose(state, step)


def _checked(choose: Choose, space: Any) -> Choose:
    """An environment's own error for an agent's stray number is often a bare KeyError."""
    if not isinstance(space, spaces.Discrete):
        return choose
    known = range(int(space.start), int(space.start + space.n))

    def checked(observation: Any, step: int) -> Any:
        if type(action := choose(observation, step)) is int and action not in known:
            raise ModelError(f"The agent takes action {action}, but the actions are {space}.")
        return action

    return checked


def _random_actor(name: str, env: Any, rng: random.Random) -> Actor:
    if name not in ("random", "uniform"):
        raise ModelError(
            f'The policy {name!r} is unknown; give "random", a Solution, a table, a function of '
            "the observation, or an agent."
        )
    if _own(env):
        return _planned(of_table("uniform", env), env, rng)
    if isinstance(env.action_space, spaces.Discrete):
        first, n, draw = int(env.action_space.start), int(env.action_space.n), rng.random
        return Actor(lambda *_: first + int(draw() * n), lambda *_: "uniform")
    space = copy.deepcopy(env.action_space)
    space.seed(rng.getrandbits(64))
    return Actor(lambda observation, _: space.sample())


def _own(env: Any) -> bool:
    """Whether `env` comes from `to_env`, and so speaks in positions, not names."""
    return isinstance(envs.unwrapped(env), ModelEnv)


def _planned(plan: TabularPolicy, env: Any, rng: random.Random) -> Actor:
    return Actor(_follow(plan, env, rng), plan.for_model)


def _follow(plan: TabularPolicy, env: Any, rng: random.Random) -> Choose:
    mdp, space = plan.mdp, env.observation_space
    actions = range(mdp.n_actions) if _own(env) else _env_actions(mdp, env.action_space)
    _check_actions(actions, mdp, env)
    if plan.mixes_by_step:
        at = cache(lambda step: _sampler(plan.at(step).table(), mdp, actions, rng))
        choose: Choose = lambda state, step: at(step % (plan.policy.horizon or 1))(state, step)  # noqa: E731
    else:
        table = plan.table()
        mixed = table.dtype.kind == "f"
        choose = _sampler(table, mdp, actions, rng) if mixed else _reader(table, mdp, actions)

    if _own(env) and mdp.rows.terminal.any():
        choose = _unless_ended(choose, mdp)
    observer = None if _own(env) else mdp.about.controller
    if isinstance(observer, Unlinked):
        observer.act()
    if isinstance(space, spaces.Discrete) and not isinstance(observer, Observer):
        numbered = isinstance(mdp.states, range) and mdp.states.start == space.start == 0
        if (_own(env) or numbered) and mdp.n_states != space.n:
            raise ModelError(
                f"The policy is for {mdp.n_states:,} states, but {envs.env_name(env)} has "
                f"{space.n:,}. Solve the environment that you play, with the same options."
            )
        if _own(env) or mdp.states == range(space.n):
            return choose
    if not isinstance(observer, Observer):
        position = mdp.state_index.position
        return lambda seen, step: choose(position(name_of(seen)), step)

    locate, key, state = observer.locate, observer.key, 0

    def choose_with_memory(observation: Any, step: int) -> Any:
        nonlocal state
        state = locate(observation if key is None else key(env), step, state if step else None)
        return choose(state, step)

    return choose_with_memory


def _reader(table: Any, mdp: MDP, actions: Sequence[Any]) -> Choose:
    read, n_steps = table.item, len(table)

    def choose(state: int, step: int) -> Any:
        action = read(step % n_steps, state)
        if action < 0:
            raise _no_action(mdp, state)
        return actions[action]

    return choose


def _sampler(table: Any, mdp: MDP, actions: Sequence[Any], rng: random.Random) -> Choose:
    draw = rng.random

    @cache
    def cumulative(state: int) -> list[float]:
        if not table[state].any():
            raise _no_action(mdp, state)
        return list(accumulate(table[state].tolist()))

    def choose(state: int, step: int) -> Any:
        sums = cumulative(state)
        return actions[bisect_right(sums, draw() * sums[-1])]

    return choose


def _env_actions(mdp: MDP, space: Any) -> Sequence[Any]:
    """What `step` takes for each of the model's actions."""
    if own := getattr(mdp.about.controller, "env_actions", None):
        return [*own]
    parts = len(levels(space) or ())
    return [
        member(name, space) if isinstance(name, tuple) and len([*leaves(name)]) == parts else name
        for name in mdp.actions
    ]


def _check_actions(actions: Sequence[Any], mdp: MDP, env: Any) -> None:
    for action, name in zip(actions, mdp.actions, strict=True):
        shape = env.action_space.shape
        if (shape is not None and np.shape(action) != shape) or action not in env.action_space:
            raise ModelError(
                f"The policy's action {name!r} is not among those of {envs.env_name(env)}, "
                f"{env.action_space}. Solve the environment that you play."
            )


def _no_action(mdp: MDP, state: int) -> ModelError:
    return ModelError(
        f"The episode reached state {mdp.states[state]!r}, where the policy has no action. Give "
        "it one, or solve the environment that you play, with the same options."
    )
