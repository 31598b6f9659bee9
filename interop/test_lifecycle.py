"""Every operation, on tables that combine many features, with Spark and us taking turns."""

import json

import pytest
from ledger import Ledger, accounts, to_arrow
from table import Table, property_clause, property_flags

TRACKED = {"delta.enableChangeDataFeed": "true", "delta.enableRowTracking": "true"}
MODERN = {
    **TRACKED,
    "delta.checkpointPolicy": "v2",
    "delta.columnMapping.mode": "name",
    "delta.enableDeletionVectors": "true",
    "delta.enableInCommitTimestamps": "true",
    "delta.feature.vacuumProtocolCheck": "supported",
}


def take_turns(ledger: Ledger) -> None:
    """Runs the whole exchange on a table that holds the accounts 0 to 5."""
    table = ledger.table
    start = table.version()
    ledger.overwrite(accounts(range(10, 22)))
    ledger.write(accounts(range(22, 28)), "--txn=loader:7", "--message=more accounts")
    ledger.delete(10)
    ledger.replace_north(accounts([30, 33, 36]))
    ledger.move_north(14)
    ledger.upsert(accounts([16, 17, 40], amount=500))
    ledger.maintain("alter", "add-constraint", "bounded", "amount < 1000")
    good = table.version()
    ledger.delete(19)
    ledger.move_north(23)
    ledger.restore(good)
    table.run("checkpoint")
    ledger.write(accounts(range(41, 47)))
    ledger.maintain("optimize")
    ledger.delete(20)
    ledger.move_north(25)

    table.spark_forget()
    ledger.assert_spark_reads_rows()
    ledger.assert_spark_reads_history()
    ledger.spark_update(22)
    table.spark_checkpoint()

    ledger.write(accounts([50]))
    ledger.upsert(accounts([22, 26, 51], amount=600))
    table.verify()
    ledger.assert_spark_reads_feed(since=start)

    files = set(table.path.rglob("*.parquet"))
    table.run("vacuum", "--retain-hours=0", "--force")
    assert set(table.path.rglob("*.parquet")) < files
    table.run("checkpoint")
    table.spark_forget()
    ledger.assert_spark_reads_rows()
    table.spark_validate_checksum()
    table.verify()


@pytest.mark.parametrize(
    ("layout", "properties"),
    [
        ("--partition-by=region", {**TRACKED, "delta.columnMapping.mode": "id"}),
        ("--cluster-by=amount,id", MODERN),
    ],
    ids=["copy on write", "merge on read"],
)
def test_a_table_that_we_create(table: Table, layout: str, properties: dict[str, str]) -> None:
    ledger = Ledger(table, row_ids=True)
    ledger.write(accounts(range(6)), layout, *property_flags(properties))
    take_turns(ledger)
    detail = table.spark.sql(f"DESCRIBE DETAIL {table}").collect()[0]
    assert ",".join(detail.partitionColumns + detail.clusteringColumns) == layout.split("=")[1]


@pytest.mark.parametrize(
    ("layout", "properties"),
    [
        ("CLUSTER BY (amount)", {**TRACKED, "delta.enableInCommitTimestamps": "true"}),
        ("PARTITIONED BY (region)", {**MODERN, "delta.columnMapping.mode": "id"}),
    ],
    ids=["copy on write", "merge on read"],
)
def test_a_table_that_spark_creates(table: Table, layout: str, properties: dict[str, str]) -> None:
    # Spark refuses CREATE TABLE AS SELECT with both column mapping and the feed.
    table.spark_run(
        f"CREATE TABLE {table} (id BIGINT NOT NULL, region STRING, amount INT) "
        f"USING delta {layout} {property_clause(properties)}"
    )
    ledger = Ledger(table, row_ids=True)
    ledger.write(accounts(range(6)))
    take_turns(ledger)


def test_a_wrong_checksum_stops_spark(table: Table) -> None:
    """Otherwise the other tests would say nothing about our .crc files."""
    table.run("write", data=to_arrow(accounts(range(3))))
    table.spark_validate_checksum()
    path = table.path / "_delta_log" / f"{0:020}.crc"
    checksum = json.loads(path.read_text())
    path.write_text(json.dumps({**checksum, "tableSizeBytes": checksum["tableSizeBytes"] + 1}))
    table.spark_forget()

    with pytest.raises(Exception, match="DELTA_TXN_LOG_FAILED_INTEGRITY"):
        table.spark_run(f"UPDATE {table} SET amount = 0")
    with pytest.raises(Exception, match="DELTA_TXN_LOG_FAILED_INTEGRITY"):
        table.spark_checkpoint()
    with pytest.raises(Exception, match="DELTA_TXN_LOG_FAILED_INTEGRITY"):
        table.spark_validate_checksum()
