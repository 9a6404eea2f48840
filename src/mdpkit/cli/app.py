"""The commands and their options. Each hands over to a module that does the work."""

from pathlib import Path
from typing import Annotated

import typer

from mdpkit.cli import options as o
from mdpkit.cli.frontier import frontier_command
from mdpkit.cli.source import Source
from mdpkit.cli.terminal import reporting_errors, show

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"mdpkit {version('mdpkit')}")
        raise typer.Exit


@app.callback(epilog="To begin: mdpkit solve FrozenLake8x8-v1")
def _mdpkit(
    version: Annotated[
        bool,
        typer.Option(
            "--version", metavar="", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    """Optimal policies for Markov decision processes, with proven error bounds."""


@app.command("evaluate", help="Find a policy's values, and what it loses against the optimum.")
@app.command("solve", help="Find the optimal values and a policy that earns them.")
@reporting_errors()
def _answer(
    context: typer.Context,
    source: o.Source,
    discount: o.Discount = None,
    _gamma: o.Gamma = None,
    horizon: o.Horizon = None,
    average: o.Average = False,
    until: o.Until = None,
    reach: o.Reach = None,
    avoid: o.Avoid = None,
    minimize: o.Minimize = None,
    reward: o.Reward = None,
    at_most: o.AtMost = None,
    at_least: o.AtLeast = None,
    temperature: o.Temperature = None,
    uncertainty: o.Uncertainty = None,
    optimistic: o.Optimistic = False,
    policy: o.Policy = None,
    policy_sheet: o.PolicySheet = None,
    as_json: o.Json = False,
    output: o.Output = None,
    force: o.Force = False,
    report: o.Report = None,
    plot: o.Plot = None,
    env: o.Env = None,
    start: o.Start = None,
    bins: o.Bins = None,
    format: o.Format = None,
    column: o.Column = None,
    sheet: o.Sheet = None,
    layout: o.Layout = None,
    encoding: o.Encoding = None,
    rescale: o.Rescale = False,
    samples: o.Samples = False,
    unseen: o.Unseen = None,
    method: o.Method = "auto",
    sweeps: o.Sweeps = None,
    tol: o.Tol = 1e-6,
    max_iterations: o.MaxIterations = None,
    time_limit: o.TimeLimit = None,
    threads: o.Threads = None,
    device: o.Device = None,
    steps: o.Steps = False,
    in_place: o.InPlace = False,
    every: o.Every = None,
    max_sweeps: o.MaxSweeps = None,
) -> None:
    from mdpkit.cli.choices import choice_keywords
    from mdpkit.cli.side_files import PolicyFile
    from mdpkit.cli.solving import Outputs, answer
    from mdpkit.cli.watch import Watching

    costs = minimize if reach is None else None  # a probability says nothing about the rewards
    answer(
        Source.of(locals() | {"minimize": costs}),
        PolicyFile(policy, policy_sheet, encoding),
        evaluating=context.info_name == "evaluate",
        keywords={
            "discount": discount,
            "horizon": horizon,
            "average": average,
            "until": until,
            "reach": reach,
            "avoid": avoid,
            "minimize": minimize,
            "reward": reward,
            **choice_keywords(at_most, at_least, temperature, uncertainty, optimistic),
            "method": method.replace("-", "_"),
            "sweeps": sweeps,
            "tol": tol,
            "max_iterations": max_iterations,
            "time_limit": time_limit,
            "threads": threads,
            "device": device,
        },
        outputs=Outputs(as_json, output, report, plot, force),
        watching=Watching(in_place, every, max_sweeps) if steps or in_place else None,
    )


app.command("frontier")(frontier_command)


@app.command("play")
@reporting_errors()
def _play(
    source: o.Source,
    policy: o.Player = None,
    policy_sheet: o.PolicySheet = None,
    episodes: o.Episodes = None,
    seed: o.Seed = 0,
    max_steps: o.MaxSteps = None,
    render: o.Render = False,
    trace: o.Trace = False,
    record: o.Record = None,
    as_json: o.Json = False,
    discount: o.Discount = None,
    _gamma: o.Gamma = None,
    horizon: o.Horizon = None,
    minimize: o.Minimize = None,
    at_most: o.AtMost = None,
    at_least: o.AtLeast = None,
    temperature: o.Temperature = None,
    uncertainty: o.Uncertainty = None,
    optimistic: o.Optimistic = False,
    env: o.Env = None,
    start: o.Start = None,
    bins: o.Bins = None,
    format: o.Format = None,
    column: o.Column = None,
    sheet: o.Sheet = None,
    layout: o.Layout = None,
    encoding: o.Encoding = None,
    rescale: o.Rescale = False,
    samples: o.Samples = False,
    unseen: o.Unseen = None,
    method: o.Method = "auto",
    tol: o.Tol = 1e-6,
    time_limit: o.TimeLimit = None,
    threads: o.Threads = None,
    device: o.Device = None,
) -> None:
    """Play episodes in the real environment, and score them."""
    from mdpkit.cli.choices import choice_keywords
    from mdpkit.cli.play import Episodes, play_source
    from mdpkit.cli.side_files import PolicyFile

    play_source(
        Source.of(locals()),
        PolicyFile(policy, policy_sheet, encoding),
        Episodes(episodes, seed, max_steps, render, trace, record),
        keywords={
            "discount": discount,
            "horizon": horizon,
            **choice_keywords(at_most, at_least, temperature, uncertainty, optimistic),
            "method": method.replace("-", "_"),
            "tol": tol,
            "time_limit": time_limit,
            "threads": threads,
            "device": device,
        },
        as_json=as_json,
    )


@app.command("info")
@reporting_errors(every_problem=True)
def _info(
    source: o.Source,
    as_json: o.Json = False,
    minimize: o.Minimize = None,
    env: o.Env = None,
    start: o.Start = None,
    bins: o.Bins = None,
    format: o.Format = None,
    column: o.Column = None,
    sheet: o.Sheet = None,
    layout: o.Layout = None,
    encoding: o.Encoding = None,
    rescale: o.Rescale = False,
    samples: o.Samples = False,
    unseen: o.Unseen = None,
) -> None:
    """Describe a model or an environment, or list all of a file's problems."""
    from mdpkit.cli.info import describe

    describe(
        Source.of(locals()),
        as_json,
    )


@app.command("convert")
@reporting_errors()
def _convert(
    source: o.Source,
    target: Annotated[
        Path | None,
        typer.Argument(metavar="TARGET", help="A .mdpk, .umb, .csv, .tsv, .xlsx or .parquet file."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The same as TARGET.")
    ] = None,
    force: o.Force = False,
    as_json: o.Json = False,
    discount: o.Discount = None,
    _gamma: o.Gamma = None,
    minimize: o.Minimize = None,
    reward: o.Reward = None,
    env: o.Env = None,
    start: o.Start = None,
    bins: o.Bins = None,
    format: o.Format = None,
    column: o.Column = None,
    sheet: o.Sheet = None,
    layout: o.Layout = None,
    encoding: o.Encoding = None,
    rescale: o.Rescale = False,
    samples: o.Samples = False,
    unseen: o.Unseen = None,
) -> None:
    """Write a model in another format, and say what that format drops."""
    from mdpkit.cli.convert import convert

    convert(
        Source.of(locals()),
        [path for path in (target, output) if path is not None],
        discount,
        reward,
        force,
        as_json,
    )


@app.command("examples")
@reporting_errors()
def _examples(as_json: o.Json = False) -> None:
    """List the built-in models, with their arguments."""
    from mdpkit.cli.info import list_examples

    list_examples(as_json)
