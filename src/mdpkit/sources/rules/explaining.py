"""What is wrong with one pair, in the user's variables."""

from typing import Any, NoReturn

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Ints
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.variables import Combinations, positions
from mdpkit.sources.rules.calling import Axes, Box
from mdpkit.sources.rules.declaring import fault_of
from mdpkit.sources.rules.outputs import Outputs
from mdpkit.sources.rules.pair_tables import AllowedPairs, shown


class FaultyPair:
    """The rules are called again, for this pair alone."""

    def __init__(self, row: int, outputs: Outputs, box: Box, allowed: AllowedPairs) -> None:
        self._row, self._outputs, self._box, self._allowed = row, outputs, box, allowed
        state = np.searchsorted(allowed.pairs.state_ptr, [row], "right") - 1
        step, state = np.divmod(state, len(allowed.states))
        self._step = {"t": box.state[0].values[step]} if box.timed else {}
        self._state = allowed.states.columns(state)
        self._action = allowed.actions.columns(allowed.row_actions[row : row + 1])
        own = self._step | self._state | self._action
        chosen = [
            positions(v.values, own[v.name]) if v.name in own else slice(None)
            for v in box.variables
        ]
        self._arguments = box.arguments(chosen)
        self._found = outputs(self._arguments)

    def reward(self, name: str, worst: float | None) -> NoReturn:
        cure = "Give a finite number" + (
            "." if worst is None else f", or {worst} to forbid the action."
        )
        for term in self._outputs.terms(name):
            paid = self._found[term]
            for noise, (value,) in self._where(~np.isfinite(paid) & (paid != worst), [term], False):
                self._raise(noise, f"{name!r} is {value}. {cure}")
        self._raise({}, f"the terms of {name!r} have no finite sum. {cure}")

    def move(self, rows: SharedRows, outcomes: Ints, groups: list[list[str]]) -> NoReturn:
        box, found = self._box, self._found
        moved = {v.name: v for v in box.state[box.timed :] if v.matrix is None}
        for name, variable in moved.items():
            locate = variable.neighbours if variable.continuous else None
            places = locate(found[name])[0] if locate else positions(variable.values, found[name])
            for noise, (value,) in self._where(places < 0, [name]):
                self._raise(
                    noise,
                    f"the next {name} is {value!r}, which is not among its values "
                    f"{Combinations({name: variable.values})!r}. Keep it within them, as with "
                    "np.clip; rule the action out with allowed=; or make the variable a grid.",
                )
        self._check_chances(box.noise_axes)
        own = rows.take(np.array([self._row])).picks
        for stage in reversed(rows.sharing.stages):
            own = stage.expand(own, "Explaining a fault")
        lost = (rows.sharing.cells[own.columns] < 0) & (outcomes[own.columns] & 1 == 0)
        lost &= own.spelt_out().probabilities > 0
        every = Combinations(self._allowed.states.variables)
        ahead, noises = every.columns(outcomes[own.columns[lost][:1]] >> 1), dict[str, Any]()
        for keys in groups:
            exact = [key for key in keys if key != "done" and not moved[key].continuous]
            leads = np.array(True)
            for key in exact:
                leads = leads & (
                    positions(moved[key].values, found[key])
                    == positions(moved[key].values, ahead[key])
                )
            noises |= next((noise for noise, _ in self._where(leads, keys)), {})
        self._raise(
            noises,
            f"it leads to the state ({shown(ahead)}), in which no action is allowed. Allow one "
            "there, rule this action out, or end the episode with done.",
        )

    def _where(self, faulty: Any, keys: list[Any], live: bool = True) -> list[Any]:
        """The first noise that has a chance and shows the fault, with the outputs there."""
        box, found = self._box, self._found
        if live and "done" in found:
            faulty, keys = faulty & (found["done"] == 0), [*keys, "done"]
            told = keys[:-1]
        else:
            told = keys
        noises = self._outputs.axes(*keys) & box.noise_axes
        self._check_chances(noises)
        faulty = faulty & (box.chances(noises, self._arguments) > 0)
        at = np.unravel_index(faulty.argmax(), faulty.shape)
        noise = {
            box.variables[axis].name: box.variables[axis].values[[at[axis]]]
            for axis in sorted(noises)
        }
        values = [np.broadcast_to(found[key], faulty.shape)[at].item() for key in told]
        return [(noise, values)] * bool(faulty.any())

    def _check_chances(self, noises: Axes) -> None:
        for axis in noises & self._box.chance_rules.keys():
            if np.isnan(self._box.chances(frozenset([axis]), self._arguments)).any():
                variable = self._box.variables[axis]
                given = self._box.chance_rules[axis](self._arguments) + np.zeros(
                    self._arguments[variable.name].shape
                )
                self._raise({}, f"the noise {variable.name!r} {fault_of(given.ravel())}")

    def _raise(self, noise: dict[str, Any], words: str) -> NoReturn:
        step = "".join(f"At step {t.item()}, in" for t in self._step.values()) or "In"
        luck = f" and noise ({shown(noise)})" if noise else ""
        place = f"state ({shown(self._state)}), with action ({shown(self._action)}){luck}"
        raise ModelError(f"{step} {place}: {words}")
