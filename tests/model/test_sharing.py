"""The kernels of shared rows, against dense NumPy."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mdpkit as mk
from mdpkit.hardware.vectors import HOST
from mdpkit.model import shared_kernels
from mdpkit.model.equation import Equation
from mdpkit.model.sharing import Sharing, Space, Sparse, Stage
from mdpkit.operators.shared import SharedOperator
from mdpkit.proof.backup import Backup
from mdpkit.proof.rounding import advantages
from mdpkit.runtime import compiler, tuning

SIZES = st.sampled_from([1, 2, 7, 8, 9, 31, 33, 140, 300])


@pytest.fixture(autouse=True)
def compiled_teams(monkeypatch):
    compiler.compile_from_now_on()
    monkeypatch.setattr(tuning, "ENTRIES_PER_THREAD", 4)
    monkeypatch.setattr(tuning, "WRITTEN_WORK", 0)


@settings(max_examples=40)
@given(shape=st.tuples(SIZES, st.integers(1, 9), SIZES), threads=st.integers(1, 5))
def test_stages_take_the_means_along_each_axis(shape, threads):
    rng, stages = np.random.default_rng(shape), []
    values = expected = rng.normal(size=shape)
    for axis in rng.permutation(3):
        size = expected.shape[axis]
        matrix = rng.random((size + axis, size)) * (rng.random((size + axis, size)) < 4 / size)
        rows = sparse.csr_array(matrix)
        outer, inner = (
            int(np.prod(part)) for part in (expected.shape[:axis], expected.shape[axis + 1 :])
        )
        stages.append(
            Stage(Sparse(rows.indptr.astype(int), rows.indices, rows.data), size, outer, inner)
        )
        expected = np.moveaxis(np.tensordot(matrix, expected, (1, axis)), 0, axis)
    space = Space(Sharing(np.arange(values.size), tuple(stages)), threads)
    found = space.propagate(values.ravel()).copy()
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-12)
    if found.size < 300:  # uncompiled, the indices are checked
        board = np.zeros((space.parts, 48), np.int64)
        shared_kernels.propagate.__wrapped__((0, space.parts, board), space._plan, values.ravel())
        assert space.post.tolist() == found.tolist()


def many_choices(seed, scattered):
    """150 actions choose the next state, in order or not, and rewards have many local peaks."""
    rng = np.random.default_rng(seed)
    paid = rng.normal(size=(150, 150)) - np.subtract.outer(*[np.arange(150)] * 2) ** 2 / 300
    places = rng.permutation(150) if scattered else np.arange(150)
    mdp = mk.from_rules(
        lambda x, a: {"x": places[a], "reward": paid[x, a]},
        state={"x": range(150)},
        action={"a": range(150)},
    )
    return SharedOperator(Equation(mdp.rows, mdp.row_rewards, 0.9), HOST, 3), paid, places, rng


@settings(max_examples=10)
@given(seed=st.integers(0, 99), scattered=st.booleans())
def test_skipped_blocks_never_hold_the_best_row(seed, scattered):
    operator, paid, places, rng = many_choices(seed, scattered)
    assert operator.first_ceilings() is not None
    backup, values = Backup.of(operator), np.zeros(150)
    for _ in range(12):
        values = values + 0.05 * rng.normal(size=150) + 30 * (rng.random(150) < 0.01)
        backup = backup.then(values)
        q = paid + 0.9 * values[places]
        assert backup.improved.tolist() == q.max(axis=1).tolist()
        assert (backup.policy % 150).tolist() == q.argmax(axis=1).tolist()


@pytest.mark.parametrize("level", [0, 1e9])
def test_sweeps_in_single_precision_are_right_beside_the_residual(level):
    operator, paid, places, rng = many_choices(0, True)
    operator = operator.with_rewards(operator.rewards + level)
    backup = Backup.of(operator, rng.normal(size=150))
    taken, expected = backup.policy % 150, backup.improved
    for _ in range(5):
        before, expected = expected, paid[range(150), taken] + level + 0.9 * expected[places[taken]]
    swept, low, high = operator.policy_operator(backup.policy).sweep(backup.improved, 5)
    np.testing.assert_allclose(swept, expected, rtol=0, atol=1e-5)
    change = expected - before
    np.testing.assert_allclose([low, high], [change.min(), change.max()], rtol=0, atol=1e-5)


@settings(max_examples=25)
@given(seed=st.integers(0, 999), mixed=st.booleans(), discount=st.sampled_from([0.9, 1.0]))
def test_precise_advantages_are_within_their_bounds_in_rationals(seed, mixed, discount):
    rng = np.random.default_rng(seed)
    matrix, odds = rng.dirichlet([0.5] * 3, 3), rng.dirichlet([1] * 3)
    places = rng.integers(4, size=(4, 2, 3))
    mdp = mk.from_rules(
        lambda x, a, e: {"x": places[x, a, e], "reward": 0, "done": e + x == 5},
        state={"x": range(4), "y": mk.markov(range(3), matrix)},
        action={"a": range(2)},
        noise={"e": (range(3), odds)},
    )
    values = 10.0 ** rng.integers(6, 12) * (1 + rng.normal(size=12) * 10.0 ** -rng.integers(9))
    exact = np.vectorize(Fraction, [object])
    ahead = exact(values).reshape(4, 3) @ (exact(matrix).T / exact(matrix).sum(axis=1))
    ahead = ahead[places] * (np.add.outer(range(4), range(3)) != 5)[:, None, :, None]
    truth = np.einsum("xaey,e->xya", ahead, exact(odds) / exact(odds).sum()).reshape(12, 2)
    rows = mdp.rows.mixed(np.arange(0, 25, 2), np.tile([0.25, 0.75], 12)) if mixed else mdp.rows
    truth = (truth @ exact([[0.25], [0.75]]) if mixed else truth) * Fraction(discount)
    truth = (truth - exact(values)[:, None]).ravel()
    rewards = -truth.astype(float)  # so that all but the error cancels
    operator = SharedOperator(Equation(rows, rewards, discount), HOST, 2)
    found, bounds = advantages(operator, values, precise=True)
    assert (abs(exact(found) - truth - exact(rewards)) <= exact(bounds)).all()
    assert (bounds < advantages(operator, values)[1] / 3).all()
