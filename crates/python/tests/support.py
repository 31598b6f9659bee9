"""Small tables, and their rows as sorted tuples."""

from pathlib import Path

import pyarrow as pa

SPARKS_TABLES = Path(__file__).parents[3] / "testdata" / "tables"


def orders(*rows):
    schema = pa.schema([("id", pa.int64()), ("status", pa.string()), ("amount", pa.int64())])
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def tuples(rows, *columns):
    table = pa.table(rows)
    table = table.select(columns) if columns else table
    return sorted((tuple(row.values()) for row in table.to_pylist()), key=repr)


FIRST_ROWS = [(1, "paid", 25), (2, "void", 9), (3, "open", 120)]
