"""The values of an answer, and whether they are proved."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np

from mdpkit.api.question import Asked
from mdpkit.control.budget import Budget, Cause
from mdpkit.control.context import Context
from mdpkit.display.words import bound_text
from mdpkit.errors import ConvergenceError, ModelError
from mdpkit.model.arrays import Floats
from mdpkit.model.observations import name_of
from mdpkit.model.variables import name_from, variable_names
from mdpkit.objectives.dispatch import Verdict
from mdpkit.objectives.later_steps import LaterSteps
from mdpkit.objectives.objective import Question, Result
from mdpkit.proof.certificate import Certificate
from mdpkit.runtime.caching import cached_property

T = TypeVar("T")
BY_VARIABLES: Any = object()  # None may be a state's name


class Values:
    """The proved values, by state and by step."""

    def __init__(self, question: Question, found: Verdict, context: Context, asked: Asked) -> None:
        self.mdp, self.objective = question.mdp, question.objective
        self._asked = asked.resolved(self.mdp, self.objective)
        self.optimal = question.policy is None
        (certificate, _, policy, action_values, bias, *_), self.failure = found
        self.values: Floats = self._signed(certificate)
        self._error = certificate.error
        self.error_bound: float = context.vectors.largest(certificate.error)
        self._settings, (self.residuals, methods, *_) = context.settings, context.monitor
        self._deadline = context.budget.deadline
        self._deadline.stop()
        self.tol: float = self._settings.tol
        asked_for = self._settings.method
        self.method = " + ".join(methods) or asked_for.replace("auto", "graph_analysis")
        self.iterations: int = len(self.residuals)
        self._later_steps = LaterSteps(question, self.iterations)
        self._policy, self._action_values, self._bias = policy, action_values, bias
        self._reply = found.result.reply

    def _signed(self, certificate: Certificate) -> Floats:
        return 0.0 - certificate.values if self.objective.minimize else certificate.values + 0.0

    @property
    def reward(self) -> str | None:
        """The named reward that the values are of; None for the model's own."""
        return self._asked.reward if self.objective.has_rewards else None

    @property
    def sense_assumed(self) -> bool:
        """Whether the model, and not the question, said which of more and less is better."""
        return self._asked.minimize is None

    @property
    def errors(self) -> Floats:
        """The most that each value can be off."""
        return np.broadcast_to(self._error, len(self.values))

    @property
    def _later(self) -> Context:
        return Context.begin(self._settings)._replace(budget=Budget(self._deadline)).later()

    @property
    def start_value(self) -> float | None:
        """The expected value from the model's start; None if it has none."""
        start = self.mdp.start
        if start is None:
            return None
        with np.errstate(invalid="ignore"):
            return float((start[start > 0] * self.values[start > 0]).sum())

    def value(self, state: Any = BY_VARIABLES, step: int = 0, **variables: Any) -> float:
        """The value of the state with this name or these variables; with `horizon`, at `step`."""
        state, step = self._named_at(state, step, variables)
        return float(self.values_at(step)[self.mdp.state_index.position(state)])

    def values_at(self, step: int) -> Floats:
        """With `horizon`: what is still to come at `step`, discounted to it, within `tol`."""
        if step == 0 or self._checked_step(step, 1) is None:
            return self.values
        return self._signed(self._at(step).certificate)

    def _at(self, step: int) -> Result:
        result, failure = self._later_steps.at(step, self._later)
        if failure is not None:
            raise ConvergenceError(f"At step {step}: {failure.message}.")
        return result

    def _checked_step(self, step: int, beyond: int = 0) -> int | None:
        """Return the horizon."""
        horizon = self.objective.horizon
        end = math.inf if horizon is None else max(horizon + beyond, 1)
        if not (isinstance(step, int | Integral) and 0 <= step < end):
            raise ModelError(
                f"There is no step {step}: the horizon is {horizon}, and steps count from 0."
            )
        return horizon

    def _named_at(self, state: Any, step: int, variables: dict[str, Any]) -> tuple[Any, int]:
        """A named tuple may have a field that is called `step`."""
        if variables and "step" in getattr(self.mdp.states[0], "_fields", ()):
            variables, step = variables | {"step": step}, 0
        return self._named(state, variables), step

    def _named(self, state: Any, variables: dict[str, Any]) -> Any:
        """The state that was given by its name, or by its variables: as keywords, or in a dict."""
        if not variables:
            if state is BY_VARIABLES:
                raise ModelError("Say which state: give its name, or its variables as keywords.")
            fields = variable_names(self.mdp.states) if isinstance(state, Mapping) else ()
            if not fields or state.keys() != {*fields}:
                return state
            state, variables = BY_VARIABLES, {key: name_of(part) for key, part in state.items()}
        if state is not BY_VARIABLES:
            if "state" not in variable_names(self.mdp.states):
                raise ModelError(f"Give a state's name or its variables, not both: {[*variables]}.")
            variables = variables | {"state": state}
        return name_from(self.mdp.states, variables, "state")

    @cached_property
    @np.errstate(all="ignore")
    def bias(self) -> Floats:
        """With `average`: the expected total of reward less gain, from each state."""
        if self._bias is None:
            raise ModelError("Only the average reward has a bias; solve with average=True.")
        return self._signed(self._bias())

    def require_proof(self) -> None:
        """Raise `ConvergenceError` if a limit came before the proof."""
        if self.failure is None:
            return
        if self.failure.cause is Cause.UNSUPPORTED:
            raise ModelError(f"{self.failure.message}.")
        known = self.error_bound < math.inf
        bound = f"at most {bound_text(self.error_bound)}" if known else "not yet bounded"
        raise ConvergenceError(f"{self.failure.message}; the error is {bound}.", self)

    @np.errstate(all="ignore")
    def __getstate__(self) -> dict[str, Any]:
        """For pickling: what would be worked out later is worked out now."""
        later = {name: getattr(self, name) for name in ("_policy", "_action_values", "_bias")}
        kept = {name: value for name, value in self.__dict__.items() if name != "policy"}
        return kept | {name: work and Known(work) for name, work in later.items()}


class Known(Generic[T]):
    """Does `work` now, and later gives its result or raises its error again."""

    def __init__(self, work: Callable[[], T]) -> None:
        try:
            self._outcome: T | ConvergenceError = work()
        except ConvergenceError as error:
            self._outcome = error

    def __call__(self) -> T:
        if isinstance(self._outcome, ConvergenceError):
            raise self._outcome
        return self._outcome
