"""Steps an environment for `explore`, and numbers the states that it shows."""

import copy
import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.names import NameIndex
from mdpkit.model.observations import leaves, name_of
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.gym import envs
from mdpkit.sources.gym.evidence import Outcome, short
from mdpkit.sources.gym.snapshots import Rewinder, Snapshot

MAX_STATES, MAX_WITH_FRACTIONS = 100_000, 10_000
_SCOUT_FROM = 2_000  # states, beyond which it pays to ask first whether they ever end
_SCOUT_TRAIL, _SCOUT_TRIES = 64, 64  # the states that it can back up to, and its steps from each
_IF_TIMED = (
    "Exploring goes on past a truncation. If time is part of the state, have the last step report "
    "terminated; or leave time out with key=, and solve with horizon=."
)


@dataclass(frozen=True)
class Brief:
    """What to search, and how."""

    env: Any
    key: Callable[[Any], Any] | None
    actions: Sequence[Any]
    env_actions: Sequence[Any]
    samples: int | None
    max_states: int | None
    allowed: Callable[[Any], Any] | None  # the actions of the state that the environment is in


class Stepper:
    """States are numbered as they are met, until there are too many."""

    def __init__(self, brief: Brief, rewinder: Rewinder, show: Callable[[str], None]) -> None:
        import psutil

        self._brief, self._rewinder, self._show = brief, rewinder, show
        self._about, self._key = envs.about_env(brief.env), brief.key
        self._actions = NameIndex(brief.actions, "action")
        self._numbers: dict[Any, int] = {}
        self.states: list[Any] = []
        self.observations: list[Any] = []
        self.shown: list[Any] = []  # the names of the observations
        self.cut_in: set[int] = set()  # the states in which the environment truncated an episode
        self.steps, self._next_look = 0, 0
        self._limit, self._scouted = brief.max_states or MAX_STATES, False
        self._memory = psutil.Process().memory_info
        self._memory_before = self._memory().rss

    def reset(self, seed: int) -> Any:
        answer = self._rewinder.env.reset(seed=seed)
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise ModelError(f"reset gives {answer!r:.60}; it must give (observation, info).")
        return answer[0]

    def step(self, state: int, action: int) -> tuple[Outcome, Any, bool]:
        """Also gives the observation, and whether the environment truncated the episode."""
        try:
            answer = self._rewinder.env.step(self._env_action(action))
        except Exception as error:
            if state in self.cut_in:
                raise ModelError(
                    f"{self.place(state, action)} raises {error!r:.80}, after the environment "
                    f"had truncated the episode. {_IF_TIMED}"
                ) from error
            error.add_note(
                f"{self.place(state, action)} was being explored. If a state has only some of "
                "the actions, give actions=, a function of the environment that lists them."
            )
            raise
        try:
            seen, reward, terminated, truncated, _ = answer
            reward = float(reward.item() if hasattr(reward, "item") else reward)
        except (TypeError, ValueError):
            raise ModelError(
                f"{self.place(state, action)} gives {answer!r:.80}; step must give "
                "(observation, reward, terminated, truncated, info)."
            ) from None
        if math.isnan(reward):
            raise ModelError(f"{self.place(state, action)} pays nan.")
        self.look()
        target = self.number(seen)
        if truncated:
            self.cut_in.add(target)
        return Outcome(target, reward, bool(terminated)), seen, bool(truncated)

    def offered(self) -> Sequence[int]:
        """The positions of the actions that the environment now allows."""
        every = range(len(self._brief.actions))
        if self._brief.allowed is None:
            return every
        given = self._brief.allowed(self._brief.env)
        if not isinstance(given, Iterable):
            raise ModelError(f"actions gives {given!r:.60}; it must list actions, or be a mask.")
        names = [*map(name_of, given)]
        marks = getattr(given, "dtype", None) == np.int8 or {*map(type, names)} == {bool}
        if marks or (len({*names}) < len(names) and {*names} <= {0, 1}):
            if len(names) != len(every):
                raise ModelError(f"actions gives a mask of {len(names)} for {len(every)} actions.")
            return [action for action in every if names[action]]
        return sorted({*map(self._actions.position, names)})

    def name(self, seen: Any) -> Any:
        return name_of(seen if self._key is None else self._key(self._brief.env))

    def number(self, seen: Any) -> int:
        name = self.name(seen)
        try:
            number = self._numbers.setdefault(name, len(self.states))
        except TypeError:
            raise ModelError(
                f"The state {short(name)} is not hashable. Give key=, a function of the "
                "environment that gives numbers, text, tuples and arrays."
            ) from None
        if number == len(self.states):
            self.states.append(name)
            self.observations.append(name if name is seen else copy.deepcopy(seen))
            self.shown.append(name if self._key is None else name_of(seen))
            if self._brief.max_states is None and _has_fractions(name):
                self._limit = MAX_WITH_FRACTIONS
            self._require_finite(len(self.states), name)
        return number

    def scout(self, snapshots: Iterable[Snapshot]) -> None:
        """Run ahead depth first, at a step or two a state, to see if they pass the limit."""
        if self._scouted or len(self.states) <= _SCOUT_FROM:
            return
        self._scouted, found, action = True, {*map(hash, self.states)}, 0
        trail: deque[list[Any]] = deque(([each, 0] for each in snapshots), _SCOUT_TRAIL)
        choose = random.Random(0).choice
        while trail:
            self._rewinder.restore(trail[-1][0])
            try:
                offered = self.offered()
                action = action if action in offered else choose(offered)
                seen, _, terminated, *_ = self._rewinder.env.step(self._env_action(action))
                code = hash(name := self.name(seen))
            except Exception:  # it may not bear so long an episode, which the search will not need
                return
            self.look()
            trail[-1][1] += 1
            if code not in found and not terminated:
                found.add(code)
                self._require_finite(len(found), name)
                trail.append([self._rewinder.snapshot(), 0])
            else:
                action = choose(offered)
                while trail and trail[-1][1] >= _SCOUT_TRIES:
                    trail.pop()

    def place(self, state: int, action: int) -> str:
        return f"In state {short(self.states[state])}, action {self._brief.actions[action]!r}"

    def _env_action(self, action: int) -> Any:
        return copy.copy(self._brief.env_actions[action])  # a step may write to it

    def _require_finite(self, n_states: int, latest: Any) -> None:
        if n_states > self._limit:
            cure = "Leave clocks, scores and counters out of the state, with key=."
            if _has_fractions(latest):
                cure = "If they are continuous, use discretize; if they drift by rounding, key=."
            elif self.cut_in or self._about.step_limit:
                cure += f" {_IF_TIMED}"
            raise ModelError(
                f"{self._about.name} has more than {self._limit:,} states, such as "
                f"{short(latest)}. {cure} If they are finite, raise max_states."
            )

    def look(self) -> None:
        """Now and then, show progress, and see that half as much memory again is free."""
        self.steps += 1
        if self.steps >= self._next_look:
            self._next_look += 256
            self._show(f"exploring: {len(self.states):,} states, {self.steps:,} steps")
            what = f"With {len(self.states):,} states or more, exploring {self._about.name}"
            grown = self._memory().rss - self._memory_before
            require_memory(grown / 2, what, "Give a coarser key, or fewer samples.")


def _has_fractions(name: Any) -> bool:
    return any(isinstance(part, float) and not part.is_integer() for part in leaves(name))
