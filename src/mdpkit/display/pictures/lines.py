"""Values and actions as curves over a line of numbered states."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mdpkit.display.pictures import canvas
from mdpkit.display.pictures.actions import Scale, as_numbers, scales
from mdpkit.display.pictures.layout import Panel, Picture
from mdpkit.display.view import View
from mdpkit.display.words import action_heading
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.export import pair_table
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import variable_names

SIZE = 4.5, 2.5  # of a panel, in inches
_MOST_POINTS = 2000
_DASHES = "-", "--", ":", "-."
_MOST_CHANCES = len(_DASHES)  # actions whose probabilities are drawn as curves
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

    def draw_policy(scale: Scale, axes: Any) -> None:
        if view.uneven and view.mdp.n_actions <= _MOST_CHANCES:
            _draw_chances(axes, view, places, states)
            return finish(axes, "probability", None)
        _draw_actions(axes, view, scale, places, states)
        idle = (view.actions[states] < 0).all() and "no action is taken here"
        return finish(axes, scale.heading, idle)

    def finish(axes: Any, label: str, excuse: Any) -> None:
        axes.set_ylabel(label)
        name_axis(axes.xaxis)
        canvas.plain_axes(axes)
        if excuse:
            canvas.say(axes, excuse)

    policy = [Panel("policy", partial(draw_policy, s), where=where) for s in scales(view.mdp)]
    return [Panel("values", draw_values, where=where), *policy]


def _next_colour(axes: Any) -> str:
    used = {line.get_color() for line in axes.lines} - {canvas.FAINT}
    return canvas.COLOURS[len(used) % len(canvas.COLOURS)]


def _draw_chances(axes: Any, view: View, places: Floats, states: Ints) -> None:
    mdp, colour = view.mdp, _next_colour(axes)
    chances = np.where(view.actions[:, None] < 0, np.nan, pair_table(mdp, view.weights))[states]
    curves = [
        axes.plot(
            places[states], chance, dashes, color=colour, marker="o" * (len(states) <= 60), ms=3
        )[0]
        for chance, dashes in zip(chances.T, _DASHES, strict=False)
    ]
    axes.set_ylim(-0.03, 1.03)
    if len(axes.lines) == len(curves):
        labels = [canvas.action_label(mdp, action) for action in range(mdp.n_actions)]
        title = canvas.literal(action_heading(mdp), 40)
        axes.legend(curves, labels, title=title, frameon=False, fontsize=9)


def _draw_actions(axes: Any, view: View, scale: Scale, places: Floats, states: Ints) -> None:
    mdp = view.mdp
    if scale.numbers is None or scale.size < 4:
        heights, ticks = scale.levels.astype(float), canvas.spaced(scale.size, 12)
        axes.set_yticks(ticks, [*map(scale.label, ticks.tolist())])
        axes.set_ylim(-0.5, max(scale.size, 1) - 0.5)
    else:
        heights = scale.numbers[scale.levels]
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
        axes.legend(handles=axes.lines[-1:], frameon=False, fontsize=9, handletextpad=0)


def _places(mdp: MDP) -> Floats | None:
    axes = mdp.about.axes
    return as_numbers(axes[0].points if len(axes) == 1 else mdp.states) if len(axes) < 2 else None
