"""Telling an agent what each step did, in the form that its `learn` asks for."""

import re
from collections.abc import Callable
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.agents import parameters_of
from mdpkit.model.mdp import MDP
from mdpkit.model.observations import observations_of

# The observation, action, reward and next observation; terminated, and truncated.
Learn = Callable[[Any, Any, float, Any, bool, bool], None]

_SEEN = "(s|x|o|ob|obs|state|observation)"
_USUAL_NAMES = [  # for each of those in turn, and then for `done`
    "observation",
    "action|act|a",
    "reward|rew|r",
    f"next|(next|nxt|new|n)_?{_SEEN}|{_SEEN}_?(next|new|prime|p|n|t?p?1|2|_)",
    "terminated|term",
    "truncated|trunc",
    r"d|flag|(\w+_)?(is_?)?(done|end|ended|over|finished|final|terminal|stop|stopped|last)",
]
_NEXT, _TERMINATED, _DONE = 3, 4, 6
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
    """The places in `_USUAL_NAMES` of what goes in order, and of what goes by name.

    Parameters with other names get what is left of observation, action and reward, in turn. A
    fourth could be `done` or the next observation, so it must be followed by the former.
    """
    parameters = parameters_of(learn)
    meanings = [_meaning(p.name, first=not at) for at, p in enumerate(parameters)]
    ends = {_TERMINATED, _DONE} & {*meanings[_NEXT + 1 :]}
    if ends and _NEXT not in meanings and meanings[_NEXT] is None:
        fourth = parameters[_NEXT]
        plain = fourth.kind is not fourth.VAR_POSITIONAL and fourth.default is fourth.empty
        meanings[_NEXT] = _NEXT if plain else None
    left = [i for i in range(_NEXT) if i not in meanings]
    done = [] if {_TERMINATED, _DONE} & {*meanings} else [_DONE]
    in_order, by_name, skipped = list[int](), [], False
    for at, (p, meaning) in enumerate(zip(parameters, meanings, strict=True)):
        if p.kind is p.VAR_POSITIONAL:
            in_order, left, done = in_order + left + done, [], []
        elif p.kind is p.VAR_KEYWORD:
            break
        elif meaning is not None or left or (done and p.name.startswith("_")):
            told = (left or done).pop(0) if meaning is None else meaning
            if skipped or p.kind is p.KEYWORD_ONLY:
                by_name.append((p.name, told))
            else:
                in_order.append(told)
        elif p.default is p.empty or (done and at == _NEXT):
            raise ModelError(
                f"The agent's learn takes ({', '.join(each.name for each in parameters)}), and it "
                f"is not clear what {p.name} is. Write {_FORM}, with or without either of the "
                "last two."
            )
        else:
            skipped = True
    return in_order if parameters else left + done, by_name


def _meaning(name: str, first: bool) -> int | None:
    """The first parameter is the observation even if it is called `s1`."""
    name = name.lstrip("_")  # marks it as unused
    found = (i for i, usual in enumerate(_USUAL_NAMES) if re.fullmatch(usual, name, re.IGNORECASE))
    meaning = next(found, None)
    vague = first and meaning == _NEXT and not name.startswith("next")
    return None if vague else meaning
