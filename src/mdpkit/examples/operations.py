"""Classic models from operations research."""

import math
from itertools import product

import numpy as np

from mdpkit.errors import naming_unknown_keywords
from mdpkit.examples.tabulating import (
    all_pairs,
    capped_poisson,
    check_amounts,
    check_range,
    check_size,
    tabulated,
)
from mdpkit.model.arrays import Floats
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.sources.counts import checked_count


@naming_unknown_keywords
def car_rental(
    max_cars: int = 20,
    max_move: int = 5,
    rent: float = 10.0,
    move_cost: float = 2.0,
    discount: float = 0.9,
) -> MDP:
    """Jack moves cars overnight between two rental lots (Sutton and Barto, example 4.2).

    States are the cars at the two lots in the evening. Actions are the cars moved from the first
    to the second; negative numbers move them back. Requests are Poisson with means 3 and 4, and
    returns with means 3 and 2. Cars beyond `max_cars` leave the business.
    """
    max_cars = checked_count(max_cars, "max_cars", least=1)
    max_move = min(checked_count(max_move, "max_move", least=0), max_cars)
    check_amounts(rent=rent, move_cost=move_cost)
    size, moves = max_cars + 1, range(-max_move, max_move + 1)
    check_size("car rental", size**4 * len(moves))

    first, second = np.divmod(np.arange(size**2)[:, None], size)
    state, action = np.nonzero((np.array(moves) <= first) & (-np.array(moves) <= second))
    moved = action - max_move
    morning_1 = np.minimum(state // size - moved, max_cars)
    morning_2 = np.minimum(state % size + moved, max_cars)
    rented_1, evening_1 = _day_at_lot(max_cars, requests=3, returns=3)
    rented_2, evening_2 = _day_at_lot(max_cars, requests=4, returns=2)
    evenings = evening_1[morning_1, :, None] * evening_2[morning_2, None, :]
    return tabulated(
        tuple(product(range(size), repeat=2)),
        moves,
        (state, action),
        targets=np.arange(size**2),
        probabilities=evenings.reshape(len(state), -1),
        rewards=rent * (rented_1[morning_1] + rented_2[morning_2]) - move_cost * abs(moved),
        discount=discount,
        about=Metadata(name="car_rental"),
    )


def _day_at_lot(max_cars: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """By the cars there in the morning: the mean number rented, and the evening's distribution."""
    cars = np.arange(max_cars + 1)
    left = _left_after(requests, max_cars)
    refilled = _left_after(returns, max_cars)[::-1, ::-1]  # returns use up the free places
    return cars - left @ cars, left @ refilled


def _left_after(mean_demand: float, capacity: int) -> Floats:
    """Row k is the distribution of what Poisson demand leaves of k items."""
    stock = np.arange(capacity + 1)
    taken = stock[:, None] - stock
    return np.where(taken < 0, 0.0, capped_poisson(mean_demand, capacity)[stock[:, None], taken])


@naming_unknown_keywords
def forest(
    n_states: int = 3,
    wait_reward: float = 4.0,
    cut_reward: float = 2.0,
    fire_probability: float = 0.1,
    discount: float = 0.96,
) -> MDP:
    """Cut a forest for its wood, or let it age and risk a fire (the MDP toolbox's example).

    States are the age. In the oldest, waiting pays `wait_reward` and cutting `cut_reward`;
    cutting a younger forest pays 1, or nothing at age 0.
    """
    n = checked_count(n_states, "n_states", least=2)
    check_amounts(wait_reward=wait_reward, cut_reward=cut_reward)
    check_range(0, 1, fire_probability=fire_probability)
    check_size("forest", 4 * n)
    age, cut = all_pairs(n, 2)
    rewards = np.where(cut & (age > 0), 1.0, 0.0)
    rewards[-2:] = wait_reward, cut_reward
    return tabulated(
        range(n),
        ("wait", "cut"),
        (age, cut),
        targets=np.column_stack([0 * age, np.where(cut, 0, np.minimum(age + 1, n - 1))]),
        probabilities=[fire_probability, 1 - fire_probability],
        rewards=rewards,
        discount=discount,
        start=0,
        about=Metadata(name="forest"),
    )


@naming_unknown_keywords
def inventory(
    capacity: int = 20,
    mean_demand: float = 4.0,
    price: float = 8.0,
    unit_cost: float = 2.0,
    order_cost: float = 10.0,
    holding_cost: float = 0.5,
    discount: float = 0.95,
) -> MDP:
    """Restock a shop against random demand, with a fixed cost for each order.

    States are the stock, and actions the items ordered, which arrive at once. Demand is Poisson,
    and is lost where it is not met. Each item left at the end of the day costs `holding_cost`.
    """
    capacity = checked_count(capacity, "capacity", least=1)
    check_range(0, math.inf, mean_demand=mean_demand)
    check_amounts(
        price=price, unit_cost=unit_cost, order_cost=order_cost, holding_cost=holding_cost
    )
    check_size("inventory", capacity**3 / 2)
    items = np.arange(capacity + 1)
    stock, order = np.nonzero(items[:, None] + items <= capacity)
    left = _left_after(mean_demand, capacity)[stock + order]
    mean_left = left @ items
    costs = order_cost * (order > 0) + unit_cost * order + holding_cost * mean_left
    return tabulated(
        range(capacity + 1),
        range(capacity + 1),
        (stock, order),
        targets=items,
        probabilities=left,
        rewards=price * (stock + order - mean_left) - costs,
        discount=discount,
        start=0,
        about=Metadata(name="inventory"),
    )


@naming_unknown_keywords
def machine_replacement(
    n_states: int = 10,
    wear_probability: float = 0.4,
    running_cost: float = 2.0,
    replacement_cost: float = 30.0,
    discount: float = 0.95,
) -> MDP:
    """Keep a machine that costs more as it wears, or replace it; costs are minimised.

    States are the wear. A period costs `running_cost` times the wear, which then rises by 1 with
    `wear_probability`. A replacement starts the same period with no wear.
    """
    n = checked_count(n_states, "n_states", least=2)
    check_range(0, 1, wear_probability=wear_probability)
    check_amounts(running_cost=running_cost, replacement_cost=replacement_cost)
    check_size("machine replacement", 4 * n)
    state, replaced = all_pairs(n, 2)
    wear = np.where(replaced, 0, state)
    return tabulated(
        range(n),
        ("keep", "replace"),
        (state, replaced),
        targets=np.column_stack([wear, np.minimum(wear + 1, n - 1)]),
        probabilities=[1 - wear_probability, wear_probability],
        rewards=running_cost * wear + replacement_cost * replaced,
        discount=discount,
        minimize=True,
        start=0,
        about=Metadata(name="machine_replacement"),
    )
