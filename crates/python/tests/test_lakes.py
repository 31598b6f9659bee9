import pickle
import re
from pathlib import Path

import pytest
from support import orders, tuples

import prodelta

PAGE = Path(__file__).parents[3] / "docs" / "lakes.md"


@pytest.fixture
def lake(tmp_path):
    lake = prodelta.Lake(tmp_path)
    for name in ("orders", "archive"):
        lake.table(name).write(orders((1, "open", 5)), properties={"prodelta.key": "id"})
    assert lake.create().tables == {"archive": 0, "orders": 0}
    return lake


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), {})
    assert [it.operation for it in prodelta.Lake("shop").history(2)] == [
        "TRANSACTION",
        "MERGE BRANCH",
    ]


def test_a_merge_raises_for_a_failed_check_and_for_conflicts(lake):
    lake.create_branch("load")
    load = pickle.loads(pickle.dumps(lake.branch("load")))
    pickle.loads(pickle.dumps(load.table("orders"))).update({"amount": "-1"})
    assert [(it.table, it.change) for it in lake.diff("main", "load").tables] == [
        ("orders", "modified")
    ]

    check = "SELECT id FROM orders WHERE amount < 0"
    assert len(lake.merge_branch("load", checks=check, dry_run=True).failed_checks) == 1
    with pytest.raises(prodelta.InvalidError, match=r'gives the row \{"id":1'):
        lake.merge_branch("load", checks=[check])
    lake.table("orders").update({"amount": "7"})
    with pytest.raises(prodelta.MergeConflictError) as raised:
        lake.merge_branch("load")
    assert raised.value.report.num_conflicts == 1
    assert lake.merge_branch("load", strategy="source", message="ours").outcome.tables == {
        "orders": 2
    }
    assert lake.history().to_arrow()["message"].to_pylist() == ["ours", None]
    assert tuples(lake.sql("SELECT amount FROM orders", at=0)) == [(5,)]


def test_a_transaction_rolls_back_after_an_exception(lake):
    with pytest.raises(ZeroDivisionError), lake.transaction() as transaction:
        transaction.table("orders").delete("true")
        assert transaction.table("orders").scan().count() == 0
        raise ZeroDivisionError
    lake.create_tag("v1")
    lake.drop_table("archive")
    assert {name: state.version for name, state in lake.snapshot().items()} == {"orders": 0}
    assert list(lake.snapshot("v1")) == ["archive", "orders"]
    assert lake.recover() is None
