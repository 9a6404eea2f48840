"""Maps of states that are (row, column)."""

from collections import namedtuple
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.display.boards import map_of

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
KING = [*product([-1, 0, 1], repeat=2)]


def windy(moves, slip=0.0):
    """Sutton and Barto, example 6.5, with numbered actions."""

    def outcomes(cell, action):
        for move, chance in [(moves[action], 1 - slip), *((m, slip / len(moves)) for m in moves)]:
            row = cell[0] + move[0] - [0, 0, 0, 1, 1, 1, 2, 2, 1, 0][cell[1]]
            reached = min(max(row, 0), 6), min(max(cell[1] + move[1], 0), 9)
            yield reached, chance, -1, reached == (3, 7)

    return mk.from_function((3, 0), range(len(moves)), lambda s, a: [*outcomes(s, a)])


@settings(max_examples=15)
@given(st.permutations([*MOVES.values()]) | st.permutations(KING), st.sampled_from([0, 0.2, 0.6]))
def test_arrows_are_the_actions_own_moves_despite_wind_and_slips(moves, slip):
    assert map_of(windy(moves, slip)).moves.tolist() == [[*move] for move in moves]


def test_the_windy_gridworld_prints_as_a_map():
    text = repr(mk.solve(windy([*MOVES.values()])))
    assert "S . . . . . . T . ." in text
    assert "-15 -14 -13 -12 -11 -10  -9   0  -5  -3" in text


def test_jumps_do_not_bend_the_arrows():
    """The values are those of Sutton and Barto's figure 3.5."""

    def outcomes(cell, action):
        to = tuple(np.add(cell, MOVES[action]).tolist())
        step = (to, 1, 0) if min(to) >= 0 and max(to) < 5 else (cell, 1, -1)
        return [{(0, 1): ((4, 1), 1, 10), (0, 3): ((2, 3), 1, 5)}.get(cell, step)]

    last = mk.steps(mk.from_function((2, 2), MOVES, outcomes, discount=0.9), theta=1e-12)[-1]
    assert map_of(last.mdp).moves.tolist() == [[*move] for move in MOVES.values()]
    assert "22.0 24.4 22.0 19.4 17.5" in " ".join(repr(mk.solve(last.mdp)).split())


@pytest.mark.parametrize(
    ("state", "actions"),
    [(lambda *cell: cell, ["north", "east"]), (namedtuple("Cell", "x y"), ["a", "b"])],
)
def test_x_runs_across_and_y_upwards(state, actions):
    def outcomes(cell, action):
        x, y = min(cell[0] + (action == actions[1]), 3), min(cell[1] + (action == actions[0]), 2)
        return [(state(x, y), 1, -1, (x, y) == (3, 2))]

    best = mk.solve(mk.from_function(state(1, 1), actions, outcomes))
    maps = repr(best).split("\n\n")[1].splitlines()
    assert [line.split()[:3] for line in maps[1:3]] == [[".", ".", "T"], ["S", ".", "."]]
    assert maps[1].split()[3] == "→"
    assert "from 2 to 1; across" in maps[3]


def test_stocks_and_queues_are_no_places():
    def serve(queues, which):
        return [(tuple(max(n - (i == which), 0) for i, n in enumerate(queues)), 1, -1)]

    assert map_of(mk.from_function((3, 3), [0, 1], serve)) is None
    assert map_of(mk.examples.car_rental(max_cars=3, max_move=1)) is None
    assert map_of(mk.examples.perishable()) is None


def test_any_pairs_can_be_asked_for_as_a_map(tmp_path):
    best = mk.solve(mk.examples.car_rental(max_cars=3))
    image = best.plot(kind="map", path=tmp_path / "map.png").axes[0].images[0]
    assert image.get_array().tolist() == best.values.reshape(4, 4).tolist()


@settings(max_examples=60)
@given(st.integers(3, 6), st.integers(3, 8), st.booleans(), st.booleans(), st.randoms())
def test_pits_that_lead_back_and_joined_edges_do_not_bend_them(height, width, torus, named, rng):
    start, inner = (height - 1, 0), [*product(range(1, height), range(1, width - 1))]
    pits = () if torus else rng.sample(inner, len(inner) // 2)
    moves = MOVES if named else dict(enumerate(MOVES.values()))

    def outcomes(cell, action):
        to = np.add(cell, moves[action])
        to = tuple(
            (to % (height, width) if torus else to.clip(0, (height - 1, width - 1))).tolist()
        )
        return [(start if to in pits else to, 1, -1, to == (0, width - 1))]

    board = map_of(mk.from_function(start, moves, outcomes))
    assert board.moves.tolist() == [[*move] for move in MOVES.values()]
    assert board.letters[start] == "S"


def test_names_give_the_arrows_in_a_wind_that_no_action_opposes():
    def outcomes(cell, action):
        row, column = np.add(cell, MOVES[action]).tolist()
        return [((min(max(row - (cell[1] > 1), 0), 4), min(max(column, 0), 5)), 1, -1)]

    board = map_of(mk.from_function((4, 0), ["right", "down", "left"], outcomes))
    assert board.moves.tolist() == [[0, 1], [1, 0], [0, -1]]


@pytest.mark.parametrize("moves", [[*MOVES.values(), (0, 0), (0, 0)], [(1, 0), (0, 1)]])
def test_several_actions_may_stay_and_two_may_be_enough(moves):
    def outcomes(cell, action):
        return [(tuple(np.add(cell, moves[action]).clip(0, 3).tolist()), 1, -1)]

    board = map_of(mk.from_function((0, 0), range(len(moves)), outcomes))
    assert board.moves.tolist() == [[*move] for move in moves]


def test_a_field_that_holds_a_cell_is_drawn_as_one():
    """As in Gymnasium's tutorial, whose observation is a dict of the agent's and target's cells."""

    def solved(starts):
        def outcomes(state, action):
            to = tuple(np.add(state.agent, MOVES[action]).clip(0, 2).tolist())
            return [(state._replace(agent=to), 1, -1, to == getattr(state, "target", (2, 2)))]

        return mk.solve(mk.from_function(dict.fromkeys(starts, 1 / len(starts)), MOVES, outcomes))

    assert "S . ." in repr(solved([namedtuple("Seen", "agent")((0, 0))]))
    seen = namedtuple("Seen", "agent target")
    both = solved([seen((0, 0), to) for to in [(2, 2), (0, 2)]])
    image = both.plot(at={"target": (0, 2)}).axes[0].images[0].get_array()
    assert image[[0, -1]][:, [0, -1]].round().tolist() == [[-2, 0], [-4, -2]]
