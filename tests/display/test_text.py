import pytest
from rich.cells import cell_len

import mdpkit as mk
from mdpkit.display.summary import Summary
from mdpkit.display.tables import Column, text_table


def test_a_lake_shows_its_value_arrows_and_step_limit():
    text = repr(mk.solve("FrozenLake-v1"))
    assert "Start value  0.823529" in text
    assert "F F F H   ↑ ↓ ← H   0.824 0.824 0.765 0.000" in text
    assert "limit of 100 steps" in text


def test_names_stay_text():
    text = repr(mk.solve(mk.from_table([("[bold]a[/] :smile:", "\x1b[31m", "[/end]", 1, 1)])))
    assert "[bold]a[/] :smile:" in text
    assert "[/end]" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    "build",
    [
        lambda: mk.examples.gridworld(["." * 100] * 99 + ["." * 99 + "G"]),
        lambda: mk.examples.gridworld("." * 29 + "G", step_reward=-123.4),
        lambda: mk.examples.forest(5000),
        lambda: mk.from_table([("a" * 300, "b" * 300, "c" * 300, 1, 1)]),
    ],
)
def test_the_summary_is_short_and_fits_80_columns(build):
    lines = repr(mk.solve(build())).splitlines()
    assert len(lines) < 50
    assert max(map(len, lines)) <= 80


def test_an_unproved_answer_says_so():
    with pytest.raises(mk.ConvergenceError) as raised:
        mk.solve("FrozenLake8x8-v1", method="value_iteration", max_iterations=2)
    assert "not proved" in repr(raised.value.solution)


def test_a_loss_below_the_error_bound_is_not_called_optimal():
    rows = [("u", "go", "u", 0.9, 1), ("u", "go", "v", 0.1, 0), ("v", "go", "u", 1, 3)]
    for action, risk in ("careful", 1e-18), ("reckless", 1e-15):
        rows += [("s", action, "u", risk, 0), ("s", action, "end", 1 - risk, 0)]
    mdp, others = mk.from_table(rows, discount=0.99, minimize=True), {"u": "go", "v": "go"}
    best = mk.solve(mdp)
    facts = dict(Summary(mk.evaluate(mdp, others | {"s": "reckless"}), best=best).facts)
    assert facts["Loss"].startswith("at most")


@pytest.mark.parametrize("letter", ["x", "終"])
def test_long_names_fold_and_numbers_do_not(letter):
    columns = [Column("name", [letter * 90, "b"]), Column("value", ["1,234,567.891011", "1"], True)]
    lines = text_table(columns, 40).splitlines()
    assert max(map(cell_len, lines)) <= 40
    assert "".join(lines).count(letter) == 90
    assert cell_len(lines[1]) == cell_len(lines[-1])
    assert lines[1].endswith("  1,234,567.891011")
