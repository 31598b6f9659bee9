"""Delta on Spark for small local tables, in the environment that `interop/install` makes."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalogImplementation": "in-memory",
    "spark.sql.session.timeZone": "UTC",
}

_LOOPBACK_ONLY = {
    "spark.master": "local[1]",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}

# On tiny tables the time goes to scheduling tasks and compiling code, not to rows.
_CHEAP = {
    "spark.sql.shuffle.partitions": "1",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.driver.memory": "2g",
}

_JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:+UseSerialGC",
    "-Duser.timezone=UTC",
)


@contextmanager
def spark_session(settings: Mapping[str, str] | None = None) -> Iterator[SparkSession]:
    """Run Spark in UTC, with `settings` on top of the defaults. Starting is slow: share one."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    with tempfile.TemporaryDirectory(prefix="spark-") as scratch:
        builder = SparkSession.Builder().config(
            map={
                **_DELTA,
                **_LOOPBACK_ONLY,
                **_CHEAP,
                "spark.driver.extraClassPath": _class_path(),
                "spark.driver.extraJavaOptions": " ".join(_JVM_OPTIONS),
                "spark.sql.warehouse.dir": str(Path(scratch, "warehouse")),
                "spark.local.dir": str(Path(scratch, "local")),
                **(settings or {}),
            }
        )
        spark = builder.getOrCreate()
        spark.sparkContext.setLogLevel("ERROR")
        try:
            yield spark
        finally:
            spark.stop()


def _class_path() -> str:
    directory = Path(sys.prefix, "jars")
    jars = sorted(directory.glob("*.jar"))
    if not jars:
        raise FileNotFoundError(
            f"no jars in {directory}: run `interop/install DIR`, then use DIR/bin/python"
        )
    return os.pathsep.join(map(str, jars))
