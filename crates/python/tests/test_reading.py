import pickle
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from support import FIRST_ROWS, orders, tuples

import prodelta


def test_a_scan_takes_columns_a_filter_and_a_limit(table):
    assert tuples(table.scan()) == FIRST_ROWS
    assert tuples(table.scan(columns="id", filter="amount > 10")) == [(1,), (3,)]
    assert table.scan(columns=["amount", "id"]).column_names == ["amount", "id"]
    assert [len(batch) for batch in table.scan(limit=2)] == [2]


def test_rows_stay_those_of_their_state_and_can_be_read_again(table):
    rows = table.scan()
    table.delete("true")
    assert tuples(rows) == tuples(rows) == FIRST_ROWS
    assert pa.table(table.scan()).shape == (0, 3)


def test_a_state_is_a_version_a_time_or_a_name(table):
    table.create_tag("first")
    table.delete("id = 1")
    made = table.history()[-1].time
    for state in [0, "0", "first", made, made.astimezone(ZoneInfo("Asia/Tokyo")), made.isoformat()]:
        assert table.snapshot(state).version == 0
    with pytest.raises(prodelta.NotFoundError):
        table.snapshot(date(2001, 1, 1))


@pytest.mark.parametrize(
    ("state", "error", "cause"),
    [
        (True, TypeError, "not bool"),
        (1.0, TypeError, "not float"),
        (-1, prodelta.InvalidError, "-1 is no version"),
        (datetime(2030, 1, 1), prodelta.InvalidError, "time zone"),
        ("a/b", prodelta.InvalidError, "names no state"),
        (7, prodelta.NotFoundError, "7"),
    ],
)
def test_an_unclear_state_is_refused(table, state, error, cause):
    with pytest.raises(error, match=cause):
        table.scan(at=state)


def test_a_snapshot_describes_itself(tmp_path):
    table = prodelta.Table(tmp_path)
    assert not table.exists()
    table.create(
        "id bigint NOT NULL COMMENT 'the key', status string, amount bigint",
        partition_by="status",
        properties={"delta.enableDeletionVectors": "true"},
    )
    table.write(orders(*FIRST_ROWS), txn=("job", 4), message="first rows")
    state = table.snapshot()
    key = prodelta.Field(name="id", data_type="bigint", nullable=False, comment="the key")
    assert (state.version, state.schema[0], state.partition_columns) == (1, key, ["status"])
    assert pa.schema(state).names == ["id", "status", "amount"]
    assert state.properties["delta.enableDeletionVectors"] == "true"
    assert (state.protocol_versions, "deletionVectors" in state.features) == ((3, 7), True)
    assert (state.app_version("job"), state.app_version("other")) == (4, None)
    assert (state.summary().num_files, state.summary().num_rows) == (3, 3)
    assert [file.partition_values for file in state.files("id = 2")] == [{"status": "void"}]
    assert [(it.version, it.message) for it in table.history(1)] == [(1, "first rows")]


def test_an_error_has_its_kind_and_context_even_after_pickling(table):
    with pytest.raises(prodelta.InvalidError, match="Hint: The columns are") as raised:
        table.scan(columns=["nope"])
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, prodelta.Error)
    assert (error.column, error.table, error.version) == ("nope", table.location, 0)
    assert not error.in_doubt


def test_control_characters_in_a_message_are_escaped(table):
    with pytest.raises(prodelta.InvalidError) as raised:
        table.scan(columns="\x1b[2J\0")
    assert str(raised.value).replace("\n", "").isprintable()


def test_damage_found_while_reading_is_an_error_and_never_an_end(table, tmp_path):
    next((tmp_path / "orders").glob("*.parquet")).write_bytes(b"not Parquet")
    with pytest.raises(prodelta.CorruptError):
        list(table.scan())
    with pytest.raises(pa.ArrowException, match=r"\.parquet"):
        pa.table(table.scan())
    with pytest.raises(prodelta.CorruptError):
        prodelta.Table(tmp_path / "copy").write(table.scan())
    assert list(map(type, table.verify(deep=True).problems)) == [prodelta.CorruptError]


def test_a_pickled_table_is_the_same_one_in_another_folder(table, tmp_path, monkeypatch):
    table.create_branch("side")
    table.branch("side").delete("id > 1")
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(prodelta.Table("orders", threads=1).branch("side"))
    monkeypatch.chdir("/")
    assert tuples(pickle.loads(pickled).scan()) == FIRST_ROWS[:1]


@pytest.mark.parametrize(
    "value",
    [
        True,
        -7,
        -(2**63),
        -0.5,
        float("inf"),
        Decimal("-12.50"),
        Decimal("1E+30"),
        "it's \\' OR true --",
        b"\0\xff",
        date(1, 1, 1),
        datetime(2026, 3, 1, 12, 30, 0, 5),
        datetime(2026, 3, 1, tzinfo=timezone(timedelta(hours=9))),
    ],
)
def test_a_literal_selects_its_own_value(tmp_path, value):
    table, name = prodelta.Table(tmp_path), "a`b.c"
    table.write(pa.table({name: [value, None]}))
    equal = f"{prodelta.column(name)} <=> "
    assert tuples(table.scan(filter=equal + prodelta.literal(value))) == [(value,)]
    assert tuples(table.scan(filter=equal + prodelta.literal(None))) == [(None,)]


def test_a_literal_is_one_operand_or_an_error(table):
    assert tuples(table.scan(columns="id", filter=f"id -{prodelta.literal(-1)} = 2")) == [(1,)]
    for value in [10**38, Decimal("NaN")]:
        with pytest.raises(prodelta.InvalidError):
            prodelta.literal(value)
    with pytest.raises(TypeError, match="a field's name, not int"):
        prodelta.literal({1: 2})
