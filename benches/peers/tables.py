"""The tables that are read. Other engines write them, so prodelta never reads its own layout."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

COMMITS = 1000
FILES_PER_COMMIT = 20
ROWS_PER_FILE = 10
# About one row in a thousand, spread over the whole table.
FEW_ROWS = "l_partkey <= 200"


def make_all(folder: Path) -> None:
    """Fills `folder`, unless an earlier run has."""
    done = folder / "complete"
    if done.exists():
        return
    folder.mkdir(parents=True)
    _make_lineitem(folder)
    _make_long_log(folder / "long_log")
    done.touch()


def _make_lineitem(folder: Path) -> None:
    generate = [str(Path(sys.executable).parent / "tpchgen-cli"), "parquet", "--scale-factor=1"]
    subprocess.run([*generate, "--tables=lineitem"], cwd=folder, check=True)
    rows = pq.read_table(folder / "lineitem.parquet")
    # Field IDs and string views, which the generator writes, are more than some peers can take.
    plain = {pa.string_view(): pa.string()}
    rows = rows.cast(pa.schema((f.name, plain.get(f.type, f.type)) for f in rows.schema))
    pq.write_table(rows, folder / "lineitem.parquet", row_group_size=1 << 17)
    pq.write_table(rows.filter(pc.field("l_partkey") <= 2000), folder / "one_percent.parquet")
    for name in ("lineitem", "updated"):
        write_deltalake(folder / name, rows, target_file_size=32 << 20)
    DeltaTable(folder / "updated").update({"l_comment": "'changed'"}, predicate=FEW_ROWS)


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
