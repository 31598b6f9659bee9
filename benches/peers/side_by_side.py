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
from typing import NamedTuple

import pyarrow as pa
import tables
from jobs import JOBS, SCRATCH, Job, duck

ONE_CORE = "prodelta on one core"
PEERS = ["deltalake", "DuckDB", "Polars"]
HEADINGS = ["Job", "prodelta", "Memory", "Speed-up", *PEERS, "Ratio"]


class Outcome(NamedTuple):
    seconds: float
    # What a job has read or left in the table.
    rows: object = None
    peak_kib: int = 0


def time_peer(job: str, engine: str) -> Outcome:
    duck()
    start = time.perf_counter()
    rows = JOBS[job].peers[engine]()
    return Outcome(time.perf_counter() - start, rows)


def time_command(command: list[str], output: int) -> Outcome:
    # A child of this process would count this one's memory in its peak.
    measured = ["time", "--format=%M", "--output=peak", *command]
    start = time.perf_counter()
    printed = subprocess.run(measured, stdout=output, check=True).stdout
    seconds = time.perf_counter() - start
    return Outcome(seconds, printed and int(printed), int(Path("peak").read_text()))


def time_prodelta(program: list[str], job: Job) -> Outcome:
    if job.has_vectors:
        enable = [*program, "alter", SCRATCH, "set", "delta.enableDeletionVectors=true"]
        subprocess.run(enable, check=True, capture_output=True)
    command = [*program, *job.prodelta, "--quiet", *([] if job.writes else ["--format=arrow"])]
    outcome = time_command(command, subprocess.DEVNULL)
    if job.writes:
        return outcome
    with subprocess.Popen(command, stdout=subprocess.PIPE) as again:
        return outcome._replace(rows=sum(map(len, pa.ipc.open_stream(again.stdout))))


def run_once(name: str, engine: str, options: argparse.Namespace) -> Outcome:
    job = JOBS[name]
    shutil.rmtree(SCRATCH, ignore_errors=True)
    if job.starts_from:
        shutil.copytree(job.starts_from, SCRATCH, copy_function=os.link)
    if engine == "prodelta":
        outcome = time_prodelta([options.prodelta], job)
    elif engine == ONE_CORE:
        core = str(min(os.sched_getaffinity(0)))
        outcome = time_prodelta(["taskset", "--cpu-list", core, options.prodelta], job)
    elif engine in job.native:
        outcome = time_command([options.kernel, *job.native[engine]], subprocess.PIPE)
    else:
        # A fresh process has no cache, and has done its imports before the clock starts.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            outcome = fresh.submit(time_peer, name, engine).result()
    if job.writes:
        count = duck().sql(f"SELECT count(*) FROM delta_scan('{SCRATCH}')").fetchone()
        return outcome._replace(rows=count)
    return outcome


def measure(name: str, options: argparse.Namespace) -> tuple[dict[str, float], int]:
    """The median time of each engine, and prodelta's highest peak."""
    job, outcomes = JOBS[name], defaultdict(list)
    native = job.native if options.kernel else {}
    for engine in ["prodelta", ONE_CORE, *job.peers, *native] * options.runs:
        outcomes[engine].append(run_once(name, engine, options))
    answers = {engine: runs[-1].rows for engine, runs in outcomes.items()}
    if len(set(answers.values())) > 1:
        raise SystemExit(f"the engines disagree on the rows of {name}: {answers}")
    times = {engine: median(run.seconds for run in runs) for engine, runs in outcomes.items()}
    return times, max(run.peak_kib for run in outcomes["prodelta"])


def table_row(name: str, times: dict[str, float], peak_kib: int) -> str:
    ours, fastest = times["prodelta"], min(times[peer] for peer in PEERS if peer in times)
    cells = [name, f"{ours:.3f} s", f"{peak_kib // 1024} MiB", f"{times[ONE_CORE] / ours:.1f}"]
    cells += [f"{times[peer]:.3f} s" if peer in times else "" for peer in PEERS]
    return f"| {' | '.join(cells)} | {fastest / ours:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("--prodelta", "--kernel", "--tables"):
        parser.add_argument(path, required=path != "--kernel", type=os.path.abspath)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--job", action="append", choices=JOBS, help="default: all")
    options = parser.parse_args()
    tables.make_all(Path(options.tables))
    os.chdir(options.tables)
    print(f"| {' | '.join(HEADINGS)} |\n{'|-' * len(HEADINGS)}|")
    notes = []
    for name in options.job or JOBS:
        times, peak_kib = measure(name, options)
        print(table_row(name, times, peak_kib), flush=True)
        notes += [f"{name} by {it}: {times[it]:.3f} s" for it in JOBS[name].native if it in times]
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
