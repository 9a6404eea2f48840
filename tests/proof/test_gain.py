import dataclasses
from fractions import Fraction

import numpy as np
import pytest

from mdpkit.graph.end_components import end_components
from mdpkit.graph.quotient import restrict
from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import HOST, Vectors
from mdpkit.operators.sparse import WholeSparseRows
from mdpkit.proof import gain
from mdpkit.proof.certificate import Choices
from mdpkit.proof.gain import Components, Gains, OneGain, Stopping
from mdpkit.proof.rational import RationalEquation
from mdpkit.proof.refinement import Refinement
from mdpkit.proof.seal import SEAL
from tests.proof.truth import (
    END,
    STOP,
    Model,
    assert_holds,
    at_most,
    equation,
    exact,
    forged,
    operator,
    random_operator,
    refused,
    scattered,
)


def whole(n):
    return Components(np.zeros(n, int), 1)


def apart(n):
    return Components(np.arange(n), n)


def in_doubles(bellman, components, potential=None, best_classes=False):
    refinement = Refinement(bellman)
    if potential is not None:
        refinement.add(np.array(potential, float))
    return gain.prove(refinement, components, best_classes)


def in_classes(bellman, components, potential=None):
    return in_doubles(bellman, components, potential, best_classes=True)


def in_rationals(bellman, components, potential=None):
    potential = np.zeros(bellman.n_states) if potential is None else potential
    read = RationalEquation(bellman.equation, lambda _: None)
    return gain.prove_exactly(read, components, [*potential])


PROOFS = pytest.mark.parametrize("prove", [in_doubles, in_classes, in_rationals])


@PROOFS
def test_bad_potentials_get_true_bounds(prove, rng):
    for _ in range(12):
        bellman = random_operator(rng, 1, ends=False, n=2)
        model, scale = Model(bellman.equation, rng), abs(bellman.rewards).max()
        found = prove(bellman, whole(2), scale * scattered(rng, 2, 2))
        earned, best = model.gain(found.policy), max(map(model.gain, model.policies()))
        assert found.low.item() <= earned <= best <= found.high.item()
        assert_holds(found.certificate(), exact([earned] * 2), exact([best] * 2))


@PROOFS
@pytest.mark.parametrize("vague", [False, True])
def test_loops_at_the_edge_of_their_errors(prove, vague, rng):
    rewards, errors = scattered(rng, 60), abs(scattered(rng, 60)) * vague
    bellman = operator([[(r, {s: 1})] for s, r in enumerate(rewards)], 1, errors if vague else None)
    found = prove(bellman, apart(60))
    assert at_most(found.low, exact(rewards) - exact(errors))
    assert at_most(exact(rewards) + exact(errors), found.high)
    assert np.allclose([found.low, found.high], [rewards - errors, rewards + errors], 1e-15, 0)


def test_a_potential_that_overflows_hides_no_row():
    bellman = operator([[(0, {0: 1}), (5, {1: 1})], [(0, {1: 1}), (5, {0: 1})]])
    assert in_doubles(bellman, whole(2), [0, 1e305]).high[0] >= 5


def test_a_potential_is_read_exactly_and_kept_in_two_parts():
    bellman = operator([[(1e-30, {1: 1})], [(1e-30, {0: 1})]])
    assert in_rationals(bellman, whole(2), [1.0, 1.0]).high[0] >= 1e-30
    high, low = in_rationals(bellman, whole(2), [Fraction(1, 3)] * 2).potential
    assert at_most(abs(exact(high) + exact(low) - Fraction(1, 3)), 1e-32)


@PROOFS
@pytest.mark.parametrize(
    ("states", "discount", "hypothesis"),
    [
        ([[(1, {0: 0.5, END: 0.5})]], 1, "no episode ends"),
        ([[]], 1, "no episode ends"),
        ([[(1, {0: 1})]], 0.5, "there is no discount"),
        ([[(0, {1: 1})], [(1, {1: 1})]], 1, "no row leaves"),
    ],
)
def test_its_hypotheses(prove, states, discount, hypothesis):
    with refused(hypothesis):
        prove(operator(states, discount), apart(len(states)))


def test_the_best_class_counts_for_all_who_can_reach_it():
    """State 0 would rather stay, and the way from 2, which is greedy already, is dear."""
    states = [[(1, {0: 1}), (-9, {2: 1})], [(3, {1: 1}), (0, {0: 1}), (0, {3: 1})]]
    states += [[(-9, {1: 1}), (-8, {1: 1})], [(7, {0: 0.5, 1: 0.5}), (-9, {1: 1})]]
    found = in_classes(operator(states), whole(4))
    assert 2.9 < found.low[0] <= 3
    assert found.policy.tolist() == [1, 2, 6, 7]
    assert in_doubles(operator(states), whole(4)).low[0] < -7  # no search unless it is asked for
    with refused("can reach the best class"):
        in_classes(operator([[(1, {0: 1})], [(3, {1: 1})]]), whole(2))


def test_components_keep_their_labels_and_count_a_nan_as_the_worst():
    labels = np.arange(2)
    components = Components(labels, 2)
    labels[:] = 0
    assert components.greatest(np.array([np.nan, 1])).tolist() == [np.inf, 1]
    assert not components.labels.flags.writeable


def test_one_component_spans_all_processes():
    class Others(Vectors):
        distributed = True

        def greatest(self, *numbers):
            return [max(number, 7.0) for number in numbers]

    assert Components(np.zeros(1, int), 1, Others()).greatest(np.ones(1)).tolist() == [7]


def test_tightening_keeps_each_lower_bound_with_its_policy():
    subject, components = equation([[(0, {0: 1})] * 2, [(0, {1: 1})] * 2]), apart(2)

    def gains(low, high, policy, subject=subject, components=components, seal=SEAL):
        return Gains(seal, subject, components, *map(np.array, (low, high, policy)), None)

    first, second = ([0, 1], [5, 6], [0, 2]), ([1, 0], [6, 5], [1, 3])
    found = gains(*first).tightened(gains(*second))
    assert np.array_equal([found.low, found.high, found.policy], [[1, 1], [5, 5], [1, 2]])
    assert not found.low.flags.writeable
    with refused("of one equation"):
        found.tightened(gains(*second, subject=dataclasses.replace(subject)))
    with refused("the same components"):
        found.tightened(gains(*second, components=apart(2)))
    with refused("only a theorem"):
        gains(*first, seal=None)


def gain_everywhere(states, prove=in_doubles):
    given = equation(states)
    loops = end_components(Graph(given.rows))
    inside = restrict(given, loops.labels >= 0, loops.inner)
    components = Components(loops.labels[loops.labels >= 0], loops.number)
    return prove(WholeSparseRows(inside.equation, HOST, 1), components), loops, inside


@PROOFS
def test_states_outside_the_only_component_have_its_gain(prove):
    gains, loops, inside = gain_everywhere([[(9, {1: 1})], [(1, {1: 1}), (2, {1: 1})]], prove)
    found = gains.everywhere(loops, inside)
    assert_holds(found, exact([2, 2]), exact([2, 2]))
    assert found.choices().policy.tolist() == [0, 2]
    assert isinstance(found, OneGain) == (prove is in_doubles)  # only its policy is greedy
    with refused("of this component"):
        gains.everywhere(loops, dataclasses.replace(inside, equation=inside.original))


@pytest.mark.parametrize(
    ("others", "hypothesis"),
    [
        ([[(0, {0: 0.5, END: 0.5})]], "no episode ends"),
        ([[(0, {0: 0.5, 2: 0.5})], []], "no episode ends"),
        ([[(0, {1: 1})]], "one end component"),
    ],
)
def test_a_gain_is_not_spread_to_states_that_may_miss_it(others, hypothesis):
    gains, loops, inside = gain_everywhere([[(1, {0: 1})], *others])
    with refused(hypothesis):
        gains.everywhere(loops, inside)


def test_potentials_of_separate_components_do_not_stand_for_a_bias():
    bellman = operator([[(1, {0: 1})], [(2, {1: 1})]])
    assert not isinstance(in_doubles(bellman, apart(2)).certificate(), OneGain)


def stopping_model(low, high):
    """State 0 may stay, by row 1 or 2, or end. State 1 leads to it."""
    given = equation([[(0, STOP), (0, {0: 1}), (0, {0: 1})], [(0, {0: 1})], []])
    graph = Graph(given.rows)
    loops = end_components(graph)
    inside = restrict(given, loops.labels >= 0, loops.inner)
    gains = Gains(
        SEAL, inside.equation, whole(1), *np.array([[low], [high]]), np.ones(1, int), None
    )
    return Stopping(graph, loops, inside, gains), (graph, loops, inside, gains)


def test_a_policy_that_stops_stays_on_the_rows_that_gain():
    stopping, (graph, loops, inside, gains) = stopping_model(1.0, 2.0)
    poorer, richer = (stopping.quotient(most).equation for most in (False, True))
    choices = Choices.of(poorer.rows, np.array([1, 2, -1]))
    lower = forged(poorer, Model(poorer).optimum(), chooser=lambda _: choices)
    for upper, most in (None, 2), (forged(richer, Model(richer).optimum() * 1.5), 3):
        found = stopping.prove(lower, upper)
        assert_holds(found, exact([1, 1, 0]), exact([most, most, 0]))
        assert found.loss[2] == 0
        assert found.choices().policy.tolist() == [2, 3, -1]
    assert (poorer.rewards[1], richer.rewards[1]) == (1, 2)
    with refused("of these components"):
        Stopping(graph, loops, dataclasses.replace(inside, equation=poorer), gains)


@pytest.mark.usefixtures("tight_ends")
def test_without_an_upper_certificate_the_widest_gain_blurs_all(rng, monkeypatch):
    monkeypatch.setattr(gain, "between", lambda _, __, floor, ceiling, *rest: ceiling)
    for _ in range(60):
        low, high = np.sort(scattered(rng, 2, 5))
        stopping, values = stopping_model(low, high)[0], [low - high, scattered(rng, 1, 9)[0], 0]
        ceiling = stopping.prove(forged(stopping.quotient(False).equation, values))
        assert at_most(exact(values[:2]) + Fraction(high) - Fraction(low), ceiling[:2])


def test_a_passing_state_does_not_count_as_a_class():
    for first, second in (1, 9), (9, 1):
        states = [[(first, {0: 1}), (0, {1: 1})], [(0, {0: 1})]]
        states += [[(second, {2: 1}), (0, {3: 1})], [(0, {2: 1})]]
        found = in_classes(operator(states), Components(np.array([0, 0, 1, 1]), 2))
        assert at_most(found.low, [first, second])
        assert found.policy.tolist() == [0, 2, 3, 5]
