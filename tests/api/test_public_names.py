"""What `help` shows."""

import inspect
import pydoc
import re

import pytest

import mdpkit as mk
from mdpkit.cli import main

HOMES = mk, mk.examples, mk.textbook
PUBLIC = {name: getattr(home, name) for home in HOMES for name in home.__all__}
TWO_SCREENS = 70


def traced_step():
    mk.play(mk.examples.student(), episodes=1, trace=(seen := []).append)
    return seen[0]


RESULTS = {
    "solution": lambda: mk.solve(mk.examples.student()),
    "frontier": lambda: mk.frontier(mk.examples.perishable(max_order=1), "lost", "expired"),
    "solutions": lambda: mk.solve_many([[[[1.0]]]], [[1.0]], discount=0.5),
    "history": lambda: mk.steps(mk.examples.student()),
    "sweep": lambda: mk.steps(mk.examples.student())[0],
    "score": lambda: mk.play(mk.examples.student(), episodes=1),
    "step": traced_step,
    "learner": lambda: mk.examples.QLearningAgent(2, 2),
    "rule": mk.examples.MountainCarAgent,
}


def written(thing):
    """Its docstring, unless Python made that up."""
    made_up = r"\w+\(.*\)$|Alias for field"
    doc = thing.__doc__ or ""
    return "" if re.match(made_up, doc) else doc


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"EXAMPLES"}))
def test_every_public_name_has_a_docstring(name):
    assert len(written(PUBLIC[name]).split()) >= 4


@pytest.mark.parametrize("result", RESULTS)
def test_every_part_of_a_result_is_described(result):
    """A method or property has a docstring; a plain attribute is named in that of its class."""
    kind = type(found := RESULTS[result]())
    assert written(kind)
    for name in (name for name in dir(found) if not name.startswith("_")):
        part = inspect.getattr_static(kind, name, None)
        if hasattr(part, "__get__") and name not in getattr(kind, "_fields", ()):
            assert written(part), name
        else:
            assert re.search(rf"\b{name}\b", kind.__doc__), name


def test_the_overview_names_everything():
    assert set(mk.__all__) <= set(re.findall(r"\w+", mk.__doc__))
    assert len(mk.__doc__.splitlines()) < TWO_SCREENS / 2


def test_solve_describes_each_keyword_and_evaluate_lists_them():
    _, *keywords = inspect.signature(mk.solve).parameters
    assert set(keywords) <= set(re.findall(r"\w+", mk.solve.__doc__))
    assert [*inspect.signature(mk.evaluate).parameters] == ["model", "policy", *keywords]
    assert len(pydoc.render_doc(mk.solve).splitlines()) < TWO_SCREENS


@pytest.mark.parametrize("command", ["solve", "evaluate", "frontier", "play", "info", "convert"])
def test_a_commands_help_fits_two_screens(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert main([command, "--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "The model:" in lines
    assert len(lines) < TWO_SCREENS
