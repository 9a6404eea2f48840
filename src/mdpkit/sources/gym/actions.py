"""The actions to try in an environment: their names, and what `step` takes for each."""

import math
from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.names import given_names
from mdpkit.model.observations import name_of
from mdpkit.sources.counts import checked_count
from mdpkit.sources.gym import envs, spaces

_DEFAULT_LEVELS, _MOST_ACTIONS = 5, 10_000


def finite_actions(env: Any, given: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """Those `given`, or else every member of a finite space."""
    space, levels = env.action_space, spaces.levels(env.action_space)
    if given is not None:
        listed = read_actions(given, space)
        if levels is None or len(listed[0]) != math.prod(map(len, levels)):
            return listed  # all of them keep the space's order, as a learner's table does
    if levels is None or math.prod(map(len, levels)) > _MOST_ACTIONS:
        raise ModelError(
            f"{envs.env_name(env)} has too many actions to try them all: {space!s:.80}. List some "
            "in actions=; or if its states are continuous too, use discretize."
        )
    names = spaces.members(space)
    return names, [spaces.member(name, space) for name in names]


def read_actions(actions: Any, space: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """From a list or a count, or else from the space. A step function has no `space`."""
    ranges = spaces.box_bounds(space)
    if ranges and (actions is None or isinstance(actions, Integral)):
        levels = checked_count(_DEFAULT_LEVELS if actions is None else actions, "actions", least=2)
        if not (np.isfinite(ranges).all() and levels ** len(ranges) <= 100_000):
            raise ModelError(f"Cannot spread a grid over the actions {space}; list actions=.")
        actions = list(product(*(np.linspace(*span, levels).round(12).tolist() for span in ranges)))
    elif isinstance(actions, Integral):
        actions = range(checked_count(actions, "actions", least=1))
    elif actions is None and np.ndim(getattr(space, "n", [])) == 0 and space.shape == ():
        actions = range(space.start, space.start + space.n)
    if not isinstance(actions, Sequence | np.ndarray) or not len(actions):
        raise ModelError("Say which actions to try: actions= takes a list, or their number.")

    names = actions if isinstance(actions, range) else given_names(map(_name, actions), "action")
    if space is None:
        return names, list(actions)
    return names, [_env_action(action, space) for action in actions]


def _name(action: Any) -> Any:
    if not isinstance(action, list | tuple | np.ndarray | np.generic):
        return name_of(action)
    numbers = np.ravel(action).tolist()
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


def _env_action(action: Any, space: Any) -> Any:
    if space.shape and np.size(action) == math.prod(space.shape):
        action = np.array(action, space.dtype).reshape(space.shape)
    if not space.contains(action):
        raise ModelError(f"The action {action!r} is not in the environment's {space}.")
    return action
