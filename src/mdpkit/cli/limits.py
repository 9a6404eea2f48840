"""`--at-most` and `--at-least`, and their part of the JSON answer."""

from typing import Any

import numpy as np

from mdpkit.cli.terminal import json_numbers
from mdpkit.display.answer import Answer
from mdpkit.errors import ModelError


def limits_in(option: str, given: list[str] | None) -> dict[str, float] | None:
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


def limits_json(found: Answer) -> dict[str, Any]:
    """`policy` has only the likeliest actions, so this adds the chance of each that is taken."""
    mdp, horizon = found.mdp, found.objective.horizon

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
    steps = chances(0) if horizon is None else [*map(chances, range(horizon))]
    return {"limits": limits, "probabilities": steps}
