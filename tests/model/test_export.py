import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import mdpkit as mk


def test_gives_back_what_was_given():
    rng = np.random.default_rng(1)
    P, R = rng.dirichlet(np.ones(4), (4, 3)), rng.normal(size=(4, 3))
    for got, want in zip(mk.from_arrays(P, R).to_arrays(), (P, R), strict=True):
        assert got == pytest.approx(want, abs=1e-14)


def test_absent_actions_and_terminal_states():
    """The values are those of Silver's second lecture."""
    student = mk.examples.student()
    P, R = student.to_arrays()
    assert (R[0, student.actions.index("pub")], P[4, :, 4].tolist()) == (-np.inf, [1] * 5)
    for mdp in mk.from_arrays(P, R, layout="sas"), mk.from_pairs(*student.to_arrays(sparse=True)):
        assert mk.solve(mdp).values == pytest.approx([6, 6, 8, 10, 0])


def test_a_state_is_added_only_where_it_is_needed():
    assert mk.from_gym("FrozenLake-v1").to_arrays()[0].shape == (16, 4, 16)
    P, R = mk.from_table([(1, "a", 1, 0.5, 0, False), (1, "a", 1, 0.5, 7, True)]).to_arrays()
    assert (P.tolist(), R.tolist()) == ([[[0.5, 0.5]], [[0, 1]]], [[3.5], [0]])


@given(st.integers(0, 10**6), st.booleans())
def test_plain_value_iteration_on_the_arrays_finds_the_models_values(seed, minimize):
    rng = np.random.default_rng(seed)
    rows = [
        (state, action, int(target), 0.5, rng.normal(), bool(rng.random() < 0.3))
        for state in range(3)
        for action in rng.permutation(3)[: rng.integers(1, 4)].tolist()
        for target in rng.permutation(5)[:2]
    ]
    mdp = mk.from_table(rows, states=range(5), discount=0.5, minimize=minimize)
    if seed % 2:
        mdp = mdp.replace(rewards=rng.normal(size=5)) if mdp.n_pairs != 5 else mdp
    (P, R), expected = mdp.to_arrays(), mk.solve(mdp).values
    values = np.zeros(len(P))
    for _ in range(40):
        values = (np.min if minimize else np.max)(R + 0.5 * P @ values, axis=1)
    assert P.sum(axis=2) == pytest.approx(1)
    assert values[:5] == pytest.approx(expected, abs=2e-6)
    again = mk.from_pairs(*mdp.to_arrays(sparse=True), discount=0.5, minimize=minimize)
    assert mk.solve(again).values[:5] == pytest.approx(expected, abs=2e-6)


def test_a_forbidden_state_stays_so():
    P = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    mdp = mk.from_arrays(P, [[9, 1], [-np.inf] * 2, [0, 0]], discount=0.5)
    for again in mk.from_arrays(*mdp.to_arrays()), mk.from_pairs(*mdp.to_arrays(sparse=True)):
        assert mk.solve(again, discount=0.5).values == pytest.approx([1, -np.inf, 0])


def test_a_model_from_rules():
    def day(x, push, luck):
        return {"x": np.minimum(x + push * luck, 3), "reward": -1.0, "done": x + push * luck >= 3}

    variables = {"state": {"x": range(4)}, "action": {"push": [0, 1]}}
    mdp = mk.from_rules(day, **variables, noise={"luck": {0: 0.5, 1: 0.5}})
    assert mk.solve(mk.from_arrays(*mdp.to_arrays())).values[:3] == pytest.approx([-6, -4, -2])


def test_what_has_no_arrays_is_refused():
    with pytest.raises(mk.ModelError, match="sparse=True"):
        mk.from_pairs(scipy.sparse.eye_array(500_000), 0, np.arange(500_000)).to_arrays()
    steps = [mk.from_table([("s", "a", "s", 1, reward)]) for reward in (1, 2)]
    with pytest.raises(mk.ModelError, match=r"at\(step\)"):
        mk.solve(steps).mdp.to_arrays()
