"""Names and numbers as text."""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.model.variables import Combinations, variable_names

if TYPE_CHECKING:
    from mdpkit.model.mdp import MDP

_ASCII_ARROWS = str.maketrans("↖↑↗←→↙↓↘", "`^/<>,v\\")
_COUNTED = {
    "value_iteration": "tuned sweep",
    "gauss_seidel": "tuned sweep",
    "policy_iteration": "improvement",
    "truncated_policy_iteration": "improvement",
    "krylov": "improvement",
    "backward_induction": "step",
}


def printable(name: Any, longest: int | None = None) -> str:
    """A name with its control characters spelt out, so that none can command a terminal."""
    text = str(name)
    if not text.isprintable():
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return text if longest is None or len(text) <= longest else text[: longest - 3] + "..."


def for_stdout(text: str) -> str:
    """With plain arrows, and other characters spelt out, where the output's encoding lacks them."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "↑".encode(encoding, "ignore"):
        text = text.translate(_ASCII_ARROWS)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def state_name(mdp: "MDP", state: int) -> str:
    """A state's name; on a grid over continuous states, its coordinates."""
    axes = mdp.about.axes
    if not axes:
        return _name(mdp.states, state)
    place = np.unravel_index(state, [len(axis.points) for axis in axes])
    return f"({', '.join(f'{axis.points[i]:.3g}' for axis, i in zip(axes, place, strict=True))})"


def action_name(mdp: "MDP", action: int) -> str:
    """What an action means if the model knows, or else its name; nothing for -1."""
    return "" if action < 0 else _name(mdp.about.action_words or mdp.actions, action)


def _name(names: Sequence[Any], position: int) -> str:
    """Of variables, only the values: a heading or an axis says what they are."""
    name = names[position]
    if not isinstance(names, Combinations) and not (
        hasattr(name, "_fields") and variable_names(names)
    ):
        return printable(name, 200)
    return _bracketed([*map(level_text, parts_of(name))])


def parts_of(name: Any) -> tuple[Any, ...]:
    """The values of a name's variables."""
    return name if isinstance(name, tuple) else (name,)


def level_text(value: Any) -> str:
    """A variable's value, without the noise in a float's last digits."""
    if isinstance(value, float):
        typed = abs(value) >= 1000 and value == round(value, 2)
        digits = 12 if typed else max(6, len(f"{abs(value):.0f}"))
        return f"{value + 0.0:.{min(digits, 12)}g}"
    return printable(value, 200)


def state_in_words(mdp: "MDP", state: int) -> str:
    """For a sentence, in which variables need their names."""
    if not (fields := variable_names(mdp.states)):
        return state_name(mdp, state)
    parts = zip(fields, parts_of(mdp.states[state]), strict=True)
    return _bracketed([f"{printable(field)}={level_text(part)}" for field, part in parts])


def action_heading(mdp: "MDP") -> str:
    """What `action_name` gives."""
    return _bracketed([*map(printable, variable_names(mdp.actions))] or ["action"])


def state_heading(mdp: "MDP") -> str:
    """What `state_name` gives."""
    return _bracketed([*map(printable, variable_names(mdp.states))] or ["state"])


def _bracketed(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def counted(count: int, noun: str) -> str:
    """Such as "1 state" and "1,000 states"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[str], most: int) -> str:
    """The first few, with commas between them, and dots for the rest."""
    first = [*islice(items, most + 1)]
    return ", ".join(first[:most] + ["..."] * (len(first) > most))


def percent(chance: float, digits: int = 2) -> str:
    """Never rounded up to a certainty."""
    text = brief(100 * chance, digits)
    return f">{100 - 10.0 ** (2 - digits):g}%" if chance < 1 and float(text) == 100 else f"{text}%"


def method_name(method: str) -> str:
    """A method's name as people write it."""
    return method.replace("gauss_seidel", "Gauss-Seidel").replace("_", " ")


def work_done(method: str, iterations: int) -> str:
    """The solver's count, in its unit. A tuned sweep is worth many of the book's plain ones."""
    if method in _COUNTED:
        return counted(iterations, _COUNTED[method])
    return counted(iterations, "iteration") + " in all" * (" + " in method)


def bound_text(bound: float) -> str:
    """Two digits, rounded up so that it is still a bound."""
    return f"{float(Context(2, ROUND_CEILING).create_decimal(repr(bound))):.2g}"


@dataclass(frozen=True)
class Digits:
    """Writes values with as many digits as `tol` asks for, and no more than `bound` supports."""

    bound: float = 0.0
    tol: float = 1e-6
    largest: float = 1.0  # the size of the largest finite value
    relative: bool = False  # probabilities are proved relative to their own size

    def __call__(self, value: float, beside: float = 0.0) -> str:
        """A difference or a mean is only as precise as the values `beside` it, its terms."""
        value = float(value)
        if not math.isfinite(value):
            return str(value)
        error, size = self._error(max(abs(value), abs(beside))), abs(value)
        if size <= error:
            return "0"
        step = max(error, self.tol * min(1.0, size), 1e-15 * size, 1e-323)
        decimals = math.floor(1e-9 - math.log10(step))
        # A round number within the error is the likelier truth: 1, rather than 0.999999.
        for short in range(decimals - 16, decimals + 1):
            gap = abs(_round(value, short) - value)
            if gap <= 1e-14 * size or (gap <= error and short <= decimals - 3):
                return _rounded(value, short)
        return _rounded(value, decimals)

    def _error(self, size: float) -> float:
        """The bound is for the worst state; where it shows the promise kept, that may say more."""
        if not math.isfinite(self.bound):
            return 0.0
        if self.bound > self._promise(self.largest):
            return self.bound
        return min(self.bound, self._promise(size))

    def _promise(self, size: float) -> float:
        if self.relative:
            return self.tol * size
        return max(self.tol * min(1.0, self.largest), 1e-12 * size)


def grouping(value: float) -> str:
    """The part of a format that sets thousands apart, from five digits up."""
    return "," if abs(value) >= 10_000 else ""


def _round(value: float, decimals: int) -> float:
    try:
        return round(value, decimals)
    except OverflowError:  # the largest doubles round up to infinity
        return value


def _rounded(value: float, decimals: int) -> str:
    value = _round(value, decimals) + 0.0  # never -0
    if value == 0 or 1e-4 <= abs(value) < 1e12:
        return f"{value:{grouping(value)}.{max(decimals, 0)}f}"
    return np.format_float_scientific(value, trim="-")


def aligned(values: Iterable[float], digits: int = 3) -> list[str]:
    """Brief values with the same decimals, unless that would hide most of the small ones."""
    numbers = np.fromiter(values, float) + 0.0
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    if not len(sizes) or sizes.max() >= 1e4 or sizes.min() < max(sizes.max() / 200, 1e-3):
        return [brief(number, digits) for number in numbers]
    most = max(0, min(digits, digits - 1 - math.floor(math.log10(sizes.max()))))
    decimals = next(d for d in range(most + 1) if (sizes.round(d) == sizes.round(most)).all())
    return [f"{number:.{decimals}f}" for number in numbers]


def brief(value: float, digits: int = 3) -> str:
    """A few significant digits, for a cell of a map or a label in a picture."""
    whole = 10 ** (digits - 1) <= abs(value) < 1e9
    return f"{value:{grouping(value)}.0f}" if whole else f"{value + 0.0:.{digits}g}"
