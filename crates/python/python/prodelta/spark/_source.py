"""`spark.read.format("prodelta")`: the driver plans, and each task runs one work item."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import StructType

from prodelta import InvalidError
from prodelta.spark._request import Request
from prodelta.spark._types import for_spark, spark_schema


class ProdeltaDataSource(DataSource):
    """The format `prodelta`. Spark finds it by itself if its driver has the package installed.

    A data source cannot shuffle, so rows that must be paired go to one task. `read` spreads them.
    """

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__(options)
        self._request = Request(options)
        self._schema = spark_schema(self._request.plan())

    @classmethod
    def name(cls) -> str:
        return "prodelta"

    def schema(self) -> StructType:
        return self._schema

    def reader(self, schema: StructType) -> DataSourceReader:
        if schema.simpleString() != self._schema.simpleString():
            raise InvalidError(
                f"the rows are {self._schema.simpleString()}, and cannot be given another schema"
            )
        return _Reader(self._request, self._schema)


class _Reader(DataSourceReader):
    def __init__(self, request: Request, schema: StructType) -> None:
        self._request = request
        self._schema = schema

    def partitions(self) -> list[InputPartition]:
        items = self._request.plan()._work_items(self._request.item_size)
        return [InputPartition(item) for item in items]

    def read(self, partition: InputPartition | None) -> Iterator[pa.RecordBatch]:
        # Where there is nothing to read, Spark still runs one task, without a work item.
        if partition is not None and partition.value is not None:
            rows = self._request.executors_table._run_work_item(partition.value)
            yield from for_spark(rows, self._schema)
