import json

import pyarrow as pa
import pytest
from support import orders, tuples

import prodelta

CHANGE = ("id", "amount", "_change_type")


@pytest.fixture
def edited(table):
    table.update({"amount": "26"}, filter="id = 1")
    table.update({"amount": "27"}, filter="id = 1")
    table.delete("id = 2")
    return table


def test_a_feed_has_each_commit_and_a_net_change_their_sum(edited):
    feed = edited.changes(1, key="id", images="after", audit=True)
    assert tuples(feed, *CHANGE, "_commit_version", "_commit_operation") == [
        (1, 27, "update_postimage", 2, "UPDATE"),
        (2, 9, "delete", 3, "DELETE"),
    ]
    assert tuples(edited.changes(0, 2, net=True, key="id"), *CHANGE) == [
        (1, 25, "update_preimage"),
        (1, 27, "update_postimage"),
    ]
    assert tuples(edited.changes(0, net=True, columns="status")) == [("void", "delete")]


def test_following_resumes_after_what_was_acknowledged(edited, tmp_path):
    options = {"since": 0, "key": "id", "cursor_file": tmp_path / "cursor"}
    feed = edited.follow(**options)
    first, second = next(feed), next(feed)
    feed.acknowledge(first.cursor)
    assert [it.commit.version for it in edited.follow(**options, until=3)] == [2, 3]

    feed = edited.follow(cursor=second.cursor)
    last = feed.poll()
    assert (tuples(last.rows, *CHANGE), feed.poll()) == ([(2, 9, "delete")], None)
    with pytest.raises(prodelta.InvalidError, match="only once"):
        list(last.rows)


def test_following_starts_with_a_snapshot_or_at_a_state(edited):
    assert tuples(next(edited.follow(snapshot=True)).rows, "id") == [(1,), (3,)]
    with pytest.raises(prodelta.InvalidError, match="not both"):
        edited.follow(1, snapshot=True)


def test_a_diff_counts_shows_and_gives_its_rows(edited):
    edited.alter(add_columns={"note": "string"})
    diff = edited.diff(0, key="id")
    edited.delete("true")
    assert diff.counts == prodelta.RowCounts(added=0, modified=1, deleted=1)
    assert (diff.differs, diff.unchanged, diff.changed_columns["amount"]) == (True, 1, 1)
    assert diff.schema_changes == [
        prodelta.SchemaChange(kind="added", column="note", before=None, after="string")
    ]
    assert tuples(diff, "_change", "id") == [("deleted", 2), ("modified", 1)]
    assert json.loads(diff.to_json())["summary"]["modified"] == 1
    assert repr(diff) == diff.to_text() != diff.to_text(color=True)


def test_a_notebook_gets_a_fragment_in_which_text_stays_text(table):
    table.write(orders((4, "<script>alert(1)</script>", 0)))
    diff = table.diff(0)
    assert "&lt;script&gt;" in diff._repr_html_()
    assert "<script>alert" not in diff._repr_html_()
    assert "<html" in diff.to_html()
    assert "<html" not in diff._repr_html_()


def test_a_wrong_diff_fails_when_it_is_asked_for(table):
    with pytest.raises(prodelta.InvalidError, match="nope"):
        table.diff(0, key="nope")


def test_branches_and_tags_come_and_go(edited):
    branch, tag = edited.create_branch("side", at=1), edited.create_tag("start", at=0)
    assert (edited.branches(), branch.origin) == ([branch], "main@1")
    assert (edited.tags(), tag.version) == ([tag], 0)
    assert tuples(edited.branch("side").scan(filter="id = 1"), "amount") == [(26,)]
    with pytest.raises(prodelta.AlreadyExistsError):
        edited.create_branch("side")
    edited.delete_branch("side")
    edited.delete_tag("start")
    assert edited.branches() == edited.tags() == []


@pytest.fixture
def disputed(table):
    table.create_branch("side")
    table.branch("side").upsert(orders((1, "paid", 100), (4, "open", 1)), "id")
    table.update({"amount": "200"}, filter="id = 1")
    return table


def test_conflicts_are_raised_with_the_rows_that_settle_them(disputed):
    with pytest.raises(prodelta.MergeConflictError, match="1 row is in conflict") as raised:
        disputed.merge_branch("side", key="id")
    conflicts = pa.table(raised.value.report.conflict_rows)
    assert tuples(conflicts, "_side", "amount") == [("base", 25), ("source", 100), ("target", 200)]

    chosen = conflicts.slice(conflicts["_side"].to_pylist().index("source"), 1)
    report = disputed.merge_branch("side", key="id", resolutions=chosen)
    assert (report.outcome.version, report.num_resolved, report.counts.added) == (2, 1, 1)
    assert tuples(disputed.scan(), "id", "amount") == [(1, 100), (2, 9), (3, 120), (4, 1)]


def test_a_dry_run_reports_and_a_strategy_settles(disputed):
    report = disputed.merge_branch("side", key="id", dry_run=True)
    assert (report.num_conflicts, report.outcome.committed) == (1, False)
    assert tuples(report.changes, *CHANGE) == [(4, 1, "insert")]
    disputed.merge_branch("side", key="id", strategy="target")
    assert tuples(disputed.scan(filter="id in (1, 4)"), "amount") == [(1,), (200,)]


def test_a_branch_or_tag_is_shallow_only_when_asked(edited):
    assert edited.create_branch("thin", shallow=True).shallow
    assert edited.create_tag("light", shallow=True).shallow
    assert not edited.create_branch("safe").shallow
    assert not edited.create_tag("sound").shallow
