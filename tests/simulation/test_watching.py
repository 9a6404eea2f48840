import gymnasium
import gymnasium as gym
import pytest
from PIL import Image

import mdpkit as mk

LAKE = {"env": "FrozenLake-v1", "is_slippery": False}


@pytest.fixture(autouse=True)
def _no_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")


def test_a_trace_has_every_step(capsys):
    steps = []
    mk.play(**LAKE, episodes=2, trace=steps.append)
    assert [(s.episode, s.step) for s in steps] == [(e, t) for e in range(2) for t in range(6)]
    assert [s.next_observation for s in steps[:6]] == [s.observation for s in steps[1:6]] + [15]
    mk.play(**LAKE, trace=True)
    assert capsys.readouterr().out.splitlines()[-1] == "0.5: saw 14, did 2, got 1, terminated"


def test_rendering_as_text(capsys):
    mk.play(**LAKE, render="ansi")
    assert capsys.readouterr().out.count("FHFH") >= 5


def test_the_first_episode_is_recorded(tmp_path):
    mk.play(**LAKE, episodes=3, record=tmp_path / "lake.gif")
    with Image.open(tmp_path / "lake.gif") as gif:
        assert gif.n_frames == 7


def test_a_window_and_a_recording_at_once(tmp_path):
    mk.play("CartPole-v1", "random", render=True, record=tmp_path / "pole.gif", max_steps=3)
    with Image.open(tmp_path / "pole.gif") as gif:
        assert gif.size == (600, 400)


def test_a_failed_play_keeps_the_old_recording(tmp_path):
    (path := tmp_path / "lake.gif").write_text("old")
    with pytest.raises(mk.ModelError):
        mk.play(**LAKE, policy=[0, 1], record=path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [
        ("FrozenLake-v1", {"record": "lake.mp4"}, r"\.gif"),
        ("FrozenLake-v1", {"record": "absent/lake.gif"}, "Cannot write"),
        ("CartPole-v1", {"render": "ansi"}, "record a GIF"),
        (gym.make("FrozenLake-v1"), {"record": "lake.gif"}, "rgb_array"),
        (gym.make("FrozenLake-v1"), {"render": True}, "human"),
    ],
)
def test_refusals_give_the_reason(env, options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mk.ModelError, match=words):
        mk.play(env, "random", **options)


def test_a_course_environment_that_only_prints_can_be_watched(capsys):
    class Printing(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(1)

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 1, True, False, {}

        def render(self):
            print("[@]")

    mk.play(Printing(), "random", render=True)
    assert capsys.readouterr().out == "[@]\n[@]\n"
    Printing.metadata = {"render_modes": ["ansi"]}
    with pytest.raises(mk.ModelError, match=r'render_mode="ansi".*trace=True'):
        mk.play(Printing(), "random", render=True)
