"""Seeded random expressions in a filter, a query and a view, against DuckDB.

They keep to what DuckDB and Spark agree on: no overflow, no zero divisor, no division of decimals.
"""

import math
import os
import random
import re
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from command import prodelta, to_ipc

_PRICES = [129.95, 187782.63, 0.1, -0.0, 3.0, 0.30000000000000004, math.nan, None]
_COSTS = [Decimal(text) for text in ("129.95", "0.10", "-2.50", "3.00", "0.00")] + [None]

# In a form, I is an integer, E an exact number, F a double, S text and B a test.
_LEAVES = {
    "I": ["i", "l", "1", "3", "7", "(-2)"],
    "E": ["cost", "i", "129.95", "0.1", "2.5", "3"],
    "F": ["price", "1e-1", "2.5e0", "(i / 7)"],
    "S": ["s", "'ab'", "''", "'a%'"],
    "B": ["(i > 0)", "(price = 129.95)", "(price > 187782.63)", "(cost <= 0.1)"],
}
_FORMS = {
    "I": ["(I + I)", "(I - I)", "(I * I)", "(I % nullif(I, 0))", "coalesce(I, I)", "abs(I)"],
    "E": ["(E + E)", "(E - I)", "(cost * 0.9)", "coalesce(E, E)", "CASE WHEN B THEN E ELSE I END"],
    "F": [
        *("(F + E)", "(F * E)", "(I / nullif(I, 0))", "(F / 4)", "coalesce(F, E)"),
        *("nullif(F, E)", "greatest(F, E)", "CASE WHEN B THEN F ELSE E END"),
    ],
    "S": ["(S || S)", "upper(S)", "coalesce(S, S)"],
    "B": [
        *("(F = E)", "(F < E)", "(E >= F)", "(E = I)", "(I < E)", "(F IS DISTINCT FROM F)"),
        *("(F IN (E, E, E))", "(I NOT IN (E, I))", "(F BETWEEN E AND E)", "(S < S)", "(S LIKE S)"),
        *("(B AND B)", "(B OR B)", "(NOT B)"),
    ],
}


def _expression(kind: str, depth: int, rng: random.Random) -> str:
    if depth == 0 or (kind != "B" and rng.random() < 0.4):
        return rng.choice(_LEAVES[kind])
    form = rng.choice(_FORMS[kind])
    return re.sub(r"\b[IEFSB]\b", lambda hole: _expression(hole[0], depth - 1, rng), form)


def _rows(rng: random.Random, first_id: int) -> pa.Table:
    def column(values: list[object], data_type: pa.DataType) -> pa.Array:
        return pa.array(rng.choices(values, k=30), data_type)

    return pa.table(
        {
            "id": pa.array(range(first_id, first_id + 30)),
            "i": column([0, 1, 3, 7, -5, None], pa.int32()),
            "l": column([0, 2, -3, 11, None], pa.int64()),
            "price": column([*_PRICES], pa.float64()),
            "cost": column([*_COSTS], pa.decimal128(8, 2)),
            "s": column(["", "ab", "Ab", "a%", "é", None], pa.string()),
        }
    )


def _read(*arguments: str | Path) -> pa.Table:
    return pa.ipc.open_stream(prodelta(*arguments, "--format", "arrow")).read_all()


def _values(table: pa.Table, name: str) -> list[object]:
    """A column in the order of the IDs, with a NaN that equals itself."""
    rows = sorted(zip(table["id"].to_pylist(), table[name].to_pylist(), strict=True))
    return ["NaN" if isinstance(value, float) and math.isnan(value) else value for _, value in rows]


@pytest.mark.parametrize("seed", range(int(os.environ.get("PRODELTA_SEEDS", "3"))))
def test_filters_queries_and_views_agree_with_duckdb(tmp_path: Path, seed: int) -> None:
    rng, source, view = random.Random(seed), tmp_path / "t", tmp_path / "v"
    expressions = {f"{kind}{n}": _expression(kind, 3, rng) for kind in "IEFSB" for n in range(12)}
    query = (
        f"SELECT id, {', '.join(f'{sql} AS {name}' for name, sql in expressions.items())} FROM t"
    )
    first, second = _rows(rng, 0), _rows(rng, 30)
    prodelta("write", source, "-", stdin=to_ipc(first))
    prodelta("view", "create", view, "--sql", query, "--source", f"t={source}")
    prodelta("write", source, "-", "--mode", "append", stdin=to_ipc(second))
    prodelta("view", "refresh", view)

    duck = duckdb.connect()
    duck.register("t", pa.concat_tables([first, second]))
    wanted = pa.table(duck.sql(f"{query} ORDER BY id"))
    queried, viewed = _read("sql", query, "--table", f"t={source}"), _read("scan", view)
    for name, sql in expressions.items():
        assert _values(queried, name) == _values(viewed, name) == _values(wanted, name), sql
        if name.startswith("B"):
            kept = _values(wanted.filter(wanted[name]), "id")
            filtered = _read("sql", f"SELECT id FROM t WHERE {sql}", "--table", f"t={source}")
            scanned = _read("scan", source, "--where", sql)
            assert _values(filtered, "id") == _values(scanned, "id") == kept, sql
