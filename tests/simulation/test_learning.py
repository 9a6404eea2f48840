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


def told(signature):
    """What each parameter gets for CliffWalking's first step up, which `max_steps` cuts off."""
    learn = eval(f"lambda {signature}: TOLD.append([*locals().values()])")
    mk.play("CliffWalking-v1", Agent(learn, 0), train=True, episodes=1, max_steps=1)
    return TOLD[-1]


@pytest.mark.parametrize(
    "name", ["s_next", "s_", "s2", "s1", "sp", "ns", "new_obs", "new_state", "state_", "s_prime"]
)
def test_the_next_observation_has_many_names(name):
    assert told(f"s, a, r, {name}") == [36, 0, -1, 24]
    assert told(f"s, a, {name}, r, d") == [36, 0, 24, -1, True]
    assert told(f"s, a, r, {name}, alpha=0.5") == [36, 0, -1, 24, 0.5]


@pytest.mark.parametrize(
    ("signature", "expected"),
    [
        ("before, a, r, after, done", [24, True]),
        ("s1, a, r, s2, term, trunc", [24, False, True]),
        ("o, a, r, game_over", [True]),
        ("o, a, r, _", [True]),
    ],
)
def test_other_usual_signatures(signature, expected):
    assert told(signature) == [36, 0, -1, *expected]


@pytest.mark.parametrize(
    "signature", ["s, a, r, after", "s, a, after, r", "s, a, r, s2, a2", "s, a, r, alpha=0.1"]
)
def test_parameters_that_could_be_anything_are_refused(signature):
    with pytest.raises(mk.ModelError, match="next_observation"):
        told(signature)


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


def test_one_draw_of_a_random_policy_is_not_taken_for_the_policy():
    lake, rng = mk.from_gym("FrozenLake-v1", discount=0.99), np.random.default_rng(0)
    best, agent = mk.solve(lake), mk.examples.QLearningAgent(16, 4, epsilon=0.02)
    agent.Q[:] = best.q + 1e-9 * np.arange(4)
    for policy, horizon in [
        (agent, None),
        (lambda s: int(rng.integers(4)), None),
        (lambda s, t: int(rng.integers(4)) if t == 7 else 0, 9),
    ]:
        with pytest.raises(mk.ModelError, match=r"random.*greedy\(Q, epsilon\)"):
            mk.evaluate(lake, policy, horizon=horizon)
    agent.epsilon = 0  # it still draws, to no effect
    assert mk.evaluate(lake, agent).start_value == pytest.approx(0.542026, abs=2e-6)
    agent.Q[9] = 0  # a tie, which it breaks at random
    with pytest.raises(mk.ModelError, match="in state 9"):
        mk.evaluate(lake, agent)


def test_a_function_sees_blackjacks_own_hands():
    """Sutton and Barto, example 5.1, which sticks on a natural as on any 21."""
    table = {hand: [hand[0] >= 20, 0.5] for hand in np.ndindex(32, 11, 2)}
    expected = mk.evaluate("Blackjack-v1", mk.greedy(table)).start_value
    assert expected == pytest.approx(-0.350, abs=1e-3)
    for rule in (lambda o: int(o[0] not in (20, 21))), (lambda o: int(o[0] < 20)):
        assert mk.evaluate("Blackjack-v1", rule).start_value == pytest.approx(expected)


def test_a_function_may_be_written_for_observations_or_for_their_names():
    space = gym.spaces.Dict(cell=gym.spaces.MultiDiscrete([4, 4]))
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    env = gym.wrappers.TransformObservation(lake, lambda s: {"cell": np.array(divmod(s, 4))}, space)
    mdp, choose = mk.explore(env, discount=0.9), Plain().predict
    for policy in [
        lambda seen: choose(seen["cell"] @ [4, 1]),
        lambda name: choose(4 * name.cell[0] + name.cell[1]),
        lambda cell: choose(4 * cell[0] + cell[1]),
    ]:
        assert mk.evaluate(mdp, policy).start_value == pytest.approx(0.9**5)
        assert mk.play(mdp, policy, episodes=1).mean == 1


@pytest.mark.parametrize("shape", [(16, 4), (8, 8, 4), (4, 64)])
def test_a_table_of_the_wrong_shape_is_named(shape):
    for lake in "FrozenLake8x8-v1", mk.from_gym("FrozenLake8x8-v1"):
        with pytest.raises(mk.ModelError, match=r"Q has shape|actions are Discrete\(4"):
            mk.play(lake, mk.examples.QLearningAgent(*shape), train=True)
