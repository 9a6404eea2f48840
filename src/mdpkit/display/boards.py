"""Lays a model's states out as a map: its own, or that of states which are (row, column)."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mdpkit.display.slices import Slice
from mdpkit.display.words import action_name
from mdpkit.model.arrays import Floats, Ints, owners
from mdpkit.model.coordinates import Coordinate
from mdpkit.model.mdp import MDP
from mdpkit.model.variables import variable_names
from mdpkit.sources.maps import cells

_MOST_ACTIONS = 9  # a king's moves, and staying
_MOST_PAIRS, _MOST_TRANSITIONS = 1_000_000, 5_000_000
_LONGEST_STEP = 3  # cells; a longer move is a jump, such as back to the start
_COMPASS = {
    word: move
    for words, move in [
        ("up north u n ↑ ^", (-1, 0)),
        ("down south d s ↓ v", (1, 0)),
        ("left west l w ← <", (0, -1)),
        ("right east r e → >", (0, 1)),
    ]
    for word in words.split()
}


class Side(NamedTuple):
    """A variable along one side of the map."""

    name: str
    levels: Ints  # from the top, or from the left


class Board(NamedTuple):
    states: Ints  # rows x columns: the state in each cell, or -1
    letters: NDArray[np.str_]  # rows x columns
    moves: Ints | None  # each action's (down, right); None if the actions are no such moves
    sides: tuple[Side, Side] | None = None  # down and across, unless the model has its own map
    suits: bool = True  # whether the states are surely places, and the actions moves


_BOARDS: "WeakKeyDictionary[MDP, Board | None]" = WeakKeyDictionary()


def map_of(mdp: MDP) -> Board | None:
    """The board, if the actions are moves on it."""
    board = board_of(mdp) if mdp.about.grid or 1 < mdp.n_actions <= _MOST_ACTIONS else None
    return board if board and board.suits else None


def board_of(mdp: MDP) -> Board | None:
    """None unless the model has a map, or its states are pairs of whole numbers."""
    if mdp not in _BOARDS:
        _BOARDS[mdp] = _own(mdp) or _of_pairs(mdp)
    return _BOARDS[mdp]


def _own(mdp: MDP) -> Board | None:
    grid, moves = mdp.about.grid, mdp.about.moves
    if sum(map(len, grid)) != mdp.n_states or len(moves) != mdp.n_actions:
        return None
    states = np.arange(mdp.n_states).reshape(len(grid), -1)
    return Board(states, cells(grid).reshape(states.shape), np.sign(moves))


def _of_pairs(mdp: MDP) -> Board | None:
    middle = mdp.states[mdp.n_states // 2]
    if not isinstance(middle, tuple) or len(middle) != 2 or mdp.n_pairs > _MOST_PAIRS:
        return None
    whole = Slice.whole(mdp)
    if len(whole.free) != 2 or not all(map(_whole_numbers, whole.free)):
        return None
    points = np.column_stack([v.levels[v.codes] for v in whole.free]).astype(np.int64)
    moves = _moves(mdp, points, whole) if mdp.n_actions <= _MOST_ACTIONS else None
    turn = _orientation(mdp, whole, moves)
    points = points @ turn
    corner = points[whole.inside].min(axis=0)
    shape = points[whole.inside].max(axis=0) - corner + 1
    if shape.prod(dtype=float) > 20 * mdp.n_states + 100:
        return None
    states = np.full(shape, -1)
    states[tuple((points - corner)[whole.inside].T)] = np.flatnonzero(whole.inside)
    down, across = (
        Side(whole.free[np.abs(way).argmax()].name, way.sum() * (first + np.arange(length)))
        for way, first, length in zip(turn.T, corner, shape, strict=True)
    )
    suits = moves is not None and _are_places(mdp, whole, moves)
    moves = None if moves is None else moves @ turn
    return Board(states, np.append(_letters(mdp), "#")[states], moves, (down, across), suits)


def _whole_numbers(variable: Coordinate) -> bool:
    levels = variable.levels
    return variable.numeric and bool(((levels % 1 == 0) & (np.abs(levels) < 2**31)).all())


def _letters(mdp: MDP) -> NDArray[np.str_]:
    letters = np.where(mdp.rows.terminal, "T", ".")
    if mdp.start is not None and 2 * np.count_nonzero(mdp.start) <= mdp.n_states:
        letters[mdp.start > 0] = "S"
    for label in "goal", "hole":
        letters[mdp.labels.get(label, [])] = label[0].upper()
    return letters


def _moves(mdp: MDP, points: Ints, whole: Slice) -> Ints | None:
    """The direction in which each action moves the two variables, if each has its own."""
    if mdp.n_transitions > _MOST_TRANSITIONS:
        return None
    shifts, near = np.zeros((mdp.n_pairs, 2)), np.zeros(mdp.n_pairs)
    for part in filter(None, (mdp.rows, mdp.endings)):
        pairs = owners(part.row_ptr)
        steps = points[part.targets] - points[mdp.rows.row_states[pairs]]
        chances = part.probabilities * (np.abs(steps).max(axis=1) <= _LONGEST_STEP)
        chances *= whole.inside[part.targets] & whole.inside[mdp.rows.row_states[pairs]]
        np.add.at(shifts, pairs, chances[:, None] * steps)
        near += np.bincount(pairs, chances, mdp.n_pairs)
    if not mdp.n_pairs or near.mean() < 0.5:
        return None
    means = np.zeros((mdp.n_actions, 2))
    np.add.at(means, mdp.row_actions, shifts)
    means /= np.bincount(mdp.row_actions, minlength=mdp.n_actions).clip(1)[:, None]
    # What all actions share, such as a wind, belongs to none: if they point all ways, take it out.
    moves = _directions(means - means.mean(axis=0))
    if not _points_all_ways(moves) or moves.sum(axis=0).any():
        moves = _directions(means)
    distinct = len(np.unique(moves, axis=0)) == len(moves)
    return moves if distinct and moves.any(axis=0).all() else None


def _are_places(mdp: MDP, whole: Slice, moves: Ints) -> bool:
    """Stocks and queues also rise and fall by steps, so it takes names, or moves in all ways."""
    words = {action_name(mdp, action).lower() for action in range(mdp.n_actions)}
    named = whole.plane is not None and bool(variable_names(mdp.states))
    return named or _points_all_ways(moves) or words <= {*_COMPASS}


def _directions(shifts: Floats) -> Ints:
    """The nearest of the eight directions, or none for a shift that is small beside the others."""
    sizes = np.abs(shifts)
    counts = (sizes > 0.41 * sizes.max(axis=1, keepdims=True)) & (sizes > 0.2 * sizes.max())
    return np.where(counts, np.sign(shifts), 0).astype(int)


def _points_all_ways(moves: Ints) -> bool:
    return {*_COMPASS.values()} <= {*map(tuple, moves.tolist())}


def _orientation(mdp: MDP, whole: Slice, moves: Ints | None) -> Ints:
    """The matrix from the variables to (down, right) under which an action called up points up.

    Where the actions' names leave it open, x runs across and y up; else the first variable is the
    row.
    """
    turns = [np.diag([a, b]) for a in (1, -1) for b in (1, -1)]
    turns += [turn[::-1] for turn in turns]
    if plane := whole.plane:
        across, vertical = plane
        usual = np.zeros((2, 2), int)
        for axis, variable in enumerate(whole.free):
            usual[axis] = (0, 1) if variable is across else (1 if whole.is_row(vertical) else -1, 0)
        turns.insert(0, usual)
    if moves is None:
        return turns[0]
    named = np.array([_COMPASS.get(action_name(mdp, a).lower(), (0, 0)) for a in range(len(moves))])
    return max(turns, key=lambda turn: int((moves @ turn * named).sum()))
