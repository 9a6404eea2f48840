"""The letters and moves that all grid maps share."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_LABELS = {"start": "S", "goal": "G", "hole": "H"}
_MEANINGS = {".": "free", "F": "free", "S": "start", "G": "goal", "H": "hole", "#": "wall"}
_FILE_NAME = re.compile(r".*\.[a-z]{2,4}")


def map_rows(drawing: Any, letters: str) -> tuple[str, ...]:
    """From a list of rows, one text split by line breaks or "/", or the path of a file of rows."""
    text, name = drawing, "the map"
    if isinstance(drawing, os.PathLike) or (isinstance(drawing, str) and _is_path(drawing)):
        from mdpkit.sources.files.opening import Request, existing

        text, name = Request(existing(drawing), "map").text(), os.fspath(drawing)
    try:
        lines = text.replace("/", "\n").splitlines() if isinstance(text, str) else [*text]
        if len(lines) == 1 and isinstance(text, str) and min(map(len, text.split() or [""])) > 1:
            lines = text.split()  # "SFF FHF" has rows, but "S F F" only cells
        rows = tuple(filter(None, ("".join("".join(line).split()) for line in lines)))
    except TypeError:
        rows = ()
    if not rows:
        raise ModelError(f"The map is {drawing!r}; give rows of letters, such as 'SFH/FFG'.")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ModelError(
                f"Row {number} of {name} has {len(row)} cells, but row 1 has {len(rows[0])}."
            )
        if unknown := row.lstrip(letters):
            known = ", ".join(f"{letter} ({_MEANINGS[letter]})" for letter in letters)
            raise ModelError(
                f"Row {number} of {name} has the letter {unknown[0]!r}; use {known}, and / "
                "between rows."
            )
    return rows


def _is_path(text: str) -> bool:
    drawn = all(letter in _MEANINGS for letter in "".join(text.replace("/", "").split()))
    return not drawn and (os.path.isfile(text) or bool(_FILE_NAME.fullmatch(text)))


def cells(grid: Sequence[str]) -> NDArray[np.str_]:
    """The map's letters, row by row."""
    return np.array(["".join(grid)]).view("U1")


def cell_labels(grid: Sequence[str]) -> dict[str, Bools]:
    """The states that are a "start", a "goal" and a "hole"."""
    letters = cells(grid)
    return {label: letters == letter for label, letter in _LABELS.items()}
