"""Baselines for `play`."""

import operator
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, naming_unknown_keywords
from mdpkit.examples.tabulating import check_range
from mdpkit.model.observations import leaves, name_of

_LEFT, _RIGHT = 0, 2


class MountainCarAgent:
    """A rule-based agent for MountainCar-v0: push the way the car is moving, to swing it higher.

    From rest it backs up the left slope first, unless it starts far enough up that slope already.
    """

    def decide(self, observation: Any) -> int:
        """The action, 0 (left) or 2 (right), for a position and a velocity."""
        position, velocity = observation
        if velocity == 0:
            return _RIGHT if position < -0.49 else _LEFT
        return _RIGHT if velocity > 0 else _LEFT

    def learn(self, observation: Any, action: Any, reward: float, done: bool) -> None:
        """Takes a step of an episode, and changes nothing: the rule is fixed."""


class QLearningAgent:
    """Tabular Q-learning (Sutton and Barto, section 6.5), for `play(env, agent, train=True)`.

    `shape` is that of `Q`: the number of observations, or of values for each of their parts, and
    then of actions. All count from 0. What it has learnt so far is `greedy(agent.Q)`.
    `discount`, `step_size` and `epsilon` are the book's gamma, alpha and epsilon.
    """

    @naming_unknown_keywords
    def __init__(
        self,
        *shape: int,
        discount: float = 1.0,
        step_size: float = 0.1,
        epsilon: float = 0.1,
        seed: int | None = 0,
    ) -> None:
        check_range(0, 1, discount=discount, step_size=step_size, epsilon=epsilon)
        self.Q = np.zeros(shape)
        self.discount, self.step_size, self.epsilon = discount, step_size, epsilon
        self._rng = np.random.default_rng(seed)

    def decide(self, observation: Any, action_mask: Any = None) -> int:
        """A best action, with ties broken at random; or, with the chance epsilon, any."""
        q = self._row(observation)
        if action_mask is not None:
            if len(action_mask) != len(q):
                raise ModelError(f"Q has shape {self.Q.shape}; end it with {len(action_mask)}.")
            q[action_mask == 0] = -np.inf
        exploring = self._rng.random() < self.epsilon
        choices = np.flatnonzero(q > -np.inf if exploring else q == q.max())
        return int(choices[self._rng.integers(len(choices))])

    def learn(
        self, observation: Any, action: int, reward: float, next_observation: Any, terminated: bool
    ) -> None:
        """Update `Q` from one step. Only `terminated` leaves nothing to come; a step limit does."""
        to_come = 0.0 if terminated else self._row(next_observation).max()
        q = self._row(observation)
        q[action] += self.step_size * (reward + self.discount * to_come - q[action])

    def _row(self, observation: Any) -> Any:
        parts, counts = tuple(leaves(name_of(observation))), self.Q.shape[:-1]
        if len(parts) != len(counts) or not all(map(operator.contains, map(range, counts), parts)):
            raise ModelError(
                f"Q has shape {self.Q.shape}, with no row for the observation {observation!r:.60}. "
                "Give QLearningAgent the number of values of each of its parts, then of actions."
            )
        return self.Q[*map(int, parts)]
