"""Steps drawn from the rules themselves, so that each has its own realised reward."""

from typing import Any

import cloudpickle
import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.variables import Combinations
from mdpkit.sources.rules.calling import Box
from mdpkit.sources.rules.outputs import Outputs
from mdpkit.sources.rules.pair_tables import AllowedPairs

_TRIALS = 512  # steps that are drawn again, to see that the rules have not changed


class RuleSampler:
    def __init__(self, outputs: Outputs, box: Box, pairs: AllowedPairs) -> None:
        self._outputs, self._box, self.paid = outputs, box, outputs.main
        self._states, self._actions = pairs.states, pairs.actions
        rows = np.random.default_rng(0).integers(pairs.pairs.n_rows, size=_TRIALS)
        states = np.searchsorted(pairs.pairs.state_ptr, rows, "right") - 1
        self._trial = states, pairs.row_actions[rows], np.arange(_TRIALS) % box.n_steps
        self._as_built = self._try()

    def step(self, states: Ints, actions: Ints, rng: Any, t: int = 0) -> tuple[Any, Any, Any]:
        if t == 0:
            self.unchanged_rules()
        return self._draw(states, actions, rng, t, [self.paid])

    def paying(self, name: str) -> "RuleSampler | None":
        if name not in self._outputs.rewards:
            return None
        other = object.__new__(RuleSampler)
        other.__dict__ = self.__dict__ | {"paid": name}
        return other

    def unchanged_rules(self) -> tuple[Outputs, Box]:
        if not np.allclose(self._try(), self._as_built, 1e-12, 0, equal_nan=True):
            raise ModelError(
                "The rules no longer give what they did when the model was built, so something "
                "that they read has changed. Build it again; in a loop, bind the value, as in "
                "def day(stock, order, price=price)."
            )
        return self._outputs, self._box

    @np.errstate(all="ignore")
    def _try(self) -> Floats:
        states, actions, steps = self._trial
        rng, names = np.random.default_rng(0), self._outputs.rewards
        return np.array(self._draw(states, actions, rng, steps, names), float)

    def _draw(self, states: Ints, actions: Ints, rng: Any, t: Any, names: Any) -> tuple[Any, ...]:
        """The next states, each of these rewards, and `done`."""
        box, count = self._box, len(states)
        now = self._states.columns(states) | self._actions.columns(actions) | {"t": np.array(t)}
        tall = {name: np.reshape(column, (-1, 1)) for name, column in now.items()}
        for axis in sorted(box.noise_axes):
            noise, rule = box.variables[axis], box.chance_rules.get(axis)
            chances: Any = rule(tall | {noise.name: noise.values[None]}) if rule else noise.chances
            now[noise.name] = noise.values[
                _drawn(chances + np.zeros((1, len(noise.values))), count, rng)
            ]
        found = {key: np.broadcast_to(each, count) for key, each in self._outputs(now).items()}
        for variable in box.state[box.timed :]:
            name, values = variable.name, variable.values
            if variable.matrix is not None:
                moves = variable.matrix[Combinations({name: values}).locate(now)]
                found[name] = values[_drawn(moves, count, rng)]
            elif variable.continuous:
                below, share = variable.neighbours(found[name])
                found[name] = values[below + (rng.random(count) < share)]
        paid = (sum(found[term].astype(float) for term in self._outputs.terms(n)) for n in names)
        return self._states.locate(found), *paid, found.get("done", np.zeros(count)) != 0

    def __getstate__(self) -> bytes:
        """Plain pickles cannot hold a lambda."""
        return cloudpickle.dumps(self.__dict__)  # type: ignore[no-any-return]

    def __setstate__(self, state: bytes) -> None:
        self.__dict__ = cloudpickle.loads(state)


def _drawn(chances: Floats, count: int, rng: Any) -> Ints:
    """A column from each row, or `count` from the only one."""
    sums = np.maximum(chances, 0.0).cumsum(axis=1)
    draws = rng.random(count) * sums[:, -1]
    if len(sums) == 1:
        return np.asarray(np.searchsorted(sums[0, :-1], draws, "right"))
    return np.count_nonzero(sums[:, :-1] <= draws[:, None], axis=1)  # type: ignore[no-any-return]
