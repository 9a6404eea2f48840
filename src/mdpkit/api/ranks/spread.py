"""Sharing one model among MPI ranks."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.api.arguments import as_model
from mdpkit.api.ranks.agreement import file_digest, require_same
from mdpkit.errors import ModelError
from mdpkit.hardware.mpi import Ranks, gather, or_abort, together
from mdpkit.model.arrays import pointers
from mdpkit.model.mdp import MDP
from mdpkit.model.transitions import Transitions
from mdpkit.sources.counts import checked_count


@dataclass(frozen=True, repr=False)
class Share:
    """One rank's part of a model, from `spread`."""

    part: MDP  # all the states, but only this rank's rows, whose targets `ranks` has renumbered
    ranks: Ranks
    whole: MDP  # the same on every rank
    complete: bool  # whether `whole` has its transitions and rewards, or only its names and pairs

    def __repr__(self) -> str:
        own = self.ranks.own
        return f"<Share: states {own.start:,} to {own.stop - 1:,} of {self.part.n_states:,}>"


def spread(source: Any, comm: Any, *, n_states: int | None = None, work: Any = None) -> Share:
    """Give each rank of `comm` a range of states, with about equal work. All must call this.

    `source` is the path of a `.mdpk` file, of which each rank reads only its own rows; a whole
    model; or a function from a `range` of states to a model that has rows for just those. A
    function needs `n_states`, and may come with the relative `work` of each state.
    Returns this rank's share, for `solve(share, comm=comm)`.
    """
    whole, path = None, None
    with together(comm):
        rank, size = comm.Get_rank(), comm.Get_size()
        if isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".mdpk":
            from mdpkit.sources.files.mdpk import read_part

            (part, own), path = read_part(source, rank, size), Path(source).expanduser()
        elif callable(source):
            part, own = _built(source, checked_count(n_states, "n_states", 1), work, rank, size)
        else:
            whole = _whole(source)
            rows = whole.rows
            own = _range_by_work(rows.row_ptr[rows.state_ptr] + rows.state_ptr, rank, size)
            part = whole.keeping(np.arange(*rows.state_ptr[[own.start, own.stop]]))
        if part.doubt and part.doubt.low is not None:
            raise ModelError("A model with intervals cannot be solved on several ranks.")
    _require_one_model(comm, part, own, whole, path)
    part = replace(part, actions=_common_actions(comm.allgather(part.actions)))
    outline = whole or _outline(part, own, comm)
    rows = replace(part, terminal_rewards=outline.terminal_rewards).rewarded_rows
    mass_error, targets = rows.mass_error, rows.targets
    targets = targets if targets.flags.owndata else targets.copy()
    targets.setflags(write=True)  # nobody else holds them, and a copy would add a third to memory
    with or_abort(comm):
        ranks = Ranks(comm, own, part.n_states, targets)
    rows = replace(rows, targets=targets).measured(mass_error)
    return Share(replace(part, rows=rows), ranks, outline, whole is not None)


def _require_one_model(comm: Any, part: MDP, own: range, whole: MDP | None, path: Any) -> None:
    """A function's rows cannot be compared, since no two ranks build the same ones."""
    facts = {
        "kind of source": (whole is None, path is None),
        "states": part.states,
        "discount": part.discount,
        "minimize": part.minimize,
        "horizon": part.horizon,
    }
    require_same(comm, "models", facts | {"reward structures": [*part.named_row_rewards]})
    if whole is not None:
        sides = whole.row_rewards, whole.named_row_rewards, whole.terminal_rewards, whole.endings
        moves = whole.actions, whole.row_actions, whole.rows
        facts = {"transitions": moves, "rewards": sides, "start": whole.start}
        require_same(comm, "models", facts)
    elif path is not None:
        with together(comm):
            seen = os.stat(path)
        if len({*comm.allgather((seen.st_ino, seen.st_size, seen.st_mtime_ns))}) > 1:
            require_same(comm, "files", {"contents": file_digest(path)})
    ends = comm.allgather((own.start, own.stop))
    if [start for start, _ in ends[1:]] != [stop for _, stop in ends[:-1]]:
        raise ModelError("The ranks were given different work=; give all the same.")


def _outline(part: MDP, own: range, comm: Any) -> MDP:
    """The whole model's states and actions, without transitions or rewards."""
    mine, paid = slice(own.start, own.stop), part.terminal_rewards
    state_ptr = pointers(gather(comm, np.diff(part.rows.state_ptr)[mine]))
    n_rows = int(state_ptr[-1])
    row_ptr, ending = np.broadcast_to(np.int64(0), n_rows + 1), np.broadcast_to(1.0, n_rows)
    zeros = np.broadcast_to(0.0, n_rows)
    if any(comm.allgather(paid is not None)):
        paid = gather(comm, np.zeros(len(own)) if paid is None else paid[mine])
    return MDP(
        part.states,
        part.actions,
        Transitions(state_ptr, row_ptr, np.empty(0, np.int32), np.empty(0), ending),
        gather(comm, part.row_actions),
        zeros,
        part.discount,
        part.minimize,
        part.start,
        part.labels,
        dict.fromkeys(part.named_row_rewards, zeros),
        part.about,
        paid,
        part.horizon,
    )


def _whole(source: Any) -> MDP:
    if isinstance(source, PathLike) or (isinstance(source, str) and Path(source).is_file()):
        raise ModelError(
            f"Ranks can read their own rows only from a .mdpk file. First run: mdpkit convert "
            f"{source} {Path(source).with_suffix('.mdpk')}"
        )
    whole = as_model(source)
    whole.require_one_period("Solving on several ranks")
    return whole.written_out()


def _built(
    build: Callable[[range], Any], n: int, work: Any, rank: int, size: int
) -> tuple[MDP, range]:
    own = range(n * rank // size, n * (rank + 1) // size)
    if work is not None:
        if np.shape(work) != (n,) or not np.min(work) >= 0:
            raise ModelError(f"work must hold a number, 0 or more, for each of the {n} states.")
        own = _range_by_work(np.append(0, np.cumsum(work)), rank, size)
    part = build(own)
    if not isinstance(part, MDP) or part.n_states != n:
        raise ModelError(f"The function must return a model of {n:,} states; it returned {part!r}.")
    first, last = part.rows.state_ptr[[own.start, own.stop]]
    if last - first != part.n_pairs:
        raise ModelError(f"The function was asked for {own}, but gave rows of other states too.")
    # The function may keep its model, so a copy must be renumbered.
    return replace(part, rows=replace(part.rows, targets=part.rows.targets.copy())), own


def _range_by_work(done_before: Any, rank: int, size: int) -> range:
    cuts = np.searchsorted(done_before, done_before[-1] * np.arange(size) / size).tolist()
    return range(cuts[rank], [*cuts, len(done_before) - 1][rank + 1])


def _common_actions(each: list[Any]) -> Any:
    longest = max(each, key=len)
    if any(tuple(actions) != tuple(longest[: len(actions)]) for actions in each):
        raise ModelError(
            "The ranks name or order their actions differently; give all one actions=."
        )
    return longest
