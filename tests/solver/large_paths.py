"""Send random small models down the paths of large ones, and hold them to the oracle.

As a program, so that each way of running kernels gets a process: `large_paths SECONDS COUNT`.
"""

import collections
import random
import sys

from mdpkit.methods import krylov
from mdpkit.methods.gauss_seidel import in_place, renumbered
from mdpkit.operators.sparse import sweep_kernels
from mdpkit.runtime import compiler, threads, tuning
from tests.judge import CRITERIA, METHODS, assert_random_case_solved, assert_solved

SHRUNK = {
    "ENTRIES_PER_THREAD": 2,
    "ELIMINATION_ENTRIES": 0,
    "ELIMINATION_LENGTH": 0,
    "SMALL_MODEL": 0,
    "SMALL_BIAS": 0,
    "BLOCK": 2,
    "ALWAYS_DENSE": 0,
}
taken = collections.Counter()


def count(owner, name, path, when=lambda *_: True):
    original = getattr(owner, name)

    def counted(*arguments, **keywords):
        taken[path] += bool(when(*arguments))
        return original(*arguments, **keywords)

    setattr(owner, name, counted)


def ladder_case(seed):
    """Moves are short and go both ways, so that in-place sweeps cut the states into blocks."""
    rng, n = random.Random(seed), 60
    rows = [
        [s, a, min(max(s + step, 0), n - 1), p, reward, s == 0 and step < 0]
        for s in range(n)
        for a, reward in enumerate(rng.choices([-1, -2, -3], k=2))
        for step, p in zip((-1, 1), rng.choice([(0.5, 0.5), (0.25, 0.75)]), strict=True)
    ]
    criterion, discount = rng.choice([("discounted", 0.999), ("total", 1)])
    asked = {"criterion": criterion, "discount": discount, "horizon": None, "sense": "max"}
    return asked | {"n_states": n, "transitions": rows}


def not_negative(index):
    """NumPy refuses an index that is too large, but would count this one from the end."""
    assert index >= 0
    return index


def main(interpreted_seconds, models):
    compiler._interpreter_seconds_left = interpreted_seconds
    if interpreted_seconds:
        compiler.unsigned.__code__ = not_negative.__code__
    vars(tuning).update(SHRUNK)
    count(sweep_kernels, "backup", "action elimination", lambda *given: len(given[10]))
    count(threads, "in_parallel", "threads", lambda _, shares: len(shares) > 1)
    count(in_place, "in_parallel", "threads in place", lambda _, shares: len(shares) > 1)
    count(renumbered.Renumbered, "__init__", "renumbering")
    count(krylov.Krylov, "solve", "krylov")
    shallow = tuning.SHALLOW_DEPTH
    for seed in range(models):
        tuning.SHALLOW_DEPTH = shallow if seed % 7 < 4 else 0
        criterion, method = CRITERIA[seed % len(CRITERIA)], METHODS[seed % 4 * (seed % 3 == 0)]
        assert_random_case_solved(seed, criterion, seed % 5 == 0, method=method, threads=3)
    for seed in range(8):
        tuning.SHALLOW_DEPTH = 100 * (seed >= 4)
        assert_solved(ladder_case(seed), threads=3)
    assert len(taken) == 5, taken
    assert min(taken.values()) >= 10, taken
    print("compiled" if "numba" in sys.modules else "uncompiled")


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
