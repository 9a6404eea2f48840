"""Actions as a picture's axis or colours: whole, or one variable at a time if there are many."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.patches import Patch

from mdpkit.display.pictures import canvas
from mdpkit.display.words import action_heading, level_text
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.coordinates import Coordinate, coordinates
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import Combinations

_MORE_COLOURS = *canvas.COLOURS, "#882255", "#332288"
_MOST_STEADY = 12  # actions that keep their colours from one picture to the next


class Scale(NamedTuple):
    """The *levels* of the actions, or of one of their variables."""

    heading: str
    levels: Ints  # each action's
    size: int  # how many levels
    label: Callable[[int], str]  # a level's
    numbers: Floats | None  # each level's, if they are numbers


def scales(mdp: MDP) -> list[Scale]:
    """A panel shows each."""
    variables = coordinates(mdp.actions) if mdp.n_actions > _MOST_STEADY else []
    return [*map(_of_variable, variables)] if len(variables) > 1 else [whole_scale(mdp)]


def whole_scale(mdp: MDP) -> Scale:
    heading, n = canvas.literal(action_heading(mdp), 40), mdp.n_actions
    numbers = None if mdp.about.action_words else as_numbers(mdp.actions)
    return Scale(heading, np.arange(n), n, partial(canvas.action_label, mdp), numbers)


def _of_variable(variable: Coordinate) -> Scale:
    name, levels, codes = variable
    numbers = levels.astype(float) if variable.numeric else None

    def label(level: int) -> str:
        return canvas.literal(level_text(levels[level]))

    return Scale(canvas.literal(name, 40), codes, len(levels), label, numbers)


def as_numbers(names: Sequence[Any]) -> Floats | None:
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


def draw_image(
    axes: Any, scale: Scale, actions: Ints, used: Ints | None = None, **placement: Any
) -> None:
    """A grid of actions in colour, with a legend for a few levels and a bar for many.

    Of many levels, only those of the `used` actions have a colour.
    """
    shown = np.arange(scale.size) if used is None else np.unique(scale.levels[used])
    coloured = np.arange(scale.size) if scale.size <= _MOST_STEADY else shown
    n = len(coloured)
    few = n <= len(_MORE_COLOURS if scale.numbers is None else canvas.COLOURS)
    colours: Colormap = ListedColormap(_MORE_COLOURS[: max(n, 1)])
    colours = colours if few else mpl.colormaps["Spectral_r"].resampled(n)
    places = np.searchsorted(coloured, np.append(scale.levels, 0)[actions])
    image = axes.imshow(
        np.ma.masked_where(actions < 0, places),
        cmap=colours.with_extremes(bad=canvas.BLANK),
        norm=Normalize(-0.5, max(n, 1) - 0.5),
        **placement,
    )
    if not few:
        ticks = canvas.spaced(n, 12)
        labels = [*map(scale.label, coloured[ticks].tolist())]
        canvas.colour_bar(axes, image, scale.heading).set_ticks(ticks, labels=labels)
        return
    key = [
        Patch(color=_MORE_COLOURS[i], label=scale.label(level))
        for i, level in enumerate(coloured.tolist())
        if level in shown
    ]
    key += [Patch(color=canvas.BLANK, label="(no choice)")] * bool((actions < 0).any())
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    axes.legend(handles=key, title=scale.heading, **beside)
