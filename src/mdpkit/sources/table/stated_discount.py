"""The discount that a title, a footnote or a row of another sheet states."""

import re
from collections.abc import Sequence

from mdpkit.errors import ModelError, setting
from mdpkit.sources.table.cells import parse_number

DISCOUNT = re.compile(
    r"(?i)\W*(?:(?P<bare>discount)|discount[ _]factor|gamma|\u03b3)(?: \(\w+\))?[\s:=,;]+"
    r"(?P<number>0?[.,]\d+|1(?: ?/ ?1[.,]\d+|(?:[.,]0+)?(?=\W*$)))"
    r"(?![.,]?\d|\s*(?:[%^]|/\s*[\d(.]|\*+\s*[\w(.]))"  # no percentage, and no part of a formula
)
_RATE = re.compile(
    r"(?i)\W*(?:discount|interest)(?:[ _]rate)?[\s:=,;]+(?P<number>[\d.,]+\s*%|0[.,][0-4]\d*)"
)
_MENTION = re.compile(
    r"(?i)\W*(?:(?:\w+ )?discount[ _](?:factor|rate)\b.*|(?:discount|gamma|\u03b3)\s*[:=]\s*)\d"
)
_LEAST_DISCOUNT = 0.5  # a smaller "discount" may be a rate of interest, or a rebate


def stated_discount(texts: Sequence[str], place: str, notes: list[str]) -> float | None:
    """As in "Discount factor: 0.9". What is said of it in any other way gets a note."""
    matches = [*filter(None, map(DISCOUNT.match, texts))]
    stated = {match["number"].replace(",", ".") for match in matches}
    found = {parse_number(number) or 0.0 for number in stated}
    if not found:
        notes += _unused(texts)[:1]
        return None
    if len(found) > 1 or (min(found) < _LEAST_DISCOUNT and all(m["bare"] for m in matches)):
        raise ModelError(
            f"{place}: the text beside it gives {' and '.join(sorted(stated))} "
            f"as the discount, which is unclear. Reword it, and give {setting('discount')}."
        )
    notes.append(f"The text beside the table gives the discount: {min(stated)}.")
    return found.pop()


def _unused(texts: Sequence[str]) -> list[str]:
    for rate in filter(None, map(_RATE.match, texts)):  # of a year, which may be no step
        factor = 1 / (1 + (parse_number(rate["number"].replace(",", ".")) or 0))
        cure = f"If that is the rate of one step, give {setting('discount', round(factor, 6))}"
        return [f"{rate[0].strip()!r} was not used. {cure}."]
    cure = f"Give the factor with {setting('discount')}"
    return [f"{text.strip()!r} was not used. {cure}." for text in filter(_MENTION.match, texts)]
