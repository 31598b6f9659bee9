//! Writing a random history, and answering questions about it from the model alone.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use prodelta::{Result, Table, Version};

use super::columns::first_columns;
use super::operations::creation;
use super::state::{Change, KEY, State};
use super::step::Author;
use super::{Dice, Feature};
use crate::question::Question;

pub(super) const FIRST_ROWS: i64 = 12;

#[derive(Debug)]
pub struct History {
    features: Vec<Feature>,
    /// By version.
    states: Vec<State>,
    /// What a change data feed records, by version.
    recorded: Vec<Vec<Change>>,
    checkpoint: Option<Version>,
}

impl History {
    /// Makes `table`, which must not exist.
    pub async fn write(table: &Table, features: &[Feature], dice: &mut Dice<'_>) -> Result<Self> {
        let mut first = State { columns: first_columns(features, dice)?, ..State::default() };
        let mut author = Author { dice, features, last_key: 0 };
        first.rows = author.rows(&first, Vec::new(), FIRST_ROWS);
        creation(&first, features)?.perform(table).await?;
        let recorded = vec![first.net_change_since(&State::default())];
        let mut history =
            Self { features: features.to_vec(), states: vec![first], recorded, checkpoint: None };
        let agenda = author.agenda();
        let halfway = 1 + author.dice.below(agenda.len() / 2);
        for (number, kind) in agenda.into_iter().enumerate() {
            if number == halfway
                && (history.has(Feature::Checkpoint) || history.has(Feature::V2Checkpoint))
            {
                history.checkpoint = Some(table.checkpoint().await?.version);
            }
            let Some(step) = author.draw(kind, &history.states)? else { continue };
            let (state, recorded) = step.apply(&history.states)?;
            let before = &history.states[history.latest() as usize];
            if step.operation(before, |version| version)?.perform(table).await? {
                history.states.push(state);
                history.recorded.push(recorded);
            }
        }
        let compacted = history.oldest() + 1..=history.latest() - 1;
        if history.has(Feature::LogCompaction) && compacted.start() < compacted.end() {
            table.compact_log().versions(compacted).await?;
        }
        Ok(history)
    }

    /// The checkpoint's version, if there is one. The commits before it may be deleted.
    pub fn oldest(&self) -> Version {
        self.checkpoint.unwrap_or(0)
    }

    pub fn latest(&self) -> Version {
        self.states.len() as Version - 1
    }

    /// Every version, the net change of the whole and of two parts, and the change data feed over
    /// each run of versions with the same columns.
    pub fn questions(&self, dice: &mut Dice<'_>) -> Vec<Question> {
        let (oldest, latest) = (self.oldest(), self.latest());
        let mut questions =
            Vec::from_iter((oldest..=latest).map(|version| Question::Rows { version }));
        let mut between =
            |low, high: Version| low + dice.below((high - low + 1) as usize) as Version;
        let net = |since, until| Question::NetChange { since, until, key: vec![KEY.to_owned()] };
        questions.push(net(oldest, latest));
        for _ in 0..2 {
            let since = between(oldest, latest - 1);
            let part = net(since, between(since + 1, latest));
            questions.extend(Some(part).filter(|part| !questions.contains(part)));
        }
        let versions = Vec::from_iter(self.checkpoint.map_or(0, |kept| kept + 1)..=latest);
        let runs = versions.chunk_by(|a, b| self.state(*a).has_columns_of(self.state(*b)));
        for run in runs.filter(|_| self.has(Feature::ChangeDataFeed)) {
            let (first, last) = (run[0], run[run.len() - 1]);
            questions.push(Question::ChangeDataFeed { first, last });
            let one = between(first, last);
            questions.extend(
                (first < last).then_some(Question::ChangeDataFeed { first: one, last: one }),
            );
        }
        questions
    }

    pub fn answer(&self, question: &Question) -> Result<RecordBatch> {
        match *question {
            Question::Rows { version } => self.state(version).all_rows(),
            Question::NetChange { since, until, .. } => {
                let changes = self.state(until).net_change_since(self.state(since));
                feed(self.state(until), &changes, None)
            }
            Question::ChangeDataFeed { first, last } => {
                let commits = &self.recorded[first as usize..=last as usize];
                let versions = commits.iter().zip(first..).flat_map(|(changes, version)| {
                    std::iter::repeat_n(version.cast_signed(), changes.len())
                });
                feed(self.state(last), &commits.concat(), Some(versions.collect()))
            }
        }
    }

    fn state(&self, version: Version) -> &State {
        &self.states[version as usize]
    }

    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}

pub(super) fn feed(
    state: &State,
    changes: &[Change],
    versions: Option<Int64Array>,
) -> Result<RecordBatch> {
    let kinds = StringArray::from_iter_values(changes.iter().map(|(kind, ..)| kind));
    let mut extra = vec![("_change_type", Arc::new(kinds) as ArrayRef)];
    extra.extend(versions.map(|versions| ("_commit_version", Arc::new(versions) as ArrayRef)));
    state.batch(changes.iter().map(|(_, id, row)| (id, row)), extra)
}
