"""The keywords that say what the question is, checked and turned into an objective."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit.api.arguments import positive_number, state_values, whole_number
from mdpkit.errors import ModelError, setting
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.defaults import checked_discount
from mdpkit.model.doubt import Doubt
from mdpkit.model.labels import target_states
from mdpkit.model.mdp import MDP
from mdpkit.model.uncertainty import Confidence, OwnIntervals, Uncertainty
from mdpkit.objectives.average import Average
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.objective import Objective
from mdpkit.objectives.reach import Reach, ReachWithin
from mdpkit.objectives.stationary import Discounted
from mdpkit.objectives.total import Total
from mdpkit.objectives.until import Until

# The keywords that may give something for each state, and the objective's field for each.
_BY_STATE = {
    "terminal_values": "terminal_values",
    "avoid": "avoid",
    "until": "target",
    "reach": "target",
}
_SWITCH = int | np.bool_ | np.integer | None


class _ByState(NamedTuple):
    """What an earlier question gave for each state of its own model."""

    states: Sequence[Any]
    given: Floats | Bools

    def over(self, mdp: MDP) -> Any:
        if self.states is mdp.states or self.states == mdp.states:
            return self.given
        named = {self.states[s]: self.given[s] for s in np.flatnonzero(self.given).tolist()}
        return [*named] if self.given.dtype == bool else named


class Asked(NamedTuple):
    """The keywords that say what the question is."""

    discount: float | None = None
    minimize: bool | None = None
    horizon: int | None = None
    terminal_values: Any = None
    average: bool = False
    until: Any = None
    reach: Any = None
    avoid: Any = None
    reward: str | None = None
    temperature: float | None = None
    uncertainty: Any = None
    optimistic: bool | None = None

    def completed(self, earlier: "Asked") -> "Asked":
        """With the `earlier` question, if this names none. Other rewards alone are no question."""
        own = self.discount, self.horizon, self.terminal_values, self.until, self.reach, self.avoid
        if self.average or any(given is not None for given in own):
            return self
        if self.reward is not None and earlier.reach is not None:
            return self  # a probability has no rewards
        if self.reward not in (None, earlier.reward):  # these are in the earlier reward's units
            earlier = earlier._replace(temperature=None, terminal_values=None)
        if self.uncertainty is False or self.temperature:
            earlier = earlier._replace(uncertainty=None, optimistic=None)
        elif self.uncertainty is not None:
            earlier = earlier._replace(temperature=None)
        names = "minimize", "reward", "temperature", "uncertainty", "optimistic"
        given = {name: getattr(self, name) for name in names}
        return earlier._replace(**{k: each for k, each in given.items() if each is not None})

    def about(self, model: Any) -> "Asked":
        """Without a doubt that was another model's own: its counts, or its intervals."""
        doubt = (model.doubt if isinstance(model, MDP) else None) or Doubt()
        counted = isinstance(self.uncertainty, Confidence) and doubt.counts is None
        if counted or (self.uncertainty is None and doubt.low is None):
            return self._replace(uncertainty=None, optimistic=None)
        return self

    def resolved(self, mdp: MDP, objective: Objective) -> "Asked":
        """Without the caller's own objects, which may change, and which suit only `mdp`."""
        changes: dict[str, Any] = {
            keyword: _ByState(mdp.states, getattr(objective, field))
            for keyword, field in _BY_STATE.items()
            if (given := getattr(self, keyword)) is not None and not isinstance(given, str | Real)
        }
        return self._replace(**changes) if changes else self

    def objective(self, mdp: MDP) -> Objective:
        for name in "minimize", "average", "optimistic":
            if not isinstance(given := getattr(self, name), _SWITCH):
                raise ModelError(f"{name} is {given!r}; give True or False.")
        plain, uncertainty = self._plain_objective(mdp), self._uncertainty(mdp)
        cold = self.temperature is None or (
            isinstance(self.temperature, Real) and not self.temperature
        )
        temperature = 0.0 if cold else positive_number(self.temperature, "temperature")
        if not (temperature or uncertainty):
            return plain
        if temperature and uncertainty:
            raise ModelError(
                f"{setting('temperature')} and uncertainty cannot be combined. Leave one out; "
                f"{setting('uncertainty', False)} sets a model's own intervals aside."
            )
        if self.average or (temperature and (self.until is not None or self.reach is not None)):
            kind = "average" if self.average else "reach" if self.until is None else "until"
            aside = f" {setting('uncertainty', False)} sets this model's intervals aside."
            raise ModelError(
                f"{'A temperature' if temperature else 'Uncertainty'} cannot be combined with "
                f"{setting(kind)}. Ask for the reward with a discount below 1, or a horizon."
                + aside
                * isinstance(uncertainty, OwnIntervals)
            )
        if temperature and isinstance(plain, Total):
            raise ModelError(
                "A temperature needs a discount below 1 or a horizon: otherwise every loop earns "
                f"entropy for ever. Give {setting('discount', 0.99)}, say."
            )
        return dataclasses.replace(
            plain,
            temperature=temperature,
            uncertainty=uncertainty,
            optimistic=bool(self.optimistic),
        )

    def _uncertainty(self, mdp: MDP) -> Uncertainty | None:
        given, own = self.uncertainty, mdp.doubt is not None and mdp.doubt.low is not None
        if mdp.periods is not None and mdp.about.fitted and isinstance(given, Confidence):
            raise ModelError(
                "Confidence holds jointly over the counts of one model, not of one for each step. "
                f"Give one model, and {setting('horizon')}."
            )
        if isinstance(given, Uncertainty):
            if own:
                raise ModelError(
                    f"This model has intervals of its own; leave out {setting('uncertainty')}."
                )
            return given
        if given is not None and given is not False:
            raise ModelError(
                f"uncertainty is {given!r}; give Intervals(0.05), L1(0.1) or Confidence(0.95)."
            )
        if own and given is None:
            return OwnIntervals()
        if self.optimistic:
            raise ModelError(
                f"{setting('optimistic')} asks for the best case, but nothing is uncertain; give "
                f"{setting('uncertainty')}."
            )
        return None

    def _plain_objective(self, mdp: MDP) -> Objective:
        kinds = ["average"] * bool(self.average)
        kinds += [kind for kind in ("until", "reach") if getattr(self, kind) is not None]
        if len(kinds) > 1 or (self.horizon is not None and kinds not in ([], ["reach"])):
            named = kinds + ["horizon"] * (self.horizon is not None)
            raise ModelError(f"{' and '.join(named)} ask different questions; give only one.")
        horizon = self._steps(mdp, kinds)
        if self.terminal_values is not None and (horizon is None or kinds):
            raise ModelError(
                "terminal_values are paid at the end of a horizon of rewards; give horizon=."
            )
        if self.avoid is not None and kinds != ["reach"]:
            raise ModelError(f"{setting('avoid')} belongs to a question with {setting('reach')}.")
        discount = (1.0 if kinds else mdp.discount) if self.discount is None else self.discount
        if (discount := checked_discount(discount)) < 1 and kinds:
            raise ModelError(
                f"{kinds[0]} is not discounted, but the discount is {discount}; leave it out."
            )
        costs = bool(
            mdp.minimize and self.reach is None if self.minimize is None else self.minimize
        )

        if self.reach is not None:
            kind = Reach if horizon is None else ReachWithin
            avoided = {} if self.avoid is None else _named(mdp, "avoid", self.avoid)
            target = _named(mdp, "target", self.reach)
            return kind(minimize=costs, horizon=horizon, **target, **avoided)
        if self.until is not None:
            return Until(minimize=costs, **_named(mdp, "target", self.until))
        if self.average:
            return Average(minimize=costs)
        if horizon is None:
            return (Discounted if discount < 1 else Total)(minimize=costs, discount=discount)
        final = None if self.terminal_values is None else _final_values(mdp, self.terminal_values)
        return FiniteHorizon(
            minimize=costs, discount=discount, horizon=horizon, terminal_values=final
        )

    def _steps(self, mdp: MDP, kinds: list[str]) -> int | None:
        if kinds not in ([], ["reach"]):
            mdp.require_one_period(setting(kinds[0]))
            return None
        horizon = whole_number(mdp.horizon if self.horizon is None else self.horizon, "horizon", 0)
        if mdp.periods is not None and (horizon or 0) > len(mdp.periods):
            raise ModelError(
                f"The horizon is {horizon}, but the model has {len(mdp.periods)} steps."
            )
        return horizon


def _named(mdp: MDP, field: str, states: Any) -> dict[str, Any]:
    unnamed = "the target" if field == "target" else "the states to avoid"
    name = states if isinstance(states, str) else unnamed
    states = states.over(mdp) if isinstance(states, _ByState) else states
    return {field: target_states(mdp, states), f"{field}_name": name}


def _final_values(mdp: MDP, given: Any) -> Floats:
    """One number is for all the states in which the episode still runs."""
    if isinstance(given, _ByState):
        given = given.over(mdp)
    values = state_values(mdp, given, "terminal_values").copy()
    own = 0.0 if mdp.terminal_rewards is None else mdp.terminal_rewards
    ignored: Bools = mdp.rows.terminal & (values != 0) & (values != own)
    for state in np.flatnonzero(np.isinf(values) & ~mdp.rows.terminal)[:1]:
        name = mdp.states[state]
        raise ModelError(f"terminal_values is infinite in state {name!r}; give a finite number.")
    for state in np.flatnonzero(ignored & (isinstance(given, Mapping) or np.ndim(given) > 0))[:1]:
        raise ModelError(
            f"terminal_values gives {values[state]:g} for state {mdp.states[state]!r}, which has "
            "no actions: the episode ends there, so it is never at the horizon. To pay that on "
            "arriving, make it the state's reward; to pay it at the horizon, give the state an "
            "action that stays; else give 0."
        )
    return values
