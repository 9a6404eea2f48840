"""`discretize`: a finite model of continuous dynamics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, as_floats
from mdpkit.model.build import MOST_STATES, build
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.counts import checked_count
from mdpkit.sources.gym import envs, layout
from mdpkit.sources.gym.actions import read_actions
from mdpkit.sources.gym.dynamics import Outcomes, Puppet, is_noisy, step_all
from mdpkit.sources.gym.interpolation import Grid, GridController
from mdpkit.sources.gym.presets import PRESETS, GridSettings
from mdpkit.sources.gym.spaces import box_bounds

_NOISY_SAMPLES = 10
_BYTES_PER_ENTRY, _BYTES_PER_POINT = 64, 400  # at the peak of building
_NOTE = (
    "This is a grid approximation: its values and bound are the grid model's, not the return in "
    "the environment. Play the policy to measure that."
)


def discretize(
    source: Any,
    bins: int | Sequence[int] | None = None,
    *,
    bounds: Any = None,
    actions: Any = None,
    periodic: Sequence[int] | None = None,
    state_of: Callable[[Any], Any] | None = None,
    names: Sequence[str] | None = None,
    samples: int | None = None,
    vectorized: bool = False,
    discount: float | None = None,
    minimize: bool = False,
    start: Any = None,
    **make_kwargs: Any,
) -> MDP:
    """A grid `MDP` that approximates continuous dynamics; its solution acts on raw observations.

    Each action is taken from each grid point, and the state that it reaches is shared among the
    corners of its cell. Gymnasium's classic control tasks need no further arguments.

    Parameters
    ----------
    source : an id, an environment that keeps its state in `env.unwrapped.state`, or a function
        `step(state, action) -> (next_state, reward, done)`.
    bins : the number of grid points along every axis, or along each.
    bounds : for each dimension, `(low, high)`, a number x for `(-x, x)`, or None for the
        observation space's; or a dict of these by dimension.
    actions : a list, or a count (for continuous actions, of levels in each dimension).
    periodic : the dimensions that wrap around, as angles do.
    state_of : maps an observation to the state, where they differ.
    names : a name for each axis.
    samples : steps taken for each point and action; by default 1, or 10 if steps prove random.
    vectorized : the step function takes and returns arrays with one row for each state.
    start : a state, or rows of equally likely states; by default, those that `reset` gives.
    """
    is_function = callable(source) and not hasattr(source, "observation_space")
    env = None if is_function else _continuous_env(source, make_kwargs)
    preset = PRESETS.get(envs.family(env), GridSettings())
    given = {"bins": bins, "actions": actions, "periodic": periodic, "state_of": state_of}
    given |= {"names": names, "discount": discount}
    chosen: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    settings = replace(preset, **chosen)

    if env is None:
        if not hasattr(bounds, "__len__") or not len(bounds):
            raise ModelError("A step function needs bounds=: one (low, high) for each dimension.")
        step = envs.as_env(source, make_kwargs)
        about = Metadata(name=getattr(source, "__name__", ""))
        spans = layout.read_spans([bounds], len(bounds))
    else:
        puppet, about, vectorized = Puppet(env), envs.about_env(env), False
        step, resets = puppet.step, puppet.starts(settings.state_of)
        if start is None and not envs.meddler(env, "reset", down_to=envs.unwrapped(env)):
            start = resets
        declared = None if settings.state_of else box_bounds(env.observation_space)
        spans = layout.read_spans([bounds, preset.bounds, declared], puppet.n_dimensions)
    action_names, env_actions = read_actions(settings.actions, getattr(env, "action_space", None))

    counts = layout.read_bins(settings.bins, len(spans))
    _check_size(counts, len(env_actions))
    grid = Grid(layout.make_axes(spans, counts, settings.periodic, settings.names))
    points = grid.points()
    noisy = is_noisy(step, points, env_actions, vectorized)
    if env is not None and not noisy:
        puppet.check_state_is_complete(env_actions)
    if samples is None:
        samples = _NOISY_SAMPLES if noisy else 1
    _check_size(counts, len(env_actions) * checked_count(samples, "samples", least=1))
    starts = None if start is None else _start_weights(grid, start)

    tries = [step_all(step, points, a, vectorized) for a in env_actions for _ in range(samples)]
    draft = _interpolated(grid, action_names, tries)
    draft.discount, draft.minimize, draft.start = settings.discount, minimize, starts
    sampled = f"Steps are random, so the model averages {samples} for each point and action."
    draft.about = replace(
        about,
        action_words=preset.action_words if actions is None else (),
        notes=(_NOTE, sampled) if noisy else (_NOTE,),
        axes=grid.axes,
        controller=GridController(grid, env_actions, settings.state_of),
    )
    return build(draft)


def _continuous_env(source: Any, make_kwargs: dict[str, Any]) -> Any:
    env = envs.real_env(source, make_kwargs)
    if not envs.is_continuous(env):
        raise ModelError(
            f"The observations of {envs.env_name(env)} are not arrays of real numbers, so there is "
            "nothing to discretize. For an exact model, use from_gym or explore."
        )
    return env


def _check_size(counts: Sequence[int], steps_per_point: int) -> None:
    n_points, cure = math.prod(counts), "Use fewer bins, actions or samples."
    what = f"A grid of {' x '.join(f'{count:,}' for count in counts)} points"
    if n_points > MOST_STATES:
        raise ModelError(f"{what} is too large for memory. {cure}")
    entries = steps_per_point * 2 ** len(counts)
    require_memory(n_points * (_BYTES_PER_POINT + entries * _BYTES_PER_ENTRY), what, cure)


def _start_weights(grid: Grid, start: Any) -> Floats:
    states = np.atleast_2d(as_floats(start, "start"))
    if states.shape[1:] != (len(grid.axes),) or not np.isfinite(states).all():
        raise ModelError(f"start must be a state of {len(grid.axes)} numbers, or rows of them.")
    corners, weights = grid.spread(states)
    return np.bincount(corners.ravel(), weights.ravel() / len(states), grid.n_points).astype(float)


def _interpolated(grid: Grid, actions: Sequence[Any], tries: Sequence[Outcomes]) -> Draft:
    """`tries` holds equally many samples of each action, action by action."""
    next_states, rewards, done = (np.stack(part, axis=1) for part in zip(*tries, strict=True))
    corners, weights = grid.spread(next_states.reshape(-1, len(grid.axes)))
    n_rows, samples = grid.n_points * len(actions), len(tries) // len(actions)
    row_states, row_actions = np.divmod(np.arange(n_rows), len(actions))
    return Draft(
        states=range(grid.n_points),
        actions=actions,
        row_states=row_states,
        row_actions=row_actions,
        row_ptr=np.arange(n_rows + 1) * (corners.size // n_rows),
        targets=corners.ravel(),
        probabilities=weights.ravel() / samples,
        rewards=Rewards(per_row=rewards.reshape(n_rows, samples).mean(axis=1)),
        done=done.ravel().repeat(corners.shape[1]),
        owned=True,
    )
