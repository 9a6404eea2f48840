import itertools

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.quiver import Quiver

import mdpkit as mk
from mdpkit.display.plots import suitable_kind
from mdpkit.display.view import answer_view

pyplot.switch_backend("agg")
FORMULA = r"$\broken{$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def ring(names, discount=0.9):
    """Each state may move on for a reward, or stay for none."""
    steps = zip(names, [*names[1:], names[0]], itertools.cycle([1, -3, 2]))
    rows = [row for s, t, r in steps for row in [(s, FORMULA, t, 1, r + 1), (s, "_stay", s, 1, 0)]]
    return mk.from_table(rows, discount=discount)


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: mk.examples.gridworld(["." * 60, "." * 59 + "G"]), "map"),
        (lambda: mk.examples.gridworld(".#G"), "map"),
        (lambda: mk.examples.gambler(20), "line"),
        (lambda: mk.from_gym("Blackjack-v1"), "surface"),
        (lambda: mk.discretize("CartPole-v1", bins=3), "surface"),
        (lambda: ring(list(itertools.product([0, 1, 5], range(3))), discount=1), "section"),
        (lambda: ring(list(itertools.product([0, 1, 5], range(3)))), "surface"),
        (lambda: ring([FORMULA, "b", "c"]), "graph"),
        (lambda: ring([FORMULA + str(i) for i in range(12)], discount=1), "ranking"),
        (lambda: mk.examples.random(50), "ranking"),
    ],
)
def test_each_model_gets_its_picture(tmp_path, make, kind):
    best = mk.solve(make())
    assert suitable_kind(answer_view(best)) == kind
    best.plot(path=tmp_path / "picture.svg")
    assert "<svg" in (tmp_path / "picture.svg").read_text()


def test_a_map_has_an_arrow_for_every_optimal_action():
    figure = mk.solve(mk.examples.gridworld("../.G")).plot()
    (arrows,) = figure.findobj(Quiver)
    drawn = np.column_stack(
        [arrows.X.round(), arrows.Y.round(), np.sign(arrows.U), np.sign(arrows.V)]
    )
    assert sorted(drawn.tolist()) == [[0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 1, 0], [1, 0, 0, 1]]
    assert pyplot.gcf() is figure


def test_convergence_has_a_curve_for_each_run():
    grid = mk.examples.gridworld()
    best = mk.solve(grid, method="value_iteration")
    figure = mk.plot_convergence({FORMULA: best, "plain": mk.steps(grid)})
    figure.canvas.draw()
    curves = [line.get_ydata().tolist() for line in figure.axes[0].lines]
    assert curves == [best.residuals, [1, 1, 1, 0]]


@pytest.mark.parametrize(
    "asked",
    [{"kind": "map"}, {"kind": "surface"}, {"kind": "line"}, {"kind": "?"}, {"path": "a.b"}],
)
def test_an_impossible_picture_is_refused(asked):
    with pytest.raises(mk.ModelError):
        mk.solve(mk.examples.student()).plot(**asked)


def legend(axes):
    return [text.get_text() for text in axes.get_legend().texts]


def drawn(axes):
    return bool(axes.images or axes.collections or axes.patches or axes.lines)


@pytest.mark.parametrize(
    "name", ["gridworld", "student", "gambler", "car_rental", "savings", "random"]
)
def test_every_picture_goes_on_the_axes_given(name):
    mdp = getattr(mk.examples, name)(*{"car_rental": [4], "random": [50]}.get(name, []))
    figure, axes = pyplot.subplots(1, 3)
    assert mk.solve(mdp).plot(ax=axes[1]) is axes[1]
    mk.steps(mdp, max_sweeps=2)[-1].plot(ax=axes[2], show="policy")
    assert [*map(drawn, axes)] == [False, True, True]
    assert pyplot.get_fignums() == [figure.number]
    assert "sweep 2" in axes[2].get_title()


def test_two_axes_take_the_values_and_the_policy():
    best, (_, axes) = mk.solve(mk.examples.gambler(8)), pyplot.subplots(3)
    best.plot(ax=axes[:2])
    assert [each.get_ylabel() for each in axes] == ["value", "action", ""]
    for wrong in {"ax": axes}, {"ax": "left"}, {"show": "q"}:
        with pytest.raises(mk.ModelError):
            best.plot(**wrong)


def test_a_later_step_is_drawn():
    best = mk.solve(mk.examples.gridworld("S...G"), horizon=4)
    figure = best.plot(step=2)
    assert figure.axes[0].images[0].get_array()[0, :4].tolist() == [-2, -2, -2, -1]
    assert "step 2" in figure.get_suptitle()
    with pytest.raises(mk.ModelError, match="no step 9"):
        best.plot(step=9)


def test_curves_are_labelled_by_what_differs():
    mdp, (_, (left, right)) = mk.examples.gambler(8), pyplot.subplots(2)
    for sweep in mk.steps(mdp, max_sweeps=2):
        sweep.plot(ax=left)
    for discount in 0.5, 1:
        mk.solve(mdp, discount=discount).plot(ax=right)
    assert legend(left) == ["sweep 1", "sweep 2"]
    assert legend(right) == ["discount 0.5", "no discount"]
    assert len({line.get_color() for line in left.lines}) == 2


def test_convergence_says_what_it_counts_on_a_linear_axis():
    mdp = mk.examples.forest()
    runs = [mk.steps(mdp, theta=0, max_sweeps=n, in_place=n > 5) for n in (5, 2000)]
    (axes,) = mk.plot_convergence(runs).axes
    assert (axes.get_xscale(), axes.get_xlabel()) == ("linear", "plain sweeps")
    assert legend(axes) == ["synchronous (5 plain sweeps)", "in place (2,000 plain sweeps)"]
    (axes,) = mk.plot_convergence([runs[0], mk.solve(mdp, method="value_iteration")]).axes
    assert "solver's value iteration" in legend(axes)[1]
    assert "tuned sweeps" in legend(axes)[1]


def test_a_graph_names_actions_and_probabilities():
    (axes,) = mk.solve(mk.examples.student()).plot().axes
    assert {"pub: 0.2", "pub: 0.4", "sleep", "quit"} <= {text.get_text() for text in axes.texts}


def test_four_variables_leave_no_panel_blank():
    """As on a racetrack, only the starting line has the start's velocity."""
    cells = [(r, c) for r in range(8) for c in range(8) if r < 3 or c < 3]
    names = [(7, 0, 0, 0), (7, 1, 0, 0), *((*cell, 1, v) for cell in cells for v in range(3))]
    figure = mk.solve(ring(names).replace(start=names[0])).plot()
    assert [axes.images[0].get_array().mask.mean() < 0.5 for axes in figure.axes] == [True, True]


def test_a_notebook_that_shows_the_figure_does_not_show_it_again(monkeypatch):
    figure = mk.solve(mk.examples.student()).plot()
    figure._repr_mimebundle_()
    assert pyplot.get_fignums()
    monkeypatch.setattr(pyplot, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure._repr_mimebundle_(include=None, exclude=None)
    assert not pyplot.get_fignums()


def test_a_numbered_action_does_not_pass_for_a_probability():
    mdp = mk.from_table([(0, 0, 0, 1, -1), (0, 1, 1, 0.8, -1), (0, 1, 0, 0.2, -1)])
    texts = {text.get_text() for text in mk.solve(mdp).plot().axes[0].texts}
    assert {"action 0", "action 1: 0.8", "action 1: 0.2"} <= texts


def test_a_step_needs_a_horizon():
    with pytest.raises(mk.ModelError, match="without a horizon"):
        mk.solve(mk.examples.student()).plot(step=3)


def test_curves_take_a_label_and_sweeps_tell_truncated_runs_apart():
    mdp, (_, axes) = mk.examples.gambler(8), pyplot.subplots()
    for name in "mine", "yours":
        mk.solve(mdp).plot(ax=axes, label=name)
    assert legend(axes) == ["mine", "yours"]
    runs = [mk.steps(mdp, method="truncated_policy_iteration", sweeps=n) for n in (2, 5)]
    labels = legend(mk.plot_convergence(runs).axes[0])
    assert [label.split(" (")[0] for label in labels] == ["2 sweeps a policy", "5 sweeps a policy"]


def test_a_soft_choice_between_few_actions_is_drawn_as_probabilities():
    soft = mk.solve(mk.examples.machine_replacement(12), temperature=3)
    curves = [line.get_ydata() for line in soft.plot().axes[1].lines]
    assert np.transpose(curves) == pytest.approx(soft.probabilities)


def test_a_tangle_is_not_drawn_as_a_graph():
    rows = [(s, "go", to, 0.1, 1) for s in "abcdefghij" for to in "abcdefghij"]
    assert suitable_kind(answer_view(mk.solve(mk.from_table(rows, discount=0.5)))) == "ranking"


def over(*levels):
    return mk.from_rules(
        lambda a, **state: state | {"reward": a},
        state=dict(zip("xy", levels, strict=False)),
        action={"a": range(3)},
        discount=0.9,
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: over(range(21), range(21)),
        lambda: over(range(-10, 11), range(3)),
        lambda: over(range(300), range(3)),
        lambda: over([*"abcdefg", "out of service", "awaiting parts"]),
        lambda: mk.examples.gridworld(["." * 120, "." * 120, "." * 119 + "G"]),
    ],
)
def test_the_labels_of_ticks_do_not_overlap(make):
    figure = mk.solve(make()).plot()
    for shrink in 1, 0.7:
        figure.set_size_inches(shrink * figure.get_size_inches())
        figure.draw_without_rendering()
        for axes in (each for outer in figure.axes for each in (outer, *outer.child_axes)):
            for labels in axes.get_xticklabels(), axes.get_yticklabels():
                boxes = [label.get_window_extent() for label in labels if not label.get_rotation()]
                assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes)), labels


def test_a_user_may_ask_for_fewer_ticks():
    axes = mk.solve(over(range(101), range(5))).plot(x="x", y="y").axes[0]
    axes.locator_params("x", nbins=2)
    assert [*axes.get_xticks()] in ([0, 100], [0, 50, 100])


def test_ticks_that_have_room_are_all_shown():
    figure = mk.solve(over(range(10), range(5))).plot(x="x", y="y")
    figure.draw_without_rendering()
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == [*"0123456789"]
