"""Smaller equations made by merging states and dropping rows, with the maps to translate back."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from mdpkit.graph.end_components import EndComponents
from mdpkit.model.arrays import Bools, Floats, Ints, pointers
from mdpkit.model.equation import Equation
from mdpkit.model.means import Averaging
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.compiler import kernel, unsigned

STOP = -1


@dataclass(frozen=True)
class Quotient:
    """An equation over groups of states. No probability is added up, so none is rounded."""

    original: Equation
    equation: Equation
    groups: Ints  # the group of each original state
    origins: Ints  # the original of each row, or STOP

    def project(self, values: Floats) -> Floats:
        """Each group takes the value of any one member."""
        projected = np.zeros(self.equation.rows.n_states)
        projected[self.groups] = values
        return projected


def number_groups(*merged: EndComponents | Bools) -> tuple[Ints, int]:
    """Give a number to each end component or set of states, in turn, then to each other state.

    Where the sets overlap, the first one wins.
    """
    first = merged[0]
    groups = np.full(len(first.labels if isinstance(first, EndComponents) else first), -1, np.int32)
    count = 0
    for part in merged:
        if isinstance(part, EndComponents):
            members = (groups < 0) & (part.labels >= 0)
            groups[members] = part.labels[members] + count
            count += part.number
        else:
            groups[(groups < 0) & part] = count
            count += 1
    alone = groups < 0
    size = int(np.count_nonzero(alone))
    groups[alone] = np.arange(count, count + size, dtype=np.int32)
    return groups, count + size


def merge(
    equation: Equation, groups: tuple[Ints, int], kept: Bools, stops: Floats | None = None
) -> Quotient:
    """Give each group the `kept` rows of its states.

    Group g also gets a row that pays `stops[g]` and ends, if there is such a number.
    """
    rows, (labels, count) = equation.rows, groups
    stops = np.empty(0) if stops is None else stops
    n_rows = int(np.count_nonzero(kept)) + len(stops)
    state_ptr, row_ptr = np.zeros(count + 2, np.int64), np.zeros(n_rows + 1, np.int64)
    origins, rewards, ending = np.empty(n_rows, np.int32), np.empty(n_rows), np.empty(n_rows)
    _place_rows(rows.by_row(labels), kept, len(stops), state_ptr, origins)
    state_ptr = state_ptr[:-1]
    _copy_rows(origins, rows.row_ptr, equation.rewards, rows.ending, row_ptr, rewards, ending)
    rewards[state_ptr[1 : len(stops) + 1] - 1] = stops
    targets, probabilities = np.empty(row_ptr[-1], np.int32), np.empty(row_ptr[-1])
    entries = rows.row_ptr, rows.targets, rows.probabilities
    _copy_entries(*entries, labels, origins, row_ptr, targets, probabilities)
    merged = Transitions(state_ptr, row_ptr, targets, probabilities, ending)
    return _quotient(equation, merged, rewards, labels, origins)


def stop_self_loops(equation: Equation, states: Bools, loops: Bools) -> Quotient:
    """Let `states` stop for nothing, and make their free `loops`, which go nowhere, lose.

    That is as good as merging each on its own, and needs no copy of the entries.
    """
    rows = equation.rows
    places, loss = rows.state_ptr[1:][states], max(np.abs(equation.rewards).max(), 1.0)
    stopping = Transitions(
        rows.state_ptr + pointers(states),
        np.insert(rows.row_ptr, places, rows.row_ptr[places]),
        rows.targets,
        rows.probabilities,
        np.insert(rows.ending, places, 1.0),
    )
    rewards = np.insert(np.where(loops, -loss, equation.rewards), places, 0.0)
    origins = np.insert(np.arange(rows.n_rows, dtype=np.int32), places, STOP)
    return _quotient(equation, stopping, rewards, np.arange(rows.n_states, dtype=np.int32), origins)


def keep_rows(equation: Equation, kept: Bools) -> Quotient:
    """The same states, with only the `kept` rows."""
    n = equation.rows.n_states
    return merge(equation, (np.arange(n, dtype=np.int32), n), kept)


def restrict(equation: Equation, states: Bools, kept: Bools) -> Quotient:
    """The equation over `states` alone, which the `kept` rows must not leave."""
    groups = np.cumsum(states, dtype=np.int32) - 1
    kept = kept & equation.rows.by_row(states)
    return merge(equation, (groups, int(groups[-1]) + 1), kept)


def _quotient(
    original: Equation, rows: Transitions, rewards: Floats, groups: Ints, origins: Ints
) -> Quotient:
    """Rows are copied bit for bit, so what is known of their errors carries over."""

    def carried(by_row: Floats | None) -> Floats | None:
        return None if by_row is None else np.append(by_row, 0.0)[origins]

    if original.rows.errors is not None:
        rows = dataclasses.replace(rows, errors=carried(original.rows.errors))
    averaging = Averaging(*map(carried, original.averaging))
    rows = rows.measured(original.rows.mass_error)
    equation = Equation(rows, rewards, original.discount, averaging)
    return Quotient(original, equation, groups, origins)


@kernel
def _place_rows(groups: Ints, kept: Bools, n_stops: int, new_ptr: Ints, origins: Ints) -> None:
    """A counting sort by group, in which `new_ptr[g + 1]` runs from g's first row to its end."""
    for row in range(len(groups)):
        new_ptr[unsigned(groups[row] + 2)] += kept[row]
    for group in range(len(new_ptr) - 2):
        new_ptr[group + 2] += new_ptr[group + 1] + (group < n_stops)
    for row in range(len(groups)):
        if kept[row]:
            slot = unsigned(groups[row] + 1)
            origins[unsigned(new_ptr[slot])] = row
            new_ptr[slot] += 1
    for group in range(n_stops):
        origins[new_ptr[group + 1]] = STOP
        new_ptr[group + 1] += 1


@kernel
def _copy_rows(
    origins: Ints,
    row_ptr: Ints,
    rewards: Floats,
    ending: Floats,
    new_ptr: Ints,
    new_rewards: Floats,
    new_ending: Floats,
) -> None:
    filled = 0
    for new_row, row in enumerate(origins):
        new_rewards[new_row], new_ending[new_row] = (
            (0.0, 1.0) if row == STOP else (rewards[row], ending[row])
        )
        filled += 0 if row == STOP else row_ptr[row + 1] - row_ptr[row]
        new_ptr[new_row + 1] = filled


@kernel
def _copy_entries(
    row_ptr: Ints,
    targets: Ints,
    probabilities: Floats,
    groups: Ints,
    origins: Ints,
    new_ptr: Ints,
    new_targets: Ints,
    new_probabilities: Floats,
) -> None:
    for row in range(len(origins)):
        offset = row_ptr[origins[row]] - new_ptr[row]
        for entry in range(new_ptr[row], new_ptr[row + 1]):
            source = unsigned(entry + offset)
            new_targets[unsigned(entry)] = groups[unsigned(targets[source])]
            new_probabilities[unsigned(entry)] = probabilities[source]
