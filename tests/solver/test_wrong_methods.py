"""A method may do anything: the answer is right, or there is none."""

import contextlib
import copy

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.control.context import Context
from mdpkit.control.settings import Settings
from mdpkit.methods.auto import Proposer
from mdpkit.methods.chain_solver import ChainSolver
from mdpkit.methods.iteration import Proposal, Status
from mdpkit.objectives.dispatch import answer
from mdpkit.objectives.horizon import FiniteHorizon
from mdpkit.objectives.objective import Question
from mdpkit.objectives.stationary import Discounted
from mdpkit.objectives.total import Total
from mdpkit.operators.protocol import Image, Operator
from mdpkit.proof.backup import Backup
from mdpkit.runtime import tuning
from tests import oracle
from tests.judge import assert_close, assert_random_case_solved, exact_values, random_case


def scaled(operator, found, rng):
    return Proposal(found.values * 1.001, status=Status.REACHED)


def noisy(operator, found, rng):
    values = found.values + rng.normal(size=len(found.values))
    return found._replace(values=values, policy=rng.integers(0, 1, len(values)))


def not_numbers(operator, found, rng):
    values = np.where(rng.random(len(found.values)) < 0.5, np.nan, found.values)
    return Proposal(values, status=Status.REACHED)


def lazy(operator, found, rng):
    return Proposal(operator.zeros(), status=Status.REACHED)


def with_a_backup_of_other_rewards(operator, found, rng):
    other = operator.with_rewards(0 * operator.rewards)
    return Proposal(operator.zeros(), backup=Backup.of(other), status=Status.REACHED)


def with_a_forged_backup(operator, found, rng):
    class Forged:
        pass

    forged = Forged()
    forged.__dict__ = vars(copy.copy(Backup.of(operator))) | {"low": 0.0, "high": 0.0, "change": 0}
    forged.then = Backup.of(operator).then
    return Proposal(operator.zeros(), backup=forged, status=Status.REACHED)


def writing_to_the_backup(operator, found, rng):
    backup = Backup.of(operator, found.values)
    with contextlib.suppress(ValueError):
        backup.improved[:] -= 1
    return found._replace(backup=backup)


FAULTS = [
    *(scaled, noisy, not_numbers, lazy),
    *(with_a_backup_of_other_rewards, with_a_forged_backup, writing_to_the_backup),
]


@pytest.mark.parametrize("criterion", ["discounted", "total", "average", "reach", "until"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_method_gives_an_error_or_the_right_answer(monkeypatch, criterion, fault):
    honest, rng = Proposer.__call__, np.random.default_rng(0)

    def wrong(self, operator, start, rule, context):
        found = honest(self, operator, Proposal(), rule, context)
        return found if found.values is None else fault(operator, found, rng)

    monkeypatch.setattr(Proposer, "__call__", wrong)
    monkeypatch.setattr(tuning, "RATIONAL_ENTRIES", 0)  # which would put every fault right
    for seed in range(10):
        try:
            assert_random_case_solved(seed, criterion)
        except mk.ConvergenceError as error:
            case, best = random_case(seed, criterion), error.solution
            if best is not None and best.error_bound < np.inf:
                with contextlib.suppress(oracle.Undefined):
                    truth = exact_values(case)
                    assert_close(case, best.values.tolist(), truth, 1e99, best.error_bound)


def test_a_wrong_linear_solver_gives_no_bias_and_no_occupancy(monkeypatch):
    rows = [(s, 0, (s + step) % 5, 0.5, s) for s in range(5) for step in (0, 1)]
    best = mk.solve(mk.from_table(rows), average=True)
    monkeypatch.setattr(ChainSolver, "__call__", lambda _, side, *rest, **more: 0 * side + 1)
    for read in best.occupancy, lambda: best.bias, lambda: best.q:
        with pytest.raises(mk.ConvergenceError, match="could not be proved"):
            read()
    assert "2 in every state" in str(best)


class Contaminated(Operator):
    """A new kind, which is only monotone: one step in ten goes to the worst state."""

    row_error = 1e-14

    def expectation(self, values):
        return 0.9 * self.equation.rows.expectation(values) + 0.1 * values.min()

    def backup(self, values, held, margin=0.0, ceilings=None):
        q = self.equation.rewards + self.discount * self.expectation(values)
        policy = self.pairs.best_rows(q)
        return Image(
            q[policy], policy, *self.vectors.extremes(q[policy] - values), max(abs(values))
        )

    def policy_operator(self, policy):
        operator = self

        class Fixed:
            def sweep(self, values, count):
                for _ in range(count):
                    q = operator.equation.rewards + operator.discount * operator.expectation(values)
                    before, values = values, q[policy]
                return values, *operator.vectors.extremes(values - before)

        return Fixed()


def contaminated(objective, method="auto"):
    context = Context.begin(Settings(method))._replace(kind=Contaminated)
    return answer(Question(mk.examples.random(seed=1), objective), context)


@pytest.mark.parametrize("horizon", [None, 40])
@pytest.mark.parametrize("method", ["auto", "value_iteration", "truncated_policy_iteration"])
def test_a_new_kind_of_operator_is_solved_by_what_suits_it(method, horizon):
    mdp = mk.examples.random(seed=1)
    matrix, truth = mdp.rows.matrix(), np.zeros(mdp.n_states)
    for _ in range(horizon or 500):
        q = mdp.rewards + 0.9 * (0.9 * (matrix @ truth) + 0.1 * truth.min())
        truth = q.reshape(mdp.n_states, -1).max(axis=1)
    kind = Discounted if horizon is None else FiniteHorizon
    result, failure = contaminated(kind(discount=0.9, horizon=horizon), method)
    assert failure is None
    assert np.abs(result.certificate.values - truth).max() <= result.certificate.error <= 1e-6


@pytest.mark.parametrize(
    ("objective", "method"),
    [
        (Discounted(discount=0.9), "policy_iteration"),
        (Discounted(discount=0.9), "linear_program"),
        (Total(), "auto"),
    ],
)
def test_what_assumes_more_of_an_operator_is_refused(objective, method):
    with pytest.raises(mk.ModelError, match="for this kind of model"):
        contaminated(objective, method)
