"""Features that a reader can ignore and a writer must honour."""

from delta.tables import DeltaTable, IdentityGenerator

from testdata.spark_table import SparkTable


def generated_columns(t: SparkTable) -> None:
    (
        DeltaTable.create(t.spark)
        .location(str(t.files.table))
        .addColumn("id", "bigint", generatedAlwaysAs=IdentityGenerator(start=100, step=10))
        .addColumn("at", "timestamp", nullable=False)
        .addColumn("day", "date", generatedAlwaysAs="CAST(at AS DATE)")
        .addColumn("amount", "int")
        .addColumn("doubled", "int", generatedAlwaysAs="amount * 2")
        .addColumn("status", "string")
        .partitionedBy("day")
        .property("delta.feature.allowColumnDefaults", "supported")
        .execute()
    )
    t.sql(f"ALTER TABLE {t} ALTER COLUMN status SET DEFAULT 'new'")
    t.sql(f"ALTER TABLE {t} ADD CONSTRAINT positive_amount CHECK (amount > 0)")
    t.insert("""(at, amount)
        SELECT timestamp_seconds(1700000000 + id * 10000), int(id) + 1 FROM range(8)""")
    t.save_rows()


def liquid_clustering(t: SparkTable) -> None:
    points = "SELECT id, int(id * 7 % 10) AS x, concat('y-', id % 4) AS y FROM range({}, {})"
    t.create(points.format(0, 12), layout="CLUSTER BY (x, y)")
    t.insert(points.format(12, 24))
    t.sql(f"OPTIMIZE {t}")
    t.save_rows()


RECIPES = (generated_columns, liquid_clustering)
