"""States from best to worst: the picture for a model with no shape of its own."""

from typing import Any

import numpy as np

from mdpkit.display.pictures import canvas
from mdpkit.display.pictures.layout import Panel, Picture
from mdpkit.display.view import View
from mdpkit.display.words import brief, state_name
from mdpkit.model.arrays import Ints

_MOST_BARS = 40
_MOST_POINTS = 1000
_MOST_ACTIONS = 12


def ranking_picture(view: View, _show: str | None) -> Picture:
    order = np.argsort(view.values if view.minimize else -view.values, kind="stable")
    if len(order) <= _MOST_BARS:
        bars = Panel("both", lambda axes: _draw_bars(axes, view, order))
        return Picture([[bars]], (8, 0.8 + 0.24 * len(order)))
    values = Panel("values", lambda axes: _draw_ranks(axes, view, order))
    return Picture(
        [[values, Panel("policy", lambda axes: _draw_action_counts(axes, view))]], (4.5, 3.4)
    )


def _draw_ranks(axes: Any, view: View, order: Ints) -> None:
    ranks = np.linspace(0, len(order) - 1, min(len(order), _MOST_POINTS)).astype(int)
    axes.plot(ranks + 1, canvas.finite(view.values[order[ranks]]), color=canvas.COLOURS[0])
    label = view.value_name + canvas.infinite_note(view.values)
    axes.set(xlabel="states, from best to worst", ylabel=label)
    canvas.plain_axes(axes)
    if not np.isfinite(view.values).any():
        canvas.say(axes, "every value here is infinite")


def _draw_bars(axes: Any, view: View, order: Ints) -> None:
    mdp, policy, values = view.mdp, view.actions, view.values[order]
    bars = axes.barh(np.arange(len(order)), np.nan_to_num(canvas.finite(values)), color="#56b4e9")
    axes.bar_label(bars, [brief(value, 4) for value in values], padding=3, size=8)
    axes.set_yticks(
        range(len(order)), [canvas.literal(_compact(state_name(mdp, s)), 48) for s in order]
    )
    axes.set(xlabel=view.value_name, ylim=(len(order) - 0.4, -0.6), xmargin=0.12)
    actions = axes.secondary_yaxis("right")
    actions.set_yticks(range(len(order)), [canvas.action_label(mdp, a) for a in policy[order]])
    actions.set_ylabel("likeliest " * view.mixed + "action")
    canvas.plain_axes(axes)


def _compact(name: str) -> str:
    """The names of boards differ only in a few cells, which may be the last."""
    return name.replace(", ", ",") if len(name) > 24 else name


def _draw_action_counts(axes: Any, view: View) -> None:
    mdp, taken = view.mdp, view.taken
    counts = np.bincount(mdp.row_actions[taken], view.weights[taken], mdp.n_actions)
    common = np.argsort(-counts, kind="stable")[:_MOST_ACTIONS]
    axes.barh(np.arange(len(common)), counts[common], color=canvas.COLOURS[1])
    axes.set_yticks(range(len(common)), [canvas.action_label(mdp, action) for action in common])
    axes.invert_yaxis()
    axes.set(xlabel="states that take it" + ", on average" * view.mixed, ylabel="action")
    canvas.plain_axes(axes)
