//! A commit's `add`, `remove` and `cdc` actions, held against each other and the live files.

use foldhash::{HashMap, HashSet};
use prodelta_core::schema::ColumnMapping;
use prodelta_log::actions::{DataFile, FileKey};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use serde_json::{Map, Value};

use super::commit::Commit;
use super::files::path_hash;
use crate::clause::{Clause, Findings};
use crate::configuration::{iceberg_clause, require_feature};
use crate::contents::partitions;

pub(super) fn check(commit: &Commit<'_>, found: &mut Findings) {
    for (action, files, clause) in [
        ("add", commit.added, Clause::ADD_AND_REMOVE),
        ("remove", commit.removed, Clause::ADD_AND_REMOVE),
        ("cdc", commit.change_files, Clause::ADD_CDC_FILE),
    ] {
        let mut seen = HashSet::default();
        for DataFile { path, .. } in files.iter().filter(|file| !seen.insert(path_hash(file))) {
            found.add(clause, format!("the commit has more than one `{action}` for `{path}`"));
        }
    }
    let removed: HashMap<_, _> = commit.removed.iter().map(|f| (path_hash(f), f)).collect();
    for file in commit.added {
        check_add(commit, file, removed.get(&path_hash(file)).copied(), found);
        check_statistics(commit, file, found);
        check_statistics_names(commit, file, found);
        check_vector(commit, file, found);
    }
    commit.removed.iter().for_each(|file| check_remove(commit, file, found));
    // Spark judges by the version before, and lets a restore turn the property off.
    if commit.before.is_some_and(TableConfiguration::is_append_only)
        && commit.after.is_append_only()
        && let Some(DataFile { path, .. }) = commit.removed.iter().find(|file| file.data_change)
    {
        let what = format!("the table is append-only, but the commit removes the rows of `{path}`");
        found.add(Clause::APPEND_ONLY, what);
    }
    if !commit.change_files.is_empty() {
        let needed = (Feature::CHANGE_DATA_FEED, Clause::ADD_CDC_FILE);
        require_feature(commit.after, needed, "a `cdc` action", found);
    }
}

/// `remove` is the commit's for the same path.
fn check_add(commit: &Commit<'_>, add: &DataFile, remove: Option<&DataFile>, found: &mut Findings) {
    let path = &add.path;
    if remove.is_some_and(|remove| FileKey::of(remove) == FileKey::of(add)) {
        found.add(Clause::LOG_ENTRIES, format!("the commit both adds and removes `{path}`"));
    }
    let Some(last) = commit.files.last_add(add) else { return };
    if last.is_live && !last.is_for(add) && !remove.is_some_and(|remove| last.is_for(remove)) {
        let what = format!("`{path}` is added with another deletion vector, but stays live with");
        found.add(Clause::ADD_AND_REMOVE, format!("{what} its old one"));
    }
    // Adding a live file again is legal, but with a data change the feed repeats its rows.
    let is_in_feed = commit.after.has_change_data_feed() && commit.change_files.is_empty();
    let stays_live = last.is_live && last.is_for(add) && remove.is_none();
    if stays_live && add.data_change && is_in_feed && !commit.copies_a_state() {
        let what = format!("`{path}` is live, and is added again with `dataChange: true`");
        found.add(Clause::ADD_CDC_FILE, what);
    }
    if last.size != add.size {
        let (old, new) = (last.size, add.size);
        found.add(Clause::DATA_FILES, format!("`{path}` had {old} bytes, and is added with {new}"));
    }
}

fn check_remove(commit: &Commit<'_>, remove: &DataFile, found: &mut Findings) {
    let fault = match commit.files.live_at(remove) {
        // When Spark drops the feature, it writes tombstones for the files of deletion vectors.
        None if remove.path.ends_with(".bin") && !remove.data_change => return,
        None => "is not in the table",
        Some(add) if !add.is_for(remove) => "has another deletion vector, so it stays live",
        Some(add) if remove.size != 0 && remove.size != add.size => "has another size",
        Some(add) => {
            let differs = |config| partitions::differ(config, &add.complete(remove), remove);
            if remove.partition_values.is_empty() || !commit.before.is_some_and(differs) {
                return;
            }
            "has other partition values"
        }
    };
    found.add(
        Clause::ADD_AND_REMOVE,
        format!("the commit removes `{}`, which {fault}", remove.path),
    );
}

fn check_statistics(commit: &Commit<'_>, add: &DataFile, found: &mut Findings) {
    let (path, json) = (&add.path, add.stats.as_deref().filter(|json| !json.is_empty()));
    if add.num_records().is_some() {
        return;
    }
    if json.is_some_and(|json| serde_json::from_str::<Option<Map<String, Value>>>(json).is_err()) {
        found.add(Clause::STATISTICS, format!("the statistics of `{path}` are no JSON object"));
    }
    let for_vector = add.deletion_vector.as_ref().map(|_| Clause::DELETION_VECTORS);
    if let Some(clause) = for_vector.or(iceberg_clause(commit.after)) {
        found.add(clause, format!("the statistics of `{path}` lack `numRecords`"));
    }
}

fn check_statistics_names(commit: &Commit<'_>, add: &DataFile, found: &mut Findings) {
    let (mapping, fields) = (commit.after.mapping(), &commit.after.schema().fields);
    if mapping == ColumnMapping::None || !commit.wrote(add) {
        return;
    }
    let json = add.stats.as_deref().unwrap_or_default();
    let stats = serde_json::from_str::<Value>(json).unwrap_or_default();
    let is_misused = |name: &&String| {
        ["minValues", "maxValues", "nullCount"].iter().any(|kind| !stats[kind][name].is_null())
            && fields.iter().all(|field| field.physical_name(mapping) != *name)
    };
    if let Some(name) = fields.iter().map(|field| &field.name).find(is_misused) {
        let what = format!("the statistics of `{}` have `{name}`, no physical name", add.path);
        found.add(Clause::COLUMN_MAPPING, what);
    }
}

fn check_vector(commit: &Commit<'_>, add: &DataFile, found: &mut Findings) {
    let Some(vector) = &add.deletion_vector else { return };
    let subject = format!("the deletion vector of `{}`", add.path);
    if vector.storage_type == "i" && vector.offset.is_some() {
        found.add(Clause::DELETION_VECTORS, format!("{subject} is inline, but has an offset"));
    }
    let needed = (Feature::DELETION_VECTORS, Clause::DELETION_VECTORS);
    require_feature(commit.after, needed, &subject, found);
    let key = property::DELETION_VECTORS;
    let is_enabled = |config: &TableConfiguration| config.flag(key) == Some(true);
    let is_new =
        !commit.copies_a_state() && !commit.files.last_add(add).is_some_and(|old| old.is_for(add));
    if is_new
        && commit.after.protocol().has(Feature::DELETION_VECTORS)
        && !is_enabled(commit.after)
        && !commit.before.is_some_and(is_enabled)
    {
        found.add(Clause::DELETION_VECTORS, format!("{subject} is new, but `{key}` is not true"));
    }
}
