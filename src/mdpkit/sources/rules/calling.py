"""Calling users' rules on slices of the box of all variables, each along its own axis."""

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import count, product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats
from mdpkit.model.names import unknown_name
from mdpkit.runtime import tuning
from mdpkit.runtime.memory import require_memory
from mdpkit.runtime.threads import each_in_parallel, useful_threads
from mdpkit.sources.rules.declaring import Variable, normalised

T = TypeVar("T")
Axes = frozenset[int]
Arguments = dict[str, Any]

ELEMENTWISE = (
    "Rules get arrays, and must work on each element by itself: use np.minimum, np.maximum, "
    "np.where, & and | in place of Python's min, max, if, and and or. For a rule in plain Python, "
    "use from_function."
)
_IN_PLACE = "Write x = x + a in place of x += a, since each variable has its own shape."
_EVERYWHERE = (
    "Rules are called on all combinations of the variables, also those that are not allowed. Keep "
    "indices and arguments in range with np.clip."
)
_SYMPTOMS = (
    *("truth value", "Python scalars", "scalar index", "unhashable", "broadcast", "inhomogeneous"),
    *("__round__", "out of bounds for array of dimension", "multidimensional key", "not a scalar"),
)


class Rule:
    """A user's function of some variables. It returns an array, or a dict of arrays or lists."""

    def __init__(self, function: Any, what: str, names: Iterable[str]) -> None:
        if not callable(function):
            raise ModelError(f"{what} must be a function of the variables; it is {function!r:.60}.")
        self._function, self.what, names = function, what, [*names]
        parameters = inspect.signature(function).parameters
        for name, parameter in parameters.items():
            named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if named and name not in names and parameter.default is parameter.empty:
                cure = unknown_name("variable for it called", name, names)
                cure += " Only with horizon= may rules other than labels take t." * (name == "t")
                raise ModelError(f"{what} takes {name!r}. {cure}")
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.names = [name for name in names if name in parameters or (takes_all and name != "t")]

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self._function(**{name: arguments[name].copy() for name in self.names})
        except (ValueError, TypeError, IndexError) as error:
            if any(symptom in str(error) for symptom in _SYMPTOMS):
                cure = _IN_PLACE if "output operand" in str(error) else ELEMENTWISE
                raise ModelError(f"{self.what} failed: {error!s:.100} {cure}") from error
            error.add_note(_EVERYWHERE)
            raise

    def holds(self, arguments: Mapping[str, Any]) -> Any:
        return self.truth(self(arguments))

    def truth(self, found: Any, key: str = "") -> Any:
        """What it `found`, as booleans. Any other number would count as true."""
        array = np.asarray(found)
        if array.dtype == bool:
            return array
        for odd in array[(array != 0) & (array != 1)].ravel()[:1].tolist():
            raise ModelError(
                f"{self.what}{key and f' returns {key!r}, which'} must be true or false, but is "
                f"{odd!r} somewhere. Compare, as in x > 0; for a chance, add a noise."
            )
        return array == 1


class Slice(NamedTuple):
    """A run of a table's cells in C order, with all the values of its noises."""

    cells: range
    shape: tuple[int, ...]  # along every axis
    arguments: Arguments


class Box:
    """The axes are the step's if there is a horizon, and the state, action and noise variables'.

    The step is listed as the first of the state variables.
    """

    def __init__(
        self, variables: list[list[Variable]], horizon: int | None, show: Callable[[str], None]
    ) -> None:
        (state, action, noise), self._show = variables, show
        self.timed = horizon is not None
        if horizon is not None:
            require_memory(8 * horizon, f"A horizon of {horizon:,} steps")
            state = [Variable(np.arange(horizon), "t"), *state]
        self.state, self.action, self.noise = state, action, noise
        self.variables = [*state, *action, *noise]
        self.shape = tuple(len(variable.values) for variable in self.variables)
        self._lines = (1 - 2 * np.eye(len(self.shape), dtype=int)).tolist()  # a shape for each axis
        self.noise_axes = frozenset(range(len(state) + len(action), len(self.shape)))
        self.known = [variable.name for variable in (*state, *action)]
        self.chance_rules = {
            axis: Rule(v.chances, f"The rule for the noise {v.name!r}", [*self.known, v.name])
            for axis, v in enumerate(self.variables)
            if callable(v.chances)
        }

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_show": None}  # a finished model only draws from its rules

    def during(self, steps: range) -> "Box":
        """With only these steps."""
        if not self.timed:
            return self
        part, t = copy.copy(self), Variable(np.array(steps), "t")
        part.state, part.variables = [t, *self.state[1:]], [t, *self.variables[1:]]
        part.shape, part._show = (len(steps), *self.shape[1:]), self._show
        return part

    @property
    def n_steps(self) -> int:
        return self.shape[0] if self.timed else 1

    def arguments(self, chosen: Sequence[Any]) -> Arguments:
        """Each variable's `chosen` values, along its own axis."""
        each = zip(self.variables, chosen, self._lines, strict=True)
        return {variable.name: variable.values[own].reshape(line) for variable, own, line in each}

    def size(self, axes: Iterable[int]) -> int:
        return math.prod(self.shape[axis] for axis in axes)

    def along(self, axes: Axes) -> list[int]:
        """The shape of a table of these axes, among all the others."""
        return [size if axis in axes else 1 for axis, size in enumerate(self.shape)]

    def chances(self, noises: Axes, arguments: Arguments) -> Floats:
        """The joint probabilities of these noises; NaN where a rule's are no distribution."""
        each = []
        for axis in sorted(noises):
            variable = self.variables[axis]
            if rule := self.chance_rules.get(axis):
                each.append(_chances_from(rule, arguments, variable.name, axis))
            else:
                each.append(np.reshape(variable.chances, arguments[variable.name].shape))  # type: ignore[arg-type]
        return reduce(np.multiply, each) if each else np.ones([1] * len(self.shape))

    def holds_whole_states(self, axes: Axes) -> bool:
        """Whether no slice of this table parts a state's actions."""
        return self.size(axis for axis in axes if axis >= len(self.state)) <= tuning.RULE_SLICE

    def each_slice(self, axes: Axes, work: Callable[[Slice], T]) -> list[T]:
        """Over the table of `axes`, in slices that fit in a cache, on all cores.

        The other variables stay at their first values.
        """
        cut, outcomes = sorted(axes - self.noise_axes), self.size(axes & self.noise_axes)
        require_memory(100 * outcomes, f"Trying all {outcomes:,} joint values of the noises")
        cells, chosen = 1, [slice(None) if a in axes else slice(1) for a in range(len(self.shape))]
        while cut and cells * self.shape[cut[-1]] * outcomes <= tuning.RULE_SLICE:
            cells *= self.shape[cut.pop()]
        steps = [1] * (len(cut) - 1) + [max(tuning.RULE_SLICE // (cells * outcomes), 1)]
        starts = [range(0, self.shape[axis], step) for axis, step in zip(cut, steps, strict=False)]

        def visit(start: tuple[int, ...]) -> T:
            own, first = [*chosen], 0
            for axis, begin, step in zip(cut, start, steps, strict=False):
                own[axis], first = slice(begin, begin + step), first * self.shape[axis] + begin
            shape = tuple(
                len(range(size)[part]) for size, part in zip(self.shape, own, strict=True)
            )
            run = range(first * cells, first * cells + math.prod(shape) // outcomes)
            self._show(f"calling the rules: {next(begun) / len(every):.0%} of {cases:,} cases")
            return work(Slice(run, shape, self.arguments(own)))

        every, begun, cases = [*product(*starts)], count(), self.size(axes)
        return each_in_parallel(visit, every, useful_threads(cases))

    def table(self, axes: Axes, dtype: type, cell: Callable[[Arguments], Any], what: str) -> Any:
        """`cell` for every value of `axes`, in C order."""
        require_memory(self.size(axes) * np.dtype(dtype).itemsize, what)
        table: Any = np.empty(
            (self.size(axes - self.noise_axes), self.size(axes & self.noise_axes)), dtype
        )

        def fill(part: Slice) -> None:
            own = table[part.cells.start : part.cells.stop]
            own.reshape(part.shape)[...] = cell(part.arguments)

        self.each_slice(axes, fill)
        return table.ravel()


def _chances_from(rule: Rule, arguments: Arguments, noise: str, axis: int) -> Floats:
    """NumPy is slow along a short last axis, as a noise's is, so the rule gets the longest last."""
    order = np.argsort(np.broadcast_shapes(*(a.shape for a in arguments.values())), kind="stable")
    turned, back = {name: a.transpose(order) for name, a in arguments.items()}, np.argsort(order)
    found = np.broadcast_arrays(np.asarray(rule(turned), float), turned[noise])[0]
    return normalised(found, back[axis]).transpose(back)
