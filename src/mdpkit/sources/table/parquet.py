"""Parquet files. Polars aborts its process on some damaged ones, so a child process reads them."""

import os
import subprocess
import sys

import polars as pl

from mdpkit.errors import ModelError
from mdpkit.sources.files.opening import Request, damaged
from mdpkit.sources.table import parquet_child
from mdpkit.sources.table.frames import FrameTable
from mdpkit.sources.table.rows import row_places


def read_table(request: Request) -> FrameTable:
    """The file's columns, with the types that it gives them."""
    file = request.path.name
    command = [sys.executable, "-P", parquet_child.__file__, str(request.path.resolve())]
    same_imports = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    child = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=same_imports)
    if child.returncode == parquet_child.TOO_LARGE:
        raise ModelError(f"{file} claims more rows than memory holds.")
    if child.returncode:
        raise damaged(request.path, child.stderr.decode(errors="replace").strip().split("\n")[-1])
    frame = pl.read_ipc_stream(child.stdout)

    return FrameTable(frame.columns, frame.get_columns(), row_places(file, f"{file}, row", 1))
