"""A table, and the tables that are held as Python rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.names import NameIndex, ordered_names, unknown_name
from mdpkit.sources.drafting import positions_in
from mdpkit.sources.table import columns
from mdpkit.sources.table.cells import cell_fault, is_blank, parse_number, parse_truth, without_unit

HEADER = -1  # as a row
BLANK, UNKNOWN = -1, -2  # as a name
_FORM = "(state, action, next_state, probability, reward[, done])"


class Coded(NamedTuple):
    """Columns of names, as positions in one list of them. A blank cell is -1."""

    names: Sequence[Any]
    codes: Sequence[Ints]


@dataclass(frozen=True)
class Table:
    """Cells by column, below their headers."""

    headers: Sequence[Any]
    cells: Sequence[Any]
    place: Callable[[int], str]  # where a row stands, such as "model.csv, line 7"
    roles: Mapping[str, int] = field(default_factory=dict)  # the columns' positions

    def coded(self, *positions: int) -> Coded:
        """The names in these columns: integers by value, others by first appearance."""
        return coded_objects([self.cells[position] for position in positions])

    def numbers(self, position: int) -> Floats:
        """A column's numbers, with NaN for each cell that holds none."""
        cells = self.cells[position]
        plain = {*map(type, cells)} == {float}
        return np.array(cells if plain else [*map(as_number, cells)], float)

    def positions(self, role: str, index: NameIndex, others: Mapping[Any, int] = {}) -> Ints:
        """Each row's name, under `recoding`."""
        names, (codes,) = self.coded(self.roles[role])
        return recoding(names, index, others)[codes]

    def unknown(self, row: int, role: str, index: NameIndex) -> str:
        """What to say of a name that is not in `index`."""
        (name,), _ = self.take(np.array([row])).coded(self.roles[role])
        return unknown_name(index.kind, name, index.names)

    def take(self, rows: Ints) -> Self:
        """These rows, which keep their places."""
        return replace(
            self,
            cells=[self._gathered(column, rows) for column in self.cells],
            place=lambda row: self.place(int(rows[row]) if 0 <= row < len(rows) else HEADER),
        )

    def with_numbers(self, role: str, numbers: Ints) -> Self:
        """With one more column."""
        roles = {**self.roles, role: len(self.cells)}
        cells = [*self.cells, self._column(numbers)]
        return replace(self, headers=[*self.headers, role], cells=cells, roles=roles)

    def _column(self, numbers: Ints) -> Any:
        return numbers.tolist()

    def _gathered(self, column: Any, rows: Ints) -> Any:
        return [column[row] for row in rows.tolist()]

    @property
    def chance_role(self) -> str:
        """Of the column that every transition fills in."""
        return "probability" if "probability" in self.roles else "high"

    @property
    def paid(self) -> list[str]:
        """The roles of the columns of rewards or costs."""
        return [*filter(columns.is_paid, self.roles)]

    @property
    def unused(self) -> dict[int, Any]:
        """The headers that have no role, by position."""
        used = self.roles.values()
        return {
            at: header for at, header in enumerate(self.headers) if header != "" and at not in used
        }

    def as_model(self, given: Mapping[str, str], required: Sequence[str] | None = None) -> Self:
        """With its columns' roles, none of which may leave out what bears on the answer."""
        place = self.place(HEADER)
        required = [*given, *columns.MODEL_ROLES] if required is None else required
        at = {columns.role_of(header, given): at for at, header in enumerate(self.headers)}
        ends = "probability" in required and at.keys() >= {*columns.ENDS}
        if ends := ends and self.says_something(at["high"], False):
            required = [role for role in required if role != "probability" or role in given]
        roles = columns.find_roles(self.headers, given, required, place)
        if not ends:  # one end alone, or one beside rewards, is no interval
            roles = {role: at for role, at in roles.items() if role not in columns.ENDS}
        table = replace(self, roles=roles)
        table.refuse_second_amount(given, table.unused)
        for position, header in table.unused.items():
            if columns.simplified(header) == "idoutcome":
                raise ModelError(
                    f"{place}: the idoutcome column makes this a set of sampled models, not one "
                    "MDP. Keep the rows of one outcome, and delete that column."
                )
            if columns.names_rule(header) and self.says_something(position, True):
                cure = "Delete the column, or rename it if it is only a remark"
                if columns.role_of(header, given) in columns.ENDS:
                    cure += "; an interval of probabilities needs both low and high"
                raise ModelError(
                    f"{place}: the column {header!r} seems to bear on the answer, but would be "
                    f"left out. {cure}."
                )
        return table

    def refuse_second_amount(self, given: Mapping[str, str], unread: Iterable[int]) -> None:
        """Both a reward and a cost; or an `unread` amount, unless the user has chosen another."""
        role, *rivals = [role for role in columns.PAYING if role in self.roles] or ["reward"]
        found = [self.roles[rival] for rival in rivals]
        if self.paid and given.keys().isdisjoint(columns.PAYING):
            amounts = (at for at in unread if columns.names_amount(self.headers[at]))
            found += [at for at in amounts if self.holds_amounts(at)]
        if found:
            second, own = self.headers[found[0]], self.headers[self.roles.get(role, found[0])]
            raise ModelError(
                f"{self.place(HEADER)}: it is unclear what a step pays, as the column {second!r} "
                f"holds a second amount. {columns.as_named(second)}. Or put the net amount in "
                f"{own!r}, and {columns.naming(role, own)}."
            )

    def no_number(self, row: int, position: int) -> str:
        """What to say of a cell that should hold a number."""
        cell = self.cells[position][row]
        shown = "empty" if is_blank(cell) and not isinstance(cell, float) else repr(cell)
        words = cell_fault(cell) or f"{shown}. Give a number, such as 0, 0.25, 25% or 1/4."
        return f"the {self.headers[position]} is {words}"

    def holds_amounts(self, position: int) -> bool:
        """Whether any cell is a number other than 0, even one with a unit, such as `5 USD`."""
        return self.says_something(position, False, without_unit)

    def says_something(self, position: int, rule: bool, tidy: Callable[[str], str] = str) -> bool:
        @cache  # a long column of text repeats itself
        def says(cell: str) -> Any:
            text = tidy(cell)
            return parse_number(text) or parse_number(text, ",") or (rule and parse_truth(text))

        return any(map(says, map(str, self.cells[position])))


class Book(NamedTuple):
    """The long table, and any tables that give its rewards."""

    transitions: Table
    rewards: Sequence[Table] = ()
    notes: Sequence[str] = ()
    discount: float | None = None


def coded_objects(columns: Sequence[Sequence[Any]]) -> Coded:
    """Columns of any hashable names, where None and NaN are blanks."""
    try:
        seen = dict.fromkeys(chain.from_iterable(zip(*columns, strict=True)))
    except TypeError as error:
        raise ModelError(f"Names must be hashable ({error}); use tuples for lists.") from None
    blanks = [name for name in seen if name is None or name != name]
    for blank in blanks:
        del seen[blank]
    names = ordered_names(n.item() if isinstance(n, np.generic) else n for n in seen)
    codes = [positions_in(column, [*blanks, *names]) - len(blanks) for column in columns]
    return Coded(names, [np.maximum(column, -1) for column in codes])


def recoding(names: Sequence[Any], index: NameIndex, others: Mapping[Any, int] = {}) -> Ints:
    """From the codes of `names` to their places in `index` or `others`; else BLANK or UNKNOWN."""
    known = [others.get(n, UNKNOWN) if (at := index.find(n)) is None else at for n in names]
    return np.array([*known, BLANK], np.int64)


def as_number(cell: Any) -> float | None:
    """The number in a Python object, if it holds one."""
    if isinstance(cell, str):
        return parse_number(cell)
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def listed_rows(table: Any) -> Any:
    """A list of rows, unless `table` is held by column."""
    if isinstance(table, Mapping) or hasattr(type(table), "columns"):
        return table
    if isinstance(table, str | bytes) or not isinstance(table, Iterable):
        raise ModelError(f"Give {_FORM} rows or a data frame, not {table!r}. For a file, use load.")
    if isinstance(table, np.ndarray) and table.dtype.names:
        return {header: table[header].tolist() for header in table.dtype.names}
    return _numeric_rows(table) if isinstance(table, np.ndarray) else list(table)


def tuple_table(rows: list[Any]) -> Table:
    """Rows in the standard order."""
    if not {*map(type, rows)} <= {tuple, list} or {*map(len, rows)} not in ({5}, {6}):
        rows = [*map(_padded, rows, range(len(rows)))]
    headers = columns.STANDARD_ORDER[: len(rows[0]) if rows else None]
    return Table(headers, [[*map(itemgetter(i), rows)] for i in range(len(headers))], listed_place)


def row_places(table: str, row: str, first: int = 0) -> Callable[[int], str]:
    """Names the header by `table`, and each row by `row` and its number."""
    return lambda at: table if at == HEADER else f"{row} {at + first}"


def listed_place(row: int) -> str:
    return "The table" if row == HEADER else f"rows[{row}]"


def are_tuples(rows: Any) -> bool:
    """Whether what `listed_rows` gave has no headers, and so needs no Polars."""
    return isinstance(rows, list) and not (rows and all(isinstance(row, Mapping) for row in rows))


def _numeric_rows(array: Any) -> list[Any]:
    """An array's rows. One of floats holds its states and actions as floats too."""
    cells = array.astype(object)
    if array.ndim == 2 and array.dtype.kind == "f" and not np.modf(array[:, :3])[0].any():
        cells[:, :3] = array[:, :3].astype(np.int64)
    return list(cells)


def _padded(row: Any, number: int) -> tuple[Any, ...]:
    cells = tuple(row) if isinstance(row, Iterable) and not isinstance(row, str) else ()
    if len(cells) not in (1, 5, 6):
        raise ModelError(f"rows[{number}] is {row!r}; give {_FORM}.")
    return cells + (None,) * (6 - len(cells))
