//! Random edits, forks, merges and vacuums, held against a plain graph of commits.
//!
//! `PRODELTA_SEEDS=500 cargo test branches::model` runs more histories. A failure names its seed.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use prodelta::Strategy;

use super::*;

const STEPS: usize = 30;
const KEYS: i64 = 8;

pub(super) type Row = (&'static str, i64);
pub(super) type State = BTreeMap<i64, Row>;

#[derive(Clone)]
struct Commit {
    state: State,
    /// With itself.
    ancestors: BTreeSet<usize>,
}

struct RefStore {
    random: Rng,
    folder: Folder,
    main: Table,
    commits: Vec<Commit>,
    heads: BTreeMap<String, usize>,
}

pub(super) fn batch_of(state: &State) -> arrow::array::RecordBatch {
    items(&Vec::from_iter(state.iter().map(|(id, (p, n))| (*id, *p, *n))))
}

fn one_sided<T: PartialEq>(base: T, source: T, target: T) -> Option<T> {
    match (source == base || source == target, target == base) {
        (true, _) => Some(target),
        (false, is_unchanged) => is_unchanged.then_some(source),
    }
}

/// The merged row, or `None` for a conflict.
pub(super) fn merged_row([base, source, target]: [Option<Row>; 3]) -> Option<Option<Row>> {
    one_sided(base, source, target).or_else(|| {
        let (base, source, target) = (base?, source?, target?);
        Some(Some((one_sided(base.0, source.0, target.0)?, one_sided(base.1, source.1, target.1)?)))
    })
}

impl RefStore {
    fn commit(&mut self, branch: &str, state: State, parents: &[usize]) {
        let ancestors = parents.iter().flat_map(|&parent| self.commits[parent].ancestors.clone());
        let ancestors = ancestors.chain([self.commits.len()]).collect();
        self.heads.insert(branch.to_owned(), self.commits.len());
        self.commits.push(Commit { state, ancestors });
    }

    fn pick(&mut self) -> (String, usize) {
        self.random.choice(&self.heads).map(|(name, head)| (name.clone(), *head)).unwrap()
    }

    async fn step(&mut self) -> Result<()> {
        let (name, head) = self.pick();
        let (table, mut state) = (self.main.branch(&name)?, self.commits[head].state.clone());
        let id = self.random.i64(0..KEYS);
        let outcome = match self.random.u8(..12) {
            0..4 => {
                let (p, n) = state.get(&id).copied().unwrap_or(("a", 0));
                let other_p = ["a", "b c", "d/é"][self.random.usize(..3)];
                let row =
                    if self.random.bool() { (other_p, n) } else { (p, self.random.i64(0..3)) };
                state.insert(id, row);
                table.upsert(batch_of(&[(id, row)].into()), ["id"]).await?
            }
            4 => {
                state.remove(&id);
                table.delete(format!("id = {id}")).await?
            }
            5 => table.optimize().await?,
            6 => {
                table.checkpoint().await?;
                vacuum(&table).await;
                if let Folder::Disk(_) = self.folder {
                    vacuum_as_another_engine(&self.folder, "").await;
                }
                return Ok(());
            }
            7 | 8 if self.heads.len() < 4 => {
                let child = format!("b{}", self.heads.len());
                let create = table.create_branch(&child);
                if self.random.u8(..4) == 0 { create.deep() } else { create }.await?;
                // A branch's first version counts as a commit of its own.
                self.commit(&child, state, &[head]);
                return Ok(());
            }
            _ => return self.merge_into(&name, head).await,
        };
        if outcome.committed {
            self.commit(&name, state, &[head]);
        }
        Ok(())
    }

    async fn merge_into(&mut self, name: &str, target: usize) -> Result<()> {
        let ((source_name, source), takes_source) = (self.pick(), self.random.bool());
        let strategy = if takes_source { Strategy::Source } else { Strategy::Target };
        let report = merge(&self.main.branch(name)?, &source_name).strategy(strategy).await;
        let common = &self.commits[source].ancestors & &self.commits[target].ancestors;
        let Some(&base) = common.iter().find(|&&at| self.commits[at].ancestors == common) else {
            refused(report, ErrorKind::Invalid, "ambiguous");
            return Ok(());
        };
        let (mut state, mut conflicts) = (State::new(), 0);
        for id in 0..KEYS {
            let rows = [base, source, target].map(|at| self.commits[at].state.get(&id).copied());
            conflicts += u64::from(merged_row(rows).is_none());
            let row = merged_row(rows).unwrap_or(rows[if takes_source { 1 } else { 2 }]);
            state.extend(row.map(|row| (id, row)));
        }
        let report = report?;
        assert_eq!((report.outcome.committed, report.num_resolved), (base != source, conflicts));
        if base != source {
            self.commit(name, state, &[source, target]);
        }
        Ok(())
    }
}

async fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut properties = vec![VECTORS, TRACKING, FEED, MAPPING, TIMESTAMPS];
    properties.retain(|_| random.bool());
    let partition_by = if random.bool() { &["p"][..] } else { &[] };
    let first: State = (0..KEYS - 2).map(|id| (id, ("a", 0))).collect();
    let folder = Folder::empty(if seed.is_multiple_of(2) { Place::Disk } else { Place::Memory });
    let main = folder.table_with(crate::support::options_of(seed));
    let write = main.append(batch_of(&first)).partition_by(partition_by.iter().copied());
    properties
        .iter()
        .fold(write, |write, (key, value)| write.property(*key, *value))
        .await
        .unwrap();
    let mut refs = RefStore { random, folder, main, commits: Vec::new(), heads: BTreeMap::new() };
    refs.commit("main", first, &[]);
    for step in 0..STEPS {
        refs.step().await.unwrap_or_else(|error| panic!("step {step}: {error}"));
        for (name, &head) in &refs.heads {
            let expected = rows(&[batch_of(&refs.commits[head].state)]);
            assert_eq!(rows_at(&refs.main, name).await.unwrap(), expected, "{name}, step {step}");
        }
    }
    for name in refs.heads.keys() {
        assert_sound(&refs.main.branch(name).unwrap()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_merges_match_a_graph_of_commits() {
    for seed in crate::support::seeds(10) {
        assert!(tokio::spawn(run(seed)).await.is_ok(), "seed {seed}");
    }
}
