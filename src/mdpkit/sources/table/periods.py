"""A table's `period` column. A blank or `*` there stands for every period."""

from dataclasses import replace

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.drafting import joined_keys
from mdpkit.sources.table.cells import EVERY_STATE, is_blank
from mdpkit.sources.table.checked import Rows
from mdpkit.sources.table.rows import Book, Table, as_number

_FIRST_YEAR = 1000
_BYTES_PER_ROW, _BYTES_PER_STEP = 200, 3000


def by_step(book: Book) -> tuple[Book, range | None]:
    """With each transition listed for each step at which it holds, from 0; and the periods."""
    table, roles = book.transitions, book.transitions.roles
    sources, targets = table.coded(roles["state"], roles["next_state"]).codes
    (choices,) = table.coded(roles["action"]).codes
    moving = (choices >= 0) | (targets >= 0)
    dates = _dates(table) if "period" in roles else np.full(len(moving), np.nan)
    for role in table.paid:
        paying = ~moving & (np.nan_to_num(table.numbers(roles[role])) != 0) & ~np.isnan(dates)
        for row in np.flatnonzero(paying)[:1].tolist():
            raise ModelError(
                f"{table.place(row)}: this row has a period and a {role}, but no transition. A "
                "terminal state pays the same in every period, so leave its period empty."
            )
    dated = [(other, _dates(other)) for other in book.rewards if "period" in other.roles]
    if "period" in roles:
        dated.insert(0, (table.take(np.flatnonzero(moving)), dates[moving]))
    if (periods := _periods(dated)) is None:
        plain, *rewards = (_undated(each) for each in (table, *book.rewards))
        return book._replace(transitions=plain, rewards=rewards), None

    always, n = np.isnan(dates) & moving, len(periods)
    size = _BYTES_PER_ROW * int(always.sum()) + _BYTES_PER_STEP
    require_memory(n * size, f"A table with {n:,} periods")
    own, copied = np.flatnonzero(~always), np.flatnonzero(always)
    rows = np.append(own, np.tile(copied, n))
    first = np.where(moving, dates - periods.start, 0)[own].astype(int)
    steps = np.append(first, np.arange(n).repeat(len(copied)))
    pairs = np.unique(joined_keys(sources, choices), return_inverse=True)[1]
    keys = pairs[rows] * n + steps
    kept = np.append(np.ones(len(own), bool), ~np.isin(keys[len(own) :], keys[: len(own)]))
    order = np.flatnonzero(kept)[np.argsort(rows[kept], kind="stable")]  # names keep their order
    note = f"The model has {n:,} step{'s' * (n > 1)}; step 0 is period {periods.start}."
    table = _undated(table.take(rows[order]))
    table = table.with_numbers("period", steps[order])
    return book._replace(transitions=table, notes=[*book.notes, note]), periods


def _undated(table: Table) -> Table:
    if (at := table.roles.get("period")) is None:
        return table
    return replace(
        table,
        headers=[*table.headers[:at], *table.headers[at + 1 :]],
        cells=[*table.cells[:at], *table.cells[at + 1 :]],
        roles={role: i - (i > at) for role, i in table.roles.items() if i != at},
    )


def _dates(table: Table) -> Floats:
    """Each row's period, or NaN for all."""
    at = table.roles["period"]
    names, (codes,) = table.coded(at)
    dates = np.full(len(names) + 1, np.nan)
    for code, name in enumerate(names):
        if is_blank(name) or name == EVERY_STATE:
            continue
        number = None if isinstance(name, bool) else as_number(name)
        if number is None or not number.is_integer() or not 0 <= number < 2**31:
            raise ModelError(
                f"{table.place(int(np.argmax(codes == code)))}: the {table.headers[at]} is "
                f"{name!r}. Give a whole number from 0 or 1, or {EVERY_STATE} for every period. If "
                "the column is only a remark, rename it."
            )
        dates[code] = number
    return dates[codes]


def _periods(dated: list[tuple[Table, Floats]]) -> range | None:
    """Rows for every period fill gaps, but only where it is plain how the periods are counted."""
    dates = np.concatenate([each for _, each in dated])
    named, fillers = np.unique(dates[~np.isnan(dates)]).astype(int).tolist(), np.isnan(dates).any()
    if not named:
        return None

    def place(period: int) -> str:
        return next(t.place(int(np.argmax(own == period))) for t, own in dated if period in own)

    if fillers and 1 < named[0] < _FIRST_YEAR:
        raise ModelError(
            f"{place(named[0])}: the first period named is {named[0]}, so it is unclear when the "
            "rows for every period begin. Count from 0 or 1, and name the first period too."
        )
    for at in () if fillers and named[0] <= 1 else np.flatnonzero(np.diff(named) > 1)[:1]:
        raise ModelError(
            f"{place(named[at + 1])}: period {named[at + 1]} follows {named[at]}, and none lies "
            "between. Add those that are missing, or number the periods 0, 1, 2 and so on."
        )
    return range(named[0], named[-1] + 1)


def require_every_step(rows: Rows, periods: range) -> None:
    """A state has actions at every step or at none."""
    assert rows.steps is not None
    listed: Bools = ~rows.skipped & (rows.sources >= 0)
    seen = np.unique(rows.sources[listed].astype(np.int64) * len(periods) + rows.steps[listed])
    states, steps = np.divmod(seen, len(periods))
    lacking = np.bincount(states, minlength=len(rows.states) + 1) < len(periods)
    firsts = np.zeros(len(listed), bool)
    firsts[np.flatnonzero(listed)[np.unique(rows.sources[listed], return_index=True)[1]]] = True

    def explain(row: int) -> str:
        step = np.setdiff1d(np.arange(len(periods)), steps[states == rows.sources[row]])[0]
        return (
            f"this state has no rows in period {periods[step]}. A state has actions in every "
            f"period or in none: give it one, which may be done, or use the period {EVERY_STATE}."
        )

    rows.report(firsts & lacking[rows.sources], explain, breaks=False)
