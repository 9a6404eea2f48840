"""What `--json` prints for an answer, a history of sweeps, a frontier and a score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.display.answer import Answer, is_mixed, quantity
from mdpkit.display.frontier import Trade
from mdpkit.display.summary import Summary

if TYPE_CHECKING:
    from mdpkit.api.steps import Sweep
    from mdpkit.simulation.score import Score

Object = dict[str, Any]


def of_answer(summary: Summary, history: Sequence["Sweep"]) -> Object:
    found, limited, best = summary.answer, summary.limited, summary.best
    mdp, objective, horizon = found.mdp, found.objective, found.objective.horizon
    names = np.array([*map(str, mdp.actions), None])
    steps = range(1 if horizon is None else horizon)

    def by_step(each: list[Any]) -> Any:
        return each[0] if horizon is None else each

    described = {
        "objective": quantity(found) + objective.manner,
        "minimize": objective.minimize,
        **_start_and_bound(found),
        "method": found.method,
        "iterations": found.iterations,
        "states": np.array([*map(str, mdp.states)], object),
        "values": found.values,
        "policy": by_step([names[found.policy_at(step)] for step in steps]),
    }
    if found.limits:
        described["limits"] = [
            {"name": name, "at_most" if at_most else "at_least": bound}
            | {"total": total, "price": price}
            for (name, at_most, bound), total, _, price in found.limits
        ]
    if objective.temperature:
        described["temperature"] = objective.temperature
    if objective.uncertainty:
        described["uncertainty"] = objective.uncertainty.describe()
        described["optimistic"] = objective.optimistic
    # `policy` has only the likeliest actions.
    if found.limits or objective.temperature or any(is_mixed(found, step) for step in steps):
        described["probabilities"] = by_step([_chances(found, step) for step in steps])
    if mdp.about.approximate:
        described |= {"values_of": mdp.about.stand_in, "notes": summary.notes}
    if limited:
        within = {"steps": limited.objective.horizon, **_start_and_bound(limited)}
        described["within_step_limit"] = within
    if best:
        described |= {"optimum": _start_and_bound(best), "loss": summary.loss}
    if summary.totals:
        described["totals"] = {name: found[0] for name, found in summary.totals.items()}
    if history:
        described["steps"] = [_fields(sweep, "change values q policy") for sweep in history]
    return described


def of_frontier(trade: Trade) -> Object:
    about = trade.corners[0].mdp.about
    rows = zip(trade.firsts, trade.seconds, trade.lowest_prices, trade.highest_prices, strict=True)
    return {
        "objective": trade.question,
        "aims": dict(zip(trade.names, trade.aims, strict=True)),
        "error_bound": max(corner.error_bound for corner in trade.corners),
        "corners": [
            {"totals": dict(zip(trade.names, row[:2], strict=True)), "prices": row[2:]}
            | {"newly_chosen": trade.new_choices(corner)}
            for corner, row in enumerate(rows)
        ],
        **({"values_of": about.stand_in, "notes": about.notes} if about.approximate else {}),
    }


def of_score(score: "Score") -> Object:
    endings = _fields(score, "terminated truncated cut_off")
    return {
        **_fields(score, "mean interval solved threshold expected optimum"),
        "episodes": len(score.returns),
        **{name: ended.sum() for name, ended in endings.items()},
        "returns": score.returns,
        **({"values_of": "fitted model"} if score.fitted else {}),
        **({} if score.costs is None else {"costs": score.costs}),
    }


def _fields(result: Any, names: str) -> Object:
    return {name: getattr(result, name) for name in names.split()}


def _start_and_bound(found: Answer) -> Object:
    return _fields(found, "start_value error_bound")


def _chances(found: Answer, step: int) -> list[dict[str, float]]:
    mdp, weights = found.mdp, found.weights_at(step)
    by_state = [dict[str, float]() for _ in range(mdp.n_states)]
    for row in np.flatnonzero(weights).tolist():
        action = str(mdp.actions[mdp.row_actions[row]])
        by_state[mdp.rows.row_states[row]][action] = float(weights[row])
    return by_state
