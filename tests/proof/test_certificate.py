import pickle

import numpy as np
import pytest

from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import Vectors
from mdpkit.proof.certificate import Certificate, Choices, between, unproved
from mdpkit.proof.seal import SEAL
from tests.proof.doubles import counted
from tests.proof.truth import (
    STOP,
    assert_holds,
    at_most,
    equation,
    exact,
    forged,
    refused,
    scattered,
)

# Rows 0 and 3 stay; 1, 2 and 4 end.
LOOPS = equation([[(0, {0: 1}), (0, STOP), (0, STOP)], [(0, {1: 1}), (0, STOP)], []])


def test_a_certificate_needs_the_seal():
    with refused("only a theorem"):
        Certificate(None, None, np.zeros(1), 0.0, 0.0)


def test_its_numbers_cannot_be_changed_even_after_a_pickle():
    found = forged(LOOPS, [1, 2], np.ones(2), np.full(2, 3.0))
    for each in found, pickle.loads(pickle.dumps(found)):
        arrays = each.values, each.error, each.loss
        assert np.array_equal(arrays, [[1, 2], [1, 1], [3, 3]])
        assert not any(array.flags.writeable for array in arrays)
    with pytest.raises(AssertionError):
        found.choices()


def test_its_ends_are_rounded_outwards(rng):
    found = forged(None, scattered(rng, 100), abs(scattered(rng, 100)))
    assert at_most(found.lowest, exact(found.values) - exact(found.error))
    assert at_most(exact(found.values) + exact(found.error), found.highest)
    assert np.allclose(found.lowest, found.values - found.error, 1e-15, 0)


@pytest.mark.parametrize("guess", [None, 0.1, 1e30, -1e30, np.nan])
def test_between_contains_both_ends_whatever_the_guess(guess, rng):
    floor, ceiling = np.sort([scattered(rng, 100), scattered(rng, 100)], axis=0)
    found = between(SEAL, None, floor, ceiling, guess=guess and np.full(100, guess))
    assert_holds(found, exact(floor), exact(ceiling))
    assert at_most(exact(ceiling) - exact(floor), found.loss)
    assert np.allclose(found.loss, ceiling - floor, 1e-15, 0)
    if guess is None:
        assert np.allclose(found.error, found.loss / 2, 1e-14, 0)
    elif guess == guess:
        assert np.array_equal(found.values, np.clip(guess, floor, ceiling))


def test_an_unproved_guess_claims_nothing():
    given, blank = unproved(LOOPS, np.ones(3), np.array([1, 4, -1])), unproved(LOOPS)
    assert (given.values.tolist(), given.choices().policy.tolist()) == ([1, 1, 0], [1, 4, -1])
    assert (blank.values.tolist(), blank.choices().policy.tolist()) == ([0, 0, 0], [0, 3, -1])
    for found in given, blank, unproved(None, np.ones(1)):
        assert found.error == found.loss == np.inf


def test_choices_hold_their_own_rows_and_their_own_policy():
    policy = np.array([1, 4, -1])
    alone, free = Choices.of(LOOPS.rows, policy), Choices.of(LOOPS.rows, policy, np.arange(5) == 0)
    policy[0] = 2
    assert alone.policy.tolist() == [1, 4, -1]
    assert np.flatnonzero(alone.near_optimal).tolist() == [1, 4]
    assert np.flatnonzero(free.near_optimal).tolist() == [0, 1, 4]


@pytest.mark.parametrize(
    ("held", "near", "resting", "policy", "discount", "allowed"),
    [
        ([1, 4], [1, 2, 4], [], [2, 4], 1, True),
        ([1, 4], [1, 4], [], [2, 4], 1, False),  # not near enough
        ([1, 4], [1, 2, 4], [], [4, 4], 1, False),  # a later state's row
        ([1, 4], [1, 2, 4], [], [1, 2], 1, False),  # an earlier state's row
        ([1, 4], [0, 1, 4], [], [0, 4], 1, False),  # never finishes
        ([1, 4], [0, 1, 4], [], [0, 4], 0.5, True),
        ([0, 4], [0, 1, 4], [0], [0, 4], 1, True),
        ([0, 4], [0, 1, 4], [], [0, 4], 1, False),
        ([1, 4], [0, 1, 4], [0], [0, 4], 1, False),  # rests on another row than the proved one
        ([0, 4], [4], [], [0, 4], 1, True),  # the graph has decided this state
    ],
)
def test_which_policies_choices_allow(held, near, resting, policy, discount, allowed):
    choices = Choices(np.array([*held, -1]), np.isin(range(5), near), np.isin(range(3), resting))
    assert choices.allow(np.array([*policy, -1]), Graph(LOOPS.rows), discount) == allowed


@pytest.mark.parametrize(
    ("values", "size"), [([-3, 2], 3), ([np.nan, -np.inf, 2], 2), ([np.inf], 0)]
)
def test_the_size_is_that_of_the_finite_values(values, size):
    assert unproved(None, np.array(values, float)).size == size


def test_finite_values_are_measured_in_one_pass(monkeypatch):
    found, passes = unproved(None, np.ones(2)), counted(monkeypatch, Vectors, "magnitude")
    assert (found.size, found.size, len(passes)) == (1, 1, 1)
