"""Certificates carried back through what the graph alone decides. No number is rounded here.

Theorem. In an end component whose rows pay nothing, any state reaches any other almost surely, for
nothing. So all have one value, and merging them into one state that has their other rows (and one
that stops, if staying for ever is allowed) changes no value.
Hypotheses. The caller's groups are such components, or sets whose value the graph has decided.
Source. de Alfaro, Formal verification of probabilistic systems, 1997.
"""

from collections.abc import Callable

import numpy as np

from mdpkit.graph.quotient import STOP, Quotient
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Floats, Ints, gathered
from mdpkit.proof.certificate import Bound, Certificate, Choices, Chooser
from mdpkit.proof.rounding import SMALLEST
from mdpkit.proof.seal import SEAL, require


def lift(
    quotient: Quotient, certificate: Certificate, graph: Graph, inner: Bools | None = None
) -> Certificate:
    """For the original. `inner` rows move about within a group, and cost nothing.

    The state that owns its group's chosen row takes it, and the others make their way there.
    """
    require(certificate.subject is quotient.equation, "the certificate is of this quotient")
    rows, groups, origins = graph.rows, quotient.groups, quotient.origins
    moves = np.zeros(rows.n_rows, bool) if inner is None else inner.copy()

    def choose(spare: Bound | None) -> Choices:
        if isinstance(spare, np.ndarray):
            by_state, spare = spare, np.full(len(certificate.values), np.inf)
            np.minimum.at(spare, groups, by_state)
        merged = certificate.choices(spare)
        acting = merged.policy >= 0
        chosen = origins[merged.policy[acting]]
        resting = merged.resting.copy()
        resting[acting] |= chosen == STOP
        chosen = chosen[chosen != STOP]
        policy = np.full(rows.n_states, -1)
        policy[rows.row_states[chosen]] = chosen
        if moves.any():
            towards = graph.can_reach(policy >= 0, moves).policy
            staying = np.where(towards >= 0, towards, rows.first_rows(moves))
            policy = np.where(policy >= 0, policy, staying)
        free = quotient.equation.rows.states_with(merged.near_optimal)[groups]
        near_optimal = moves & free[rows.row_states]
        near_optimal[origins[merged.near_optimal & (origins != STOP)]] = True
        return Choices(policy, near_optimal, resting[groups] & (policy >= 0))

    numbers = _each(certificate, lambda vector: gathered(vector, groups))
    return Certificate(SEAL, quotient.original, *numbers, choose)


def decide(
    certificate: Certificate,
    states: Bools,
    values: Bound,
    policy: Callable[[], Ints] | None = None,
    near_optimal: Bools | None = None,
) -> Certificate:
    """Set the exact `values` of `states`, the policy that earns them, and any rows as good."""

    def choose(spare: Bound | None) -> Choices:
        before = certificate.choices(spare)
        if near_optimal is not None:
            before = before._replace(near_optimal=before.near_optimal | near_optimal)
        chosen = np.where(states, -1 if policy is None else policy(), before.policy)
        return before._replace(policy=chosen, resting=before.resting & ~states)

    if not states.any():
        return certificate
    states, near_optimal = states.copy(), None if near_optimal is None else near_optimal.copy()
    error, loss = (np.where(states, 0.0, bound) for bound in (certificate.error, certificate.loss))
    decided = np.where(states, values, certificate.values)
    return Certificate(SEAL, certificate.subject, decided, error, loss, choose)


def as_probabilities(certificate: Certificate, certainty: float) -> Certificate:
    """Divide by a power of 2, of either sign, that stands for probability 1; keep the sign."""
    unit = abs(certainty)
    require(np.frexp(unit)[0] == 0.5, "dividing is exact, unless it underflows")
    values = (certificate.values / unit).clip(min(certainty / unit, 0), max(certainty / unit, 0))
    error, loss = (bound / unit + SMALLEST for bound in (certificate.error, certificate.loss))

    def choose(spare: Bound | None) -> Choices:
        return certificate.choices(None if spare is None else spare * unit)

    return Certificate(SEAL, certificate.subject, values, error, loss, choose)


def rearranged(
    certificate: Certificate,
    arrange: Callable[[Floats], Floats],
    chooser: Chooser | None = None,
    by_state: bool = False,
) -> Certificate:
    """The same numbers in other places, as when the ranks' parts are joined."""
    return Certificate(SEAL, None, *_each(certificate, arrange, by_state), chooser)


def _each(
    certificate: Certificate, arrange: Callable[[Floats], Floats], by_state: bool = False
) -> tuple[Floats, Bound, Bound]:
    error, loss = (
        bound
        if isinstance(bound, float) and not by_state
        else arrange(np.broadcast_to(bound, len(certificate.values)))
        for bound in (certificate.error, certificate.loss)
    )
    return arrange(certificate.values), error, loss
