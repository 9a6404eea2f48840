"""Answers to standard output, notes to standard error, and errors to exit statuses."""

import io
import json
import logging
import math
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any

from mdpkit.display.tables import wrapped
from mdpkit.errors import ConvergenceError, ModelError, spelling

UNPROVED, BAD_INPUT = 1, 2
_MOST_PROBLEMS = 5


def prepare_streams() -> None:
    """Spell out the characters that the terminal's encoding lacks, rather than fail."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def width() -> int:
    """The columns to fill."""
    return max(40, min(shutil.get_terminal_size().columns, 120))


def show(text: str) -> None:
    """Print part of the answer."""
    from mdpkit.display.words import for_stdout

    print(for_stdout(text), flush=True)


def show_json(answer: dict[str, Any]) -> None:
    """Print the answer as one object, in strict JSON: "inf", "-inf" and "nan" are text."""
    show(json.dumps(_strict(answer), allow_nan=False))


def _strict(part: Any) -> Any:
    if isinstance(part, dict):
        return {key: _strict(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_strict(item) for item in part]
    if hasattr(part, "tolist"):  # NumPy's; most hold nothing to spell out
        plain = part.dtype.kind != "f" or (abs(part) < math.inf).all()
        return part.tolist() if plain else _strict(part.tolist())
    return str(part) if isinstance(part, float) and not math.isfinite(part) else part


def note(text: str, lead: str = "Note: ") -> None:
    """Tell the user something that is no part of the answer."""
    from mdpkit.display.words import printable

    text = printable(text.replace("\n", " "))
    print(wrapped(text, width(), lead) if sys.stderr.isatty() else lead + text, file=sys.stderr)


def _option(name: str, value: Any) -> str:
    if (name, value) == ("minimize", False):
        return "--maximize"
    if name == "columns":
        return (
            " ".join(_option("column", f"{k}={v}") for k, v in (value or {}).items()) or "--column"
        )
    if name == "uncertainty" and value is not None:
        kind = f"{type(value).__name__.lower()}=".removeprefix("intervals=")
        value = f"{kind}{astuple(value)[0]}" if value else "none"
    option = f"--{name.replace('_', '-')}"
    return option if value is None or value is True else f"{option} {shlex.quote(str(value))}"


@contextmanager
def reporting_errors(every_problem: bool = False) -> Iterator[None]:
    """Turn whatever goes wrong in a command into a message and an exit status."""
    logger, handler = logging.getLogger("mdpkit"), _Notes()
    logger.addHandler(handler)
    as_options = spelling.set(_option)
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        _discard_output()
    except Exception as error:
        if isinstance(error, OSError) and error.filename is None:
            _discard_output()
        raise SystemExit(_report(error, every_problem)) from None
    finally:
        logger.removeHandler(handler)
        spelling.reset(as_options)


class _Notes(logging.Handler):
    """Shows the library's warnings as notes."""

    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def _discard_output() -> None:
    """Or Python would try to write the rest as it exits, and complain."""
    if sys.__stdout__ and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report(error: Exception, every_problem: bool) -> int:
    if isinstance(error, ModelError):
        listed = error.problems if every_problem else error.problems[:_MOST_PROBLEMS]
        for problem in listed:
            note(problem, "Error: ")
        if len(listed) < len(error.problems):
            note("There are more problems; `mdpkit info` lists them all.")
        for advice in getattr(error, "__notes__", ()):
            note(advice)
        return BAD_INPUT
    if isinstance(error, OSError):
        note(f"{error.filename or 'Cannot write the output'}: {error.strerror}.", "Error: ")
        return BAD_INPUT
    if isinstance(error, ConvergenceError):
        note(str(error), "Error: ")
    elif isinstance(error, MemoryError):
        note("There is not enough memory for this model.", "Error: ")
    else:  # such as a fault in a user's own environment
        note(f"{type(error).__name__}: {error}", "Unexpected error: ")
    return UNPROVED
