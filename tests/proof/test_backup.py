from fractions import Fraction

import numpy as np
import pytest

from mdpkit.proof import backup as module
from mdpkit.proof.backup import Backup
from mdpkit.proof.rounding import backup_error, reward_error
from mdpkit.runtime import tuning
from tests.proof.doubles import counted
from tests.proof.truth import (
    END,
    STOP,
    Model,
    at_most,
    exact,
    operator,
    random_operator,
    refused,
    scattered,
)


@pytest.fixture
def skipping(monkeypatch):
    monkeypatch.setattr(tuning, "ELIMINATION_ENTRIES", 0)
    monkeypatch.setattr(tuning, "ELIMINATION_LENGTH", 0)


@pytest.mark.parametrize("reward", [-3, 3])
def test_a_backup_says_what_changed_and_cannot_be_changed(reward):
    bellman = operator([[(reward, STOP)], [(1, {0: 1})]])
    first, later = Backup.of(bellman), Backup.of(bellman, np.array([0.5, 0.0]))
    assert (first.improved.tolist(), first.change, first.size) == ([reward, 1], 3, 0)
    assert (later.improved.tolist(), later.change) == ([reward, 1.5], abs(reward - 0.5))
    assert not later.improved.flags.writeable
    assert not later.policy.flags.writeable


@pytest.mark.parametrize("values", [np.zeros(3), np.zeros(2, np.float32)])
def test_values_of_another_length_or_precision_are_refused(values):
    with refused("a double for each state"):
        Backup.of(operator([[(0, STOP)]] * 2), values)


@pytest.mark.usefixtures("skipping")
@pytest.mark.parametrize("ends", [False, True])
def test_skipping_rows_keeps_a_backup_within_its_error(ends, rng):
    for _ in range(4):
        bellman = random_operator(rng, 0.9, ends, actions=3)
        model, backup = Model(bellman.equation, rng), Backup.of(bellman)
        for _ in range(8):
            values = abs(bellman.rewards).max() * (rng.normal(size=3 + ends) + 9 * rng.normal())
            backup = backup.then(values)
            error = backup_error(bellman, backup.size, backup.change) + reward_error(bellman)
            for truth in model.backup(values), model.backup(values, backup.policy):
                assert at_most(abs(truth - exact(backup.improved)), error)


@pytest.mark.usefixtures("skipping")
@pytest.mark.parametrize("ends", [False, True])
def test_ceilings_rise_by_more_than_any_remembered_q_value(ends, rng):
    to = {0: 0.5, END: 0.5} if ends else {0: 1}
    bellman = operator([[(0, to)] * 2, [(0, to)]], 0.999)
    for _ in range(30):
        elimination, before, total = module._Elimination(bellman), np.zeros(2), 0
        for values in scattered(rng, 5, 9)[:, None] * 10 ** rng.uniform(-3, 3, (5, 2)):
            rise = max(*exact(values) - exact(before), *[0] * ends)
            needed = Fraction(0.999) * rise + Fraction(bellman.row_error) * max(exact(abs(before)))
            now = Fraction(elimination.ceilings(values).rise)
            scale = abs(total) + abs(values).max() + abs(before).max()
            assert needed <= now - total <= needed + Fraction(1e-13 * scale)
            before, total = values, now


@pytest.mark.usefixtures("skipping")
def test_rows_are_skipped_on_what_earlier_backups_learnt(monkeypatch):
    bellman = operator([[(0, {1: 1}), (0, {2: 1})], [(0, {1: 1})], [(0, {2: 1})]])
    calls, values, work = counted(monkeypatch, module, "_greatest_rise"), np.array([0, 5.0, 1]), []
    backup = Backup.of(bellman)
    for _ in range(2):
        bellman.work_done = 0
        backup = backup.then(values)
        work.append(bellman.work_done)
    assert work[1] < work[0]
    assert values.flags.writeable
    assert not calls[0][0].flags.writeable  # so that the kernel is compiled only once


@pytest.mark.usefixtures("skipping")
@pytest.mark.parametrize("last", [False, True])
def test_the_last_backup_keeps_no_ceilings(last, monkeypatch):
    bellman = operator([[(0, {1: 1}), (0, {2: 1})], [(0, {1: 1})], [(0, {2: 1})]])
    calls = counted(monkeypatch, module, "_greatest_rise")
    assert Backup.of(bellman, np.array([0, 5.0, 1]), last=last).improved.tolist() == [5, 5, 1]
    assert len(calls) == (not last)


@pytest.mark.usefixtures("skipping")
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_does_not_poison_later_backups(bad):
    bellman = operator([[(1, {1: 1}), (0, {2: 1})], [(0, {1: 1})], [(0, {2: 1})]])
    spoilt = Backup.of(bellman, np.array([0, 0, bad]))
    assert spoilt.size == np.inf
    assert spoilt.then(np.array([0, 0, 5.0])).improved[0] == 5
