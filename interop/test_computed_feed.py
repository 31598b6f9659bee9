"""On a table without change files, Spark's read-time feed judges the one that we compute."""

import pytest
from ledger import Ledger, accounts
from table import Table, rows

COLUMNS = ["id", "region", "amount", "_change_type", "_commit_version"]


@pytest.mark.parametrize("vectors", ["false", "true"], ids=["copy on write", "merge on read"])
def test_both_engines_compute_the_same_changes(table: Table, vectors: str) -> None:
    ledger = Ledger(table, row_ids=True)
    tracked = "--property=delta.enableRowTracking=true"
    ledger.write(accounts(range(9)), tracked, f"--property=delta.enableDeletionVectors={vectors}")
    ledger.delete(1)
    ledger.move_north(2)
    ledger.upsert(accounts([4, 5, 20], amount=500))
    ledger.spark_update(7)
    ledger.maintain("optimize", "--full")
    ledger.write(accounts([30]))
    ledger.delete(4)
    theirs = table.spark_sql(
        f"SELECT {', '.join(COLUMNS)} FROM {table} CHANGES FROM VERSION 1"
        f" TO VERSION {table.version()} WITH (computeUpdates = 'true')"
    )
    assert theirs.num_rows == 12
    assert rows(table.read("changes", "--since=0").select(COLUMNS)) == rows(theirs)
