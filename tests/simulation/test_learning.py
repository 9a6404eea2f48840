import gymnasium as gym
import numpy as np
import pytest

import mdpkit as mk

LAKE = {"episodes": 1, "is_slippery": False, "max_episode_steps": 2}


class Agent:
    def __init__(self, learn, action=2):
        self.decide, self.learn = lambda observation: action, learn


TOLD = []


@pytest.mark.parametrize(
    ("learn", "last"),
    [
        (lambda o, a, r, d: TOLD.append((o, a, r, d)), (1, 2, 0, True)),
        (lambda *told: TOLD.append(told), (1, 2, 0, True)),
        (lambda o, a, r, next_observation, d: TOLD.append((o, next_observation, d)), (1, 2, True)),
        (lambda o, a, r, done, next_observation: TOLD.append((done, next_observation)), (True, 2)),
        (lambda s, a, next_state, reward, done: TOLD.append((s, next_state, reward)), (1, 2, 0)),
        (lambda o, a, r, terminated, rate=9: TOLD.append((terminated, rate)), (False, 9)),
        (lambda o, a, r, d, rate=9, truncated=0: TOLD.append((rate, truncated)), (9, True)),
        (lambda *told, next_observation: TOLD.append((*told, next_observation)), (1, 2, 0, 1, 2)),
    ],
)
def test_learn_gets_what_it_names(learn, last):
    TOLD.clear()
    mk.play("FrozenLake-v1", Agent(learn), train=True, **LAKE)
    assert (len(TOLD), TOLD[-1]) == (2, last)


def test_parameters_that_could_be_anything_are_refused():
    with pytest.raises(mk.ModelError, match="next_observation"):
        mk.play("FrozenLake-v1", Agent(lambda s, a, r, s2, d: None), train=True, **LAKE)


def test_an_array_that_is_changed_in_place_is_copied_for_lessons_and_traces():
    def in_place(observation):
        cell[:] = divmod(observation, 4)
        return cell

    def learn(observation, action, reward, next_observation):
        lessons.append((observation, next_observation))

    cell, lessons, steps = np.zeros(2, int), [], []
    lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=2)
    env = gym.wrappers.TransformObservation(lake, in_place, gym.spaces.MultiDiscrete([4, 4]))
    mk.play(env, Agent(learn), train=True, episodes=1, trace=steps.append)
    for told in lessons, [(step.observation, step.next_observation) for step in steps]:
        assert np.array(told).tolist() == [[[0, 0], [0, 1]], [[0, 1], [0, 2]]]


class Trained:
    """Answers as a model of Stable-Baselines3 does: down to row 2, right, down, and right."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        return np.array(1 if int(observation) in (0, 4, 9) else 2), state


class Plain:
    def predict(self, observation):
        return 1 if observation in (0, 4, 9) else 2


class Deciding:
    decide = Plain.predict


@pytest.mark.parametrize("policy", [Trained(), Plain(), Deciding(), Plain().predict])
def test_evaluate_and_play_take_the_same_policies(policy):
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    assert mk.evaluate(lake, policy, discount=0.9).start_value == pytest.approx(0.9**5)
    for played in lake, mk.from_gym(lake):
        assert mk.play(played, policy, episodes=2).mean == 1


def test_an_agent_sees_the_environments_own_observations_in_its_model():
    class Seeing:
        def predict(self, observation, deterministic):
            return np.array(Plain().predict(observation["cell"] @ [4, 1])), None

    space = gym.spaces.Dict(cell=gym.spaces.MultiDiscrete([4, 4]))
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    env = gym.wrappers.TransformObservation(lake, lambda s: {"cell": np.array(divmod(s, 4))}, space)
    mdp = mk.explore(env, discount=0.9)
    assert mk.evaluate(mdp, Seeing()).start_value == pytest.approx(0.9**5)
    assert mk.play(mdp, Seeing(), episodes=1).mean == mk.play(env, Seeing(), episodes=1).mean == 1


def test_an_agent_is_evaluated_at_the_points_of_a_grid():
    car = mk.discretize("MountainCar-v0", bins=40)
    found = mk.evaluate(car, mk.examples.MountainCarAgent(), horizon=200)
    assert found.policy_at(0).reshape(40, 40).tolist() == [[0] * 20 + [2] * 20] * 40
    with pytest.raises(mk.ModelError, match="Play the policy"):
        mk.evaluate(mk.discretize("Pendulum-v1", bins=3), Plain())


def test_a_recurrent_agent_is_played_with_its_memory_but_not_evaluated():
    class Counting:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            step = 0 if state is None else state[0]
            return np.array([1, 1, 2, 1, 2, 2][step]), (step + 1,)

    assert mk.play("FrozenLake-v1", Counting(), is_slippery=False, episodes=2).mean == 1
    with pytest.raises(mk.ModelError, match="memory"):
        mk.evaluate("FrozenLake-v1", Counting())


def test_q_learning_crosses_the_cliff():
    """Sutton and Barto, example 6.6: it learns the path along the edge, though it often falls."""
    agent = mk.examples.QLearningAgent(48, 4, step_size=0.5)
    score = mk.play("CliffWalking-v1", agent, train=True, episodes=300)
    assert score.returns[-100:].mean() < -25
    assert mk.evaluate("CliffWalking-v1", mk.greedy(agent.Q)).start_value == pytest.approx(-13)


def test_q_learning_keeps_to_a_states_actions_and_looks_past_a_step_limit():
    student, agent = mk.examples.student(), mk.examples.QLearningAgent(5, 5, epsilon=0.5)
    mk.play(student, agent, train=True, episodes=600, max_steps=3)
    assert agent.Q.max(axis=1)[1:4] == pytest.approx([6, 8, 10], abs=0.01)
    assert mk.evaluate(student, mk.greedy(agent.Q)).loss().max() < 1e-5
