"""Telling an agent what each step did, in the form that its `learn` asks for."""

from collections.abc import Callable
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.agents import parameters_of
from mdpkit.model.mdp import MDP
from mdpkit.model.observations import observations_of

# The observation, action, reward and next observation; terminated, and truncated.
Learn = Callable[[Any, Any, float, Any, bool, bool], None]

_TOLD = "observation", "action", "reward", "next_observation", "terminated", "truncated", "done"
_KNOWN = {name: place for place, name in enumerate(_TOLD)} | {"next_obs": 3, "next_state": 3}
_DONE = _KNOWN["done"]
_FORM = "learn(observation, action, reward, next_observation, done)"


def make_learner(agent: Any, model: MDP | None) -> Learn:
    """In a `model`, the agent is told in the terms in which it decided."""
    if not (hasattr(agent, "learn") and hasattr(agent, "decide")):
        raise ModelError(f"train=True needs an agent with decide(observation) and {_FORM}.")
    learn, (in_order, by_name) = agent.learn, _wanted(agent.learn)
    shown = None if model is None else observations_of(model)
    actions = None
    if model is not None and model.about.observed is not None:
        actions = getattr(model.about.controller, "env_actions", None) or model.actions

    def teach(
        seen: Any, action: Any, reward: float, following: Any, terminated: bool, truncated: bool
    ) -> None:
        if shown is not None:
            seen, following = shown[seen], shown[following]
            action = action if actions is None else actions[action]
        told = seen, action, reward, following, terminated, truncated, terminated or truncated
        learn(*[told[i] for i in in_order], **{name: told[i] for name, i in by_name})

    return teach


def _wanted(learn: Callable[..., Any]) -> tuple[list[int], list[tuple[str, int]]]:
    """What of `_TOLD` goes in order, and what by name.

    Parameters with other names get what is left of observation, action, reward and done, in turn.
    """
    parameters = parameters_of(learn)
    named = {_KNOWN.get(p.name) for p in parameters}
    left = [i for i in (0, 1, 2, _DONE) if i not in named]
    left = [i for i in left if i != _DONE or _KNOWN["terminated"] not in named]
    in_order, by_name, skipped = list[int](), [], False
    for p in parameters:
        if p.kind is p.VAR_POSITIONAL:
            in_order, left = in_order + left, []
        elif p.name in _KNOWN or (left and p.kind is not p.VAR_KEYWORD):
            told = _KNOWN[p.name] if p.name in _KNOWN else left.pop(0)
            if skipped or p.kind is p.KEYWORD_ONLY:
                by_name.append((p.name, told))
            else:
                in_order.append(told)
        elif p.default is p.empty and p.kind is not p.VAR_KEYWORD:
            raise ModelError(
                f"The agent's learn takes ({', '.join(each.name for each in parameters)}), and it "
                f"is not clear what each is. Write {_FORM}."
            )
        else:
            skipped = True
    return in_order if parameters else left, by_name
