"""Slowly mixing models, and the cost of reading an answer: `python -m benchmarks.slow [WORD]`."""

import sys
from functools import partial

import numpy as np

import mdpkit as mk
from benchmarks import peers, slow_families
from benchmarks.timing import Side, Targets, row, table, take_turns
from benchmarks.workloads import Workload, make, model_of
from mdpkit.runtime.compiler import compile_from_now_on

EACH, READING = 2.0, 3.0
READ = {
    **{name: slow_families.PROBLEMS[name] for name in ("tandem", "regimes-average", "torus")},
    "reservoir": (slow_families.reservoir, True),
    "web": (slow_families.web, False),
    "queue": (partial(make, "queue"), True),
    "garnet": (partial(make, "garnet"), True),
}


def race(name: str, workload: Workload, average: bool, targets: Targets) -> None:
    theirs, ours = take_turns(
        Side(lambda: workload, lambda w: peers.krylov_policy_iteration(w, 1e-6, average)),
        Side(lambda: model_of(workload), partial(mk.solve, average=average)),
    )
    gap, ratio = np.abs(ours.result.values - theirs.result).max(), theirs.run / ours.run
    assert gap <= 2 * peers.ACCURACY, f"the values of {name} differ by {gap}"
    row(name, f"{workload.n_states:,}", theirs.run, ours.run, f"{ratio:.1f}x")
    targets.check(name, ratio, EACH)


def reading(name: str, workload: Workload, average: bool, targets: Targets) -> None:
    """Each part is read from a fresh answer."""
    mdp = model_of(workload)
    solve = partial(mk.solve, mdp, average=average)
    reads = {"printing": repr, "occupancy": mk.Solution.occupancy}
    reads |= {"bias": lambda found: found.bias} if average else {}
    timings = take_turns(*(Side(solve, read) for read in reads.values()), seconds=0.0, least=2)
    solving = min(timing.prepare for timing in timings)
    ratios = [timing.run / solving for timing in timings]
    row(name, solving, *(f"{ratio:.1f}x" for ratio in ratios), *[""] * (not average))
    for what, ratio in zip(reads, ratios, strict=True):
        targets.check(f"{name}, time allowed for {what} over time taken", READING / ratio, 1.0)


def main(word: str = "") -> int:
    compile_from_now_on()
    targets = Targets()
    for headings, problems, measure in (
        (("Problem", "States", "SciPy, s", "mdpkit, s", "Ratio"), slow_families.PROBLEMS, race),
        (("Problem", "Solve, s", "Printing", "Occupancy", "Bias"), READ, reading),
    ):
        table(*headings)
        for name, (maker, average) in problems.items():
            if word in f"{name} {measure.__name__}":
                measure(name, maker(), average, targets)
    return targets.status()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
