"""Finds the names that are probably one name, written in two ways."""

import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mdpkit.sources.twins import Twins

_MOST_EXAMINED = 500  # dead ends; trying every slip of each takes about a millisecond
_MOST_SLIPS = 10  # more near misses than this are a naming scheme, such as board positions
_SHORTEST_WORD = 4  # "sold" is no slip for "old", nor "room a" for "room b"
_LONGEST_NAME = 60
_WORD = re.compile(r"[^\W\d_]+")
_FILLER = re.compile(
    r"(?<![0-9])[\s_]+|[\s_]+(?![0-9])|(?<=[^\W\d])-|[\u200b-\u200d\ufeff]|\.$|\*\*"
)
_PASTED = re.compile(r"</?[a-z]+>|&nbsp;|\x1b\[[\d;]*m|[\0\t\n].*", re.DOTALL)  # along with a name
_WRAPPING = re.compile(r"np\.\w+(?=\()|[()\[\]'\"]")
_NUMBER = re.compile(r"(-?\d{1,99}(?:\.\d+)?(?:e[-+]?\d+)?)", re.IGNORECASE)
_NOISY = re.compile(r"\.\d{12}|-(?<=\d[eE]-)[1-9]\d")  # what arithmetic leaves of a decimal


def misspellings(suspects: Sequence[Any], living: Sequence[Any]) -> dict[Any, Any]:
    """For each of `suspects` that looks like a slip for another name in `living`, that name."""
    doubted = set(suspects)
    living = sorted(living, key=doubted.__contains__, reverse=True)  # the last of equals is kept
    gist = lru_cache(None, typed=True)(_gist)  # most suspects are among the living
    by_gist = {gist(name): name for name in living}
    found = {name: meant for name in suspects if (meant := by_gist.get(gist(name), name)) != name}
    worded = [name for name in suspects if isinstance(name, str) and _WORD.search(name)]
    by_text = {name.casefold(): name for name in living if isinstance(name, str)}
    letters = set(string.ascii_lowercase).union(*_WORD.findall(" ".join([*by_text][-20:])))
    slips = {}
    for name in worded[:_MOST_EXAMINED]:
        text = name.casefold()
        near = by_text.keys() & _corrections(text, letters) if len(name) <= _LONGEST_NAME else set()
        family = {other for other in near if other[:-1] == text[:-1]}  # zoneA, zoneB and zoneC
        if others := near - (family if len(family) > 2 else {text}):
            slips[name] = by_text[max(others)]
    return slips | found if len(slips) <= _MOST_SLIPS else found


def rounding_twins(names: Sequence[Any]) -> dict[Any, Any]:
    """For each name, such as 0.10000000000000003, that only rounding parts from another, that."""
    if isinstance(names, range) or not _NOISY.search(" ".join(map(str, names))):
        return {}
    parts = {name: _parts(str(name)) for name in names}
    sizes = [abs(number) for split in parts.values() for number in split[1::2]]
    # A number near 0 is what rounding left of it, unless others lead down to it by steps.
    scale = 0.0 if any(1e-13 < size < 1e-7 for size in sizes) else 0.1
    positions = {split: at for at, split in enumerate(parts.values())}
    twins = Twins(positions)
    found = {name: twins.of(split, (scale,) * len(split)) for name, split in parts.items()}
    return {name: names[positions[twin]] for name, twin in found.items() if twin is not None}


def _parts(name: str) -> tuple[Any, ...]:
    """Text and numbers, in turns."""
    return tuple(float(part) if at % 2 else part for at, part in enumerate(_NUMBER.split(name)))


def _gist(name: Any) -> str:
    """A name without its case, accents, spacing, number format or kind of brackets."""
    text = str(name).casefold()
    if text[:1] in "([" and text[-1:] in ")]" and len(text) > 2:
        parts = _WRAPPING.sub("", text).split("," if "," in text else None)
        return f"({','.join(map(_part_gist, filter(None, map(str.strip, parts))))})"
    if text.removesuffix(".")[-1:].isdigit() and not text[0].isalpha() and len(text) < 16:
        with suppress(ValueError):
            return repr(float(text))
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return text if text.isalnum() else _FILLER.sub("", text)


_part_gist = lru_cache(2**12)(_gist)  # a variable's few values recur in many tuples


def _corrections(text: str, letters: set[str]) -> Iterator[str]:
    """What one slip of the fingers within a word, or a paste, may have turned into `text`."""
    yield _PASTED.sub("", text)
    for word in _WORD.finditer(text):
        length = len(word[0])
        for cut in range(word.start(), word.end() + 1):
            before, after, left = text[:cut], text[cut:], word.end() - cut
            if left > 1 and length > 2:
                yield before + after[1] + after[0] + after[2:]
            if left > 1 and length > 3 and after[0] == after[1]:
                yield before + after[1:]
            if left and length > _SHORTEST_WORD:
                yield before + after[1:]
            if left and length >= _SHORTEST_WORD:
                yield from (before + letter + after[1:] for letter in letters)
            if length + 1 >= _SHORTEST_WORD:
                yield from (before + letter + after for letter in letters)
