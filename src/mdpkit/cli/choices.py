"""The options for limits, doubt and soft choices, and their part of the JSON answer."""

from typing import Any

import numpy as np

from mdpkit.cli.terminal import json_numbers
from mdpkit.display.answer import Answer, is_mixed
from mdpkit.errors import ModelError
from mdpkit.model.uncertainty import L1, Confidence, Intervals

_SETS: dict[str, Any] = {"": Intervals, "intervals": Intervals, "l1": L1, "confidence": Confidence}


def choice_keywords(
    at_most: list[str] | None,
    at_least: list[str] | None,
    temperature: float | None,
    uncertainty: str | None,
    optimistic: bool,
) -> dict[str, Any]:
    """The keywords of `solve` that these options give."""
    keywords = {
        "at_most": _limits("--at-most", at_most),
        "at_least": _limits("--at-least", at_least),
        "temperature": temperature,
        "uncertainty": None if uncertainty is None else _uncertainty(uncertainty),
        "optimistic": optimistic or None,
    }
    return {name: given for name, given in keywords.items() if given is not None}


def _uncertainty(text: str) -> Any:
    kind, _, size = (part.strip() for part in text.lower().rpartition("="))
    if not kind and size in ("none", "false"):
        return False
    try:
        make, number = _SETS[kind], float(size)
    except (KeyError, ValueError):
        raise ModelError(
            f"--uncertainty is {text!r}; give a width such as 0.05, or l1=0.1, confidence=0.95 "
            "or none."
        ) from None
    return make(number)


def _limits(option: str, given: list[str] | None) -> dict[str, float] | None:
    limits: dict[str, float] = {}
    for pair in given or ():
        name, _, bound = (part.strip() for part in pair.rpartition("="))
        if name in limits:
            raise ModelError(f"{option} gives {name!r} two limits; keep one.")
        try:
            limits[name] = float(bound if name else "")
        except ValueError:
            raise ModelError(
                f"{option} takes a name, an equals sign and a number, such as spend=4.5, "
                f"not {pair!r}."
            ) from None
    return limits or None


def choices_json(found: Answer) -> dict[str, Any]:
    """`policy` has only the likeliest actions, so a mixed one adds the chance of each."""
    mdp, objective, horizon = found.mdp, found.objective, found.objective.horizon

    def chances(step: int) -> list[dict[str, float]]:
        weights, by_state = found.weights_at(step), [dict[str, float]() for _ in mdp.states]
        for row in np.flatnonzero(weights).tolist():
            action = str(mdp.actions[mdp.row_actions[row]])
            by_state[mdp.rows.row_states[row]][action] = float(weights[row])
        return by_state

    limits = [
        {"name": name, "at_most" if at_most else "at_least": bound}
        | dict(zip(("total", "price"), json_numbers([total, price]), strict=True))
        for (name, at_most, bound), total, _, price in found.limits
    ]
    described: dict[str, Any] = {"limits": limits} if limits else {}
    if objective.temperature:
        described["temperature"] = objective.temperature
    if objective.uncertainty:
        described["uncertainty"] = objective.uncertainty.describe()
        described["optimistic"] = objective.optimistic
    steps = range(1 if horizon is None else horizon)
    if limits or objective.temperature or any(is_mixed(found, step) for step in steps):
        described["probabilities"] = chances(0) if horizon is None else [*map(chances, steps)]
    return described
