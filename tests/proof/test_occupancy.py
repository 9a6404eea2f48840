from fractions import Fraction

import numpy as np
import pytest

from mdpkit.graph.end_components import end_components
from mdpkit.graph.reachability import Graph
from mdpkit.model.equation import Equation
from mdpkit.proof import occupancy
from mdpkit.proof.occupancy import Balance, Forward, Returns
from tests.proof.truth import (
    END,
    ROUNDING,
    STOP,
    Model,
    assert_holds,
    at_most,
    equation,
    exact,
    forged,
    random_operator,
    refused,
    scattered,
    solved,
)


def visits(model, start):
    matrix = model.matrix(model.pairs.first_rows())
    return solved((np.eye(len(start), dtype=object) - matrix).T, exact(start))


def balanced(given, start, *corrections):
    balance = Balance(given.rows, given.discount, np.array(start, float))
    for correction in corrections:
        balance.add(np.array(correction, float))
    return balance


def covered(given, balance):
    start = 1.001 * balance.imbalance() + 1e-3 * balance.imbalance().max() + 1e-290
    return balanced(given, start, 1.001 * visits(Model(given), start))


@pytest.mark.parametrize("discount", [0.3, 1])
def test_bad_visits_get_true_bounds(discount, rng):
    for _ in range(12):
        given, start = random_operator(rng, discount, actions=1).equation, rng.random(4)
        good = visits(Model(given), start).astype(float)
        for corrections in [good], [scattered(rng, 4, 2)], [good, [-1e9] * 4, [1e9] * 4]:
            balance = balanced(given, start, *corrections)
            found = balance.prove(covered(given, balance))
            assert_holds(found, visits(Model(given, rng), start))
            assert found.values.min() >= 0
            assert len(corrections) == 1 or found.error.max() < 0.02 * good.max()


@pytest.mark.parametrize("discount", [0.3, 0.999])
def test_with_a_discount_the_imbalance_alone_bounds_the_error(discount, rng):
    for _ in range(12):
        given, start = random_operator(rng, discount, actions=1).equation, rng.random(4)
        good = visits(Model(given), start).astype(float)
        for corrections in [good], [scattered(rng, 4, 2)], [good, [-1e9] * 4, [1e9] * 4]:
            found = balanced(given, start, *corrections).prove()
            assert_holds(found, visits(Model(given, rng), start))


def test_all_that_is_missed_may_gather_in_one_state(monkeypatch):
    monkeypatch.setattr(occupancy, "visits_error", lambda *_: 0.0)
    monkeypatch.setattr(occupancy, "up", lambda bound: bound)
    n = 16  # adding these in turn loses all but the first
    given, start = equation([[(0, {0: 1})]] * n, 0.5), [1.0] + [2.0**-54] * (n - 1)
    assert at_most(2 * exact(start).sum(), balanced(given, start).prove().error)


@pytest.mark.parametrize(
    ("rows", "sure"),
    [
        ([[(0, {1: 1})], [(0, {1: 1})]], True),
        ([[(0, {0: 1})], [(0, {1: 1})]], False),
        ([[(0, {0: 1})], []], False),
        ([[(0, {0: 1})], [(0, {0: 0.5, END: 0.5})]], False),
    ],
)
def test_arrival_is_sure_only_with_one_place_to_end_in(rows, sure):
    chain = equation(rows).rows
    classes = end_components(Graph(chain))
    found = Returns(chain, classes, classes.labels >= 0).sure_arrival()
    assert (found.values[-1] == 1) if sure else found is None


def test_a_rare_exit_is_not_drowned_by_its_self_loop():
    given = equation([[(0, {0: 1, END: 1e-200})]])
    balance = balanced(given, [1], [1e200])
    found = balance.prove(covered(given, balance))
    assert_holds(found, visits(Model(given), [1]))
    assert found.error[0] < 1e187


@pytest.mark.parametrize("scale", [1, 1e-320])
def test_the_imbalance_is_no_less_than_the_true_one(scale, rng):
    given = equation([[(0, {(s + 1) % 3: 0.375, END: 0.625})] for s in range(3)])
    model = Model(given)
    for _ in range(40):
        start, guess = scale * rng.random(3), scale * scattered(rng, 3, 2)
        for x in guess, visits(model, start).astype(float):
            left = exact(start) + exact(x) @ model.matrix(range(3)) - exact(x)
            assert at_most(abs(left), balanced(given, start, x).imbalance())


def test_each_entry_counts_its_own_rounding_twice_over(rng):
    for _ in range(300):
        left, flows = np.append(scattered(rng, 2), 0)[:, None], scattered(rng, 2)
        if rng.random() < 0.3:  # the low part cancels, though what was added to it is rounded
            left[0], left[1] = 1e80, -flows.sum()
        true = exact(left).sum() + exact(flows).sum()
        occupancy._enter(left, 0, *flows)
        assert 1.9 * abs(exact(left[:2]).sum() - true) <= left[2, 0]


def test_what_is_uncertain_in_a_residual_counts():
    given = equation([[(0, STOP)]])
    balance, cover = balanced(given, [1], [1]), balanced(given, [1e-3], [1.5e-3])
    assert balance.prove(cover)
    cover._left[2] = 1e-3
    assert balance.prove(cover) is None
    balance._left[2] = 1
    assert balance.imbalance()[0] >= 1


def test_all_the_parts_of_the_bound_are_added_and_rounded_up(rng, monkeypatch):
    n = 200
    given, ones = equation([[]] * n), np.ones(n)
    balance, cover = balanced(given, ones, ones), balanced(given, ones, 2 * ones)
    parts = abs(scattered(rng, (4, n), 3))
    balance._visits, balance._sum_error, cover._visits, cover._sum_error = parts
    monkeypatch.setattr(occupancy, "visits_error", lambda *_: 0.01)
    assert_holds(balance.prove(cover), sum(map(exact, parts)) * (1 + Fraction(0.01)))


@pytest.mark.parametrize(
    ("start", "guess"), [(0.5, 9), (2, 1.9), (2, -9), (2, np.nan), (np.nan, 9)]
)
def test_a_bad_cover_proves_nothing(start, guess):
    given = equation([[(0, STOP)]])
    assert balanced(given, [1]).prove(balanced(given, [start], [guess])) is None


def test_nothing_covers_a_closed_class(rng):
    given = equation([[(0, {1: 1})], [(0, {2: 1})], [(0, {1: 1})]])
    for guess in scattered(rng, (30, 3), 2):
        assert balanced(given, [0] * 3).prove(balanced(given, [1e-9] * 3, guess)) is None


def test_its_hypotheses():
    one, two = equation([[(0, STOP)]]), equation([[(0, STOP)] * 2])
    for other in equation([[(0, STOP)]]), Equation(one.rows, one.rewards, 0.5):
        with refused("one chain"):
            balanced(one, [1]).prove(balanced(other, [2], [3]))
    with refused("not negative"):
        balanced(one, [-1]).prove(balanced(one, [2], [3]))
    with refused("not negative"):
        Forward(-np.ones(1))
    with refused("one row a state"):
        balanced(two, [1])
    with refused("one row a state"):
        Forward(np.ones(1)).step(two.rows, 1.0)


def test_nothing_that_a_caller_holds_can_change_the_proof():
    given, start = equation([[(0, STOP)]]), np.ones(1)
    balance, forward = balanced(given, start, [0.25]), Forward(start)
    start[0] = 9
    assert (balance.start[0], balance.start.flags.writeable) == (1, False)
    forward.step(given.rows, 1.0)
    found = forward.prove()
    forward.step(given.rows, 1.0)
    assert found.values[0] == 1


@pytest.mark.parametrize(("mass", "storing"), [(1, None), (1 + 1e-7, None), (1, 0.005)])
def test_the_error_of_one_flow(mass, storing, rng):
    for _ in range(20):
        to = {0: mass / 1024, END: mass * 1023 / 1024}
        given = equation([[(0, to)]], rng.random(), row_errors=storing)
        given.rows.measured(abs(mass - 1))  # with no allowance
        true, stored = Model(given, rng).matrix([0]).item(), Fraction(given.discount * to[0])
        allowed = Fraction(occupancy._flow_error(given.rows)) - 2 * ROUNDING
        assert abs(true - stored) <= allowed * stored


def returns_of(n):
    """A cycle of n states, then a state that enters it or goes to the terminal one."""
    states = [[(0, {(s + 1) % n: 1})] for s in range(n)] + [[(0, {0: 0.25, n + 1: 0.75})], []]
    rows = equation(states).rows
    return Returns(rows, end_components(Graph(rows)), np.arange(n + 2) == n - 1)


def test_shares_of_time_from_exact_visits():
    returns = returns_of(3)
    model = Model(Equation(returns.chain, np.zeros(4)))
    starts = np.arange(6) == 3, returns.roots
    found = returns.prove(*(forged(None, visits(model, 1.0 * start)) for start in starts))
    assert_holds(found, np.array([Fraction(1, 12)] * 3 + [0, Fraction(3, 4)]))
    assert found.error.max() < 1e-14
    assert not returns.roots.flags.writeable


def test_a_class_needs_one_root():
    rows = equation([[(0, {0: 1})]]).rows
    with refused("one root"):
        Returns(rows, end_components(Graph(rows)), np.zeros(1, bool))


def test_each_class_gets_its_own_arrivals():
    rows = equation([[(0, {0: 1})], [(0, {1: 1})], [(0, {0: 0.25, 1: 0.75})]]).rows
    returns = Returns(rows, end_components(Graph(rows)), np.arange(3) < 2)
    model, starts = Model(Equation(returns.chain, np.zeros(3))), (np.arange(5) == 2, returns.roots)
    found = returns.prove(*(forged(None, visits(model, 1.0 * start)) for start in starts))
    assert_holds(found, exact([0.25, 0.75, 0]))
    assert returns.chain.targets.dtype == np.int32


@pytest.fixture
def assert_shares(tight_ends, monkeypatch):
    """At each corner that makes state 0's share extreme. Neither end may cover for the other."""
    monkeypatch.setattr(occupancy, "between", lambda _, __, *ends, guess: ends)

    def check(arrivals, cycles):
        n = len(cycles.values) - 3
        ends = returns_of(n).prove(arrivals, cycles)
        for side, end in zip((-1, 1), ends, strict=True):
            arrived = max(exact(arrivals.values)[-1] + side * Fraction(arrivals.error), 0)
            sides = np.where(np.arange(n) == 0, side, -side)
            cycle = np.maximum(exact(cycles.values[:n]) + sides * Fraction(cycles.error), 0)
            assert side * (Fraction(end[0]) - arrived * cycle[0] / cycle.sum()) >= 0
        return ends

    return check


def test_shares_from_any_visits(assert_shares, rng):
    for n in [1, 2] * 40:
        arrived = rng.random() * rng.choice([1, 1e-320])
        arrivals = forged(None, [arrived] * (n + 3), rng.choice([0.0, arrived / 2]))
        assert_shares(arrivals, forged(None, 1 + rng.random(n + 3), rng.choice([0.0, 0.5])))


def test_visits_that_may_be_zero_are_not_negative(assert_shares):
    floor, _ = assert_shares(forged(None, [0.1] * 6, 0.5), forged(None, [9, 0, 0, 0, 0, 0], 5.0))
    assert floor.min() > -1e-300


@pytest.mark.parametrize("term", [0.99, 1.01])
def test_a_long_cycle_whose_roundings_all_go_one_way(term, assert_shares):
    assert_shares(forged(None, np.ones(103)), forged(None, [1] + [term * 2.0**-53] * 102))


def assert_forward(start, stages, models):
    forward, shares, total = Forward(np.array(start, float)), exact(start), 0
    for given, model in zip(stages, models, strict=True):
        forward.step(given.rows, given.discount)
        total, shares = total + shares, shares @ model.matrix(given.rows.first_rows())
    assert_holds(forward.prove(now=True), shares)
    assert_holds(found := forward.prove(), total)
    return found


def test_visits_within_a_horizon(rng):
    for _ in range(10):
        stages = [random_operator(rng, 0.9, actions=1).equation for _ in range(2)] * 2
        found = assert_forward(rng.random(4), stages, [Model(stage, rng) for stage in stages])
        assert at_most(found.error, 0.02 * found.values)


def test_many_small_flows_into_one_state():
    given = equation([[(0, {0: 1})]] * 100)
    assert_forward([1] + [2.0**-53] * 99, [given] * 2, [Model(given)] * 2)


def test_flows_that_underflow():
    given = equation([[(0, {0: 1, 1: 2.0**-79})], [(0, {1: 1})]])
    found = assert_forward([1e-300, 0], [given] * 60, [Model(given)] * 60)
    assert found.error[1] < 1e-305


def test_shares_stay_doubles_when_nothing_flows():
    forward = Forward(np.ones(1))
    forward.step(equation([[(0, STOP)]]).rows, 1.0)
    assert forward.shares.dtype == float


@pytest.mark.usefixtures("tight_ends")
def test_the_share_of_a_lone_state_is_rounded_too(rng, monkeypatch):
    monkeypatch.setattr(occupancy, "between", lambda _, __, *ends, guess: ends)
    rows = equation([[(0, {0: 1})]]).rows
    returns = Returns(rows, end_components(Graph(rows)), np.ones(1, bool))
    for arrived, cycle in rng.random((100, 2)):
        floor, ceiling = returns.prove(forged(None, [0, arrived]), forged(None, [cycle, 1]))
        assert floor[0] <= arrived <= ceiling[0]
