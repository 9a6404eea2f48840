import inspect

import pytest

import mdpkit as mk
from mdpkit.cli import main

PUBLIC = [getattr(home, name) for home in (mk, mk.examples) for name in home.__all__]
FUNCTIONS = [*filter(inspect.isfunction, PUBLIC), mk.MDP.replace, mk.examples.QLearningAgent]


@pytest.mark.parametrize(
    "function", [f for f in FUNCTIONS if "discount" in inspect.signature(f).parameters]
)
def test_whatever_takes_a_discount_answers_gamma(function):
    with pytest.raises(mk.ModelError, match=r"give discount=0\.9"):
        function("FrozenLake-v1", *["uniform"] * (function is mk.evaluate), gamma=0.9)


@pytest.mark.parametrize(
    "command",
    ["solve student --gamma 0.9", "play student --gamma=0.9", "info forest --env gamma=0.9"],
)
def test_so_does_the_command_line(command, capsys):
    assert main(command.split()) == 2
    assert "give --discount 0.9" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda: mk.solve("FrozenLake-v1", 0.9), "by name, as in discount=0.9"),
        (lambda: mk.textbook.value_iteration("FrozenLake-v1", discount=0.9), "gamma=0.9"),
        (lambda: mk.evaluate("FrozenLake-v1", "uniform", horizn=3), "choose from discount"),
        (lambda: mk.play("FrozenLake-v1", n_episodes=9), "except episodes, seed"),
        (lambda: mk.solve(mk.examples.student()).plot(colour="red"), "choose from kind"),
    ],
)
def test_a_misplaced_argument_is_told_its_cure(call, cure):
    with pytest.raises(mk.ModelError, match=cure):
        call()
