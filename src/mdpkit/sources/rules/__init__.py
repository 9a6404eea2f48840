"""Models from rules: NumPy functions of named variables, whose shapes show what depends on what."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from mdpkit.errors import naming_unknown_keywords
from mdpkit.model.defaults import checked_discount, start_distribution, state_mask
from mdpkit.model.mdp import MDP
from mdpkit.model.metadata import Metadata
from mdpkit.model.names import NameIndex
from mdpkit.model.periods import with_periods
from mdpkit.model.stacked_periods import reward_fields
from mdpkit.model.variables import name_from
from mdpkit.sources.counts import checked_count
from mdpkit.sources.rules.building import Built, periods_of
from mdpkit.sources.rules.calling import Box, Rule
from mdpkit.sources.rules.declaring import declared, grid, markov
from mdpkit.sources.rules.outputs import Outputs
from mdpkit.sources.rules.pair_tables import AllowedPairs, Permission
from mdpkit.sources.rules.probing import probe
from mdpkit.sources.rules.sampling import RuleSampler
from mdpkit.sources.status_line import status_line

__all__ = ["from_rules", "grid", "markov"]

_ON_A_GRID = (
    "The values and their bound are those of the grid for {}, not of the continuous model. A next "
    "value beyond its ends is clipped, at no cost; rule such moves out with allowed."
)


@naming_unknown_keywords
def from_rules(
    rule: Callable[..., Mapping[str, Any]],
    *,
    state: Mapping[str, Any],
    action: Mapping[str, Any],
    noise: Mapping[str, Any] | None = None,
    allowed: Callable[..., Any] | None = None,
    discount: float | None = None,
    start: Any = None,
    labels: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    progress: bool | None = None,
) -> MDP:
    """A model from a NumPy rule for one step.

    `rule` takes any of the variables by name, as arrays, and works elementwise. It returns a dict
    with the next value of each state variable, `reward` or `cost`, and optionally `done`. Any other
    key is a named reward. A reward may be a list of terms, which keeps independent noises apart.

    state, action: the values of each variable; for a state, also `markov(...)` or `grid(...)`.
    noise: each is `{value: probability}`, a discrete SciPy distribution, `(values, probabilities)`
        or `(values, rule)`.
    allowed: a rule that says which actions a state has. A state with none is left out.
    labels: rules of the state variables, or collections of states.
    horizon: the number of steps. Rules may then take `t`, the step, which counts from 0.
    progress: show on standard error how a long build is going; by default, if that is a terminal.
    """
    horizon = None if horizon is None else checked_count(horizon, "horizon", 1)
    discount = checked_discount(1.0 if discount is None else discount)
    with status_line(progress) as show:
        box = Box(declared(state, action, noise), horizon, show)
        return _model(box, rule, allowed, discount, start, labels or {})


def _model(
    whole: Box, rule: Any, allowed: Any, discount: float, start: Any, labels: Mapping[str, Any]
) -> MDP:
    permission = Permission(whole, allowed)
    outputs, box = Outputs(rule, whole), whole.during(range(1))
    pairs = AllowedPairs(box, permission)
    states, actions = NameIndex(pairs.states, "state"), pairs.actions
    if isinstance(start, Mapping) and start.keys() == pairs.states.variables.keys():
        start = name_from(pairs.states, start, "state")
    masks = {name: _label(name, given, box, pairs) for name, given in labels.items()}
    start = start_distribution(start, states)

    built = Built(outputs, pairs)
    rows, paid = built.rows, built.means[outputs.main][0]
    assert rows is not None
    grids = ", ".join(variable.name for variable in box.state if variable.continuous)
    mdp = MDP(
        *(pairs.states, actions, rows, pairs.row_actions, paid),
        *(discount, outputs.main == "cost", start, masks),
        about=Metadata(
            notes=(_ON_A_GRID.format(grids),) * bool(grids),
            gridded=bool(grids),
            sampler=RuleSampler(outputs, whole, pairs),
        ),
        horizon=whole.n_steps if whole.timed else None,
        endings=rows.endings,
    )
    mdp = replace(mdp, **reward_fields(built.means, outputs.main, mdp))
    if whole.timed and (permission.changes or 0 in outputs.axes(*outputs.keys)):
        return with_periods(periods_of(built, mdp, whole))
    return mdp if built.closed is None else mdp.without_forbidden()


def _label(name: str, given: Any, box: Box, pairs: AllowedPairs) -> Any:
    if callable(given):
        rule = Rule(given, f"The label {name!r}", [*pairs.states.variables])
        probe(box, rule)
        given = box.table(frozenset(range(len(box.state))), bool, rule.holds, rule.what)
        given = given if pairs.cells is None else given[pairs.cells]
    return state_mask(given, NameIndex(pairs.states, "state"))
