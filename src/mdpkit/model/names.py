"""Names of states and actions: any hashable values, in a fixed order."""

import difflib
from ast import literal_eval
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from numbers import Integral
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.observations import name_of
from mdpkit.model.variables import Combinations, name_from, variable_names
from mdpkit.runtime.caching import cached_property


class NameIndex:
    """Finds the position of a name."""

    def __init__(self, names: Sequence[Any], kind: str) -> None:
        self.names = names
        self.kind = kind

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _positions_by_text(self) -> dict[str, int]:
        return {str(name): position for position, name in enumerate(self.names)}

    def find(self, name: Any) -> int | None:
        """The position of `name`, or None.

        Files and command lines hold text, so `"7"` finds `7`, and `7` finds `"7"`, where the name
        itself is absent. A dict of all its variables finds a name that has them.
        """
        if isinstance(name, Mapping):
            known = name and name.keys() == {*variable_names(self.names)}
            return self.find(name_of(name_from(self.names, name, self.kind))) if known else None
        if isinstance(self.names, range):
            if isinstance(name, str) and name.removeprefix("-").isdecimal() and len(name) < 20:
                name = int(name) if str(int(name)) == name else None
            whole = isinstance(name, Integral) or (isinstance(name, float) and name.is_integer())
            return self.names.index(int(name)) if whole and int(name) in self.names else None
        if isinstance(self.names, Combinations):
            found = self.names.find(name)
            if found is not None or not isinstance(name, str):
                return found
            with suppress(ValueError, SyntaxError):
                return self.names.find(literal_eval(name))
            return None
        if not isinstance(name, Hashable):
            return None
        found = self._positions.get(name)
        return self._positions_by_text.get(str(name)) if found is None else found

    def position(self, name: Any) -> int:
        """The position of `name`; a `ModelError` says what the names are."""
        found = self.find(name)
        if found is None and isinstance(name, Mapping) and variable_names(self.names):
            name = name_from(self.names, name, self.kind)
        if found is None:
            raise ModelError(unknown_name(self.kind, name, self.names))
        return found


def unknown_name(kind: str, name: Any, names: Iterable[Any]) -> str:
    """A message for a name that is not among `names`."""
    if isinstance(names, Combinations) and (stray := names.stray_part(name)):
        return f"There is no {kind} {name!r}: {stray}."
    known = [str(known) for known in islice(names, 5000)]
    word = isinstance(name, str) and not name.isdecimal()
    if word and (close := difflib.get_close_matches(name, known, n=1)):
        return f"There is no {kind} {name!r}. Did you mean {close[0]!r}?"
    listed = ", ".join(known[:8]) + (", ..." if len(known) > 8 else "")
    return f"There is no {kind} {name!r}. The model has: {listed or 'none'}."


def ordered_names(seen: Iterable[Any]) -> Sequence[Any]:
    """Distinct names: integers by value, any others by first appearance."""
    names = list(dict.fromkeys(seen))
    if not all(isinstance(name, Integral) and not isinstance(name, bool) for name in names):
        return tuple(names)
    numbers = sorted(map(int, names))
    if numbers and numbers[-1] - numbers[0] == len(numbers) - 1:
        return range(numbers[0], numbers[-1] + 1)
    return tuple(numbers)


def given_names(names: Iterable[Any], kind: str) -> Sequence[Any]:
    """A private copy of a user's `states=` or `actions=`, checked for repeats."""
    if isinstance(names, range):
        return names
    try:
        copy = tuple(names.tolist() if hasattr(names, "tolist") else names)
        distinct = set(copy)
    except TypeError as error:
        raise ModelError(f"{kind}s= must list hashable names: {error}") from None
    if len(distinct) < len(copy):
        for name in copy:
            if name not in distinct:
                raise ModelError(f"{kind}s= lists {name!r} twice; give each {kind} one name.")
            distinct.remove(name)
    return copy
