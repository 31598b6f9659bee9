"""Every type, in the ways Spark can spell it in Parquet files and partition values."""

import re
import shutil

from testdata.spark_table import SparkTable
from testdata.table_files import TableFiles

# Per column: its type, then the lowest, the highest and awkward values. A null follows them.
_PRIMITIVES = {
    "bool": ("boolean", ["false", "true"]),
    "i8": ("tinyint", ["-128", "127", "0"]),
    "i16": ("smallint", ["-32768", "32767", "0"]),
    "i32": ("int", ["-2147483648", "2147483647", "0"]),
    "i64": ("bigint", ["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    "f32": ("float", ["-Infinity", "Infinity", "NaN", "-0.0", "0.0", "3.4", "1.4E-45"]),
    "f64": ("double", ["-Infinity", "Infinity", "NaN", "-0.0", "0.0", "0.1", "4.9E-324"]),
    "dec9": ("decimal(9,2)", ["-9999999.99", "9999999.99", "1.50", "0"]),
    "dec18": ("decimal(18,0)", ["-" + "9" * 18, "9" * 18, "-1"]),
    "dec38": ("decimal(38,10)", [f"-{'9' * 28}.{'9' * 10}", f"{'9' * 28}.{'9' * 10}", "1E-10"]),
    "str": ("string", ["", "🦀" * 33, "a" * 40, "naïve 東京", "null"]),
    "bin": ("binary", ["", "ÿ", "bytes"]),
    "day": ("date", ["0001-01-01", "9999-12-31", "1969-12-31", "2024-02-29"]),
    **{
        name: (
            kind,
            [
                "0001-01-01 00:00:00",
                "9999-12-31 23:59:59.999999",
                "1969-12-31 23:59:59.999999",
                "2024-02-29 12:34:56.456789",
            ],
        )
        for name, kind in (("ts", "timestamp"), ("ntz", "timestamp_ntz"))
    },
}


def _primitive_rows() -> str:
    def column(name: str, kind: str, values: list[str]) -> str:
        texts = ", ".join(f"'{value}'" for value in values)
        return f"CAST(get(array({texts}), int(id)) AS {kind}) AS {name}"

    columns = ", ".join(column(name, *spec) for name, spec in _PRIMITIVES.items())
    return f"SELECT id, {columns} FROM range(8)"


def _nested_rows() -> str:
    def null_or_empty_or(value: str, empty: str) -> str:
        return f"CASE id WHEN 5 THEN NULL WHEN 6 THEN {empty} ELSE {value} END"

    primitives = ", ".join(_PRIMITIVES)
    return f"""
        SELECT id, {", ".join(name for name in _PRIMITIVES if name != "bin")},
            if(id = 3, X'00FF80', bin) AS bin,
            if(id = 5, NULL, struct({primitives})) AS record,
            {null_or_empty_or("array(i32, NULL, 7)", "array()")} AS list,
            {null_or_empty_or("array(array(ts, NULL), array(), NULL)", "array()")} AS lists,
            {null_or_empty_or("array(struct(dec9, ntz), NULL)", "array()")} AS records,
            array(struct(str)) AS one_field_records,
            {null_or_empty_or("map('x', f64, 'none', NULL)", "map()")} AS dict,
            map(struct(id), map(id, array(struct(day, dec38)))) AS deep
        FROM ({_primitive_rows()})"""


def all_types(t: SparkTable) -> None:
    with t.settings({"spark.sql.parquet.outputTimestampType": "INT96"}):
        t.create(_nested_rows())
    t.save_rows()


def legacy_layout(t: SparkTable) -> None:
    # Only lists whose elements cannot be null get two levels, and Delta makes every element
    # nullable before it writes. So write plain Parquet and convert it.
    rows = t.spark.sql(f"""
        SELECT *, array(id, 1) AS two_level, array(array(id), array(1L, 2L)) AS two_level_lists,
            array(struct(id), named_struct('id', 1L)) AS two_level_records
        FROM ({_nested_rows()})""")
    with t.settings({"spark.sql.parquet.writeLegacyFormat": "true"}):
        rows.write.parquet(str(t.files.table))
    (t.files.table / "_SUCCESS").unlink()
    t.sql(f"CONVERT TO DELTA parquet.`{t.files.table}`")
    t.save_rows()


def codecs(t: SparkTable) -> None:
    for index, codec in enumerate(("none", "snappy", "gzip", "lz4", "lz4_raw", "zstd")):
        write = t.insert if index else t.create
        with t.settings({"spark.sql.parquet.compression.codec": codec}):
            write(f"""
                SELECT id + {5 * index} AS id, '{codec}' AS codec,
                    repeat('ab', 20 + int(id)) AS text
                FROM range(5)""")
    t.save_rows()


def partition_types(t: SparkTable) -> None:
    t.create(_primitive_rows(), layout=f"PARTITIONED BY ({', '.join(_PRIMITIVES)})")
    t.save_rows()
    _flatten_directories(t.files)


def _flatten_directories(files: TableFiles) -> None:
    """A directory level per column is too long for Windows, and only the log's values count."""
    for directory in list(files.table.glob("*=*")):
        for data in list(directory.rglob("*.parquet")):
            data.rename(files.table / data.name)
        shutil.rmtree(directory)
    for log_file in files.log.glob("0*"):
        log_file.write_bytes(re.sub(rb'("path":")[^"]*/', rb"\1", log_file.read_bytes()))


def partition_strings(t: SparkTable) -> None:
    t.create(
        r"""
        SELECT id, key, timestamp'2024-03-01 08:30:00.25' AS at FROM VALUES
            (0, 'plain'), (1, ''), (2, NULL), (3, 'null'), (4, 'a b'), (5, 'a+b'), (6, 'a/b'),
            (7, 'a=b'), (8, 'a%20b'), (9, '100%'), (10, 'a:b?c#d*'), (11, 'it\'s "so"'),
            (12, 'back\\slash'), (13, 'two\nlines'), (14, '東京🦀'), (15, ' [x]{y}&;'),
            (16, '__HIVE_DEFAULT_PARTITION__')
        AS rows(id, key)""",
        layout="PARTITIONED BY (key, at)",
    )
    t.save_rows()
    t.sql(f"DELETE FROM {t} WHERE key IN ('a b', 'a%20b')")
    t.save_rows()


def ancient_dates(t: SparkTable) -> None:
    moments = """array('0001-01-01 00:00:00', '1000-01-01 00:00:00', '1000-03-01 12:00:00.000001',
        '1582-10-04 23:59:59.999999', '1582-10-15 00:00:00', '1800-06-15 06:30:00',
        '1899-12-31 23:59:59', '2024-02-29 12:00:00')"""
    files = (("LEGACY", "INT96"), ("LEGACY", "TIMESTAMP_MICROS"), ("CORRECTED", "INT96"))
    for index, (mode, encoding) in enumerate(files):
        write = t.insert if index else t.create
        settings = {
            "spark.sql.parquet.datetimeRebaseModeInWrite": mode,
            "spark.sql.parquet.int96RebaseModeInWrite": mode,
            "spark.sql.parquet.outputTimestampType": encoding,
        }
        with t.settings(settings):
            write(f"""
                SELECT pos + {10 * index} AS id, text, date(text) AS day, timestamp(text) AS ts,
                    CAST(text AS timestamp_ntz) AS ntz,
                    array(named_struct('day', date(text), 'ts', timestamp(text))) AS nested
                FROM (SELECT posexplode({moments}) AS (pos, text))""")
    t.save_rows()


def variant(t: SparkTable) -> None:
    t.create("""
        SELECT id, v, struct(v AS inner) AS record, array(v, NULL) AS list, map('k', v) AS dict
        FROM VALUES
            (0, parse_json('{"b": [1, 2.50, {"c": null}], "a": "東京"}')),
            (1, parse_json('[]')), (2, parse_json('{}')), (3, parse_json('null')), (4, NULL),
            (5, parse_json('true')), (6, parse_json('-9007199254740993')),
            (7, parse_json('1e300')), (8, CAST(repeat('long', 20) AS variant)),
            (9, CAST(date'2024-02-29' AS variant)), (10, CAST(X'00FF' AS variant)),
            (11, CAST(timestamp'2024-02-29 12:34:56.456789' AS variant)),
            (12, CAST(timestamp_ntz'2024-02-29 12:34:56.456789' AS variant)),
            (13, CAST(float(1.5) AS variant))
        AS rows(id, v)""")
    t.save_rows()


def void_column(t: SparkTable) -> None:
    rows = t.spark.sql("""
        SELECT id, NULL AS nothing, named_struct('n', id, 'nothing', NULL) AS record
        FROM range(4)""")
    rows.write.format("delta").save(str(t.files.table))
    # Spark 4.0 hides void columns when it reads; the protocol wants them back as nulls.
    t.files.save_answer("v0", rows.toArrow())


RECIPES = (
    all_types,
    legacy_layout,
    codecs,
    partition_types,
    partition_strings,
    ancient_dates,
    variant,
    void_column,
)
