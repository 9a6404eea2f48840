"""Whether MPI ranks were all given the same. What differs is never merged."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.variables import Combinations


def require_same(comm: Any, what: str, facts: Mapping[str, Any]) -> None:
    """Raise on every rank, unless each of the `facts` is the same on all."""
    first, *others = comm.allgather({name: _digest(fact) for name, fact in facts.items()})
    for rank, other in enumerate(others, 1):
        if differing := [name for name in first if first[name] != other.get(name)]:
            raise ModelError(
                f"The ranks were given different {what}: ranks 0 and {rank} differ in "
                f"{', '.join(differing)}. Ranks solve one problem together; give all the same."
            )


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _digest(fact: Any) -> bytes:
    digest = hashlib.sha256()
    _feed(digest, fact)
    return digest.digest()


def _feed(digest: Any, fact: Any) -> None:
    if isinstance(fact, np.ndarray):
        digest.update(f"{fact.dtype}{fact.shape}".encode())
        digest.update(np.ascontiguousarray(fact).data)
    elif dataclasses.is_dataclass(fact):
        fields = [getattr(fact, field.name) for field in dataclasses.fields(fact)]
        _feed(digest, [type(fact).__name__, *fields])
    elif isinstance(fact, Combinations):
        _feed(digest, [fact.variables, fact.cells])
    elif isinstance(fact, Mapping):
        _feed(digest, [*fact.items()])
    elif isinstance(fact, list | tuple):
        digest.update(f"[{len(fact)}".encode())
        for item in fact:
            _feed(digest, item)
    elif isinstance(fact, set | frozenset):  # whose order differs among processes
        _feed(digest, sorted(map(_digest, fact)))
    elif " at 0x" not in repr(fact):  # an address differs among processes
        digest.update(f"{fact!r},".encode())
