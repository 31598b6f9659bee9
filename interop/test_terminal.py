"""What the command line shows on a terminal, which Rust's tests have no safe way to open."""

import os
import pty
import select
import subprocess
import termios
from pathlib import Path

import pyarrow as pa
from command import BINARY, to_ipc

PATIENCE_SECONDS = 60
CLEAR_LINE = b"\x1b[2K"


def test_a_long_write_shows_its_progress_and_then_clears_the_line(tmp_path: Path) -> None:
    terminal, stderr = pty.openpty()
    termios.tcsetwinsize(stderr, (24, 100))
    command = [BINARY, "write", tmp_path / "table", "-", "--input-format=arrow"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=stderr, stderr=stderr, env=environment
    ) as writer:
        assert writer.stdin is not None
        shown = b""

        def wait_for(text: bytes) -> None:
            nonlocal shown
            while text not in shown:
                assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], shown
                shown += os.read(terminal, 4096)

        # The stream's end marker, its last 8 bytes, is held back to make the write last.
        stream = to_ipc(pa.table({"id": range(2000)}))
        writer.stdin.write(stream[:-8])
        writer.stdin.flush()
        wait_for(b" s, 2,000 rows written")
        writer.stdin.write(stream[-8:])
        writer.stdin.close()
        wait_for(b"file added.")
    assert writer.returncode == 0
    assert shown.rsplit(CLEAR_LINE, 1)[1].startswith(b"Committed version 0")
