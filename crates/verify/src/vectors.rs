//! Replays the latest state, and checks the deletion vectors of its files.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Location;
use prodelta_core::tasks::{compute, spawn};
use prodelta_core::{Error, Result};
use prodelta_log::checkpoint::Detail;
use prodelta_log::deletion_vector::DeletionVector;
use prodelta_snapshot::Snapshot;
use roaring::RoaringTreemap;

use super::Verification;

/// A deletion vector, and the row count of its data file if the statistics have it.
type VectorUse = (DeletionVector, Option<u64>);

pub(super) async fn check(snapshot: &Snapshot, report: &mut Verification) -> Result<()> {
    let storage = snapshot.storage();
    let mut by_file = HashMap::<Location, Vec<VectorUse>>::new();
    let mut files = (snapshot.data_files(None, Detail::Statistics(Vec::new())))
        .try_filter(|file| future::ready(file.deletion_vector.is_some()));
    while let Some(Some(file)) = report.note(files.try_next().await)? {
        let rows = file.num_records();
        let Some(vector) = file.deletion_vector else { continue };
        report.deletion_vectors += 1;
        let in_data_file = |error: Error| error.with_file(&file.path);
        match report.note(vector.location(storage).map_err(in_data_file))? {
            Some(Some(location)) => by_file.entry(location).or_default().push((vector, rows)),
            Some(None) => {
                report.note(within(vector.decode_inline(), rows).map_err(in_data_file))?;
            }
            None => {}
        }
    }
    let mut by_file = Vec::from_iter(by_file);
    by_file.sort_unstable_by(|(a, _), (b, _)| a.path().cmp(b.path()));
    let checks = stream::iter(by_file).map(|(location, uses)| spawn(check_file(location, uses)));
    let mut checked = checks.buffered(storage.concurrency()).boxed();
    while let Some(outcome) = checked.next().await {
        report.note(outcome)?;
    }
    Ok(())
}

async fn check_file(location: Location, uses: Vec<VectorUse>) -> Result<()> {
    let missing = || Error::not_found("the deletion vector is missing").with_file(&location);
    let bytes = location.read_if_exists().await?.ok_or_else(missing)?;
    let checked = compute(move || {
        uses.iter().try_for_each(|(vector, rows)| within(vector.decode_file(&bytes), *rows))
    });
    checked.await.map_err(location.with_context())
}

fn within(deleted: Result<RoaringTreemap>, rows: Option<u64>) -> Result<()> {
    match deleted?.max().zip(rows) {
        Some((last, rows)) if last >= rows => Err(Error::corrupt(format!(
            "a deletion vector names row {last}, but its data file has {rows}"
        ))),
        _ => Ok(()),
    }
}
