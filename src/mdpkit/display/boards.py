"""Lays a model's states out as a map: its own, or that of states which are (row, column)."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mdpkit.display.slices import Slice
from mdpkit.display.words import action_name
from mdpkit.model.arrays import Bools, Floats, Ints, owners
from mdpkit.model.coordinates import Coordinate
from mdpkit.model.mdp import MDP
from mdpkit.model.observations import leaves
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
    if not isinstance(middle, tuple) or len([*leaves(middle)]) != 2 or mdp.n_pairs > _MOST_PAIRS:
        return None
    whole = Slice.whole(mdp)
    if len(whole.free) != 2 or not all(map(_whole_numbers, whole.free)):
        return None
    points = np.column_stack([v.levels[v.codes] for v in whole.free]).astype(np.int64)
    shifts = _shifts(mdp, points, whole) if mdp.n_actions <= _MOST_ACTIONS else None
    named = np.array([_COMPASS.get(word, (0, 0)) for word in _words(mdp)]).reshape(-1, 2)
    turn = _orientation(whole, shifts, named)
    moves = None if shifts is None else _moves(shifts @ turn, named)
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


def _words(mdp: MDP) -> list[str]:
    return [action_name(mdp, action).lower() for action in range(min(mdp.n_actions, _MOST_ACTIONS))]


def _shifts(mdp: MDP, points: Ints, whole: Slice) -> Floats | None:
    """How far each action moves the two variables on average, jumps aside; None if most jump."""
    if not mdp.n_pairs or mdp.n_transitions > _MOST_TRANSITIONS:
        return None
    parts = [*filter(None, (mdp.rows, mdp.endings))]
    pairs = np.concatenate([owners(part.row_ptr) for part in parts])
    targets = np.concatenate([part.targets for part in parts])
    chances = np.concatenate([part.probabilities for part in parts])
    sources, actions = mdp.rows.row_states[pairs], mdp.row_actions[pairs]
    steps, inside = points[targets] - points[sources], whole.inside[targets] & whole.inside[sources]
    stepping = inside & ~_jumps(mdp, targets, actions, steps)
    for along, span in zip(steps.T, np.ptp(points[whole.inside], axis=0), strict=True):
        if span > 1 and (along[stepping] == span).any() and (along[stepping] == -span).any():
            along[np.abs(along) == span] //= -span  # the edges are joined
    near = inside & (np.abs(steps).max(axis=1) <= _LONGEST_STEP)
    if chances[near].sum() < mdp.n_pairs / 2:
        return None
    chances = chances * (near & stepping)
    sums = [np.bincount(actions, chances * x, mdp.n_actions) for x in (*steps.T, 1)]
    return np.asarray(np.column_stack(sums[:2]) / sums[2].clip(1e-9)[:, None])


def _jumps(mdp: MDP, targets: Ints, actions: Ints, steps: Ints) -> Bools:
    """Moves that say where they end and not which way they go, as when a pit leads to the start.

    They lead to a state that is reached by a shift which the action makes nowhere else. Wind at an
    edge does that too, so it must be a start, or be reached so from opposite sides.
    """
    near = np.abs(steps).max(axis=1) <= _LONGEST_STEP
    side, n_states = 2 * _LONGEST_STEP + 1, mdp.n_states
    kinds = (actions.astype(np.int64) * side**2 + (steps + _LONGEST_STEP) @ [side, 1])[near]
    distinct = np.unique(kinds * n_states + targets[near])
    kind, target = np.divmod(distinct, n_states)
    counts = np.bincount(kind, minlength=1)
    lone = (counts[kind] == 1) & (counts.max() > 2) & (kind % side**2 != side**2 // 2)
    sinks = [] if mdp.start is None else [target[lone & (mdp.start[target] > 0)]]
    down, right = np.divmod(kind % side**2, side)
    for along in down - _LONGEST_STEP, right - _LONGEST_STEP:
        sinks.append(np.intersect1d(target[lone & (along > 0)], target[lone & (along < 0)]))
    return np.asarray(np.isin(targets, np.concatenate(sinks)) & steps.any(axis=1))


def _moves(shifts: Floats, named: Ints) -> Ints | None:
    """Each action's (down, right), if no two move alike. A name counts if the shifts agree."""
    # What all actions share, such as a wind, belongs to none: if they point all ways, take it out.
    own = shifts - shifts.mean(axis=0)
    moves = _directions(own)
    if not _points_all_ways(moves) or moves.sum(axis=0).any():
        moves = _directions(shifts)
    borne_out = np.maximum((own * named).sum(axis=1), (shifts * named).sum(axis=1)) > 0
    moves = np.where(borne_out[:, None], named, moves)
    moving = moves[moves.any(axis=1)]
    distinct = len(np.unique(moving, axis=0)) == len(moving) > 1
    return moves if distinct and moves.any(axis=0).all() else None


def _are_places(mdp: MDP, whole: Slice, moves: Ints) -> bool:
    """Stocks and queues also rise and fall by steps, so it takes names, or the usual moves."""
    named = whole.plane is not None and bool(variable_names(mdp.states))
    usual = _points_all_ways(moves) or sorted(moves.tolist()) == [[0, 1], [1, 0]]
    return named or usual or {*_words(mdp)} <= {*_COMPASS}


def _directions(shifts: Floats) -> Ints:
    """The nearest of the eight directions, or none for a shift that is small beside the others."""
    sizes = np.abs(shifts)
    counts = (sizes > 0.41 * sizes.max(axis=1, keepdims=True)) & (sizes > 0.2 * sizes.max())
    return np.where(counts, np.sign(shifts), 0).astype(int)


def _points_all_ways(moves: Ints) -> bool:
    return {*_COMPASS.values()} <= {*map(tuple, moves.tolist())}


def _orientation(whole: Slice, shifts: Floats | None, named: Ints) -> Ints:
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
    if shifts is None:
        return turns[0]
    # How an action differs from the others counts for more than its own shift, which a wind bends.
    own = shifts - shifts.mean(axis=0)
    ways = 3 * np.sign(own.round(2)) + _directions(shifts)
    return max(turns, key=lambda turn: int((ways @ turn * named).sum()))
