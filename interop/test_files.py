"""Parquet and Arrow files between us and other programs: what their footers and schemas say."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import CommandError, prodelta, to_ipc
from table import Table, rows


def test_spark_finds_both_zeros(table: Table) -> None:
    # Each list is a file. Repeats invite a dictionary, which Spark also filters by.
    files = [[-0.0, -1.0], [0.0, 1.0], [-0.0], [-1.0, -0.0, 1.0]]
    for values in files:
        doubles = pa.array(values * 50)
        inner = pa.StructArray.from_arrays([doubles], ["d"])
        table.run("write", data=pa.table({"d": doubles, "f": doubles.cast("float"), "s": inner}))
    counts = {"= 0": 200, ">= 0": 300, "<= 0": 300, "< 0": 100}
    cases = [(f"{c} {test}", n) for c in ("d", "f", "s.d") for test, n in counts.items()]
    queries = (f"SELECT '{test}', count(*) FROM {table} WHERE {test}" for test, _ in cases)
    assert sorted(map(tuple, table.spark.sql(" UNION ALL ".join(queries)).collect())) == sorted(
        cases
    )


@pytest.mark.parametrize("mode", ["EXCEPTION", "LEGACY"])
def test_spark_reads_our_old_dates_whatever_it_assumes_of_unmarked_files(
    table: Table, mode: str
) -> None:
    data = pa.table({"day": [date(1000, 1, 1)], "instant": [datetime(1200, 6, 1, 12, tzinfo=UTC)]})
    table.run("write", data=data)
    table.run("checkpoint")
    printed = table.path.with_name("printed.parquet")
    table.run("scan", f"--output={printed}")
    table.spark.conf.set("spark.sql.parquet.datetimeRebaseModeInRead", mode)
    try:
        for source in (str(table), f"parquet.`{printed}`"):
            texts = f"SELECT string(day), string(instant) FROM {source} WHERE day < '1000-01-02'"
            assert [tuple(row) for row in table.spark.sql(texts).collect()] == [
                ("1000-01-01", "1200-06-01 12:00:00")
            ]
    finally:
        table.spark.conf.unset("spark.sql.parquet.datetimeRebaseModeInRead")


def test_we_convert_what_a_spark_stream_committed(table: Table, tmp_path: Path) -> None:
    source = tmp_path / "source"
    source.mkdir()
    for batch in range(3):
        pq.write_table(pa.table({"id": [batch], "p": ["a b:%"]}), source / f"{batch}.parquet")
    table.spark.conf.set("spark.sql.streaming.fileSink.log.compactInterval", "2")
    reader = table.spark.readStream.schema("id long, p string").option("maxFilesPerTrigger", 1)
    writer = reader.parquet(str(source)).writeStream.partitionBy("p").trigger(availableNow=True)
    writer.start(str(table.path), checkpointLocation=str(tmp_path / "offsets")).awaitTermination()
    table.spark.conf.unset("spark.sql.streaming.fileSink.log.compactInterval")
    assert (table.path / "_spark_metadata/1.compact").exists()
    (partition,) = table.path.glob("p=*")
    pq.write_table(pa.table({"id": [9]}), partition / "abandoned.parquet")
    committed = table.spark.read.parquet(str(table.path)).toArrow()
    table.run("convert")
    assert committed.num_rows == 3
    assert rows(table.read()) == rows(committed)


def test_other_readers_verify_and_filter_printed_parquet(tmp_path: Path) -> None:
    data, file = pa.table({"x": [-0.0, 1.5], "l": [[1], []]}), tmp_path / "rows.parquet"
    prodelta("write", tmp_path / "t", "-", stdin=to_ipc(data))
    prodelta("scan", tmp_path / "t", f"--output={file}")
    assert rows(pq.read_table(file, page_checksum_verification=True)) == rows(data)
    assert polars.scan_parquet(file).filter(x=0).collect().height == 1
    damaged = bytearray(file.read_bytes())
    first_chunk = pq.read_metadata(file).row_group(0).column(0)
    damaged[len(b"PAR1") + first_chunk.total_compressed_size - 1] ^= 1
    file.write_bytes(damaged)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(file, page_checksum_verification=True)


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_files_of_pandas(tmp_path: Path, save: Callable[[pd.DataFrame, Path], None]) -> None:
    table, file = tmp_path / "t", tmp_path / "frame"
    save(pd.DataFrame({"id": [4, 6, 8], "v": [1, 2, 3]}).set_index("id"), file)
    prodelta("write", table, file)
    assert prodelta("scan", table) == b"v,id\n1,4\n2,6\n3,8\n"
    save(pd.DataFrame({"v": pd.period_range("2026-01", periods=2, freq="M")}), file)
    with pytest.raises(CommandError, match=r"column `v`.*pandas\.period"):
        prodelta("write", table, file)
