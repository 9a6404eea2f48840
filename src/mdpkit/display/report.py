"""An answer as HTML: one self-contained page, or a fragment for a notebook."""

import base64
import functools
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from mdpkit.display.answer import Answer
from mdpkit.display.boards import map_of
from mdpkit.display.pictures.canvas import new_figure, svg_of
from mdpkit.display.plots import convergence_figure, figure_of
from mdpkit.display.summary import Summary
from mdpkit.display.tables import ends_of
from mdpkit.errors import ModelError
from mdpkit.sources.atomic import atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REPORT_ROWS = 1000
_NOTEBOOK_ROWS = 12
_FEW_ITERATIONS = 5
_GROUP_ROWS, _GROUP_WIDTH = 24, 90


def write_report(summary: Summary, path: str | PathLike[str]) -> None:
    """The answer, its bound, the pictures and the table. A large table keeps only its ends."""
    if Path(path).suffix.lower() not in ("", ".html", ".htm"):
        raise ModelError(f"Cannot write {path}: a report is a web page. End the name with .html.")
    answer, view = summary.answer, summary.view
    pictures = {"picture": figure_of(view)}
    if summary.best is not None and summary.loses:
        traits = {**view.traits, "question": "the policy's loss against the optimum"}
        lost = replace(view, values=summary.loss, minimize=True, value_name="loss", traits=traits)
        pictures["loss"] = figure_of(lost, "values")
    if (
        sum(residual > 0 for residual in answer.residuals) >= _FEW_ITERATIONS
        and not answer.objective.horizon
    ):
        pictures["convergence"] = convergence_figure(new_figure(), [answer])
    page = _render("report.html", summary, _REPORT_ROWS, pictures)
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def notebook_html(answer: Answer) -> str:
    """The facts, with the picture where there is a map, and else a short table."""
    summary = Summary(answer)
    pictures = {"picture": figure_of(summary.view)} if map_of(answer.mdp) else {}
    return _render("notebook.html", summary, _NOTEBOOK_ROWS, pictures)


def _render(template: str, summary: Summary, rows: int, pictures: dict[str, "Figure"]) -> str:
    n_states = summary.answer.mdp.n_states
    states = ends_of(n_states, rows)
    page = _templates().get_template(template)
    return page.render(
        summary=summary,
        groups=summary.groups(_GROUP_ROWS, _GROUP_WIDTH),
        columns=summary.columns(states),
        left_out=n_states - len(states) + 1 if None in states else 0,
        **{name: _data_url(pictures.get(name)) for name in ("picture", "loss", "convergence")},
    )


def _data_url(figure: Any) -> str | None:
    return figure and f"data:image/svg+xml;base64,{base64.b64encode(svg_of(figure)).decode()}"


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("mdpkit.display"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
