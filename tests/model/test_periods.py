"""Models that change with the step, against the oracle on states that include the step."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.model.periods import from_periods
from mdpkit.runtime import tuning
from tests import oracle

SEEDS = st.integers(0, 2**32)


class Timed(NamedTuple):
    """Each step's `(state, action, next, probability, reward, done, other reward)` rows."""

    steps: list
    n: int
    discount: float
    minimize: bool

    def truth(self, horizon=None, final=None, policy=None, reach=None, paid=4):
        """`policy(step, state)` gives a probability for each action."""
        n, steps, rows = self.n, self.steps[:horizon], []
        for t, step in enumerate(steps):
            for row in step:
                s, a, to, p, _, done, _ = row
                r = row[paid] if reach is None else int(to == reach)
                if policy:
                    a, p = 0, p * policy(t, s).get(a, 0)
                if p and s != reach:
                    rows.append([t * n + s, a, (t + 1) * n + to, p, r, done])
        for s, value in enumerate(() if final is None else final):
            rows.append([len(steps) * n + s, 0, 0, 1, value, True])
        case = {
            "n_states": n * (len(steps) + 1),
            "transitions": rows,
            "criterion": "finite",
            "horizon": len(steps) + 1,
            "discount": self.discount if reach is None else 1,
            "sense": "min" if self.minimize and reach is None else "max",
        }
        return [1.0 if s == reach else float(v) for s, v in enumerate(oracle.solve(case)[:n])]

    def actions(self, step, state):
        return sorted({row[1] for row in self.steps[step] if row[0] == state})


def random_list(rng):
    """The last state is terminal. Absent actions are left out or forbidden; names are shuffled."""
    n, minimize, discount = 4, bool(rng.integers(2)), float(rng.choice([0.5, 1]))
    steps, models, paid = [], [], "cost" if minimize else "reward"
    for _ in range(rng.integers(1, 5)):
        if steps and rng.random() < 0.25:
            steps.append(steps[0])
            models.append(models[0])
            continue
        rows, forbidden, endings = [], [], rng.choice([0, 0.3])
        for s, a in itertools.product(range(n - 1), range(3)):
            if a == (s + len(steps)) % 3 or rng.random() < 0.6:
                for to, p in zip(rng.permutation(n).tolist(), (0.25, 0.75), strict=False):
                    r, other = rng.integers(-5, 6, 2).tolist()
                    rows.append((s, a, to, p, r, bool(rng.random() < endings), other))
            elif rng.random() < 0.5:
                forbidden.append((s, a, s, 1, math.inf if minimize else -math.inf, False, 0))
        headers = "state", "action", "next_state", "probability", paid, "done", "reward:other"
        shuffled = models and rng.random() < 0.5
        steps.append(rows)
        models.append(
            mk.from_table(
                [dict(zip(headers, row, strict=True)) for row in rows + forbidden],
                discount=discount,
                states=rng.permutation(n).tolist() if shuffled else range(n),
                actions=rng.permutation(3).tolist() if shuffled else range(3),
            )
        )
    return Timed(steps, n, discount, minimize), from_periods(models)


def random_rules(rng):
    """Each part depends on the step or not, by chance."""
    n, horizon, minimize = 4, int(rng.integers(1, 5)), bool(rng.integers(2))

    def table(draw, *shape):
        numbers = draw((horizon, *shape))
        if rng.random() < 0.5:
            return lambda t, *at: numbers[0][at]
        return lambda t, *at: numbers[(t, *at)]

    moves = table(lambda shape: rng.integers(n, size=shape), n, 3, 2)
    pays, others = (table(lambda shape: rng.integers(-5, 6, shape), n, 3, 2) for _ in "12")
    ends = table(lambda shape: rng.random(shape) < rng.choice([0, 0.2]), n, 3, 2)
    heads = table(lambda shape: rng.integers(5, size=shape) / 4, n)
    open_, forbids = (table(lambda shape: rng.random(shape) < 0.6, n, 3) for _ in "12")
    forbidding, worst = rng.random() < 0.3, math.inf if minimize else -math.inf

    def allowed(t, x, a):
        return open_(t, x, a) | (a == x % 3)

    def forbidden(t, x, a):
        return forbids(t, x, a) & (a != x % 3) if forbidding else False

    def chance(t, x, coin):
        return np.where(coin, heads(t, x), 1 - heads(t, x))

    def rule(t, x, a, coin):
        at = t, x, a, coin
        paid = {"cost" if minimize else "reward": np.where(forbidden(t, x, a), worst, pays(*at))}
        return {"x": moves(*at), "done": ends(*at), "other": others(*at), **paid}

    def row(*at):
        p = float(chance(*at[:2], at[3]))
        return *at[1:3], int(moves(*at)), p, int(pays(*at)), bool(ends(*at)), int(others(*at))

    cells = [*itertools.product(range(n), range(3), range(2))]
    steps = [
        [row(t, *c) for c in cells if allowed(t, *c[:2]) and not forbidden(t, *c[:2])]
        for t in range(horizon)
    ]
    variables = {"state": {"x": range(n)}, "action": {"a": range(3)}}
    variables["noise"] = {"coin": ([0, 1], chance)}
    mdp = mk.from_rules(rule, **variables, allowed=allowed, horizon=horizon, discount=0.5)
    return Timed(steps, n, 0.5, minimize), mdp


def assert_values(solution, truth):
    found = [solution.value(state) for state in range(len(truth))]
    assert np.abs(np.subtract(found, truth)).max() <= solution.error_bound + 1e-13 < 1e-6


def assert_every_question(timed, mdp, rng):
    horizon, n = len(timed.steps), timed.n
    best = mk.solve(mdp)
    assert_values(best, timed.truth())
    assert_values(mk.evaluate(mdp, best), timed.truth())
    assert_values(best, timed.truth(policy=lambda t, s: {best.action(s, step=t): 1}))
    assert_values(mk.solve(mdp, horizon=horizon - 1), timed.truth(horizon - 1))
    assert_values(mk.solve(mdp, reward="other"), timed.truth(paid=6))
    final = [*rng.integers(9, size=n - 1).tolist(), 0]
    assert_values(mk.solve(mdp, terminal_values=final), timed.truth(final=final))
    assert_values(mk.solve(mdp, reach=[1], minimize=False), timed.truth(reach=1))

    def uniform(t, s):
        return dict.fromkeys(own := timed.actions(t, s), 1 / len(own))

    assert_values(mk.evaluate(mdp, "uniform"), timed.truth(policy=uniform))
    taken = [[rng.choice(timed.actions(t, s) or [0]) for s in range(n)] for t in range(horizon)]
    followed = timed.truth(policy=lambda t, s: {taken[t][s]: 1})
    assert_values(mk.evaluate(mdp, np.array(taken)), followed)
    for t, s in itertools.product(range(horizon), range(n)):
        assert mdp.at(t).actions_in(s) == timed.actions(t, s)


@settings(max_examples=25)
@given(seed=SEEDS)
@pytest.mark.parametrize("make", [random_list, random_rules])
@pytest.mark.parametrize("large", [False, True])
def test_every_question_agrees_with_the_oracle(make, large, seed):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        if large:
            patch.setattr(tuning, "PAIRS_AT_ONCE", int(rng.choice([1, 25])))
            patch.setattr(tuning, "WRITTEN_WORK", 0)
            patch.setattr(tuning, "APART_CASES", 0)
        assert_every_question(*make(rng), rng)


@settings(max_examples=12)
@given(seed=SEEDS)
@pytest.mark.parametrize("make", [random_list, random_rules])
@pytest.mark.parametrize("suffix", [".mdpk", ".csv", ".parquet", ".xlsx"])
def test_a_saved_model_keeps_its_steps(tmp_path, parquet_in_process, make, suffix, seed):
    rng, path = np.random.default_rng(seed), tmp_path / f"m{suffix}"
    timed, mdp = make(rng)
    mk.save(mdp, path)
    if suffix == ".mdpk":
        assert_every_question(timed, mk.load(path), rng)
    else:
        loaded, horizon = mk.load(path, discount=timed.discount), len(timed.steps)
        assert loaded.horizon == (mdp.periods and horizon)
        assert_values(mk.solve(loaded, horizon=horizon), timed.truth())
        assert_values(mk.solve(loaded, horizon=horizon, reward="other"), timed.truth(paid=6))


def paying(**rewards):
    return mk.from_table([("s", action, "s", 1, paid) for action, paid in rewards.items()])


def test_a_policy_for_all_steps_is_paid_each_steps_rewards():
    models = [paying(a=1, b=2), paying(b=20, a=10, c=99)]
    assert mk.evaluate(models, {"s": "a"}).value("s") == 11
    assert mk.evaluate(models, np.array([[0.25, 0.75, 0]])).value("s") == 1.75 + 17.5


@pytest.mark.parametrize("policy", [{"s": "c"}, np.array([[0.5, 0, 0.5]]), np.array([[2], [2]])])
def test_an_action_of_another_step_is_refused(policy):
    with pytest.raises(mk.ModelError, match=r"At step 0: .* 'c' in state 's'"):
        mk.evaluate([paying(a=1, b=2), paying(a=10, c=99)], policy)


@pytest.mark.parametrize("name", ["m.mdpk", "m.csv"])
def test_a_state_whose_actions_are_all_forbidden_at_one_step_is_avoided(tmp_path, name):
    def model(paid):
        rows = [("s", "go", "x", 1, 5), ("s", "stay", "s", 1, 1), ("x", "stay", "x", 1, paid)]
        return mk.from_table(rows)

    mdp = from_periods([model(0), model(-math.inf)])
    mk.save(mdp, tmp_path / name)
    for each in mdp, mk.load(tmp_path / name):
        assert mk.solve(each).values.tolist() == [6, -math.inf]


def test_a_terminal_state_pays_at_any_step():
    def model(paid, *more):
        rows = [("s", "go", "won", 1, paid, True), ("s", "stay", "s", 1, 0, False), *more]
        return mk.from_table([*rows, ("won", None, None, None, 10, None)])

    assert mk.solve([model(1), model(3, ("s", "wait", "s", 1, 0, False))]).value("s") == 13


@pytest.mark.parametrize(
    ("rows", "keywords", "words"),
    [
        ([("s", "a", "s", 1, 0), ("x", "a", "s", 1, 0)], {}, "'x' has no action at step 0"),
        ([("s", "a", "y", 1, 0)], {}, "'y' is in the model for step 1"),
        ([("s", "a", "x", 1, 0)], {"discount": 0.5}, "step 1 has discount 0.5"),
        ([("s", "a", "x", 1, 0), ("x", None, None, None, 2)], {}, "pays 2 at step 1"),
    ],
)
def test_models_that_do_not_fit_together_are_refused(rows, keywords, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.solve([mk.from_table([("s", "a", "x", 1, 0)]), mk.from_table(rows, **keywords)])
