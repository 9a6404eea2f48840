"""`mdpkit solve` and `mdpkit evaluate`."""

import sys
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from mdpkit.api.solution import Solution, in_context
from mdpkit.api.solve import evaluate, solve
from mdpkit.cli import as_json, launcher, terminal
from mdpkit.cli.keywords import solve_keywords
from mdpkit.cli.side_files import check_outputs, given_policy, steps_in
from mdpkit.cli.source import Source
from mdpkit.cli.watch import watched_sweeps
from mdpkit.display.summary import Summary, ignores_step_limit
from mdpkit.display.text import is_abridged, summary_text
from mdpkit.errors import MDPError, ModelError, UndefinedValueError


def evaluate_source(given: SimpleNamespace) -> None:
    if given.policy is None:
        raise ModelError("Say what to evaluate: --policy FILE, or --policy uniform.")
    solve_source(given, evaluating=True)


def solve_source(given: SimpleNamespace, evaluating: bool = False) -> None:
    """Check the outputs, solve or evaluate, write the files, and print the answer."""
    keywords, comm = solve_keywords(given), launcher.team()
    watching = given.steps or given.in_place or {given.every, given.max_sweeps} != {None}
    with launcher.agreeing(comm):
        if not launcher.is_follower(comm):
            check_outputs(given)
        if watching and comm:
            raise ModelError(
                "--steps needs the whole model in one process; run it without mpiexec."
            )

    # Of a probability or a named reward, --minimize says nothing about the model's own.
    own = given.reach is None and given.reward is None
    source = Source.of(given, given.minimize if own else None)
    model, mdp = launcher.model_for(source, comm)
    with launcher.agreeing(comm):
        policy = given_policy(given, mdp)
    if evaluating:
        keywords.setdefault("horizon", steps_in(policy))
    keywords |= {"progress": sys.stderr.isatty(), "comm": comm}
    history = watched_sweeps(mdp, policy, evaluating, keywords, given) if watching else []

    optimum = partial(solve, model)
    ask = (
        partial(evaluate, model, policy) if evaluating else partial(optimum, initial_policy=policy)
    )
    summary = _answers(ask, optimum, keywords)
    if launcher.is_follower(comm):
        return
    _write(summary, given)
    if given.json:
        terminal.show_json(as_json.of_answer(summary, history))
    else:
        terminal.show(summary_text(summary, terminal.width()))
        if is_abridged(mdp, terminal.width()) and not given.output:
            terminal.note("--output FILE.csv writes the value and action of every state.")
    for note in summary.notes:
        terminal.note(note)


def _answers(
    ask: Callable[..., Solution], optimum: Callable[..., Solution], keywords: dict[str, Any]
) -> Summary:
    """The answer; beside it, that within the env's step limit, and the optimum."""
    began = time.monotonic()
    try:
        found = ask(**keywords)
    except UndefinedValueError as error:
        if not keywords.keys() & {"at_most", "at_least"} and "discount" not in str(error):
            error.add_note("--discount, --horizon and --average ask questions that have an answer.")
        raise
    mdp, limited, best = found.mdp, None, None

    def also(what: str, question: Callable[..., Solution], **changes: Any) -> Solution | None:
        changes |= {"method": "auto", "sweeps": None, "max_iterations": None}
        if (seconds := keywords.get("time_limit")) is not None:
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
    return in_context(found, limited, best)


def _write(summary: Summary, given: SimpleNamespace) -> None:
    if given.output:
        from mdpkit.display.frame import solution_frame
        from mdpkit.sources.table.output import write_table

        write_table(solution_frame(summary.answer, summary.best), given.output, given.force)
    if given.report:
        from mdpkit.display.report import write_report

        write_report(summary, given.report)
    if given.plot:
        from mdpkit.display.plots import plot_solution

        plot_solution(summary.answer, path=given.plot)
