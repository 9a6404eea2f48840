"""Uncertain probabilities beside Storm, and soft choices beside NumPy and SciPy.

`python -m benchmarks.choices [RACE ...]`. Each side's time is its solve alone; ours includes the
proof, and the peers prove nothing. Storm needs the `bench` extra.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import mdpkit as mk
from benchmarks.timing import Side, Targets, row, table, take_turns

TOL, WIDTH, MEAN = 1e-6, 0.05, 3.0


class Model(NamedTuple):
    """To maximise. `P` has a row for each state and action, by state."""

    P: sparse.csr_array
    rewards: np.ndarray  # states x actions
    discount: float
    goal: int | None = None  # if given, the question is the chance of reaching it


def _rows(targets, chances, n):
    m, k = targets.shape
    data = np.broadcast_to(chances, (m, k)).ravel()
    P = sparse.csr_array((data, (np.arange(m).repeat(k), targets.ravel())), shape=(m, n))
    P.data = np.minimum(P.data, 1.0)
    return P


def _grid(side, absorbing=()):
    """Four moves, each going ahead with chance 0.7 and otherwise any other way."""
    y, x = np.divmod(np.arange(side * side), side)
    ys, xs = y[:, None] + [-1, 0, 1, 0], x[:, None] + [0, 1, 0, -1]
    near = ys.clip(0, side - 1) * side + xs.clip(0, side - 1)
    stuck = np.array(absorbing, int)
    near[stuck] = stuck[:, None]
    targets = near[:, (np.arange(4)[:, None] + np.arange(4)) % 4].reshape(-1, 4)
    P = _rows(targets, [0.7, 0.1, 0.1, 0.1], side * side)
    P.data[P.data > 0.99] = 1.0
    return P


def interval_grid(side=150, seed=0):
    """The far corner, where one cell in 100 is a hole."""
    n = side * side
    holes = 1 + np.flatnonzero(np.random.default_rng(seed).random(n - 2) < 0.01)
    return Model(_grid(side, [*holes, n - 1]), np.zeros((n, 4)), 1.0, n - 1)


def interval_garnet(n=25_000, seed=0):
    """Lower ends stay above 0, as Storm asks."""
    rng = np.random.default_rng(seed)
    chances = 0.06 + 0.4 * rng.dirichlet(np.ones(10), 4 * n)
    return Model(_rows(rng.integers(n, size=(4 * n, 10)), chances, n), rng.random((n, 4)), 0.95)


def bus_engines(n=2000, seed=0):
    """Keep or replace, after Rust (Econometrica, 1987)."""
    wear, price = np.random.default_rng(seed).uniform(0.9, 1.1, 2) * [0.43, 11.7]
    mileage = np.stack([np.arange(n), np.zeros(n, int)], 1).reshape(-1, 1)
    P = _rows(np.minimum(mileage + np.arange(5), n - 1), [0.09, 0.45, 0.44, 0.015, 0.005], n)
    return Model(P, np.stack([-wear * np.arange(n) / n, np.full(n, -price)], 1), 0.9999)


def soft_grid(side=200, seed=0):
    """A few prizes, as in maximum-entropy inverse learning."""
    rng, n = np.random.default_rng(seed), side * side
    prizes = (rng.random(n) < 0.002) * rng.uniform(1, 3, n)
    prizes[-1] = 3
    return Model(_grid(side), prizes[:, None].repeat(4, 1), 0.99)


def storm(w: Model) -> Side:
    """Robust value iteration, at the loosest precision that came within 1e-6.

    Storm cannot discount intervals, so a step may end the episode: in the goal, with its reward as
    the chance.
    """
    import stormpy
    from stormpy import models

    def ending(chances):
        going = sparse.csr_array((w.discount * chances, w.P.indices, w.P.indptr), shape=w.P.shape)
        ends = (1 - w.discount) * np.stack([w.rewards.ravel(), 1 - w.rewards.ravel()], 1)
        blocks = [[going, sparse.csr_array(ends)], [None, sparse.eye_array(2)]]
        return sparse.block_array(blocks, format="csr")

    (n, m), kind = w.rewards.shape, stormpy.Interval
    low, high = np.where(w.P.data == 1, 1.0, w.P.data - WIDTH), np.minimum(w.P.data + WIDTH, 1.0)
    P, goal, scale, precision = w.P, w.goal, 1.0, 1e-8
    if goal is None:
        P, goal, scale, precision = ending(low), n, 1 / (1 - w.discount), 1e-9
        low, high = P.data, ending(high).data
    (n_rows, n_states), coo = P.shape, P.tocoo()
    builder = stormpy.datastructures.SparseMatrixBuilder[kind](
        rows=n_rows,
        columns=n_states,
        entries=P.nnz,
        has_custom_row_grouping=True,
        row_groups=n_states,
    )
    entries = [*map(kind, low.tolist(), high.tolist())]
    firsts = [*range(0, n * m, m), *range(n * m, n_rows)]
    builder.add_next_values(coo.row.tolist(), coo.col.tolist(), entries, firsts)
    labels = models.StateLabeling(n_states)
    for name, state in ("init", 0), ("goal", goal):
        labels.add_label(name)
        labels.add_label_to_state(name, state)
    model = models.SparseMdp[kind](models.SparseModelComponents[kind](builder.build(), labels, {}))
    question, env = stormpy.parse_property('Pmax=? [F "goal"]'), stormpy.Environment()
    env.solver().min_max().method = stormpy.environments.MinMaxMethod.VALUE_ITERATION
    env.solver().min_max().precision = stormpy.Rational(precision)

    def run(_):
        worst = stormpy.UncertaintyResolutionMode.ROBUST
        found = stormpy.model_checking(
            model, question, environment=env, uncertainty_resolution_mode=worst
        )
        return scale * np.array(found.get_finite_value_vector())[:n]

    return Side(lambda: None, run)


def _soft(w: Model, newton: bool):
    """At temperature 1, until MacQueen's bounds are within the tolerance."""
    (n, m), ahead = w.rewards.shape, w.discount / (1 - w.discount)
    values = np.zeros(n)
    while True:
        q = w.rewards + w.discount * (w.P @ values).reshape(n, m)
        top = q[:, 0].copy()
        for column in q.T[1:]:  # far faster than q.max(1), or SciPy's logsumexp
            np.maximum(top, column, out=top)
        weights = np.exp(q - top[:, None])
        total = weights @ np.ones(m)
        step = top + np.log(total) - values
        low, high = step.min(), step.max()
        if ahead * (high - low) < 2 * TOL:
            return values + step + ahead * (low + high) / 2
        if newton:
            shares = (w.discount * weights / total[:, None]).ravel()
            chain = sparse.csr_array((shares, np.arange(n * m), np.arange(0, n * m + 1, m))) @ w.P
            step = spsolve((sparse.eye_array(n) - chain).tocsc(), step)
        values += step


def soft_value_iteration(w: Model) -> Side:
    return Side(lambda: w, lambda w: _soft(w, False))


def soft_newton(w: Model) -> Side:
    return Side(lambda: w, lambda w: _soft(w, True))


def ours(w: Model, question: dict[str, Any]) -> Side:
    n, m = w.rewards.shape
    pairs = np.divmod(np.arange(n * m), m)
    question = question | ({} if w.goal is None else {"reach": [w.goal]})
    return Side(
        lambda: mk.from_pairs(w.P, w.rewards.ravel(), *pairs, discount=w.discount),
        lambda mdp: mk.solve(mdp, tol=TOL, **question).values,
    )


class Race(NamedTuple):
    model: Callable[[], Model]
    question: dict[str, Any]
    peers: tuple[Callable[[Model], Side], ...]
    least: float = 1.0


ROBUST, SOFT = {"uncertainty": mk.Intervals(WIDTH)}, {"temperature": 1.0}
RACES = {
    "interval_grid": Race(interval_grid, ROBUST, (storm,)),
    "interval_garnet": Race(interval_garnet, ROBUST, (storm,)),
    "soft_grid": Race(soft_grid, SOFT, (soft_value_iteration, soft_newton)),
    "bus_engines": Race(bus_engines, SOFT, (soft_value_iteration, soft_newton), 0.5),
}


def main(names: list[str]) -> int:
    targets, ratios = Targets(), []
    table("race", "best peer", "its time, s", "mdpkit, s", "ratio", "largest gap")
    for name in names or RACES:
        model, question, peers, least = RACES[name]
        w = model()
        own, *others = take_turns(ours(w, question), *(peer(w) for peer in peers))
        best = min(range(len(peers)), key=lambda i: others[i].run)
        ratios.append(others[best].run / own.run)
        gap = np.abs(own.result - others[best].result).max()
        row(
            name,
            peers[best].__name__,
            others[best].run,
            own.run,
            f"{ratios[-1]:.2f}x",
            f"{gap:.0e}",
        )
        targets.check(name, ratios[-1], least)
        if not gap <= 3 * TOL:
            targets.missed.append(f"{name}: the values differ from the peer's by {gap:.1e}")
    if not names:
        targets.mean("choices", ratios, MEAN)
    return targets.status()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
