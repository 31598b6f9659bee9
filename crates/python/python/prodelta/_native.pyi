from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import date, datetime, timedelta
from decimal import Decimal
from os import PathLike
from typing import Literal, Protocol, TypeAlias, TypedDict, final, type_check_only

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
from typing_extensions import Unpack

from prodelta._pushdown import Needs
from prodelta._records import (
    BranchInfo,
    Checkpointed,
    Delivery,
    Field,
    FileEntry,
    HistoryEntry,
    Ingested,
    LakeCommit,
    LakeMergeReport,
    LakeOutcome,
    LakeRefInfo,
    MergeReport,
    Outcome,
    Records,
    Rejected,
    RepeatedKeys,
    RowCounts,
    SchemaChange,
    Summary,
    Synced,
    TableDiff,
    TagInfo,
    Vacuumed,
    Verification,
    ViewStatus,
    ViewVerification,
)

__all__ = [
    "VERSION",
    "Batch",
    "Batches",
    "Clause",
    "Diff",
    "Json",
    "Lake",
    "LakeDiff",
    "LakeTransaction",
    "Rows",
    "Snapshot",
    "StreamWriter",
    "Subscription",
    "Table",
    "Transaction",
    "TransactionTable",
    "_ordered_metadata",
    "column",
    "compare",
    "literal",
    "sql",
]

VERSION: str

class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...

class _ArrowArray(Protocol):
    def __arrow_c_array__(self) -> tuple[object, object]: ...

class _ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...

_Input: TypeAlias = _ArrowStream | _ArrowArray | Json | pl.LazyFrame
_Scalar: TypeAlias = bool | int | float | Decimal | str | bytes | date | datetime | None
_Value: TypeAlias = _Scalar | Sequence[_Value] | Set[_Scalar] | Mapping[str, _Value]
_Names: TypeAlias = str | Sequence[str]
_State: TypeAlias = int | str | datetime | date
_Side: TypeAlias = Table | Snapshot | _Input | str | PathLike[str]
_Tolerance: TypeAlias = float | dict[str, float] | dict[str | None, float]
_Rejects: TypeAlias = Callable[[Rejected], object]
_Images: TypeAlias = Literal["both", "after", "before", "keys"]
_Mode: TypeAlias = Literal["append", "overwrite", "overwrite_partitions", "create"]
_Strategy: TypeAlias = Literal["property", "source", "target", "latest", "manual"]

@type_check_only
class _Commit(TypedDict, total=False):
    txn: tuple[str, int] | Mapping[str, int] | None
    if_txn: tuple[str, int | None] | Mapping[str, int | None] | None
    if_version: int | None
    message: str | None
    user: str | None
    metadata: Mapping[str, str] | None
    retries: int | None

def column(name: str) -> str: ...
def compare(
    left: _Side,
    right: _Side,
    *,
    key: _Names | None = None,
    columns: _Names | None = None,
    ignore: _Names | None = None,
    filter: str | None = None,
    tolerance: _Tolerance | None = None,
    relative_tolerance: _Tolerance | None = None,
    sample: int | None = None,
) -> Diff: ...
def literal(value: _Value) -> str: ...
def sql(query: str, /, **tables: Table | Snapshot | _Input) -> Rows: ...
def _ordered_metadata(file: bytes) -> list[tuple[str, str]]: ...

@type_check_only
class _Frames:
    @property
    def schema(self) -> Records[Field]: ...
    def to_arrow(self) -> pa.Table: ...
    def to_polars(self) -> pl.DataFrame: ...
    def to_pandas(self) -> pd.DataFrame: ...
    def lazy(self) -> pl.LazyFrame: ...
    def to_pyarrow_dataset(self) -> ds.Dataset: ...
    def head(self, n: int = 5) -> Rows: ...
    def count(self) -> int: ...
    def _repr_html_(self) -> str | None: ...

@final
class Json:
    def __new__(cls, documents: str | bytes | Iterable[str | bytes]) -> Json: ...

@type_check_only
class _RowOperations:
    def write(
        self,
        rows: _Input,
        *,
        mode: _Mode | None = None,
        replace_where: str | None = None,
        merge_schema: bool = False,
        overwrite_schema: bool = False,
        partition_by: _Names | None = None,
        cluster_by: _Names | None = None,
        properties: Mapping[str, str] | None = None,
        rejects: _Rejects | None = None,
        truncate_nanoseconds: bool = False,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def delete(
        self, filter: str, *, dry_run: bool = False, **options: Unpack[_Commit]
    ) -> Outcome: ...
    def update(
        self,
        values: Mapping[str, _Value],
        *,
        filter: str | None = None,
        dry_run: bool = False,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def upsert(
        self,
        rows: _Input,
        key: _Names | None = None,
        *,
        sequence: str | None = None,
        delete_where: str | None = None,
        exclude: _Names | None = None,
        validity: tuple[str, str] | None = None,
        merge_schema: bool = False,
        partition_by: _Names | None = None,
        cluster_by: _Names | None = None,
        properties: Mapping[str, str] | None = None,
        rejects: _Rejects | None = None,
        truncate_nanoseconds: bool = False,
        dry_run: bool = False,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def merge(
        self,
        rows: _Input,
        on: str | None = None,
        *,
        key: _Names | None = None,
        when_matched: Sequence[Clause] | None = None,
        when_not_matched: Sequence[Clause] | None = None,
        when_not_matched_by_source: Sequence[Clause] | None = None,
        merge_schema: bool = False,
        exclude: _Names | None = None,
        rejects: _Rejects | None = None,
        truncate_nanoseconds: bool = False,
        dry_run: bool = False,
        **options: Unpack[_Commit],
    ) -> Outcome: ...

@final
class Table(_RowOperations, _Frames):
    def __new__(
        cls,
        location: str | PathLike[str],
        *,
        branch: str | None = None,
        storage_options: Mapping[str, str] | None = None,
        credentials: Callable[[], Mapping[str, object]] | None = None,
        allow_paths: _Names | None = None,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> Table: ...
    @property
    def location(self) -> str: ...
    @property
    def version(self) -> int: ...
    def exists(self) -> bool: ...
    def snapshot(self, at: _State | None = None) -> Snapshot: ...
    def scan(
        self,
        *,
        at: _State | None = None,
        columns: _Names | None = None,
        filter: str | None = None,
        limit: int | None = None,
        row_ids: bool = False,
    ) -> Rows: ...
    def history(self, limit: int | None = None) -> Records[HistoryEntry]: ...
    def create(
        self,
        schema: str | _ArrowSchema,
        *,
        partition_by: _Names | None = None,
        cluster_by: _Names | None = None,
        properties: Mapping[str, str] | None = None,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def transaction(self, **options: Unpack[_Commit]) -> Transaction: ...
    def ingest(
        self,
        name: str,
        *,
        max_rows: int | None = None,
        max_bytes: int | None = None,
        max_delay: float | None = None,
        merge_schema: bool = False,
        partition_by: _Names | None = None,
        cluster_by: _Names | None = None,
        properties: Mapping[str, str] | None = None,
        rejects: _Rejects | None = None,
    ) -> StreamWriter: ...
    def alter(
        self,
        *,
        set_properties: Mapping[str, str] | None = None,
        unset_properties: _Names | None = None,
        drop_constraints: _Names | None = None,
        drop_columns: _Names | None = None,
        rename_columns: Mapping[str, str] | None = None,
        add_columns: Mapping[str, str] | None = None,
        widen_columns: Mapping[str, str] | None = None,
        retype_columns: Mapping[str, str] | None = None,
        set_not_null: _Names | None = None,
        drop_not_null: _Names | None = None,
        set_defaults: Mapping[str, str] | None = None,
        drop_defaults: _Names | None = None,
        set_comments: Mapping[str, str] | None = None,
        add_constraints: Mapping[str, str] | None = None,
        cluster_by: _Names | None = None,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def drop_feature(self, name: str, **options: Unpack[_Commit]) -> Outcome: ...
    def restore(self, state: _State, **options: Unpack[_Commit]) -> Outcome: ...
    def optimize(
        self,
        *,
        filter: str | None = None,
        zorder: _Names | None = None,
        target_size: int | None = None,
        purge: bool = False,
        full: bool = False,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def convert(
        self,
        *,
        partition_types: Mapping[str, str] | None = None,
        properties: Mapping[str, str] | None = None,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def checkpoint(self, *, keep_log: bool = False) -> Checkpointed: ...
    def compact_log(self) -> tuple[int, int] | None: ...
    def vacuum(
        self, *, retain: timedelta | None = None, force: bool = False, dry_run: bool = False
    ) -> Vacuumed: ...
    def verify(self, *, deep: bool = False) -> Verification: ...
    def changes(
        self,
        since: _State | None = None,
        until: _State | None = None,
        *,
        net: bool = False,
        key: _Names | None = None,
        columns: _Names | None = None,
        filter: str | None = None,
        images: _Images = "both",
        row_ids: bool = False,
        audit: bool = False,
    ) -> Rows: ...
    def follow(
        self,
        since: _State | None = None,
        until: _State | None = None,
        *,
        cursor: str | None = None,
        cursor_file: str | PathLike[str] | None = None,
        snapshot: bool = False,
        interval: float = 1.0,
        net: bool = False,
        key: _Names | None = None,
        columns: _Names | None = None,
        filter: str | None = None,
        images: _Images = "both",
        row_ids: bool = False,
        audit: bool = False,
    ) -> Subscription: ...
    def diff(
        self,
        old: _State,
        new: _State | None = None,
        *,
        key: _Names | None = None,
        columns: _Names | None = None,
        ignore: _Names | None = None,
        filter: str | None = None,
        tolerance: _Tolerance | None = None,
        relative_tolerance: _Tolerance | None = None,
        sample: int | None = None,
        timeline_steps: int | None = None,
    ) -> Diff: ...
    def blame(
        self,
        *,
        at: _State | None = None,
        key: _Names | None = None,
        columns: _Names | None = None,
        filter: str | None = None,
        per_column: bool = False,
    ) -> Rows: ...
    def sync(
        self, database: str, into: str, *, key: _Names | None = None, reload: bool = False
    ) -> Synced: ...
    def branch(self, name: str) -> Table: ...
    def create_branch(
        self, name: str, *, at: _State | None = None, deep: bool = False, shallow: bool = False
    ) -> BranchInfo: ...
    def branches(self) -> Records[BranchInfo]: ...
    def delete_branch(self, name: str, *, force: bool = False) -> None: ...
    def create_tag(
        self, name: str, *, at: _State | None = None, shallow: bool = False
    ) -> TagInfo: ...
    def tags(self) -> Records[TagInfo]: ...
    def delete_tag(self, name: str) -> None: ...
    def merge_branch(
        self,
        source: _State,
        *,
        key: _Names | None = None,
        strategy: _Strategy = "property",
        resolutions: _Input | None = None,
        base: _State | None = None,
        dry_run: bool = False,
        **options: Unpack[_Commit],
    ) -> MergeReport: ...
    def revert(
        self,
        commit: _State,
        *,
        key: _Names | None = None,
        whole_rows: bool = False,
        strategy: _Strategy = "property",
        resolutions: _Input | None = None,
        dry_run: bool = False,
        **options: Unpack[_Commit],
    ) -> MergeReport: ...
    def cherry_pick(
        self,
        commit: _State,
        *,
        key: _Names | None = None,
        whole_rows: bool = False,
        strategy: _Strategy = "property",
        resolutions: _Input | None = None,
        dry_run: bool = False,
        **options: Unpack[_Commit],
    ) -> MergeReport: ...
    def create_view(
        self,
        query: str,
        sources: dict[str, Table],
        *,
        properties: Mapping[str, str] | None = None,
        replace: bool = False,
        alone: bool = False,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def refresh_view(
        self,
        *,
        full: bool = False,
        alone: bool = False,
        others: Sequence[Table] | None = None,
        sources: dict[str, Table] | None = None,
        **options: Unpack[_Commit],
    ) -> Outcome: ...
    def view_status(self) -> list[ViewStatus]: ...
    def verify_view(self) -> ViewVerification: ...
    def explain_view(self) -> str: ...
    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, object]]: ...
    def _pin(self, state: _State | None, for_feed: bool) -> str: ...
    def _run_work_item(self, item: bytes) -> Rows: ...
    def _run_receiver(self, receiver: bytes, parcels: _Input) -> Rows: ...

@final
class Transaction(_RowOperations):
    def scan(self, *, columns: _Names | None = None, filter: str | None = None) -> Rows: ...
    def commit(self, **options: Unpack[_Commit]) -> Outcome: ...
    def rollback(self) -> None: ...
    def __enter__(self) -> Transaction: ...
    def __exit__(self, kind: object, _error: object, _traceback: object, /) -> None: ...

@final
class Lake:
    def __new__(
        cls,
        location: str | PathLike[str],
        *,
        branch: str | None = None,
        storage_options: Mapping[str, str] | None = None,
        credentials: Callable[[], Mapping[str, object]] | None = None,
        allow_paths: _Names | None = None,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> Lake: ...
    @property
    def location(self) -> str: ...
    def exists(self) -> bool: ...
    def create(self) -> LakeOutcome: ...
    def branch(self, name: str) -> Lake: ...
    def table(self, name: str) -> Table: ...
    def drop_table(self, name: str, **options: Unpack[_Commit]) -> Outcome: ...
    def snapshot(self, at: _State | None = None) -> dict[str, Snapshot]: ...
    def sql(
        self, query: str, /, *, at: _State | None = None, **tables: Table | Snapshot | _Input
    ) -> Rows: ...
    def history(self, limit: int | None = None) -> Records[LakeCommit]: ...
    def create_branch(
        self, name: str, *, at: _State | None = None, shallow: bool = False
    ) -> LakeRefInfo: ...
    def branches(self) -> Records[LakeRefInfo]: ...
    def delete_branch(self, name: str, *, force: bool = False) -> None: ...
    def create_tag(
        self, name: str, *, at: _State | None = None, shallow: bool = False
    ) -> LakeRefInfo: ...
    def tags(self) -> Records[LakeRefInfo]: ...
    def delete_tag(self, name: str) -> None: ...
    def diff(
        self,
        old: _State,
        new: _State | None = None,
        *,
        keys: dict[str, _Names] | None = None,
        sample: int | None = None,
    ) -> LakeDiff: ...
    def merge_branch(
        self,
        source: _State,
        *,
        checks: _Names | None = None,
        keys: dict[str, _Names] | None = None,
        strategy: _Strategy = "property",
        dry_run: bool = False,
        **options: Unpack[_Commit],
    ) -> LakeMergeReport: ...
    def transaction(self, **options: Unpack[_Commit]) -> LakeTransaction: ...
    def recover(self, *, force: bool = False) -> LakeCommit | None: ...
    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, object]]: ...

@final
class LakeDiff:
    @property
    def tables(self) -> list[TableDiff]: ...
    def to_html(self) -> str: ...
    def to_json(self) -> str: ...

@final
class LakeTransaction:
    def table(self, name: str) -> TransactionTable: ...
    def commit(self, **options: Unpack[_Commit]) -> LakeOutcome: ...
    def rollback(self) -> None: ...
    def __enter__(self) -> LakeTransaction: ...
    def __exit__(self, kind: object, _error: object, _traceback: object, /) -> None: ...

@final
class TransactionTable(_RowOperations):
    def scan(self, *, columns: _Names | None = None, filter: str | None = None) -> Rows: ...

@final
class StreamWriter:
    def offsets(self) -> dict[str, int]: ...
    def write(self, partition: str | int, offset: int, rows: _Input) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> Ingested: ...
    def __enter__(self) -> StreamWriter: ...
    def __exit__(self, kind: object, _error: object, _traceback: object, /) -> None: ...

@final
class Snapshot(_Frames):
    @property
    def version(self) -> int: ...
    @property
    def table_id(self) -> str: ...
    @property
    def partition_columns(self) -> list[str]: ...
    @property
    def properties(self) -> dict[str, str]: ...
    @property
    def protocol_versions(self) -> tuple[int, int]: ...
    @property
    def features(self) -> list[str]: ...
    def app_version(self, app_id: str) -> int | None: ...
    def begin(self, **options: Unpack[_Commit]) -> Transaction: ...
    def summary(self) -> Summary: ...
    def files(self, filter: str | None = None) -> Records[FileEntry]: ...
    def scan(
        self,
        *,
        columns: _Names | None = None,
        filter: str | None = None,
        limit: int | None = None,
        row_ids: bool = False,
    ) -> Rows: ...
    def __arrow_c_schema__(self) -> object: ...

@final
class Rows(_Frames):
    @property
    def column_names(self) -> list[str]: ...
    def with_views(self) -> Rows: ...
    def __iter__(self) -> Batches: ...
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
    def _for_polars(self) -> Rows: ...
    def _filter_types(self) -> dict[str, str]: ...
    def _narrowed(self, needs: Needs) -> Rows: ...
    def _work_items(self, size: int) -> list[bytes]: ...
    def _shuffle(self, size: int, buckets: int) -> tuple[list[bytes], list[bytes], bytes]: ...

@final
class Batches:
    def __iter__(self) -> Batches: ...
    def __next__(self) -> Batch: ...

@final
class Batch:
    def __len__(self) -> int: ...
    def __arrow_c_array__(
        self, requested_schema: object | None = None
    ) -> tuple[object, object]: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...

@final
class Clause:
    @staticmethod
    def update(values: Mapping[str, _Value], *, when: str | None = None) -> Clause: ...
    @staticmethod
    def update_all(*, when: str | None = None) -> Clause: ...
    @staticmethod
    def insert(values: Mapping[str, _Value], *, when: str | None = None) -> Clause: ...
    @staticmethod
    def insert_all(*, when: str | None = None) -> Clause: ...
    @staticmethod
    def delete(*, when: str | None = None) -> Clause: ...

@final
class Subscription:
    def __iter__(self) -> Subscription: ...
    def __next__(self) -> Delivery: ...
    def poll(self) -> Delivery | None: ...
    def acknowledge(self, cursor: str) -> None: ...

@final
class Diff:
    @property
    def rows(self) -> Rows: ...
    @property
    def differs(self) -> bool: ...
    @property
    def counts(self) -> RowCounts: ...
    @property
    def unchanged(self) -> int: ...
    @property
    def changed_columns(self) -> dict[str, int]: ...
    @property
    def schema_changes(self) -> list[SchemaChange]: ...
    @property
    def repeated_keys(self) -> RepeatedKeys: ...
    def to_text(self, *, width: int = 100, color: bool = False) -> str: ...
    def to_html(self) -> str: ...
    def to_json(self) -> str: ...
    def _repr_html_(self) -> str: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
