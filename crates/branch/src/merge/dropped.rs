//! Warning of edits that are lost because the other side dropped their column.

use futures::TryStreamExt;
use prodelta_cdf::{Compare, Identity};
use prodelta_core::{Field, Result};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;

use super::three_way::ThreeWay;

/// A warning for each side that edited a column which `merged` lacks.
pub(super) async fn lost_edits(
    states: ThreeWay<&Snapshot>,
    merged: &TableConfiguration,
    key: &[usize],
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (side, state) in [("source", states.source), ("target", states.target)] {
        let own = state.config();
        let is_dropped = |field: &&Field| counterpart(field, own, merged).is_none();
        let dropped =
            Vec::from_iter(own.schema().fields.iter().filter(is_dropped).map(|f| &f.name));
        if dropped.is_empty() {
            continue;
        }
        let compare = Compare::new(Some(states.base.clone()), Some(state.clone()))
            .of_pinned_states()
            .columns(dropped.clone());
        let key = key
            .iter()
            .map(|&at| Some(&counterpart(&merged.schema().fields[at], merged, own)?.name));
        let compare = match key.collect::<Option<Vec<_>>>().filter(|key| !key.is_empty()) {
            Some(key) => compare.key(key),
            None => compare.keyless(),
        };
        if has_edits(compare).await? {
            let names = Vec::from_iter(dropped.iter().map(|name| format!("`{name}`"))).join(", ");
            warnings.push(format!(
                "the {side} changed values of {names}, which the other side dropped"
            ));
        }
    }
    Ok(warnings)
}

/// The column of `among` that has the physical name that `field` has in `of`.
pub(super) fn counterpart<'a>(
    field: &Field,
    of: &TableConfiguration,
    among: &'a TableConfiguration,
) -> Option<&'a Field> {
    let name = field.physical_name(of.mapping());
    among.schema().fields.iter().find(|other| other.physical_name(among.mapping()) == name)
}

/// Whether any row was updated. Without a key or row IDs, an update shows as a delete and an
/// insert.
async fn has_edits(compare: Compare) -> Result<bool> {
    let (mut comparison, mut has_deletes, mut has_inserts) = (compare.start().await?, false, false);
    while let Some(changes) = comparison.chunks.try_next().await? {
        has_deletes |= changes.deleted.num_rows() > 0;
        has_inserts |= changes.inserted.num_rows() > 0;
        if changes.before.num_rows() > 0
            || (comparison.identity == Identity::WholeRow && has_deletes && has_inserts)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
