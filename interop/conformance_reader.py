"""Answers the requests of `prodelta-conformance run` with another engine (spec/conformance.md).

Usage: conformance_reader.py spark|deltalake|duckdb
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pyarrow as pa

Request = dict[str, Any]
# None if the engine has no way to be asked.
Engine = Callable[[Request], pa.Table | None]


@contextmanager
def spark() -> Iterator[Engine]:
    from pyspark.sql.functions import to_json
    from pyspark.sql.types import VariantType
    from spark_session import spark_session

    def read(request: Request) -> pa.Table | None:
        reader = session.read.format("delta")
        if request["kind"] == "rows":
            reader = reader.options(versionAsOf=request["version"])
        elif request["kind"] == "change_data_feed":
            versions = {"startingVersion": request["first"], "endingVersion": request["last"]}
            reader = reader.options(readChangeFeed=True, **versions)
        else:
            return None
        rows = reader.load(request["table"])
        # `toArrow` fails on a null variant.
        for field in rows.schema:
            if field.dataType == VariantType():
                rows = rows.withColumn(field.name, to_json(rows[field.name]))
        return rows.toArrow()

    # As by default. Without it, Spark fails on a variant in a file with a deletion vector.
    with spark_session({"spark.sql.codegen.wholeStage": "true"}) as session:
        yield read


@contextmanager
def deltalake() -> Iterator[Engine]:
    from deltalake import DeltaTable

    def read(request: Request) -> pa.Table | None:
        if request["kind"] == "rows":
            return pa.table(DeltaTable(request["table"], version=request["version"]).scan())
        if request["kind"] == "change_data_feed":
            table = DeltaTable(request["table"], version=request["last"])
            return pa.table(table.load_cdf(request["first"], request["last"]).read_all())
        return None

    yield read


@contextmanager
def duckdb() -> Iterator[Engine]:
    from duckdb import connect
    from duckdb_extensions import import_extension

    def read(request: Request) -> pa.Table | None:
        if request["kind"] != "rows":
            return None
        scan = "SELECT * FROM delta_scan($table, version = $version)"
        rows = connection.sql(scan, params={key: request[key] for key in ("table", "version")})
        columns = []
        for name, kind in zip(rows.columns, rows.types, strict=True):
            quoted = '"' + name.replace('"', '""') + '"'
            as_json = f"CASE WHEN {quoted} IS NOT NULL THEN {quoted}::JSON END AS {quoted}"
            columns.append(as_json if str(kind) == "VARIANT" else quoted)
        return rows.project(", ".join(columns)).to_arrow_table()

    with tempfile.TemporaryDirectory() as extensions:
        settings = {"extension_directory": extensions, "autoinstall_known_extensions": "false"}
        with connect(config={**settings}) as connection:
            import_extension("delta", con=connection)
            connection.execute("LOAD delta; SET TimeZone = 'UTC'")
            yield read


ENGINES: dict[str, Callable[[], AbstractContextManager[Engine]]] = {
    "spark": spark,
    "deltalake": deltalake,
    "duckdb": duckdb,
}


def answer(read: Engine, request: Request) -> dict[str, str]:
    try:
        rows = read(request)
    except Exception as error:
        return {"status": "refused", "message": str(error)}
    if rows is None:
        return {"status": "not_offered"}
    with pa.ipc.new_stream(request["output"], rows.schema) as output:
        output.write_table(rows)
    return {"status": "ok"}


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in ENGINES:
        sys.exit(__doc__)
    with ENGINES[sys.argv[1]]() as read:
        for line in sys.stdin:
            print(json.dumps(answer(read, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
