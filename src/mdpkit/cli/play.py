"""`mdpkit play`."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from mdpkit.api.play import play, solve_for_play, with_step_limit
from mdpkit.api.solve import evaluate
from mdpkit.cli import terminal
from mdpkit.cli.side_files import PolicyFile, check_output, steps_in
from mdpkit.cli.source import Source
from mdpkit.cli.terminal import json_numbers
from mdpkit.errors import ModelError, setting
from mdpkit.examples import MountainCarAgent
from mdpkit.simulation.score import Score

_CHOOSING = "at_most", "at_least", "temperature", "uncertainty", "optimistic"


class Episodes(NamedTuple):
    """The keywords of `play`."""

    episodes: int | None
    seed: int
    max_steps: int | None
    render: bool
    trace: bool
    record: Path | None


def play_source(
    source: Source, given: PolicyFile, episodes: Episodes, keywords: dict[str, Any], as_json: bool
) -> None:
    """An id is played in the real environment; a file or an example, in a simulation."""
    check_output(episodes.record, (source.name, given.name), (".gif",))
    real = source.kind == "environment"
    if real and source.start is not None:
        raise ModelError(f"{source.name} chooses its own start; leave out --start.")
    keywords["progress"] = sys.stderr.isatty()
    if given.name is None:
        limits = filter(None, (source.model.about.step_limit, episodes.max_steps))
        policy = solve_for_play(source.model, min(limits, default=None), **keywords)
    else:
        for name in keywords.keys() & _CHOOSING:
            raise ModelError(f"{setting(name)} chooses a policy; leave it out, or --policy.")
        policy = _named_policy(source, given)
    env = source.name if real else with_step_limit(source.model, keywords["horizon"])
    arguments = source.arguments if real else {}
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        score = play(env, policy, **episodes._asdict(), **arguments)
    if as_json:
        terminal.show_json(_as_json(score))
    else:
        terminal.show(repr(score))


def _named_policy(source: Source, given: PolicyFile) -> Any:
    if given.name in ("random", "uniform"):
        return "random"
    if given.name == "baseline":
        if not source.name.startswith("MountainCar-"):
            raise ModelError("Only MountainCar-v0 has a baseline; try --policy random.")
        return MountainCarAgent()
    mdp = source.model
    table = given.read(mdp)
    # Only a solution can act on observations that are not the model's states.
    return evaluate(mdp, table, horizon=steps_in(table)) if mdp.about.controller else table


def _as_json(score: Score) -> dict[str, Any]:
    return {
        "mean": json_numbers(score.mean),
        "interval": json_numbers(score.interval),
        "solved": score.solved,
        "threshold": json_numbers(score.threshold),
        "expected": json_numbers(score.expected),
        "optimum": json_numbers(score.optimum),
        "episodes": len(score.returns),
        "terminated": int(score.terminated.sum()),
        "truncated": int(score.truncated.sum()),
        "cut_off": int(score.cut_off.sum()),
        "returns": json_numbers(score.returns.tolist()),
        **({"values_of": "fitted model"} if score.fitted else {}),
        **({} if score.costs is None else {"costs": json_numbers(score.costs.tolist())}),
    }
