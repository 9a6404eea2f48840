"""Let a fork wait until no other thread is loading something for mdpkit.

A child inherits each lock as it stands, but not the thread that would release it. mdpkit imports
and compiles on first use, so a child forked meanwhile would hang at its own first solve.
"""

import _imp
import os
import sys
import threading
import time
from types import FrameType

_LOCKING = "importlib.", "numba.", "llvmlite."
_LONGEST_WAIT = 60  # seconds: the other thread may itself be waiting for this one


def guard_forks() -> None:
    """From now on, make `os.fork` wait."""
    if hasattr(os, "register_at_fork"):
        # The last hook to be added runs first. These modules' hooks take locks that the other
        # thread needs, so they must come after our wait.
        import concurrent.futures.thread  # noqa: F401
        import logging  # noqa: F401

        release = _imp.release_lock
        os.register_at_fork(before=_wait, after_in_parent=release, after_in_child=release)


def _wait() -> None:
    """Return with the interpreter's import lock, so that no import starts before the fork."""
    deadline = time.monotonic() + _LONGEST_WAIT
    _imp.acquire_lock()
    while time.monotonic() < deadline and _others_are_loading():
        _imp.release_lock()
        try:
            time.sleep(0.005)
        finally:
            _imp.acquire_lock()


def _others_are_loading() -> bool:
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]
    return any(map(_is_loading, stacks.values()))


def _is_loading(frame: FrameType | None) -> bool:
    """Whether the stack holds a call from mdpkit into code that takes a lock."""
    locking = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if locking and module.partition(".")[0] == "mdpkit":
            return True
        locking |= module.startswith(_LOCKING)
        frame = frame.f_back
    return False
