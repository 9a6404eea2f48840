"""A command's options, as the keywords of `solve`."""

from types import SimpleNamespace
from typing import Any

from mdpkit.cli.options import CHOICES, QUESTION, SOLVER
from mdpkit.errors import ModelError
from mdpkit.model.uncertainty import L1, Confidence, Intervals

_SETS: dict[str, Any] = {"": Intervals, "intervals": Intervals, "l1": L1, "confidence": Confidence}


def solve_keywords(given: SimpleNamespace) -> dict[str, Any]:
    """Only those that were given, or that have a default."""
    names = [option.name for _, group in (QUESTION, CHOICES, SOLVER) for option in group]
    keywords = {name: getattr(given, name, None) for name in names}
    keywords["method"] = given.method.replace("-", "_")
    keywords["at_most"] = _limits("--at-most", keywords["at_most"])
    keywords["at_least"] = _limits("--at-least", keywords["at_least"])
    if given.uncertainty is not None:
        keywords["uncertainty"] = _uncertainty(given.uncertainty)
    return {name: value for name, value in keywords.items() if value is not None}


def _uncertainty(text: str) -> Any:
    kind, _, size = (part.strip() for part in text.lower().rpartition("="))
    if not kind and size in ("none", "false"):
        return False
    try:
        make, number = _SETS[kind], float(size)
    except (KeyError, ValueError):
        raise ModelError(
            f"--uncertainty is {text!r}; give a width such as 0.05, or l1=0.1, confidence=0.95 "
            "or none."
        ) from None
    return make(number)


def _limits(option: str, given: list[str] | None) -> dict[str, float] | None:
    limits: dict[str, float] = {}
    for pair in given or ():
        name, _, bound = (part.strip() for part in pair.rpartition("="))
        if name in limits:
            raise ModelError(f"{option} gives {name!r} two limits; keep one.")
        try:
            limits[name] = float(bound if name else "")
        except ValueError:
            raise ModelError(
                f"{option} takes a name, an equals sign and a number, such as spend=4.5, "
                f"not {pair!r}."
            ) from None
    return limits or None
