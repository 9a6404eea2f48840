from types import SimpleNamespace

import pytest


@pytest.fixture
def parquet_in_process(monkeypatch):
    """For tests of sound files: the reader's child process would import Polars anew for each."""
    import polars as pl

    def copied(command, **_):
        stream = pl.read_parquet(command[-1]).write_ipc_stream(None)
        return SimpleNamespace(returncode=0, stdout=stream.getvalue())

    child = SimpleNamespace(run=copied, DEVNULL=None)
    monkeypatch.setattr("mdpkit.sources.table.parquet.subprocess", child)
