"""Records Spark's answer to each expression in answers.tsv, over the table in rows.tsv.

To add a case, put the expression on a line of its own and run this with pyspark 4.0 installed.
"""

from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

HERE = Path(__file__).parent


def lines(name: str) -> list[list[str]]:
    return [line.split("\t") for line in (HERE / name).read_text("utf-8").splitlines()]


def table(spark: SparkSession) -> DataFrame:
    columns = lines("rows.tsv")
    casts = [[f"CAST({value} AS {kind})" for value in values] for _, kind, *values in columns]
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*casts, strict=True))
    names = ", ".join(column[0] for column in columns)
    return spark.sql(f"SELECT * FROM VALUES {rows} AS data({names})")


def answer(rows: DataFrame, sql: str) -> str:
    try:
        result = rows.selectExpr(f"({sql}) AS value")
        values = [row[0] for row in result.selectExpr("CAST(value AS string)").collect()]
    except PySparkException:
        return "error"
    shown = "|".join("NULL" if value is None else value for value in values)
    return f"{result.schema[0].dataType.simpleString()}\t[{shown}]"


def main() -> None:
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.ansi.enabled", "true")
        .config("spark.sql.session.timeZone", "UTC")
        .getOrCreate()
    )
    rows = table(spark)
    answers = [f"{sql}\t{answer(rows, sql)}\n" for sql, *_ in lines("answers.tsv")]
    (HERE / "answers.tsv").write_text("".join(answers), "utf-8")


if __name__ == "__main__":
    main()
