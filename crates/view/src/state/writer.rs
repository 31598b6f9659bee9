//! Writing runs. A large one gets a file of its own, and the small ones of a refresh share one.

use std::mem::take;
use std::sync::Arc;

use prodelta_core::storage::{Location, Storage, Upload};
use prodelta_core::{Error, Result, Version};
use tokio::sync::Mutex;

use super::FOLDER;
use super::block::{Blocks, ENTRY_BYTES};
use super::run::Run;

const MAX_SHARED_BYTES: usize = 1 << 20;
const PART_BYTES: usize = 8 << 20;

/// The state files that one refresh writes.
pub(super) struct StateFiles {
    pub(super) storage: Storage,
    /// The view's version that the files are named after. `None` if nothing is to be written.
    pub(super) version: Option<Version>,
    shared: Mutex<Option<(String, Vec<u8>)>>,
    names: Mutex<Vec<String>>,
}

impl StateFiles {
    pub(super) fn new(storage: &Storage, version: Option<Version>) -> Self {
        Self {
            storage: storage.clone(),
            version,
            shared: Mutex::default(),
            names: Mutex::default(),
        }
    }

    /// Writes the file that the small runs share.
    pub(super) async fn finish(&self) -> Result<()> {
        let Some((name, bytes)) = self.shared.lock().await.take() else { return Ok(()) };
        self.file(&name)?.write(bytes).await
    }

    /// Deletes the files written so far. Errors are ignored, as the next refresh cleans up too.
    pub(super) async fn discard(&self) {
        for name in take(&mut *self.names.lock().await) {
            if let Ok(file) = self.file(&name) {
                drop(file.delete().await);
            }
        }
    }

    /// Appends `run` to the shared file. Returns the file's name and the run's offset in it.
    async fn share(&self, run: &[u8]) -> (String, u64) {
        let mut shared = self.shared.lock().await;
        let (name, bytes) = match &mut *shared {
            Some(started) => started,
            unstarted => unstarted.insert((self.new_name().await, Vec::new())),
        };
        bytes.extend(run);
        (name.clone(), (bytes.len() - run.len()) as u64)
    }

    async fn new_name(&self) -> String {
        let (version, id) = (self.version.unwrap_or(0), self.storage.context().new_id());
        let name = format!("{version:020}-{id}.runs");
        self.names.lock().await.push(name.clone());
        name
    }

    fn file(&self, name: &str) -> Result<Location> {
        self.storage.file(&format!("{FOLDER}/{name}"))
    }
}

pub(super) struct RunWriter {
    files: Arc<StateFiles>,
    /// The encoded blocks that have not been uploaded yet.
    data: Vec<u8>,
    index: Vec<u8>,
    own_file: Option<(String, Upload)>,
    data_bytes: u64,
    rows: u64,
    last_slot: i64,
}

impl RunWriter {
    pub(super) fn new(files: &Arc<StateFiles>) -> Self {
        let (data, index, own_file, data_bytes, rows) = Default::default();
        Self { files: files.clone(), data, index, own_file, data_bytes, rows, last_slot: i64::MIN }
    }

    pub(super) async fn push(&mut self, blocks: Blocks) -> Result<()> {
        let Blocks { data, index, rows, slots: (first_slot, last_slot) } = blocks;
        if rows == 0 {
            return Ok(());
        } else if first_slot < self.last_slot {
            return Err(Error::internal("an operator's rows came out of order"));
        }
        self.last_slot = last_slot;
        self.rows += rows as u64;
        self.data_bytes += data.len() as u64;
        if self.own_file.is_some() && self.data.is_empty() {
            // Growing step by step would touch twice the memory.
            self.data.reserve(PART_BYTES + 2 * data.len());
        }
        self.data.extend(data);
        self.index.extend(index);
        if self.own_file.is_none() && self.data.len() > MAX_SHARED_BYTES {
            let name = self.files.new_name().await;
            self.own_file = Some((name.clone(), Upload::new(self.files.file(&name)?, PART_BYTES)));
        }
        match &mut self.own_file {
            Some((_, upload)) => upload.drain(&mut self.data).await,
            None => Ok(()),
        }
    }

    /// Completes the run. `None` if it has no rows.
    pub(super) async fn finish(&mut self) -> Result<Option<Run>> {
        if self.rows == 0 {
            return Ok(None);
        }
        let mut rest = take(&mut self.data);
        rest.extend(&self.index);
        let (file, offset) = match self.own_file.take() {
            Some((name, upload)) => upload.finish(rest).await.map(|()| (name, 0))?,
            None => self.files.share(&rest).await,
        };
        Ok(Some(Run {
            file,
            offset,
            data_bytes: self.data_bytes,
            blocks: (self.index.len() / ENTRY_BYTES) as u64,
            index_checksum: crc32fast::hash(&self.index),
            rows: self.rows,
        }))
    }
}
