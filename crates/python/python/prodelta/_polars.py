"""Rows as a Polars `LazyFrame`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from prodelta._native import Rows
from prodelta._pushdown import (
    MIRRORED,
    Compare,
    Connective,
    Constant,
    IsIn,
    IsNull,
    Not,
    Operator,
    StartsWith,
    Test,
    narrowed,
)

_COMPARISONS: dict[str, Operator] = {
    "Eq": "=",
    "NotEq": "<>",
    "Lt": "<",
    "LtEq": "<=",
    "Gt": ">",
    "GtEq": ">=",
}


def lazy(rows: Rows) -> pl.LazyFrame:
    def read(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _size: int | None
    ) -> Iterator[pl.DataFrame]:
        # A frame without columns would lose its number of rows.
        wanted = rows.column_names if columns is None else columns or rows.column_names[:1]
        tested = [] if predicate is None else predicate.meta.root_names()
        # Polars means the limit to apply before the predicate.
        source = rows if limit is None else rows.head(limit)
        test = None if predicate is None else _understood(predicate)
        for batch in narrowed(source, wanted + tested, test)._for_polars():
            frame = pl.DataFrame(batch)
            yield (frame if predicate is None else _filtered(frame, predicate))[wanted]

    return register_io_source(read, schema=pl.DataFrame(rows.head(0)).schema)


def _filtered(frame: pl.DataFrame, predicate: pl.Expr) -> pl.DataFrame:
    try:
        return frame.filter(predicate)
    except pl.exceptions.InvalidOperationError:
        # Polars 1 widens the decimals of an `is_in`, and then refuses them for a narrower column.
        decimals = {name: it for name, it in frame.schema.items() if isinstance(it, pl.Decimal)}
        wide = frame.cast({name: pl.Decimal(38, it.scale) for name, it in decimals.items()})
        return frame.filter(wide.select(predicate).to_series())


def _understood(predicate: pl.Expr) -> Test:
    try:
        return _test(predicate)
    except (pl.exceptions.PolarsError, RecursionError, ValueError, OverflowError, ImportError):
        # It holds a function of the user's, is nested very deeply, or has a date beyond Python's.
        return None


def _root(expr: pl.Expr) -> tuple[str, Any]:
    """The kind of the outermost operator, and its description."""
    tree = json.loads(expr.meta.serialize(format="json"))
    return next(iter(tree.items())) if isinstance(tree, dict) else (tree, None)


def _test(expr: pl.Expr) -> Test:
    kind, about = _root(expr)
    if kind == "Column":
        return Compare(about, "=", Constant(True))
    if kind not in ("BinaryExpr", "Function"):
        return None
    operands = expr.meta.pop()[::-1]
    match about.get("op", about.get("function")), operands:
        case (("And" | "LogicalAnd" | {"Boolean": "AllHorizontal"}), _):
            return Connective("AND", [_test(operand) for operand in operands])
        case (("Or" | "LogicalOr" | {"Boolean": "AnyHorizontal"}), _):
            return Connective("OR", [_test(operand) for operand in operands])
        case {"Boolean": "Not"}, [operand]:
            return Not(_test(operand))
        case str(name), [left, right] if operator := _COMPARISONS.get(name):
            return _compare(left, operator, right) or _compare(right, MIRRORED[operator], left)
        case {"Boolean": {"IsBetween": {"closed": closed}}}, [value, low, high]:
            above = _compare(value, ">=" if closed in ("Both", "Left") else ">", low)
            below = _compare(value, "<=" if closed in ("Both", "Right") else "<", high)
            return Connective("AND", [above, below])
        case function, [subject, *arguments] if subject.meta.is_column():
            return _of_column(subject.meta.output_name(), function, arguments)
    return None


def _of_column(name: str, function: object, arguments: list[pl.Expr]) -> Test:
    match function, [_series(argument) for argument in arguments]:
        case {"Boolean": "IsNull"}, []:
            return IsNull(name)
        case {"Boolean": "IsNotNull"}, []:
            return Not(IsNull(name))
        case {"Boolean": {"IsIn": _}}, [pl.Series() as values]:
            items = values[0] if values.dtype.is_nested() and len(values) == 1 else values
            constants = _constants(items) if isinstance(items, pl.Series) else None
            return None if constants is None else IsIn(name, constants)
        case {"StringExpr": "StartsWith"}, [pl.Series() as prefixes]:
            match prefixes.to_list():
                case [str(prefix)]:
                    return StartsWith(name, prefix)
    return None


def _compare(subject: pl.Expr, operator: Operator, value: pl.Expr) -> Test:
    values = _series(value) if subject.meta.is_column() else None
    match None if values is None else _constants(values):
        case [constant]:
            return Compare(subject.meta.output_name(), operator, constant)
    return None


def _series(expr: pl.Expr) -> pl.Series | None:
    """The values of a literal."""
    inner = expr
    while (kind := _root(inner)[0]) == "Cast":
        inner = inner.meta.pop()[0]
    return pl.select(expr).to_series() if kind == "Literal" else None


def _constants(values: pl.Series) -> list[Constant] | None:
    # Python would drop the nanoseconds.
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_unit == "ns":
        return None
    return [Constant(value, values.dtype == pl.Float32) for value in values.to_list()]
