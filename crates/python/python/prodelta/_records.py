"""What operations return. Later releases may add fields."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal, TypeVar, get_args, get_origin, get_type_hints

from prodelta._errors import Error
from prodelta._frames import pandas_of
from prodelta._native import Batch, Rows

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

T = TypeVar("T")


class Records(list[T]):
    """A list of records of one kind, which is also a table. That takes pyarrow."""

    def __init__(self, records: Iterable[T], kind: type[T]) -> None:
        super().__init__(records)
        self._kind = kind

    def to_arrow(self) -> pa.Table:
        """A column for each field. A dict is a map of text, with JSON for other values."""
        import pyarrow as pa

        types = {
            bool: pa.bool_(),
            int: pa.int64(),
            str: pa.string(),
            datetime: pa.timestamp("us", "UTC"),
            dict: pa.map_(pa.string(), pa.string()),
        }
        columns = {}
        for name, hint in get_type_hints(self._kind).items():
            values = [getattr(record, name) for record in self]
            if get_origin(hint) is dict:
                values = [[(key, _text(value)) for key, value in it.items()] for it in values]
            kinds = (hint, get_origin(hint), *get_args(hint))
            columns[name] = pa.array(values, next(types[it] for it in kinds if it in types))
        return pa.table(columns)

    def to_polars(self) -> pl.DataFrame:
        """The columns of `to_arrow`."""
        import polars as pl

        return pl.DataFrame(self.to_arrow())

    def to_pandas(self) -> pd.DataFrame:
        """The columns of `to_arrow`."""
        return pandas_of(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The table's version after an operation, and Spark's metrics of it."""

    version: int
    committed: bool
    """False if there was nothing to do, or its `txn` had been committed before."""
    metrics: dict[str, int]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """One commit."""

    version: int
    time: datetime
    operation: str | None
    parameters: dict[str, str]
    metrics: dict[str, str]
    user: str | None
    message: str | None
    engine: str | None
    metadata: dict[str, object]
    """The writer's own fields of `commitInfo`."""


@dataclass(frozen=True, kw_only=True)
class Rejected:
    """A row of the input that was not written."""

    position: int
    """Its index among the rows of the input, or of its message."""
    row: Batch
    """The row as it was given. A JSON document is in the binary column `json`."""
    reason: str
    partition: str | None
    offset: int | None
    """With `partition`, the message of a stream writer that had the row."""


@dataclass(frozen=True, kw_only=True)
class Ingested:
    """What a `StreamWriter` has done."""

    commits: int
    rows: int
    rejected_rows: int
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Field:
    """A column, with its type in Spark SQL."""

    name: str
    data_type: str
    nullable: bool
    comment: str | None


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The extent of a state. Sizes are in bytes."""

    num_files: int
    size: int
    num_rows: int | None
    """None if a file has no statistics."""
    num_deletion_vectors: int
    num_deleted_rows: int


@dataclass(frozen=True, kw_only=True)
class FileEntry:
    """A data file."""

    path: str
    size: int
    num_rows: int | None
    num_deleted_rows: int
    partition_values: dict[str, str | None]


@dataclass(frozen=True, kw_only=True)
class Checkpointed:
    """What `Table.checkpoint` did."""

    version: int
    written: bool
    log_files_deleted: int


@dataclass(frozen=True, kw_only=True)
class Vacuumed:
    """The files that a vacuum deleted, or in a dry run would, and their size in bytes."""

    version: int
    files: list[str]
    size: int


@dataclass(frozen=True, kw_only=True)
class Verification:
    """How much `Table.verify` checked, and what is wrong."""

    version: int | None
    log_files: int
    deletion_vectors: int
    data_files: int
    rows: int
    problems: list[Error]
    unchecked: list[str]


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """The next changes of a subscription."""

    commit: HistoryEntry | None
    """None for a net change."""
    rows: Rows
    """They can be read once."""
    cursor: str
    """The position after them."""


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    """How many rows change. Without a key or row IDs, an edited row is deleted and added."""

    added: int
    modified: int
    deleted: int


@dataclass(frozen=True, kw_only=True)
class SchemaChange:
    """A change to a column. `before` and `after` are its types or, if it was renamed, its names."""

    kind: Literal["added", "dropped", "renamed", "retyped"]
    column: str
    before: str | None
    after: str | None


@dataclass(frozen=True, kw_only=True)
class BranchInfo:
    """A branch, its latest version, and the state that it started from."""

    name: str
    version: int | None
    origin: str
    deep: bool
    shallow: bool = False
    created: datetime


@dataclass(frozen=True, kw_only=True)
class TagInfo:
    """A name for one version of a branch, or of `main`."""

    name: str
    branch: str
    version: int
    shallow: bool = False
    created: datetime


@dataclass(frozen=True, kw_only=True)
class SchemaConflict:
    """Changes to the columns or properties that cannot both be made."""

    column: str | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class MergeReport:
    """What a merge of branches did or, with conflicts or in a dry run, would do."""

    outcome: Outcome
    base: str | None
    """The state that was compared from. None if there was nothing to merge."""
    counts: RowCounts | None
    """None for a fast-forward, in which the target takes the source's files."""
    schema_changes: list[str]
    schema_conflicts: list[SchemaConflict]
    num_conflicts: int
    num_resolved: int
    changes: Rows | None
    """The changes to the target, as in a feed. None if no row was compared."""
    conflict_rows: Rows | None
    """Three rows for each conflict, whose `_side` is `base`, `source` and `target`."""


@dataclass(frozen=True, kw_only=True)
class LakeOutcome:
    """What an operation did to a lake."""

    commit: int
    """The lake's newest commit afterwards."""
    committed: bool
    tables: dict[str, int]
    """The new version of each table that it changed."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class LakeCommit:
    """One commit in a lake's history."""

    commit: int
    time: datetime
    operation: str
    branch: str
    source: str | None
    """The state that it merged."""
    status: str
    """`committed`, `unfinished` or `undone`."""
    reason: str | None
    """Why it was aborted."""
    tables: dict[str, int | None]
    """Its tables, each with the version that it made if it stands."""
    user: str | None
    message: str | None
    metadata: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class LakeRefInfo:
    """A branch or a tag of a lake."""

    name: str
    origin: str
    """The state that it was made from."""
    commit: int
    """The lake's newest commit in that state."""
    ready: bool
    """False while it is being created or deleted, or if that was interrupted."""
    created: datetime


@dataclass(frozen=True, kw_only=True)
class LakeMergeReport:
    """What the merge of a lake did or, in a dry run, would do."""

    outcome: LakeOutcome
    tables: dict[str, MergeReport]
    """The report of each table that has something to merge."""
    failed_checks: list[str]


@dataclass(frozen=True, kw_only=True)
class TableDiff:
    """How one table differs between two states of a lake."""

    table: str
    change: Literal["added", "modified", "dropped"]
    counts: RowCounts
    schema_changes: list[SchemaChange]


@dataclass(frozen=True, kw_only=True)
class RepeatedKey:
    """A key that repeats, in words, and how many rows of each side have it."""

    key: str
    old_rows: int
    new_rows: int


@dataclass(frozen=True, kw_only=True)
class RepeatedKeys:
    """How many keys repeat on each side of a comparison, and up to five of the most frequent."""

    old: int
    new: int
    examples: list[RepeatedKey]


@dataclass(frozen=True, kw_only=True)
class Synced:
    """What `Table.sync` did to bring a copy to `version`."""

    version: int
    mode: str
    """`full`, `incremental` or `unchanged`."""
    inserted: int
    updated: int
    deleted: int
    reload_reason: str | None
    """Why a copy that existed was loaded again."""


@dataclass(frozen=True, kw_only=True)
class SourceStatus:
    """How far a view has read one of its sources."""

    name: str
    location: str
    version: int
    """The version that the view reflects."""
    latest_version: int
    fresh: bool
    """Whether the view reflects the latest state, and the source is no view that lags."""


@dataclass(frozen=True, kw_only=True)
class ViewStatus:
    """Whether a view is up to date."""

    view: str
    version: int
    fresh: bool
    was_changed: bool
    """Whether its rows were changed from elsewhere, so that a refresh rebuilds it."""
    volatile: bool
    """Whether its query depends on the time or on chance, so that every refresh runs it."""
    sources: list[SourceStatus]


@dataclass(frozen=True, kw_only=True)
class ViewVerification:
    """How a view differs from a recomputation of its query."""

    sound: bool
    missing_rows: int
    extra_rows: int
    examples: list[str]
    damage: Error | None
    """What is wrong with the rows that its operators keep."""
    newer_sources: list[str]
    """The sources that have changed since, which is no fault."""
