"""The racetrack."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from os import PathLike
from typing import Any, NamedTuple

from mdpkit.errors import ModelError, naming_unknown_keywords
from mdpkit.examples.tabulating import check_range
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.sources.function import from_function
from mdpkit.sources.maps import map_rows

_TOP_SPEED = 4
_BOOKS_TRACK = (
    *["###.............G", "##..............G", "##..............G", "#...............G"],
    *["................G"] * 2,
    "..........#######",
    *[".........########"] * 7,
    *["#........########"] * 8,
    *["##.......########"] * 7,
    *["###......########"] * 2,
    "###SSSSSS########",
)


class Car(NamedTuple):
    row: int
    column: int
    up: int  # the velocity, in cells a step
    right: int


class Push(NamedTuple):
    faster_up: int
    faster_right: int


@naming_unknown_keywords
def racetrack(
    map: str | Sequence[str] | PathLike[str] | None = None,
    failure: float = 0.1,
    discount: float = 1.0,
) -> MDP:
    """Drive round a right turn in the fewest steps (Sutton and Barto, exercise 5.12).

    The map has "." (track), "#" (off it), "S" (start) and "G" (finish); by default it is the left
    one of figure 5.5. An action changes the speeds up and right by -1, 0 or 1 each, but fails with
    the chance `failure`. They stay from 0 to 4, and are both 0 only at the start. A car whose
    straight path leaves the track before the finish starts again. Each step earns -1.
    """
    check_range(0, 1, failure=failure)
    grid = map_rows(_BOOKS_TRACK if map is None else map, ".#SG")
    letters = {(r, c): letter for r, line in enumerate(grid) for c, letter in enumerate(line)}
    starts = [Car(*cell, 0, 0) for cell, letter in letters.items() if letter == "S"]
    if not starts or "G" not in letters.values():
        raise ModelError("A track needs a start, S, and a finish, G.")
    start = dict.fromkeys(starts, 1 / len(starts))
    every_push = [Push(*change) for change in product((-1, 0, 1), repeat=2)]

    def finished(car: Car) -> bool:
        return letters[car.row, car.column] == "G"

    def pushes(car: Car) -> list[Push]:
        speeds = {push: (car.up + push[0], car.right + push[1]) for push in every_push}
        least = int(car.up + car.right > 0)
        fit = [p for p, to in speeds.items() if min(to) >= 0 and least <= max(to) <= _TOP_SPEED]
        return [] if finished(car) else fit

    @cache
    def roll(row: int, column: int, up: int, right: int) -> dict[Car, float]:
        """The path is the nearest cell in each row or column that it crosses; halves go onwards."""
        length, cell = max(up, right), (row, column)
        for k in range(1, length + 1):
            cell = row - int(k * up / length + 0.5), column + int(k * right / length + 0.5)
            if letters.get(cell, "#") in "#G":
                return {Car(*cell, 0, 0): 1.0} if letters.get(cell) == "G" else start
        return {Car(*cell, up, right): 1.0}

    def outcomes(car: Car, push: Push) -> list[Any]:
        pushed = car.row, car.column, car.up + push[0], car.right + push[1]
        ways = (pushed, 1 - failure), (car, failure)
        return [(to, p * share, -1) for way, p in ways for to, share in roll(*way).items()]

    mdp = from_function(start, pushes, outcomes, discount=discount, labels={"goal": finished})
    return replace(mdp, about=Metadata(name="racetrack"))
