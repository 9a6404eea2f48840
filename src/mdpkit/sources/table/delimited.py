"""CSV and its kin, as people save them."""

import codecs
import csv
import io
import re
from contextlib import suppress
from dataclasses import replace
from mmap import ACCESS_READ, mmap
from pathlib import Path

import polars as pl

from mdpkit.errors import ModelError, setting
from mdpkit.model.faults import Faults
from mdpkit.sources.files.opening import Request, require_room_for_text, uncompressed
from mdpkit.sources.table.columns import (
    MODEL_ROLES,
    MOST_TITLE_ROWS,
    header_score,
    is_numeric,
    role_of,
)
from mdpkit.sources.table.frames import FrameTable, series
from mdpkit.sources.table.rows import HEADER

_SEPARATORS = ",;\t| "
_LONGEST_HEAD = 100_000  # bytes, of the titles and the header
_MOST_COLUMNS = 1000
_MANY_COLUMNS = 50  # a matrix, then, which holds numbers beside its states and actions
_SPLIT_NUMBER = re.compile(r"\d\n-?\d")
_LARGEST_DECODED = 10**8  # bytes: more than a spreadsheet saves, and decoding doubles the time


def read_table(request: Request) -> FrameTable:
    """The table in a text file. A very large one must be UTF-8, and is read where it lies."""
    path, size = request.path, request.path.stat().st_size
    if size <= _LARGEST_DECODED or request.encoding or uncompressed(path) != path:
        return _table(request, request.text().encode())
    require_room_for_text(path, size)
    try:
        with path.open("rb") as raw, mmap(raw.fileno(), 0, access=ACCESS_READ) as mapped:
            return _table(request, mapped)
    except UnicodeDecodeError:
        cure = f"it must be saved as UTF-8, or read with {setting('encoding')}"
        raise ModelError(f"{path.name} is over 100 MB, so {cure}.") from None


def _table(request: Request, data: bytes | mmap) -> FrameTable:
    """The header is the line with the most known column names, which also shows the separator."""
    file, decoder = request.path.name, codecs.getincrementaldecoder("utf-8-sig")()
    head = decoder.decode(data[:_LONGEST_HEAD]).split("\n")[:MOST_TITLE_ROWS]
    candidates = [
        (number, separator, _split(line, separator))
        for separator in _SEPARATORS
        for number, line in enumerate(head)
        if separator in line.strip() and not line.lower().startswith("sep=")
    ]
    if not candidates:
        raise ModelError(f"{file} has no columns. Start it with a line of headers, between commas.")
    number, separator, headers = max(candidates, key=lambda c: header_score(c[2], request.columns))
    if len(headers) > _MOST_COLUMNS:
        raise ModelError(f"{file}, line {number + 1}: there are over {_MOST_COLUMNS:,} columns.")
    first = number + 2
    usual_mark = None if separator == ";" else "."
    roles = [role_of(header, request.columns) for header in headers]
    numeric = [*map(is_numeric, roles)]
    floats = [real and bool(usual_mark) and "next_state" in roles for real in numeric]
    if usual_mark and len(headers) > _MANY_COLUMNS and not {*MODEL_ROLES} <= {*roles}:
        floats[2:] = [role not in ("state", "action", "period") for role in roles[2:]]
    cells = _regular_cells(request.path, data, number + 1, separator, floats)
    lines: range | list[int] = range(first, first + len(data) + 1)
    if cells is None:
        cells, lines = _irregular_cells(data[:], number + 1, separator, numeric, file)

    def place(row: int) -> str:
        return f"{file}, line {number + 1 if row == HEADER else lines[row]}"

    table = FrameTable(headers, cells, place, typed_in=True, guessed_header=True)
    table = replace(table, usual_mark=usual_mark, titles=head[:number])
    for at in range(1, len(headers)) if separator == "," else ():
        if numeric[at - 1] and roles[at] is None:
            _refuse_thousands(table, at)
    return table.trimmed()


def _refuse_thousands(table: FrameTable, at: int) -> None:
    """An unquoted -2,500 leaves its last digits among the next column's remarks or blanks."""
    text = table.cells[at].cast(pl.String).str.strip_chars()
    tails = text.str.contains(r"^\d{3}(\.\d+)?$").fill_null(False)
    if tails.any() and not tails.all() and tails.sum() == text.cast(float, strict=False).count():
        heads = table.cells[at - 1].cast(pl.String).str.contains(r"^\D*[1-9]\d{0,2}(\.0)?$")
        for row in (tails & heads).arg_true()[:1]:
            raise ModelError(
                f"{table.place(row)}: {text[row]} seems to be the end of the "
                f"{table.headers[at - 1]} before it. Leave out thousands separators."
            )


def _split(line: str, separator: str) -> list[str]:
    cells = next(
        csv.reader([" ".join(line.splitlines())], delimiter=separator, skipinitialspace=True)
    )
    return [cell.strip() for cell in cells]


def _regular_cells(
    path: Path, data: bytes | mmap, skip: int, separator: str, floats: list[bool]
) -> list[pl.Series] | None:
    """The cells, at Polars' speed, if each line is a row and all quoting is standard."""
    quoted = data.find(b'"') >= 0
    if separator == " " or (quoted and data.find(f'{separator} "'.encode()) >= 0):
        return None
    if quoted and data[-2:].lstrip(b"\n" + separator.encode()) == b'"':  # Polars would panic
        return None
    if data[-1:] == separator.encode():  # Polars would not count that last, empty cell
        return None
    for numeric in floats, [False] * len(floats):  # numbers such as 25% have to be read as text
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                data if isinstance(data, bytes) else path.resolve(),
                glob=False,
                has_header=False,
                separator=separator,
                skip_lines=skip,
                schema={
                    str(i): pl.Float64 if real else pl.String for i, real in enumerate(numeric)
                },
            )
            one_per_line = not quoted or len(frame) + skip == data[:-1].count(b"\n") + 1
            return frame.get_columns() if one_per_line else None
    return None


def _irregular_cells(
    data: bytes, skip: int, separator: str, numeric: list[bool], file: str
) -> tuple[list[pl.Series], list[int]]:
    """The cells of any other file, and the line on which each row starts."""
    text = io.StringIO(
        data.decode().split("\n", skip)[-1] if data.count(b"\n") >= skip else "", None
    )
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    rows, lines, problems, width = [], [skip + 1], Faults(), len(numeric)
    try:
        for cells in reader:
            rows.append(cells)
            lines.append(skip + reader.line_num + 1)
    except csv.Error as error:
        problems.add(f"{file}, line {lines[-1]}: {error}. Look for a quote that is never closed.")
    usual = min((len(cells) for cells in rows if len(cells) >= width - 1), default=width)
    for line, cells in zip(lines, rows, strict=False):
        # Where the last column may be empty, a number that was split pushes out only a blank.
        shifted = (
            len(cells) > max(usual, width)
            and not numeric[-1]
            and any(
                _SPLIT_NUMBER.search(f"{cells[at - 1]}\n{cells[at]}")
                for at in range(1, width)
                if not numeric[at]
            )
        )
        if shifted or any(cell.strip() for cell in cells[width:]):
            problems.add(
                f"{file}, line {line}: there are {len(cells)} cells for {width} columns. "
                f"Put quotes around any name or number that holds {separator!r}."
            )
    problems.raise_if_any()
    columns = ([row[at] or None if at < len(row) else None for row in rows] for at in range(width))
    return [*map(series, columns)], lines
