"""Small models, one by one and all at once, and long horizons: `python -m benchmarks.small`."""

import sys

import numpy as np

import mdpkit as mk
from benchmarks import peers
from benchmarks.timing import Side, Targets, row, table, take_turns
from benchmarks.workloads import Floats, make, model_of, pack
from mdpkit.runtime.compiler import compile_from_now_on

SHAPES, DISCOUNT, HORIZON = ((6, 2), (50, 5)), 0.95, 50_000
LOOP, BATCH, LONG = 1 / 3, 2.0, 1.0


def draws(count: int, n: int, n_actions: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    chances = rng.gamma(0.3, size=(count, n, n_actions, n))
    return chances / chances.sum(axis=-1, keepdims=True), rng.random((count, n, n_actions))


def batched_policy_iteration(P: Floats, R: Floats) -> Floats:
    """NumPy on all the unfinished models at once. It checks neither its input nor its answer."""
    models, n, m = R.shape
    values, live, policy = np.empty((models, n)), np.arange(models), R.argmax(2)
    while len(live):
        chosen = live[:, None], np.arange(n), policy[live]
        systems = np.eye(n) - DISCOUNT * P[chosen]
        values[live] = np.linalg.solve(systems, R[chosen][..., None])[..., 0]
        some = slice(None) if len(live) == models else live
        later = P[some].reshape(-1, n * m, n) @ values[some][..., None]
        better = (R[some] + DISCOUNT * later.reshape(-1, n, m)).argmax(2)
        moved = (better != policy[live]).any(1)
        policy[live], live = better, live[moved]
    return values


def quantecon_loop(P: Floats, R: Floats) -> list[Floats]:
    from quantecon.markov import DiscreteDP

    return [DiscreteDP(r, p, DISCOUNT).solve("pi").sigma for p, r in zip(P, R, strict=True)]


def our_loop(P: Floats, R: Floats) -> list[Floats]:
    models = (mk.from_arrays(p, r) for p, r in zip(P, R, strict=True))
    return [mk.solve(model, discount=DISCOUNT).policy for model in models]


def storm_horizon(workload) -> Side:
    import stormpy

    question = stormpy.parse_property(f"Rmax=? [C<={HORIZON}]")
    return Side(
        lambda: peers.PEERS["storm/default"].prepare(workload)[0],
        lambda model: np.array(stormpy.model_checking(model, question).get_finite_value_vector()),
    )


def main() -> int:
    compile_from_now_on()
    targets = Targets()
    table("Job", "Peer", "Peer, s", "mdpkit, s", "Ratio")

    def race(job: str, peer: str, least: float, *sides: Side) -> None:
        theirs, ours = take_turns(*sides, seconds=2.0)
        np.testing.assert_allclose(ours.result, theirs.result, rtol=0, atol=2e-6)
        row(job, peer, theirs.run, ours.run, f"{theirs.run / ours.run:.2g}x")
        targets.check(job, theirs.run / ours.run, least)

    def on(given: tuple[Floats, Floats], *runs) -> list[Side]:
        return [Side(lambda: given, lambda given, run=run: run(*given)) for run in runs]

    def at_once(P: Floats, R: Floats) -> Floats:
        return mk.solve_many(P, R, discount=DISCOUNT).values

    for n, m in SHAPES:
        sides = on(draws(100, n, m), quantecon_loop, our_loop)
        race(f"a loop over 100 models of {n}x{m}", "QuantEcon", LOOP, *sides)
    for n, m in (*SHAPES, (20, 4)):
        sides = on(draws(10_000, n, m), batched_policy_iteration, at_once)
        race(f"10,000 models of {n}x{m} at once", "batched NumPy", BATCH, *sides)
    lake, rng = make("frozenlake8"), np.random.default_rng(0)
    long = {
        "lake": type(lake)(lake.state_ptr, lake.transitions, rng.random(len(lake.rewards)), 0.9),
        "random": pack(
            np.full(100, 3),
            rng.integers(100, size=(100, 3, 4)),
            rng.random((100, 3, 4)),
            rng.random((100, 3)),
            0.9,
        ),
    }
    odd = (np.arange(64)[:, None, None] + 1 + 2 * rng.integers(32, size=(64, 3, 4))) % 64
    long["periodic"] = pack(np.full(64, 3), odd, rng.random(odd.shape), rng.random((64, 3)), 0.9)
    for name, workload in long.items():
        ours = Side(
            lambda workload=workload: model_of(workload),
            lambda model: mk.solve(model, discount=1, horizon=HORIZON).values,
        )
        race(
            f"{workload.n_states} states, {name}, {HORIZON:,} steps",
            "Storm",
            LONG,
            storm_horizon(workload),
            ours,
        )
    return targets.status()


if __name__ == "__main__":
    sys.exit(main())
