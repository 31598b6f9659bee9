"""What pandas keeps in a schema's metadata, and not in the columns."""

import pandas as pd
import pyarrow as pa
import pytest
from support import FIRST_ROWS, tuples

import prodelta


@pytest.mark.parametrize("ids", [[4, 5, 6], [9, 6, 3], [-1], [4, 5, 9], []])
@pytest.mark.parametrize("carrier", [pd.DataFrame, pa.table, pa.RecordBatch.from_pandas])
def test_a_named_index_is_a_column(tmp_path, ids, carrier):
    table = prodelta.Table(tmp_path)
    frame = pd.DataFrame({"id": ids, "twice": [2 * n for n in ids]}, dtype="int64")
    table.write(carrier(frame.set_index("id")))
    assert tuples(table.scan(), "id", "twice") == tuples(frame)


def test_a_range_index_is_a_key_and_a_part_of_the_schema(table, tmp_path):
    frame = pd.DataFrame({"amount": [7, 8]}, index=pd.RangeIndex(2, 4, name="id"))
    table.upsert(pa.concat_tables([pa.table(frame).slice(0, 1), pa.table(frame).slice(1)]), "id")
    assert tuples(table.scan(), "id", "amount") == [(1, 25), (2, 7), (3, 8)]
    created = prodelta.Table(tmp_path / "created")
    created.create(pa.Schema.from_pandas(frame))
    created.write(frame)
    assert tuples(created.scan()) == [(7, 2), (8, 3)]


def test_an_index_that_no_longer_fits_the_rows_is_refused(table):
    rows = pa.table(pd.DataFrame({"amount": [7, 8]}, index=pd.RangeIndex(4, 6, name="id")))
    for changed in (rows.slice(1), pa.concat_tables([rows, rows])):
        with pytest.raises(prodelta.InvalidError, match="index `id` is a range of 2 rows"):
            table.write(changed)
    assert tuples(table.scan()) == FIRST_ROWS


MONTHS = pd.period_range("2026-01", periods=2, freq="M")


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        (pd.DataFrame({"amount": MONTHS}), "pandas.period"),
        (pd.DataFrame({"amount": pd.Categorical(MONTHS)}), "pandas.period"),
        (pd.DataFrame({"id": [1, 2]}, index=MONTHS.rename("amount")), "pandas.period"),
        (pd.DataFrame({"amount": pd.interval_range(0, 2)}), "pandas.interval"),
    ],
)
def test_a_type_whose_storage_means_something_else_is_refused(table, frame, name):
    with pytest.raises(prodelta.UnsupportedError, match=f"column `amount`.*`{name}`"):
        table.write(frame)


@pytest.mark.parametrize("options", [{"mode": "overwrite"}, {"replace_where": "id > 0"}])
def test_a_frame_without_columns_replaces_nothing(table, options):
    with pytest.raises(prodelta.InvalidError, match="no columns"):
        table.write(pd.DataFrame([]), **options)
    assert tuples(table.scan()) == FIRST_ROWS
