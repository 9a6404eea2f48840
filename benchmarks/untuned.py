"""Families that were written after the solver was tuned, to see whether its lead holds."""

import numpy as np
from numpy.random import Generator
from scipy import stats

from benchmarks.workloads import Workload, pack


def epidemic(scale: float, rng: Generator) -> Workload:
    """The susceptible and the ill, with waning immunity. An action is a level of distancing."""
    people = round(400 * scale**0.5)
    well, ill = (
        a[:, None] for a in np.nonzero(np.add.outer(*[np.arange(people + 1)] * 2) <= people)
    )
    number = np.zeros((people + 2, people + 2), int)
    number[well, ill] = np.arange(len(well))[:, None]
    distancing = np.array([0, 0.3, 0.6])
    rates = [
        rng.uniform(0.5, 0.6) * (1 - distancing) * well * (ill + 1) / people**2,
        0.2 * ill / people,
        0.02 * (people - well - ill) / people,
    ]
    after = (
        number[well - 1, ill + 1],
        number[well, ill - 1],
        number[well + 1, ill],
        number[well, ill],
    )
    both = np.broadcast_arrays(*after, *rates, 1 - sum(rates))
    costs = (ill / people) ** 2 * 20 + 0.3 * distancing**2
    return pack(
        np.full(len(well), 3), np.stack(both[:4], -1), np.stack(both[4:], -1), -costs, 0.9995
    )


def switches(scale: float, rng: Generator) -> Workload:
    """Parts that fail one at a time, on a hypercube. An action mends one, at a price."""
    parts = 15 + round(np.log2(scale))
    state, bits = np.arange(2**parts)[:, None, None], 1 << np.arange(parts)
    flips = np.broadcast_to(state ^ bits, (2**parts, 4, parts))
    broken, crew = state & bits > 0, np.arange(parts) % 4 == np.arange(4)[:, None]
    rates = np.where(broken, 0.05 * crew + 0.001, 10 ** rng.uniform(-4, -2, parts))
    targets = np.concatenate([flips, np.broadcast_to(state, (2**parts, 4, 1))], -1)
    chances = np.concatenate([rates, 1 - rates.sum(-1, keepdims=True)], -1)
    costs = broken @ rng.random(parts) + 0.1 * rng.random(4)
    return pack(np.full(2**parts, 4), targets, chances, -costs, 0.9999)


def rumour(scale: float, rng: Generator) -> Workload:
    """A message is passed along a small world until it arrives. An action favours one contact."""
    n = round(100_000 * scale)
    contacts = (np.arange(n)[:, None] + [-2, -1, 1, 2]) % n
    contacts = np.where(rng.random((n, 4)) < 0.03, rng.integers(n, size=(n, 4)), contacts)
    contacts[-1] = n - 1
    targets = np.broadcast_to(contacts[:, None], (n, 4, 4))
    costs = rng.uniform(1, 2, (n, 4)) * (np.arange(n) < n - 1)[:, None]
    return pack(np.full(n, 4), targets, 0.1 + 0.6 * np.eye(4), -costs, 1.0)


def plant(scale: float, rng: Generator) -> Workload:
    """Run or mothball a plant, as two mean-reverting prices wander. Switching costs."""
    side = round(150 * scale**0.5)
    grid, steps = np.linspace(-3, 3, side), np.arange(-2, 3)
    moves = stats.norm.pdf(steps, -0.02 * grid[:, None], rng.uniform(0.9, 1.1))
    moves /= moves.sum(1, keepdims=True)
    near = (np.arange(side)[:, None] + steps).clip(0, side - 1)
    running, power, fuel = np.indices((2, side, side)).reshape(3, -1)
    prices = (near[power][:, :, None] * side + near[fuel][:, None]).reshape(-1, 1, 25)
    chances = (moves[power][:, :, None] * moves[fuel][:, None]).reshape(-1, 1, 25)
    run = np.arange(2)
    profit = run * (grid[power] - 0.8 * grid[fuel])[:, None] - 20 * (run != running[:, None])
    return pack(np.full(len(power), 2), prices + side**2 * run[:, None], chances, profit, 0.999)


def trial(scale: float, rng: Generator) -> Workload:
    """Two treatments with unknown rates, by their successes and failures. A full trial restarts."""
    patients = round(45 * scale**0.25)
    counts = np.indices((patients + 1,) * 4, np.int8).reshape(4, -1)
    counts = counts[:, counts.sum(0) <= patients].astype(int)
    strides = (patients + 1) ** np.arange(3, -1, -1)
    codes = strides @ counts
    after = np.searchsorted(codes, codes[:, None] + strides) * (counts.sum(0) < patients)[:, None]
    prior = rng.uniform(0.8, 1.2)
    rates = ((counts[::2] + prior) / (counts[::2] + counts[1::2] + 2 * prior)).T
    chances = np.stack([rates, 1 - rates], -1)
    return pack(np.full(len(codes), 2), after.reshape(-1, 2, 2), chances, rates, 0.999)


FAMILIES = {family.__name__: family for family in (epidemic, switches, rumour, plant, trial)}
