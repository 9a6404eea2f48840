"""`mdpkit solve` and `mdpkit evaluate`."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdpkit.api.solution import Solution
from mdpkit.api.solve import evaluate, solve
from mdpkit.cli import launcher, terminal
from mdpkit.cli.choices import choices_json
from mdpkit.cli.side_files import TABLES, PolicyFile, check_output, steps_in
from mdpkit.cli.source import Source
from mdpkit.cli.terminal import json_numbers
from mdpkit.cli.watch import Watching, show_sweeps, sweeps_json, watched_sweeps
from mdpkit.display.answer import Answer, shortfall
from mdpkit.display.summary import Summary, ignores_step_limit
from mdpkit.display.text import is_abridged, summary_text
from mdpkit.errors import MDPError, ModelError


class Outputs(NamedTuple):
    """Where the answer goes."""

    as_json: bool
    table: Path | None
    report: Path | None
    picture: Path | None
    force: bool


def answer(
    source: Source,
    given: PolicyFile,
    evaluating: bool,
    keywords: dict[str, Any],
    outputs: Outputs,
    watching: Watching | None,
) -> None:
    """Check the outputs, solve or evaluate, write the files, and print the answer."""
    if evaluating and given.name is None:
        raise ModelError("Say what to evaluate: --policy FILE, or --policy uniform.")
    inputs, comm = (source.name, given.name), launcher.team()
    with launcher.agreeing(comm):
        if not launcher.is_follower(comm):
            check_output(outputs.table, inputs, TABLES, outputs.force)
            check_output(outputs.report, inputs, (".html", ".htm"))
            check_output(outputs.picture, inputs, (".png", ".svg", ".pdf"))
        if watching and comm:
            raise ModelError(
                "--steps needs the whole model in one process; run it without mpiexec."
            )

    model, mdp = launcher.model_for(source, comm)
    with launcher.agreeing(comm):
        policy = given.read(mdp)
    if evaluating and keywords["horizon"] is None:
        keywords["horizon"] = steps_in(policy)
    keywords |= {"progress": sys.stderr.isatty(), "comm": comm}
    history = watching and watched_sweeps(mdp, policy, evaluating, keywords, watching)
    if watching and history and not outputs.as_json:
        show_sweeps(history, watching)

    ask = (
        partial(evaluate, model, policy)
        if evaluating
        else partial(solve, model, initial_policy=policy)
    )
    summary = _in_context(ask, partial(solve, model), keywords)
    if launcher.is_follower(comm):
        return
    _write(summary, outputs)
    if outputs.as_json:
        terminal.show_json(_as_json(summary) | ({"steps": sweeps_json(history)} if history else {}))
    else:
        terminal.show(summary_text(summary, terminal.width()))
        if is_abridged(mdp, terminal.width()) and not outputs.table:
            terminal.note("--output FILE.csv writes the value and action of every state.")
    for note in summary.notes:
        terminal.note(note)


def _in_context(
    ask: Callable[..., Solution], optimum: Callable[..., Solution], keywords: dict[str, Any]
) -> Summary:
    """The answer; beside it, that within the env's step limit, and the optimum."""
    began = time.monotonic()
    found = ask(**keywords)
    mdp, limited, best = found.mdp, None, None

    def also(what: str, question: Callable[..., Solution], **changes: Any) -> Solution | None:
        changes |= {"method": "auto", "sweeps": None, "max_iterations": None}
        if (seconds := keywords["time_limit"]) is not None:
            changes["time_limit"] = max(seconds - (time.monotonic() - began), 1e-3)
        try:
            return question(**{**keywords, **changes})
        except MDPError as error:
            terminal.note(f"{what} is not known. {error}")
            return None

    if ignores_step_limit(found) and found.objective.has_horizon_form and mdp.start is not None:
        limited = also("The value within the step limit", ask, horizon=mdp.about.step_limit)
    if not (found.optimal or found.limits):
        best = also("The optimum", optimum)
    return Summary(found, limited, best)


def _write(summary: Summary, outputs: Outputs) -> None:
    if outputs.table:
        from mdpkit.display.frame import solution_frame
        from mdpkit.sources.table.output import write_table

        write_table(solution_frame(summary.answer, summary.best), outputs.table, outputs.force)
    if outputs.report:
        from mdpkit.display.report import write_report

        write_report(summary, outputs.report)
    if outputs.picture:
        from mdpkit.display.plots import plot_solution

        plot_solution(summary.answer, path=outputs.picture)


def _as_json(summary: Summary) -> dict[str, Any]:
    found, limited, best = summary.answer, summary.limited, summary.best
    names, horizon = np.array([*map(str, found.mdp.actions), None]), found.objective.horizon
    steps = [names[found.policy_at(t)].tolist() for t in range(1 if horizon is None else horizon)]
    described = {
        "objective": found.objective.describe() + found.objective.manner,
        "minimize": found.objective.minimize,
        **_start_and_bound(found),
        "method": found.method,
        "iterations": found.iterations,
        "states": list(map(str, found.mdp.states)),
        "values": json_numbers(found.values.tolist()),
        "policy": steps[0] if horizon is None else steps,
        **choices_json(found),
    }
    if found.mdp.about.approximate:
        described |= {"values_of": found.mdp.about.stand_in, "notes": summary.notes}
    if limited:
        within = {"steps": limited.objective.horizon, **_start_and_bound(limited)}
        described["within_step_limit"] = within
    if best:
        described["optimum"] = _start_and_bound(best)
        described["loss"] = json_numbers(shortfall(found, best).tolist())
    return described


def _start_and_bound(found: Answer) -> dict[str, Any]:
    start, bound = json_numbers([found.start_value, found.error_bound])
    return {"start_value": start, "error_bound": bound}
