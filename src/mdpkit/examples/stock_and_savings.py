"""Published models of stock and savings, written as rules."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.errors import naming_unknown_keywords
from mdpkit.examples.tabulating import check_amounts, check_range, check_size
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.sources.counts import checked_count
from mdpkit.sources.rules import from_rules, markov


@naming_unknown_keywords
def perishable(
    life: int = 2,
    lead_time: int = 1,
    max_order: int = 10,
    unit_cost: float = 3.0,
    shortage_cost: float = 5.0,
    expiry_cost: float = 7.0,
    holding_cost: float = 1.0,
    discount: float = 0.99,
) -> MDP:
    """Order stock that expires, and sell the oldest first (De Moor, Gijsbrechts and Boute, 2022).

    States are the orders in transit (`transit1`, ...) and then the stock of each age (`age0`, ...),
    newest first. Demand is gamma with mean 4 and variance 4, rounded, and is lost where it is not
    met. Costs are minimised; the named rewards `lost` and `expired` count items.
    """
    from scipy.special import gammainc

    life = checked_count(life, "life", least=1)
    lead_time = checked_count(lead_time, "lead_time", least=1)
    amounts = range(checked_count(max_order, "max_order", least=1) + 1)
    check_amounts(unit_cost=unit_cost, shortage_cost=shortage_cost)
    check_amounts(expiry_cost=expiry_cost, holding_cost=holding_cost)
    transit, ages = [f"transit{i}" for i in range(1, lead_time)], [f"age{i}" for i in range(life)]

    def day(order: Ints, demand: Ints, **now: Ints) -> dict[str, Any]:
        left: list[Ints] = []
        for age in reversed(ages):
            left.insert(0, np.maximum(now[age] - demand, 0))
            demand = np.maximum(demand - now[age], 0)
        *kept, expired = left
        cost = shortage_cost * demand + expiry_cost * expired + holding_cost * sum(kept)
        after = dict(zip(transit + ages, [order, *map(now.get, transit), *kept], strict=True))
        return after | {"cost": [unit_cost * order, cost], "lost": demand, "expired": expired}

    mdp = from_rules(
        day,
        state=dict.fromkeys(transit + ages, amounts),
        action={"order": amounts},
        noise={"demand": dict(enumerate(np.diff(gammainc(4, np.arange(0.5, 50)), prepend=0)))},
        discount=discount,
        start=dict.fromkeys(transit + ages, 0),
    )
    return _named("perishable", mdp)


@naming_unknown_keywords
def savings(
    points: int = 101,
    max_assets: float = 20.0,
    interest: float = 0.03,
    low_income: float = 0.5,
    persistence: float = 0.9,
    discount: float = 0.96,
) -> MDP:
    """Save against a fall in income, for the most log consumption (Aiyagari's household).

    States are the assets, on `points` even steps from 0, and the income, which is `low_income` or 1
    and stays so with the chance `persistence`. Actions are the assets kept; the rest is consumed.
    """
    points = checked_count(points, "points", least=2)
    check_range(1e-9, math.inf, max_assets=max_assets)
    check_range(1e-9, 0.999, low_income=low_income)
    check_range(0, 1, persistence=persistence)
    check_range(-1, math.inf, interest=interest)
    check_size("savings", points)
    levels, change = np.linspace(0, max_assets, points), 1 - persistence

    def consumed(assets: Floats, income: Floats, saved: Floats) -> Floats:
        return (1 + interest) * assets + income - saved

    mdp = from_rules(
        lambda **now: {"assets": now["saved"], "reward": np.log(consumed(**now))},
        state={
            "assets": levels,
            "income": markov([low_income, 1.0], [[persistence, change], [change, persistence]]),
        },
        action={"saved": levels},
        allowed=lambda **now: consumed(**now) > 0,
        discount=discount,
        start=(0.0, low_income),
    )
    return _named("savings", mdp)


def _named(name: str, mdp: MDP) -> MDP:
    return replace(mdp, about=replace(mdp.about, name=name))
