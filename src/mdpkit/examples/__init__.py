"""Built-in models, each a function that returns an `MDP`, and agents to `play`.

`EXAMPLES` holds those functions by their names on the command line.
"""

from collections.abc import Callable

from mdpkit.examples.agents import MountainCarAgent, QLearningAgent
from mdpkit.examples.classroom import gambler, student
from mdpkit.examples.gridworlds import gridworld
from mdpkit.examples.operations import car_rental, forest, inventory, machine_replacement
from mdpkit.examples.racing import racetrack
from mdpkit.examples.stock_and_savings import perishable, savings
from mdpkit.examples.synthetic import random
from mdpkit.model.mdp import MDP

__all__ = [  # noqa: RUF022
    "EXAMPLES", "student", "gridworld", "gambler", "car_rental", "racetrack", "forest", "inventory",
    "machine_replacement", "perishable", "savings", "random", "MountainCarAgent", "QLearningAgent",
]  # fmt: skip

EXAMPLES: dict[str, Callable[..., MDP]] = {
    make.__name__: make
    for make in (
        *(student, gridworld, gambler, car_rental, racetrack),
        *(forest, inventory, machine_replacement, perishable, savings, random),
    )
}
