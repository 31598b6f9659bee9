"""Each job, as each engine does it. Paths are relative to the folder of tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import duckdb
import duckdb_extensions
import polars as pl
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from tables import FEW_ROWS

KEY = "l_orderkey,l_linenumber"
CHEAP = "l_quantity < 10 AND l_shipdate >= DATE '1997-01-01'"
SCRATCH = "scratch"
# The first token of `sessions`.
TOKEN = "b6589fc6ab0dc82cf12099d1c2d40ab994e8410c"
JOIN = """SELECT o_orderstatus, l_returnflag, count(*), max(l_extendedprice)
FROM lineitem JOIN orders ON l_orderkey = o_orderkey GROUP BY 1, 2"""


@dataclass(frozen=True)
class Job:
    """A reading job's peers give their number of rows. A writing job's leave them in `SCRATCH`."""

    prodelta: list[str]
    peers: dict[str, Callable[[], object]]
    # The arguments of the program in `kernel/`, by the engine that they choose.
    native: dict[str, list[str]] = field(default_factory=dict)
    writes: bool = False
    # The table that `SCRATCH` is a copy of when the job starts.
    starts_from: str | None = None
    # Whether prodelta's copy has deletion vectors, which no peer writes.
    has_vectors: bool = False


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


def _scan(table: str, where: str = "", column: str = "") -> Job:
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
    return Job(["scan", table, *flags], peers)


def _write(file: str, read: Callable[[str], pl.LazyFrame], partition_by: str = "") -> Job:
    columns = [partition_by] if partition_by else None

    def deltalake() -> None:
        rows = duck().sql(f"FROM '{file}'").to_arrow_reader(1 << 16)
        write_deltalake(SCRATCH, rows, partition_by=columns)

    def polars() -> None:
        read(file).sink_delta(SCRATCH, delta_write_options={"partition_by": columns})

    command = ["write", SCRATCH, file, *([f"--partition-by={partition_by}"] if columns else [])]
    return Job(command, {"deltalake": deltalake, "Polars": polars}, writes=True)


def _edit(table: str, command: list[str], edit: Callable[[DeltaTable], object]) -> Job:
    peers: dict[str, Callable[[], object]] = {"deltalake": lambda: edit(DeltaTable(SCRATCH))}
    return Job([command[0], SCRATCH, *command[1:]], peers, writes=True, starts_from=table)


def _upsert(table: str, file: str, key: str) -> Job:
    def deltalake(target: DeltaTable) -> None:
        same_key = " AND ".join(f"old.{name} = new.{name}" for name in key.split(","))
        merge = target.merge(pq.read_table(file), same_key, source_alias="new", target_alias="old")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    return _edit(table, ["upsert", file, f"--key={key}"], deltalake)


def _net_change(table: str) -> Job:
    def by_duckdb() -> int:
        old, new = (f"delta_scan('{table}', version = {version})" for version in (0, 1))
        pairs = f"FROM {old} o FULL JOIN {new} n USING ({KEY}) WHERE o IS DISTINCT FROM n"
        # Each is an update, which a feed gives as two rows.
        return 2 * _query(f"SELECT o, n {pairs}")

    return Job(["changes", table, "--net", "--since=0", f"--key={KEY}"], {"DuckDB": by_duckdb})


def _feed_by_deltalake() -> int:
    return sum(batch.num_rows for batch in DeltaTable("with_feed").load_cdf(1))


def _join() -> Job:
    tables = ["lineitem", "orders"]

    def deltalake() -> int:
        session = QueryBuilder()
        for name in tables:
            session.register(name, DeltaTable(name))
        return sum(batch.num_rows for batch in session.execute(JOIN))

    sources = ", ".join(f"{name} AS (FROM delta_scan('{name}'))" for name in tables)
    peers: dict[str, Callable[[], object]] = {
        "deltalake": deltalake,
        "DuckDB": lambda: _query(f"WITH {sources} {JOIN}"),
    }
    return Job(["sql", JOIN, *(f"--table={name}={name}" for name in tables)], peers)


_DELETE = _edit("lineitem", ["delete", f"--where={FEW_ROWS}"], lambda it: it.delete(FEW_ROWS))
_UPSERT = _upsert("lineitem", "one_percent.parquet", KEY)
JOBS = {
    "open": replace(
        _scan("long_log", "id = 54321"), native={"delta_kernel": ["scan", "long_log", "54321"]}
    ),
    "scan": replace(
        _scan("lineitem"),
        native={"delta_kernel": ["scan", "lineitem"], "parquet": ["floor", "lineitem"]},
    ),
    "scan-nested": _scan("documents"),
    "scan-wide": _scan("wide"),
    "scan-small-files": _scan("small_files"),
    "scan-zstd": _scan("sessions"),
    "filter": _scan("lineitem", CHEAP, "l_extendedprice"),
    "filter-field": _scan("documents", "buyer.terms.total > 500000", "id"),
    "filter-float": _scan("sessions", "seconds > 374000"),
    "filter-key": _scan("sessions", f"token = '{TOKEN}'"),
    "join": _join(),
    "write": _write("lineitem.parquet", pl.scan_parquet),
    "write-nested": _write("documents.parquet", pl.scan_parquet),
    "write-wide": _write("wide.parquet", pl.scan_parquet),
    "write-partitioned": _write("lines.parquet", pl.scan_parquet, "l_shipdate"),
    "write-csv": _write("lines.csv", lambda file: pl.scan_csv(file, try_parse_dates=True)),
    "write-jsonl": _write("documents.jsonl", pl.scan_ndjson),
    "delete": _DELETE,
    "delete-vectors": replace(_DELETE, has_vectors=True),
    "upsert": _UPSERT,
    "upsert-vectors": replace(_UPSERT, has_vectors=True),
    "upsert-quarter": _upsert("sessions", "one_quarter.parquet", "token"),
    "optimize": _edit("small_files", ["optimize"], lambda it: it.optimize.compact()),
    "zorder": _edit(
        "lineitem",
        ["optimize", "--zorder=l_suppkey,l_shipdate"],
        lambda it: it.optimize.z_order(["l_suppkey", "l_shipdate"]),
    ),
    "feed": Job(["changes", "with_feed", "--since=0"], {"deltalake": _feed_by_deltalake}),
    "net-change": _net_change("updated"),
    "net-shuffled": _net_change("shuffled"),
}
