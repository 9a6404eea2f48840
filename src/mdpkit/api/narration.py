"""The steps of a played model, in its own names."""

from collections.abc import Callable
from typing import Any

from mdpkit.display.words import action_name, state_in_words
from mdpkit.model.mdp import MDP
from mdpkit.simulation.model_env import cell_of
from mdpkit.simulation.watching import Step


def in_names(mdp: MDP, trace: Any) -> Callable[[Step], None]:
    """Takes the steps of `to_env(mdp)`, and prints them, or hands them to the function `trace`."""

    def hand_on(step: Step) -> None:
        before, after = mdp.states[step.observation], mdp.states[step.next_observation]
        action = mdp.actions[step.action]
        trace(step._replace(observation=before, action=action, next_observation=after))

    def tell(step: Step) -> None:
        paid = f"cost {0.0 - step.reward:.4g}" if mdp.minimize else f"got {step.reward:.4g}"
        words = f"in {_where(mdp, step.observation)}, did {action_name(mdp, step.action)}, {paid}"
        if step.terminated or step.truncated:
            words += f", reached {_where(mdp, step.next_observation)}"
        print(step.line(words))

    return hand_on if callable(trace) else tell


def _where(mdp: MDP, state: int) -> str:
    words, cell = state_in_words(mdp, state), cell_of(mdp, state)
    return words if cell is None else f"{words} (row {cell[0]}, column {cell[1]})"
