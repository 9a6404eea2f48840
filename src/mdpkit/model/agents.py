"""Agents as policies: objects with `decide`, or with Stable-Baselines3's `predict`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.observations import name_of, observations_of


def is_agent(given: Any) -> bool:
    return hasattr(given, "decide") or hasattr(given, "predict")


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return [*inspect.signature(function).parameters.values()]
    except (TypeError, ValueError):  # some built-in functions have no signature
        return []


def observer_of(agent: Any) -> Callable[[Any, int | None], Any]:
    """The agent as a function of the observation and the step, which is None outside an episode."""
    if hasattr(agent, "decide"):
        decide = agent.decide
        return lambda observation, _: decide(observation)
    predict, memory = agent.predict, None
    if not any(
        p.name == "deterministic" or p.kind is p.VAR_KEYWORD for p in parameters_of(predict)
    ):
        return lambda observation, _: _unpacked(predict(observation))[0]

    def choose(observation: Any, step: int | None) -> Any:
        nonlocal memory
        recalled: dict[str, Any] = {"state": memory} if step and memory is not None else {}
        action, memory = _unpacked(predict(observation, deterministic=True, **recalled))
        if step is None and memory is not None:
            raise ModelError("This agent has a memory, so it has no action for a state. Play it.")
        return action

    return choose


def _unpacked(answer: Any) -> tuple[Any, Any]:
    """`predict` gives the action and a recurrent network's memory, or just the action."""
    paired = isinstance(answer, tuple) and len(answer) == 2 and not np.isscalar(answer[1])
    action, memory = answer if paired else (answer, None)
    return action.item() if isinstance(action, np.ndarray) and not action.ndim else action, memory


class ModelAgent:
    """An agent in a model. It sees and acts as in the model's environment, or else in `to_env`."""

    def __init__(self, mdp: MDP, agent: Any) -> None:
        self._mdp, self._choose = mdp, observer_of(agent)
        self._observations = observations_of(mdp)
        asked = parameters_of(agent.decide) if hasattr(agent, "decide") else []
        self._masked = agent.decide if any(p.name == "action_mask" for p in asked) else None

    def actions(self) -> Ints:
        """The position of each state's action; -1 in terminal states."""
        ended = self._mdp.rows.terminal.tolist()
        return np.array([-1 if over else self.action(s, None) for s, over in enumerate(ended)])

    def action(self, state: int, step: int | None) -> int:
        mdp, seen = self._mdp, self._observations[state]
        if self._masked is None:
            chosen = self._choose(seen, step)
        else:
            chosen = self._masked(seen, action_mask=action_mask(mdp, state))
        name = name_of(chosen)
        if mdp.about.observed is None and isinstance(name, int):
            position = name if 0 <= name < mdp.n_actions else None
        else:
            position = mdp.action_index.find(name)
        if position is None:
            known = range(mdp.n_actions) if mdp.about.observed is None else mdp.actions
            raise ModelError(
                f"The agent takes action {name!r} in state {mdp.states[state]!r}; choose from "
                f"{', '.join(map(repr, known[:12]))}{', ...' * (len(known) > 12)}."
            )
        return position


def action_mask(mdp: MDP, state: int) -> Any:
    """As Gymnasium has it: 1 for each action that the state has."""
    first, last = mdp.rows.state_ptr[state : state + 2]
    mask = np.zeros(mdp.n_actions, np.int8)
    mask[mdp.row_actions[first:last]] = 1
    return mask
