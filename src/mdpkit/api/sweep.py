"""What `steps` returns: a history of sweeps, each of which prints and plots like a solution."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit import classic
from mdpkit.display.words import for_stream
from mdpkit.model.arrays import Floats
from mdpkit.model.export import pair_table
from mdpkit.model.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The `values` after one sweep, with the `q` and the greedy `policy` that they imply."""

    mdp: MDP
    values: Floats
    method: str
    in_place: bool
    number: int  # from 1
    change: float  # the largest change of a value in this sweep
    improves: bool  # policy iteration adopts the greedy policy after this sweep
    cut_short: bool  # and does so although the evaluation has not settled
    settled: bool  # the algorithm stops here
    policies: int  # those that have been followed so far

    @cached_property
    def pair_q(self) -> Floats:
        """The Q value of each state-action pair."""
        return classic.q_values(self.mdp, self.values)

    @cached_property
    def weights(self) -> Floats:
        """The greedy policy's probability of each pair."""
        return classic.policy_improvement(self.mdp, self.values)

    @property
    def q(self) -> Floats:
        """States x actions, as in `Solution.q`."""
        return q_table(self.mdp, self.pair_q)

    @property
    def policy(self) -> Floats:
        """The greedy policy, as a states x actions table of probabilities."""
        return pair_table(self.mdp, self.weights)

    def value(self, state: Any) -> float:
        return float(self.values[self.mdp.state_index.position(state)])

    def plot(self, **keywords: Any) -> Any:
        """The values and the greedy policy, with the keywords of `Solution.plot`."""
        from mdpkit.display.plots import plot_view
        from mdpkit.display.view import sweep_view

        return plot_view(sweep_view(self), **keywords)

    def __repr__(self) -> str:
        from mdpkit.display.steps import sweep_text

        return for_stream(sweep_text(self, 80), sys.stdout)


class History(list[Sweep]):
    """A list of sweeps that prints as a short table."""

    def __repr__(self) -> str:
        from mdpkit.display.steps import history_text

        return for_stream(history_text(self, 80), sys.stdout) if self else "[]"


def q_table(mdp: MDP, Q: Floats) -> Floats:
    """An action that a state lacks has the worst infinity, and a terminal state has its value."""
    worst = np.inf if mdp.minimize else -np.inf
    return pair_table(mdp, Q, worst, classic.terminal_values(mdp))
