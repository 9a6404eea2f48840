"""The next state's variables, in groups that move independently, and the rows that each shares."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model import packing
from mdpkit.model.arrays import EPSILON, Floats, Ints, frozen, pointers, read_only
from mdpkit.model.repeats import distinct_rows
from mdpkit.model.shared_rows import NOWHERE, SharedRows
from mdpkit.model.sharing import Sharing, Sparse, Stage
from mdpkit.model.variables import positions
from mdpkit.runtime import tuning
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.rules.calling import Arguments, Axes, Box, Slice
from mdpkit.sources.rules.outputs import Outputs
from mdpkit.sources.rules.pair_tables import AllowedPairs, outer_sums


class Group(NamedTuple):
    """An outcome is twice the variables' part of a state's cell, plus 1 if `done`.

    Where some value is none of its variable's, that part is the number of all cells.
    """

    keys: list[str]  # of the rule's outputs
    axes: Axes  # what the rows depend on
    table: Ints  # the row for each value of those
    outcomes: Ints  # of each column
    rows: Sparse | None  # None where row i is sure of column i
    cases: Axes = frozenset()  # each column has an outcome, and each row a mean, for each of these

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows if self.rows else len(self.outcomes)


class Moves:
    def __init__(self, outputs: Outputs, box: Box, allowed: AllowedPairs) -> None:
        self._outputs, self._box, self._allowed = outputs, box, allowed
        self._n_cells = box.size(range(box.timed, len(box.state)))
        self._strides = {
            v.name: box.size(range(a + 1, len(box.state))) for a, v in enumerate(box.state)
        }
        self._variables = {variable.name: variable for variable in box.state}
        self._roundings = 2 * len(box.noise)  # of a probability, beside those of its groups
        self.groups = [self._group(keys) for keys in self._linked()]
        for axis, variable in enumerate(box.state):
            if variable.matrix is not None:
                outcomes = 2 * self._strides[variable.name] * np.arange(len(variable.values))
                rows = _packed(np.broadcast_to(outcomes, variable.matrix.shape), variable.matrix)
                self.groups.append(_shared([], frozenset([axis]), [rows]))
        # Sure variables go innermost, and last among them those by which a state's pairs differ.
        self.groups.sort(
            key=lambda g: (-len(g.rows.columns) / g.n_rows if g.rows else 0, max(g.axes, default=0))
        )

    def rows(self) -> tuple[SharedRows, Ints]:
        """Also return the outcome of each cell of the first box."""
        groups, pairs = self.groups, self._allowed.pairs
        sizes = [len(group.outcomes) for group in groups]
        require_memory(40 * math.prod(sizes), f"Laying out {math.prod(sizes):,} next states")
        noisy = [i for i, group in enumerate(groups) if group.rows]
        cases = [self._box.size(group.cases) for group in groups]
        noisy.sort(key=lambda i: groups[i].n_rows * cases[i] / sizes[i])
        most = tuning.POST_DECISION_STATES * pairs.n_rows // self._box.n_steps
        stages, most = [], max(most, math.prod(sizes))
        for i in noisy:
            rows = groups[i].rows
            assert rows is not None
            outer, inner = math.prod(sizes[:i]), cases[i] * math.prod(sizes[i + 1 :])
            stages.append(Stage(rows, sizes[i] // cases[i], outer, inner))
            sizes[i] = rows.n_rows * cases[i]
        require_memory(
            8 * pairs.n_rows * (1 if math.prod(sizes) < 2**62 else math.inf), "This model"
        )
        columns: Ints = np.zeros(pairs.n_rows, np.int32 if math.prod(sizes) < 2**31 else np.int64)
        parts = []
        for i, (group, count) in enumerate(zip(groups, cases, strict=True)):
            stride = math.prod(sizes[i + 1 :])
            parts += [(group.axes, group.table, count * stride)] * (group.n_rows > 1)
            parts += [(group.cases, np.arange(count), stride)] * (count > 1)
        self._allowed.add_indices(parts, columns)
        grids = sum(variable.continuous for variable in self._box.state)
        picks, roundings = Sparse.sure(columns), self._roundings + 3 * len(noisy) + 3 * grids
        # A group with about a row for each pair shares nothing, so each pair takes its own.
        while stages and stages[-1].size > min(most, 2**31 - 1):
            picks = stages.pop().expand(picks, "This model's transitions share little, so it")
        staged = (groups[i].axes | groups[i].cases for i in noisy[: len(stages)])
        self.shared_by_step = self._box.timed and any(0 in axes for axes in staged)
        if len(picks.row_ptr):
            picks = Sparse(
                frozen(picks[0]), frozen(picks[1].astype(np.int32, copy=False)), frozen(picks[2])
            )
        outcomes = outer_sums([group.outcomes for group in groups])
        numbers = np.arange(self._n_cells + 1, dtype=np.int32)
        if (kept := self._allowed.states.cells) is not None:
            numbers[:] = NOWHERE
            numbers[kept] = np.arange(len(kept))
        numbers[-1] = NOWHERE
        states, done = numbers[np.minimum(outcomes >> 1, self._n_cells)], outcomes & 1 == 1
        cells = frozen(np.where(done & (states >= 0), NOWHERE - 1 - states, states))
        sharing = Sharing(cells, tuple(stages), roundings * EPSILON, bool(done.any()))
        return SharedRows(pairs.state_ptr, sharing, picks), outcomes

    def _linked(self) -> list[list[str]]:
        """Outputs that share a noise, directly or through others."""
        linked: list[list[str]] = []
        for key in self._outputs.moves:
            noises = self._outputs.axes(key) & self._box.noise_axes
            joined = [group for group in linked if self._outputs.axes(*group) & noises]
            linked = [group for group in linked if group not in joined]
            linked.append([*(other for group in joined for other in group), key])
        return linked

    def _group(self, keys: list[str]) -> Group:
        box, axes = self._box, self._outputs.axes(*keys)
        noises, grids = axes & box.noise_axes, sum(self._is_grid(key) for key in keys)
        what = f"Finding the next {' and '.join(keys)} of {box.size(axes - noises):,} cases"
        if not (noises or grids):
            outcomes, table = _distinct(
                box.table(axes, np.int64, partial(self._outcomes, keys), what)
            )
            return Group(keys, axes, table, outcomes, None)
        sizes = (len(self._variables[key].values) if key != "done" else 2 for key in keys)
        width = min(box.size(noises) * 2**grids, (most := math.prod(sizes)) + 2)
        cases, odds = self._outputs.own_axes(*keys) - noises, self._outputs.odds(noises) - noises
        apart = not (grids or cases & odds) and box.size(cases) <= most and box.size(odds) > 1
        many = (
            box.size(axes - noises) > tuning.APART_CASES and box.size(noises) <= tuning.APART_NOISE
        )
        if apart and many and (group := self._by_noise(keys, noises, cases, odds, what)):
            return group
        require_memory(box.size(axes - noises) * (24 + 24 * min(width, 32)), what)
        return _shared(
            keys, axes - noises, box.each_slice(axes, lambda p: self._rows(keys, noises, p))
        )

    def _by_noise(
        self, keys: list[str], noises: Axes, cases: Axes, odds: Axes, what: str
    ) -> Group | None:
        """For chances and outcomes that depend on different variables: each value of the noises is
        a column, so that neither is repeated for the other. None if some chances are unsound.
        """
        box, count, width = self._box, self._box.size(odds), self._box.size(noises)
        require_memory(32 * width * (count + box.size(cases)), what)
        chances = box.table(odds | noises, float, partial(box.chances, noises), what)
        if np.isnan(chances.sum()):
            return None
        outcomes = box.table(cases | noises, np.int64, partial(self._outcomes, keys), what)
        columns = frozen(np.tile(np.arange(width, dtype=np.int32), count))
        rows = Sparse(frozen(np.arange(0, width * count + 1, width)), columns, frozen(chances))
        by_noise = outcomes.reshape(-1, width).T.ravel()
        return Group(keys, odds, np.arange(count, dtype=np.int32), by_noise, rows, cases)

    def _outcomes(self, keys: list[str], given: Arguments) -> Any:
        return self._sure(keys, self._outputs(given))

    def _is_grid(self, key: str) -> bool:
        return key != "done" and self._variables[key].continuous

    def _sure(self, keys: list[str], found: dict[Any, Any]) -> Any:
        """The outcomes, but for the grids."""
        outcomes: Any = np.int64(0)
        for key in keys:
            if key == "done":
                outcomes = outcomes + found[key]
            elif not self._is_grid(key):
                outcomes = outcomes + self._part(
                    key, positions(self._variables[key].values, found[key])
                )
        return outcomes

    def _part(self, key: str, places: Ints) -> Any:
        steps = np.arange(len(self._variables[key].values) + 1) * (2 * self._strides[key])
        steps[-1] = 2 * self._n_cells
        return steps[places]

    def _rows(self, keys: list[str], noises: Axes, part: Slice) -> Sparse:
        def by_cell(array: Any) -> Any:
            return np.broadcast_to(array, part.shape).reshape(len(part.cells), 1, -1)

        found = self._outputs(part.arguments)
        outcomes = by_cell(self._sure(keys, found))
        chances = by_cell(self._box.chances(noises, part.arguments))
        for key in filter(self._is_grid, keys):
            below, share = map(by_cell, self._variables[key].neighbours(found[key]))
            lower = self._part(key, below)
            upper = self._part(key, np.where(below < 0, -1, below + 1))
            outcomes = np.concatenate([outcomes + lower, outcomes + upper], axis=1)
            chances = np.concatenate([chances * (1 - share), chances * share], axis=1)
        outcomes, chances = (array.reshape(len(part.cells), -1) for array in (outcomes, chances))
        nowhere = 2 * self._n_cells
        if self._box.chance_rules and np.isnan(chances.sum()):
            unsound = np.isnan(chances).any(axis=1, keepdims=True)
            outcomes = np.where(unsound, nowhere, outcomes)
            chances = np.where(unsound, 1 / chances.shape[1], chances)
        if outcomes.max() > nowhere + 1:
            outcomes = np.minimum(outcomes, nowhere + (outcomes & 1))
        return _packed(outcomes, chances)


def _packed(outcomes: Ints, chances: Floats) -> Sparse:
    """A sparse row for each row of these tables, with repeats added."""
    count, width = outcomes.shape
    row_ptr = np.zeros(count + 1, np.int64)
    keys = np.empty(outcomes.size, np.uint32)
    sums = np.empty(outcomes.size)
    given = np.arange(count + 1) * width, outcomes.astype(np.uint32).ravel(), np.ravel(chances)
    packing.pack_rows(
        *(0, np.arange(count), *map(read_only, (*given, np.empty(0)))),
        *(row_ptr[1:], np.empty(count), keys, sums, np.empty(0), np.empty(width, np.int64)),
    )
    return Sparse(row_ptr, keys[: row_ptr[-1]].copy(), sums[: row_ptr[-1]].copy())


def _shared(keys: list[str], axes: Axes, parts: list[Sparse]) -> Group:
    """Keep each distinct row once, over the outcomes that occur."""
    row_ptr = pointers(np.concatenate([np.diff(part.row_ptr) for part in parts]))
    outcomes, columns = _distinct(np.concatenate([part.columns for part in parts]))
    chances, count = np.concatenate([part.probabilities for part in parts]), len(row_ptr) - 1
    parts.clear()
    rows = Sparse(frozen(row_ptr), frozen(columns), frozen(chances))
    found = distinct_rows(rows, count)
    assert found is not None
    firsts, table = found
    return Group(keys, axes, table, outcomes, rows if len(firsts) == count else rows.take(firsts))


def _distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with the inverse, but without sorting where the numbers are small."""
    if numbers.max() > 8 * len(numbers):
        distinct, inverse = np.unique(numbers, return_inverse=True)
        return distinct.astype(np.int64), inverse.astype(np.int32)
    used = np.zeros(int(numbers.max()) + 1, bool)
    used[numbers] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[numbers]
