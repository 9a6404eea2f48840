"""Puts a picture's panels on a figure of its own, or on the user's axes."""

import textwrap
from collections.abc import Callable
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
    """`slices` each have the same panels, which stand side by side unless they are `stacked`."""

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
    grid: list[Any] = [*zip(*picture.slices, strict=True)] if picture.stacked else picture.slices
    rows, columns = len(grid), len(grid[0])
    width, height = picture.size
    width = max(width * columns + 3 * picture.stacked, 5.6)
    figure.set_size_inches(width, height * rows + 0.6)
    cells, made = figure.add_gridspec(rows, columns), dict[tuple[int, int], Axes]()
    for row, column in np.ndindex(rows, columns):
        panel = grid[row][column]
        style: dict[str, Any] = {"projection": "3d" if panel.solid else None}
        if picture.stacked:
            style = {"sharex": made.get((0, 0)), "sharey": made.get((row, 0))}
        axes = made[row, column] = figure.add_subplot(cells[row, column], **style)
        panel.draw(axes)
        _entitle(axes, [panel.title, "" if picture.stacked and row else panel.where])
        if picture.stacked:
            axes.label_outer()
    figure.suptitle(_folded(_heading(traits), 0.9 * width), size=11)


def fill_axes(given: Any, picture: Picture, traits: Traits) -> None:
    """One pair of axes takes the first panel; several take a panel each."""
    listed = np.ravel(np.array(given, object)).tolist()
    panels = [panel for panels in picture.slices for panel in panels]
    if not listed or not all(isinstance(axes, Axes) for axes in listed):
        raise ModelError(f"ax is {given!r:.80}; give Matplotlib axes, as from plt.subplots().")
    if len(listed) == len(picture.slices):
        panels = [panels[0] for panels in picture.slices]
    if len(listed) != len(panels):
        counts = " or ".join(map(str, sorted({len(picture.slices), len(panels)})))
        raise ModelError(f"This picture takes {counts} axes, but ax has {len(listed)}.")
    for axes, panel in zip(listed, panels, strict=True):
        before = len(axes.lines)
        panel.draw(axes)
        own, last = traits, " where ".join(filter(None, [panel.title, panel.where]))
        if picture.stacked:
            axes.lines[before].mdpkit_traits, last = {**traits, "where": panel.where}, ""
            own = _compared(axes)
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
