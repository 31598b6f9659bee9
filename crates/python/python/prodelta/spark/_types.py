"""prodelta's Arrow types as Spark's."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from prodelta import Rows

# Spark 4.2 must be told the zone of timestamps. Spark 4.0 takes UTC, and has no such argument.
_IN_UTC: dict[str, Any] = (
    {"timezone": "UTC"} if "timezone" in signature(to_arrow_schema).parameters else {}
)


def spark_schema(rows: Rows) -> types.StructType:
    return _struct(pa.schema(rows))


def _struct(fields: pa.Schema | pa.StructType) -> types.StructType:
    return types.StructType([types.StructField(f.name, _spark_type(f.type)) for f in fields])


def _spark_type(arrow: pa.DataType) -> types.DataType:
    if pa.types.is_list(arrow):
        return types.ArrayType(_spark_type(arrow.value_type))
    if pa.types.is_map(arrow):
        return types.MapType(_spark_type(arrow.key_type), _spark_type(arrow.item_type))
    if pa.types.is_struct(arrow):
        is_variant = any(b"variant" in (field.metadata or {}) for field in arrow)
        return types.VariantType() if is_variant else _struct(arrow)
    return from_arrow_type(arrow, prefer_timestamp_ntz=True)


def for_spark(rows: Rows, schema: types.StructType) -> Iterator[pa.RecordBatch]:
    """The batches in the Arrow types that Spark's JVM expects for `schema`."""
    expected = to_arrow_schema(schema, **_IN_UTC)
    for batch in rows:
        yield pa.record_batch(batch).cast(expected)
