"""Maps as text: one word for each cell, and several maps side by side."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from mdpkit.display.boards import Board
from mdpkit.display.view import View
from mdpkit.display.words import aligned, percent, printable

Block = list[str]  # a title, then lines

MOST_ROWS = 32
GAP = "   "
_ARROWS = "↖↑↗", "←o→", "↙↓↘"


def fits_whole(board: Board, width: int) -> bool:
    """Whether the map can be shown without cropping."""
    return len(board.states) <= MOST_ROWS and 2 * board.states.shape[1] <= width


def letter_block(board: Board, width: int) -> Block:
    return map_block(board, "Map", lambda _: "", width)


def value_block(board: Board, values: Sequence[float], digits: int, width: int) -> Block:
    return map_block(board, "Values", aligned(values, digits).__getitem__, width)


def policy_block(board: Board, title: str, view: View, width: int) -> Block:
    """An arrow for each of a state's likeliest actions."""

    def arrows(state: int) -> str:
        assert board.moves is not None
        own = slice(*view.mdp.rows.state_ptr[state : state + 2])
        moves = board.moves[view.mdp.row_actions[own][view.likeliest[own]]]
        return "".join(_ARROWS[down + 1][right + 1] for down, right in moves)

    return map_block(board, title, arrows, width)


def chance_block(board: Board, view: View, width: int) -> Block:
    """How likely those actions are."""

    def chance(state: int) -> str:
        most = view.weights[slice(*view.mdp.rows.state_ptr[state : state + 2])].max(initial=0.0)
        return percent(most) if most else ""

    return map_block(board, "Its chance", chance, width)


def map_block(board: Board, title: str, cell: Callable[[int], str], width: int) -> Block:
    """`cell(state)` on the map, or else the cell's letter.

    A wide map comes in bands; of a large one, only the top left corner is shown.
    """
    height, breadth = board.states.shape
    rows, columns = min(height, MOST_ROWS), min(breadth, width // 2)

    def word(row: int, column: int) -> str:
        state = int(board.states[row, column])
        return (cell(state) if state >= 0 else "") or printable(board.letters[row, column])

    words = [[word(row, column) for column in range(columns)] for row in range(rows)]
    size = max(len(word) for row in words for word in row)
    band = (width + 1) // (size + 1)
    corner = f" (the top left {rows}x{columns} of {height}x{breadth} cells)"
    lines = [title if fits_whole(board, width) else title + corner]
    for first in range(0, columns, band):
        if first:
            lines.append(f"... continued from column {first}")
        lines += [" ".join(word.rjust(size) for word in row[first : first + band]) for row in words]
    return lines


def bearings(board: Board) -> list[str]:
    """A line that says where each state is, unless that is plain: rows and columns from 0."""
    if board.sides is None:
        return []
    down, across = board.sides
    counted = all(np.array_equal(side.levels, range(len(side.levels))) for side in board.sides)
    if counted and down.name in ("row", "state[0]"):
        return []
    spans = [f"{printable(name)} runs from {at[0]} to {at[-1]}" for name, at in (down, across)]
    return [f"Down the map, {spans[0]}; across it, {spans[1]}."]


def side_by_side(blocks: Sequence[Block], width: int) -> str:
    """As many blocks on each shelf as fit in `width` columns."""
    shelves: list[Block] = []
    for block in blocks:
        used = max(map(len, shelves[-1])) if shelves else width
        if used + len(GAP) + max(map(len, block)) > width:
            shelves.append(block)
        else:
            pairs = zip_longest(shelves[-1], block, fillvalue="")
            shelves[-1] = [(left.ljust(used) + GAP + right).rstrip() for left, right in pairs]
    return "\n\n".join("\n".join(shelf) for shelf in shelves)
