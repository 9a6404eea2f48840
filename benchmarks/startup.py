"""Small models: from an environment to its answer, and from a fresh process."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import warnings

import gymnasium

import mdpkit as mk
from benchmarks.timing import Side, Targets, row, table, take_turns

TARGET = 2.0

OURS = "import mdpkit; mdpkit.solve('FrozenLake8x8-v1', discount=0.99).policy"
QUANTECON = """
import gymnasium, numpy as np
from quantecon.markov import DiscreteDP
table = gymnasium.make("FrozenLake8x8-v1").unwrapped.P
R, Q = np.zeros((64, 4)), np.zeros((64, 4, 64))
for s, a in np.ndindex(64, 4):
    for p, t, r, _ in table[s][a]:
        R[s, a] += p * r
        Q[s, a, t] += p
DiscreteDP(R, Q, 0.99).solve("pi")
"""


FIRST_SOLVE = """
import sys, time, mdpkit
from benchmarks.workloads import make, model_of
workload, began = make("lake", int(sys.argv[1]) / 250_000), time.perf_counter()
mdpkit.solve(model_of(workload)).policy
print(time.perf_counter() - began)
"""


def first_solves(targets: Targets) -> None:
    """With the kernels cached, a smaller model should never take longer than one of 20,000."""
    table("States", "A process's first solve, s")

    def seconds(states: int) -> float:
        command = [sys.executable, "-c", FIRST_SOLVE, str(states)]
        return min(float(subprocess.check_output(command)) for _ in range(4))

    times = {states: seconds(states) for states in (20_000, 1600, 400, 100, 25)}
    for states, own in times.items():
        row(f"{states:,}", own)
        targets.check(f"a first solve of {states:,} states", times[20_000] / own, 1.0)


def compare(targets: Targets) -> None:
    table("Job", "Peer", "Peer, s", "mdpkit, s", "Ratio")

    def report(job: str, peer: str, *sides: Side) -> None:
        theirs, ours = take_turns(*sides, least=7)
        row(job, peer, theirs.run, ours.run, f"{theirs.run / ours.run:.1f}x")
        targets.check(job, theirs.run / ours.run, TARGET)

    def fresh(code: str, **variables: str) -> None:
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | variables)

    report(
        "FrozenLake8x8 in a fresh process, nothing compiled",
        "QuantEcon, compiled",
        Side(lambda: QUANTECON, fresh),
        Side(tempfile.TemporaryDirectory, lambda empty: fresh(OURS, NUMBA_CACHE_DIR=empty.name)),
    )
    if importlib.util.find_spec("bettermdptools") is None:
        print("bettermdptools is absent: pip install --no-deps bettermdptools tqdm")
        return
    from bettermdptools.algorithms.planner import Planner

    warnings.simplefilter("ignore")
    for name in "FrozenLake8x8-v1", "Taxi-v4":
        env = gymnasium.make(name)
        report(
            f"{name}: environment to answer",
            "bettermdptools",
            Side(
                lambda env=env: env,
                lambda env: Planner(env.unwrapped.P).value_iteration_vectorized(gamma=0.99),
            ),
            Side(lambda env=env: env, lambda env: mk.solve(env, discount=0.99).policy),
        )
