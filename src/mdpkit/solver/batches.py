"""Small dense models, side by side as one equation, so that they share the Python around it."""

import functools

import numpy as np

from mdpkit.hardware.vectors import HOST
from mdpkit.methods.dense_policy_iteration import solve_each
from mdpkit.model.arrays import Floats, Ints, by_model
from mdpkit.model.equation import Equation
from mdpkit.model.survey import Survey
from mdpkit.model.transitions import Transitions
from mdpkit.operators.sparse import SparseRows
from mdpkit.proof import contraction
from mdpkit.proof.tolerance import Tolerance
from mdpkit.runtime import tuning


class Batch:
    def __init__(self, n: int, n_actions: int, discount: float, tol: float) -> None:
        self._discount, self._tolerance = discount, Tolerance(tol)

        @functools.lru_cache(1)
        def structure(count: int) -> tuple[Ints, Ints, Ints]:
            states = np.arange(count * n, dtype=np.int32).reshape(count, 1, n)
            targets = states.repeat(n * n_actions, axis=1).ravel()
            return n_actions * np.arange(count * n + 1), np.arange(0, len(targets) + 1, n), targets

        self._structure = structure

    @np.errstate(all="ignore")
    def __call__(self, chances: Floats, rewards: Floats) -> tuple[Floats, Ints, Floats]:
        """The values, the actions and the bounds. A model that needs more care gets no bound."""
        count, n, n_actions = rewards.shape
        absent = rewards == -np.inf
        rows, survey = self._rows(
            np.where(absent[..., None], 1 / n, chances) if absent.any() else chances
        )
        sound = np.isfinite(
            by_model(rewards.max(axis=2) if absent.any() else rewards, count).sum(0)
        )
        if not survey.normalised or rows.probabilities.min() < 0:
            faulty = (survey.broken | survey.wrong_sum).reshape(count, -1).any(axis=1)
            sound &= ~faulty & (rows.probabilities.reshape(count, -1).min(axis=1) >= 0)
        if not sound.all():  # these would spoil the bounds of the others
            kept = sound[:, None, None] & ~absent
            rows, survey = self._rows(np.where(kept[..., None], chances, 1 / n))
            rewards = np.where(sound[:, None, None], rewards, 0.0)
        equation = Equation(rows.normalised(survey), rewards.ravel(), self._discount)
        values = solve_each(equation, n, tuning.DENSE_POLICIES)[0].reshape(count, n)
        values = values - values[:, :1]  # small values round less
        found = contraction.prove_each(SparseRows(equation, HOST, 1), values)
        proved = sound & self._tolerance.accepts_each(found, count)
        actions = found.choices().policy.reshape(count, n) % n_actions
        return (
            found.values.reshape(count, n),
            actions,
            np.where(proved, np.asarray(found.error)[::n], np.inf),
        )

    def _rows(self, chances: Floats) -> tuple[Transitions, Survey]:
        state_ptr, row_ptr, targets = self._structure(len(chances))
        rows = Transitions(state_ptr, row_ptr, targets, chances.ravel(), np.zeros(len(row_ptr) - 1))
        return rows, rows.survey()
