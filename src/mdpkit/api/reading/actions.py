"""The policy of an answer, and how its actions compare."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.api.reading.values import BY_VARIABLES, Values
from mdpkit.display.answer import gap
from mdpkit.model.arrays import Bools, Floats, Ints, frozen
from mdpkit.model.export import pair_table
from mdpkit.model.policy import Policy
from mdpkit.model.policy_forms import action_table
from mdpkit.proof.certificate import Certificate
from mdpkit.runtime.caching import cached_property
from mdpkit.runtime.memory import require_memory

_TIE = 1e-13  # Q values this close, relatively, differ only by how their numbers were typed


class Actions(Values):
    """The policy, and the Q values beside it."""

    @cached_property
    @np.errstate(all="ignore")
    def decisions(self) -> Policy:
        """The policy, over the model's rows."""
        return self._policy()

    @property
    def stationary(self) -> bool:
        """Whether the policy is the same at every step."""
        return self.objective.horizon is None or self.decisions.stationary

    @cached_property
    def policy(self) -> NDArray[Any]:
        """Each state's action, or -1; with `horizon`, one row per step. If mixed, the likeliest."""
        if (horizon := self.objective.horizon) is None:
            return self.policy_at(0)
        table = action_table(self.decisions, self.mdp)
        return table if len(table) == horizon else table.repeat(horizon, axis=0)

    def policy_at(self, step: int = 0) -> Ints:
        """Each state's action at one step, or -1."""
        rows, by_row = self._rows_at(step), self.mdp.row_actions
        actions: Ints = (by_row.take(rows) if len(by_row) else rows).astype(np.int64)
        actions[rows < 0] = -1
        return actions

    def action(self, state: Any = BY_VARIABLES, step: int = 0, **variables: Any) -> Any:
        """The name of a state's action (of a mix, the likeliest); None where it has none."""
        state, step = self._named_at(state, step, variables)
        if self.mdp.about.controller and self.mdp.state_index.find(state) is None:
            return self.act(state, step)
        row = self._rows_at(step)[self.mdp.state_index.position(state)]
        return None if row < 0 else self.mdp.actions[self.mdp.row_actions[row]]

    def act(self, observation: Any, step: int = 0) -> Any:
        """The action for an observation of the environment that the model came from."""
        if controller := self.mdp.about.controller:
            return controller.act(self, observation, step)
        return self.action(observation, step)

    @property
    def weights(self) -> Floats:
        """The probability of each state-action pair, at the first step."""
        return self.weights_at(0)

    def weights_at(self, step: int) -> Floats:
        """The probability of each state-action pair, at `step`."""
        return self.decisions.weights(step)

    @cached_property
    def probabilities(self) -> Floats:
        """States x actions: the chance of each action; with `horizon`, one such table per step.

        Where nothing is chosen, as at a terminal state or a target, all are 0.
        """
        horizon, mdp = self.objective.horizon, self.mdp
        steps = 1 if horizon is None else horizon
        size = 8 * steps * mdp.n_states * mdp.n_actions
        require_memory(size, "The table of probabilities", "Use weights_at(step).")
        table = np.empty((steps, mdp.n_states, mdp.n_actions))
        for step in range(steps):
            table[step] = pair_table(mdp, self._chances_at(step))
        return frozen(table[0] if horizon is None else table)

    def _chances_at(self, step: int) -> Floats:
        weights, absorbing = self.weights_at(step), self.objective.absorbing
        return weights if absorbing is None else weights * ~absorbing[self.mdp.rows.row_states]

    def _rows_at(self, step: int) -> Ints:
        self._checked_step(step)
        return self.decisions.rows(step)

    # Comparing actions

    @cached_property
    def pair_q(self) -> Floats:
        """The Q value of each state-action pair, in the order of the model's rows.

        With `average` it is relative: reward - gain + expected bias, or infinite for an action
        that changes the gain.
        """
        return frozen(self._signed(self._q))

    @cached_property
    @np.errstate(all="ignore")
    def _q(self) -> Certificate:
        return self._action_values()

    @cached_property
    def q(self) -> Floats:
        """States x actions: take the action, then follow the policy.

        An action that a state lacks has the worst infinity, and a terminal state has its value.
        """
        return self.q_at(0)

    @np.errstate(all="ignore")
    def q_at(self, step: int) -> Floats:
        """`q` at `step` of the horizon, discounted to it."""
        mdp, later = self.mdp, self._checked_step(step) is not None and step > 0
        require_memory(8 * mdp.n_states * mdp.n_actions, "The table of Q values", "Use pair_q.")
        worst = np.inf if self.objective.minimize else -np.inf
        found = self._signed(self._at(step).action_values()) if later else self.pair_q
        if (closed := mdp.period(step).closed) is not None:
            found = np.where(closed, worst, found)
        ends = self.values_at(step) if mdp.rows.terminal.any() else None
        return pair_table(mdp, np.where(np.isnan(found), worst, found), worst, ends)

    @cached_property
    def optimal_pairs(self) -> Bools:
        """The pairs whose Q value cannot be told from the best of their state."""
        rows, scores, errors = self.mdp.rows, self._scores, np.asarray(self._q.error)
        leaders = rows.best_rows(scores)[rows.row_states]
        hard = self.optimal and not self.objective.temperature
        best, chosen = scores[leaders], self.weights > 0 if hard else False
        with np.errstate(invalid="ignore", over="ignore"):
            blur = errors + errors[leaders] + _TIE * np.abs(best)
            close = np.isfinite(best) & (best - scores <= blur)
        optimal: Bools = close | (scores == best) | chosen
        return optimal

    def optimal_actions(self, state: Any = BY_VARIABLES, **variables: Any) -> list[Any]:
        """All actions tied for the best Q value. At discount 1, some may only mark time."""
        own = self.mdp.rows_of(self._named(state, variables))
        return [self.mdp.actions[a] for a in self.mdp.row_actions[own][self.optimal_pairs[own]]]

    @cached_property
    def runner_ups(self) -> tuple[Ints, Floats]:
        """Each state's best other action (or -1), and what taking it once would lose (or NaN)."""
        rows, chosen, n = self.mdp.rows, self._rows_at(0), self.mdp.n_states
        others = np.ones(rows.n_rows, bool)
        others[chosen[chosen >= 0]] = False
        if self.mdp.closed is not None:
            others &= ~self.mdp.closed
        second = rows.best_rows(self._scores, others)
        has = (second >= 0) & (chosen >= 0)
        actions, regrets = np.full(n, -1), np.full(n, np.nan)
        actions[has] = self.mdp.row_actions[second[has]]
        regrets[has] = gap(self._scores[chosen[has]], self._scores[second[has]])
        if self.optimal:
            regrets[has] = np.maximum(regrets[has], 0.0)
        return actions, regrets

    def runner_up(self, state: Any = BY_VARIABLES, **variables: Any) -> tuple[Any, float] | None:
        """The best other action and its regret; None where there is no other."""
        position = self.mdp.state_index.position(self._named(state, variables))
        action, regret = (column[position] for column in self.runner_ups)
        return None if action < 0 else (self.mdp.actions[action], float(regret))

    @cached_property
    @np.errstate(all="ignore")
    def _scores(self) -> Floats:
        """Q values where more is better; one that risks both infinities counts as the worst."""
        q = self._q.values
        return np.where(np.isnan(q), -np.inf, q) if np.isnan(q.sum()) else q
