//! The last change of each live row.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use prodelta::{Blame, DataType, ErrorKind, Table};

use crate::support::items::*;
use crate::support::{Folder, Place, options_of, rows, seeds};

/// The `columns` of each row of `blame`, as text.
async fn shown(blame: Blame, columns: &[&str]) -> Vec<String> {
    let batches = blame.stream().await.unwrap().into_batches().await.unwrap();
    let positions = |of: &arrow::datatypes::Schema| {
        Vec::from_iter(columns.iter().map(|it| of.index_of(it).unwrap()))
    };
    rows(&Vec::from_iter(batches.iter().map(|it| it.project(&positions(&it.schema())).unwrap())))
}

/// By `id`, the version of the last change or else the bound on it, and whether it is known.
async fn dates(blame: Blame) -> BTreeMap<i64, (u64, bool)> {
    let mut found = BTreeMap::new();
    for batch in blame.stream().await.unwrap().into_batches().await.unwrap() {
        let [ids, known, bounds] = ["id", "_commit_version", "_unchanged_since"]
            .map(|name| batch[name].as_primitive::<Int64Type>());
        for row in 0..batch.num_rows() {
            assert_ne!(known.is_valid(row), bounds.is_valid(row));
            let version = if known.is_valid(row) { known } else { bounds }.value(row);
            assert!(found.insert(ids.value(row), (version as u64, known.is_valid(row))).is_none());
        }
    }
    found
}

async fn vacuum(table: &Table) {
    table.vacuum().retain(Duration::ZERO).force().await.unwrap();
}

type State = BTreeMap<i64, (&'static str, i64)>;

/// By `id`, the last version in which `part` of a live row became what it is.
fn last_changes<T: PartialEq>(
    log: &[State],
    part: fn(&(&'static str, i64)) -> T,
) -> BTreeMap<i64, u64> {
    let live = log.last().unwrap().iter().map(|(id, row)| {
        let differs = |state: &State| state.get(id).map(part) != Some(part(row));
        (*id, log.iter().rposition(differs).map_or(0, |version| version as u64 + 1))
    });
    live.collect()
}

async fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut properties = vec![VECTORS, TRACKING, FEED, MAPPING, TIMESTAMPS];
    properties.retain(|_| random.bool());
    let of = |state: &State| items(&Vec::from_iter(state.iter().map(|(id, (p, n))| (*id, *p, *n))));
    let mut log = vec![State::from_iter((0..10).map(|id| (id, ("a", 0))))];
    let partition_by = if random.bool() { &["p"][..] } else { &[] };
    let (folder, _) = table_of(of(&log[0]), partition_by, &properties).await;
    let mut table = folder.table_with(options_of(seed));
    let (may_vacuum, mut restorable) = (seed.is_multiple_of(2), 0);
    for step in 0..40 {
        let (mut state, id) = (log.last().unwrap().clone(), random.i64(0..14));
        let outcome = match random.u8(..16) {
            0 | 1 => {
                state.remove(&id);
                table.delete(format!("id = {id}")).await
            }
            2 => table.optimize().await,
            3 => table.update().set("n", "n").filter(format!("id < {id}")).await,
            4 => {
                let version = random.usize(restorable..log.len());
                state = log[version].clone();
                table.restore(version as u64).await
            }
            5 if may_vacuum => {
                vacuum(&table).await;
                restorable = log.len() - 1;
                continue;
            }
            6 if !may_vacuum && step > 20 => {
                table.create_branch(format!("b{step}")).await.unwrap();
                (table, restorable) = (table.branch(format!("b{step}")).unwrap(), log.len() - 1);
                continue;
            }
            _ => {
                let row = (["a", "b"][random.usize(..2)], random.i64(0..2));
                state.insert(id, row);
                table.upsert(of(&[(id, row)].into()), ["id"]).await
            }
        };
        log.extend(outcome.unwrap().committed.then_some(state));
    }
    let (by_row, by_n) = (last_changes(&log, |row| *row), last_changes(&log, |row| row.1));
    let mut of_b = by_n.clone();
    of_b.retain(|id, _| *id >= 3 && log.last().unwrap()[id].0 == "b");
    let of_n = table.blame().key(["id"]).columns(["n"]);
    for (blame, expected) in [
        (table.blame(), by_row),
        (of_n.clone().per_column(), by_n.clone()),
        (of_n.clone().filter("p = 'b' AND id >= 3"), of_b),
        (of_n, by_n),
    ] {
        let found = dates(blame).await;
        assert!(found.keys().eq(expected.keys()));
        for (id, (version, is_known)) in found {
            let is_right = if is_known {
                version == expected[&id]
            } else {
                may_vacuum && version >= expected[&id]
            };
            assert!(is_right, "row {id} changed in {}, not {version} ({is_known})", expected[&id]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_histories_are_dated_as_a_list_of_maps_has_it() {
    for seed in seeds(12) {
        assert!(tokio::spawn(run(seed)).await.is_ok(), "seed {seed}");
    }
}

#[tokio::test]
async fn each_value_has_its_commit_with_user_and_message() {
    let (_folder, table) = table_of(items(&[(1, "a", 10)]), &[], &[MAPPING]).await;
    table.update().set("n", "11").user("pricing").message("raise").await.unwrap();
    table.alter().rename_column("n", "price").await.unwrap();
    table.update().set("p", "'b'").user("stock").await.unwrap();
    refused(table.blame().per_column().stream().await, ErrorKind::Invalid, "only with a key");
    let columns = ["_column", "_value", "_commit_version", "_commit_user", "_commit_message"];
    assert_eq!(
        shown(table.blame().key(["id"]).per_column(), &columns).await,
        [
            r#"_column="p" _value="b" _commit_version=3 _commit_user="stock" _commit_message=null"#,
            r#"_column="price" _value="11" _commit_version=1 _commit_user="pricing" _commit_message="raise""#,
        ]
    );
    assert_eq!(dates(table.blame().at(2)).await, [(1, (1, true))].into());
}

#[tokio::test]
async fn equal_rows_take_the_newest_inserts() {
    let (_folder, table) = table_of(items(&[(1, "a", 1)]), &[], &[]).await;
    table.delete("id = 1").await.unwrap();
    table.append(items(&[(1, "a", 1)])).await.unwrap();
    table.append(items(&[(1, "a", 1), (1, "a", 1)])).await.unwrap();
    let expected = ["_commit_version=2", "_commit_version=3", "_commit_version=3"];
    assert_eq!(shown(table.blame(), &["_commit_version"]).await, expected);
}

#[tokio::test]
async fn a_vacuum_puts_only_the_rows_of_rewritten_files_in_doubt() {
    let first = items(&[(1, "a", 1), (2, "b", 2), (3, "b", 3)]);
    let (_folder, table) = table_of(first, &["p"], &[]).await;
    table.update().set("n", "9").filter("id = 2").await.unwrap();
    vacuum(&table).await;
    table.update().set("n", "9").filter("id = 3").await.unwrap();
    assert_eq!(
        dates(table.blame()).await,
        [(1, (0, true)), (2, (1, false)), (3, (2, true))].into()
    );
}

#[tokio::test]
async fn a_cleaned_log_and_a_changed_type_bound_the_date() {
    let (folder, table) = table_of(items(&[(1, "a", 1)]), &[], &[]).await;
    table.append(items(&[(2, "a", 2)])).await.unwrap();
    table.checkpoint().await.unwrap();
    table.append(items(&[(3, "a", 3)])).await.unwrap();
    folder.delete_matching("00000000000000000000.");
    let table = folder.table();
    assert_eq!(
        dates(table.blame()).await,
        [(1, (1, false)), (2, (1, false)), (3, (2, true))].into()
    );

    table.alter().retype_column("n", DataType::String).await.unwrap();
    assert_eq!(dates(table.blame().filter("id = 3")).await, [(3, (3, false))].into());
    assert_eq!(dates(table.blame().key(["id"]).columns(["p"])).await[&3], (2, true));
}

#[tokio::test]
async fn a_filter_on_the_key_opens_only_the_files_that_can_hold_it() {
    let first = items(&[(1, "a", 1), (2, "a", 2), (8, "b", 8), (9, "b", 9)]);
    let (folder, table) = table_of(first, &["p"], &[]).await;
    for _ in 0..20 {
        table.update().set("n", "n + 1").filter("id IN (2, 9)").await.unwrap();
    }
    folder.spy().take_requests();
    assert_eq!(dates(table.blame().filter("id = 1")).await, [(1, (0, true))].into());
    assert!(!folder.spy().take_requests().iter().any(|request| request.path.contains("p=b")));
}

#[tokio::test]
async fn sparks_tables_are_dated_as_their_states_have_it() {
    for name in ["copy_on_write", "deletion_vectors", "row_tracking", "liquid_clustering"] {
        let folder = Folder::copy_of(name, Place::Disk);
        let table = folder.table();
        let mut states = Vec::new();
        for version in 0..=table.snapshot().await.unwrap().version() {
            let scan = table.at(version).await.unwrap().scan();
            states.push(rows(&scan.stream().await.unwrap().into_batches().await.unwrap()));
        }
        let dated = table.blame().stream().await.unwrap().into_batches().await.unwrap();
        let live = states.last().unwrap();
        assert_eq!(rows(&dated).len(), live.len(), "{name}");
        for line in rows(&dated) {
            let (row, rest) = line.split_once(" _commit_version=").unwrap();
            let version: usize = rest.split(' ').next().unwrap().parse().unwrap();
            let copies = |state: &Vec<String>| state.iter().filter(|other| *other == row).count();
            assert!(states[version..].iter().all(|state| copies(state) > 0), "{name}: {line}");
            let before = version.checked_sub(1).map_or(0, |before| copies(&states[before]));
            assert!(before < copies(&states[version]), "{name}: {line}");
        }
    }
}
