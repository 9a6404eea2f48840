"""Making an environment, and looking through its wrappers."""

import inspect
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

from mdpkit.errors import ModelError, gamma_error
from mdpkit.model.metadata import Metadata
from mdpkit.sources.gym import spaces
from mdpkit.sources.maps import map_rows

# The classes of Gymnasium, and of the old Gym, whose `step` and `reset` pass episodes on unchanged.
_ONLOOKERS = {
    "Autoreset",
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "Wrapper",
}


def as_env(source: Any, make_kwargs: Mapping[str, Any]) -> Any:
    """Make the environment if `source` is an id; return anything else as it is."""
    if "gamma" in make_kwargs and not (isinstance(source, str) and _takes_gamma(source)):
        raise gamma_error(make_kwargs["gamma"], " when you make or solve the model")
    if isinstance(source, str):
        return _make(source, make_kwargs)
    if make_kwargs:
        raise ModelError(
            f"Unknown keyword {next(iter(make_kwargs))!r}. Keywords for gymnasium.make go with an "
            "id; this environment is already made."
        )
    if isinstance(source, type):
        raise ModelError(f"{source.__name__} is a class; give an environment: {source.__name__}().")
    if hasattr(source, "num_envs"):
        raise ModelError("This is a vector environment; give a single one, or its id.")
    return source


def real_env(source: Any, make_kwargs: Mapping[str, Any]) -> Any:
    """Like `as_env`, for callers that need more than a table: spaces, `reset` and `step`."""
    env = as_env(source, make_kwargs)
    if not all(hasattr(env, part) for part in ("observation_space", "action_space", "step")):
        raise ModelError(f"Expected a Gymnasium environment or its id, not a {type(env).__name__}.")
    return env


def _takes_gamma(env_id: str) -> bool:
    """Whether that is one of the environment's own options."""
    from gymnasium.envs.registration import load_env_creator, registry

    maker = getattr(registry.get(env_id.rpartition(":")[2]), "entry_point", None)
    maker = load_env_creator(maker) if isinstance(maker, str) else maker
    return maker is not None and "gamma" in inspect.signature(maker).parameters


def _make(env_id: str, make_kwargs: Mapping[str, Any]) -> Any:
    import gymnasium

    if isinstance(drawing := make_kwargs.get("desc"), str | PathLike):  # FrozenLake takes only rows
        make_kwargs = {**make_kwargs, "desc": map_rows(drawing, "FSGH")}
    try:
        if "-v" in env_id and ":" not in env_id:
            gymnasium.spec(env_id)  # refuses an outdated id without `make`'s warning on top
        return gymnasium.make(env_id, **make_kwargs)
    except Exception as error:  # a constructor may raise anything at a bad keyword
        given = "".join(f", {key}={value!r:.60}" for key, value in make_kwargs.items())
        reason = f"it knows no {error}." if isinstance(error, KeyError) else str(error)
        reason = reason.partition(" was raised from the environment creator")[0]
        raise ModelError(f"Gymnasium cannot make {env_id!r}{given}: {reason}") from error


def layers(env: Any) -> Iterator[Any]:
    """Each wrapper from the outside in, then the environment itself."""
    core = unwrapped(env)
    while env is not core:
        yield env
        env = env.env
    yield core


def unwrapped(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def env_name(env: Any) -> str:
    """The id, or failing that the name of the class."""
    core = unwrapped(env)
    return str(getattr(getattr(core, "spec", None), "id", type(core).__name__))


def family(env: Any) -> str:
    """The name of the Gymnasium class that `env` is or extends, such as "TaxiEnv"; else ""."""
    ancestors = type(unwrapped(env)).__mro__
    return next((c.__name__ for c in ancestors if c.__module__.startswith("gymnasium.envs.")), "")


def is_continuous(env: Any) -> bool:
    """Whether the observations are arrays of real numbers."""
    return getattr(getattr(env.observation_space, "dtype", None), "kind", "") == "f"


def about_env(env: Any) -> Metadata:
    """The name, step limit, threshold and range of observations."""
    levels = spaces.levels(getattr(env, "observation_space", None))
    limits = [vars(layer).get("_max_episode_steps") for layer in [*layers(env)][:-1]]
    return Metadata(
        name=env_name(env),
        step_limit=min(filter(None, limits), default=None),
        threshold=getattr(getattr(unwrapped(env), "spec", None), "reward_threshold", None),
        observed=tuple((level.start, len(level)) for level in levels or ()),
    )


def meddler(env: Any, method: str, down_to: Any) -> str | None:
    """Name the first wrapper around `down_to` that may change what `method` returns."""
    for layer in layers(env):
        if layer is down_to:
            break
        if not _passes_on(layer, method):
            return f"the wrapper {type(layer).__name__}"
    return None


def only_watches(wrapper: Any) -> bool:
    """Whether episodes are the same without this wrapper, but for their limit."""
    return _passes_on(wrapper, "step") and _passes_on(wrapper, "reset")


def _passes_on(wrapper: Any, method: str) -> bool:
    author = _authors(wrapper, method)[0]
    library = author.__module__.partition(".")[0]
    onlooker = library in ("gymnasium", "gym") and author.__name__ in _ONLOOKERS
    return onlooker and method not in vars(wrapper)


def overrider(env: Any, method: str) -> str | None:
    """Name the subclass, or the patch, that replaces a working `method` of this one layer."""
    if method in getattr(env, "__dict__", ()):
        return f"the function assigned to {type(env).__name__}.{method}"
    authors = [
        c for c in _authors(env, method) if c.__module__ not in ("gymnasium.core", "gym.core")
    ]
    return f"the subclass {authors[0].__name__}" if len(authors) > 1 else None


def _authors(layer: Any, method: str) -> list[type]:
    """The classes that implement `method`, nearest first."""
    return [
        ancestor
        for ancestor in type(layer).__mro__
        if method in vars(ancestor)
        and not getattr(vars(ancestor)[method], "__isabstractmethod__", False)
    ]
