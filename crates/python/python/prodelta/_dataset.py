"""Rows as a pyarrow `Dataset`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from prodelta._errors import UnsupportedError
from prodelta._native import Rows, _ordered_metadata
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
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
# pyarrow cannot take a dataset that Python implements. Code that goes past our methods to the
# files must fail, rather than find no rows.
_NO_FILE = str(Path(os.devnull, "use-the-scanner-of-this-prodelta-dataset").absolute())


class _Scanner:
    """The method `scanner`, with the meaning that its caller gives a filter.

    DuckDB takes it from the class, and does not test the rows again. There, NaN is above all
    numbers, and in pyarrow it is neither above nor below.
    """

    def __get__(self, dataset: RowsDataset | None, _: type) -> Callable[..., ds.Scanner]:
        if dataset is None:
            return partial(RowsDataset._scanner, is_nan_greatest=True)
        return dataset._scanner


class RowsDataset(ds.FileSystemDataset):  # type: ignore[misc]
    """Passes the columns and the filter of each scan on to the rows."""

    def __init__(self, rows: Rows, filter: ds.Expression | None = None) -> None:
        parquet, files = ds.ParquetFileFormat(), LocalFileSystem()
        super().__init__([parquet.make_fragment(_NO_FILE, files)], pa.schema(rows), parquet, files)
        self._rows, self._filter = rows, filter

    scanner = _Scanner()

    def _scanner(
        self,
        columns: Sequence[str] | Mapping[str, ds.Expression] | None = None,
        filter: ds.Expression | None = None,
        *,
        is_nan_greatest: bool = False,
        **options: object,
    ) -> ds.Scanner:
        """A scanner that can be read once."""
        own, filter = filter, self._and(filter)
        tree = None if filter is None else _parsed(filter)
        if is_nan_greatest and own is not None and _bounds_a_float(own_tree := _parsed(own)):
            filter = self._and(_with_nan_greatest(own_tree))
        if isinstance(columns, Mapping):
            used = [name for value in columns.values() for name in _names(_parsed(value))]
        else:
            used = list(self._rows.column_names if columns is None else columns)
        used += [] if filter is None else _names(tree)
        if not set(used) <= set(self._rows.column_names):
            # A path, a position or a mistake, which pyarrow will resolve or report.
            used = list(self._rows.column_names)
        rows = narrowed(self._rows, [name for name in used if name is not None], _test(tree))
        reader = pa.RecordBatchReader.from_stream(rows)
        return ds.Scanner.from_batches(reader, columns=columns, filter=filter, **options)

    def filter(self, expression: ds.Expression) -> RowsDataset:
        return RowsDataset(self._rows, self._and(expression))

    def count_rows(self, filter: ds.Expression | None = None, **options: object) -> int:
        if self._and(filter) is None:
            return self._rows.count()
        return sum(batch.num_rows for batch in self.scanner([], filter, **options).to_batches())

    def head(
        self,
        num_rows: int,
        columns: Sequence[str] | Mapping[str, ds.Expression] | None = None,
        filter: ds.Expression | None = None,
        **options: object,
    ) -> pa.Table:
        source = RowsDataset(self._rows.head(num_rows)) if self._and(filter) is None else self
        return source.scanner(columns, filter, **options).head(num_rows)

    def sort_by(self, *arguments: object, **options: object) -> ds.Dataset:
        return ds.dataset(self.to_table()).sort_by(*arguments, **options)

    def join(self, right_dataset: ds.Dataset, *arguments: object, **options: object) -> ds.Dataset:
        if isinstance(right_dataset, RowsDataset):
            right_dataset = ds.dataset(right_dataset.to_table())
        return ds.dataset(self.to_table()).join(right_dataset, *arguments, **options)

    def get_fragments(self, filter: ds.Expression | None = None) -> Iterator[ds.Fragment]:
        raise UnsupportedError("a table's rows are not those of its files. Use `scanner`.")

    @property
    def files(self) -> list[str]:
        return [fragment.path for fragment in self.get_fragments()]

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("this dataset cannot be pickled, but its `Table` can")

    def _and(self, filter: ds.Expression | None) -> ds.Expression | None:
        if self._filter is None or filter is None:
            return filter if self._filter is None else self._filter
        return self._filter & filter


class _Field(NamedTuple):
    path: Sequence[str]


class _Call(NamedTuple):
    function: str
    arguments: Sequence[_Node]
    options: pa.StructScalar | None


_Node: TypeAlias = "_Field | _Call | pa.Scalar | None"
"""None stands for an expression that cannot be taken apart."""


def _parsed(expression: ds.Expression) -> _Node:
    """pyarrow shows the parts of an expression only in its pickle: an IPC file whose metadata
    lists them in prefix order, and whose one row has the constants."""
    try:
        file = expression.__reduce__()[1][0]
    except pa.ArrowException:
        return None
    row = pa.ipc.open_file(file).get_batch(0)
    entries = _ordered_metadata(file.to_pybytes())[::-1]

    def take() -> _Node:
        key, value = entries.pop()
        if key == "literal":
            return row.column(int(value))[0]
        if key == "field_ref":
            return _Field([value])
        if key == "nested_field_ref":
            return _Field([entries.pop()[1] for _ in range(int(value))])
        arguments, options = [], None
        while entries[-1][0] not in ("options", "end"):
            arguments.append(take())
        if entries[-1][0] == "options":
            options = row.column(int(entries.pop()[1]))[0]
        return _Call(entries.pop()[1], arguments, options)

    try:
        return take()
    except RecursionError:
        return None


def _names(node: _Node) -> list[str | None]:
    """The columns that `node` uses, with None for those that are not known."""
    if isinstance(node, _Call):
        return [name for argument in node.arguments for name in _names(argument)]
    if isinstance(node, _Field):
        return [node.path[0]]
    return [None] if node is None else []


def _bounds_a_float(node: _Node) -> bool:
    """Whether `node` asks anywhere for floats above a constant."""
    match node:
        case _Call("greater" | "greater_equal", [_, pa.Scalar() as bound]):
            return bool(pa.types.is_floating(bound.type))
        case _Call(_, arguments):
            return any(map(_bounds_a_float, arguments))
    return False


def _with_nan_greatest(node: _Node) -> ds.Expression:
    match node:
        case _Field(path):
            return ds.field(*path)
        case pa.Scalar():
            return ds.scalar(node)
        case _Call("is_null", [operand]):
            return _with_nan_greatest(operand).is_null()
        case _Call("is_in", [operand], options) if options is not None:
            return _with_nan_greatest(operand).isin(options["value_set"].values)
        case _Call(function, arguments, None):
            operands = list(map(_with_nan_greatest, arguments))
            call = ds.Expression._call(function, operands)
            is_bound = function in _COMPARISONS and _bounds_a_float(node)
            return call | operands[0].is_nan() if is_bound else call
    raise UnsupportedError("this filter on floats cannot keep its meaning for NaN")


def _test(node: _Node) -> Test:
    match node:
        case _Field([name]):
            return Compare(name, "=", Constant(True))
        case _Call("and" | "and_kleene", arguments):
            return Connective("AND", list(map(_test, arguments)))
        case _Call("or" | "or_kleene", arguments):
            return Connective("OR", list(map(_test, arguments)))
        case _Call("invert", [operand]):
            return Not(_test(operand))
        case _Call("is_null", [_Field([name])]):
            return IsNull(name)
        case _Call("is_valid", [_Field([name])]):
            return Not(IsNull(name))
        case _Call("is_in", [_Field([name])], options) if options is not None:
            return IsIn(name, list(map(_constant, options["value_set"].values)))
        case _Call("starts_with", [_Field([name])], options) if options is not None:
            prefix = options["pattern"].as_buffer().to_pybytes()
            is_plain = prefix.isascii() and not options["ignore_case"].as_py()
            return StartsWith(name, prefix.decode()) if is_plain else None
        case _Call(function, [_Field([name]), pa.Scalar() as value]) if function in _COMPARISONS:
            return Compare(name, _COMPARISONS[function], _constant(value))
        case _Call(function, [pa.Scalar() as value, _Field([name])]) if function in _COMPARISONS:
            return Compare(name, MIRRORED[_COMPARISONS[function]], _constant(value))
    return None


def _constant(value: pa.Scalar) -> Constant:
    try:
        if pa.types.is_timestamp(value.type):
            # The cast fails if it would drop nanoseconds.
            value = value.cast(pa.timestamp("us", value.type.tz and "UTC"))
        return Constant(value.as_py(), value.type == pa.float32())
    except (pa.ArrowException, OverflowError, ValueError):
        return Constant(NotImplemented)
