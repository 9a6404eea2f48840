"""Users' models, numbers and settings, checked and turned into what the solver takes."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.control.settings import Settings
from mdpkit.display.words import parts_of
from mdpkit.errors import ModelError, setting
from mdpkit.hardware.cuda import Device
from mdpkit.methods.auto import NEEDS
from mdpkit.model.agents import parameters_of
from mdpkit.model.alignment import aligned
from mdpkit.model.arrays import Floats, as_floats
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import variable_names
from mdpkit.sources.counts import checked_count


def as_model(model: Any, prepared: Callable[[MDP], MDP] = lambda mdp: mdp) -> MDP:
    """`model` itself, or the model of a Gymnasium environment or id."""
    if isinstance(model, MDP):
        return prepared(model)
    if isinstance(model, list | tuple):
        from mdpkit.model.periods import from_periods

        distinct = {id(each): each for each in model}
        distinct = {key: as_model(each, prepared) for key, each in distinct.items()}
        doubts = [each.doubt for each in distinct.values()]
        if any(doubt and doubt.low is not None for doubt in doubts):
            raise ModelError(
                "A model with intervals cannot be one of a list with one for each step."
            )
        return from_periods([distinct[id(each)] for each in model])
    if hasattr(model, "ranks"):
        raise ModelError("This is one rank's share of a model; pass its communicator as comm=.")
    from mdpkit.sources.gym import from_gym

    return from_gym(model)


def state_values(mdp: MDP, given: Any, what: str) -> Floats:
    """From a number; an array, flat or with an axis for each variable; a function of the state's
    variables or name; or a dict by name, in which absent states have 0.
    """
    if callable(given):
        given = _asked_in_each(mdp, given)
    if isinstance(given, Mapping):
        values = np.zeros(mdp.n_states)
        values[[mdp.state_index.position(name) for name in given]] = as_floats(
            [*given.values()], what
        )
    else:
        values = as_floats(aligned(given, what, mdp.state_index, missing=0.0), what)
    if values.shape == getattr(mdp.states, "shape", None) and values.size == mdp.n_states:
        values = values.ravel()
    if values.ndim == 0:
        values = np.full(mdp.n_states, values)
    if values.shape != (mdp.n_states,):
        raise ModelError(
            f"{what} has shape {values.shape}; give one number for each of {mdp.n_states} states."
        )
    if np.isnan(values).any():
        raise ModelError(f"{what} is nan in state {mdp.states[int(np.isnan(values).argmax())]!r}.")
    return values


def _asked_in_each(mdp: MDP, function: Callable[..., Any]) -> list[Any]:
    fields, parameters = variable_names(mdp.states), parameters_of(function)
    rest = any(p.kind is p.VAR_KEYWORD for p in parameters)
    taken = {k: at for at, k in enumerate(fields) if rest or k in [p.name for p in parameters]}
    if not taken:
        return [function(state) for state in mdp.states]
    parts = map(parts_of, mdp.states)
    return [function(**{name: own[at] for name, at in taken.items()}) for own in parts]


def whole_number(given: Any, what: str, least: int) -> int | None:
    return None if given is None else checked_count(given, what, least)


def positive_number(given: Any, what: str) -> float:
    if not isinstance(given, (float, Real)) or not 0 < float(given) < math.inf:
        raise ModelError(f"{what} is {given!r}; give a positive number.")
    return float(given)


def checked_settings(
    method: str,
    sweeps: int | None,
    tol: float,
    max_iterations: int | None,
    time_limit: float | None,
    threads: int | None,
    device: str | None,
    comm: Any,
) -> Settings:
    if method not in NEEDS:
        raise ModelError(f"There is no method {method!r}; choose from {', '.join(NEEDS)}.")
    if sweeps is not None and method not in ("auto", "truncated_policy_iteration"):
        raise ModelError(f"sweeps belongs to truncated_policy_iteration, not to {method}.")
    if device not in (None, "auto", "cpu", "cuda"):
        raise ModelError(f'There is no device {device!r}; choose "cpu" or "cuda".')
    if device == "cuda" and comm is not None:
        raise ModelError(f"Ranks run on the CPU; leave out {setting('device', 'cuda')}.")
    if device == "cuda":
        Device()  # its errors should not wait for the first sweep
    return Settings(
        method if sweeps is None else "truncated_policy_iteration",
        whole_number(sweeps, "sweeps", 1),
        positive_number(tol, "tol"),
        whole_number(max_iterations, "max_iterations", 1),
        None if time_limit is None else positive_number(time_limit, "time_limit"),
        whole_number(threads, "threads", 1),
        device == "cuda",
    )
