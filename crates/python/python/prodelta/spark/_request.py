"""The options of a read, checked and tied to the versions that they name now."""

from collections.abc import Callable, Mapping
from typing import Any

from prodelta import InvalidError, Rows, Table

ITEM_SIZE = 128 << 20
STORAGE_PREFIX = "storage."


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("it is neither true nor false")
    return text.lower() == "true"


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**63:
        raise ValueError("it is no positive whole number")
    return int(text)


_Parsers = dict[str, Callable[[str], Any]]
_OF_TABLE: _Parsers = {
    "branch": str,
    "allow_paths": _names,
    "threads": _positive,
    "memory_limit": _positive,
}
_OF_ROWS: _Parsers = {"columns": _names, "filter": str, "row_ids": _flag}
_OF_FEED: _Parsers = {"since": str, "until": str, "key": _names, "images": str, "audit": _flag}
_BY_READ: dict[str, _Parsers] = {
    "state": {"at": str, **_OF_ROWS},
    "feed": _OF_FEED | _OF_ROWS,
    "net": _OF_FEED | _OF_ROWS,
}


def _take(options: dict[str, str], parsers: _Parsers) -> dict[str, Any]:
    """Removes the options that `parsers` know, and returns their values."""
    values = {}
    for name in options.keys() & parsers.keys():
        text = options.pop(name)
        try:
            values[name] = parsers[name](text)
        except ValueError as error:
            raise InvalidError(f"option `{name}` cannot be {text!r}: {error}") from None
    return values


class Request:
    """What to read. It can be pickled, and reads the same states whenever it is planned."""

    def __init__(self, options: Mapping[str, str]) -> None:
        left = {name.lower(): text for name, text in options.items()}
        if "path" not in left:
            raise InvalidError("give the location of one table, as in `load(path)`")
        path, self.read = left.pop("path"), left.pop("read", "state")
        if self.read not in _BY_READ:
            raise InvalidError(f"option `read` is state, feed or net, and not {self.read!r}")
        storage = {
            name.removeprefix(STORAGE_PREFIX): left.pop(name)
            for name in list(left)
            if name.startswith(STORAGE_PREFIX)
        }
        settings = _take(left, _OF_TABLE)
        self.item_size: int = _take(left, {"item_size": _positive}).get("item_size", ITEM_SIZE)
        self._arguments = _take(left, _BY_READ[self.read])
        if left:
            known = ", ".join([*_BY_READ[self.read], *_OF_TABLE, "item_size", "storage.KEY"])
            raise InvalidError(
                f"there is no option {min(left)!r} when `read` is {self.read}\n"
                f"Hint: `read` is state, feed or net. The options of this one are {known}."
            )
        # Spark gives each task one core, while the driver may plan with all of its own.
        threads = settings.pop("threads", 1)
        self._table = Table(path, storage_options=storage, **settings)
        self.executors_table = Table(path, storage_options=storage, threads=threads, **settings)
        is_feed = self.read != "state"
        for name in ("since", "until") if is_feed else ("at",):
            state = self._arguments.get(name, "empty" if name == "since" else None)
            self._arguments[name] = self._table._pin(state, is_feed)
        self._meaning = self._find_meaning()

    def _find_meaning(self) -> list[tuple[str, int]]:
        """Which states the pinned names stand for. A table, branch or tag can be made anew."""
        last = self._arguments.get("until") or self._arguments["at"]
        since = self._arguments.get("since", "empty")
        # A feed works even if the log has let go of the version that it starts from.
        names = [last] if since.rpartition("@")[2].isdecimal() else [last, since]
        states = [self._table.snapshot(name) for name in names if name != "empty"]
        return [(state.table_id, state.version) for state in states]

    def plan(self) -> Rows:
        if self._find_meaning() != self._meaning:
            raise InvalidError("the table, branch or tag was made anew since the read was defined")
        if self.read == "state":
            return self._table.scan(**self._arguments)
        return self._table.changes(net=self.read == "net", **self._arguments)
