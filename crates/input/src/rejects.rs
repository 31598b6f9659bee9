//! The rows that are set aside, each with its place in the input.
//!
//! The parser drops some rows, and the table refuses others later, by their *position* among the
//! rows that were passed on. Both kinds wait in temporary files, beside the places of all rows, and
//! are merged into input order at the end.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prodelta::{Error, Result};
use serde_json::json;

use crate::spool::{Entry, Spool};

/// The rows of one input that were set aside. Clones share them.
#[derive(Debug, Clone)]
pub struct Rejects(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    files: Vec<(String, Unit)>,
    /// In input order: each dropped row, and without a text, the first row of each run of
    /// consecutive lines that were passed on.
    read: Spool,
    refused: Spool,
    /// The position of the next row that is passed on.
    position: u64,
    /// The file and the number of a row that would continue the last run.
    run_end: Option<(u64, u64)>,
    count: u64,
}

/// What the number of a row counts, from 1.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Unit {
    Line,
    Row,
}

/// What is kept of a rejected row.
#[derive(Debug)]
pub(crate) enum Content {
    /// Its values, as a JSON object on one line.
    Row(String),
    /// Its text, which cannot be split into values.
    Text(String),
}

/// Records what becomes of the rows of one file. It must be told of them in input order.
#[derive(Debug)]
pub(crate) struct FileRows {
    rejects: Rejects,
    file: u64,
}

impl Rejects {
    /// Creates the temporary files.
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(State {
            files: Vec::new(),
            read: Spool::new()?,
            refused: Spool::new()?,
            position: 0,
            run_end: None,
            count: 0,
        }))))
    }

    /// How many rows have been set aside.
    pub fn count(&self) -> u64 {
        self.state().count
    }

    /// Sets aside the row at `position` among those that were passed on. `row` is a JSON object on
    /// one line.
    pub fn refuse(&self, position: u64, reason: &str, row: String) -> Result<()> {
        let (mut state, text) = (self.state(), members(reason, &Content::Row(row)));
        state.count += 1;
        state.refused.push(&Entry { position, file: 0, number: 0, text })
    }

    /// Gives `write` a JSON object for each row. They are in input order if the refusals were.
    pub fn for_each(&self, mut write: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let State { files, read, refused, position: passed_on, .. } = &mut *self.state();
        let mut write = |file: u64, number: u64, members: &str| {
            let (name, unit) = &files[file as usize];
            let key = match unit {
                Unit::Line => "line",
                Unit::Row => "row_number",
            };
            write(&format!(r#"{{"file":{},"{key}":{number},{members}}}"#, json!(name)))
        };
        let (mut refused, mut entries) = (refused.entries()?, read.entries()?);
        let (mut next, mut run) = (entries.next()?, None::<Entry>);
        let mut written_until = None;
        loop {
            let row = refused.next()?;
            let until = row.as_ref().map_or(u64::MAX, |row| row.position);
            if run.as_ref().is_some_and(|run| run.position > until) {
                // A write that starts over after a conflict may refuse earlier rows by new rules.
                entries = read.entries()?;
                next = entries.next()?;
            }
            while let Some(entry) = next.take_if(|entry| entry.position <= until) {
                if entry.text.is_empty() {
                    run = Some(entry);
                } else if Some(entry.position) > written_until {
                    write(entry.file, entry.number, &entry.text)?;
                }
                next = entries.next()?;
            }
            written_until = written_until.max(Some(until));
            let Some(row) = row else { return Ok(()) };
            let start = run.as_ref().filter(|_| row.position < *passed_on);
            let start = start.ok_or_else(|| Error::internal("a refused row was never read"))?;
            write(start.file, start.number + (row.position - start.position), &row.text)?;
        }
    }

    pub(crate) fn of_file(&self, name: &str, unit: Unit) -> FileRows {
        let files = &mut self.state().files;
        files.push((name.to_owned(), unit));
        FileRows { rejects: self.clone(), file: files.len() as u64 - 1 }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FileRows {
    /// Records that the rows with these `numbers` are passed on to the table.
    pub(crate) fn pass_on(&self, numbers: impl IntoIterator<Item = u64>) -> Result<()> {
        let (state, file) = (&mut *self.rejects.state(), self.file);
        for number in numbers {
            if state.run_end != Some((file, number)) {
                let position = state.position;
                state.read.push(&Entry { position, file, number, text: String::new() })?;
            }
            state.run_end = Some((file, number + 1));
            state.position += 1;
        }
        Ok(())
    }

    /// Records a row that the table will not see.
    pub(crate) fn drop_row(&self, number: u64, reason: &str, content: &Content) -> Result<()> {
        let (state, text) = (&mut *self.rejects.state(), members(reason, content));
        state.count += 1;
        state.read.push(&Entry { position: state.position, file: self.file, number, text })
    }
}

/// The members of a rejected row's JSON object that follow its place.
fn members(reason: &str, content: &Content) -> String {
    match content {
        Content::Row(object) => format!(r#""reason":{},"row":{object}"#, json!(reason)),
        Content::Text(text) => format!(r#""reason":{},"text":{}"#, json!(reason), json!(text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(rejects: &Rejects) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        rejects.for_each(|line| {
            lines.push(line.to_owned());
            Ok(())
        })?;
        Ok(lines)
    }

    #[test]
    fn a_position_is_mapped_across_gaps_and_files() {
        let rejects = Rejects::new().unwrap();
        let (text, binary) = (rejects.of_file("a", Unit::Line), rejects.of_file("b", Unit::Row));
        text.pass_on([2, 3]).unwrap();
        text.drop_row(4, "short", &Content::Text("x".into())).unwrap();
        text.pass_on([5, 9, 9]).unwrap();
        binary.pass_on(1..=3).unwrap();
        for position in [1, 2, 4] {
            rejects.refuse(position, "no", "{}".into()).unwrap();
        }
        assert_eq!(lines(&rejects).unwrap().len(), 4);
        rejects.refuse(6, "no", "{}".into()).unwrap();
        let wanted = [
            r#"{"file":"a","line":3,"reason":"no","row":{}}"#,
            r#"{"file":"a","line":4,"reason":"short","text":"x"}"#,
            r#"{"file":"a","line":5,"reason":"no","row":{}}"#,
            r#"{"file":"a","line":9,"reason":"no","row":{}}"#,
            r#"{"file":"b","row_number":2,"reason":"no","row":{}}"#,
        ];
        assert_eq!(lines(&rejects).unwrap(), wanted);
        rejects.refuse(0, "late", "{}".into()).unwrap();
        let late = r#"{"file":"a","line":2,"reason":"late","row":{}}"#;
        assert_eq!(lines(&rejects).unwrap(), [&wanted[..], &[late]].concat());
    }
}
