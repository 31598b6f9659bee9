"""Reads on a cluster, held against those of one process."""

import os
from datetime import datetime

import pyarrow as pa
import pytest
from cluster import EXECUTORS, cluster_session
from support import SPARKS_TABLES, orders, tuples

import prodelta
import prodelta.spark


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with cluster_session(tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """A table in which every key moves to another file, and some rows change on the way."""
    table = prodelta.Table(tmp_path_factory.mktemp("moved"))
    rows = orders(*[(id, f"old {id % 3}", id) for id in range(3000)])
    table.write(rows, partition_by="status", properties={"delta.enableDeletionVectors": "true"})
    table.delete("id % 100 = 0")
    table.update({"status": "concat('new ', id % 2)"}, filter="id % 7 = 0")
    table.optimize(full=True)
    table.upsert(orders(*[(id, "late", 0) for id in range(2990, 3010)]), "id")
    return table


def load(spark, table, **options):
    return spark.read.format("prodelta").options(**options).load(table.location)


READS = {
    "state": ({"at": 2, "filter": "id > 5"}, lambda table: table.scan(at=2, filter="id > 5")),
    "feed": ({"read": "feed", "key": "id"}, lambda table: table.changes(key="id")),
    "net": (
        {"read": "net", "since": 0, "key": "id"},
        lambda table: table.changes(0, net=True, key="id"),
    ),
    "net without a key": (
        {"read": "net", "since": 1, "columns": "id, amount"},
        lambda table: table.changes(1, net=True, columns=["id", "amount"]),
    ),
}


@pytest.mark.parametrize("read", READS)
def test_the_cluster_gives_the_rows_of_one_process(spark, moved, read):
    options, alone = READS[read]
    expected = tuples(alone(moved))
    assert tuples(load(spark, moved, **options, item_size=1).toArrow()) == expected != []
    shuffled = prodelta.spark.read(spark, moved.location, **options, item_size=1)
    assert tuples(shuffled.toArrow()) == expected


def test_images_from_different_items_meet_in_a_shuffle_on_both_executors(spark, moved):
    def count(batches):
        # A Python worker is a child of its executor's daemon.
        counts = {"executor": [os.getppid()], "rows": [sum(map(len, batches))]}
        yield pa.record_batch(counts)

    net = prodelta.spark.read(spark, moved.location, read="net", since=0, key=["id"], item_size=1)
    assert "Exchange hashpartitioning(bucket" in net._jdf.queryExecution().executedPlan().toString()
    tasks = net.mapInArrow(count, "executor long, rows long").where("rows > 0").collect()
    assert len({task.executor for task in tasks}) == EXECUTORS


@pytest.mark.parametrize("name", ["all_types", "void_column", "column_mapping_id"])
def test_every_type_reaches_spark(spark, name):
    table = prodelta.Table(SPARKS_TABLES / name)
    frame = load(spark, table)
    assert frame.dtypes == [(field.name, field.data_type) for field in table.snapshot().schema]
    found = frame.toArrow()
    expected = pa.table(table.scan()).cast(found.schema)
    assert repr(found.sort_by("id").to_pydict()) == repr(expected.sort_by("id").to_pydict())


def test_a_variant_reaches_spark_as_one(spark):
    table = prodelta.Table(SPARKS_TABLES / "variant")
    name = next(field.name for field in table.snapshot().schema if field.data_type == "variant")
    found = [
        row[0] and (bytes(row[0].metadata), bytes(row[0].value))
        for row in load(spark, table).select(name).collect()
    ]
    expected = [row and (row["metadata"], row["value"]) for (row,) in tuples(table.scan(), name)]
    assert sorted(map(repr, found)) == sorted(map(repr, expected))


def test_a_frame_keeps_the_state_that_it_was_made_at(spark, table):
    frame = load(spark, table)
    table.write(pa.table({"other": [1]}), mode="overwrite", overwrite_schema=True)
    assert frame.count() == 3


def test_a_frame_does_not_follow_a_tag_that_moved(spark, table):
    table.create_tag("live")
    frame = load(spark, table, at="live")
    table.delete("id = 1")
    table.delete_tag("live")
    table.create_tag("live")
    with pytest.raises(Exception, match="made anew"):
        frame.count()


def test_no_rows_are_no_error(spark, table):
    assert load(spark, table, filter="id > 9").collect() == []
    assert prodelta.spark.read(spark, table.location, read="net", since=0).collect() == []


def test_another_schema_is_refused(spark, table):
    with pytest.raises(Exception, match="cannot be given another schema"):
        spark.read.format("prodelta").schema("id string").load(table.location).collect()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"since": 0}, "no option 'since' when `read` is state"),
        ({"versionAsOf": 0}, "no option 'versionasof'"),
        ({"read": "changes"}, "state, feed or net"),
        ({"row_ids": "yes"}, "neither true nor false"),
        ({"at": datetime(2030, 1, 1)}, "needs a time zone"),
        ({"columns": ["id,amount"]}, "`columns` cannot be"),
        ({"item_size": 0}, "no positive whole number"),
    ],
)
def test_a_wrong_option_is_refused(spark, table, options, cause):
    with pytest.raises(prodelta.InvalidError, match=cause):
        prodelta.spark.read(spark, table.location, **options)
