"""Awkward values of every type."""

from datetime import date, datetime, timezone
from decimal import Decimal
from math import inf, nan

import pyarrow as pa

_TIMES = [
    datetime(1, 1, 1),
    datetime(1582, 10, 10, 12),
    datetime(1969, 12, 31, 23, 59, 59, 999_999),
    datetime(2026, 3, 1, 0, 0, 0, 456_789),
    datetime(9999, 12, 31, 23, 59, 59, 999_999),
]
_WIDEST = "9" * 28 + "." + "9" * 10


def _column(values: list[object], data_type: pa.DataType) -> pa.Array:
    return pa.array([*values, None], data_type)


def _integers(bits: int) -> pa.Array:
    limit = 1 << (bits - 1)
    return _column([-limit, -1, 0, limit - 2, limit - 1], pa.type_for_alias(f"int{bits}"))


def _decimals(texts: list[str], precision: int, scale: int) -> pa.Array:
    return _column([Decimal(text) for text in texts], pa.decimal128(precision, scale))


# Every type that a partition column can have.
PRIMITIVES = pa.table(
    {
        "id": pa.array(range(6), pa.int32()),
        "flag": _column([True, False, True, False, True], pa.bool_()),
        "i8": _integers(8),
        "i16": _integers(16),
        "i32": _integers(32),
        "i64": _integers(64),
        "f32": _column([-inf, 3.4, 1e-45, 3.4028234e38, nan], pa.float32()),
        "f64": _column([nan, -0.0, 5e-324, 1e21, inf], pa.float64()),
        "finite": _column([0.1, -2.5, 1e-7, 1.7976931348623157e308, 3.0], pa.float64()),
        "cents": _decimals(["-999.99", "0", "0.01", "1.5", "999.99"], 5, 2),
        "d18": _decimals(["-" + "9" * 18, "0", "1", "9" * 17 + "8", "9" * 18], 18, 0),
        "d38": _decimals(["-" + _WIDEST, "0", "1e-10", _WIDEST[:-1] + "8", _WIDEST], 38, 10),
        "text": _column(["a b/c=%3A+:", "null", "雪😀", " 00123 ", 'q"\\\n'], pa.string()),
        "bytes": _column([b"Hi", b"\x01\x02", "é".encode(), b" ", b"%2F"], pa.binary()),
        "day": _column([time.date() for time in _TIMES], pa.date32()),
        "instant": _column(
            [time.replace(tzinfo=timezone.utc) for time in _TIMES], pa.timestamp("us", "UTC")
        ),
        "clock": _column(list(_TIMES), pa.timestamp("us")),
    }
)

_POINT = pa.struct([("x", pa.float64()), ("on", pa.date32())])
_POINTS: list[object] = [
    {"x": 1.5, "on": date(2026, 3, 1)},
    {"x": nan, "on": None},
    {"x": None, "on": None},
    None,
    {"x": -1.0, "on": date(1, 1, 1)},
]
_LONG = ["a" * 33, "a" * 32 + "雪", "a" * 31 + "😀😀", "\U0010ffff" * 70, ""]

_OTHERS = {
    "prose": _column(list(_LONG), pa.string()),
    "blob": _column([b"", b"\xff\xfe", b"\0", b"x" * 100, b"\x80"], pa.binary()),
    "point": _column(_POINTS, _POINT),
    "path": _column([_POINTS, [], [None], _POINTS[:1], None], pa.list_(_POINT)),
    "tags": _column(
        [{"a": [1, None]}, {}, {"b": None}, {"": []}, {"c": [3], "d": [4]}],
        pa.map_(pa.string(), pa.list_(pa.int64())),
    ),
}

# All but variant and void, which Arrow and the other readers lack.
EVERY_TYPE = pa.table({name: PRIMITIVES[name] for name in PRIMITIVES.column_names} | _OTHERS)
