"""All that a solve is given beside its question. Only the monitor's lists ever change."""

import math
from collections.abc import Callable
from typing import NamedTuple

from mdpkit.control.budget import Abandoned, Budget, Cause, Deadline, Failure
from mdpkit.control.monitor import Iteration, Monitor
from mdpkit.control.settings import Settings
from mdpkit.errors import setting
from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import HOST, Vectors
from mdpkit.model.arrays import Floats
from mdpkit.model.equation import Equation
from mdpkit.operators.protocol import Operator
from mdpkit.operators.sparse import WholeSparseRows


class Context(NamedTuple):
    settings: Settings
    budget: Budget
    monitor: Monitor
    vectors: Vectors = HOST
    kind: type[Operator] = WholeSparseRows

    @classmethod
    def begin(
        cls, settings: Settings, callback: Callable[[Iteration], object] | None = None
    ) -> "Context":
        """Start the clock."""
        monitor = Monitor([], [], callback, lambda values: values)
        vectors = HOST if settings.threads is None else Vectors.on_host(settings.threads)
        return cls(settings, Budget(Deadline(settings.time_limit)), monitor, vectors)

    def operator(self, equation: Equation, graph: Graph | None = None) -> Operator:
        return self.kind(equation, self.vectors, self.settings.threads, graph)

    def aside(self, effort: float = 1.0, work: float = math.inf) -> "Context":
        """For a solve that serves this one: automatic and unrecorded, within the same time."""
        budget = Budget(self.budget.deadline, effort * self.budget.effort, work)
        return Context(self.settings.automatic(), budget, Monitor([], []), self.vectors, self.kind)

    def later(self) -> "Context":
        """For work that waits until a part of the answer is read: on the host, in the time left."""
        settings = self.settings.automatic()._replace(gpu=False)
        budget = Budget(self.budget.deadline.renewed())
        return Context(settings, budget, Monitor([], []), self.vectors, self.kind)

    def through(self, lift: Callable[[Floats], Floats] | None, unit: float = 1.0) -> "Context":
        """For a reduction of the model; see `Monitor.through`."""
        monitor = self.monitor.through(lift, unit)
        return Context(self.settings, self.budget, monitor, self.vectors, self.kind)

    @property
    def iterations_left(self) -> float:
        most = self.settings.max_iterations
        return math.inf if most is None else most - len(self.monitor.residuals)

    def exhausted(self) -> Failure | None:
        """The limit that forbids another iteration, if one does. All processes agree on it."""
        deadline, cause = self.budget.deadline, None
        late, cancelled = self.vectors.greatest(not deadline.seconds_left, deadline.cancelled)
        if cancelled:
            return Failure(Cause.CANCELLED, "The solve was cancelled")
        if self.iterations_left <= 0:
            cause, limit = Cause.ITERATIONS, setting("max_iterations", self.settings.max_iterations)
        elif late:
            cause, limit = Cause.TIME, f"{setting('time_limit', self.settings.time_limit)} s"
        return cause and Failure(cause, f"The bound was not proved within {limit}")

    def poll(self) -> None:
        """Raise `Abandoned` inside a long step, once the time is up."""
        if not self.budget.deadline.seconds_left:
            raise Abandoned
