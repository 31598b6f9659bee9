"""What operations return. Later releases may add fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from datetime import datetime

    from prodelta._errors import Error
    from prodelta._native import Batch, Rows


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
