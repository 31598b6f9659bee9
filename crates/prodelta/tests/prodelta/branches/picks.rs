//! Reverting and cherry-picking single commits.

use arrow::array::RecordBatch;
use fastrand::Rng;
use prodelta::{DataType, Field, Schema, Strategy};

use super::model::{State, batch_of, merged_row};
use super::*;
use crate::support::{assert_same_rows, batch, int64s, longs, scan, strings};

const KEYS: i64 = 6;

/// Makes one random commit, or none, and gives the state after it.
async fn edit(table: &Table, mut state: State, random: &mut Rng) -> Option<State> {
    let id = random.i64(0..KEYS);
    let outcome = match random.u8(..6) {
        0 => {
            state.retain(|key, _| key % 3 != id % 3);
            table.delete(format!("id % 3 = {}", id % 3)).await
        }
        1 => table.optimize().await,
        _ => {
            let (p, n) = state.get(&id).copied().unwrap_or(("a", 0));
            let other_p = ["a", "b c", "d/é"][random.usize(..3)];
            let row = if random.bool() { (other_p, n) } else { (p, random.i64(0..3)) };
            state.insert(id, row);
            table.upsert(batch_of(&[(id, row)].into()), ["id"]).await
        }
    };
    outcome.unwrap().committed.then_some(state)
}

async fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut properties = vec![VECTORS, TRACKING, FEED, MAPPING, TIMESTAMPS];
    properties.retain(|_| random.bool());
    let first: State = (0..KEYS - 1).map(|id| (id, ("a", 0))).collect();
    let partition_by = if random.bool() { &["p"][..] } else { &[] };
    let (folder, _) = table_of(batch_of(&first), partition_by, &properties).await;
    let main = folder.table_with(crate::support::options_of(seed));
    let tables = [("main", main.clone()), ("work", fork(&main, "work").await)];
    // The states of each log, by version.
    let mut logs = [vec![first.clone()], vec![first]];
    for step in 0..30 {
        let (to, from) = (random.usize(..2), random.usize(..2));
        let (table, target) = (&tables[to].1, logs[to].last().unwrap().clone());
        if random.bool() || logs[from].len() == 1 {
            logs[to].extend(edit(table, target, &mut random).await);
            continue;
        }
        let version = random.usize(1..logs[from].len());
        let commit = at(&format!("{}@{version}", tables[from].0));
        let (before, after) = (&logs[from][version - 1], &logs[from][version]);
        let (pick, base, source) = match random.bool() {
            true => (table.revert(commit), after, before),
            false => (table.cherry_pick(commit), before, after),
        };
        let takes_source = random.bool();
        let (mut state, mut conflicts) = (State::new(), 0);
        for id in 0..KEYS {
            let rows = [base, source, &target].map(|state| state.get(&id).copied());
            conflicts += u64::from(merged_row(rows).is_none());
            let row = merged_row(rows).unwrap_or(rows[if takes_source { 1 } else { 2 }]);
            state.extend(row.map(|row| (id, row)));
        }
        let strategy = if takes_source { Strategy::Source } else { Strategy::Target };
        let report = pick.key(["id"]).strategy(strategy).await.unwrap();
        assert_eq!(report.num_resolved, conflicts, "step {step}");
        assert_eq!(rows_of(table).await, rows(&[batch_of(&state)]), "step {step}");
        logs[to].extend(report.outcome.committed.then_some(state));
    }
    for (_, table) in &tables {
        assert_sound(table).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_reverts_and_picks_match_a_three_way_merge_of_maps() {
    for seed in crate::support::seeds(10) {
        assert!(tokio::spawn(run(seed)).await.is_ok(), "seed {seed}");
    }
}

#[tokio::test]
async fn a_conflict_stops_a_revert_and_time_settles_it_for_the_later_commit() {
    let (_folder, table) = table_of(items(&START), &[], &[("prodelta.key", "id")]).await;
    table.update().set("n", "n + 1").await.unwrap();
    set(&table, 2, "n", "99").await;
    refused(table.revert(1).await, ErrorKind::MergeConflict, "1 row");
    assert_eq!(table.revert(1).dry_run().await.unwrap().counts.unwrap().modified, 2);
    table.revert(1).strategy(Strategy::Latest).await.unwrap();
    assert_items(&table, &[(1, "a", 10), (2, "a", 99), (3, "b", 30)]).await;
}

#[tokio::test]
async fn without_a_key_only_commits_on_other_rows_may_follow() {
    let (_folder, table) = table_of(items(&START), &[], &[]).await;
    table.delete("id = 1").await.unwrap();
    set(&table, 2, "n", "21").await;
    set(&table, 2, "n", "22").await;
    table.revert(1).await.unwrap();
    assert_items(&table, &[(1, "a", 10), (2, "a", 22), (3, "b", 30)]).await;
    // A second revert would double the row, and that of version 2 cannot find its own.
    for version in [1, 2] {
        refused(table.revert(version).await, ErrorKind::Invalid, "needs a key");
    }
}

#[tokio::test]
async fn a_load_that_ran_twice_is_reverted_by_whole_rows() {
    let (_folder, table) = table_of(items(&START), &[], &[("prodelta.key", "id")]).await;
    table.append(items(&START)).await.unwrap();
    table.append(items(&[(4, "c", 40)])).await.unwrap();
    assert_error(&table.revert(1).await.unwrap_err(), ErrorKind::Invalid, &["whole_rows"]);
    table.revert(1).whole_rows().await.unwrap();
    assert_items(&table, &[START[0], START[1], START[2], (4, "c", 40)]).await;
}

#[tokio::test]
async fn a_compaction_has_nothing_to_undo_and_version_0_cannot_be() {
    let (_folder, table) = table_of(items(&START), &[], &[]).await;
    table.append(items(&[(4, "c", 40)])).await.unwrap();
    assert!(table.optimize().await.unwrap().committed);
    assert!(!table.revert(2).await.unwrap().outcome.committed);
    refused(table.revert(0).await, ErrorKind::Invalid, "version 0");
    refused(table.revert(1).base(0).await, ErrorKind::Invalid, "no other base");
}

#[tokio::test]
async fn a_column_that_later_commits_filled_outlives_the_revert_of_its_commit() {
    let noted = |id: i64, note| batch([("id", longs([id])), ("note", strings([note]))]);
    for properties in [&[][..], &[MAPPING]] {
        let (_folder, table) = table_of(batch([("id", longs([1]))]), &[], properties).await;
        table.append(noted(2, "wrong")).merge_schema().await.unwrap();
        table.append(noted(3, "right")).await.unwrap();
        let report = table.revert(1).await.unwrap();
        assert!(report.outcome.warnings[0].contains("column `note` stays"));
        assert_eq!(rows_of(&table).await, ["id=1 note=null", "id=3 note=\"right\""]);
    }
}

#[tokio::test]
async fn a_dropped_column_comes_back_only_from_the_last_commit() {
    let (_folder, table) = table_of(items(&START), &[], &[MAPPING]).await;
    table.alter().drop_column("n").await.unwrap();
    table.revert(1).await.unwrap();
    assert_items(&table, &START).await;

    table.alter().drop_column("n").await.unwrap();
    set(&table, 1, "p", "'z'").await;
    refused(table.revert(3).key(["id"]).await, ErrorKind::MergeConflict, "only a restore");
}

#[tokio::test]
async fn a_revert_does_not_hand_out_identity_values_again() {
    let folder = Folder::empty(Place::Memory);
    let (table, id) = (folder.table(), Field::new("id", DataType::Long).always_identity(1, 1));
    table.create(Schema::new([id, Field::new("n", DataType::Long)])).await.unwrap();
    let append = async |n: i64| table.append(batch([("n", longs([n]))])).await.unwrap();
    append(1).await;
    append(2).await;
    table.revert(1).await.unwrap();
    table.revert(2).await.unwrap();
    append(3).await;
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [3]);
}

#[tokio::test]
async fn a_picked_commit_does_not_hide_the_rest_of_its_branch_from_a_merge() {
    let (_folder, main, work) = forked(&[]).await;
    set(&work, 1, "n", "11").await;
    set(&work, 2, "n", "22").await;
    main.cherry_pick(at("work")).key(["id"]).await.unwrap();
    assert_items(&main, &[START[0], (2, "a", 22), START[2]]).await;
    merge(&main, "work").await.unwrap();
    assert_items(&main, &[(1, "a", 11), (2, "a", 22), START[2]]).await;
}

#[tokio::test]
async fn sparks_commits_are_undone_one_by_one_and_then_picked_again() {
    for name in ["copy_on_write", "deletion_vectors", "row_tracking"] {
        let folder = Folder::copy_of(name, Place::Disk);
        let table = folder.table();
        let state = async |version: u64| -> Vec<RecordBatch> {
            table
                .at(version)
                .await
                .unwrap()
                .scan()
                .stream()
                .await
                .unwrap()
                .into_batches()
                .await
                .unwrap()
        };
        let last = table.snapshot().await.unwrap().version();
        for version in (1..=last).rev() {
            table.revert(version).await.unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_same_rows(&scan(&table).await.unwrap(), &state(version - 1).await, name);
        }
        for version in 1..=last {
            table.cherry_pick(version).await.unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_same_rows(&scan(&table).await.unwrap(), &state(version).await, name);
        }
        assert_sound(&table).await;
    }
}

#[tokio::test]
async fn a_revert_opens_no_file_that_neither_it_nor_a_later_commit_touched() {
    let (folder, table) = table_of(items(&START), &["p"], &[]).await;
    set(&table, 1, "n", "11").await;
    set(&table, 2, "n", "22").await;
    folder.spy().take_requests();
    table.revert(1).key(["id"]).await.unwrap();
    assert!(!folder.spy().take_requests().iter().any(|request| request.path.contains("p=b")));
    assert_items(&table, &[START[0], (2, "a", 22), START[2]]).await;
}
