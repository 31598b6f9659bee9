from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import FIRST_ROWS, orders, tuples

import prodelta
from prodelta import Clause


def test_write_modes(table):
    assert table.write(orders((4, "open", 1))).metrics["numOutputRows"] == 1
    table.write(orders((5, "open", 2)), replace_where="status = 'open'")
    assert tuples(table.scan(), "id") == [(1,), (2,), (5,)]
    table.write(pa.table({"id": [6], "note": ["new"]}), mode="overwrite", merge_schema=True)
    assert tuples(table.scan()) == [(6, None, None, "new")]
    table.write(pa.table({"x": [1.5]}), mode="overwrite", overwrite_schema=True)
    assert tuples(table.scan()) == [(1.5,)]


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"mode": "create"}, prodelta.AlreadyExistsError, "exists"),
        ({"mode": "replace"}, prodelta.InvalidError, "one of append, overwrite"),
        ({"mode": "append", "replace_where": "true"}, prodelta.InvalidError, "overwrite mode"),
        ({"properties": {"delta.appendOnly": True}}, TypeError, "bool"),
    ],
)
def test_a_wrong_write_commits_nothing(table, options, error, cause):
    with pytest.raises(error, match=cause):
        table.write(orders((4, "open", 1)), **options)
    assert table.snapshot().version == 0


def test_a_transaction_is_committed_once(table):
    outcomes = [table.write(orders((4, "open", 1)), txn=("job", 1)) for _ in range(2)]
    assert [(outcome.version, outcome.committed) for outcome in outcomes] == [(1, True), (1, False)]


def test_a_source_that_fails_halfway_commits_nothing(table):
    def batches():
        yield from orders((4, "open", 1)).to_batches()
        raise RuntimeError("the source broke")

    with pytest.raises(prodelta.Error, match="the source broke"):
        table.write(pa.RecordBatchReader.from_batches(orders().schema, batches()))
    assert tuples(table.scan()) == FIRST_ROWS


def test_an_arrow_schema_declares_not_null(tmp_path):
    table = prodelta.Table(tmp_path)
    table.create(pa.schema([pa.field("id", pa.int64(), nullable=False)]))
    with pytest.raises(prodelta.InvalidError, match="id"):
        table.write(pa.table({"id": [1, None]}))


def test_delete_update_and_upsert(table):
    assert table.delete("status = 'void'").metrics["numDeletedRows"] == 1
    table.update({"amount": "amount * 2", "status": "'due'"}, filter="id = 3")
    table.upsert(pa.table({"id": [1, 4], "amount": [0, 5]}), "id")
    assert tuples(table.scan()) == [(1, "paid", 0), (3, "due", 240), (4, None, 5)]


@pytest.mark.parametrize("matching", [{"on": "t.id = s.id"}, {"key": "id"}])
def test_a_merge_applies_the_first_clause_that_holds(table, matching):
    table.merge(
        orders((1, "paid", 5), (2, "void", 0), (4, "open", 1), (5, "odd", 1)),
        **matching,
        when_matched=[
            Clause.delete(when="s.status = 'void'"),
            Clause.update({"amount": "t.amount + s.amount"}),
        ],
        when_not_matched=[Clause.insert({"id": "s.id"}, when="s.id = 5"), Clause.insert_all()],
        when_not_matched_by_source=[Clause.update({"status": "'lost'"})],
    )
    expected = [(1, "paid", 30), (3, "lost", 120), (4, "open", 1), (5, None, None)]
    assert tuples(table.scan()) == expected


def test_a_merge_needs_one_way_to_match(table):
    with pytest.raises(TypeError, match="either `on` or `key`"):
        table.merge(orders(), when_matched=[Clause.update_all()])


def test_a_feature_can_be_dropped(table):
    table.alter(set_properties={"delta.checkpointPolicy": "v2"})
    assert table.drop_feature("v2Checkpoint").committed
    with pytest.raises(prodelta.NotFoundError, match="no feature `v2Checkpoint`"):
        table.drop_feature("v2Checkpoint")


def test_alter_makes_its_changes_in_one_commit(table):
    table.alter(set_properties={"delta.columnMapping.mode": "name"})
    outcome = table.alter(
        drop_columns="status",
        rename_columns={"amount": "total"},
        add_columns={"tags": "array<string>"},
        set_not_null="id",
        set_comments={"total": "in cents"},
        add_constraints={"positive": "total > 0"},
    )
    assert outcome.version == 2
    assert [tuple(vars(field).values()) for field in table.snapshot().schema] == [
        ("id", "bigint", False, None),
        ("total", "bigint", True, "in cents"),
        ("tags", "array<string>", True, None),
    ]
    with pytest.raises(prodelta.InvalidError, match="positive"):
        table.update({"total": "0"})


def test_maintenance_keeps_the_rows(table):
    table.write(orders((4, "open", 1)))
    table.delete("id = 4")
    table.restore(1)
    assert table.optimize(zorder="id").metrics["numRemovedFiles"] == 2
    assert table.compact_log()[1] == 4
    assert table.checkpoint().written
    with pytest.raises(prodelta.InvalidError):
        table.vacuum(retain=timedelta(0))
    doomed = table.vacuum(retain=timedelta(0), force=True, dry_run=True).files
    assert table.vacuum(retain=timedelta(0), force=True).files == doomed != []
    found = table.verify(deep=True)
    assert (found.rows, found.problems) == (4, [])


def test_parquet_files_become_a_table(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2], "day": [7, 8]}), tmp_path, partition_cols=["day"])
    table = prodelta.Table(tmp_path)
    table.convert(partition_types={"day": "int"})
    assert tuples(table.scan()) == [(1, 7), (2, 8)]
