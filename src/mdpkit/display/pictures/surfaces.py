"""Values as a surface over two variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.display.pictures import canvas
from mdpkit.model.arrays import Floats
from mdpkit.model.coordinates import Coordinate

_MOST_FACETS = 100  # along a side


def covers(present: Any) -> bool:
    """Whether a surface would show nearly all of these cells: a facet needs its four corners."""
    facets = present[1:, 1:] & present[1:, :-1] & present[:-1, 1:] & present[:-1, :-1]
    rows, columns = (np.count_nonzero(present.any(axis=axis)) for axis in (1, 0))
    return bool(facets.any() and facets.sum() >= 0.85 * (rows - 1) * (columns - 1))


def draw_surface(axes: Any, plane: Sequence[Coordinate], heights: Floats) -> None:
    """`heights` has a row for each value of the first variable."""
    kept = [canvas.spaced(length, _MOST_FACETS) for length in heights.shape]
    places = [v.levels[at].astype(float) for v, at in zip(plane, kept, strict=True)]
    x, y = np.meshgrid(*places, indexing="ij")
    scale = canvas.value_scale(heights)
    style = {"cmap": canvas.VALUE_COLOURS, "norm": scale, "antialiased": False}
    axes.plot_surface(x, y, heights[np.ix_(*kept)], rstride=1, cstride=1, rasterized=True, **style)
    axes.set_zlim(scale.vmin, scale.vmax)
    axes.view_init(elev=28, azim=-125)
    axes.set_box_aspect(None, zoom=0.92)
    axes.tick_params(labelsize=8)
    for axis, variable, points in zip((axes.xaxis, axes.yaxis), plane, places, strict=True):
        axis.set_label_text(canvas.literal(variable.name))
        axis.set_major_locator(canvas.round_ticks(points, 5))
