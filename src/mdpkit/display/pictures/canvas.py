"""What all pictures share: figures, colours, and text that stays text."""

import io
import warnings
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import Locator, MaxNLocator, ScalarFormatter

from mdpkit.display.words import action_name, printable
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.sources.atomic import atomic_path

INK, FAINT, BLANK = "#1c2430", "#b4bcc8", "#e4e7ec"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"
VALUE_COLOURS = mpl.colormaps["viridis"].with_extremes(bad=BLANK)
MOST_PIXELS = 400  # along one side of a heat map; a larger one is sampled


class _ShownOnce(Figure):
    def _repr_mimebundle_(self, **_: Any) -> None:
        """A notebook shows a cell's result, and then again every figure that pyplot holds."""
        from matplotlib import pyplot

        if "inline" in pyplot.get_backend():
            pyplot.close(self)


def new_figure() -> Figure:
    """A figure that pyplot knows nothing of, so that it needs no screen and no closing."""
    return _ShownOnce(layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.08))


def painted(paint: Callable[[Figure], object], path: str | PathLike[str] | None) -> Figure:
    """A figure filled by `paint`: saved if there is a `path`, and else ready to show."""
    paint(figure := new_figure())
    if path is None:
        from matplotlib import pyplot

        return pyplot.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]
    _save(figure, path)
    return figure


def saved_with(axes: Any, path: str | PathLike[str] | None) -> Any:
    """The user's own axes, whose whole figure is saved if there is a `path`."""
    if path is not None:
        _save(np.ravel(np.array(axes, object))[0].get_figure(root=True), path)
    return axes


def _save(figure: Figure, path: str | PathLike[str]) -> None:
    if (format := Path(path).suffix[1:].lower()) not in FigureCanvasBase.get_supported_filetypes():
        raise ModelError(f"Cannot draw to {path}. End the name with .png, .svg or .pdf.")
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=150, format=format)


def inches(axes: Any) -> Floats:
    """The width and height of the axes, before any layout has moved them."""
    return np.asarray(
        axes.get_position(original=True).size * axes.figure.bbox.size / axes.figure.dpi
    )


def svg_of(figure: Figure) -> bytes:
    """The figure with its text as text, so that the browser's fonts draw names in any script."""
    stream = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="svg", dpi=120, metadata={"Date": None})
    return stream.getvalue()


def literal(name: Any, longest: int = 24) -> str:
    """A user's text for Matplotlib, which would read what stands between two `$` as a formula."""
    return printable(name, longest).replace("$", r"\$")


def action_label(mdp: MDP, action: int) -> str:
    return literal(action_name(mdp, action))


def finite(values: Floats) -> Floats:
    """With gaps, which Matplotlib leaves blank, in place of infinities."""
    return np.where(np.isfinite(values), values, np.nan)


def value_scale(values: Floats) -> Normalize:
    """Spreads the finite values over the colours, but not their rounding errors."""
    shown = values[np.isfinite(values)]
    low, high = (float(shown.min()), float(shown.max())) if len(shown) else (0.0, 0.0)
    if high - low <= 1e-6 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    return Normalize(low, high)


def infinite_note(values: Floats) -> str:
    """Words for an axis that leaves infinite values out."""
    count = np.count_nonzero(np.isinf(values))
    return f" ({count:,} infinite, not drawn)" if count else ""


def rgba(colour: str) -> Floats:
    return np.array(mpl.colors.to_rgba(colour))


def inks_on(colours: Any) -> Any:
    """Dark or white, whichever reads better on each RGBA colour."""
    return np.where(np.dot(colours, [0.3, 0.59, 0.11, 0]) > 0.5, INK, "white")


def say(axes: Any, text: str) -> None:
    """Why a panel is empty."""
    axes.text(0.5, 0.5, text, ha="center", color=INK, transform=axes.transAxes)


def round_ticks(places: Floats, most: Any) -> MaxNLocator:
    whole = bool((places % 1 == 0).all())
    return MaxNLocator(most, integer=whole, steps=[1, 2, 5, 10], min_n_ticks=1)


def colour_bar(axes: Any, image: Any, label: str = "") -> Any:
    """As tall as the axes, whatever their aspect."""
    beside = axes.inset_axes([1.03, 0, 0.04, 1])
    bar = axes.figure.colorbar(image, cax=beside, label=label)
    bar.outline.set_visible(False)
    beside.tick_params(labelsize=9)
    spell_out_thousands(beside.yaxis)
    FittingTicks(beside.yaxis)
    return bar


def plain_axes(axes: Any) -> None:
    """Only two spines, and a light grid."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=BLANK)
    axes.set_axisbelow(True)
    for axis in axes.xaxis, axes.yaxis:
        spell_out_thousands(axis)


def spell_out_thousands(axis: Any) -> None:
    """Matplotlib's own "1e7" in a corner is easily missed."""
    large = 1e4 <= np.abs(axis.get_view_interval()).max() < 1e10
    if large and type(axis.get_major_formatter()) is ScalarFormatter:
        axis.set_major_formatter("{x:,.12g}")


class FittingTicks(Locator):
    """Takes over an axis's ticks, and shows those whose labels have room once it is laid out."""

    def __init__(self, axis: Any) -> None:
        self._wanted = axis.get_major_locator()
        axis.set_major_locator(self)

    def set_params(self, **given: Any) -> None:
        """For a user's `locator_params`."""
        self._wanted.set_params(**given)

    def __call__(self) -> Any:
        axis: Any = self.axis
        places, flat = np.asarray(self._wanted()), axis.axis_name == "x"
        low, high = sorted(axis.get_view_interval())
        if len(places := places[(low <= places) & (places <= high)]) < 2:
            return places
        letters = max(map(len, axis.get_major_formatter().format_ticks(places)))
        label = axis.majorTicks[0].label1.get_size() * (0.64 * letters + 0.3 if flat else 1.1)
        length = axis.axes.bbox.size[int(not flat)] * 72 / axis.figure.dpi  # in points, as above
        gap = length * abs(np.diff(places)).min() / (high - low)
        return places[:: int(label / max(gap, 1e-9)) + 1]


def spaced(count: int, most: int) -> Ints:
    """Evenly spaced positions below `count`: all of them, or at most `most`."""
    return np.arange(0, count, max(1, -(-count // most)))
