"""Values and the policy along one or two named variables, with the others held fixed."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.patheffects import withStroke

from mdpkit.display.pictures import canvas, lines, surfaces
from mdpkit.display.pictures.actions import Scale, draw_image, scales
from mdpkit.display.pictures.layout import Panel, Picture
from mdpkit.display.slices import Slice
from mdpkit.display.view import View
from mdpkit.display.words import brief, level_text
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints
from mdpkit.model.coordinates import Coordinate

_MOST_SLICES, _MOST_MARKS, _MOST_COUNTED = 6, 24, 21
_OUTLINE = [withStroke(linewidth=1.5, foreground="white")]


def section_picture(
    view: View, _show: str | None, x: str | None = None, y: str | None = None, at: Any = None
) -> Picture:
    """Curves along one variable, or maps over two; a pair of panels for each slice."""
    whole = Slice.whole(view.mdp)
    if not whole.free:
        raise ModelError("x=, y= and at= name variables, but this model's states have none.")
    at = {} if at is None else at
    if not isinstance(at, Mapping):
        raise ModelError(f"at is {at!r}; give a dict, such as {{{whole.free[-1].name!r}: ...}}.")
    at = _by_parts(whole, at)
    axes = _axes(whole, x, y, at)
    parts = [_section(whole, axes, fixed) for fixed in _settings(at)]
    if len(axes) == 2:
        return _planes(view, whole, axes, parts, solid=False)
    places, name_axis = _places(axes[0])[axes[0].codes], partial(_name_axis, variable=axes[0])
    slices = [
        lines.curve_panels(view, places, np.flatnonzero(part.inside), name_axis, part.caption)
        for part in parts
    ]
    return Picture(slices, lines.SIZE, stacked=True)


def surface_picture(view: View, _show: str | None) -> Picture:
    """Over the first two variables. Any others are fixed, unless one is left, with two values."""
    whole = Slice.whole(view.mdp)
    if not fills_plane(whole):
        raise ModelError("A surface needs states that are tuples of numbers, and fill a grid.")
    return _planes(view, whole, whole.free[:2], _surface_slices(whole), solid=True)


def fills_plane(whole: Slice) -> bool:
    """Whether the first two variables are numbers that span a grid."""
    sides = [len(variable.levels) if variable.numeric else 0 for variable in whole.free[:2]]
    return len(sides) == 2 and min(sides) >= 3 and sides[0] * sides[1] <= 10 * len(whole.inside)


def is_smooth(view: View) -> bool:
    """Whether a surface would have no large holes."""
    whole = Slice.whole(view.mdp)
    return all(_has_surface(view, part) for part in _surface_slices(whole))


def _surface_slices(whole: Slice) -> list[Slice]:
    axes, rest = whole.free[:2], whole.free[2:]
    both = len(rest) == 1 and len(rest[0].levels) == 2
    settings = [{rest[0].name: level} for level in rest[0].levels] if both else [{}]
    return [_section(whole, axes, fixed) for fixed in settings]


def _heights(view: View, part: Slice) -> Floats:
    return np.asarray(np.append(canvas.finite(view.values), np.nan)[part.states()])


def _has_surface(view: View, part: Slice) -> bool:
    return surfaces.covers(~np.isnan(_heights(view, part)))


def _by_parts(whole: Slice, at: Mapping[str, Any]) -> dict[str, Any]:
    """A field that holds a cell may be fixed whole, by a tuple."""
    names, fixed = {variable.name for variable in whole.free}, dict[str, Any]()
    for name, value in at.items():
        split = f"{name}[0]" in names and isinstance(value, tuple)
        fixed |= {f"{name}[{i}]": v for i, v in enumerate(value)} if split else {name: value}
    return fixed


def _axes(whole: Slice, x: str | None, y: str | None, at: Mapping[str, Any]) -> list[Coordinate]:
    """By default those of a map, or else with the most values. `x` alone asks for curves."""
    named = [whole.variable(name).name for name in (x, y) if name is not None]
    named += [whole.variable(name).name for name in at]
    if len({*named}) < len(named):
        twice = max(named, key=named.count)
        raise ModelError(f"{twice} is given twice; a variable is x, or y, or fixed by at.")
    if x is None and y is None and (plane := whole.plane) and not {v.name for v in plane} & {*at}:
        return [*plane]
    spare = sorted((v for v in whole.free if v.name not in named), key=lambda v: -len(v.levels))
    if x is None and not spare:
        raise ModelError("No variable is left for the x axis; give x=, or fix fewer with at=.")
    axes = [spare.pop(0) if x is None else whole.variable(x)]
    if y is not None:
        axes.append(whole.variable(y))
    elif x is None and spare and len(spare[0].levels) > 1:
        axes.append(spare[0])
    return axes


def _settings(at: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A list of values asks for a slice at each."""
    lists = [v if isinstance(v, list | range | np.ndarray) else [v] for v in at.values()]
    chosen = [*itertools.islice(itertools.product(*lists), _MOST_SLICES + 1)]
    if not 0 < len(chosen) <= _MOST_SLICES:
        raise ModelError(f"at= must list from 1 to {_MOST_SLICES} slices.")
    return [dict(zip(at, values, strict=True)) for values in chosen]


def _section(part: Slice, axes: Sequence[Coordinate], fixed: Mapping[str, Any]) -> Slice:
    for name, value in fixed.items():
        part = part.at(name, value)
    for variable in part.free:
        if all(variable is not axis for axis in axes):
            part = part.at_usual(variable)
    return part


def _planes(
    view: View, whole: Slice, plane: Sequence[Coordinate], parts: list[Slice], solid: bool
) -> Picture:
    """Colours are scaled to the states of all the slices, so that those can be compared."""
    shown = np.flatnonzero(np.any([part.inside for part in parts], axis=0))
    used = np.unique(view.actions[shown])
    is_map = not solid and all(any(v is side for side in whole.plane or ()) for v in plane)
    is_map = is_map and all(v.levels.dtype.kind == "i" for v in plane)

    def draw(part: Slice, of_actions: Scale | None, axes: Any) -> None:
        if of_actions is None and axes.name == "3d" and solid:
            return surfaces.draw_surface(axes, plane, _heights(view, part))
        table, extent = _table(plane, np.flatnonzero(part.inside))
        placement = {"extent": extent, "origin": "lower", "interpolation": "nearest"}
        placement["aspect"] = "equal" if is_map else "auto"
        if of_actions is None:
            values = np.where(table < 0, np.nan, canvas.finite(view.values[table]))
            scale = canvas.value_scale(view.values[shown])
            image = axes.imshow(values, cmap=canvas.VALUE_COLOURS, norm=scale, **placement)
            canvas.colour_bar(axes, image)
            if np.isnan(values).all():
                canvas.say(axes, "every value here is infinite")
        else:
            actions = np.where(table < 0, -1, view.actions[table])
            draw_image(axes, of_actions, actions, used[used >= 0], **placement)
            if (actions < 0).all():
                canvas.say(axes, "no action is taken here")
        if is_map:
            _mark_ends(axes, view, plane)
        _name_axis(axes.xaxis, plane[0])
        _name_axis(axes.yaxis, plane[1])
        if of_actions and not is_map:
            _rule_cells(axes, plane)
        axes.yaxis.set_inverted(is_map and whole.is_row(plane[1]))
        return None

    def panels(part: Slice) -> list[Panel]:
        quantity = view.value_name + canvas.infinite_note(view.values[np.flatnonzero(part.inside)])
        raised = solid and _has_surface(view, part)
        return [
            Panel("values", partial(draw, part, None), quantity, part.caption, raised),
            *(
                Panel("policy", partial(draw, part, scale), view.actions_name, part.caption)
                for scale in scales(view.mdp)
            ),
        ]

    tall = is_map and len(plane[1].levels) > 1.3 * len(plane[0].levels)
    return Picture([*map(panels, parts)], (4, 5) if tall else (5, 3.8))


def _rule_cells(axes: Any, plane: Sequence[Coordinate]) -> None:
    """Where there are few, so that each can be looked up as in a table."""
    if all(map(_is_countable, plane)):
        for axis, variable in zip((axes.xaxis, axes.yaxis), plane, strict=True):
            axis.set_ticks(_places(variable)[1:] - 0.5, minor=True)
        axes.grid(which="minor", color="white", linewidth=0.6)
        axes.tick_params(which="minor", length=0)


def _is_countable(variable: Coordinate) -> bool:
    return len(variable.levels) <= _MOST_COUNTED and bool((np.diff(_places(variable)) == 1).all())


def _mark_ends(axes: Any, view: View, plane: Sequence[Coordinate]) -> None:
    """The cells of starts and goals, whatever their other variables, if they are few."""
    mdp, cells = view.mdp, np.column_stack([v.levels[v.codes] for v in plane])
    shape = np.ptp(cells, axis=0) + 1
    side = 72 * min(canvas.inches(axes) / shape)  # of a cell, in points
    for letter, marked in ("S", mdp.start), ("G", mdp.labels.get("goal")):
        found = np.unique(cells[marked[: len(cells)] > 0], axis=0) if marked is not None else ()
        for x, y in found if len(found) <= min(_MOST_MARKS, shape.prod() / 4) and side >= 5 else ():
            style = {"ha": "center", "va": "center_baseline", "weight": "bold", "color": canvas.INK}
            axes.text(x, y, letter, size=min(0.8 * side, 11), path_effects=_OUTLINE, **style)


def _table(plane: Sequence[Coordinate], states: Ints) -> tuple[Ints, list[float]]:
    """The state in each pixel, or -1, with the first variable across; and the edges."""
    # Levels too close to tell apart share a cell, so that no state falls between the pixels.
    cells, picks, spans = [], [], []
    for variable in plane:
        places = _places(variable)
        nearest, span = _pixels(places) if len(places) > 1 else ([0], places[0] + [-0.5, 0.5])
        seen, pick = np.unique(nearest, return_inverse=True)
        cells.append(np.searchsorted(seen, variable.codes[states]).clip(max=len(seen) - 1))
        picks.append(pick)
        spans += [*span]
    table = np.full([pick.max() + 1 for pick in picks], -1)
    table[tuple(cells)] = states
    return table[np.ix_(*picks)].T, spans


def _pixels(points: Floats) -> tuple[Ints, tuple[float, float]]:
    """The nearest point to each of a row of even pixels, and the span that they cover."""
    edges = np.interp(np.arange(len(points) - 1) + 0.5, np.arange(len(points)), points)
    span = 2 * points[0] - edges[0], 2 * points[-1] - edges[-1]
    centres = np.linspace(*span, 2 * canvas.MOST_PIXELS + 1)[1::2]
    return np.searchsorted(edges, centres), span


def _places(variable: Coordinate) -> Floats:
    return (variable.levels if variable.numeric else np.arange(len(variable.levels))).astype(float)


def _name_axis(axis: Any, variable: Coordinate) -> None:
    axis.set_label_text(canvas.literal(variable.name))
    places = _places(variable)
    crowded = len(places) > 7 or np.diff(places).min(initial=np.inf) < np.ptp(places) / 12
    if variable.numeric and crowded and not _is_countable(variable):
        axis.set_major_locator(canvas.round_ticks(places, 5 if places.max() >= 1e4 else 7))
        canvas.spell_out_thousands(axis)
        canvas.FittingTicks(axis)
        return
    ticks = canvas.spaced(len(places), _MOST_COUNTED if variable.numeric else 12)
    axis.set_tick_params(**({"labelsize": 8} if len(ticks) > 12 else {}))
    levels = variable.levels[ticks]
    words = [canvas.literal(brief(v, 4) if isinstance(v, float) else level_text(v)) for v in levels]
    width = sum(map(len, words)) if variable.numeric else len(words) * max(map(len, words))
    slanted = axis.axis_name == "x" and width > 42
    axis.set_ticks(places[ticks], words, **({"rotation": 30, "ha": "right"} if slanted else {}))
    if variable.numeric and not slanted:
        canvas.FittingTicks(axis)
