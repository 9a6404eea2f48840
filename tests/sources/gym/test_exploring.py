import gc
import pickle
import random
import threading
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk

MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def picture(cell):
    image = np.zeros((16, 16, 3), np.uint8)
    image[*cell] = 255
    return image


VIEWS = {
    "tuple": (spaces.Tuple([spaces.Discrete(4)] * 2), lambda cell: tuple(cell)),
    "multi-discrete": (spaces.MultiDiscrete([4, 4]), np.array),
    "one array, changed in place": (spaces.Box(0, 3, (2,), int), lambda cell: cell),
    "fractions": (spaces.Box(0, 1, (2,)), lambda cell: (cell / 3).astype(np.float32)),
    "from 5": (spaces.Discrete(16, start=5), lambda cell: 5 + 4 * cell[0] + cell[1]),
    "image": (spaces.Box(0, 255, (16, 16, 3), np.uint8), picture),
    "dict": (
        spaces.Dict(agent=spaces.Box(0, 3, (2,), int), value=spaces.Discrete(2)),
        lambda cell: {"value": 1, "agent": cell},
    ),
}


class Room(gym.Env):
    """Six steps from corner to corner, at a cost of 1 each. A step fails if `slips` says so."""

    def __init__(self, view="tuple", slips=lambda env: False):
        (self.observation_space, self.view), self.slips = VIEWS[view], slips
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = np.zeros(2, int)
        return self.view(self.cell), {}

    def step(self, action):
        if not self.slips(self):
            np.minimum(np.maximum(self.cell + self.move(action), 0), 3, out=self.cell)
        return self.view(self.cell), -1.0, self.cell.sum() == 6, False, {}

    def move(self, action):
        return MOVES[action]


class ClockedRoom(Room):
    """Every arrival then differs in an attribute, and is stepped again."""

    def reset(self, **settings):
        self.steps = 0
        return super().reset(**settings)

    def step(self, action):
        self.steps += 1
        return super().step(action)


class Line(gym.Env):
    """`rule(env, action)` changes the attributes, and gives the reward. The end is at `length`.

    An attribute `t` counts the steps.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, rule, length=9, space=None, **attributes):
        self.rule, self.length, self.attributes = rule, length, attributes
        self.observation_space = space or spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        vars(self).update({"x": 0} | self.attributes)
        return self.x, {}

    def step(self, action):
        if "t" in self.attributes:
            self.t += 1
        reward = self.rule(self, action)
        return self.x, reward, self.x == self.length, False, {}


def walk(env, action):
    env.x = max(env.x + (1 if action else -1), 0)
    return -1


@pytest.mark.parametrize("view", VIEWS)
def test_any_observation_is_explored_solved_shown_and_played(view, tmp_path):
    best = mk.solve(mdp := mk.explore(Room(view)))
    assert (mdp.n_states, best.start_value) == (16, pytest.approx(-6))
    assert "fitted" not in str(best)
    assert len(best.to_frame()) == 16
    assert mk.play(Room(view), pickle.loads(pickle.dumps(best)), episodes=2).mean == -6
    assert best.act(Room(view).reset()[0]) in (1, 2)
    mk.save(mdp, tmp_path / "room.mdpk")
    assert mk.play(Room(view), mk.solve(mk.load(tmp_path / "room.mdpk")), episodes=2).mean == -6


@pytest.mark.parametrize(
    ("space", "move", "best"),
    [
        (spaces.Discrete(4, start=-2), lambda action: MOVES[action + 2], -6),
        (spaces.MultiDiscrete([3, 3], start=[-1, -1]), lambda action: action + 0, -3),
        (spaces.MultiBinary(2), lambda action: action + 0, -3),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), lambda action: action, -3),
        (
            spaces.Dict(y=spaces.Discrete(4), x=spaces.Discrete(2)),
            lambda a: (a["y"], 3 * a["x"]),
            -1,
        ),
    ],
)
def test_any_finite_action_space(space, move, best):
    env = Room()
    env.action_space, env.move = space, move
    solution = mk.solve(mk.explore(env))
    assert solution.start_value == pytest.approx(best)
    assert solution.act((0, 0)) in space
    assert mk.play(env, solution, episodes=1).mean == best
    Q = dict(zip(solution.mdp.states, solution.q, strict=True))
    assert mk.play(env, mk.greedy(Q), episodes=1).mean == best


def test_continuous_actions_must_be_listed():
    env = Room()
    env.action_space, env.move = spaces.Box(-1, 1, (2,)), lambda action: action.astype(int)
    with pytest.raises(mk.ModelError, match="actions="):
        mk.explore(env)
    assert mk.play(env, mk.solve(mk.explore(env, actions=[(1, 1), (0, 1)])), episodes=1).mean == -3


@pytest.mark.parametrize("env_id", ["CliffWalking-v1", "Taxi-v4"])
def test_agrees_with_gymnasiums_own_table(env_id):
    env = gym.make(env_id)
    mdp, table = mk.explore(env), env.unwrapped.P
    for state in np.array(mdp.states)[~mdp.rows.terminal]:
        for action in mdp.actions:
            [(target, *rest)] = mdp.transitions(state, action)
            assert [(rest[0], target, *rest[1:])] == table[state][action]
    assert not mdp.about.approximate  # though each step draws a number
    starts = np.flatnonzero(env.unwrapped.initial_state_distrib)
    assert np.array(mdp.states)[mdp.start > 0].tolist() == starts.tolist()
    assert ("estimated from" in " ".join(mdp.about.notes)) == (len(starts) > 1)


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.integers(0, 5), st.integers(-3, 3)] * 2), min_size=5, max_size=5))
def test_deterministic_models_are_exact(table):
    def rule(env, action):
        env.x, reward = table[env.x][2 * action : 2 * action + 2]
        return reward

    def best(x, left):
        moves = [table[x][:2], table[x][2:]] if left and x < 5 else []
        return max((r + Fraction(1, 2) * best(y, left - 1) for y, r in moves), default=0)

    mdp = mk.explore(Line(rule, 5), discount=0.5)
    assert mk.solve(mdp, horizon=8).start_value == pytest.approx(float(best(0, 8)), abs=1e-6)


MODULES_OWN = np.random.default_rng()
LUCK = {
    "np_random": lambda env: env.np_random.random() < 0.25,
    "its own generator": lambda env: env.luck["new"].random() < 0.25,
    "its own RandomState": lambda env: env.luck["old"].rand() < 0.25,
    "its own Random": lambda env: env.draw() < 0.25,
    "random": lambda env: random.random() < 0.25,
    "np.random": lambda env: np.random.rand() < 0.25,
    "the action space": lambda env: env.action_space.sample() + env.action_space.sample() == 0,
    "a module's": lambda env: MODULES_OWN.random() < 0.25,
}


def slippery_line(slips, **attributes):
    env = Line(lambda env, action: -1 if slips(env) else walk(env, action), 3, **attributes)
    env.luck = {"new": np.random.default_rng(1), "old": np.random.RandomState(1)}
    env.draw = random.Random(1).random
    return env


def test_a_clock_that_changes_nothing_is_no_hidden_state():
    assert mk.solve(mk.explore(ClockedRoom())).start_value == pytest.approx(-6)
    mdp = mk.explore(slippery_line(LUCK["np_random"], t=0))
    assert mk.solve(mdp).start_value == pytest.approx(-4, abs=0.45)


@pytest.mark.parametrize("luck", LUCK)
def test_random_steps_are_sampled_whatever_draws_them(luck, monkeypatch):
    """Three steps, each of which takes 4/3 tries. The estimate's standard error is 0.12."""
    monkeypatch.setitem(globals(), "MODULES_OWN", np.random.default_rng(5))  # not yet frozen
    best = mk.solve(mdp := mk.explore(slippery_line(LUCK[luck])))
    assert best.start_value == pytest.approx(-4, abs=0.45)
    assert mdp.about.approximate
    assert "fitted to 100" in str(best)
    assert "total reward of the fitted model" in str(best)
    if luck != "a module's":  # which is out of reach
        assert mk.solve(mk.explore(slippery_line(LUCK[luck]))).start_value == best.start_value


@pytest.mark.parametrize(
    "slips",
    [
        lambda env: env.np_random.random() < 1e-9,
        lambda env: np.random.rand() > 1 - 1e-9,
        lambda env: env.draw() > 1 - 1e-9,
    ],
)
def test_a_chance_too_rare_to_be_seen_still_makes_a_fitted_model(slips, tmp_path):
    mdp = mk.explore(slippery_line(slips))
    mk.save(mdp, tmp_path / "line.mdpk")
    assert mk.load(tmp_path / "line.mdpk").about.stand_in == "fitted model"
    assert "fitted model" in mk.solve(mdp).plot().get_suptitle()
    assert str(mk.play(mdp, episodes=2)).startswith("Fitted model of Line")


def test_sampled_chances_and_noisy_rewards_approach_the_true_ones():
    lake = gym.make("FrozenLake-v1", desc=["SF", "HG"])
    noisy = gym.wrappers.TransformReward(lake, lambda r: r + lake.np_random.normal(0, 0.1))
    found = mk.solve(mk.explore(noisy, samples=1000), discount=0.9)
    assert found.values == pytest.approx(mk.solve(lake, discount=0.9).values, abs=0.05)


def test_a_reset_that_fixes_its_own_seed_is_still_sampled():
    class Stubborn(Line):
        def reset(self, **settings):
            self.rng = np.random.default_rng(42)
            return super().reset(**settings)

    env = Stubborn(lambda env, action: -1 if env.rng.random() < 0.25 else walk(env, action), 3)
    assert mk.solve(mk.explore(env)).start_value == pytest.approx(-4, abs=0.45)


def test_the_environment_and_the_generators_are_left_as_they_were():
    def steps(meanwhile):
        env = gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1", desc=["SFF", "FFG"]))
        env.reset(seed=3), env.action_space.seed(3), random.seed(3), np.random.seed(3)
        meanwhile(env)
        taken = [env.step(env.action_space.sample())[:4] for _ in range(3)]
        return taken, env.episode_count, random.random(), np.random.rand()

    assert steps(lambda env: mk.explore(env, samples=5)) == steps(lambda env: None)


def test_wrappers_count_but_step_limits_do_not():
    room = Room()
    env = gym.wrappers.TransformReward(gym.wrappers.TimeLimit(room, 3), lambda r: 2 * r)
    env = gym.wrappers.TransformObservation(env, lambda _: room.cell @ [4, 1], spaces.Discrete(16))
    mdp = mk.explore(gym.wrappers.Autoreset(env))
    assert (mdp.states, mdp.about.step_limit) == (range(16), 3)
    assert mk.solve(mdp).start_value == pytest.approx(-12)


def test_an_environment_that_truncates_itself_with_a_penalty():
    class Hurried(ClockedRoom):
        def step(self, action):
            seen, reward, arrived, _, info = super().step(action)
            late = self.steps >= 7
            return seen, reward - 50 * late, arrived or late, late, info

    assert mk.solve(mk.explore(Hurried())).start_value == pytest.approx(-6)


def test_what_cannot_be_copied_is_left_alone_and_nothing_is_drawn():
    class Drawn(Room, EzPickle):
        def __init__(self):
            Room.__init__(self)
            EzPickle.__init__(self)  # so a copy would forget where the agent is
            self.render_mode, self.viewer = "human", {"lock": threading.Lock(), "owner": self}

        def step(self, action):
            assert self.render_mode is None
            assert self.viewer["owner"] is self
            return super().step(action)

    assert mk.solve(mk.explore(env := Drawn())).start_value == pytest.approx(-6)
    assert env.render_mode == "human"


def test_attributes_that_share_an_object_go_on_sharing_it():
    class Aliased(Room):
        def reset(self, **settings):
            answer = super().reset(**settings)
            self.everyone = np.zeros((2, 2), int)
            self.cell = self.everyone[1, ::-1]
            self.things = {"agent": self.cell}
            return answer

    for key in (lambda env: env.things["agent"]), (lambda env: env.everyone):
        assert mk.explore(Aliased(), key=key).n_states == 16


def test_state_may_lie_in_pygames_objects_beside_its_surfaces():
    import pygame

    class Game(Line):
        def reset(self, **settings):
            self.player = pygame.sprite.Sprite()
            self.player.rect, self.player.image = pygame.Rect(0, 0, 1, 1), pygame.Surface((1, 1))
            return super().reset(**settings)

    def move(env, action):
        env.x = env.player.rect.x = max(env.player.rect.x + 2 * action - 1, 0)
        return -1

    assert mk.solve(mk.explore(Game(move))).start_value == pytest.approx(-9)


def test_a_large_attribute_that_changes_late_is_noticed():
    class Treasure(Line):
        def __init__(self):
            super().__init__(self.dig, 30)
            self.field = [0.0] * 5000

        def reset(self, **settings):
            self.field[25] = 100.0
            return super().reset(**settings)

        @staticmethod
        def dig(env, action):
            walk(env, action)
            found, env.field[env.x] = env.field[env.x], 0.0
            return found - 1

    mdp = mk.explore(Treasure(), key=lambda env: (env.x, env.field[25]))
    assert mk.solve(mdp).start_value == pytest.approx(70)


def fetch_the_key(env, action):
    """The key lies at 0, the start at 2, and the door before the end."""
    if not (action and env.x == env.length - 1 and not env.has_key):
        walk(env, action)
    env.has_key |= env.x == 0
    return -1


def test_a_key_brings_hidden_state_into_the_model_and_into_play():
    env = Line(fetch_the_key, x=2, has_key=False)
    best = mk.solve(mdp := mk.explore(env, key=lambda env: [env.x, env.has_key]))
    best = pickle.loads(pickle.dumps(best))
    assert (best.start_value, best.value((1, True))) == pytest.approx((-11, -8))
    assert mk.play(env, best, episodes=2).mean == mk.play(mdp, best, episodes=2).mean == -11
    assert best.act(env) is None  # the episode is over
    with pytest.raises(mk.ModelError, match="the environment to act"):
        best.act(2)


def collect(env, action):
    env.coins = min(env.coins + (env.x == 0 and not action), 5)
    return walk(env, action) + 10 * (env.coins == 5 and env.x == env.length)


def tire(env, action):
    return walk(env, action) - (env.t > 150)


OUTSIDE = {"x": 0}


def keep_outside(env, action):
    env.x = OUTSIDE["x"] = max((OUTSIDE["x"] if env.t > 1 else 0) + 2 * action - 1, 0)
    return -1


def sometimes(rule):
    return lambda env, action: -1 if env.np_random.random() < 0.2 else rule(env, action)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (
            Line(fetch_the_key, 300, x=2, t=0, has_key=False),
            "state 299, action 1 .* differ in has_key",
        ),
        (Line(sometimes(fetch_the_key), x=2, t=0, has_key=False), "state 8, action 1 .*has_key"),
        (Line(collect, 4, coins=0), "pays -1 on one arrival, but pays 9 .*coins"),
        (Line(tire, 40, t=0), "falls with time"),
        (Line(keep_outside, t=0), "key="),
        (gym.make("Blackjack-v1"), "dealer"),
    ],
    ids=["far away", "among random steps", "a count", "a clock", "a global", "a hidden card"],
)
def test_a_state_that_hides_two_behaviours_is_refused(env, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.explore(env)


def with_clock(env):
    return env.unwrapped.cell, env.unwrapped.steps


def drift(env, action):
    env.x += 0.1 + 0.01 * action * np.sin(env.x)
    return 0


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [
        ("CartPole-v1", {}, "10,000 states.*discretize"),
        (Line(drift), {}, "10,000 states.*discretize"),
        (Line(walk, -1, spaces.Box(0, np.inf, ())), {"max_states": 9000}, "9,000 states.*counters"),
        (ClockedRoom(), {"key": with_clock, "max_states": 9000}, "9,000 states.*clocks"),
        (Line(sometimes(walk), -1, spaces.Discrete(9)), {"max_states": 5000}, "5,000 states"),
    ],
)
def test_an_endless_environment_is_refused_after_few_steps(env, options, words):
    steps, env = [], gym.make(env) if isinstance(env, str) else env
    counted = gym.wrappers.TransformReward(env, lambda reward: steps.append(1) or reward)
    with pytest.raises(mk.ModelError, match=words):
        mk.explore(counted, **options)
    assert len(steps) < 10 * options.get("max_states", 2_500)  # sampling would take 200 a state


def test_a_state_that_exploring_never_reached_is_an_error_in_play():
    best = mk.solve(mk.explore(Line(walk, 3)))
    with pytest.raises(mk.ModelError, match="7 was never reached"):
        mk.play(Line(walk, x=7), best)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"key": "cell"}, "give a function"),
        ({"key": lambda env: object()}, "something else for a copy"),
        ({"key": lambda env: bytearray(2)}, "not hashable"),
        ({"samples": 0}, "samples is 0"),
        ({"discount": 2}, "discount"),
    ],
)
def test_refusals_give_the_reason(options, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.explore(Room(), **options)


def test_an_environments_own_error_says_where_it_arose():
    with pytest.raises(ZeroDivisionError) as caught:
        mk.explore(Line(lambda env, action: walk(env, action) / (env.x - 2)))
    assert "state 1, action 1" in caught.value.__notes__[0]


@pytest.mark.parametrize("ask", [mk.solve, mk.from_gym, mk.play, mk.discretize])
@pytest.mark.parametrize("view", ["tuple", "fractions"])
def test_errors_point_to_explore(ask, view):
    with pytest.raises(mk.ModelError, match="explore"):
        ask(Room(view))


@pytest.mark.parametrize("ask", [mk.explore, mk.from_gym, mk.play, mk.discretize])
@pytest.mark.parametrize("source", ["FrozenLake-v1", Room()], ids=["id", "made"])
def test_gamma_is_answered_with_discount(ask, source):
    with pytest.raises(mk.ModelError, match=r"discount=0\.9"):
        ask(source, gamma=0.9)


def test_an_environment_may_have_a_gamma_of_its_own(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Own-v0", lambda gamma: Line(walk, gamma))
    monkeypatch.setitem(gym.registry, "Own-v0", spec)
    assert mk.explore("Own-v0", gamma=2).n_states == 3


@pytest.mark.parametrize("slip", [0.5, 0.6, 0.8])
def test_hidden_state_is_found_where_most_steps_fail(slip):
    def rule(env, action):
        return -1 if env.np_random.random() < slip else fetch_the_key(env, action)

    with pytest.raises(mk.ModelError, match="differ in has_key"):
        mk.explore(Line(rule, 2, x=1, t=0, has_key=False))


@pytest.mark.parametrize(("slips", "samples"), [([0.1, 0.5], None), ([0.1, 0.2], 1500)])
def test_a_chance_that_is_drawn_at_reset_is_hidden_state(slips, samples):
    class Weather(Line):
        def reset(self, **settings):
            answer = super().reset(**settings)
            self.slip = self.np_random.choice(slips)
            return answer

    env = Weather(lambda env, a: -1 if env.np_random.random() < env.slip else walk(env, a), 2)
    with pytest.raises(mk.ModelError, match="differ in slip"):
        mk.explore(env, samples=samples)


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_rare_chance_from_a_generator_out_of_reach_makes_a_fitted_model(generator):
    draw = generator(0).random
    assert mk.explore(slippery_line(lambda env: draw() < 1e-9)).about.fitted
    assert not mk.explore(slippery_line(lambda env: False)).about.fitted


class Cut(Line):
    def step(self, action):
        seen, reward, terminated, _, info = super().step(action)
        return seen, reward, terminated, self.cut(self), info


def test_an_environments_own_truncation_is_told_of():
    mdp = mk.explore(env := Cut(walk, 4, t=0, cut=lambda env: env.t >= 3))
    assert "limit of 3 steps" in str(mk.solve(mdp))
    assert mk.best_solution(mdp).start_value == pytest.approx(mk.play(env, "random").mean)
    best = mk.solve(mk.explore(Cut(walk, 4, t=0, cut=lambda env: env.t >= 3 and not env.x)))
    assert best.mdp.about.step_limit is None
    assert "truncates some episodes" in str(best)


@pytest.mark.parametrize("rule", [lambda env, a: [1, 2, 3][env.t - 1], lambda env, a: 0])
def test_time_in_the_state_needs_a_last_step_that_terminates(rule):
    with pytest.raises(mk.ModelError, match="last step report terminated"):
        mk.explore(Cut(rule, t=0, cut=lambda env: env.t == 3), key=lambda env: env.t, max_states=50)


@pytest.mark.parametrize(
    "allowed",
    [
        lambda env: [0, 1] if env.x else [1],
        lambda env: [env.x > 0, True],
        lambda env: np.array([env.x > 0, 1], np.int8),
    ],
)
def test_a_state_may_have_only_some_of_the_actions(allowed):
    def strict(env, action):
        assert action or env.x
        return walk(env, action)

    mdp = mk.explore(env := Line(strict, 3), actions=allowed)
    assert [[*mdp.actions_in(x)] for x in range(4)] == [[1], [0, 1], [0, 1], []]
    assert mk.evaluate(mdp, "uniform").start_value == pytest.approx(-9)  # 3 squared
    assert mk.play(env, mk.solve(mdp), episodes=1).mean == -3
    with pytest.raises(mk.ModelError, match="other actions on one arrival"):
        mk.explore(Line(strict, 3, t=0), actions=lambda env: [0, 1] if env.x and env.t < 3 else [1])


def test_a_class_is_no_environment():
    with pytest.raises(mk.ModelError, match=r"Room\(\)"):
        mk.explore(Room)


@pytest.mark.parametrize(
    "make",
    [
        lambda env: mk.explore(env, key=lambda env: 15 - env.unwrapped.s),
        lambda env: mk.from_gym(env, states=range(15, -1, -1)),
    ],
)
def test_a_saved_model_does_not_take_observations_for_the_users_names(make, tmp_path):
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    mk.save(make(lake), tmp_path / "lake.mdpk")
    best = mk.solve(mdp := mk.load(tmp_path / "lake.mdpk"), discount=0.9)
    assert (best.action(1), mk.play(mdp, best, episodes=1).mean) == (2, 1)
    for ask in (lambda: mk.play(lake, best)), (lambda: best.act(0)):
        with pytest.raises(mk.ModelError, match="make the model again"):
            ask()
    with pytest.raises(mk.ModelError, match="does not say what"):
        mk.evaluate(mdp, mk.examples.QLearningAgent(16, 4))


def test_observations_index_the_values_though_some_are_never_reached():
    def off_the_wall(env, action):
        env.x = max(env.x + 2 * action - 1, 1)
        return -1

    best = mk.solve(mk.explore(env := Line(off_the_wall, 5, x=1)))
    assert best.values == pytest.approx([0, -4, -3, -2, -1, 0])
    assert "never reached (1)" in str(best)
    assert mk.play(env, best.policy, episodes=1).mean == -4
    with pytest.raises(mk.ModelError, match="0 was never reached"):
        best.act(0)


@pytest.mark.parametrize(("chance", "limit"), [(0.3, 20), (0.1, 50)])
def test_a_step_limit_that_terminates_is_found_among_random_steps(chance, limit):
    class Timed(Line):
        def step(self, action):
            seen, reward, terminated, *rest = super().step(action)
            return seen, reward, terminated or self.t >= limit, *rest

    env = Timed(lambda env, a: walk(env, a) if env.np_random.random() < chance else -1, 5, t=0)
    with pytest.raises(mk.ModelError, match="report it as truncated"):
        mk.explore(env)


@pytest.mark.parametrize("drawing", ["SF FG", "SF/FG", "S F / F G"])
def test_a_maps_rows_may_stand_between_spaces(drawing):
    assert mk.from_gym("FrozenLake-v1", desc=drawing).about.grid == ("SF", "FG")


def test_of_the_generators_made_at_import_only_those_that_a_step_draws_from_count():
    gc.unfreeze()  # as in a user's process; this comes last, since the search is then slow
    assert not mk.explore(gym.make("FrozenLake-v1", is_slippery=False)).about.fitted
    assert mk.explore(slippery_line(lambda env: MODULES_OWN.random() < 1e-9)).about.fitted
