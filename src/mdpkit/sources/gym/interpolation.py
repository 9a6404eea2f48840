"""A regular grid over continuous states, with multilinear interpolation between its points."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints, pointers
from mdpkit.model.metadata import Axis
from mdpkit.sources import grid_cells
from mdpkit.sources.gym.observer import HoldsFunctions


class Grid:
    """Points are numbered in C order. A state beyond a bound counts as lying on it."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.n_points = math.prod(len(axis.points) for axis in axes)
        lines = [(*p, 2 * p[-1] - p[-2]) if periodic else p for _, p, periodic in axes]
        wraps = np.array([axis.periodic for axis in axes], bool)
        starts = pointers(np.array([*map(len, lines)]))
        self.layout = np.concatenate(lines, dtype=float), starts, wraps

    def points(self) -> Floats:
        """Every point's coordinates, one row each."""
        mesh = np.meshgrid(*(axis.points for axis in self.axes), indexing="ij")
        return np.stack(mesh, axis=-1).reshape(self.n_points, -1)

    def spread(self, states: Floats) -> tuple[Ints, Floats]:
        """For each row of `states`, its cell's corners, and weights whose mean is the state."""
        shape = len(states), 2 ** len(self.axes)
        corners, weights = np.empty(shape, np.int32), np.empty(shape)
        grid_cells.spread(self.layout, states, corners, weights)
        return corners, weights


@dataclass(frozen=True, eq=False)
class GridController(HoldsFunctions):
    """Acts on raw observations, by interpolating each action's merit between grid points."""

    grid: Grid
    env_actions: Sequence[Any]  # what `env.step` takes for each of the model's actions
    state_of: Callable[[Any], Any] | None  # None where the observation is the state

    def act(self, solution: Any, observation: Any, step: int = 0) -> Any:
        return self.actor(solution)(observation, step)

    def actor(self, solution: Any) -> Callable[[Any, int], Any]:
        """The policy as a function of the observation and the step, which it ignores."""
        layout, env_actions, state_of = self.grid.layout, self.env_actions, self.state_of
        if solution.optimal:
            merits, sign = solution.q, -1.0 if solution.objective.minimize else 1.0
        else:  # the corners vote for the actions that the policy takes there
            mdp, sign = solution.mdp, 1.0
            merits = np.zeros((mdp.n_states, mdp.n_actions))
            merits[mdp.rows.row_states, mdp.row_actions] = solution.weights
        n_axes = len(self.grid.axes)
        state, weights = np.empty(n_axes), np.empty(2**n_axes)
        corners = np.empty(2**n_axes, np.int32)

        def choose(observation: Any, step: int) -> Any:
            try:
                seen = state_of(observation) if state_of else observation
                state[...] = (
                    seen if n_axes == 1 or len(seen) == n_axes else np.reshape(seen, n_axes)
                )
            except (IndexError, TypeError, ValueError):
                state[0] = np.nan
            action = grid_cells.best_action(layout, state, merits, sign, corners, weights)
            if action < 0:
                names = ", ".join(axis.name for axis in self.grid.axes)
                raise ModelError(
                    f"The observation {observation!r:.80} gives no state on this grid, whose axes "
                    f"are {names}. Is it from the environment that was discretized?"
                )
            return env_actions[action]

        return choose
