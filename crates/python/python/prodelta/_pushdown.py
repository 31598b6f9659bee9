"""Another library's filter, as Spark SQL that keeps at least the rows which that filter keeps.

The SQL only spares reading: the library's own filter is applied afterwards. So whatever is not
understood, or might mean something else in Spark, counts as true.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from prodelta._errors import InvalidError
from prodelta._native import Rows, column, literal

Operator: TypeAlias = Literal["=", "<>", "<", "<=", ">", ">="]

MIRRORED: dict[Operator, Operator] = {
    "=": "=",
    "<>": "<>",
    "<": ">",
    "<=": ">=",
    ">": "<",
    ">=": "<=",
}
_INTEGERS = ("tinyint", "smallint", "int", "bigint", "version")
_FLOATS = ("float", "double")
# Well within what the parser of filters takes.
_MAX_DEPTH = 50


# Named tuples, because defining as many dataclasses takes half as long as a small query.
class Constant(NamedTuple):
    value: object
    is_float32: bool = False


class Compare(NamedTuple):
    name: str
    operator: Operator
    constant: Constant


class IsIn(NamedTuple):
    name: str
    constants: Sequence[Constant]


class IsNull(NamedTuple):
    """Of a float, it may also be true of NaN."""

    name: str


class StartsWith(NamedTuple):
    name: str
    prefix: str


class Not(NamedTuple):
    test: Test


class Connective(NamedTuple):
    operator: Literal["AND", "OR"]
    tests: Sequence[Test]


Test: TypeAlias = Compare | IsIn | IsNull | StartsWith | Not | Connective | None
"""None stands for a test that is not understood."""


class Needs(NamedTuple):
    columns: Sequence[str]
    filter: str | None
    first_version: int | None
    last_version: int | None


def narrowed(rows: Rows, needed: Iterable[str], test: Test) -> Rows:
    """The `needed` columns of `rows`, less some of the rows for which `test` is not true."""
    types, wanted = rows._filter_types(), set(needed)
    columns = [name for name in rows.column_names if name in wanted]
    firsts, lasts = [], []
    for term in _terms(test, "AND"):
        match term:
            case Compare(name, operator, Constant(int(version))) if types.get(name) == "version":
                version = max(-1, min(version, 2**62))
                if operator in ("=", ">=", ">"):
                    firsts.append(version + (operator == ">"))
                if operator in ("=", "<=", "<"):
                    lasts.append(version - (operator == "<"))
    stored = {name: kind for name, kind in types.items() if kind != "version"}
    sql = _where(test, True, stored, _MAX_DEPTH)
    return rows._narrowed(Needs(columns, sql, max(firsts, default=None), min(lasts, default=None)))


def _terms(test: Test, operator: str) -> list[Test]:
    pending, terms = [test], []
    while pending:
        term = pending.pop()
        if isinstance(term, Connective) and term.operator == operator:
            pending.extend(reversed(term.tests))
        else:
            terms.append(term)
    return terms


def _where(test: Test, outcome: bool, types: Mapping[str, str], depth: int) -> str | None:
    """SQL that is true wherever `test` has the `outcome`. None if that may be anywhere."""
    if test is None or depth == 0:
        return None
    if isinstance(test, Not):
        return _where(test.test, not outcome, types, depth - 1)
    if isinstance(test, Connective):
        parts = [_where(it, outcome, types, depth - 1) for it in _terms(test, test.operator)]
        needs_all = (test.operator == "AND") == outcome
        known = [f"({part})" for part in parts if part is not None]
        if not known or (len(known) < len(parts) and not needs_all):
            return None
        return (" AND " if needs_all else " OR ").join(known)
    kind = types.get(test.name)
    try:
        return None if kind is None else _leaf(test, outcome, kind)
    except InvalidError:
        # The constant is beyond Spark's range.
        return None


def _leaf(test: Compare | IsIn | IsNull | StartsWith, outcome: bool, kind: str) -> str | None:
    name, is_float, negation = column(test.name), kind in _FLOATS, "" if outcome else "NOT "
    match test:
        case IsNull() if outcome:
            return f"{name} IS NULL" + (f" OR isnan({name})" if is_float else "")
        case IsNull():
            return f"{name} IS NOT NULL"
        case StartsWith(_, prefix) if kind == "string":
            return f"{negation}startswith({name}, {literal(prefix)})"
        case Compare(_, operator, constant) if value := _spelled(constant, kind):
            # To Arrow, NaN is not greater than a number. To Spark and Polars it is.
            or_nan = is_float and not outcome and operator in (">", ">=")
            return f"{negation}({name} {operator} {value})" + (f" OR isnan({name})" * or_nan)
        case IsIn(_, constants) if outcome or not is_float:
            values = [_spelled(it, kind) for it in constants if it.value is not None]
            if None in values:
                return None
            # A null may count as one of the values, or as none of them.
            or_null = f" OR {name} IS NULL" * (not outcome or len(values) < len(constants))
            return f"{negation}({name} IN array({', '.join(map(str, values))})){or_null}"
    return None


def _spelled(constant: Constant, kind: str) -> str | None:
    """The constant as SQL, if no library would round it to compare it with a column of `kind`."""
    match constant.value:
        case bool(value):
            is_exact = kind == "boolean"
        case int(value):
            largest = {"float": 2**24, "double": 2**53}.get(kind, 2**63)
            is_number = kind in _INTEGERS + _FLOATS or kind.startswith("decimal")
            is_exact = is_number and abs(value) <= largest
        case float(value):
            is_exact = kind == ("float" if constant.is_float32 else "double")
            is_exact = is_exact and not math.isnan(value)
        case Decimal() as value if kind.startswith("decimal") and value.is_finite():
            scale = int(kind.rstrip(")").split(",")[1])
            is_exact = -int(value.as_tuple().exponent) <= scale
        case str(value):
            is_exact = kind == "string"
        case bytes(value):
            is_exact = kind == "binary"
        case datetime() as value:
            is_exact = kind == ("timestamp_ntz" if value.tzinfo is None else "timestamp")
        case date() as value:
            is_exact = kind == "date"
        case _:
            return None
    return literal(constant.value) if is_exact else None
