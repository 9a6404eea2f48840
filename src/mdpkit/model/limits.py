"""A limit on the expected total of a named reward."""

from typing import NamedTuple


class Limit(NamedTuple):
    name: str
    at_most: bool
    bound: float

    @property
    def sign(self) -> float:
        """What turns the named reward into a gain, of which more is safer."""
        return -1.0 if self.at_most else 1.0

    @property
    def floor(self) -> float:
        """Of that gain."""
        return self.sign * self.bound

    def __str__(self) -> str:
        return f"{self.name!r} at {'most' if self.at_most else 'least'} {self.bound:.12g}"


class Kept(NamedTuple):
    """A limit, and how a policy stands to it."""

    limit: Limit
    total: float
    error: float  # of the total
    price: float
