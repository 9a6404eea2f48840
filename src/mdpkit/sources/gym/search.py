"""The search behind `explore`: every action is taken from a snapshot of every state.

A snapshot holds more than the state's name does. So a later arrival that differs in some attribute
is stepped too, and followed onwards, and whole episodes are played without any snapshot. Both must
behave as the first arrival did.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.observations import name_of
from mdpkit.sources.gym import envs
from mdpkit.sources.gym.evidence import Outcome, Tally, conflict, short, two_behaviours
from mdpkit.sources.gym.luck import GREATEST, LEAST
from mdpkit.sources.gym.snapshots import Rewinder, Snapshot
from mdpkit.sources.gym.stepping import Brief, Stepper

SAMPLES = 100  # for each pair, once steps prove random
_RESETS, _RESETS_PER_START = 1_000, 20  # one of equally likely starts is missed once in e^20 times
_RECHECK_SAMPLES = 40  # or as many in each hundred
_SUSPECT = 0.01  # samples less likely than this are taken afresh, in greater numbers
_RECHECK_STEPS = 4_000  # a smaller search than this rechecks more values of a hidden attribute
_NOTICED = 4  # of a pair's samples, those whose arrivals count even if their outcome is known
_WALKED_STEPS, _LONGEST_WALK = 2_000, 1_000
_PROBES, _LEAST_PROBES = 30_000, 8  # steps that test draws which seem idle; for each pair
_SUDDEN_ENDS = 3  # episodes that end where no sample did, all at the last step, show a clock
_REPEATS = 2_000  # of a step that is in doubt, to tell chance from hidden state


@dataclass(slots=True)
class Visit:
    """One arrival in a state, and what each action has done from there."""

    state: int
    snapshot: Snapshot
    tallies: dict[int, Tally]  # by each action that the state has
    taken: int = 0  # samples of each action


class Search:
    """A state that only ends episodes has no visit."""

    def __init__(self, brief: Brief, rewinder: Rewinder, show: Callable[[str], None]) -> None:
        self._brief, self._rewinder, self._luck = brief, rewinder, rewinder.luck
        self.stepper = Stepper(brief, rewinder, show)
        self.observable = True  # each state shows one observation
        self.visits: dict[int, Visit] = {}
        self.starts = Counter[int]()
        self.draws, self.random = False, False  # steps draw random numbers; and those matter
        self.samples = brief.samples or 1
        self._cut_at, self._longest = Counter[int](), 0  # of whole episodes: those steps; the most
        self._hidden: dict[tuple[int, str], set[Any]] = {}  # by state and attribute: values tried
        # Visits with the fewest samples go first, so that an endless search shows itself soon.
        self._queue: list[tuple[float, int, Visit]] = []
        self._order = count()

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
            seen = self.stepper.reset(seed)
            state, seed = self.stepper.number(seen), seed + 1
            self.starts[state] += 1
            if self.starts[state] <= 4 * _NOTICED:
                self._arrive(state, seen)
            if seed == 1 and self._brief.key is not None:
                self._rewinder.restore(self.visits[state].snapshot)
                if self.stepper.name(seen) != self.stepper.states[state]:
                    raise ModelError(
                        f"key gives {short(self.stepper.states[state])}, but something else for a "
                        "copy of the same state. Make it of numbers, text, tuples and arrays."
                    )
            self.stepper.look()

    def _settle(self) -> None:
        """Work off the queue."""
        self._luck.reseed(self.stepper.steps)  # a reset may have fixed the global seeds
        self._luck.was_drawn()
        while self._queue:
            visit = heappop(self._queue)[2]
            self.stepper.scout(each.snapshot for each in self.visits.values())
            if visit is not self.visits[visit.state]:
                self._recheck(visit)
            elif visit.taken < self.samples:
                self._sample(visit, min(max(4 * visit.taken, 1), self.samples))
                if visit.taken < self.samples:
                    self._enqueue(visit, visit.taken)
                if not self.random and any(len(tally) > 1 for tally in visit.tallies.values()):
                    self._turn_random()
        self.draws |= self._luck.was_drawn()

    def _draws_matter(self) -> bool:
        """Gymnasium's own environments draw even where nothing is left to chance."""
        pairs = [(v, a) for v in self.visits.values() for a in v.tallies]
        ordinary = min(max(_PROBES // max(len(pairs), 1), _LEAST_PROBES), SAMPLES)
        for word in [LEAST, GREATEST] + [None] * ordinary:
            for visit, action in pairs:
                self._rewinder.restore(visit.snapshot)
                if word is not None:
                    self._luck.force(word)
                if self.stepper.step(visit.state, action)[0] not in visit.tallies[action]:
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
                outcome, seen, _ = self.stepper.step(visit.state, action)
                tally[outcome] = tally.get(outcome, 0) + 1
                if not outcome.done and (sample < _NOTICED or outcome.target not in self.visits):
                    self._arrive(outcome.target, seen)
        visit.taken = samples

    def _arrive(self, state: int, seen: Any) -> None:
        """Queue the first arrival in a state, and later ones that hide something new."""
        snapshot, first = self._rewinder.snapshot(), self.visits.get(state)
        if self._brief.key is not None and self.observable:
            self.observable = name_of(seen) == self.stepper.shown[state]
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
        visit = Visit(state, snapshot, {action: {} for action in self.stepper.offered()})
        if first is not None and visit.tallies.keys() != first.tallies.keys():
            raise self._two_offers(state)
        self.visits.setdefault(state, visit)
        self._enqueue(visit, 0 if first is None else math.inf)  # once the first ones are complete

    def _two_offers(self, state: int) -> ModelError:
        return ModelError(
            f"State {short(self.stepper.states[state])} has other actions on one arrival than on "
            "another. Give key=, a function of the environment, all that they depend on."
        )

    def _recheck_samples(self) -> int:
        return max(min(self.samples, _RECHECK_SAMPLES), self.samples * _RECHECK_SAMPLES // 100)

    def _recheck(self, visit: Visit) -> None:
        first = self.visits[visit.state]
        for action in first.tallies:
            tally = Counter[Outcome]()
            for sample in range(self._recheck_samples() if self.random else 1):
                self._rewinder.restore(visit.snapshot)
                outcome, seen, truncated = self.stepper.step(visit.state, action)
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
        longest = min(envs.about_env(self._brief.env).step_limit or _LONGEST_WALK, _LONGEST_WALK)
        ends: list[tuple[int, int, int, Outcome]] = []
        rewinder.restore(rewinder.pristine)
        while left > 0:
            seen = self.stepper.reset(next(seeds))
            if self.random:  # a reset that fixes its own seed would repeat the same luck
                rewinder.restore(rewinder.snapshot())
                self._luck.reseed(self.stepper.steps)
            state, left = self.stepper.number(seen), left - 1
            for step in range(1, longest + 1):
                if state not in self.visits or not self.visits[state].taken:
                    self._arrive(state, seen)
                    break
                if [*(offered := self.stepper.offered())] != [*self.visits[state].tallies]:
                    raise self._two_offers(state)
                if not offered:
                    break
                outcome, seen, truncated = self.stepper.step(state, action := choose(offered))
                left, self._longest = left - 1, max(self._longest, step)
                self._cut_at[step] += truncated
                if not truncated and (
                    self.random or outcome not in self.visits[state].tallies[action]
                ):
                    tallies.setdefault((state, action), Counter())[outcome] += 1
                if outcome.done and not truncated:
                    ends.append((step, state, action, outcome))
                if outcome.done or truncated:
                    break
                state = outcome.target
        self._refuse_clock(ends)
        return all(self._agrees(self.visits[s], a, found) for (s, a), found in tallies.items())

    def _refuse_clock(self, ends: Sequence[tuple[int, int, int, Outcome]]) -> None:
        """No pair's samples show a step limit, but episodes that all stop at one step do."""
        sudden = []
        for step, state, action, outcome in ends:
            alike = [o for o in self.visits[state].tallies[action] if o.target == outcome.target]
            if alike and not any(known.done for known in alike):
                sudden.append((step, self.stepper.place(state, action), (alike[0], outcome)))
        if len(sudden) >= _SUDDEN_ENDS and {step for step, *_ in sudden} == {self._longest}:
            has_key = self._brief.key is not None
            raise two_behaviours(*sudden[0][1:], self.stepper.states, (), has_key)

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
            if self.stepper.step(first.state, action)[0] != outcomes[0]:
                self._turn_random()
                return False
        differences = first.snapshot.differences(snapshot) if snapshot else ()
        hidden = sorted({name for name, _ in differences} - {"_np_random_seed"})
        place = self.stepper.place(first.state, action)
        raise two_behaviours(
            place, outcomes, self.stepper.states, hidden, self._brief.key is not None
        )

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
                outcome, _, truncated = self.stepper.step(first.state, action)
                if truncated and origin is snapshot:  # as in `_recheck`, it may be a late arrival
                    return None
                tally[outcome] += 1
            if outcomes := conflict(known, later, True):
                return outcomes
            samples *= 4
        return None
