import functools
import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores, and BLAS's threads would spin
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Folders that need few kernels go first, lest all workers begin by compiling the same ones."""
    turns = {"table": -2, "gym": -1, "runtime": 1, "solver": 1}
    items.sort(key=lambda item: turns.get(item.path.parent.name, 0))


def _roomy(test, /, **fixtures):
    """CPython maps and unmaps memory whenever calls cross the end of a 16 kB chunk of its stack.

    This frame is too large for one, so it gets a chunk with room for all the calls beneath it.
    """
    return test(**fixtures)


_roomy.__code__ = _roomy.__code__.replace(co_stacksize=2**15)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pyfuncitem, "obj", functools.partial(_roomy, pyfuncitem.obj))
        return (yield)


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """Spare the collector, and `explore`'s search for generators, all that earlier files left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's model files, beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the shared folder of model files is absent")
    return folder
