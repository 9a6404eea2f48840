"""A command's options, as the keywords of `solve`."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mdpkit.cli.options import CHOICES, QUESTION, SOLVER
from mdpkit.errors import ModelError, warn
from mdpkit.model.uncertainty import L1, Confidence, Intervals

_HIGHEST_RATE = 0.15
_SETS: dict[str, Any] = {"": Intervals, "intervals": Intervals, "l1": L1, "confidence": Confidence}


def solve_keywords(given: SimpleNamespace) -> dict[str, Any]:
    """Only those that were given, or that have a default."""
    names = [option.name for _, group in (QUESTION, CHOICES, SOLVER) for option in group]
    keywords = {name: getattr(given, name, None) for name in names}
    keywords["discount"] = discount_of(given)
    keywords["method"] = given.method.replace("-", "_")
    keywords["at_most"] = _limits("--at-most", keywords["at_most"])
    keywords["at_least"] = _limits("--at-least", keywords["at_least"])
    if given.uncertainty is not None:
        keywords["uncertainty"] = _uncertainty(given.uncertainty)
    return {name: value for name, value in keywords.items() if value is not None}


def discount_of(given: SimpleNamespace) -> float | None:
    """`--discount` is a factor, but those who work with money think of a rate."""
    if (text := given.discount) is None:
        return None
    try:
        number = _number(text)
    except ValueError:
        raise ModelError(f"--discount is {text!r}; give a number from 0 to 1.") from None
    rate = number / 100 if number > 1 else number
    cure = f"For a rate of {100 * rate:g}%, give --discount {1 / (1 + abs(rate)):.6g}."
    if "%" in text or 1 < number <= 100 * _HIGHEST_RATE:
        raise ModelError(f"--discount is {text}, but it takes a factor from 0 to 1. {cure}")
    if 0 < number <= _HIGHEST_RATE and Path(given.source).suffix:
        warn(f"At discount {text}, the next step hardly counts. {cure}")
    return number


def _number(text: str) -> float:
    """Also as a spreadsheet shows it: 5%, or $5,000."""
    text = text.strip()
    if text.endswith("%"):
        return float(f"{text[:-1].strip()}e-2")
    text = re.sub(r"^(-?)[$€£]", r"\1", text)
    grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text)
    return float(text.replace(",", "") if grouped else text)


def _uncertainty(text: str) -> Any:
    kind, _, size = (part.strip() for part in text.lower().rpartition("="))
    if not kind and size in ("none", "false"):
        return False
    try:
        make, number = _SETS[kind], _number(size)
    except (KeyError, ValueError):
        raise ModelError(
            f"--uncertainty is {text!r}; give a width such as 0.05, or l1=0.1, confidence=0.95 "
            "or none."
        ) from None
    return make(number)


def _limits(option: str, given: tuple[str, ...] | None) -> dict[str, float] | None:
    limits: dict[str, float] = {}
    for pair in given or ():
        name, _, bound = (part.strip() for part in pair.rpartition("="))
        if name in limits:
            raise ModelError(f"{option} gives {name!r} two limits; keep one.")
        try:
            limits[name] = _number(bound if name else "")
        except ValueError:
            raise ModelError(
                f"{option} takes a name, an equals sign and a number, such as spend=4.5, "
                f"not {pair!r}."
            ) from None
    return limits or None
