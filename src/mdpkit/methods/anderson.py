"""Anderson acceleration: cancel the few slow modes of an iteration by mixing its last results."""

from typing import Any

import numpy as np

from mdpkit.hardware.vectors import Vectors
from mdpkit.model.arrays import Floats
from mdpkit.runtime import tuning


class Anderson:
    """Mixes the last few results, and starts afresh when that made things far worse.

    While values are still travelling, mixing does harm, so it waits until the history explains
    half of the change.
    """

    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._slots = vectors, tuning.ANDERSON_DEPTH + 1
        self._changes: Any = None
        self._results: Any = None
        self._gram = np.zeros((self._slots, self._slots))
        self._count = 0
        self._least = np.inf
        self.refusals = 0  # how many calls in a row have left their result as it was

    def mix(self, before: Floats, after: Floats, level: float = 0.0) -> Floats:
        """The next values to try, given that the iteration took `before` to `after` - `level`."""
        vectors, slot = self._vectors, self._count % self._slots
        if self._changes is None:
            self._changes = vectors.xp.empty((self._slots, len(after)))
            self._results = vectors.xp.empty(self._changes.shape)
        used, result = min(self._count + 1, self._slots), self._results[slot]
        products = vectors.record(before, after, level, result, self._changes[:used], slot)
        self.refusals, size = self.refusals + 1, products[slot]
        if self._count and not 0 < size < 1e4 * self._least:
            self._changes[0], self._results[0] = self._changes[slot], result
            products, slot, used, self._count = size, 0, 1, 0
        self._least = min(self._least, size) if self._count else size
        self._count += 1
        self._gram[slot, :used] = self._gram[:used, slot] = products
        if used == 1 or (weights := self._weights(used, slot)) is None:
            return vectors.minus(after, level) if level else after
        self.refusals = 0
        return vectors.combination(self._results[:used], weights)

    def _weights(self, used: int, latest: int) -> Floats | None:
        """They sum to 1, and make the mixed change least; None if that would not gain enough."""
        lengths = np.sqrt(self._gram.diagonal()[:used] / self._gram[latest, latest])
        gram = self._gram[:used, :used] / self._gram[latest, latest] / np.outer(lengths, lengths)
        if not np.isfinite(gram).all():
            self._count = 0
            return None
        weights = np.linalg.solve(gram + 1e-14 * np.eye(used), 1 / lengths) / lengths
        left = 1 / weights.sum()  # of the latest change's square
        return weights * left if 0 < left <= 0.5 else None
