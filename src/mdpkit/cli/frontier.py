"""`mdpkit frontier`."""

from types import SimpleNamespace

from mdpkit.api.frontier import frontier
from mdpkit.cli import as_json, terminal
from mdpkit.cli.keywords import solve_keywords
from mdpkit.cli.side_files import check_outputs
from mdpkit.cli.source import Source
from mdpkit.display.frontier import Trade, frontier_text


def list_frontier(given: SimpleNamespace) -> None:
    check_outputs(given)
    mdp = Source.of(given, minimize=None).model  # --minimize is about FIRST alone
    keywords = solve_keywords(given)
    corners = frontier(mdp, given.first, given.second, maximize=given.high, **keywords)
    trade = Trade(corners, corners.names)
    if given.output:
        import polars

        from mdpkit.sources.table.output import write_table

        frame, numbers = corners.to_frame(), range(len(corners))
        listed = {"corner": numbers, "newly_chosen": [*map(trade.new_choices, numbers)]}
        added = polars.DataFrame({"_" * (k in trade.names) + k: v for k, v in listed.items()})
        write_table(frame.hstack(added), given.output, given.force)
    if given.plot:
        corners.plot(path=given.plot)
    if given.json:
        terminal.show_json(as_json.of_frontier(trade))
    else:
        terminal.show(frontier_text(trade))
