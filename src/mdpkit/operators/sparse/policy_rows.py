"""The operator of one policy."""

import numpy as np

from mdpkit.model.arrays import Floats, Ints, read_only
from mdpkit.operators.protocol import Affine
from mdpkit.operators.sparse import sweep_kernels
from mdpkit.runtime import tuning
from mdpkit.runtime.threads import equal_ranges, over, useful_threads


class PolicyRows:
    """A policy's rows: copied into a table, unless they are long, ragged or all there is."""

    def __init__(self, operator: Affine) -> None:
        rows, n = operator.equation.rows, operator.pairs.n_states
        self._model = rows.row_ptr, rows.targets, rows.probabilities, operator.rewards
        self._discount, self._vectors = operator.discount, operator.vectors
        length = rows.n_entries / max(rows.n_rows, 1)
        self._ranges = equal_ranges(n, useful_threads(int(n * (1 + length)), operator.threads))
        self._policy = np.full(n, -2, np.int32)
        self._spare = np.empty(n)
        self._table: tuple[int, Ints, Floats, Floats] | None = None
        width = max(rows.width, 1)
        if rows.n_rows > 1.5 * n and width <= min(2 * length, tuning.WIDEST_POLICY_TABLE):
            self._table = width, np.empty(n * width, np.int32), np.empty(n * width), np.empty(n)

    def hold(self, policy: Ints) -> None:
        policy = read_only(policy.astype(np.int32, copy=False))
        if self._table:
            held = policy, self._policy, *self._table
            over(self._ranges, sweep_kernels.copy_rows, *self._model, *held)
        else:
            self._policy = policy

    def sweep(self, values: Floats, count: int) -> tuple[Floats, float, float]:
        result = np.empty_like(values)
        for left in range(count, 0, -1):
            swept = result if left % 2 else self._spare
            changes = self.sweep_into(swept, self._vectors.visible(values))
            values = swept
        lows, highs = zip(*changes, strict=True)
        fall, high = self._vectors.greatest(-min(lows), max(highs))
        return result, -fall, high

    def sweep_into(self, swept: Floats, visible: Floats) -> list[tuple[float, float]]:
        """Return each thread's least and greatest change."""
        step = self._discount, read_only(visible), swept
        if self._table:
            return over(self._ranges, sweep_kernels.sweep_table, *self._table, *step)
        row_ptr, *rest = self._model
        return over(self._ranges, sweep_kernels.sweep_rows, row_ptr, self._policy, *rest, *step)
