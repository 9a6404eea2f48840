"""The lines that each set one cell, read a column at a time. Large files hold little else."""

from collections.abc import Callable, Mapping
from math import prod

import numpy as np
import polars as pl

from mdpkit.sources.files.cassandra.rules import ANY, AXES, UNKNOWN, Rules
from mdpkit.sources.files.text_lines import distinct_words

_SPACES = "\t\x1c\x1d\x1e\x1f"  # Polars, unlike Python, does not count the last four


def take_cells(
    text: str, line: int, tables: Mapping[str, Rules], position: Callable[[str, str], int]
) -> str:
    """Set the cells of the sound lines, and return `text`, which begins on `line`, without them."""
    for space in _SPACES:
        text = text.replace(space, " ")
    lines = pl.Series([text]).str.split("\n").explode().str.strip_chars()
    numbers = (lines != "").arg_true()
    filled, taken = lines.filter(lines != ""), np.zeros(len(lines), bool)
    # A statement may go on over several lines, so the neighbours must show that this one does not.
    alone = ~filled.str.ends_with(":").shift(1)
    alone &= filled.str.contains(r"^[TOR] *: *[^\s:]").shift(-1)
    for keyword, count in ("T", 3), ("O", 3), ("R", 3), ("R", 4):
        table = tables[keyword]
        form = rf"^{keyword}( *: *[^\s:]+){{{count}}} *[ :] *[-+.0-9eE]+$"
        if prod(table.shape[count:]) > 1 or not (own := alone & filled.str.contains(form)).any():
            continue
        _, *fields, rest = filled.filter(own).str.splitn(":", count + 1).struct.unnest()
        rest = rest.str.strip_chars_start().str.replace(":", " ", literal=True)
        last, numerals = rest.str.splitn(" ", 2).struct.unnest()
        values = numerals.str.strip_chars_start().cast(pl.Float64, strict=False).to_numpy()
        at, places = numbers.filter(own).to_numpy(), np.full((len(table.shape), len(last)), ANY)
        for axis, field in enumerate([*fields, last]):
            words, codes = distinct_words(field)
            places[axis] = np.take([position(AXES[keyword][axis], w.strip()) for w in words], codes)
        sound = (places != UNKNOWN).all(axis=0) & ~np.isnan(values)
        table.set_each(places.compress(sound, axis=1), values[sound], line + at[sound])
        taken[at] = sound
    return str(lines.set(pl.Series(taken), "").str.join("\n").item())
