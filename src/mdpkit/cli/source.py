"""SOURCE and its options, turned into a model."""

import ast
import difflib
import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mdpkit.cli.process import admit_foreign_code
from mdpkit.cli.program import check_arguments, model_in
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import name_from, variable_names
from mdpkit.runtime.caching import cached_property

_CONSTANTS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}
_OPTIONS = {
    "file": ("format", "column", "sheet", "layout", "encoding", "rescale"),
    "log": ("column", "sheet", "encoding", "unseen"),
    "program": ("env",),
    "example": ("env",),
    "environment": ("env", "bins"),
}


@dataclass(frozen=True)
class Source:
    """A file, a log, a program, an example or a Gymnasium id, with the options that shape it."""

    name: str
    minimize: bool | None
    env: tuple[str, ...]
    format: str | None
    column: tuple[str, ...]
    sheet: str | None
    layout: str | None
    encoding: str | None
    rescale: bool
    start: str | None
    bins: str | None
    samples: bool
    unseen: float | None

    @classmethod
    def of(cls, given: SimpleNamespace, minimize: bool | None) -> "Source":
        """From a command's arguments; `minimize` is how to read the model's own numbers."""
        return cls(given.source, minimize, *(getattr(given, f.name) for f in fields(cls)[2:]))

    @cached_property
    def kind(self) -> str:
        """Which of `_OPTIONS` this is, once its options are known to suit it."""
        kind = "log" if self.samples else _kind_of(self.name)
        if self.unseen is not None and not self.samples:
            raise ModelError("--unseen belongs to a log of steps; give --samples too.")
        for option in "env", "bins", *_OPTIONS["file"]:
            if getattr(self, option) and option not in _OPTIONS[kind]:
                raise ModelError(f"--{option} does not apply to the {kind} {self.name}.")
        if kind == "program" or (kind == "environment" and ":" in self.name):  # module:Id-v0
            admit_foreign_code()
        return kind

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords of `--env`."""
        return {key: _value(key, text) for key, text in _pairs("--env", self.env).items()}

    @cached_property
    def model(self) -> MDP:
        builders = {
            "file": self._load,
            "log": self._fit,
            "program": lambda: model_in(self.name, self.arguments),
            "example": self._example,
            "environment": self._from_env,
        }
        return self.adjusted(builders[self.kind]())

    def adjusted(self, mdp: MDP) -> MDP:
        """`mdp` with the start and the sense that the options ask for."""
        start: Any = self.start
        if start is not None and mdp.state_index.find(start) is None:
            start = _start(start)
        if isinstance(start, dict) and start.keys() == {*variable_names(mdp.states)}:
            start = name_from(mdp.states, start, "state")
        return mdp.replace(start=start, minimize=self.minimize)

    def _load(self) -> MDP:
        from mdpkit.sources.files import load

        return load(
            self.name,
            format=self.format,
            columns=_pairs("--column", self.column),
            sheet=self.sheet,
            layout=self.layout,
            encoding=self.encoding,
            rescale=self.rescale,
            minimize=self.minimize,
        )

    def _fit(self) -> MDP:
        from mdpkit.sources.table.samples import from_samples

        return from_samples(
            self.name,
            columns=_pairs("--column", self.column),
            unseen=self.unseen,
            sheet=self.sheet,
            encoding=self.encoding,
            minimize=self.minimize,
        )

    def _example(self) -> MDP:
        from mdpkit.examples import EXAMPLES

        make = EXAMPLES[self.name.replace("-", "_")]
        check_arguments(self.name, make, self.arguments)
        return make(**self.arguments)

    def _from_env(self) -> MDP:
        from mdpkit.api.best_play import default_model
        from mdpkit.sources.gym.envs import real_env

        bins = None if self.bins is None else _counts(self.bins)
        return default_model(real_env(self.name, self.arguments), bins=bins)


def _kind_of(name: str) -> str:
    if Path(name).suffix.lower() == ".py":
        return "program"
    if os.path.isfile(os.path.expanduser(name)):
        return "file"
    if re.search(r"-v\d+$", name):
        return "environment"
    if Path(name).suffix or os.sep in name:
        return "file"  # whose reader says that it is missing
    from mdpkit.examples import EXAMPLES

    if name.replace("-", "_") in EXAMPLES:
        return "example"
    from gymnasium import registry

    if name in registry:
        return "environment"
    close = difflib.get_close_matches(name, [*EXAMPLES, *registry], n=1)
    cure = f"Did you mean {close[0]}?" if close else "`mdpkit examples` lists the examples."
    raise ModelError(f"{name!r} is no file, Gymnasium id or example. {cure}")


def _start(text: str) -> Any:
    """Such as (0,0), for a state; or a=0.7,b=0.3, for states' shares or variables' values."""
    if "=" not in text:
        return _literal(text)
    pairs = re.findall(r"\s*([^=]+?)\s*=\s*([^,]*?)\s*(?:,|$)", text)
    return {name: _literal(re.sub(r"(\d)%$", r"\1e-2", value)) for name, value in pairs} or text


def _counts(text: str) -> int | list[int]:
    if not re.fullmatch(r"\d{1,18}( *[,x] *\d{1,18})*", text):
        raise ModelError(f"--bins is {text!r}; give a count such as 50, or one an axis: 50,30.")
    counts = list(map(int, re.findall(r"\d+", text)))
    return counts[0] if len(counts) == 1 else counts


def _pairs(option: str, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair[1:]:
            raise ModelError(f"{option} takes a name, an equals sign and a value, not {pair!r}.")
    return {key.strip(): text.strip() for key, text in (p.split("=", 1) for p in given)}


def _value(key: str, text: str) -> Any:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    # Any other text would count as true, silently.
    if text.lower() in ("f", "n", "off") or difflib.get_close_matches(
        text.lower(), ["false"], 1, 0.7
    ):
        raise ModelError(f"--env {key} is {text!r}. Did you mean false?")
    return _literal(text)


def _literal(text: str) -> Any:
    """A number, list or tuple as Python writes it; anything else stays text."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    return text if value is Ellipsis else value
