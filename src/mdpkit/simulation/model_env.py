"""Any model as a Gymnasium environment."""

from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate, repeat
from operator import add, itemgetter
from typing import Any
from weakref import WeakSet

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from mdpkit.errors import ModelError, warn
from mdpkit.model.agents import action_mask
from mdpkit.model.arrays import frozen
from mdpkit.model.centring import centred
from mdpkit.model.mdp import MDP
from mdpkit.runtime.caching import cached_property
from mdpkit.sources.counts import checked_count

Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated
_MOST_REMEMBERED = 10_000
_warned_of: WeakSet[MDP] = WeakSet()  # kept outside, so that copies of an environment stay quiet


def to_env(
    mdp: MDP, *, max_episode_steps: int | None = None, render_mode: str | None = None
) -> gymnasium.Env[int, int]:
    """An environment with the model's dynamics, to test learners against the true optimum.

    Observations are positions in `mdp.states`, and actions positions in `mdp.actions`. An action
    that the state lacks counts as its first one, with a warning; `info["action_mask"]` marks those
    it has. Costs become negative rewards. Without a start, episodes begin in any state that has an
    action. A terminal state's reward is added to that of the step which arrives there.
    With `render_mode="ansi"`, `render()` gives the map, or else the state's name.
    """
    if not isinstance(mdp, MDP):
        raise ModelError(f"to_env takes an MDP, not a {type(mdp).__name__}.")
    max_episode_steps = mdp.horizon if max_episode_steps is None else max_episode_steps
    if render_mode not in (None, "ansi"):
        raise ModelError(
            f'A model has no render mode {render_mode!r}: it is drawn as text, "ansi".'
        )
    if max_episode_steps is None:
        return ModelEnv(mdp, render_mode)
    limit = checked_count(max_episode_steps, "max_episode_steps", least=1)
    return gymnasium.wrappers.TimeLimit(ModelEnv(mdp, render_mode), limit)


class ModelEnv(gymnasium.Env[int, int]):
    """See `to_env`. `mdp` is the model as played: with a start, and rewards to maximise."""

    def __init__(self, mdp: MDP, render_mode: str | None = None) -> None:
        self.metadata = {"render_modes": ["ansi"], "render_fps": 4}
        self.render_mode = render_mode
        mdp.require_one_period("An environment")
        mdp = centred(mdp, "an environment")
        acting = ~mdp.rows.terminal
        if not acting.any():
            raise ModelError("No state of the model has an action, so there is nothing to play.")
        self.initial_state_distrib = acting / acting.sum() if mdp.start is None else mdp.start
        about = replace(mdp.about, observed=None)  # here, positions are what is shown
        self.mdp = replace(_maximising(mdp), start=self.initial_state_distrib, about=about)
        self.observation_space: Any = Discrete(mdp.n_states)
        self.action_space: Any = Discrete(mdp.n_actions)
        self._starts = self.initial_state_distrib.cumsum()
        self._full_mask = np.ones(mdp.n_actions, np.int8)
        self._state: int | None = None
        self._owed = 0.0  # the reward of a terminal state in which the episode began
        self._remembered: dict[tuple[int, int], tuple[list[float], list[Outcome]]] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, paid = self._draw(self._starts), self.mdp.terminal_rewards
        self._owed = 0.0 if paid is None else float(paid[self._state])
        return self._state, self._info(self._state)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        usual = type(action) in (int, np.int64) and 0 <= action < self.mdp.n_actions
        if not (usual or self.action_space.contains(action)):
            raise ModelError(
                f"The action is {action!r}; give a position in the model's actions, from 0 to "
                f"{self.mdp.n_actions - 1}."
            )
        pair = self._state, int(action)
        if (known := self._remembered.get(pair)) is None:
            outcomes = self._outcomes(*pair)
            if not self._has_every_action(self._state):
                self._warn_if_absent(*pair)
            known = [*accumulate(map(itemgetter(0), outcomes))], outcomes
            if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered[pair] = known
        _, state, reward, ended = known[1][self._draw(known[0])]
        self._state, reward, self._owed = state, reward + self._owed, 0.0
        return state, reward, ended, False, self._info(state)

    def render(self) -> Any:
        """The map, with @ for the agent; or else the state's name."""
        if self.render_mode is None or self._state is None:
            return None
        if (cell := cell_of(self.mdp, self._state)) is None:
            return repr(self.mdp.states[self._state])
        rows, (row, column) = [*self.mdp.about.grid], cell
        rows[row] = f"{rows[row][:column]}@{rows[row][column + 1 :]}"
        return "".join(f"{line}\n" for line in rows)

    def _warn_if_absent(self, state: int, action: int) -> None:
        mdp, mask = self.mdp, action_mask(self.mdp, state)
        if mask.any() and not mask[action] and mdp not in _warned_of:
            _warned_of.add(mdp)
            warn(
                f"State {mdp.states[state]!r} has no action {mdp.actions[action]!r}, so its first, "
                f"{mdp.actions[mask.argmax()]!r}, is taken instead, as for any such action from "
                'now on. info["action_mask"] marks those that a state has.'
            )

    @cached_property
    def P(self) -> dict[int, dict[int, list[Outcome]]]:
        """The table that Gymnasium's toy-text environments have."""
        return {
            state: {action: self._outcomes(state, action) for action in range(self.mdp.n_actions)}
            for state in range(self.mdp.n_states)
        }

    def _outcomes(self, state: int, action: int) -> list[Outcome]:
        mdp, ended, owed = self.mdp, self.mdp.rows.terminal.item, self.mdp.terminal_rewards
        first, last = mdp.rows.state_ptr[state : state + 2].tolist()
        if first == last:
            return [(1.0, state, 0.0, True)]
        offered = mdp.row_actions[first:last].tolist()
        row = first + (offered.index(action) if action in offered else 0)
        outcomes: list[Outcome] = []
        for rows, rewards in (mdp.rows, mdp.entry_rewards), (mdp.endings, mdp.ending_rewards):
            if rows is not None:
                own = slice(*rows.row_ptr[row : row + 2].tolist())
                targets = rows.targets[own].tolist()
                paid = (
                    repeat(mdp.row_rewards.item(row)) if rewards is None else rewards[own].tolist()
                )
                if owed is not None:
                    paid = map(add, paid, map(owed.item, targets))
                ends = repeat(True) if rows is mdp.endings else map(ended, targets)
                outcomes += zip(rows.probabilities[own].tolist(), targets, paid, ends, strict=False)
        return outcomes

    def _draw(self, cumulative: Any) -> int:
        return bisect_right(cumulative, self.np_random.random() * cumulative[-1])

    def _info(self, state: int) -> dict[str, Any]:
        full = self._has_every_action(state)
        return {"action_mask": self._full_mask.copy() if full else action_mask(self.mdp, state)}

    def _has_every_action(self, state: int) -> bool:
        first_row = self.mdp.rows.state_ptr.item
        return bool(first_row(state + 1) - first_row(state) == len(self._full_mask))


def cell_of(mdp: MDP, state: int) -> tuple[int, int] | None:
    """The row and column, if the states are the cells of a map."""
    grid = mdp.about.grid
    return divmod(state, len(grid[0])) if grid and sum(map(len, grid)) == mdp.n_states else None


def _maximising(mdp: MDP) -> MDP:
    if not mdp.minimize:
        return mdp
    names = "row_rewards", "entry_rewards", "ending_rewards", "terminal_rewards"
    negated: Any = {n: frozen(0.0 - c) for n in names if (c := getattr(mdp, n)) is not None}
    return replace(mdp, minimize=False, **negated)
