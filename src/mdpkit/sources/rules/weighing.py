"""The reward of each transition, which nature weighs. Building keeps only each pair's mean."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, Ints, pointers
from mdpkit.model.doubt import Doubt, Outcomes, outcome_keys
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging, weighted_means
from mdpkit.model.variables import Combinations
from mdpkit.runtime import tuning
from mdpkit.sources.rules.calling import Box
from mdpkit.sources.rules.declaring import normalised
from mdpkit.sources.rules.outputs import Outputs
from mdpkit.sources.rules.sampling import RuleSampler


def with_transition_rewards(mdp: MDP, poll: Callable[[], None] = lambda: None) -> MDP:
    """Written out. Outcomes of the noises that make the same transition pay their mean."""
    if not isinstance(sampler := mdp.about.sampler, RuleSampler) or mdp.doubt is not None:
        return mdp
    outputs, box = sampler.unchanged_rules()
    noisy = [r for r in outputs.rewards if outputs.axes(*outputs.terms(r)) & box.noise_axes]
    noisy = [name for name in noisy if name == sampler.paid or name in mdp.named_row_rewards]
    written = mdp.written_out()
    periods = [
        _weighed(period, outputs, box, noisy, sampler.paid, step, poll)
        for step, period in enumerate(written.periods or [written])
    ]
    return periods[0] if mdp.periods is None else mdp.over(periods)


@np.errstate(all="ignore")
def _weighed(
    mdp: MDP,
    outputs: Outputs,
    box: Box,
    names: list[str],
    own_name: str,
    step: int,
    poll: Callable[[], None],
) -> MDP:
    if not names:
        return dataclasses.replace(mdp, doubt=Doubt())
    outcomes = Outcomes.of(mdp.rows, mdp.endings)
    keys, n_rows = outcomes.keys(), mdp.n_pairs
    means, sizes = np.zeros((len(names), len(keys))), np.zeros((len(names), n_rows))
    cases = box.size(box.noise_axes)
    at_once = max(tuning.RULE_SLICE // max(cases, len(keys) // max(n_rows, 1)), 1)
    for first in range(0, n_rows, at_once):
        poll()
        block = np.arange(first, min(first + at_once, n_rows))
        rows, chances, found = _outcomes(mdp, outputs, box, block, step)
        targets, done = mdp.states.locate(found), found["done"]  # type: ignore[attr-defined]
        targets = np.where(targets < 0, mdp.rows.row_states[rows], targets)
        own = slice(outcomes.row_ptr[first], outcomes.row_ptr[block[-1] + 1])
        count = own.stop - own.start
        places = np.searchsorted(keys[own], outcome_keys(rows, done, targets)).clip(0, count - 1)
        order = np.argsort(places, kind="stable")
        offsets = pointers(np.bincount(places, None, count))
        for i, name in enumerate(names):
            terms = [found[term].astype(float) for term in outputs.terms(name)]
            paid = weighted_means(offsets, chances[order], np.sum(terms, axis=0)[order])[0]
            means[i, own] = np.nan_to_num(paid, posinf=0, neginf=0)  # of closed pairs
            np.maximum.at(sizes[i], rows, np.nan_to_num(sum(map(abs, terms)), posinf=0))
    # Each weight has a rounded factor for each variable, and the mean is of two such sums.
    roundings = 8 * len(box.variables) + len(outputs.keys) + 4
    averaging, by_name = dict(mdp.averaging), dict(zip(names, means, strict=True))
    for name, size in zip(names, sizes, strict=True):
        for key in [None] * (name == own_name) + [name] * (name in mdp.named_row_rewards):
            averaging[key] = Averaging(roundings * EPSILON * size + _errors(mdp, key), size)
    fields: Any = outcomes.reward_fields(by_name.get(own_name))
    by_name = {name: paid for name, paid in by_name.items() if name in mdp.named_row_rewards}
    return dataclasses.replace(mdp, **fields, averaging=averaging, doubt=Doubt(rewards=by_name))


def _errors(mdp: MDP, name: str | None) -> Floats | float:
    errors = mdp.averaging.get(name, Averaging()).errors
    return 0.0 if errors is None else errors


def _outcomes(
    mdp: MDP, outputs: Outputs, box: Box, rows: Ints, step: int
) -> tuple[Ints, Floats, dict[Any, Any]]:
    """Each way in which these pairs can turn out: its row, its chance, and what the rule gives."""
    states: Any = mdp.states
    actions: Any = mdp.actions
    now = states.columns(mdp.rows.row_states[rows]) | actions.columns(mdp.row_actions[rows])
    now, chances = now | {"t": np.full(len(rows), step)}, np.ones(len(rows))

    def branch(columns: dict[Any, Any], name: str, values: Any, shares: Any) -> dict[Any, Any]:
        nonlocal rows, chances
        shares = np.broadcast_to(shares, (len(rows), np.shape(shares)[-1]))
        old, new = np.nonzero(shares > 0)
        rows, chances = rows[old], chances[old] * shares[old, new]
        drawn = np.broadcast_to(values, shares.shape)[old, new]
        return {key: column[old] for key, column in columns.items()} | {name: drawn}

    for axis in sorted(box.noise_axes):
        noise, shares = box.variables[axis], box.variables[axis].chances
        if rule := box.chance_rules.get(axis):
            tall = {name: column[:, None] for name, column in now.items()}
            given = rule(tall | {noise.name: noise.values[None]})
            shares = normalised(given + np.zeros((1, len(noise.values))), 1)
        now = branch(now, noise.name, noise.values, shares)
    returned = {"done": False} | outputs(now)
    found = now | {key: np.broadcast_to(each, len(rows)) for key, each in returned.items()}
    for variable in box.state[box.timed :]:
        name, values = variable.name, variable.values
        if variable.matrix is not None:
            moves = variable.matrix[Combinations({name: values}).locate(found)]
            found = branch(found, name, values, moves)
        elif variable.continuous:
            below, share = variable.neighbours(found[name])
            sides = np.stack([values[below], values[below + 1]], 1)
            found = branch(found, name, sides, np.stack([1 - share, share], 1))
    return rows, chances, found
