"""Shapes, and timestamps in the legacy calendar of any zone."""

import struct

import pyarrow as pa
from table import Table


def point(x: float, y: float) -> bytes:
    return struct.pack("<BIdd", 1, 1, x, y)


def test_both_engines_read_each_others_shapes(table: Table) -> None:
    wkb = f"X'{point(1, 2).hex()}'"
    table.spark_run(
        f"CREATE TABLE {table} (id BIGINT, flat GEOMETRY(3857), round GEOGRAPHY(4326)) USING delta",
        f"INSERT INTO {table} VALUES (1, st_geomfromwkb({wkb}, 3857), st_geogfromwkb({wkb}))",
    )
    new = {"id": [2, 3], "flat": [point(3, 4), None], "round": [point(5, 6), point(7, 8)]}
    table.run("write", data=pa.table(new))
    table.run("delete", "--where=id = 3")
    theirs = table.spark_read("id", "st_asbinary(flat) AS flat", "st_asbinary(round) AS round")
    expected = [
        {"id": 1, "flat": point(1, 2), "round": point(1, 2)},
        {"id": 2, "flat": point(3, 4), "round": point(5, 6)},
    ]
    assert theirs.sort_by("id").to_pylist() == expected
    assert sorted(table.read().to_pylist(), key=lambda row: row["id"]) == expected
    table.verify()


def test_old_timestamps_are_read_as_spark_reads_them_in_any_zone(table: Table) -> None:
    days = ["0001-01-05", "1000-03-01", "1582-10-04", "1582-10-15", "1867-10-18", "1899-12-31"]
    values = ", ".join(f"(TIMESTAMP '{day} {hour}:30:00')" for day in days for hour in ("00", "23"))
    settings = table.spark.conf
    modes = [f"spark.sql.parquet.{kind}RebaseModeInWrite" for kind in ("datetime", "int96")]
    table.spark_run(f"CREATE TABLE {table} (at TIMESTAMP) USING delta")
    try:
        for mode in modes:
            settings.set(mode, "LEGACY")
        for zone in ("Europe/Amsterdam", "America/Juneau", "Asia/Kolkata", "-03:30", "GMT-03:30"):
            settings.set("spark.sql.session.timeZone", zone)
            table.spark_run(f"INSERT INTO {table} VALUES {values}")
    finally:
        settings.set("spark.sql.session.timeZone", "UTC")
        for mode in modes:
            settings.unset(mode)
    theirs = table.spark_read("unix_micros(at) AS at")["at"]
    assert sorted(table.read()["at"].cast(pa.int64()).to_pylist()) == sorted(theirs.to_pylist())
