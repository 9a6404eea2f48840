"""A small model as a graph: states on a ring, and the policy's moves in bold."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.bezier import BezierSegment
from matplotlib.patches import FancyBboxPatch

from mdpkit.display.pictures import canvas
from mdpkit.display.pictures.layout import Panel, Picture
from mdpkit.display.view import View
from mdpkit.display.words import action_name, brief, percent, state_name
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, owners

FEW_STATES = 7  # a graph is the best picture up to here
_MOST_STATES, _MOST_MOVES = 10, 49  # unless it is asked for
_LEGIBLE_STATES = 30
_MOST_LABELS = 24
_MOST_LINES = 3  # in one label
_BOX = np.array([1.1, 0.68])
_GREY = "#77808f"

Move = dict[int, float]  # from one state to another: the pairs that can make it, and their chances


def is_legible(view: View) -> bool:
    return view.mdp.n_states <= _MOST_STATES and len(_moves(view)) <= _MOST_MOVES


def graph_picture(view: View, _show: str | None) -> Picture:
    n = view.mdp.n_states
    if n > _LEGIBLE_STATES:
        raise ModelError(f"A graph is legible up to {_LEGIBLE_STATES} states; this has {n:,}.")
    radius = max(1.5, 0.36 * n)  # inches, as are all lengths here
    angles = np.pi - 2 * np.pi * np.arange(n) / n
    outwards = np.column_stack([np.cos(angles), np.sin(angles)])
    places, moves = outwards * [1.45 * radius, radius], _moves(view)
    curves = {
        (s, t): _loop(places[s], outwards[s]) if s == t else _arc(places[s], places[t])
        for s, t in moves
    }
    marks = np.array([*places, *(label for _, label in curves.values())])
    low, high = marks.min(axis=0) - [0.7, 0.5], marks.max(axis=0) + np.array([0.7, 0.5])

    def draw(axes: Any) -> None:
        size = 9 * min(1.0, *(canvas.inches(axes) / (high - low) * 1.1))  # of the text
        axes.set(
            xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal", xticks=[], yticks=[]
        )
        axes.spines[:].set_visible(False)
        _draw_states(axes, view, places, size)
        _draw_moves(axes, view, moves, curves, size)

    return Picture([[Panel("both", draw)]], (high[0] - low[0], high[1] - low[1] + 0.4))


def _draw_states(axes: Any, view: View, places: Floats, size: float) -> None:
    mdp = view.mdp
    scale = canvas.value_scale(view.values[~mdp.rows.terminal])
    symbol = {"value": "V", "probability": "P"}.get(noun := view.value_name.split()[-1], noun[:4])
    for state, value in enumerate(view.values):
        own = mdp.rows.row_states == state
        actions = mdp.row_actions[view.likeliest & own]
        coloured = len(actions) and np.isfinite(value)
        colour = canvas.VALUE_COLOURS(scale(value)) if coloured else canvas.rgba(canvas.BLANK)
        corner, (x, y) = tuple(places[state] - _BOX / 2), places[state]
        axes.add_patch(
            FancyBboxPatch(corner, _BOX[0], _BOX[1], "round,pad=0,rounding_size=0.1", color=colour)
        )
        style = {"ha": "center", "va": "center", "size": size}
        style["color"] = canvas.inks_on(colour).item()
        axes.text(x, y + 0.19, canvas.literal(state_name(mdp, state), 12), weight="bold", **style)
        axes.text(
            x,
            y,
            f"{symbol} = " * (len(brief(value, 4)) < 10) + brief(value, 4),
            **style,
        )
        if len(actions):
            chance = view.weights[own].max()
            share = f" ({percent(chance)})" * bool(chance < 1)
            name = canvas.literal(_name(view, actions[0]), 14 - len(share) // 2) + share
            axes.text(x, y - 0.19, name if len(actions) == 1 else "mixed", style="italic", **style)


def _moves(view: View) -> dict[tuple[int, int], Move]:
    mdp, moves = view.mdp, defaultdict[tuple[int, int], Move](dict)
    for part in filter(None, (mdp.rows, mdp.endings)):
        for pair, target, chance in zip(
            owners(part.row_ptr), part.targets, part.probabilities, strict=True
        ):
            if mdp.closed is None or not mdp.closed[pair]:
                move = moves[mdp.rows.row_states[pair], target]
                move[pair] = move.get(pair, 0.0) + chance
    return moves


def _draw_moves(
    axes: Any, view: View, moves: dict[tuple[int, int], Move], curves: Any, size: float
) -> None:
    """Each names its actions and their chances; in a crowded graph, only the policy's do."""
    chosen = {
        ends: {p: c for p, c in move.items() if view.likely[p]} for ends, move in moves.items()
    }
    labelled = next((m for m in (moves, chosen) if sum(map(len, m.values())) <= _MOST_LABELS), {})
    for ends, (points, (x, y)) in curves.items():
        _draw_move(axes, points, sum(view.weights[pair] * c for pair, c in chosen[ends].items()))
        pairs = sorted(labelled.get(ends, ()), key=lambda pair: -view.weights[pair])[:_MOST_LINES]
        for line, pair in enumerate(pairs):
            name, chance = _name(view, view.mdp.row_actions[pair]), moves[ends][pair]
            axes.text(
                x,
                y + 0.16 * ((len(pairs) - 1) / 2 - line),
                canvas.literal(name, 14) + _chance(chance),
                ha="center",
                va="center",
                size=size * 0.95,
                color=canvas.INK if view.likely[pair] else _GREY,
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.8},
            )
    note = f"Dark arrows follow the {view.policy_name}" + (
        ", the likelier the thicker." if view.uneven else "."
    )
    axes.set_xlabel(note + " A probability follows a colon." * bool(labelled), size=size)


def _name(view: View, action: int) -> str:
    """A bare number would pass for a value or a probability."""
    name = action_name(view.mdp, action)
    return f"action {name}" if name.lstrip("-").replace(".", "", 1).isdigit() else name


def _chance(chance: float) -> str:
    """Nothing for a certainty, and never rounded up to one."""
    texts = (brief(chance, digits) for digits in range(2, 10))
    return next((f": {text}" for text in texts if text != "1"), "")


def _arc(start: Floats, end: Floats) -> tuple[Floats, Floats]:
    """Bent to one side, so that a move and its reverse do not overlap."""
    along = end - start
    bend = (start + end) / 2 + 0.16 * np.array([-along[1], along[0]])
    return np.array([start, bend, end]), 0.2025 * start + 0.495 * bend + 0.3025 * end


def _loop(place: Floats, outwards: Floats) -> tuple[Floats, Floats]:
    reach, spread = outwards * [1.5, 1.15], 0.6 * np.array([-outwards[1], outwards[0]])
    points = np.array([place, place + reach + spread, place + reach - spread, place])
    return points, place + 0.75 * reach + outwards * [0.35, 0.18]


def _draw_move(axes: Any, points: Floats, chance: float) -> None:
    """An arrow along the Bezier curve of `points`, from the edge of one box to that of another."""
    curve = BezierSegment(points)(np.linspace(0, 1, 80))
    outside = [(np.abs(curve - end) > _BOX / 2 + 0.04).any(axis=1) for end in points[[0, -1]]]
    visible = curve[outside[0] & outside[1]]
    if len(visible) < 2:
        return
    colour, order = (canvas.INK, 0.6) if chance else (canvas.FAINT, 0.3)  # under the boxes
    axes.plot(*visible[:-1].T, color=colour, linewidth=0.8 + 1.2 * chance, zorder=order)
    head = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 14}
    axes.annotate("", visible[-1], visible[-2], arrowprops=head, zorder=order)
