"""Printing and plotting by variables."""

import re

import numpy as np
import pytest

import mdpkit as mk


def following(policy, allowed=None, **state):
    def rule(order, **now):
        return now | {"reward": order + 0.0}

    keywords = {"state": state, "action": {"order": range(11)}, "allowed": allowed}
    return mk.evaluate(mk.from_rules(rule, **keywords, discount=0.5), policy)


def groups(found):
    caption, *rows = repr(found).split("\n\n")[1].splitlines()
    return caption, [re.split(r"\s{2,}", row.strip()) for row in rows]


def test_a_threshold_is_two_rows():
    found = following(lambda stock: 10 - stock if stock < 4 else 0, stock=range(500))
    assert groups(found)[1] == [["stock", "order"], ["0 to 3", "10 - stock"], ["4 to 499", "0"]]
    assert "10 - stock" in found._repr_html_()


def test_groups_span_several_variables_and_absent_states():
    found = following(
        lambda stock, price: 5 * (stock < (7 if price == "<b>" else 3)),
        lambda stock, age: age <= stock,
        stock=range(30),
        price=["<b>", "mid", "high"],
        age=range(4),
    )
    assert sorted(groups(found)[1][0]) == ["age", "order", "price", "stock"]
    assert len(groups(found)[1]) <= 5
    assert "mid, high" in repr(found)
    assert "<b>" not in found._repr_html_()


def test_an_intricate_policy_stays_short():
    found = following(lambda a, b, c: (a * b + c) % 11, a=range(40), b=range(40), c=range(3))
    caption, _ = groups(found)
    assert caption.startswith("Policy where c = 1: order by")
    assert len(repr(found).splitlines()) < 50
    assert max(map(len, repr(found).splitlines())) <= 80


def test_plots_have_named_axes_and_slices(tmp_path):
    found = following(lambda a, c: a + (c == "$y$"), a=range(5), b=[0.5, 2.0], c=["x", "$y$"])
    path = tmp_path / "plot.png"
    values = found.plot(x="a", y="c", at={"b": 2}, path=path).axes[0]
    assert (values.get_xlabel(), values.get_ylabel()) == ("a", "c")
    assert "b = 2" in values.get_title()
    assert values.images[0].get_array()[[0, -1], -1].tolist() == pytest.approx([8, 10])
    curve = found.plot(x="a", at={"c": ["x", "$y$"]}, path=path).axes[0].lines[1]
    assert curve.get_ydata() == pytest.approx(2 * np.arange(1, 6))
    for wrong in [
        {"x": "d"},
        {"x": "a", "y": "a"},
        {"at": {"b": 1}},
        {"at": {"c": 3}},
        {"at": 3},
        {"x": "a", "kind": "graph"},
    ]:
        with pytest.raises(mk.ModelError):
            found.plot(**wrong, path=path)


def test_a_default_slice_holds_states(tmp_path):
    found = following(lambda: 1, lambda c: c != 1, a=range(5), b=range(5), c=range(3))
    assert found.plot(path=tmp_path / "plot.png").axes[0].images[0].get_array().count()
    with pytest.raises(mk.ModelError, match="no state with c = 1"):
        found.plot(at={"c": 1})


def test_each_of_many_action_variables_has_its_own_axis(tmp_path):
    sizes = np.geomspace(1, 1000, 10)

    def rule(k, new, leave):
        return {"k": k, "reward": -abs(new - k) + leave * (k - 50)}

    action = {"new": sizes, "leave": [0, 1]}
    best = mk.solve(mk.from_rules(rule, state={"k": sizes}, action=action, discount=0.5))
    _, new, leave = best.plot(path=tmp_path / "plot.svg").axes
    assert (new.get_ylabel(), leave.get_ylabel()) == ("new", "leave")
    assert new.lines[0].get_ydata() == pytest.approx(sizes)
    assert leave.lines[0].get_ydata().tolist() == (sizes > 50).tolist()


def test_gymnasiums_own_variables_are_used():
    """Sutton and Barto, figure 5.2; and the taxi's passenger waits at the top left."""
    assert ["12", "0", "4 to 6", "stick"] in groups(mk.solve("Blackjack-v1"))[1]
    caption, rows = groups(mk.solve("Taxi-v4"))
    assert "passenger = red" in caption
    assert ["0", "pick up", "west", "south"] in rows
