"""Rules about rows, which each engine must enforce whichever of them declared it."""

import json
from datetime import date

import pyarrow as pa
import pytest
from delta.tables import DeltaTable, IdentityGenerator
from ledger import accounts, to_arrow
from pyspark.sql.types import LongType, StructField, StructType
from table import Table


def orders(names: list[str | None], **columns: list[object]) -> pa.Table:
    return pa.table({"name": pa.array(names, pa.string()), **columns})


def test_columns_that_spark_declares(table: Table) -> None:
    (
        DeltaTable.create(table.spark)
        .location(str(table.path))
        .addColumn("serial", LongType(), generatedAlwaysAs=IdentityGenerator(start=100, step=-3))
        .addColumn("name", "VARCHAR(5)", nullable=False)
        .addColumn("day", "DATE")
        .addColumn("month", "STRING", generatedAlwaysAs="date_format(day, 'yyyy-MM')")
        .addColumn("count", "BIGINT")
        .addColumn("twice", "BIGINT", generatedAlwaysAs="count * 2")
        .partitionedBy("month")
        .property("delta.feature.allowColumnDefaults", "supported")
        .property("delta.enableDeletionVectors", "true")
        .execute()
    )
    table.spark_run(
        f"ALTER TABLE {table} ALTER COLUMN count SET DEFAULT 2 + 2",
        f"ALTER TABLE {table} ADD CONSTRAINT positive CHECK (count > 0)",
    )
    march, april = date(2026, 3, 1), date(2026, 4, 30)
    table.run("write", data=orders(["a", "b"], day=[march, None]))
    table.run("update", "--set=day = DATE'2026-04-30'", "--set=count = 5", "--where=name = 'a'")
    table.refuses("NOT NULL", "write", data=orders([None]))
    table.refuses("varchar", "write", data=orders(["too long"]))
    table.refuses("positive", "update", "--set=count = 0")
    table.refuses("twice", "write", data=orders(["x"], count=[1], twice=[3]))
    table.refuses("identity", "write", data=orders(["x"], serial=[1]))

    table.spark_run(f"INSERT INTO {table} (name, day) VALUES ('c', DATE'2026-03-01')")
    table.spark_checkpoint()
    table.run("upsert", "--key=name", data=orders(["c", "d"], count=[7, 8]))

    read = sorted(table.assert_agreement().to_pylist(), key=lambda row: row["name"])
    assert [tuple(row.values()) for row in read] == [
        (100, "a", april, "2026-04", 5, 10),
        (97, "b", None, None, 4, 8),
        (94, "c", march, "2026-03", 7, 14),
        (91, "d", None, None, 8, 16),
    ]
    table.verify()


def test_rules_that_we_declare(table: Table) -> None:
    table.run("write", "--property=delta.appendOnly=true", data=orders(["a"], count=[1]))
    table.run("alter", "set-not-null", "name")
    table.run("alter", "add-constraint", "positive", "count > 0")
    table.run("alter", "set-default", "count", "2 + 2")

    for statement, cause in [
        (f"INSERT INTO {table} VALUES (NULL, 1)", "DELTA_NOT_NULL_CONSTRAINT_VIOLATED"),
        (f"INSERT INTO {table} VALUES ('x', 0)", "CHECK constraint positive"),
        (f"DELETE FROM {table}", "DELTA_CANNOT_MODIFY_APPEND_ONLY"),
    ]:
        with pytest.raises(Exception, match=cause):
            table.spark_run(statement)
    table.spark_run(f"INSERT INTO {table} (name) VALUES ('b')")
    table.spark_checkpoint()

    table.refuses("append-only", "delete", "--where=name = 'b'")
    table.refuses("append-only", "write", "--mode=overwrite", data=orders(["x"]))
    table.run("write", data=orders(["c"]))
    table.run("optimize")
    read = {row["name"]: row["count"] for row in table.assert_agreement().to_pylist()}
    assert read == {"a": 1, "b": 4, "c": 4}
    table.verify()


def test_an_invariant(table: Table) -> None:
    invariant = json.dumps({"expression": {"expression": "amount < 100"}})
    amount = StructField("amount", LongType(), metadata={"delta.invariants": invariant})
    create = DeltaTable.create(table.spark).location(str(table.path))
    create.addColumns(StructType([amount])).execute()

    table.run("write", "--merge-schema", data=to_arrow(accounts([1])))
    table.refuses("invariant", "update", "--set=amount = 100")
    with pytest.raises(Exception, match="amount < 100"):
        table.spark_run(f"INSERT INTO {table} VALUES (100, 2, 'north')")
