"""An answer as plain text."""

from mdpkit.display import grids
from mdpkit.display.answer import Answer
from mdpkit.display.boards import Board, map_of
from mdpkit.display.groups import Groups
from mdpkit.display.slices import has_variables
from mdpkit.display.summary import Summary
from mdpkit.display.tables import Column, ends_of, fact_list, text_table, wrapped
from mdpkit.display.view import answer_view
from mdpkit.model.mdp import MDP

MOST_ROWS = 24
_ROWS_BELOW_GROUPS = 8


def answer_text(answer: Answer) -> str:
    """The facts, the policy and any notes, within 80 columns."""
    summary = Summary(answer)
    return "\n\n".join([summary_text(summary, 80), *(wrapped(note, 80) for note in summary.notes)])


def summary_text(summary: Summary, width: int) -> str:
    """The facts, then the policy: as arrows where there is a map, and else as a table."""
    mdp = summary.answer.mdp
    if board := map_of(mdp):
        policy = _maps(board, summary, width)
    else:
        columns = summary.columns(ends_of(mdp.n_states, most_rows(mdp)))
        policy = policy_tables(summary.groups(MOST_ROWS, width), columns, width)
    return f"{summary.title}\n{fact_list(summary.facts, width)}\n\n{policy}"


def policy_tables(groups: Groups | None, columns: list[Column], width: int) -> str:
    """The states that act alike, if any do, and then the table of states."""
    table = text_table(columns, width)
    if groups is None:
        return table
    grouped = text_table(groups.columns, width)
    return f"{wrapped(groups.caption, width)}\n{grouped}\n\nState by state\n{table}"


def is_abridged(mdp: MDP, width: int) -> bool:
    """Whether `summary_text` leaves some states out."""
    board = map_of(mdp)
    return not grids.fits_whole(board, width) if board else mdp.n_states > most_rows(mdp)


def most_rows(mdp: MDP) -> int:
    long = mdp.n_states > MOST_ROWS and has_variables(mdp)
    return _ROWS_BELOW_GROUPS if long else MOST_ROWS


def _maps(board: Board, summary: Summary, width: int) -> str:
    def policy_block(title: str, source: Answer) -> grids.Block:
        view = answer_view(source)
        said = ["first step"] * (not source.stationary) + ["likeliest action"] * view.uneven
        title += f" ({', '.join(said)})" * bool(said)
        return grids.policy_block(board, title, view, width)

    blocks = [policy_block("Policy", summary.answer)]
    if summary.view.uneven and grids.fits_whole(board, width):
        blocks.append(grids.chance_block(board, summary.view, width))
    if summary.best is not None:
        blocks.append(policy_block("Best policy", summary.best))
    if grids.fits_whole(board, width):
        values = [float(summary.number(value).replace(",", "")) for value in summary.answer.values]
        blocks = [grids.letter_block(board, width), *blocks]
        blocks.append(grids.value_block(board, values, 3, width))
    return "\n".join([grids.side_by_side(blocks, width), *grids.bearings(board)])
