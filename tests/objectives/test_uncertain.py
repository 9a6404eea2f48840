import pickle
from itertools import product

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given, settings
from hypothesis import strategies as st
from quicktions import Fraction

import mdpkit as mk
from mdpkit.model.build import build
from mdpkit.model.draft import Draft, Rewards
from tests.small_games import Game, by_linear_program, corners

seeds = st.integers(0, 10**6)
doubts = st.sampled_from([*map(mk.Intervals, (0, 0.1, 0.4, 1)), *map(mk.L1, (0.2, 0.9, 2))])
BET = [("s", "bet", "won", 0.5, 4), ("s", "bet", "lost", 0.5, -2), ("s", "keep", "lost", 1, 0.5)]
BET += [("won",), ("lost",)]


def assert_q(found, q):
    for s, own in q.items():
        assert found[s, [*own]] == pytest.approx([*own.values()], abs=1e-7)


@settings(max_examples=40)
@given(seeds, doubts, st.sampled_from([0, 0.5, 0.95]), st.booleans(), st.booleans())
def test_discounted_values_solve_a_program_for_each_row(seed, doubt, discount, costs, hopeful):
    game, best = Game(seed), min if costs else max
    mdp = game.model(discount=discount, minimize=costs)
    mean = by_linear_program(doubt, -1 if costs != hopeful else 1)
    found = mk.solve(mdp, uncertainty=doubt, optimistic=hopeful, tol=1e-10)
    values, q = game.backup(found.values, discount, mean, lambda _, q: best(q.values()))
    assert found.values == pytest.approx(values, abs=1e-9)
    assert all(q[s][found.policy[s]] == pytest.approx(values[s], abs=1e-9) for s in q)
    assert_q(found.q, q)
    for again in (
        mk.solve(found.worst_model),
        mk.evaluate(found.worst_model, found),
        mk.evaluate(mdp, found),
    ):
        assert again.values == pytest.approx(values, abs=1e-6)
    mixed = mk.evaluate(mdp, "uniform", uncertainty=doubt, optimistic=hopeful, tol=1e-10)
    values = game.backup(mixed.values, discount, mean, lambda _, q: np.mean([*q.values()]))[0]
    assert mixed.values == pytest.approx(values, abs=1e-9)


@settings(max_examples=25)
@given(seeds, doubts, st.sampled_from([0.5, 1]), st.integers(0, 3), st.booleans(), st.booleans())
def test_a_horizon_agrees_at_every_step(seed, doubt, discount, horizon, costs, hopeful):
    game, best = Game(seed), min if costs else max
    mdp, values = game.model(discount=discount, minimize=costs), game.final([2.0] * game.n)
    mean = by_linear_program(doubt, -1 if costs != hopeful else 1)
    found = mk.solve(mdp, horizon=horizon, terminal_values=2, uncertainty=doubt, optimistic=hopeful)
    found = pickle.loads(pickle.dumps(found))
    assert found.values_at(horizon) == pytest.approx(values)
    for step in reversed(range(horizon)):
        values, q = game.backup(values, discount, mean, lambda _, q: best(q.values()))
        assert found.values_at(step) == pytest.approx(values, abs=1e-9)
        assert all(q[s][found.policy[step, s]] == pytest.approx(values[s], abs=1e-9) for s in q)
        assert_q(found.q_at(step), q)
    assert mk.evaluate(mdp, found).values == pytest.approx(values, abs=1e-9)
    assert mk.evaluate(found.worst_model, found).values == pytest.approx(values, abs=1e-9)


def chain_values(game, kind, rows, costs):
    """Of one row for each state, by summing 2^30 steps. State 0 is the target."""
    n = game.n
    P, paid = np.zeros((n, n)), np.zeros((n, 2))  # rewards, and arrivals
    for s, (row, chances) in rows.items():
        for (t, _, r, done), p in zip(row, chances, strict=True):
            arrives = kind != "total" and t == 0
            P[s, t] += p * (not done and not arrives)
            paid[s] += p * np.array([r + game.terminal.get(t, 0) * (kind == "total"), arrives])
    for _ in range(30):
        paid, P = paid + P @ paid, P @ P
    total, reached = paid.T
    total = np.where(abs(total) > 1e6, np.copysign(np.inf, total), total)
    if kind == "total":
        return np.array(game.final(total))
    if kind == "reach":
        return np.append(1.0, reached[1:])
    return np.append(0.0, np.where(reached > 1 - 1e-9, total, np.inf if costs else -np.inf)[1:])


@settings(max_examples=120)
@given(seeds, st.sampled_from(["reach", "until", "total"]), st.booleans(), st.booleans())
def test_undiscounted_values_agree_with_enumeration(seed, kind, costs, hopeful):
    costs = costs or kind == "until"
    sign = 1 if seed % 2 or kind == "until" else -1
    game = Game(seed, 4, (0, 0, 0, sign, 2 * sign), 2 + (seed % 5 == 0), repeats=False)
    mdp, question = game.model(minimize=costs), {} if kind == "total" else {kind: [0]}
    question |= {"uncertainty": mk.Intervals(0.1), "optimistic": hopeful, "minimize": costs}
    acting = [s for s in range(game.n) if (s, 0) in game.rows and (s or kind == "total")]
    earned = {}
    for policy in product(*([a for a in (0, 1) if (s, a) in game.rows] for s in acting)):
        rows = [game.rows[pair] for pair in zip(acting, policy, strict=True)]
        options = ([(row, q) for q in corners([o[1] for o in row], 0.1)] for row in rows)
        every = [
            chain_values(game, kind, dict(zip(acting, r, strict=True)), costs)
            for r in product(*options)
        ]
        earned[policy] = (np.max if costs != hopeful else np.min)(every, axis=0)
    truth = (np.min if costs else np.max)([*earned.values()], axis=0)
    found = mk.solve(mdp, **question)
    close = pytest.approx(truth, abs=1e-6)
    assert found.values == close
    assert earned[tuple(found.policy[acting])] == close
    assert mk.evaluate(mdp, found).values == close
    assert mk.evaluate(found.worst_model, found).values == close
    assert found.q[acting, found.policy[acting]] == pytest.approx(truth[acting], abs=1e-5)
    other = [0] * game.n
    assert mk.evaluate(mdp, other, **question).values == pytest.approx(
        earned[(0,) * len(acting)], abs=1e-6
    )


def test_a_slow_chain_is_not_stopped_early():
    """Small changes here say nothing: the chance is 2 / (2 + 3) however slowly it comes."""
    rows = [
        {"state": 0, "action": 0, "next_state": t, "low": low, "high": high}
        for t, low, high in [(0, 0.5, 1), (1, 2e-7, 3e-7), (2, 2e-7, 3e-7)]
    ]
    mdp = mk.from_table([*rows, {"state": 1}, {"state": 2}])
    assert mk.solve(mdp, reach=[1]).values[0] == pytest.approx(0.4, rel=1e-6)
    assert mk.solve(mdp, reach=[1], optimistic=True).values[0] == pytest.approx(0.6, rel=1e-6)


def test_a_tiny_probability_is_right_in_relative_terms():
    rows = [row for s in range(60) for row in [(s, 0, s + 1, 0.5, 0), (s, 0, "out", 0.5, 0)]]
    mdp = mk.from_table([*rows, (60,), ("out",)])
    found = mk.solve(mdp, reach=[60], uncertainty=mk.Intervals(0.45))
    assert found.value(0) == pytest.approx(0.05**60, rel=1e-6, abs=0)


@pytest.mark.parametrize("hopeful", [False, True])
@pytest.mark.parametrize("frozen", [0.9, 0.98])
def test_a_lake_on_which_a_policy_can_linger_or_dawdle(frozen, hopeful):
    lake = mk.from_gym("FrozenLake-v1", desc=generate_random_map(40, frozen, seed=1))
    found = mk.solve(lake, uncertainty=mk.Intervals(0.05), optimistic=hopeful)
    assert mk.evaluate(lake, found).values == pytest.approx(found.values, abs=2e-6)
    assert mk.evaluate(found.worst_model, found).values == pytest.approx(found.values, abs=2e-6)
    assert found.occupancy().sum() < 1e5


def test_a_step_without_actions_misses_the_target():
    rows = [(0, "go", 1, 0.5, 0), (0, "go", 0, 0.5, 0), (1, "go", 1, 1, 0)]
    steps = [mk.from_table([(0, "go", 0, 1, -np.inf), rows[2]]), mk.from_table(rows)]
    found = mk.solve(steps, reach=[1], uncertainty=mk.Intervals(0.1))
    assert (found.value(0), found.value(0, step=1)) == pytest.approx((0, 0.4))


def test_reach_within_a_horizon_allows_lower_ends_of_0():
    rows = [
        (0, 0, 0, 0.5, 0),
        (0, 0, 1, 0.3, 0),
        (0, 0, 2, 0.2, 0),
        (1, 0, 0, 1, 0),
        (2, 0, 1, 1, 0),
    ]
    question = {"reach": [1], "avoid": [2], "horizon": 2, "uncertainty": mk.Intervals(0.2)}
    assert mk.solve(mk.from_table(rows), **question).values == pytest.approx([0.15, 1, 0])
    best = mk.solve(mk.from_table(rows), **question, optimistic=True)
    assert best.values == pytest.approx([0.75, 1, 0])
    assert best.q[:, 0] == pytest.approx([0.75, 1, 0])


def test_values_that_nature_holds_at_0_are_proved():
    found = mk.solve("FrozenLake-v1", discount=0.99, uncertainty=mk.Intervals(0.4))
    assert found.values == pytest.approx(np.zeros(16), abs=1e-9)


@pytest.mark.parametrize("horizon", [None, 3])
def test_forbidden_states_stay_forbidden(horizon):
    rows = [
        (0, "risk", 1, 0.5, 9),
        (0, "risk", 0, 0.5, 9),
        (0, "safe", 0, 1, 1),
        (1, "safe", 1, 1, -np.inf),
    ]
    mdp = mk.from_table([*rows, (2, "safe", 1, 1, 0)], discount=0.5)
    found = mk.solve(mdp, uncertainty=mk.Intervals(0.6), horizon=horizon)
    assert found.values == pytest.approx([1.75 if horizon else 2, -np.inf, -np.inf])
    assert (found.action(0), found.action(2), found.q[0, 0]) == ("safe", "safe", -np.inf)
    with pytest.raises(mk.ModelError, match="could then avoid a forbidden state"):
        mk.solve(mdp, uncertainty=mk.Intervals(0.6), horizon=horizon, optimistic=True)


def test_what_is_read_follows_natures_reply():
    names = "state", "action", "next_state", "probability", "reward"
    rows = [dict(zip(names, row, strict=False)) for row in BET]
    for row in rows[:3]:
        row |= {"reward:plays": 1, "reward:wins": float(row["next_state"] == "won")}
    found = mk.solve(mk.from_table(rows, start="s"), uncertainty=mk.Intervals(0.05))
    assert (found.action("s"), found.start_value) == ("bet", pytest.approx(0.7))
    assert found.occupancy() == pytest.approx([1, 0.45, 0.55])
    assert found.simulate(episodes=20_000, seed=0)["reward"].mean() == pytest.approx(0.7, abs=0.08)
    assert found.total("plays") == pytest.approx(1)
    assert mk.evaluate(found.mdp, found, uncertainty=False).start_value == pytest.approx(1)
    wider = mk.evaluate(found.mdp, found, uncertainty=mk.L1(0.4))
    assert (wider.start_value, wider.loss()[0]) == pytest.approx((-0.2, 0.7), abs=1e-6)
    assert found.total("wins") == pytest.approx(0.45)
    wins = mk.solve(found.mdp, reward="wins", uncertainty=mk.Intervals(0.05))
    assert wins.start_value == pytest.approx(0.45)


def test_named_rewards_follow_their_transitions_from_step_to_step(tmp_path):
    names = "state", "action", "next_state", "probability", "reward", "done", "reward:k"
    rows = [("s", "bet", "s", 0.5, 0, False, 4), ("s", "bet", "t", 0.25, 0, True, -8)]
    rows += [("s", "bet", "t", 0.25, 0, False, 2), ("t", "stay", "t", 1, 0, False, 0)]
    other = [("t", "stay", "t", 1, 0, False, 0), ("s", "flip", "t", 0.5, 0, False, 10)]
    steps = [rows, [*other, ("s", "flip", "s", 0.5, 0, False, 0)]]
    steps = [[dict(zip(names, row, strict=True)) for row in step] for step in steps]
    dated = mk.from_table([row | {"period": t} for t, step in enumerate(steps) for row in step])
    mk.save(dated, tmp_path / "m.csv")
    for model in [*map(mk.from_table, steps)], dated, mk.load(tmp_path / "m.csv"):
        found = mk.solve(model, reward="k", uncertainty=mk.Intervals(0.1))
        assert found.value("s", step=1) == pytest.approx(4)
        assert found.value("s") == pytest.approx(0.4 * 8 - 0.35 * 8 + 0.25 * 2)
    assert "the reward 'k' of each transition" in " ".join(mk.save(dated, tmp_path / "m.mdpk"))


@pytest.mark.parametrize("size", [1e6, 1e9])
@pytest.mark.parametrize(("discount", "horizon"), [(0.99, None), (1, 120), (0.95, 1000)])
def test_large_rewards_beside_a_state_worth_0(size, discount, horizon):
    rows = [("run", "go", "run", 0.9, size), ("run", "go", "dead", 0.1, 0)]
    rows += [("dead", "wait", "dead", 1, 0), ("dead", "start", "run", 1, -100 * size)]
    mdp, question = mk.from_table(rows), {"discount": discount, "horizon": horizon}
    for keywords, stay in ({"uncertainty": mk.Intervals(0.05)}, 0.85), ({"temperature": 1}, 0.9):
        found = mk.solve(mdp, **question, **keywords)
        ratio = stay * discount
        truth = stay * size * (1 - ratio ** (horizon or np.inf)) / (1 - ratio)
        assert found.values == pytest.approx([truth, 0], rel=1e-12, abs=1e-6)
        assert found.q[0, 0] == pytest.approx(truth, rel=1e-11)
        assert mk.evaluate(mdp, found).values == pytest.approx([truth, 0], rel=1e-12, abs=1e-6)


def test_a_list_of_models_keeps_each_steps_rewards():
    first, second = mk.from_table(BET[:2] + BET[3:]), mk.from_table(BET)
    found = mk.solve([first, second], uncertainty=mk.Intervals(0.2))
    assert (found.value("s"), found.value("s", step=1)) == pytest.approx((-0.2, 0.5))
    assert mk.solve(found.mdp.at(0), uncertainty=mk.Intervals(0.2)).value("s") == pytest.approx(
        -0.2
    )


@pytest.mark.parametrize("horizon", [None, 3])
def test_rules_agree_with_their_table(horizon):
    demands, weather, points = (
        {0: 0.2, 1: 0.3, 2: 0.3, 3: 0.2},
        [[0.7, 0.3], [0.4, 0.6]],
        [0.0, 1.0, 2.0],
    )

    def day(stock, sky, order, demand, t=0):
        sold = np.minimum(stock + order, demand)
        left, profit = 0.75 * (stock + order - sold), (3 + sky + t) * sold - order
        return {
            "stock": left,
            "reward": profit,
            "lost": demand - sold,
            "done": (demand == 3) & (sky == 1),
        }

    def table(t, name):
        rows = []
        for stock, sky, order, demand, later in product(points, (0, 1), (0, 1), demands, (0, 1)):
            out = day(stock, sky, order, demand, t)
            left, chance = min(out["stock"], 2), demands[demand] * weather[sky][later]
            for point in points:
                share = chance * max(1 - abs(left - point), 0)
                rows.append(((stock, sky), order, (point, later), share, out[name], out["done"]))
        return mk.from_table(rows, states=mdp.states, discount=0.9)

    state = {"stock": mk.grid(points), "sky": mk.markov([0, 1], weather)}
    keywords = {"action": {"order": [0, 1]}, "noise": {"demand": demands}, "horizon": horizon}
    mdp = mk.from_rules(day, state=state, **keywords, discount=0.9, start=(0.0, 0))
    for name, reward in ("reward", None), ("lost", "lost"):
        tables = [table(t, name) for t in range(horizon)] if horizon else table(0, name)
        question = {"uncertainty": mk.L1(0.3), "minimize": bool(reward)}
        found = mk.solve(mdp, **question, reward=reward)
        assert found.values == pytest.approx(mk.solve(tables, **question).values, abs=2e-6)
    assert found.total("lost") == pytest.approx(found.start_value, abs=2e-6)


def coin(paying, **keywords):
    variables = {"state": {"x": [0, 1]}, "action": {"a": [0, 1]}, "noise": {"e": {0: 0.5, 1: 0.5}}}
    return mk.from_rules(
        lambda x, a, e, t: {"x": e, "reward": paying(x, a, e, t), "bet": 2 * e - 1},
        **variables,
        **{"horizon": 2} | keywords,
    )


@pytest.mark.parametrize(
    "paying",
    [
        lambda x, a, e, t: e + 0.1 * a + x,
        lambda x, a, e, t: 2 * e - 1,  # a fair bet, whose mean has no rounding error
        lambda x, a, e, t: [1e6 + x, 2 * e - 1],
        lambda x, a, e, t: (2 * e - 1) * t,
    ],
)
def test_rules_that_are_gone_cannot_be_weighed(tmp_path, paying):
    mdp, doubt = coin(paying), {"uncertainty": mk.L1(0.2)}
    assert mk.solve(mdp, reward="bet", **doubt).values == pytest.approx([-0.4, -0.4])
    mk.save(mdp, tmp_path / "m.mdpk")
    bare = mk.load(tmp_path / "m.mdpk")
    with pytest.raises(mk.ModelError, match="only each pair's mean"):
        mk.solve(bare, **doubt)
    assert "a worst case would be wrong" in " ".join(mk.save(bare, tmp_path / "bare.csv"))
    assert mk.solve(mdp.replace(rewards="bet"), **doubt).values == pytest.approx([-0.4, -0.4])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_table_keeps_the_reward_of_each_transition(tmp_path, suffix):
    mdp = coin(lambda x, a, e, t: 10 * e + a * t)
    path = tmp_path / f"m.{suffix}"
    assert "worst case" not in " ".join(mk.save(mdp, path))
    for reward, value in (None, 9), ("bet", -0.4):
        found = mk.solve(mk.load(path), reward=reward, uncertainty=mk.L1(0.2))
        assert found.values == pytest.approx([value, value])


def test_named_rewards_of_rules_are_weighed_in_a_list_and_lost_in_umb(tmp_path, caplog):
    mdp = mk.from_rules(
        lambda x, a, e: {"x": e, "reward": x, "bet": 2 * e - 1},
        **{"state": {"x": [0, 1]}, "action": {"a": [0]}, "noise": {"e": {0: 0.5, 1: 0.5}}},
        start=0,
    )
    found = mk.solve([mdp] * 3, reward="bet", uncertainty=mk.L1(0.2))
    assert found.values == pytest.approx([-0.6, -0.6])
    assert "the reward 'bet' of each transition" in " ".join(mk.save(mdp, tmp_path / "m.umb"))
    mk.play(mdp, mk.solve(mdp, horizon=3, uncertainty=mk.L1(0.2)), episodes=1)
    assert "worst_model" in caplog.text


@pytest.mark.parametrize("reward", [None, "named"])
def test_a_pairs_reward_is_added_to_repeats_that_cancel_within_the_bound(reward):
    paid = Rewards(np.array([0.1]), np.array([1e12, -1e12, 1.0]))
    rows = map(np.array, ([0], [0], [0, 3], [1, 1, 2], [0.25, 0.25, 0.5]))
    mdp = build(Draft(range(3), range(1), *rows, paid, named_rewards={"named": paid}))
    found = mk.solve(mdp, reward=reward, discount=0.5, uncertainty=mk.Intervals(0.25))
    assert abs(Fraction(found.value(0)) - Fraction(0.1) - Fraction(1, 4)) <= found.error_bound


def test_saved_rules_whose_rewards_are_sure_need_no_weighing(tmp_path):
    mk.save(coin(lambda x, a, e, t: [x + 1000.1, -1000.1 + 0 * a]), tmp_path / "m.mdpk")
    found = mk.solve(mk.load(tmp_path / "m.mdpk"), uncertainty=mk.L1(0.2))
    assert found.values == pytest.approx([0.4, 1.4])


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 60), st.sampled_from([1, 1e9, 1e14]))
def test_repeats_of_a_transition_merge_within_the_bound(seed, repeats, spread):
    rng = np.random.default_rng(seed)
    chances = np.tile(rng.dirichlet(np.ones(repeats)) / 4, 2)
    paid = (
        np.outer([1, -1], spread * rng.normal(size=repeats)).ravel() + 1 + rng.random(2 * repeats)
    )
    table = [("s", "a", "won", *each) for each in zip(chances, paid, strict=True)]
    mdp = mk.from_table([*table, ("s", "a", "lost", 0.5, 0.0)], discount=0.5)
    mass = sum(map(Fraction, chances))
    mean = sum(Fraction(p) * Fraction(r) for p, r in zip(chances, paid, strict=True)) / mass
    (stored,) = [each.reward for each in mdp.transitions("s", "a") if each.next_state == "won"]
    assert abs(Fraction(stored) - mean) <= 2**-52 * mean
    found = mk.solve(mdp, uncertainty=mk.Intervals(0.25))
    truth = (mass / (mass + Fraction(0.5)) - Fraction(0.25)) * mean
    assert abs(Fraction(found.value("s")) - truth) <= found.error_bound


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"uncertainty": mk.Intervals(0.5)}, "State 's', action 'bet': .* fall to 0"),
        ({"uncertainty": mk.L1(1), "reach": ["won"]}, "fall to 0"),
        ({"uncertainty": mk.L1(0.1), "average": True}, "cannot be combined with average"),
        ({"uncertainty": mk.L1(0.1), "temperature": 1, "horizon": 1}, "cannot be combined"),
        ({"uncertainty": mk.L1(0.1), "method": "linear_program"}, "method linear_program"),
        ({"uncertainty": mk.L1(0.1), "method": "value_iteration"}, "method value_iteration"),
        ({"uncertainty": 0.05}, r"give Intervals\(0.05\)"),
        ({"uncertainty": mk.Confidence(0.9)}, "needs the counts"),
        ({"optimistic": True}, "nothing is uncertain"),
        ({"uncertainty": mk.L1(0.1), "optimistic": "False"}, "optimistic is 'False'; give True"),
        ({"minimize": "no"}, "minimize is 'no'; give True or False"),
    ],
)
def test_what_cannot_be_proved_is_refused_by_name(question, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.solve(mk.from_table(BET), **question)


def test_a_gpu_is_refused_by_name(monkeypatch):
    monkeypatch.setattr("mdpkit.api.arguments.Device", lambda: None)
    with pytest.raises(mk.ModelError, match="Uncertainty cannot be solved for on a GPU"):
        mk.solve(mk.from_table(BET), uncertainty=mk.L1(0.1), device="cuda")


def test_a_loop_whose_sign_nature_chooses_is_refused():
    rows = [
        (0, "bet", 0, 0.5, 1),
        (0, "bet", 1, 0.5, -1.1),
        (1, "bet", 0, 1, 0),
        (0, "go", 1, 1, 0, True),
    ]
    with pytest.raises(mk.ModelError, match="both gains and loses"):
        mk.solve(mk.from_table(rows), uncertainty=mk.Intervals(0.1), optimistic=True)


@pytest.mark.parametrize("kind", [mk.Intervals, mk.L1, mk.Confidence])
@pytest.mark.parametrize("size", [-0.1, 95, np.nan, "0.1", True])
def test_a_size_is_checked(kind, size):
    with pytest.raises(mk.ModelError, match="give a number"):
        kind(size)


@pytest.mark.parametrize("question", [{"discount": 0.99}, {}, {"horizon": 9}])
def test_a_limit_is_an_error_with_a_true_bound(question):
    question |= {"uncertainty": mk.Intervals(0.1)}
    with pytest.raises(mk.ConvergenceError, match="max_iterations") as caught:
        mk.solve("FrozenLake-v1", **question, max_iterations=1)
    gap = abs(caught.value.solution.values - mk.solve("FrozenLake-v1", **question).values).max()
    assert gap <= caught.value.solution.error_bound


def test_tiny_payoffs_alone_set_the_scale():
    rows = [(0, 0, 0, 0.5, 0), (0, 0, 1, 0.5, 0), (1, None, None, None, -1e-100, None)]
    found = mk.solve(mk.from_table(rows), uncertainty=mk.Intervals(0.1))
    assert found.values == pytest.approx([-1e-100] * 2, rel=1e-6, abs=0)
    assert found.error_bound <= 1e-106


def with_ends(*rows):
    heads = "state", "action", "to", "low", "high", "reward"
    return mk.from_table([dict(zip(heads, row, strict=True)) for row in rows])


@pytest.mark.parametrize("rare", [1e-8, 1e-12])
@pytest.mark.parametrize("optimistic", [False, True])
def test_rare_events_are_proved(rare, optimistic):
    mdp = with_ends(("s", "a", "x", rare, 2 * rare, -1 / rare), ("s", "a", "y", 0.9, 1, 0))
    chance = mk.solve(mdp, reach=["x"], optimistic=optimistic).value("s")
    assert chance == pytest.approx((1 + optimistic) * rare, rel=1e-6, abs=0)
    loss = mk.solve(mdp, discount=0.9, optimistic=optimistic).value("s")
    assert loss == pytest.approx(optimistic - 2, abs=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e-40])
@pytest.mark.parametrize("horizon", [None, 300])
@pytest.mark.parametrize("manner", ["uncertain", "soft"])
def test_an_unused_penalty_does_not_loosen_the_tolerance(manner, horizon, unit):
    rows = [("s", "a", "s", 1, unit), ("s", "b", "t", 1, 0), ("t", "a", "t", 1, 3 * unit)]
    asked = {"temperature": unit / 100} if manner == "soft" else {"uncertainty": mk.Intervals(0.05)}
    mdp = mk.from_table([*rows, ("s", "bad", "s", 1, -1)], discount=0.9)
    best = mk.solve(mdp, horizon=horizon, **asked)
    assert (best.value("s") / unit, best.action("s")) == (pytest.approx(27, abs=3e-5), "b")
