"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum

from mdpkit.errors import ModelError
from mdpkit.sources.files.opening import ZIP_DAMAGE, Request, damaged
from mdpkit.sources.table import workbook_xml
from mdpkit.sources.table.columns import MOST_TITLE_ROWS, header_score, role_of
from mdpkit.sources.table.frames import FrameTable, line_of, series, spelling
from mdpkit.sources.table.rows import row_places
from mdpkit.sources.table.stated_discount import DISCOUNT

Cells = list[list[Any]]


@contextmanager
def opened_workbook(path: Path) -> Iterator[CalamineWorkbook]:
    """Whatever its name says, and with any failure as a `ModelError`."""
    try:
        workbook_xml.require_room(path)
        with path.open("rb") as stream:
            try:
                workbook = CalamineWorkbook.from_filelike(stream)
            except CalamineError:  # only by the file's name does Calamine tell why
                workbook = CalamineWorkbook.from_path(path)
        with workbook:
            yield workbook
    except ModelError:
        raise
    except PasswordError:
        raise ModelError(f"{path.name} is locked with a password. Save a copy without.") from None
    except (CalamineError, ParseError, KeyError, *ZIP_DAMAGE) as error:
        raise damaged(path, error) from None


def read_tables(request: Request) -> dict[str, FrameTable]:
    """The table on each sheet that has cells."""
    file, tables = request.path.name, {}
    with opened_workbook(request.path) as workbook:
        unseen = workbook_xml.unseen(request.path)
        for about in workbook.sheets_metadata:
            if about.typ == SheetTypeEnum.WorkSheet:
                rows = _cells(workbook, about.name, unseen)
                if any(str(cell).strip() for row in rows for cell in row):
                    place = f"{file}, sheet {about.name!r}"
                    tables[about.name] = _table(rows, request.columns, place)
    if not tables:
        raise ModelError(f"{file} is empty. Give it headers, and rows below those.")
    return tables


def _cells(workbook: CalamineWorkbook, name: str, unseen: workbook_xml.Unseen) -> Cells:
    """A cell that is merged downwards counts for each of its rows."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=unseen.merges is None)
    rows: Cells = [
        [cell.value if type(cell) is CellError else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (row, column), text in unseen.cells.get(name, {}).items():
        rows += [[] for _ in range(len(rows), row + 1)]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = text
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    merges = sheet.merged_cell_ranges if unseen.merges is None else unseen.merges.get(name, [])
    for (top, column), (bottom, _) in merges:
        for cells in rows[top + 1 : bottom + 1]:
            cells[column : column + 1] = rows[top][column : column + 1]
    return rows


def _table(rows: Cells, given: Mapping[str, str], sheet: str) -> FrameTable:
    """The header has the most known names. A matrix's has none, and is the first full row."""
    head = rows[:MOST_TITLE_ROWS]
    widths = [len(row) - row.count("") for row in head]
    scores = [
        (*header_score(row, given), n >= max(widths) - 1 and not DISCOUNT.match(line_of(row)))
        for row, n in zip(head, widths, strict=True)
    ]
    number = scores.index(max(scores))
    headers, *second = ([spelling(c).strip() for c in row] for row in rows[number : number + 2])
    titles = [*map(line_of, rows[:number])]
    if joined := _joined_header(headers, second[0], given) if second else []:
        headers, number = joined, number + 1
    below = rows[number + 1 :]
    cells = [
        series(None if row[at] == "" else row[at] for row in below) for at in range(len(headers))
    ]

    place = row_places(f"{sheet}, row {number + 1}", f"{sheet}, row", number + 2)
    return FrameTable(
        headers,
        cells,
        place,
        typed_in=True,
        usual_mark=None,
        titles=titles,
        guessed_header=True,
        spanned=bool(joined),
    ).trimmed()


def _joined_header(upper: list[str], lower: list[str], given: Mapping[str, str]) -> list[str]:
    """The one header that two rows make, if "To" spans the next states' names; otherwise []."""
    joined, spanned = [], 0
    for above, below in zip(upper, lower, strict=True):
        if below in ("", above):  # as a cell that is merged downwards is
            joined.append(above)
        elif role_of(above, given) == "next_state" or (spanned and not above):
            joined.append(below)
            spanned += 1
        else:
            return []
    return joined if spanned > 1 and any(role_of(cell, given) == "state" for cell in upper) else []
