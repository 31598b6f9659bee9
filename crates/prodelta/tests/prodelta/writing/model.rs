//! Random operations on tables with random features, held against a plain map of rows.
//!
//! `PRODELTA_SEEDS=500 cargo test model` runs more histories. A failure names its seed.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use prodelta::{Clause, Outcome, TableOptions, WriteMode};

use super::*;

const PARTS: [&str; 4] = ["a", "b c", "d%20e", "f=g/é"];
const STEPS: usize = 14;

/// `p` and `n` by `id`.
type State = BTreeMap<i64, (&'static str, i64)>;

struct History {
    random: Rng,
    table: Table,
    is_partitioned: bool,
    /// By version.
    states: Vec<State>,
    next_id: i64,
}

fn batch_of(state: &State) -> RecordBatch {
    items(&Vec::from_iter(state.iter().map(|(id, (p, n))| (*id, *p, *n))))
}

impl History {
    fn values(&mut self) -> (&'static str, i64) {
        (PARTS[self.random.usize(..PARTS.len())], self.random.i64(0..9))
    }

    fn fresh(&mut self, count: i64) -> State {
        self.next_id += count;
        (self.next_id - count..self.next_id).map(|id| (id, self.values())).collect()
    }

    /// Some present rows with new values, and some new rows.
    fn source(&mut self, state: &State) -> State {
        let mut source = self.fresh(4);
        for &id in state.keys() {
            if self.random.u8(..4) == 0 {
                source.insert(id, self.values());
            }
        }
        source
    }

    /// Runs a random operation on the table and on `state`.
    async fn step(&mut self, state: &mut State) -> Result<Outcome> {
        let (table, modulus) = (self.table.clone(), self.random.i64(2..7));
        let predicate = format!("id % {modulus} = 1 AND n < 6");
        let hit = |id: &i64, row: &(&str, i64)| id % modulus == 1 && row.1 < 6;
        match self.random.u8(..11) {
            0 | 1 => {
                let rows = self.fresh(15);
                state.extend(&rows);
                table.append(batch_of(&rows)).await
            }
            2 => {
                state.retain(|id, row| !hit(id, row));
                table.delete(predicate).await
            }
            3 => {
                state.retain(|_, row| row.0 != "a");
                table.delete("p = 'a'").await
            }
            4 => {
                let hits = state.iter_mut().filter(|(id, row)| hit(id, row));
                hits.for_each(|(_, row)| *row = ("a", row.1 + 1));
                table.update().set("n", "n + 1").set("p", "'a'").filter(predicate).await
            }
            5 => {
                let source = self.source(state);
                state.extend(&source);
                let rows = batch_of(&source);
                let halves = vec![rows.slice(0, 2), rows.slice(2, rows.num_rows() - 2)];
                table.upsert(halves, ["id"]).await
            }
            6 => {
                let source = self.source(state);
                let inserts =
                    source.iter().filter(|(id, row)| !state.contains_key(id) && row.1 > 2);
                let inserts: State = inserts.map(|(id, row)| (*id, *row)).collect();
                state.retain(|id, row| source.get(id).map_or(!hit(id, row), |new| new.1 != 0));
                for (id, row) in state.iter_mut() {
                    row.1 = source.get(id).map_or(row.1, |new| new.1.max(row.1));
                }
                state.extend(inserts);
                let merge = table.merge(batch_of(&source), "s.id = t.id");
                merge
                    .when_matched(Clause::delete().when("s.n = 0"))
                    .when_matched(Clause::update().set("n", "s.n").when("s.n > t.n"))
                    .when_not_matched(Clause::insert_all().when("n > 2"))
                    .when_not_matched_by_source(Clause::delete().when(predicate))
                    .await
            }
            7 => {
                let mut rows = self.fresh(8);
                rows.values_mut().for_each(|row| row.0 = "b c");
                state.retain(|_, row| row.0 != "b c");
                state.extend(&rows);
                table.write(batch_of(&rows)).replace_where("p = 'b c'").await
            }
            8 => {
                let rows = self.fresh(if self.is_partitioned { 2 } else { 30 });
                state.retain(|_, row| {
                    self.is_partitioned && rows.values().all(|new| new.0 != row.0)
                });
                state.extend(&rows);
                table.write(batch_of(&rows)).mode(WriteMode::OverwritePartitions).await
            }
            9 => table.optimize().await,
            _ => {
                let version = self.random.usize(..self.states.len());
                state.clone_from(&self.states[version]);
                table.restore(version as u64).await
            }
        }
    }

    /// The change feed, applied commit by commit, gives every state.
    async fn check_feed(&self) {
        let feed = self.table.changes().stream().await.unwrap().into_batches().await.unwrap();
        let mut weights = vec![BTreeMap::<String, i64>::new(); self.states.len()];
        for (batch, row) in feed.iter().flat_map(|b| (0..b.num_rows()).map(move |row| (b, row))) {
            let version = batch["_commit_version"].as_primitive::<Int64Type>().value(row) as usize;
            let change = batch["_change_type"].as_string_view().value(row);
            let weight = if matches!(change, "insert" | "update_postimage") { 1 } else { -1 };
            let text = rows(&[batch.slice(row, 1).project(&[0, 1, 2]).unwrap()]).remove(0);
            weights[version..]
                .iter_mut()
                .for_each(|all| *all.entry(text.clone()).or_default() += weight);
        }
        for (mut found, state) in weights.into_iter().zip(&self.states) {
            found.retain(|_, weight| *weight != 0);
            assert_eq!(found, rows(&[batch_of(state)]).into_iter().map(|row| (row, 1)).collect());
        }
    }

    /// A row has the same ID in every version, and no two rows share one.
    async fn check_row_ids(&self) {
        let (mut row_ids, mut owners) = (BTreeMap::new(), BTreeMap::new());
        for version in 0..self.states.len() as u64 {
            let scan = self.table.at(version).await.unwrap().scan().row_ids();
            for batch in scan.stream().await.unwrap().into_batches().await.unwrap() {
                let column = |name: &str| batch[name].as_primitive::<Int64Type>().values().to_vec();
                for (id, row_id) in column("id").into_iter().zip(column("_row_id")) {
                    assert_eq!(
                        *row_ids.entry(id).or_insert(row_id),
                        row_id,
                        "row {id} at {version}"
                    );
                    assert_eq!(*owners.entry(row_id).or_insert(id), id, "ID {row_id} at {version}");
                }
            }
        }
    }
}

async fn run(seed: u64) {
    let (folder, mut random) = (Folder::empty(Place::Memory), Rng::with_seed(seed));
    let optional = [
        VECTORS,
        TRACKING,
        FEED,
        MAPPING,
        TIMESTAMPS,
        ("delta.checkpointPolicy", "v2"),
        ("delta.checkpointInterval", "3"),
        ("delta.targetFileSize", "1kb"),
    ];
    let properties: Vec<_> = optional.into_iter().filter(|_| random.bool()).collect();
    let table = folder.table_with(TableOptions::new().memory_limit(if random.bool() {
        1 << 30
    } else {
        1 << 12
    }));
    let is_partitioned = random.bool();
    let mut history = History { random, table, is_partitioned, states: Vec::new(), next_id: 0 };
    let mut state = history.fresh(60);
    let create = history.table.append(batch_of(&state)).partition_by(is_partitioned.then_some("p"));
    properties
        .iter()
        .fold(create, |write, (key, value)| write.property(*key, *value))
        .await
        .unwrap();
    history.states.push(state.clone());

    for _ in 0..STEPS {
        let outcome = history.step(&mut state).await.unwrap();
        assert_eq!(outcome.warnings, Vec::<String>::new());
        history.states.extend(outcome.committed.then(|| state.clone()));
        assert_eq!(outcome.version as usize, history.states.len() - 1);
        assert_eq!(
            rows_of(&folder.table()).await,
            rows(&[batch_of(&state)]),
            "at {}",
            outcome.version
        );
    }
    history.check_feed().await;
    if properties.contains(&TRACKING) {
        history.check_row_ids().await;
    }
    let found = history.table.verify().deep().await.unwrap();
    assert!(found.problems.is_empty(), "{found:?}");
}

#[tokio::test]
async fn random_histories_match_a_plain_model() {
    for seed in crate::support::seeds(12) {
        assert!(tokio::spawn(run(seed)).await.is_ok(), "seed {seed} failed");
    }
}
