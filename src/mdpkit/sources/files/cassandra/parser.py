"""The statements of Cassandra's format."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats
from mdpkit.model.defaults import checked_discount
from mdpkit.model.faults import MOST_LISTED, Faults
from mdpkit.model.names import NameIndex, given_names, unknown_name
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.files.cassandra.rules import ANY, AXES, UNKNOWN, Rules
from mdpkit.sources.files.numerals import parse_real, parse_reals

_HEAD = re.compile(
    r"(?<!\S)(?:(?P<table>[TOR])\s*:\s*(?P<fields>[^\s:]+(?:\s*:\s*[^\s:]+)*)|(?P<setting>"
    r"discount|values|states|actions|observations|agents|start(?:\s+(?:include|exclude))?)\s*:)"
)
_MANY_LINES = 5_000  # fewer are read one by one before Polars would have loaded
_BYTES_PER_PAIR = 150


class _Statement(NamedTuple):
    keyword: str
    fields: list[str]  # between the colons
    words: list[str]  # after them
    line: int
    end: int | None  # where the next one begins


class Specification:
    """What a file says."""

    def __init__(self, text: str, file: str) -> None:
        self.discount: float | None = None
        self.minimize = False
        self.names: dict[str, NameIndex] = {}
        self.tables: dict[str, Rules] = {}
        self._start: Floats | None = None
        self._found = cache(self._find)  # large files name each state on many lines
        self._misses = 0
        problems = Faults()
        for statement in self._outside_cells(re.sub(r"#.*", "", text), file):
            try:
                self._apply(statement)
            except ModelError as error:
                problems.add(f"{file}, line {statement.line}: {error}")
                if statement.keyword in ("states", "actions", "agents") or not self.tables:
                    break  # nothing after this can be understood
        if not problems and not self.tables:
            problems.add(f"{file} has no `T:` lines. It is cut short, or in another format.")
        problems.raise_if_any()

    def size(self, kind: str) -> int:
        """How many there are; an MDP has one observation, which says nothing."""
        if kind not in self.names and kind != "observation":
            raise ModelError(f"`{kind}s:` must come before this line.")
        return len(self.names[kind].names) if kind in self.names else 1

    @property
    def start(self) -> Floats:
        n_states = self.size("state")
        return np.full(n_states, 1 / n_states) if self._start is None else self._start

    def _outside_cells(self, text: str, file: str) -> Iterator[_Statement]:
        """The statements. Once the names are settled, sound lines of one cell are set in bulk."""
        large = text.count("\n") > _MANY_LINES
        for statement in _statements(text, file):
            yield statement
            if large and self.tables and (end := statement.end):
                from mdpkit.sources.files.cassandra.cell_lines import take_cells

                line = 1 + text.count("\n", 0, end)
                rest = take_cells(text[end:], line, self.tables, self._find)
                yield from _statements(rest, file, line)
                return

    def _apply(self, statement: _Statement) -> None:
        keyword, words = statement.keyword, statement.words
        if keyword in AXES:
            self._fill(statement)
        elif keyword == "discount":
            self.discount = checked_discount(_number(words))
        elif keyword == "values":
            if " ".join(words).lower() not in ("reward", "rewards", "cost", "costs"):
                raise ModelError("expected `values: reward` or `values: cost`.")
            self.minimize = words[0].lower().startswith("cost")
        elif keyword == "agents":
            raise ModelError("this is a Dec-POMDP, of several agents, not an MDP.")
        elif keyword.startswith("start"):
            self._start = self._read_start(keyword, words)
        else:
            self._declare(keyword.removesuffix("s"), words)

    def _declare(self, kind: str, words: list[str]) -> None:
        if kind in self.names or self.tables:
            raise ModelError(f"declare the {kind}s once, before any T:, O: or R: line.")
        names: Sequence[Any] = given_names(words, kind)
        if len(words) == 1 and words[0].isdecimal():
            require_memory(float(words[0][:300]) * _BYTES_PER_PAIR, f"A model of so many {kind}s")
            names = range(int(words[0]))
        if not names:
            raise ModelError(f"there are no {kind}s. Give their number, or their names.")
        self.names[kind] = NameIndex(names, kind)

    def _find(self, kind: str, word: str) -> int:
        """Named things can be given by number too."""
        if word == "*":
            return ANY
        index = self.names[kind] if kind in self.names else NameIndex(range(1), kind)
        numbered = word.isdecimal() and len(word) < 19 and int(word) < len(index.names)
        if numbered and (isinstance(index.names, range) or index.find(word) is None):
            return int(word)
        return UNKNOWN if (found := index.find(word)) is None else found

    def _position(self, kind: str, word: str) -> int:
        if (found := self._found(kind, word)) != UNKNOWN:
            return found
        self._misses += 1
        if self._misses > MOST_LISTED:  # looking for what each meant would take hours
            raise ModelError(f"There is no {kind} {word!r}.")
        names = self.names[kind].names if kind in self.names else range(1)
        raise ModelError(unknown_name(kind, word, names))

    def _read_start(self, keyword: str, words: list[str]) -> Floats:
        n_states = self.size("state")
        if keyword == "start" and words == ["uniform"]:
            return np.full(n_states, 1 / n_states)
        named = all(self.names["state"].find(word) is not None for word in words)
        numeric = all(parse_real(word) is not None for word in words)
        lone = len(words) == 1 and words[0].isdecimal() and (n_states > 1 or words == ["0"])
        if keyword == "start" and numeric and not lone:
            return _numbers(words, n_states)
        if keyword == "start" and not named and not lone and len(words) == n_states:
            _numbers(words, n_states)  # names the word that spoils the distribution
        listed = np.zeros(n_states, bool)
        for position in (self._position("state", word) for word in words):
            listed[slice(None) if position == ANY else position] = True
        chosen = ~listed if keyword.endswith("exclude") else listed
        if not chosen.any():
            raise ModelError("this leaves no state to start in.")
        return chosen / np.count_nonzero(chosen)

    def _fill(self, statement: _Statement) -> None:
        keyword, fields, words, line, _ = statement
        if not self.tables:
            self._open_tables()
        table, axes = self.tables[keyword], AXES[keyword]
        if not words and len(fields) > 3:  # some writers put a colon before the number
            fields, words = fields[:-1], fields[-1:]
        if len(fields) > len(axes):
            raise ModelError(f"expected `{keyword}: {' : '.join(axes)} NUMBER`.")
        where = [*map(self._position, axes, fields)]
        rest = table.shape[len(where) :]
        if not rest:
            table.set(where, _number(words), line)
        elif keyword != "R" and words == ["uniform"]:
            table.set(where, 1 / rest[-1], line)
        elif keyword != "R" and words == ["identity"] and len(rest) == 2 and rest[0] == rest[1]:
            table.set_block(where, np.arange(rest[0]) * (rest[0] + 1), np.ones(rest[0]), line)
        elif math.prod(rest) == 1 and words != ["reset"]:
            table.set(where, _number(words), line)
        else:
            resets = keyword == "T" and len(rest) == 1 and words == ["reset"]
            values = self.start if resets else _numbers(words, math.prod(rest))
            table.set_block(where, np.flatnonzero(values), values[values != 0], line)

    def _open_tables(self) -> None:
        shapes = {keyword: (*map(self.size, axes),) for keyword, axes in AXES.items()}
        require_memory(math.prod(shapes["T"][:2]) * _BYTES_PER_PAIR, "A model of so many pairs")
        if math.prod(shapes["R"]) >= 2**63:
            raise ModelError("there are too many states, actions and observations to number.")
        self.tables = {keyword: Rules(shape) for keyword, shape in shapes.items()}


def _statements(text: str, file: str, line: int = 1) -> Iterator[_Statement]:
    previous = 0
    for head, following in pairwise(chain([None], _HEAD.finditer(text), [None])):
        end = following.start() if following else None
        words = text[head.end() if head else 0 : end].split()
        if head is None:
            if words:
                raise ModelError(f"{file}: found {words[0][:40]!r}; expected `discount:` or such.")
            continue
        line, previous = line + text.count("\n", previous, head.start()), head.start()
        fields = (head["fields"] or "").replace(":", " ").split()
        yield _Statement(head["table"] or head["setting"], fields, words, line, end)


def _number(words: list[str]) -> float:
    number = parse_real(words[0]) if len(words) == 1 else None
    return _numbers(words, 1)[0] if number is None else number


def _numbers(words: list[str], count: int) -> Floats:
    numbers = parse_reals(words)
    if len(numbers) != count:
        raise ModelError(f"found {len(numbers):,} numbers; expected {count:,}.")
    return numbers
