"""What the displays read of a `Solution`, which lives in a layer above them."""

from typing import Protocol

import numpy as np

from mdpkit.display.words import printable
from mdpkit.errors import ConvergenceError
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.limits import Kept
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import Combinations
from mdpkit.objectives.objective import Objective

_MOST_COMPARED_PAIRS = 2_000_000


class Answer(Protocol):
    """See `Solution` for the meaning of each part."""

    mdp: MDP
    objective: Objective
    optimal: bool
    limits: tuple[Kept, ...]
    values: Floats
    error_bound: float
    tol: float
    method: str
    iterations: int
    residuals: list[float]

    @property
    def errors(self) -> Floats: ...
    @property
    def start_value(self) -> float | None: ...
    @property
    def stationary(self) -> bool: ...
    @property
    def weights(self) -> Floats: ...
    @property
    def optimal_pairs(self) -> Bools: ...
    @property
    def runner_ups(self) -> tuple[Ints, Floats]: ...
    @property
    def reward(self) -> str | None: ...
    @property
    def sense_assumed(self) -> bool: ...
    def occupancy(self, *, pairs: bool = False) -> Floats: ...
    def values_at(self, step: int) -> Floats: ...
    def policy_at(self, step: int = 0) -> Ints: ...
    def weights_at(self, step: int) -> Floats: ...


def compares_actions(answer: Answer) -> bool:
    """Whether to show ties and runner-ups unasked. They need the Q value of every pair, and rules
    make models with too many.
    """
    mdp = answer.mdp
    return mdp.n_pairs <= _MOST_COMPARED_PAIRS or not isinstance(mdp.states, Combinations)


def is_mixed(answer: Answer, step: int = 0) -> bool:
    """Whether some state draws its action at random."""
    sure = answer.optimal and not answer.objective.temperature
    return not sure and not np.isin(answer.weights_at(step), (0, 1)).all()


def shortfall(answer: Answer, best: Answer) -> Floats:
    """How much worse than `best` the answer is in each state."""
    sign = answer.objective.sign
    return np.maximum(gap(sign * best.values, sign * answer.values), 0.0)


def gap(better: Floats, worse: Floats) -> Floats:
    """The difference, which is 0 between equal infinities."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(better == worse, 0.0, better - worse)


def runner_ups(answer: Answer) -> tuple[Ints, Floats] | None:
    """None where the Q values cannot be proved, as in a chain that mixes too slowly."""
    if answer.limits:  # an action of better Q value may break them
        return None
    try:
        return answer.runner_ups
    except ConvergenceError:
        return None


def quantity(answer: Answer) -> str:
    """What the values measure, under the name of its reward."""
    words, noun = answer.objective.describe(), answer.objective.noun
    return words.replace(noun, printable(answer.reward), 1) if answer.reward else words


def question(answer: Answer, of: str = "") -> str:
    """What the values are; `of` names a model that only stands in for the truth."""
    whose = "minimum" if answer.objective.minimize else "maximum"
    whose = whose if answer.optimal or answer.limits else "the policy's"
    where = f" {'of' if answer.objective.horizon is None else 'in'} the {of}" * bool(of)
    what = quantity(answer) + where + answer.objective.manner
    return f"{whose} {what}" + ", within limits" * bool(answer.limits)
