"""Models large enough for tiles, ceilings and threads agree with solvers written for them."""

import tracemalloc

import numba
import numpy as np
import pytest

import mdpkit as mk
from benchmarks import more_rules, rule_families
from benchmarks.rules import FAMILIES, TOL
from mdpkit.runtime import memory, tuning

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
def test_the_start_value_is_the_one_found_by_hand(name, monkeypatch):
    for module, kernel in (rule_families, "_best_savings"), (more_rules, "_best_efforts"):
        serial = numba.njit(getattr(module, kernel).py_func)  # far quicker to compile
        monkeypatch.setattr(module, kernel, serial)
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


@pytest.mark.parametrize(
    ("name", "size"), [("savings", 400), ("lost_sales", 4), ("fleet", 5), ("replenishment", 20)]
)
def test_a_model_is_refused_only_if_its_measured_peak_would_not_fit(name, size, monkeypatch):
    rule, keywords, _ = FAMILIES[name].problem(size)

    def peak_within(room):
        def fits(n_bytes):
            return tracemalloc.get_traced_memory()[0] + n_bytes <= room

        monkeypatch.setattr(memory, "fits_in_memory", fits)
        tracemalloc.start()
        try:
            mk.solve(mk.from_rules(rule, **keywords), discount=0.9)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(tuning, "RULE_SLICE", 2**13)  # so that slices are small beside the model
    mk.solve(mk.from_rules(rule, **keywords), discount=0.9)  # loads the kernels
    peak = peak_within(np.inf)
    peak_within(1.4 * peak)
    with pytest.raises(mk.ModelError, match="GB of memory"):
        peak_within(0.8 * peak)
