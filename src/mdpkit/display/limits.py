"""Limits in words."""

import numpy as np

from mdpkit.display.answer import Answer
from mdpkit.display.tables import Facts
from mdpkit.display.words import (
    Digits,
    action_heading,
    action_name,
    brief,
    percent,
    printable,
    state_in_words,
)
from mdpkit.model.limits import Kept


def limit_facts(answer: Answer) -> Facts:
    """A line for each limit, with the policy's total and what more slack would gain."""
    facts = []
    for kept in answer.limits:
        name, at_most, bound = kept.limit
        price = f"price {brief(kept.price, 4)} a unit" if kept.price else "price 0"
        limit = f"{printable(name)} at {'most' if at_most else 'least'} {bound:.12g}"
        facts.append(f"{limit}; total {total_text(kept, answer.tol)}, {price}")
    label = "Limit" + "s" * (len(facts) > 1)
    lines = [("" if number else label, fact) for number, fact in enumerate(facts)]
    return lines + _first_draw(answer) if lines else []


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
