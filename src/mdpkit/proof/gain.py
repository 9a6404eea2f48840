"""The gain: the long-run reward per step.

Theorem. In a set of states that no row leaves, and for any potential h, no policy gains more than
the greatest advantage under h, and a policy gains at least the least advantage of its own rows. If
the set is an end component, every state can gain what any closed class in it does.
Hypotheses. There is no discount, and no episode ends. T is affine for each policy.
Proof. Along any path the rewards and the advantages differ by a bounded amount.
Source. Odoni, On finding the maximal gain for Markov decision processes, 1969.

Theorem (several components). Every path ends, or settles in an end component. So the best gain is
the best total reward of a model that pays nothing, but may stop in each component for its gain.
If no path ends and there is one component, every state has its gain, whatever is done outside it.
Source. Ashok and others, Value iteration for long-run average reward in Markov decision processes,
2017.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from mdpkit.graph.components import leaving
from mdpkit.graph.end_components import EndComponents, end_components
from mdpkit.graph.quotient import Quotient, merge, number_groups
from mdpkit.graph.reachability import Graph
from mdpkit.hardware.vectors import HOST, Vectors
from mdpkit.model.arrays import Bools, Floats, Ints, frozen
from mdpkit.model.equation import Equation
from mdpkit.model.transitions import Transitions
from mdpkit.proof import reductions
from mdpkit.proof.certificate import Bound, Certificate, Choices, between
from mdpkit.proof.rational import Exact, RationalEquation, rounded_down
from mdpkit.proof.refinement import Refinement
from mdpkit.proof.rounding import above, below, best_ceiling
from mdpkit.proof.seal import SEAL, Sealed, require


class Components:
    """Each state's end component, from 0. Several processes can share only one."""

    def __init__(self, labels: Ints, count: int, vectors: Vectors = HOST) -> None:
        self.labels, self.count, self._vectors = frozen(labels.copy()), count, vectors

    def require_closed(self, rows: Transitions) -> None:
        if self.count > 1:
            require(not leaving(rows, self.labels).any(), "no row leaves its component")

    def greatest(self, by_state: Floats) -> Floats:
        if self.count == 1:
            return np.array([self._vectors.largest(by_state)])
        found = np.full(self.count, -math.inf)
        np.maximum.at(found, self.labels, np.where(np.isnan(by_state), math.inf, by_state))
        return found


@dataclass(frozen=True, eq=False)
class OneGain(Certificate):
    """With a potential that is about the bias in the only end component, and NaN outside it."""

    potential: Floats = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class Gains(Sealed):
    """By component: `policy` gains at least `low`, and none gains more than `high`."""

    subject: Equation
    components: Components
    low: Floats
    high: Floats
    policy: Ints
    potential: tuple[Floats, Floats]  # about the h that proves it, as a sum of two doubles
    greedy: bool = False  # whether `policy` is greedy for it, and it bounds every state's advantage

    def __post_init__(self, seal: object) -> None:
        super().__post_init__(seal)
        for array in self.low, self.high, self.policy:
            frozen(array)

    def tightened(self, other: "Gains") -> "Gains":
        """With the better of each bound."""
        require(other.subject is self.subject, "both are of one equation")
        require(other.components is self.components, "both are of the same components")
        policy = np.where((other.low > self.low)[self.components.labels], other.policy, self.policy)
        low, high = np.maximum(self.low, other.low), np.minimum(self.high, other.high)
        return Gains(SEAL, self.subject, self.components, low, high, policy, self.potential)

    def certificate(self) -> Certificate:
        """For a model that is all end components."""
        return self._spread(self.subject.rows, self.components.labels, self.policy, slice(None))

    def everywhere(self, components: EndComponents, inside: Quotient) -> Certificate:
        """For a model with these end `components`, if every path settles in the one, `inside`."""
        require(self.subject is inside.equation, "the gain is of this component")
        rows, recurrent = inside.original.rows, components.labels >= 0
        require(components.number == self.components.count == 1, "there is one end component")
        require(not (rows.ending.any() or rows.terminal.any()), "no episode ends")
        policy = rows.first_rows()
        policy[recurrent] = inside.origins[self.policy]
        return self._spread(rows, np.zeros(rows.n_states, int), policy, recurrent)

    def _spread(
        self, rows: Transitions, labels: Ints, policy: Ints, recurrent: Bools | slice
    ) -> Certificate:
        choices = Choices(policy, np.zeros(rows.n_rows, bool), np.ones(len(labels), bool))
        found = between(SEAL, None, self.low, self.high)
        found = reductions.rearranged(found, lambda by_part: by_part[labels], lambda _: choices)
        if not self.greedy or self.components.count != 1:
            return found
        potential = np.full(len(labels), np.nan)
        potential[recurrent] = self.potential[0]
        numbers = found.values, found.error, found.loss
        return OneGain(SEAL, None, *numbers, found.chooser, potential=potential)


def prove(refinement: Refinement, components: Components, best_classes: bool = False) -> Gains:
    """From the potential of `refinement`. To look for `best_classes` takes a search of the graph,
    but gets past a state whose way out costs more than any potential so far has repaid.
    """
    operator, errors = refinement.operator, refinement.operator.equation.averaging.errors
    require(operator.stochastic, "no episode ends")
    require(operator.discount == 1, "there is no discount")
    components.require_closed(operator.equation.rows)
    least, policy = operator.best(operator.rewards if errors is None else operator.rewards - errors)
    most = best_ceiling(operator, operator.rewards if errors is None else operator.rewards + errors)
    low, high = -components.greatest(-least), components.greatest(most)
    if best_classes and (explicit := operator.explicit()):
        low, policy = _from_best_classes(explicit.graph, components.labels, least, policy, low)
    subject, potential = refinement.original.equation, (refinement.high, refinement.low)
    bounds = below(low), above(high)
    return Gains(SEAL, subject, components, *bounds, policy, potential, not best_classes)


def _from_best_classes(
    graph: Graph, labels: Ints, least: Floats, policy: Ints, low: Floats
) -> tuple[Floats, Ints]:
    taken = graph.rows.marking(policy)
    classes = end_components(graph, taken)
    recurrent = classes.labels >= 0
    worst = -Components(classes.labels[recurrent], classes.number).greatest(-least[recurrent])
    earned = np.where(recurrent, worst[classes.labels], -math.inf)
    low = Components(labels, len(low)).greatest(earned)
    sure = ~graph.can_reach(recurrent & (earned < low[labels]), taken).found
    reaches, towards = graph.can_reach(sure)
    require(reaches.all(), "every state can reach the best class of its component")
    return low, np.where(sure, policy, towards)


def prove_exactly(exact: RationalEquation, components: Components, potential: Exact) -> Gains:
    rows = exact.equation.rows
    require(not (rows.ending.any() or rows.terminal.any()), "no episode ends")
    require(exact.discount == 1, "there is no discount")
    components.require_closed(rows)
    potential = [*map(Fraction, potential)]
    gaps = exact.advantages(potential, exact.rewards, Fraction(1))
    pairs = [*zip(gaps, exact.storing_errors(potential), strict=True)]
    least, policy = exact.best([gap - error for gap, error in pairs])
    most = exact.best([gap + error for gap, error in pairs])[0]
    low = -components.greatest(-rounded_down(least))
    high = components.greatest(-rounded_down([-gap for gap in most]))
    rests = [h - Fraction(float(h)) for h in potential]
    parts = np.array(potential, float), np.array(rests, float)
    return Gains(SEAL, exact.equation, components, low, high, policy, parts)


class Stopping:
    """The model that may stop in each end component, for the least or for the most of its gain.

    `gains` are those of `inside`, the model's end `components` without the rows that leave them.
    """

    def __init__(self, graph: Graph, components: EndComponents, inside: Quotient, gains: Gains):
        require(gains.subject is inside.equation, "the gains are of these components")
        self._graph, self._components, self._inside, self._gains = graph, components, inside, gains
        self._unpaid = Equation(graph.rows, np.zeros(graph.rows.n_rows))
        self._quotients: dict[bool, Quotient] = {}

    def quotient(self, most: bool) -> Quotient:
        if most not in self._quotients:
            stops, parts = self._gains.high if most else self._gains.low, self._components
            self._quotients[most] = merge(self._unpaid, number_groups(parts), ~parts.inner, stops)
        return self._quotients[most]

    def prove(self, lower: Certificate, upper: Certificate | None = None) -> Certificate:
        """From certificates for the quotients. Without the `upper`, the widest gain blurs all."""
        graph, inner, gains = self._graph, self._components.inner, self._gains
        lower = reductions.lift(self.quotient(False), lower, graph, inner)
        if upper is None:
            widest = above(gains.high - gains.low).max(initial=0.0)
            ceiling = above(lower.highest + np.where(graph.rows.terminal, 0.0, widest))
        else:
            ceiling = reductions.lift(self.quotient(True), upper, graph, inner).highest
        staying = np.full(graph.rows.n_states, -1)
        staying[self._components.labels >= 0] = self._inside.origins[gains.policy]

        def choose(spare: Bound | None) -> Choices:
            routed = lower.choices(spare)
            return routed._replace(policy=np.where(routed.resting, staying, routed.policy))

        return between(SEAL, self._inside.original, lower.lowest, ceiling, choose, lower.values)
