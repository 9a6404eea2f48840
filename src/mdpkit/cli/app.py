"""The commands, each with its options and the function that does its work."""

from collections import defaultdict
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

import click

from mdpkit.cli import options as o
from mdpkit.cli.terminal import reporting_errors
from mdpkit.errors import gamma_error


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands]  # in the order below, and not the alphabet's


@click.group(
    cls=_Commands,
    epilog="To begin: mdpkit solve FrozenLake8x8-v1",
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
@click.version_option(package_name="mdpkit", message="mdpkit %(version)s", help="Show the version.")
def app() -> None:
    """Optimal policies for Markov decision processes, with proven error bounds."""


def _command(name: str, work: str, words: str, *groups: o.Group) -> None:
    """`work` names a function in this package, which is imported only when the command runs."""
    listed = [(heading, option) for heading, options in groups for option in options]

    class Command(click.Command):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            """One line for each option, in groups."""
            sections = defaultdict[str, list[tuple[str, str]]](list)
            for heading, option in listed:
                sections[heading] += [(option.usage.ljust(21), option.words)] * bool(option.words)
            for heading, rows in sections.items():
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def run(**given: Any) -> None:
        with reporting_errors(every_problem=name == "info"):
            if given.get("gamma") is not None:
                raise gamma_error(given["gamma"])
            resolve_name(f"mdpkit.cli.{work}")(SimpleNamespace(**given))

    parameters = [option.parameter() for _, option in listed]
    app.add_command(Command(name, callback=run, params=parameters, help=words))


_SOURCE: o.Group = "Arguments", [o.SOURCE]
_JSON = o.only(o.OUTPUT, "json")
_SOLVER = o.only(o.SOLVER, "method", "tol", "time_limit", "threads", "device")
_ANSWERING = o.OUTPUT, o.MODEL, o.SOLVER, o.WATCHING

_command(
    "solve",
    "solving:solve_source",
    "Find the optimal values and a policy that earns them.",
    *(_SOURCE, o.QUESTION, o.CHOICES, *_ANSWERING),
    o.policy("The first guess: a table, or uniform."),
)
_command(
    "evaluate",
    "solving:evaluate_source",
    "Find a policy's values, and its loss against the optimum.",
    *(_SOURCE, o.policy("What to evaluate: a table, or uniform."), o.QUESTION),
    *(o.only(o.CHOICES, "uncertainty", "optimistic", "temperature"), *_ANSWERING),
)
_command(
    "frontier",
    "frontier:list_frontier",
    "List the best trade-offs between two rewards.",
    ("Arguments", [o.SOURCE, *o.TRADED]),
    o.only(o.QUESTION, "discount", "gamma", "minimize", "horizon", "average", "until"),
    o.only(o.CHOICES, "uncertainty"),
    *(o.only(o.OUTPUT, "output", "plot", "json", "force"), o.MODEL, _SOLVER),
)
_command(
    "play",
    "play:play_source",
    "Play episodes in the real environment, and score them.",
    *(_SOURCE, o.PLAYING, o.policy("A table, random or baseline; else the best is played.")),
    o.only(o.QUESTION, "discount", "gamma", "minimize", "horizon"),
    *(o.CHOICES, _JSON, o.MODEL, _SOLVER),
)
_command(
    "info",
    "info:describe",
    "Describe a model, or list all of a file's problems.",
    *(_SOURCE, o.MODEL, o.only(o.QUESTION, "minimize"), _JSON),
)
_command(
    "convert",
    "convert:convert",
    "Write a model in another format, and say what that drops.",
    ("Arguments", [o.SOURCE, *o.TARGET]),
    *(o.MODEL, o.only(o.QUESTION, "discount", "gamma", "minimize", "reward")),
    o.only(o.OUTPUT, "json", "force"),
)
_command("examples", "info:list_examples", "List the built-in models and their arguments.", _JSON)
