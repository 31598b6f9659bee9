//! A random history for a writer under test, drawn one operation at a time. A writer may decline an
//! operation, and the next is then drawn from the state that the table still has.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use prodelta::{Result, Schema, Version};

use super::columns::first_columns;
use super::history::{FIRST_ROWS, feed};
use super::operations::creation;
use super::state::{Change, State};
use super::step::{Author, StepKind};
use super::{Dice, Feature};
use crate::operation::Operation;

#[derive(Debug)]
pub struct Script<'a, 'b> {
    author: Author<'a, 'b>,
    agenda: VecDeque<Item>,
    /// After each operation that was done.
    states: Vec<State>,
    /// The table's version at each of `states`. An operation may take any number of commits.
    versions: Vec<Version>,
}

#[derive(Debug, Clone, Copy)]
enum Item {
    Step(StepKind),
    Checkpoint,
    CompactLog,
}

/// An operation, and what it must lead to.
#[derive(Debug)]
pub struct Planned {
    pub operation: Operation,
    after: State,
    /// What a change data feed records, if the table has one and the columns stay.
    changes: Option<Vec<Change>>,
}

impl<'a, 'b> Script<'a, 'b> {
    /// The script, and the operation that creates its table.
    pub fn start(features: &'a [Feature], dice: &'a mut Dice<'b>) -> Result<(Self, Planned)> {
        let mut first = State { columns: first_columns(features, dice)?, ..State::default() };
        let mut author = Author { dice, features, last_key: 0 };
        first.rows = author.rows(&first, Vec::new(), FIRST_ROWS);
        let mut agenda = VecDeque::from_iter(author.agenda().into_iter().map(Item::Step));
        if features.contains(&Feature::Checkpoint) || features.contains(&Feature::V2Checkpoint) {
            agenda.insert(agenda.len() / 2, Item::Checkpoint);
        }
        agenda.extend(features.contains(&Feature::LogCompaction).then_some(Item::CompactLog));
        let script = Self { author, agenda, states: Vec::new(), versions: Vec::new() };
        let changes = script.has_feed().then(|| first.net_change_since(&State::default()));
        Ok((script, Planned { operation: creation(&first, features)?, after: first, changes }))
    }

    /// The next operation, if there is one and the table has been created.
    pub fn draw(&mut self) -> Result<Option<Planned>> {
        let (Some(state), Some(&last)) = (self.states.last(), self.versions.last()) else {
            return Ok(None);
        };
        while let Some(item) = self.agenda.pop_front() {
            let operation = match item {
                Item::Checkpoint => Operation::Checkpoint,
                Item::CompactLog if last > 1 => Operation::CompactLog { first: 1, last },
                Item::CompactLog => continue,
                Item::Step(kind) => {
                    let Some(step) = self.author.draw(kind, &self.states)? else { continue };
                    let (after, changes) = step.apply(&self.states)?;
                    return Ok(Some(Planned {
                        operation: step
                            .operation(state, |number| self.versions[number as usize])?,
                        changes: (self.has_feed() && after.has_columns_of(state))
                            .then_some(changes),
                        after,
                    }));
                }
            };
            return Ok(Some(Planned { operation, after: state.clone(), changes: None }));
        }
        Ok(None)
    }

    /// Records that `planned` was done, and left the table at `version`.
    pub fn accept(&mut self, planned: Planned, version: Version) {
        self.states.push(planned.after);
        self.versions.push(version);
    }

    /// The table's version after the last operation that was done.
    pub fn version(&self) -> Option<Version> {
        self.versions.last().copied()
    }

    /// The version after each operation that was done, with its rows.
    pub fn past(&self) -> impl DoubleEndedIterator<Item = (Version, Result<RecordBatch>)> {
        self.versions.iter().copied().zip(self.states.iter().map(State::all_rows))
    }

    fn has_feed(&self) -> bool {
        self.author.features.contains(&Feature::ChangeDataFeed)
    }
}

impl Planned {
    pub fn rows(&self) -> Result<RecordBatch> {
        self.after.all_rows()
    }

    pub fn schema(&self) -> Schema {
        self.after.schema()
    }

    pub fn partition_columns(&self) -> Vec<String> {
        self.after.partition_columns()
    }

    /// The change data feeds that are right for the operation, if one is to be checked: with the
    /// updates that change nothing, and without them. The protocol does not choose.
    pub fn feeds(&self) -> Result<Option<[RecordBatch; 2]>> {
        let Some(all) = &self.changes else { return Ok(None) };
        let is_idle = |(kind, id, row): &&Change| {
            let mut images = all.iter().filter(|(_, other, _)| other == id);
            kind.starts_with("update") && images.all(|(.., image)| image == row)
        };
        let effective = Vec::from_iter(all.iter().filter(|change| !is_idle(change)).cloned());
        Ok(Some([feed(&self.after, all, None)?, feed(&self.after, &effective, None)?]))
    }
}
