"""The immutable model."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError, naming_unknown_keywords
from mdpkit.model.arrays import Bools, Floats, Immutable, Ints, frozen, owners
from mdpkit.model.defaults import checked_discount, start_distribution, state_mask
from mdpkit.model.doubt import Doubt, Outcomes
from mdpkit.model.export import dense_arrays, pair_arrays
from mdpkit.model.faults import RowFaults
from mdpkit.model.forbidding import checked_terminal_rewards, forbidden_rows
from mdpkit.model.means import Averaging
from mdpkit.model.metadata import Metadata
from mdpkit.model.names import NameIndex, unknown_name
from mdpkit.model.picking import Names
from mdpkit.model.reward_forms import read_rewards
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.caching import cached_property

_MOST_LISTED = 2**16  # numbered actions; more stay a range, which takes no room


class Transition(NamedTuple):
    """One outcome of an action."""

    next_state: Any
    probability: float
    reward: float
    done: bool


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Immutable):
    """A finite Markov decision process. Get one from `from_gym`, `from_table`, `load` and so on.

    It is immutable; see `replace`. A *row* is a state-action pair, and rows are sorted by state,
    then by action. If the model changes with the step, its transitions and rewards are those of
    step 0; see `at`.

    Attributes
    ----------
    states, actions : the names, in order. `actions[solution.policy]` is each state's, or None.
    discount, minimize, horizon : the defaults for `solve`; a `horizon` of None is no limit.
    start : a probability for each state, or None.
    labels : by name, a boolean mask over the states, for `until=` and `reach=`.
    terminal_rewards : for each state, its value if it has no actions; None if all are 0.
    about : where the model came from: its `name`, `notes`, `step_limit` and so on.

    The other fields are the stored form, which the solvers read.
    """

    states: Sequence[Any]
    actions: Sequence[Any]
    rows: Transitions
    row_actions: Ints  # int32: each row's index into `actions`
    row_rewards: Floats  # each row's expected reward
    discount: float = 1.0
    minimize: bool = False
    start: Floats | None = None  # a probability for each state
    labels: Mapping[str, Any] = field(default_factory=dict)  # boolean masks over the states
    named_row_rewards: Mapping[str, Floats] = field(default_factory=dict)  # alternatives
    about: Metadata = field(default_factory=Metadata)
    terminal_rewards: Floats | None = None  # by state: the value of those without rows; else 0

    horizon: int | None = None  # the default number of steps
    periods: Sequence["MDP"] | None = None  # one for each step, if they differ; same pairs
    closed: Bools | None = None  # the pairs that the model has only at other steps

    # Side arrays, which the sweeps never read.
    entry_rewards: Floats | None = None  # for each entry of `rows`, where they differ in a row
    endings: Transitions | None = None  # the same rows' `done` transitions
    ending_rewards: Floats | None = None  # for each entry of `endings`, beside `entry_rewards`
    averaging: Mapping[str | None, Averaging] = field(default_factory=dict)  # None: `row_rewards`
    given_rows: Ints | None = None  # the row of each pair as the user listed them; -1 if dropped
    doubt: Doubt | None = None  # its own intervals, or a log's counts

    def __post_init__(self) -> None:
        for kind, names in ("states", self.states), ("actions", self.actions):
            few = kind == "actions" and isinstance(names, range) and not names[_MOST_LISTED:]
            if few or type(names) is tuple:
                object.__setattr__(self, kind, Names(names))

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.states)

    @property
    def n_actions(self) -> int:
        """The number of distinct actions; a state may have only some."""
        return len(self.actions)

    @property
    def n_pairs(self) -> int:
        """The number of state-action pairs."""
        return self.rows.n_rows

    @property
    def n_transitions(self) -> int:
        """The number of outcomes of all the pairs."""
        return self.rows.n_entries + (self.endings.n_entries if self.endings else 0)

    @property
    def rewards(self) -> Floats:
        """Each pair's expected reward, in the order that `replace` takes."""
        return self._as_given(self.row_rewards, np.inf if self.minimize else -np.inf)

    @property
    def named_rewards(self) -> dict[str, Floats]:
        """By name, each further reward structure, in the order of `rewards`."""
        return {name: self._as_given(each, 0.0) for name, each in self.named_row_rewards.items()}

    def _as_given(self, by_row: Floats, forbidden: float) -> Floats:
        given = self.given_rows
        return by_row if given is None else frozen(np.append(by_row, forbidden)[given])

    @cached_property
    def rewarded_rows(self) -> Transitions:
        """`rows`, with the `done` transitions that earn a terminal reward as ordinary moves."""
        paid = self.terminal_rewards
        return self.rows if paid is None else self.rows.arriving(self.endings, paid != 0)

    @cached_property
    def state_index(self) -> NameIndex:
        """Finds the position of a name in `states`."""
        return NameIndex(self.states, "state")

    @cached_property
    def action_index(self) -> NameIndex:
        """Finds the position of a name in `actions`."""
        return NameIndex(self.actions, "action")

    def actions_in(self, state: Any) -> list[Any]:
        """A list of the names of the actions in `state`; a terminal state has none."""
        own = self.rows_of(state)
        shut = False if self.closed is None else self.closed[own]
        return [self.actions[a] for a in np.where(shut, -1, self.row_actions[own]) if a >= 0]

    def rows_of(self, state: Any) -> slice:
        """The rows of the state with this name."""
        position = self.state_index.position(state)
        return slice(int(self.rows.state_ptr[position]), int(self.rows.state_ptr[position + 1]))

    def transitions(self, state: Any, action: Any) -> list[Transition]:
        """The `(next_state, probability, reward, done)` outcomes of `action` in `state`."""
        own = self.rows_of(state)
        found = np.flatnonzero(self.row_actions[own] == self.action_index.position(action))
        if not len(found) or (self.closed is not None and self.closed[own][found[0]]):
            raise ModelError(
                f"State {state!r} has no action {action!r}; it has {self.actions_in(state)}."
            )
        row = own.start + int(found[0])
        parts = (self.rows, self.entry_rewards, False), (self.endings, self.ending_rewards, True)
        return [
            Transition(
                self.states[part.targets[entry]],
                float(part.probabilities[entry]),
                float(self.row_rewards[row] if rewards is None else rewards[entry]),
                done,
            )
            for part, rewards, done in parts
            if part is not None
            for entry in range(part.row_ptr[row], part.row_ptr[row + 1])
        ]

    def to_arrays(self, *, sparse: bool = False) -> tuple[Any, ...]:
        """`P[state, action, next]` and `R[state, action]`; if `sparse`, what `from_pairs` takes.

        An absent pair pays the worst infinity, and a terminal state loops. One last state is added
        for the end, if a `done` transition names a state with actions or a terminal state pays.
        """
        return pair_arrays(self) if sparse else dense_arrays(self)

    def at(self, step: int) -> "MDP":
        """The `MDP` that holds at `step`, counted from 0, as one that never changes."""
        if self.periods is None:
            return self
        period = self.from_step(step)
        about = dataclasses.replace(self.about, sampler=None)
        plain = dataclasses.replace(period, periods=None, horizon=None, closed=None, about=about)
        return plain if period.closed is None else plain.keeping(np.flatnonzero(~period.closed))

    def from_step(self, step: int) -> "MDP":
        """The rest of the model, with `step` as its step 0."""
        if self.periods is None:
            return self
        if not (isinstance(step, Integral) and 0 <= step < len(self.periods)):
            raise ModelError(
                f"There is no step {step}: the model has 0 to {len(self.periods) - 1}."
            )
        return self.over(self.periods[step:], sampled=not step)

    def over(self, periods: Sequence["MDP"], sampled: bool = True) -> "MDP":
        """The model with these steps, which have its pairs; without its rules unless `sampled`."""
        return dataclasses.replace(
            periods[0],
            **{name: getattr(self, name) for name in ("discount", "minimize", "start", "labels")},
            about=self.about if sampled else dataclasses.replace(self.about, sampler=None),
            periods=periods,
            horizon=len(periods),
        )

    def period(self, step: int) -> "MDP":
        """The `MDP` whose rows, rewards and `closed` pairs are those of `step`."""
        return self if self.periods is None else self.periods[step]

    def require_one_period(self, what: str) -> None:
        """Refuse `what` with a `ModelError`, if the model changes with the step."""
        if self.periods is not None:
            raise ModelError(
                f"{what} needs a model that is the same at every step, but this one changes. For "
                "the model of one step, use mdp.at(step)."
            )

    def _each_period(self, change: Callable[["MDP"], "MDP"]) -> "MDP":
        assert self.periods is not None
        done = {id(period): period for period in self.periods}
        done = {k: change(dataclasses.replace(p, minimize=self.minimize)) for k, p in done.items()}
        return self.over([done[id(p)] for p in self.periods])

    @naming_unknown_keywords
    def replace(
        self,
        *,
        rewards: Any = None,
        discount: float | None = None,
        minimize: bool | None = None,
        start: Any = None,
        labels: Mapping[str, Any] | None = None,
    ) -> "MDP":
        """A model with these parts changed, which shares the rest.

        `rewards` is a states x actions table, one number per state or per pair, or the name of
        one of the model's reward structures. Only one per state, or a name, replaces the rewards
        of terminal states.
        """
        changes: dict[str, Any] = {}
        if discount is not None:
            changes["discount"] = checked_discount(discount)
        if minimize is not None:
            changes["minimize"] = bool(minimize)
        if start is not None:
            changes["start"] = start_distribution(start, self.state_index)
        if labels is not None:
            changes["labels"] = {k: state_mask(v, self.state_index) for k, v in labels.items()}
        changed = dataclasses.replace(self, **changes)
        if rewards is None:
            return changed
        if not isinstance(rewards, str):
            if any(not np.array_equal(p.row_rewards, self.row_rewards) for p in self.periods or ()):
                self.require_one_period("One table of rewards")
            return changed._with_rewards(*read_rewards(self, rewards))
        if rewards not in self.named_row_rewards:
            raise ModelError(unknown_name("reward structure", rewards, self.named_row_rewards))
        changed = changed._with_rewards(self.named_row_rewards[rewards], None, rewards)
        sampler = self.about.sampler and self.about.sampler.paying(rewards)
        return dataclasses.replace(changed, about=dataclasses.replace(self.about, sampler=sampler))

    def averaged_away(self, name: str | None) -> bool:
        """Whether only each pair's mean is left of rewards that may have differed within it."""
        listed = self.entry_rewards if name is None else (self.doubt or Doubt()).rewards.get(name)
        return listed is None and self.averaging.get(name, Averaging()).sizes is not None

    def _with_rewards(
        self, rewards: Floats, by_state: Floats | None, name: str | None = None
    ) -> "MDP":
        """What was forbidden stays so. Rewards by pair leave the terminal states' as they are."""
        if self.periods is not None:
            unsampled = dataclasses.replace(self.about, sampler=None)
            return dataclasses.replace(self, about=unsampled)._each_period(
                lambda p: p._with_rewards(
                    p.named_row_rewards[name] if name else rewards, by_state, name
                )
            )
        if (before := self.terminal_rewards) is not None:
            worst, unsaid = np.inf if self.minimize else -np.inf, 0.0 if name else before
            by_state = np.where(np.isinf(before), worst, unsaid if by_state is None else by_state)
        averaging = self.averaging.get(name, Averaging()) if name else Averaging()
        each: Any = dict.fromkeys(("entry_rewards", "ending_rewards"))
        if self.doubt and name and name in self.doubt.rewards:
            each = Outcomes.of(self.rows, self.endings).reward_fields(self.doubt.rewards[name])
        return dataclasses.replace(
            self,
            row_rewards=frozen(rewards),
            terminal_rewards=by_state,
            averaging={**self.averaging, None: averaging},
            **each,
            about=dataclasses.replace(self.about, sampler=None),
        ).without_forbidden()

    def without_forbidden(self) -> "MDP":
        """The model with its rewards checked, and without the pairs that they forbid."""
        faults = RowFaults(self.states, self.actions, self.rows.row_states, self.row_actions)
        forbidden = forbidden_rows(self.row_rewards, self.minimize, faults)
        paid = checked_terminal_rewards(self.terminal_rewards, forbidden, self.minimize, faults)
        faults.raise_if_any()
        changed = dataclasses.replace(self, terminal_rewards=paid)
        return changed.keeping(np.flatnonzero(~forbidden)) if forbidden.any() else changed

    def written_out(self) -> "MDP":
        """The model with every transition listed, if the rows are shared."""
        if self.periods is not None:
            return self._each_period(MDP.written_out)
        rows = getattr(self.rows, "written", self.rows)
        endings = getattr(self.endings, "written", self.endings)
        return self if rows is self.rows else dataclasses.replace(self, rows=rows, endings=endings)

    def keeping(self, rows: Ints) -> "MDP":
        """A model with only these rows, listed in increasing order."""
        if self.periods is not None:
            return self._each_period(lambda period: period.keeping(rows))
        moved = np.full(self.n_pairs + 1, -1)
        moved[rows] = np.arange(len(rows))

        def kept(by_entry: Floats | None, part: Any) -> Floats | None:
            return None if by_entry is None else by_entry[moved[owners(part.row_ptr)] >= 0]

        listed = self.doubt and Outcomes.of(self.rows, self.endings)
        return dataclasses.replace(
            self,
            rows=self.rows.take(rows),
            row_actions=frozen(self.row_actions[rows]),
            row_rewards=frozen(self.row_rewards[rows]),
            named_row_rewards={name: frozen(r[rows]) for name, r in self.named_row_rewards.items()},
            averaging={name: found.take(rows) for name, found in self.averaging.items()},
            closed=None if self.closed is None else self.closed[rows],
            entry_rewards=kept(self.entry_rewards, self.rows),
            endings=self.endings and self.endings.take(rows),
            ending_rewards=kept(self.ending_rewards, self.endings),
            doubt=self.doubt and listed and self.doubt.take(moved[owners(listed.row_ptr)] >= 0),
            given_rows=moved[:-1] if self.given_rows is None else moved[self.given_rows],
        )

    def __repr__(self) -> str:
        name = f" {self.about.name}" if self.about.name else ""
        return (
            f"<MDP{name}: {self.n_states:,} states, {self.n_actions:,} actions, "
            f"{self.n_transitions:,} transitions, discount {self.discount:.15g}"
            f"{f', horizon {self.horizon:,}' if self.horizon else ''}"
            f"{', minimising' if self.minimize else ''}>"
        )
