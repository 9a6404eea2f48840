"""Collects what is wrong with an input, so that one error can name every place."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Ints

MOST_LISTED = 100  # of each kind of fault
Words = str | Callable[[int], str]  # a fault, or the fault at each position


class Faults:
    """Messages, reported in the order of their `rank` and then as they came."""

    def __init__(self) -> None:
        self._found: list[tuple[tuple[int, ...], str]] = []
        self._unlisted = 0

    def add(self, message: str, rank: tuple[int, ...] = ()) -> None:
        self._found.append((rank, message))

    def add_each(
        self,
        faulty: Ints,
        explain: Callable[[int], str],
        rank: Callable[[int], tuple[int, ...]] = lambda _: (),
    ) -> None:
        """Record a fault for each of the `faulty` positions."""
        for position in faulty[:MOST_LISTED].tolist():
            self.add(explain(position), rank(position))
        self._unlisted += max(len(faulty) - MOST_LISTED, 0)

    def report(self, faulty: Bools, place: Callable[[int], str], words: Words) -> None:
        """Record a fault at the `place` of each marked position."""
        self.add_each(
            np.flatnonzero(faulty),
            lambda at: f"{place(at)}: {words if isinstance(words, str) else words(at)}",
        )

    def __bool__(self) -> bool:
        return bool(self._found)

    def raise_if_any(self) -> None:
        if not self:
            return
        messages = [*dict.fromkeys(words for _, words in sorted(self._found, key=itemgetter(0)))]
        count = len(messages) + self._unlisted
        more = [f"... and {self._unlisted:,} more of these kinds."] if self._unlisted else []
        others = f" ({count:,} problems in all.)" if count > 1 else ""
        raise ModelError(messages[0] + others, messages + more)


class RowFaults(Faults):
    """Faults of state-action pairs, named by the pair and reported from the lowest state up."""

    def __init__(
        self,
        states: Sequence[Any],
        actions: Sequence[Any],
        row_states: Ints,
        row_actions: Ints,
        locate: Callable[[int, int | None], str] | None = None,
    ) -> None:
        """`locate(row, entry)` says where the user wrote it, such as "model.csv, line 7"."""
        super().__init__()
        self.states, self.actions, self._locate = states, actions, locate
        self.row_states, self.row_actions = row_states, row_actions

    def add_rows(self, rows: Ints, explain: Callable[[int], tuple[int | None, str]]) -> None:
        """`explain(row)` gives the entry at fault, if one is, and the words."""

        def pair(row: int) -> tuple[int, int]:
            return int(self.row_states[row]), int(self.row_actions[row])

        def message(row: int) -> str:
            (state, action), (entry, words) = pair(row), explain(row)
            place = f"{self._locate(row, entry)}: state" if self._locate else "State"
            return f"{place} {self.states[state]!r}, action {self.actions[action]!r}: {words}"

        self.add_each(rows[np.argsort(self.row_states[rows], kind="stable")], message, pair)
