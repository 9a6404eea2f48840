"""`explore`: the model of a finite environment that has no table."""

import math
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import pointers
from mdpkit.model.build import build
from mdpkit.model.defaults import checked_discount
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.model.names import NameIndex, ordered_names
from mdpkit.model.observations import name_of
from mdpkit.sources.counts import checked_count
from mdpkit.sources.drafting import positions_in
from mdpkit.sources.gym import envs, spaces
from mdpkit.sources.gym.actions import finite_actions
from mdpkit.sources.gym.observer import Observer
from mdpkit.sources.gym.search import Search
from mdpkit.sources.gym.snapshots import Changed, Place, borrowed
from mdpkit.sources.gym.stepping import MAX_STATES, Brief
from mdpkit.sources.status_line import status_line


def explore(
    source: Any,
    *,
    key: Callable[[Any], Any] | None = None,
    samples: int | None = None,
    actions: Any = None,
    discount: float | None = None,
    max_states: int | None = None,
    progress: bool | None = None,
    **make_kwargs: Any,
) -> MDP:
    """The `MDP` of any finite environment, found by taking every action in every state.

    It is exact if steps are deterministic, and else fitted to samples. Truncation is ignored, and
    the environment is left as it was. The solution plays in the real environment.

    Parameters
    ----------
    source : an environment, wrapped or not, or an id (other keywords go to `gymnasium.make`).
    key : a function from the environment to its state; by default the state is the observation.
        A state that is found to behave in two ways is a `ModelError`.
    samples : steps for each state and action; by default 1, or 100 if steps prove random.
    actions : the actions to try, by default all; or a function from the environment to those that
        its state has, as a list or a mask.
    max_states : by default 100,000, or 10,000 if they hold fractions, as continuous ones do.
    progress : count states on standard error after a second; by default, if that is a terminal.
    """
    env = envs.real_env(source, make_kwargs)
    if key is not None and not callable(key):
        raise ModelError(f"key is {key!r:.60}; give a function from the environment to its state.")
    discount = None if discount is None else checked_discount(discount)
    brief = Brief(
        env,
        key,
        *finite_actions(env, None if callable(actions) else actions),
        None if samples is None else checked_count(samples, "samples", least=1),
        None if max_states is None else checked_count(max_states, "max_states", least=1),
        actions if callable(actions) else None,
    )
    with status_line(progress) as show:
        search = _searched(brief, show)
    return build(replace(_draft(brief, search), discount=discount))


def _searched(brief: Brief, show: Callable[[str], None]) -> Search:
    """Begin again whenever something that the snapshots share turns out to change."""
    varying: set[Place] = set()
    while True:
        try:
            with borrowed(brief.env, varying) as rewinder:
                search = Search(brief, rewinder, show)
                try:
                    search.run()
                except Exception:
                    rewinder.check_constants()  # if that was the cause, this error means nothing
                    raise
                rewinder.check_constants()
                return search
        except Changed as changed:
            varying.update(changed.places)


def _draft(brief: Brief, search: Search) -> Draft:
    tallies = [tally for visit in search.visits.values() for tally in visit.tallies.values()]
    if not tallies:
        raise ModelError("actions gives no action at the start, so there is nothing to explore.")
    targets, rewards, done = zip(*(outcome for tally in tallies for outcome in tally), strict=True)
    counts = np.array([n for tally in tallies for n in tally.values()], float)
    used = sorted({*search.visits, *targets})  # a check may have glimpsed others
    states = ordered_names(names := [search.stepper.states[number] for number in used])
    with suppress(TypeError):
        states = states if isinstance(states, range) else tuple(sorted(states))
    about, shown = _about(brief, search), [search.stepper.shown[number] for number in used]
    renamed = names != shown or not search.observable
    n_observations = math.prod(n for _, n in about.observed) if about.observed else None
    if renamed and len({*shown}) == len(used) == n_observations:
        # A table with a row for each state then means the same as one for each observation.
        states = tuple(names[i] for i in sorted(range(len(used)), key=shown.__getitem__))
    reached = states
    if not renamed and _counts_from_zero(brief.env.observation_space, states):
        states = range(n_observations or 0)  # so that V[observation] is that observation's value
    if unreached := len(states) - len(reached):
        note = f"Observations that were never reached ({unreached:,}) stand as ends, worth 0."
        about = replace(about, notes=(*about.notes, note))
    places, visits = np.zeros(len(search.stepper.states), np.int32), search.visits.values()
    places[used], start = positions_in(names, states), np.zeros(len(states))
    start[places[[*search.starts]]] = [*search.starts.values()]
    observations = [*states]
    for number in used:
        observations[places[number]] = search.stepper.observations[number]
    observer = Observer(
        partial(_locate, NameIndex(states, "state"), frozenset(reached)),
        observations if search.observable else None,
        brief.key,
        brief.env_actions,
    )
    return Draft(
        states=states,
        actions=brief.actions,
        row_states=places[[*search.visits]].repeat([len(visit.tallies) for visit in visits]),
        row_actions=np.array([action for visit in visits for action in visit.tallies]),
        row_ptr=pointers(np.array([*map(len, tallies)])),
        targets=places[[*targets]],
        probabilities=counts / search.samples,
        counts=counts if search.random else None,
        rewards=Rewards(per_entry=np.array(rewards)),
        done=np.array(done),
        start=start / start.sum(),
        about=replace(about, controller=observer, renamed=renamed),
        owned=True,
    )


def _counts_from_zero(space: Any, states: Sequence[Any]) -> bool:
    """Whether the states are among those of a `Discrete` space, which is not too large to list."""
    (level, *others) = spaces.levels(space) or [range(0)]
    listable = not (others or level.start) and len(level) <= MAX_STATES
    return listable and all(type(state) is int and state in level for state in states)


def _about(brief: Brief, search: Search) -> Metadata:
    notes = []
    if search.random:
        notes.append(
            f"Steps are random, so this model is fitted to {search.samples:,} of them for each "
            "state and action. Its values and bound are the fitted model's, and the best ones tend "
            "to flatter. Play the policy to measure its return."
        )
    elif search.draws:
        notes.append(
            "Steps draw random numbers, but neither samples nor the most extreme draws changed "
            "an outcome, so they count as deterministic."
        )
    if len(search.starts) > 1:
        resets = search.starts.total()
        notes.append(f"The start, and so its value, is estimated from {resets:,} resets.")
    about = envs.about_env(brief.env)
    if search.stepper.cut_in and not search.step_limit:
        notes.append("The environment truncates some episodes itself, which these values ignore.")
    limit = min(filter(None, (about.step_limit, search.step_limit)), default=None)
    return replace(about, fitted=search.random, notes=tuple(notes), step_limit=limit)


def _locate(
    states: NameIndex, reached: Container[Any], seen: Any, step: int, previous: int | None
) -> int:
    if (state := states.find(name := name_of(seen))) is None or states.names[state] not in reached:
        raise ModelError(
            f"The state {name!r:.80} was never reached in exploring. Explore the environment that "
            "you play, with the same options; if the state is rare, with more samples."
        )
    return state
