"""A trade-off, and below it the prices at which the best policy changes."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from mdpkit.display.frontier import Trade
from mdpkit.display.pictures import canvas
from mdpkit.display.words import brief

_MOST_MARKERS, _MOST_LABELS = 60, 12
_LABEL_GAP = 0.06  # of the picture, between two corners that both show their number


def draw_frontier(figure: Figure, trade: Trade) -> None:
    first, second = (canvas.literal(name) for name in trade.names)
    xs, ys, several = np.array(trade.seconds), np.array(trade.firsts), len(trade.corners) > 1
    figure.set_size_inches(7, 6 if several else 4)
    panels = figure.subplots(
        1 + several, sharex=True, squeeze=False, height_ratios=[5, 2.5][: 1 + several]
    )[:, 0]
    marker = "o" if len(xs) <= _MOST_MARKERS else None
    label = "best policies, numbered as listed" if marker else f"{len(xs):,} best policies"
    panels[0].plot(xs, ys, color=canvas.COLOURS[0], marker=marker, markersize=5, label=label)
    side = "lower" if trade.aims[0] == "high" else "upper", trade.aims[1] == "low"
    panels[0].legend(loc=f"{side[0]} {'right' if side[1] else 'left'}", frameon=False)
    panels[0].margins(0.06, 0.1)
    if marker:
        _number_corners(panels[0], xs, ys, trade.aims)
    panels[0].set_ylabel(f"{first} ({trade.aims[0]}er is better)")
    panels[-1].set_xlabel(f"{second} ({trade.aims[1]}er is better)")
    if several:
        _draw_prices(panels[1], xs, np.array(trade.changes), trade.aims[1] == "low")
        panels[1].set_title("The best policy changes at these prices", loc="left", size=10)
        panels[1].set_ylabel(f"price of {second}\nin {first}")
    for axes in panels:
        canvas.plain_axes(axes)
    figure.align_ylabels()
    name = canvas.literal(trade.corners[0].mdp.about.title or "", 70)
    asked = f"{first} against {second}\n{canvas.literal(trade.question, 75)}"
    figure.suptitle(f"{name}: {asked}" if name else asked, size=11)


def _number_corners(axes: Any, xs: Any, ys: Any, aims: tuple[str, str]) -> None:
    """As they are numbered in the list, on the side that no policy reaches."""
    places = np.column_stack([xs / (np.ptp(xs) or 1), ys / (np.ptp(ys) or 1)])
    better = np.array([1 if aim == "high" else -1 for aim in aims[::-1]])
    outward = better * (
        abs(np.gradient(places, axis=0))[:, ::-1] if len(xs) > 1 else np.ones((1, 2))
    )
    offsets = 11 * outward / np.hypot(*outward.T)[:, None]
    shown = [0]
    for corner in range(1, len(xs)):
        apart = np.hypot(*(places[[shown[-1], -1]] - places[corner]).T) >= _LABEL_GAP
        if apart[0] and (apart[1] or corner == len(xs) - 1):
            shown.append(corner)
    for corner in shown:
        axes.annotate(
            str(corner),
            (xs[corner], ys[corner]),
            offsets[corner],
            textcoords="offset points",
            ha="center",
            va="center_baseline",
            color=canvas.INK,
            size=9,
        )


def _draw_prices(axes: Any, xs: Any, prices: Any, falling: bool) -> None:
    """Each is the slope of the line above it."""
    axes.stairs(prices, xs, baseline=None, color=canvas.COLOURS[1], linewidth=2)
    axes.margins(y=0.2)
    if logarithmic := prices.max() > 30 * prices.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda price, _: brief(price)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.3 * prices.max())
    low, high = np.log(axes.get_ylim()) if logarithmic else axes.get_ylim()
    heights = ((np.log(prices) if logarithmic else prices) - low) / (high - low)
    # A label begins above its step's dearer end, where the steps that follow leave room for it.
    ends, shown = xs[:-1] if falling else xs[1:], list[int]()
    for edge in np.argsort(-np.diff(xs)) if len(prices) <= _MOST_LABELS else ():
        near = abs(ends[shown] - ends[edge]) < 2 * _LABEL_GAP * np.ptp(xs)
        if (near & (abs(heights[shown] - heights[edge]) < 0.09)).any():
            continue
        shown.append(edge)
        axes.annotate(
            brief(prices[edge]),
            (ends[edge], prices[edge]),
            (3 if falling else -3, 3),
            textcoords="offset points",
            ha="left" if falling else "right",
            color=canvas.INK,
            size=9,
        )
