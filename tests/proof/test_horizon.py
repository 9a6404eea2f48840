from fractions import Fraction

import numpy as np
import pytest

from mdpkit.proof import horizon
from mdpkit.proof.horizon import (
    CompensatedInduction,
    Induction,
    RationalInduction,
    RelativeInduction,
)
from mdpkit.proof.rational import RationalEquation
from tests.proof.doubles import Flawless, Monotone, counted
from tests.proof.truth import (
    END,
    STOP,
    TINY,
    Model,
    assert_holds,
    at_most,
    exact,
    operator,
    random_operator,
    refused,
    scattered,
)


def assert_walk(induction, final, stages, models, *repeats):
    """Each certificate on the way holds of the optimum, and of the policy so far."""
    optimum = earned = exact(final)
    for stage, model in zip(stages, models, strict=True):
        policy = induction.step(stage)
        optimum, earned = model.backup(optimum), model.backup(earned, policy)
        assert_holds(found := induction.certificate(), optimum, earned)
    if repeats:
        for _ in range(repeats[0]):
            optimum, earned = model.backup(optimum), model.backup(earned, policy)
        assert_holds(found := induction.certificate(*repeats), optimum, earned)
    assert at_most(optimum - earned, found.loss)
    return found


def rational(bellman):
    return RationalEquation(bellman.equation, lambda _: None)


@pytest.mark.parametrize("kind", [Induction, CompensatedInduction, RationalInduction])
def test_random_stages_from_any_final_values(kind, rng):
    for _ in range(10):
        operators = [random_operator(rng, rng.choice([0.3, 1])) for _ in range(2)]
        operators = [operators[i] for i in (0, 0, 1, 1)]
        final = scattered(rng, 4, 8)
        stages = [*map(rational, operators)] if kind is RationalInduction else operators
        induction, given = kind(final), final.copy()
        final[:] = 0
        assert_walk(induction, given, stages, [Model(o.equation, rng) for o in operators])


def assert_run(induction, final, operator, models, beyond=False, **stacked):
    """Every line of steps that are taken at once holds, of the optimum and of the policy."""
    optimum = earned = exact(final)
    taken = (induction.steps_beyond if beyond else induction.steps)(
        operator, len(models), **stacked
    )
    assert len(taken.changes) == len(models)
    at, last = induction.earlier(taken), induction.certificate()
    for line, model in enumerate(models):
        optimum, earned = model.backup(optimum), model.backup(earned, taken.policies[line])
        assert_holds(at(line), optimum, earned)
    assert_holds(last, optimum, earned)
    assert induction.certificate().values.tolist() == last.values.tolist()
    return taken


@pytest.mark.parametrize("count", [1, 2, 9])
def test_steps_that_are_taken_at_once(count, rng):
    for _ in range(10):
        bellman, final = random_operator(rng, rng.choice([0.3, 1])), scattered(rng, 4, 8)
        assert_run(Induction(final), final, bellman, [Model(bellman.equation, rng)] * count)
        unsure = operator([[(0, {0: 1})]], rng.choice([1, rng.random()]), rng.random())
        assert_run(Induction(np.zeros(1)), [0], unsure, [Model(unsure.equation, side=1)] * count)


@pytest.mark.parametrize(("final", "leak"), [([0, 1e-300], 2.0**-79), ([1, 4.0], 2.0**-55)])
def test_relative_errors_add_up_over_steps_taken_at_once(final, leak):
    bellman = operator([[(0, {0: 1, 1: leak})], [(0, {1: 1})]])
    assert_run(
        RelativeInduction(np.array(final), 1), final, bellman, [Model(bellman.equation)] * 60
    )


def test_steps_beyond_huge_values_lose_only_one_rounding(rng):
    for _ in range(10):
        bellman, final = random_operator(rng, rng.choice([0.3, 1])), scattered(rng, 4, 8)
        assert_run(Induction(final), final, bellman, [Model(bellman.equation, rng)] * 5, True)
    bellman, induction = operator([[(0.1, {0: 1})], []]), Induction(final := np.array([1e9, 0]))
    assert_run(induction, final, bellman, [Model(bellman.equation)] * 100, True)
    assert induction.certificate().error < 1.3e-7
    assert induction.backup is None
    for _ in range(50):
        induction.steps_beyond(bellman, 3)
    assert_holds(induction.certificate(), exact(final) + 250 * exact([0.1, 0]))
    assert induction.certificate().error < 1.3e-7
    induction.step(operator([[(1e12, {0: 1})], []], reward_errors=10.0))
    taken = induction.steps_beyond(bellman, 2)
    assert_holds(induction.certificate(), exact(final) + exact([1e12, 0]) + 252 * exact([0.1, 0]))
    assert induction.certificate().error > 9
    assert not taken.improved.flags.writeable


def test_steps_beyond_keep_the_later_value_of_a_state_that_has_lost_its_rows():
    before, after = operator([[(0, {1: 1})], [(1, {1: 1})]]), operator([[(0, {1: 1})], []])
    induction = Induction(np.zeros(2))
    induction.steps_beyond(before, 5)
    induction.steps_beyond(after, 1)
    assert induction.values.tolist() == [5, 0]


def test_plain_steps_that_come_back_to_the_same_doubles_keep_their_errors():
    staying, induction = operator([[(1, {0: 1})]]), Induction(np.zeros(1))
    induction.steps_beyond(staying, 2)
    induction.step(operator([[(0, {0: 1})]], reward_errors=0.5))
    induction.steps_beyond(staying, 2)
    assert_holds(induction.certificate(), exact([3.5]), exact([4.5]))


def test_the_last_rounding_of_steps_beyond_is_added_upwards(rng):
    for final, reward in scattered(rng, (40, 2)):
        induction = Induction(np.array([final]))
        taken = induction.steps_beyond(operator([[(reward, {0: 1})]]), 2)
        rounding = exact(abs(taken.improved).max()) / 2**53
        assert at_most(exact(induction._unrounded[2]) + rounding, induction.certificate().error)


def test_an_extrapolation_is_rounded_outwards(rng):
    for gain, cycles in zip(rng.normal(size=40), rng.integers(1, 99, 40).tolist(), strict=True):
        values, moves = scattered(rng, (2, 50))
        moves[::2] -= cycles * gain
        values[::3] -= (moves + cycles * gain)[::3]
        whole = exact(values) + exact(moves) + cycles * exact(gain)
        assert at_most(whole, horizon._at_most(values, moves, cycles, gain))


@pytest.mark.parametrize("period", [2, 3])
def test_a_periodic_gain_is_extrapolated_by_whole_cycles(period, rng):
    for _ in range(5):
        rows = [[(r, {(s + 1) % period: 1}) for r in rng.random(2)] for s in range(period)]
        bellman, final = operator(rows), scattered(rng, period, 1)
        induction, model = Induction(final), Model(bellman.equation)
        policy, optimum, earned = induction.step(bellman), *[model.backup(exact(final))] * 2
        other = policy ^ 1
        for repeats in range(1, 9):
            optimum, earned = model.backup(optimum), model.backup(earned, other)
            assert_holds(found := induction.extrapolated(bellman, policy, period)(repeats), optimum)
            assert at_most(found.error, 1e-12)
            assert_holds(induction.extrapolated(bellman, other, period)(repeats), optimum, earned)


def test_a_gain_is_extrapolated_with_the_spread_of_the_changes(rng):
    for _ in range(20):
        rows = [[(r, {0: p, 1: 1 - p}) for r, p in rng.random((2, 2))] for _ in range(2)]
        bellman, final = operator(rows, 1, 1e-3 * rng.random()), scattered(rng, 2, 1)
        induction, model = Induction(final), Model(bellman.equation, rng)
        optimum = earned = exact(final)
        for _ in range(rng.integers(1, 30)):
            policy = induction.step(bellman)
            optimum, earned = model.backup(optimum), model.backup(earned, policy)
        for repeats in range(1, 20):
            optimum, earned = model.backup(optimum), model.backup(earned, policy)
            assert_holds(induction.extrapolated(bellman, policy)(repeats), optimum, earned)


@pytest.mark.parametrize("errors", [None, 0.01])
def test_an_extrapolated_gain_is_rounded_even_where_it_cancels(errors, rng):
    for gain, repeats in zip(rng.normal(size=30), rng.integers(10**9, size=30), strict=True):
        bellman = operator([[(gain, {0: 1})]], 1, errors)
        for final in 0.0, 1e15, -gain * repeats:
            induction, true = Induction(np.array([final])), Model(bellman.equation, side=1)
            found = induction.extrapolated(bellman, induction.step(bellman))(int(repeats))
            assert_holds(found, exact(final) + (int(repeats) + 1) * true.rewards)


@pytest.mark.parametrize("bellman", [operator([[(1, STOP)]]), operator([[(1, {0: 1})]], 0.5)])
def test_no_gain_is_extrapolated_where_rewards_are_lost(bellman):
    with refused("ever lost"):
        Induction(np.zeros(1)).extrapolated(bellman, np.zeros(1, int))


def test_runs_go_on_from_each_other_and_may_then_be_repeated():
    bellman = operator([[(0, {1: 1}), (0, {2: 1})], [(0, {2: 1})], [(0, {2: 1})]])
    induction = Induction(np.array([0, 0, 1.0]))
    assert [induction.steps(bellman, 2).policies[:, 0].tolist() for _ in range(2)] == [[1, 1]] * 2
    assert induction.certificate(5).values.tolist() == [1, 1, 1]
    moving = Induction(np.zeros(1))
    moving.steps(operator([[(1, {0: 1})]]), 3)
    with refused("stopped changing"):
        moving.certificate(5)


def test_a_run_begins_with_the_best_reward_in_a_tie():
    bellman = operator([[(0, {1: 1}), (1, {2: 1})], [(0, {1: 1})], [(0, {2: 1})]])
    assert Induction(np.array([0, 1, 0.0])).steps(bellman, 2).policies[0, 0] == 1


def test_the_equations_of_several_steps_are_taken_from_the_last():
    steps = [[[(1, {0: 1}), (0, {0: 1})]], [[(2, {0: 1}), (5, {0: 1})]]]
    stacked, induction = operator(steps[0] + steps[1], 0.5), Induction(np.zeros(1))
    models = [Model(operator(s, 0.5).equation) for s in steps[::-1]]
    taken = assert_run(induction, [0], stacked, models, stacked=True)
    assert taken.improved.tolist() == [[5], [3.5]]
    assert induction.backup is None


def test_errors_that_add_up_in_full(rng):
    for _ in range(30):
        bellman = operator([[(0, {0: 1})]], rng.choice([1, rng.random()]), rng.random())
        models, repeats = [Model(bellman.equation, side=1)] * 3, int(rng.integers(1, 150))
        for precise in False, True:
            found = assert_walk(
                Induction(np.zeros(1)), [0], [bellman] * 3, models, repeats, precise
            )
            steps = min(3 + repeats, 2 / max(1 - bellman.discount, 1e-9))
            assert found.error <= 1.001 * steps * bellman.equation.averaging.errors[0]


def test_a_few_repeats_cost_less_than_all_that_the_discount_allows():
    induction = Induction(np.zeros(1))
    induction.step(operator([[(0, {0: 1})]], 0.999, 1.0))
    assert induction.certificate(2).error < 3.01


def test_so_many_repeats_that_only_their_own_rounding_matters(rng):
    for error in rng.random(20):
        induction = Induction(np.zeros(1))
        induction.step(operator([[(0, {0: 1})]], 1, error))
        assert_holds(induction.certificate(10**9), exact(error) * (10**9 + 1))


@pytest.mark.parametrize("reward", [-1e-17, 1e-17])
def test_rewards_that_rounding_hides_add_up_over_repeats(reward, monkeypatch):
    induction, passes = Induction(np.ones(1)), counted(monkeypatch, horizon, "advantage_bounds")
    induction.step(operator([[(reward, {0: 1})]]))
    rough = induction.certificate(10**6)
    assert not passes
    precise = induction.certificate(10**6, True)
    for found in rough, precise:
        assert_holds(found, 1 + exact(reward) * (10**6 + 1))
    assert precise.error < rough.error / 100


@pytest.mark.parametrize("bellman", [operator([[]]), operator([[(0, STOP)]], kind=Monotone)])
def test_repeats_with_no_rows_or_no_advantages(bellman):
    assert_walk(Induction(np.zeros(1)), [0], [bellman], [Model(bellman.equation)], 5, True)


@pytest.mark.parametrize("kind", [Induction, lambda final: RelativeInduction(final, 1)])
def test_only_a_step_that_changed_nothing_may_be_repeated(kind):
    induction = kind(np.zeros(1))
    with pytest.raises(AssertionError):
        induction.certificate(5)
    induction.step(operator([[(1, {0: 1})]]))
    with refused("stopped changing"):
        induction.certificate(5)


@pytest.mark.parametrize("kind", [Induction, lambda final: RelativeInduction(final, 1)])
@pytest.mark.parametrize(
    ("rewards", "final"),
    [([0, 0], [1, 1, 1 + 2.0**-50]), ([1, 1 - 2.0**-40], [0, 0, 2.0**-40 + 2.0**-50])],
)
def test_a_row_that_is_kept_by_the_margin_is_paid_for(kind, rewards, final, monkeypatch):
    monkeypatch.setattr(horizon, "backup_error", lambda *_: 0.0)  # these sums are exact
    rows = [(rewards[0], {1: 1}), (rewards[1], {2: 1})]
    bellman = operator([rows, [(0, {1: 1})], [(0, {2: 1})]], kind=Flawless)
    induction = kind(np.array(final))
    assert_walk(induction, final, [bellman], [Model(bellman.equation)])
    assert induction.backup.policy[0] == 0


def test_a_row_that_was_better_with_less_time_left_is_kept_in_a_tie():
    bellman = operator([[(0, {1: 1}), (0, {2: 1})], [(0, {2: 1})], [(0, {2: 1})]])
    induction = Induction(np.array([0, 0, 1.0]))
    assert [induction.step(bellman)[0] for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("errors", [{}, {"row_errors": 0.001}, {"reward_errors": [1e-203, 0]}])
def test_tiny_probabilities_are_right_in_relative_terms(sign, errors, rng):
    bellman = operator([[(sign * 1e-200, {0: 0.1, END: 0.9})], [(0, {0: 0.1, 1: 0.9})]], **errors)
    for _ in range(5):
        models = [Model(bellman.equation, rng)] * 6
        found = assert_walk(RelativeInduction(np.zeros(2), sign), [0, 0], [bellman] * 6, models)
        assert at_most(found.error, 0.02 * abs(found.values))


@pytest.mark.parametrize("short", [1 / 16, 7 / 8])
def test_an_operator_that_falls_short_by_all_that_it_may(short):
    bellman, true = (operator([[(0, {0: p, END: 1 - p})]]) for p in ((1 - short) / 2, 0.5))
    bellman.row_error = short
    assert_walk(RelativeInduction(np.ones(1), 1), [1], [bellman], [Model(true.equation)])


@pytest.mark.parametrize(("steps", "repeats"), [(60, 0), (1, 60)])
@pytest.mark.parametrize(("final", "leak"), [([0, 1e-300], 2.0**-79), ([1, 4.0], 2.0**-55)])
def test_a_leak_too_small_to_show_adds_up(final, leak, steps, repeats):
    """It underflows, or else rounding hides it."""
    bellman = operator([[(0, {0: 1, 1: leak})], [(0, {1: 1})]])
    induction, models = RelativeInduction(np.array(final), 1), [Model(bellman.equation)] * steps
    assert_walk(induction, final, [bellman] * steps, models, repeats)


def test_the_underflow_of_a_wide_stage_is_remembered():
    wide = operator([[(0, dict.fromkeys(range(32), 1 / 32))]] * 32)
    stages, final = [wide, operator([[(0, {0: 1})]] * 32)], np.full(32, 15 * TINY)
    assert_walk(RelativeInduction(final, 1), final, stages, [Model(s.equation) for s in stages])


def test_relative_errors_need_one_sign_and_an_affine_operator():
    with refused("values have one sign"):
        RelativeInduction(np.array([-1.0]), 1)
    with refused("rewards have that sign"):
        RelativeInduction(np.ones(1), 1).step(operator([[(-1, STOP)]]))
    with refused("is affine"):
        RelativeInduction(np.ones(1), 1).step(operator([[(1, STOP)]], kind=Monotone))


def test_compensation_keeps_a_long_horizon_to_its_last_digit():
    bellman = operator([[(1e6 + 0.1, {0: 1})]])
    models = [Model(bellman.equation)] * 150
    found = assert_walk(CompensatedInduction(np.zeros(1)), [0], [bellman] * 150, models)
    assert found.error <= np.spacing(found.values)


def test_compensation_encloses_any_bounds_that_it_is_given(rng, monkeypatch):
    n, given = 400, []
    bellman = operator([[(r, {s - 1 if s else END: 1})] for s, r in enumerate(scattered(rng, n))])
    later = scattered(rng, n)
    induction = CompensatedInduction(later)
    induction._earned, induction._optimum = earned, optimum = scattered(rng, (2, n))

    def any_bounds(shifted, values, precise=False):
        rest = exact(bellman.rewards) - exact(induction.values) + exact(later)
        rest -= exact(shifted.rewards)
        bound = np.where(rng.random(n) < 0.5, -rest.astype(float), scattered(rng, n))
        given.append((shifted.rewards, exact(bound), rest))
        return bound, bound

    monkeypatch.setattr(horizon, "advantage_bounds", any_bounds)
    induction.step(bellman)
    (_, beyond, rest), (poorest, rise, _), (richest, highest, _) = given
    assert at_most(poorest, beyond + rest)
    assert at_most(beyond + rest, richest)
    assert at_most(induction._earned, exact(earned) + rise)
    assert at_most(exact(optimum) + highest, induction._optimum)


def test_compensation_does_not_pass_over_a_row_that_overflows():
    bellman = operator([[(0, {0: 1}), (1e305, {1: 1})], []], reward_errors=[0, 1e304])
    induction = CompensatedInduction(np.array([0, -1e305]))
    induction.step(bellman)
    assert not induction.certificate().error[0] < 1e304


@pytest.mark.parametrize("reward", [-0.1, 0.1])
def test_rationals_are_exact_where_doubles_can_be(reward):
    bellman = operator([[(reward, {1: 1})], [(-reward, {0: 1})]])
    stages, models = [rational(bellman)] * 2, [Model(bellman.equation)] * 2
    assert not assert_walk(RationalInduction(np.zeros(2)), [0, 0], stages, models).error.any()
    found = assert_walk(RationalInduction(np.ones(2)), [1, 1], stages[:1], models[:1])
    assert at_most(found.error, Fraction(1, 10**15))


def test_the_policy_may_err_one_way_and_the_optimum_the_other():
    bellman = operator([[(0, STOP)] * 2], reward_errors=1.0)
    model = Model(bellman.equation)
    model.rewards = exact([-1, 1])
    assert_walk(Induction(np.zeros(1)), [0], [bellman], [model])
