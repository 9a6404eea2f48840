"""Built-in models, also known by name on the command line, and agents to play."""

from collections.abc import Callable

from mdpkit.examples.agents import MountainCarAgent, QLearningAgent
from mdpkit.examples.classroom import gambler, student
from mdpkit.examples.gridworlds import gridworld
from mdpkit.examples.operations import car_rental, forest, inventory, machine_replacement
from mdpkit.examples.racing import racetrack
from mdpkit.examples.stock_and_savings import perishable, savings
from mdpkit.examples.synthetic import random
from mdpkit.model.mdp import MDP

__all__ = [
    "EXAMPLES",
    "MountainCarAgent",
    "QLearningAgent",
    "car_rental",
    "forest",
    "gambler",
    "gridworld",
    "inventory",
    "machine_replacement",
    "perishable",
    "racetrack",
    "random",
    "savings",
    "student",
]

EXAMPLES: dict[str, Callable[..., MDP]] = {
    "student": student,
    "gridworld": gridworld,
    "gambler": gambler,
    "car_rental": car_rental,
    "racetrack": racetrack,
    "forest": forest,
    "inventory": inventory,
    "machine_replacement": machine_replacement,
    "perishable": perishable,
    "savings": savings,
    "random": random,
}
