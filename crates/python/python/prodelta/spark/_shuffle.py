"""Reads in which Spark's shuffle brings the old and new rows of each key together."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from os import PathLike, fspath

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BinaryType, LongType, StructType

from prodelta import InvalidError, Table
from prodelta.spark._request import Request
from prodelta.spark._types import for_spark, spark_schema

PARCELS = StructType().add("bucket", LongType()).add("parcel", BinaryType())
ARROW_PARCELS = pa.schema([("bucket", pa.int64()), ("parcel", pa.binary())])

# Buckets fall on partitions by a hash, and more of them even that out.
BUCKETS_PER_PARTITION = 4

Option = str | int | bool | date | Sequence[str] | None


def read(spark: SparkSession, path: str | PathLike[str], **options: Option) -> DataFrame:
    """The rows of `spark.read.format("prodelta").options(**options).load(path)`.

    It also spreads a large net change or commit over the cluster, when its rows must be paired.
    """
    texts = {name: _text(name, value) for name, value in options.items() if value is not None}
    request = Request(texts | {"path": fspath(path)})
    table, rows = request.executors_table, request.plan()
    schema = spark_schema(rows)
    if request.read == "state":
        return _run(spark, table, rows._work_items(request.item_size), schema)

    partitions = int(spark.conf.get("spark.sql.shuffle.partitions") or 1)
    items, senders, receiver = rows._shuffle(request.item_size, partitions * BUCKETS_PER_PARTITION)
    unshuffled = _run(spark, table, items, schema)
    if not senders:
        return unshuffled

    def receive(parcels: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        batches = (batch.cast(ARROW_PARCELS) for batch in parcels)
        stream = pa.RecordBatchReader.from_batches(ARROW_PARCELS, batches)
        return for_spark(table._run_receiver(receiver, stream), schema)

    parcels = _run(spark, table, senders, PARCELS).repartition("bucket")
    return unshuffled.union(parcels.sortWithinPartitions("bucket").mapInArrow(receive, schema))


def _text(name: str, value: Option) -> str:
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise InvalidError(f"the datetime of option `{name}` needs a time zone")
    if isinstance(value, str | int | date):
        return str(value)
    if not isinstance(value, Sequence) or any("," in it or it != it.strip() for it in value):
        raise InvalidError(f"option `{name}` cannot be {value!r}")
    return ",".join(value)


def _run(spark: SparkSession, table: Table, items: list[bytes], schema: StructType) -> DataFrame:
    """The rows of `items`, from one task each."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for item in batch["item"].to_pylist():
                yield from for_spark(table._run_work_item(item), schema)

    tasks = spark.sparkContext.parallelize([(item,) for item in items], max(len(items), 1))
    return spark.createDataFrame(tasks, "item binary").mapInArrow(run, schema)
