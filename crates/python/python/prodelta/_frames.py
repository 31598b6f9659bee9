"""Rows as the frames of other libraries, which are imported only when they are asked for."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    import polars as pl
    import pyarrow as pa

    from prodelta._native import Rows
    from prodelta._records import Field

_MAX_CELL_LENGTH = 80


def to_arrow(rows: Rows) -> pa.Table:
    import pyarrow as pa

    # Through a stream, an error would lose its class.
    return pa.Table.from_batches(map(pa.record_batch, rows), pa.schema(rows))


def to_polars(rows: Rows) -> pl.DataFrame:
    import polars as pl

    frames = [pl.DataFrame(batch) for batch in rows._for_polars()]
    return pl.concat(frames, rechunk=False) if frames else pl.DataFrame(rows.head(0))


def to_pandas(rows: Rows) -> pd.DataFrame:
    return pandas_of(to_arrow(rows))


def pandas_of(table: pa.Table) -> pd.DataFrame:
    import pandas as pd
    import pyarrow as pa

    # NumPy would turn integers with a null into floats, which lose digits.
    nullable = {
        pa.bool_(): pd.BooleanDtype(),
        pa.int8(): pd.Int8Dtype(),
        pa.int16(): pd.Int16Dtype(),
        pa.int32(): pd.Int32Dtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.uint64(): pd.UInt64Dtype(),
    }
    return table.to_pandas(types_mapper=nullable.get, integer_object_nulls=True)


def to_html(
    caption: str, columns: Sequence[Field], rows: Sequence[Sequence[str | None]], has_more: bool
) -> str:
    """A table for a notebook."""
    head = "".join(
        f"<th>{_text(column.name)}<br><small>{_text(column.data_type)}</small></th>"
        for column in columns
    )
    lines = [*rows, *([["…"] * len(columns)] if has_more else [])]
    body = "".join(
        "<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in line) + "</tr>" for line in lines
    )
    # MathJax would read the text between two dollar signs as TeX.
    return (
        f'<table class="dataframe tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}'
        f"</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _text(text: str | None) -> str:
    if text is None:
        return "<i>null</i>"
    return escape(text if len(text) <= _MAX_CELL_LENGTH else text[:_MAX_CELL_LENGTH] + "…")
