"""`mdpkit play`."""

import sys
from contextlib import nullcontext, redirect_stdout
from types import SimpleNamespace
from typing import Any

from mdpkit.api.best_play import solve_for_play, with_step_limit
from mdpkit.api.play import play
from mdpkit.api.solve import evaluate
from mdpkit.cli import as_json, terminal
from mdpkit.cli.keywords import solve_keywords
from mdpkit.cli.options import CHOICES, PLAYING
from mdpkit.cli.side_files import check_outputs, given_policy, steps_in
from mdpkit.cli.source import Source
from mdpkit.errors import ModelError, setting
from mdpkit.examples import MountainCarAgent


def play_source(given: SimpleNamespace) -> None:
    """An id is played in the real environment; a file or an example, in a simulation."""
    check_outputs(given)
    source, keywords = Source.of(given, given.minimize), solve_keywords(given)
    real = source.kind == "environment"
    if real and source.start is not None:
        raise ModelError(f"{source.name} chooses its own start; leave out --start.")
    if given.policy is None:
        limit = min(filter(None, (source.model.about.step_limit, given.max_steps)), default=None)
        policy = solve_for_play(source.model, limit, **keywords, progress=sys.stderr.isatty())
    else:
        for name in keywords.keys() & {option.name for option in CHOICES[1]}:
            raise ModelError(f"{setting(name)} chooses a policy; leave it out, or --policy.")
        policy = _named_policy(source, given)
    horizon = steps_in(policy) if given.horizon is None else given.horizon
    env = source.name if real else with_step_limit(source.model, horizon)
    playing = {option.name: getattr(given, option.name) for option in PLAYING[1]}
    with redirect_stdout(sys.stderr) if given.json else nullcontext():
        score = play(env, policy, **playing, **(source.arguments if real else {}))
    if given.json:
        terminal.show_json(as_json.of_score(score))
    else:
        terminal.show(repr(score))


def _named_policy(source: Source, given: SimpleNamespace) -> Any:
    if given.policy in ("random", "uniform"):
        return "random"
    if given.policy == "baseline":
        if not source.name.startswith("MountainCar-"):
            raise ModelError("Only MountainCar-v0 has a baseline; try --policy random.")
        return MountainCarAgent()
    mdp = source.model
    table = given_policy(given, mdp)
    # Only a solution can act on observations that are not the model's states.
    return evaluate(mdp, table, horizon=steps_in(table)) if mdp.about.controller else table
