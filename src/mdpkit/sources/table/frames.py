"""Tables held as Polars columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import polars as pl

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.runtime.caching import cached_property
from mdpkit.sources.table.cells import is_blank, parse_number
from mdpkit.sources.table.columns import is_numeric
from mdpkit.sources.table.numbering import as_array, coded_series
from mdpkit.sources.table.rows import HEADER, Coded, Table, as_number, listed_place, row_places

_TWO_READINGS = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"  # 1,234 and 1.234


@dataclass(frozen=True)
class FrameTable(Table):
    """With `typed_in`, names are text as people type it, or integers if all of them spell one."""

    cells: Sequence[pl.Series]
    typed_in: bool = False
    usual_mark: str | None = "."  # the decimal mark, where no number shows it
    titles: Sequence[str] = ()  # the text above and below the table
    guessed_header: bool = False  # it is only the likeliest row of a text or a sheet
    spanned: bool = False  # a "To" stood above the headers, which are therefore next states

    @property
    def height(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    def _column(self, numbers: Ints) -> pl.Series:
        return pl.Series(numbers)

    def _gathered(self, column: pl.Series, rows: Ints) -> pl.Series:
        return column.gather(rows)

    def filled(self, position: int) -> Bools:
        """Which of a column's cells hold anything."""
        column = self.cells[position]
        if column.dtype == pl.String:
            return (column.str.strip_chars() != "").fill_null(False).to_numpy()
        if column.dtype.is_numeric():
            return ~np.isnan(self.numbers(position))
        return np.array([not is_blank(cell) for cell in column.to_list()], bool)

    def trimmed(self) -> Self:
        """Without the columns that have neither a header nor a cell."""
        return self.select([at for at, h in enumerate(self.headers) if h or self.filled(at).any()])

    def select(self, kept: Sequence[int]) -> Self:
        """These columns, in this order."""
        headers = [self.headers[at] for at in kept]
        return replace(self, headers=headers, cells=[self.cells[at] for at in kept])

    def below(self, headers: Sequence[str]) -> Self:
        """Under these headers, for a table whose first row was taken for its own."""
        return replace(
            self,
            headers=headers,
            cells=[series([h, *c]) for h, c in zip(self.headers, self.cells, strict=True)],
            place=lambda row: self.place(max(row - 1, HEADER)),
        )

    def coded(self, *positions: int) -> Coded:
        columns = [self.cells[position] for position in positions]
        return coded_series([*map(_spelt, columns)] if self.typed_in else columns, self.typed_in)

    def numbers(self, position: int) -> Floats:
        column = self.cells[position]
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return as_array(column.cast(pl.Float64))
        if column.dtype != pl.Object:
            return self._typed_numbers(_typed(column))
        numbers = np.array(
            [None if type(c) is str else as_number(c) for c in column.to_list()], float
        )
        return np.where(np.isnan(numbers), self._typed_numbers(_typed(column)), numbers)

    def leniently(self, position: int) -> Floats:
        """A first look at a column, before the columns that show the decimal mark are known."""
        return replace(self, usual_mark=".").numbers(position)

    def _typed_numbers(self, text: pl.Series) -> Floats:
        unsure = text.str.contains(_TWO_READINGS)
        plain = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        odd = ((unsure | plain.is_null()) & text.is_not_null()).arg_true()
        spellings, numbers = text.gather(odd), plain.to_numpy(writable=True)
        read = {spelling: self._number(spelling) for spelling in spellings.unique()}
        numbers[odd.to_numpy()] = np.array([*map(read.get, spellings)], float)
        if self._mark is None:
            self._refuse_unsure(text, unsure)
        return numbers

    def _number(self, text: str) -> float | None:
        first, second = ",." if self._mark == "," else ".,"
        number = parse_number(text, first)
        return parse_number(text, second) if number is None else number

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, as shown by the numbers that can be read in only one way."""
        shown = set()
        for role, position in self.roles.items():
            if is_numeric(role) and self.cells[position].dtype in (pl.String, pl.Object):
                text = _typed(self.cells[position])
                sure = text.filter(~text.str.contains(_TWO_READINGS))
                shown |= {m for m in ".," if sure.str.contains(rf"^[^{m}]*[{m}]\d+[^\d.,]*$").any()}
        return self.usual_mark if not shown else shown.pop() if len(shown) == 1 else None

    def _refuse_unsure(self, text: pl.Series, unsure: pl.Series) -> None:
        if unsure.any():
            row = unsure.arg_true()[0]
            raise ModelError(
                f"{self.place(row)}: {text[row]!r} may have a decimal mark or a thousands "
                "separator, and the other numbers do not settle it. Leave out thousands "
                "separators, or add a 0 after the last decimal."
            )


def series(cells: Iterable[Any]) -> pl.Series:
    """Text, or else the objects themselves, some of which Polars would alter, such as tuples."""
    cells = list(cells)
    text = {*map(type, cells)} <= {str, type(None)}
    return pl.Series(cells, dtype=pl.String if text else pl.Object)


def joined(columns: Sequence[pl.Series]) -> pl.Series:
    """One column after another."""
    if all(column.dtype.is_numeric() for column in columns):
        return pl.concat([c.to_frame("") for c in columns], how="vertical_relaxed").to_series()
    if len({column.dtype for column in columns}) == 1 and columns[0].dtype != pl.Object:
        return pl.concat(columns)
    return series(chain.from_iterable(column.to_list() for column in columns))


def spelling(cell: Any) -> str:
    """A cell as a name. A workbook's whole numbers come as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def line_of(cells: Sequence[Any]) -> str:
    """A row's cells, as one text."""
    return " ".join(spelling(cell) for cell in cells if cell not in (None, ""))


def _spelt(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    return series(None if is_blank(cell) else spelling(cell) for cell in column.to_list())


def _typed(column: pl.Series) -> pl.Series:
    """The cells that hold text."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        column = series(cell if type(cell) is str else None for cell in column.to_list())
    return column.cast(pl.String).str.strip_chars()


def record_table(
    records: Sequence[Mapping[Any, Any]], place: Callable[[int], str], typed_in: bool = False
) -> FrameTable:
    """A row for each dict."""
    headers = [*dict.fromkeys(chain.from_iterable(records))]
    return FrameTable(
        headers, [series(row.get(h) for row in records) for h in headers], place, typed_in=typed_in
    )


def frame_sheets(table: Any) -> dict[Any, FrameTable]:
    """The tables in a frame, a list of dicts, a dict of columns or a dict of frames."""
    if isinstance(table, list):
        return {"": record_table(table, listed_place)}
    if not isinstance(table, Mapping):
        return {"": _frame_table(table, row_places("The table", "row"))}
    if table and all(hasattr(type(frame), "columns") for frame in table.values()):
        places = {key: row_places(f"rows[{key!r}]", f"rows[{key!r}], row") for key in table}
        return {key: _frame_table(frame, places[key]) for key, frame in table.items()}
    listed = all(isinstance(c, Iterable) and not isinstance(c, Mapping) for c in table.values())
    cells = [*map(series, table.values())] if listed else []
    if len({*map(len, cells)}) != 1:
        raise ModelError("A dict must hold columns of one length. For a P table, use from_gym.")
    return {"": FrameTable([*table], cells, listed_place)}


def _frame_table(frame: Any, place: Callable[[int], str]) -> FrameTable:
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        frame = frame.lazy().collect()
        return FrameTable(frame.columns, frame.get_columns(), place)
    index = frame.index
    counting = type(index).__name__ == "RangeIndex" and index.name is None
    labelled = not counting or index.equals(frame.columns)  # as a square matrix is
    levels = [index.get_level_values(level) for level in range(index.nlevels * labelled)]
    cells = [*levels, *(frame.iloc[:, position] for position in range(frame.shape[1]))]
    headers = [*(level.name or "" for level in levels), *frame.columns]
    return FrameTable(headers, [*map(_from_pandas, cells)], place)


def _from_pandas(column: Any) -> pl.Series:
    """Without PyArrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    return series(np.where(column.notna(), column.to_numpy(object), None))
