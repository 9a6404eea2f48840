"""The corners of the trade-off between the reward and one gain.

Between two corners, solve at the price that makes both as good. Either that finds a third, or it
proves the line between them (Aneja and Nair, Bicriteria transportation problem, 1979).
"""

from typing import NamedTuple

import numpy as np

from mdpkit.solver.prices import Column, Market

_ALIKE = 1e-3  # of the tolerance: totals this close are the same, but for rounding


class Endless(Exception):
    """The trade-off goes on to an infinite total."""


class Corner(NamedTuple):
    column: Column
    price: float  # what giving up a unit of the gain earns, as far as the next corner
    ceiling: float  # the most that any policy with as much of the gain can earn


def corners(market: Market, leeway: float) -> tuple[list[Corner], float]:
    """By rising reward; and the most gain that is possible. `leeway` is the gain's tolerance."""

    def ask(weights: tuple[float, float], gain: float, precision: float) -> tuple[float, Column]:
        ceiling, column = market.reply(np.array(weights), np.array([gain]), precision)
        if column is None or column.loop:
            raise Endless
        return ceiling, column

    richest = ask((1.0, 0.0), 0.0, market.allowed(0.0) / 8)[1]
    utmost, here = ask((0.0, 1.0), 0.0, _ALIKE * leeway)
    ahead, found, most_gain = [richest], list[Corner](), here.totals[1]
    while ahead:
        (reward, gain), (more, less) = here.totals, ahead[-1].totals
        allowed = market.allowed(reward)
        if more - reward <= allowed / 2:
            ahead.pop()
        elif less >= min(gain, most_gain - _ALIKE * leeway):
            here = ahead.pop()
        else:
            price = (more - reward) / (gain - less)
            ceiling, between = ask((1.0, price), gain, allowed / 8)
            if (between.totals - here.totals) @ (1.0, price) > 0.6 * allowed:
                ahead.append(between)
                continue
            found.append(Corner(here, price, ceiling))
            here = ahead.pop()
            while len(found) > 1 and _height(found[-2], found[-1], here) <= _ALIKE * allowed:
                found.pop()
    ceiling = ask((1.0, 0.0), here.totals[1], market.allowed(0.0) / 8)[0]
    return [*found, Corner(here, 0.0, ceiling)], utmost


def _height(before: Corner, middle: Corner, after: Column) -> float:
    """Of the `middle` one, above the line between the others."""
    whole, part = after.totals - before.column.totals, middle.column.totals - before.column.totals
    return float(part[0] - whole[0] * part[1] / whole[1])
