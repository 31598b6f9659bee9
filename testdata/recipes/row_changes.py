"""Deletes, updates and merges, with and without deletion vectors, feed and row tracking."""

from testdata.spark_table import CHANGE_FEED, DELETION_VECTORS, ROW_TRACKING, SparkTable

# Pages of 4 rows, a few to a row group. Neither ends except when the writer checks sizes.
_TINY_ROW_GROUPS = {
    "parquet.block.size": "520",
    "parquet.page.size.row.check.min": "4",
    "parquet.page.size.row.check.max": "4",
    "parquet.page.row.count.limit": "4",
}


def _accounts(start: int, end: int) -> str:
    return f"""
        SELECT id, int(id % 2) AS part, concat('name-', id) AS name,
            if(id % 7 = 6, NULL, id * 10) AS amount
        FROM range({start}, {end})"""


def _merge(t: SparkTable, source: str) -> None:
    """Delete the matches whose id divides by 3, update the other matches, insert the rest."""
    t.sql(f"""
        MERGE INTO {t} AS target USING ({source}) AS source ON target.id = source.id
        WHEN MATCHED AND source.id % 3 = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET name = 'merged'
        WHEN NOT MATCHED THEN INSERT *""")


def deletion_vectors(t: SparkTable) -> None:
    with t.settings(_TINY_ROW_GROUPS):
        t.create(_accounts(0, 60), DELETION_VECTORS | CHANGE_FEED, "PARTITIONED BY (part)")
    t.save_rows()
    # In part 0, the first and last rows and a run that covers the second row group.
    t.sql(f"DELETE FROM {t} WHERE id IN (0, 7, 58) OR (part = 0 AND id BETWEEN 16 AND 46)")
    t.save_rows()
    t.sql(f"UPDATE {t} SET amount = if(id = 41, amount, -1) WHERE id IN (2, 19, 41)")
    _merge(t, _accounts(54, 63))
    t.sql(f"DELETE FROM {t} WHERE id IN (9, 21, 50)")
    t.save_rows()
    t.sql(f"RESTORE TABLE {t} TO VERSION AS OF 1")
    t.save_rows()
    t.sql(f"DELETE FROM {t} WHERE part = 1")
    t.save_rows()
    for first, last in ((0, 6), (2, 4), (5, 5)):
        t.save_feed(first, last)


def copy_on_write(t: SparkTable) -> None:
    # The two equal rows must cancel one for one when a file is rewritten.
    twins = f"{_accounts(0, 20)} UNION ALL {_accounts(4, 5)}"
    t.create(f"SELECT /*+ COALESCE(1) */ * FROM ({twins})", layout="PARTITIONED BY (part)")
    t.save_rows()
    for statement in (
        f"UPDATE {t} SET amount = -1 WHERE id IN (2, 6)",
        f"DELETE FROM {t} WHERE amount < 40",
        f"UPDATE {t} SET part = 2 WHERE id = 9",
    ):
        t.sql(statement)
        t.save_rows()
    _merge(t, _accounts(17, 23))
    t.save_rows()


def row_tracking(t: SparkTable) -> None:
    t.create(_accounts(0, 12), ROW_TRACKING | DELETION_VECTORS | CHANGE_FEED)
    t.insert(_accounts(12, 24))
    t.save_rows(row_tracking=True)
    t.sql(f"UPDATE {t} SET amount = -1 WHERE id IN (0, 15)")
    t.save_rows(row_tracking=True)
    t.sql(f"OPTIMIZE {t}")
    t.save_rows(row_tracking=True)
    _merge(t, _accounts(21, 27))
    t.save_rows(row_tracking=True)
    t.save_feed(0, 4)


def row_tracking_backfill(t: SparkTable) -> None:
    t.create(_accounts(0, 12), layout="PARTITIONED BY (part)")
    t.set_properties(ROW_TRACKING)
    t.save_rows(row_tracking=True)
    t.sql(f"UPDATE {t} SET amount = -1 WHERE id = 4")
    t.save_rows(row_tracking=True)


RECIPES = (deletion_vectors, copy_on_write, row_tracking, row_tracking_backfill)
