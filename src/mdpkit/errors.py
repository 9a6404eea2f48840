"""Exceptions and warnings, and the way that their messages name a setting."""

import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from contextvars import ContextVar
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
_ANY_POSITIONAL = 4  # inspect.CO_VARARGS, without that slow import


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


def keyword_error(
    unknown: Set[str], given: Mapping[str, Any], known: Collection[str], takes_model: bool
) -> ModelError:
    """Python's own error would not say what the keywords are."""
    if "gamma" in unknown:
        return gamma_error(given["gamma"])
    if "discount" in unknown and "gamma" in known:
        return ModelError(f"As in the course, it is gamma here: give gamma={given['discount']!r}.")
    aside = " An environment's own go to from_gym." * takes_model
    return ModelError(
        f"There is no keyword {min(unknown)!r}; choose from {', '.join(known)}.{aside}"
    )


def naming_unknown_keywords(function: F) -> F:
    """For whatever takes a `discount`, or the course's `gamma`."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    named_only = code.co_kwonlyargcount and not code.co_flags & _ANY_POSITIONAL
    known, most = frozenset(names), code.co_argcount if named_only else sys.maxsize

    @functools.wraps(function)
    def checked(*given: Any, **keywords: Any) -> Any:
        if not known.issuperset(keywords):
            listed = names[code.co_argcount :] or names
            raise keyword_error(keywords.keys() - known, keywords, listed, "model" in known)
        if len(given) > most:
            extra = given[most]
            example = f", as in discount={extra!r}" * isinstance(extra, float)
            raise ModelError(f"After {names[most - 1]}, give each argument by name{example}.")
        return function(*given, **keywords)

    return cast(F, checked)


def warn(message: str) -> None:
    """Through the logger `mdpkit`, whose warnings the command line shows as notes."""
    import logging

    logging.getLogger("mdpkit").warning(message)
