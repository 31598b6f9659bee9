//! Reports on standard output: text for people, or one JSON value.

use std::io::{self, Write};

use chrono::{DateTime, SecondsFormat, Utc};
use futures::{Stream, TryStreamExt};
use prodelta::Result;
use prodelta::terminal::{Align, Grid};
pub(crate) use prodelta_input::words::{count, grouped};
use serde_json::Value;

use crate::exit::was_read;
use crate::output::Destination;
use crate::progress;
use crate::terminal::{self, printable, printable_lines};

#[derive(clap::Args)]
pub(crate) struct Report {
    /// Print one JSON value
    #[arg(long)]
    pub(crate) json: bool,
}

/// An item of a report that may be too long to hold.
pub(crate) trait Listed {
    const COLUMNS: &[(&str, Align)];
    /// One for each of the columns.
    fn cells(&self) -> Vec<String>;
    fn json(&self) -> Value;
}

impl Report {
    /// Prints `json` or `lines`. A closed pipe is no error, so the command's exit status stands.
    pub(crate) fn print(&self, json: &Value, lines: &[String]) -> Result<()> {
        let text = match self.json {
            true => printable_lines(&format!("{json:#}\n")).into_owned(),
            false => lines.iter().map(|line| format!("{}\n", printable(line))).collect(),
        };
        let written = progress::make_way(|| io::stdout().write_all(text.as_bytes()));
        was_read(written.map_err(Into::into)).map(drop)
    }

    /// Prints `items` as they come. After a failure the JSON array is left open.
    pub(crate) async fn print_list<T: Listed>(
        &self,
        mut items: impl Stream<Item = Result<T>> + Unpin,
    ) -> Result<()> {
        let mut out = Destination::stdout()?;
        if self.json {
            let mut separator = "";
            write!(out, "[")?;
            while let Some(item) = items.try_next().await? {
                write!(out, "{separator}\n  {}", printable(&item.json().to_string()))?;
                separator = ",";
            }
            writeln!(out, "\n]")?;
        } else {
            let mut grid = Grid::new(T::COLUMNS.iter().copied(), terminal::width());
            while let Some(item) = items.try_next().await? {
                grid.push(&item.cells(), &mut out)?;
            }
            grid.finish(&mut out)?;
        }
        out.finish()
    }
}

/// "2026-03-01T10:00:00.000Z".
pub(crate) fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// "512 B", "1.2 MB".
pub(crate) fn size(bytes: u64) -> String {
    let (mut amount, mut unit) = (bytes as f64, None);
    for larger in ["kB", "MB", "GB", "TB", "PB"] {
        if amount >= 999.95 {
            (amount, unit) = (amount / 1000.0, Some(larger));
        }
    }
    unit.map_or(format!("{bytes} B"), |unit| format!("{amount:.1} {unit}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        assert_eq!([count(1, "row"), count(1_002_003, "row")], ["1 row", "1,002,003 rows"]);
        assert_eq!([999, 1000, 999_960].map(size), ["999 B", "1.0 kB", "1.0 MB"]);
    }
}
