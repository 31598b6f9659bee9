//! Symlink manifests: the lists of live files by which Presto, Athena and Redshift read a table.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Storage;
use prodelta_core::{Error, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;

use super::{Committed, PostCommitHook};
use crate::files::NULL_FOLDER;

const FOLDER: &str = "_symlink_format_manifest";
const FILE_NAME: &str = "manifest";
/// How often the manifests are written again because the table moved on meanwhile.
const MAX_ROUNDS: usize = 5;

/// Renews the symlink manifests of a table that has them.
#[derive(Debug)]
pub(super) struct RenewManifests;

impl PostCommitHook for RenewManifests {
    fn failure(&self) -> &'static str {
        "the symlink manifests are out of date"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if !commit.after.config().has_symlink_manifests() {
                return Ok(());
            }
            let files = [&commit.added, &commit.amended, &commit.removed];
            // A new configuration may have other partitions, or have just turned the manifests on.
            let changed = (!commit.changes_config).then(|| files.into_iter().flatten().collect());
            renew_manifests(&commit.after, changed).await
        })
    }
}

/// Renews the manifests after the commit that made `state`: those of the partitions of the
/// `changed` files or, without them, all.
async fn renew_manifests(state: &Snapshot, changed: Option<Vec<&DataFile>>) -> Result<()> {
    let folder = state.storage().below(FOLDER)?;
    let paths = match changed {
        Some(files) if folder.list_all().try_next().await?.is_some() => {
            Some(files.into_iter().map(|file| manifest_of(file, state.config())).collect())
        }
        _ => None,
    };
    let mut state = state.clone();
    // A later commit may have written its manifests first, and ours have then replaced them.
    for _ in 0..MAX_ROUNDS {
        write_manifests(&state, &folder, paths.as_ref()).await?;
        match state.refreshed().await? {
            Some(latest) if latest.version() > state.version() => state = latest,
            _ => break,
        }
    }
    Ok(())
}

/// Writes the manifests at `only` these paths, or all, and deletes those of empty partitions.
async fn write_manifests(
    state: &Snapshot,
    folder: &Storage,
    only: Option<&BTreeSet<String>>,
) -> Result<()> {
    let paths = match only {
        Some(paths) => paths.clone(),
        None => existing_manifests(folder).await?,
    };
    let mut manifests: BTreeMap<_, _> = paths.into_iter().map(|path| (path, None)).collect();
    if state.partition_columns().is_empty() {
        manifests.insert(FILE_NAME.to_owned(), Some(String::new()));
    }
    let mut files = state.data_files(None, Detail::NoStatistics);
    while let Some(file) = files.try_next().await? {
        if file.deletion_vector.is_some() {
            return Err(Error::unsupported("a manifest cannot list a file with a deletion vector")
                .with_file(&file.path));
        }
        let path = manifest_of(&file, state.config());
        if only.is_none_or(|only| only.contains(&path)) {
            let lines = manifests.entry(path).or_default().get_or_insert_default();
            *lines += &state.storage().hadoop_path(&file.path)?;
            lines.push('\n');
        }
    }
    let stored = stream::iter(manifests).map(|(path, lines)| async move {
        match lines {
            Some(lines) => folder.file(&path)?.replace(lines).await,
            None => folder.file(&path)?.delete().await,
        }
    });
    stored.buffer_unordered(folder.concurrency()).try_collect().await
}

async fn existing_manifests(folder: &Storage) -> Result<BTreeSet<String>> {
    let manifests = folder.list_all().try_filter_map(|(file, _)| {
        let path = folder.relative(&file).filter(|_| file.path().filename() == Some(FILE_NAME));
        future::ok(path.map(str::to_owned))
    });
    manifests.try_collect().await
}

/// The manifest that lists `file`, in the folders that Spark gives its partition.
fn manifest_of(file: &DataFile, config: &TableConfiguration) -> String {
    let folders = config.partition_columns().iter().map(|&column| {
        let field = &config.schema().fields[column];
        let value = file.partition_value(field.physical_name(config.mapping()));
        format!("{}={}/", escape(&field.name), escape(value.unwrap_or(NULL_FOLDER)))
    });
    folders.collect::<String>() + FILE_NAME
}

/// Hive's escaping of folder names. A catalog knows each partition by exactly that name.
fn escape(text: &str) -> String {
    let escaped = |c: char| match c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
        true => format!("%{:02X}", u32::from(c)),
        false => c.to_string(),
    };
    text.chars().map(escaped).collect()
}
