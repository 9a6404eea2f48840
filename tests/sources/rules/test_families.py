"""Models large enough for tiles, ceilings and threads agree with solvers written for them."""

import pytest

import mdpkit as mk
from benchmarks.rules import FAMILIES, TOL

SIZES = {
    "perishable": 3,
    "savings": 400,
    "lost_sales": 4,
    "fleet": 5,
    "treatment": 100,
    "reservoir": 100,
    "replenishment": 24,
    "airline": 30,
    "fishery": 45,
}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_start_value_is_the_one_found_by_hand(name):
    rule, keywords, question = FAMILIES[name].problem(SIZES[name])
    best = mk.solve(mk.from_rules(rule, **keywords), **question)
    assert best.start_value == pytest.approx(FAMILIES[name].by_hand(SIZES[name]), abs=2 * TOL)
    assert mk.evaluate(best.mdp, best).values == pytest.approx(best.values, abs=2 * TOL)
    assert "_both" not in vars(best.mdp.rows), "the rows were written out"


def test_a_long_build_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("mdpkit.sources.status_line.QUIET_SECONDS", 0)
    rule, keywords, _ = FAMILIES["fleet"].problem(2)
    for wanted in None, True:
        mk.from_rules(rule, **keywords, progress=wanted)
        assert ("calling the rules" in capsys.readouterr().err) == bool(wanted)
