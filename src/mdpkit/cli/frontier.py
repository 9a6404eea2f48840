"""`mdpkit frontier`."""

from typing import Annotated

import typer

from mdpkit.cli import options as o
from mdpkit.cli import terminal
from mdpkit.cli.source import Source

_FIRST = "A named reward, or the model's own reward or cost; kept high or low as the model's is."
_HIGH = "Keep this one of the two high; may repeat."


@terminal.reporting_errors()
def frontier_command(
    source: o.Source,
    first: Annotated[str, typer.Argument(metavar="FIRST", help=_FIRST)],
    second: Annotated[str, typer.Argument(metavar="SECOND", help="Another, which is kept low.")],
    high: Annotated[list[str] | None, typer.Option("--high", metavar="NAME", help=_HIGH)] = None,
    discount: o.Discount = None,
    horizon: o.Horizon = None,
    average: o.Average = False,
    until: o.Until = None,
    minimize: o.Minimize = None,
    uncertainty: o.Uncertainty = None,
    as_json: o.Json = False,
    output: o.Output = None,
    force: o.Force = False,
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
    tol: o.Tol = 1e-6,
    time_limit: o.TimeLimit = None,
    threads: o.Threads = None,
    device: o.Device = None,
) -> None:
    """List the best trade-offs between two rewards, and the prices at which each is best."""
    given = Source.of(locals() | {"minimize": None})  # that is about FIRST alone

    from mdpkit.api.frontier import frontier
    from mdpkit.cli.choices import choice_keywords
    from mdpkit.cli.side_files import TABLES, check_output
    from mdpkit.display.frontier import Trade, frontier_text
    from mdpkit.sources.table.output import write_table

    check_output(output, [source], TABLES, force)
    check_output(plot, [source], (".png", ".svg", ".pdf"))
    corners = frontier(
        given.model,
        first,
        second,
        maximize=high or (),
        discount=discount,
        minimize=minimize,
        horizon=horizon,
        average=average,
        until=until,
        **choice_keywords(None, None, None, uncertainty, False),
        method=method.replace("-", "_"),
        tol=tol,
        time_limit=time_limit,
        threads=threads,
        device=device,
    )
    trade, about = Trade(corners, corners.names), given.model.about
    if output:
        write_table(corners.to_frame(), output, force)
    if plot:
        corners.plot(path=plot)
    if not as_json:
        terminal.show(frontier_text(trade))
        return
    numbers = terminal.json_numbers
    rows = zip(trade.firsts, trade.seconds, trade.lowest_prices, trade.highest_prices, strict=True)
    described = {
        "objective": trade.question,
        "aims": dict(zip(trade.names, trade.aims, strict=True)),
        "error_bound": max(corner.error_bound for corner in corners),
        "corners": [
            {"totals": dict(zip(trade.names, row[:2], strict=True)), "prices": numbers(row[2:])}
            for row in rows
        ],
    }
    stand_in = {"values_of": about.stand_in, "notes": about.notes} if about.approximate else {}
    terminal.show_json(described | stand_in)
