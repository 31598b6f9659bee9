"""Checks that a table can be checked out anywhere, Windows included."""

import re
from pathlib import Path

import pyarrow.parquet as pq

_INVALID_ON_WINDOWS = re.compile(r'[<>:"|?*\\\x00-\x1f]|[ .](/|$)')
# Windows allows 260 characters; leave room for the place of the clone.
_MAX_PATH_LENGTH = 160


def check_portable(table: Path) -> None:
    seen = set()
    for path in table.rglob("*"):
        name = path.relative_to(table).as_posix()
        if _INVALID_ON_WINDOWS.search(name) or len(name) > _MAX_PATH_LENGTH:
            raise ValueError(f"{name} cannot be checked out on Windows")
        if name.casefold() in seen:
            raise ValueError(f"{name} differs from another path only in case")
        seen.add(name.casefold())
        if path.is_file() and name.startswith("_delta_log/") and str(table) in _log_text(path):
            raise ValueError(f"{name} holds the table's absolute path")


def _log_text(path: Path) -> str:
    if path.suffix == ".parquet":
        return str(pq.read_table(path).to_pylist())
    return path.read_text(encoding="utf-8")
