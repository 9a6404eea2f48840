import pickle

import gymnasium as gym
import numpy as np
import pytest

import mdpkit as mk


def walk(state, action):
    return state + action, -1, state[..., 0] + action >= 4


class Walk(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = np.zeros(1), 0
        return self.state.copy(), {}

    def stride(self):
        return 1

    def step(self, action):
        self.steps += 1
        self.state += action * self.stride()
        return self.state.copy(), -1.0, bool(self.state[0] >= 4), False, {}


@pytest.mark.parametrize(
    ("env_id", "bins", "least"),
    [
        ("MountainCar-v0", 70, -110),
        ("CartPole-v1", 9, 475),
        ("Acrobot-v1", 9, -100),
        ("Pendulum-v1", 31, -250),  # doing nothing scores about -1200
    ],
)
def test_coarse_grids_control_the_classic_tasks(env_id, bins, least):
    mdp = mk.discretize(env_id, bins)
    score = mk.play(env_id, mk.solve(mdp), episodes=10)
    assert score.mean >= least
    assert mdp.about.approximate
    assert score.expected is score.optimum is None


@pytest.mark.parametrize(
    ("source", "options"),
    [(walk, {"actions": 2}), (walk, {"actions": [0, 1], "vectorized": True}), (Walk(), {})],
)
def test_steps_that_land_on_points_are_exact(source, options):
    best = mk.solve(mk.discretize(source, 5, bounds=[(0, 4)], start=[0.5], **options))
    assert best.values == pytest.approx([-4, -3, -2, -1, -1])
    assert best.start_value == pytest.approx(-3.5)
    assert best.act([1.3]) == best.action(np.array([1.3])) == 1


def test_costs_are_minimised_and_given_policies_followed():
    def paid(state, action):
        return state + action, 1, state[0] + action >= 4

    mdp = mk.discretize(paid, 5, bounds=[(0, 4)], actions=2, minimize=True, discount=0.9)
    assert mk.solve(mdp).act([1.3]) == 1
    assert [mk.evaluate(mdp, [0, 0, 1, 1, 1]).act([x]) for x in (1.3, 1.7)] == [0, 1]


def test_random_steps_are_sampled():
    class Stumbling(Walk):
        def stride(self):
            return self.np_random.integers(2)

    assert "averages 10" in mk.discretize(Stumbling(), 5, bounds={0: (0, 4)}).about.notes[1]
    mdp = mk.discretize(Stumbling(), 5, bounds={0: (0, 4)}, samples=400)
    assert mk.solve(mdp).start_value == pytest.approx(-8, rel=0.1)


def test_the_environment_is_read_as_it_is_and_left_so():
    env = gym.make("CartPole-v1", sutton_barto_reward=True)
    before, _ = env.reset(seed=3)
    assert set(mk.discretize(env, 3).rewards) == {0, -1}
    assert env.unwrapped.state == pytest.approx(before)


def test_continuous_actions_are_named_by_value():
    best = mk.solve(mk.discretize("Pendulum-v1", 5, actions=3))
    assert best.mdp.actions == (-2, 0, 2)
    assert best.act([1, 0, 0]) in gym.make("Pendulum-v1").action_space


class Tiring(Walk):
    def stride(self):
        return 1 / self.steps


class Zoomed(Walk):
    def reset(self, **settings):
        return super().reset(**settings)[0] + 1, {}


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("CartPole-v1", {"bins": 1000}, "too large for memory"),
        ("CartPole-v1", {"bins": 200}, "GB of memory"),
        ("MountainCar-v0", {"bins": 1}, "bins is 1"),
        ("MountainCar-v0", {"bins": [5, 5, 5]}, "the state has 2"),
        ("MountainCar-v0", {"bounds": [(1, 0), None]}, "dimension 0"),
        ("MountainCar-v0", {"actions": [0, 7]}, "action 7"),
        ("MountainCar-v0", {"periodic": [2]}, "periodic"),
        ("Taxi-v4", {}, "from_gym"),
        (gym.wrappers.ClipReward(gym.make("MountainCar-v0"), 0, 1), {}, "ClipReward"),
        (Walk(), {}, "Dimension 0 of the state is unbounded"),
        (Tiring(), {"bounds": [4]}, "depend on more than"),
        (Zoomed(), {"bounds": [4]}, "state_of="),
        (walk, {"actions": 2}, "needs bounds"),
        (walk, {"bounds": [4]}, "which actions"),
        (lambda state, action: state, {"bounds": [4], "actions": 2}, "must return"),
        (lambda state, action: (np.nan, 0, False), {"bounds": [4], "actions": 2}, "leads to"),
    ],
)
def test_refusals_give_the_reason(source, options, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.discretize(source, **options)


@pytest.mark.parametrize("observation", [[0.0, 1.0], [np.nan], "left"])
def test_a_foreign_observation_is_refused(observation):
    best = mk.solve(mk.discretize(walk, 5, bounds=[(0, 4)], actions=2))
    with pytest.raises(mk.ModelError, match="no state on this grid"):
        best.act(observation)


def test_a_model_that_holds_a_lambda_is_pickled():
    grid = mk.discretize("MountainCar-v0", 5, bounds=[1.2, 0.07], state_of=lambda seen: seen)
    best = mk.solve(grid, discount=0.5)
    assert pickle.loads(pickle.dumps(best)).act([0.4, 0.05]) == best.act([0.4, 0.05])
