"""The facts about any environment, whether or not it can be modelled."""

from dataclasses import dataclass
from typing import Any

from mdpkit.sources.gym import envs
from mdpkit.sources.gym.spaces import box_bounds


@dataclass(frozen=True)
class EnvDescription:
    """Bounds are (low, high) for each dimension of a `Box`, and empty for other spaces."""

    name: str
    observation_space: str
    action_space: str
    observation_bounds: tuple[tuple[float, float], ...]
    action_bounds: tuple[tuple[float, float], ...]
    step_limit: int | None
    threshold: float | None
    continuous: bool  # so it takes `discretize`, not `from_gym`


def describe_env(source: Any, **make_kwargs: Any) -> EnvDescription:
    """The spaces, bounds, step limit and threshold of an environment or id."""
    env = envs.real_env(source, make_kwargs)
    about = envs.about_env(env)
    return EnvDescription(
        name=about.name,
        observation_space=_space_text(env.observation_space),
        action_space=_space_text(env.action_space),
        observation_bounds=box_bounds(env.observation_space),
        action_bounds=box_bounds(env.action_space),
        step_limit=about.step_limit,
        threshold=about.threshold,
        continuous=envs.is_continuous(env),
    )


def _space_text(space: Any) -> str:
    return f"Box({space.shape}, {space.dtype})" if hasattr(space, "low") else str(space)
