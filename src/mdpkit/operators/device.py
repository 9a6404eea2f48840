"""Sparse rows on a GPU. It only proposes: its errors have no bound, so no proof can use it."""

import math
import weakref
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.hardware.cuda import Device, best_rows_kernel
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.model.transitions import Transitions
from mdpkit.operators.protocol import Ceilings, Image, Operator, PolicyOperator
from mdpkit.runtime import tuning


class _Block(NamedTuple):
    states: slice
    first_row: int
    matrix: Any


class _Resident:
    """A model's rows in the device's memory, as blocks of whole states."""

    def __init__(self, rows: Transitions, device: Device) -> None:
        starts, size = rows.row_ptr[rows.state_ptr], tuning.DEVICE_BLOCK
        cuts = np.searchsorted(starts, np.arange(size, rows.n_entries, size))
        self.blocks = []
        for first, last in pairwise([0, *cuts.tolist(), rows.n_states]):
            start, stop = rows.state_ptr[[first, last]].tolist()
            if start == stop:
                continue
            entries = slice(int(starts[first]), int(starts[last]))
            offsets = (rows.row_ptr[start : stop + 1] - entries.start).astype(np.int32)
            parts = rows.probabilities[entries], rows.targets[entries], offsets
            shape = stop - start, rows.n_states
            matrix = device.csr_array(tuple(map(device.upload, parts)), shape=shape)
            self.blocks.append(_Block(slice(first, last), start, _unsorted(matrix)))
        self.state_ptr, self.acting = device.upload(rows.state_ptr), device.upload(~rows.terminal)


_resident: weakref.WeakKeyDictionary[Transitions, _Resident] = weakref.WeakKeyDictionary()


class DeviceRows(Operator):
    """The rows are uploaded once, and stay for as long as they live on the host."""

    row_error = math.inf

    def __init__(self, equation: Equation, device: Device) -> None:
        super().__init__(equation, device, None)
        rows = equation.rows
        if (needed := _bytes_needed(rows)) > device.free_bytes:
            raise ModelError(
                f"This model needs {needed / 1e9:,.1f} GB on the GPU ({rows.n_entries:,} "
                f"transitions and the work space), but {device.free_bytes / 1e9:,.1f} GB is free. "
                f"Give {setting('device', 'cpu')}."
            )
        if rows not in _resident:
            _resident[rows] = _Resident(rows, device)
        self._rows, self._rewards = _resident[rows], device.upload(equation.rewards)

    def backup(
        self, values: Floats, held: Ints, margin: float = 0.0, ceilings: Ceilings | None = None
    ) -> Image:
        vectors, threads = self.vectors, tuning.DEVICE_THREADS
        improved, policy = self.zeros(), vectors.xp.full(self.n_states, -1, np.int64)
        for states, first_row, matrix in self._rows.blocks:
            count = states.stop - states.start
            arguments = (
                *(np.uint32(count), self._rows.state_ptr[states.start :], np.int64(first_row)),
                *(self._rewards, np.float64(self.discount), matrix @ values),
                *(improved[states], policy[states]),
            )
            best_rows_kernel()((-(-count // threads),), (threads,), arguments)
        self.work_done += self.work
        low, high = vectors.extremes(improved - values)
        return Image(improved, policy, low, high, vectors.magnitude(values))

    def expectation(self, values: Floats) -> Floats:
        means: Floats = self.vectors.xp.concatenate([b.matrix @ values for b in self._rows.blocks])
        return means

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        return _DevicePolicy(self, self._rows, self._rewards, policy)


class _DevicePolicy:
    """A policy's rows, compacted. A terminal state borrows a row, and ignores it."""

    def __init__(self, operator: Operator, rows: _Resident, rewards: Floats, policy: Ints) -> None:
        self._vectors, maximum = operator.vectors, operator.vectors.xp.maximum
        self._weights = operator.discount * rows.acting
        self._rewards = rewards[policy] * rows.acting
        self._parts = [
            (states, _unsorted(matrix[maximum(policy[states] - first_row, 0)]))
            for states, first_row, matrix in rows.blocks
        ]

    def sweep(self, values: Floats, count: int) -> tuple[Floats, float, float]:
        before = values
        for _ in range(count):
            before, values = values, self._rewards.copy()
            for states, matrix in self._parts:
                values[states] += self._weights[states] * (matrix @ before)
        return values, *self._vectors.extremes(values - before)


def _unsorted(matrix: Any) -> Any:
    """Products need neither sorted nor distinct columns, so spare the library making them so."""
    matrix.has_canonical_format = True
    return matrix


def _bytes_needed(rows: Transitions) -> int:
    model = 0 if rows in _resident else 12 * rows.n_entries + 4 * rows.n_rows
    policies = 2 * 12 * rows.n_entries * rows.n_states // max(rows.n_rows, 1)
    return model + policies + 16 * rows.n_rows + 160 * rows.n_states
