"""Slowly mixing models in three or more dimensions, where factors fill in and sweeps crawl.

`PROBLEMS` maps a name to a maker, and whether to ask for the average reward.
The peer is `peers.krylov_policy_iteration`.
"""

from collections.abc import Callable

import numpy as np

from benchmarks.workloads import Ints, Workload, pack


def _box(*shape: int) -> tuple[Ints, Ints, Ints]:
    """Each state's number (as a column), its coordinates, and the step along each axis."""
    states = np.arange(np.prod(shape))
    strides = np.append(np.cumprod(shape[:0:-1])[::-1], 1)
    return states[:, None], np.stack(np.unravel_index(states, shape), 1), strides


def walk(side: int = 34, dims: int = 3, drift: float = 0.01) -> Workload:
    """Pay 1 a step until the far corner of a noisy grid. An action adds a slight drift."""
    s, x, strides = _box(*[side] * dims)
    near = np.concatenate([s + (x < side - 1) * strides, s - (x > 0) * strides], 1)
    targets = np.repeat(near[:, None], 2 * dims, 1)
    targets[-1] = len(s) - 1
    probs = (1 - drift) / (2 * dims) + drift * np.eye(2 * dims)
    return pack(np.full(len(s), 2 * dims), targets, probs, -1.0 * (s < len(s) - 1), 1.0)


def regimes(n: int, k: int, leak: float, discount: float, seed: int = 0) -> Workload:
    """A ring of k fast-mixing blocks. An action picks the neighbour that a rare jump goes to."""
    rng, m = np.random.default_rng(seed), n // k
    block = np.arange(n) // m
    targets = block[:, None, None] * m + rng.integers(m, size=(n, 2, 6))
    targets[..., -1] = (block[:, None] + [1, -1]) % k * m + rng.integers(m, size=(n, 2))
    rate = leak * 10 ** rng.uniform(-1, 1, k)[block][:, None, None]
    probs = np.concatenate([np.broadcast_to((1 - rate) / 5, (n, 1, 5)), rate], -1)
    rewards = rng.random((n, 2)) + rng.random(k)[block][:, None]
    return pack(np.full(n, 2), targets, probs, rewards, discount)


def repair(places: int = 50, levels: int = 12, machines: int = 3, wear: float = 1e-4) -> Workload:
    """A fast queue, served by machines that wear slowly. An action repairs one, or none."""
    s, x, strides = _box(places, *[levels] * machines)
    fixing, queue = np.arange(machines + 1), x[:, :1]
    speed = ((1 - 0.5 * x[:, None, 1:] / levels) * (fixing[:, None] != fixing[1:])).mean(-1)
    targets = [s + strides[0] * (queue < places - 1), s - strides[0] * (queue > 0), s]
    rates = [0.7, speed, 1 - speed + 0.01 * (fixing == 0)]
    for d in fixing[1:]:
        worn = x[:, d : d + 1]
        targets += [s + strides[d] * (worn < levels - 1), s - strides[d] * worn]
        rates += [wear * d, 0.01 * (fixing == d)]
    both = np.broadcast_arrays(*targets, *rates)
    outcomes, probs = np.stack(both[: len(rates)], -1), np.stack(both[len(rates) :], -1)
    rewards = -queue / places - 0.1 * (fixing > 0)
    return pack(np.full(len(s), machines + 1), outcomes, probs, rewards, 0.9999)


def tandem(side: int = 40, dims: int = 3, load: float = 0.95) -> Workload:
    """Queues in series: admit or not, and speed up at most one server."""
    s, x, strides = _box(*[side] * dims)
    admit, boost = np.divmod(np.arange(2 * (dims + 1)), dims + 1)
    targets = [np.where((admit == 1) & (x[:, :1] < side - 1), s + strides[0], s)]
    rates = [np.full(len(admit), load)]
    for d in range(dims):
        last = d == dims - 1
        moves = (x[:, d] > 0) & (last or x[:, d + 1] < side - 1)
        targets.append(s + (moves * ((0 if last else strides[d + 1]) - strides[d]))[:, None])
        rates.append(1 + 0.2 * (boost == d))
    rewards = (targets[0] != s) - 0.002 * x.mean(1, keepdims=True) - 0.05 * (boost < dims)
    outcomes = np.stack(np.broadcast_arrays(*targets, s), -1)
    probs = np.stack([*rates, 0.2 * (boost == dims)], -1)
    return pack(np.full(len(s), len(admit)), outcomes, probs, rewards, 1.0)


def torus(side: int = 30, dims: int = 3, seed: int = 0) -> Workload:
    """A noisy walk over random rewards, with many nearly equal places to settle."""
    n = side**dims
    cells = np.arange(n).reshape((side,) * dims)
    near = np.stack([np.roll(cells, k, d).ravel() for d in range(dims) for k in (1, -1)], 1)
    probs = 0.2 / (2 * dims) + 0.8 * np.eye(2 * dims)
    rewards = np.random.default_rng(seed).random((n, 1))
    return pack(np.full(n, 2 * dims), np.repeat(near[:, None], 2 * dims, 1), probs, rewards, 0.9999)


def reservoir(periods: int = 365, levels: int = 200) -> Workload:
    """A repeating year of inflows and prices. Its solve is quick; its bias is the hard part."""
    day, level = (a[:, None] for a in np.divmod(np.arange(periods * levels), levels))
    release, inflow = np.minimum(np.arange(4), level), np.arange(4)
    after = ((level - release)[..., None] + inflow).clip(0, levels - 1)
    wet = (0.45 + 0.3 * np.sin(2 * np.pi * day / periods))[..., None]
    probs = np.array([1, 3, 3, 1]) * wet**inflow * (1 - wet) ** inflow[::-1]
    rewards = np.sqrt(release) * (1 + 0.3 * np.cos(2 * np.pi * day / periods))
    targets = ((day + 1) % periods * levels)[..., None] + after
    return pack(np.full(len(day), 4), targets, probs, rewards, 1.0)


def web(n: int = 20_000, seed: int = 0) -> Workload:
    """Heavy-tailed degrees, with half of the links local. Its occupancy is the hard part."""
    rng = np.random.default_rng(seed)
    n_actions = np.minimum(rng.zipf(2.1, n), 5000)
    shape = (n_actions.sum(), 3)
    far = (n * rng.random(shape) ** 5).astype(int)
    near = (np.repeat(np.arange(n), n_actions)[:, None] + rng.integers(-20, 21, shape)) % n
    targets = np.where(rng.random(shape) < 0.5, far, near)
    return pack(n_actions, targets, [0.7, 0.2, 0.1], rng.random(shape[0]), 0.9999)


def small_world(n: int = 30_000, seed: int = 0) -> Workload:
    """A ring with a few long links, on which many policies trap a few states."""
    rng, shape = np.random.default_rng(seed), (n, 3, 4)
    near = (np.arange(n)[:, None, None] + rng.integers(-3, 4, shape)) % n
    targets = np.where(rng.random(shape) < 0.02, rng.integers(n, size=shape), near)
    chances = rng.dirichlet(np.ones(4), (n, 3))
    return pack(np.full(n, 3), targets, chances, rng.random((n, 3)), 0.9999)


PROBLEMS: dict[str, tuple[Callable[[], Workload], bool]] = {
    "walk": (walk, False),
    "walk-4d": (lambda: walk(14, 4, 0.02), False),
    "regimes": (lambda: regimes(20_000, 100, 1e-4, 0.9999), False),
    "regimes-average": (lambda: regimes(4_000, 20, 1e-3, 1.0), True),
    "repair": (repair, False),
    "tandem": (tandem, True),
    "torus": (torus, False),
    "small-world": (small_world, False),
}
