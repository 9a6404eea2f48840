"""Run kernels on several cores, and long library calls where Ctrl-C can abandon them.

A pool over GIL-free kernels, unlike Numba's own threading layers, is safe both under several
Python threads and after a fork.
"""

import atexit
import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

from mdpkit.runtime import tuning
from mdpkit.runtime.containers import core_quota

A = TypeVar("A")
R = TypeVar("R")
Ranges = list[tuple[int, int]]
_sharing = threading.local()


def available_cores() -> int:
    """The number of cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _core_quota()))


_core_quota = functools.cache(core_quota)  # every pass over a large model asks


def useful_threads(entries: int, threads: int | None = None) -> int:
    """How many threads a pass over `entries` entries can keep busy."""
    wanted = entries // tuning.ENTRIES_PER_THREAD
    return 1 if wanted < 2 else min(wanted, threads or available_cores())


@functools.cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="mdpkit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)  # a child inherits no threads


def in_parallel(work: Callable[[A], R], shares: Sequence[A]) -> list[R]:
    """Return `work(share)` for each share; the calling thread takes the first."""
    if len(shares) == 1 or getattr(_sharing, "now", False):  # the cores are taken already
        return [work(share) for share in shares]

    def own(share: A) -> R:
        _sharing.now = True
        try:
            return work(share)
        finally:
            _sharing.now = False

    others = [pool().submit(own, share) for share in shares[1:]]
    return [own(shares[0]), *(other.result() for other in others)]


def each_in_parallel(work: Callable[[A], R], items: Sequence[A], parts: int) -> list[R]:
    """Return `work(item)` for each item. A thread that ends its share takes the last of others."""
    ranges = equal_ranges(len(items), max(min(parts, len(items)), 1))
    queues, found = [deque(range(*ends)) for ends in ranges], dict[int, R]()

    def drain(own: deque[int]) -> None:
        try:
            for take in own.popleft, *(queue.pop for queue in queues):
                for at in _until_empty(take):
                    found[at] = work(items[at])
        finally:  # after an error or Ctrl-C, the others stop too
            for queue in queues:
                queue.clear()

    in_parallel(drain, queues)
    return [found[at] for at in range(len(items))]


def _until_empty(take: Callable[[], int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield take()


def equal_ranges(count: int, parts: int) -> Ranges:
    if parts == 1:
        return [(0, count)]
    return list(pairwise(count * part // parts for part in range(parts + 1)))


def over(ranges: Ranges, kernel: Callable[..., R], *arguments: Any) -> list[R]:
    """Run `kernel(first, last, *arguments)` on each range, in parallel."""
    if len(ranges) == 1:
        return [kernel(*ranges[0], *arguments)]
    return in_parallel(lambda share: kernel(*share, *arguments), ranges)


def abandonable(work: Callable[[], R], poll: Callable[[], None], endless: bool = False) -> R:
    """Run `work` aside, so that Ctrl-C, or an exception from `poll`, need not wait for it.

    Python's exit does wait, since shutting down under a running call hangs OpenBLAS, and makes
    SuperLU and HiGHS spoil the exit status. Only Ctrl-C leaves work that may be `endless` behind.
    """
    outcome: Future[R] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while not wait([outcome], timeout=0.05).done:
            poll()
    except BaseException as reason:
        if not (endless and isinstance(reason, KeyboardInterrupt)):
            atexit.register(thread.join)
        raise
    return outcome.result()
