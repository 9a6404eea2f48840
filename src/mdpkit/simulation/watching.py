"""Seeing episodes as they are played: a trace, the environment's own pictures, or a GIF."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from mdpkit.errors import ModelError, warn
from mdpkit.simulation.episodes import kept
from mdpkit.sources.atomic import atomic_path
from mdpkit.sources.gym import envs

MOST_FRAMES = 1_000


class Step(NamedTuple):
    """What `play` hands to a `trace` function.

    In `step` of `episode`, both counted from 0, `action` on `observation` earned `reward` and led
    to `next_observation`; `terminated` and `truncated` are as in Gymnasium.
    """

    episode: int
    step: int
    observation: Any
    action: Any
    reward: float
    next_observation: Any
    terminated: bool
    truncated: bool

    def __str__(self) -> str:
        seen, action = _brief(self.observation), _brief(self.action)
        return self.line(f"saw {seen}, did {action}, got {self.reward:.4g}")

    def line(self, words: str) -> str:
        """`words`, between the step's number and how it ended the episode."""
        ending = ", terminated" if self.terminated else ", truncated" if self.truncated else ""
        return f"{self.episode}.{self.step}: {words}{ending}"


def _brief(thing: Any) -> str:
    if isinstance(thing, np.ndarray) and thing.ndim == 1 and thing.dtype.kind == "f":
        return f"[{' '.join(f'{number:.3g}' for number in thing)}]"
    return str(thing)


class Watched(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Calls `on_state(episode)` in every state, and `on_step` after every step."""

    def __init__(
        self,
        env: Any,
        on_state: Callable[[int], None] = lambda episode: None,
        on_step: Callable[[Step], None] = lambda step: None,
    ) -> None:
        super().__init__(env)
        self._on_state, self._on_step = on_state, on_step
        self._episode, self._step, self._seen = -1, 0, None

    def reset(self, **settings: Any) -> Any:
        seen, info = self.env.reset(**settings)
        self._episode, self._step, self._seen = self._episode + 1, 0, kept(seen)
        self._on_state(self._episode)
        return seen, info

    def step(self, action: Any) -> Any:
        seen, reward, terminated, truncated, _ = result = self.env.step(action)
        seen, ending = kept(seen), (bool(terminated), bool(truncated))
        self._on_step(
            Step(self._episode, self._step, self._seen, action, float(reward), seen, *ending)
        )
        self._seen, self._step = seen, self._step + 1
        self._on_state(self._episode)
        return result


def render_mode(render: bool | str, record: Any) -> str | None:
    """The mode to make an environment with. Where no window can open, it draws as text."""
    if render not in (True, False, "human", "ansi"):
        raise ModelError(f'render is {render!r}; give True, "human" (a window) or "ansi" (text).')
    if record is not None:
        return "rgb_array"
    if render is True:
        screens = "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"
        headless = sys.platform == "linux" and not any(map(os.environ.get, screens))
        return "ansi" if headless else "human"
    return render or None


@contextmanager
def watched(env: Any, render: bool | str, record: Any, trace: Any) -> Iterator[Any]:
    """`env` with whatever watches it; a recording is saved when the block ends."""
    if trace:
        env = Watched(env, on_step=trace if callable(trace) else print)
    try:
        if render:
            env = _rendered(env)
        if record is None:
            yield env
        else:
            with _recorded(env, Path(record)) as recorded:
                yield recorded
    except gymnasium.error.DependencyNotInstalled as error:
        raise ModelError(f"Drawing needs mdpkit's render extra: {error}") from None


def _rendered(env: Any) -> Any:
    def print_picture(_episode: int) -> None:
        if (picture := env.render()) is not None:
            print(picture)

    modes = env.metadata.get("render_modes", ())
    # A course's own environment often has one way to draw, and no modes to choose from.
    plain = not modes and type(envs.unwrapped(env)).render is not gymnasium.Env.render
    if env.render_mode == "ansi" or (env.render_mode is None and plain):
        return Watched(env, on_state=print_picture)
    if env.render_mode not in ("human", "rgb_array"):
        mode = next((mode for mode in ("human", "ansi", "rgb_array") if mode in modes), None)
        cure = f'make it with render_mode="{mode}"' if mode else "give it a render method"
        raise ModelError(f"To show {envs.env_name(env)}, {cure}; or list its steps by trace=True.")
    return env if env.render_mode == "human" else _Window(env)


class _Window(gymnasium.wrappers.HumanRendering[Any, Any]):
    """Shows the frames, and still hands them on."""

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        return "rgb_array"

    def render(self) -> Any:
        return self.env.render()


@contextmanager
def _recorded(env: Any, path: Path) -> Iterator[Any]:
    from PIL import Image

    if path.suffix.lower() != ".gif":
        raise ModelError(f"Recordings are GIF files; end the name {path.name!r} with .gif.")
    if env.render_mode != "rgb_array":
        raise ModelError(
            f'To record {envs.env_name(env)}, give its id, or make it with render_mode="rgb_array".'
        )
    frames: list[Image.Image] = []

    def capture(episode: int) -> None:
        if episode == 0 and len(frames) < MOST_FRAMES:
            frames.append(Image.fromarray(env.render()).quantize(method=Image.Quantize.FASTOCTREE))
            if len(frames) == MOST_FRAMES:
                warn(f"The GIF stops at {MOST_FRAMES:,} frames.")

    with atomic_path(path) as temporary:
        yield Watched(env, on_state=capture)
        ms = max(1000 / env.metadata.get("render_fps", 30), 20)  # viewers slow shorter frames
        frames[0].save(
            temporary, "GIF", save_all=True, append_images=frames[1:], duration=ms, loop=0
        )
