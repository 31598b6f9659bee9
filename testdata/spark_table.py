"""The verbs that recipes use to change a table through Spark and record its answers."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from testdata.table_files import TableFiles

CHANGE_FEED = {"delta.enableChangeDataFeed": "true"}
DELETION_VECTORS = {"delta.enableDeletionVectors": "true"}
ROW_TRACKING = {"delta.enableRowTracking": "true"}


@dataclass(frozen=True)
class SparkTable:
    """Formats as the table's name in SQL."""

    spark: SparkSession
    files: TableFiles

    def __str__(self) -> str:
        return f"delta.`{self.files.table}`"

    def sql(self, statement: str) -> None:
        self.spark.sql(statement)

    def create(
        self, query: str, properties: Mapping[str, str] | None = None, layout: str = ""
    ) -> None:
        """Commit version 0 with the rows of `query`. `layout` partitions or clusters them."""
        clause = _properties_clause(properties) if properties else ""
        self.sql(f"CREATE TABLE {self} USING delta {layout} {clause} AS {query}")

    def insert(self, query: str) -> None:
        self.sql(f"INSERT INTO {self} {query}")

    def set_properties(self, properties: Mapping[str, str]) -> None:
        self.sql(f"ALTER TABLE {self} SET {_properties_clause(properties)}")

    @contextmanager
    def settings(self, settings: Mapping[str, str]) -> Iterator[None]:
        for key, value in settings.items():
            self.spark.conf.set(key, value)
        try:
            yield
        finally:
            for key in settings:
                self.spark.conf.unset(key)

    def save_rows(self, *, row_tracking: bool = False) -> None:
        """Record the rows of the latest version."""
        columns = ["*"]
        if row_tracking:
            columns += [
                "_metadata.row_id AS _row_id",
                "_metadata.row_commit_version AS _row_commit_version",
            ]
        rows = self.spark.read.format("delta").load(str(self.files.table)).selectExpr(*columns)
        self._save(f"v{self.files.latest_version()}", rows, order=["id"])

    def save_feed(self, first: int, last: int) -> None:
        changes = (
            self.spark.read.format("delta")
            .options(readChangeFeed=True, startingVersion=first, endingVersion=last)
            .load(str(self.files.table))
            .drop("_commit_timestamp")
        )
        self._save(f"feed-{first}-{last}", changes, order=["_commit_version", "id", "_change_type"])

    def _save(self, name: str, frame: DataFrame, order: Sequence[str]) -> None:
        # Through a file, because `toArrow` fails on a null variant.
        with (
            tempfile.TemporaryDirectory() as scratch,
            self.settings({"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}),
        ):
            frame.write.mode("overwrite").parquet(scratch)
            rows = pq.read_table(scratch).sort_by([(column, "ascending") for column in order])
        schema = pa.schema(_with_metadata_first(field) for field in rows.schema)
        self.files.save_answer(name, rows.cast(schema))


def _properties_clause(properties: Mapping[str, str]) -> str:
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    return f"TBLPROPERTIES ({pairs})"


def _with_metadata_first(field: pa.Field) -> pa.Field:
    """Spark stores a variant as (value, metadata); the Parquet spec has the other order."""
    kind = field.type
    if pa.types.is_struct(kind):
        is_variant = [child.name for child in kind] == ["value", "metadata"]
        children = [_with_metadata_first(child) for child in kind]
        kind = pa.struct(children[::-1] if is_variant else children)
    elif pa.types.is_map(kind):
        kind = pa.map_(kind.key_field, _with_metadata_first(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_with_metadata_first(kind.value_field))
    return field.with_type(kind).remove_metadata()
