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
    corners = frontier(mdp, given.first, given.second, maximize=given.high or (), **keywords)
    if given.output:
        from mdpkit.sources.table.output import write_table

        write_table(corners.to_frame(), given.output, given.force)
    if given.plot:
        corners.plot(path=given.plot)
    trade = Trade(corners, corners.names)
    if given.json:
        terminal.show_json(as_json.of_frontier(trade))
    else:
        terminal.show(frontier_text(trade))
