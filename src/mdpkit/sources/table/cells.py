"""Numbers and truth values, as people type them."""

import math
import re
import unicodedata
from typing import Any

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "", "falsch", "faux"), False)
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2044": "/", "\u221e": "inf"})
_CURRENCY = re.compile(r"^([-+]?) ?[$€£¥] ?|\s?[$€£¥]$")
_ACCOUNTANTS_ZERO = re.compile(r"[$€£¥]\s*-|-\s+[$€£¥]")
_OWED = re.compile(r"(?:[$€£¥]\s*)?\(([^-]*)\)")  # as accountants write what is negative
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_GROUPS = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+(?:[%s]\d*)?"
_SPACES = " '\u2019\u00a0\u202f"
_GROUPED = {
    ".": re.compile(_GROUPS % ("," + _SPACES, ".")),
    ",": re.compile(_GROUPS % ("." + _SPACES, ",")),
}
_UNIT = re.compile(r"^[^\W\d]{2,3}\.?\s+|(?<=\d)\s*[^\W\d]{1,7}\.?$")  # USD 5, 5k, 5 dollars
_LONGEST_NUMBER = 1000
FORMULA = r"^'*[=+\-@]"  # what a spreadsheet would run, and any apostrophes before that
_ERROR = re.compile(r"#(N/A|NV|[¡¿]?[A-Z][A-Z/0 ]+[!?])|Err:\d{3}")  # a formula's, such as #DIV/0!
UNCALCULATED = "#NEVER CALCULATED!"  # stands for a formula that has no result in its file
EVERY_STATE = "*"


def is_blank(cell: Any) -> bool:
    """Whether a cell holds nothing."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def tidy_name(text: str) -> str:
    """A typed name without stray spaces, or the apostrophe that keeps it from being a formula."""
    name = unicodedata.normalize("NFC", text.strip())
    return name[1:] if name.startswith("'") and re.match(FORMULA, name) else name


def parse_number(text: str, mark: str = ".") -> float | None:
    """Read `0.25`, `25%`, `1/4`, `-$1,200.50` or `(3)`, with the decimal `mark`; else None."""
    text = text.strip().translate(_SIGNS)
    if len(text) > _LONGEST_NUMBER:
        return None
    if _ACCOUNTANTS_ZERO.fullmatch(text):
        return 0.0
    if owed := _OWED.fullmatch(text):
        text = "-" + owed[1].strip()
    top, slash, bottom = _CURRENCY.sub(r"\1", text).partition("/")
    if slash:
        numerator, denominator = _decimal(top, mark), _decimal(bottom, mark)
        return numerator / denominator if numerator is not None and denominator else None
    number = _decimal(top.removesuffix("%"), mark)
    return number / 100 if number is not None and top.endswith("%") else number


def without_unit(text: str) -> str:
    """To tell whether a cell may be an amount. Its value is lost, since `5k` is not 5."""
    return _UNIT.sub("", text.strip(), count=1)


def _decimal(text: str, mark: str) -> float | None:
    text = text.strip()
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(f"[^-\\d{mark}]", "", text)
    elif mark == "," and "." in text:
        return None
    text = text.replace(mark, ".")
    return float(text) if _PLAIN.fullmatch(text) else None


def parse_truth(cell: Any) -> bool | None:
    """Read `true`, `no`, `1` and the like, where a blank is false; else None."""
    return False if is_blank(cell) else _TRUTHS.get(str(cell).strip().casefold())


def is_whole(total: Any) -> Any:
    """Whether probabilities with this sum may be all of a pair's, typed with few digits."""
    return abs(total - 1) < 0.05


def cell_fault(cell: Any) -> str | None:
    """What to say of a cell in which a spreadsheet's formula gave no result."""
    if not isinstance(cell, str) or not _ERROR.fullmatch(cell.strip()):
        return None
    if cell == UNCALCULATED:
        return "a formula that was never calculated. Recalculate the workbook, and save it."
    return f"the error {cell.strip()}. Mend its formula."
