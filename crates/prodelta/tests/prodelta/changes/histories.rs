//! Random histories over mixed table features, held against their scans.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use prodelta::{Changes, Ref, Table, Version};

use super::common::*;

const SEEDS: u64 = 16;
const COMMITS: usize = 7;

/// Rows with how many times each is there.
type Bag = BTreeMap<(i64, i64), i64>;

/// Each of the first 16 seeds has another set of features.
pub(super) async fn history(seed: u64) -> Table {
    let features = [FEED, TRACKING, VECTORS, MAPPING].into_iter().enumerate();
    let features = features.filter(|(bit, _)| seed >> bit & 1 == 1).map(|(_, feature)| feature);
    let mut random = Rng::with_seed(seed);
    let (folder, _) =
        table_of(pairs((0..20).map(|id| (id, id % 3))), &Vec::from_iter(features)).await;
    let table = folder.table_with(crate::support::options_of(seed));
    for step in 1..=COMMITS as i64 {
        let some = format!("id % {} = 1", random.u8(2..6));
        let fresh = (step * 100..step * 100 + 4).map(|id| (id, 0));
        let old = (0..20).step_by(random.usize(2..5)).map(|id| (id, id % 3));
        let latest = table.snapshot().await.unwrap().version();
        match random.u8(0..10) {
            0 | 1 => table.append(pairs(fresh)).await,
            2 | 3 => table.delete(some).await,
            4 | 5 => table.update().set("n", "(n + 1) % 3").filter(some).await,
            6 => table.upsert(pairs(old.chain(fresh)), ["id"]).await,
            7 => table.optimize().await,
            8 => table.restore(random.u64(..=latest)).await,
            _ => table.overwrite(pairs(old.chain(fresh))).await,
        }
        .unwrap();
    }
    table
}

fn add(bag: &mut Bag, batches: &[RecordBatch]) {
    for rows in batches {
        let [ids, values] = ["id", "n"].map(|name| rows[name].as_primitive::<Int64Type>());
        let changes = rows.column_by_name("_change_type").map(|names| names.as_string_view());
        for row in 0..rows.num_rows() {
            let went =
                changes.is_some_and(|c| matches!(c.value(row), "delete" | "update_preimage"));
            *bag.entry((ids.value(row), values.value(row))).or_default() +=
                if went { -1 } else { 1 };
        }
    }
    bag.retain(|_, count| *count != 0);
}

async fn state(table: &Table, version: Option<Version>) -> Bag {
    let mut bag = Bag::new();
    if let Some(version) = version {
        let rows = table.at(version).await.unwrap().scan().stream().await.unwrap();
        add(&mut bag, &rows.into_batches().await.unwrap());
    }
    bag
}

async fn applied(mut bag: Bag, changes: Changes) -> Bag {
    add(&mut bag, &changes.stream().await.unwrap().into_batches().await.unwrap());
    bag
}

/// The net change by `id`, in the words of a feed.
fn by_key(old: &Bag, new: &Bag) -> Vec<String> {
    let side = |ours: &Bag, theirs: &Bag, alone: &str, paired: &str| {
        let changed = ours.keys().filter(|row| !theirs.contains_key(row));
        let has_key = |id| theirs.keys().any(|(other, _)| other == id);
        Vec::from_iter(
            changed.map(|(id, n)| format!("{id} {n} {}", if has_key(id) { paired } else { alone })),
        )
    };
    let mut lines = side(old, new, "delete", "update_preimage");
    lines.extend(side(new, old, "insert", "update_postimage"));
    lines.sort();
    lines
}

#[tokio::test]
async fn feeds_turn_the_old_state_into_the_new_by_every_algorithm() {
    for seed in crate::support::seeds(SEEDS) {
        println!("seed {seed}");
        let (table, mut random) = (history(seed).await, Rng::with_seed(seed));
        let latest = table.snapshot().await.unwrap().version();
        let (low, high) = (random.u64(..=latest / 2), random.u64(latest / 2..=latest));
        for (since, until) in [((seed % 3 > 0).then_some(0), latest), (Some(low), high)] {
            let (old, new) = (state(&table, since).await, state(&table, Some(until)).await);
            let changes =
                table.changes().since(since.map_or(Ref::empty(), Ref::version)).until(until);
            assert_eq!(agreed(changes.clone().net().key(["id"])).await, by_key(&old, &new));
            agreed(changes.clone().net()).await;
            // So the feeds of the commits also sum to the net feed.
            for feed in [changes.clone().net(), changes.clone().key(["id"]), changes] {
                assert_eq!(applied(old.clone(), feed).await, new, "{since:?} to {until}");
            }
        }
    }
}
