//! Linking or copying a pinned state's files into the kept folder, which other engines do not
//! vacuum.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage, encode_path, link_all};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::deletion_vector::DeletionVector;
use prodelta_refs::{
    BRANCH_FOLDER, KEPT_FOLDER, MAIN, RefKind, RefStore, locations, missing_files, original_of,
    split_kept,
};
use prodelta_snapshot::Snapshot;

use crate::pin::Files;

const LINKS_AT_ONCE: usize = 4096;

/// Keeps the files of one pin. [`Self::files`] chooses their kept paths, and then
/// [`Self::make_files`] creates those that do not exist yet.
pub(crate) struct Keeper {
    pin_id: String,
    refs: RefStore,
    /// The table or branch to whose folder the state's paths are relative.
    log: Storage,
    /// `main`, or the name of that branch.
    name: String,
    /// The branches that other engines refuse to vacuum.
    sheltered: HashSet<String>,
    /// The files that are kept already, by original path: the ID of the pin that made each, and its
    /// size.
    existing: HashMap<String, (String, u64)>,
}

impl Keeper {
    /// `None` if `log` is known to name no file that another engine can vacuum.
    pub(crate) async fn new(log: &DeltaLog, pin_id: &str) -> Result<Option<Arc<Self>>> {
        let (refs, name) = (RefStore::of(log), RefStore::name_of(log.storage()));
        let mut sharing = refs.entries().await?;
        sharing.retain(|entry| entry.kind == RefKind::Branch && !entry.deep);
        if sharing.iter().any(|branch| branch.name == name && branch.kept) {
            return Ok(None);
        }
        let sheltered = sharing.into_iter().map(|branch| branch.name).collect();
        let (pin_id, existing) = (pin_id.to_owned(), existing(&refs).await?);
        Ok(Some(Arc::new(Self {
            pin_id,
            refs,
            log: log.storage().clone(),
            name,
            sheltered,
            existing,
        })))
    }

    /// The files of `state` under their kept paths.
    pub(crate) fn files(self: Arc<Self>, state: &Snapshot) -> Files {
        state.replay(FileKind::Add, Detail::Everything, move |list, rows| {
            let paths = rows.set_indices().map(|row| {
                let vector = list.deletion_vector(row).map(|vector| self.kept_vector(vector));
                Ok((self.kept_path(list, row)?, vector.transpose()?))
            });
            Ok((list.relocated(&rows, paths.collect::<Result<_>>()?), rows.clone()))
        })
    }

    /// Links or copies the kept files that are new with this pin. `pinned` has the paths that
    /// [`Self::files`] chose.
    pub(crate) async fn make_files(&self, pinned: &Snapshot) -> Result<()> {
        let (main, mut seen) = (self.refs.main(), HashSet::new());
        let mut chunks = locations(pinned).try_chunks(LINKS_AT_ONCE).boxed();
        while let Some(files) = chunks.try_next().await.map_err(|failed| failed.1)? {
            let new = files.into_iter().filter(|file| {
                let kept = main.relative(file).and_then(split_kept);
                // Many deletion vectors share a file.
                kept.is_some_and(|(id, _)| id == self.pin_id) && seen.insert(file.clone())
            });
            let pairs =
                new.map(|kept| (original_of(self.refs.main(), kept.clone()), kept)).collect();
            link_all(main, pairs).await?;
        }
        Ok(())
    }

    /// Creates again the kept files of `pinned` that are missing.
    pub(crate) async fn replace_missing(&self, pinned: &Snapshot) -> Result<()> {
        let missing = missing_files(pinned, &mut HashSet::new()).await?.into_iter();
        let pairs = missing.map(|file| (original_of(self.refs.main(), file.clone()), file));
        link_all(self.refs.main(), pairs.filter(|(original, file)| original != file).collect())
            .await
    }

    /// The path under which the pin lists a file: its kept path, or its own if it is safe there.
    fn kept_path(&self, list: &FileList, row: usize) -> Result<String> {
        let (logged, file) = (list.path(row), self.log.resolve(list.path(row))?);
        let Some(original) = self.exposed(&file) else { return Ok(logged.to_owned()) };
        // The kept path ends in the log's own spelling, so that a restore can recover that exactly.
        let spelled = match logged.strip_prefix("../../") {
            _ if self.name == MAIN => logged.to_owned(),
            Some(from_main) => from_main.to_owned(),
            None => format!("{BRANCH_FOLDER}/{}/{logged}", self.name),
        };
        let folder = self.folder_for(original, Some(list.size(row)));
        let (main, kept) = (self.refs.main(), format!("{folder}/{spelled}"));
        let path = format!("{folder}/{original}");
        let is_same = main.resolve(&kept).ok() == Some(main.file(&path)?);
        Ok(format!("{}{}", self.to_main(), if is_same { kept } else { encode_path(&path) }))
    }

    fn kept_vector(&self, vector: DeletionVector) -> Result<DeletionVector> {
        let file = vector.location(&self.log)?;
        let Some(original) = file.as_ref().and_then(|file| self.exposed(file)) else {
            return Ok(vector);
        };
        let path = format!("{}/{original}", self.folder_for(original, None));
        Ok(vector.moved_to(self.refs.main(), self.to_main(), &path))
    }

    /// The path of `file` within the main table, if another engine's vacuum can delete it there.
    fn exposed<'a>(&self, file: &'a Location) -> Option<&'a str> {
        let path = self.refs.main().relative(file)?;
        let mut names = path.split('/');
        let is_sheltered = names.next() == Some(BRANCH_FOLDER)
            && names.next().is_some_and(|branch| self.sheltered.contains(branch));
        (!is_sheltered && split_kept(path).is_none()).then_some(path)
    }

    /// The kept folder for `original`: that of a pin which keeps it already, or else this pin's.
    fn folder_for(&self, original: &str, size: Option<u64>) -> String {
        let existing = self.existing.get(original);
        let existing = existing.filter(|(_, kept_size)| size.is_none_or(|size| size == *kept_size));
        format!("{KEPT_FOLDER}/{}", existing.map_or(&self.pin_id, |(id, _)| id))
    }

    fn to_main(&self) -> &'static str {
        if self.name == MAIN { "" } else { "../../" }
    }
}

/// The kept files that another pin can share: those that are finished, and not being deleted.
async fn existing(refs: &RefStore) -> Result<HashMap<String, (String, u64)>> {
    let (pending_deletes, unpublished) =
        futures::try_join!(refs.pending_deletes(), refs.unpublished_pins())?;
    let (mut existing, mut files) = (HashMap::new(), refs.main().below(KEPT_FOLDER)?.list_all());
    while let Some((file, info)) = files.try_next().await? {
        if let Some((id, original)) = refs.main().relative(&file).and_then(split_kept)
            && !unpublished.contains(id)
            && !pending_deletes.contains(&file)
        {
            existing.insert(original.to_owned(), (id.into(), info.size));
        }
    }
    Ok(existing)
}
