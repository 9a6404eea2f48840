from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from mdpkit.proof import contraction
from mdpkit.proof.backup import Backup
from mdpkit.proof.seal import SEAL
from tests.proof.doubles import Monotone
from tests.proof.truth import (
    END,
    STOP,
    Model,
    assert_certifies,
    assert_holds,
    exact,
    floor,
    operator,
    random_operator,
    refused,
    scattered,
)


@pytest.mark.parametrize("ends", [False, True])
def test_bad_values_get_true_bounds(ends, rng):
    for discount in 0, 0.3, 0.9, 0.999999:
        bellman = random_operator(rng, discount, ends, n=2)
        model = Model(bellman.equation, rng)
        truth = model.optimum().astype(float)
        for noise in 0, 1e-9, 3:
            values = truth + noise * abs(truth).max() * (rng.normal(size=len(truth)) + 5)
            assert_certifies(contraction.prove(bellman, values), model, abs(truth).max() / 3)


@pytest.mark.parametrize("ends", [False, True])
def test_both_exact_ends_of_any_backup_are_covered(ends, rng, monkeypatch):
    for _ in range(300):
        discount = rng.choice([1e-9 * rng.random(), rng.random(), 1 - 1e-6 * rng.random()])
        bellman = operator([[(0, {0: 0.5, END: 0.5} if ends else {0: 1})]], discount)
        value, low, width, *errors = scattered(rng, 5).tolist()
        high, errors = low + abs(width), np.abs(errors) * rng.integers(2)
        monkeypatch.setattr(contraction, "backup_error", lambda *_, e=errors[0]: e)
        monkeypatch.setattr(contraction, "reward_error", lambda *_, e=errors[1]: e)
        improved = np.array([value + low])
        backup = Backup(SEAL, bellman, None, improved, np.zeros(1, int), low, high, abs(value))
        found = contraction.prove(bellman, None, backup)

        def limit(change, error, improved=improved, g=Fraction(discount)):
            return exact(improved) + error + (Fraction(change) + error) * g / (1 - g)

        slack = exact(errors).sum()
        least = limit(min(low, 0) if ends else low, -slack)
        most = limit(max(high, 0) if ends else high, slack)
        assert_holds(found, least, most)
        assert (
            (most - least)[0]
            <= found.loss
            <= 1.01 * (most - least)[0]
            + 1e-14 * sum(abs(np.append(improved, [*most, *least, value, low])))
        )


@pytest.mark.parametrize(
    ("rows", "errors", "values"),
    [
        ([[(-1.9, {1: 1})], [(0.1, {1: 1})]], [0.05, 0], [-1, 1]),  # as poor as a best row can be
        ([[(-1, {0: 1})]], [0.05], [0]),  # all is change
        ([[(0, {0: 1}), (-50, {0: 1})]], [0, 51], [0]),  # a penalty that may be none
    ],
)
def test_the_error_of_any_reward_that_could_be_best_counts(rows, errors, values, rng):
    bellman = operator(rows, 0.9, errors)
    found = contraction.prove(bellman, np.array(values, float))
    for _ in range(12):
        assert_certifies(found, Model(bellman.equation, rng))


def test_a_hopeless_row_adds_no_error():
    bellman = operator([[(1, {0: 1}), (-1e9, {0: 1})]], 0.5, [0, 1e3])
    assert contraction.prove(bellman, np.array([2.0])).error < 1e-13


def test_a_residual_of_zero_proves_only_what_rounding_allows():
    bellman, value = operator([[(1, {0: 1})]], 0.99999), 99999.9999999
    while (after := 1 + 0.99999 * value) != value:
        value = after
    model = Model(bellman.equation)
    assert abs(Fraction(value) - model.optimum()[0]) > 1e-7
    assert_certifies(contraction.prove(bellman, np.array([value])), model)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1.7e308])
@pytest.mark.parametrize("discount", [0, 0.9])
def test_values_beyond_doubles_prove_nothing_useful(bad, discount):
    bellman = operator([[(1, {0: 1})], [(1, {0: 1})]], discount)
    assert not contraction.prove(bellman, np.array([0, bad])).loss < 1e290


def test_the_middle_of_a_huge_enclosure_does_not_overflow():
    bellman = operator([[(1e308, {0: 1})]], 0.01)
    assert_certifies(contraction.prove(bellman, np.zeros(1)), Model(bellman.equation))


def test_only_a_greedy_backup_of_this_operator_is_reused():
    bellman = operator([[(1, {1: 1}), (0, {2: 1})], [(0, {1: 1})], [(5, {2: 1})]], 0.5)
    values, other = np.array([5.0, 0, 10]), bellman.with_rewards(np.zeros(4))
    fake = SimpleNamespace(**vars(Backup.of(other)) | {"operator": bellman, "change": 0.0})
    for backup in None, fake, Backup.of(other), Backup.of(bellman, values, margin=10.0):
        found = contraction.prove(bellman, values, backup)
        assert_certifies(found, Model(bellman.equation))
        assert found.loss < 1e-12


def test_it_needs_a_discount():
    with refused("the discount is below 1"):
        contraction.prove(operator([[(1, STOP)]]), np.zeros(1))


def freedom(monkeypatch, advantages, loss, spare, discount=0.5, ends=False):
    """The rows of one state that are left free, if it takes the first."""
    bellman = operator([[(0, STOP if ends else {0: 1})] * len(advantages)], discount)
    monkeypatch.setattr(contraction, "advantage_bounds", lambda *_: (np.array(advantages),) * 2)
    return contraction._choices(bellman, None, np.zeros(1, int), loss, spare).near_optimal.tolist()


def test_a_row_that_loses_a_hair_too_much_is_not_free(rng, monkeypatch):
    for _ in range(200):
        (loss, spare), discount = abs(scattered(rng, 2, 2)), rng.random()
        budget = (Fraction(loss) + Fraction(spare)) * (1 - Fraction(discount))
        high = float(budget) * scattered(rng, 1, 3)[0]
        edge = floor(Fraction(high) - budget * (1 + Fraction(1, 10**40)))
        rows = [high, edge, high - 0.999 * float(budget)]
        assert freedom(monkeypatch, rows, loss, spare, discount) == [True, False, True]


@pytest.mark.parametrize(
    ("advantages", "ends", "free"),
    [
        ([-2.0, 0.0], False, False),  # the policy's own row is too poor to be mixed with others
        ([5.0, 4.5], True, False),  # so is ending the episode
        ([-0.5, -1.2], True, False),  # which is also the best that can happen
        ([0.5, -0.2], True, True),
    ],
)
def test_the_end_and_the_policy_count_among_the_rows(advantages, ends, free, monkeypatch):
    assert freedom(monkeypatch, advantages, 1.0, 1.0, ends=ends) == [True, free]


def test_an_operator_that_is_not_affine_leaves_no_freedom():
    found = contraction.prove(operator([[(1, STOP)] * 2], 0.5, kind=Monotone), np.ones(1))
    assert found.choices(1.0).near_optimal.tolist() == [True, False]


@pytest.mark.parametrize(
    ("discount", "low", "high"),
    [
        (0.49602313887943633, 1.034978549653323, 1.0349785496533233),
        (0.9923652905085589, 1.0123457179491995, 1.0123457179491997),
    ],
)
def test_a_middle_whose_roundings_all_go_one_way(discount, low, high, monkeypatch):
    """The worst of 25 million random ones."""
    monkeypatch.setattr(contraction, "backup_error", lambda *_: 0.0)
    bellman, ahead = operator([[(high, {0: 1})]], discount), 1 / (1 - Fraction(discount)) - 1
    backup = Backup(SEAL, bellman, None, np.array([high]), np.zeros(1, int), low, high, 0.0)
    found = contraction.prove(bellman, None, backup)
    assert_holds(found, *(exact(high) + ahead * exact(change) for change in (low, high)))


def side_by_side(rng, discount, **errors):
    """Two models of two states, whose rewards are of unlike sizes."""
    chances, rewards = rng.random((4, 2)), scattered(rng, (4, 2), 3)
    rows = [
        [(r, {s & 2: p, s | 1: 1 - p}) for r, p in zip(rewards[s], chances[s], strict=True)]
        for s in range(4)
    ]
    return operator(rows, discount, **errors)


@pytest.mark.parametrize("errors", [{}, {"reward_errors": 0.1}, {"row_errors": 1e-3}])
def test_each_of_several_models_gets_a_true_bound(errors, rng):
    for discount in 0, 0.3, 0.9, 0.999999:
        bellman = side_by_side(rng, discount, **errors)
        model = Model(bellman.equation, rng)
        truth = model.optimum().astype(float)
        for noise in 0, 1e-9, 3:
            values = truth + noise * abs(truth).max() * (rng.normal(size=4) + 5)
            assert_certifies(contraction.prove_each(bellman, values.reshape(2, 2)), model, 0.0)


def test_each_models_bound_is_the_one_that_it_would_get_alone(rng):
    for _ in range(50):
        (a, b), values = scattered(rng, 2), scattered(rng, (1, 2))
        bellman = operator([[(a, {0: 0.25, 1: 0.75})], [(b, {0: 0.5, 1: 0.5})]], rng.random(), 1e-9)
        shift = 1e3 * rng.normal() * (abs(values).max() + abs(a) + abs(b))
        alone = contraction.prove(bellman, values[0] + shift)
        each = contraction.prove_each(bellman, values + shift)
        assert alone.loss <= each.loss[0] == 2 * each.error[0]
        if alone.values.tolist() == each.values.tolist():  # it took the middle too
            assert each.error[0] == alone.error


@pytest.mark.parametrize(
    ("rows", "discount", "words"),
    [
        ([[(0, {0: 1})], [(0, {1: 1})]], 1, "below 1"),
        ([[(0, {0: 0.5, END: 0.5})], [(0, {1: 1})]], 0.5, "no episode ends"),
        ([[(0, {0: 1})], [(0, {1: 1})] * 3], 0.5, "one size"),
        ([[(0, {1: 1})], [(0, {1: 1})]], 0.5, "leaves its model"),
        ([[(0, {0: 1})], [(0, {0: 1})]], 0.5, "leaves its model"),
    ],
)
def test_models_side_by_side_must_be_closed_and_discounted(rows, discount, words):
    with refused(words):
        contraction.prove_each(operator(rows, discount), np.zeros((2, 1)))
