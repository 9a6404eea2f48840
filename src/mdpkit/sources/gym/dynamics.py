"""Steps from chosen states: through a user's function, or through an environment's own `step`."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats
from mdpkit.sources.gym import envs

StepFunction = Callable[[Any, Any], Any]  # (state, action) to (next state, reward, done)

_N_STARTS, _N_TRIAL_STEPS, _N_PROBES = 256, 64, 256
_USE_A_FUNCTION = (
    "Give discretize a function step(state, action) -> (next_state, reward, done); or if the "
    "states are finite, use explore."
)


class Outcomes(NamedTuple):
    """What one action did in each of many states."""

    next_states: Floats
    rewards: Floats
    done: Bools


def step_all(step: StepFunction, states: Floats, action: Any, vectorized: bool) -> Outcomes:
    """Take `action` in each row of `states`."""
    own = states.copy()  # a step may change its state in place
    results = step(own, action) if vectorized else [step(state, action) for state in own]
    try:
        next_states, rewards, done = results if vectorized else zip(*results, strict=True)
        if vectorized and np.ndim(next_states) == 2 and np.shape(next_states) != states.shape:
            raise ValueError(f"the next states have shape {np.shape(next_states)}")
        outcomes = Outcomes(
            np.array(next_states, float).reshape(states.shape),
            np.broadcast_to(np.array(rewards, float).ravel(), len(states)),
            np.broadcast_to(np.array(done, bool).ravel(), len(states)),
        )
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The step function must return (next_state, reward, done), with {states.shape[1]} "
            f"numbers in a state, one for each of the bounds: {error}"
        ) from None
    sound = np.isfinite(outcomes.next_states).all(axis=1)
    if not sound.all():
        row = np.argmin(sound)
        raise ModelError(
            f"From state {states[row].tolist()}, action {action!r} leads to "
            f"{outcomes.next_states[row].tolist()}. Narrow the bounds, or correct the step."
        )
    return outcomes


def is_noisy(step: StepFunction, states: Floats, actions: Sequence[Any], vectorized: bool) -> bool:
    """Whether taking the same steps again gives other outcomes."""
    probes = states[np.random.default_rng(0).integers(len(states), size=_N_PROBES)]
    for action in actions:
        first, again = (step_all(step, probes, action, vectorized) for _ in range(2))
        if not all(
            np.array_equal(*pair, equal_nan=True) for pair in zip(first, again, strict=True)
        ):
            return True
    return False


class Puppet:
    """A private copy of an environment, put into any state through its `state` attribute."""

    def __init__(self, env: Any) -> None:
        self._name, core = envs.env_name(env), envs.unwrapped(env)
        if culprit := envs.meddler(env, "step", down_to=core):
            raise ModelError(
                f"{self._name} cannot be discretized through {culprit}, which may change rewards, "
                f"observations, actions or endings. Give the environment without it. "
                f"Or: {_USE_A_FUNCTION}"
            )
        self._env = copy.copy(core)
        self._env.render_mode = None
        self._env.reset(seed=0)
        try:
            self._shape = np.array(self._env.state, float).shape
            self.n_dimensions = len(self._state())
        except (AttributeError, TypeError, ValueError):
            raise ModelError(
                f"{self._name} keeps no array of numbers in env.unwrapped.state, so it cannot be "
                f"put into a chosen state. {_USE_A_FUNCTION}"
            ) from None
        self._fresh = dict(vars(self._env))

    def step(self, state: Floats, action: Any) -> tuple[Any, float, bool]:
        env = self._env
        vars(env).update(self._fresh)  # forget the last step, and whether it ended the episode
        env.state = state.reshape(self._shape)
        _, reward, terminated, _, _ = env.step(action)
        return env.state, reward, terminated

    def starts(self, state_of: Callable[[Any], Any] | None) -> Floats:
        """States that `reset` gives; each must follow from its observation."""
        states = []
        for seed in range(_N_STARTS):
            observation, _ = self._env.reset(seed=seed)
            states.append(self._state())
            seen = np.ravel(state_of(observation) if state_of else observation)
            if seen.shape != states[-1].shape or not np.allclose(seen, states[-1], 1e-4, 1e-4):
                raise ModelError(
                    f"{self._name} was in state {states[-1]}, but its observation gives {seen}. "
                    "Give state_of=, a function from an observation to env.unwrapped.state."
                )
        return np.array(states)

    def check_state_is_complete(self, actions: Sequence[Any]) -> None:
        """Replay an ordinary episode, one step at a time, from `state` alone."""
        self._env.reset(seed=0)
        episode = []
        for choice in np.random.default_rng(0).integers(len(actions), size=_N_TRIAL_STEPS):
            before = self._state()
            _, reward, terminated, truncated, _ = self._env.step(actions[choice])
            episode.append(
                (before, actions[choice], np.hstack([self._state(), reward, terminated]))
            )
            if terminated or truncated:
                break
        for before, action, outcome in episode:
            after, reward, terminated = self.step(before, action)
            if not np.allclose(
                np.hstack([np.ravel(after), reward, terminated]), outcome, 1e-4, 1e-5
            ):
                raise ModelError(
                    f"The steps of {self._name} depend on more than env.unwrapped.state. "
                    + _USE_A_FUNCTION
                )

    def _state(self) -> Floats:
        return np.array(self._env.state, float).ravel()
