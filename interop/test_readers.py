"""The readers that people have installed open our tables and files. None of this needs Spark."""

from collections.abc import Callable
from math import nan
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pytest
from command import prodelta, to_ipc
from deltalake import DeltaTable, QueryBuilder
from duckdb_extensions import import_extension
from table import rows
from values import EVERY_TYPE

Reader = Callable[[Path, str], pa.Table]


def with_deltalake(table: Path, predicate: str) -> pa.Table:
    query = QueryBuilder().register("t", DeltaTable(table))
    return pa.table(query.execute(f"SELECT * FROM t WHERE {predicate}").read_all())


def with_duckdb(table: Path, predicate: str) -> pa.Table:
    settings = {"extension_directory": str(table.parent), "autoinstall_known_extensions": "false"}
    with duckdb.connect(config={**settings}) as connection:
        import_extension("delta", con=connection)
        connection.load_extension("delta")
        sql = f"SELECT * FROM delta_scan(?) WHERE {predicate}"
        return connection.execute(sql, [str(table)]).to_arrow_table()


def with_polars(table: Path, predicate: str) -> pa.Table:
    """Polars decodes the files itself, and has deltalake list them."""
    files = polars.scan_parquet(DeltaTable(table).file_uris())
    return files.filter(polars.sql_expr(predicate)).collect().rechunk().to_arrow()


def write(table: Path, data: pa.Table, *flags: str) -> None:
    prodelta("write", table, "-", "--input-format=arrow", *flags, stdin=to_ipc(data))


every_reader = pytest.mark.parametrize("read", [with_deltalake, with_duckdb, with_polars])


@every_reader
def test_every_type(tmp_path: Path, read: Reader) -> None:
    table = tmp_path / "table"
    write(table, EVERY_TYPE.slice(0, 3))
    prodelta("checkpoint", table)
    write(table, EVERY_TYPE.slice(3))
    found = read(table, "id >= 0")
    assert rows(found.drop_columns("tags")) == rows(EVERY_TYPE.drop_columns("tags"))
    # Polars has no maps, and gives their entries as structs.
    entries = pa.list_(pa.struct([("key", pa.string()), ("value", pa.list_(pa.int64()))]))
    found, wanted = (data.select(["id", "tags"]) for data in (found, EVERY_TYPE))
    plain = pa.schema([("id", pa.int32()), ("tags", entries)])
    assert rows(found.cast(plain)) == rows(wanted.cast(plain))


@every_reader
@pytest.mark.parametrize("top", [9.0, nan], ids=["without NaN", "with NaN"])
def test_a_filter_on_floats(tmp_path: Path, read: Reader, top: float) -> None:
    table = tmp_path / "table"
    values = [1.0, None, top]
    data = pa.table({"f32": pa.array(values, pa.float32()), "f64": values})
    write(table, data)
    assert rows(read(table, "f32 > 5 AND f64 > 5")) == rows(data.slice(2))
    assert rows(read(table, "f32 < 5 AND f64 < 5")) == rows(data.slice(0, 1))


@pytest.mark.parametrize("read", [with_deltalake, with_duckdb])
def test_deletion_vectors_and_partitions(tmp_path: Path, read: Reader) -> None:
    table = tmp_path / "table"
    data = pa.table({"id": range(6), "part": ["a b/c=%", None] * 3})
    write(table, data, "--partition-by=part", "--property=delta.enableDeletionVectors=true")
    prodelta("delete", table, "--where=id < 2")
    prodelta("checkpoint", table)
    assert list(table.glob("**/deletion_vector_*.bin"))
    assert rows(read(table, "id >= 0")) == rows(data.slice(2))
