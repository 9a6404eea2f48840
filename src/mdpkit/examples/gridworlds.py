"""Gridworlds drawn as text."""

from collections.abc import Sequence
from os import PathLike

import numpy as np

from mdpkit.errors import naming_unknown_keywords
from mdpkit.examples.tabulating import check_amounts, check_range, tabulated
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.sources.maps import MOVES, cell_labels, cells, map_rows

_AHEAD_AND_SIDEWAYS = np.array([[0, 2, 3], [1, 2, 3], [2, 0, 1], [3, 0, 1]])  # for each of MOVES


@naming_unknown_keywords
def gridworld(
    map: str | Sequence[str] | PathLike[str] = "G.../..../..../...G",
    step_reward: float = -1.0,
    goal_reward: float = 0.0,
    hole_reward: float = -100.0,
    slip: float = 0.0,
    discount: float = 1.0,
) -> MDP:
    """Walk to a goal on a text map; by default the 4x4 one (Sutton and Barto, example 4.1).

    The map is a list of rows, one text split by line breaks or "/", or the path of a file of rows.
    Its letters are "." or "F" (free), "S" (start), "G" (goal), "H" (hole) and "#" (wall). States
    are the cells, row by row.
    Every move earns `step_reward`; entering a goal or a hole adds its reward and ends the episode.
    With probability `slip`, a move goes sideways instead.
    """
    check_amounts(step_reward=step_reward, goal_reward=goal_reward, hole_reward=hole_reward)
    check_range(0, 1, slip=slip)
    grid = map_rows(map, ".FSGH#")
    letters, labels = cells(grid), cell_labels(grid)
    wall, height, width = letters == "#", len(grid), len(grid[0])

    cell = np.arange(len(letters))[:, None]
    down, right = np.transpose(list(MOVES.values()))
    row = (cell // width + down).clip(0, height - 1)
    column = (cell % width + right).clip(0, width - 1)
    neighbours = row * width + column
    neighbours = np.where(wall[neighbours], cell, neighbours)

    walkable = ~(wall | labels["goal"] | labels["hole"])
    state, action = np.nonzero(walkable[:, None].repeat(len(MOVES), axis=1))
    targets = neighbours[state[:, None], _AHEAD_AND_SIDEWAYS[action]]
    on_entering = step_reward + goal_reward * labels["goal"] + hole_reward * labels["hole"]
    starts = labels["start"]
    return tabulated(
        range(len(letters)),
        tuple(MOVES),
        (state, action),
        targets,
        probabilities=[1 - slip, slip / 2, slip / 2],
        rewards=on_entering[targets],
        discount=discount,
        start=starts / starts.sum() if starts.any() else None,
        labels=labels,
        about=Metadata(name="gridworld", grid=grid, moves=tuple(MOVES.values())),
    )
