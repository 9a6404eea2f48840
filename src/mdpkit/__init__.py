"""Optimal policies for Markov decision processes, with proven error bounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mdpkit.errors import ConvergenceError, MDPError, ModelError, UndefinedValueError
from mdpkit.runtime.forking import guard_forks

if TYPE_CHECKING:
    from mdpkit import examples, textbook
    from mdpkit.api.frontier import frontier
    from mdpkit.api.play import best_solution, play
    from mdpkit.api.solution import Solution
    from mdpkit.api.solve import evaluate, solve
    from mdpkit.api.solve_many import solve_many
    from mdpkit.api.spread import spread
    from mdpkit.api.steps import steps
    from mdpkit.display.plots import plot_convergence
    from mdpkit.model.greedy import greedy
    from mdpkit.model.mdp import MDP
    from mdpkit.model.uncertainty import L1, Confidence, Intervals
    from mdpkit.simulation.model_env import to_env
    from mdpkit.sources.files import load, save
    from mdpkit.sources.function import from_function
    from mdpkit.sources.gym import discretize, explore, from_gym
    from mdpkit.sources.matrices import from_arrays, from_pairs
    from mdpkit.sources.policy_table import read_policy
    from mdpkit.sources.rules import from_rules, grid, markov
    from mdpkit.sources.table import from_table
    from mdpkit.sources.table.samples import from_samples

__all__ = [
    "L1",
    "MDP",
    "Confidence",
    "ConvergenceError",
    "Intervals",
    "MDPError",
    "ModelError",
    "Solution",
    "UndefinedValueError",
    "best_solution",
    "discretize",
    "evaluate",
    "examples",
    "explore",
    "from_arrays",
    "from_function",
    "from_gym",
    "from_pairs",
    "from_rules",
    "from_samples",
    "from_table",
    "frontier",
    "greedy",
    "grid",
    "load",
    "markov",
    "play",
    "plot_convergence",
    "read_policy",
    "save",
    "solve",
    "solve_many",
    "spread",
    "steps",
    "textbook",
    "to_env",
]

# Each name is imported on first use, so that `import mdpkit` loads nothing heavy.
_HOMES = {
    "Solution": "api.solution",
    "spread": "api.spread",
    "solve": "api.solve",
    "solve_many": "api.solve_many",
    "evaluate": "api.solve",
    "frontier": "api.frontier",
    "steps": "api.steps",
    "plot_convergence": "display.plots",
    "MDP": "model.mdp",
    "Intervals": "model.uncertainty",
    "L1": "model.uncertainty",
    "Confidence": "model.uncertainty",
    "from_samples": "sources.table.samples",
    "read_policy": "sources.policy_table",
    "save": "sources.files",
    "load": "sources.files",
    "from_function": "sources.function",
    "to_env": "simulation.model_env",
    "best_solution": "api.play",
    "play": "api.play",
    "discretize": "sources.gym",
    "explore": "sources.gym",
    "greedy": "model.greedy",
    "from_gym": "sources.gym",
    "from_rules": "sources.rules",
    "grid": "sources.rules",
    "markov": "sources.rules",
    "from_table": "sources.table",
    "from_pairs": "sources.matrices",
    "from_arrays": "sources.matrices",
}

guard_forks()


def __getattr__(name: str) -> Any:
    if name in ("examples", "textbook"):
        return import_module(f"mdpkit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mdpkit' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"mdpkit.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
