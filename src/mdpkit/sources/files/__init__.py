"""Models in files."""

import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from mdpkit.errors import ModelError, naming_unknown_keywords, setting
from mdpkit.model.build import build
from mdpkit.model.mdp import MDP
from mdpkit.sources.atomic import atomic_path
from mdpkit.sources.drafting import configured
from mdpkit.sources.files.formats import (
    FORMATS,
    TABLES,
    detect_format,
    format_to_write,
    named_format,
)
from mdpkit.sources.files.opening import Request, blamed_on, existing
from mdpkit.sources.table.columns import checked_roles

__all__ = ["FORMATS", "load", "save"]

_OPTIONS = {
    TABLES: ("columns", "sheet", "states", "actions"),
    "variables": ("columns", "layout", "states", "actions"),
}


@naming_unknown_keywords
def load(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    layout: str | None = None,
    encoding: str | None = None,
    rescale: bool = False,
    discount: float | None = None,
    minimize: bool | None = None,
    start: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    labels: Mapping[str, Any] | None = None,
) -> MDP:
    """The `MDP` in a file, whose format comes from its extension and contents, or from `format`.

    `discount`, `minimize` and `start` replace the file's own, and `labels` add to its own.
    `columns`, `sheet`, `layout`, `states` and `actions` are for tables and arrays, as in
    `from_table` and `from_arrays`. `encoding` is a text file's, unless Unicode or Western.
    `rescale` divides each row by its sum. A `ModelError` lists the file's faults in `problems`.
    """
    file = existing(path)
    format = detect_format(file) if format is None else named_format(format)
    roles = checked_roles(columns)
    request = Request(
        file, format, roles, sheet, layout, states, actions, minimize, encoding, rescale
    )
    module = FORMATS[format].module
    for option in "columns", "sheet", "layout", "states", "actions":
        given = bool(columns) if option == "columns" else getattr(request, option) is not None
        if given and option not in _OPTIONS.get(module, ()):
            raise ModelError(
                f"{file.name} is a {format} file, to which {setting(option)} does not apply."
            )
    found = import_module(f".{module}", __name__).read(request)
    if isinstance(found, MDP):
        merged = {**found.labels, **labels} if labels else None
        return found.replace(discount=discount, minimize=minimize, start=start, labels=merged)
    notes = (*found.about.notes, *dict.fromkeys(request.notes))
    found.about = dataclasses.replace(found.about, name=file.name, notes=notes)
    with nullcontext() if found.locate else blamed_on(file):
        return build(configured(found, discount, minimize, start, labels, rescale))


def save(
    mdp: MDP, path: str | PathLike[str], *, format: str | None = None, force: bool = False
) -> list[str]:
    """Write `mdp` in the format of the extension, or `format`; return a list of what it dropped.

    A failure leaves any old file whole. Only `force` replaces a workbook that we did not write.
    """
    if not isinstance(mdp, MDP):
        raise ModelError(f"save takes a model, then a path; it was given {type(mdp).__name__}.")
    format = format_to_write(Path(path), format)
    module = FORMATS[format].module
    if format == "umb":
        mdp.require_one_period(f"The format {format}")
        if mdp.doubt and mdp.doubt.low is not None:
            raise ModelError(
                f"Writing {format} would drop this model's intervals. Use .mdpk or a table."
            )
    if module == TABLES:
        from mdpkit.sources.table.output import spare_workbook

        spare_workbook(path, force)
    writer = import_module(f".{module}", __name__)
    with atomic_path(path) as temporary:
        arguments = (mdp, temporary, format) if module == TABLES else (mdp, temporary)
        lost: list[str] = writer.write(*arguments)
    return lost
