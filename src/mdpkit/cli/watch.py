"""`--steps`: the sweeps of a classic algorithm, shown before the proven answer."""

import math
from types import SimpleNamespace
from typing import Any

from mdpkit.api.steps import Sweep, steps
from mdpkit.cli import terminal
from mdpkit.display.sweeps import sweep_text
from mdpkit.errors import ModelError, setting
from mdpkit.model.mdp import MDP
from mdpkit.sources.counts import checked_count


def watched_sweeps(
    mdp: MDP, policy: Any, evaluating: bool, keywords: dict[str, Any], given: SimpleNamespace
) -> list[Sweep]:
    """Run and show the method that `keywords` name; by default, value iteration."""
    every = given.every is not None and checked_count(given.every, "--every", 1)
    others = mdp.horizon, keywords.get("horizon"), given.until, given.reach
    if given.average or any(other is not None for other in others):
        raise ModelError("--steps shows total or discounted reward; ask for no other objective.")
    for name in filter(keywords.get, ("at_most", "at_least", "temperature", "uncertainty")):
        raise ModelError(f"--steps shows the plain Bellman sweeps; leave out {setting(name)}.")
    method, sweeps = keywords["method"], given.sweeps
    if evaluating:
        method = "evaluation"
    elif method == "auto" and sweeps is not None:
        method = "truncated_policy_iteration"
    elif method == "auto":
        method = "value_iteration" if policy is None else "policy_iteration"
    history = steps(
        mdp.replace(rewards=given.reward),
        policy,
        method=method,
        discount=keywords.get("discount"),
        minimize=given.minimize,
        in_place=given.in_place,
        max_sweeps=given.max_sweeps,
        sweeps=sweeps,
    )
    if given.json:
        return history
    last = history[-1]
    interval = every or (math.inf if method == "policy_iteration" else 1)
    for sweep in history:
        if sweep.number % interval == 0 or sweep.improves or sweep is last:
            terminal.show(sweep_text(sweep, terminal.width(), q_maps=True) + "\n")
    if not last.settled and given.max_sweeps:  # else `steps` has said so
        terminal.note(f"The values had not settled after --max-sweeps {last.number}.")
    terminal.show("The proven answer comes from a separate run, with the solver's own shortcuts.\n")
    return history
