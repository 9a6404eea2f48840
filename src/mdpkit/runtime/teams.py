"""Threads that stay in one kernel over many passes, since waking them takes longer than a pass.

Each pass has a fixed number of parts, so results do not depend on who takes which. A member takes
its own part and then any that is still free, so on a busy machine nobody waits for a sleeper. A
member that falls behind reruns the code between passes, which must therefore write nothing shared.
"""

from typing import Any

import numpy as np

from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import helper, kernel
from mdpkit.runtime.threads import pool, useful_threads

Team = tuple[int, int, Any]  # this member's number, the number of parts, and the board
_DONE, _CLAIMS, _PASS, _HOLDING = 0, 16, 32, 33  # columns of the board, on their own cache lines
_SPINS = 200_000  # looks at the board, before a member lets something else have its core


def team_size(entries: int, threads: int | None = None) -> int:
    """For passes over `entries` entries."""
    return useful_threads(tuning.TEAM_GAIN * entries, threads)


def as_team(work: kernel[None], parts: int, *arguments: Any) -> None:
    """Run `work(team, *arguments)`, each of whose passes is a `while next_part(team)` loop."""
    board, run = np.zeros((parts, 48), np.int64), work.version(arguments)
    for member in range(1, 1 if run == work.interpret else parts):
        pool().submit(run, (member, parts, board), *arguments)
    run((0, parts, board), *arguments)


@helper
def next_part(team: Team) -> bool:
    """Take a part of this pass; or return False, once all its parts are done."""
    member, parts, board = team
    own, number = board[member], board[member, _PASS]
    if parts == 1:
        own[_HOLDING] = 1 - own[_HOLDING]
        return bool(own[_HOLDING])
    if own[_HOLDING]:
        atomic_add(board[0], _DONE, 1)
    for turn in range(member, member + parts):
        part = turn if turn < parts else turn - parts
        free = atomic_load(board[part], _CLAIMS) == number
        if free and atomic_max(board[part], _CLAIMS, number + 1) == number:
            own[_HOLDING] = 1 + part
            return True
    own[_HOLDING], own[_PASS], looks = 0, number + 1, 0
    while atomic_load(board[0], _DONE) < (number + 1) * parts:
        looks += 1
        if looks > _SPINS:
            give_way()
    return False


@helper
def held_part(team: Team) -> int:
    return team[2][team[0], _HOLDING] - 1  # type: ignore[no-any-return]


@helper
def share(team: Team, count: int) -> tuple[int, int]:
    """Where the held part of `count` things starts and stops."""
    return count * held_part(team) // team[1], count * (held_part(team) + 1) // team[1]


# Uncompiled, a team has one member. `intrinsics.py` has the compiled meaning of these.


def atomic_load(array: Any, index: int) -> Any:
    return array[index]


def atomic_add(array: Any, index: int, number: int) -> Any:
    old, array[index] = array[index], array[index] + number
    return old


def atomic_max(array: Any, index: int, number: int) -> Any:
    old, array[index] = array[index], max(array[index], number)
    return old


def give_way() -> None:
    """Let another thread have this core."""
