"""Numbers the names in Polars columns, hashing as few cells as it can."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mdpkit.model.arrays import Ints, pointers
from mdpkit.model.names import ordered_names
from mdpkit.runtime.threads import each_in_parallel, equal_ranges, over, useful_threads
from mdpkit.sources.drafting import positions_in
from mdpkit.sources.table.cells import tidy_name
from mdpkit.sources.table.rows import Coded, coded_objects

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_SAMPLE = 1000
_STRIDE = 2**18
_UNSEEN = 2**60


class _Runs(NamedTuple):
    """A column with runs of equal cells listed once. Without `lengths`, runs are cells."""

    cells: pl.Series
    lengths: Ints | None = None

    def spread(self, per_run: Ints) -> Ints:
        return per_run if self.lengths is None else per_run.repeat(self.lengths)

    def first_rows(self, first: int, last: int) -> Ints:
        if self.lengths is None:
            return np.arange(first, min(last, len(self.cells)))
        return pointers(self.lengths[first:last])[:-1] + int(self.lengths[:first].sum())


def coded_series(columns: Sequence[pl.Series], typed_in: bool) -> Coded:
    """With `typed_in`, text loses stray spaces, and becomes integers if it all spells them."""
    columns = [*map(_plain, columns)]
    if all(column.dtype == pl.Int64 for column in columns):
        return _coded_integers(columns)
    if not all(column.dtype == pl.String for column in columns):
        return coded_objects([column.to_list() for column in columns])
    runs = [*map(_runs, columns)]
    spelt = _spelt_integers([run.cells for run in runs]) if typed_in else None
    names, codes = _coded_text(runs, typed_in) if spelt is None else _coded_integers(spelt)
    return Coded(names, [*map(_Runs.spread, runs, codes)])


def as_array(column: pl.Series) -> NDArray[Any]:
    """Floats, or integers with no nulls. Polars would join the chunks several times slower."""
    if column.n_chunks() < 2:
        return column.to_numpy()
    chunks = [chunk.to_numpy() for chunk in column.get_chunks()]
    whole = np.empty(len(column), chunks[0].dtype)
    places = np.split(whole, np.cumsum([*map(len, chunks[:-1])]))
    pairs = [*zip(places, chunks, strict=True)]
    each_in_parallel(lambda pair: np.copyto(*pair), pairs, useful_threads(len(whole)))
    return whole


def _plain(names: pl.Series) -> pl.Series:
    """Whole numbers as Int64, and categories as text."""
    if names.dtype in (pl.Categorical, pl.Enum):
        return names.cast(pl.String)
    if names.dtype.is_float():
        names = names.fill_nan(None)
    if names.dtype.is_numeric() and names.dtype != pl.Int64:
        whole = names.cast(pl.Int64, strict=False)
        if whole.null_count() == names.null_count() and (whole == names).all():
            return whole
    return names


def _runs(column: pl.Series) -> _Runs:
    if len(column) < _SAMPLE or len(column.head(_SAMPLE).rle()) > _SAMPLE / 2:
        return _Runs(column)
    parts = equal_ranges(len(column), useful_threads(len(column)))  # which may cut a run in two
    lengths, cells = pl.concat(over(parts, lambda a, b: column[a:b].rle())).struct.unnest()
    return _Runs(cells, as_array(lengths.cast(pl.Int64)))


def _on_all_cores(column: pl.Series, *expressions: pl.Expr) -> pl.DataFrame:
    return column.to_frame().lazy().select(expressions).collect(engine="streaming")


def _spelt_integers(columns: Sequence[pl.Series]) -> list[pl.Series] | None:
    """A short cut, for cells that all spell natural numbers in the shortest way, unlike `007`."""
    spelt = []
    for text in columns:
        if not text.head(_SAMPLE).str.contains("^[0-9]+$").all():
            return None
        number, length = pl.first().cast(pl.Int32, strict=False), pl.first().str.len_bytes()
        numbers, lengths = _on_all_cores(text, number, length.alias("length"))
        values = as_array(numbers.drop_nulls())
        powers = range(1, len(str(values.max(initial=0))))
        digits = len(values) + sum(np.count_nonzero(values >= 10**power) for power in powers)
        if numbers.null_count() > text.null_count() or lengths.cast(pl.Int64).sum() != digits:
            return None
        spelt.append(numbers)
    return spelt


def _coded_integers(columns: Sequence[pl.Series]) -> Coded:
    values = [as_array(column.drop_nulls()) for column in columns]
    low = min((int(part.min()) for part in values if len(part)), default=0)
    span = max((int(part.max()) for part in values if len(part)), default=-1) - low + 1
    names: Sequence[Any]
    if span <= sum(map(len, values)):
        codes, present = [part - low if low else part for part in values], np.zeros(span, bool)
        for part in codes:
            if not present.all():
                present[part] = True
        names = range(low, low + span)
        if not present.all():
            names = tuple((np.flatnonzero(present) + low).tolist())
            codes = [(np.cumsum(present) - 1)[part] for part in codes]
    else:
        distinct = np.unique(np.concatenate(values))
        names, codes = tuple(distinct.tolist()), [distinct.searchsorted(part) for part in values]
    return Coded(names, [*map(_with_blanks, codes, columns)])


def _with_blanks(codes: Ints, column: pl.Series) -> Ints:
    if not column.has_nulls():
        return codes.astype(np.int32, copy=False)
    spread = np.full(len(column), -1, np.int32)
    spread[column.is_not_null().to_numpy()] = codes
    return spread


def _coded_text(columns: Sequence[_Runs], typed_in: bool) -> Coded:
    known, codes = pl.Enum(columns[0].cells.head(_SAMPLE).drop_nulls().unique()), []
    for column in columns:
        known, numbered = _numbered(column.cells, known)
        codes.append(numbered)
    names = _tidy_names(known.categories) if typed_in else known.categories.to_list()
    first_seen = [
        _first_rows(column, numbered, len(names)) * len(columns) + side
        for side, (column, numbered) in enumerate(zip(columns, codes, strict=True))
    ]
    seen = map(names.__getitem__, np.min(first_seen, axis=0).argsort().tolist())
    ordered = ordered_names(name for name in seen if name is not None)
    moved = positions_in([*names, None], [None, *ordered]) - 1
    return Coded(ordered, [moved[numbered] for numbered in codes])


def _numbered(cells: pl.Series, known: pl.Enum) -> tuple[pl.Enum, Ints]:
    """`known` with the other spellings in `cells` added, and each cell's position in that."""
    positions = _positions(cells, known)
    if positions.null_count() > cells.null_count():
        unknown = positions.is_null() & cells.is_not_null()
        others = cells.filter(unknown)
        known = pl.Enum(pl.concat([known.categories, others.unique()]))
        positions = positions.scatter(unknown.arg_true(), _positions(others, known))
    return known, as_array(positions.fill_null(-1))


def _positions(cells: pl.Series, known: pl.Enum) -> pl.Series:
    position = pl.first().cast(known, strict=False).to_physical().cast(pl.Int32)
    return _on_all_cores(cells, position).to_series()


def _first_rows(column: _Runs, codes: Ints, n_names: int) -> Ints:
    """The row in which each name first stands; the search ends once all have been seen."""
    rows = np.full(n_names + 1, _UNSEEN)
    stride = max(_STRIDE, n_names, len(codes) // 32)
    for first in range(0, len(codes), stride):
        np.minimum.at(rows, codes[first : first + stride], column.first_rows(first, first + stride))
        if rows[:-1].max(initial=0) < _UNSEEN:
            break
    return rows[:-1]


def _tidy_names(spellings: pl.Series) -> list[Any]:
    """With None for a blank."""
    names = spellings.to_list()
    for at in spellings.str.contains("^[ ']| $|[^ -~]").arg_true():  # the others are tidy
        names[at] = tidy_name(names[at])
    if all(_INTEGER.fullmatch(name) for name in names if name):
        return [int(name) if name else None for name in names]
    return [name or None for name in names]
