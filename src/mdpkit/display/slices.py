"""Slices through the states of a model with variables: some are fixed, and the rest are axes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.display.words import level_text, printable
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Ints
from mdpkit.model.coordinates import Coordinate, coordinates, tuple_coordinates
from mdpkit.model.mdp import MDP
from mdpkit.model.names import unknown_name
from mdpkit.model.variables import Combinations, positions, variable_names

_PLANES = [("col", "row"), ("column", "row"), ("c", "r"), ("x", "y")]
_KNOWN_TUPLES = {
    "Blackjack": ("player's sum", "dealer's card", "usable ace"),
    "car_rental": ("first lot", "second lot"),
}

_PLACES = np.array(["red", "green", "yellow", "blue"])
_TAXI = {  # as its `encode` numbers the states
    "row": np.arange(5),
    "column": np.arange(5),
    "passenger": np.append(_PLACES, "aboard"),
    "destination": _PLACES,
}


def has_variables(mdp: MDP) -> bool:
    """Whether the states have named variables: their own, or those of a well-known model."""
    known = _family(mdp) in _KNOWN_TUPLES and isinstance(mdp.states[mdp.n_states // 2], tuple)
    return known or _is_taxi(mdp) or bool(variable_names(mdp.states))


def _family(mdp: MDP) -> str:
    return mdp.about.name.partition("-")[0]


def _is_taxi(mdp: MDP) -> bool:
    return _family(mdp) == "Taxi" and mdp.states == range(500)


@dataclass(frozen=True)
class Slice:
    """The states in which the variables that are not `free` have the values of `fixed`."""

    mdp: MDP
    free: Sequence[Coordinate]
    inside: Bools  # for each state that has coordinates
    fixed: Mapping[str, Any]

    @classmethod
    def whole(cls, mdp: MDP) -> "Slice":
        """The axes of a grid over continuous states count as variables, as do a tuple's places."""
        axes = {axis.name: np.array(axis.points) for axis in mdp.about.axes}
        axes = _TAXI if _is_taxi(mdp) else axes
        free = coordinates(names := Combinations(axes) if axes else mdp.states)
        if free:
            free = [part for at, v in enumerate(free) for part in _split(v, names, at)]
            return cls(mdp, free, np.ones(len(free[0].codes), bool), {})
        free, inside = tuple_coordinates(mdp.states)
        if len(known := _KNOWN_TUPLES.get(_family(mdp), ())) == len(free):
            free = [v._replace(name=name) for v, name in zip(free, known, strict=True)]
        return cls(mdp, free, inside, {})

    @property
    def plane(self) -> tuple[Coordinate, Coordinate] | None:
        """The horizontal and the vertical variable, if two are named like those of a map."""
        named = {variable.name.lower(): variable for variable in self.free}
        planes = _PLANES + [(f"{name[:-3]}[1]", name) for name in named if name.endswith("[0]")]
        return next(((named[x], named[y]) for x, y in planes if {x, y} <= named.keys()), None)

    def is_row(self, variable: Coordinate) -> bool:
        """Whether it counts downwards."""
        plane = self.plane
        return plane is not None and variable is plane[1] and variable.name.lower() != "y"

    @property
    def caption(self) -> str:
        return ", ".join(f"{printable(k)} = {level_text(v)}" for k, v in self.fixed.items())

    @property
    def cells(self) -> int:
        return math.prod(len(variable.levels) for variable in self.free)

    def variable(self, name: Any) -> Coordinate:
        for variable in self.free:
            if variable.name == name:
                return variable
        raise ModelError(unknown_name("state variable", name, [v.name for v in self.free]))

    def at(self, name: str, value: Any) -> "Slice":
        """With one more variable fixed, as the user asks."""
        variable = self.variable(name)
        levels, given = variable.levels, np.asarray(value)
        code = -1
        if not variable.numeric:
            code = int(positions(levels.astype(str), str(value)))
        elif given.ndim == 0 and given.dtype.kind in "biuf":
            code = int(positions(levels, given.reshape(1))[0])
        if code < 0:
            listed = [*map(level_text, levels[:6]), *["...", level_text(levels[-1])]]
            listed = listed if len(levels) > 8 else [*map(level_text, levels)]
            raise ModelError(f"{name} is never {value!r}; its values are {', '.join(listed)}.")
        found = self._fixing(variable, code)
        if not found.inside.any():
            raise ModelError(f"The model has no state with {found.caption}.")
        return found

    def at_usual(self, variable: Coordinate) -> "Slice":
        """With `variable` as at the start, or else mid-range; unless few states act there."""
        n, start = len(self.inside), self.mdp.start
        acting = self.inside & ~self.mdp.rows.terminal[:n]
        present = variable.codes[acting if acting.any() else self.inside]
        counts = np.bincount(present, minlength=len(variable.levels))
        code = len(counts) // 2 if start is None else int(variable.codes[start[:n].argmax()])
        return self._fixing(variable, code if 2 * counts[code] >= counts.max() else counts.argmax())

    def _fixing(self, variable: Coordinate, code: Any) -> "Slice":
        free = [other for other in self.free if other is not variable]
        fixed = {**self.fixed, variable.name: variable.levels[code]}
        return Slice(self.mdp, free, self.inside & (variable.codes == code), fixed)

    def states(self) -> Ints:
        """The state in each cell of the free variables' box, or -1."""
        table = np.full([len(variable.levels) for variable in self.free], -1, np.int32)
        table[tuple(v.codes[self.inside] for v in self.free)] = np.flatnonzero(self.inside)
        return table


def _split(variable: Coordinate, states: Sequence[Any], at: int) -> list[Coordinate]:
    """A field that holds a cell, as Gymnasium's grids have, is two: `agent[0]` and `agent[1]`."""
    if variable.numeric or isinstance(states, Combinations):
        return [variable]
    parts, inside = tuple_coordinates([state[at] for state in states])
    if len(parts) != 2 or not inside.all():
        return [variable]
    return [part._replace(name=f"{variable.name}[{i}]") for i, part in enumerate(parts)]
