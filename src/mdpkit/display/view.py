"""One set of values and the policy beside it, whether of a solution at some step or of a sweep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.display.answer import Answer, compares_actions, is_mixed, question, runner_ups
from mdpkit.display.limits import limit_text
from mdpkit.display.words import action_name, percent, printable
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.runtime.caching import cached_property

Traits = Mapping[str, str]  # what may tell one run from another, such as its method, in words
_MOST_MIXED = 4
_SLIGHT, _NEGLIGIBLE = 0.02, 1e-4  # odds below which a picture, and a table, leave an action out


@dataclass(frozen=True, eq=False)
class View:
    """What a map, a table of groups or a picture shows."""

    mdp: MDP
    values: Floats
    actions: Ints  # each state's likeliest action, or -1
    find_weights: Callable[[], Floats]  # these two have a number for each pair, so they wait
    find_ties: Callable[[], Bools] | None
    mixed: bool  # whether some state may draw its action at random
    minimize: bool
    traits: Traits
    value_name: str = "value"
    policy_name: str = "policy"

    @cached_property
    def weights(self) -> Floats:
        """The probability of each pair. Nothing is chosen at a target, or when no step is left."""
        return np.where(self._acting, self.find_weights(), 0.0)

    @cached_property
    def taken(self) -> Bools:
        return self.weights > 0

    @cached_property
    def odds(self) -> Floats:
        """Each pair's probability, over that of its state's likeliest."""
        rows, weights = self.mdp.rows, self.weights
        most = weights[rows.best_rows(weights)[rows.row_states]]
        return weights / np.where(most > 0, most, 1.0)

    @cached_property
    def likeliest(self) -> Bools:
        return self.odds > 1 - 1e-9 if self.mixed else self.taken

    @cached_property
    def likely(self) -> Bools:
        """The pairs that are taken often enough to draw."""
        return self.odds > _SLIGHT if self.mixed else self.taken

    @cached_property
    def uneven(self) -> bool:
        """Whether some state prefers one of the actions that it draws among."""
        return self.mixed and bool((self.taken & ~self.likeliest).any())

    @property
    def actions_name(self) -> str:
        """What `actions` show."""
        return "likeliest action" if self.mixed else self.policy_name

    @cached_property
    def ties(self) -> Bools:
        """The other pairs that are as good as the optimal policy's."""
        return self._acting & ~self.taken & (self.find_ties() if self.find_ties else False)

    def choice(self, state: int) -> str:
        """What a state does, in words."""
        mdp = self.mdp
        if not self.mixed:
            return action_name(mdp, self.actions[state])
        own = np.arange(*mdp.rows.state_ptr[state : state + 2])
        rows = own[self.taken[own]]
        if (sure := self.weights[rows] == 1).any():
            return action_name(mdp, mdp.row_actions[rows[sure][0]])
        if len(rows) > _MOST_MIXED and self.likeliest[rows].all():
            return f"a mix of {len(rows):,}"
        rows = rows[np.argsort(-self.weights[rows], kind="stable")]
        rows = rows[self.weights[rows] >= _NEGLIGIBLE * self.weights[rows[:1]]]
        shown = rows[: _MOST_MIXED - (len(rows) > _MOST_MIXED)]
        shares = [
            f"{action_name(mdp, mdp.row_actions[row])} ({percent(self.weights[row])})"
            for row in shown
        ]
        return ", ".join(shares + ["..."] * (len(shown) < len(rows)))

    @property
    def _acting(self) -> Bools:
        return (self.actions >= 0)[self.mdp.rows.row_states]


def answer_view(answer: Answer, step: int = 0) -> View:
    """Ties are known only for the first step."""
    actions, timed = answer.policy_at(step), answer.objective.horizon is not None
    when = f"from step {step:,}" if step else "first step"

    def ties() -> Bools:
        return answer.optimal_pairs if runner_ups(answer) else np.zeros(answer.mdp.n_pairs, bool)

    return View(
        answer.mdp.period(step),
        answer.values_at(step),
        actions,
        lambda: answer.weights_at(step),
        ties if answer.optimal and not (timed and step) and compares_actions(answer) else None,
        is_mixed(answer, step),
        answer.objective.minimize,
        {
            "model": model_name(answer.mdp),
            "question": question(answer),
            "limits": ", ".join(limit_text(kept.limit) for kept in answer.limits),
            "when": when if timed and (step or not answer.stationary) else "",
        },
        "fitted " * answer.mdp.about.fitted + answer.objective.value_name,
    )


def model_name(mdp: MDP) -> str:
    return replace(mdp.about, name=printable(mdp.about.name, 50)).title


def contrast(runs: Sequence[Traits]) -> tuple[Traits, list[str]]:
    """What all the runs have in common, and for each a label that says how it differs."""
    keys = dict.fromkeys(key for traits in runs for key in traits)
    said = {key: [traits.get(key, "") for traits in runs] for key in keys}
    common = {key: words[0] for key, words in said.items() if len({*words}) == 1}
    differing = {key: words for key, words in said.items() if key not in common}
    # Questions that differ only in their discount share all their other words.
    parts = [asked.rpartition(" at ") for asked in differing.get("question", ())]
    if len({before or after for before, _, after in parts}) == 1:
        common["question"] = parts[0][0] or parts[0][2]
        differing["question"] = [after if before else "no discount" for before, _, after in parts]
    labels = [
        ", ".join(words[run] for words in differing.values() if words[run])
        for run in range(len(runs))
    ]
    if len({*labels}) < len(labels) or (not all(labels) and len(labels) > 1):
        labels = [f"run {n}: {label}".rstrip(": ") for n, label in enumerate(labels, 1)]
    return common, labels
