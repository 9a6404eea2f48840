"""Values and actions as curves over a line of numbered states."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.display.pictures import canvas
from mdpkit.display.pictures.layout import Panel, Picture
from mdpkit.display.view import View
from mdpkit.display.words import action_heading
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import Combinations, variable_names

SIZE = 4.5, 2.5  # of a panel, in inches
_MOST_POINTS = 2000
_MOST_SWINGS = 8  # values that cross their whole range more often are not a curve


def is_curve(view: View) -> bool:
    """Whether states are numbers, and neighbours have similar values."""
    places = _places(view.mdp)
    if places is None:
        return False
    values = np.where(view.mdp.rows.terminal, np.nan, view.values)[
        np.argsort(places, kind="stable")
    ]
    values = values[np.isfinite(values)]
    return len(values) < 2 or np.abs(np.diff(values)).sum() <= _MOST_SWINGS * np.ptp(values)


def line_picture(view: View, _show: str | None) -> Picture:
    mdp, places = view.mdp, _places(view.mdp)
    if places is None:
        raise ModelError("Curves need states that are numbers; leave out kind=.")
    names = [axis.name for axis in mdp.about.axes] or variable_names(mdp.states) or ["state"]

    def name_axis(axis: Any) -> None:
        axis.set_label_text(canvas.literal(names[0]))
        axis.set_major_locator(canvas.round_ticks(places, "auto"))

    panels = curve_panels(view, places, np.arange(len(places)), name_axis)
    return Picture([panels], SIZE, stacked=True)


def curve_panels(
    view: View, places: Floats, states: Ints, name_axis: Callable[[Any], None], where: str = ""
) -> list[Panel]:
    """The values and the actions of `states`, given the place of every state along the axis."""
    label = view.value_name + canvas.infinite_note(view.values[states])
    states = states[np.argsort(places[states], kind="stable")]
    states = states[canvas.spaced(len(states), _MOST_POINTS)]

    def draw_values(axes: Any) -> None:
        values, ended = canvas.finite(view.values[states]), view.mdp.rows.terminal[states]
        if np.isfinite(values[~ended]).any():
            values[ended] = np.nan  # a terminal state's 0 is no part of the curve
        joined = np.isfinite(values[1:] - values[:-1]).any()
        marker = "o" if len(states) <= 60 or not joined else None
        axes.plot(places[states], values, color=_next_colour(axes), marker=marker, markersize=4)
        finish(axes, label, np.isnan(values).all() and "every value here is infinite")

    def draw_policy(axes: Any) -> None:
        _draw_actions(axes, view, places, states)
        idle = (view.actions[states] < 0).all() and "no action is taken here"
        finish(axes, canvas.literal(action_heading(view.mdp), 40), idle)

    def finish(axes: Any, label: str, excuse: Any) -> None:
        axes.set_ylabel(label)
        name_axis(axes.xaxis)
        canvas.plain_axes(axes)
        if excuse:
            canvas.say(axes, excuse)

    return [Panel("values", draw_values, where=where), Panel("policy", draw_policy, where=where)]


def _next_colour(axes: Any) -> str:
    curves = sum(line.get_color() != canvas.FAINT for line in axes.lines)
    return canvas.COLOURS[curves % len(canvas.COLOURS)]


def _draw_actions(axes: Any, view: View, places: Floats, states: Ints) -> None:
    mdp, heights = view.mdp, _numbers(view.mdp.actions)
    if heights is None or mdp.about.action_words or mdp.n_actions < 4:
        heights, ticks = np.arange(mdp.n_actions, dtype=float), canvas.spaced(mdp.n_actions, 12)
        axes.set_yticks(ticks, [canvas.action_label(mdp, action) for action in ticks])
        axes.set_ylim(-0.5, max(mdp.n_actions, 1) - 0.5)
    else:
        axes.yaxis.set_major_locator(canvas.round_ticks(heights, "auto"))
    shown, size = np.isin(mdp.rows.row_states, states), 5 if len(states) <= 60 else 3

    def dots(rows: Any, **style: Any) -> None:
        x, y = places[mdp.rows.row_states[rows]], heights[mdp.row_actions[rows]]
        axes.plot(x, y, "o", markersize=size, rasterized=len(x) > 500, **style)

    colour = _next_colour(axes)
    dots(view.likeliest & shown, color=colour, label=view.policy_name)
    if (others := view.likely & ~view.likeliest & shown).any():
        x, y = places[mdp.rows.row_states[others]], heights[mdp.row_actions[others]]
        areas = size**2 * view.odds[others]
        axes.scatter(x, y, areas, colour, alpha=0.55, linewidths=0, rasterized=len(x) > 500)
        note = "Smaller dots are less likely."
        axes.annotate(note, (1, 1), xycoords="axes fraction", ha="right", va="bottom", size=8)
    if (ties := view.ties & shown).any():
        dots(ties, color=canvas.FAINT, label="as good", zorder=1.5)
        axes.legend(frameon=False, fontsize=9, handletextpad=0)


def _places(mdp: MDP) -> Floats | None:
    axes = mdp.about.axes
    return _numbers(axes[0].points if len(axes) == 1 else mdp.states) if len(axes) < 2 else None


def _numbers(names: Sequence[Any]) -> Floats | None:
    """The names as numbers, even if a file gave them as text."""
    if isinstance(names, range):
        return np.arange(names.start, names.stop, names.step, dtype=float)
    if isinstance(names, Combinations) and len(names.variables) == 1:
        (column,) = names.columns().values()
        return None if column.dtype.kind == "U" else column.astype(float)
    try:
        numbers = np.array(names, float) if names and isinstance(names[0], Real | str) else None
    except (TypeError, ValueError):
        return None
    return numbers if numbers is not None and np.isfinite(numbers).all() else None
