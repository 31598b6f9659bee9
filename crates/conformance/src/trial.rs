//! Putting a writer through random histories, and the table of results.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use prodelta::{Error, Result};
use serde::Serialize;
use tokio::runtime::Runtime;

use crate::case::at;
use crate::generate::Recipe;
use crate::judge;
use crate::model::Script;
use crate::operation::Operation;
use crate::report::{MIXTURES, Verdict, summary, write_table};
use crate::writer::{Reply, Writer};

#[derive(Debug, Serialize)]
pub struct Trial {
    pub results: Vec<Performed>,
}

#[derive(Debug, Serialize)]
pub struct Performed {
    pub case: String,
    /// The case's only feature, or `(mixtures)`.
    pub feature: String,
    /// The operation's place in its case, from 0.
    pub step: usize,
    #[serde(flatten)]
    pub operation: Operation,
    pub verdict: Verdict,
    /// The writer's reason, or what is wrong.
    pub detail: Option<String>,
}

impl Trial {
    /// Has `writer` write a table in `folder` for each of `recipes`.
    pub fn of(writer: &mut dyn Writer, folder: &Path, recipes: Vec<Recipe>) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(at(folder))?;
        let folder = std::path::absolute(folder)?;
        if let Some(taken) = recipes.iter().map(|r| folder.join(&r.name)).find(|t| t.exists()) {
            return Err(at(&taken)(Error::invalid("the table exists already")));
        }
        let (mut trial, runtime) = (Self { results: Vec::new() }, Runtime::new()?);
        for recipe in recipes {
            trial.run_case(writer, &runtime, &folder.join(&recipe.name), recipe)?;
        }
        Ok(trial)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Performed> {
        self.results.iter().filter(|result| result.verdict.is_failure())
    }

    fn run_case(
        &mut self,
        writer: &mut dyn Writer,
        runtime: &Runtime,
        table: &Path,
        Recipe { name, features, mut dice }: Recipe,
    ) -> Result<()> {
        let feature = match features[..] {
            [only] => only.name(),
            _ => MIXTURES.to_owned(),
        };
        let (mut script, mut planned) = Script::start(&features, &mut dice)?;
        for step in 0.. {
            let operation = planned.operation.clone();
            let declined =
                |verdict, reason| match runtime.block_on(judge::after_declined(table, &script)) {
                    Some(fault) => (Verdict::Wrong, Some(fault)),
                    None => (verdict, reason),
                };
            let (verdict, detail) = match writer.perform(table, &operation)? {
                Reply::Broken(what) => (Verdict::Broken, Some(what)),
                Reply::NotOffered => declined(Verdict::NotOffered, None),
                Reply::Refused { message } => declined(Verdict::Refused, Some(message)),
                Reply::Ok => match runtime.block_on(judge::after_done(table, &script, &planned)) {
                    Ok(version) => {
                        script.accept(planned, version);
                        (Verdict::Right, None)
                    }
                    Err(fault) => (Verdict::Wrong, Some(fault)),
                },
            };
            let (case, feature) = (name.clone(), feature.clone());
            self.results.push(Performed { case, feature, step, operation, verdict, detail });
            // After either of these, the model no longer describes the table.
            if matches!(verdict, Verdict::Wrong | Verdict::Broken) {
                break;
            }
            let Some(next) = script.draw()? else { break };
            planned = next;
        }
        Ok(())
    }
}

/// A Markdown table, with a row for each feature.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut features = BTreeMap::<_, BTreeMap<Verdict, usize>>::new();
        for Performed { feature, verdict, .. } in &self.results {
            let counts = features.entry((feature == MIXTURES, feature)).or_default();
            *counts.entry(*verdict).or_default() += 1;
        }
        let rows = features.iter().map(|((_, name), counts)| [(*name).clone(), summary(counts)]);
        write_table(f, ["Feature", "Operations"], rows)
    }
}
