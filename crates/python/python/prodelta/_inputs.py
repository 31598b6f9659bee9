"""Frames as they come, made fit to be read as Arrow."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

from prodelta._errors import UnsupportedError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_CHUNK_BYTES = 16 << 20


@dataclass(frozen=True)
class Chunks:
    """Rows as Arrow IPC streams of one schema. There is at least one."""

    ipc_streams: Iterator[bytes]


def adapted(value: object) -> object:
    """`value`, or what is to be read in its place."""
    # A library that has not been imported has made no frame.
    polars, pandas = sys.modules.get("polars"), sys.modules.get("pandas")
    if polars is not None and isinstance(value, polars.DataFrame | polars.LazyFrame):
        return _of_polars(value)
    if pandas is not None and isinstance(value, pandas.DataFrame):
        return _of_pandas(value)
    return value


def _of_pandas(frame: pd.DataFrame) -> pd.DataFrame:
    """Drops an index of integers without a name: the row numbers that a filter or a sort left."""
    is_numbering = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    return frame.reset_index(drop=True) if is_numbering else frame


def _of_polars(frame: pl.DataFrame | pl.LazyFrame) -> object:
    import polars as pl

    schema = frame.collect_schema()
    for name, dtype in schema.items():
        if any(kind in str(dtype.base_type()) for kind in ("Int128", "Object")):
            error = UnsupportedError(f"column `{name}` is {dtype}, which Delta lacks. Cast it.")
            error.column = name
            raise error
    if isinstance(frame, pl.LazyFrame):
        parts = frame.collect_batches() if hasattr(frame, "collect_batches") else [frame.collect()]
        return Chunks(_as_ipc(pl.DataFrame(schema=schema), parts))
    # Through the C interface, Polars gives nulls and slices of nested values a wrong layout.
    if any(dtype.is_nested() or dtype == pl.Null for dtype in schema.values()):
        return Chunks(_as_ipc(frame.clear(), [frame]))
    return frame


def _as_ipc(empty: pl.DataFrame, frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    import polars as pl

    def encoded(chunk: pl.DataFrame) -> bytes:
        out = BytesIO()
        chunk.write_ipc_stream(out, compat_level=pl.CompatLevel.newest())
        return out.getvalue()

    yield encoded(empty)
    for frame in frames:
        rows = max(1, int(frame.height * _CHUNK_BYTES / max(1, frame.estimated_size())))
        yield from map(encoded, frame.iter_slices(min(rows, max(1, frame.height))))
