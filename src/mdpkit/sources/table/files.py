"""Tables in files: CSV, TSV, workbooks, Parquet and JSON."""

import dataclasses
from os import PathLike
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.draft import Draft
from mdpkit.model.names import NameIndex, unknown_name
from mdpkit.sources.files.formats import FORMATS, TABLES, detect_format
from mdpkit.sources.files.opening import Request, blamed_on, existing
from mdpkit.sources.table import delimited, parquet, records, workbook
from mdpkit.sources.table.frames import FrameTable
from mdpkit.sources.table.long import table_draft
from mdpkit.sources.table.sheets import Sheets, sorted_sheets
from mdpkit.sources.table.writer import write

__all__ = ["read", "sheets_of", "write"]


def sheets_of(path: str | PathLike[str], what: str, **options: Any) -> Sheets:
    """The tables in a file of `what`, which is no model; or only the one that `sheet` names."""
    format = detect_format(file := existing(path))
    if FORMATS[format].module != TABLES:
        raise ModelError(f"{file.name} is a {format} model. Give a table of {what}.")
    sheets, stated = _read_sheets(request := Request(file, format, **options))
    if stated:
        keys = ", ".join(stated)
        raise ModelError(f"{file.name} may hold only {what}. Give its {keys} apart from the file.")
    return {request.sheet: sheets[request.sheet]} if request.sheet in sheets else sheets


def _read_sheets(request: Request) -> tuple[dict[str, FrameTable], dict[str, Any]]:
    """A file's tables by name, and the settings that it states."""
    if request.format not in ("json", "excel"):
        return {"": (parquet if request.format == "parquet" else delimited).read_table(request)}, {}
    json = request.format == "json"
    sheets, settings = records.read_tables(request) if json else (workbook.read_tables(request), {})
    if request.sheet not in (None, *sheets):
        raise ModelError(f"{request.path.name}: {unknown_name('sheet', request.sheet, sheets)}")
    return sheets, settings


def read(request: Request) -> Draft:
    """The model in a table file."""
    sheets, stated = _read_sheets(request)
    book = sorted_sheets(sheets, request.columns, request.sheet if len(sheets) > 1 else None)
    states, actions = (
        [*map(records.as_name, stated[key])] if given is None and key in stated else given
        for key, given in (("states", request.states), ("actions", request.actions))
    )
    minimize = stated.get("minimize") if request.minimize is None else request.minimize
    draft = table_draft(book, states, actions, minimize)
    index, start = NameIndex(draft.states, "state"), stated.get("start")
    with blamed_on(request.path):
        for name in map(records.as_name, stated.get("terminal", ())):
            if index.position(name) in draft.row_states:
                raise ModelError(f"the terminal state {name!r} has transitions. Delete them.")
    if isinstance(start, list) and index.find(records.as_name(start)) is not None:
        start = records.as_name(start)
    return dataclasses.replace(draft, start=start, discount=stated.get("discount", draft.discount))
