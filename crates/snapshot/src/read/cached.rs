//! The keys under which a cache keeps footers and decoded row groups.

use prodelta_core::cache::{CachePart, Slot};
use prodelta_core::storage::Location;
use prodelta_log::configuration::property;

use super::Plan;
use super::file::Shared;
use super::row_group::RowGroup;

impl Plan {
    pub(super) fn footer_slot(&self, file: &Location, size: u64) -> Option<Slot> {
        let (cache, id) = (self.storage.context().cache.as_ref()?, &self.config.metadata().id);
        Some(cache.slot(CachePart::Metadata, id, ("footer", file.place(), size)))
    }
}

impl Shared {
    /// `None` if a filter picks among the group's rows, as bound expressions cannot be compared.
    pub(super) fn batches_slot(&self, group: &RowGroup) -> Option<Slot> {
        let cache = self.plan.storage.context().cache.as_ref().filter(|_| !group.needs_filter)?;
        let (config, file) = (&self.plan.config, &self.file);
        let fields = self.plan.output.iter().map(|column| (column, column.field(config)));
        let columns = (
            fields.collect::<Vec<_>>(),
            (config.mapping(), &config.metadata().partition_columns, self.plan.is_lossy),
            [property::ROW_ID_COLUMN, property::ROW_VERSION_COLUMN].map(|key| config.property(key)),
        );
        let from_log = (&file.partition_values, file.base_row_id, file.default_row_commit_version);
        let runs: Vec<_> = self.listed.mask(&group.span).set_slices().collect();
        let rows = (self.parquet.location().place(), file.size, group.index, runs);
        Some(cache.slot(CachePart::Batches, &config.metadata().id, (rows, columns, from_log)))
    }
}
