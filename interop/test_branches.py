"""Spark reads branches and merged tables, and cannot harm a branch's parent."""

import pytest
from ledger import Ledger, accounts
from table import Table, property_flags

PROPERTIES = {
    "delta.enableChangeDataFeed": "true",
    "delta.enableDeletionVectors": "true",
    "delta.enableInCommitTimestamps": "true",
    "delta.enableRowTracking": "true",
}


def fork(ledger: Ledger, name: str, *flags: str) -> Ledger:
    ledger.table.run("branch create", name, *flags)
    branch = Ledger(Table(ledger.table.spark, ledger.table.path / "_branches" / name), row_ids=True)
    branch.record(put=ledger.accounts.values())
    return branch


def test_spark_reads_a_branch_and_its_merge_and_writes_only_the_main_table(table: Table) -> None:
    main = Ledger(table, row_ids=True)
    main.write(accounts(range(12)), "--partition-by=region", *property_flags(PROPERTIES))
    main.delete(0)
    work = fork(main, "work")
    work.delete(3)
    work.upsert(accounts([4, 20], amount=500))
    work.assert_spark_reads_rows()

    files = set(table.path.rglob("*"))
    for statement in ("DELETE FROM {}", "VACUUM {}", "VACUUM {} LITE"):
        with pytest.raises(Exception, match="prodeltaBranch"):
            table.spark_run(statement.format(work.table))
    assert set(table.path.rglob("*")) == files

    main.spark_update(5)
    table.run("merge", "work", "--key=id")
    main.record(put=accounts([4, 20], amount=500), drop=[3])
    main.assert_spark_reads_rows()
    main.assert_spark_reads_feed(since=1)
    main.assert_spark_reads_history()

    # Spark's checkpoint keeps the record of the merge.
    main.spark_update(4)
    table.spark_checkpoint()
    assert not table.report("merge", "work", "--key=id")["committed"]
    table.verify()


def test_what_spark_writes_to_a_deep_branch_is_merged(table: Table) -> None:
    main = Ledger(table, row_ids=True)
    main.write(accounts(range(6)), *property_flags(PROPERTIES))
    main.delete(0)
    copy = fork(main, "copy", "--deep")
    copy.spark_update(1)
    table.run("merge", "copy")
    main.record(put=[copy.accounts[1]])
    table.spark_validate_checksum()
