"""A shredded variant column, assembled from the Parquet specification of shredding."""

import json
import uuid
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from testdata.table_files import TableFiles

# The JSON text of each row's variant; None is an SQL null.
_DOCUMENTS = (
    '{"count":1,"extra":"left over","owner":{"name":"ann"},"tags":["x","y"]}',
    '{"count":5000000000}',
    '{"count":"not a number","tags":"not an array"}',
    '{"count":null,"owner":{"extra":true,"name":"bob"}}',
    '{"extra":{"count":2,"tags":[false]}}',
    '{"owner":{},"tags":["x",7,null]}',
    '{"owner":3,"tags":[]}',
    "{}",
    '"not an object"',
    "[1,2]",
    "null",
    None,
)

# What is shredded: a dict stands for an object, a list for an array.
_SHAPE = {"count": int, "owner": {"name": str}, "tags": [str]}

# All rows share one sorted dictionary of keys.
_KEYS = ("count", "extra", "name", "owner", "tags")


def _offsets_and_bytes(parts: list[bytes]) -> bytes:
    return bytes(accumulate(map(len, parts), initial=0)) + b"".join(parts)


def _metadata() -> bytes:
    version_1_sorted = 0x11
    return bytes([version_1_sorted, len(_KEYS)]) + _offsets_and_bytes([k.encode() for k in _KEYS])


def _encode(value: object) -> bytes:
    """The variant encoding, for values small enough for one-byte sizes and offsets."""
    match value:
        case None:
            return b"\x00"
        case bool():
            return b"\x04" if value else b"\x08"
        case int():
            return b"\x0c" + value.to_bytes(1, "little", signed=True)
        case str():
            return bytes([len(value.encode()) << 2 | 1]) + value.encode()
        case dict():
            keys = sorted(value)
            header = bytes([2, len(keys), *map(_KEYS.index, keys)])
            return header + _offsets_and_bytes([_encode(value[key]) for key in keys])
        case list():
            return bytes([3, len(value)]) + _offsets_and_bytes([_encode(item) for item in value])
    raise TypeError(f"cannot encode {value!r}")


def _shred(value: object, shape: object) -> dict[str, Any]:
    if isinstance(shape, dict) and isinstance(value, dict):
        leftover = {key: item for key, item in value.items() if key not in shape}
        return {
            "value": _encode(leftover) if leftover else None,
            "typed_value": {
                key: _shred(value[key], shape[key]) if key in value else {} for key in shape
            },
        }
    if isinstance(shape, list) and isinstance(value, list):
        return {"typed_value": [_shred(item, shape[0]) for item in value]}
    if type(value) is shape:
        return {"typed_value": value}
    return {"value": _encode(value)}


def _shredded_fields(shape: object) -> list[pa.Field]:
    def required_group(name: str, inner: object) -> pa.Field:
        return pa.field(name, pa.struct(_shredded_fields(inner)), nullable=False)

    if isinstance(shape, dict):
        typed = pa.struct(required_group(key, inner) for key, inner in shape.items())
    elif isinstance(shape, list):
        typed = pa.list_(required_group("element", shape[0]))
    else:
        typed = pa.int64() if shape is int else pa.string()
    return [pa.field("value", pa.binary()), pa.field("typed_value", typed)]


def _rows() -> pa.Table:
    kind = pa.struct([pa.field("metadata", pa.binary(), nullable=False), *_shredded_fields(_SHAPE)])
    variants = [
        None if text is None else {"metadata": _metadata(), **_shred(json.loads(text), _SHAPE)}
        for text in _DOCUMENTS
    ]
    return pa.table({"id": range(len(variants)), "v": pa.array(variants, kind)})


def _first_commit(file_name: str, size: int) -> list[dict[str, Any]]:
    features = ["variantType", "variantShredding"]
    fields = [
        {"name": name, "type": kind, "nullable": True, "metadata": {}}
        for name, kind in (("id", "long"), ("v", "variant"))
    ]
    time_ms = 1_700_000_000_000
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "configuration": {"delta.enableVariantShredding": "true"},
        "createdTime": time_ms,
    }
    add = {
        "path": file_name,
        "partitionValues": {},
        "size": size,
        "modificationTime": time_ms,
        "dataChange": True,
        "stats": json.dumps({"numRecords": len(_DOCUMENTS)}),
    }
    return [
        {"commitInfo": {"timestamp": time_ms, "operation": "WRITE"}},
        {"protocol": protocol},
        {"metaData": metadata},
        {"add": add},
    ]


def variant_shredded(files: TableFiles) -> None:
    files.log.mkdir(parents=True)
    data = files.table / "part-0.parquet"
    pq.write_table(_rows(), data, store_schema=False)
    actions = _first_commit(data.name, data.stat().st_size)
    (files.log / f"{0:020}.json").write_text("".join(f"{json.dumps(a)}\n" for a in actions))

    answer = [{"id": index, "v": text} for index, text in enumerate(_DOCUMENTS)]
    (files.answers / "v0.json").write_text(json.dumps(answer, indent=2) + "\n")


RECIPES = (variant_shredded,)
