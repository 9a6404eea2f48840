import _thread
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mdpkit as mk
from benchmarks.workloads import make, model_of
from tests.judge import METHODS

OBJECTIVES = [
    {"discount": 0.999},
    {},
    {"horizon": 500},
    {"average": True},
    {"until": [3599]},
    {"reach": [70]},
]


@pytest.fixture(scope="module")
def lake():
    return model_of(make("lake", 3600 / 250_000)).replace(discount=1)


@pytest.fixture(scope="module")
def queue():
    return model_of(make("queue", 0.04))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"discount": float("nan")}, "discount is nan"),
        ({"horizon": -1}, "horizon is -1"),
        ({"horizon": 2.5}, "whole number"),
        ({"average": True, "discount": 0.9}, "not discounted"),
        ({"until": "goal", "horizon": 3}, "different questions"),
        ({"reach": "gaol"}, "Did you mean 'goal'"),
        ({"reach": "goal &"}, "expected a label"),
        ({"reach": [99]}, "no state 99"),
        ({"terminal_values": [0] * 16}, "give horizon"),
        ({"method": "magic"}, "choose from auto"),
        ({"method": "value_iteration", "sweeps": 3}, "sweeps belongs"),
        ({"tol": 0}, "positive"),
        ({"initial_values": [1, 2]}, "16 states"),
        ({"device": "tpu"}, "no device"),
        ({"reward": "time"}, "no reward structure"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.solve("FrozenLake-v1", **keywords)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"a": "rest", "b": "rest"}, "'rest' in state 'b'"),
        ([1, 1, 0], "'rest' in state 'b'"),
        ({"a": "go"}, "no action for state 'b'"),
        ([0, 7, 0], "from 0 to 1"),
        ([[0.5, 0.4], [1, 0], [0, 0]], "state 'a' sum to 0.9"),
        ([[1.5, -0.5], [1, 0], [0, 0]], "probability -0.5"),
        ([0, 0], "3 states"),
        ("greedy", "uniform"),
    ],
)
def test_bad_policies(policy, message):
    mdp = mk.from_table([("a", "go", "b", 1, 1), ("a", "rest", "a", 1, 0), ("b", "go", "c", 1, 1)])
    with pytest.raises(mk.ModelError, match=message):
        mk.evaluate(mdp, policy)


@pytest.mark.parametrize(
    ("target", "states"),
    [
        ("a", [0, 1]),
        ("a & !b", [0]),
        ('"a"|"b c"&b', [0, 1, 2]),
        ("!(a | b)", [3]),
        ("b c", [2, 3]),
        ((0, 3), [0, 3]),
    ],
)
def test_targets(target, states):
    mdp = mk.from_table(
        [(s, 0, s, 1, 0) for s in range(4)], labels={"a": [0, 1], "b": [1, 2], "b c": [2, 3]}
    )
    assert np.flatnonzero(mk.solve(mdp, reach=target).values).tolist() == states


def test_a_model_s_own_settings_give_way_to_the_question():
    rows = [(0, "risk", 1, 0.5, 1), (0, "risk", 2, 0.5, 1), (0, "pay", 1, 1, 4)]
    mdp = mk.from_table(rows, discount=0.5, minimize=True)
    assert [
        mk.solve(mdp, **asked).value(0)
        for asked in ({}, {"minimize": False}, {"reach": [1]}, {"until": [1]})
    ] == [1, 4, 1, 4]


@pytest.mark.parametrize(
    ("asked", "value"),
    [({"reach": [1]}, 1), ({"reach": [1], "horizon": 2}, 0.75), ({"until": [1]}, 6)],
)
def test_a_policy_needs_no_action_at_the_target(asked, value):
    mdp = mk.from_table([(0, "try", 0, 0.5, 3), (0, "try", 1, 0.5, 3), (1, "back", 0, 1, 1)])
    for policy in mk.solve(mdp, **asked).policy, {0: "try"}:
        assert mk.evaluate(mdp, policy, **asked).value(0) == pytest.approx(value, abs=1e-6)


def test_terminal_values_and_a_policy_for_each_step():
    mdp = mk.from_table(
        [("x", "keep", "x", 1, 1), ("x", "sell", "y", 1, 3), ("y", "keep", "y", 1, 0)]
    )
    best = mk.solve(mdp, horizon=3, terminal_values={"y": 0.5})
    assert (best.value("x"), [best.action("x", step) for step in range(3)]) == (
        5.5,
        ["keep", "keep", "sell"],
    )
    assert mk.evaluate(mdp, best.policy[::-1], horizon=3).value("x") == 3


@pytest.mark.parametrize("method", METHODS)
def test_the_callback_follows_every_iteration(method):
    seen = []
    best = mk.solve(
        "FrozenLake-v1",
        discount=0.99,
        method=method,
        callback=lambda now: seen.append((now.number, now.residual, now.values)),
    )
    assert [(number, residual) for number, residual, _ in seen] == list(
        enumerate(best.residuals, 1)
    )
    assert seen[-1][1] < 1e-6
    np.testing.assert_allclose(seen[-1][2], best.values, atol=1e-6)


@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize("asked", OBJECTIVES)
def test_limits_are_honoured(lake, queue, asked, method):
    mdp = lake if "reach" in asked or not asked else queue.replace(discount=1)
    for limit in {"max_iterations": 1}, {"time_limit": 1e-9}:
        with pytest.raises(mk.ConvergenceError, match=next(iter(limit))) as raised:
            mk.solve(mdp, method=method, **asked, **limit)
        assert raised.value.solution.iterations <= 1
        assert raised.value.solution.policy_at(0).shape == (3600,)


def test_an_unfinished_answer_has_an_honest_bound(queue):
    with pytest.raises(mk.ConvergenceError) as raised:
        mk.solve(queue, max_iterations=3)
    rough = raised.value.solution
    assert 1e-6 < np.abs(rough.values - mk.solve(queue).values).max() <= rough.error_bound < np.inf


def test_ctrl_c_abandons_a_long_library_call(monkeypatch):
    def slow(*_, **__):
        _thread.interrupt_main()
        released.wait(30)

    released, began = threading.Event(), time.monotonic()
    monkeypatch.setattr("scipy.optimize.linprog", slow)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    with pytest.raises(KeyboardInterrupt):
        mk.solve("FrozenLake-v1", method="linear_program")
    signal.signal(signal.SIGINT, inherited)
    released.set()
    assert time.monotonic() - began < 25


@pytest.mark.parametrize("family", ["garnet", "savings", "lake"])
def test_one_thread_means_one(family, monkeypatch):
    mdp, shares, submit = model_of(make(family, 0.2)), [], ThreadPoolExecutor.submit
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *a: shares.append(a) or submit(*a))
    mk.solve(mdp, threads=1)
    assert not shares
    mk.solve(mdp, threads=2)
    assert shares


def test_several_threads_may_solve_at_once():
    mdp = model_of(make("garnet", 0.03))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: mk.solve(mdp, threads=2).values, range(8)))
    assert all(np.array_equal(values, answers[0]) for values in answers)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_solves_and_sends_its_answer_back():
    mdp = model_of(make("garnet", 0.03))
    here = mk.solve(mdp, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        there = pool.apply_async(mk.solve, (mdp,), {"threads": 2}).get(timeout=100)
    assert np.array_equal(there.policy, here.policy)
    assert np.array_equal(there.q, here.q)


def test_small_models_load_nothing_heavy():
    code = (
        "import sys, mdpkit; assert 'numpy' not in sys.modules;"
        "mdpkit.solve('FrozenLake8x8-v1').policy;"
        "assert not {'numba', 'scipy', 'polars', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
