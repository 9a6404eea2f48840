from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from mdpkit.hardware.vectors import HOST
from mdpkit.proof.tolerance import Tolerance
from tests.proof.truth import at_most, exact, forged, scattered


@pytest.mark.parametrize("shrinks", [False, True])
def test_what_is_allowed_is_allowed_by_the_smallest_possible_truth(shrinks, rng):
    for _ in range(200):
        absolute, relative = rng.uniform(0.1, 1, 2) * rng.choice([1, 1e-3, 1e-12], 2)
        values = scattered(rng, 3, 2) * 10.0 ** rng.integers(-6, 6)
        allowed = Tolerance(absolute, relative, shrinks).allowed(values, HOST)
        truth = np.maximum(exact(abs(values)) - exact(allowed), 0)
        least = Fraction(absolute) * (min(1, max(truth)) if shrinks else 1)
        promised = np.maximum(least, Fraction(relative) * truth)
        assert at_most(allowed, promised)
        assert at_most(promised / 3, allowed)


def test_infinite_values_neither_loosen_nor_spoil_it():
    tolerance, values = Tolerance(1e-6), np.array([1e-3, np.inf, -np.inf])
    allowed = tolerance.allowed(values, HOST)
    assert isinstance(allowed, float)  # one number for all spares a large model an array
    assert allowed == tolerance.allowed(values[:1], HOST)
    assert tolerance.allowed(np.array([1e9, np.inf]), HOST) == pytest.approx([1e-3, 1e-6], rel=0.01)


@pytest.mark.parametrize(
    ("value", "loss", "accepted"),
    [(1, 9e-7, True), (1, 1e-6, False), (1, np.nan, False), (0, 0.0, True), (0, 1e-300, False)],
)
def test_it_judges_the_loss(value, loss, accepted):
    assert Tolerance(1e-6).accepts(forged(None, [value], 0.0, loss), HOST) == accepted


def test_the_loss_and_the_spare_together_keep_the_promise():
    spare = Tolerance(1e-6).spare(forged(None, [5], 1e-7, 4e-7), HOST)
    assert 5.9e-7 < spare <= Fraction(1e-6) - Fraction(4e-7)


@pytest.mark.parametrize(("tol", "relative"), [(1e-6, 1e-6), (1e-20, 1e-12)])
def test_probabilities_are_judged_in_relative_terms(tol, relative):
    allowed = Tolerance.of_probabilities(tol).allowed(np.array([1, 1e-200]), HOST)
    assert np.allclose(allowed, [relative, relative * 1e-200], 0.01, 0)


def test_each_of_several_models_is_judged_as_it_would_be_alone(rng):
    for _ in range(100):
        tolerance, values = Tolerance(*rng.choice([0.5, 1e-6], 2)), scattered(rng, (3, 2), 8)
        values[0] = 0, 0.9
        allowed = np.array([np.broadcast_to(tolerance.allowed(own, HOST), 2) for own in values])
        factors = rng.choice([0.9999, 1.0001], 3)
        loss = (allowed * factors[:, None]).ravel()
        loss[1] = 0
        found = SimpleNamespace(values=values.ravel(), loss=loss)
        assert tolerance.accepts_each(found, 3).tolist() == (factors < 1).tolist()
