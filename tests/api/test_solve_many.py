import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.runtime import tuning
from tests.judge import assert_close, exact_values


def draws(rng, count=5, n=4, m=3):
    eighths = rng.multinomial(8, np.full(n, 1 / n), (count, n, m)) / 8
    return eighths, rng.integers(-9, 10, (count, n, m)).astype(float)


def case_of(P, R, discount, minimize):
    rows = [
        [s, a, t, P[s, a, t], R[s, a], False]
        for s, a, t in zip(*map(np.ndarray.tolist, np.nonzero(P)), strict=True)
        if np.isfinite(R[s, a])
    ]
    asked = {"criterion": "discounted", "discount": discount, "horizon": None}
    return asked | {"sense": "min" if minimize else "max", "n_states": len(P), "transitions": rows}


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    discount=st.sampled_from([0, 0.5, 0.99, 0.999999]),
    minimize=st.booleans(),
    absent=st.booleans(),
)
def test_each_model_meets_the_oracle(seed, discount, minimize, absent):
    P, R = draws(rng := np.random.default_rng(seed))
    R *= 10.0 ** rng.integers(-9, 9, (5, 1, 1))
    if absent:
        P[1:, :2, 0], R[1:, :2, 0] = 0, np.inf if minimize else -np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "BATCH_ENTRIES", 200)
        patch.setattr(tuning, "ENTRIES_PER_THREAD", 50)
        found = mk.solve_many(P, R, discount=discount, minimize=minimize, threads=2)
    for model, (values, policy, bound) in enumerate(zip(*found, strict=True)):
        truth = exact_values(case := case_of(P[model], R[model], discount, minimize))
        assert_close(case, values.tolist(), truth, bound=bound)
        assert_close(case, exact_values(case, policy.tolist()), truth)


def test_ordinary_models_never_reach_the_general_solver(monkeypatch):
    monkeypatch.setattr("mdpkit.api.solve_many.solve", lambda *_, **__: pytest.fail("it is slow"))
    P, R = draws(np.random.default_rng(0), 50)
    R[::2, 0, 0] = -np.inf
    assert mk.solve_many(P * (1 + 1e-10), R, discount=0.9).error_bound.max() < 1e-9


def test_either_array_may_be_shared():
    P, R = draws(np.random.default_rng(0))
    for both in (P[0], R), (P, R[0]):
        whole = np.broadcast_to(both[0], P.shape), np.broadcast_to(both[1], R.shape)
        each = [
            mk.solve(mk.from_arrays(*pair), discount=0.9).values
            for pair in zip(*whole, strict=True)
        ]
        np.testing.assert_allclose(mk.solve_many(*both, discount=0.9).values, each, atol=1e-6)


@pytest.mark.parametrize(
    ("array", "number", "words"),
    [
        (0, 2.0, "sum to"),
        (0, -0.5, "is -0.5"),
        (0, np.nan, "nan"),
        (1, np.nan, "nan"),
        (1, np.inf, "inf"),
    ],
)
def test_an_error_names_the_model_and_the_pair(array, number, words):
    given = draws(np.random.default_rng(0))
    given[array][3, 2, 1] = number
    with pytest.raises(mk.ModelError, match=f"Model 3: State 2, action 1: .*{words}"):
        mk.solve_many(*given, discount=0.9)


@pytest.mark.parametrize(
    "shapes", [((2, 3, 2, 3), (3, 3, 2)), ((3, 2, 3), (3, 2)), ((2, 2, 3, 3), (2, 3, 2))]
)
def test_shapes_that_do_not_fit(shapes):
    with pytest.raises(mk.ModelError, match=r"P\[model, state, action, next\]"):
        mk.solve_many(*map(np.ones, shapes), discount=0.9)


def test_more_threads_than_cores_and_large_values(monkeypatch):
    monkeypatch.setattr("mdpkit.api.solve_many.solve", lambda *_, **__: pytest.fail("it is slow"))
    monkeypatch.setattr(tuning, "ENTRIES_PER_THREAD", 10)
    P, R = draws(np.random.default_rng(0), 200)
    P, R = 0.75 * P + 0.0625, 1e4 + R
    many, one = (mk.solve_many(P, R, discount=0.99, threads=k).values for k in (64, 1))
    np.testing.assert_allclose(many, one, rtol=0, atol=2e-6)
