"""The command line under `mpiexec` or a batch scheduler.

Ranks that were given the same `solve` or `evaluate` work together, and the first prints and writes.
In any other case, each process does what it was told by itself.
"""

import dataclasses
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
)
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from mdpkit.errors import ModelError

if TYPE_CHECKING:
    from mdpkit.cli.source import Source
    from mdpkit.model.mdp import MDP

_SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"
_team: ContextVar[Any] = ContextVar("team", default=None)
team = _team.get
"""The communicator of the ranks that share this command, or None."""


@contextmanager
def launched(arguments: Sequence[str]) -> Iterator[None]:
    """Around a command."""
    comm = _ranks_with(arguments)
    token, quiet = _team.set(comm), io.StringIO()
    try:
        if is_follower(comm):
            with redirect_stdout(quiet), redirect_stderr(quiet):
                yield
        else:
            yield
    finally:
        _team.reset(token)


def _ranks_with(arguments: Sequence[str]) -> Any:
    if all(os.environ.get(size, "1") == "1" for size in _SIZES):
        return None
    solving = [*arguments[:1]] in (["solve"], ["evaluate"])
    # MPI starts once in a job, and waits for every rank. A script may need it for a later command.
    in_script = os.name != "posix" or os.getpgrp() != os.getpid()
    if in_script and not solving:
        return None
    from mdpkit.cli.terminal import note
    from mdpkit.hardware.mpi import load_mpi

    try:
        comm = load_mpi().COMM_WORLD
    except ModelError as error:
        if solving:
            note(f"Each process works by itself. {error}")
        return None
    commands = comm.allgather((os.getcwd(), *arguments))
    return comm if solving and len(commands) > 1 and len(set(commands)) == 1 else None


def is_follower(comm: Any) -> bool:
    """Whether this process is a rank other than the first."""
    return comm is not None and bool(comm.Get_rank())


def agreeing(comm: Any) -> AbstractContextManager[None]:
    """An error inside this block ends every rank."""
    if comm is None:
        return nullcontext()
    from mdpkit.hardware.mpi import together

    return together(comm)


def model_for(source: "Source", comm: Any) -> tuple[Any, "MDP"]:
    """What to solve, and a model that has its names. A rank reads only its rows of a `.mdpk`."""
    if comm is None or source.samples or not source.name.lower().endswith(".mdpk"):
        with agreeing(comm):
            return source.model, source.model
    from mdpkit.api.ranks.spread import spread

    share = spread(source.name, comm)
    share = dataclasses.replace(share, whole=source.adjusted(share.whole))
    return share, share.whole
