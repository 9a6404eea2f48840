"""The file formats, and how a file's name and first bytes show which it has."""

import re
from pathlib import Path
from typing import NamedTuple

from mdpkit.errors import ModelError
from mdpkit.sources.files.opening import likely_encoding, opened, uncompressed


class Format(NamedTuple):
    """A kind of model file."""

    extensions: tuple[str, ...]
    module: str  # imported only when needed
    writable: bool = False


TABLES = ".table.files"  # beside this package, because frames are tables too
FORMATS = {
    "csv": Format((".csv",), TABLES, True),
    "tsv": Format((".tsv", ".tab"), TABLES, True),
    "excel": Format((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), TABLES, True),
    "parquet": Format((".parquet", ".pq"), TABLES, True),
    "json": Format((".json",), TABLES),
    "mdpk": Format((".mdpk",), "mdpk", True),
    "umb": Format((".umb",), "umb", True),
    "drn": Format((".drn",), "drn"),
    "prism": Format((".tra", ".pexp"), "explicit"),
    "storm-explicit": Format((".tra",), "explicit"),
    "cassandra": Format((".mdp", ".pomdp"), "cassandra"),
    "cs747": Format((), "course"),
    "npz": Format((".npz",), "variables"),
    "matlab": Format((".mat",), "variables"),
}
_COMPANIONS = ".lab", ".srew", ".trew", ".sta", ".rew", ".rews", ".rewt"
_LANGUAGES = ".prism", ".pm", ".nm", ".sm", ".jani"
_MAGIC = {
    "mdpk": rb"(?s).{4}\x00{4}\{",
    "parquet": rb"PAR1",
    "npz": rb"(?s)PK\x03\x04.{26,120}?\.npy",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "matlab": rb"MATLAB \d\.\d MAT-file",
    "drn": rb"(?s).{257}ustar.*?[\n\0]@type: ",
    "umb": rb"(?s).{257}ustar",
}
_KEYWORDS = {
    "cs747": r"(?im)^\W{0,9}numStates[ \t]+\d+\s*$",
    "drn": r"(?m)^@type: ",
    "cassandra": r"(?m)^[ \t]{0,99}states[ \t]*:(?s:.){0,9999}?^[ \t]{0,99}actions[ \t]*:",
    "prism": r"(?i)\A(#.*\n+)*(\d+( \d+){1,3}|mdp|dtmc|ctmc|ma) *\n",
}
_HEAD = 2**15


def named_format(name: str) -> str:
    """The format that the user means by a name or an extension."""
    key = name.lower().lstrip(".")
    found = key if key in FORMATS else format_by_name(Path(f"model.{key}"))
    if found is None:
        raise ModelError(f"There is no format {name!r}. Choose from {', '.join(FORMATS)}.")
    return found


def format_by_name(path: Path) -> str | None:
    """The format that a file's extension stands for."""
    suffix = uncompressed(path).suffix.lower()
    return next((name for name, format in FORMATS.items() if suffix in format.extensions), None)


def detect_format(path: Path) -> str:
    """By the extension, unless the contents plainly say otherwise; a table, if nothing speaks."""
    suffix, by_name = uncompressed(path).suffix.lower(), format_by_name(path)
    if suffix in _COMPANIONS:
        raise ModelError(f"{path.name} is part of a model. Give the .tra file that it lies beside.")
    if suffix in _LANGUAGES:
        raise ModelError(
            f"{path.name} is in a modelling language. Have PRISM or Storm export it as .umb, .drn "
            "or .tra, and give that file."
        )
    with opened(path) as stream:
        head = stream.read(_HEAD)
    if not head:
        raise ModelError(f"{path.name} is empty.")
    for name, magic in _MAGIC.items():
        if re.match(magic, head):
            return name
    text = head.decode(likely_encoding(head), "replace").removeprefix("\ufeff").replace("\r", "\n")
    for name, keywords in _KEYWORDS.items():
        if (by_name is None or name == "cs747") and re.search(keywords, text):
            return name
    return by_name or "csv"


def format_to_write(path: Path, name: str | None) -> str:
    """The format that the user named, or else the extension's."""
    format = format_by_name(path) if name is None else named_format(name)
    unwritable = path.suffix.lower() in (*FORMATS["excel"].extensions[1:], ".gz", ".xz")
    if format is None or not FORMATS[format].writable or (unwritable and name is None):
        choices = ", ".join(known.extensions[0] for known in FORMATS.values() if known.writable)
        raise ModelError(f"Cannot write {name or path.name}. The formats to write are {choices}.")
    return format
