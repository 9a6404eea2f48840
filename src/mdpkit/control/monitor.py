"""The record of a solve, and what the user's callback is told."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from mdpkit.model.arrays import Floats


@dataclass(frozen=True)
class Iteration:
    """What `callback` is told after each iteration."""

    number: int
    residual: float  # the largest change that a backup makes
    target: float  # the residual at which the solver will next try the proof
    method: str
    _values: Callable[[], Floats] | None = field(default=None, repr=False)

    @property
    def values(self) -> Floats | None:
        """The current estimate, to be read during the callback.

        None while the solver works on a correction or on a transformed model.
        """
        return None if self._values is None else self._values()


class Monitor(NamedTuple):
    """Monitors of a model and of its reductions write to the same lists."""

    residuals: list[float]
    methods: list[str]
    callback: Callable[[Iteration], object] | None = None
    lift: Callable[[Floats], Floats] | None = None  # from the solver's values to the model's
    unit: float = 1.0  # what the solver's 1 is worth in the model

    def through(self, lift: Callable[[Floats], Floats] | None, unit: float = 1.0) -> "Monitor":
        """For a reduction, whose values `lift` carries back. None hides them."""
        outer = self.lift
        whole = (lambda values: outer(lift(values))) if outer and lift else None
        return Monitor(self.residuals, self.methods, self.callback, whole, self.unit * unit)

    def note_method(self, method: str) -> None:
        if method not in self.methods:
            self.methods.append(method)

    def record_all(
        self, method: str, residuals: Floats, target: float, values: Callable[[int], Floats]
    ) -> None:
        """Count several iterations. `values` takes the place of one among them."""
        if self.callback:
            for place, residual in enumerate(residuals.tolist()):
                self.record(method, residual, target, partial(values, place))
        elif len(residuals):
            self.residuals.extend((residuals * self.unit).tolist())
            self.note_method(method)

    def record(
        self, method: str, residual: float, target: float, values: Callable[[], Floats]
    ) -> None:
        """Count an iteration, and tell the callback."""
        residual, target, lift = residual * self.unit, target * self.unit, self.lift
        self.residuals.append(residual)
        self.note_method(method)
        if self.callback:
            view = (lambda: lift(values())) if lift else None
            self.callback(Iteration(len(self.residuals), residual, target, method, view))
