"""What an environment shows, as the name of a state; and what it shows in each state."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.variables import record

if TYPE_CHECKING:
    from mdpkit.model.mdp import MDP

_PLAIN = {int, str, float, bool, bytes, type(None)}
MOST_SPELT_OUT = 40  # numbers of an array; a larger one, such as an image, is named by its digest


def name_of(thing: Any) -> Any:
    """A hashable copy: arrays and lists become tuples, and dicts named tuples, sorted by key."""
    if type(thing) in _PLAIN:
        return thing
    if type(thing) is np.int64:  # the commonest of the rest, met at every step of an episode
        return int(thing)
    if isinstance(thing, np.ndarray | np.generic):
        if thing.size > MOST_SPELT_OUT and thing.dtype != object:
            numbers = thing.astype(float) + 0.0 if thing.dtype.kind in "biuf" else thing
            data = numbers.tobytes() + repr(thing.shape).encode()
            return hashlib.blake2b(data, digest_size=10).hexdigest()
        plain = thing.ndim == 1 and thing.dtype != object
        return tuple(thing.tolist()) if plain else name_of(thing.tolist())
    if isinstance(thing, tuple | list):
        parts = map(name_of, thing)
        return thing._make(parts) if hasattr(thing, "_make") else tuple(parts)
    if isinstance(thing, Mapping):
        keys = tuple(sorted(thing, key=str))
        parts = map(name_of, map(thing.__getitem__, keys))
        if keys and all(isinstance(key, str) and key.isidentifier() for key in keys):
            return record("Parts", keys, parts)
        return tuple(zip(map(name_of, keys), parts, strict=True))
    if isinstance(thing, set):
        return frozenset(map(name_of, thing))
    return name_of(np.asarray(thing)) if hasattr(thing, "__array__") else thing


def leaves(name: Any) -> Iterator[Any]:
    """The parts of a name, however they are nested."""
    if isinstance(name, tuple):
        for part in name:
            yield from leaves(part)
    else:
        yield name


def observations_of(mdp: "MDP") -> Sequence[Any]:
    """What an agent sees in each state: in the model's own environment, or else in `to_env`."""
    about = mdp.about
    if about.observed is None:
        return range(mdp.n_states)
    if about.axes and not getattr(about.controller, "state_of", True):
        return [*np.array([*product(*(axis.points for axis in about.axes))], np.float32)]
    known = getattr(about.controller, "observations", None if about.axes else mdp.states)
    if known is None:
        raise ModelError(
            f"A state of this model does not say what {about.name} shows in it. Play the policy in "
            "the environment, or give a function of the state's name."
        )
    return known
