"""Residuals falling, sweep by sweep or iteration by iteration."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from mdpkit.display.answer import question
from mdpkit.display.pictures import canvas, layout
from mdpkit.display.sweeps import sweep_traits, sweeps_done
from mdpkit.display.view import Traits, contrast, model_name
from mdpkit.display.words import method_name, work_done
from mdpkit.errors import ModelError

_MOST_POINTS = 1000


class Curve(NamedTuple):
    label: str
    numbers: Sequence[int]
    residuals: Sequence[float]
    work: str  # how many of what
    plain: bool  # the book's sweeps, and not the solver's iterations


def curves_of(runs: Iterable[Any] | Mapping[str, Any]) -> tuple[list[Curve], Traits]:
    """A curve for each solution or history, and what they all have in common."""
    listed = [*runs.values()] if isinstance(runs, Mapping) else runs
    listed = [*listed] if isinstance(listed, Iterable) else [listed]
    if listed and all(hasattr(run, "change") for run in listed):  # one history
        listed = [listed]
    found = [*map(_curve, listed)]
    traits = [dict(traits) for _, traits in found]
    if len({curve.plain for curve, _ in found}) > 1:  # only in this can both kinds be compared
        for each, run in zip(traits, listed, strict=True):
            discount = run[0].mdp.discount if isinstance(run, list) else run.objective.discount
            each |= {"question": f"discount {discount:.15g}" * (discount < 1), "tol": ""}
            each["method"] = "solver's " * (not isinstance(run, list)) + each["method"]
    common, labels = contrast(traits)
    if isinstance(runs, Mapping):
        labels = [method_name(str(label)) for label in runs]
    curves = [curve._replace(label=label) for (curve, _), label in zip(found, labels, strict=True)]
    return curves, {key: words for key, words in common.items() if key != "tol"}


def _curve(run: Any) -> tuple[Curve, Traits]:
    if isinstance(run, list) and run and all(hasattr(sweep, "change") for sweep in run):
        numbers, changes = [sweep.number for sweep in run], [sweep.change for sweep in run]
        work = sweeps_done(run[-1], "plain sweep")
        return Curve("", numbers, changes, work, True), sweep_traits(run[0])
    if not hasattr(run, "residuals"):
        raise ModelError(f"A run is a solution, or a history from steps, but one is {run!r:.60}.")
    numbers_, work = range(1, len(run.residuals) + 1), work_done(run.method, run.iterations)
    return Curve("", numbers_, run.residuals, work, False), {
        "model": model_name(run.mdp),
        "method": method_name(run.method),
        "question": question(run),
        "tol": f"tol {run.tol:g}",
    }


def draw_convergence(axes: Any, curves: Sequence[Curve], common: Traits) -> None:
    """A residual of 0, which a logarithmic axis cannot show, runs off the bottom."""
    both = len({curve.plain for curve in curves}) > 1
    dotted = all(len(curve.residuals) <= 50 for curve in curves)
    for curve, colour in zip(curves, cycle(canvas.COLOURS)):
        count, label = len(curve.residuals), canvas.literal(curve.label, 70)
        shown = np.union1d(np.arange(count)[:20], canvas.spaced(count, _MOST_POINTS))
        axes.plot(
            np.array(curve.numbers)[shown],
            canvas.finite(np.array(curve.residuals, float)[shown]),
            color=colour,
            linestyle="--" if both and not curve.plain else "-",
            marker="o" if dotted or count == 1 else None,
            markersize=4,
            label=f"{label} ({curve.work})" if label else curve.work,
        )
    if any(0 < residual < np.inf for curve in curves for residual in curve.residuals):
        axes.set_yscale("log")
    units = {"plain sweeps" if curve.plain else "the solver's iterations" for curve in curves}
    axes.set(xlabel=", or ".join(sorted(units)) + " (dashed)" * both)
    axes.set(ylabel="largest change of a value")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if curves:
        labels = [line.get_label() for line in axes.lines]
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15)} if len(curves) > 2 else {}
        axes.legend(axes.lines, labels, fontsize=9, edgecolor="none", **below)
    layout.entitle(axes, common)
    canvas.plain_axes(axes)
