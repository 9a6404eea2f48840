"""Puts a picture's panels on a figure of its own, or on the user's axes."""

import textwrap
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdpkit.display.pictures import canvas
from mdpkit.display.view import Traits, contrast
from mdpkit.errors import ModelError


class Panel(NamedTuple):
    """What goes on one pair of axes."""

    shows: str  # "values", "policy" or "both"
    draw: Callable[[Any], None]
    title: str = ""
    where: str = ""  # the variables that are held fixed
    solid: bool = False  # drawn in three dimensions, if the axes have them


class Picture(NamedTuple):
    """`slices` each have the same panels, in a row. Those of curves are `stacked` instead, and all
    slices share their axes.
    """

    slices: list[list[Panel]]
    size: tuple[float, float]  # of one panel, in inches
    stacked: bool = False

    def only(self, show: str | None) -> "Picture":
        kept = [
            [p for p in panels if show in (None, p.shows) or p.shows == "both"]
            for panels in self.slices
        ]
        return self._replace(slices=kept)


def fill_figure(figure: Figure, picture: Picture, traits: Traits) -> None:
    (width, height), rows, columns = picture.size, len(picture.slices), len(picture.slices[0])
    if picture.stacked:
        rows, columns, width = columns, 1, width + 3
    figure.set_size_inches(width := max(width * columns, 5.6), height * rows + 0.6)
    if picture.stacked:
        stack = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
        for panels in picture.slices:
            for axes, panel in zip(stack, panels, strict=True):
                _draw_curve(axes, panel, {})
        _entitle(stack[0], [_compared(stack[0]).get("where", "")])
        for axes in stack:
            axes.label_outer()
    else:
        for place, panel in enumerate(chain(*picture.slices), 1):
            axes = figure.add_subplot(
                rows, columns, place, projection="3d" if panel.solid else None
            )
            panel.draw(axes)
            _entitle(axes, [panel.title, panel.where])
    figure.suptitle(_folded(_heading(traits), 0.9 * width), size=11)


def _draw_curve(axes: Any, panel: Panel, traits: Traits) -> None:
    before = len(axes.lines)
    panel.draw(axes)
    axes.lines[before].mdpkit_traits = {**traits, "where": panel.where}


def fill_axes(given: Any, picture: Picture, traits: Traits) -> None:
    """One pair of axes takes the first panel; several take a panel each."""
    listed = np.ravel(np.array(given, object)).tolist()
    panels = [panel for panels in picture.slices for panel in panels]
    if not listed or not all(isinstance(axes, Axes) for axes in listed):
        raise ModelError(f"ax is {given!r:.80}; give Matplotlib axes, as from plt.subplots().")
    if picture.stacked and len(listed) == 1:
        listed *= len(picture.slices)
    if len(listed) == len(picture.slices):
        panels = [panels[0] for panels in picture.slices]
    if len(listed) != len(panels):
        counts = " or ".join(map(str, sorted({len(picture.slices), len(panels)})))
        raise ModelError(f"This picture takes {counts} axes, but ax has {len(listed)}.")
    for axes, panel in zip(listed, panels, strict=True):
        own, last = traits, " where ".join(filter(None, [panel.title, panel.where]))
        if picture.stacked:
            _draw_curve(axes, panel, traits)
            own, last = _compared(axes), ""
        else:
            panel.draw(axes)
        # A sweep is mostly drawn beside others of its run, where its number is title enough.
        sweep = own.get("when", "").startswith("sweep")
        heading = [own["when"], own.get("where", "")] if sweep else _heading(own)
        _entitle(axes, [*heading, last])


def _compared(axes: Any) -> dict[str, str]:
    """Label the curves on these axes by what differs, and return what they share."""
    curves = [line for line in axes.lines if hasattr(line, "mdpkit_traits")]
    common, labels = contrast([line.mdpkit_traits for line in curves])
    if len(curves) > 1:
        for line, label in zip(curves, labels, strict=True):
            line.set_label(canvas.literal(label, 60))
        axes.legend(curves, [line.get_label() for line in curves], frameon=False, fontsize=9)
    return dict(common)


def _heading(traits: Traits) -> list[str]:
    rest = [words for key, words in traits.items() if key != "model" and words]
    return [traits.get("model", ""), ", ".join(rest)]


def entitle(axes: Any, traits: Traits) -> None:
    _entitle(axes, _heading(traits))


def _entitle(axes: Any, lines: list[str]) -> None:
    axes.set_title(_folded(lines, canvas.inches(axes)[0]), size=10)


def _folded(lines: list[str], inches: float) -> str:
    folded = [part for line in lines for part in textwrap.wrap(line, max(int(13 * inches), 20))[:3]]
    return "\n".join(canvas.literal(line, 200) for line in folded)
