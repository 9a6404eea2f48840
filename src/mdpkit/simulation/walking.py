"""Draws the next steps of many episodes: from a model's rows, or from its rules."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints, read_only
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Sampler
from mdpkit.model.policy import Rule
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.compiler import helper, kernel

_NO_INTS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)


class Walk(NamedTuple):
    """The first three are episodes x steps."""

    states: Ints
    rows: Ints  # -1 once the episode has ended
    rewards: Floats
    last: Ints  # where each episode is now, or -1
    done: Bools


def sample(
    mdp: MDP, sampler: Sampler, rule: Rule, states: Ints, step: int, rng: np.random.Generator
) -> Walk:
    """One step, by the rules."""
    if rule.dtype.kind == "f":
        rows = np.empty(len(states), np.int64)
        _choose_rows(mdp.rows.state_ptr, rule, states, rng.random(len(states)), rows)
    else:
        rows = rule[states]
    last, rewards, done = sampler.step(states, mdp.row_actions[rows], rng, step)
    return Walk(states[:, None], rows[:, None], rewards[:, None], last, done | (last < 0))


def walk(
    mdp: MDP, rule: Rule, stops: Bools, states: Ints, steps: int, rng: np.random.Generator
) -> Walk:
    """Up to `steps` steps, by the rows."""
    shape, rows, ends = (len(states), steps), mdp.rows, mdp.endings
    found = Walk(
        *(np.empty(shape, np.int64), np.full(shape, -1), np.empty(shape)),
        *(states.copy(), np.zeros(len(states), bool)),
    )
    policy = (_NO_INTS, rule) if rule.dtype.kind == "f" else (rule, _NO_FLOATS)
    _walk(
        *map(read_only, (*policy, rows.state_ptr, stops, rows.ending, mdp.row_rewards)),
        _outcomes(rows, mdp.entry_rewards),
        _outcomes(ends, mdp.ending_rewards),
        rng.random((*shape, 2)),
        *found,
    )
    return found


def _outcomes(part: Transitions | None, rewards: Floats | None) -> tuple[Any, ...]:
    """Always of the same types, so that the kernel is compiled once."""
    absent = _NO_INTS, np.empty(0, np.int32), _NO_FLOATS
    arrays = absent if part is None else (part.row_ptr, part.targets, part.probabilities)
    return (*map(read_only, (*arrays, _NO_FLOATS if rewards is None else rewards)),)


@helper
def _draw(chances: Floats, first: int, end: int, luck: float) -> int:
    """Where the running sum passes `luck`; if rounding keeps it short, the last with a chance."""
    found = first
    for entry in range(first, end):
        if chances[entry] > 0:
            found = entry
            luck -= chances[entry]
            if luck < 0:
                break
    return found


@helper
def _outcome(
    part: tuple[Ints, Ints, Floats, Floats], row: int, luck: float, mean: float
) -> tuple[int, float]:
    row_ptr, targets, chances, rewards = part
    if len(row_ptr) == 0 or row_ptr[row] == row_ptr[row + 1]:
        return -1, mean
    entry = _draw(chances, row_ptr[row], row_ptr[row + 1], luck)
    return int(targets[entry]), rewards[entry] if len(rewards) else mean


@kernel
def _choose_rows(state_ptr: Ints, weights: Floats, states: Ints, luck: Floats, rows: Ints) -> None:
    for i in range(len(states)):
        rows[i] = _draw(weights, state_ptr[states[i]], state_ptr[states[i] + 1], luck[i])


@kernel
def _walk(
    choices: Ints,
    weights: Floats,
    state_ptr: Ints,
    stops: Bools,
    ending: Floats,
    means: Floats,
    moves: tuple[Ints, Ints, Floats, Floats],
    ends: tuple[Ints, Ints, Floats, Floats],
    luck: Floats,
    states: Ints,
    rows: Ints,
    rewards: Floats,
    last: Ints,
    done: Bools,
) -> None:
    for i in range(len(last)):
        state = last[i]
        for step in range(rows.shape[1]):
            if len(weights):
                row = _draw(weights, state_ptr[state], state_ptr[state + 1], luck[i, step, 0])
            else:
                row = choices[state]
            states[i, step], rows[i, step] = state, row
            chance = luck[i, step, 1]
            if chance < ending[row] or moves[0][row] == moves[0][row + 1]:
                state, rewards[i, step] = _outcome(ends, row, chance, means[row])
                done[i] = True
                break
            state, rewards[i, step] = _outcome(moves, row, chance - ending[row], means[row])
            if stops[state]:
                break
        last[i] = state
