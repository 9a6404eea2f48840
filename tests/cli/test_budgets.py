"""Money and budgets, as an analyst types and reads them."""

from pathlib import Path

import pytest

SHOP = "shop.csv --discount 0.5 --start open"


@pytest.fixture(autouse=True)
def shop(mdpkit):
    """At discount 0.5, advertising for ever earns 60,000 and spends 20,000; else 20,000 and 0."""
    Path("shop.csv").write_text(
        "state,action,next_state,probability,reward,reward:spend\n"
        "open,wait,open,1,10000,0\nopen,advertise,open,1,30000,10000\nshut,wait,shut,1,0,0\n"
    )


def words(outcome):
    return " ".join((outcome.out + outcome.err).split())


@pytest.mark.parametrize("typed", ["10000", "10,000", "$10,000.00", "1e4"])
def test_a_limit_is_read_as_typed_and_says_what_it_spans(mdpkit, typed):
    said = words(mdpkit(f"solve {SHOP} --at-most 'spend={typed}'"))
    assert "Start value 40,000 Limit spend at most 10,000; total 10,000, price 2 a unit" in said
    assert "discounted sum over all steps, not on each" in said


@pytest.mark.parametrize("typed", ["4,5", "0,500", "1,0000"])
def test_a_decimal_comma_is_not_taken_for_thousands(mdpkit, typed):
    assert mdpkit(f"solve {SHOP} --at-most spend={typed}").status == 2


def test_an_average_limit_is_a_mean(mdpkit):
    said = words(mdpkit("solve shop.csv --start open --average --at-most spend=5000"))
    assert "mean 5000" in said
    assert "per step" in said


def test_an_impossible_limit_gets_no_advice_on_discounts(mdpkit):
    status, _, err = mdpkit(f"solve {SHOP} --at-least spend=9e9")
    assert (status, "--horizon" in err) == (2, False)


@pytest.mark.parametrize(("typed", "status"), [("4%", 2), ("4", 2), ("0.04", 0)])
def test_a_rate_is_told_its_factor(mdpkit, typed, status):
    found = mdpkit(f"solve shop.csv --discount {typed}")
    assert (found.status, "--discount 0.961538" in found.err) == (status, True)


def test_a_named_reward_is_named_and_so_is_its_direction(mdpkit):
    said = words(mdpkit(f"solve {SHOP} --reward spend"))
    assert "maximum expected total spend" in said
    assert "spend is kept high, like the model's own reward. For the opposite, give --min" in said


def test_minimising_a_named_reward_leaves_the_models_own_its_name(mdpkit):
    line = f"solve {SHOP} --reward spend --minimize --at-least reward=40000"
    assert mdpkit(f"{line} --json").json["start_value"] == pytest.approx(10_000)
    assert "is kept" not in words(mdpkit(line))


def test_other_totals_stand_beside_the_optimums(mdpkit):
    found = mdpkit(f"evaluate {SHOP} --policy uniform -o out.csv")
    assert "Totals spend 10,000 (the optimum's: 20,000)" in words(found)
    assert "loss,best_action" in Path("out.csv").read_text()
    assert mdpkit(f"solve {SHOP} --json").json["totals"] == {"spend": pytest.approx(20_000)}


@pytest.mark.parametrize("start", ["open=0.25,shut=0.75", "'open = 25%, shut = 75%'"])
def test_the_start_may_be_shares(mdpkit, start):
    found = mdpkit(f"solve shop.csv --discount 0.5 --start {start} --json").json
    assert found["start_value"] == pytest.approx(15_000)


def test_the_start_may_be_variables(mdpkit):
    found = mdpkit("info perishable --env max_order=2 --start age1=2,age0=1 --json").json
    assert found["start"] == ["(1, 2)"]


def test_a_frontier_says_what_each_corner_does(mdpkit):
    found = mdpkit(
        "frontier shop.csv reward spend --discount 0.5 --start open --json -o f.csv"
    ).json
    assert Path("f.csv").read_text().endswith(",1,open: advertise\n")
    assert [c["newly_chosen"] for c in found["corners"]] == ["open: wait", "open: advertise"]


def test_a_plan_shows_every_step(mdpkit):
    """With one step left, running a worn machine costs 4 and fixing it 5."""
    said = words(mdpkit("solve machine.csv --horizon 4 --report plan.html"))
    assert "good 0 to 3 run worn 0 to 2 fix 3 run" in said
    assert "<td>0 to 2</td><td>fix</td>" in Path("plan.html").read_text()
