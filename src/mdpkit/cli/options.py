"""The arguments and options, each declared once for all the commands that take it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mdpkit.cli.terminal import reporting_errors
from mdpkit.errors import gamma_error


def _option(panel: str, name: str, value: str, words: str, *short: str, **rules: Any) -> Any:
    return typer.Option(
        name, *short, metavar=value, help=words, rich_help_panel=panel, show_default=False, **rules
    )


_MODEL, _QUESTION, _SOLVER = "The model", "The question", "The solver"
_OUTPUT, _WATCHING, _PLAYING = "Output", "Watching the sweeps", "Playing"

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A file, a Gymnasium id or a built-in example.")
]
Env = Annotated[
    list[str] | None,
    _option(_MODEL, "--env", "KEY=VALUE", "An argument of the env or example; may repeat."),
]
Format = Annotated[
    str | None, _option(_MODEL, "--format", "NAME", "The file's format, if its name misleads.")
]
Column = Annotated[
    list[str] | None,
    _option(_MODEL, "--column", "ROLE=NAME", "A table's column, as in state=Level; may repeat."),
]
Sheet = Annotated[str | None, _option(_MODEL, "--sheet", "NAME", "The workbook's sheet.")]
Layout = Annotated[
    str | None, _option(_MODEL, "--layout", "sas|ass|ssa", "The axes of P in a .npz or .mat.")
]
Encoding = Annotated[
    str | None, _option(_MODEL, "--encoding", "NAME", "A text file's, such as cp1251.")
]
Rescale = Annotated[bool, _option(_MODEL, "--rescale", "", "Divide each row by its sum.")]
Samples = Annotated[bool, _option(_MODEL, "--samples", "", "Fit a model to this log of steps.")]
Unseen = Annotated[
    float | None, _option(_MODEL, "--unseen", "VALUE", "Of a state that the log never leaves.")
]
Start = Annotated[str | None, _option(_MODEL, "--start", "STATE", "Where episodes begin.")]
Bins = Annotated[
    str | None, _option(_MODEL, "--bins", "N[,N...]", "Grid points on each continuous axis.")
]

Discount = Annotated[
    float | None, _option(_QUESTION, "--discount", "X", "From 0 to 1; else the model's, or 1.")
]


def _refuse_gamma(value: str | None) -> None:
    if value is not None:
        with reporting_errors():
            raise gamma_error(value)


Gamma = Annotated[str | None, typer.Option("--gamma", hidden=True, callback=_refuse_gamma)]
Horizon = Annotated[int | None, _option(_QUESTION, "--horizon", "N", "Count only N steps.")]
Average = Annotated[bool, _option(_QUESTION, "--average", "", "The long-run reward per step.")]
Until = Annotated[
    str | None, _option(_QUESTION, "--until", "TARGET", "The reward up to a label or state.")
]
Reach = Annotated[
    str | None, _option(_QUESTION, "--reach", "TARGET", "The probability of getting there.")
]
Avoid = Annotated[
    str | None, _option(_QUESTION, "--avoid", "STATES", "With --reach: without passing these.")
]
Minimize = Annotated[
    bool | None, _option(_QUESTION, "--minimize/--maximize", "", "Costs, or rewards.")
]
Reward = Annotated[str | None, _option(_QUESTION, "--reward", "NAME", "A named reward structure.")]
AtMost = Annotated[
    list[str] | None,
    _option(_QUESTION, "--at-most", "NAME=X", "A limit on a named reward's total; may repeat."),
]
AtLeast = Annotated[
    list[str] | None, _option(_QUESTION, "--at-least", "NAME=X", "The same, from below.")
]
Temperature = Annotated[
    float | None, _option(_QUESTION, "--temperature", "T", "Choose in proportion to exp(Q / T).")
]
Uncertainty = Annotated[
    str | None,
    _option(
        _QUESTION,
        "--uncertainty",
        "SET",
        "The worst case within 0.05 of each probability, l1=0.1 or confidence=0.95; or none.",
    ),
]
Optimistic = Annotated[bool, _option(_QUESTION, "--optimistic", "", "The best case instead.")]
Policy = Annotated[
    str | None,
    _option(_QUESTION, "--policy", "FILE", "A table, or uniform. For solve, the first guess."),
]
PolicySheet = Annotated[
    str | None, _option(_QUESTION, "--policy-sheet", "NAME", "The sheet of the policy's workbook.")
]

Method = Annotated[
    str,
    _option(
        _SOLVER,
        "--method",
        "NAME",
        "auto, value_iteration, policy_iteration, truncated_policy_iteration or linear_program.",
    ),
]
Sweeps = Annotated[int | None, _option(_SOLVER, "--sweeps", "N", "Per policy, when truncated.")]
Tol = Annotated[float, _option(_SOLVER, "--tol", "X", "The error allowed; 1e-6 by default.")]
MaxIterations = Annotated[int | None, _option(_SOLVER, "--max-iterations", "N", "Give up after N.")]
TimeLimit = Annotated[
    float | None, _option(_SOLVER, "--time-limit", "SECONDS", "Give up after this long.")
]
Threads = Annotated[int | None, _option(_SOLVER, "--threads", "N", "All cores by default.")]
Device = Annotated[str | None, _option(_SOLVER, "--device", "cpu|cuda", "Where to solve.")]

Json = Annotated[bool, _option(_OUTPUT, "--json", "", "Print one JSON object and nothing else.")]
Output = Annotated[
    Path | None,
    _option(_OUTPUT, "--output", "FILE", "The whole table: .csv, .tsv, .xlsx or .parquet.", "-o"),
]
Force = Annotated[bool, _option(_OUTPUT, "--force", "", "Replace a workbook of your own.")]
Report = Annotated[Path | None, _option(_OUTPUT, "--report", "FILE", "A self-contained .html.")]
Plot = Annotated[Path | None, _option(_OUTPUT, "--plot", "FILE", "A .png, .svg or .pdf picture.")]

Steps = Annotated[
    bool, _option(_WATCHING, "--steps", "", "Show values, Q and policy after each sweep.")
]
InPlace = Annotated[bool, _option(_WATCHING, "--in-place", "", "Use each new value at once.")]
Every = Annotated[
    int | None, _option(_WATCHING, "--every", "N", "Show only every Nth sweep.", min=1)
]
MaxSweeps = Annotated[
    int | None, _option(_WATCHING, "--max-sweeps", "N", "Stop after N sweeps.", min=1)
]

Player = Annotated[
    str | None,
    _option(_PLAYING, "--policy", "FILE", "A table, random or baseline; else the best policy."),
]
Episodes = Annotated[int | None, _option(_PLAYING, "--episodes", "N", "100, or 1 when watching.")]
Seed = Annotated[int, _option(_PLAYING, "--seed", "N", "The first episode's; 0 by default.")]
MaxSteps = Annotated[int | None, _option(_PLAYING, "--max-steps", "N", "Cut episodes off here.")]
Render = Annotated[bool, _option(_PLAYING, "--render", "", "Show the episodes.")]
Trace = Annotated[bool, _option(_PLAYING, "--trace", "", "Print each step.")]
Record = Annotated[Path | None, _option(_PLAYING, "--record", "FILE", "Save an episode as a .gif.")]
