"""Tables and lists of facts as plain text."""

import io
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

Facts = list[tuple[str, str]]


class Column(NamedTuple):
    """A heading and its cells, which are already text."""

    heading: str
    cells: Sequence[str]
    numeric: bool = False


def text_table(columns: Sequence[Column], width: int) -> str:
    """Aligned columns; long names fold rather than pass `width`."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(
            column.heading, justify="right" if column.numeric else "left", overflow="fold"
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*row)
    page = io.StringIO()
    plain = Console(
        file=page, width=width, markup=False, emoji=False, color_system=None, force_jupyter=False
    )
    plain.print(table)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def fact_list(facts: Iterable[tuple[str, str]], width: int) -> str:
    """Labels on the left, and their text wrapped on the right."""
    facts = list(facts)
    margin = max(len(label) for label, _ in facts) + 2
    return "\n".join(wrapped(text, width, label.ljust(margin)) for label, text in facts)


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
