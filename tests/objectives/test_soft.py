import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import mdpkit as mk
from tests.small_games import Game, exact_mean, soft_maximum

seeds, temperatures = st.integers(0, 10**6), st.sampled_from([1e-3, 0.3, 1, 50])


def following(chances, temperature):
    def choose(s, q):
        shares = {a: chances[s, a] / mpmath.fsum(chances[s]) for a in q if chances[s, a]}
        return sum(p * (q[a] - temperature * mpmath.log(p)) for a, p in shares.items())

    return choose


def fixed_point(game, discount, choose, near):
    def gaps(*values):
        later = game.backup(values, discount, exact_mean, choose)[0]
        return [new - old for new, old in zip(later, values, strict=True)]

    return np.array([*mpmath.findroot(gaps, near.tolist())], float)


@settings(max_examples=40)
@given(seeds, temperatures, st.sampled_from([0, 0.5, 0.99, 0.9999, 1 - 1e-7]), st.booleans())
@example(7, 50, 1 - 1e-7, False)  # nearly sure choices, made ten million times
@example(13, 50, 1 - 1e-7, True)
@example(37, 50, 1 - 1e-7, False)
@mpmath.workdps(50)
def test_discounted_values_agree_with_high_precision(seed, temperature, discount, costs):
    game, signed = Game(seed, repeats=False), mpmath.mpf(-temperature if costs else temperature)
    mdp = game.model(discount=discount, minimize=costs)
    try:
        found = mk.solve(mdp, temperature=temperature)
        followed = mk.evaluate(mdp, found)
    except mk.ConvergenceError:
        if temperature < 1e8 * (1 - discount) or seed in (7, 13, 37):
            raise
        return  # the documented limit, beyond which an answer may be refused but never wrong
    truth = fixed_point(game, discount, soft_maximum(signed), found.values)
    earned = fixed_point(game, discount, following(found.probabilities, signed), found.values)
    assert found.error_bound <= max(1e-6, 1e-12 * abs(truth).max())
    for values in truth, earned:
        assert (abs(found.values - values) <= found.errors + 2e-16 * abs(values)).all()
    assert followed.values == pytest.approx(truth, abs=2e-6, rel=2e-12)
    q = game.backup(truth, discount, exact_mean, soft_maximum(signed))[1]
    for s, a in game.rows:
        allowed = sum(
            p * (discount * found.errors[t] * (not done) + 2e-15 * (abs(r) + abs(truth[t])))
            for t, p, r, done in game.rows[s, a]
        )
        assert abs(found.q[s, a] - q[s][a]) <= allowed
        chance = float(mpmath.exp((q[s][a] - truth[s]) / signed))
        assert found.probabilities[s, a] == pytest.approx(chance, abs=2e-6)


def test_q_has_no_error_from_the_value_of_its_own_state():
    stay = [("s", action, "s", 1, 0) for action in "ab"]
    mdp = mk.from_table([*stay, ("s", "quit", "end", 1, 0.1)], discount=1 - 1e-7)
    found = mk.solve(mdp, temperature=50)
    assert found.value("s") == pytest.approx(50 * np.log(2) / (1 - mdp.discount), rel=1e-12)
    assert found.q[mdp.states.index("s"), mdp.actions.index("quit")] == 0.1


@settings(max_examples=30)
@given(seeds, temperatures, st.sampled_from([0.5, 1]), st.integers(0, 5), st.booleans())
@mpmath.workdps(50)
def test_a_horizon_agrees_with_high_precision(seed, temperature, discount, horizon, costs):
    game, signed = Game(seed, repeats=False), mpmath.mpf(-temperature if costs else temperature)
    mdp = game.model(discount=discount, minimize=costs)
    found = mk.solve(mdp, temperature=temperature, horizon=horizon, terminal_values=2)
    found = pickle.loads(pickle.dumps(found))
    values = earned = game.final([2] * game.n)
    assert found.probabilities.shape == (horizon, game.n, 2)
    for step in reversed(range(horizon)):
        values = game.backup(values, discount, exact_mean, soft_maximum(signed))[0]
        choose = following(found.probabilities[step], signed)
        earned = game.backup(earned, discount, exact_mean, choose)[0]
        assert found.values_at(step) == pytest.approx(np.array(values, float), abs=1e-9)
    for own, true, got in zip(found.values, values, earned, strict=True):
        assert max(abs(own - true), abs(own - got)) <= found.error_bound
    assert mk.evaluate(mdp, found).values == pytest.approx(found.values, abs=1e-9)


@pytest.mark.parametrize("horizon", [None, 4])
def test_occupancy_by_pair_is_the_gradient_of_the_value(horizon):
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3))

    def solved(rewards):
        mdp = mk.from_arrays(P, rewards, discount=0.9, start=0)
        return mk.solve(mdp, temperature=0.7, horizon=horizon, tol=1e-11)

    nudges = 1e-4 * np.eye(15).reshape(15, 5, 3)
    slopes = [(solved(R + h).start_value - solved(R - h).start_value) / 2e-4 for h in nudges]
    assert solved(R).occupancy(pairs=True).ravel() == pytest.approx(slopes, abs=1e-6)


def test_any_policy_has_probabilities_and_pairs():
    rows = [(0, "a", 1, 1, 1), (0, "b", 0, 1, 0), (1, "a", 2, 1, 1), (2,)]
    mdp = mk.from_table(rows, start=0)
    assert mk.solve(mdp).probabilities.tolist() == [[1, 0], [1, 0], [0, 0]]
    assert mk.solve(mdp, reach=[1]).probabilities.tolist() == [[1, 0], [0, 0], [0, 0]]
    assert mk.evaluate(mdp, "uniform").occupancy(pairs=True).ravel() == pytest.approx(
        [1, 1, 1, 0, 0, 0]
    )
    assert mk.evaluate(mdp, {0: "b", 1: "a"}).occupancy(pairs=True)[0].tolist() == [0, np.inf]
    steps = mk.evaluate(mdp, "uniform", horizon=2).occupancy(pairs=True, by_step=True)
    assert steps[:, :2].tolist() == [[[0.5, 0.5], [0, 0]], [[0.25, 0.25], [0.5, 0]]]


def test_totals_and_ties_leave_the_entropy_out():
    rows = [{"s": 0, "a": a, "sp": 0, "p": 1, "r": a, "reward:uses": a} for a in (0, 1)]
    found = mk.solve(mk.from_table(rows, discount=0.5, start=0), temperature=1)
    share = np.e / (1 + np.e)
    assert found.start_value == pytest.approx(2 * np.log(1 + np.e))
    assert found.total("uses") == pytest.approx(2 * share)
    assert mk.evaluate(found.mdp, found, temperature=0).start_value == pytest.approx(2 * share)
    assert found.simulate(steps=5000, seed=0)["reward"].mean() == pytest.approx(share, abs=0.03)
    assert (found.optimal_actions(0), found.runner_up(0)) == ([1], (0, pytest.approx(1)))
    uniform = mk.evaluate(found.mdp, "uniform", temperature=1)
    assert uniform.loss() == pytest.approx([2 * (np.log(1 + np.e) - 0.5 - np.log(2))], abs=2e-6)


@pytest.mark.parametrize("horizon", [None, 3, 10**9])
def test_a_forbidden_state_gets_no_chance(horizon):
    rows = [
        (0, 0, 1, 1, 9),
        (0, 1, 0, 1, 1),
        (1, 0, 1, 1, -np.inf),
        (2, 0, 1, 1, 0),
        (2, 1, 1, 1, 0),
    ]
    found = mk.solve(mk.from_table(rows, discount=0.5), temperature=1, horizon=horizon)
    assert found.values == pytest.approx([1.75 if horizon == 3 else 2, -np.inf, -np.inf])
    assert found.weights.tolist() == [0, 1, 1, 0]
    assert mk.evaluate(found.mdp, "uniform", temperature=1, horizon=horizon).value(0) == -np.inf


def test_huge_penalties_and_values_spoil_no_small_one():
    rows = [(0, 0, 0, 1, 1), (0, 1, 0, 1, -1e200), (1, 0, 1, 1, 1e12), (2, 0, 2, 1, 3, True)]
    found = mk.solve(mk.from_table(rows, discount=0.99), temperature=1)
    assert found.values == pytest.approx([100, 1e12 / (1 - 0.99), 3], rel=1e-12, abs=1e-6)


@pytest.mark.parametrize("keywords", [{}, {"method": "value_iteration"}, {"horizon": 60}])
def test_shared_rows_agree_with_plain_sweeps(keywords):
    n, shocks = 400, np.arange(-2, 3)
    mdp = mk.from_rules(
        lambda x, a, e: {"x": np.clip(a * 6 + e, 0, n - 1), "cost": abs(x - 6 * a) / 50 + a / 70},
        **{"state": {"x": range(n)}, "action": {"a": range(60)}},
        **{"noise": {"e": dict.fromkeys(shocks.tolist(), 0.2)}, "discount": 0.7},
    )
    x, a, values = np.arange(n)[:, None], np.arange(60), np.zeros(n)
    for _ in range(60):
        later = values[np.clip(6 * a[:, None] + shocks, 0, n - 1)].mean(1)
        values = -0.5 * logsumexp(-2 * (abs(x - 6 * a) / 50 + a / 70 + 0.7 * later), 1)
    assert mk.solve(mdp, temperature=0.5, **keywords).values == pytest.approx(values, abs=1e-6)


def test_a_pair_that_a_step_lacks_gets_no_chance():
    both = [(0, "a", 0, 1, 0), (0, "b", 0, 1, 0)]
    found = mk.solve([mk.from_table(both), mk.from_table(both[1:])], temperature=1)
    assert found.probabilities.tolist() == [[[0.5, 0.5]], [[0, 1]]]
    assert found.values == pytest.approx([np.log(2)])


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"temperature": 1}, "needs a discount below 1 or a horizon"),
        ({"temperature": 1, "average": True}, "combined with average"),
        ({"temperature": 1, "reach": [15], "horizon": 3}, "combined with reach"),
        ({"temperature": 1, "until": [15]}, "combined with until"),
        ({"temperature": 1, "discount": 0.9, "sweeps": 3}, "truncated_policy_iteration"),
        ({"temperature": -1, "discount": 0.9}, "give a positive number"),
    ],
)
def test_what_cannot_be_proved_is_refused_by_name(question, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.solve("FrozenLake-v1", **question)


def test_another_reward_inherits_neither_entropy_nor_terminal_values():
    rows = [{"s": 0, "a": a, "sp": 0, "p": 1, "r": 0, "reward:uses": a} for a in (0, 1)]
    mdp = mk.from_table(rows, start=0)
    soft = mk.solve(mdp, temperature=1, horizon=4, terminal_values=100)
    assert mk.evaluate(mdp, soft, reward="uses").start_value == pytest.approx(2)
    warm = mk.evaluate(mdp, soft, reward="uses", temperature=1)
    assert warm.start_value == pytest.approx(2 + 4 * np.log(2))
