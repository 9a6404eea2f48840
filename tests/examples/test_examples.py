import numpy as np
import pytest
from scipy import stats

import mdpkit as mk
from mdpkit import examples
from tests.sources.rules.published import FIGURES


def test_student():
    assert mk.solve(examples.student()).values == pytest.approx([6, 6, 8, 10, 0])


def test_the_default_gridworld_has_the_books_values():
    values = mk.evaluate(examples.gridworld(), "uniform").values
    assert values[:8] == pytest.approx([0, -14, -20, -22, -14, -18, -20, -20])


def test_a_slippery_map_is_a_frozen_lake():
    lake = examples.gridworld("SFFF/FHFH/FFFH/HFFG", 0, goal_reward=1, hole_reward=0, slip=2 / 3)
    assert mk.solve(lake).values == pytest.approx(mk.solve("FrozenLake-v1").values, abs=2e-6)


@pytest.mark.parametrize("drawing", ["S#G/...", "\n  S # G\r\n  . . .\n", ["S#G", list("...")]])
def test_walls_are_walked_around(drawing):
    assert mk.solve(examples.gridworld(drawing)).start_value == pytest.approx(-4)


def test_the_gambler_plays_boldly_against_the_odds_and_timidly_with_them():
    assert mk.solve(examples.gambler()).values[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
    odds = 0.4 / 0.6
    ruin_formula = (1 - odds**5) / (1 - odds**10)
    assert mk.solve(examples.gambler(10, 0.6)).start_value == pytest.approx(ruin_formula)


def test_car_rental_has_the_books_policy():
    best = mk.solve(examples.car_rental())
    assert [best.action(cars) for cars in [(20, 0), (0, 20), (10, 10)]] == [5, -4, 0]
    assert best.value((0, 0)) == pytest.approx(420, abs=2)


def test_forest_has_the_toolboxs_values():
    assert mk.solve(examples.forest(discount=0.9)).values == pytest.approx([26.244, 29.484, 33.484])


def test_inventory_sells_poisson_demand():
    outcomes = examples.inventory().transitions(1, 2)
    chances = [stats.poisson.sf(2, 4), *stats.poisson.pmf([2, 1, 0], 4)]
    assert [outcome.probability for outcome in outcomes] == pytest.approx(chances)
    left = np.dot(chances, range(4))
    assert outcomes[0].reward == pytest.approx(8 * (3 - left) - 10 - 2 * 2 - 0.5 * left)


def test_machines_are_replaced_beyond_a_threshold():
    policy = mk.solve(examples.machine_replacement()).policy.tolist()
    assert policy == sorted(policy)
    assert set(policy) == {0, 1}


@pytest.mark.parametrize("case", FIGURES["de_moor"]["cases"][1:4:2])
def test_perishable_stock_has_de_moors_cost(case):
    best = mk.solve(examples.perishable(case["life"], case["lead_time"]))
    assert best.start_value == pytest.approx(case["computed"], rel=0, abs=2e-6)


def test_a_shop_that_never_orders_loses_all_demand():
    shop, demand = examples.perishable(), stats.gamma(4).sf(np.arange(0.5, 100)).sum()
    lost = mk.evaluate(shop, [0] * shop.n_states, reward="lost")
    assert lost.start_value == pytest.approx(demand / 0.01, rel=0, abs=2e-6)


def test_savings_agree_with_plain_value_iteration():
    assets, income = np.linspace(0, 5, 20), np.array([0.5, 1])
    consumed = 1.03 * assets[:, None, None] + income[:, None] - assets
    utility = np.log(consumed, where=consumed > 0, out=np.full(consumed.shape, -np.inf))
    values = np.zeros((20, 2))
    for _ in range(800):
        values = (utility + 0.96 * np.array([[0.9, 0.1], [0.1, 0.9]]) @ values.T).max(axis=2)
    best = mk.solve(examples.savings(points=20, max_assets=5))
    assert best.values.reshape(20, 2) == pytest.approx(values, rel=0, abs=1e-6)


def test_random_models_follow_their_seed():
    first, again, other = (examples.random(seed=seed).rewards.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_the_rule_based_agent_passes_mountain_cars_threshold():
    assert mk.play("MountainCar-v0", examples.MountainCarAgent()).solved


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("gridworld", {"map": "S./G"}, "Row 2"),
        ("gridworld", {"map": "S.x"}, "letter 'x'"),
        ("gridworld", {"map": 4}, "rows of letters"),
        ("gambler", {"win_probability": 1.5}, "from 0 to 1"),
        ("forest", {"n_states": 2.5}, "whole number"),
        ("inventory", {"price": "high"}, "price"),
        ("perishable", {"life": 0}, "life"),
        ("perishable", {"life": 12}, "GB of memory"),
        ("savings", {"persistence": 2}, "from 0 to 1"),
        ("car_rental", {"max_cars": 2000}, "GB of memory"),
    ],
)
def test_bad_parameters_are_named(name, options, words):
    with pytest.raises(mk.ModelError, match=words):
        examples.EXAMPLES[name](**options)


def test_a_map_may_be_a_file(tmp_path):
    path = tmp_path / "map.txt"
    path.write_bytes("S F G\r\nF F H\r\n".encode("utf-16"))
    for mdp in (
        mk.examples.gridworld(path),
        mk.examples.gridworld(str(path)),
        mk.from_gym("FrozenLake-v1", desc=str(path)),
    ):
        assert mdp.about.grid == ("SFG", "FFH")
    with pytest.raises(mk.ModelError, match=r"absent\.txt does not exist"):
        mk.examples.gridworld("absent.txt")


def test_a_short_straight_has_the_value_worked_by_hand():
    """The first push is repeated until it works; if the second fails, there is a third step."""
    assert mk.solve(examples.racetrack("S..G")).start_value == pytest.approx(-1 / 0.9 - 1.1)


def test_the_racetrack_keeps_the_books_rules():
    track = examples.racetrack()
    assert (np.count_nonzero(track.start), np.count_nonzero(track.labels["goal"])) == (6, 6)
    speeds = {car[2:] for car in track.states if car.row < 31 and car.column < 16}
    assert speeds == {*np.ndindex(5, 5)} - {(0, 0)}
    chances = {to: p for to, p, *_ in track.transitions((20, 8, 1, 0), (0, 1))}  # into the wall
    restarts = {(31, column, 0, 0): 0.9 / 6 for column in range(3, 9)}
    assert chances == pytest.approx({(19, 8, 1, 0): 0.1} | restarts)
    marks = [text.get_text() for text in mk.solve(track).plot().axes[0].texts]
    assert marks == [*"SSSSSSGGGGGG"]
