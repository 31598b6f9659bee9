//! Random histories, whose diffs must be those of a plain map of rows.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fastrand::Rng;
use prodelta::{Cache, DataType, Field, Schema, SchemaChange, Table};

use super::{MAPPED, changes, sums};
use crate::support::{Folder, Place, batch, longs};

const SEEDS: u64 = 8;
const EDITS: usize = 12;
const PAIRS: usize = 6;
/// Neither is ever dropped. Only the key is renamed.
const KEY: usize = 0;
const FILTERED: usize = 1;

#[derive(Clone)]
struct Column {
    /// Stays through a rename, and is never used again.
    number: usize,
    name: String,
    data_type: DataType,
}

/// The values that are not null, by column number.
type Row = BTreeMap<usize, i64>;

#[derive(Clone)]
struct State {
    columns: Vec<Column>,
    rows: BTreeMap<i64, Row>,
}

#[derive(Default)]
struct Expected {
    rows: Vec<String>,
    sums: [u64; 4],
    columns: BTreeMap<String, u64>,
}

impl State {
    fn column(&self, number: usize) -> Option<&Column> {
        self.columns.iter().find(|column| column.number == number)
    }

    fn value(&self, row: &Row, number: usize) -> Option<i64> {
        self.column(number).and(row.get(&number).copied())
    }

    fn image(&self, row: Option<&Row>, columns: &[Column]) -> String {
        let Some(row) = row else { return "null".to_owned() };
        let cells = columns.iter().map(|Column { number, name, .. }| {
            format!("{name}={}", self.value(row, *number).map_or("null".into(), |v| v.to_string()))
        });
        format!("{{{}}}", cells.collect::<Vec<_>>().join(" "))
    }
}

/// The diff of the rows in which the filtered column is at least `least`.
fn expected(old: &State, new: &State, least: Option<i64>) -> Expected {
    let mut old_columns = new.columns.clone();
    for dropped in old.columns.iter().filter(|column| new.column(column.number).is_none()) {
        let is_taken = new.columns.iter().any(|column| column.name == dropped.name);
        let name = format!("{}{}", dropped.name, if is_taken { " (dropped)" } else { "" });
        old_columns.push(Column { name, ..dropped.clone() });
    }
    let mut all = Expected::default();
    for key in old.rows.keys().chain(new.rows.keys()).collect::<BTreeSet<_>>() {
        let (before, after) = (old.rows.get(key), new.rows.get(key));
        if !before.into_iter().chain(after).any(|row| row.get(&FILTERED).copied() >= least) {
            continue;
        }
        let differs = |column: &&Column| {
            let values = |(a, b)| (old.value(a, column.number), new.value(b, column.number));
            before.zip(after).map(values).is_some_and(|(a, b)| a != b)
        };
        let changed: Vec<_> = new.columns.iter().filter(differs).map(|c| c.name.clone()).collect();
        let kind = match (before, after) {
            (None, _) => 0,
            (_, None) => 2,
            _ if changed.is_empty() => 3,
            _ => 1,
        };
        all.sums[kind] += 1;
        changed.iter().for_each(|name| *all.columns.entry(name.clone()).or_default() += 1);
        all.rows.extend(["added", "modified", "deleted"].get(kind).map(|change| {
            let (before, after) = (old.image(before, &old_columns), new.image(after, &new.columns));
            let name = &new.columns[KEY].name;
            format!(
                "_change={change:?} {name}={key} _changed_columns={changed:?} \
                 before={before} after={after}"
            )
        }));
    }
    all.rows.sort();
    all
}

fn expected_schema(old: &State, new: &State) -> Vec<SchemaChange> {
    let mut found = Vec::new();
    for Column { number, name: column, data_type } in new.columns.iter().cloned() {
        let Some(was) = old.column(number).cloned() else {
            found.push(SchemaChange::Added { column, data_type });
            continue;
        };
        if was.name != column {
            found.push(SchemaChange::Renamed { column: column.clone(), from: was.name });
        }
        if was.data_type != data_type {
            found.push(SchemaChange::Retyped { column, from: was.data_type, to: data_type });
        }
    }
    let dropped = old.columns.iter().filter(|column| new.column(column.number).is_none()).cloned();
    found.extend(dropped.map(|c| SchemaChange::Dropped { column: c.name, data_type: c.data_type }));
    found
}

/// Makes one random edit to both the table and `state`. `fresh` is a number not used before.
async fn edit(table: &Table, state: &mut State, past: &[State], fresh: usize, rng: &mut Rng) {
    let (key, at) = (state.columns[KEY].name.clone(), rng.usize(1..state.columns.len()));
    let Column { number, name, data_type } = state.columns[at].clone();
    let is_free = |name: &&str| state.columns.iter().all(|column| column.name != *name);
    let free_name = ["a", "b", "c", "d", "e"].into_iter().find(is_free);
    let (modulus, value) = (rng.i64(2..5), rng.i64(0..4));
    let picked = format!("{key} % {modulus} = 1");
    match (if state.rows.is_empty() { 0 } else { rng.u8(0..12) }, free_name) {
        (1..=3, _) => {
            table.update().set(name, value.to_string()).filter(picked).await.unwrap();
            for (_, row) in state.rows.iter_mut().filter(|(key, _)| *key % modulus == 1) {
                row.insert(number, value);
            }
        }
        (4, _) => {
            table.delete(picked).await.unwrap();
            state.rows.retain(|key, _| key % modulus != 1);
        }
        (5, _) => drop(table.optimize().await.unwrap()),
        (6, Some(name)) => {
            table.alter().add_column(name, DataType::Integer).await.unwrap();
            let (name, data_type) = (name.to_owned(), DataType::Integer);
            state.columns.push(Column { number: fresh, name, data_type });
        }
        (7, Some(new_name)) => {
            let column = &mut state.columns[if number == FILTERED { KEY } else { at }];
            table.alter().rename_column(&column.name, new_name).await.unwrap();
            column.name = new_name.to_owned();
        }
        (8, _) if number != FILTERED => {
            table.alter().drop_column(name).await.unwrap();
            state.columns.remove(at);
        }
        (9, _) if data_type == DataType::Integer => {
            table.alter().widen_column(name, DataType::Long).await.unwrap();
            state.columns[at].data_type = DataType::Long;
        }
        (10, _) => {
            let version = rng.usize(..past.len());
            table.restore(version as u64).await.unwrap();
            *state = past[version].clone();
        }
        _ => {
            let keys: Vec<_> = (0..8).map(|row| 10 * fresh as i64 + row).collect();
            for &key in &keys {
                let values = state.columns.iter().map(|column| (column.number, rng.i64(-1..4)));
                let values = values.filter(|(_, value)| *value >= 0).chain([(KEY, key)]);
                state.rows.insert(key, values.collect());
            }
            let values =
                |c: &Column| longs(keys.iter().map(|k| state.rows[k].get(&c.number).copied()));
            let columns = state.columns.iter().map(|column| (column.name.as_str(), values(column)));
            table.append(batch(columns)).await.unwrap();
        }
    }
}

/// The state at each version of a new table.
async fn history(table: &Table, seed: u64, rng: &mut Rng) -> Vec<State> {
    let columns = ["id", "n", "a", "b"].into_iter().enumerate();
    let columns: Vec<_> = columns
        .map(|(number, name)| Column { number, name: name.into(), data_type: DataType::Integer })
        .collect();
    let schema = Schema::new(columns.iter().map(|c| Field::new(&c.name, c.data_type.clone())));
    (table.create(schema).property(MAPPED.0, MAPPED.1))
        .property("delta.enableTypeWidening", "true")
        .property("delta.enableDeletionVectors", (seed & 1 > 0).to_string())
        .property("delta.enableRowTracking", (seed & 2 > 0).to_string())
        .await
        .unwrap();
    let mut state = State { columns, rows: BTreeMap::new() };
    let mut states = vec![state.clone()];
    for fresh in (state.columns.len()..).take(EDITS) {
        edit(table, &mut state, &states, fresh, rng).await;
        states.resize(table.snapshot().await.unwrap().version() as usize + 1, state.clone());
    }
    states
}

#[tokio::test]
async fn diffs_match_a_plain_model_in_both_directions() {
    let (mut modified, mut schema_kinds) = (0, HashSet::new());
    for seed in crate::support::seeds(SEEDS) {
        let (mut rng, folder) = (Rng::with_seed(seed), Folder::empty(Place::Memory));
        let options = crate::support::options_of(seed);
        let table =
            folder.table_with(if seed & 4 > 0 { options.cache(&Cache::new()) } else { options });
        let states = history(&table, seed, &mut rng).await;
        let pairs: Vec<_> = (0..PAIRS).map(|_| [0; 2].map(|_| rng.usize(..states.len()))).collect();
        for [from, to] in pairs.into_iter().flat_map(|[a, b]| [[a, b], [b, a]]) {
            let (old, new, least) = (&states[from], &states[to], rng.bool().then_some(2));
            let case = format!("seed {seed}, {from} to {to}, n >= {least:?}");
            let mut diff = table.diff(from as u64, to as u64).key([&new.columns[KEY].name]);
            if let Some(least) = least {
                diff = diff.filter(format!("n >= {least}"));
            }
            let wanted = expected(old, new, least);
            assert_eq!(changes(diff.clone()).await, wanted.rows, "{case}");

            let report = diff.timeline_steps(3).report().await.unwrap();
            assert_eq!(sums(&report), wanted.sums, "{case}");
            let columns = report.columns.iter().map(|column| (column.name.clone(), column.rows));
            assert_eq!(columns.collect::<BTreeMap<_, _>>(), wanted.columns, "{case}");
            assert_eq!(report.schema_changes, expected_schema(old, new), "{case}");
            let mut reached = from;
            for step in report.timeline.unwrap() {
                let mut ends = [step.first_version as usize - 1, step.version as usize];
                ends.rotate_left((from > to).into());
                assert_eq!(std::mem::replace(&mut reached, ends[1]), ends[0], "{case}");
                let (counts, wanted) =
                    (step.counts.unwrap(), expected(&states[ends[0]], &states[ends[1]], least));
                assert_eq!(
                    [counts.added, counts.modified, counts.deleted],
                    wanted.sums[..3],
                    "{case}"
                );
            }
            assert_eq!(reached, to, "{case}");
            modified += report.counts.modified;
            schema_kinds.extend(report.schema_changes.iter().map(std::mem::discriminant));
        }
    }
    assert!(modified > 0 && schema_kinds.len() == 4, "the histories are too tame");
}
