"""What every objective is, and what it is asked. Underneath, each is maximised."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from mdpkit.control.budget import NO_PROOF, Failure
from mdpkit.control.context import Context
from mdpkit.errors import setting
from mdpkit.hardware.vectors import HOST, Vectors
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.equation import Equation
from mdpkit.model.mdp import MDP
from mdpkit.model.means import AS_GIVEN
from mdpkit.model.policy import Policy
from mdpkit.model.transitions import Transitions
from mdpkit.model.uncertainty import Uncertainty
from mdpkit.operators.protocol import Structure
from mdpkit.proof import reductions
from mdpkit.proof.action_values import paid_on_arrival
from mdpkit.proof.certificate import Certificate
from mdpkit.proof.tolerance import Tolerance
from mdpkit.solver import long_run
from mdpkit.solver.escalation import COLD, WarmStart


class Question(NamedTuple):
    mdp: MDP
    objective: "Objective"
    policy: Policy | None = None  # None asks for the optimum
    start: WarmStart = COLD
    steps: range = range(0)  # later ones, whose answers are wanted too


class Result(NamedTuple):
    """The best that was proved. The rest is worked out when first asked for."""

    certificate: Certificate
    tolerance: Tolerance
    policy: Callable[[], Policy]
    action_values: Callable[[], Certificate]  # of each row, at the first step
    bias: Callable[[], Certificate] | None = None
    obstacle: Failure = NO_PROOF  # why the certificate may fall short, if no limit is the reason
    at_step: Callable[[int], "Result | None"] = lambda _: None  # of those that were asked for
    reply: Callable[[Context], MDP] | None = None  # nature's; it can be pickled


@dataclass(frozen=True, eq=False, kw_only=True)
class Objective(ABC):
    minimize: bool = False
    discount: float = 1.0
    horizon: int | None = None
    temperature: float = 0.0
    uncertainty: Uncertainty | None = None
    optimistic: bool = False

    needs: ClassVar[Structure]
    value_name: ClassVar[str] = "value"
    has_horizon_form: ClassVar[bool] = True  # whether the same can be asked within a horizon

    @property
    def sign(self) -> float:
        """What turns this objective's values into ones to maximise, and back."""
        return -1.0 if self.minimize else 1.0

    @property
    def has_rewards(self) -> bool:
        return self.value_name != "probability"

    @property
    def plain(self) -> "Objective":
        """The same question, with sure probabilities and hard choices."""
        return dataclasses.replace(self, temperature=0.0, uncertainty=None, optimistic=False)

    @property
    def manner(self) -> str:
        """What follows `describe` if there is a temperature or uncertainty."""
        if self.uncertainty:
            case = "best" if self.optimistic else "worst"
            return f", in the {case} case within {self.uncertainty.describe()}"
        return f", with entropy at temperature {self.temperature:g}" * bool(self.temperature)

    @property
    def noun(self) -> str:
        return "cost" if self.minimize else "reward"

    @property
    def absorbing(self) -> Bools | None:
        """The states that end the question, so that nothing is chosen there."""
        return None

    @abstractmethod
    def solve(self, question: Question, context: Context) -> Result: ...

    def describe(self) -> str:
        """The quantity, in a few words."""
        discounted = f" at discount {self.discount:.15g}" if self.discount < 1 else ""
        return f"expected total {self.noun}{self._within()}{discounted}"

    def why_infinite(self, who: str) -> str:
        """What `who`, such as "some policy", may do from a state whose value is infinite, and
        what to ask instead.
        """
        return (
            f"{who} may go on for ever while its {self.noun}s add up. For finite values, discount "
            f"the future (as with {setting('discount', 0.99)}), or ask for the mean per step "
            f"({setting('average', True)})."
        )

    def of_states(self, states: slice) -> "Objective":
        """The same question about a range of the states, numbered from 0."""
        return self

    def settled(self, mdp: MDP) -> Bools:
        """The states that are terminal or absorbing."""
        return mdp.rows.terminal if self.absorbing is None else mdp.rows.terminal | self.absorbing

    def tolerance(self, tol: float) -> Tolerance:
        return Tolerance(tol)

    def transitions(self, mdp: MDP, named: Bools | None = None) -> Transitions:
        """A `done` transition that names an absorbing state, or one of these, moves there."""
        if mdp.endings is None:
            return mdp.rows
        parts = [states for states in (self.absorbing, named) if states is not None]
        return mdp.rows.arriving(mdp.endings, np.any(parts, axis=0)) if parts else mdp.rows

    def terminal_rewards(self, mdp: MDP) -> Floats | None:
        """To maximise. A forbidden state is the worst, whichever way the question is put."""
        given = mdp.terminal_rewards
        return None if given is None else np.where(np.isinf(given), -np.inf, self.sign * given)

    def equation(self, mdp: MDP, context: Context) -> Equation:
        """With terminal rewards as part of the rewards of the rows that lead to them."""
        equation = self._plain_equation(mdp, context.vectors)
        on_arrival = self.terminal_rewards(mdp)
        if on_arrival is not None:
            if not context.vectors.distributed:  # `spread` has done this before it renumbered
                rows = self.transitions(mdp, on_arrival != 0)
                equation = dataclasses.replace(equation, rows=rows)
            equation = paid_on_arrival(context.operator(equation), on_arrival)
        if mdp.closed is None:
            return equation
        return dataclasses.replace(
            equation, rewards=np.where(mdp.closed, -np.inf, equation.rewards)
        )

    def equation_before_arrival(self, mdp: MDP) -> Equation:
        """With terminal rewards left to be the values of their states."""
        equation, paid = self._plain_equation(mdp), self.terminal_rewards(mdp)
        if paid is None:
            return equation
        return dataclasses.replace(equation, rows=self.transitions(mdp, paid != 0))

    def with_terminal_rewards(self, mdp: MDP, certificate: Certificate) -> Certificate:
        if (values := self.terminal_rewards(mdp)) is None:
            return certificate
        return reductions.decide(certificate, values != 0, values)

    def reporting(self, on_arrival: Floats | None, context: Context) -> Context:
        """Callbacks see values in the user's sign, with the rewards paid `on_arrival`."""
        if context.monitor.callback is None:
            return context
        paid, sign = 0.0 if on_arrival is None else on_arrival, self.sign
        return context.through(lambda values: sign * (values + paid) + 0.0)

    def chain(self, mdp: MDP, policy: Policy, step: int = 0) -> Transitions:
        period, weights = mdp.period(step), policy.weights(step)
        weights = weights if period.closed is None else weights * ~period.closed
        chain = Equation(self.transitions(period), mdp.row_rewards).following(weights).rows
        return chain if self.absorbing is None else chain.of_states(~self.absorbing)

    def occupancy(self, mdp: MDP, policy: Policy, start: Floats, context: Context) -> Certificate:
        return long_run.visits(self.chain(mdp, policy), self.discount, start, context)

    def _plain_equation(self, mdp: MDP, vectors: Vectors = HOST) -> Equation:
        rewards = vectors.minus(0.0, mdp.row_rewards) if self.minimize else mdp.row_rewards
        averaging = mdp.averaging.get(None, AS_GIVEN)
        return Equation(self.transitions(mdp), rewards, self.discount, averaging)

    def _settled_rows(self, mdp: MDP, q: Certificate) -> Certificate:
        """Put right the Q values of the absorbing states."""
        return q

    def _within(self) -> str:
        steps = self.horizon
        return "" if steps is None else f" within {steps:,} step{'s' * (steps != 1)}"
