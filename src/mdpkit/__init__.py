"""Optimal policies for Markov decision processes, with proven error bounds.

    import mdpkit as mk
    print(mk.solve("FrozenLake-v1"))

Make a model, an `MDP`:
    from_gym, explore, discretize    of a Gymnasium environment
    from_table, from_samples         of a table of transitions, or a log of steps
    from_arrays, from_pairs          of matrices
    from_rules, markov, grid         of rules over named variables
    from_function                    of a function that lists each action's outcomes
    load, save, examples             in a file, or built in

Answer a question, with a `Solution`:
    solve, evaluate                  the best policy, or the values of yours
    frontier                         the best trade-offs between two rewards
    Intervals, L1, Confidence        how uncertain the probabilities are
    greedy, read_policy              a policy from a Q table, or from a file
    solve_many, spread               many small models, or one on MPI ranks

Play and learn:
    play, best_solution, to_env      episodes in an environment, or in a model
    textbook, steps                  the course's algorithms, and their sweeps
    plot_convergence                 how fast they settle

Errors, each an `MDPError`: ModelError, UndefinedValueError, ConvergenceError.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mdpkit.errors import ConvergenceError, MDPError, ModelError, UndefinedValueError
from mdpkit.runtime.forking import guard_forks

if TYPE_CHECKING:
    from mdpkit import examples, textbook
    from mdpkit.api.best_play import best_solution
    from mdpkit.api.frontier import frontier
    from mdpkit.api.play import play
    from mdpkit.api.ranks.spread import spread
    from mdpkit.api.solution import Solution
    from mdpkit.api.solve import evaluate, solve
    from mdpkit.api.solve_many import solve_many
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

__all__ = [  # noqa: RUF022
    "MDP", "from_gym", "explore", "discretize", "from_table", "from_samples", "from_arrays",
    "from_pairs", "from_rules", "markov", "grid", "from_function", "load", "save", "examples",

    "Solution", "solve", "evaluate", "frontier", "Intervals", "L1", "Confidence", "greedy",
    "read_policy", "solve_many", "spread",

    "play", "best_solution", "to_env", "textbook", "steps", "plot_convergence",

    "MDPError", "ModelError", "UndefinedValueError", "ConvergenceError",
]  # fmt: skip

# Each name is imported on first use, so that `import mdpkit` loads nothing heavy.
_HOMES = {
    "api.best_play": ["best_solution"],
    "api.frontier": ["frontier"],
    "api.play": ["play"],
    "api.ranks.spread": ["spread"],
    "api.solution": ["Solution"],
    "api.solve": ["evaluate", "solve"],
    "api.solve_many": ["solve_many"],
    "api.steps": ["steps"],
    "display.plots": ["plot_convergence"],
    "model.greedy": ["greedy"],
    "model.mdp": ["MDP"],
    "model.uncertainty": ["L1", "Confidence", "Intervals"],
    "simulation.model_env": ["to_env"],
    "sources.files": ["load", "save"],
    "sources.function": ["from_function"],
    "sources.gym": ["discretize", "explore", "from_gym"],
    "sources.matrices": ["from_arrays", "from_pairs"],
    "sources.policy_table": ["read_policy"],
    "sources.rules": ["from_rules", "grid", "markov"],
    "sources.table": ["from_table"],
    "sources.table.samples": ["from_samples"],
}

guard_forks()


def __getattr__(name: str) -> Any:
    if name in ("examples", "textbook"):
        return import_module(f"mdpkit.{name}")
    for home in (home for home, names in _HOMES.items() if name in names):
        found = globals()[name] = getattr(import_module(f"mdpkit.{home}"), name)
        return found
    raise AttributeError(f"module 'mdpkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
