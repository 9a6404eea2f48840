"""A frontier's numbers, and its table."""

import math
from collections.abc import Sequence

import numpy as np

from mdpkit.display.answer import Answer
from mdpkit.display.limits import total_text
from mdpkit.display.tables import column_of, ends_of, fact_list, text_table, wrapped
from mdpkit.display.words import (
    Digits,
    action_name,
    bound_text,
    brief,
    counted,
    listed,
    printable,
    state_name,
)
from mdpkit.errors import MDPError
from mdpkit.model.arrays import Bools

_MOST_ROWS, _MOST_CHOICES = 24, 5
_MOST_COMPARED = 10_000  # states x actions x steps


class Trade:
    """The numbers of a frontier, for each corner."""

    def __init__(self, corners: Sequence[Answer], names: tuple[str, str]) -> None:
        self.corners, self.names = corners, names
        self.kept = [corner.limits[0] for corner in corners]
        self.firsts = [float(corner.start_value or 0.0) for corner in corners]
        self.seconds = [kept.total for kept in self.kept]
        self.lowest_prices = [kept.price for kept in self.kept]
        prices, falling = self.lowest_prices, self.kept[0].limit.at_most
        self.highest_prices = [math.inf, *prices[:-1]] if falling else [*prices[1:], math.inf]
        """A corner is the best between its lowest price and this."""
        self.changes = prices[:-1] if falling else prices[1:]
        """The price at which each corner gives way to the next."""

    @property
    def aims(self) -> tuple[str, str]:
        """Which way is better, for each reward."""
        low = self.corners[0].objective.minimize, self.kept[0].limit.at_most
        return "low" if low[0] else "high", "low" if low[1] else "high"

    def new_choices(self, corner: int) -> str:
        """What its policy does, on its way from the start, that the one before does not."""
        mdp = self.corners[corner].mdp
        if mdp.n_states * mdp.n_actions * (self.corners[0].objective.horizon or 1) > _MOST_COMPARED:
            return ""
        try:
            new = self._used(corner) & ~self._used(corner - 1) if corner else self._used(0)
        except MDPError:
            return ""
        pairs = (f"{state_name(mdp, s)}: {action_name(mdp, a)}" for s, a in np.argwhere(new))
        return listed(pairs, _MOST_CHOICES) or "the same, at other steps" * bool(corner)

    def _used(self, corner: int) -> Bools:
        return self.corners[corner].occupancy(pairs=True) > 0

    @property
    def question(self) -> str:
        objective = self.corners[0].objective
        words = objective.describe().replace(f" {objective.noun}", "", 1)  # there are two here
        return printable(words.replace("expected until", "expected total until", 1))


def frontier_text(trade: Trade) -> str:
    """The facts, and a table of the corners."""
    (first, second), corners = map(printable, trade.names), trade.corners
    tol, rows = corners[0].tol, ends_of(len(corners), _MOST_ROWS)
    bound = max(corner.error_bound for corner in corners)
    number = Digits(bound, tol, max(*map(abs, trade.firsts), bound / tol))
    facts = [
        ("Objective", f"{first} {trade.aims[0]} and {second} {trade.aims[1]}; {trade.question}"),
        ("Error bound", bound_text(bound)),
    ]

    def prices(row: int) -> str:
        low, high = trade.lowest_prices[row], trade.highest_prices[row]
        return f"{brief(low, 4)} " + ("or more" if high == math.inf else f"to {brief(high, 4)}")

    table = [
        column_of("corner", rows, str, numeric=True),
        column_of(second, rows, lambda row: total_text(trade.kept[row], tol), numeric=True),
        column_of(first, rows, lambda row: number(trade.firsts[row]), numeric=True),
        column_of("best at prices", rows, prices),
    ]
    if any((choices := column_of("newly chosen", rows, trade.new_choices)).cells[:2]):
        table.append(choices)
    name = printable(corners[0].mdp.about.title or "Frontier")
    title = f"{name}: {counted(len(corners), 'corner')}"
    notes = (
        f"A price is what one unit of {second} counts for, in {first}.",
        *map(printable, corners[0].mdp.about.notes),
    )
    parts = f"{title}\n{fact_list(facts, 80)}", text_table(table, 80)
    return "\n\n".join([*parts, *(wrapped(note, 80) for note in notes)])
