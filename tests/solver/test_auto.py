"""What `auto` chooses, and the work that it counts, on a model of each kind."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve

import mdpkit as mk
from benchmarks import peers, slow_families
from benchmarks.workloads import make, model_of, pack
from mdpkit.graph.ordering import sweep_order
from mdpkit.graph.reachability import Graph
from mdpkit.methods import auto
from mdpkit.methods.krylov import Krylov
from mdpkit.operators.sparse.repeated import as_shared
from mdpkit.runtime import compiler, tuning


def line(n=20_000):
    """A fair walk, whose actions only differ in cost."""
    states = np.arange(n)[:, None, None]
    targets = np.broadcast_to((states + np.array([-1, 1])).clip(0, n - 1), (n, 2, 2))
    return pack(np.full(n, 2), targets, 0.5, np.random.default_rng(0).random((n, 2)), 0.99999)


def sure_moves(n=50_000):
    rng = np.random.default_rng(0)
    return pack(np.full(n, 3), rng.integers(n, size=(n, 3, 1)), 1.0, rng.random((n, 3)), 0.99)


def rugged_square(side=300):
    rng, shape = np.random.default_rng(0), (side**2, 3, 4)
    cells = np.divmod(np.arange(side**2)[:, None, None], side)
    row, column = ((at + rng.integers(-1, 2, shape)).clip(0, side - 1) for at in cells)
    chances = rng.dirichlet(np.ones(4), shape[:2])
    return pack(np.full(side**2, 3), row * side + column, chances, rng.random(shape[:2]), 0.9999)


def rugged_line(n=6000):
    """Many states have one successor but themselves, and the best place is far from most."""
    rng, shape = np.random.default_rng(0), (n, 3, 4)
    targets = (np.arange(n)[:, None, None] + rng.integers(-1, 2, shape)).clip(0, n - 1)
    chances = rng.dirichlet(np.ones(4), shape[:2])
    return pack(np.full(n, 3), targets, chances, rng.random((n, 1)).repeat(3, axis=1), 0.99999)


def small_loops(count=300, size=40):
    """Fair walks, each of which leaks slowly into the one before it."""
    states = np.arange(count * size)[:, None, None]
    first = states // size * size
    steps = first + (states - first + np.array([-1, 1])).clip(0, size - 1)
    targets = np.concatenate([steps, np.maximum(states - size, 0)], axis=2)
    rewards = np.random.default_rng(0).random((count * size, 1))
    return pack(
        np.ones(count * size, int), targets, np.array([0.496, 0.496, 0.008]), rewards, 0.999
    )


KINDS = {  # the methods, and about the passes that they take
    "tiny": (partial(make, "dense", 0.02), "policy_iteration", 3),
    "small": (partial(make, "taxi"), "gauss_seidel", 3),
    "fast mixing": (partial(make, "garnet", 0.1), "truncated_policy_iteration", 5),
    "repeated rows": (partial(make, "savings", 0.4), "truncated_policy_iteration", 5),
    "one way": (partial(make, "forest", 0.1), "truncated_policy_iteration + gauss_seidel", 15),
    "sure moves": (sure_moves, "truncated_policy_iteration + gauss_seidel", 80),
    "small loops": (small_loops, "gauss_seidel", 230),
    "a map": (partial(make, "maze", 0.2), "gauss_seidel", 40),
    "a rugged square": (rugged_square, "gauss_seidel", 400),
    "three dimensions": (partial(slow_families.walk, 20), "krylov", 40),
    "regimes": (
        partial(slow_families.regimes, 4000, 20, 1e-4, 0.9999),
        "truncated_policy_iteration + krylov",
        300,
    ),
    "traps": (
        partial(slow_families.small_world, 15_000, seed=1),
        "truncated_policy_iteration + krylov",
        570,
    ),
    "a wide walk": (partial(slow_families.walk, 100, 2), "gauss_seidel + krylov", 600),
    "a line": (line, "gauss_seidel + policy_iteration", 150),
    "a rugged line": (rugged_line, "gauss_seidel + policy_iteration", 1300),
}


@pytest.fixture
def passes(monkeypatch):
    """The work of each proposal, in passes over the model."""
    counted, propose = [], auto.Proposer.__call__
    compiler.compile_from_now_on()

    def counting(self, operator, *rest):
        before = operator.work_done
        found = propose(self, operator, *rest)
        counted.append((operator.work_done - before) / operator.work)
        return found

    monkeypatch.setattr(auto.Proposer, "__call__", counting)
    return counted


@pytest.mark.parametrize("kind", KINDS)
def test_the_choice_and_its_work(kind, passes):
    maker, method, about = KINDS[kind]
    workload = maker()
    found = mk.solve(model_of(workload), threads=2)
    assert found.method == method
    assert about / 3 < sum(passes) < 1.5 * about
    step = peers._backup(workload, found.values)[1] - found.values
    assert np.abs(step).max() <= 2 * found.error_bound + 1e-9


def test_sweeps_get_time_to_cross_a_map_however_short_their_trial(monkeypatch):
    monkeypatch.setattr(tuning, "IN_PLACE_TRIAL", 20)
    assert mk.solve(model_of(make("lake", 0.5)), threads=2).method == "gauss_seidel"


@pytest.mark.parametrize("seed", range(4))
def test_regimes_have_a_gain_a_bias_and_shares_of_time(seed):
    workload = slow_families.regimes(4000, 20, 1e-3, 1.0, seed)
    best = mk.solve(model_of(workload), average=True)
    rows = workload.state_ptr[:-1] + best.policy
    chain, rewards, shares = workload.transitions[rows], workload.rewards[rows], best.occupancy()
    assert best.values[0] == pytest.approx(shares @ rewards, abs=1e-5)
    np.testing.assert_allclose(shares @ chain, shares, rtol=0, atol=2e-6)
    step = peers._backup(workload, best.bias)[1] - best.bias
    np.testing.assert_allclose(step, best.values, rtol=0, atol=1e-5)


def test_the_occupancy_of_a_web_is_that_of_power_iteration():
    workload = slow_families.web()
    best = mk.solve(model_of(workload))
    chain, n = workload.transitions[workload.state_ptr[:-1] + best.policy], workload.n_states
    visits = best.occupancy()
    np.testing.assert_allclose(1 / n + 0.9999 * visits @ chain, visits, rtol=2e-6, atol=2e-6)
    assert visits.sum() == pytest.approx(1e4, rel=1e-6)


def test_when_the_krylov_method_breaks_down_another_answers(monkeypatch):
    honest = Krylov.solve
    monkeypatch.setattr(Krylov, "solve", lambda *given: honest(*given)._replace(reduction=np.inf))
    workload = slow_families.walk(12)
    found = mk.solve(model_of(workload))
    assert found.method.startswith("krylov + gauss_seidel")
    np.testing.assert_allclose(found.values, peers._scipy_pi(workload, 1e-9), rtol=0, atol=2e-6)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("ordered", [False, True])
def test_the_krylov_method_solves_the_system_and_repeats(threads, transposed, ordered, monkeypatch):
    monkeypatch.setattr(tuning, "ENTRIES_PER_THREAD", 100)
    mdp, rng = model_of(slow_families.repair(10, 4)), np.random.default_rng(0)
    policy, side = mdp.rows.first_rows() + rng.integers(4, size=640), rng.normal(size=640)
    matrix = np.eye(640) - 0.999 * mdp.rows.matrix()[policy].toarray()
    order = sweep_order(Graph(mdp.rows), side) if ordered else None
    system = Krylov(mdp.rows, policy, 0.999, threads, order)
    system, matrix = (system.transposed(), matrix.T) if transposed else (system, matrix)
    found = [system.solve(side, 1e-11, 500, lambda: None).solution for _ in range(5)]
    np.testing.assert_allclose(found[0], np.linalg.solve(matrix, side), rtol=0, atol=1e-7)
    assert all(np.array_equal(again, found[0]) for again in found)


def test_only_rows_that_repeat_are_shared(monkeypatch):
    monkeypatch.setattr(tuning, "ENTRIES_PER_THREAD", 1000)
    assert as_shared(model_of(make("garnet", 0.1)).rows, 3) is None
    workload = make("inventory", 0.4)
    workload.transitions.data[-2:] += 1e-15, -1e-15  # one row differs in its last digits
    shared, values = as_shared((mdp := model_of(workload)).rows, 3), np.sin(np.arange(240.0))
    assert shared.sharing.stages[0].rows.n_rows == 241
    assert (shared.written.matrix() != mdp.rows.matrix()).nnz == 0
    np.testing.assert_allclose(
        shared.expectation(values), workload.transitions @ values, atol=1e-14
    )


@pytest.mark.parametrize("step", [1, 2])
def test_a_long_horizon_is_extrapolated_even_if_it_is_periodic(step):
    rng, n = np.random.default_rng(0), 8
    targets = (np.arange(n)[:, None, None] + 1 + step * rng.integers(n, size=(n, 2, 4))) % n
    workload = pack(np.full(n, 2), targets, 0.25, 64 * rng.random((n, 2)).round(3), 1.0)
    dense, values = workload.transitions.toarray().astype(np.longdouble), np.zeros(n, np.longdouble)
    for _ in range(20_000):
        values = (workload.rewards + dense @ values).reshape(n, 2).max(axis=1)
    best = mk.solve(model_of(workload), horizon=20_000)
    assert 50 < best.iterations <= 1000
    assert np.abs(best.values - values).max() <= best.error_bound + 1e-8
    assert best.value(0, step=10_000) == pytest.approx(values[0] / 2, rel=1e-3)
    assert np.abs(mk.evaluate(best.mdp, best).values - values).max() <= 2e-6


@pytest.mark.parametrize("horizon", [999, 1000, 1001])
def test_a_policy_that_is_best_only_at_some_steps_of_a_cycle_is_not_extrapolated(horizon):
    """When state 3 should join the cycle depends on where in it the horizon would end."""
    rows = [(0, 0, 1, 1, 3), (1, 0, 2, 1, 1), (2, 0, 0, 1, 0), (3, 0, 3, 1, 1), (3, 1, 0, 1, 2)]
    rows += [(0, 1, 2, 1, 0)]
    best, values = (
        mk.solve(mk.from_table(rows, states=range(4), discount=1), horizon=horizon),
        [0] * 4,
    )
    for step in reversed(range(horizon)):
        q = {(s, a): reward + values[to] for s, a, to, _, reward in rows}
        values = [max(q[s, 0], q.get((s, 1), 0)) for s in range(4)]
        assert step > 3 or q[3, best.action(3, step)] == values[3]
    assert [best.q[pair] for pair in q] == pytest.approx([*q.values()], abs=1e-6)


def test_plain_sweeps_take_over_where_every_quicker_way_goes_astray():
    """A walk in a cube, in which each action drifts towards a wall."""
    rng, shape, n, discount = np.random.default_rng(24), [16] * 3, 16**3, 0.999999
    places = np.indices(shape).reshape(3, n, 1, 1) + rng.integers(-1, 2, (3, 1, 3, 2))
    targets = np.ravel_multi_index(tuple(places), shape, mode="clip")
    walk = pack(np.full(n, 3), targets, rng.dirichlet([1, 1], (n, 3)), rng.random((n, 3)), discount)
    best = mk.solve(model_of(walk), time_limit=30)
    rows = 3 * np.arange(n) + best.policy
    earned = spsolve(eye_array(n) - discount * walk.transitions[rows], walk.rewards[rows])
    np.testing.assert_allclose(best.values, earned, rtol=1e-8)  # as near as that solve comes
    assert (walk.rewards + discount * (walk.transitions @ earned) < earned.repeat(3) + 1e-4).all()


def test_policy_iteration_goes_on_while_each_policy_earns_more(monkeypatch):
    """News of the prize at the end of the line travels one state with each policy."""
    for name, value in ("MOST_POLICIES", 5), ("PATIENCE", 0), ("LEAST_PATIENCE", 400_000):
        monkeypatch.setattr(tuning, name, value)
    monkeypatch.setattr(auto.Proposer, "_down_the_table", lambda *_: pytest.fail("it gave up"))
    rows = [(s, a, s + a, 1, 1 - a) for s in range(40) for a in (0, 1)] + [(40, 0, 40, 1, 9)]
    best = mk.solve(mk.from_table(rows), discount=0.99, method="policy_iteration")
    assert best.value(0) == pytest.approx(900 * 0.99**40, abs=1e-6)


def test_the_time_limit_covers_reading_the_answer():
    best = mk.solve(model_of(slow_families.tandem(20)), average=True, time_limit=60)
    best._deadline._spare = 0.0  # as if the solve had taken it all
    assert "average reward" in repr(best)
    for read in best.occupancy, lambda: best.bias:
        with pytest.raises(mk.ConvergenceError, match="time_limit=60"):
            read()
