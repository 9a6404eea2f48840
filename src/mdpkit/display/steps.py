"""Plain sweeps as text: each one's values, Q values and greedy policy, or a whole history."""

from collections.abc import Sequence
from functools import partial

from mdpkit.display import grids
from mdpkit.display.boards import Board, map_of
from mdpkit.display.groups import grouped_policy
from mdpkit.display.tables import Column, ends_of, text_table, wrapped
from mdpkit.display.text import MOST_ROWS, most_rows, policy_tables
from mdpkit.display.view import Swept, sweep_traits, sweep_view
from mdpkit.display.words import action_name, brief, counted, state_name

_MOST_LISTED = 3  # actions in a state; of more, the best
_HISTORY_ROWS = 10
_number = partial(brief, digits=4)


def sweep_text(sweep: Swept, width: int, q_maps: bool = False) -> str:
    """A heading, then maps where the model has one, and else a table."""
    heading = f"Sweep {sweep.number:,}: the largest change is {brief(sweep.change)}."
    if event := _event(sweep):
        heading += f" {event.capitalize()}."
    board = map_of(sweep.mdp)
    body = _maps(board, sweep, width, q_maps) if board else _table(sweep, width)
    return f"{wrapped(heading, width)}\n{body}"


def history_text(history: Sequence[Swept], width: int) -> str:
    """What ran, and a row for each sweep; of many, those that bring a new policy and the ends."""
    last, listed = history[-1], history
    if len(history) > _HISTORY_ROWS and last.method == "policy_iteration":
        listed = [sweep for sweep in history if sweep.improves or sweep is last]
    rows = [
        ("...", "...", "")
        if i is None
        else (f"{listed[i].number:,}", brief(listed[i].change), _event(listed[i]))
        for i in ends_of(len(listed), _HISTORY_ROWS)
    ]
    columns = zip(("sweep", "largest change", ""), zip(*rows, strict=True), strict=True)
    what = ", ".join(filter(None, sweep_traits(last).values()))
    heading = f"{what}: {counted(len(history), 'sweep')}{', not settled' * (not last.settled)}"
    table = text_table([Column(name, cells, bool(name)) for name, cells in columns], width)
    return f"{wrapped(heading, width)}\n{table}"


def _event(sweep: Swept) -> str:
    if sweep.cut_short and sweep.method == "policy_iteration":
        return "evaluation cut short; the greedy policy takes over"
    if sweep.improves:
        return "the greedy policy takes over"
    return "the values have settled" if sweep.settled else ""


def _maps(board: Board, sweep: Swept, width: int, q_maps: bool) -> str:
    mdp = sweep.mdp

    def q_block(action: int) -> grids.Block:
        def cell(state: int) -> str:
            rows = range(*mdp.rows.state_ptr[state : state + 2])
            return "".join(brief(sweep.pair_q[r]) for r in rows if mdp.row_actions[r] == action)

        return grids.map_block(board, f"Q({action_name(mdp, action)})", cell, width)

    values = grids.value_block(board, sweep.values.tolist(), 4, width)
    shelves = [[values, grids.policy_block(board, "Greedy policy", sweep_view(sweep), width)]]
    if q_maps:
        shelves.append([q_block(action) for action in range(mdp.n_actions)])
    maps = "\n\n".join(grids.side_by_side(blocks, width) for blocks in shelves)
    return "\n".join([maps, *grids.bearings(board)])


def _table(sweep: Swept, width: int) -> str:
    lines = [
        ("...",) * 4 if state is None else _line(sweep, state)
        for state in ends_of(sweep.mdp.n_states, most_rows(sweep.mdp))
    ]
    named = zip(("state", "value", "greedy policy", "Q"), zip(*lines, strict=True), strict=True)
    columns = [Column(name, cells, name == "value") for name, cells in named]
    return policy_tables(grouped_policy(sweep_view(sweep), MOST_ROWS, width), columns, width)


def _line(sweep: Swept, state: int) -> tuple[str, ...]:
    mdp = sweep.mdp
    rows = range(*mdp.rows.state_ptr[state : state + 2])
    names = {row: action_name(mdp, mdp.row_actions[row]) for row in rows}
    greedy = [names[row] for row in rows if sweep.weights[row] > 0]
    ranked = sorted(rows, key=lambda row: sweep.pair_q[row], reverse=not mdp.minimize)
    listed = ranked if len(rows) > _MOST_LISTED else rows
    q = [f"{names[row]}: {_number(sweep.pair_q[row])}" for row in listed]
    return state_name(mdp, state), _number(sweep.values[state]), _listed(greedy), _listed(q)


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_MOST_LISTED] + ["..."] * (len(items) > _MOST_LISTED))
