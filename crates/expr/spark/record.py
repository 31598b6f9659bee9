"""Records Spark's answer to each expression in answers.tsv, over the table in rows.tsv.

To add a case, put the expression on a line of its own and run this with pyspark 4.2 installed.
Lines that have an answer keep it, unless `--all` is given. The cause of each error is printed.
"""

import logging
import sys
from pathlib import Path

from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped,unused-ignore]
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

HERE = Path(__file__).parent
ONE_LINE = str.maketrans({"\t": "␉", "\n": "␊", "\r": "␍", "\0": "␀"})


def lines(name: str) -> list[list[str]]:
    text = (HERE / name).read_text("utf-8")
    return [line.split("\t") for line in text.split("\n") if line]


def table(spark: SparkSession) -> DataFrame:
    columns = lines("rows.tsv")
    casts = [[f"CAST({value} AS {kind})" for value in values] for _, kind, *values in columns]
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*casts, strict=True))
    names = ", ".join(column[0] for column in columns)
    return spark.sql(f"SELECT * FROM VALUES {rows} AS data({names})")


def answer(rows: DataFrame, sql: str) -> list[str]:
    """The type and each row's value, or one value if all rows have the same."""
    try:
        result = rows.selectExpr(f"({sql}) AS value")
        values = [row[0] for row in result.selectExpr("CAST(value AS string)").collect()]
        kind = result.schema[0].dataType.simpleString()
    except (PySparkException, Py4JJavaError) as error:
        print(sql, " ".join(str(error).split())[:200], sep="\t")
        return ["error"]
    if len(set(values)) == 1:
        del values[1:]
    shown = "|".join("NULL" if value is None else value for value in values)
    return [kind, f"[{shown.translate(ONE_LINE)}]"]


def main() -> None:
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.ansi.enabled", "true")
        .config("spark.sql.session.timeZone", "UTC")
        # Each plan runs once, so generating code for it would only take time.
        .config("spark.sql.codegen.factoryMode", "NO_CODEGEN")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("OFF")
    logging.disable()
    rows = table(spark)
    keeps = "--all" not in sys.argv
    cases = [
        [sql, *(known if known and keeps else answer(rows, sql))]
        for sql, *known in lines("answers.tsv")
    ]
    (HERE / "answers.tsv").write_text("".join("\t".join(case) + "\n" for case in cases), "utf-8")


if __name__ == "__main__":
    main()
