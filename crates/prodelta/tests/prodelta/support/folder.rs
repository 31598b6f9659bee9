//! A table's folder, on disk or in memory, whose files a test can read and change.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use object_store::memory::InMemory;
use object_store::path::Path as StorePath;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use prodelta::{Table, TableOptions, Version};
use serde_json::Value;
use tempfile::TempDir;

use super::{SpyStore, actions, parquet_bytes};

/// Where a table lives. Files on disk are read directly, and those in a store by ranges.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Disk,
    Memory,
}

impl Place {
    pub(crate) const ALL: [Self; 2] = [Self::Disk, Self::Memory];
}

/// The folder of one table. What a test does through it is not seen by the spy.
pub(crate) enum Folder {
    Disk(TempDir),
    Memory { files: Arc<InMemory>, spy: Arc<SpyStore> },
}

/// The table's folder within the temporary directory or the store.
const TABLE: &str = "table";

impl Folder {
    pub(crate) fn empty(place: Place) -> Self {
        match place {
            Place::Disk => Self::Disk(TempDir::new().unwrap()),
            Place::Memory => {
                let files = Arc::new(InMemory::new());
                Self::Memory { spy: SpyStore::new(files.clone()), files }
            }
        }
    }

    /// A copy of `testdata/tables/NAME`.
    pub(crate) fn copy_of(name: &str, place: Place) -> Self {
        let (folder, source) = (Self::empty(place), testdata(&format!("tables/{name}")));
        assert!(source.is_dir(), "there is no test table `{name}`");
        for file in files_below(&source) {
            folder.write(&file, fs::read(source.join(&file)).unwrap());
        }
        folder
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Disk(_) => format!("file://{}", self.path_of("").display()),
            Self::Memory { .. } => format!("memory://lake/{TABLE}/"),
        }
    }

    /// A handle that has seen nothing of the table yet.
    pub(crate) fn table(&self) -> Table {
        self.table_with(TableOptions::new())
    }

    pub(crate) fn table_with(&self, options: TableOptions) -> Table {
        let options = match self {
            Self::Disk(_) => options,
            Self::Memory { spy, .. } => options.object_store(spy.clone()),
        };
        Table::with_options(self.url(), options).unwrap()
    }

    /// The store through which [`Self::table`] reaches a folder in memory.
    pub(crate) fn spy(&self) -> &SpyStore {
        match self {
            Self::Memory { spy, .. } => spy,
            Self::Disk(_) => panic!("only a folder in memory has a spy"),
        }
    }

    /// Where a file of a folder on disk is.
    pub(crate) fn path_of(&self, file: &str) -> PathBuf {
        match self {
            Self::Disk(root) => root.path().canonicalize().unwrap().join(TABLE).join(file),
            Self::Memory { .. } => panic!("only a folder on disk has paths"),
        }
    }

    /// The paths of all files, relative to the table and sorted.
    pub(crate) fn files(&self) -> Vec<String> {
        let mut paths = match self {
            Self::Disk(_) => files_below(&self.path_of("")),
            Self::Memory { files, .. } => {
                let listed = files.list(Some(&TABLE.into()));
                let relative =
                    listed.map_ok(|file| file.location.as_ref()[TABLE.len() + 1..].into());
                block_on(relative.try_collect()).unwrap()
            }
        };
        paths.sort();
        paths
    }

    pub(crate) fn read(&self, file: &str) -> Vec<u8> {
        match self {
            Self::Disk(_) => fs::read(self.path_of(file)).unwrap(),
            Self::Memory { files, .. } => {
                block_on(async { files.get(&in_store(file)).await?.bytes().await }).unwrap().into()
            }
        }
    }

    pub(crate) fn write(&self, file: &str, bytes: impl Into<Vec<u8>>) {
        match self {
            Self::Disk(_) => {
                let path = self.path_of(file);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, bytes.into()).unwrap();
            }
            Self::Memory { files, .. } => {
                block_on(files.put(&in_store(file), bytes.into().into())).unwrap();
            }
        }
    }

    pub(crate) fn delete(&self, file: &str) {
        match self {
            Self::Disk(_) => fs::remove_file(self.path_of(file)).unwrap(),
            Self::Memory { files, .. } => block_on(files.delete(&in_store(file))).unwrap(),
        }
    }

    /// Deletes the files whose paths contain `part`, of which there must be some.
    pub(crate) fn delete_matching(&self, part: &str) {
        let matching: Vec<_> = self.files().into_iter().filter(|f| f.contains(part)).collect();
        assert!(!matching.is_empty(), "no path contains `{part}`");
        matching.iter().for_each(|file| self.delete(file));
    }

    /// Writes a commit by hand, replacing one that is there.
    pub(crate) fn commit(&self, version: Version, actions: &[Value]) {
        self.write(&actions::log_file(version, "json"), actions::lines(actions));
    }

    /// The actions of a commit.
    pub(crate) fn actions(&self, version: Version) -> Vec<Value> {
        let commit = self.read(&actions::log_file(version, "json"));
        serde_json::Deserializer::from_slice(&commit).into_iter().map(Result::unwrap).collect()
    }

    /// Writes a data file, and returns the action that adds it, without statistics.
    pub(crate) fn data_file(&self, file: &str, rows: &RecordBatch) -> Value {
        let bytes = parquet_bytes(rows, Default::default());
        let add = actions::add(file, bytes.len());
        self.write(file, bytes);
        add
    }
}

/// A path within `testdata/`.
pub(crate) fn testdata(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata").join(path)
}

/// The rows of `testdata/answers/TABLE/NAME.parquet`.
pub(crate) fn answer(table: &str, name: &str) -> Vec<RecordBatch> {
    let bytes = fs::read(testdata(&format!("answers/{table}/{name}.parquet"))).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes)).unwrap();
    reader.build().unwrap().map(Result::unwrap).collect()
}

fn in_store(file: &str) -> StorePath {
    StorePath::parse(format!("{TABLE}/{file}")).unwrap()
}

fn files_below(root: &Path) -> Vec<String> {
    let (mut files, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else {
                files.push(path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/"));
            }
        }
    }
    files
}
