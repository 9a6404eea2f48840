"""Saves an environment's state, and puts it back there any number of times.

The environment is worked in place, because closures and wrappers hold references to it, but only
on copies of its attributes. A snapshot leaves out what should not go back: generators of random
numbers, which would repeat their draws, and whatever cannot be copied, such as a window.
"""

import copy
import io
import pickle
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum
from itertools import pairwise
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.mdp import MDP
from mdpkit.sources.gym import envs
from mdpkit.sources.gym.luck import Luck

Place = tuple[int, str]  # the layer, and the name of its attribute
_ATOMS = {int, float, bool, str, bytes, type(None), np.int64, np.float64, np.bool_}
_NEVER_COPIED = type, FunctionType, ModuleType, Enum, np.dtype, MDP
_NEVER_COPIED_FROM = "matplotlib.", "pyglet.", "tkinter", "scipy.stats.", "torch._C"
_LARGE, _LARGE_ARRAY = 2**12, 2**18  # bytes from which an attribute is presumed never to change
_BYTES_PER_STEP = 200  # of those, what each step pays towards checking them


class Changed(Exception):
    """Attributes that were presumed constant are not."""

    def __init__(self, places: Collection[Place]) -> None:
        self.places = places


class Snapshot:
    """Each layer's attributes that need no copy, and the others pickled one after another."""

    __slots__ = "packed", "plain"

    def __init__(self, plain: list[dict[str, Any]], packed: dict[Place, bytes]) -> None:
        self.plain, self.packed = plain, packed

    def differences(self, other: "Snapshot") -> Iterator[tuple[str, Any]]:
        """The attributes in which `other` differs, each with its value or its pickle."""
        for ours, theirs in zip(self.plain, other.plain, strict=True):
            for name, value in theirs.items():
                own = ours.get(name, self)
                if own is value or type(value) not in _ATOMS:
                    continue
                if type(own) not in _ATOMS or own != value:
                    yield name, value
        for place, data in other.packed.items():
            if self.packed.get(place) != data:
                yield place[1], data


@contextmanager
def borrowed(env: Any, varying: Collection[Place]) -> Iterator["Rewinder"]:
    """Afterwards `env` and the global generators are as they were."""
    own = [(layer, dict(vars(layer))) for layer in envs.layers(env)]
    try:
        with (luck := Luck()).in_charge():
            yield Rewinder(env, luck, varying)
    finally:
        for layer, attributes in own:
            vars(layer).clear()
            vars(layer).update(attributes)


class Rewinder:
    """`env` is what to step: the given one, less the wrappers that only limit, check or record."""

    def __init__(self, env: Any, luck: Luck, varying: Collection[Place]) -> None:
        *wrappers, core = everything = [*envs.layers(env)]
        layers = [*(layer for layer in wrappers if not envs.only_watches(layer)), core]
        for outer, inner in pairwise(layers):
            vars(outer)["env"] = inner
        # The spaces may belong to the class, whose generators a snapshot would not reach.
        spaces = {name: getattr(core, name) for name in ("action_space", "observation_space")}
        vars(core).update(spaces, render_mode=None)
        self.env, self._attributes = layers[0], [vars(layer) for layer in layers]
        self.luck = luck
        self._kept: list[Any] = []  # what stands for each object that is not copied
        self._numbers: dict[int, int] = {}  # its place there, by the object's id
        self._alive: list[Any] = []  # so that no id is used again
        self._interned: dict[bytes, bytes] = {}
        self._latest: dict[Place, bytes] = {}
        self._shared: set[int] = set()  # the ids of what a snapshot holds as it is
        self._copied = {list, tuple, dict, np.ndarray}  # and the other types, as they are met
        for layer in everything:
            self._keep(layer, layer)
        self._constants: dict[Place, tuple[Any, bytes]] = {}
        self.pristine = self.snapshot()
        self.restore(self.pristine)
        self._share_large(varying)
        self._restores, self._next_check = 0, 1

    def snapshot(self) -> Snapshot:
        plain, packed, written = [], {}, list[bytes]()
        pickler = _Pickler(written, self)  # one for all, so that aliases stay aliases
        for layer, attributes in enumerate(self._attributes):
            plain.append(held := attributes.copy())
            for name, value in attributes.items():
                if type(value) in _ATOMS or id(value) in self._shared:
                    continue
                if (number := self.number_of(value)) is not None:
                    held[name] = self._kept[number]
                    continue
                del held[name]
                pickler.dump(value)
                data, place = b"".join(written), (layer, name)
                written.clear()
                if data != self._latest.get(place):  # comparing is far quicker than hashing
                    self._latest[place] = self._interned.setdefault(data, data)
                packed[place] = self._latest[place]
        return Snapshot(plain, packed)

    def restore(self, snapshot: Snapshot) -> None:
        for attributes, plain in zip(self._attributes, snapshot.plain, strict=True):
            attributes.clear()
            attributes.update(plain)
        if snapshot.packed:
            unpickler = _Unpickler(io.BytesIO(b"".join(snapshot.packed.values())))
            unpickler.kept = self._kept
            for layer, name in snapshot.packed:
                self._attributes[layer][name] = unpickler.load()
        if self._constants:
            self._restores += 1
            if self._restores >= self._next_check:
                self.check_constants()

    def check_constants(self) -> None:
        """Raise `Changed` if a step has written to something that snapshots share."""
        known = self._constants
        if changed := [at for at, (value, data) in known.items() if self._pickled(value) != data]:
            raise Changed(changed)
        size = sum(len(data) for _, data in known.values())
        self._next_check += min(self._next_check, size // _BYTES_PER_STEP)

    def _share_large(self, varying: Collection[Place]) -> None:
        """A large map or table would cost far more to copy than a step does to take."""
        for place, data in self.pristine.packed.items():
            value = self._attributes[place[0]][place[1]]
            least = _LARGE_ARRAY if isinstance(value, np.ndarray) else _LARGE
            if len(data) > least and place not in varying:
                self._constants[place] = value, self._pickled(value)
                self._shared.add(id(value))

    def _pickled(self, value: Any) -> bytes:
        _Pickler(written := list[bytes](), self).dump(value)
        return b"".join(written)

    def number_of(self, thing: Any) -> int | None:
        """The place of what stands for `thing`; None if it is to be copied."""
        if (number := self._numbers.get(id(thing))) is not None:
            return number
        kind = type(thing)
        if kind in self._copied:
            return None
        if (own := self.luck.stand_in(thing)) is not None:
            return self._numbers[id(own)] if id(own) in self._numbers else self._keep(own, own)
        if hasattr(kind, "sample") and hasattr(kind, "contains") and hasattr(kind, "np_random"):
            space = copy.copy(thing)  # an environment may slip by sampling its action space
            space._np_random = self.luck.generator
            return self._keep(thing, space)
        constant = kind.__module__.startswith(_NEVER_COPIED_FROM) or kind.__name__ == "EnvSpec"
        if constant or isinstance(thing, _NEVER_COPIED):
            return self._keep(thing, thing)
        self._copied.add(kind)
        return None

    def _keep(self, thing: Any, stand_in: Any) -> int:
        self._numbers[id(thing)] = self._numbers[id(stand_in)] = len(self._kept)
        self._alive.append(thing)
        self._shared.add(id(stand_in))
        self._kept.append(stand_in)
        return len(self._kept) - 1


def _is_small_block(base: Any) -> TypeGuard[NDArray[Any]]:
    small = type(base) is np.ndarray and base.nbytes <= _LARGE_ARRAY
    return small and base.flags.c_contiguous and not base.dtype.hasobject


def _kept(number: int) -> Any:
    """Only a name in the pickle, which `_Unpickler` gives its meaning."""


class _Pickler(pickle.Pickler):
    def __init__(self, written: list[bytes], rewinder: Rewinder) -> None:
        super().__init__(SimpleNamespace(write=written.append), protocol=4)
        self._rewinder = rewinder

    def reducer_override(self, thing: Any) -> Any:
        if thing is _kept:
            return NotImplemented
        if type(thing) is np.ndarray and _is_small_block(base := thing.base):  # a view stays one
            offset = thing.ctypes.data - base.ctypes.data
            return np.ndarray, (thing.shape, thing.dtype, base, offset, thing.strides)
        if (number := self._rewinder.number_of(thing)) is None:
            try:
                if not isinstance(reduced := thing.__reduce_ex__(4), str):
                    return reduced
            except Exception:  # a lock, a file or a window refuses in its own way
                pass
            number = self._rewinder._keep(thing, thing)
        return _kept, (number,)


class _Unpickler(pickle.Unpickler):
    kept: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        return self.kept.__getitem__ if name == "_kept" else super().find_class(module, name)
