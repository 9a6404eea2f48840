"""Where the policy of an answer spends its time."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.api.reading.actions import Actions
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats
from mdpkit.model.defaults import start_distribution
from mdpkit.model.export import pair_table
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import name_from, variable_names
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.proof.certificate import Certificate
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.memory import require_memory
from mdpkit.solver import long_run

if TYPE_CHECKING:
    import polars


class Visits(Actions):
    """What following the policy leads to."""

    @cached_property
    @np.errstate(all="ignore")
    def worst_model(self) -> MDP:
        """Under uncertainty: the probabilities that nature picks, with a horizon for each step.

        With `optimistic`, they are the best ones. `occupancy`, `total` and `simulate` follow them.
        """
        if self._reply is None:
            raise ModelError("Only a question with uncertainty has a worst model.")
        return self._reply(self._later)

    @property
    def _played(self) -> MDP:
        return self.worst_model if self._reply else self.mdp

    @np.errstate(all="ignore")
    def occupancy(self, start: Any = None, *, by_step: bool = False, pairs: bool = False) -> Floats:
        """The expected discounted visits to each state; with `average`, the share of time.

        `start` defaults to the model's, or else to all states alike, but for those whose every
        action is forbidden. Each number is proved to within `tol`, or that share of itself.
        With a horizon, `by_step` gives the chance of each state at steps 0 to the horizon.
        `pairs` adds an axis for the actions, of which none is taken at the horizon.
        """
        mdp, context, objective = self._played, self._later, self.objective
        shares = self._start(start)
        if shares is None:
            forbidden = mdp.rows.terminal & np.isinf(self.values)
            shares = (alike := ~forbidden | forbidden.all()) / np.count_nonzero(alike)
        # Sharing a state's visits among its actions keeps their relative error, and rounds little.
        tolerance = long_run.occupancy_tolerance(self.tol / (1 + pairs))
        each = mdp.n_states * (mdp.n_actions if pairs else 1)
        require_memory(8 * each, "A share for each state and action")

        def proved(found: Certificate) -> Floats:
            if not tolerance.accepts(found, context.vectors):
                raise long_run.refusal("occupancy")
            return found.values

        def by_pair(visits: Floats, step: int) -> Floats:
            chances = self._chances_at(step)
            return np.where(chances > 0, visits[mdp.rows.row_states] * chances, 0.0)

        if not isinstance(objective, FiniteHorizon) or not (by_step or pairs):
            if by_step:
                raise ModelError("by_step needs a horizon.")
            visits = proved(objective.occupancy(mdp, self.decisions, shares, context))
            return pair_table(mdp, by_pair(visits, 0)) if pairs else visits.copy()
        horizon = objective.horizon or 0
        if not by_step:
            total = np.zeros(mdp.n_pairs)
            for step, forward in enumerate(objective.walk(mdp, self.decisions, shares)):
                if step == horizon or not forward.shares.any():
                    break
                total += by_pair(forward.shares, step)
            proved(forward.prove())  # the same sums of positive terms
            return pair_table(mdp, total)
        require_memory(16 * (horizon + 1) * each, "A share for each step and state")
        walk = replace(objective, discount=1.0).walk(mdp, self.decisions, shares)
        steps = np.array([proved(forward.prove(now=True)) for forward in walk])
        if not pairs:
            return steps
        tables = [pair_table(mdp, by_pair(steps[step], step)) for step in range(horizon)]
        return np.reshape(tables, (horizon, mdp.n_states, mdp.n_actions))

    def _start(self, given: Any) -> Floats | None:
        return self.mdp.start if given is None else start_distribution(given, self.mdp.state_index)

    def simulate(
        self,
        episodes: int = 1,
        steps: int | None = None,
        *,
        seed: Any = None,
        start: Any = None,
        rewards: Iterable[str] | str | None = None,
    ) -> "polars.DataFrame":
        """Follow the policy: a row for each step, with its realised, undiscounted reward or cost.

        An episode ends at `done`, a terminal state, a target or the horizon, or after `steps`: by
        default the environment's limit, or 1,000. What its last state pays has a row of its own,
        with no action. `start` defaults to the model's, or else to any state that has an action.
        Each of the named `rewards` adds a column, with what it paid in those same steps: as drawn,
        unless the model has kept only its mean for the state and action.
        """
        from mdpkit.display.frame import episode_frame
        from mdpkit.simulation.trajectories import generator, paid_in, simulate

        mdp, objective = self._played, self.objective
        if isinstance(start, dict) and start and start.keys() == {*variable_names(mdp.states)}:
            start = name_from(mdp.states, start, "state")
        asked = (objective, self.decisions, self._start(start), episodes, steps)
        rng = generator(seed)
        single = isinstance(rewards, str) or not isinstance(rewards, Iterable)
        names = [] if rewards is None else [str(rewards)] if single else [*rewards]
        # The same random numbers give the same episodes.
        others = {n: simulate(mdp.replace(rewards=n), *asked, copy.deepcopy(rng)) for n in names}
        costs = objective.minimize if self._asked.reach is None else mdp.minimize
        played = simulate(mdp, *asked, rng)
        own = "cost" if costs else "reward"
        named = {"paid_" * (n == own) + n: paid_in(played, other) for n, other in others.items()}
        return episode_frame(mdp, *played[:4], {own: played.rewards} | named)
