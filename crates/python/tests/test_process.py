"""Threads, signals and forks."""

import _thread
import itertools
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from support import FIRST_ROWS, orders, tuples

# Only a broken test waits this long.
PATIENCE = 120


def test_other_threads_run_while_one_waits_for_a_commit(table):
    feed = table.follow(0, interval=0.01)
    writer = threading.Timer(0.2, table.delete, ["id = 1"])
    writer.start()
    assert next(feed).commit.operation == "DELETE"
    writer.join()


def test_threads_share_a_table(table):
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda id: table.write(orders((id, "new", 0))), range(8)))
    assert sorted(outcome.version for outcome in outcomes) == list(range(1, 9))


ENDLESS = {
    "follow": "feed = table.follow(0); print(flush=True); next(feed)",
    "write": """
        def batches():
            print(flush=True)
            for batch in itertools.repeat(pa.table(table.scan()).to_batches()[0]):
                time.sleep(0.3)
                yield batch
        table.write(pa.RecordBatchReader.from_batches(pa.schema(table.scan()), batches()))
    """,
}


@pytest.mark.parametrize("work", ENDLESS)
def test_ctrl_c_interrupts_and_commits_nothing(table, work):
    program = (
        "import itertools, signal, sys, time, prodelta, pyarrow as pa\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"table = prodelta.Table(sys.argv[1])\nif True: {ENDLESS[work]}"
    )
    command = [sys.executable, "-c", program, table.location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=PATIENCE)[1].decode()
        finally:
            child.kill()
    assert errors.endswith("KeyboardInterrupt\n")
    assert child.returncode in (1, -signal.SIGINT)
    assert table.snapshot().version == 0


def test_ctrl_c_stops_another_librarys_read(table):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    reader, steps = pa.RecordBatchReader.from_stream(table.scan()), []
    time.sleep(0.1)
    with pytest.raises(KeyboardInterrupt):
        try:
            # No Python code runs between the two, so only the stream can notice the signal.
            steps.extend(itertools.chain(itertools.starmap(_thread.interrupt_main, [()]), reader))
        finally:
            time.sleep(0)
    assert steps == [None]


def append(table):
    table.write(pa.table(table.scan(filter="id = 1")))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_can_use_its_parents_table(table):
    child = multiprocessing.get_context("fork").Process(target=append, args=[table], daemon=True)
    child.start()
    child.join(PATIENCE)
    assert tuples(table.scan()) == sorted([*FIRST_ROWS, FIRST_ROWS[0]])
