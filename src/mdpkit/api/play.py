"""`play`: a policy in the real environment."""

import os
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import gymnasium

from mdpkit.api.arguments import as_model
from mdpkit.api.best_play import default_model, solve_for_play, with_step_limit
from mdpkit.api.narration import in_names
from mdpkit.api.solution import Solution
from mdpkit.api.solve import evaluate, solve
from mdpkit.display.words import printable
from mdpkit.errors import MDPError, ModelError, warn
from mdpkit.model.mdp import MDP
from mdpkit.runtime.caching import cached_property
from mdpkit.simulation.actors import Actor, make_actor, make_model_actor
from mdpkit.simulation.episodes import run_episodes
from mdpkit.simulation.learning import make_learner
from mdpkit.simulation.model_env import ModelEnv, to_env
from mdpkit.simulation.score import Score
from mdpkit.simulation.tabular_policies import exact_model
from mdpkit.simulation.watching import Step, render_mode, watched
from mdpkit.sources.counts import checked_count
from mdpkit.sources.gym import envs


def play(
    env: Any,
    policy: Any = None,
    *,
    episodes: int | None = None,
    seed: int | None = 0,
    train: bool = False,
    max_steps: int | None = None,
    render: bool | str = False,
    record: str | os.PathLike[str] | None = None,
    trace: bool | Callable[[Step], None] = False,
    **make_kwargs: Any,
) -> Score:
    """Play episodes, and score them against the environment's threshold.

    Returns a `Score`.

    What to play:
        env: an id (other keywords go to `gymnasium.make`), an environment, or an `MDP`.
        policy: a `Solution`, a table or dict, `greedy(Q)`, "random", a function of the observation
            (for an `MDP`, of the state's name), or an agent with `decide` or `predict`. By
            default, `best_solution(env)`.
        episodes: how many; by default 100, or 1 when rendering or tracing.
        seed: episode i starts from `env.reset(seed=seed + i)`; None picks a seed at random.
        train: call the agent's `learn(observation, action, reward, done)` after each step. It also
            gets `next_observation`, `terminated` and `truncated`, if it names them.
        max_steps: cut episodes off after this many steps.

    What to show:
        render: the episodes, in a window ("human"), as text ("ansi"), or as the machine allows.
        record: save the first episode as this GIF file.
        trace: print each step, or hand each `Step` to this function.
    """
    default_episodes = 1 if render or trace is True else 100
    n = checked_count(default_episodes if episodes is None else episodes, "episodes", least=1)
    seed = secrets.randbits(32) if seed is None else checked_count(seed, "seed", least=0)
    if max_steps is not None:
        max_steps = checked_count(max_steps, "max_steps", least=1)
    model = as_model(env) if isinstance(env, MDP | list) else None
    if model is not None and model.periods is not None:
        raise ModelError(
            "play needs a model that is the same at every step, but this one changes. For its "
            "episodes, use solve(mdp).simulate()."
        )
    mode = render_mode(render, record)
    learn = make_learner(policy, model) if train else None

    with ExitStack() as stack:
        made_here = isinstance(env, str)
        if model is not None:
            asked = policy.objective.horizon if isinstance(policy, Solution) else None
            mode = "ansi" if render is True and record is None else mode
            own_limit = with_step_limit(model, asked).about.step_limit
            env = to_env(model, max_episode_steps=own_limit, render_mode=mode)
            doubted = policy.asked_of(model).uncertainty if isinstance(policy, Solution) else None
            if doubted:
                warn(
                    "This plays the model's own probabilities; to meet nature's reply, play the "
                    "solution's worst_model."
                )
            trace = trace and in_names(model, trace)
        env = _playable(env, mode, make_kwargs)
        if made_here:
            stack.callback(env.close)
        about = envs.about_env(env)
        if isinstance(core := envs.unwrapped(env), ModelEnv):
            about = replace(about, name=_title(core.mdp), fitted=core.mdp.about.fitted)
        limit = min(filter(None, (about.step_limit, max_steps)), default=None)
        shown = stack.enter_context(watched(env, render, record, trace))
        if policy is None:
            own = default_model(env)  # which has set any intervals aside
            policy = solve_for_play(replace(own, doubt=model.doubt) if model else own, limit)
        if model is None:
            actor = make_actor(policy, env, seed)
        else:
            actor = make_model_actor(policy, model, env, seed, limit)
        played = run_episodes(shown, actor.choose, learn, range(seed, seed + n), limit)

    exact = _Exact(env, actor, limit)
    return Score(played, about, exact.expected, exact.optimum, model is not None and model.minimize)


def _title(mdp: MDP) -> str:
    name, kind = printable(mdp.about.name), mdp.about.stand_in.capitalize()
    if not kind:
        return f"Model {name}".rstrip()
    if not name:
        return kind + " of samples" * mdp.about.fitted
    return name if mdp.about.title == mdp.about.name else f"{kind} of {name}"


def _playable(source: Any, mode: str | None, make_kwargs: dict[str, Any]) -> Any:
    try:
        env = envs.real_env(source, make_kwargs)
    except ModelError as error:
        if not make_kwargs:
            raise
        raise ModelError(
            f"{str(error).rstrip('.')}. Keywords go to the environment, except "
            f"{', '.join(play.__kwdefaults__ or ())}. A discount belongs to solve."
        ) from error
    if isinstance(source, str) and mode:
        if mode not in (modes := env.metadata.get("render_modes", ())):
            cure = "Where no window can open, record a GIF." if mode == "ansi" else ""
            raise ModelError(f"{source} has no render mode {mode!r}, only {modes}. {cure}".strip())
        env = envs.real_env(source, {"render_mode": mode} | make_kwargs)
    if not isinstance(env, gymnasium.Env):
        raise ModelError(f"play needs a gymnasium.Env, which a {type(env).__name__} is not.")
    return env


@dataclass
class _Exact:
    """Expected returns from the environment's exact model, worked out only if someone asks."""

    env: Any
    actor: Actor
    step_limit: int | None

    @cached_property
    def _mdp(self) -> MDP | None:
        return exact_model(self.env)

    def expected(self) -> float | None:
        if self.actor.for_model is None or self._mdp is None:
            return None
        try:
            policy = self.actor.for_model(self._mdp, self.step_limit)
            return evaluate(self._mdp, policy, discount=1, horizon=self.step_limit).start_value
        except MDPError:  # such as a policy with gaps, in states that no episode reached
            return None

    def optimum(self) -> float | None:
        if self._mdp is None:
            return None
        try:
            return solve(self._mdp, discount=1, horizon=self.step_limit).start_value
        except MDPError:  # a total reward may be undefined
            return None
