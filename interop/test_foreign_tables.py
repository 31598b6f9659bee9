"""What we leave in a table that Spark made still means the same to Spark."""

import datetime as dt
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta.tables import DeltaTable as SparkTable
from deltalake import DeltaTable
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import SparkSession
from table import Table, rows


@contextmanager
def session_zone(spark: SparkSession, zone: str) -> Iterator[None]:
    spark.conf.set("spark.sql.session.timeZone", zone)
    try:
        yield
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def convert_folders(table: Table, values: list[str]) -> None:
    for value in values:
        file = table.path / f"p={value}" / "part.parquet"
        file.parent.mkdir(parents=True)
        pq.write_table(pa.table({"id": [1, 2]}), file)
        os.utime(file, (0, 0))
    table.run("convert")


def test_sparks_vacuum_knows_the_files_of_a_converted_table(table: Table) -> None:
    values = ["a@b", "a+b", "(a),'b'", "a*", "é", "a b", "[a]"]
    convert_folders(table, values)
    assert table.spark_sql(f"VACUUM {table} DRY RUN").num_rows == 0
    assert table.assert_agreement().num_rows == 2 * len(values)


def test_deltalakes_removes_meet_our_adds(table: Table) -> None:
    values = ["a@b", "a+b", "(a),'b'", "10:30", "a b"]
    convert_folders(table, values)
    DeltaTable(table.path).delete("id = 1")
    assert table.assert_agreement()["id"].to_pylist() == [2] * len(values)


def test_no_rewrite_moves_a_row_for_spark_in_another_zone(table: Table) -> None:
    with session_zone(table.spark, "Asia/Tokyo"):
        table.spark.conf.set("spark.databricks.delta.write.utcTimestampPartitionValues", "false")
        create = SparkTable.create(table.spark).location(str(table.path))
        create = create.addColumn("id", "LONG").addColumn("n", "LONG").addColumn("at", "TIMESTAMP")
        create = create.addColumn("seen", "TIMESTAMP")
        create = create.addColumn("day", "DATE", generatedAlwaysAs="CAST(seen AS DATE)")
        create.partitionedBy("at", "day").execute()
        early = "TIMESTAMP '2024-01-02 03:00:00'"
        insert = f"INSERT INTO {table} (id, n, at, seen) SELECT id, 0, {early}, {early} FROM range"
        table.spark_run(f"{insert}(0, 2)", f"{insert}(2, 4)")
        table.spark.conf.unset("spark.databricks.delta.write.utcTimestampPartitionValues")
        assert "2024-01-02 03:00:00" in table.run("files", "--json").decode()

        table.run("optimize")
        table.run("delete", "--where", "id = 0")
        table.run("update", "--set", "n = 1", "--where", "id = 1")
        found = table.spark_sql(
            f"SELECT id, day FROM {table} WHERE at = {early} AND seen = {early}"
        )
        assert rows(found) == rows(pa.table({"id": [1, 2, 3], "day": [dt.date(2024, 1, 2)] * 3}))


def test_vectors_and_null_properties_survive_our_changes(table: Table) -> None:
    frame = table.spark.createDataFrame([(1, Vectors.dense(1.5, 2.5))], ["id", "features"])
    frame.write.format("delta").save(str(table.path))
    commit = table.path / "_delta_log" / f"{0:020}.json"
    text = commit.read_text().replace('"configuration":{}', '"configuration":{"owner":null}')
    for stale in commit.parent.glob("*.crc"):
        stale.unlink()
    commit.write_text(text)

    table.run("alter", "add-column", "note", "string")
    table.run("checkpoint")
    table.run("update", "--set", "note = 'kept'")
    table.spark_forget()
    table.spark_validate_checksum()
    read = table.spark.read.format("delta").load(str(table.path))
    assert read.schema["features"].dataType == VectorUDT()
    assert [tuple(row) for row in read.collect()] == [(1, Vectors.dense(1.5, 2.5), "kept")]
    checksum = json.loads((commit.parent / f"{2:020}.crc").read_text())
    assert checksum["metadata"]["configuration"] == {"owner": None}


def test_our_manifests_and_checkpoint_hint_take_the_place_of_sparks(table: Table) -> None:
    table.spark_run(
        f"CREATE TABLE {table} (id LONG, p STRING) USING delta PARTITIONED BY (p)"
        " TBLPROPERTIES ('delta.compatibility.symlinkFormatManifest.enabled' = 'true')",
        f"INSERT INTO {table} VALUES (1, 'a b:c'), (2, 'a b:c'), (3, 'gone'), (4, NULL), (5, NULL)",
    )
    table.spark_checkpoint()
    table.run("delete", "--where", "id IN (1, 3, 4)")
    table.run("checkpoint")

    def manifests() -> dict[Path, list[str]]:
        files = (table.path / "_symlink_format_manifest").rglob("manifest")
        return {file: file.read_text().replace("file:///", "file:/").splitlines() for file in files}

    ours = manifests()
    # Hadoop reads a local file only if it fits the checksum beside it.
    for file in [*ours, table.path / "_delta_log" / "_last_checkpoint"]:
        assert not file.with_name(f".{file.name}.crc").exists()
    table.spark_run(f"GENERATE symlink_format_manifest FOR TABLE {table}")
    assert len(ours) == 2
    assert ours == manifests()


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE {0} SET TBLPROPERTIES ('delta.columnMapping.mode' = 'none')",
        "REPLACE TABLE {0} USING delta TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
        " AS SELECT id, s FROM VALUES (1L, 'a'), (2L, 'b') AS t(id, s)",
    ],
)
def test_old_values_outlive_their_physical_names(table: Table, statement: str) -> None:
    data = pa.table({"id": [1, 2], "s": ["a", "b"]})
    table.run("write", "--property=delta.columnMapping.mode=name", data=data)
    table.spark_run(statement.format(table))
    table.run("update", "--set", "s = 'c'", "--where", "id = 2")
    for arguments in [["--net"], []]:
        feed = table.read("changes", "--since=0", "--key=id", *arguments)
        assert feed.select(["id", "s", "_change_type"]).to_pylist() == [
            {"id": 2, "s": "b", "_change_type": "update_preimage"},
            {"id": 2, "s": "c", "_change_type": "update_postimage"},
        ]
    summary = table.report("diff", "0", "main", "--key=id")["summary"]
    assert summary == {"added": 0, "modified": 1, "deleted": 0, "unchanged": 1}


def test_both_engines_pad_a_char_column_and_match_it_as_a_key(table: Table) -> None:
    table.spark_run(
        f"CREATE TABLE {table} (code CHAR(4), n LONG) USING delta",
        f"INSERT INTO {table} VALUES ('ab', 1)",
    )
    table.run("upsert", "--key=code", data=pa.table({"code": ["ab", "é"], "n": [2, 3]}))
    assert rows(table.assert_agreement()) == rows(pa.table({"code": ["ab  ", "é   "], "n": [2, 3]}))
    assert table.spark_sql(f"SELECT n FROM {table} WHERE code = 'é'")["n"].to_pylist() == [3]
