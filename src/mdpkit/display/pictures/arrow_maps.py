"""A map coloured by value, with an arrow for every optimal action."""

from functools import partial
from typing import Any

import numpy as np

from mdpkit.display.boards import Board, board_of
from mdpkit.display.pictures import canvas
from mdpkit.display.pictures.actions import draw_image, whole_scale
from mdpkit.display.pictures.layout import Panel, Picture
from mdpkit.display.view import View
from mdpkit.display.words import aligned
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats

_MOST_WITH_ARROWS = 50  # cells along a side
_LEAST_FOR_NUMBERS, _LEAST_FOR_LETTERS = 24, 9  # a cell's side, in points
_WALL = "#6b7380"


def map_picture(view: View, show: str | None) -> Picture:
    if (board := board_of(view.mdp)) is None:
        raise ModelError(
            "A map needs states that are cells, such as (row, column); leave out kind= for a "
            "picture that suits this model."
        )
    height, breadth = board.states.shape
    if board.moves is None or max(height, breadth) > _MOST_WITH_ARROWS:
        values = Panel("values", partial(_draw_map, view, board, "values"), view.value_name)
        policy = Panel("policy", partial(_draw_actions, view, board), view.actions_name)
        return Picture([[values, policy]], (5, 4))
    cell = min(0.9, 8 / breadth, 6.4 / height)  # inches
    margin = 0.4 + 0.4 * bool(board.sides)
    size = cell * breadth + 0.9 + margin, max(cell * height + margin, 1.8)
    return Picture([[Panel("both", partial(_draw_map, view, board, show))]], size)


def _draw_map(view: View, board: Board, show: str | None, axes: Any) -> None:
    # Nobody can stand on a cliff.
    idle = np.append(view.actions < 0, True)[board.states] | (board.letters == "C")
    values = np.where(idle, np.nan, view.values[board.states])
    scale, small = canvas.value_scale(values), max(values.shape) <= _MOST_WITH_ARROWS
    width, height = canvas.inches(axes)
    points = min(72 * width / values.shape[1], 72 * height / len(values), 65)  # a cell's side
    numbered = small and show != "policy" and points >= _LEAST_FOR_NUMBERS - 8 * (show == "values")
    shades = np.full_like(values, np.nan) if show == "policy" else canvas.finite(values)
    walls = board.letters == "#"
    image = axes.imshow(
        _sampled(shades), cmap=canvas.VALUE_COLOURS, norm=scale, **_placement(board)
    )
    axes.imshow(_sampled(walls)[..., None] * canvas.rgba(_WALL), **_placement(board))
    if show != "policy" and not numbered:
        canvas.colour_bar(axes, image, view.value_name * small + canvas.infinite_note(values))
    _draw_sides(axes, board, small)
    if not small:
        return
    inks = canvas.inks_on(canvas.VALUE_COLOURS(scale(shades)))
    if show != "values":
        _draw_arrows(axes, view, board, idle, inks, numbered)
    if points >= _LEAST_FOR_LETTERS:
        _write_letters(axes, board, idle & ~walls, inks, points)
    if numbered:
        _write_values(axes, board, values, inks, points, beneath=show != "values")


def _draw_actions(view: View, board: Board, axes: Any) -> None:
    actions = np.append(view.actions, -1)[_sampled(board.states)]
    draw_image(axes, whole_scale(view.mdp), actions, **_placement(board))
    _draw_sides(axes, board, ruled=False)


def _sampled(table: Any) -> Any:
    return table[np.ix_(*(canvas.spaced(length, canvas.MOST_PIXELS) for length in table.shape))]


def _placement(board: Board) -> dict[str, Any]:
    """The axes count in the states' own numbers, so that users can draw on the map."""
    rows, columns = _numbers(board)
    (top, bottom), (left, right) = (
        line[[0, -1]] + np.array([-0.5, 0.5]) * _way(line) for line in (rows, columns)
    )
    return {"extent": (left, right, bottom, top), "interpolation": "nearest", "origin": "upper"}


def _numbers(board: Board) -> list[Floats]:
    """Those of the rows, and of the columns."""
    if board.sides is None:
        return [np.arange(length, dtype=float) for length in board.states.shape]
    return [side.levels.astype(float) for side in board.sides]


def _way(line: Floats) -> int:
    return 1 if line[-1] >= line[0] else -1


def _draw_sides(axes: Any, board: Board, ruled: bool) -> None:
    for number, (axis, line) in enumerate(
        zip((axes.yaxis, axes.xaxis), _numbers(board), strict=True)
    ):
        if ruled:
            axis.set_ticks(np.append(line - 0.5, line.max() + 0.5), minor=True)
            axis.set_ticks([])
        if board.sides:
            axis.set_ticks(line[canvas.spaced(len(line), 12)])
            name = board.sides[number].name
            usual = name == f"state[{number}]"
            axis.set_label_text(("row", "column")[number] if usual else canvas.literal(name))
        canvas.FittingTicks(axis)
    axes.grid(False)
    if ruled:
        axes.grid(which="minor", color="white", linewidth=min(1.5, 16 / max(board.states.shape)))
    axes.tick_params(which="both", length=0, labelsize=9)
    axes.spines[:].set_visible(False)


def _draw_arrows(axes: Any, view: View, board: Board, idle: Any, inks: Any, lifted: bool) -> None:
    """The policy's own arrows are solid, and tied or less likely ones faint. A dot stays."""
    assert board.moves is not None
    mdp, (rows, columns) = view.mdp, _numbers(board)
    cells = np.full(mdp.n_states, -1)
    cells[board.states[~idle]] = np.flatnonzero(~idle)
    pairs = np.flatnonzero((view.likely | view.ties) & (cells[mdp.rows.row_states] >= 0))
    if not len(pairs):
        return
    row, column = np.divmod(cells[mdp.rows.row_states[pairs]], len(columns))
    moves, taken = board.moves[mdp.row_actions[pairs]], view.taken[pairs]
    odds = view.odds[pairs] if view.uneven else np.ones(len(pairs))
    length, lift = (0.3, 0.12) if lifted else (0.44, 0.0)
    down, right = length * moves.T / np.hypot(*moves.T).clip(1)
    # Several arrows start from the middle of their cell; one alone is longer, and lies across it.
    states = mdp.rows.row_states[pairs]
    alone = np.bincount(states)[states] == 1
    axes.quiver(
        columns[column] - 0.7 * alone * right * _way(columns),
        rows[row] - (lift + 0.7 * alone * down) * _way(rows),
        (1 + 0.4 * alone) * right * _way(columns),
        (1 + 0.4 * alone) * down * _way(rows),
        color=inks[row, column].tolist(),
        alpha=np.where(taken, 0.1 + 0.9 * odds, 0.4),
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=0.04 if lifted else 0.055,
        headwidth=4,
        headlength=3.6,
        headaxislength=3.3,
        minlength=2.5,
        zorder=2,
        rasterized=len(pairs) > 1000,
    )
    if view.uneven or not taken.all():
        note = "Faint arrows " + ("are less likely." if view.uneven else "tie with the policy.")
        below = {"xycoords": axes.xaxis.label, "textcoords": "offset points", "va": "top"}
        axes.annotate(note, (0.5, 0), (0, -3), ha="center", size=9, **below)


def _write_letters(axes: Any, board: Board, idle: Any, inks: Any, points: float) -> None:
    rows, columns = _numbers(board)
    for row, column in np.argwhere(idle | (board.letters == "S")):
        shift, size = (0.0, 0.4) if idle[row, column] else (0.34, 0.22)
        x, y = columns[column] - shift * _way(columns), rows[row] - shift * _way(rows)
        style = {"ha": "center", "va": "center_baseline", "color": inks[row, column]}
        letter = canvas.literal(board.letters[row, column])
        axes.text(x, y, letter, size=max(size * points, 5), weight="bold", **style)


def _write_values(
    axes: Any, board: Board, values: Floats, inks: Any, points: float, beneath: bool
) -> None:
    (rows, columns), shown = _numbers(board), ~np.isnan(values)
    words = aligned(values[shown])
    widest = max(map(len, words), default=1)
    size = min(points * min(0.22 if beneath else 0.34, 1.35 / widest), 11)
    for (row, column), word in zip(np.argwhere(shown), words, strict=True):
        y = rows[row] + 0.34 * beneath * _way(rows)
        style = {"ha": "center", "va": "center_baseline", "color": inks[row, column]}
        axes.text(columns[column], y, word, size=size, **style)
