"""One Spark session for the whole suite, and a folder for each test's table."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

pytest.register_assert_rewrite("table", "ledger")

from spark_session import spark_session  # noqa: E402
from table import Table  # noqa: E402

_STRICT = {
    # Before and after each of its commits, Spark compares the .crc with a replay of the log.
    "spark.databricks.delta.incremental.commit.verify": "true",
    "spark.databricks.delta.checksum.mismatch.fatal": "true",
    "spark.databricks.delta.checkpoint.exceptionThrowing.enabled": "true",
}

_PREVIEWS = {
    "spark.databricks.delta.changelogV2.enabled": "true",
    "spark.databricks.delta.geo.preview.enabled": "true",
    "spark.sql.geospatial.enabled": "true",
}


@pytest.fixture(scope="session")
def spark() -> Iterator[SparkSession]:
    with spark_session(_STRICT | _PREVIEWS) as session:
        yield session


@pytest.fixture
def table(spark: SparkSession, tmp_path: Path) -> Table:
    """A table that does not exist yet."""
    return Table(spark, tmp_path / "table")
