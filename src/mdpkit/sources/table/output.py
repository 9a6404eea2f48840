"""Writes frames as files in which text stays text."""

import math
from contextlib import suppress
from os import PathLike
from pathlib import Path

import polars as pl

from mdpkit.errors import ModelError, setting
from mdpkit.sources.atomic import atomic_path, writable_target
from mdpkit.sources.files.formats import FORMATS, TABLES, format_by_name, format_to_write
from mdpkit.sources.table.cells import FORMULA
from mdpkit.sources.table.workbook import opened_workbook

_AUTHOR = "mdpkit"
_UNTOUCHED = _AUTHOR, "12.0000", 1  # any other program saves its own user, or its own version
_MOST_SHEET_ROWS = 2**20 - 1
_LONGEST_CELL = 2**15 - 1


def write_table(frame: pl.DataFrame, path: str | PathLike[str], force: bool = False) -> None:
    """Write `.csv`, `.tsv`, `.xlsx` or `.parquet`, whole or not at all. Text stays text."""
    format = format_by_name(Path(path))
    if format is None or FORMATS[format].module != TABLES:
        raise ModelError(f"Cannot write a table to {path}. Use .csv, .tsv, .xlsx or .parquet.")
    spare_workbook(path, force)
    with atomic_path(path) as temporary:
        write_frame(frame, temporary, format_to_write(Path(path), None))


def spare_workbook(path: str | PathLike[str], force: bool) -> None:
    """Refuse to replace a workbook that holds anybody else's work."""
    target = writable_target(path)
    if (
        force
        or format_by_name(target) != "excel"
        or not target.exists()
        or not target.stat().st_size
    ):
        return
    with suppress(ModelError), opened_workbook(target) as workbook:
        about = workbook.workbook_properties
        if (about.last_modified_by, about.app_version, len(workbook.sheet_names)) == _UNTOUCHED:
            return
    raise ModelError(
        f"{path} holds sheets that mdpkit did not write, or that were edited since. Choose another "
        f"name, or replace them all with {setting('force', True)}."
    )


def write_frame(frame: pl.DataFrame, path: Path, format: str) -> None:
    """Write `frame` as "csv", "tsv", "excel" or "parquet"."""
    frame = frame.with_columns(
        pl.Series(column.name, [None if x is None else str(x) for x in column], pl.String)
        for column in frame
        if column.dtype == pl.Object
    )
    if format == "parquet":
        frame.write_parquet(path)
    elif format == "excel":
        _write_workbook(frame, path)
    else:
        _write_delimited(frame, path, "\t" if format == "tsv" else ",")


def _write_delimited(frame: pl.DataFrame, path: Path, separator: str) -> None:
    """An apostrophe keeps a spreadsheet from running a name; our reader takes it off again."""
    kinds = pl.String, pl.Categorical, pl.Enum
    texts = [column.cast(pl.String) for column in frame if column.dtype in kinds]
    plain = all(not text.str.contains(r"[^\x00-\x7f]").any() for text in texts)
    guarded = frame.with_columns(map(_guarded, texts))
    guarded.write_csv(path, separator=separator, include_bom=not plain)  # Excel needs the mark


def _guarded(text: pl.Series) -> pl.Series:
    stripped = text.str.strip_chars_start()
    if not (runs := stripped.str.contains(FORMULA)).any():
        return text
    runs &= ~stripped.str.contains(r"^-[0-9]+(\.[0-9]+)?$")
    return ("'" + stripped).zip_with(runs.fill_null(False), text).alias(text.name)


def _write_workbook(frame: pl.DataFrame, path: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    if len(frame) > _MOST_SHEET_ROWS:
        raise ModelError(
            f"The table has {len(frame):,} rows, and a sheet holds {_MOST_SHEET_ROWS:,}. Write "
            ".csv or .parquet instead."
        )
    # Text cells never run, but our reader would take a name's own apostrophe for a guard.
    frame = frame.with_columns(pl.col(pl.String).str.replace(f"^('{FORMULA[1:]})", "'${1}"))
    try:
        with Workbook(path, {"constant_memory": True}) as workbook:
            workbook.set_properties({"author": _AUTHOR})
            sheet = workbook.add_worksheet()
            sheet.freeze_panes(1, 0)
            for column, first in enumerate(frame.head(100)):
                widest = max(len(str(cell)) for cell in (first.name, *first))
                sheet.set_column(column, column, min(max(widest + 2, 9), 40))
            for row, cells in enumerate([frame.columns, *frame.iter_rows()]):
                for column, cell in enumerate(cells):
                    if cell is None or cell != cell:
                        continue
                    if isinstance(cell, bool):
                        sheet.write_boolean(row, column, cell)
                    elif _fits_a_number_cell(cell):
                        sheet.write_number(row, column, cell)
                    elif sheet.write_string(row, column, str(cell)):
                        raise ModelError(f"A cell holds {_LONGEST_CELL:,} characters. Write .csv.")
    except FileCreateError as error:
        raise OSError(str(error)) from error


def _fits_a_number_cell(cell: object) -> bool:
    if isinstance(cell, int):
        return abs(cell) < 10**15
    return isinstance(cell, float) and math.isfinite(cell)
