"""`--steps`: the sweeps of a classic algorithm, shown before the proven answer."""

import math
from typing import Any, NamedTuple

from mdpkit.api.steps import steps
from mdpkit.api.sweep import Sweep
from mdpkit.cli import terminal
from mdpkit.display.steps import sweep_text
from mdpkit.errors import ModelError, setting
from mdpkit.model.mdp import MDP


class Watching(NamedTuple):
    """How to sweep, and how many sweeps to show."""

    in_place: bool
    every: int | None
    max_sweeps: int | None


def watched_sweeps(
    mdp: MDP, policy: Any, evaluating: bool, keywords: dict[str, Any], watching: Watching
) -> list[Sweep]:
    """The history of the method that `keywords` name; by default, of value iteration."""
    others = mdp.horizon, keywords["horizon"], keywords["until"], keywords["reach"]
    if keywords["average"] or any(given is not None for given in others):
        raise ModelError("--steps shows total or discounted reward; ask for no other objective.")
    for name in filter(keywords.get, ("at_most", "at_least", "temperature", "uncertainty")):
        raise ModelError(f"--steps shows the plain Bellman sweeps; leave out {setting(name)}.")
    method, sweeps = keywords["method"], keywords["sweeps"]
    if evaluating:
        method = "evaluation"
    elif method == "auto" and sweeps is not None:
        method = "truncated_policy_iteration"
    elif method == "auto":
        method = "value_iteration" if policy is None else "policy_iteration"
    return steps(
        mdp.replace(rewards=keywords["reward"]),
        policy,
        method=method,
        discount=keywords["discount"],
        in_place=watching.in_place,
        max_sweeps=watching.max_sweeps,
        sweeps=sweeps,
    )


def show_sweeps(history: list[Sweep], watching: Watching) -> None:
    """Every sweep asked for, and always those that change the policy or end the history."""
    last = history[-1]
    every = watching.every or (math.inf if last.method == "policy_iteration" else 1)
    for sweep in history:
        if sweep.number % every == 0 or sweep.improves or sweep is last:
            terminal.show(sweep_text(sweep, terminal.width(), q_maps=True) + "\n")
    if not last.settled and watching.max_sweeps:  # else `steps` has said so
        terminal.note(f"The values had not settled after --max-sweeps {last.number}.")


def sweeps_json(history: list[Sweep]) -> list[dict[str, Any]]:
    """The history, for `--json`."""
    return [
        {
            "change": terminal.json_numbers(sweep.change),
            "values": terminal.json_numbers(sweep.values.tolist()),
            "q": terminal.json_numbers(sweep.q.tolist()),
            "policy": sweep.policy.tolist(),
        }
        for sweep in history
    ]
