"""One table, as prodelta and as Spark see it."""

# ruff: noqa: ANN401 - JSON and the JVM's objects have no static types.

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from command import CommandError, prodelta, to_ipc
from pyspark.sql import SparkSession

ROW_IDS = ("_metadata.row_id AS _row_id", "_metadata.row_commit_version AS _row_commit_version")


def rows(data: pa.Table) -> list[str]:
    """Rows in a form to compare: their order does not count, NaN equals NaN, and -0.0 is not 0."""
    return sorted(map(repr, _in_utc(data).to_pylist()))


def _in_utc(data: pa.Table) -> pa.Table:
    """Engines name the zone of a timestamp differently."""
    utc = pa.timestamp("us", "UTC")
    fields = (f.with_type(utc) if getattr(f.type, "tz", None) else f for f in data.schema)
    return data.cast(pa.schema(fields))


def property_flags(properties: Mapping[str, str]) -> list[str]:
    return [f"--property={key}={value}" for key, value in properties.items()]


def property_clause(properties: Mapping[str, str]) -> str:
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    return f"TBLPROPERTIES ({pairs})"


class Table:
    """Methods that start with `spark` ask Spark, and the others prodelta."""

    def __init__(self, spark: SparkSession, path: Path) -> None:
        self.spark = spark
        self.path = path

    def __str__(self) -> str:
        """The table's name in Spark SQL."""
        return f"delta.`{self.path}`"

    def run(self, command: str, *arguments: str, data: pa.Table | None = None) -> bytes:
        """Runs `prodelta COMMAND TABLE ARGUMENTS`, with `data` as its input file."""
        if data is None:
            return prodelta(*command.split(), self.path, *arguments)
        stdin = to_ipc(data)
        return prodelta(command, self.path, "-", "--input-format=arrow", *arguments, stdin=stdin)

    def refuses(
        self, cause: str, command: str, *arguments: str, data: pa.Table | None = None
    ) -> None:
        """Checks that a command fails with a message that matches `cause`, and commits nothing."""
        version = self.version()
        with pytest.raises(CommandError, match=cause) as failure:
            self.run(command, *arguments, data=data)
        assert failure.value.status == 1
        assert self.version() == version

    def report(self, command: str, *arguments: str) -> Any:
        return json.loads(self.run(command, *arguments, "--json"))

    def read(self, command: str = "scan", *arguments: str) -> pa.Table:
        return pa.ipc.open_stream(self.run(command, *arguments, "--format=arrow")).read_all()

    def version(self) -> int:
        return int(self.report("info")["version"])

    def verify(self) -> None:
        self.run("verify", "--deep")

    def spark_sql(self, sql: str) -> pa.Table:
        return self.spark.sql(sql).toArrow()

    def spark_run(self, *statements: str) -> None:
        for statement in statements:
            self.spark.sql(statement)

    def spark_read(self, *columns: str) -> pa.Table:
        return self.spark_sql(f"SELECT {', '.join(columns or ['*'])} FROM {self}")

    def spark_checkpoint(self) -> None:
        """Spark validates the checksum before it writes a checkpoint."""
        self._spark_log().checkpoint(self._spark_snapshot(), self._none())

    def spark_validate_checksum(self) -> None:
        snapshot = self._spark_snapshot()
        # Spark passes over a .crc that it cannot parse.
        assert snapshot.checksumOpt().isDefined()
        assert snapshot.validateChecksum(getattr(snapshot, "validateChecksum$default$1")())

    def spark_forget(self) -> None:
        """Makes Spark load the table afresh, from the newest checkpoint."""
        self._jvm().org.apache.spark.sql.delta.DeltaLog.clearCache()

    def assert_agreement(self, *, row_ids: bool = False) -> pa.Table:
        """Checks that both engines read the same rows, and returns them."""
        ours = self.read("scan", *(["--row-ids"] if row_ids else []))
        assert rows(self.spark_read("*", *(ROW_IDS if row_ids else ()))) == rows(ours)
        return ours

    def _jvm(self) -> Any:
        return self.spark._jvm

    def _none(self) -> Any:
        return self._jvm().scala.Option.empty()

    def _spark_log(self) -> Any:
        delta = self._jvm().org.apache.spark.sql.delta
        return delta.DeltaLog.forTable(self.spark._jsparkSession, str(self.path))

    def _spark_snapshot(self) -> Any:
        return self._spark_log().update(False, self._none(), self._none())
