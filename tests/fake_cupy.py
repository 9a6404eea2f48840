"""A stand-in for CuPy on NumPy and SciPy. Like CuPy, it refuses to mix host and device arrays."""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np
from scipy import sparse

from mdpkit.hardware import cuda
from mdpkit.runtime import tuning

CHECKED = (
    "concatenate",
    "einsum",
    "empty",
    "full",
    "maximum",
    "subtract",
    "zeros",
)


def _host(value):
    kind = type(value)
    if kind is DeviceArray:
        return value.view(np.ndarray)
    if kind is np.ndarray and value.ndim:
        raise TypeError("a host array was mixed with device arrays")
    return kind(map(_host, value)) if issubclass(kind, (list, tuple)) else value


def _device(value):
    return value.view(DeviceArray) if isinstance(value, np.ndarray) else value


def _on_device(function):
    def call(*arguments, **keywords):
        return _device(
            function(*map(_host, arguments), **{k: _host(v) for k, v in keywords.items()})
        )

    return call


class DeviceArray(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        assert method not in ("at", "reduceat"), "CuPy rounds these differently"
        return _on_device(getattr(ufunc, method))(*inputs, **keywords)

    def __getitem__(self, index):
        return _device(_host(self)[_host(index)])

    def __setitem__(self, index, value):
        _host(self)[_host(index)] = _host(value)

    def get(self):
        return _host(self).copy()


DeviceArray.__module__ = "cupy"


class DeviceMatrix:
    def __init__(self, parts, shape=None):
        self._matrix = parts if shape is None else sparse.csr_array(_host(parts), shape=shape)
        matrix = self._matrix
        self.data, self.indices, self.indptr = map(
            _device, (matrix.data, matrix.indices, matrix.indptr)
        )

    def __matmul__(self, vector):
        return _device(self._matrix @ _host(vector))

    def __getitem__(self, rows):
        return DeviceMatrix(self._matrix[_host(rows)])


class DriverError(RuntimeError):
    pass


class Jit:
    """Runs a kernel's own source, one thread after another."""

    def grid(self, dimensions):
        return self.thread

    def rawkernel(self):
        def launcher(function):
            def launch(grid, block, arguments):
                arguments = _host(arguments)
                for self.thread in range(grid[0] * block[0]):
                    function(*arguments)

            return launch

        return launcher


def install(monkeypatch, free_bytes=10**12, devices=1, version="14.2.0"):
    """Return the module, whose `uploaded` counts the bytes sent to the device."""
    cupy = ModuleType("cupy")
    cupy.__spec__, cupy.__version__, cupy.uploaded = SimpleNamespace(), version, 0
    for name in CHECKED:
        function = getattr(np, name)
        setattr(cupy, name, function if isinstance(function, np.ufunc) else _on_device(function))

    def asarray(array):
        assert not isinstance(array, DeviceArray), "uploaded twice"
        cupy.uploaded += array.nbytes
        return _device(np.array(array))

    def asnumpy(array):
        assert type(array) is not np.ndarray, "downloaded twice"
        return np.array(array)

    runtime = SimpleNamespace(
        getDeviceCount=lambda: devices,
        memGetInfo=lambda: (free_bytes, 0),
        CUDARuntimeError=DriverError,
    )
    cupy.asarray, cupy.asnumpy, cupy.cuda = asarray, asnumpy, SimpleNamespace(runtime=runtime)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", SimpleNamespace(csr_array=DeviceMatrix))
    for parent in "cupyx", "cupyx.scipy":
        monkeypatch.setitem(sys.modules, parent, ModuleType(parent))
    sys.modules["cupyx"].jit = Jit()
    monkeypatch.setattr(tuning, "DEVICE_THREADS", 4)
    cuda.best_rows_kernel.cache_clear()
    return cupy
