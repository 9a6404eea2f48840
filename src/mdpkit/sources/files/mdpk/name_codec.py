"""Names of any ordinary kind as JSON, without pickling."""

import datetime
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from mdpkit.model.variables import Combinations, positions, record, variable_names


@dataclass
class _Records:
    """Named tuples of one type, which JSON would take for plain ones."""

    names: Sequence[Any]

    def parts(self) -> list[Any]:
        return [type(self.names[0]).__name__, self.names[0]._fields, self.names]


def with_fields(names: Sequence[Any]) -> Any:
    """`names`, in a form that keeps their variables when it is encoded."""
    return _Records(names) if isinstance(names, tuple) and variable_names(names) else names


def _records(parts: Any) -> tuple[Any, ...]:
    kind, fields, names = _tuples(parts)
    return tuple(record(kind, fields, name) for name in names)


def _combinations(listed: Any) -> Combinations:
    variables = {name: np.array(values) for name, values in listed}
    for name, values in variables.items():
        plain = isinstance(name, str) and values.ndim == 1 and values.dtype.kind in "ifU"
        with np.errstate(all="ignore"):
            if not plain or (positions(values, values) != np.arange(len(values))).any():
                raise ValueError(f"the variable {name!r} is amiss")
    if not 0 < len(variables) == len(listed):
        raise ValueError("the variables are amiss")
    return Combinations(variables)


# By tag: the type, how its values are written, and how they are read. A datetime is also a date.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "variables": (
        Combinations,
        lambda names: [(name, values.tolist()) for name, values in names.variables.items()],
        _combinations,
    ),
    "records": (_Records, _Records.parts, _records),
    "range": (range, lambda r: [r.start, r.stop, r.step], lambda ends: range(*ends)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "fraction": (Fraction, lambda f: [f.numerator, f.denominator], lambda pair: Fraction(*pair)),
    "decimal": (Decimal, str, Decimal),
    "complex": (complex, lambda z: [z.real, z.imag], lambda pair: complex(*pair)),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "frozenset": (
        frozenset,
        lambda items: sorted(items, key=repr),
        lambda x: frozenset(_tuples(x)),
    ),
}


def encode(value: Any) -> tuple[bytes, set[str]]:
    """JSON in which lists stand for tuples, and the types that could only be written as text."""
    foreign = set()

    def tagged(name: Any) -> Any:
        if isinstance(name, np.generic):
            return name.item()
        for tag, (kind, write, _) in _TAGGED.items():
            if isinstance(name, kind):
                return {tag: write(name)}
        foreign.add(type(name).__name__)
        return str(name)

    return json.dumps(value, default=tagged, separators=(",", ":")).encode(), foreign


def decode(data: bytes) -> Any:
    """The value that `encode` was given."""
    return _tuples(json.loads(data, object_hook=_untagged))


def _untagged(tagged: dict[str, Any]) -> Any:
    ((tag, value),) = tagged.items()
    return _TAGGED[tag][2](value)


def _tuples(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(map(_tuples, value)) if list in map(type, value) else tuple(value)
