//! Listing the files that vacuum may delete.

use std::collections::HashSet;

use futures::TryStreamExt;
use prodelta_core::Result;
use prodelta_log::DeltaLog;
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::segment::LOG_FOLDER;
use prodelta_refs::{KEPT_FOLDER, MAIN, RefStore, split_kept};
use prodelta_snapshot::Snapshot;

use crate::folder::{self, Entry};

const CHANGE_DATA_FOLDER: &str = "_change_data";

/// The table's own files that are not hidden and for which `wanted` holds.
pub(super) async fn list(
    snapshot: &Snapshot,
    wanted: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>> {
    let visible = Visible::new(snapshot.config());
    let entered = visible.clone();
    let mut files = folder::list(snapshot.storage(), move |name| entered.includes(name));
    let (mut found, mut inner_tables) = (Vec::new(), HashSet::new());
    let log_folder = format!("/{LOG_FOLDER}/");
    while let Some(entry) = files.try_next().await? {
        if let Some((table, _)) = entry.0.split_once(&log_folder) {
            inner_tables.insert(table.to_owned());
        } else if entry.0.split('/').all(|name| visible.includes(name)) && wanted(&entry) {
            found.push(entry);
        }
    }
    // A table nested in this one's folder has a log of its own, so its files must stay.
    found.retain(|(path, _)| {
        !path.match_indices('/').any(|(at, _)| inner_tables.contains(&path[..at]))
    });
    Ok(found)
}

/// The main table's files under `_kept/`, except those of a pin that is still being created. They
/// are not filtered by age, because a hard link has the modification time of its original.
pub(super) async fn list_kept(log: &DeltaLog) -> Result<Vec<Entry>> {
    let table = log.storage();
    if RefStore::name_of(table) != MAIN {
        return Ok(Vec::new());
    }
    let listed = folder::list(&table.below(KEPT_FOLDER)?, |_| true);
    let listed = listed.map_ok(|(path, file)| (format!("{KEPT_FOLDER}/{path}"), file));
    let mut files: Vec<Entry> = listed.try_collect().await?;
    if !files.is_empty() {
        // List the pins after the files. A pin writes its checkpoint before its kept files, so this
        // listing shows the pin of every file above. An earlier one could miss a new pin.
        let unpublished = RefStore::of(log).unpublished_pins().await?;
        files.retain(|(path, _)| split_kept(path).is_some_and(|(id, _)| !unpublished.contains(id)));
    }
    Ok(files)
}

/// Which names vacuum looks at. Those that start with `_` or `.` are hidden, except `_change_data`
/// and partition folders.
#[derive(Clone)]
struct Visible {
    partition_prefixes: Vec<String>,
}

impl Visible {
    fn new(config: &TableConfiguration) -> Self {
        let fields = config.partition_columns().iter();
        let names = fields.map(|&index| &config.schema().fields[index]);
        let prefixes = names.map(|field| format!("{}=", field.physical_name(config.mapping())));
        Self { partition_prefixes: prefixes.collect() }
    }

    fn includes(&self, name: &str) -> bool {
        !name.starts_with(['_', '.'])
            || name == CHANGE_DATA_FOLDER
            || self.partition_prefixes.iter().any(|prefix| name.starts_with(prefix))
    }
}
