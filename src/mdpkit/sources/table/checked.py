"""The long table's rows as numbers, with the faults of their cells."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.build import build
from mdpkit.model.draft import Draft
from mdpkit.model.faults import Faults, Words
from mdpkit.model.names import NameIndex, given_names
from mdpkit.sources.drafting import joined_keys
from mdpkit.sources.table.cells import EVERY_STATE, cell_fault, is_blank, parse_truth
from mdpkit.sources.table.columns import ENDS, PAYING
from mdpkit.sources.table.rewards import Paid
from mdpkit.sources.table.rows import BLANK, HEADER, UNKNOWN, Coded, Table, recoding
from mdpkit.sources.table.spelling import rounding_twins

INCOMPLETE = "this row is incomplete. Complete it, or delete it."


class Rows:
    """Masks over the states have a last place, which the code of a blank (-1) finds false."""

    def __init__(self, table: Table, log: bool = False) -> None:
        """In a `log`, blank next states are left to the caller, and a count may be implied."""
        self.table, self.problems, roles = table, Faults(), table.roles
        self.states, (self.sources, self.targets) = table.coded(roles["state"], roles["next_state"])
        self.actions, (self.choices,) = table.coded(roles["action"])
        shares = {r: table.numbers(roles[r]) for r in ("probability", *ENDS) if r in roles}
        percent = [role for role in shares if "%" in str(table.headers[roles[role]])]
        if any((shares[role] > 1.01).any() for role in percent):  # else they hold fractions
            shares |= {role: shares[role] / 100 for role in percent}
        self.chances = shares[table.chance_role]
        if len(shares) == 3:  # a sure transition needs no interval
            sure = (self.chances == 1) & np.isnan(shares["low"]) & np.isnan(shares["high"])
            for row in np.flatnonzero(sure).tolist():
                sure[row] = all(is_blank(table.cells[roles[end]][row]) for end in ENDS)
            shares |= {end: np.where(sure, at, shares[end]) for at, end in enumerate(ENDS)}
        self.intervals = (shares["low"], shares["high"]) if "low" in shares else None
        self.steps = table.numbers(roles["period"]).astype(int) if "period" in roles else None
        self.skipped: Bools = np.zeros(len(self.sources), bool)  # blank rows and declarations
        self.broken: Bools = np.zeros_like(self.skipped)
        if not len(self.states):
            raise ModelError(
                f"{table.place(HEADER)}: the table has no transitions. Give one a row."
            )
        if min(self.sources.min(), self.choices.min(), self.targets.min()) < 0:
            unsaid = np.isnan(self.chances) | (log and "count" not in roles)
            self.skipped = (self.choices < 0) & (self.targets < 0) & unsaid
        targets = np.where(self.targets < 0, UNKNOWN, self.targets) if log else self.targets
        self._check_names(self.states, {"state": self.sources, "next state": targets})
        self._check_names(self.actions, {"action": self.choices})
        for role, numbers in shares.items():
            self._check_numbers(numbers, roles[role])
        self.done = self.truths(roles["done"]) if "done" in roles else None
        self.declared = self.among(self.sources[self.skipped])
        self.living = self.among(
            self.sources[~self.skipped] if self.skipped.any() else self.sources
        )
        self._check_declarations()

    def among(self, codes: Ints) -> Bools:
        mask = np.zeros(len(self.states) + 1, bool)
        mask[codes] = True
        mask[-1] = False
        return mask

    def marking(self, names: Container[Any]) -> Bools:
        return np.array([*(name in names for name in self.states), False])

    def entered(self, rows: Any = True) -> Bools:
        """The states that these rows lead to from another."""
        found, rows = self.among(self.targets[:0]), np.broadcast_to(rows, len(self.targets))
        for first in range(0, len(rows), 2**18):  # in most tables, a few blocks enter them all
            part = slice(first, first + 2**18)
            moving = (self.chances[part] != 0) & (self.targets[part] != self.sources[part])
            found |= self.among(self.targets[part][moving & rows[part]])
            if found[:-1].all():
                break
        return found

    def named(self, mask: Bools) -> list[Any]:
        return [self.states[state] for state in np.flatnonzero(mask).tolist()]

    def dead_ends(self) -> Bools:
        """The states in which an episode would go on, but which the table never declares."""
        unlisted = ~(self.living | self.declared)
        if not unlisted[:-1].any():
            return self.among(self.sources[:0])
        return unlisted & self.entered(self.done is None or ~self.done)

    def report(self, faulty: Bools, words: Words, breaks: bool = True) -> None:
        """Record a fault on each marked row. One that `breaks` it keeps its pair from `build`."""
        if faulty.any():
            self.broken |= faulty & breaks
            self.problems.report(faulty, self._at, words)

    def _at(self, row: int) -> str:
        state, action = self.sources[row], self.choices[row]
        named = [f"state {self.states[state]!r}"] if state >= 0 else []
        named += [f"action {self.actions[action]!r}"] if action >= 0 else []
        return f"{self.table.place(row)}: {', '.join(named)}".removesuffix(": ")

    def _check_names(self, names: Sequence[Any], columns: dict[str, Ints]) -> None:
        def explain(role: str, row: int) -> str:
            return f"the {role} is {faults[columns[role][row]]}"

        texts = () if isinstance(names, range) else enumerate(names)
        faults = {at: fault for at, name in texts if (fault := cell_fault(name))}
        faults[BLANK] = "empty. Write it on every row."
        for role, codes in columns.items():
            if len(faults) > 1 or codes.min() < 0:
                faulty = np.isin(codes, [*faults]) & ~(self.skipped & (codes < 0))
                self.report(faulty, partial(explain, role))

    def _check_numbers(self, numbers: Floats, position: int) -> None:
        faulty = np.isnan(numbers)
        for row in np.flatnonzero(self.skipped).tolist():
            faulty[row] &= not is_blank(self.table.cells[position][row])
        self.report(faulty, lambda row: self.table.no_number(row, position))

    def truths(self, position: int) -> Bools:
        words, (codes,) = self.table.coded(position)
        meanings = [*map(parse_truth, words), False]

        def explain(row: int) -> str:
            fault = cell_fault(word := words[codes[row]]) or f"{word!r}. Give true or false."
            return f"{self.table.headers[position]} is {fault}"

        self.report(np.array([meaning is None for meaning in meanings])[codes], explain)
        return np.array(meanings, bool)[codes]

    def _check_declarations(self) -> None:
        """A state that has rows needs declaring only if its name would be doubted."""
        if (self.declared & self.living).any():
            twins = rounding_twins(self.states)
            doubted = self.marking({EVERY_STATE, *twins, *twins.values()})
            needless = self.living & self.entered() & ~doubted
            self.report(self.skipped & needless[self.sources], INCOMPLETE)

    def pairs(self, state_rows: Any, action_rows: Any) -> Any:
        return joined_keys(self.sources[state_rows], self.dated_choices(action_rows))

    def dated_choices(self, rows: Any) -> Ints:
        """The rows' actions, numbered anew for each step."""
        choices: Ints = self.choices[rows]
        return choices if self.steps is None else choices + self.steps[rows] * len(self.actions)

    def paid(self, role: str) -> Paid:
        """A column of rewards. On a row with only a state, it is that terminal state's payoff."""
        numbers = self.table.numbers(self.table.roles[role])
        self._check_numbers(numbers, self.table.roles[role])
        payoffs, rows = np.full(len(self.states) + 1, np.nan), self.skipped & ~np.isnan(numbers)
        if rows.any():
            payoffs[self.sources[rows]] = numbers[rows]
            moving = self.among(self.sources[~self.skipped])[self.sources] | (self.sources == -1)
            words = f"this row has a {role} but no transition. Complete it, or delete it."
            self.report(rows & moving & (numbers != 0), words)
            words = f"a later row gives this state another {role}. Keep one."
            self.report(rows & ~moving & (payoffs[self.sources] != numbers), words)
            payoffs[self.sources[moving]] = np.nan
        return Paid(numbers, payoffs[:-1])

    def payoffs(self, paid: dict[str, Paid], minimize: bool) -> Floats | None:
        """The terminal states' values, if any is not 0."""
        found, best = None, -np.inf if minimize else np.inf
        for role, (_, stated) in paid.items():
            values = np.where(np.isnan(stated), 0.0, stated)
            found = values if role in PAYING and values.any() else found
            for name in self.named(values == best if role in PAYING else values != 0)[:1]:
                self.problems.add(
                    f"{self.table.place(HEADER)}: the terminal state {name!r} cannot have this "
                    f"{role}. Give a finite number, and only in the reward or cost column."
                )
        return found

    def rename(self, states: Iterable[Any] | None, actions: Iterable[Any] | None) -> None:
        """Number the states and the actions by the user's own lists, where there are any."""
        if states is not None:
            index = NameIndex(given_names(states, "state"), "state")
            self.states, (self.sources, self.targets) = self._moved(index, self.states)
        if actions is not None:
            index = NameIndex(given_names(actions, "action"), "action")
            self.actions, (self.choices,) = self._moved(index, self.actions)

    def _moved(self, index: NameIndex, names: Sequence[Any]) -> Coded:
        kind, moved = index.kind, recoding(names, index).astype(np.int32)

        def move(codes: Ints, role: str) -> Ints:
            words = f"is not among the {len(index.names)} names in {setting(kind + 's')}"
            self.report(
                moved[codes] == UNKNOWN,
                lambda row: f"{role} {names[codes[row]]!r} {words}. Correct it, or add it there.",
            )
            return moved[codes].clip(BLANK)

        columns = [self.sources, self.targets] if kind == "state" else [self.choices]
        return Coded(index.names, [*map(move, columns, (kind, f"next {kind}"))])

    def sound_part(self) -> tuple[Any, Callable[[int], str]]:
        """The transitions of the pairs that have no faulty row, and where each stands."""
        if not self.skipped.any() and not self.broken.any():
            return ..., self.table.place
        pairs = self.pairs(..., ...)
        kept = np.flatnonzero(~self.skipped & ~np.isin(pairs, pairs[self.broken]))
        return kept, lambda entry: self.table.place(int(kept[entry]))

    def raise_if_any(self, sound_part: Draft) -> None:
        """If any cell is faulty, raise, with the faults of the remaining pairs listed too."""
        if self.problems:
            try:
                build(sound_part)
            except ModelError as error:
                for problem in error.problems:
                    self.problems.add(problem)
            self.problems.raise_if_any()
