"""JSON records: a list of them, alone or under a key beside the model's settings."""

import json
import re
from functools import partial
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.sources.files.opening import Request
from mdpkit.sources.table.cells import parse_number
from mdpkit.sources.table.columns import STANDARD_ORDER, names_amount, names_rule, simplified
from mdpkit.sources.table.frames import FrameTable, record_table
from mdpkit.sources.table.rows import row_places

_SETTINGS = {
    "discount": "discount discountfactor gamma beta",
    "start": "start startstate initial initialstate initialdistribution",
    "minimize": "minimize minimise",
    "states": "states",
    "actions": "actions",
    "terminal": "terminal terminals terminalstates",
}
_SETTING_OF = {key: setting for setting, keys in _SETTINGS.items() for key in keys.split()}
_QUESTION = re.compile(
    r"^[trc]$|horizon|steps|objective|sense|criterion|maximi|minimi|goal|target|absorb|terminal"
)


def read_tables(request: Request) -> tuple[dict[str, FrameTable], dict[str, Any]]:
    """Each list of records by its key, and the settings by their keywords."""
    file, tables, settings = request.path.name, {}, {}
    try:
        document = json.loads(request.text(), object_pairs_hook=partial(_object, file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ModelError(f"{file} is not JSON: {error}. Mend it, or get a whole copy.") from None
    for key, value in (document if isinstance(document, dict) else {"": document}).items():
        place, keyword = f"{file}, {key!r}" if key else file, _SETTING_OF.get(simplified(key))
        if keyword == "discount" and isinstance(value, str):
            value = parse_number(value) or value
        listed = isinstance(value, list) and value
        if (
            isinstance(value, dict)
            and (names_amount(key) or key in ("R", "r"))
            and all(type(v) in (int, float) for v in value.values())
        ):
            listed = [{"state": state, "amount": amount} for state, amount in value.items()]
        elif (
            listed
            and not keyword
            and all(type(row) is list and len(row) in (5, 6) for row in value)
        ):
            listed = [dict(zip(STANDARD_ORDER, row, strict=False)) for row in value]
        if listed and all(isinstance(row, dict) for row in listed):
            rows = [{header: as_name(cell) for header, cell in row.items()} for row in listed]
            tables[key] = record_table(rows, row_places(place, f"{place}, record", 1), True)
        elif keyword and keyword not in settings and _suits(keyword, value):
            settings[keyword] = value
        elif keyword or _bears(key, value):
            raise ModelError(
                f"{place}: this seems to bear on the answer, but cannot be read. Beside the "
                f"records, a file may give {', '.join(_SETTINGS)} and rewards by state."
            )
        else:
            request.notes.append(f"{place} was not used.")
    if not tables:
        raise ModelError(
            f"{file} has no list of records with the keys {', '.join(STANDARD_ORDER[:5])}."
        )
    return tables, settings


def _object(file: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ModelError(
            f"{file}: an object has the key {max(keys, key=keys.count)!r} twice. Keep one."
        )
    return found


def as_name(cell: Any) -> Any:
    """A list, such as a grid's [0, 1], names what the tuple does."""
    return str(tuple(cell)) if isinstance(cell, list) else cell


def _suits(keyword: str, value: Any) -> bool:
    kinds = {"discount": (int, float), "minimize": (bool,), "start": (str, int, list, dict)}
    return type(value) in kinds.get(keyword, (list,))


def _bears(key: str, value: Any) -> bool:
    inner = isinstance(value, dict) and any(_bears(*pair) for pair in value.items())
    named = names_amount(key) or names_rule(key) or _QUESTION.search(simplified(key))
    return inner or (bool(named) and value not in (None, "", [], {}))
