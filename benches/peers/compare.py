"""Times `compare` beside DuckDB, datacompy and reladiff. `benches/peers/run compare` sets it up."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import datacompy
import polars as pl
import reladiff
import tables
from jobs import KEY, duck

LEFT = "lineitem"
# Each has the rows of `LEFT` with 0.1% of them changed, and none of its files.
RIGHTS = ["updated", "shuffled", "updated.parquet"]
DATABASE = "reladiff.duckdb"


def source(side: str) -> str:
    return f"'{side}'" if side.endswith(".parquet") else f"delta_scan('{side}')"


def by_duckdb(right: str) -> int:
    pairs = f"FROM {source(LEFT)} o FULL JOIN {source(right)} n USING ({KEY})"
    return len(duck().sql(f"SELECT o, n {pairs} WHERE o IS DISTINCT FROM n").to_arrow_table())


def by_datacompy(right: str) -> int:
    new = pl.read_parquet(right) if right.endswith(".parquet") else pl.read_delta(right)
    compared = datacompy.PolarsCompare(pl.read_delta(LEFT), new, join_columns=KEY.split(","))
    return len(new) - int(compared.count_matching_rows())


def by_reladiff(_: str) -> int:
    """It reads no Delta table, so both sides are in a DuckDB database before the clock starts."""
    key = tuple(KEY.split(","))
    others = tuple(name for name in pl.scan_delta(LEFT).collect_schema() if name not in key)
    database = reladiff.connect({"driver": "duckdb", "filepath": DATABASE})
    old, new = (
        reladiff.TableSegment(database, (name,), key, extra_columns=others)
        for name in ("old", "new")
    )
    return sum(1 for sign, _ in reladiff.diff_tables(old, new) if sign == "+")


PEERS: dict[str, Callable[[str], int]] = {
    "DuckDB": by_duckdb,
    "datacompy": by_datacompy,
    "reladiff": by_reladiff,
}


def time_peer(peer: str, right: str) -> tuple[float, int]:
    duck()
    start = time.perf_counter()
    modified = PEERS[peer](right)
    return time.perf_counter() - start, modified


def time_once(engine: str, right: str, program: str) -> tuple[float, int]:
    """The seconds that `engine` takes, and the modified rows that it finds."""
    if engine in PEERS:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            return fresh.submit(time_peer, engine, right).result()
    start = time.perf_counter()
    printed = subprocess.check_output([program, "compare", LEFT, right, f"--key={KEY}", "--json"])
    return time.perf_counter() - start, json.loads(printed)["summary"]["modified"]


def load_for_reladiff(right: str) -> None:
    Path(DATABASE).unlink(missing_ok=True)
    duck().execute(f"ATTACH '{DATABASE}' AS loaded")
    for name, side in [("old", LEFT), ("new", right)]:
        duck().execute(f"CREATE TABLE loaded.{name} AS FROM {source(side)}")
    duck().execute("DETACH loaded")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("--prodelta", "--tables"):
        parser.add_argument(path, required=True, type=os.path.abspath)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    tables.make_all(Path(options.tables))
    os.chdir(options.tables)
    pl.read_delta("updated").write_parquet("updated.parquet")
    engines = ["prodelta", *PEERS]
    print(f"| Right side | {' | '.join(engines)} | Ratio |\n{'|-' * (len(engines) + 2)}|")
    for right in RIGHTS:
        load_for_reladiff(right)
        rounds = [
            [time_once(engine, right, options.prodelta) for engine in engines]
            for _ in range(options.runs)
        ]
        if len({modified for outcomes in rounds for _, modified in outcomes}) > 1:
            raise SystemExit(f"the engines disagree on {right}: {rounds}")
        times = [median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True)]
        cells = " | ".join(f"{seconds:.2f} s" for seconds in times)
        print(f"| `{right}` | {cells} | {min(times[1:]) / times[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
