"""The model of a user's Python file. Only a path on the command line gets here; `load` does not."""

import contextvars
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from mdpkit.errors import MDPError, ModelError, gamma_error
from mdpkit.model.mdp import MDP

_MODULE = "__mdpkit_model__"  # not __main__, so that the file's own script part does not run


def model_in(name: str, arguments: dict[str, Any]) -> MDP:
    """Run the file, and take its `model`: an MDP, or a function that makes one of `arguments`."""
    from mdpkit.sources.files.opening import existing

    path = existing(name).absolute()
    code, module = path.read_bytes(), ModuleType(_MODULE)
    module.__file__, sys.modules[_MODULE] = str(path), module
    _run(name, path, lambda: exec(compile(code, path, "exec"), vars(module)))
    if not hasattr(module, "model"):
        models = [key for key, value in vars(module).items() if isinstance(value, MDP)]
        own = [v for v in vars(module).values() if getattr(v, "__module__", "") == _MODULE]
        models += [f"mk.explore({v.__name__}())" for v in own if isinstance(v, type) and _is_env(v)]
        cure = f"model = {models[0] if models else 'mk.from_rules(...)'}"
        raise ModelError(f"{name} defines no `model`. Add `{cure}`, or a function of that name.")
    model, what = module.model, "is"
    if callable(model):
        check_arguments(name, model, arguments)
        model, what = _run(name, path, lambda: module.model(**arguments)), "returns"
    elif arguments:
        raise ModelError(f"--env needs the `model` of {name} to be a function that takes them.")
    if not isinstance(model, MDP):
        cure = " For an environment, write mk.explore(...) around it." * _is_env(model)
        raise ModelError(
            f"The `model` of {name} {what} a {type(model).__name__}, not an MDP.{cure}"
        )
    return replace(model, about=replace(model.about, name=model.about.name or path.name))


def _is_env(thing: Any) -> bool:
    return hasattr(thing, "reset") and hasattr(thing, "step")


def check_arguments(name: str, make: Callable[..., Any], arguments: dict[str, Any]) -> None:
    """Raise unless `--env` gave what the function takes."""
    parameters = inspect.signature(make).parameters.values()
    known = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    for key in arguments:
        if key not in known and all(p.kind is not p.VAR_KEYWORD for p in parameters):
            if key == "gamma":
                raise gamma_error(arguments[key])
            listed = ", ".join(known) or "none"
            raise ModelError(f"{name} has no argument {key!r}; it takes {listed}.")
    for key, parameter in known.items():
        if key not in arguments and parameter.default is parameter.empty:
            raise ModelError(f"{name} needs its argument {key!r}: give --env {key}=VALUE.")


def _run(name: str, path: Path, work: Callable[[], Any]) -> Any:
    try:
        with _as_a_script(path):
            # In a fresh context, messages name keywords, as the file does, and not options.
            return contextvars.Context().run(work)
    except (Exception, SystemExit) as error:
        line = _line_of(error, str(path))
        place = name if line is None else f"{name}, line {line}"
        if isinstance(error, ModelError):
            raise ModelError(
                f"{place}: {error}", [f"{place}: {p}" for p in error.problems]
            ) from None
        kind = "" if isinstance(error, MDPError) else f"{type(error).__name__}: "
        text = error.msg if isinstance(error, SyntaxError) else error
        raise ModelError(f"{place}: {kind}{text}") from None


@contextmanager
def _as_a_script(path: Path) -> Iterator[None]:
    """It can import its neighbours, sees no options of ours, and prints beside the answer."""
    before = sys.argv, sys.path
    sys.argv, sys.path = [str(path)], [str(path.parent), *sys.path]
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.argv, sys.path = before


def _line_of(error: BaseException, file: str) -> int | None:
    """The innermost line of the file; one of our errors may stand for an error in a rule."""
    if isinstance(error, SyntaxError) and error.filename == file:
        return error.lineno
    cause = error.__cause__ or error.__context__
    if isinstance(error, MDPError) and cause and (line := _line_of(cause, file)):
        return line
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return lines[-1] if lines else None
