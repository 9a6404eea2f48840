"""What is played by default: an environment's model, and its best policy within the step limit."""

from dataclasses import replace
from typing import Any

from mdpkit.api.arguments import as_model
from mdpkit.api.solution import Solution
from mdpkit.api.solve import solve
from mdpkit.model.mdp import MDP
from mdpkit.simulation.model_env import ModelEnv
from mdpkit.simulation.tabular_policies import exact_model
from mdpkit.sources.gym import discretize, envs, from_gym


def default_model(env: Any, *, bins: Any = None, **make_kwargs: Any) -> MDP:
    """The exact model of an environment or id; a grid model if its observations are continuous."""
    env = envs.real_env(env, make_kwargs)
    if isinstance(envs.unwrapped(env), ModelEnv) and (own := exact_model(env)):
        return replace(own, about=replace(own.about, step_limit=envs.about_env(env).step_limit))
    return discretize(env, bins) if bins is not None or envs.is_continuous(env) else from_gym(env)


def best_solution(env: Any, *, bins: Any = None, **make_kwargs: Any) -> Solution:
    """The `Solution` that `play` uses by default for an environment, an id, or a model of one.

    For an exact model, that is the best policy within the step limit; for a grid model, the best
    stationary one. `bins` are as for `discretize`, and other keywords go to `gymnasium.make`.
    """
    given = isinstance(env, MDP | list)
    mdp = as_model(env) if given else default_model(env, bins=bins, **make_kwargs)
    return solve_for_play(mdp, mdp.about.step_limit)


def solve_for_play(mdp: MDP, step_limit: int | None, **keywords: Any) -> Solution:
    """Unless `keywords` ask another question, an exact model's best within the step limit."""
    asked = keywords.get("discount") is not None or keywords.get("horizon") is not None
    if step_limit is not None and not asked and not mdp.about.axes:
        keywords |= {"discount": 1, "horizon": step_limit}
    return solve(mdp, **keywords)


def with_step_limit(mdp: MDP, horizon: int | None) -> MDP:
    """A model that has no step limit of its own is played for the horizon that was asked about."""
    if mdp.about.step_limit or not (horizon := horizon or mdp.horizon):
        return mdp
    return replace(mdp, about=replace(mdp.about, step_limit=horizon))
