"""Tables and lists of facts as plain text."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

Facts = list[tuple[str, str]]
_GAP = "  "
_LONGEST_NUMBER = 24


class Column(NamedTuple):
    """A heading and its cells, which are already text."""

    heading: str
    cells: Sequence[str]
    numeric: bool = False


def text_table(columns: Sequence[Column], width: int) -> str:
    """Aligned columns; long names fold rather than pass `width`. Rich's would outlast the solve."""
    texts = [[column.heading, *column.cells] for column in columns]
    sizes = [max(map(_size, cells)) for cells in texts]
    while sum(sizes) + len(_GAP) * (len(sizes) - 1) > width and max(sizes) > 2:
        # Numbers fold only once the words are down to a few letters.
        spare = [size - _LONGEST_NUMBER * c.numeric for size, c in zip(sizes, columns, strict=True)]
        sizes[spare.index(max(spare)) if max(spare) > 4 else sizes.index(max(sizes))] -= 1
    lines = []
    for row in zip(*texts, strict=True):
        for parts in zip_longest(*map(_folded, row, sizes), fillvalue=""):
            cells = map(_padded, parts, sizes, (column.numeric for column in columns))
            lines.append(_GAP.join(cells).rstrip())
    return "\n".join(lines)


def _size(text: str) -> int:
    """In a terminal's columns, of which some characters take two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _folded(text: str, size: int) -> list[str]:
    if _size(text) <= size:
        return [text]
    return textwrap.wrap(text, size if _size(text) <= len(text) else size // 2)


def _padded(text: str, size: int, numeric: bool) -> str:
    room = " " * (size - _size(text))
    return room + text if numeric else text + room


def fact_list(facts: Iterable[tuple[str, str]], width: int) -> str:
    """Labels on the left, and their text wrapped on the right."""
    facts = list(facts)
    margin = max(len(label) for label, _ in facts) + 2
    return "\n".join(wrapped(text, width, label.ljust(margin)) for label, text in facts)


def labelled(label: str, lines: Iterable[str]) -> Facts:
    """Several lines under one label."""
    return [("" if number else label, line) for number, line in enumerate(lines)]


def wrapped(text: str, width: int, lead: str = "") -> str:
    """`text` in lines of `width` that hang from `lead`. Options are not split at hyphens."""
    return textwrap.fill(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
    )


def ends_of(count: int, most: int) -> list[int | None]:
    """The positions to list, with None for those left out of the middle of a long table."""
    if count <= most:
        return list(range(count))
    return [*range(most // 2), None, *range(count - most // 2 + 1, count)]


def column_of(
    heading: str, rows: Iterable[int | None], cell: Callable[[int], str], numeric: bool = False
) -> Column:
    """A cell for each of the `rows` that `ends_of` has chosen."""
    return Column(heading, ["..." if row is None else cell(row) for row in rows], numeric)
