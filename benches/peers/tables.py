"""The tables that are read. Other engines write them, so prodelta never reads its own layout."""

import json
import random
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties, convert_to_deltalake, write_deltalake

COMMITS = 1000
FILES_PER_COMMIT = 20
ROWS_PER_FILE = 10
# About one row in a thousand, spread over the whole table.
FEW_ROWS = "l_partkey <= 200"
SMALL_FILES = 4000
ROWS_PER_SMALL_FILE = 250
WIDE_COLUMNS = 1000
# Each order with its lines, as an application would log it.
DOCUMENTS = """
SELECT o_orderkey AS id, o_orderdate AS day,
  {'key': o_custkey, 'clerk': o_clerk,
   'terms': {'priority': o_orderpriority, 'total': total}} AS buyer,
  string_split(o_comment, ' ')[1:3] AS words, lines
FROM (SELECT *, o_totalprice::DOUBLE AS total FROM 'orders.parquet') JOIN (
  SELECT l_orderkey AS o_orderkey,
    list({'part': l_partkey, 'mode': l_shipmode, 'price': l_extendedprice::DOUBLE}) AS lines
  FROM 'lineitem.parquet' WHERE l_orderkey < 4000000 GROUP BY ALL
) USING (o_orderkey) ORDER BY id"""
# A text key in no order, and a float that rises with the rows.
SESSIONS = """
SELECT sha1(n::TEXT) AS token, n / 8 AS seconds, 'host-' || hash(n) % 3000 AS host,
  (hash(n + 1) % 600)::INT AS status
FROM range(3000000) AS rows(n) ORDER BY n"""


def make_all(folder: Path) -> None:
    """Fills `folder`, unless an earlier run has."""
    done = folder / "complete"
    if done.exists():
        return
    folder.mkdir(parents=True)
    duckdb.execute("SET enable_progress_bar = false")
    _make_lineitem(folder)
    _make_long_log(folder / "long_log")
    with chdir(folder):
        _make_documents()
        _make_sessions()
        _make_wide()
        _make_small_files()
    done.touch()


def _generated(folder: Path, name: str) -> pa.Table:
    """A table of TPC-H, which is also left as a Parquet file."""
    generate = [str(Path(sys.executable).parent / "tpchgen-cli"), "parquet", "--scale-factor=1"]
    subprocess.run([*generate, f"--tables={name}"], cwd=folder, check=True)
    rows = pq.read_table(folder / f"{name}.parquet")
    # Field IDs and string views, which the generator writes, are more than some peers can take.
    plain = {pa.string_view(): pa.string()}
    rows = rows.cast(pa.schema((f.name, plain.get(f.type, f.type)) for f in rows.schema))
    pq.write_table(rows, folder / f"{name}.parquet", row_group_size=1 << 17)
    return rows


def _make_lineitem(folder: Path) -> None:
    write_deltalake(folder / "orders", _generated(folder, "orders"))
    rows = _generated(folder, "lineitem")
    pq.write_table(rows.filter(pc.field("l_partkey") <= 2000), folder / "one_percent.parquet")
    for name in ("lineitem", "updated", "shuffled"):
        write_deltalake(folder / name, rows, target_file_size=32 << 20)
    updated = DeltaTable(folder / "updated")
    updated.update({"l_comment": "'changed'"}, predicate=FEW_ROWS)
    order = random.Random(0).sample(range(len(rows)), len(rows))
    shuffled = pa.table(updated.scan().read_all()).cast(rows.schema).take(order)
    write_deltalake(folder / "shuffled", shuffled, mode="overwrite", target_file_size=32 << 20)
    settings = {"delta.enableChangeDataFeed": "true"}
    for number in range(40):
        part = rows.slice(number * 50_000, 50_000)
        write_deltalake(folder / "with_feed", part, mode="append", configuration=settings)
    DeltaTable(folder / "with_feed").update({"l_comment": "'changed'"}, predicate=FEW_ROWS)


def _make_documents() -> None:
    rows = duckdb.sql(DOCUMENTS).to_arrow_table()
    pq.write_table(rows, "documents.parquet", row_group_size=1 << 17)
    write_deltalake("documents", rows, target_file_size=32 << 20)
    duckdb.sql("COPY (FROM 'documents.parquet' LIMIT 600000) TO 'documents.jsonl'")
    duckdb.sql("COPY (FROM 'lineitem.parquet' LIMIT 1500000) TO 'lines.csv'")
    duckdb.sql("COPY (FROM 'lineitem.parquet' LIMIT 1000000) TO 'lines.parquet'")


def _make_sessions() -> None:
    rows, zstd = duckdb.sql(SESSIONS).to_arrow_table(), WriterProperties(compression="ZSTD")
    for part in rows.to_batches(300_000):
        write_deltalake("sessions", part, mode="append", writer_properties=zstd)
    changed = f"SELECT * REPLACE (0 AS status) FROM ({SESSIONS}) WHERE token < '4'"
    duckdb.sql(f"COPY ({changed}) TO 'one_quarter.parquet'")


def _make_wide() -> None:
    columns = {f"sensor_{n}": pc.random(30_000, initializer=n) for n in range(WIDE_COLUMNS)}
    pq.write_table(pa.table(columns), "wide.parquet", row_group_size=6000)
    write_deltalake("wide", pa.table(columns))


def _make_small_files() -> None:
    rows = pq.read_table("lines.parquet")
    Path("small_files").mkdir()
    for number in range(SMALL_FILES):
        part = rows.slice(number * ROWS_PER_SMALL_FILE, ROWS_PER_SMALL_FILE)
        pq.write_table(part, f"small_files/{number}.parquet")
    convert_to_deltalake("small_files")


def _make_long_log(table: Path) -> None:
    """Commits are written as text, since making them through an engine takes many minutes."""
    DeltaTable.create(table, pa.schema([("id", pa.int64())]))
    for version in range(1, COMMITS + 1):
        numbers = range((version - 1) * FILES_PER_COMMIT, version * FILES_PER_COMMIT)
        lines = [json.dumps({"add": _add_file(table, n)}, separators=(",", ":")) for n in numbers]
        (table / f"_delta_log/{version:020}.json").write_text("\n".join(lines))


def _add_file(table: Path, number: int) -> dict[str, object]:
    ids, file = range(number * ROWS_PER_FILE, (number + 1) * ROWS_PER_FILE), f"{number}.parquet"
    pq.write_table(pa.table({"id": ids}), table / file)
    bounds = {"minValues": {"id": ids[0]}, "maxValues": {"id": ids[-1]}, "nullCount": {"id": 0}}
    return {
        "path": file,
        "partitionValues": {},
        "size": (table / file).stat().st_size,
        "modificationTime": 0,
        "dataChange": True,
        "stats": json.dumps({"numRecords": len(ids), **bounds}, separators=(",", ":")),
    }
