"""Limits in words."""

from mdpkit.display.answer import Answer
from mdpkit.display.tables import Facts
from mdpkit.display.words import Digits, brief, printable
from mdpkit.objectives.constrained import Kept


def limit_facts(answer: Answer) -> Facts:
    """A line for each limit, with the policy's total and what more slack would gain."""
    facts = []
    for kept in answer.limits:
        name, at_most, bound = kept.limit
        price = f"price {brief(kept.price, 4)} a unit" if kept.price else "price 0"
        limit = f"{printable(name)} at {'most' if at_most else 'least'} {bound:.12g}"
        facts.append(f"{limit}; total {total_text(kept, answer.tol)}, {price}")
    label = "Limit" + "s" * (len(facts) > 1)
    return [("" if number else label, fact) for number, fact in enumerate(facts)]


def total_text(kept: Kept, tol: float) -> str:
    return Digits(kept.error, tol, max(abs(kept.total), kept.error / tol))(kept.total)
