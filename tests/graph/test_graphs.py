"""The graph kernels, against SciPy and the oracle's slow but plain versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import mdpkit as mk
from benchmarks import workloads
from mdpkit.graph.components import components
from mdpkit.graph.end_components import almost_surely_reaching, end_components
from mdpkit.graph.ordering import depth, sweep_order
from mdpkit.graph.reachability import Graph
from tests import oracle


@st.composite
def models(draw):
    """Mostly local moves, so that components nest and peel."""
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 40))
    rows = []
    for state in range(n):
        for action in range(rng.choice(4, p=[0.05, 0.35, 0.4, 0.2]) if state else 1):
            targets = (state + rng.integers(-2, 3, rng.integers(1, 3))).clip(0, n - 1)
            rows += [(state, action, int(t), 1 / len(targets), 0) for t in targets]
    return mk.from_table(rows, states=range(n))


def for_oracle(mdp):
    return {
        s: {
            a: oracle.Choice(0, {t.next_state: 1 for t in mdp.transitions(s, a)})
            for a in mdp.actions_in(s)
        }
        for s in mdp.states
        if mdp.actions_in(s)
    }


def pairs(mdp, mask):
    return {
        (int(mdp.rows.row_states[row]), mdp.actions[mdp.row_actions[row]])
        for row in np.flatnonzero(mask)
    }


def edges(rows):
    return rows.row_states.repeat(np.diff(rows.row_ptr)), rows.targets


@given(models())
def test_components_match_scipy_and_come_in_order(mdp):
    sources, targets = edges(mdp.rows)
    matrix = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (mdp.n_states,) * 2)
    count, expected = connected_components(matrix, connection="strong")
    labels = components(mdp.rows).labels
    assert len(set(zip(labels, expected, strict=True))) == len(set(labels)) == count
    assert (labels[sources] >= labels[targets]).all()


@given(models())
def test_end_components_match_the_oracle(mdp):
    expected = oracle._end_components(for_oracle(mdp))
    found = end_components(Graph(mdp.rows))
    assert pairs(mdp, found.inner) == {(s, a) for s in expected for a in expected[s]}
    assert found.number == len(set(oracle._components(expected).values()))


@given(models())
def test_surely_reaching_matches_the_oracle(mdp):
    goal = np.arange(mdp.n_states) == mdp.n_states // 2
    model = for_oracle(mdp) | {mdp.n_states // 2: {0: oracle.Choice(0, {mdp.n_states // 2: 1})}}
    expected = oracle._surely_reaching(model, {mdp.n_states // 2})
    outside = ~goal[mdp.rows.row_states]
    found = almost_surely_reaching(Graph(mdp.rows), goal, outside)
    assert pairs(mdp, found) == {(s, a) for s in expected if not goal[s] for a in expected[s]}


@given(models())
def test_no_component_of_the_sweep_order_reads_a_later_one(mdp):
    order = sweep_order(Graph(mdp.rows), np.zeros(mdp.n_states))
    assert np.array_equal(order.position[order.states], np.arange(mdp.n_states))
    part = np.searchsorted(order.bounds, order.position, side="right")
    sources, targets = edges(mdp.rows)
    assert (part[sources] >= part[targets]).all()


def test_a_ladder_of_loops_takes_few_rounds(monkeypatch):
    """Each pair of states comes free only once the one before it has."""
    n, rounds = 2000, []
    rows = [(s, "swap", s ^ 1, 1, 0) for s in range(n)]
    rows += [(s, "walk", t, 0.5, 0) for s in range(0, n, 2) for t in (max(s - 2, 0), s + 2)]
    monkeypatch.setattr(
        "mdpkit.graph.end_components.components",
        lambda *given: rounds.append(1) or components(*given),
    )
    assert end_components(Graph(mk.from_table(rows).rows)).number == n // 2
    assert len(rounds) < 10


@pytest.mark.parametrize(("family", "fast"), [("garnet", True), ("lake-shuffled", False)])
def test_only_random_graphs_spread_fast(family, fast):
    assert (depth(workloads.model_of(workloads.make(family, 0.02)).rows) <= 7) == fast
