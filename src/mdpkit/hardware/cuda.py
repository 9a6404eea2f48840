"""Vectors on a GPU, through CuPy."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from mdpkit.errors import ModelError, setting
from mdpkit.hardware.vectors import Vectors

_OLDEST = 14, 2  # the first with `csr_array`
_INSTALL = 'Run `pip install -U "cupy-cuda12x[ctk]"`, or `pip install ".[gpu]"` in mdpkit\'s folder'


class Device(Vectors):
    """A CuPy that is new enough, and has run something."""

    def __init__(self) -> None:
        asked = setting("device", "cuda")
        try:
            import cupy
        except Exception as error:  # a broken installation raises more than ImportError
            raise ModelError(
                f"{asked} needs CuPy, which did not load ({error}). {_INSTALL}."
            ) from None
        if tuple(map(int, re.findall(r"\d+", cupy.__version__)[:2])) < _OLDEST:
            raise ModelError(
                f"{asked} needs CuPy {'.'.join(map(str, _OLDEST))} or later, but this is "
                f"{cupy.__version__}. {_INSTALL}."
            )
        self.xp = cupy
        with reporting_failures():
            if not cupy.cuda.runtime.getDeviceCount():
                raise RuntimeError("no GPU is visible")
            from cupyx.scipy.sparse import csr_array

            self.csr_array = csr_array
            float(cupy.zeros(1).sum())  # a device may be listed, and yet unusable

    def upload(self, array: Any) -> Any:
        return self.xp.asarray(array)

    def download(self, array: Any) -> Any:
        return self.xp.asnumpy(array)

    def record(
        self, before: Any, after: Any, level: float, result: Any, changes: Any, slot: int
    ) -> Any:
        self.xp.subtract(self.xp.subtract(after, level, out=result), before, out=changes[slot])
        return self.download(changes @ changes[slot])

    def combination(self, lines: Any, weights: Any) -> Any:
        return self.upload(weights) @ lines

    def frozen(self, array: Any) -> Any:
        return array

    @property
    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        return int(self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes())


@contextmanager
def reporting_failures() -> Iterator[None]:
    """CuPy's errors share no base class of their own, and say nothing of a cure."""
    try:
        yield
    except (RuntimeError, MemoryError, ImportError, OSError) as error:
        raise ModelError(
            f"The GPU cannot be used ({error}). Check that `nvidia-smi` lists one that is free, "
            f"and that CuPy suits its driver. {_INSTALL}; or give {setting('device', 'cpu')}."
        ) from error


@cache
def best_rows_kernel() -> Any:
    """Each state's greatest Q value, and the first row that has it; 0 and -1 without rows.

    CuPy's own `maximum.at` rounds doubles to single precision.
    """
    from cupyx import jit

    def best_rows(  # type: ignore[no-untyped-def]  # CuPy infers the types
        count, state_ptr, first_row, rewards, discount, means, best, policy
    ):
        state = jit.grid(1)
        if state < count:
            best[state] = 0
            policy[state] = -1
            for row in range(state_ptr[state], state_ptr[state + 1]):
                q = rewards[row] + discount * means[row - first_row]
                if row == state_ptr[state] or q > best[state]:
                    best[state] = q
                    policy[state] = row

    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return jit.rawkernel()(best_rows)
