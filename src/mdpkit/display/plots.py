"""Chooses the picture that suits a model."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from mdpkit.display.answer import Answer
from mdpkit.display.boards import map_of
from mdpkit.display.pictures import arrow_maps, canvas, graphs, layout, lines, rankings, sections
from mdpkit.display.pictures.convergence import curves_of, draw_convergence
from mdpkit.display.slices import Slice, has_variables
from mdpkit.display.view import View, answer_view
from mdpkit.errors import ModelError, naming_unknown_keywords
from mdpkit.model.variables import variable_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES: dict[str, Callable[..., layout.Picture]] = {
    "map": arrow_maps.map_picture,
    "surface": sections.surface_picture,
    "line": lines.line_picture,
    "graph": graphs.graph_picture,
    "ranking": rankings.ranking_picture,
    "section": sections.section_picture,
}


def plot_solution(answer: Answer, *, step: int = 0, **keywords: Any) -> Any:
    if step and answer.objective.horizon is None:
        raise ModelError(f"step is {step!r}, but without a horizon every step is the same.")
    return plot_view(answer_view(answer, step), **keywords)


@naming_unknown_keywords
def plot_view(
    view: View,
    *,
    kind: str | None = None,
    show: str | None = None,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, Any] | None = None,
    label: str | None = None,
    ax: Any = None,
    path: str | PathLike[str] | None = None,
) -> Any:
    """See `Solution.plot`."""
    axes = {name: given for name, given in {"x": x, "y": y, "at": at}.items() if given is not None}
    if axes and kind not in (None, "section"):
        raise ModelError(f"x=, y= and at= draw a section, not a {kind}; leave out kind=.")
    if show not in (None, "values", "policy"):
        raise ModelError(f'show is {show!r}; give "values" or "policy", or leave it out for both.')
    picture = _picture(view, "section" if axes else kind, show, **axes)
    traits = {**view.traits, "label": "" if label is None else str(label)}
    if ax is None:
        return canvas.painted(lambda figure: layout.fill_figure(figure, picture, traits), path)
    layout.fill_axes(ax, picture, traits)
    return canvas.saved_with(ax, path)


def plot_convergence(
    runs: Iterable[Any] | Mapping[str, Any],
    *,
    ax: Any = None,
    path: str | PathLike[str] | None = None,
) -> Any:
    """Draw how the largest change of a value falls, for several runs together.

    `runs` lists solutions and histories from `steps`, which are labelled by what differs between
    them, or maps your own labels to them. `ax`, `path` and the result are as for `Solution.plot`.
    """
    if ax is None:
        return canvas.painted(lambda figure: convergence_figure(figure, runs), path)
    draw_convergence(ax, *curves_of(runs))
    return canvas.saved_with(ax, path)


def convergence_figure(figure: "Figure", runs: Iterable[Any]) -> "Figure":
    curves, common = curves_of(runs)
    figure.set_size_inches(7, 4 + 0.2 * len(curves) * (len(curves) > 2))  # with the legend below
    draw_convergence(figure.add_subplot(), curves, common)
    return figure


def figure_of(view: View, show: str | None = None) -> "Figure":
    """The picture that suits the model, unknown to pyplot."""
    figure = canvas.new_figure()
    layout.fill_figure(figure, _picture(view, None, show), view.traits)
    return figure


def _picture(view: View, kind: str | None, show: str | None, **axes: Any) -> layout.Picture:
    if kind is not None and kind not in _PICTURES:
        raise ModelError(f"There is no picture {kind!r}; choose from {', '.join(_PICTURES)}.")
    return _PICTURES[kind or suitable_kind(view)](view, show, **axes).only(show)


def suitable_kind(view: View) -> str:
    """The picture that is drawn by default."""
    mdp = view.mdp
    if map_of(mdp):
        return "map"
    if variable_names(mdp.states) or (has_variables(mdp) and isinstance(mdp.states, range)):
        return "section"
    if mdp.n_states <= graphs.FEW_STATES:
        return "graph"
    if sections.fills_plane(Slice.whole(mdp)):
        return "surface" if sections.is_smooth(view) else "section"
    if lines.is_curve(view):
        return "line"
    return "graph" if graphs.is_legible(view) else "ranking"
