"""Tables whose properties set compression, row groups, sorting and bloom filters."""

from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from command import prodelta
from table import Table, property_flags

SETTINGS = {
    "prodelta.compression": "zstd(9)",
    "prodelta.rowGroupRows": "100",
    "prodelta.sortColumns": "id DESC",
    "prodelta.bloomFilterColumns": "name, x, small",
}


def people(ids: range) -> pa.Table:
    return pa.table(
        {
            "id": list(ids),
            "name": [f"name {id * 7919 % 1009}" for id in ids],
            "x": [-0.0 if id == 5 else id - 150.5 for id in ids],
            "small": pa.array([id * 2 % 100 - 50 for id in ids], pa.int8()),
        }
    )


def excluded(file: Path, column: str, value: str | int) -> list[bool]:
    """For each row group, whether DuckDB's reading of its bloom filter rules `value` out."""
    sql = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, ?, ?) ORDER BY row_group_id"
    return [row[0] for row in duckdb.execute(sql, [str(file), column, value]).fetchall()]


def test_spark_uses_such_a_table_and_duckdb_sees_its_filters(table: Table) -> None:
    table.run("write", *property_flags(SETTINGS), data=people(range(300)))
    (file,) = table.path.glob("*.parquet")
    footer = pq.read_metadata(file)
    assert footer.num_row_groups == 3
    assert footer.row_group(0).sorting_columns == (pq.SortingColumn(0, descending=True),)
    assert pq.read_table(file)["id"].to_pylist() == list(range(299, -1, -1))
    assert excluded(file, "name", "name 0") == [True, True, False]
    assert excluded(file, "small", -2) == [False] * 3
    assert excluded(file, "small", -3) == [True] * 3

    # Spark tests each of these against the filters, and seeks a zero by its bits.
    counts = {"name = 'name 0'": 1, "x = 0": 1, "small = -2": 6, "small IN (-3, 4)": 6}
    queries = (f'SELECT "{test}", count(*) FROM {table} WHERE {test}' for test in counts)
    assert dict(map(tuple, table.spark.sql(" UNION ALL ".join(queries)).collect())) == counts

    table.spark_run(
        f"UPDATE {table} SET name = 'new' WHERE id = 7",
        f"ALTER TABLE {table} SET TBLPROPERTIES ('prodelta.rowGroupRows' = '150')",
    )
    before = set(table.path.glob("*.parquet"))
    table.run("optimize", "--full")
    (file,) = set(table.path.glob("*.parquet")) - before
    assert excluded(file, "name", "new") == [True, False]
    assert table.assert_agreement().num_rows == 300
    table.verify()


def test_we_read_the_filters_of_duckdb(tmp_path: Path) -> None:
    file = tmp_path / "people.parquet"
    rows = "SELECT range % 50 * 2 AS n, 'name ' || range % 50 * 2 AS name FROM range(5000)"
    duckdb.execute(f"COPY ({rows}) TO '{file}'")
    prodelta("convert", tmp_path)
    assert len(prodelta("scan", tmp_path, "--where=n = 4 AND name = 'name 4'").splitlines()) == 101

    # With its pages destroyed, the file can only be skipped.
    group, damaged = pq.read_metadata(file).row_group(0), bytearray(file.read_bytes())
    size = sum(group.column(leaf).total_compressed_size for leaf in range(2))
    damaged[4 : 4 + size] = b"\xff" * size
    file.write_bytes(damaged)
    for absent in ("n = 5", "name IN ('name 5', 'name 7')"):
        assert prodelta("scan", tmp_path, f"--where={absent}") == b"n,name\n"
