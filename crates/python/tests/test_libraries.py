"""Rows to and from other libraries."""

import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import FIRST_ROWS, SPARKS_TABLES, orders, tuples

import prodelta

LIBRARIES = {
    "pyarrow": pa.table,
    "a pyarrow batch": lambda rows: pa.record_batch(next(iter(rows))),
    "polars": pl.DataFrame,
    "polars, with views": lambda rows: pl.DataFrame(rows.with_views()),
    "pandas": pd.DataFrame.from_arrow,
    "duckdb": lambda rows: duckdb.connect().from_arrow(rows),
    "prodelta": lambda rows: rows,
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_rows_go_through_a_library_and_back(table, tmp_path, library):
    copy = prodelta.Table(tmp_path / "copy")
    copy.write(LIBRARIES[library](table.scan()))
    assert tuples(copy.scan()) == FIRST_ROWS


def test_duckdb_finds_rows_by_name_even_those_that_can_be_read_once(table):
    scanned, delivered = table.scan(), next(table.follow()).rows  # noqa: F841
    query = "SELECT sum(s.amount) FROM scanned s JOIN delivered USING (id)"
    assert duckdb.sql(query).fetchall() == [(154,)]


def test_the_types_that_only_polars_and_pandas_make_are_written(table):
    status = pl.Series(["open"], dtype=pl.Categorical)
    table.write(
        pl.DataFrame(
            {
                "id": [4],
                "status": status,
            }
        )
    )
    table.write(pd.DataFrame({"id": [5], "status": pd.Categorical(["due"]), "amount": [None]}))
    assert tuples(table.scan(filter="id > 3")) == [(4, "open", None), (5, "due", None)]


def test_text_is_plain_unless_views_are_asked_for(table):
    assert pa.table(table.scan()).sort_by("id") == orders(*FIRST_ROWS)
    assert pa.schema(table.scan()) == pa.schema(table.snapshot()) == orders().schema
    views = pa.table(table.scan().with_views())
    assert (views["status"].type, tuples(views)) == (pa.string_view(), FIRST_ROWS)


def test_a_slice_is_written_as_it_is_seen(table):
    rows = orders(*[(id, f"status {id}", None if id % 2 else id) for id in range(20)]).slice(11, 2)
    table.write(rows, mode="overwrite")
    assert tuples(table.scan()) == tuples(rows)


@pytest.mark.parametrize("name", ["all_types", "variant"])
def test_every_type_survives_the_c_interface(tmp_path, name):
    original, copy = prodelta.Table(SPARKS_TABLES / name), prodelta.Table(tmp_path)
    rows = pa.table(original.scan())
    rows.validate(full=True)
    copy.write(rows)
    copy.write(original.scan(), mode="overwrite")
    assert copy.diff(0, 1).unchanged == rows.num_rows > 0
    types = [[field.data_type for field in it.snapshot().schema] for it in (original, copy)]
    assert types[0] == types[1]


def test_a_batch_is_shared_and_not_copied(table):
    (batch,) = table.scan()
    first, second = (pa.record_batch(batch)["id"].buffers()[1] for _ in range(2))
    assert first.address == second.address


def test_what_is_not_arrow_is_refused(table):
    with pytest.raises(TypeError, match=r"Arrow rows.*not dict"):
        table.write({"id": [1]})
    with pytest.raises((TypeError, ValueError), match=r"(?i)struct"):
        table.write(pa.chunked_array([[1]]))


def test_no_other_library_is_needed(table, tmp_path):
    program = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "polars", "pandas", "duckdb", "numpy"]))
        import prodelta
        (batch,) = prodelta.Table(sys.argv[1]).scan()
        prodelta.Table(sys.argv[2]).write(batch)
    """
    subprocess.run([sys.executable, "-c", program, table.location, tmp_path / "copy"], check=True)
    assert tuples(prodelta.Table(tmp_path / "copy").scan()) == FIRST_ROWS
