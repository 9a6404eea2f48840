"""The files that a command reads and writes beside its source."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mdpkit.errors import ModelError, spelling
from mdpkit.model.mdp import MDP
from mdpkit.sources.atomic import writable_target

TABLES = ".csv", ".tsv", ".xlsx", ".parquet"


def check_output(
    path: Path | None,
    inputs: Iterable[str | None],
    suffixes: Sequence[str] = (),
    force: bool = False,
) -> None:
    """Refuse, before any long work, a path that cannot be written or that holds the user's work."""
    if path is None:
        return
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


class PolicyFile(NamedTuple):
    """`--policy`, `--policy-sheet` and `--encoding`."""

    name: str | None
    sheet: str | None
    encoding: str | None

    def read(self, mdp: MDP) -> Any:
        """The policy, in a form that `evaluate` takes, or None."""
        if self.name is None:
            return None
        if self.name in ("uniform", "random"):
            return "uniform"
        from mdpkit.sources.policy_table import read_policy

        spell = spelling.get()
        token = spelling.set(
            lambda key, value: spell({"sheet": "policy_sheet"}.get(key, key), value)
        )
        try:
            return read_policy(self.name, mdp, sheet=self.sheet, encoding=self.encoding)
        finally:
            spelling.reset(token)


def steps_in(policy: Any) -> int | None:
    """The horizon of a policy that was read from a table with a `step` column."""
    by_step = not isinstance(policy, str) and policy.ndim == 2 + (policy.dtype.kind == "f")
    return len(policy) if by_step else None
