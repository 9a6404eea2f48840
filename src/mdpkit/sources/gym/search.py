"""The search behind `explore`: every action is taken from a snapshot of every state.

A snapshot holds more than the state's name does. So a later arrival that differs in some attribute
is stepped too, and followed onwards, and whole episodes are played without any snapshot. Both must
behave as the first arrival did.
"""

import copy
import math
import random
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.names import NameIndex
from mdpkit.model.observations import leaves, name_of
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.gym import envs
from mdpkit.sources.gym.evidence import Outcome, Tally, conflict, short, two_behaviours
from mdpkit.sources.gym.luck import GREATEST, LEAST
from mdpkit.sources.gym.snapshots import Rewinder, Snapshot

SAMPLES = 100  # for each pair, once steps prove random
MAX_STATES, MAX_WITH_FRACTIONS = 100_000, 10_000
_SCOUT_FROM = 2_000  # states, beyond which it pays to ask first whether they ever end
_SCOUT_TRAIL, _SCOUT_TRIES = 64, 64  # the states that it can back up to, and its steps from each
_RESETS, _RESETS_PER_START = 1_000, 20  # one of equally likely starts is missed once in e^20 times
_RECHECK_SAMPLES = 40  # or as many in each hundred
_SUSPECT = 0.01  # samples less likely than this are taken afresh, in greater numbers
_RECHECK_STEPS = 4_000  # a smaller search than this rechecks more values of a hidden attribute
_NOTICED = 4  # of a pair's samples, those whose arrivals count even if their outcome is known
_WALKED_STEPS, _LONGEST_WALK = 2_000, 1_000
_PROBES, _LEAST_PROBES = 30_000, 8  # steps that test draws which seem idle; for each pair
_REPEATS = 2_000  # of a step that is in doubt, to tell chance from hidden state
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


@dataclass(slots=True)
class Visit:
    """One arrival in a state, and what each action has done from there."""

    state: int
    snapshot: Snapshot
    tallies: dict[int, Tally]  # by each action that the state has
    taken: int = 0  # samples of each action


class Search:
    """States are numbered as they are met. One that only ends episodes has no visit."""

    def __init__(self, brief: Brief, rewinder: Rewinder, show: Callable[[str], None]) -> None:
        import psutil

        self._brief, self._rewinder, self._show = brief, rewinder, show
        self._about, self._key = envs.about_env(brief.env), brief.key
        self.states: list[Any] = []
        self.observations: list[Any] = []
        self.observable = True  # each state shows one observation
        self.visits: dict[int, Visit] = {}
        self.starts = Counter[int]()
        self.draws, self.random = False, False  # steps draw random numbers; and those matter
        self.samples, self._luck = brief.samples or 1, rewinder.luck
        self.cut_in: set[int] = set()  # the states in which the environment truncated an episode
        self._cut_at, self._longest = Counter[int](), 0  # of whole episodes: those steps; the most
        self._actions = NameIndex(brief.actions, "action")
        self._numbers: dict[Any, int] = {}
        self.shown: list[Any] = []  # the names of the observations
        self._hidden: dict[tuple[int, str], set[Any]] = {}  # by state and attribute: values tried
        # Visits with the fewest samples go first, so that an endless search shows itself soon.
        self._queue: list[tuple[float, int, Visit]] = []
        self._order, self._steps, self._next_look = count(), 0, 0
        self._limit, self._scouted = brief.max_states or MAX_STATES, False
        self._memory = psutil.Process().memory_info
        self._memory_before = self._memory().rss

    @property
    def step_limit(self) -> int | None:
        """That of an environment which truncates its own episodes, always after as many steps."""
        return self._longest if self._cut_at[self._longest] == self._cut_at.total() > 1 else None

    def run(self) -> None:
        self._luck.reseed(0)
        self._sample_starts()
        others_drawn = self._luck.watch_others()
        self._settle()
        # Their draws cannot be forced, so nothing shows that they are idle.
        if not self.random and (others_drawn() or (self.draws and self._draws_matter())):
            self._turn_random()
            self._settle()
        self._rewinder.check_constants()
        while not self._walk():
            self._settle()
        self._settle()

    def _sample_starts(self) -> None:
        seed = 0
        while seed < max(_RESETS, _RESETS_PER_START * len(self.starts)):
            seen = self._reset(seed)
            state, seed = self._number(seen), seed + 1
            self.starts[state] += 1
            if self.starts[state] <= 4 * _NOTICED:
                self._arrive(state, seen)
            if seed == 1 and self._key is not None:
                self._rewinder.restore(self.visits[state].snapshot)
                if self._name(seen) != self.states[state]:
                    raise ModelError(
                        f"key gives {short(self.states[state])}, but something else for a copy of "
                        "the same state. Make it of numbers, text, tuples and arrays."
                    )
            self._look()

    def _reset(self, seed: int) -> Any:
        answer = self._rewinder.env.reset(seed=seed)
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise ModelError(f"reset gives {answer!r:.60}; it must give (observation, info).")
        return answer[0]

    def _settle(self) -> None:
        """Work off the queue."""
        self._luck.reseed(self._steps)  # a reset may have fixed the global seeds
        self._luck.was_drawn()
        while self._queue:
            visit = heappop(self._queue)[2]
            if len(self.states) > _SCOUT_FROM and not self._scouted:
                self._scout()
            if visit is not self.visits[visit.state]:
                self._recheck(visit)
            elif visit.taken < self.samples:
                self._sample(visit, min(max(4 * visit.taken, 1), self.samples))
                if visit.taken < self.samples:
                    self._enqueue(visit, visit.taken)
                if not self.random and any(len(tally) > 1 for tally in visit.tallies.values()):
                    self._turn_random()
        self.draws |= self._luck.was_drawn()

    def _scout(self) -> None:
        """Run ahead depth first, at a step or two a state, to see if they pass the limit."""
        self._scouted, found, action = True, {*map(hash, self.states)}, 0
        trail: deque[list[Any]] = deque(
            ([v.snapshot, 0] for v in self.visits.values()), _SCOUT_TRAIL
        )
        choose = random.Random(0).choice
        while trail:
            self._rewinder.restore(trail[-1][0])
            try:
                offered = self._offered()
                action = action if action in offered else choose(offered)
                seen, _, terminated, *_ = self._rewinder.env.step(self._env_action(action))
                code = hash(name := self._name(seen))
            except Exception:  # it may not bear so long an episode, which the search will not need
                return
            self._look()
            trail[-1][1] += 1
            if code not in found and not terminated:
                found.add(code)
                self._require_finite(len(found), name)
                trail.append([self._rewinder.snapshot(), 0])
            else:
                action = choose(offered)
                while trail and trail[-1][1] >= _SCOUT_TRIES:
                    trail.pop()

    def _draws_matter(self) -> bool:
        """Gymnasium's own environments draw even where nothing is left to chance."""
        pairs = [(v, a) for v in self.visits.values() for a in v.tallies]
        ordinary = min(max(_PROBES // max(len(pairs), 1), _LEAST_PROBES), SAMPLES)
        for word in [LEAST, GREATEST] + [None] * ordinary:
            for visit, action in pairs:
                self._rewinder.restore(visit.snapshot)
                if word is not None:
                    self._luck.force(word)
                if self._step(visit.state, action)[0] not in visit.tallies[action]:
                    return True
        return False

    def _enqueue(self, visit: Visit, rank: float) -> None:
        heappush(self._queue, (rank, next(self._order), visit))

    def _turn_random(self) -> None:
        self.random, self.samples = True, self._brief.samples or SAMPLES
        for visit in self.visits.values():
            self._enqueue(visit, visit.taken)

    def _sample(self, visit: Visit, samples: int) -> None:
        """Bring each action up to this many samples."""
        for action, tally in visit.tallies.items():
            for sample in range(visit.taken, samples):
                self._rewinder.restore(visit.snapshot)
                outcome, seen, _ = self._step(visit.state, action)
                tally[outcome] = tally.get(outcome, 0) + 1
                if not outcome.done and (sample < _NOTICED or outcome.target not in self.visits):
                    self._arrive(outcome.target, seen)
        visit.taken = samples

    def _step(self, state: int, action: int) -> tuple[Outcome, Any, bool]:
        """Also gives the observation, and whether the environment truncated the episode."""
        try:
            answer = self._rewinder.env.step(self._env_action(action))
        except Exception as error:
            if state in self.cut_in:
                raise ModelError(
                    f"{self._place(state, action)} raises {error!r:.80}, after the environment "
                    f"had truncated the episode. {_IF_TIMED}"
                ) from error
            error.add_note(
                f"{self._place(state, action)} was being explored. If a state has only some of "
                "the actions, give actions=, a function of the environment that lists them."
            )
            raise
        try:
            seen, reward, terminated, truncated, _ = answer
            reward = float(reward.item() if hasattr(reward, "item") else reward)
        except (TypeError, ValueError):
            raise ModelError(
                f"{self._place(state, action)} gives {answer!r:.80}; step must give "
                "(observation, reward, terminated, truncated, info)."
            ) from None
        if math.isnan(reward):
            raise ModelError(f"{self._place(state, action)} pays nan.")
        self._look()
        target = self._number(seen)
        if truncated:
            self.cut_in.add(target)
        return Outcome(target, reward, bool(terminated)), seen, bool(truncated)

    def _offered(self) -> Sequence[int]:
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

    def _env_action(self, action: int) -> Any:
        return copy.copy(self._brief.env_actions[action])  # a step may write to it

    def _name(self, seen: Any) -> Any:
        return name_of(seen if self._key is None else self._key(self._brief.env))

    def _number(self, seen: Any) -> int:
        name = self._name(seen)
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

    def _arrive(self, state: int, seen: Any) -> None:
        """Queue the first arrival in a state, and later ones that hide something new."""
        snapshot, first = self._rewinder.snapshot(), self.visits.get(state)
        if self._key is not None and self.observable:
            self.observable = name_of(seen) == self.shown[state]
        if first is not None:
            effort = len(self.visits) * len(self._brief.actions) * self._recheck_samples()
            most, novel = max(_RECHECK_STEPS // effort, 1), False
            for name, value in first.snapshot.differences(snapshot):
                tried = self._hidden.setdefault((state, name), set())
                if len(tried) < most and value not in tried:
                    tried.add(value)
                    novel = True
            if not novel:
                return
        visit = Visit(state, snapshot, {action: {} for action in self._offered()})
        if first is not None and visit.tallies.keys() != first.tallies.keys():
            raise self._two_offers(state)
        self.visits.setdefault(state, visit)
        self._enqueue(visit, 0 if first is None else math.inf)  # once the first ones are complete

    def _two_offers(self, state: int) -> ModelError:
        return ModelError(
            f"State {short(self.states[state])} has other actions on one arrival than on another. "
            "Give key=, a function of the environment, all that they depend on."
        )

    def _recheck_samples(self) -> int:
        return max(min(self.samples, _RECHECK_SAMPLES), self.samples * _RECHECK_SAMPLES // 100)

    def _recheck(self, visit: Visit) -> None:
        first = self.visits[visit.state]
        for action in first.tallies:
            tally = Counter[Outcome]()
            for sample in range(self._recheck_samples() if self.random else 1):
                self._rewinder.restore(visit.snapshot)
                outcome, seen, truncated = self._step(visit.state, action)
                tally[outcome] += not truncated
                fresh = outcome.target not in self.visits
                if not (outcome.done or truncated) and (sample < _NOTICED or fresh):
                    self._arrive(outcome.target, seen)
            if not self._agrees(first, action, +tally, visit.snapshot):
                self._enqueue(visit, math.inf)
                return

    def _walk(self) -> bool:
        """Check episodes of random actions. False if they show that steps are random after all."""
        rewinder, n_actions = self._rewinder, len(self._brief.actions)
        choose, tallies = random.Random(0).choice, dict[tuple[int, int], Counter[Outcome]]()
        left, seeds = max(_WALKED_STEPS, len(self.visits) * n_actions), count()
        rewinder.restore(rewinder.pristine)
        while left > 0:
            seen = self._reset(next(seeds))
            if self.random:  # a reset that fixes its own seed would repeat the same luck
                rewinder.restore(rewinder.snapshot())
                self._luck.reseed(self._steps)
            state, left = self._number(seen), left - 1
            for step in range(1, min(self._about.step_limit or _LONGEST_WALK, _LONGEST_WALK) + 1):
                if state not in self.visits or not self.visits[state].taken:
                    self._arrive(state, seen)
                    break
                if [*(offered := self._offered())] != [*self.visits[state].tallies]:
                    raise self._two_offers(state)
                if not offered:
                    break
                outcome, seen, truncated = self._step(state, action := choose(offered))
                left, self._longest = left - 1, max(self._longest, step)
                self._cut_at[step] += truncated
                if not truncated and (
                    self.random or outcome not in self.visits[state].tallies[action]
                ):
                    tallies.setdefault((state, action), Counter())[outcome] += 1
                if outcome.done or truncated:
                    break
                state = outcome.target
        return all(self._agrees(self.visits[s], a, found) for (s, a), found in tallies.items())

    def _agrees(
        self, first: Visit, action: int, later: Tally, snapshot: Snapshot | None = None
    ) -> bool:
        """False if they differ by a chance that was not known of; an error if by hidden state."""
        outcomes = conflict(first.tallies[action], later, self.random) if later else None
        if outcomes is None and later and snapshot and self.random:
            outcomes = self._retried(first, action, later, snapshot)
        if outcomes is None:
            return True
        for _ in range(0 if self.random else _REPEATS):
            self._rewinder.restore(first.snapshot)
            if self._step(first.state, action)[0] != outcomes[0]:
                self._turn_random()
                return False
        differences = first.snapshot.differences(snapshot) if snapshot else ()
        hidden = sorted({name for name, _ in differences} - {"_np_random_seed"})
        place = self._place(first.state, action)
        raise two_behaviours(place, outcomes, self.states, hidden, self._key is not None)

    def _retried(
        self, first: Visit, action: int, later: Tally, snapshot: Snapshot
    ) -> tuple[Outcome, Outcome] | None:
        """While two arrivals seem to differ, sample both afresh, until that is sure or passes."""
        known, samples = first.tallies[action], 5 * self._recheck_samples()
        most = max(2 * _REPEATS, 4 * samples)
        while samples <= most:
            # Any one count is the less likely, the more samples there are.
            suspect = _SUSPECT * math.sqrt(min(_RECHECK_SAMPLES / sum(later.values()), 1))
            if not conflict(known, later, True, suspect):
                break
            known, later = Counter[Outcome](), Counter[Outcome]()
            for origin, tally in [(first.snapshot, known), (snapshot, later)] * samples:
                self._rewinder.restore(origin)
                outcome, _, truncated = self._step(first.state, action)
                if truncated and origin is snapshot:  # as in `_recheck`, it may be a late arrival
                    return None
                tally[outcome] += 1
            if outcomes := conflict(known, later, True):
                return outcomes
            samples *= 4
        return None

    def _place(self, state: int, action: int) -> str:
        return f"In state {short(self.states[state])}, action {self._brief.actions[action]!r}"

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

    def _look(self) -> None:
        """Now and then, show progress, and see that half as much memory again is free."""
        self._steps += 1
        if self._steps >= self._next_look:
            self._next_look += 256
            self._show(f"exploring: {len(self.states):,} states, {self._steps:,} steps")
            what = f"With {len(self.states):,} states or more, exploring {self._about.name}"
            grown = self._memory().rss - self._memory_before
            require_memory(grown / 2, what, "Give a coarser key, or fewer samples.")


def _has_fractions(name: Any) -> bool:
    return any(isinstance(part, float) and not part.is_integer() for part in leaves(name))
