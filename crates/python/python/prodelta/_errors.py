"""One exception for each thing that a caller can do about a failure."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prodelta._records import MergeReport


class Error(Exception):
    """Any failure of prodelta's, with the table, version, file and column concerned."""

    hint: str | None = None
    table: str | None = None
    version: int | None = None
    file: str | None = None
    column: str | None = None
    in_doubt: bool = False
    """Whether a commit was sent and storage never told what became of it. If not, none landed."""


class NotFoundError(Error):
    """The table, version or file does not exist, or no longer does."""


class AlreadyExistsError(Error):
    """The thing to be created is there already."""


class ConflictError(Error):
    """Another writer got there first. Nothing was committed, so it is safe to try again."""


class MergeConflictError(Error):
    """Two branches changed the same rows or columns. It fails again until that is resolved."""

    report: MergeReport

    def __reduce__(self) -> tuple[object, ...]:
        # The report's rows are in temporary files of this process.
        return type(self), self.args, {k: v for k, v in vars(self).items() if k != "report"}


class UnsupportedError(Error):
    """The table or the request needs something that prodelta does not implement."""


class CorruptError(Error):
    """Stored bytes are damaged or break the Delta protocol."""


class InvalidError(Error, ValueError):
    """The request or its rows are wrong."""


class UnavailableError(Error):
    """Storage failed. A later attempt may succeed."""


class RefusedError(Error):
    """Storage turned the request down, and will again until credentials or permissions change."""


class InternalError(Error):
    """A bug in prodelta."""
