"""A folder of Parquet files becomes a table, and gains features and columns one by one."""

import pyarrow as pa
import pyarrow.parquet as pq
from ledger import Ledger, accounts, to_arrow
from table import Table, rows


def test_a_converted_table_gains_features(table: Table) -> None:
    pq.write_to_dataset(to_arrow(accounts(range(9))), table.path, partition_cols=["region"])
    table.run("convert")
    ledger = Ledger(table, row_ids=False)
    ledger.record(put=accounts(range(9)))
    ledger.maintain("alter", "set", "delta.enableDeletionVectors=true")
    ledger.delete(0)
    ledger.spark_update(1)

    ledger.row_ids = True
    ledger.maintain("alter", "set", "delta.enableRowTracking=true")
    for setting in [
        "delta.columnMapping.mode=name",
        "delta.enableInCommitTimestamps=true",
        "delta.checkpointPolicy=v2",
        "delta.enableChangeDataFeed=true",
    ]:
        ledger.maintain("alter", "set", setting)
    start = table.version()
    ledger.move_north(2)
    ledger.spark_update(3)
    table.spark_checkpoint()
    ledger.upsert(accounts([4, 20], amount=500))

    ledger.assert_spark_reads_rows()
    ledger.assert_spark_reads_feed(since=start)
    ledger.assert_spark_reads_history()
    table.verify()


def test_columns_change_under_both_engines(table: Table) -> None:
    first = {
        "id": pa.array([1], pa.int32()),
        "ratio": pa.array([0.5], pa.float32()),
        "sizes": pa.array([[1]], pa.list_(pa.int16())),
        "inner": pa.array([{"n": 1}], pa.struct([("n", pa.int8())])),
        "note": ["dropped"],
    }
    table.run("write", data=pa.table(first))
    table.run("alter", "set", "delta.columnMapping.mode=name", "delta.enableTypeWidening=true")
    table.run("alter", "widen-column", "id", "bigint")
    table.run("alter", "widen-column", "ratio", "double")
    table.run("alter", "widen-column", "sizes.element", "int")
    table.run("alter", "rename-column", "inner.n", "a b")
    table.run("alter", "drop-column", "note")
    table.run("alter", "add-column", "note", "string")

    table.spark_run(
        f"ALTER TABLE {table} ALTER COLUMN inner.`a b` TYPE INT",
        f"ALTER TABLE {table} RENAME COLUMN ratio TO share",
        f"INSERT INTO {table} VALUES (5000000000, 0.1, array(70000), struct(300), 'new')",
    )
    table.spark_checkpoint()
    table.run(
        "write", "--merge-schema", data=pa.table({"id": [3], "sizes": [[2**40]], "on": [True]})
    )

    wanted = {
        "id": [1, 5_000_000_000, 3],
        "share": [0.5, 0.1, None],
        "sizes": [[1], [70_000], [2**40]],
        "inner": [{"a b": 1}, {"a b": 300}, None],
        "note": [None, "new", None],
        "on": [None, None, True],
    }
    assert rows(table.assert_agreement()) == rows(pa.table(wanted))
    table.verify()
