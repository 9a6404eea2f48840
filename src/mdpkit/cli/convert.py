"""`mdpkit convert`."""

from types import SimpleNamespace

from mdpkit.cli import terminal
from mdpkit.cli.keywords import discount_of
from mdpkit.cli.side_files import check_output
from mdpkit.cli.source import Source
from mdpkit.display.words import counted, printable
from mdpkit.errors import ModelError
from mdpkit.sources.files import save
from mdpkit.sources.files.formats import format_to_write


def convert(given: SimpleNamespace) -> None:
    """Write the model in the format that the target's extension names."""
    targets = [path for path in (given.target, given.output) if path is not None]
    if len(targets) != 1:
        raise ModelError("Name one file to write, as in: mdpkit convert model.csv model.mdpk")
    (target,) = targets
    check_output(target, [given.source], given.force)
    format = format_to_write(target, None)
    discount = discount_of(given)
    mdp = Source.of(given, given.minimize).model.replace(discount=discount, rewards=given.reward)
    dropped = save(mdp, target, force=given.force)
    if given.json:
        terminal.show_json({"file": str(target), "format": format, "dropped": dropped})
        return
    size = f"{counted(mdp.n_states, 'state')}, {counted(mdp.n_transitions, 'transition')}"
    terminal.show(f"Wrote {printable(target)}: {size}.")
    for note in mdp.about.notes:
        terminal.note(note)
    if dropped:
        terminal.note(f"The {format} format drops {'; '.join(dropped)}.")
