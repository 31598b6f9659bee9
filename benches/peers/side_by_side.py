"""Times prodelta beside other engines, and prints a table. `benches/peers/run` sets this up."""

import argparse
import os
import shutil
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import pyarrow as pa
import tables
from jobs import JOBS, SCRATCH, Job, duck

ENGINES = ["prodelta", "deltalake", "DuckDB", "Polars", "delta_kernel", "parquet"]

# Seconds, and the number of rows if the job reads.
Outcome = tuple[float, object]


def time_peer(job: str, engine: str) -> Outcome:
    duck()
    start = time.perf_counter()
    rows = JOBS[job].peers[engine]()
    return time.perf_counter() - start, rows


def time_command(command: list[str], output: int) -> tuple[float, bytes]:
    start = time.perf_counter()
    printed = subprocess.run(command, stdout=output, check=True).stdout
    return time.perf_counter() - start, printed


def time_prodelta(program: str, job: Job) -> Outcome:
    if job.starts_from:
        enable = [program, "alter", SCRATCH, "set", "delta.enableDeletionVectors=true"]
        subprocess.run(enable, check=True, capture_output=True)
    command = [program, *job.prodelta, "--quiet", *([] if job.writes else ["--format=arrow"])]
    seconds, _ = time_command(command, subprocess.DEVNULL)
    if job.writes:
        return seconds, None
    with subprocess.Popen(command, stdout=subprocess.PIPE) as again:
        return seconds, sum(map(len, pa.ipc.open_stream(again.stdout)))


def run_once(name: str, engine: str, options: argparse.Namespace) -> Outcome:
    job = JOBS[name]
    shutil.rmtree(SCRATCH, ignore_errors=True)
    if job.starts_from:
        shutil.copytree(job.starts_from, SCRATCH, copy_function=os.link)
    if engine == "prodelta":
        seconds, rows = time_prodelta(options.prodelta, job)
    elif engine in job.native:
        seconds, printed = time_command([options.kernel, *job.native[engine]], subprocess.PIPE)
        rows = int(printed)
    else:
        # A fresh process has no cache, and has done its imports before the clock starts.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, rows = fresh.submit(time_peer, name, engine).result()
    if job.writes:
        rows = duck().sql(f"SELECT count(*) FROM delta_scan('{SCRATCH}')").fetchone()
    return seconds, rows


def table_row(name: str, options: argparse.Namespace) -> str:
    times, answers = defaultdict(list), {}
    for engine in ["prodelta", *JOBS[name].peers, *JOBS[name].native] * options.runs:
        seconds, answers[engine] = run_once(name, engine, options)
        times[engine].append(seconds)
    if len(set(answers.values())) > 1:
        raise SystemExit(f"the engines disagree on the rows of {name}: {answers}")
    cells = [f"{median(times[engine]):.3f} s" if engine in times else "" for engine in ENGINES]
    return " | ".join([f"| {name}", *cells]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("--prodelta", "--kernel", "--tables"):
        parser.add_argument(path, required=True, type=os.path.abspath)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--job", action="append", choices=JOBS, help="default: all")
    options = parser.parse_args()
    tables.make_all(Path(options.tables))
    os.chdir(options.tables)
    print(f"| Job | {' | '.join(ENGINES)} |\n|-{'|-' * len(ENGINES)}|")
    for name in options.job or JOBS:
        print(table_row(name, options), flush=True)


if __name__ == "__main__":
    main()
