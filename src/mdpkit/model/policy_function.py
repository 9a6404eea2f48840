"""A user's function as a policy: it is asked for an action in each state."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.model.agents import parameters_of
from mdpkit.model.arrays import Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.observations import name_of
from mdpkit.model.variables import Combinations, variable_names


class PolicyFunction:
    """It takes any of the state's variables by name, or else the state's name; and perhaps `t`.

    Where the names are only our spelling of an environment's observations, it gets the observation,
    as it does in play, and the name only if it fails on that.
    """

    def __init__(self, mdp: MDP, function: Callable[..., Any], has_horizon: bool) -> None:
        self._mdp, self._function = mdp, function
        fields = variable_names(mdp.states)
        parameters, self._known = parameters_of(function), dict[Any, int]()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        needed = [p.name for p in named if p.default is p.empty and p.name not in fields]
        self.takes_step = "t" in needed and (bool(fields) or needed[0] != "t")
        needed = [name for name in needed if name != "t" or not self.takes_step]
        optional = [p.name for p in named[not fields :] if p.default is not p.empty]
        self.takes_step |= has_horizon and "t" in optional
        self._bare = isinstance(mdp.states, Combinations) and len(fields) == 1
        rest = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._taken = {k: at for at, k in enumerate(fields) if rest or k in [p.name for p in named]}
        self._by_name = not self._taken and (bool(needed) or not fields or not named)
        if len(needed) > self._by_name or (
            needed and len(fields) > 1 and isinstance(mdp.states, Combinations)
        ):
            known = f"the state's variables: {', '.join(fields)}" if fields else "the state's name"
            raise ModelError(f"The policy takes {needed[-1]!r}, but it is given only {known}.")
        if fields and not parameters and inspect.isfunction(function):
            self._by_name = False
        own = self._by_name and not mdp.about.renamed
        self._shown = getattr(mdp.about.controller, "observations", None) if own else None

    def actions(self, step: int | None = None) -> Ints:
        """The position of each state's action; -1 in terminal states."""
        if self.takes_step and step is None:
            raise ModelError(f"The policy takes the step t, which needs {setting('horizon')}.")
        acting, found = ~self._mdp.rows.terminal, np.full(self._mdp.n_states, -1)
        states = compress(enumerate(self._mdp.states), acting.tolist())
        found[acting] = np.fromiter(self._asking(states, step), np.int64)
        return found

    def action(self, state: int, step: int | None) -> int:
        """The same for the state at this position."""
        return next(self._asking([(state, self._mdp.states[state])], step))

    def _observing(self, seen: Any, state: Any, time: dict[str, Any]) -> Any:
        try:
            return self._function(copy.deepcopy(seen), **time)
        except Exception:
            with suppress(Exception):
                return self._function(state, **time)
            raise

    def _asking(self, states: Iterable[tuple[int, Any]], step: int | None) -> Iterator[int]:
        function, taken, known = self._function, self._taken.items(), self._known
        time, shown = {"t": step} if self.takes_step else {}, self._shown
        for number, state in states:
            try:
                if shown is not None and shown[number] is not state:
                    action = self._observing(shown[number], state, time)
                elif self._by_name:
                    action = function(state, **time)
                else:
                    parts = (state,) if self._bare else state
                    action = function(**{name: parts[at] for name, at in taken}, **time)
            except Exception as error:
                error.add_note(f"The policy was asked about state {state!r}.")
                raise
            try:
                position = known[action]
            except KeyError:
                position = known[action] = self._position(state, action)
            except TypeError:  # not hashable
                position = self._position(state, action)
            yield position

    def _position(self, state: Any, action: Any) -> int:
        mdp, name = self._mdp, action
        if isinstance(action, np.ndarray):  # as from np.where
            name = name_of(action)
        try:
            position = mdp.action_index.find(name)
        except TypeError:  # a tuple of things that are not hashable
            position = None
        if position is None:
            own = mdp.actions_in(state)
            raise ModelError(
                f"The policy returns {action!r} in state {state!r}, which is no action's name; "
                f"choose from {', '.join(map(repr, own[:12]))}{', ...' * (len(own) > 12)}."
            )
        return position
