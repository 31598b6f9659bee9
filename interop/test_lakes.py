"""Spark and deltalake read and write the tables of a lake, also after an undone lake commit."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from command import prodelta
from deltalake import DeltaTable
from pyspark.sql import SparkSession
from table import Table, property_flags

FEATURES = {
    "delta.enableChangeDataFeed": "true",
    "delta.enableDeletionVectors": "true",
    "delta.enableInCommitTimestamps": "true",
    "delta.enableRowTracking": "true",
}


def row(id: int, n: int = 0) -> pa.Table:
    return pa.table({"id": [id], "n": [n]})


def ids_by_spark(table: Table) -> list[int]:
    return sorted(table.spark_sql(f"SELECT id FROM {table}")["id"].to_pylist())


@pytest.fixture
def tables(spark: SparkSession, tmp_path: Path) -> dict[str, Table]:
    """A lake of a plain table and one with features, and a branch that adds row 1 to both."""
    tables = {name: Table(spark, tmp_path / name) for name in ("lines", "orders", "notes")}
    tables["lines"].run("write", "--property=prodelta.key=id", data=row(0))
    tables["orders"].run(
        "write", "--property=prodelta.key=id", *property_flags(FEATURES), data=row(0)
    )
    prodelta("lake", "create", tmp_path)
    prodelta("lake", "branch", "create", tmp_path, "load")
    for table in tables.values():
        table.run("write", "--branch=load", data=row(1))
    return tables


def test_other_engines_go_on_with_merged_created_and_dropped_tables(
    tables: dict[str, Table], tmp_path: Path
) -> None:
    lines, orders, notes = tables.values()
    orders.spark_run(f"INSERT INTO {orders} VALUES (7, 0)")
    prodelta("lake", "merge", tmp_path, "load")
    assert [ids_by_spark(it) for it in tables.values()] == [[0, 1], [0, 1, 7], [1]]
    assert DeltaTable(notes.path).to_pyarrow_table()["id"].to_pylist() == [1]

    notes.spark_run(f"INSERT INTO {notes} VALUES (2, 0)")
    orders.spark_checkpoint()
    assert not json.loads(prodelta("lake", "merge", tmp_path, "load", "--json"))["committed"]
    prodelta("lake", "drop", tmp_path, "lines")
    assert ids_by_spark(lines) == []
    lines.run("write", data=pa.table({"id": ["new"]}))
    assert ids_by_spark(lines) == ["new"]
    for table in tables.values():
        table.spark_validate_checksum()
        table.verify()


def test_spark_reads_and_writes_the_tables_after_an_undone_commit(
    tables: dict[str, Table], tmp_path: Path
) -> None:
    lines, orders, _ = tables.values()
    prodelta("lake", "merge", tmp_path, "load")
    # This is how a merge that is killed before its commit to `lines` leaves the lake.
    for file in [*lines.path.glob("_delta_log/*1.*"), *tmp_path.glob("_lake/log/*decision*")]:
        file.unlink()
    lines.spark_run(f"INSERT INTO {lines} VALUES (1, 5)")
    assert b"Undid lake commit 1" in prodelta("lake", "recover", tmp_path)
    assert [ids_by_spark(it) for it in tables.values()] == [[0, 1], [0], []]

    orders.spark_run(f"INSERT INTO {orders} VALUES (7, 0)")
    orders.spark_checkpoint()
    prodelta("lake", "merge", tmp_path, "load", "--strategy=target")
    assert [ids_by_spark(it) for it in tables.values()] == [[0, 1], [0, 1, 7], [1]]
    for table in tables.values():
        table.spark_validate_checksum()
        table.verify()
