"""Run on ranks: what they cannot prove is refused, and intervals are never dropped."""

import sys

import pytest
from mpi4py import MPI

import mdpkit as mk

rows = [{"s": s, "a": 0, "sp": t, "low": 0.4, "high": 0.6, "r": t} for s in (0, 1) for t in (0, 1)]
unsure, lake, comm = mk.from_table(rows), mk.from_gym("FrozenLake-v1"), MPI.COMM_WORLD
mk.save(unsure, path := f"{sys.argv[1]}/{comm.Get_rank()}.mdpk")
for model, question in [
    (lake, {"temperature": 1}),
    (lake, {"uncertainty": mk.L1(0.1)}),
    (unsure, {}),
    (path, {}),
]:
    with pytest.raises(mk.ModelError, match="ranks"):
        mk.solve(model, discount=0.9, comm=comm, **question)
print("all refused")
