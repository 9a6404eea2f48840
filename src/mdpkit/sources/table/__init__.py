"""Models from tables. Each form becomes the long table, which has one row per transition."""

from collections.abc import Iterable, Mapping
from typing import Any

from mdpkit.errors import naming_unknown_keywords
from mdpkit.model.build import build
from mdpkit.model.mdp import MDP
from mdpkit.sources.drafting import configured
from mdpkit.sources.table.columns import checked_roles
from mdpkit.sources.table.long import table_draft
from mdpkit.sources.table.rows import Book, are_tuples, listed_rows, tuple_table


@naming_unknown_keywords
def from_table(
    rows: Any,
    *,
    columns: Mapping[str, str] | None = None,
    rescale: bool = False,
    discount: float | None = None,
    minimize: bool | None = None,
    start: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    labels: Mapping[str, Any] | None = None,
) -> MDP:
    """An `MDP` from `(state, action, next_state, probability, reward[, done])` rows.

    `rows` may also be dicts, a pandas or Polars frame, or a dict of frames that stand for a
    workbook's sheets. Their columns are known by their usual names, or by
    `columns={"state": "Condition"}`, and there may be one for each next state. A `cost` column
    means minimise, and one called `reward:time` holds the reward structure "time". `low` and
    `high` give an interval for each probability. A state with no rows is terminal.
    `rescale` divides each pair's probabilities by their sum.

    `discount` and `minimize` are the defaults for `solve`. `start` is a state, a dict of
    probabilities or one for each state. `states` and `actions` list the names, in order, and
    `labels` names sets of states.
    """
    given, rows = checked_roles(columns), listed_rows(rows)
    if are_tuples(rows):
        book = Book(tuple_table(rows).as_model(given))  # without the wait for Polars
    else:
        from mdpkit.sources.table.frames import frame_sheets
        from mdpkit.sources.table.sheets import sorted_sheets

        book = sorted_sheets(frame_sheets(rows), given)
    draft = table_draft(book, states, actions, minimize)
    return build(configured(draft, discount, minimize, start, labels, rescale))
