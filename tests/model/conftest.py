from tests.sources.conftest import parquet_in_process

__all__ = ["parquet_in_process"]
