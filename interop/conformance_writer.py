"""Does the operations of `prodelta-conformance write` with one engine (spec/conformance.md).

Usage: conformance_writer.py prodelta|deltalake|spark
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Request = dict[str, Any]
Engine = Callable[[Request], None]


class NotOfferedError(Exception):
    """The engine has no way to be asked this."""


def rows_of(request: Request) -> pa.Table:
    """The request's rows, with each variant marked as Arrow's extension type."""
    rows = pq.read_table(request["rows"])
    mark = {"ARROW:extension:name": "arrow.parquet.variant"}
    fields = [
        field.with_metadata(mark) if logged["type"] == "variant" else field
        for field, logged in zip(rows.schema, request["schema"]["fields"], strict=True)
    ]
    return pa.table(rows.columns, schema=pa.schema(fields))


def among_keys(request: Request) -> str:
    return f"id IN ({', '.join(map(str, request['keys']))})"


def quoted(name: str) -> str:
    return f"`{name}`"


@contextmanager
def prodelta() -> Iterator[Engine]:
    from command import prodelta as run
    from command import to_ipc

    def arguments(request: Request) -> list[str]:
        column = quoted(request.get("column", ""))
        match request["kind"]:
            case "create":
                options = [f"--property={k}={v}" for k, v in request["properties"].items()]
                for key, flag in [
                    ("partition_by", "--partition-by"),
                    ("cluster_by", "--cluster-by"),
                ]:
                    options += [flag, ",".join(request[key])] if request[key] else []
                return ["write", "-", "--mode=create", *options]
            case "append" | "overwrite":
                return ["write", "-", f"--mode={request['kind']}"]
            case "upsert":
                return ["upsert", "-", "--key=id"]
            case "delete":
                return ["delete", "--where", among_keys(request)]
            case "set_null":
                return ["update", "--set", f"{column} = NULL", "--where", among_keys(request)]
            case "optimize":
                return ["optimize"]
            case "restore":
                return ["restore", f"--to={request['version']}"]
            case "add_column":
                return ["alter", "add-column", column, request["type"]]
            case "drop_column":
                return ["alter", "drop-column", column]
            case "rename_column":
                return ["alter", "rename-column", column, request["to"]]
            case "widen_column":
                return ["alter", "widen-column", column, request["type"]]
            case "checkpoint":
                return ["checkpoint"]
        # `checkpoint --compact` chooses its own range of commits.
        raise NotOfferedError

    def perform(request: Request) -> None:
        command, *rest = arguments(request)
        rows = to_ipc(rows_of(request)) if "rows" in request else b""
        run(command, request["table"], *rest, stdin=rows)

    yield perform


@contextmanager
def deltalake() -> Iterator[Engine]:
    from deltalake import DeltaTable, Field, Schema, write_deltalake
    from deltalake.schema import PrimitiveType

    def perform(request: Request) -> None:
        path, kind = request["table"], request["kind"]
        if kind == "create":
            if request["cluster_by"]:
                raise NotOfferedError
            schema = Schema.from_json(json.dumps(request["schema"]))
            partitions, properties = request["partition_by"], request["properties"]
            DeltaTable.create(path, schema, partition_by=partitions, configuration=properties)
            kind = "append"
        table = DeltaTable(path)
        match kind:
            case "append" | "overwrite":
                write_deltalake(table, rows_of(request), mode=kind)
            case "upsert":
                merge = table.merge(rows_of(request), "t.id = s.id", "s", "t")
                merge.when_matched_update_all().when_not_matched_insert_all().execute()
            case "delete":
                table.delete(among_keys(request))
            case "set_null":
                table.update({quoted(request["column"]): "NULL"}, predicate=among_keys(request))
            case "optimize":
                table.optimize.compact()
            case "restore":
                table.restore(request["version"])
            case "add_column":
                table.alter.add_columns(Field(request["column"], PrimitiveType(request["type"])))
            case "checkpoint":
                table.create_checkpoint()
            case "compact_log":
                table.compact_logs(request["first"], request["last"])
            case _:
                raise NotOfferedError

    yield perform


def spark_statement(request: Request) -> str:
    """The SQL for a request whose rows, if it has any, are the view `source`."""
    table, column = f"delta.{quoted(request['table'])}", quoted(request.get("column", ""))
    match request["kind"]:
        case "create":
            clauses = [
                f"{clause} ({', '.join(map(quoted, request[key]))})"
                for key, clause in [
                    ("partition_by", "PARTITIONED BY"),
                    ("cluster_by", "CLUSTER BY"),
                ]
                if request[key]
            ]
            properties = ", ".join(f"'{k}' = '{v}'" for k, v in request["properties"].items())
            options = f"{' '.join(clauses)} TBLPROPERTIES ({properties})"
            return f"CREATE TABLE {table} USING delta {options} AS SELECT * FROM source"
        case "append":
            return f"INSERT INTO {table} SELECT * FROM source"
        case "overwrite":
            return f"INSERT OVERWRITE {table} SELECT * FROM source"
        case "upsert":
            clauses = ["WHEN MATCHED THEN UPDATE SET *", "WHEN NOT MATCHED THEN INSERT *"]
            return f"MERGE INTO {table} t USING source s ON t.id = s.id {' '.join(clauses)}"
        case "delete":
            return f"DELETE FROM {table} WHERE {among_keys(request)}"
        case "set_null":
            return f"UPDATE {table} SET {column} = NULL WHERE {among_keys(request)}"
        case "optimize":
            return f"OPTIMIZE {table}"
        case "restore":
            return f"RESTORE TABLE {table} TO VERSION AS OF {request['version']}"
        case "add_column":
            return f"ALTER TABLE {table} ADD COLUMN {column} {request['type']}"
        case "drop_column":
            return f"ALTER TABLE {table} DROP COLUMN {column}"
        case "rename_column":
            return f"ALTER TABLE {table} RENAME COLUMN {column} TO {quoted(request['to'])}"
        case "widen_column":
            return f"ALTER TABLE {table} ALTER COLUMN {column} TYPE {request['type']}"
    raise NotOfferedError


@contextmanager
def spark() -> Iterator[Engine]:
    from pyspark.sql.types import StructType
    from spark_session import spark_session

    def perform(request: Request) -> None:
        if request["kind"] == "checkpoint":
            # No statement asks for a checkpoint.
            jvm: Any = session._jvm
            logs = jvm.org.apache.spark.sql.delta.DeltaLog
            logs.forTable(session._jsparkSession, request["table"]).checkpoint()
            return
        if "rows" in request:
            reader = session.read.schema(StructType.fromJson(request["schema"]))
            reader.parquet(request["rows"]).createOrReplaceTempView("source")
        session.sql(spark_statement(request)).collect()

    with spark_session() as session:
        yield perform


ENGINES: dict[str, Callable[[], AbstractContextManager[Engine]]] = {
    "prodelta": prodelta,
    "deltalake": deltalake,
    "spark": spark,
}


def reply(perform: Engine, request: Request) -> dict[str, str]:
    try:
        perform(request)
    except NotOfferedError:
        return {"status": "not_offered"}
    except Exception as error:
        return {"status": "refused", "message": str(error)}
    return {"status": "ok"}


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in ENGINES:
        sys.exit(__doc__)
    with ENGINES[sys.argv[1]]() as perform:
        for line in sys.stdin:
            print(json.dumps(reply(perform, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
