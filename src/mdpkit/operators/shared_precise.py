"""Advantages under shared rows, in about one and a half times the working precision.

Values and probabilities are split into a multiple of 2^-26 and the rest. The means of the coarse
parts are then exact, and only the far smaller rest rounds (Ozaki, Ogita, Oishi and Rump, 2012).
"""

import math

import numpy as np

from mdpkit.model.arrays import EPSILON, Floats, Ints, frozen, read_only
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.sharing import Sharing, Space, Stage
from mdpkit.runtime.compensated import two_product, two_sum
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.runtime.threads import over, useful_threads

_STEP = 2.0**-26
_NONE = frozen(np.empty(0))


def precise_advantages(
    rows: SharedRows,
    values: Floats,
    rewards: Floats | None,
    discount: float,
    row_error: float,
    threads: int | None,
) -> tuple[Floats, Floats]:
    """With bounds on their errors before the last rounding. The values must be finite."""
    unit = 2.0 ** math.frexp(float(np.abs(values).max()))[1]
    scaled, cells, stages = values / unit, rows.sharing.cells, [*rows.sharing.stages]
    high, columns = np.where(cells >= 0, scaled[cells.clip(0)], 0.0), rows.picks.arrays[1]
    if len(rows.picks.row_ptr):
        stages.append(Stage(rows.picks, stages[-1].size if stages else len(cells), 1, 1))
        columns = frozen(np.arange(rows.n_rows, dtype=np.int32))
    low, squares = np.zeros(len(high)), high * high
    for stage in stages:
        squares = _means(stage, stage.rows.probabilities, squares, threads)
        high, low = _precise_means(stage, high, low, threads)

    # Storing moves each probability by a share of itself, which costs that share of the spread.
    storing = 2.01 * (rows.sharing.error + rows.pick_error)
    spreads = np.sqrt(np.maximum(squares - (high + low) ** 2, 0.0) + 8 * row_error)
    rest = 4 * _STEP * EPSILON * (rows.measures[0] + 6 * len(stages) + 6) ** 2
    results, paid = np.empty(rows.n_rows), _NONE if rewards is None else read_only(rewards)
    given = read_only(rows.state_ptr), columns, (high, low, scaled, paid), discount, unit
    over(rows.ranges(useful_threads(rows.n_rows, threads)), _combine, *given, results)
    return results, (unit * (storing * spreads + rest))[columns]


def _precise_means(
    stage: Stage, high: Floats, low: Floats, threads: int | None
) -> tuple[Floats, Floats]:
    """Of `high` + `low`, which is at most 1 in size, with each row divided exactly by its sum."""
    row_ptr, _, chances = stage.rows
    coarse_chances, coarse = _coarse(chances), _coarse(high)
    fine_chances = chances - coarse_chances
    rows = np.arange(len(row_ptr) - 1).repeat(np.diff(row_ptr))
    excess = np.bincount(rows, coarse_chances) - 1 + np.bincount(rows, fine_chances)
    fine_chances -= chances * (excess / (1 + excess))[rows]
    rest = _means(stage, coarse_chances, (high - coarse) + low, threads)
    rest += _means(stage, fine_chances, high + low, threads)
    return _means(stage, coarse_chances, coarse, threads), rest


def _coarse(numbers: Floats) -> Floats:
    return np.rint(numbers / _STEP) * _STEP


def _means(stage: Stage, chances: Floats, box: Floats, threads: int | None) -> Floats:
    stage = stage._replace(rows=stage.rows._replace(probabilities=chances))
    space = Space(Sharing(np.arange(len(box), dtype=np.int32), (stage,)), threads)
    return space.propagate(box).copy()


@kernel
def _combine(
    first: int,
    last: int,
    state_ptr: Ints,
    columns: Ints,
    numbers: tuple[Floats, Floats, Floats, Floats],
    discount: float,
    unit: float,
    results: Floats,
) -> None:
    high, low, values, rewards = numbers
    for state in range(first, last):
        for row in range(state_ptr[state], state_ptr[state + 1]):
            cell = unsigned(columns[unsigned(row)])
            ahead, lost = two_product(discount, high[cell])
            change, lost_too = two_sum(ahead, -values[state])
            total, last_lost = two_sum(rewards[row] if len(rewards) else 0.0, unit * change)
            results[row] = total + (last_lost + unit * (lost + lost_too + discount * low[cell]))
