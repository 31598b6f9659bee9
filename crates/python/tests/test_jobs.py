"""Transactions, change capture and ingest."""

import json

import pyarrow as pa
import pytest

import prodelta


def rows_of(source):
    return sorted(tuple(row.values()) for row in pa.table(source.scan()).to_pylist())


@pytest.fixture
def accounts(tmp_path):
    table = prodelta.Table(tmp_path / "accounts")
    table.write(pa.table({"id": [1, 2], "n": [10, 20]}))
    return table


def test_a_transaction_commits_its_operations_as_one(accounts):
    with accounts.snapshot().begin(message="move", metadata={"run": "7"}, user="job") as moving:
        moving.update({"n": "n - 5"}, filter="id = 1")
        moving.upsert(pa.table({"id": [3], "n": [5]}), "id")
        assert rows_of(moving) == [(1, 5), (2, 20), (3, 5)]
        assert rows_of(accounts) == [(1, 10), (2, 20)]
    last = accounts.history()[0]
    assert (last.version, last.message, last.user, last.metadata) == (
        1,
        "move",
        "job",
        {"run": "7"},
    )
    assert rows_of(accounts) == [(1, 5), (2, 20), (3, 5)]
    with pytest.raises(prodelta.InvalidError, match="has ended"):
        moving.delete("true")


def test_an_exception_or_a_conflict_commits_nothing(accounts):
    with pytest.raises(KeyError), accounts.transaction() as failing:
        failing.delete("true")
        raise KeyError
    stale = accounts.snapshot().begin()
    stale.update({"n": "11"}, filter="id = 1")
    accounts.update({"n": "12"}, filter="id = 1")
    with pytest.raises(prodelta.ConflictError):
        stale.commit()
    assert rows_of(accounts) == [(1, 12), (2, 20)]


def test_a_commit_takes_conditions_and_several_txns(accounts):
    accounts.transaction(txn={"a": 1, "b": 2}, if_txn=("a", None)).commit()
    assert [accounts.snapshot().app_version(app) for app in "ab"] == [1, 2]
    for condition in [{"if_version": 0}, {"if_txn": {"a": 0}}]:
        with pytest.raises(prodelta.ConflictError):
            accounts.delete("true", **condition)
    with pytest.raises(TypeError, match="mesage"):
        accounts.delete("true", mesage="typo")
    assert accounts.delete("id = 1", if_version=1).version == 2


def test_captured_changes_apply_in_their_order(tmp_path):
    latest, history = prodelta.Table(tmp_path / "latest"), prodelta.Table(tmp_path / "history")
    for events in [[(1, "b", 2, "U"), (2, None, 3, "D")], [(1, "a", 1, "I"), (2, "x", 1, "I")]]:
        rows = pa.table(dict(zip(["id", "v", "seq", "op"], zip(*events, strict=True), strict=True)))
        changes = {"sequence": "seq", "delete_where": "op = 'D'"}
        latest.upsert(rows, "id", exclude="op", **changes)
        history.upsert(rows, "id", exclude=["op", "seq"], validity=("since", "until"), **changes)
    assert rows_of(latest) == [(1, "b", 2)]
    assert rows_of(history) == [(1, "a", 1, 2), (1, "b", 2, None), (2, "x", 1, 3)]


def test_bad_rows_go_to_the_callers_function(accounts):
    accounts.alter(add_constraints={"positive": "n > 0"})
    bad = []
    accounts.write(pa.table({"id": [3, 4], "n": [-1, 4]}), rejects=bad.append)
    assert [(row.position, pa.record_batch(row.row)["id"][0].as_py()) for row in bad] == [(0, 3)]
    assert "positive" in bad[0].reason
    with pytest.raises(prodelta.InvalidError, match="ZeroDivisionError"):
        accounts.write(pa.table({"id": [5, 6], "n": [-1, 6]}), rejects=lambda _: 1 / 0)
    assert rows_of(accounts) == [(1, 10), (2, 20), (4, 4)]


def test_a_stream_writer_goes_on_where_the_last_one_left_off(accounts):
    bad = []
    for count in [3, 5]:
        with accounts.ingest("job", max_rows=2, rejects=bad.append) as writer:
            for offset in range(count):
                event = {"id": 10 + offset, "n": "many" if offset == 1 else offset}
                writer.write(0, offset, prodelta.Json(json.dumps(event)))
    assert accounts.ingest("job").offsets() == {"0": 4}
    assert [(row.partition, row.offset) for row in bad] == [("0", 1)]
    assert rows_of(accounts)[2:] == [(10, 0), (12, 2), (13, 3), (14, 4)]


def test_a_wrong_argument_is_named_at_once(accounts):
    with pytest.raises(TypeError, match="a function"):
        accounts.write(prodelta.Json([]), rejects=[])
    with pytest.raises(TypeError, match='text for "run", not int'):
        accounts.delete("false", metadata={"run": 7})
    with pytest.raises(prodelta.InvalidError, match="use `exclude`"):
        accounts.upsert(prodelta.Json('{"id": 1, "op": "U"}'), "id")
