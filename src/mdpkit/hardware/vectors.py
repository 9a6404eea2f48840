"""Vectors in this process's memory, and the interface that other hardware keeps.

Solvers combine vectors with `xp`'s element-wise functions, and reduce them only through the methods
here, which span all processes. A NaN counts as the worst case.
"""

import math
from typing import Any

import numpy as np

from mdpkit.model.arrays import Floats, Ints, frozen, read_only
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.lanes import WIDE, load, store, wide
from mdpkit.runtime.threads import Ranges, equal_ranges, in_parallel, over, useful_threads

_RUN = 2048  # numbers that stay in the first cache
_SHORT = 4096  # a copy of so few numbers costs less than a second pass


class Vectors:
    xp: Any = np
    distributed = False  # whether other processes hold the other states
    threads: int | None = None

    @staticmethod
    def on_host(threads: int | None) -> "Vectors":
        """With no more than so many `threads`."""
        vectors = Vectors()
        vectors.threads = threads
        return vectors

    def greatest(self, *numbers: float) -> list[float]:
        """Each number's greatest value over all processes."""
        return [number if number == number else math.inf for number in numbers]

    def total(self, partial_sums: Any) -> Floats:
        """The sums over all processes, on the host."""
        sums: Floats = self.download(partial_sums)
        return sums

    def visible(self, values: Floats) -> Floats:
        """From this process's values to those of every state that its rows name."""
        return values

    def state_numbers(self, count: int) -> Ints:
        """Of this process's states, among those of all."""
        return np.arange(count)

    def upload(self, array: Any) -> Any:
        return array

    def download(self, array: Any) -> Any:
        return array

    def frozen(self, array: Any) -> Any:
        return frozen(array)

    def minus(self, first: Any, second: Any) -> Floats:
        """On several cores, since even touching new memory is slow. Either may be a number."""
        n = len(second if isinstance(first, float) else first)
        if len(ranges := self._ranges(n)) == 1 or self.xp is not np:
            return first - second  # type: ignore[no-any-return]
        difference = np.empty(n)

        def part(ends: tuple[int, int]) -> None:
            left, right = (x[slice(*ends)] if np.ndim(x) else x for x in (first, second))
            with np.errstate(all="ignore"):
                np.subtract(left, right, difference[slice(*ends)])

        in_parallel(part, ranges)
        return difference

    def record(
        self, before: Any, after: Any, level: float, result: Any, changes: Any, slot: int
    ) -> Floats:
        """Store `after` - `level` in `result`, and its change from `before` in `changes[slot]`.
        Return the product of that with each of the `changes`.
        """
        given = read_only(before), read_only(after), level, result, changes, slot
        return self.total(sum(over(self._ranges(len(result), len(changes)), _record, *given)))

    def combination(self, lines: Any, weights: Floats) -> Floats:
        combined = np.empty(lines.shape[1])
        over(self._ranges(len(combined), len(lines)), _combine, read_only(lines), weights, combined)
        return combined

    def largest(self, numbers: Any) -> float:
        """The greatest of a vector, which may be given as one number for all; -inf if empty."""
        if not isinstance(numbers, float):
            numbers = _greatest(numbers) if numbers.size else -math.inf
        if self.distributed or numbers != numbers:
            return self.greatest(float(numbers))[0]
        return float(numbers)

    def extremes(self, numbers: Any) -> tuple[float, float]:
        """The least and the greatest of `numbers`."""
        ends = (-float(numbers.min()), float(numbers.max())) if numbers.size else (-math.inf,) * 2
        fall, greatest = self.greatest(*ends)
        return -fall, greatest

    def magnitude(self, numbers: Any) -> float:
        """The greatest absolute value among `numbers`."""
        if 0 < numbers.size < _SHORT and not self.distributed:
            return self.largest(float(_greatest(abs(numbers))))
        least, greatest = self.extremes(numbers)
        return max(greatest, -least, 0.0)

    def _ranges(self, n: int, lines: int = 1) -> Ranges:
        return equal_ranges(n, useful_threads(n * lines // tuning.VECTOR_SPEED, self.threads))


HOST = Vectors()


def _greatest(numbers: Any) -> Any:
    """On a short array, `argmax` takes a fifth of the time of `max`. It finds a NaN too."""
    short = type(numbers) is np.ndarray and numbers.size < _SHORT
    return numbers.item(numbers.argmax()) if short else numbers.max()


@kernel
def _record(
    first: int,
    last: int,
    before: Floats,
    after: Floats,
    level: float,
    result: Floats,
    changes: Floats,
    slot: int,
) -> Floats:
    """In one pass over memory. BLAS's threads would fight ours."""
    products, sums, change = np.zeros(len(changes)), np.zeros(WIDE), changes[slot]
    for start in range(first, last, _RUN):
        stop = min(start + _RUN, last)
        for at in range(start, stop):
            result[unsigned(at)] = after[unsigned(at)] - level
        for at in range(start, stop):
            change[unsigned(at)] = result[unsigned(at)] - before[unsigned(at)]
        whole = stop - (stop - start) % WIDE
        for line in range(len(changes)):
            own, total, product = changes[line], wide(sums), 0.0
            for at in range(start, whole, WIDE):
                total = total + load(own, at, total) * load(change, at, total)
            store(sums, 0, total)
            for at in range(whole, stop):
                product += own[unsigned(at)] * change[unsigned(at)]
            products[line] += product + sums.sum()
    return products


@kernel
def _combine(first: int, last: int, lines: Floats, weights: Floats, combined: Floats) -> None:
    for start in range(first, last, _RUN):
        for line in range(len(lines)):
            own, weight = lines[line], weights[line]
            for at in range(start, min(start + _RUN, last)):
                earlier = combined[unsigned(at)] if line else 0.0
                combined[unsigned(at)] = earlier + weight * own[unsigned(at)]
