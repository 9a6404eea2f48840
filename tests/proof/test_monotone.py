from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from mdpkit.errors import MDPError
from mdpkit.model.arrays import EPSILON
from mdpkit.model.uncertainty import Ends
from mdpkit.operators.nature import Nature
from mdpkit.proof import monotone
from mdpkit.proof.monotone import Enclosure, Induction, Move, Relaxed, Step
from mdpkit.proof.seal import SEAL
from tests.proof.truth import (
    END,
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


def whole(bellman, **keywords):
    return Step(bellman, np.ones(bellman.equation.rows.n_rows, bool), **keywords)


def game(states, width=0.1, discount=1.0, **keywords):
    found = equation(states, discount)
    chances = found.rows.probabilities
    ends = Ends((chances - width).clip(0), chances + width)
    return whole(Nature(found, ends, None, False), **keywords)


def move(step, values, change, errors):
    numbers = (np.atleast_1d(np.array(each, float)) for each in (values, change, errors))
    return Move(SEAL, step, *numbers, step.equation.rows.first_rows(), None, None)


@pytest.mark.parametrize("ends", [False, True])
def test_bad_values_get_true_bounds(ends, rng):
    for discount in 0, 0.3, 0.9, 0.999999:
        bellman = random_operator(rng, discount, ends, n=2)
        model = Model(bellman.equation, rng)
        truth = model.optimum()
        for noise in 0, 1e-9, 3:
            values = truth.astype(float) * (1 + noise * (rng.normal(size=len(truth)) + 5))
            found = monotone.discounted(whole(bellman)(values))
            assert_holds(found, truth, model.earned(found.choices().policy))


@pytest.mark.parametrize("to", [{0: 1}, {0: 0.5, END: 0.5}])
def test_both_exact_ends_of_any_move_are_covered(to, rng):
    for _ in range(200):
        discount = rng.choice([rng.random(), 1 - 1e-6 * rng.random()])
        value, change, error = scattered(rng, 3)
        found = monotone.discounted(
            move(whole(operator([[(0, to)]], discount)), value, change, abs(error))
        )
        ends = exact([change]) + exact([-abs(error), abs(error)])
        ends = [min(ends[0], 0), max(ends[1], 0)] if END in to else ends
        low, high = (Fraction(value) + end / (1 - Fraction(discount)) for end in ends)
        assert_holds(found, low, high)
        assert high - low <= found.loss[0] <= 1.01 * (high - low) + 1e-14 * (abs(high) + abs(value))
        assert (
            found.values[0] == value
            if END in to
            else found.error[0] <= 0.51 * found.loss[0] + 1e-15 * abs(high)
        )


def test_states_without_a_choice_keep_their_values():
    bellman = operator([[(1, {1: 1})], [(9, {1: 1})]], 0.5)
    for guess in 0.0, 100.0:
        found = monotone.discounted(Step(bellman, np.array([True, False]))(np.array([guess, 4.0])))
        assert_holds(found, [3, 4])
        assert (found.values[0], found.error[1]) == (guess, 0)
    assert not whole(operator([[(1, {0: 1})]])).shift_free
    with refused("the discount is below 1"):
        monotone.discounted(whole(operator([[(1, {0: 1})]]))(np.zeros(1)))


def test_a_move_is_of_the_allowed_rows_and_cannot_be_altered():
    bellman = operator([[(1, {0: 1}), (3, {0: 1}), (1e300, {0: 1})]], 0.5)
    allowed, values = np.array([True, True, False]), np.zeros(1)
    hard = Step(bellman, allowed)(values)
    assert (hard.change[0], hard.rule[0], hard.errors[0]) == (3, 1, pytest.approx(0, abs=1e-14))
    mixed = Step(bellman, allowed, given=np.array([0.25, 0.25, 0.5]))(values)
    assert mixed.change[0] == 2
    warm = Step(bellman, allowed, 1.0)(values)
    assert monotone.discounted(warm).choices().policy.tolist() == [1]
    values += 1
    assert hard.values[0] == 0
    assert not any(part.flags.writeable for part in (hard.values, hard.change, hard.errors))
    overflowing = operator([[(1, {0: 1}), (np.inf, {0: 1})]], 0.5)
    assert Step(overflowing, np.array([True, False]))(values).errors[0] < 1e-14


COIN = [[(0, {0: 0.5, 1: 0.25, 2: 0.25})], [], []]


def test_a_sandwich_needs_both_strict_inequalities():
    step, truth = game(COIN), 0.15 / (0.15 + 0.35)

    def proved(low, high):
        return monotone.sandwich(step(np.array([low, 1, 0])), step(np.array([high, 1, 0])))

    assert_holds(proved(truth - 1e-9, truth + 1e-9), exact([truth, 1, 0]))
    assert proved(truth + 1e-9, truth + 2e-9) is None
    assert proved(truth - 2e-9, truth - 1e-9) is None
    assert proved(truth - 1e-16, truth + 1e-9) is None
    assert proved(truth - 1e-9, truth + 1e-16) is None


def test_a_sandwich_checks_its_hypotheses():
    low, high, step = np.array([0.0, 1, 0]), np.array([1.0, 1, 0]), game(COIN)
    with refused("one operator"):
        monotone.sandwich(step(low), game(COIN)(high))
    with refused("the same values"):
        monotone.sandwich(step(low), step(high + 1))
    fragile = game(COIN, 0.25)
    with refused("no transition can vanish"):
        monotone.sandwich(fragile(low - [1, 0, 0]), fragile(high))
    unused = replace(
        game([[(0, {1: 0.05, 2: 0.95}), *COIN[0]], [], []]), allowed=np.array([False, True])
    )
    ordinary = whole(operator(COIN))
    for other in game(COIN, 0.25, 0.9), unused, ordinary:
        assert monotone.sandwich(other(low - [1, 0, 0]), other(high))


def test_merging_drops_only_the_free_rows_within_a_group():
    rows = [
        [(0, {1: 1}), (-1, {1: 1}), (9, {2: 1})],
        [(0, {0: 0.5, 1: 0.5}), (0, {0: 0.5, 2: 0.5})],
        [],
    ]
    step = replace(game(rows), allowed=np.array([True, True, False, True, True]))
    groups = np.array([0, 0, 1], np.int32)
    relaxed = Relaxed(step, groups, 2)
    groups[:] = 0
    assert relaxed.quotient.origins.tolist() == [1, 4]
    assert relaxed.step.allowed.all()
    lower, upper = step(np.array([0.8, 0.81, 1])), relaxed.step(np.array([1.1, 1]))
    assert_holds(monotone.sandwich(lower, upper, relaxed), [1, 1, 1])
    with refused("one operator"):
        monotone.sandwich(game(rows)(lower.values), upper, relaxed)
    with refused("stay apart"):
        Relaxed(step, groups, 1)
    for other in game(rows, discount=0.5), game(rows, given=np.ones(5)), whole(operator(rows)):
        with pytest.raises((AssertionError, MDPError)):
            Relaxed(other, np.arange(3), 3)


class Scripted:
    def __init__(self, discount, change, error):
        self.step, self.numbers = whole(operator([[(0, {0: 1})]], discount)), (change, error)
        self.operator = self.step.operator

    def __call__(self, values):
        return move(self.step, values, *self.numbers)


def test_the_errors_of_steps_add_up(rng):
    for _ in range(100):
        final, discount = scattered(rng, 1, 3), rng.choice([1, rng.random()])
        induction, least = Induction(final), Fraction(0)
        start, final[0] = final[0], np.nan
        for change, error in scattered(rng, 6, 3).reshape(3, 2) * [1, 1e-15]:
            induction.step(Scripted(discount, change, abs(error)))
            start += change
            least = (
                Fraction(discount) * least + abs(Fraction(error)) + abs(Fraction(EPSILON * start))
            )
        found = induction.certificate()
        assert found.values[0] == start
        assert least <= found.error <= 1.001 * least
        assert found.loss == 2 * found.error
        induction.values[0] = start  # a certificate has values of its own
        with refused("stopped changing"):
            induction.certificate(5)
        induction.step(Scripted(discount, 0.0, abs(error)))
        each = abs(Fraction(error)) + abs(Fraction(EPSILON * start))
        least = Fraction(induction.certificate().error)
        least += each * (7 if discount == 1 else 1 / (1 - Fraction(discount)))
        assert least <= induction.certificate(7).error <= 1.001 * least
    with pytest.raises(AssertionError):
        Induction(final).certificate(1)


def test_an_enclosure_holds_both_exact_ends_of_each_step(rng, monkeypatch):
    monkeypatch.setattr(monotone, "between", lambda _, __, *found, guess: (*found, guess))
    for _ in range(300):
        start, change, error = scattered(rng, 3, 10)
        start = rng.choice([start, -change - error, -change + error])
        enclosure = Enclosure(final := np.array([start / 2]))
        final[0] = np.nan
        enclosure.revise(lambda values: 2 * values)
        for steps in 1, 2:
            before = enclosure.values[0]
            assert enclosure.step(Scripted(1, change, abs(error))).values[0] == before
            low, high, guess = enclosure.certificate()
            middle, most = Fraction(start) + steps * Fraction(change), steps * abs(Fraction(error))
            assert at_most([low[0], middle + most], [middle - most, high[0]])
            assert high - low <= 2 * most + 1e-14 * (abs(start) + abs(change) + most)
            assert guess[0] == low[0]


@pytest.fixture
def ends(monkeypatch):
    """The floor and the ceiling in place of a certificate, whose own rounding would hide theirs."""
    monkeypatch.setattr(monotone, "between", lambda _, __, *found, guess=None: (*found, guess))


@pytest.mark.usefixtures("ends")
def test_the_shifts_are_rounded_outwards(rng):
    for _ in range(300):
        discount, change, error = rng.random(3) / 2
        step = whole(operator([[(0, {0: 1})]], discount))
        for side in -1, 1:
            shift = (Fraction(change) + side * Fraction(error)) / (1 - Fraction(discount))
            found = monotone.discounted(move(step, -float(shift), change, error))[side > 0]
            assert side * (Fraction(found[0]) + Fraction(float(shift)) - shift) >= 0


@pytest.mark.usefixtures("tight_ends", "ends")
def test_q_values_are_enclosed(rng, monkeypatch):
    step = game([[(0, {0: 1})]], discount=0.5)
    for _ in range(300):
        value, width, advantage, error = scattered(rng, 4, 10)
        value = rng.choice([value, -advantage])
        given = np.array([advantage]), np.array([abs(error)]), None
        monkeypatch.setattr(Step, "advantages", lambda *_, given=given: given)
        low, high, guess = monotone.action_values(step, forged(None, [value], abs(width)))
        middle, most = exact([value, advantage]).sum(), abs(exact([width, error])).sum()
        assert at_most([low[0], middle + most], [middle - most, high[0]])
        assert high - low <= 2.001 * most + 1e-14 * (abs(value) + abs(advantage))
        assert guess[0] == value + advantage


def test_an_ordinary_q_value_owes_nothing_to_its_own_state():
    step = whole(operator([[(0.1, {END: 1})]], 0.5))
    q = monotone.action_values(step, forged(None, [3e8], 1e-4))
    assert (q.values[0], q.error[0]) == (0.1, 0)
