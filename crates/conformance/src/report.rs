//! Holding a reader against cases, and the table of results.

use std::collections::BTreeMap;
use std::fmt;

use prodelta::Result;
use serde::Serialize;

use crate::case::{Case, Expected};
use crate::compare::difference;
use crate::question::Question;
use crate::reader::{Answer, Reader};

const HEADINGS: [&str; 4] = ["Feature", "Versions", "Change data feeds", "Net changes"];
pub(crate) const MIXTURES: &str = "(mixtures)";

#[derive(Debug, Serialize)]
pub struct Report {
    pub results: Vec<Checked>,
}

#[derive(Debug, Serialize)]
pub struct Checked {
    pub case: String,
    /// The case's only feature, `(mixtures)` if it has several, and its name if it lists none.
    pub feature: String,
    pub expectation: String,
    #[serde(flatten)]
    pub question: Question,
    pub verdict: Verdict,
    /// The reader's reason, or what is wrong.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Right,
    Wrong,
    Broken,
    Refused,
    NotOffered,
}

impl Verdict {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Right | Self::NotOffered)
    }
}

impl Report {
    pub fn of(reader: &mut dyn Reader, cases: &[Case]) -> Result<Self> {
        let mut results = Vec::new();
        for case in cases {
            let feature = match case.info.features.as_slice() {
                [] => &case.info.name,
                [only] => only,
                _ => MIXTURES,
            };
            for expected in case.expectations()? {
                let (verdict, detail) =
                    judge(reader.ask(&case.table(), &expected.question)?, &expected)?;
                let Expected { name: expectation, question, .. } = expected;
                let (case, feature) = (case.info.name.clone(), feature.to_owned());
                results.push(Checked { case, feature, expectation, question, verdict, detail });
            }
        }
        Ok(Self { results })
    }

    pub fn failures(&self) -> impl Iterator<Item = &Checked> {
        self.results.iter().filter(|result| result.verdict.is_failure())
    }
}

fn judge(answer: Answer, expected: &Expected) -> Result<(Verdict, Option<String>)> {
    Ok(match answer {
        Answer::NotOffered => (Verdict::NotOffered, None),
        Answer::Refused(reason) => (Verdict::Refused, Some(reason)),
        Answer::Broken(what) => (Verdict::Broken, Some(what)),
        Answer::Rows(rows, protocol) => {
            let other = protocol.zip(expected.protocol).filter(|(found, wanted)| found != wanted);
            let other = other.map(|(found, wanted)| {
                format!("it read the protocol as {found}, and not as {wanted}")
            });
            match difference(&rows, &expected.rows()?).or(other) {
                None => (Verdict::Right, None),
                detail => (Verdict::Wrong, detail),
            }
        }
    })
}

/// A Markdown table, with a row for each feature.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut features = BTreeMap::<_, [BTreeMap<Verdict, usize>; 3]>::new();
        for Checked { feature, question, verdict, .. } in &self.results {
            let column = match question {
                Question::Rows { .. } => 0,
                Question::ChangeDataFeed { .. } => 1,
                Question::NetChange { .. } => 2,
            };
            let counts = features.entry((feature == MIXTURES, feature)).or_default();
            *counts[column].entry(*verdict).or_default() += 1;
        }
        let rows = features.into_iter().map(|((_, feature), counts)| {
            let [versions, feeds, net] = counts.each_ref().map(summary);
            [feature.escape_debug().to_string(), versions, feeds, net]
        });
        write_table(f, HEADINGS, rows)
    }
}

pub(crate) fn write_table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let mut rows = Vec::from_iter([headings.map(str::to_owned)].into_iter().chain(rows));
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    for row in rows {
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "| {cell:width$} "))?;
        writeln!(f, "|")?;
    }
    Ok(())
}

pub(crate) fn summary(counts: &BTreeMap<Verdict, usize>) -> String {
    Vec::from_iter(counts.iter().map(|(verdict, count)| format!("{count} {verdict}"))).join(", ")
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Right => "right",
            Self::Wrong => "WRONG",
            Self::Broken => "BROKEN",
            Self::Refused => "refused",
            Self::NotOffered => "not offered",
        })
    }
}
