"""Which loops gain, which lose, and which are fair; see `proof/fair_loops.py` for the meaning."""

from typing import NamedTuple

import numpy as np

from mdpkit.control.context import Context
from mdpkit.graph.end_components import end_components
from mdpkit.graph.quotient import restrict
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import FAIR, Bools, Floats, Ints
from mdpkit.model.equation import Equation
from mdpkit.proof import fair_loops
from mdpkit.proof.gain import Components, Gains
from mdpkit.solver.gains import as_stored, bound_gains, reduced_by


class Loops(NamedTuple):
    """By state. Every loop that is not marked here loses."""

    gaining: Bools
    policy: Ints  # gains for ever from the `gaining` states
    fair: Bools  # the end components whose best loop is fair
    potential: Floats  # on those, rewards along such loops are differences of its two rows' sum
    undecided: bool = False  # whether precision or time ran out before some sign was proved


def classify_loops(equation: Equation, graph: Graph, context: Context) -> Loops | None:
    """None if all loops lose. The equation must have no loop whose rewards are all 0."""
    rows, rewards, n = equation.rows, equation.rewards, equation.rows.n_states
    errors = 0.0 if equation.averaging.errors is None else equation.averaging.errors
    paying = (rewards >= -errors) & (rewards != 0) & (rows.ending == 0)  # or may be, within errors
    if not paying.any():
        return None
    loops = end_components(graph)
    if not (paying := paying & loops.inner).any():
        return None
    sure = rewards > errors
    lossless = end_components(graph, loops.inner & (sure | (rewards == 0)))
    gaining, policy = graph.can_take(sure, lossless.inner)
    found = Loops(gaining, policy, np.zeros(n, bool), np.zeros((2, n)))
    mixed = np.setdiff1d(loops.labels[rows.row_states[paying]], loops.labels[gaining])
    for weigh in _weigh_roughly, _weigh_closely:
        if not len(mixed):
            break
        states = np.isin(loops.labels, mixed)
        inside = restrict(equation, states, loops.inner)
        labels = np.searchsorted(mixed, loops.labels[states])
        signs = weigh(inside.equation, Components(labels, len(mixed)), context.aside())
        found.gaining[states], found.fair[states] = signs.gaining[labels], signs.fair[labels]
        found.policy[states] = inside.origins[signs.policy]
        found.potential[:, states] = np.where(signs.fair[labels], signs.potential, 0.0)
        mixed = mixed[~(signs.gaining | signs.losing | signs.fair)]
    return found._replace(undecided=len(mixed) > 0)


class _Signs(NamedTuple):
    gaining: Bools  # by component
    losing: Bools
    fair: Bools
    policy: Ints
    potential: tuple[Floats, Floats]


def _weigh_roughly(equation: Equation, components: Components, context: Context) -> _Signs:
    """Most gains are far beyond the rounding of any row."""
    operator, rows = context.operator(equation).need_affine(), equation.rows

    def roundings(gains: Gains) -> Floats:
        by_row = fair_loops.rounding(operator, gains.potential[0])
        by_row *= 1 + operator.precise_errors() / FAIR
        return 2 * components.greatest(np.maximum.reduceat(by_row, rows.state_ptr[:-1]))

    def settled(gains: Gains) -> Bools:
        limit = roundings(gains)
        return (gains.low > limit) | (gains.high < -limit) | (gains.high - gains.low <= 4 * limit)

    gains = bound_gains(equation, components, settled, context)
    limit, none = roundings(gains), np.zeros(components.count, bool)
    return _Signs(gains.low > limit, gains.high < -limit, none, gains.policy, gains.potential)


def _weigh_closely(equation: Equation, components: Components, context: Context) -> _Signs:
    """The potential of a fair loop decides values, which may be far smaller than its rewards."""
    sizes = np.maximum.reduceat(np.abs(equation.rewards), equation.rows.state_ptr[:-1])
    sizes = np.minimum(1e-21 * components.greatest(sizes), 1e-9 * context.settings.tol)

    def sharp(gains: Gains) -> Bools:
        floors = np.maximum(sizes, 1e-28 * components.greatest(np.abs(gains.potential[0])))
        return gains.high - gains.low <= floors + 1e-13 * np.abs(gains.low)

    potential = bound_gains(as_stored(equation), components, sharp, context).potential
    operator = context.operator(equation).need_affine()
    least, most = (
        bound_gains(Equation(equation.rows, rewards), components, signed, context)
        for rewards in fair_loops.reward_bounds(reduced_by(operator, potential))
    )
    fair = (least.high <= 0) & (most.low >= 0)
    return _Signs(least.low > 0, most.high < 0, fair, least.policy, potential)


def signed(gains: Gains) -> Bools:
    return (gains.low > 0) | (gains.high < 0)
