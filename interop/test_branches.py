"""Spark reads branches and merged tables, and no vacuum harms a branch, a tag or their parent."""

from collections.abc import Callable

import pytest
from deltalake import DeltaTable
from ledger import Ledger, accounts
from table import Table, property_flags
from test_readers import with_deltalake, with_duckdb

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


def spark_vacuum(table: Table) -> None:
    table.spark_run(f"VACUUM {table}")


def deltalake_vacuum(table: Table) -> None:
    DeltaTable(table.path).vacuum(dry_run=False, full=True)


@pytest.mark.parametrize(
    ("vacuum", "vectors"), [(spark_vacuum, "true"), (deltalake_vacuum, "false")]
)
def test_branches_and_tags_outlast_another_engines_vacuum(
    table: Table, vacuum: Callable[[Table], None], vectors: str
) -> None:
    properties = {
        "delta.deletedFileRetentionDuration": "interval 0 seconds",
        "delta.enableDeletionVectors": vectors,
    }
    main = Ledger(table, row_ids=False)
    main.write(accounts(range(6)), "--partition-by=region", *property_flags(properties))
    main.delete(0)
    table.run("tag create", "audit")
    table.run("branch create", "work")
    old_files = list(table.path.glob("region=*/*.parquet"))
    table.run("delete", "--where=id = 1", "--branch=work")
    main.overwrite(accounts(range(1, 7)))
    vacuum(table)
    assert old_files
    assert not any(file.exists() for file in old_files)

    work = Table(table.spark, table.path / "_branches" / "work")
    assert sorted(work.assert_agreement()["id"].to_pylist()) == [2, 3, 4, 5]
    for read in (with_deltalake, with_duckdb):
        assert sorted(read(work.path, "true")["id"].to_pylist()) == [2, 3, 4, 5]
    table.run("merge", "work", "--key=id")
    assert sorted(table.assert_agreement()["id"].to_pylist()) == [2, 3, 4, 5, 6]
    table.run("restore", "--to=audit")
    table.run("tag delete", "audit")
    table.run("branch delete", "work")
    assert not (table.path / "_kept").exists()
    assert sorted(table.assert_agreement()["id"].to_pylist()) == [1, 2, 3, 4, 5]
    table.verify()
