"""Sheets of amounts, as analysts lay them out."""

import re

import polars as pl
import pytest

import mdpkit as mk
from tests.sources.helpers import load_text
from tests.sources.table.books import workbook

MOVES = {
    "Wait": [[None, "Good", "Poor"], ["Good", 0.5, 0.5], ["Poor", 0, 1]],
    "Mend": [[None, "Good", "Poor"], ["Good", 1, 0], ["Poor", 1, 0]],
}
GRID = [["Condition", "Wait", "Mend"], ["Good", 1, 2], ["Poor", 3, 4]]
LISTED = [["Good", "Wait", 1], ["Good", "Mend", 2], ["Poor", "Wait", 3], ["Poor", "Mend", 4]]
SPEND = """state,action,to,probability,Cost,Spend ($)
s,wait,s,1,5," $ -   "
s,mend,s,1,1,$3
"""


@pytest.fixture
def load(tmp_path):
    return lambda sheets, **options: mk.load(
        workbook(tmp_path / "m.xlsx", MOVES | sheets), **options
    )


@pytest.mark.parametrize(
    ("name", "title", "minimize"),
    [
        ("Spend", "", True),
        ("Capex", "", True),
        ("Sheet3", "Agency outlay ($)", True),
        ("C", "", True),
        ("Revenue", "", False),
        ("Profit net of tax", "", False),
        ("Revenue net of costs", "", False),
        ("R", "", False),
    ],
)
def test_a_grids_words_give_its_direction(load, name, title, minimize):
    mdp = load({name: [[title], *GRID]})
    assert (mdp.minimize, mdp.rewards.tolist()) == (minimize, [1, 2, 3, 4])


@pytest.mark.parametrize("name", ["Budget", "Prices", "Sheet3", "Income tax"])
def test_a_grid_without_a_direction_is_refused(load, name):
    with pytest.raises(mk.ModelError, match="won or saved"):
        load({name: GRID})


@pytest.mark.parametrize(
    "named", [[["reward:spend"], *GRID], [["reward:spend", *GRID[0][1:]], *GRID[1:]]]
)
def test_a_second_grid_may_be_named(load, named):
    mdp = load({"Costs": GRID, "Spend": named})
    assert (mdp.minimize, mdp.named_rewards["spend"].tolist()) == (True, [1, 2, 3, 4])
    with pytest.raises(mk.ModelError, match="reward:NAME"):
        load({"Costs": GRID, "Spend costs": GRID})


def test_states_and_actions_are_known_by_their_cells_and_totals_are_skipped(load):
    mdp = load({"Costs": [["Condition", "Treatment", "Cost"], *LISTED, ["Total", None, 10]]})
    assert mdp.rewards.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([["Condition", "Treatment", "Cost"], ["Good", "Wiat", 1], ["Poor", "Mend", 4]], "'Wiat'"),
        ([["State", "Plan", "Cost"], ["Good", "Leave", 1], ["Poor", "Repair", 4]], "'Plan'"),
        ([["State", "", "reward:x"], ["Good", "Wait", 1], ["Poor", "Mend", 4]], "column ''"),
        ([["Action", "Condition", "Cost"], ["Wait", "Goood", 1], ["Mend", "Poor", 4]], "'Goood'"),
        ([["State", "Action", "Then", "Cost"], *([s, a, "poor", c] for s, a, c in LISTED)], "Then"),
        ([["State", "Cost", "Mnd"], *GRID[1:]], "column 'Mnd'"),
        ([["State", "Mnd"], ["Good", 1], ["Poor", 2]], "headers State, Mnd"),
        ([["Action", "Good"], ["Wait", 1], ["Mend", 2]], "headers Action, Good"),
    ],
)
def test_an_amount_is_never_spread_over_a_key_that_was_not_read(load, rows, words):
    with pytest.raises(mk.ModelError, match=f"sheet 'Costs', row 1: .*{words}"):
        load({"Costs": rows})


def test_a_key_may_be_numbers_or_stand_in_the_sheets_name(load):
    moves = {"Wait": [["s", "a", "to", "p"], ["on", 1, "on", 1], ["on", 2, "on", 1]], "Mend": []}
    with pytest.raises(mk.ModelError, match="column 'Option ID'"):
        load(moves | {"Costs": [["State", "Option ID", "Cost"], ["on", 2, 5]]})
    for name in "Costs Mnd", "mend costs":
        with pytest.raises(mk.ModelError, match=f"sheet '{name}'"):
            load({name: [["State", "Cost"], ["Good", 1], ["Poor", 2]]})
        assert load({name: GRID}).rewards.tolist() == [1, 2, 3, 4]


def test_remarks_and_workings_are_no_keys(load):
    rows = [["State", "Hours", "Cost", "Notes"], ["Good", 2, 1, "Wait"], ["Poor", 6, 3, "a guess"]]
    assert load({"Costs": rows}).rewards.tolist() == [1, 1, 3, 3]
    rows = [["State", "Action", "Cost", "Crew"], *([*row, "north"] for row in LISTED)]
    assert load({"Costs": rows}).rewards.tolist() == [1, 2, 3, 4]


def test_columns_may_name_a_second_amount(load, tmp_path):
    rows = [["Condition", "Treatment", "Users ($)", "Spend ($)"], *([*r, 7] for r in LISTED)]
    mdp = load({"Costs": rows}, columns={"cost": "Users ($)", "reward:spend": "Spend ($)"})
    assert (mdp.rewards.tolist(), mdp.named_rewards["spend"].tolist()) == ([1, 2, 3, 4], [7] * 4)
    with pytest.raises(mk.ModelError, match=r"head it 'reward:Spend'.*'cost': 'Cost'"):
        load_text(tmp_path, "m.csv", SPEND)
    mdp = load_text(tmp_path, "m.csv", SPEND, columns={"reward:spend": "Spend ($)"})
    assert (mdp.minimize, mdp.named_rewards["spend"].tolist()) == (True, [0, 3])


def test_a_rate_of_interest_is_told_apart_from_a_discount(load):
    mdp = load({"Costs": [["Discount rate: 25%"], *GRID]})
    assert (mdp.discount, "discount=0.8." in " ".join(mdp.about.notes)) == (1, True)
    with pytest.raises(mk.ModelError, match=r"rate of 25% a step, give 0\.8\."):
        mdp.replace(discount=25)
    notes = load({"Costs": GRID, "Inputs": [["Name", "Value"], ["gamma", 0.9]]}).about.notes
    assert "not used" not in " ".join(notes)


def test_one_actions_sheet_is_no_model(load):
    with pytest.raises(mk.ModelError, match="only one action"):
        load({"Costs": GRID}, sheet="Mend")


@pytest.mark.parametrize("name", ["Cost savings", "Costs avoided", "Lost profit", "Net of costs"])
@pytest.mark.parametrize("rows", [GRID, [["State", "Amount"], ["Good", 1], ["Poor", 2]]])
def test_words_that_turn_an_amount_round_give_no_direction(load, name, rows):
    with pytest.raises(mk.ModelError, match=f"sheet '{name}'.*(won or saved|bear on the answer)"):
        load({name: rows})


def test_a_grids_totals_are_no_action_and_no_state(load):
    rows = [[*row, total] for row, total in zip(GRID, ["Total", 3, 7], strict=True)]
    assert load({"Costs": [*rows, ["Total", 4, 6, 10]]}).rewards.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("rows", "discount"),
    [
        ([*GRID, [], ["Discount factor: 0.9"]], 0.9),
        ([["State", "Action", "Cost"], *LISTED, ["Discount factor: 0.9"]], 0.9),
        ([["Discount factor", 0.9], *GRID], 0.9),
        ([["gamma", 0.9, "/ year"], *GRID], 0.9),
        ([["gamma = 0.9*"], *GRID], 0.9),
        ([["Discount factor = 1/1.25"], *GRID], 0.8),
        ([["Discount factor = 1 / (1 + rate)"], ["Discount factor: 0.8"], *GRID], 0.8),
    ],
)
def test_a_sheet_of_costs_may_state_the_discount(load, rows, discount):
    mdp = load({"Costs": rows})
    assert (mdp.discount, mdp.rewards.tolist()) == (discount, [1, 2, 3, 4])


@pytest.mark.parametrize(
    "text",
    [
        "gamma = 0.9 * survival",
        "gamma = 9/10",
        "Discount factor: 1 - r",
        "Annual discount factor: 96%",
    ],
)
def test_a_discount_that_cannot_be_read_is_quoted(load, text):
    assert f"{text!r} was not used" in load({"Costs": [[text], *GRID]}).about.notes[-1]


def test_the_accounting_format_puts_the_currency_outside_the_brackets(tmp_path):
    text = 'state,action,to,probability,profit\ns,a,s,1," $ (1,200.50)"\ns,b,s,1,£(3)\n'
    assert load_text(tmp_path, "m.csv", text).rewards.tolist() == [-1200.5, -3]


def test_a_state_called_gamma_is_no_discount(load):
    sheets = {
        "Wait": [["State", "gamma"], ["gamma", 1]],
        "Mend": [["State", "gamma"], ["gamma", 1]],
    }
    sheets |= {"Costs": [GRID[0], ["gamma", 1, 2]], "Shares": [["State", "Share"], ["gamma", 0.5]]}
    assert load(sheets).discount == 1


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("Costs", "Mend cost"),
        ("Costs", "Cost (mend)"),
        ("Costs", "Cost of a major repair"),
        ("Costs (Mend)", "Cost"),
        ("MendCosts", "Cost"),
        ("Major repair costs", "Cost"),
        ("Mending costs", "Cost"),
        ("Costs", "Cost of major repairs"),
    ],
)
def test_one_actions_amounts_are_not_paid_for_all(load, name, header):
    third = {"Major repair": MOVES["Mend"]}
    with pytest.raises(mk.ModelError, match=f"sheet '{re.escape(name)}'"):
        load(third | {name: [["State", header], ["Good", 1], ["Poor", 2]]})
    rows = [["State", "Action", header], *LISTED]
    assert load({name: rows}).rewards.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "action"),
    [("Waiting costs", "Wait"), ("Wait costs", "Wait"), ("Wait and see costs", "Wait and see")],
)
def test_a_sheet_that_may_be_one_actions_names_that_action_and_the_way_out(load, name, action):
    rows, third = [["State", "Cost"], ["Good", 1], ["Poor", 2]], {"Wait and see": MOVES["Wait"]}
    with pytest.raises(mk.ModelError, match=f"action '{action}'.* headed action.* leave that word"):
        load(third | {name: rows})
    assert load({"Costs": rows}).rewards.tolist() == [1, 1, 2, 2]
    keyed = load({name: [["State", "Action", "Cost"], *LISTED]})
    assert keyed.rewards.tolist() == [1, 2, 3, 4]


def test_a_sheet_named_like_an_action_is_left_unread_if_it_is_about_other_things(load):
    mdp = load({"Costs": GRID, "Waiting room": [["State", "Cost"], ["Ohio", 5], ["Utah", 6]]})
    assert mdp.rewards.tolist() == [1, 2, 3, 4]
    assert "These sheets were not used: Waiting room." in mdp.about.notes


def test_choosing_the_transitions_passes_over_a_sheet_that_may_be_one_actions(tmp_path):
    moves = [["State", "Action", "To", "Probability"], *([s, a, "Good", 1] for s, a, _ in LISTED)]
    sheets = {"M": moves, "Costs": GRID, "Waiting costs": [["State", "Cost"], ["Good", 9]]}
    path = workbook(tmp_path / "m.xlsx", sheets)
    with pytest.raises(mk.ModelError, match="only for the action 'Wait'"):
        mk.load(path)
    assert mk.load(path, sheet="M").rewards.tolist() == [1, 2, 3, 4]


def test_one_states_amounts_are_not_paid_in_all(load):
    sheets = {"Costs": [["Action", "Cost when poor"], ["Wait", 1], ["Mend", 2]]}
    with pytest.raises(mk.ModelError, match=r"sheet 'Costs'.* only for the state 'Poor'"):
        load(sheets)
    assert load(sheets, columns={"cost": "Cost when poor"}).rewards.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("header", ["Notes:", "Note(s)", "Comments (optional)", "Notes on cost"])
def test_a_remarks_header_may_have_punctuation_and_more_words(load, header):
    rows = [["State", "Road cost", header], ["Good", 1, "smooth"], ["Poor", 3, "a guess"]]
    assert load({"Costs": rows}).rewards.tolist() == [1, 1, 3, 3]


def test_a_column_of_spaces_is_no_key():
    moves = {"s": ["on"], "a": ["go"], "to": ["on"], "p": [1]}
    costs = {"state": ["on"], "cost": [2], "spare": [" "]}
    sheets = {"Moves": pl.DataFrame(moves), "Costs": pl.DataFrame(costs)}
    assert mk.from_table(sheets).rewards.tolist() == [2]


@pytest.mark.parametrize(
    "header",
    [
        [["From", "To", None], [None, "Good", "Poor"]],
        [["From", "To", None], ["From", "Good", "Poor"]],
        [["Roads"], ["State", "Next state", "Next state"], [None, "Good", "Poor"]],
    ],
)
def test_a_header_may_span_the_next_states(load, header):
    mdp = load({name: header + rows[1:] for name, rows in MOVES.items()} | {"Costs": GRID})
    assert mdp.to_arrays()[0].tolist() == [[[0.5, 0.5], [1, 0]], [[0, 1], [1, 0]]]
    with pytest.raises(mk.ModelError, match=f"sheet 'Wait', row {len(header) + 2}"):
        load({"Wait": [*header, ["Good", 1, 0], ["Poor", "half", 1]], "Costs": GRID})


NUMBERED = {"M": [["State", "Action", "To", "Probability"]]}
NUMBERED["M"] += [[state, action, action, 1] for state in (1, 2) for action in (1, 2)]
AMOUNTS = [[1, 10, 20], [2, 30, 40]]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("Costs", [["From", "To", None], [None, 1, 2], *AMOUNTS]),
        ("Costs", [["From", "to 1", "to 2"], *AMOUNTS]),
        ("Costs in state 1", [["Action", "Cost"], [1, 6], [2, 8]]),
        ("Costs", [["Action", "Cost (state 2)"], [1, 6], [2, 8]]),
        ("1 costs", [["Action", "Cost"], [1, 6], [2, 8]]),
        ("Costs (action 1)", [["State", "Cost"], [1, 6], [2, 8]]),
        ("Rewards", [["To", None, "Notes"], [1, 100], [2, 2], ["*", 0]]),
    ],
)
def test_numbered_states_and_actions_are_not_mistaken_for_each_other(tmp_path, name, rows):
    with pytest.raises(mk.ModelError, match=f"sheet '{re.escape(name)}'"):
        mk.load(workbook(tmp_path / "m.xlsx", NUMBERED | {name: rows}))
    plain = NUMBERED | {"Costs": [["State", 1, 2], *AMOUNTS]}
    assert mk.load(workbook(tmp_path / "m.xlsx", plain)).rewards.tolist() == [10, 20, 30, 40]


@pytest.mark.parametrize(
    "rows",
    [
        [["State", "Cost"], ["*", 5]],
        [["State", "Cost"], ["good", 5], ["poor", 6]],
        [["Period", "Cost"], [1, 5], [2, 7]],
        [["State", "R"], ["Good", 5]],
    ],
)
def test_one_actions_amounts_are_not_dropped_beside_other_costs(load, rows):
    with pytest.raises(mk.ModelError, match="only for the action 'Mend'"):
        load({"Costs": GRID, "Mending": rows})


def test_an_action_may_have_a_word_for_costs_in_its_name(tmp_path):
    sheets = {"hold": MOVES["Wait"], "stop_loss": MOVES["Mend"]}
    sheets["stop_loss costs"] = [["State", "Cost"], ["Good", 1], ["Poor", 2]]
    with pytest.raises(mk.ModelError, match="only for the action 'stop_loss'"):
        mk.load(workbook(tmp_path / "m.xlsx", sheets))
