"""SQL and views."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import orders, tuples

import prodelta
from prodelta import sql


def test_tables_frames_and_files_meet_in_one_query(table, tmp_path):
    (tmp_path / "rates.csv").write_text("status,rate\npaid,2\n")
    before = table.snapshot()
    table.delete("id = 1")
    rows = sql(
        f"""SELECT amount * rate, name FROM old JOIN '{tmp_path}/rates.csv' USING (status)
            JOIN names ON names.ID = old.id WHERE old.id NOT IN (SELECT id FROM t)""",
        t=table,
        old=before,
        names=pd.DataFrame({"id": [1], "name": pd.Categorical(["ann"])}),
    )
    assert tuples(rows) == tuples(rows) == [(50, "ann")]


def test_a_change_is_committed_once_and_at_once(table):
    merge = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET amount = s.n"
    count = sql(
        f"INSERT INTO t (id) VALUES (4); {merge}", t=table, s=pl.LazyFrame({"id": [4], "n": [1]})
    )
    assert table.version == 2
    assert (tuples(count), tuples(count), table.version) == ([(1,)], [(1,)], 2)


def test_a_stream_is_not_taken_for_empty_the_second_time():
    stream = pa.table({"n": [1]}).to_reader()
    with pytest.raises(prodelta.InvalidError, match="only once"):
        sql("SELECT * FROM s UNION ALL SELECT * FROM s", s=stream).to_arrow()
    with pytest.raises(TypeError):
        sql("SELECT 1", s="orders")


def test_a_view_keeps_up_with_its_source(table, tmp_path):
    view = prodelta.Table(tmp_path / "total")
    view.create_view("SELECT sum(amount) AS total FROM o", {"o": table})
    table.write(orders((4, "paid", 6)))
    assert view.verify_view().newer_sources == ["o"]
    assert view.refresh_view().committed
    assert (tuples(view.scan()), view.verify_view().sound) == ([(160,)], True)
    assert "sum(amount)" in view.explain_view()


def test_views_refresh_as_a_graph(table, tmp_path):
    low, high, other = (prodelta.Table(tmp_path / name) for name in ("low", "high", "other"))
    low.create_view("SELECT id FROM o", {"o": table})
    high.create_view("SELECT count(*) AS n FROM low", {"low": low})
    other.create_view("SELECT 1 AS n FROM o", {"o": table})
    table.delete("true")
    assert not high.refresh_view(alone=True).committed
    assert [(it.fresh, it.sources[0].name) for it in high.view_status()] == [
        (False, "o"),
        (False, "low"),
    ]
    high.refresh_view(others=[other])
    assert (tuples(high.scan()), tuples(other.scan())) == ([(0,)], [])
    high.create_view("SELECT count(*) + 1 AS n FROM low", {}, replace=True)
    assert tuples(high.scan()) == [(1,)]
