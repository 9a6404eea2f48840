"""Settings for a process that runs one command and ends, which a library must not make.

Most of a short command's time goes to importing, and to Python's exit.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 50_000  # new objects between two collections; imports leave almost no garbage
_SPIN = "20"  # OpenBLAS's idle threads spin for 2**20 cycles, which spans the calls of one solve
_usual: list[tuple[int, int, int]] = []  # the collector's thresholds, while ours replace them


@contextmanager
def short_lived() -> Iterator[None]:
    """Around all that the process does. Enter before NumPy is imported."""
    # Otherwise they spin on every core for a tenth of a second, as NumPy and SciPy each load.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _SPIN)
    _usual.append(gc.get_threshold())
    gc.set_threshold(_RARELY)
    yield
    if _usual:
        # The exit still joins threads, runs `atexit` and flushes the standard streams. It skips
        # only the objects in cycles, and every file of ours is closed by now.
        gc.freeze()


def admit_foreign_code() -> None:
    """Collect as Python usually does: a user's code may leave garbage, or a file to be flushed."""
    if _usual:
        gc.set_threshold(*_usual.pop())
