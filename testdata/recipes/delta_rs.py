"""Tables written by delta-rs, through its Python package."""

import math

import pyarrow as pa
from deltalake import DeltaTable, WriterProperties, write_deltalake

from testdata.table_files import TableFiles

# NaN shares files with ordinary values, and delta-rs leaves it out of their statistics.
_SCORES = (1.0, 2.5, -3.0, math.nan, None)


def _scores(start: int, end: int) -> pa.Table:
    ids = range(start, end)
    scores = [_SCORES[i % len(_SCORES)] for i in ids]
    return pa.table(
        {
            "id": ids,
            "part": [("a", "b c", None)[i % 3] for i in ids],
            "f32": pa.array(scores, pa.float32()),
            "f64": pa.array(scores, pa.float64()),
            "at": pa.array([1_700_000_000_456_789 + i for i in ids], pa.timestamp("us", "UTC")),
        }
    )


def _save_rows(files: TableFiles) -> None:
    table = DeltaTable(files.table)
    files.save_answer(f"v{table.version()}", table.to_pyarrow_table().sort_by("id"))


def delta_rs_partitioned(files: TableFiles) -> None:
    write_deltalake(files.table, _scores(0, 15), partition_by=["part"])
    write_deltalake(files.table, _scores(15, 30), mode="append")
    _save_rows(files)
    table = DeltaTable(files.table)
    table.update({"f64": "100.0"}, predicate="id = 1")
    table.create_checkpoint()
    _save_rows(files)
    table.delete("id IN (2, 21)")
    _save_rows(files)


def delta_rs_brotli(files: TableFiles) -> None:
    """The one codec that Spark does not ship."""
    properties = WriterProperties(compression="BROTLI")
    write_deltalake(files.table, _scores(0, 10), writer_properties=properties)
    _save_rows(files)


RECIPES = (delta_rs_partitioned, delta_rs_brotli)
