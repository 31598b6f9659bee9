"""Lazy reads pass on what they need, and keep the caller's meaning."""

import random
from datetime import date, datetime, timezone
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import prodelta

NAN = float("nan")
VALUES = {
    "n": (pa.int32(), [None, -1, 0, 7]),
    "x": (pa.float64(), [None, NAN, -0.0, 0.0, 0.1, float("inf")]),
    "f": (pa.float32(), [None, NAN, 0.1, 2.0]),
    "a `b`": (pa.string(), [None, "", "it's", "é\\"]),
    "b": (pa.bool_(), [None, True, False]),
    "d": (pa.decimal128(5, 2), [None, Decimal("1.50"), Decimal("-0.01")]),
    "day": (pa.date32(), [None, date(2026, 3, 1), date(1, 1, 1)]),
    "t": (pa.timestamp("us", "UTC"), [None, datetime(2026, 3, 1, 0, 0, 0, 1, timezone.utc)]),
    "ntz": (pa.timestamp("us"), [None, datetime(2026, 3, 1), datetime(1969, 1, 1)]),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Files of few rows, so that statistics decide."""
    table, rng = prodelta.Table(tmp_path_factory.mktemp("mixed")), random.Random(0)
    for start in range(0, 40, 2):
        columns = {
            name: pa.array(rng.choices(of, k=2), kind) for name, (kind, of) in VALUES.items()
        }
        table.write(pa.table({"id": [start, start + 1], **columns}))
    table.update({"n": 0, "x": NAN}, filter="id % 5 = 0")
    return table


def random_filter(rng, depth=3):
    """One filter, for Polars and for pyarrow."""
    if depth and rng.random() < 0.7:
        (left, ours), (right, other) = random_filter(rng, depth - 1), random_filter(rng, depth - 1)
        return rng.choice(
            [(left & right, ours & other), (left | right, ours | other), (~left, ~ours)]
        )
    name, (kind, values) = rng.choice(list(VALUES.items()))
    column, field, value = pl.col(name), pc.field(name), rng.choice(values[1:])
    some = pa.array(rng.sample(values, 2), kind)
    operator = rng.choice(["__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"])
    scalar = pa.scalar(value, kind) if rng.random() < 0.5 else value
    return rng.choice(
        [(getattr(column, operator)(value), getattr(field, operator)(scalar))] * 4
        + [
            (column.is_null(), field.is_null(nan_is_null=True)),
            (column.is_not_null(), field.is_valid()),
            (column.is_in(pl.Series(some).implode(), nulls_equal=True), field.isin(some)),
            (pl.col("n").is_between(0, 7, closed="left"), pc.field("n") + 1 > 0),
            (pl.col("a `b`").str.starts_with("it"), pc.starts_with(pc.field("a `b`"), "it")),
        ]
    )


@pytest.mark.parametrize("source", ["scan", "changes"])
def test_a_pushed_filter_keeps_the_rows_that_the_library_would(mixed, source):
    rows, rng = getattr(mixed, source)(), random.Random(1)
    frame, whole = rows.to_polars(), ds.dataset(rows.to_arrow())
    lazy, dataset = rows.lazy(), rows.to_pyarrow_dataset()
    for _ in range(150):
        predicate, expression = random_filter(rng)
        found = lazy.filter(predicate).select("id").collect()
        assert sorted(found["id"]) == sorted(frame.filter(predicate)["id"]), predicate
        found, wanted = (it.to_table(["id"], expression)["id"] for it in (dataset, whole))
        assert sorted(found.to_pylist()) == sorted(wanted.to_pylist()), expression


@pytest.fixture
def july_is_damaged(tmp_path):
    table = prodelta.Table(tmp_path)
    for month in (3, 7, 4):
        rows = {
            "month": [month],
            "x": [month / 2],
            "day": [date(2026, month, 1)],
            "s": [f"m{month}"],
        }
        table.write(pa.table(rows), partition_by="month")
    july = next(tmp_path.glob("month=7/*.parquet"))
    july.write_bytes(bytes(july.stat().st_size))
    return table


@pytest.mark.parametrize("source", ["scan", "changes"])
def test_a_file_that_cannot_match_is_not_opened(july_is_damaged, source):
    rows = getattr(july_is_damaged, source)()
    for predicate in [
        pl.col("month") == 3,
        pl.col("month").is_in([1, 3]) & (pl.col("x").sqrt() > 0),
        ~(pl.col("month") >= 4),
        pl.col("day").is_between(date(2026, 2, 1), date(2026, 3, 2)),
        pl.col("s").str.starts_with("m3") | (pl.col("x") < 0),
    ]:
        assert rows.lazy().filter(predicate).select("s").collect().rows() == [("m3",)], predicate
    dataset = rows.to_pyarrow_dataset()
    for condition in ["month = 3", "day < '2026-04-01' AND sqrt(x) > 0", "s = 'm3'", "x < 2"]:
        assert duckdb.sql(f"SELECT s FROM dataset WHERE {condition}").fetchall() == [("m3",)]
    assert dataset.filter(pc.field("month").isin([3, 4])).count_rows() == 2
    with pytest.raises(prodelta.CorruptError):
        rows.to_arrow()


def test_a_feed_reads_only_the_versions_that_are_asked_for(july_is_damaged):
    feed, version = july_is_damaged.changes().lazy(), pl.col("_commit_version")
    assert feed.filter(version > 1).collect()["month"].to_list() == [4]
    assert feed.filter(version == 0).collect()["month"].to_list() == [3]
    assert feed.filter(version > 2).collect().height == 0


def test_limits_and_columns_keep_their_order_of_application(table):
    assert table.lazy().head(2).collect().height == 2
    assert table.lazy().select(pl.len()).collect().item() == 3
    assert table.lazy().filter(pl.col("id") > 1).head(5).select("amount", "id").collect().shape == (
        2,
        2,
    )
    assert table.head(1).lazy().filter(pl.col("id") > 1).collect().height == 0
    dataset = table.to_pyarrow_dataset()
    assert dataset.head(2, ["status"]).shape == (2, 1)
    assert dataset.to_table({"twice": pc.field("id") * 2}).sort_by("twice")[0].to_pylist() == [
        2,
        4,
        6,
    ]
    assert dataset.sort_by("amount").head(1)["id"].to_pylist() == [2]
    assert duckdb.sql("SELECT count(*) FROM dataset a JOIN dataset b USING (id)").fetchall() == [
        (3,)
    ]
    with pytest.raises(OSError, match="use-the-scanner"):
        ds.Scanner.from_dataset(dataset).to_table()


@pytest.mark.parametrize(
    "condition",
    ["x > 0.05", "f >= 1 AND n IS NOT NULL", "x < 1", "x = 'nan'", "x > 0 AND n IN (0, 7)"],
)
def test_duckdb_keeps_its_order_of_nan(mixed, condition):
    connection = duckdb.connect()
    connection.register("dataset", mixed.to_pyarrow_dataset())
    connection.execute("CREATE TABLE own AS FROM dataset")
    pushed, own = (
        connection.sql(f"SELECT id FROM {name} WHERE {condition} ORDER BY id").fetchall()
        for name in ("dataset", "own")
    )
    assert pushed == own != []


def test_decimals_are_looked_up_in_a_list(mixed):
    wanted = pl.col("d").is_in([Decimal("1.50")])
    found = mixed.lazy().filter(wanted).collect()
    assert found.height == mixed.scan(filter="d = 1.5").count() > 0
