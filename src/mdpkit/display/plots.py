"""Chooses the picture that suits a model."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from mdpkit.display import grids
from mdpkit.display.answer import Answer
from mdpkit.display.pictures import (
    arrow_maps,
    canvas,
    convergence,
    graphs,
    lines,
    rankings,
    sections,
    surfaces,
)
from mdpkit.display.pictures.lattices import lattice_of
from mdpkit.display.words import printable, question
from mdpkit.errors import ModelError
from mdpkit.model.variables import variable_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAINTERS: dict[str, Callable[..., None]] = {
    "map": arrow_maps.draw_map,
    "surface": surfaces.draw_surface,
    "line": lines.draw_line,
    "graph": graphs.draw_graph,
    "ranking": rankings.draw_ranking,
    "section": sections.draw_sections,
}


def plot_solution(
    answer: Answer,
    *,
    kind: str | None = None,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, Any] | None = None,
    path: str | PathLike[str] | None = None,
) -> "Figure":
    """Draw the values and the policy; with a horizon, those of the first step.

    `kind` is "map", "surface", "line", "graph", "ranking" or "section"; by default, whichever suits
    the model. A section is along the variable `x`, or over `x` and `y`; `at` fixes others, each at
    a value or at several. The figure is saved to `path`, or else left with pyplot for `plt.show()`.
    """
    axes = {name: given for name, given in {"x": x, "y": y, "at": at}.items() if given is not None}
    if axes and kind not in (None, "section"):
        raise ModelError(f"x=, y= and at= draw a section, not a {kind}; leave out kind=.")
    return canvas.painted(lambda figure: draw_solution(figure, answer, kind, **axes), path)


def plot_convergence(
    runs: Iterable[Answer] | Mapping[str, Any], *, path: str | PathLike[str] | None = None
) -> "Figure":
    """Draw the residual after each iteration, for several runs together.

    `runs` lists solutions, or maps labels to solutions or to histories from `steps`.
    """
    labelled = runs.items() if isinstance(runs, Mapping) else [(run.method, run) for run in runs]
    curves = [(label, _residuals(run)) for label, run in labelled]
    return canvas.painted(lambda figure: convergence.draw_convergence(figure, curves), path)


def _residuals(run: Any) -> Any:
    return [sweep.change for sweep in run] if isinstance(run, list) else run.residuals


def draw_solution(figure: "Figure", answer: Answer, kind: str | None = None, **axes: Any) -> None:
    """Fill `figure` with the chosen picture, and give it a title."""
    if kind is not None and kind not in _PAINTERS:
        raise ModelError(f"There is no picture {kind!r}; choose from {', '.join(_PAINTERS)}.")
    _PAINTERS["section" if axes else kind or suitable_kind(answer)](figure, answer, **axes)
    about = answer.mdp.about
    name = printable(about.name, 50) + f", {about.stand_in}" * about.approximate
    asked = question(answer.objective, answer.optimal, bool(answer.limits))
    asked += ", first step" * (not answer.stationary)
    figure.suptitle(f"{canvas.literal(name, 70)}\n{canvas.literal(asked, 75)}".strip(), size=11)


def suitable_kind(answer: Answer) -> str:
    """The picture that `plot_solution` draws by default."""
    mdp = answer.mdp
    if grids.has_map(mdp):
        return "map"
    if variable_names(mdp.states):
        return "section"
    if mdp.n_states <= graphs.FEW_STATES:
        return "graph"
    if lattice_of(mdp):
        return "surface"
    if lines.is_curve(answer):
        return "line"
    return "graph" if mdp.n_states <= graphs.MOST_STATES else "ranking"
