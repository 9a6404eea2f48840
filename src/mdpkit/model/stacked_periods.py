"""The steps of a changing model, held together so that small ones cost no Python each."""

import dataclasses
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from mdpkit.model.arrays import Bools, Floats, freeze_within, frozen
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging
from mdpkit.model.shared_rows import SharedRows

Means = dict[str, tuple[Floats, Averaging]]


class Stack(NamedTuple):
    """Of several steps, whose pairs follow one another. What they lack holds at every step."""

    steps: range
    rows: SharedRows | None
    means: Means  # by the reward's name
    closed: Bools | None


class StackedPeriods(Sequence[MDP]):
    """Each step's model is made when it is first asked for. `main` names the reward."""

    def __init__(self, model: MDP, main: str, stacks: list[Stack]) -> None:
        freeze_within(tuple(stacks))
        self._model, self._main, self._stacks = model, main, stacks
        self._made: list[MDP | None] = [None] * stacks[-1].steps.stop

    def __len__(self) -> int:
        return len(self._made)

    def __reduce__(self) -> tuple[Any, ...]:
        return StackedPeriods, (self._model, self._main, self._stacks)

    @overload
    def __getitem__(self, index: int) -> MDP: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[MDP]: ...
    def __getitem__(self, index: int | slice) -> MDP | Sequence[MDP]:
        if isinstance(index, slice):
            return self if range(len(self))[index] == range(len(self)) else [*self][index]
        if (made := self._made[index]) is None:
            made = self._made[index] = self._period(range(len(self))[index])
        return made

    def stack_until(self, stop: int) -> tuple[int, MDP]:
        """How many steps before `stop` share a stack, and that stack, as if it were one model."""
        steps, rows, means, closed = self._stack_of(stop - 1)
        model, count = self._model, len(steps)
        if rows is None:
            assert isinstance(model.rows, SharedRows)
            rows = model.rows.repeated(count)
        if self._main not in means:
            parts = model.row_rewards, *model.averaging[None]
            paid, *errors = (None if part is None else np.tile(part, count) for part in parts)
            means = {self._main: (paid, Averaging(*errors))}  # type: ignore[dict-item]
        return stop - steps.start, self._with(rows, means, closed)

    def _stack_of(self, step: int) -> Stack:
        return self._stacks[bisect_right(self._stacks, step, key=lambda stack: stack.steps.stop)]

    def _period(self, step: int) -> MDP:
        steps, rows, means, closed = self._stack_of(step)
        n, place = self._model.n_pairs, step - steps.start
        own = slice(place * n, (place + 1) * n)
        return self._with(
            rows and rows.of_step(place, self._model.rows.state_ptr),
            {name: (paid[own], found.take(own)) for name, (paid, found) in means.items()},
            None if closed is None or not closed[own].any() else frozen(closed[own]),
        )

    def _with(self, rows: SharedRows | None, means: Means, closed: Bools | None) -> MDP:
        moves: dict[str, Any] = {"rows": rows, "endings": rows.endings} if rows else {}
        fields = reward_fields(means, self._main, self._model)
        return dataclasses.replace(self._model, closed=closed, **moves, **fields)


def reward_fields(means: Means, main: str, model: MDP) -> dict[str, Any]:
    """The model's fields, with these in place of its own."""
    paid = {name: found for name, (found, _) in means.items()}
    errors = {None if name == main else name: found for name, (_, found) in means.items()}
    return {
        "row_rewards": paid.pop(main, model.row_rewards),
        "named_row_rewards": {**model.named_row_rewards, **paid},
        "averaging": {**model.averaging, **errors},
    }
