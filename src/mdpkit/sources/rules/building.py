"""The rows and rewards of a box of variables, checked."""

import dataclasses
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from mdpkit.model.arrays import Bools, Floats, frozen
from mdpkit.model.mdp import MDP
from mdpkit.model.means import Averaging
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.stacked_periods import Means, Stack, StackedPeriods, reward_fields
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.memory import require_memory
from mdpkit.runtime.threads import each_in_parallel, equal_ranges, over, useful_threads
from mdpkit.sources.rules.calling import Box
from mdpkit.sources.rules.explaining import FaultyPair
from mdpkit.sources.rules.moves import Moves
from mdpkit.sources.rules.outputs import Outputs
from mdpkit.sources.rules.pair_tables import BYTES_PER_STATE, AllowedPairs
from mdpkit.sources.rules.rewards import Known, expected_rewards

_MOVES = None  # beside the names of rewards


class Built:
    """Of one step or more, whose pairs follow one another. What is `settled` is left out."""

    def __init__(
        self,
        outputs: Outputs,
        pairs: AllowedPairs,
        settled: Container[Any] = (),
        known: Known | None = None,
    ) -> None:
        self.outputs, self.pairs, self.known = outputs, pairs, {} if known is None else known
        self.means: Means = {
            name: expected_rewards(name, outputs, pairs, self.known)
            for name in outputs.rewards
            if name not in settled
        }
        self.closed = pairs.closed()
        """The pairs that are not allowed at their step, or that their reward forbids."""
        self.rows: SharedRows | None = None
        self.shared_by_step = False
        self._check_rewards()
        if _MOVES not in settled:
            self._find_moves()

    def _faulty(self, faults: Bools) -> Iterator[FaultyPair]:
        faults = faults if self.closed is None else faults & ~self.closed
        if faults.any():
            yield FaultyPair(int(faults.argmax()), self.outputs, self.pairs.box, self.pairs)

    def _check_rewards(self) -> None:
        main = self.outputs.main
        worst = np.inf if main == "cost" else -np.inf
        unbounded = {name: paid for name, (paid, _) in self.means.items() if not _all_finite(paid)}
        if main in unbounded:
            forbidden = unbounded[main] == worst
            self.closed = forbidden if self.closed is None else forbidden | self.closed
        for name, paid in unbounded.items():
            for pair in self._faulty(~np.isfinite(paid)):
                pair.reward(name, worst if name == main else None)

    def _find_moves(self) -> None:
        moves = Moves(self.outputs, self.pairs.box, self.pairs)
        self.rows, outcomes = moves.rows()
        _require_room_to_solve(self.rows, self.outputs.main == "cost")
        self.shared_by_step = moves.shared_by_step
        if (lost := (self.rows.sharing.cells < 0) & (outcomes & 1 == 0)).any():
            for pair in self._faulty(self.rows.chances(lost) > 0):
                pair.move(self.rows, outcomes, [group.keys for group in moves.groups])


def _require_room_to_solve(rows: SharedRows, minimize: bool) -> None:
    """Beside the model, a solve holds two boxes, a copy of the stages' rows, and costs negated."""
    stages = rows.sharing.stages
    boxes = sorted([len(rows.sharing.cells), *(stage.size for stage in stages)])
    copied = sum(len(stage.rows.columns) for stage in stages) * (16 if len(stages) > 1 else 4)
    require_memory(
        BYTES_PER_STATE * rows.n_states + 8 * (sum(boxes[-2:]) + minimize * rows.n_rows) + copied,
        f"Solving a model of {rows.n_states:,} states, {rows.n_rows:,} pairs and {boxes[-1]:,} "
        "post-decision states",
    )


def periods_of(first: Built, model: MDP, box: Box) -> StackedPeriods:
    """A model for each step, from that of step 0. Rules see many steps at once, if small."""
    assert first.rows is not None
    horizon, n, outputs = box.shape[0], model.n_pairs, first.outputs
    parts: dict[Any, list[Any]] = {name: outputs.terms(name) for name in outputs.rewards}
    parts[_MOVES] = outputs.moves
    # What holds at every step is built once, unless step 0 has left some pairs unchecked.
    same = {part for part, keys in parts.items() if 0 not in outputs.axes(*keys)}
    settled, moves = same if first.closed is None else set(), first.rows.n_bytes
    each = 1000 + n + sum(moves if part is _MOVES else 16 * n for part in parts.keys() - settled)
    cure = (
        "If only a few steps differ, build each of those once, and solve a list that repeats them."
    )
    require_memory(horizon * each, f"A model of {n:,} pairs at each of {horizon:,} steps", cure)
    model = dataclasses.replace(model, **reward_fields(_finite(first.means), outputs.main, model))
    # Rows that are shared within a step would be listed for each pair, if steps came together.
    size = first.rows.n_entries if first.shared_by_step else n
    together = max(tuning.PAIRS_AT_ONCE // max(size, n), 1)
    threads = min(useful_threads(horizon * n), together)  # a large step takes all the cores itself
    count = min(-(-horizon // (together * threads)) * threads, horizon)

    def stack(ends: tuple[int, int]) -> Stack:
        built = Built(outputs, first.pairs.during(box.during(range(*ends))), settled, first.known)
        means = built.means if built.closed is None else _finite(built.means)
        return Stack(range(*ends), built.rows, means, built.closed)

    stacks = each_in_parallel(stack, equal_ranges(horizon, count), threads)
    return StackedPeriods(model, outputs.main, stacks)


def _finite(means: Means) -> Means:
    """What a closed pair would pay is never read, but must not spoil a bound."""

    def zeroed(numbers: Any) -> Any:
        return None if numbers is None else frozen(np.nan_to_num(numbers, posinf=0, neginf=0))

    return {k: (zeroed(paid), Averaging(*map(zeroed, rest))) for k, (paid, rest) in means.items()}


def _all_finite(numbers: Floats) -> bool:
    ranges = equal_ranges(len(numbers), useful_threads(len(numbers)))
    return all(over(ranges, _finite_between, numbers))


@kernel
def _finite_between(first: int, last: int, numbers: Floats) -> bool:
    finite = True
    for place in range(first, last):
        finite &= abs(numbers[unsigned(place)]) < np.inf
    return finite
