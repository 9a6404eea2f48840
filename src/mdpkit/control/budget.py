"""The time and the work that a solve may take, and the ways in which it can fail."""

import math
import time
from enum import Enum, auto
from typing import NamedTuple


class Cause(Enum):
    ITERATIONS = auto()
    TIME = auto()
    CANCELLED = auto()
    PRECISION = auto()
    OVERFLOW = auto()
    UNSUPPORTED = auto()  # by this hardware, as only the solve could show


class Failure(NamedTuple):
    """Why an answer is not proved."""

    cause: Cause
    message: str


NO_PROOF = Failure(
    Cause.PRECISION,
    "No bound within tol could be proved: progress stalled, or precision ran out. If the rewards "
    "are large, raise tol",
)
OVERFLOW = Failure(
    Cause.OVERFLOW, "The values are too large for double precision; scale the rewards down"
)


class Abandoned(Exception):
    """Leaves a long step that has no result half way; whoever began it returns what it had."""


class Deadline:
    """Shared by a solve and all that serve it."""

    def __init__(self, seconds: float | None = None) -> None:
        self._at = math.inf if seconds is None else time.monotonic() + seconds
        self._spare: float | None = None
        self.cancelled = False

    def stop(self) -> None:
        """The solve is over. Reading each part of its answer may take the time that is left."""
        self._spare = self.seconds_left

    def renewed(self) -> "Deadline":
        return Deadline(self.seconds_left if self._spare is None else self._spare)

    @property
    def seconds_left(self) -> float:
        return max(self._at - time.monotonic(), 0.0)


class Budget(NamedTuple):
    deadline: Deadline
    effort: float = 1.0  # scales the work after which slow methods give up
    work: float = math.inf  # the work after which any method gives up
