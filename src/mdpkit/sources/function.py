"""Models from Python functions, explored from the start."""

import math
import random
from array import array
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, naming_unknown_keywords
from mdpkit.model.build import build
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.mdp import MDP
from mdpkit.model.names import given_names, ordered_names
from mdpkit.runtime.memory import fits_in_memory, require_memory
from mdpkit.sources.drafting import configured, positions_in
from mdpkit.sources.status_line import status_line
from mdpkit.sources.twins import Twins

MAX_STATES = 1_000_000
_FORM = "(next_state, probability[, reward[, done]])"
_DEFAULTS: tuple[Any, ...] = None, None, 0.0, False
_CHECK_EVERY = 2**14  # outcomes between looks at the clock and the memory
_BYTES_PER_OUTCOME = 60  # at the peak of building
_BYTES_HELD = 21  # of those, while exploring
_SAMPLED_STATES = 64


@naming_unknown_keywords
def from_function(
    start: Any,
    actions: Callable[[Any], Iterable[Any] | None] | Iterable[Any],
    outcomes: Callable[[Any, Any], Any],
    *,
    discount: float | None = None,
    minimize: bool = False,
    states: Iterable[Any] | None = None,
    labels: Mapping[str, Any] | None = None,
    named_rewards: Mapping[str, Callable[[Any, Any], float]] | None = None,
    max_states: int = MAX_STATES,
    progress: bool | None = None,
    rescale: bool = False,
) -> MDP:
    """The `MDP` of every state that can be reached from `start`, a state or a dict of chances.

    `actions(state)` lists a state's actions, none if it is terminal; a plain list serves for all
    states. `outcomes(state, action)` lists `(next_state, probability[, reward[, done]])`.
    Each of `labels` is a test of a state, or a collection of states; each of `named_rewards` is a
    function of a state and an action. With `states`, exactly those are explored.
    `progress` counts states on standard error after a second: by default, if that is a terminal.
    More than `max_states` are an error. The other keywords are as in `from_table`.
    """
    if not callable(actions):
        everywhere = given_names(actions, "action")
        actions = lambda _: everywhere  # noqa: E731
    fixed = None if states is None else given_names(states, "state")
    explorer = _Explorer(actions, outcomes, max_states, math.inf if rescale else 1.0001)
    explorer.listed = fixed is not None
    for state in (start if isinstance(start, Mapping) else [start]) if fixed is None else fixed:
        explorer.visit(explorer.number(state))
    with status_line(progress) as show:
        explorer.explore(math.inf if minimize else -math.inf, show)

    draft = explorer.draft(ordered_names(explorer.states) if fixed is None else fixed)
    pairs = zip(draft.row_states.tolist(), draft.row_actions.tolist(), strict=True)
    named_pairs = [(draft.states[s], draft.actions[a]) for s, a in pairs] if named_rewards else []
    draft.named_rewards = {
        name: Rewards(np.array([reward(*pair) for pair in named_pairs], float))
        for name, reward in (named_rewards or {}).items()
    }
    masks = {
        name: np.fromiter(map(label, draft.states), bool) if callable(label) else label
        for name, label in (labels or {}).items()
    }
    chances = start if isinstance(start, Mapping) else {start: 1.0}
    return build(configured(draft, discount, minimize, chances, masks, rescale))


class _Explorer:
    """A breadth-first search that numbers states and actions as it meets them."""

    def __init__(
        self,
        actions: Callable[[Any], Iterable[Any] | None],
        outcomes: Callable[[Any, Any], Any],
        max_states: int,
        max_chance: float,
    ) -> None:
        self.actions, self.outcomes = actions, outcomes
        self.max_states, self.max_chance = max_states, max_chance
        self.listed = False  # the user has listed the states
        self.next_forecast = 0  # in outcomes
        self.states: list[Any] = []
        self.state_numbers: dict[Any, int] = {}
        self.twins = Twins(self.state_numbers)
        self.action_numbers: dict[Any, int] = {}
        self.queue: list[int] = []
        self.queued = bytearray()
        self.row_states, self.row_actions, self.row_ptr = array("i"), array("i"), array("q", [0])
        self.targets, self.probabilities, self.rewards = array("i"), array("d"), array("d")
        self.done = bytearray()

    def number(self, state: Any, source: int | None = None) -> int:
        try:
            number = self.state_numbers.get(state)
        except TypeError:
            raise ModelError(f"the state {state!r} is not hashable. Use a tuple.") from None
        if number is None:
            twin = self.twins.of(state, None if source is None else self.states[source])
            if self.listed and source is not None:
                if twin not in self.state_numbers or twin is None:
                    raise ModelError(f"next state {state!r} is not in states=. Add it there.")
                return self.state_numbers[twin]
            if twin is not None and not self.listed:
                raise ModelError(
                    f"the states {state!r} and {twin!r} differ only by rounding. Round each next "
                    "state, as in round(x, 9), count in whole units, or list the states in states=."
                )
            number = self.state_numbers[state] = len(self.states)
            if number >= self.max_states:
                raise ModelError(
                    f"there are more than {self.max_states:,} states, the latest being {state!r}. "
                    "Bound whatever grows without end, or raise max_states."
                )
            self.states.append(state)
            self.queued.append(False)
        return number

    def visit(self, number: int) -> None:
        if not self.queued[number]:
            self.queued[number] = True
            self.queue.append(number)

    def explore(self, forbidding: float, show: Callable[[str], None]) -> None:
        actions, outcomes = self.actions, self.outcomes
        for explored, number in enumerate(self.queue, 1):  # which grows meanwhile
            state = self.states[number]
            available = actions(state)
            for action in () if available is None else available:
                listed = outcomes(state, action)
                if not isinstance(listed, Iterable):
                    raise _fault(state, action, f"outcomes gave {listed!r}; list {_FORM} tuples.")
                for outcome in listed.items() if isinstance(listed, Mapping) else listed:
                    try:
                        self._add(outcome, number, forbidding)
                    except ModelError as error:
                        raise _fault(state, action, str(error)) from None
                    if len(self.targets) % _CHECK_EVERY == 0:
                        self._require_room(explored)
                        show(f"exploring: {len(self.states):,} states")
                self._end_row(number, action)

    def _require_room(self, explored: int) -> None:
        """Stop once the outcomes so far, or those of the states that wait, cannot fit."""
        found, waiting = len(self.targets), len(self.queue) - explored
        needed = (_BYTES_PER_OUTCOME - _BYTES_HELD) * found
        require_memory(needed, "The model so far")
        like_the_others = needed + _BYTES_PER_OUTCOME * waiting * found / explored
        if found >= self.next_forecast and waiting and not fits_in_memory(like_the_others):
            self.next_forecast = 2 * found
            least = waiting * self._least_mean_outcomes(range(explored, len(self.queue)))
            what = f"With {len(self.states):,} states or more, the model"
            require_memory(needed + _BYTES_PER_OUTCOME * least, what, "Make it smaller.")

    def _least_mean_outcomes(self, waiting: range) -> float:
        """A floor on the outcomes per state, from a sample. It is too high once in 10^12 times."""
        chooser, sizes = random.Random(0), []
        for place in chooser.choices(waiting, k=_SAMPLED_STATES):
            state = self.states[self.queue[place]]
            available = self.actions(state)
            choices = [] if available is None else [*available]
            listed = self.outcomes(state, chooser.choice(choices)) if choices else ()
            sizes.append(len(choices) * (len([*listed]) if isinstance(listed, Iterable) else 0))
        sizes.sort()  # half of all states reach the sample's least, and an eighth its median
        return max(sizes[0] / 2, sizes[len(sizes) // 2] / 8)

    def _add(self, outcome: Any, source: int, forbidding: float) -> None:
        try:
            target, probability, reward, done = tuple(outcome) + _DEFAULTS[len(outcome) :]
            probability, reward = float(probability), float(reward)
        except (TypeError, ValueError):
            probability = math.nan
        if not -1e-4 < probability < self.max_chance:  # `build` judges what may be rounding
            cure = " For counts, give rescale=True." if probability > 1 else ""
            raise ModelError(
                f"the outcome {outcome!r} is not {_FORM}, with a chance from 0 to 1.{cure}"
            )
        possible = probability > 0 and reward != forbidding
        number = self.number(target, source) if possible else source
        if not done:
            self.visit(number)
        self.targets.append(number)
        self.probabilities.append(probability)
        self.rewards.append(reward)
        self.done.append(bool(done))

    def _end_row(self, source: int, action: Any) -> None:
        try:
            number = self.action_numbers.setdefault(action, len(self.action_numbers))
        except TypeError:
            raise _fault(self.states[source], action, "it is not hashable. Use a tuple.") from None
        self.row_states.append(source)
        self.row_actions.append(number)
        self.row_ptr.append(len(self.targets))

    def draft(self, states: Any) -> Draft:
        actions = ordered_names(self.action_numbers)
        renumbered = positions_in(self.states, states)
        return Draft(
            states,
            actions,
            renumbered[np.asarray(self.row_states)],
            positions_in(self.action_numbers, actions)[np.asarray(self.row_actions)],
            np.asarray(self.row_ptr),
            renumbered[np.asarray(self.targets)],
            np.asarray(self.probabilities),
            Rewards(per_entry=np.asarray(self.rewards)),
            np.frombuffer(self.done, bool),
            owned=True,
        )


def _fault(state: Any, action: Any, words: str) -> ModelError:
    return ModelError(f"State {state!r}, action {action!r}: {words}")
