"""Frames as they really are, in and out."""

from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import FIRST_ROWS, orders, tuples

import prodelta
from prodelta import Clause, literal


def test_a_table_its_state_and_its_rows_become_frames(table):
    table.write(orders((2**60 + 1, "<b>$", None)))
    for source in (table, table.snapshot(), table.scan()):
        assert (source.count(), source.head(2).count(), source.to_polars().height) == (4, 2, 4)
        assert [field.data_type for field in source.schema] == ["bigint", "string", "bigint"]
        assert source.to_pandas().dtypes["amount"] == "Int64"
        assert "<td>&lt;b&gt;$</td>" in source._repr_html_()
    assert (table.version, table.scan(filter="id < 3").count(), table.changes(0).count()) == (
        1,
        2,
        1,
    )
    assert table.scan(filter="false").to_polars().columns == ["id", "status", "amount"]
    assert prodelta.Table(table.location + "-none")._repr_html_() is None


def test_records_become_frames(table):
    table.delete("id = 1", metadata={"task": "clean"})
    table.create_tag("v1")
    for records in (table.history(), table.snapshot().files(), table.tags(), table.branches()):
        frames = [
            pl.DataFrame(records),
            pd.DataFrame(records),
            records.to_pandas(),
            records.to_arrow(),
        ]
        assert [len(frame) for frame in [*frames, records.to_polars()]] == [len(records)] * 5
    assert tuples(
        prodelta.sql("SELECT metadata['task'] FROM h WHERE version = 1", h=table.history())
    ) == [("clean",)]


def test_polars_frames_of_any_layout_are_written(tmp_path):
    table = prodelta.Table(tmp_path)
    table.create("id bigint, s struct<a:string>, l array<int>, m map<string,int>, note string")
    frame = pl.DataFrame(
        {
            "id": [1, 2, 3],
            "s": [{"a": "x"}, None, {"a": "z"}],
            "l": [[], [], []],
            "m": [[], [{"key": "k", "value": 1}], None],
            "note": [None] * 3,
        }
    )
    wanted = [(2, None, [], [("k", 1)], None), (3, {"a": "z"}, [], None, None)]
    for rows in (frame.slice(1, 2), frame.lazy().filter(pl.col("id") > 1)):
        table.write(rows, mode="overwrite")
        assert tuples(table.scan()) == wanted
    table.write(table.lazy(), mode="overwrite")
    assert tuples(table.scan()) == wanted
    with pytest.raises(prodelta.UnsupportedError, match="column `id`"):
        table.write(frame.cast({"id": pl.Int128}))


def test_a_lazy_frame_that_fails_commits_nothing(table):
    with pytest.raises(Exception, match="conversion"):
        table.write(pl.LazyFrame({"id": ["1", "x"]}).cast(pl.Int64), mode="overwrite")
    assert tuples(table.scan()) == FIRST_ROWS


def test_a_filtered_pandas_frame_leaves_its_row_numbers_behind(table):
    table.write(pd.DataFrame({"id": [4, 5, 6, 7]}).query("id != 5"))
    assert table.count() == 6


def test_values_that_fit_are_taken_from_wider_types(tmp_path):
    table = prodelta.Table(tmp_path)
    wide = pa.array([Decimal("1.5")], pa.decimal256(76, 38))
    rows = pa.table({"d": wide, "t": pa.array([1001], pa.timestamp("ns", "UTC"))})
    with pytest.raises(prodelta.InvalidError, match=r"(?s)column `t`.*truncate_nanoseconds"):
        table.write(rows)
    table.write(rows, truncate_nanoseconds=True)
    assert tuples(prodelta.sql("SELECT d, date_format(t, 'SSSSSS') FROM t", t=table)) == [
        (Decimal("1.5"), "000001")
    ]
    with pytest.raises(prodelta.InvalidError, match="column `d`"):
        table.write(pa.table({"d": pa.array([Decimal(10**30)], wide.type)}))


def test_plain_values_are_constants(table):
    table.alter(add_columns={"day": "date", "tags": "array<string>"})
    values = {"amount": None, "day": date(2026, 3, 1), "tags": ["it's"], "status": "upper(status)"}
    assert table.update(values, dry_run=True).metrics["numUpdatedRows"] == 3
    table.update(values, filter=f"id IN {literal([1, 5])}")
    assert tuples(table.scan(filter="id = 1")) == [(1, "PAID", None, date(2026, 3, 1), ["it's"])]
    assert table.scan(filter=f"id NOT IN {literal([])}").count() == 3
    with pytest.raises(TypeError, match='column "amount"'):
        table.update({"amount": object()})


def test_dicts_and_the_values_of_a_pandas_row_are_constants(tmp_path):
    table = prodelta.Table(tmp_path)
    nested = "car struct<`it's`: string, kw: int>, stops array<struct<n: int>>"
    table.create(f"{nested}, ok boolean, at timestamp, n int")
    table.write(pa.table({"at": [datetime(2026, 3, 1)], "n": [1]}))
    car, true = {"kw": 7, "it's": "kw"}, pd.Series([True]).iloc[0]
    table.update(
        {"car": car, "stops": [{"n": 1}, {"n": None}], "ok": true, "at": pd.NaT, "n": pd.NA}
    )
    assert tuples(table.scan()) == [(car, [{"n": 1}, {"n": None}], True, None, None)]
    with pytest.raises(prodelta.InvalidError, match="column `car`"):
        table.update({"car": {**car, "seats": 4}})
    car["kw"] = car
    with pytest.raises(prodelta.InvalidError, match="nested"):
        literal(car)


def test_text_that_was_taken_for_a_column_is_told_to_be_quoted(table):
    with pytest.raises(prodelta.InvalidError, match="single quotes"):
        table.update({"status": "late"})


def test_a_dry_run_cannot_be_a_part_of_a_transaction(table):
    with table.transaction() as transaction, pytest.raises(prodelta.InvalidError):
        transaction.delete("true", dry_run=True)
    assert tuples(table.scan()) == FIRST_ROWS


def test_a_merge_can_set_a_new_field_of_a_struct(tmp_path):
    table = prodelta.Table(tmp_path)
    table.write(pa.table({"id": [1], "s": [{"a": 1}]}))
    clause = Clause.update({"t.s.b": "s.b"})
    table.merge(
        pa.table({"id": [1], "b": ["x"]}), key="id", when_matched=[clause], merge_schema=True
    )
    assert tuples(table.scan()) == [(1, {"a": 1, "b": "x"})]


def test_a_hint_names_the_way_to_another_type(table):
    with pytest.raises(prodelta.InvalidError, match="retype_columns"):
        table.write(pa.table({"amount": [0.5]}))
    table.alter(retype_columns={"amount": "double"})
    table.write(pa.table({"amount": [0.5]}))
    assert tuples(table.scan(), "amount") == [(0.5,), (120.0,), (25.0,), (9.0,)]
