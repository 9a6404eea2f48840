"""Line-based formats, parsed a column at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.faults import Faults, Words
from mdpkit.sources.files.checkers import not_an_mdp
from mdpkit.sources.files.numerals import parse_real
from mdpkit.sources.files.opening import Request

_INTERVAL = r"^\[\s*([^\s,;\[\]]+)\s*[,;]\s*([^\s,;\[\]]+)\s*\]$"


@dataclass(frozen=True)
class Lines:
    """Some of a file's lines, stripped, with their numbers. Faults go to the shared `problems`."""

    file: str
    text: pl.Series
    numbers: pl.Series
    problems: Faults

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, chosen: slice | pl.Series) -> "Lines":
        """The lines in a slice, under a mask, or at some positions."""
        if isinstance(chosen, pl.Series) and chosen.dtype == pl.Boolean:
            text, numbers = self.text.filter(chosen), self.numbers.filter(chosen)
        else:
            text, numbers = self.text[chosen], self.numbers[chosen]
        return Lines(self.file, text, numbers, self.problems)

    def starting(self, prefix: str) -> pl.Series:
        return self.text.str.starts_with(prefix)

    def place(self, line: int) -> str:
        return f"{self.file}, line {self.numbers[line]}" if line < len(self) else self.file

    def fail(self, line: int, words: str) -> NoReturn:
        """Raise, for a fault that leaves the rest of the file unreadable."""
        self.problems.add(f"{self.place(line)}: {words}")
        self.problems.raise_if_any()
        raise AssertionError

    def report(self, faulty: Any, words: Words) -> None:
        """Record a fault on each marked line."""
        if (marked := pl.Series(faulty)).any():
            self.problems.report(marked.fill_null(False).to_numpy(), self.place, words)

    def expect(self, faulty: Any, form: str) -> None:
        """Record that the marked lines are not of this form."""
        self.report(faulty, lambda line: f"found {self.text[line][:80]!r}; expected {form}.")

    def words(self) -> pl.Series:
        """Each line's words, as a list."""
        return _single_spaced(self.text).str.split(" ")

    def fields(self, least: int, most: int, form: str) -> list[pl.Series]:
        """Each line's words, as `most` columns; absent ones are null."""
        columns = _single_spaced(self.text).str.splitn(" ", most + 1).struct.unnest().get_columns()
        self.expect(columns[least - 1].is_null() | columns[most].is_not_null(), f"`{form}`")
        return columns[:most]

    def indices(self, words: pl.Series, what: str, count: int = 2**31 - 1) -> Ints:
        """One word from each line, as a whole number below `count`."""
        values = words.cast(pl.Int64, strict=False)
        self.report(
            ~values.is_between(0, count - 1).fill_null(False) & words.is_not_null(),
            lambda line: f"the {what} is {words[line][:40]!r}. Give one from 0 to {count - 1}.",
        )
        return values.fill_null(0).cast(pl.Int32, strict=False).fill_null(0).to_numpy()

    def reals(self, words: pl.Series, what: str, named: Mapping[str, float] = {}) -> Floats:
        """One word from each line, as a decimal, a fraction or one of the `named` numbers."""
        values = words.cast(pl.Float64, strict=False)
        odd = values.is_null() & words.is_not_null()
        if odd.any():
            if ends := self._ends(words, what, named):  # Storm writes a sure reward as [1, 1]
                for line in np.flatnonzero(ends[0] < ends[1])[:1].tolist():
                    raise not_an_mdp(self.place(line), "interval")
                self.report(ends[0] > ends[1], f"the {what} has its ends the wrong way round.")
                return ends[0]
            read = {word: named.get(word, parse_real(word)) for word in words.filter(odd).unique()}
            others = words.replace_strict(read, default=None, return_dtype=pl.Float64)
            values = values.fill_null(others)
            self.report(
                values.is_null() & odd,
                lambda line: (
                    f"the {what} is {words[line][:40]!r}. Give a number, such as 0.4 or "
                    "2/5; a parametric model needs its parameters filled in first."
                ),
            )
        return values.to_numpy()

    def chances(
        self, words: pl.Series, named: Mapping[str, float] = {}
    ) -> tuple[Floats, tuple[Floats, Floats] | None]:
        """Probabilities; or NaN, and their intervals, if any is written as `[low, high]`."""
        if ends := self._ends(words, "probability", named):
            return np.full(len(words), np.nan), ends
        return self.reals(words, "probability", named), None

    def _ends(
        self, words: pl.Series, what: str, named: Mapping[str, float]
    ) -> tuple[Floats, Floats] | None:
        if not words.str.starts_with("[").any():
            return None
        low, high = words.str.extract_groups(_INTERVAL).struct.unnest()
        if low.null_count() == len(low):
            return None
        low, high = low.fill_null(words), high.fill_null(words)
        return self.reals(low, what, named), self.reals(high, what, named)


def read_lines(request: Request, path: Path | None = None, problems: Faults | None = None) -> Lines:
    """The lines that are not blank, of the file or of one beside it."""
    path = path or request.path
    text = pl.Series([request.text(path)]).str.split("\n").explode().str.strip_chars()
    numbers = pl.int_range(1, len(text) + 1, dtype=pl.UInt32, eager=True)
    lines = Lines(path.name, text, numbers, Faults() if problems is None else problems)
    return lines[text != ""]


def nonempty(lines: Lines) -> Lines:
    """`lines`, which must not be none."""
    if not len(lines):
        raise ModelError(f"{lines.file} is empty or cut short. Get a whole copy.")
    return lines


def distinct_words(words: pl.Series) -> tuple[list[str], Ints]:
    """In order of appearance, and each word's position among them."""
    distinct = words.unique(maintain_order=True)
    return distinct.to_list(), words.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()


def _single_spaced(text: pl.Series) -> pl.Series:
    return text.str.replace_all(r"\s\s+|[^\S ]", " ")
