"""Spark reads what transactions, racing writers and change capture leave."""

import pyarrow as pa
import pytest
from table import Table, rows

import prodelta

FEED = {"delta.enableChangeDataFeed": "true"}
MODERN = {
    **FEED,
    "delta.columnMapping.mode": "name",
    "delta.enableDeletionVectors": "true",
    "delta.enableRowTracking": "true",
}


def items(*values: tuple[int, str, int]) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(["id", "p", "n"], row, strict=True)) for row in values])


@pytest.mark.parametrize("properties", [FEED, MODERN], ids=["copy on write", "merge on read"])
def test_a_transaction_of_several_operations(table: Table, properties: dict[str, str]) -> None:
    ours = prodelta.Table(table.path)
    start = items((1, "a", 10), (2, "a", 20), (3, "b", 30), (9, "a", 90))
    ours.write(start, partition_by="p", properties=properties)
    with ours.snapshot().begin(metadata={"run": "7"}, txn={"p0": 1, "p1": 2}) as transaction:
        transaction.write(items((4, "b", 40), (5, "b", 50)))
        transaction.update({"n": "n + 1"}, filter="id IN (1, 2, 4, 5)")
        transaction.upsert(items((1, "c", 12)), "id")
        transaction.delete("id IN (2, 5)")
        # With deletion vectors, this rival may mask another row of the same file.
        ours.delete("id = 9" if properties is MODERN else "id = 3")

    table.assert_agreement(row_ids=properties is MODERN)
    feed = table.spark_sql(f"SELECT id, p, n, _change_type FROM table_changes('{table}', 2)")
    changes = ["update_preimage", "update_postimage", "delete", "insert"]
    expected = items((1, "a", 10), (1, "c", 12), (2, "a", 20), (4, "b", 41))
    assert rows(feed) == rows(expected.append_column("_change_type", [changes]))
    assert table.spark_sql(f"DESCRIBE HISTORY {table}")["operation"][0].as_py() == "TRANSACTION"
    table.spark_validate_checksum()
    table.verify()


def test_marks_outlast_sparks_checkpoint_and_vacuum(table: Table) -> None:
    ours = prodelta.Table(table.path)
    ours.upsert(items((1, "", 5), (2, "a", 1)), "id", sequence="n", delete_where="p = ''")
    table.spark_run(
        f"INSERT INTO {table} VALUES (3, 'b', 1)",
        "SET spark.databricks.delta.retentionDurationCheck.enabled = false",
        f"VACUUM {table} RETAIN 0 HOURS",
        "RESET spark.databricks.delta.retentionDurationCheck.enabled",
    )
    table.spark_checkpoint()
    prodelta.Table(table.path).upsert(items((1, "late", 4), (4, "c", 1)), sequence="n")
    assert sorted(table.assert_agreement()["id"].to_pylist()) == [2, 3, 4]
