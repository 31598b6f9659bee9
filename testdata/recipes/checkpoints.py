"""Each kind of checkpoint, holding a tombstone and followed by a commit."""

import deltalake

from testdata.spark_table import DELETION_VECTORS, SparkTable

_BY_PART = "PARTITIONED BY (part)"
_EVERY_SECOND_VERSION = {"delta.checkpointInterval": "2"}
_STRUCT_STATS_ONLY = {
    "delta.checkpoint.writeStatsAsJson": "false",
    "delta.checkpoint.writeStatsAsStruct": "true",
}


def _readings(start: int, end: int) -> str:
    return f"""
        SELECT id, int(id % 2) AS part, concat('sensor-', id) AS name,
            CAST(id / 4 AS decimal(9,2)) AS amount,
            timestamp_micros(1700000000456789 + id * 1000000) AS at,
            named_struct('day', date_add(date'2024-01-01', int(id))) AS record
        FROM range({start}, {end})"""


def _write_versions_0_to_2(t: SparkTable, properties: dict[str, str]) -> None:
    t.create(_readings(0, 8), properties, _BY_PART)
    t.insert(_readings(8, 16))
    t.sql(f"DELETE FROM {t} WHERE id = 3")
    t.save_rows()


def _append_last_version(t: SparkTable) -> None:
    t.insert(_readings(16, 20))
    t.save_rows()


def checkpoint_no_stats(t: SparkTable) -> None:
    """Asked for struct statistics alone, Spark 4.0 writes none at all."""
    _write_versions_0_to_2(t, _STRUCT_STATS_ONLY | _EVERY_SECOND_VERSION)
    _append_last_version(t)


def checkpoint_struct_stats(t: SparkTable) -> None:
    _write_versions_0_to_2(t, _STRUCT_STATS_ONLY)
    deltalake.DeltaTable(t.files.table).create_checkpoint()
    _append_last_version(t)


def checkpoint_multipart(t: SparkTable) -> None:
    with t.settings({"spark.databricks.delta.checkpoint.partSize": "3"}):
        _write_versions_0_to_2(t, _EVERY_SECOND_VERSION)
    _append_last_version(t)
    # What log clean-up does in time; it leaves the checkpoint as the only way in.
    for version in (0, 1):
        for expired in list(t.files.log.glob(f"{version:020}.*")):
            expired.unlink()


def _checkpoint_v2(t: SparkTable, top_level_format: str) -> None:
    settings = {
        "spark.databricks.delta.checkpointV2.topLevelFileFormat": top_level_format,
        "spark.databricks.delta.checkpoint.partSize": "4",
    }
    properties = {"delta.checkpointPolicy": "v2", "delta.checkpointInterval": "3"}
    with t.settings(settings):
        t.create(_readings(0, 8), properties | DELETION_VECTORS, _BY_PART)
        t.insert(_readings(8, 16))
        t.save_rows()
        t.set_properties({"delta.enableInCommitTimestamps": "true"})
        t.sql(f"DELETE FROM {t} WHERE id = 3")
        t.save_rows()
        _append_last_version(t)


def checkpoint_v2_json(t: SparkTable) -> None:
    _checkpoint_v2(t, "json")


def checkpoint_v2_parquet(t: SparkTable) -> None:
    _checkpoint_v2(t, "parquet")


RECIPES = (
    checkpoint_no_stats,
    checkpoint_struct_stats,
    checkpoint_multipart,
    checkpoint_v2_json,
    checkpoint_v2_parquet,
)
