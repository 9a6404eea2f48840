"""Listed rows of which few are distinct, as shared rows, so that a backup reads each kind once."""

from weakref import WeakKeyDictionary

import numpy as np

from mdpkit.model.arrays import Ints, gathered
from mdpkit.model.repeats import distinct_rows, estimated_kinds
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.sharing import Sharing, Sparse, Stage
from mdpkit.model.transitions import Transitions
from mdpkit.runtime import tuning

_known: WeakKeyDictionary[Transitions, SharedRows | None] = WeakKeyDictionary()


def as_shared(rows: Transitions, threads: int | None) -> SharedRows | None:
    """None where that would not pay. It holds the entries, and nothing of how episodes end."""
    long = rows.n_entries >= max(tuning.REPEATED_ENTRIES, tuning.ELIMINATION_LENGTH * rows.n_rows)
    if not long or rows.n_rows <= 2 * rows.n_states:
        return None
    if rows not in _known:
        listed = Sparse(rows.row_ptr, rows.targets, rows.probabilities)
        most = rows.n_rows // tuning.REPEATS
        found = distinct_rows(listed, most, threads) if estimated_kinds(listed) <= most else None
        _known[rows] = found and _shared(rows, listed, *found)
    return _known[rows]


def _shared(rows: Transitions, listed: Sparse, firsts: Ints, kinds: Ints) -> SharedRows:
    """Shifts of one row are put side by side, as a state's actions tend to pick them."""
    entries = listed.row_ptr[firsts].clip(max=len(listed.columns) - 1)
    order = np.lexsort((listed.columns[entries], listed.probabilities[entries]))
    stage = Stage(listed.take(firsts[order]), rows.n_states, 1, 1)
    sharing = Sharing(np.arange(rows.n_states, dtype=np.int32), (stage,))
    return SharedRows(
        rows.state_ptr, sharing, Sparse.sure(gathered(order.argsort().astype(np.int32), kinds))
    )
