"""The arguments and options, each declared once, under the heading that `--help` gives it."""

from pathlib import Path
from typing import Any, NamedTuple

import click


class Option(NamedTuple):
    """`usage` is as `--help` shows it: flags, then the value's name; or an argument's name."""

    usage: str
    kind: Any
    words: str
    default: Any = None

    @property
    def name(self) -> str:
        """As a command finds it among its arguments, and as `solve` spells its keywords."""
        return self.usage.split()[0].split("/")[0].strip("-[]").lower().replace("-", "_")

    def parameter(self) -> click.Parameter:
        """As Click parses it."""
        *flags, value = self.usage.split() + [""] * (self.kind is bool)
        repeats = self.kind == list[str]
        kind = click.Path(path_type=Path) if self.kind is Path else str if repeats else self.kind
        if not flags:
            return click.Argument([self.name], type=kind, required="[" not in value)
        if self.kind is bool:
            return click.Option([self.name, *flags], is_flag=True, default=self.default)
        return click.Option([self.name, *flags], type=kind, multiple=repeats, default=self.default)


Group = tuple[str, list[Option]]


def only(group: Group, *names: str) -> Group:
    """The part of a group that a command takes."""
    return group[0], [option for option in group[1] if option.name in names]


SOURCE = Option("SOURCE", str, "A file, a Gymnasium id or a built-in example.")
TRADED = [
    Option("FIRST", str, "A named reward, or reward or cost: the model's own."),
    Option("SECOND", str, "Another, which is kept low."),
    Option("--high NAME", list[str], "Keep this one of the two high; may repeat."),
]
TARGET = [
    Option("[TARGET]", Path, "A .mdpk, .umb, .csv, .tsv, .xlsx or .parquet file."),
    Option("--output -o FILE", Path, "The same as TARGET."),
]
MODEL: Group = "The model", [
    Option("--env KEY=VALUE", list[str], "An argument of the env or example; may repeat."),
    Option("--start STATE", str, "Where episodes begin; or shares, as in a=0.7,b=0.3."),
    Option("--bins N[,N...]", str, "Grid points on each continuous axis."),
    Option("--format NAME", str, "The file's format, if its name misleads."),
    Option("--column ROLE=NAME", list[str], "A table's column, as in state=Level; may repeat."),
    Option("--sheet NAME", str, "The workbook's sheet."),
    Option("--layout sas|ass|ssa", str, "The axes of P in a .npz or .mat."),
    Option("--encoding NAME", str, "A text file's, such as cp1251."),
    Option("--rescale", bool, "Divide each row of probabilities by its sum.", False),
    Option("--samples", bool, "The file is a log of steps: fit a model to it.", False),
    Option("--unseen VALUE", float, "The value of a state that the log never leaves."),
]  # fmt: skip
QUESTION: Group = "The question", [
    Option("--discount X", str, "A factor, 1 / (1 + rate); else the model's, or 1."),
    Option("--gamma X", str, ""),  # not listed; its error points to --discount
    Option("--minimize/--maximize", bool, "Read the numbers as costs, or as rewards."),
    Option("--horizon N", int, "Count only N steps."),
    Option("--average", bool, "The long-run reward per step.", False),
    Option("--until TARGET", str, "The reward up to a label or state."),
    Option("--reach TARGET", str, "The probability of getting there."),
    Option("--avoid STATES", str, "With --reach: without passing these."),
    Option("--reward NAME", str, "A named reward, as from a column reward:NAME."),
]  # fmt: skip
CHOICES: Group = "Limits, doubt and soft choices", [
    Option("--at-most NAME=X", list[str], "Cap a named reward's total over all steps; may repeat."),
    Option("--at-least NAME=X", list[str], "The same, from below."),
    Option("--uncertainty SET", str, "The worst case within 0.05 of each probability that is "
           "not 0; or l1=0.1, confidence=0.95 or none."),
    Option("--optimistic", bool, "The best case instead."),
    Option("--temperature T", float, "Choose in proportion to exp(Q / T)."),
]  # fmt: skip
SOLVER: Group = "The solver", [
    Option("--method NAME", str, "auto, value_iteration, policy_iteration, "
           "truncated_policy_iteration or linear_program.", "auto"),
    Option("--sweeps N", int, "For each policy, in truncated policy iteration."),
    Option("--tol X", float, "The error allowed; 1e-6 by default.", 1e-6),
    Option("--max-iterations N", int, "Give up after N iterations."),
    Option("--time-limit SECONDS", float, "Give up after this long."),
    Option("--threads N", int, "All cores by default."),
    Option("--device cpu|cuda", str, "Where to solve."),
]  # fmt: skip
OUTPUT: Group = "Output", [
    Option("--output -o FILE", Path, "The whole table: .csv, .tsv, .xlsx or .parquet."),
    Option("--report FILE", Path, "One self-contained .html page."),
    Option("--plot FILE", Path, "A .png, .svg or .pdf picture."),
    Option("--json", bool, "Print one JSON object and nothing else.", False),
    Option("--force", bool, "Replace a workbook that mdpkit did not write.", False),
]  # fmt: skip
WATCHING: Group = "Watching the sweeps", [
    Option("--steps", bool, "Show values, Q and policy after each sweep.", False),
    Option("--in-place", bool, "Use each new value at once.", False),
    Option("--every N", int, "Show only every Nth sweep."),
    Option("--max-sweeps N", int, "Stop after N sweeps."),
]  # fmt: skip
PLAYING: Group = "Playing", [
    Option("--episodes N", int, "100 by default, or 1 when watching."),
    Option("--seed N", int, "The first episode's; 0 by default.", 0),
    Option("--max-steps N", int, "Cut episodes off here."),
    Option("--render", bool, "Show the episodes.", False),
    Option("--trace", bool, "Print each step.", False),
    Option("--record FILE", Path, "Save the first episode as a .gif."),
]  # fmt: skip


def policy(words: str) -> Group:
    """`--policy`, which means something else to each command."""
    sheet = Option("--policy-sheet NAME", str, "Its sheet, in a workbook.")
    return "A given policy", [Option("--policy FILE", str, words), sheet]
