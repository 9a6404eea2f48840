"""Refuse work that cannot fit in memory before it starts."""

import functools
import time
from collections.abc import Callable

from mdpkit.errors import ModelError
from mdpkit.runtime.containers import memory_left

_ALWAYS_FITS = 50e6
_AMPLE = 16  # times the need; a job asks often, and each look takes a millisecond


def fits_in_memory(n_bytes: float) -> bool:
    """Whether `n_bytes` more can be allocated now."""
    if n_bytes < _ALWAYS_FITS or n_bytes < _lately(_free_bytes, int(time.monotonic())) / _AMPLE:
        return True
    return n_bytes <= _free_bytes()


def require_memory(n_bytes: float, what: str, cure: str = "") -> None:
    """Raise a `ModelError` if `what` needs more memory than is free."""
    if not fits_in_memory(n_bytes):
        raise ModelError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, but {_free_bytes() / 1e9:,.1f} GB "
            f"is free. {cure}".rstrip()
        )


@functools.lru_cache(1)
def _lately(look: Callable[[], float], second: int) -> float:
    return look()


def _free_bytes() -> float:
    """The least of what the machine, the container and the process's own limits leave."""
    import psutil

    free = [psutil.virtual_memory().available, memory_left()]
    if hasattr(psutil, "RLIMIT_AS"):  # only where the system enforces them
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - size)
    return float(max(min(free), 0))
