"""Where a chain spends its time.

The expected visits x from a start m balance: m + inflow(x) = outflow(x) in every state.
Theorem. Let a candidate miss that balance by at most r. If some y has outflow(y) > inflow(y) + r
in every state, then the candidate is within y of the visits.
Hypotheses. m >= 0. The flows are those of the stored numbers; the second theorem of `rational`
covers their distance from the true ones.
Proof. y is positive outside the closed classes. Nothing flows out of one, so there is none.
Source. The inverse of an M-matrix has no negative entry.
If at least e of each visit leaves the chain, as with a discount, y may be sum(r) / e.

Theorem. In a closed class, the share of time in each state is proportional to its expected visits
between two visits to any one root.
Source. Kac's formula for the mean time of return.
"""

import math

import numpy as np

from mdpkit.graph.end_components import EndComponents
from mdpkit.model.arrays import EPSILON, Bools, Floats, Ints, frozen, owners
from mdpkit.model.transitions import Transitions
from mdpkit.proof.certificate import Certificate, between
from mdpkit.proof.rational import visits_error
from mdpkit.proof.rounding import UNDERFLOW, up
from mdpkit.proof.seal import SEAL, require
from mdpkit.runtime.compensated import two_product, two_sum
from mdpkit.runtime.compiler import helper, kernel


def _flow_error(chain: Transitions) -> float:
    """The relative error of one stored probability times the discount."""
    storing = 0.0 if chain.errors is None else float(chain.errors.max(initial=0.0))
    return 1.01 * (chain.mass_error + 2 * storing + 3 * EPSILON)


class Balance:
    """Visits as a sum of corrections, with the imbalance that is left, in twice the precision."""

    def __init__(self, chain: Transitions, discount: float, start: Floats) -> None:
        require(chain.n_rows == np.count_nonzero(~chain.terminal), "one row a state")
        self.chain, self.discount, n = chain, discount, chain.n_states
        self._exits = np.ones(n)
        self._exits[chain.row_states] = (1 - discount) + discount * chain.ending
        self._left = np.array([start, np.zeros(n), np.zeros(n)])  # high and low part, and error
        self._visits, self._sum_error = np.zeros(n), np.zeros(n)
        self.start = frozen(self._left[0].copy())

    @property
    def residual(self) -> Floats:
        return self._left[0] + self._left[1]  # type: ignore[no-any-return]

    def add(self, correction: Floats) -> None:
        chain, own = self.chain, np.array(correction, float)
        _flow(*chain.structure, chain.probabilities, self.discount, self._exits, own, self._left)
        self._visits = self._visits + own
        self._sum_error += EPSILON * np.abs(self._visits)

    def imbalance(self) -> Floats:
        """r."""
        return up(np.abs(self.residual) + self._left[2])  # type: ignore[no-any-return]

    def prove(self, cover: "Balance | None" = None) -> Certificate | None:
        """`cover` holds y: it has more than balanced a start of at least r."""
        require((self.start >= 0).all(), "the start is not negative")
        if cover is None:
            error = math.fsum(self.imbalance()) / self._exits.min(initial=1.0)
        else:
            require((cover.chain, cover.discount) == (self.chain, self.discount), "one chain")
            if not (cover.start > self.imbalance()).all():
                return None
            if not (cover.residual + cover._left[2] <= 0).all():  # that error is counted twice over
                return None
            error = cover._visits + cover._sum_error
        visits, error = np.maximum(self._visits, 0.0), error + self._sum_error
        relative = visits_error(_flow_error(self.chain), self.chain.n_rows)
        error = up(error + relative * (visits + error))
        return Certificate(SEAL, None, visits, error, error)


@helper
def _enter(left: Floats, state: int, flow: float, flow_low: float) -> None:
    left[0, state], lost = two_sum(left[0, state], flow)
    lows = lost + flow_low
    left[1, state] += lows
    left[2, state] += 2 * EPSILON * (abs(lows) + abs(left[1, state])) + UNDERFLOW


@kernel
def _flow(
    state_ptr: Ints,
    row_ptr: Ints,
    targets: Ints,
    probabilities: Floats,
    discount: float,
    exits: Floats,
    visits: Floats,
    left: Floats,
) -> None:
    """Self-loops are left out, since their rounding would drown rare moves."""
    for state in range(len(visits)):
        flow, flow_low = two_product(visits[state], exits[state])
        _enter(left, state, -flow, -flow_low)
        for entry in range(row_ptr[state_ptr[state]], row_ptr[state_ptr[state + 1]]):
            if targets[entry] != state:
                flow, flow_low = two_product(visits[state], discount * probabilities[entry])
                _enter(left, state, -flow, -flow_low)
                _enter(left, targets[entry], flow, flow_low)


class Returns:
    """`chain` leads to a new terminal state for each closed class, in place of its root."""

    def __init__(self, chain: Transitions, classes: EndComponents, roots: Bools) -> None:
        n, self._classes, self._terminal = chain.n_states, classes, chain.terminal
        found = np.sort(classes.labels[roots])
        require(np.array_equal(found, np.arange(classes.number)), "each class has one root")
        self.roots = frozen(np.append(roots, np.zeros(classes.number, bool)))
        targets = np.where(roots, n + classes.labels, np.arange(n)).astype(np.int32)[chain.targets]
        state_ptr = np.pad(chain.state_ptr, (0, classes.number), mode="edge")
        self.chain = Transitions(
            state_ptr, chain.row_ptr, targets, chain.probabilities, chain.ending, chain.errors
        )

    def sure_arrival(self) -> Certificate | None:
        """What `prove` needs of the visits from any start, if there is only one place to end in."""
        if self._classes.number > 1 or self._terminal.any() or self.chain.ending.any():
            return None
        return Certificate(SEAL, None, np.ones(self.chain.n_states), 0.0, 0.0)

    def prove(self, arrivals: Certificate, cycles: Certificate) -> Certificate:
        """The share of time, from the visits of `chain` from the start and from the `roots`.

        An episode that has ended stays where it ended.
        """
        n, recurrent = len(self._terminal), np.flatnonzero(self._classes.labels >= 0)
        labels, rounding = self._classes.labels[recurrent], (n + 8) * EPSILON

        def shares(arrived: Floats, cycle: Floats, lengths: Floats) -> Floats:
            found = np.where(self._terminal, arrived[:n], 0.0)
            sums = np.bincount(labels, lengths[recurrent])
            found[recurrent] = arrived[n + labels] * cycle[recurrent] / sums[labels]
            return found

        fewest, most = np.maximum(cycles.lowest, 0.0), cycles.highest
        floor = (1 - rounding) * shares(np.maximum(arrivals.lowest, 0.0), fewest, most)
        ceiling = (1 + rounding) * shares(arrivals.highest, most, fewest)
        guess = shares(arrivals.values, cycles.values, cycles.values)
        return between(SEAL, None, floor - UNDERFLOW, ceiling + UNDERFLOW, guess=guess)


class Forward:
    """Visits within a horizon. All terms are positive, so each step adds a relative error."""

    def __init__(self, start: Floats) -> None:
        require((start >= 0).all(), "the start is not negative")
        self.shares, self._visits, self._relative = start.copy(), np.zeros(len(start)), 0.0
        self._underflow = 0.0
        self._chain: Transitions | None = None

    def step(self, chain: Transitions, discount: float) -> None:
        if chain is not self._chain:
            require(chain.n_rows == np.count_nonzero(~chain.terminal), "one row a state")
            self._chain, self._sources = chain, chain.row_states[owners(chain.row_ptr)]
            summing = np.bincount(chain.targets).max(initial=0) * EPSILON  # and into the visits
            self._step_error = _flow_error(chain) + summing
        self._visits += self.shares
        flows = self.shares[self._sources] * chain.probabilities
        self.shares = np.bincount(chain.targets, discount * flows, chain.n_states).astype(float)
        self._relative += self._step_error
        # A loss is missed at each later step, of which a finite bound allows far fewer than 2^52.
        self._underflow += chain.n_entries * UNDERFLOW

    def prove(self, now: bool = False) -> Certificate:
        """The visits so far, or the shares `now`."""
        found = self.shares if now else self._visits
        error = visits_error(float(self._relative), 0) * found + self._underflow
        return Certificate(SEAL, None, found.copy(), error, error)
