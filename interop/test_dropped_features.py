"""One engine drops a feature, and both go on with the table."""

import pyarrow as pa
import pytest
from table import Table


@pytest.mark.parametrize("dropper", ["prodelta", "spark"])
def test_both_engines_write_once_deletion_vectors_are_dropped(table: Table, dropper: str) -> None:
    first = pa.table({"id": [1, 2, 3, 4], "part": ["a", "a", "b", "b"]})
    vectors = "--property=delta.enableDeletionVectors=true"
    table.run("write", vectors, "--partition-by=part", data=first)
    table.run("delete", "--where", "id = 1")
    if dropper == "spark":
        table.spark_run(f"ALTER TABLE {table} DROP FEATURE deletionVectors")
    else:
        table.run("alter", "drop-feature", "deletionVectors")
    table.spark_forget()
    table.spark_validate_checksum()
    assert table.spark_sql(f"DESCRIBE DETAIL {table}")["minReaderVersion"].to_pylist() == [1]

    table.run("delete", "--where", "id = 3")
    table.spark_run(f"INSERT INTO {table} VALUES (5, 'c')")
    assert sorted(table.assert_agreement()["id"].to_pylist()) == [2, 4, 5]
    assert table.spark_sql(f"SELECT * FROM {table} VERSION AS OF 1").num_rows == 3
    table.verify()


def test_spark_goes_on_once_we_have_dropped_what_changes_the_files(table: Table) -> None:
    first = pa.table({"id": pa.array([1, 2], pa.int32()), "part": ["a", "b"]})
    on = ["enableRowTracking=true", "enableTypeWidening=true", "columnMapping.mode=name"]
    table.run("write", *(f"--property=delta.{it}" for it in on), "--partition-by=part", data=first)
    table.spark_run(f"ALTER TABLE {table} ALTER COLUMN id TYPE BIGINT")
    table.run("alter", "rename-column", "part", "region")
    for feature in ("typeWidening", "columnMapping", "rowTracking", "domainMetadata"):
        table.run("alter", "drop-feature", feature)
    table.spark_forget()
    table.spark_validate_checksum()
    assert table.spark_sql(f"DESCRIBE DETAIL {table}")["minReaderVersion"].to_pylist() == [1]
    table.spark_run(f"INSERT INTO {table} VALUES (3, 'c')")
    assert table.assert_agreement().num_rows == 3
    table.verify()
