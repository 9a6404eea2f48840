"""Kernels that run as plain Python until compiling them with Numba would pay.

Loading Numba takes half a second and compiling far longer, which a small model should not wait
for. Kernels use no fast-math, so both ways of running them give the same bits. Numba's cache
watches only a kernel's own file: keep each `helper` beside the kernels that call it.
"""

import functools
import importlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from mdpkit.runtime import tuning
from mdpkit.runtime.caching import cached_property

P = ParamSpec("P")
R = TypeVar("R")

_interpreter_seconds_left = tuning.INTERPRETED_SECONDS
_expected_seconds = 0.0
_unregistered_helpers: list[Callable[..., Any]] = []
_loading = threading.RLock()


def compile_from_now_on() -> None:
    """Stop interpreting kernels, as happens anyway once there is enough work."""
    global _interpreter_seconds_left
    _interpreter_seconds_left = 0.0


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call `function`, which stays an ordinary function for everyone else.

    It must not allocate: it is compiled without reference counts, which would slow inner loops.
    """
    _unregistered_helpers.append(function)
    return function


def unsigned(index: Any) -> Any:
    """Promise that `index` is not negative, which spares compiled code a test at every access."""
    return index


def prefetch(array: Any, index: Any) -> None:
    """Hint that `array[index]` will soon be read. The index may be out of range."""


class kernel(Generic[R]):
    """Decorate a loop over arrays. Once compiled, it releases the GIL."""

    def __init__(self, function: Callable[..., R]) -> None:
        self._function = function
        self._compiled: Callable[..., R] | None = None
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any) -> R:
        return (self._compiled or self.version(args))(*args)

    def version(self, args: tuple[Any, ...]) -> Callable[..., R]:
        """The one that suits these arguments: interpreted, or compiled."""
        if self._compiled is None:
            seconds = _largest_size(args) * tuning.SECONDS_PER_ELEMENT
            if seconds >= _interpreter_seconds_left:
                compile_from_now_on()
            elif not (_loading_pays(seconds) and self._is_cached):
                return self.interpret
            self._compiled = _compile(self._function)
        return self._compiled

    @cached_property
    def _is_cached(self) -> bool:
        """Where Numba keeps its index files, by its documentation. Asking it would load it."""
        code = self._function.__code__
        source, (major, minor) = Path(code.co_filename), sys.version_info[:2]
        name = f"{source.stem}.{code.co_name}-{code.co_firstlineno}.py{major}{minor}.nbi"
        if folder := os.environ.get("NUMBA_CACHE_DIR"):
            return any(Path(folder).glob(f"*/{name}"))
        own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")
        return (source.parent / "__pycache__" / name).exists() or any(own.glob(f"*/{name}"))

    def interpret(self, *args: Any) -> R:
        global _interpreter_seconds_left
        began = time.thread_time()
        with np.errstate(all="ignore"):  # compiled arithmetic is silent too
            result = self._function(*args)
        _interpreter_seconds_left -= time.thread_time() - began
        return result


def expect(work: int, sure_moves: bool = False) -> None:
    """A solve is coming whose passes each take this work."""
    global _expected_seconds
    _expected_seconds = work * tuning.SOLVING_SECONDS[sure_moves]


def _loading_pays(seconds: float) -> bool:
    """For a cached kernel, given the time of this call if it were interpreted."""
    spent = tuning.INTERPRETED_SECONDS - _interpreter_seconds_left
    loaded = "mdpkit.runtime.intrinsics" in sys.modules
    return spent >= 0 and (
        loaded or max(spent + seconds, _expected_seconds) > tuning.LOADING_SECONDS
    )


def _largest_size(argument: Any) -> int:
    if isinstance(argument, tuple):
        return max(map(_largest_size, argument))
    return getattr(argument, "size", 0)


def _compile(function: Callable[P, R]) -> Callable[P, R]:
    with _loading:
        import numba.extending

        importlib.import_module("mdpkit.runtime.intrinsics")
        _keep_freed_memory()
        _announce_compilation()
        while _unregistered_helpers:
            register = numba.extending.register_jitable(
                forceinline=True, error_model="numpy", _nrt=False
            )
            register(_unregistered_helpers.pop())
        decorate = functools.partial(
            numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True
        )
        try:
            compiled: Callable[P, R] = decorate(cache=True)(function)
        except RuntimeError:  # no folder for the cache can be written
            compiled = decorate()(function)
        return compiled


@functools.cache
def _keep_freed_memory() -> None:
    """Fresh pages for every temporary array can cost a quarter of a solve.

    Once glibc has seen one large block freed, it reuses blocks up to that size (see mallopt(3)).
    """
    np.empty(31 * 2**20, np.uint8)


@functools.cache
def _announce_compilation() -> None:
    """Say so, once, when a kernel is really compiled and not just read from the cache."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said and started.data["dispatcher"].__module__.startswith("mdpkit."):
                self.said = True
                logging.getLogger("mdpkit").warning(
                    "mdpkit is compiling its kernels for this machine; later runs reuse them."
                )

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
