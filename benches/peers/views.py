"""Times the 22 queries of TPC-H as views, beside DuckDB. `benches/peers/run views` sets this up."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from statistics import median

import duckdb
import duckdb_extensions
from jobs import duck

CHANGES = 3
ORDER_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
HEADINGS = ["Query", "Build", "Refresh", "Mode", "DuckDB", "Ratio"]


class Lake:
    """The tables of TPC-H in the current folder."""

    def __init__(self, program: str, scale: float) -> None:
        self.program = program
        generator = Path(sys.executable).parent / "tpchgen-cli"
        subprocess.run([generator, "parquet", f"--scale-factor={scale}"], check=True)
        self.tables = [file.stem for file in Path().glob("*.parquet")]
        self.last_key = int(6_000_000 * scale)
        for name in self.tables:
            self.run(
                "write", name, f"{name}.parquet", "--property=delta.enableDeletionVectors=true"
            )

    def run(self, *arguments: str) -> tuple[float, str]:
        """The seconds that a command takes, and the mode that it reports."""
        start = time.perf_counter()
        printed = subprocess.check_output([self.program, *arguments, "--json"])
        return time.perf_counter() - start, json.loads(printed).get("mode", "")

    def change(self, number: int) -> None:
        """Deletes the oldest 0.05% of the orders with their lines, and adds as many new ones."""
        low, high = (self.last_key * step // 2000 for step in (number, number + 1))
        for name, key in ORDER_KEYS.items():
            moved = f"SELECT * REPLACE ({key} + {self.last_key} AS {key}) FROM '{name}.parquet'"
            duckdb.sql(f"{moved} WHERE {key} > {low} AND {key} <= {high}").to_parquet("new")
            self.run("delete", name, "--where", f"{key} <= {high}")
            self.run("write", name, "new", "--input-format=parquet")

    def recompute(self, query: str, view: str) -> float:
        """The seconds that DuckDB takes for `query`, which must give as many rows as `view` has."""
        database = duck()
        for name in self.tables:
            database.execute(
                f"CREATE OR REPLACE VIEW {name} AS FROM delta_scan('{Path(name).absolute()}')"
            )
        start = time.perf_counter()
        rows = database.sql(query).to_arrow_table().num_rows
        seconds = time.perf_counter() - start
        if rows != len(database.sql(f"FROM delta_scan('{Path(view).absolute()}')")):
            raise SystemExit(f"the engines disagree on the rows of {view}")
        return seconds


def queries() -> dict[str, str]:
    database = duckdb.connect()
    duckdb_extensions.import_extension("tpch", con=database)
    database.load_extension("tpch")
    listed = database.sql("FROM tpch_queries()").fetchall()
    return {f"q{number}": text.strip().rstrip(";") for number, text in listed}


def report(lake: Lake) -> None:
    views, sources = queries(), [f"--source={name}={name}" for name in lake.tables]
    builds = {
        view: lake.run("view", "create", view, f"--sql={query}", *sources)[0]
        for view, query in views.items()
    }
    refreshes = defaultdict(list)
    for number in range(CHANGES):
        lake.change(number)
        for view in views:
            refreshes[view].append(lake.run("view", "refresh", view))
    print(f"| {' | '.join(HEADINGS)} |\n{'|-' * len(HEADINGS)}|")
    for view, query in views.items():
        times, modes = zip(*refreshes[view], strict=True)
        ours, theirs = median(times), median(lake.recompute(query, view) for _ in range(CHANGES))
        cells = [view, f"{builds[view]:.2f} s", f"{ours * 1000:.0f} ms", ", ".join(set(modes))]
        print(f"| {' | '.join(cells)} | {theirs * 1000:.0f} ms | {theirs / ours:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prodelta", required=True, type=os.path.abspath)
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        report(Lake(options.prodelta, options.scale))


if __name__ == "__main__":
    main()
