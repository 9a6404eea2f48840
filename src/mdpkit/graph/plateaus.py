"""Near-end components: cycles of free rows, along which the value hardly changes."""

import numpy as np

from mdpkit.graph.components import components, leaving
from mdpkit.graph.end_components import EndComponents, end_components
from mdpkit.graph.quotient import merge, number_groups
from mdpkit.graph.reachability import Graph
from mdpkit.model.arrays import Bools, Floats, Ints, owners
from mdpkit.model.equation import Equation
from mdpkit.model.transitions import Transitions


def plateaus(rows: Transitions, free: Bools, values: Floats, flat: Floats) -> EndComponents:
    """Of the `free` rows that change their state's value by no more than its `flat`."""
    level, entry_rows = free.copy(), owners(rows.row_ptr)
    sources = rows.row_states[entry_rows]
    level[entry_rows[abs(values[rows.targets] - values[sources]) > flat[sources]]] = False
    labels = components(rows, level).labels
    large = np.bincount(labels) > 1
    labels = np.where(large, np.cumsum(large, dtype=np.int32) - 1, -1)[labels]
    return EndComponents(labels, level, int(np.count_nonzero(large)))


def groups_to_merge(equation: Equation, free: Bools, found: EndComponents) -> tuple[Ints, int]:
    """Merging the plateaus may close new loops of `free` rows, which must be merged too."""
    first = number_groups(found)
    merged = merge(equation, first, free & leaving(equation.rows, first[0]))
    groups, count = number_groups(end_components(Graph(merged.equation.rows)))
    return groups[merged.groups], count
