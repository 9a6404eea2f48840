"""The files that a command reads and writes beside its source."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mdpkit.errors import ModelError, spelling
from mdpkit.model.mdp import MDP
from mdpkit.sources.atomic import writable_target

_SUFFIXES = {
    "output": (".csv", ".tsv", ".xlsx", ".parquet"),
    "report": (".html", ".htm"),
    "plot": (".png", ".svg", ".pdf"),
    "record": (".gif",),
}


def check_outputs(given: SimpleNamespace) -> None:
    """Check every file that the command's options ask for."""
    inputs, force = (given.source, getattr(given, "policy", None)), getattr(given, "force", False)
    for option, suffixes in _SUFFIXES.items():
        if path := getattr(given, option, None):
            check_output(path, inputs, force, suffixes)


def check_output(
    path: Path, inputs: Iterable[str | None], force: bool, suffixes: Sequence[str] = ()
) -> None:
    """Refuse, before any long work, a path that cannot be written or that holds the user's work."""
    target = writable_target(path)
    for given in map(os.path.expanduser, filter(None, inputs)):
        if target.exists() and os.path.exists(given) and target.samefile(given):
            raise ModelError(f"Writing {path} would overwrite the input. Choose another name.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise ModelError(f"Cannot write {path}. End the name with {' or '.join(suffixes)}.")
    if path.suffix.lower() == ".xlsx":
        from mdpkit.sources.table.output import spare_workbook

        spare_workbook(path, force)
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror} ({target.parent}).") from None


def given_policy(given: SimpleNamespace, mdp: MDP) -> Any:
    """That of `--policy`, in a form that `evaluate` takes, or None."""
    if given.policy in (None, "uniform", "random"):
        return given.policy and "uniform"
    from mdpkit.sources.policy_table import read_policy

    spell = spelling.get()
    token = spelling.set(lambda key, value: spell({"sheet": "policy_sheet"}.get(key, key), value))
    try:
        return read_policy(given.policy, mdp, sheet=given.policy_sheet, encoding=given.encoding)
    finally:
        spelling.reset(token)


def steps_in(policy: Any) -> int | None:
    """The horizon of a policy that was read from a table with a `step` column."""
    by_step = hasattr(policy, "ndim") and policy.ndim == 2 + (policy.dtype.kind == "f")
    return len(policy) if by_step else None
