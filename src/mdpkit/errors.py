"""The exceptions that mdpkit raises, and the way that their messages name a setting."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def _as_keyword(name: str, value: Any) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"


spelling: ContextVar[Callable[[str, Any], str]] = ContextVar("spelling", default=_as_keyword)
"""How the interface in use writes a setting. The command line writes it as an option."""


def setting(name: str, value: Any = None) -> str:
    """A setting as this user would type it, such as `discount=0.9` or `--discount 0.9`."""
    return spelling.get()(name, value)


class MDPError(Exception):
    """The base of every error that mdpkit raises."""


class ModelError(MDPError, ValueError):
    """A model, a file or an argument is wrong.

    The message gives the first fault; `problems` lists all that were found.
    """

    def __init__(self, message: str, problems: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems) or [message]


class UndefinedValueError(ModelError):
    """The question has no answer in some state."""


class ConvergenceError(MDPError):
    """A limit of iterations, time or precision came before the proof.

    `solution` holds the best answer so far; its `error_bound` may be infinite.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


def gamma_error(value: Any, when: str = "") -> ModelError:
    return ModelError(f"gamma is called discount here: give {setting('discount', value)}{when}.")


def naming_unknown_keywords(function: F) -> F:
    """For whatever takes a `discount`: Python's own error would not say what the keywords are."""
    code = function.__code__
    known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(function)
    def checked(*given: Any, **keywords: Any) -> Any:
        if "gamma" in keywords:
            raise gamma_error(keywords["gamma"])
        for unknown in keywords.keys() - known:
            listed = ", ".join(known[code.co_argcount :] or known)
            aside = " An environment's own go to from_gym." * ("model" in known)
            raise ModelError(f"There is no keyword {unknown!r}; choose from {listed}.{aside}")
        return function(*given, **keywords)

    return cast(F, checked)
