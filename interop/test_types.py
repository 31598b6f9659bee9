"""Values keep their meaning between us and Spark: in files, as partitions and in statistics."""

import json
from functools import reduce

import pyarrow as pa
import pytest
from table import Table, rows
from values import EVERY_TYPE, PRIMITIVES

PARTITIONS = PRIMITIVES.column_names[1:]


@pytest.mark.parametrize(
    ("data", "flag"),
    [
        (EVERY_TYPE, "--property=delta.columnMapping.mode=id"),
        (PRIMITIVES, f"--partition-by={','.join(PARTITIONS)}"),
    ],
    ids=["in files", "as partitions"],
)
def test_values_round_trip(table: Table, data: pa.Table, flag: str) -> None:
    table.run("write", flag, data=data)
    table.run("checkpoint")
    assert rows(table.spark_read()) == rows(data)

    table.spark_run(f"INSERT INTO {table} SELECT * FROM {table}")
    table.spark_checkpoint()
    assert rows(table.read()) == rows(pa.concat_tables([data, data]))

    table.run("optimize")
    assert rows(table.spark_read()) == rows(pa.concat_tables([data, data]))
    table.verify()


def test_variants_round_trip(table: Table) -> None:
    documents = ['{"a":[1,2.5,null],"b":"雪"}', "null", "7", None]
    values = ", ".join(f"({id}, {repr(d) if d else 'NULL'})" for id, d in enumerate(documents))
    table.spark_run(
        f"CREATE TABLE {table} USING delta AS SELECT id, parse_json(d) AS v, "
        f"array(parse_json(d)) AS vs FROM VALUES {values} AS t(id, d)"
    )
    table.run("update", "--set=id = id + 10", "--where=id = 0")
    copy = Table(table.spark, table.path.with_name("copy"))
    copy.run("write", data=table.read())
    copy.spark_run(f"UPDATE {copy} SET id = 0 WHERE id = 10")
    copy.spark_checkpoint()
    copy.run("delete", "--where=id = 2")

    # As text, since PySpark cannot turn a null variant into Arrow.
    read = copy.spark_read("id", "to_json(v) AS v", "to_json(vs[0]) AS element").sort_by("id")
    assert read["v"].to_pylist() == read["element"].to_pylist() == [*documents[:2], None]
    copy.verify()


# Each is true of some row that lies at the edge of its file's statistics.
EDGES = [
    "i64 > 9223372036854775806",
    "i64 < -9223372036854775807",
    "f32 = float('NaN')",
    "f32 = float(3.4)",
    "f32 < -1e38",
    "f64 > double('Infinity')",
    "f64 = 0",
    "f64 = 4.9e-324",
    "finite > 1e308",
    "point.x > 5",
    "point.x IS NULL",
    "d18 = 999999999999999998",
    "d18 < -999999999999999998",
    "d38 = 9999999999999999999999999999.9999999998",
    "d38 = 0.0000000001",
    "prose = concat(repeat('a', 32), '雪')",
    "prose = repeat('a', 33)",
    "prose = concat(repeat('a', 31), '😀😀')",
    "prose > '😀'",
    "prose = ''",
    "day = DATE'1582-10-10'",
    "instant = TIMESTAMP'1582-10-10 12:00:00'",
    "instant = TIMESTAMP'1969-12-31 23:59:59.999999'",
    "instant = TIMESTAMP'2026-03-01 00:00:00.456789'",
    "instant > TIMESTAMP'9999-12-31 23:59:59.9999'",
    "clock = TIMESTAMP_NTZ'2026-03-01 00:00:00.456789'",
    "clock < TIMESTAMP_NTZ'0001-01-02 00:00:00'",
]


def found_by_spark(table: Table) -> set[tuple[str, int]]:
    frame = table.spark.table(str(table))
    filtered = (frame.where(e).selectExpr(json.dumps(e, ensure_ascii=False), "id") for e in EDGES)
    return {(edge, id) for edge, id in reduce(lambda a, b: a.union(b), filtered).collect()}


def test_spark_skips_no_row_on_our_statistics(table: Table) -> None:
    # Rows 0 and 1 share a file, so that NaN lies beside a number.
    for start, count in [(0, 2), (2, 1), (3, 1), (4, 1), (5, 1)]:
        table.run("write", data=EVERY_TYPE.slice(start, count))
    table.run("checkpoint")
    frame = table.spark.table(str(table))
    assert len(frame.where("d18 = 999999999999999998").inputFiles()) == 1, "Spark skips nothing"

    # In a projection, a predicate is evaluated on every row.
    truth = frame.selectExpr("id", f"array({', '.join(EDGES)})").collect()
    wanted = {(edge, id) for id, held in truth for edge, h in zip(EDGES, held, strict=True) if h}
    assert {edge for edge, _ in wanted} == set(EDGES)
    # Spark's Parquet filters lose the days that the Julian calendar lacks. They do so in its own
    # files too, once those have no INT96.
    theirs = Table(table.spark, table.path.with_name("theirs"))
    repeated = frame.selectExpr("*", "explode(sequence(1, 50)) AS copy").drop("copy")
    table.spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    repeated.write.option("maxRecordsPerFile", 50).format("delta").save(str(theirs.path))
    table.spark.conf.unset("spark.sql.parquet.outputTimestampType")
    lost = wanted - found_by_spark(table)
    assert lost <= wanted - found_by_spark(theirs)
    assert all("1582" in edge for edge, _ in lost)

    # Spark answers these from the statistics alone, if every file has them.
    extremes = table.spark_read("count(*)", "min(i64)", "min(f32)", "max(f32)", "max(f64)")
    assert [str(column[0]) for column in extremes] == ["6", str(-(2**63)), "-inf", "nan", "nan"]
