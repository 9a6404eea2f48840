"""Finds the state behind an observation, in finite models that tell the two apart."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mdpkit.errors import ModelError

# (observation, step, the position of the state before, if known) to the state's position
Locate = Callable[[Any, int, int | None], int]


class HoldsFunctions:
    """A dataclass that may hold a user's lambda, which plain pickling refuses."""

    def __reduce__(self) -> Any:
        import cloudpickle

        return _restored, (type(self), cloudpickle.dumps(vars(self)))


def _restored(kind: type, fields: bytes) -> Any:
    return kind(**pickle.loads(fields))


@dataclass(frozen=True)
class Observer(HoldsFunctions):
    """The controller of a finite environment's model."""

    locate: Locate
    observations: Sequence[Any] | None  # what the environment shows in each state, if that is fixed
    key: Callable[[Any], Any] | None = None  # reads the environment, in place of the observation
    env_actions: Sequence[Any] | None = None  # what `env.step` takes, where not the actions' names

    def act(self, solution: Any, observation: Any, step: int = 0) -> Any:
        """With a `key`, this takes the environment for the observation."""
        if self.key is not None and not hasattr(observation, "observation_space"):
            raise ModelError(
                f"There is no state {observation!r:.80}. This model's states come from a key, and "
                "not from observations: give a state to action, or the environment to act."
            )
        mdp, seen = solution.mdp, observation if self.key is None else self.key(observation)
        action = solution.action(mdp.states[self.locate(seen, step, None)], step)
        if action is None or self.env_actions is None:
            return action
        return self.env_actions[mdp.action_index.position(action)]
