//! Reads every live data file, and compares it with what the log says of it and the table asks of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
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
use super::statistics::{Coverage, Leaves, LoggedClaims, ObservedValues};
use crate::clause::{Clause, Findings};
use crate::contents::identity::Identity;
use crate::contents::{Rules, Verdicts, columns, file_name, partitions};

const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";

pub(super) async fn check(snapshot: &Snapshot, report: &mut Verification) -> Result<()> {
    let (storage, config) = (snapshot.storage(), snapshot.config());
    let leaves = Arc::new(Leaves::new(config));
    let rules = Arc::new(Rules::new(config));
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
            rules: rules.clone(),
            row,
            coverage: Coverage::of(list, row),
            file: list.get(row),
        });
        Ok(stream::iter(checks.collect::<Vec<_>>()).map(Ok::<_, Error>))
    });
    let mut checked =
        lists.try_flatten().map_ok(|check| spawn(check.run())).try_buffered(width).boxed();
    let highest_id = report.note(high_water_mark(snapshot).await)?.flatten();
    let mut all_ids = RoaringTreemap::new();
    let mut all_identities = BTreeMap::<usize, RoaringTreemap>::new();
    while let Some(outcome) = checked.next().await {
        let Some(file) = report.note(outcome)? else { continue };
        let FileOutcome { name, rows, ids, identities, mut found, .. } = file;
        report.data_files += 1;
        report.rows += rows;
        let too_high = ids.seen.max().filter(|id| Some(*id) > highest_id);
        if let Some(id) = ids.repeated_in(&mut all_ids) {
            found.add(Clause::ROW_TRACKING, format!("row ID {id} belongs to more than one row"));
        } else if let Some(id) = too_high {
            let what = format!("row ID {id} is above the table's high-water mark");
            found.add(Clause::ROW_TRACKING, what);
        }
        for (column, values) in identities {
            if let Some(value) = values.repeated_in(all_identities.entry(column).or_default()) {
                let (name, value) = (&config.schema().fields[column].name, value.cast_signed());
                let what = format!("identity column `{name}` has {value} more than once");
                found.add(Clause::IDENTITY_COLUMNS, what);
            }
        }
        for fault in found.problems.drain(..) {
            report.note::<()>(Err(fault.with_file(&name)))?;
        }
        report.record(found);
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
    rules: Arc<Rules>,
    /// The file's number in `claims`.
    row: usize,
    coverage: Coverage,
    file: DataFile,
}

#[derive(Default)]
struct FileOutcome {
    name: String,
    /// The number of live rows.
    rows: u64,
    seen: Vec<ObservedValues>,
    verdicts: Verdicts,
    ids: Distinct,
    /// By the position of the identity column.
    identities: BTreeMap<usize, Distinct>,
    found: Findings,
}

/// The numbers of one file that must not repeat in the table.
#[derive(Default)]
struct Distinct {
    seen: RoaringTreemap,
    repeated: Option<u64>,
}

impl FileCheck {
    /// Checks the file. An error becomes a finding, so that it does not end the stream of checks.
    async fn run(self) -> Result<FileOutcome> {
        let name = file_name(self.snapshot.storage(), &self.file.path);
        let failed =
            |error| FileOutcome::from(Findings { problems: vec![error], ..Findings::default() });
        Ok(FileOutcome { name, ..Arc::new(self).read().await.unwrap_or_else(failed) })
    }

    async fn read(self: Arc<Self>) -> Result<FileOutcome> {
        let config = self.snapshot.config();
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
        // Rows are not read with wrong partition values or types, which would cause other findings.
        let misplaced = partitions::check(config, file);
        if !misplaced.problems.is_empty() {
            return Ok(misplaced.into());
        }
        let opened = self.reader.open(FileRead::live(file.clone())).await?;
        let mistyped = columns::check_types(config, opened.parquet().schema().fields());
        if !mistyped.problems.is_empty() {
            return Ok(mistyped.into());
        }
        let mut outcome =
            FileOutcome { seen: self.leaves.nothing_seen(), ..FileOutcome::default() };
        if let Some(logged) = file.num_records().filter(|logged| *logged != opened.num_rows()) {
            let what =
                format!("the file has {} rows, but the log says {logged}", opened.num_rows());
            outcome.found.add(Clause::STATISTICS, what);
        }
        let mut batches = opened.batches();
        while let Some(batch) = batches.try_next().await? {
            let check = self.clone();
            outcome =
                compute(move || check.observe(&batch, &mut outcome).map(|()| outcome)).await?;
        }
        let claims = (&*self.claims, self.row);
        outcome.found.problems.extend(self.leaves.faults(claims, self.coverage, &outcome.seen));
        outcome.found.extend(std::mem::take(&mut outcome.verdicts).into());
        Ok(outcome)
    }

    fn observe(&self, batch: &RecordBatch, outcome: &mut FileOutcome) -> Result<()> {
        let config = self.snapshot.config();
        outcome.rows += batch.num_rows() as u64;
        // If the table tracks rows, their IDs follow the table's columns.
        if let Some(ids) = batch.columns().get(config.schema().fields.len()) {
            outcome.ids.extend(ids);
        }
        for (column, field) in config.schema().fields.iter().enumerate() {
            if Identity::of(config, field).is_some() {
                outcome.identities.entry(column).or_default().extend(batch.column(column));
            }
        }
        self.rules.check(&batch.project(&self.rules.columns)?, &mut outcome.verdicts)?;
        self.leaves.observe((&self.claims, self.row), self.coverage, batch, &mut outcome.seen)
    }
}

impl From<Findings> for FileOutcome {
    fn from(found: Findings) -> Self {
        Self { found, ..Self::default() }
    }
}

impl Distinct {
    fn extend(&mut self, numbers: &ArrayRef) {
        for number in numbers.as_primitive::<Int64Type>().iter().flatten().map(i64::cast_unsigned) {
            if !self.seen.insert(number) {
                self.repeated.get_or_insert(number);
            }
        }
    }

    /// Adds the numbers to those of the `earlier` files, and returns one that is there twice.
    fn repeated_in(self, earlier: &mut RoaringTreemap) -> Option<u64> {
        let shared =
            || (!self.seen.is_disjoint(earlier)).then(|| (&self.seen & &*earlier).min())?;
        let repeated = self.repeated.or_else(shared);
        *earlier |= self.seen;
        repeated
    }
}
