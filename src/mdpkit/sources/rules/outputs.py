"""What the main rule returns, and what each part of it depends on."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.sources.rules.calling import Arguments, Axes, Box, Rule
from mdpkit.sources.rules.probing import probe

Term = tuple[str, int]  # a reward's name, and the place in its list
_LIKE_DONE = "terminated", "terminal", "truncated", "is_done"


class Outputs:
    """Keys are a state variable's name, "done", or a reward's `Term`."""

    def __init__(self, function: Any, box: Box) -> None:
        names = [variable.name for variable in box.variables]
        self.rule, self._box = Rule(function, "The rule", names), box
        self._moved = [
            variable.name for variable in box.state[box.timed :] if variable.matrix is None
        ]
        self._listed = [v.name for v in box.state if not v.continuous]
        self._chance_axes = {
            axis: probe(box, rule)[None] for axis, rule in box.chance_rules.items()
        }
        self._axes = probe(box, self.rule, self._checked)
        self.keys = [*self._axes]
        self.moves = [key for key in (*self._moved, "done") if key in self._axes]
        self.rewards = [*dict.fromkeys(key[0] for key in self._axes if isinstance(key, tuple))]
        self.main = "cost" if "cost" in self.rewards else "reward"

    def __call__(self, arguments: Arguments) -> dict[Any, Any]:
        return self._flat(self.rule(arguments))

    def terms(self, name: str) -> list[Term]:
        return [key for key in self._axes if isinstance(key, tuple) and key[0] == name]

    def axes(self, *keys: Any) -> Axes:
        """Of these outputs, and of the probabilities of their noises."""
        own = self.own_axes(*keys)
        return own | self.odds(own)

    def own_axes(self, *keys: Any) -> Axes:
        return frozenset[int]().union(*(self._axes[key] for key in keys))

    def odds(self, noises: Axes) -> Axes:
        """What the probabilities of these depend on."""
        return frozenset[int]().union(*(self._chance_axes.get(axis, ()) for axis in noises))

    def _flat(self, found: Mapping[str, Any]) -> dict[Any, Any]:
        flat: dict[Any, Any] = {}
        for key, given in found.items():
            if key == "done":
                flat[key] = self.rule.truth(given, key)
            elif key in self._moved:
                flat[key] = np.asarray(given)
            else:
                terms = given if isinstance(given, list | tuple) else [given]
                flat |= {(key, place): np.asarray(term) for place, term in enumerate(terms or [0])}
        return flat

    def _checked(self, found: Any) -> dict[Any, Any]:
        if not isinstance(found, Mapping):
            raise ModelError(
                f"The rule must return a dict with {', '.join(self._moved)} and reward or cost; it "
                f"returned {type(found).__name__}."
            )
        ours = [*self._moved, "reward", "cost", "done"]
        names = [v.name for v in self._box.variables]
        absent = [name for name in ours if name not in found]
        for key in (key for key in found if key not in ours):
            if key in names:
                raise ModelError(
                    f"The rule returns {key!r}, which it cannot set: that is the step, an action, "
                    "a noise or a markov variable. For a named reward, choose another name."
                )
            folded = {name.casefold(): name for name in absent}
            folded |= dict.fromkeys(_LIKE_DONE if "done" in absent else (), "done")
            near = difflib.get_close_matches(str(key).casefold().strip(), folded, 1, 0.86)
            if near or not isinstance(key, str):
                meant = f"Did you mean {folded[near[0]]!r}? " if near else ""
                raise ModelError(f"The rule returns {key!r}. {meant}Else give it a distinct name.")
        if missing := [name for name in self._moved if name not in found]:
            raise ModelError(f"The rule returns no next value for {', '.join(map(repr, missing))}.")
        if ("reward" in found) == ("cost" in found):
            raise ModelError("The rule must return either 'reward', or 'cost' to be minimised.")
        flat = self._flat(found)
        for key, array in flat.items():
            name = key[0] if isinstance(key, tuple) else key
            if array.dtype.kind not in "biuf" and name not in self._listed:
                raise ModelError(
                    f"The rule's {name!r} must be numbers; it holds {array.flat[0]!r}."
                )
            if array.dtype.kind == "O" and not isinstance(array.flat[0], str):
                raise ModelError(
                    f"The rule's {name!r} is {array.flat[0]!r}, not one of its values."
                )
        return flat
