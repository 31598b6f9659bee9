//! One commit of a history: how it is drawn, and what it does to the model.

use prodelta::{Result, Version};

use super::columns::ModelColumn;
use super::state::{Change, Row, Rows, State, changes};
use super::{Dice, Feature};

#[derive(Debug, Clone)]
pub(super) enum Step {
    Append(Rows),
    Upsert(Rows),
    Overwrite(Rows),
    Delete(Vec<i64>),
    /// Sets a column to null.
    Clear(ModelColumn, Vec<i64>),
    Optimize,
    Restore(Version),
    Add(ModelColumn),
    Drop(ModelColumn),
    Rename(ModelColumn, String),
    Widen(ModelColumn),
}

/// What a history needs beyond its states to draw the next step.
#[derive(Debug)]
pub(super) struct Author<'a, 'b> {
    pub(super) dice: &'a mut Dice<'b>,
    pub(super) features: &'a [Feature],
    pub(super) last_key: i64,
}

/// The kinds of step that any table gets, and those that only a feature brings.
#[derive(Debug, Clone, Copy)]
pub(super) enum StepKind {
    Append,
    Upsert,
    Overwrite,
    Delete,
    Clear,
    Optimize,
    Restore,
    Add,
    Drop,
    Rename,
    Widen,
}

impl Author<'_, '_> {
    /// Every kind of step that the features allow, in a random order.
    pub(super) fn agenda(&mut self) -> Vec<StepKind> {
        use StepKind::*;
        let mut kinds = vec![Append, Upsert, Delete, Delete, Clear, Optimize, Overwrite];
        for feature in self.features {
            kinds.extend(match feature {
                Feature::Restore => &[Restore][..],
                Feature::AddedColumns => &[Add, Add],
                Feature::ColumnMapping | Feature::ColumnMappingById => &[Rename, Drop, Add],
                Feature::TypeWidening => &[Widen, Widen, Widen],
                _ => &[],
            });
        }
        (1..kinds.len()).for_each(|at| kinds.swap(at, self.dice.below(at + 1)));
        kinds.extend([Upsert, Delete]);
        // After that delete, there is always something to bring back.
        kinds.extend(self.features.contains(&Feature::Restore).then_some(Restore));
        kinds
    }

    /// A step of `kind` after `states`, if there can be one.
    pub(super) fn draw(&mut self, kind: StepKind, states: &[State]) -> Result<Option<Step>> {
        let Some(state) = states.last() else { return Ok(None) };
        let mut keys: Vec<i64> = state.rows.keys().copied().collect();
        let first = self.dice.pick(&keys).copied();
        keys.retain(|key| Some(*key) == first || self.dice.one_in(4));
        // The first column stays as it is: a clustered table is sorted by it.
        let free = state.columns.iter().skip(1).filter(|column| !column.is_partition);
        let column = self.dice.pick(&Vec::from_iter(free)).map(|column| (*column).clone());
        Ok(match kind {
            StepKind::Append => Some(Step::Append(self.rows(state, Vec::new(), 4))),
            StepKind::Upsert => Some(Step::Upsert(self.rows(state, keys, 2))),
            StepKind::Overwrite => Some(Step::Overwrite(self.rows(state, keys, 6))),
            StepKind::Delete => Some(Step::Delete(keys)).filter(|_| first.is_some()),
            StepKind::Clear => column.filter(|_| first.is_some()).map(|c| Step::Clear(c, keys)),
            StepKind::Optimize => Some(Step::Optimize),
            StepKind::Restore => {
                let has_more = |old: &State| old.rows.keys().any(|id| !state.rows.contains_key(id));
                let older =
                    (0..).zip(states).filter(|(_, old)| has_more(old) && !narrows(state, old));
                self.dice.pick(&Vec::from_iter(older)).map(|(version, _)| Step::Restore(*version))
            }
            StepKind::Add => {
                let (name, number) = (free_name(states, self.features), 100 + states.len());
                Some(Step::Add(ModelColumn::added(&name, number, self.dice)?))
            }
            StepKind::Drop => column.map(Step::Drop),
            StepKind::Rename => {
                column.map(|c| Step::Rename(c, format!("new name {}", states.len())))
            }
            StepKind::Widen => {
                state.columns.iter().find(|c| c.wider.is_some()).cloned().map(Step::Widen)
            }
        })
    }

    /// Random rows for `keys`, and for `count` new ones.
    pub(super) fn rows(&mut self, state: &State, mut keys: Vec<i64>, count: i64) -> Rows {
        keys.extend(self.last_key + 1..=self.last_key + count);
        self.last_key += count;
        let mut row = || -> Row {
            let cell = |c: &ModelColumn| (c.number, self.dice.below(c.values.len()) as u32);
            state.columns.iter().map(cell).filter(|(_, place)| *place > 0).collect()
        };
        keys.into_iter().map(|key| (key, row())).collect()
    }
}

/// With column mapping, that of a dropped or renamed column if it can, since a reader must not
/// mistake the two. Without, a name that a restore took away would be the same column again.
fn free_name(states: &[State], features: &[Feature]) -> String {
    let is_mapping = |f: &Feature| matches!(f, Feature::ColumnMapping | Feature::ColumnMappingById);
    let counted = if features.iter().any(is_mapping) { 1 } else { states.len() };
    let taken = states.iter().rev().take(counted).flat_map(|state| &state.columns);
    let is_free = |name: &String| taken.clone().all(|column| column.name != *name);
    let mut names = ["number".to_owned()].into_iter().chain((1..).map(|n| format!("added_{n}")));
    names.find(is_free).unwrap_or_default()
}

/// Engines disagree on the type of a feed across that.
fn narrows(latest: &State, old: &State) -> bool {
    let narrow = |state: &State| {
        Vec::from_iter(state.columns.iter().filter(|c| c.wider.is_some()).map(|c| c.number))
    };
    narrow(latest) != narrow(old)
}

impl Step {
    /// The state after this step, and the rows that a change data feed records for it.
    pub(super) fn apply(&self, states: &[State]) -> Result<(State, Vec<Change>)> {
        let mut state = states.last().cloned().unwrap_or_default();
        let mut feed = Vec::new();
        let mut set = |rows: &mut Rows, id: i64, new: Option<Row>| {
            feed.extend(changes(id, rows.remove(&id), new.clone()));
            rows.extend(new.map(|row| (id, row)));
        };
        let State { columns, rows } = &mut state;
        match self {
            Self::Append(new) | Self::Upsert(new) | Self::Overwrite(new) => {
                let replaced = rows.keys().filter(|_| matches!(self, Self::Overwrite(_)));
                Vec::from_iter(replaced.copied()).into_iter().for_each(|id| set(rows, id, None));
                new.iter().for_each(|(id, row)| set(rows, *id, Some(row.clone())));
            }
            Self::Delete(keys) => keys.iter().for_each(|id| set(rows, *id, None)),
            Self::Clear(column, keys) => {
                for id in keys {
                    let mut row = rows[id].clone();
                    row.remove(&column.number);
                    set(rows, *id, Some(row));
                }
            }
            Self::Optimize => {}
            Self::Restore(version) => state = states[*version as usize].clone(),
            Self::Add(column) => columns.push(column.clone()),
            Self::Drop(column) => {
                columns.retain(|other| other.number != column.number);
                rows.values_mut().for_each(|row| row.retain(|number, _| *number != column.number));
            }
            Self::Rename(column, name) => {
                replace(columns, ModelColumn { name: name.clone(), ..column.clone() })
            }
            Self::Widen(column) => replace(columns, column.widened()?),
        }
        Ok((state, feed))
    }
}

fn replace(columns: &mut [ModelColumn], new: ModelColumn) {
    if let Some(old) = columns.iter_mut().find(|old| old.number == new.number) {
        *old = new;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_used_again_only_under_column_mapping() {
        let number = ModelColumn::added("number", 0, &mut Dice::Scripted(&[])).unwrap();
        let states = [State { columns: vec![number], ..State::default() }, State::default()];
        assert_eq!(free_name(&states, &[Feature::ColumnMapping]), "number");
        assert_eq!(free_name(&states, &[Feature::Restore]), "added_1");
    }
}
