"""The generators that an environment draws from while it is explored."""

import gc
import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

# The words of a Mersenne Twister's state that it turns into its least and its greatest output.
LEAST, GREATEST = 0, 0x12DD9BB3
_FORCED_WORDS = 16  # the rest stay random, so that a loop which rejects extremes comes to an end


class Luck:
    """One stream for NumPy and one for Python, which stand in for every generator within reach."""

    def __init__(self) -> None:
        self._bits = np.random.MT19937(0)
        self.generator = np.random.Generator(self._bits)
        self._legacy = np.random.RandomState(self._bits)
        self._python: random.Random = random.random.__self__  # type: ignore[attr-defined]
        self._latest: Any = None

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        """Afterwards the global generators are as they were."""
        pythons, bits = random.getstate(), get_bit_generator()
        numpys = np.random.get_state(legacy=False)
        try:
            set_bit_generator(self._bits)
            yield
        finally:
            random.setstate(pythons)
            set_bit_generator(bits)
            np.random.set_state(numpys)

    def stand_in(self, thing: Any) -> Any:
        """What to draw from in place of `thing`; None if that is no generator."""
        if isinstance(thing, np.random.Generator):
            return self.generator
        if isinstance(thing, np.random.RandomState):
            return self._legacy
        return self._python if isinstance(thing, random.Random) else None

    def reseed(self, seed: int) -> None:
        np.random.seed([seed, 1])
        random.seed(f"explore {seed}")

    def force(self, word: int) -> None:
        """Make the next few draws all extreme."""
        key = self.generator.integers(2**32, size=624, dtype=np.uint32).tolist()  # quicker to set
        key[:_FORCED_WORDS] = [word] * _FORCED_WORDS
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 0}}
        random.setstate((3, (*key, 0), None))

    def watch_others(self) -> Callable[[], bool]:
        """A test of whether a generator out of reach, such as a module's, is drawn from now on."""
        kinds, ours = (np.random.BitGenerator, random.Random), (self._bits, self._python)
        others = [
            thing
            for thing in gc.get_objects()
            if issubclass(type(thing), kinds)
            and thing not in ours
            and not isinstance(thing, random.SystemRandom)  # which has no state
        ]

        def states() -> bytes:
            return pickle.dumps([getattr(g, "state", None) or g.getstate() for g in others])

        before = states()
        return lambda: states() != before

    def was_drawn(self) -> bool:
        """Since this was last asked."""
        numpys = self._bits.state["state"]
        before = self._latest
        self._latest = numpys["pos"], numpys["key"].tobytes(), random.getstate()
        return bool(before != self._latest)
