"""Each job, as each engine does it. Paths are relative to the folder of tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb
import duckdb_extensions
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from tables import FEW_ROWS

KEY = "l_orderkey,l_linenumber"
CHEAP = "l_quantity < 10 AND l_shipdate >= DATE '1997-01-01'"
SCRATCH = "scratch"


@dataclass(frozen=True)
class Job:
    """A reading job's peers give their number of rows. A writing job's leave them in `SCRATCH`."""

    prodelta: list[str]
    peers: dict[str, Callable[[], object]]
    # The arguments of the program in `kernel/`, by the engine that they choose.
    native: dict[str, list[str]]
    writes: bool = False
    # The table that `SCRATCH` is a copy of when the job starts.
    starts_from: str | None = None


@cache
def duck() -> duckdb.DuckDBPyConnection:
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "preserve_insertion_order": False,
    }
    database = duckdb.connect(config=settings)
    duckdb_extensions.import_extension("delta", con=database)
    database.load_extension("delta")
    database.execute("SET enable_progress_bar = false")
    return database


def _count(batches: Iterable[Any]) -> int:
    return sum(len(batch) for batch in batches)


def _query(sql: str) -> int:
    return _count(duck().sql(sql).to_arrow_reader())


def _scan(table: str, native: dict[str, list[str]], where: str = "", column: str = "") -> Job:
    def polars() -> int:
        query = pl.scan_delta(table).sql(f"SELECT {column or '*'} FROM self {condition}")
        return _count(query.collect_batches())

    def deltalake() -> int:
        return sum(
            batch.num_rows
            for batch in DeltaTable(table).scan([column] if column else None, where or None)
        )

    condition = where and f"WHERE {where}"
    flags = [
        f"--{flag}={value}" for flag, value in [("where", where), ("columns", column)] if value
    ]
    peers: dict[str, Callable[[], object]] = {
        "deltalake": deltalake,
        "DuckDB": lambda: _query(f"SELECT {column or '*'} FROM delta_scan('{table}') {condition}"),
        "Polars": polars,
    }
    return Job(["scan", table, *flags], peers, native)


def _write_by_deltalake() -> None:
    file = pq.ParquetFile("lineitem.parquet")
    batches = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    write_deltalake(SCRATCH, batches)


def _upsert_by_deltalake() -> None:
    same_key = " AND ".join(f"old.{name} = new.{name}" for name in KEY.split(","))
    source = pq.read_table("one_percent.parquet")
    merge = DeltaTable(SCRATCH).merge(source, same_key, source_alias="new", target_alias="old")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def _net_change_by_duckdb() -> int:
    old, new = (f"delta_scan('updated', version = {version})" for version in (0, 1))
    pairs = f"SELECT o, n FROM {old} o FULL JOIN {new} n USING ({KEY}) WHERE o IS DISTINCT FROM n"
    # Each is an update, which a feed gives as two rows.
    return 2 * _query(pairs)


JOBS = {
    "open": _scan("long_log", {"delta_kernel": ["scan", "long_log", "54321"]}, "id = 54321"),
    "scan": _scan(
        "lineitem", {"delta_kernel": ["scan", "lineitem"], "parquet": ["floor", "lineitem"]}
    ),
    "filter": _scan("lineitem", {}, CHEAP, "l_extendedprice"),
    "write": Job(
        ["write", SCRATCH, "lineitem.parquet"],
        {
            "deltalake": _write_by_deltalake,
            "Polars": lambda: pl.scan_parquet("lineitem.parquet").sink_delta(SCRATCH),
        },
        {},
        writes=True,
    ),
    "delete": Job(
        ["delete", SCRATCH, f"--where={FEW_ROWS}"],
        {"deltalake": lambda: DeltaTable(SCRATCH).delete(FEW_ROWS)},
        {},
        writes=True,
        starts_from="lineitem",
    ),
    "upsert": Job(
        ["upsert", SCRATCH, "one_percent.parquet", f"--key={KEY}"],
        {"deltalake": _upsert_by_deltalake},
        {},
        writes=True,
        starts_from="lineitem",
    ),
    "net-change": Job(
        ["changes", "updated", "--net", "--since=0", f"--key={KEY}"],
        {"DuckDB": _net_change_by_duckdb},
        {},
    ),
}
