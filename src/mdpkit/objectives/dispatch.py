"""From a question to an answer that is proved, or to the reason why it is not."""

import math
from typing import NamedTuple

import numpy as np

from mdpkit.control.budget import OVERFLOW, Failure
from mdpkit.control.context import Context
from mdpkit.errors import ModelError, setting
from mdpkit.methods.auto import NEEDS
from mdpkit.model.shared_rows import BYTES_WRITING, SharedRows
from mdpkit.objectives.nonlinear import solve_stationary
from mdpkit.objectives.nonlinear_horizon import solve_within
from mdpkit.objectives.objective import Question, Result
from mdpkit.operators.shared import SharedOperator
from mdpkit.operators.sparse import SparseRows
from mdpkit.runtime import tuning
from mdpkit.runtime.memory import fits_in_memory


class Verdict(NamedTuple):
    result: Result
    failure: Failure | None  # None only if the certificate is within the tolerance


def require_support(question: Question, context: Context) -> None:
    """Refuse an objective or a method that assumes more of the operator than it offers."""
    objective, method, offered = question.objective, context.settings.method, context.kind.structure
    where = "on several ranks" if context.vectors.distributed else "for this kind of model"
    if objective.temperature or objective.uncertainty:
        _require_newton(question, context)
    if objective.needs > offered:
        raise ModelError(
            f"The {objective.describe()} needs a search of the whole graph, which is not possible "
            f"{where}. Give a discount below 1 or a horizon, or ask for the average reward."
        )
    if NEEDS[method] > offered:
        raise ModelError(f"The method {method} cannot run {where}; leave the method out.")


def _require_newton(question: Question, context: Context) -> None:
    objective, method = question.objective, context.settings.method
    what = "A temperature" if objective.temperature else "Uncertainty"
    if context.settings.gpu or context.kind is SparseRows:
        where, keyword = ("a GPU", "device") if context.settings.gpu else ("MPI ranks", "comm")
        raise ModelError(f"{what} cannot be solved for on {where}; leave out {setting(keyword)}.")
    sweeping = objective.discount < 1 or objective.horizon is not None
    if method not in ("auto", "policy_iteration", *["value_iteration"] * sweeping):
        raise ModelError(
            f"{what} cannot be solved for by the method {method} here; leave the method out."
        )


@np.errstate(all="ignore")  # overflow spoils a proof, and is reported as that
def answer(question: Question, context: Context) -> Verdict:
    """Shared rows stay so wherever they can. Whatever needs more has them written out."""
    mdp, rows = question.mdp, question.mdp.rows
    if not isinstance(rows, SharedRows):
        return _verdict(question, context)
    if not _suits_shared_rows(question, context, rows):
        return _verdict(question._replace(mdp=mdp.written_out()), context)
    sharing = context._replace(kind=SharedOperator)
    brief = sharing._replace(budget=context.budget._replace(effort=tuning.SHARED_EFFORT))
    found = _verdict(question, brief)
    if not found.failure or context.exhausted():
        return found
    steps = len({*(mdp.periods or [mdp])})
    if rows.fits if steps == 1 else fits_in_memory(BYTES_WRITING * rows.n_entries * steps):
        again = _verdict(question._replace(mdp=mdp.written_out()), context)
    elif question.objective.horizon is None:
        again = _verdict(question, sharing)
    else:
        return found
    before, now = (np.max(each.result.certificate.error) for each in (found, again))
    return found._replace(failure=again.failure) if again.failure and before < now else again


def _suits_shared_rows(question: Question, context: Context, rows: SharedRows) -> bool:
    needs = max(question.objective.needs, NEEDS[context.settings.method])
    if needs > SharedOperator.structure or context.settings.gpu or question.objective.uncertainty:
        return False
    # Each of a changing model's rows is read once, so writing them out would never pay.
    small = not question.mdp.periods and rows.n_rows + len(rows.sharing.cells) < tuning.WRITTEN_WORK
    small = small and rows.n_entries < tuning.WRITTEN_ENTRIES
    return question.mdp.terminal_rewards is None and not small


def _verdict(question: Question, context: Context) -> Verdict:
    require_support(question, context)
    objective = question.objective
    solve = solve_stationary if objective.horizon is None else solve_within
    nonlinear = objective.temperature or objective.uncertainty
    result = solve(question, context) if nonlinear else objective.solve(question, context)
    if result.tolerance.accepts(result.certificate, context.vectors):
        return Verdict(result, None)
    largest = context.vectors.magnitude(question.mdp.row_rewards)
    overflows = not math.isfinite(largest * 1e9)
    return Verdict(result, context.exhausted() or (OVERFLOW if overflows else result.obstacle))
