import sqlite3
from contextlib import closing

import pandas as pd
import polars as pl
import pytest
from support import orders, tuples

import prodelta


def test_a_table_compares_with_frames_files_and_its_own_past(table, tmp_path):
    first = table.snapshot()
    frame = table.to_polars().with_columns(amount=pl.col("amount") + 0.25 * pl.col("id"))
    frame.write_csv(tmp_path / "new.csv")
    for other in (frame, frame.to_pandas(), tmp_path / "new.csv"):
        diff = prodelta.compare(table, other, key="id", tolerance=0.5)
        assert (diff.counts.modified, diff.unchanged) == (1, 2)
        assert tuples(diff.rows, "id") == [(3,)]
    assert not prodelta.compare(frame, table.location, key="id", ignore="amount").differs

    table.update({"amount": "amount + id"})
    tolerance = {"amount": 2, None: 0}
    assert prodelta.compare(first, table, key="id", tolerance=tolerance).counts.modified == 1
    assert table.diff(0, key="id", relative_tolerance=1).counts.modified == 0


def test_a_key_that_repeats_is_reported():
    left, right = pd.DataFrame({"id": [1, 1]}), pd.DataFrame({"id": [1]})
    example = prodelta.RepeatedKey(key="id = 1", old_rows=2, new_rows=1)
    expected = prodelta.RepeatedKeys(old=1, new=0, examples=[example])
    assert prodelta.compare(left, right, key="id").repeated_keys == expected


def test_commits_are_reverted_picked_and_blamed(table):
    table.update({"amount": "0"}, filter="id < 3")
    table.update({"amount": "7"}, filter="id = 2")
    with pytest.raises(prodelta.MergeConflictError) as raised:
        table.revert(1, key="id")
    assert raised.value.report.num_conflicts == 1
    table.revert(1, key="id", strategy="target", message="undo")
    table.create_branch("fix")
    table.branch("fix").delete("id = 1")
    table.branch("fix").write(orders((4, "open", 1)))
    assert table.cherry_pick("fix").counts.added == 1

    assert tuples(table.blame(), "id", "amount", "_commit_version", "_commit_message")[:2] == [
        (1, 25, 3, "undo"),
        (2, 7, 2, None),
    ]
    by_value = table.blame(key="id", filter="id = 2", per_column=True)
    assert tuples(by_value, "_column", "_commit_version") == [("amount", 2), ("status", 0)]


def test_a_database_is_kept_in_step(table, tmp_path):
    url = f"sqlite://{tmp_path / 'shop.db'}"
    assert table.sync(url, "orders", key="id").mode == "full"
    table.delete("id = 2")
    assert table.sync(url, "orders").deleted == 1
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        assert database.execute("SELECT id FROM orders ORDER BY id").fetchall() == [(1,), (3,)]
