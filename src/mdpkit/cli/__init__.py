"""The command line. Commands import what they need as they run, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

from mdpkit.cli.process import short_lived

INTERRUPTED = 130  # the shell's status for Ctrl-C


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `mdpkit` with these arguments, and return its exit status.

    Without them, the command is the whole process, which must exit next.
    """
    with short_lived() if arguments is None else nullcontext():
        return _run(arguments)


def _run(arguments: Sequence[str] | None) -> int:
    try:
        import click

        from mdpkit.cli.app import app
        from mdpkit.cli.launcher import launched
        from mdpkit.cli.terminal import prepare_streams, reporting_errors

        prepare_streams()
        with launched(sys.argv[1:] if arguments is None else arguments):
            try:
                app(arguments, prog_name="mdpkit", standalone_mode=False)
            except click.ClickException as misuse:
                misuse.show()
                return misuse.exit_code
            except click.Abort:  # Click's name for Ctrl-C
                return INTERRUPTED
            except OSError:  # in writing the help or the version
                with reporting_errors():
                    raise
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
