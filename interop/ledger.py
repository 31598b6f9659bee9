"""A table of accounts, beside a plain model of what each version must hold."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
from table import Table, rows


class Account(NamedTuple):
    id: int
    region: str | None
    amount: int


_SCHEMA = pa.schema([("id", pa.int64()), ("region", pa.string()), ("amount", pa.int32())])
_REGIONS = ("north", "a b/c=%:é", None)
_SIGNS = {"insert": 1, "update_postimage": 1, "delete": -1, "update_preimage": -1}


def accounts(ids: Iterable[int], amount: int = 10) -> list[Account]:
    return [Account(id, _REGIONS[id % 3], amount + id) for id in ids]


def to_arrow(new: Iterable[Account]) -> pa.Table:
    return pa.Table.from_pylist([account._asdict() for account in new], _SCHEMA)


def _from_arrow(data: pa.Table) -> list[Account]:
    return [Account(**row) for row in data.select(Account._fields).to_pylist()]


class Ledger:
    """Each method changes the table and the model alike."""

    def __init__(self, table: Table, *, row_ids: bool) -> None:
        self.table = table
        self.row_ids = row_ids
        self.accounts: dict[int, Account] = {}
        self.versions: dict[int, dict[int, Account]] = {}
        # An account's key is never used for another row, so it has one row ID for ever.
        self.known_row_ids: dict[int, int] = {}

    def write(self, new: list[Account], *flags: str) -> None:
        self.table.run("write", *flags, data=to_arrow(new))
        self.record(put=new)

    def overwrite(self, new: list[Account]) -> None:
        self.accounts.clear()
        self.write(new, "--mode=overwrite")

    def replace_north(self, new: list[Account]) -> None:
        self.accounts = {id: old for id, old in self.accounts.items() if old.region != "north"}
        self.write(new, "--replace-where=region = 'north'")

    def delete(self, id: int) -> None:
        self.table.run("delete", f"--where=id = {id}")
        self.record(drop=[id])

    def move_north(self, id: int) -> None:
        self.table.run(
            "update", "--set=amount = -amount", "--set=region = 'north'", f"--where=id = {id}"
        )
        self.record(put=[Account(id, "north", -self.accounts[id].amount)])

    def upsert(self, new: list[Account]) -> None:
        self.table.run("upsert", "--key=id", data=to_arrow(new))
        self.record(put=new)

    def restore(self, version: int) -> None:
        self.table.run("restore", f"--to={version}")
        self.accounts = dict(self.versions[version])
        self.record()

    def maintain(self, command: str, *arguments: str) -> None:
        """Runs a command that must commit, and change no row."""
        before = self.table.version()
        self.table.run(command, *arguments)
        assert self.table.version() > before
        self.record()

    def spark_update(self, id: int) -> None:
        self.table.spark_run(f"UPDATE {self.table} SET amount = 777 WHERE id = {id}")
        self.record(put=[self.accounts[id]._replace(amount=777)])

    def record(self, put: Iterable[Account] = (), drop: Iterable[int] = ()) -> None:
        """Notes a commit in the model, and checks what we read after it."""
        self.accounts.update((account.id, account) for account in put)
        for id in drop:
            del self.accounts[id]
        self.versions[self.table.version()] = dict(self.accounts)
        data = self.table.read("scan", *(["--row-ids"] if self.row_ids else []))
        assert Counter(_from_arrow(data)) == Counter(self.accounts.values())
        if self.row_ids:
            for row in data.to_pylist():
                assert self.known_row_ids.setdefault(row["id"], row["_row_id"]) == row["_row_id"]
            assert len(set(self.known_row_ids.values())) == len(self.known_row_ids)

    def assert_spark_reads_rows(self) -> None:
        self.table.assert_agreement(row_ids=self.row_ids)

    def assert_spark_reads_feed(self, since: int) -> None:
        """Spark's feed after version `since` is ours, and leads from each version to the next."""
        feed = self.table.spark_sql(f"SELECT * FROM table_changes('{self.table}', {since + 1})")
        assert rows(feed) == rows(self.table.read("changes", f"--since={since}"))
        state = Counter(self.versions[since].values())
        changes = list(zip(_from_arrow(feed), feed.to_pylist(), strict=True))
        for version in range(since + 1, max(self.versions) + 1):
            for account, change in changes:
                if change["_commit_version"] == version:
                    state[account] += _SIGNS[change["_change_type"]]
            assert state == Counter(self.versions[version].values()), f"version {version}"

    def assert_spark_reads_history(self) -> None:
        theirs = self.table.spark_sql(f"DESCRIBE HISTORY {self.table}").to_pylist()
        ours = self.table.report("history")
        assert [(c["version"], c["operation"], dict(c["operationMetrics"])) for c in theirs] == [
            (c["version"], c["operation"], c["metrics"]) for c in ours
        ]
        times = [c["timestamp"].isoformat(timespec="milliseconds") for c in theirs]
        assert times == [c["time"].replace("Z", "+00:00") for c in ours]
