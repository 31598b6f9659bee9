"""Runs the `prodelta` binary."""

import os
import subprocess
from pathlib import Path

import pyarrow as pa

BINARY = Path(os.environ.get("PRODELTA") or Path(__file__).parents[1] / "target/debug/prodelta")


class CommandError(Exception):
    """The binary exited with a status other than 0."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def prodelta(*arguments: str | Path, stdin: bytes = b"") -> bytes:
    """The standard output of a command that must succeed."""
    done = subprocess.run([BINARY, *arguments], input=stdin, capture_output=True, check=False)
    if done.returncode != 0:
        raise CommandError(done.returncode, (done.stderr + done.stdout).decode(errors="replace"))
    return done.stdout


def to_ipc(data: pa.Table) -> bytes:
    """`data` as an Arrow stream, for standard input."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, data.schema) as stream:
        stream.write_table(data)
    return bytes(sink.getvalue())
