"""Where a policy goes, with no proof, and the one policy that goes where a mixture of them does."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from mdpkit.control.budget import Abandoned
from mdpkit.control.context import Context
from mdpkit.methods.chain_solver import ChainSolver
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.pairs import Pairs
from mdpkit.model.policy import Rule
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.transitions import Transitions
from mdpkit.proof.occupancy import Balance
from mdpkit.runtime import tuning
from mdpkit.runtime.compiler import kernel, unsigned
from mdpkit.solver import long_run

_SETTLED = 1e-14


class Flow(NamedTuple):
    """How often each of some rows is taken."""

    rows: Ints
    amounts: Floats

    @classmethod
    def of(cls, policy: Ints, visits: Floats) -> "Flow":
        states = np.flatnonzero((visits > 0) & (policy >= 0))
        return cls(policy[states], visits[states])

    def earns(self, rewards: Floats) -> float:
        return float((self.amounts * rewards[self.rows]).sum())

    def onward(self, rows: Transitions) -> Floats:
        """What arrives in each state."""
        if isinstance(rows, SharedRows) and rows.n_entries >= tuning.WRITTEN_ENTRIES:
            return _mover(rows.take(self.rows))(self.amounts)
        rows, arrived = getattr(rows, "written", rows), np.zeros(rows.n_states)
        _carry(rows.row_ptr, rows.targets, rows.probabilities, *self, arrived)
        return arrived


@kernel
def _carry(
    row_ptr: Ints, targets: Ints, chances: Floats, rows: Ints, amounts: Floats, arrived: Floats
) -> None:
    for i in range(len(rows)):
        row, amount = unsigned(rows[i]), amounts[i]
        for entry in range(row_ptr[row], row_ptr[unsigned(rows[i] + 1)]):
            arrived[unsigned(targets[unsigned(entry)])] += amount * chances[unsigned(entry)]


class Visits:
    """Of one chain after another, all from the same model."""

    def __init__(self, start: Floats, discount: float, average: bool, context: Context) -> None:
        self._start, self._discount, self._average = start, discount, average
        self._context = context.aside()
        self._mixes_fast = len(start) > tuning.ALWAYS_DENSE  # until a series shows otherwise

    def __call__(self, chain: Transitions) -> tuple[Floats, Floats]:
        """The expected visits to the states that are left for good; and to the others, their share
        of the time if that is what counts, and else 1.
        """
        start, discount, none = self._start, self._discount, np.zeros(chain.n_states)
        if isinstance(chain, SharedRows):
            large = chain.n_entries >= tuning.WRITTEN_CHAIN
            if large and discount < 1 and (visits := self._series(chain, True)) is not None:
                return visits, none
            if large and self._average and (shares := self._settled(chain, True)) is not None:
                return none, shares
            chain = chain.written
        passing, endless = long_run.reached_states(chain, discount, start)
        shares = self._settled(chain) if self._average and self._mixes_fast else None
        if shares is None and self._average:
            self._mixes_fast = False
            shares = long_run.shares_of_time(chain, start, self._context).values
        visits = np.where(passing, self._solved(chain.of_states(passing)), 0.0)
        return visits, np.where(endless, 1.0 if shares is None else shares, 0.0)

    def _solved(self, chain: Transitions) -> Floats:
        if self._mixes_fast and (visits := self._series(chain)) is not None:
            return visits
        solve, start = ChainSolver(chain, self._discount, self._context), self._start
        self._mixes_fast = False
        balance, visits = Balance(chain, self._discount, start), np.zeros(len(start))
        for _ in range(tuning.REFINEMENTS):
            visits += (correction := solve(balance.residual, transposed=True))
            # The next correction would be the square of this one.
            if not np.abs(correction).sum() > _SETTLED**0.5 * visits.sum():
                break
            balance.add(correction)
        if not np.isfinite(visits).all():
            raise Abandoned
        return visits

    def _series(self, chain: Transitions, patient: bool = False) -> Floats | None:
        """Where a chain mixes fast, its steps soon shrink by a steady ratio. This then beats the
        Krylov method, and needs no rows written out.
        """
        move, acting = _mover(chain), _acting(chain)
        now, visits = self._start[acting], np.zeros(chain.n_states)
        ending = chain.ending + chain.expectation(chain.terminal.astype(float))
        summed, exits = now.copy(), (1 - self._discount) + self._discount * ending
        for term in range(tuning.SERIES_TERMS[patient]):
            before, now = now, self._discount * move(now)[acting]
            summed += now
            if term % 4 == 0:
                self._context.poll()
                lost = (exits * before).sum() / before.sum() if before.any() else 1.0  # 1 - ratio
                unsteady = np.abs(now - (1 - lost) * before).sum()
                if lost and unsteady <= _SETTLED * max(now.sum(), lost * summed.sum()):
                    visits[acting] = summed + now * (1 / lost - 1)
                    return visits
        return None

    def _settled(self, chain: Transitions, patient: bool = False) -> Floats | None:
        """The long-run shares. Part of each stays behind, so that a periodic chain settles too."""
        move, acting, now = _mover(chain), _acting(chain), self._start
        for _ in range(tuning.SERIES_TERMS[patient]):
            self._context.poll()
            before, now = now, 0.25 * now + 0.75 * move(now[acting])
            if np.abs(now - before).sum() <= _SETTLED:
                return now
        return None


def _acting(chain: Transitions) -> Bools | slice:
    return ~chain.terminal if chain.terminal.any() else slice(None)


def _mover(rows: Transitions) -> Callable[[Floats], Floats]:
    """From how often each row is taken, to what arrives in each state."""
    from scipy.sparse import csr_array

    if not isinstance(rows, SharedRows):
        moves = rows.matrix().T
        return lambda amounts: moves @ amounts
    sharing, picks = rows.sharing, rows.picks.spelt_out()
    stages, running = sharing.stages[::-1], sharing.cells >= 0
    backwards = [
        csr_array(stage.rows.spelt_out()[::-1], (stage.rows.n_rows, stage.n_columns)).T
        for stage in stages
    ]

    def move(amounts: Floats) -> Floats:
        box = np.zeros(stages[0].size if stages else len(running))
        _carry(*picks, np.arange(len(amounts)), amounts, box)
        for stage, matrix in zip(stages, backwards, strict=True):
            lines = box.reshape(stage.outer, -1, stage.inner).swapaxes(0, 1)
            moved = matrix @ lines.reshape(len(lines), -1)
            box = moved.reshape(-1, stage.outer, stage.inner).swapaxes(0, 1)
        arrived = box.ravel()[running]
        return np.bincount(sharing.cells[running], arrived, rows.n_states).astype(float)

    return move


def blend(pairs: Pairs, otherwise: Ints, *layers: Iterable[tuple[float, Flow]]) -> Rule:
    """Take each row in proportion to its weighted flow, in the last layer that visits its state."""
    states = pairs.row_states
    chances = pairs.marking(otherwise).astype(float)
    for layer in layers:
        taken = np.zeros(pairs.n_rows)
        for weight, flow in layer:
            taken[flow.rows] += weight * flow.amounts
        visits = np.bincount(states, taken, pairs.n_states)[states]
        np.divide(taken, visits, out=chances, where=visits > 0)
    used = chances > 0
    if (chances[used] == 1).all() and used.sum() == np.count_nonzero(pairs.states_with(used)):
        return pairs.first_rows(used)
    idle = ~pairs.states_with(used)  # as at a target, where a mixed rule takes the first row
    chances[pairs.first_rows()[idle & ~pairs.terminal]] = 1.0
    return chances
