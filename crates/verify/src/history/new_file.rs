//! Holds a data file against the configuration of the commit that first added it. A mistake then
//! shows even if a later commit removed the file, or dropped the rule.

use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_core::Result;
use prodelta_core::storage::Storage;
use prodelta_core::tasks::compute;
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader};

use super::commit::Commit;
use crate::clause::Findings;
use crate::contents::{Rules, Verdicts, columns, file_name};

pub(super) struct NewFileCheck {
    storage: Storage,
    config: Arc<TableConfiguration>,
    rules: Arc<Rules>,
    file: DataFile,
    /// Whether the file was written under `config`, and not restored or cloned.
    is_fresh: bool,
}

impl NewFileCheck {
    pub(super) fn new(
        storage: &Storage,
        commit: &Commit<'_>,
        rules: &Arc<Rules>,
        file: &DataFile,
    ) -> Self {
        Self {
            storage: storage.clone(),
            config: commit.after.clone(),
            rules: rules.clone(),
            file: DataFile { stats: None, ..file.clone() },
            is_fresh: commit.wrote(file),
        }
    }

    /// Reads the footer, and the columns that the table has rules for.
    pub(super) async fn run(self) -> Result<Findings> {
        let Self { storage, config, rules, file, is_fresh } = self;
        let name = file_name(&storage, &file.path);
        let read = rules.columns.iter().copied().map(ReadColumn::Table).collect();
        let reader = RowReader::new(&storage, &config, read, None);
        let opened = reader.open(FileRead::live(file)).await?;
        let stored = opened.parquet().schema().fields();
        let mut found = columns::check_types(&config, stored);
        if is_fresh {
            found.extend(columns::check_mapping(&config, stored));
        }
        if found.problems.is_empty() && !rules.is_empty() {
            let (mut batches, mut verdicts) = (opened.batches(), Verdicts::default());
            while let Some(rows) = batches.try_next().await? {
                let rules = rules.clone();
                verdicts =
                    compute(move || rules.check(&rows, &mut verdicts).map(|()| verdicts)).await?;
            }
            found.extend(verdicts.into());
        }
        Ok(found.map(|problem| problem.with_file(&name)))
    }
}
