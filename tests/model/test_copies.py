"""A copy of a model is as immutable as the model, and so needs no kernels of its own."""

import copy
import gc
import pickle

import numpy as np
import pytest

from tests.crossing.models import MODELS, build

COPIERS = {"pickle": lambda mdp: pickle.loads(pickle.dumps(mdp, 4)), "deepcopy": copy.deepcopy}


def writable_arrays(mdp):
    """Of the stored form, at any depth."""
    found, seen, queue = [], {id(mdp.about), id(mdp.states), id(mdp.actions)}, [mdp]
    for part in queue:
        if isinstance(part, np.ndarray):
            found += [part] * part.flags.writeable
        elif id(part) not in seen and (
            isinstance(part, dict | list | tuple)
            or type(part).__module__.startswith("mdpkit.model")
        ):
            seen.add(id(part))
            queue += gc.get_referents(part)
    return found


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("kind", MODELS)
def test_the_arrays_of_a_copy_are_read_only(kind, copier):
    mdp = COPIERS[copier](build(kind, False).mdp)
    assert writable_arrays(mdp) == []
    with pytest.raises(ValueError, match="read-only"):
        mdp.rewards[0] = 1
