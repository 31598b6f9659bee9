//! Reads every live data file, and compares it with what the log says of it.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{compute, spawn};
use prodelta_core::{Error, Result};
use prodelta_log::actions::{DataFile, FileKind};
use prodelta_log::checkpoint::Detail;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader};
use roaring::RoaringTreemap;

use super::Verification;
use super::statistics::{Leaves, LoggedClaims, ObservedValues};

const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";

pub(super) async fn check(snapshot: &Snapshot, report: &mut Verification) -> Result<()> {
    let (storage, config) = (snapshot.storage(), snapshot.config());
    let leaves = Arc::new(Leaves::new(config));
    let columns = (0..config.schema().fields.len()).map(ReadColumn::Table);
    let columns = columns.chain(config.tracks_rows().then_some(ReadColumn::RowId));
    let reader = RowReader::new(storage, config, columns.collect(), None);
    let (state, width) = (snapshot.clone(), reader.width());
    let lists = snapshot.replay(FileKind::Add, Detail::Everything, move |list, rows| {
        let claims = Arc::new(leaves.claims(list)?);
        let checks = rows.set_indices().map(|row| FileCheck {
            snapshot: state.clone(),
            reader: reader.clone(),
            leaves: leaves.clone(),
            claims: claims.clone(),
            row,
            file: list.get(row),
        });
        Ok(stream::iter(checks.collect::<Vec<_>>()).map(Ok::<_, Error>))
    });
    let mut checked =
        lists.try_flatten().map_ok(|check| spawn(check.run())).try_buffered(width).boxed();
    let highest_id = report.note(high_water_mark(snapshot).await)?.flatten();
    let mut all_ids = RoaringTreemap::new();
    while let Some(outcome) = checked.next().await {
        let Some(mut found) = report.note(outcome)? else { continue };
        report.data_files += 1;
        report.rows += found.rows;
        found.faults.extend(found.row_id_fault(&all_ids, highest_id));
        all_ids |= found.ids;
        for fault in found.faults {
            report.note::<()>(Err(fault.with_file(&found.name)))?;
        }
    }
    Ok(())
}

async fn high_water_mark(snapshot: &Snapshot) -> Result<Option<u64>> {
    let domains = snapshot.domains().await?;
    let domain = domains.get(ROW_TRACKING_DOMAIN).map(|domain| &domain.configuration);
    let parsed = domain.and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
    Ok(parsed.and_then(|settings| settings["rowIdHighWaterMark"].as_u64()))
}

#[derive(Clone)]
struct FileCheck {
    snapshot: Snapshot,
    reader: RowReader,
    leaves: Arc<Leaves>,
    claims: Arc<LoggedClaims>,
    /// The file's number in `claims`.
    row: usize,
    file: DataFile,
}

#[derive(Default)]
struct Findings {
    name: String,
    /// The number of live rows.
    rows: u64,
    seen: Vec<ObservedValues>,
    ids: RoaringTreemap,
    repeated_id: Option<u64>,
    faults: Vec<Error>,
}

impl FileCheck {
    /// Checks the file. An error becomes a finding, so that it does not end the stream of checks.
    async fn run(self) -> Result<Findings> {
        let name = self.snapshot.storage().resolve(&self.file.path);
        let name = name.map_or_else(|_| self.file.path.clone(), |location| location.to_string());
        let found = Arc::new(self).read().await;
        let failed = |error| Findings { faults: vec![error], ..Findings::default() };
        Ok(Findings { name, ..found.unwrap_or_else(failed) })
    }

    async fn read(self: Arc<Self>) -> Result<Findings> {
        let file = &self.file;
        let restore = "Restore it from a backup, or restore the table to a version without it.";
        let stored = self.snapshot.storage().resolve(&file.path)?.head().await?;
        let stored =
            stored.ok_or_else(|| Error::not_found("a data file is missing").with_hint(restore))?;
        if stored.size != file.size {
            let message =
                format!("the file has {} bytes, but the log says {}", stored.size, file.size);
            return Err(Error::corrupt(message).with_hint(restore));
        }
        let opened = self.reader.open(FileRead::live(file.clone())).await?;
        let mut found = Findings { seen: self.leaves.nothing_seen(), ..Findings::default() };
        if let Some(logged) = file.num_records().filter(|logged| *logged != opened.num_rows()) {
            let message =
                format!("the file has {} rows, but the log says {logged}", opened.num_rows());
            found.faults.push(Error::corrupt(message));
        }
        let mut batches = opened.batches();
        while let Some(batch) = batches.try_next().await? {
            let check = self.clone();
            found = compute(move || check.observe(&batch, &mut found).map(|()| found)).await?;
        }
        let claims = (&*self.claims, self.row);
        found.faults.extend(self.leaves.faults(claims, file.num_deleted() > 0, &found.seen));
        Ok(found)
    }

    fn observe(&self, batch: &RecordBatch, found: &mut Findings) -> Result<()> {
        found.rows += batch.num_rows() as u64;
        // If the table tracks rows, their IDs follow the table's columns.
        if let Some(ids) = batch.columns().get(self.snapshot.schema().fields.len()) {
            for id in ids.as_primitive::<Int64Type>() {
                let id = id.ok_or_else(|| Error::corrupt("a row has no ID"))?.cast_unsigned();
                if !found.ids.insert(id) {
                    found.repeated_id.get_or_insert(id);
                }
            }
        }
        self.leaves.observe((&self.claims, self.row), batch, &mut found.seen)
    }
}

impl Findings {
    fn row_id_fault(&self, earlier: &RoaringTreemap, highest: Option<u64>) -> Option<Error> {
        let shared = || (!self.ids.is_disjoint(earlier)).then(|| (&self.ids & earlier).min())?;
        if let Some(id) = self.repeated_id.or_else(shared) {
            return Some(Error::corrupt(format!("row ID {id} belongs to more than one row")));
        }
        let id = self.ids.max().filter(|id| Some(*id) > highest)?;
        Some(Error::corrupt(format!("row ID {id} is above the table's high-water mark")))
    }
}
