"""Limits in words."""

import numpy as np

from mdpkit.display.answer import Answer
from mdpkit.display.tables import Facts, labelled
from mdpkit.display.words import (
    Digits,
    action_heading,
    action_name,
    brief,
    grouping,
    percent,
    printable,
    state_in_words,
)
from mdpkit.model.limits import Kept, Limit
from mdpkit.objectives.average import Average


def limit_facts(answer: Answer) -> Facts:
    """A line for each limit, with the policy's total and its price; and what those two mean."""
    if not answer.limits:
        return []
    objective, lines = answer.objective, []
    average, priced = isinstance(objective, Average), any(kept.price for kept in answer.limits)
    for kept in answer.limits:
        price = f"price {brief(kept.price, 4)} a unit" if kept.price else "price 0"
        total = f"{'mean' if average else 'total'} {total_text(kept, answer.tol)}"
        lines.append(f"{limit_text(kept.limit)}; {total}, {price}")
    total = f"expected{' discounted' * (objective.discount < 1)} sum over all steps, not on each"
    meaning = f"A limit is on the {'long-run mean per step' if average else total}."
    meaning += " Its price is what one more unit of slack would gain." * priced
    label = "Limit" + "s" * (len(lines) > 1)
    return labelled(label, [*lines, meaning]) + _first_draw(answer)


def limit_text(limit: Limit) -> str:
    bound = f"{limit.bound:{grouping(limit.bound)}.12g}"
    return f"{printable(limit.name)} at {'most' if limit.at_most else 'least'} {bound}"


def _first_draw(answer: Answer) -> Facts:
    """The few states that mix may be missing from a table or a map."""
    mdp = answer.mdp
    for step in range(1 if answer.objective.horizon is None else answer.objective.horizon):
        weights = answer.weights_at(step)
        if len(rows := np.flatnonzero((weights > 0) & (weights < 1))):
            states = mdp.rows.row_states[rows]
            shares = " or ".join(
                f"{action_name(mdp, mdp.row_actions[row])} ({percent(weights[row], 3)})"
                for row in rows[states == states[0]]
            )
            count, state = len(np.unique(states)), state_in_words(mdp, states[0])
            where = f"{count:,} states, such as {state}" if count > 1 else f"state {state}"
            when = "" if answer.stationary else f"first at step {step}, "
            return [("Draws", f"{when}in {where}: {action_heading(mdp)} {shares}")]
    return []


def total_text(kept: Kept, tol: float) -> str:
    return Digits(kept.error, tol, max(abs(kept.total), kept.error / tol))(kept.total)
