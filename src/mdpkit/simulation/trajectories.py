"""Episodes of a model under a policy, as arrays. All of them advance together."""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, Rule
from mdpkit.objectives.objective import Objective
from mdpkit.runtime.memory import require_memory
from mdpkit.simulation import walking
from mdpkit.sources.counts import checked_count

_USUAL_STEPS = 1000
_BLOCK = 2**18  # steps of all episodes that one call of the kernel takes
_BYTES_PER_ROW = 150


class Steps(NamedTuple):
    """One entry for each step of each episode."""

    episodes: Ints
    steps: Ints
    states: Ints
    actions: Ints  # -1 where an episode's last state pays something, or it has no other
    rewards: Floats


def simulate(
    mdp: MDP,
    objective: Objective,
    policy: Policy,
    start: Floats | None,
    episodes: int,
    steps: int | None,
    rng: np.random.Generator,
) -> Steps:
    """See `Solution.simulate`."""
    episodes, limit = checked_count(episodes, "episodes", 1), _limit(mdp, objective, steps)
    _require_room(episodes)
    stops = mdp.rows.terminal
    if objective.absorbing is not None:
        stops = stops | objective.absorbing
    if start is None:
        start = (~stops | stops.all()).astype(np.float64)
    states = rng.choice(mdp.n_states, episodes, p=start / start.sum())
    lengths, done = np.zeros(episodes, np.int64), np.zeros(episodes, bool)
    running, step, count, parts = np.flatnonzero(~stops[states]), 0, 0, []
    sampler, given = mdp.about.sampler, None
    while len(running) and step < limit:
        if (now := policy.rule(step)) is not given:
            given, rule = now, _complete(mdp, now)
        here = states[running]
        if sampler is None:
            # Blocks grow with the episodes, so that short ones waste few random numbers.
            span = min(limit - step, _holds_for(policy, step), step + 16, _BLOCK // len(here) + 1)
            span = span if mdp.periods is None else 1
            walk = walking.walk(mdp.period(step), rule, stops, here, span, rng)
        else:
            walk = walking.sample(mdp, sampler, rule, here, step, rng)
        if (closed := mdp.period(step).closed) is not None:  # the state has only forbidden actions
            stuck = closed[walk.rows[:, 0]]
            walk.rewards[stuck], walk.done[stuck] = np.inf if mdp.minimize else -np.inf, True
        who, when = np.nonzero(taken := walk.rows >= 0)
        actions = mdp.row_actions[walk.rows[taken]]
        parts.append(
            Steps(running[who], step + when, walk.states[taken], actions, walk.rewards[taken])
        )
        states[running], done[running] = walk.last, walk.done
        lengths[running] += taken.sum(axis=1)
        running = running[~(walk.done | stops[walk.last])]
        step, count = step + taken.shape[1], count + len(who)
        _require_room(count)
    parts.append(_last_states(mdp, objective, states, lengths, done))
    return _in_order(parts, episodes)


def paid_in(played: Steps, repeated: Steps) -> Floats:
    """What the same episodes paid with other rewards, in the steps of `played` that act."""
    paid = np.zeros(len(played.steps))
    paid[played.actions >= 0] = repeated.rewards[repeated.actions >= 0]
    return paid


def _limit(mdp: MDP, objective: Objective, steps: int | None) -> int:
    horizon = objective.horizon
    if steps is None:
        return (mdp.about.step_limit or _USUAL_STEPS) if horizon is None else horizon
    steps = checked_count(steps, "steps", 1)
    return steps if horizon is None else min(steps, horizon)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ModelError(f"seed is {seed!r}; give a whole number, 0 or more.") from None


def _require_room(n_rows: int) -> None:
    what = f"A frame of {n_rows:,} steps or more"
    require_memory(n_rows * _BYTES_PER_ROW, what, "Ask for fewer episodes or steps.")


def _complete(mdp: MDP, rule: Rule) -> Rule:
    """Where any action will do, the first."""
    return rule if rule.dtype.kind == "f" else np.where(rule < 0, mdp.rows.first_rows(), rule)


def _holds_for(policy: Policy, step: int) -> int:
    """For how many steps the rule of this one is sure to hold."""
    if policy.horizon is None:
        return _BLOCK
    left, starts = policy.horizon - step, policy.change_points
    number = bisect_right(starts, left)
    return left - starts[number - 1] + 1 if number else left


def _last_states(mdp: MDP, objective: Objective, states: Ints, lengths: Ints, done: Bools) -> Steps:
    """Terminal rewards and values come a step after the last action, and are discounted so."""
    paid = np.zeros(len(states))
    if mdp.terminal_rewards is not None:
        paid = np.where(states < 0, 0.0, mdp.terminal_rewards[states])
    if (final := getattr(objective, "terminal_values", None)) is not None:
        lasted = (lengths == objective.horizon) & ~done & ~mdp.rows.terminal[states]
        paid = np.where(lasted, final[states], paid)
    shown = np.flatnonzero((paid != 0) | (lengths == 0))
    return Steps(shown, lengths[shown], states[shown], np.full(len(shown), -1), paid[shown])


def _in_order(parts: list[Steps], episodes: int) -> Steps:
    """By episode, then by step."""
    whole = Steps(*map(np.concatenate, zip(*parts, strict=True)))
    counts = np.bincount(whole.episodes, minlength=episodes)
    order = np.empty(len(whole.steps), np.int64)
    order[(counts.cumsum() - counts)[whole.episodes] + whole.steps] = np.arange(len(order))
    return Steps._make(column[order] for column in whole)
